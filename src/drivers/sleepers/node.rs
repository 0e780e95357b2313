//! One sleeper, whatever its network: from its payloads to records, and from commands to downlinks.

use std::sync::Arc;

use metergate_networks::{Uplink, onenet};
use metergate_payload::{Decoded, Downlink, WriteError};
use metergate_telemetry::{Body, Reading, Value, Values};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::Instant;

use super::memory::Memory;
use crate::config::SleeperDevice;
use crate::journal::{Batch, Entry};
use crate::site::Site;
use crate::terminal::{
    Abilities, Fault, Findings, Letter, Mailbox, Queue, Shadow, Sleeper, Step, Unfit,
};

/// Of a message that an event keeps.
const MAX_KEPT_BYTES: usize = 4096;

/// What a network's downlinks are like.
#[derive(Clone, Copy)]
pub(super) struct Post {
    /// It has ports, and receipts only where they are asked for.
    is_lorawan: bool,
    max_bytes: usize,
}

impl Post {
    pub(super) const LORAWAN: Self =
        Self { is_lorawan: true, max_bytes: metergate_lorawan::MAX_PAYLOAD_BYTES };
    pub(super) const CLOUD: Self =
        Self { is_lorawan: false, max_bytes: onenet::Api::MAX_PAYLOAD_BYTES };
}

pub(super) struct Node {
    pub(super) config: SleeperDevice,
    pub(super) shadow: Arc<Shadow>,
    pub(super) queue: Arc<Queue>,
    pub(super) mailbox: Mailbox,
    /// `None` if nothing can be sent to it.
    post: Option<Post>,
    site: Site,
    reported: Mutex<Option<Instant>>,
}

impl Node {
    pub(super) fn new(
        config: SleeperDevice,
        post: Option<Post>,
        shadow: Arc<Shadow>,
        site: &Site,
    ) -> Self {
        let (mailbox, site) = (Mailbox::open(config.device.id(), &site.journal), site.clone());
        Self {
            config,
            shadow,
            queue: Arc::default(),
            mailbox,
            post,
            site,
            reported: Mutex::default(),
        }
    }

    pub(super) fn id(&self) -> &str {
        self.config.device.id()
    }

    pub(super) fn event(&self, name: &str, detail: &serde_json::Value) -> Entry {
        self.site.event(self.config.device.origin.clone(), name, detail)
    }

