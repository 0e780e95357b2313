//! One sleeper, whatever its network: what it has reported, and from commands to downlinks.

use std::sync::Arc;

use metergate_core::driver_context::DriverContext;
use metergate_core::terminal::{
    Capabilities, Fault, InvalidStep, Mailbox, PointValues, Queue, Shadow, Sleeper,
};
use metergate_journal::Batch;
use metergate_networks::onenet;
use metergate_payload::{Downlink as ProfileDownlink, WriteError};
use metergate_telemetry::{Change, Downlink, Step};
use metergate_text::text;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::config::SleeperDevice;
use super::stored_values::StoredValues;

/// What one frame of a radio can bring.
const FEW_RECORDS: usize = 64;

/// What a network's downlinks are like.
#[derive(Clone, Copy)]
pub(super) struct DownlinkLimits {
    /// It has ports, and receipts only where they are asked for.
    is_lorawan: bool,
    max_bytes: usize,
}

impl DownlinkLimits {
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
    post: Option<DownlinkLimits>,
    pub(super) context: DriverContext,
    reported: Mutex<Option<Instant>>,
}

impl Node {
    pub(super) fn new(
        config: SleeperDevice,
        post: Option<DownlinkLimits>,
        shadow: Arc<Shadow>,
        context: &DriverContext,
    ) -> Self {
        let (mailbox, context) =
            (Mailbox::open(config.device.id(), &context.journal), context.clone());
        Self {
            config,
            shadow,
            queue: Arc::default(),
            mailbox,
            post,
            context,
            reported: Mutex::default(),
        }
    }

    pub(super) fn id(&self) -> &str {
        self.config.device.id()
    }

    pub(super) fn commit(&self, mut batch: Batch, has_report: bool) {
        if has_report {
            *self.reported.lock() = Some(Instant::now());
        }
        self.shadow.remember(&mut batch.entries);
        match batch.entries.len() > FEW_RECORDS {
            true => self.context.journal.commit_bulk(batch),
            false => self.context.journal.commit(batch),
        }
        self.mailbox.stir();
    }

    fn downlink(&self, step: &Step) -> Result<Downlink, InvalidStep> {
        let (post, profile) =
            (self.post.ok_or(InvalidStep::NoDownlinks)?, self.config.profile.as_deref());
        let letter = |ProfileDownlink { port, payload, is_repeatable }| Downlink {
            port,
            payload,
            is_confirmed: true,
            is_repeatable,
        };
        let letter = match step {
            Step::Change(Change::Downlink(letter)) => letter.clone(),
            Step::Read(_) => {
                letter(profile.and_then(|it| it.read()).ok_or(InvalidStep::Unsupported)?.clone())
            }
            Step::Change(Change::Write(name, value)) => letter(
                profile.ok_or(InvalidStep::NotInProfile)?.write(name, value).map_err(invalid)?,
            ),
            Step::Change(_) | Step::Refetch(_) => return Err(InvalidStep::Unsupported),
        };
        let has_port =
            letter.port.is_some_and(|it| metergate_lorawan::APPLICATION_PORTS.contains(&it));
        match post.is_lorawan {
            _ if letter.payload.len() > post.max_bytes => Err(InvalidStep::TooLong(post.max_bytes)),
            true => has_port.then_some(letter).ok_or(InvalidStep::Value(text!(
                "LoRaWAN needs a port from 1 to 223",
                "LoRaWAN 需要 1 到 223 的端口号"
            ))),
            false => Ok(Downlink { is_confirmed: true, ..letter }),
        }
    }
}

impl Capabilities for Node {
    fn usual_items(&self, _: usize) -> Vec<String> {
        let known = StoredValues::open(self).names();
        let can_be_asked = self.letter(&Step::Read(String::new())).is_some();
        if known.is_empty() || can_be_asked { vec!["instant".to_owned()] } else { known }
    }

    fn writable(&self, _: usize) -> Vec<String> {
        self.config.profile.iter().flat_map(|it| it.writable_names()).map(String::from).collect()
    }

    fn unit(&self, _: usize, point: &str) -> Option<String> {
        Sleeper::unit(self, point)
    }

    fn validate(&self, _: usize, change: &Change) -> Result<(), InvalidStep> {
        self.downlink(&Step::Change(change.clone())).map(drop)
    }
}

impl Sleeper for Node {
    fn mailbox(&self) -> &Mailbox {
        &self.mailbox
    }

    fn letter(&self, step: &Step) -> Option<Downlink> {
        self.downlink(step).ok()
    }

    fn recall(&self, item: &str) -> Result<PointValues, Fault> {
        let found = StoredValues::open(self).recall(item, &self.context.clock.moment());
        let is_unknown = self.config.profile.as_ref().is_some_and(|it| !it.has_point(item));
        let mut point_values = match found {
            None if is_unknown && item != "instant" => return Err(Fault::Unsupported),
            found => found.ok_or(Fault::NoData)?,
        };
        point_values
            .points
            .iter_mut()
            .for_each(|point| point.unit = Sleeper::unit(self, &point.name));
        Ok(point_values)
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

fn invalid(error: WriteError) -> InvalidStep {
    match error {
        WriteError::NotWritable => InvalidStep::NotInProfile,
        WriteError::NotBool => InvalidStep::NotABool,
        WriteError::NotNumber => InvalidStep::NotANumber,
        WriteError::Range { min, max } => InvalidStep::OutOfRange(Some([min, max])),
        WriteError::Step(step) => InvalidStep::BetweenSteps(step),
    }
}
