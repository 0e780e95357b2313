//! What one message brings for one device: its records, and its notes, for one and the same commit.

use metergate_networks::Uplink;
use metergate_payload::Decoded;
use metergate_telemetry::{Body, Reading, Value, Values};
use serde_json::json;

use super::memory::Memory;
use super::node::Node;
use crate::journal::{Batch, Entry};

/// Of a message that an event keeps.
const MAX_KEPT_BYTES: usize = 4096;

pub(super) struct Digest<'a> {
    node: &'a Node,
    /// As the network sent it.
    message: &'a [u8],
    pub(super) batch: Batch,
    /// Once there is something to add to it.
    memory: Option<Memory>,
    /// The first reason, and how many entries had one. They share one event.
    unread: Option<(String, usize)>,
    has_report: bool,
}

impl<'a> Digest<'a> {
    pub(super) fn new(node: &'a Node, message: &'a [u8]) -> Self {
        Self {
            node,
            message,
            batch: Batch::default(),
            memory: None,
            unread: None,
            has_report: false,
        }
    }

    pub(super) fn event(&mut self, name: &str, detail: &serde_json::Value) {
        self.batch.entries.push(self.node.site.event(
            self.node.config.device.origin.clone(),
            name,
            detail,
        ));
    }

    /// For an entry that has no bytes of its own to keep.
    pub(super) fn not_read(&mut self, reason: &str) {
        self.unread.get_or_insert_with(|| (reason.to_owned(), 0)).1 += 1;
    }

    /// `time` is the network's.
    pub(super) fn uplink(&mut self, uplink: Uplink, time: Option<i64>) {
        let Uplink { port, payload, values, is_mapped, left_out, rssi, snr, .. } = uplink;
        let (profile, mut readings) = (self.node.config.profile.as_ref(), Vec::new());
        if let Some(payload) = &payload {
            let fault = match profile.map(|profile| profile.decode(port, payload)) {
                Some(Ok(Decoded { readings: decoded, unread })) => {
                    readings.extend(decoded.into_iter().map(|it| (it.stored_at, it.values)));
                    (unread > 0)
                        .then(|| format!("the profile does not read the last {unread} bytes"))
                }
                Some(Err(error)) => Some(error.to_string()),
                None => values.is_empty().then(|| {
                    "the device has no profile, and the network decoded nothing".to_owned()
                }),
            };
            fault.inspect(|reason| self.event("undecoded", &undecoded(reason, port, payload)));
        }
        if is_mapped || profile.zip(payload).is_none() {
            if left_out > 0 {
                self.not_read(&format!("{left_out} values are too many, too long or unclear"));
            }
            match readings.iter_mut().find(|(stored_at, _)| stored_at.is_none()) {
                Some((_, live)) => {
                    live.0.retain(|(name, _)| values.0.iter().all(|(own, _)| own != name));
                    live.0.extend(values.0);
                }
                None => readings.push((None, values)),
            }
        }
        for (stored_at, mut values) in readings.into_iter().filter(|it| !it.1.is_empty()) {
            if let Some(stored_at) = stored_at {
                let (origin, stamp) =
                    (self.node.config.device.origin.clone(), self.node.site.clock.now());
                self.batch.entries.push(Entry::frozen(
                    origin,
                    stamp,
                    stored_at,
                    None,
                    reading(values),
                ));
                continue;
            }
            for (name, signal) in [("rssi", rssi), ("snr", snr)] {
                let signal = signal.filter(|_| values.0.iter().all(|(own, _)| own != name));
                values.0.extend(signal.map(|it| (name.to_owned(), Value::Number(it))));
            }
            self.has_report = true;
            self.values(values, time, false);
        }
    }

    /// What `is_aside` was asked by the network, and is not the device's own report.
    pub(super) fn values(&mut self, values: Values, time: Option<i64>, is_aside: bool) {
        let Node { config, site, .. } = self.node;
        if !values.is_empty() {
            let memory = self.memory.get_or_insert_with(|| Memory::open(self.node));
            memory.add(&values, time, site.clock.moment(), is_aside);
            let body = Body::Reading(reading(values));
            self.batch.entries.push(Entry::new(
                config.device.origin.clone(),
                site.clock.now(),
                time,
                &body,
            ));
        }
    }

    pub(super) fn commit(mut self) {
        if let Some((reason, entries)) = self.unread.take() {
            let mut detail = undecoded(&reason, None, self.message);
            if entries > 1 {
                detail["entries"] = entries.into();
            }
            self.event("undecoded", &detail);
        }
        self.batch.changes.extend(self.memory.map(|memory| memory.save(self.node.id())));
        self.node.commit(self.batch, self.has_report);
    }
}

/// The detail of an `undecoded` event.
pub(super) fn undecoded(reason: &str, port: Option<u8>, bytes: &[u8]) -> serde_json::Value {
    let hex = hex::encode_upper(&bytes[..bytes.len().min(MAX_KEPT_BYTES)]);
    json!({ "reason": reason, "port": port, "hex": hex })
}

fn reading(values: Values) -> Reading {
    let (names, values): (Vec<_>, _) =
        values.0.into_iter().map(|(name, it)| (name, Some(it))).unzip();
    Reading { names: names.into(), values }
}