    /// Adds the uplink's records to `batch`. `time` is the network's, and `message` what it sent.
    pub(super) fn report(
        &self,
        uplink: Uplink,
        time: Option<i64>,
        message: &[u8],
        batch: &mut Batch,
    ) {
        let Uplink { port, payload, values, left_out, rssi, snr, .. } = uplink;
        let mut not_decoded = |reason: &str, bytes: &[u8]| {
            batch.entries.push(self.event("undecoded", &undecoded(reason, port, bytes)));
        };
        let readings = match (&self.config.profile, &payload) {
            (Some(profile), Some(payload)) => match profile.decode(port, payload) {
                Ok(Decoded { readings, unread }) => {
                    if unread > 0 {
                        not_decoded(
                            &format!("the profile does not read the last {unread} bytes"),
                            payload,
                        );
                    }
                    readings.into_iter().map(|it| (it.stored_at, it.values)).collect()
                }
                Err(error) => return not_decoded(&error.to_string(), payload),
            },
            (None, Some(payload)) if values.is_empty() => {
                return not_decoded(
                    "the device has no profile, and the network decoded nothing",
                    payload,
                );
            }
            _ => {
                if left_out > 0 {
                    not_decoded(
                        &format!("{left_out} values are too many, too long or unclear"),
                        message,
                    );
                }
                vec![(None, values)]
            }
        };
        let (origin, stamp) = (&self.config.device.origin, self.site.clock.now());
        for (stored_at, mut values) in readings.into_iter().filter(|it| !it.1.is_empty()) {
            if let Some(stored_at) = stored_at {
                batch.entries.push(Entry::frozen(
                    origin.clone(),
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
            let mut memory = Memory::open(&self.site, self.id());
            memory.add(&values, time, self.site.clock.moment());
            batch.changes.push(memory.save(self.id()));
            batch.entries.push(Entry::new(
                origin.clone(),
                stamp,
                time,
                &Body::Reading(reading(values)),
            ));
            *self.reported.lock() = Some(Instant::now());
        }
    }

    /// Queues what one message has brought for one and the same commit.
    pub(super) fn commit(&self, batch: Batch) {
        self.shadow.remember(&batch.entries);
        self.site.journal.commit(batch);
        self.mailbox.stir();
    }

    fn downlink(&self, step: &Step) -> Result<Letter, Unfit> {
        let (post, profile) =
            (self.post.ok_or(Unfit::Unsupported)?, self.config.profile.as_deref());
        let letter = |Downlink { port, payload, is_repeatable }| Letter {
            port,
            payload,
            is_confirmed: true,
            is_repeatable,
        };
        let letter = match step {
            Step::Downlink(letter) => letter.clone(),
            Step::Read(_) => {
                letter(profile.and_then(|it| it.read()).ok_or(Unfit::Unsupported)?.clone())
            }
            Step::Write(name, value) => {
                letter(profile.ok_or(Unfit::NotInProfile)?.write(name, value).map_err(unfit)?)
            }
            Step::SetClock => return Err(Unfit::Unsupported),
        };
        let has_port =
            letter.port.is_some_and(|it| metergate_lorawan::APPLICATION_PORTS.contains(&it));
        match post.is_lorawan {
            _ if letter.payload.len() > post.max_bytes => Err(Unfit::TooLong(post.max_bytes)),
            true => has_port.then_some(letter).ok_or(Unfit::Port),
            false => Ok(Letter { is_confirmed: true, ..letter }),
        }
    }
}

impl Abilities for Node {
    fn usual_items(&self, _: usize) -> Vec<String> {
        let known = Memory::open(&self.site, self.id()).names();
        let can_be_asked = self.letter(&Step::Read(String::new())).is_some();
        if known.is_empty() || can_be_asked { vec!["instant".to_owned()] } else { known }
    }

    fn vet(&self, _: usize, step: &Step) -> Result<(), Unfit> {
        if matches!(step, Step::Read(_)) { Ok(()) } else { self.downlink(step).map(drop) }
    }
}

impl Sleeper for Node {
    fn mailbox(&self) -> &Mailbox {
        &self.mailbox
    }

    fn letter(&self, step: &Step) -> Option<Letter> {
        self.downlink(step).ok()
    }

    fn recall(&self, item: &str) -> Result<Findings, Fault> {
        let found = Memory::open(&self.site, self.id()).recall(item, &self.site.clock.moment());
        let is_unknown = self.config.profile.as_ref().is_some_and(|it| !it.has_point(item));
        let mut findings = match found {
            None if is_unknown && item != "instant" => return Err(Fault::Unsupported),
            found => found.ok_or(Fault::NoData)?,
        };
        findings.points.iter_mut().for_each(|point| point.unit = self.unit(&point.name));
        Ok(findings)
    }

    fn unit(&self, point: &str) -> Option<String> {
        let own = self.config.profile.as_ref().and_then(|profile| profile.unit(point));
        let signal = [("rssi", "dBm"), ("snr", "dB")].into_iter().find(|(name, _)| *name == point);
        own.or(signal.map(|(_, unit)| unit)).map(str::to_owned)
    }

    fn reported(&self) -> Option<Instant> {
        *self.reported.lock()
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

fn unfit(error: WriteError) -> Unfit {
    match error {
        WriteError::NotWritable => Unfit::NotInProfile,
        WriteError::NotBool => Unfit::NotABool,
        WriteError::NotNumber => Unfit::NotANumber,
        WriteError::Range { min, max } => Unfit::OutOfRange(Some([min, max])),
        WriteError::Step(step) => Unfit::BetweenSteps(step),
    }
}
