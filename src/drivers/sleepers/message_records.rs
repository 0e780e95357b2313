//! What one message brings for one device: its records, and its notes, for one and the same commit.

use std::collections::HashSet;
use std::sync::Arc;

use metergate_journal::{Batch, Entry};
use metergate_networks::Uplink;
use metergate_payload::{Decoded, Time};
use metergate_support::clock::Stamp;
use metergate_telemetry::{Body, Origin, PointNames, Reading, Value, Values};
use metergate_text::{Text, text};
use serde_json::json;

use super::node::Node;
use super::stored_values::StoredValues;

/// Of a message that an event keeps.
const MAX_KEPT_BYTES: usize = 4096;

pub(super) struct MessageRecords<'a> {
    node: &'a Node,
    /// As the network sent it.
    message: &'a [u8],
    pub(super) batch: Batch,
    /// Once there is something to add to it.
    stored_values: Option<StoredValues>,
    /// The first reason, and how many entries had one. They share one event.
    unread: Option<(Text, usize)>,
    has_report: bool,
    /// So that the entries of a batch share their names.
    shapes: HashSet<PointNames>,
}

impl<'a> MessageRecords<'a> {
    pub(super) fn new(node: &'a Node, message: &'a [u8]) -> Self {
        Self {
            node,
            message,
            batch: Batch::default(),
            stored_values: None,
            unread: None,
            has_report: false,
            shapes: HashSet::new(),
        }
    }

    pub(super) fn event(&mut self, name: &str, detail: &serde_json::Value) {
        self.batch.entries.push(self.node.context.event(
            self.node.config.device.origin.clone(),
            name,
            detail,
        ));
    }

    /// For an entry that has no bytes of its own to keep.
    pub(super) fn not_read(&mut self, reason: Text) {
        self.unread.get_or_insert((reason, 0)).1 += 1;
    }

    /// `time` is the network's.
    pub(super) fn uplink(&mut self, uplink: Uplink, time: Option<i64>) {
        let Uplink { port, payload, values, is_mapped, left_out, rssi, snr, .. } = uplink;
        let (profile, mut readings) = (self.node.config.profile.as_ref(), Vec::new());
        if let Some(payload) = &payload {
            let fault = match profile.map(|profile| profile.decode(port, payload)) {
                Some(Ok(Decoded { readings: decoded, unread, left_out })) => {
                    let unix_ms = |time| match time {
                        Time::UnixMs(ms) => Some(ms),
                        Time::Local(time) => self.node.context.unix_ms(time),
                    };
                    readings.extend(decoded.into_iter().filter_map(|it| match it.stored_at {
                        Some(time) => Some((Some(unix_ms(time)?), it.values)),
                        None => Some((None, it.values)),
                    }));
                    (unread > 0)
                        .then(|| {
                            text!(
                                "the profile does not read the last {unread} bytes",
                                "profile 未解析最后 {unread} 字节"
                            )
                        })
                        .or(left_out)
                }
                Some(Err(error)) => Some(Text::of(&error)),
                None => values.is_empty().then(|| {
                    text!(
                        "the device has no profile, and the network decoded nothing",
                        "设备未设置 profile，网络平台也未解码"
                    )
                }),
            };
            fault.inspect(|reason| {
                self.event("undecoded", &undecoded(reason.clone(), port, payload))
            });
        }
        if is_mapped || profile.zip(payload).is_none() {
            if left_out > 0 {
                self.not_read(text!(
                    "{left_out} values are too many, too long, unclear or outside their limits",
                    "{left_out} 个值因过多、过长、含义不明或超出限值被略去"
                ));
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
                self.push(values, |origin, stamp, it| {
                    Entry::frozen(origin, stamp, stored_at, None, it)
                });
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
        if !values.is_empty() {
            let stored_values =
                self.stored_values.get_or_insert_with(|| StoredValues::open(self.node));
            stored_values.add(&values, time, self.node.context.clock.moment(), is_aside);
            self.push(values, |origin, stamp, it| {
                Entry::new(origin, stamp, time, &Body::Reading(it))
            });
        }
    }

    fn push(&mut self, values: Values, entry: impl FnOnce(Arc<Origin>, Stamp, Reading) -> Entry) {
        let Node { config, context, .. } = self.node;
        let (names, values): (Vec<_>, _) =
            values.0.into_iter().map(|(name, it)| (name, Some(it))).unzip();
        let names = self.shapes.get(&names[..]).cloned().unwrap_or_else(|| names.into());
        let entry =
            entry(config.device.origin.clone(), context.clock.now(), Reading { names, values });
        self.shapes.extend(entry.names().cloned());
        self.batch.entries.push(entry);
    }

    pub(super) fn commit(mut self) {
        if !self.node.context.journal.could_hold(&self.batch.entries) {
            (self.batch.entries, self.stored_values, self.unread) = Default::default();
            self.not_read(text!(
                "its records would take over half of the journal",
                "其记录将占用一半以上的本地缓存"
            ));
        }
        if let Some((reason, entries)) = self.unread.take() {
            let mut detail = undecoded(reason, None, self.message);
            if entries > 1 {
                detail["entries"] = entries.into();
            }
            self.event("undecoded", &detail);
        }
        self.batch
            .changes
            .extend(self.stored_values.map(|stored_values| stored_values.save(self.node.id())));
        self.node.commit(self.batch, self.has_report);
    }
}

/// The detail of an `undecoded` event.
pub(super) fn undecoded(reason: Text, port: Option<u8>, bytes: &[u8]) -> serde_json::Value {
    let mut kept = bytes[..bytes.len().min(MAX_KEPT_BYTES)].to_vec();
    // Many a module passes a meter's frames through.
    crate::drivers::hide_secrets(&mut kept);
    let hex = hex::encode_upper(kept);
    json!({ "reason": reason, "port": port, "hex": hex })
}
