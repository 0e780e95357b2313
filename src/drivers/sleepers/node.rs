//! One sleeper, whatever its network: what it has reported, and from commands to downlinks.

use std::sync::Arc;

use metergate_networks::onenet;
use metergate_payload::{Downlink, WriteError};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::memory::Memory;
use crate::config::SleeperDevice;
use crate::journal::Batch;
use crate::site::Site;
use crate::terminal::{
    Abilities, Fault, Findings, Letter, Mailbox, Queue, Shadow, Sleeper, Step, Unfit,
};

/// What one frame of a radio can bring.
const FEW_RECORDS: usize = 64;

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
    pub(super) site: Site,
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

    pub(super) fn commit(&self, batch: Batch, has_report: bool) {
        if has_report {
            *self.reported.lock() = Some(Instant::now());
        }
        self.shadow.remember(&batch.entries);
        match batch.entries.len() > FEW_RECORDS {
            true => self.site.journal.commit_bulk(batch),
            false => self.site.journal.commit(batch),
        }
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
        let known = Memory::open(self).names();
        let can_be_asked = self.letter(&Step::Read(String::new())).is_some();
        if known.is_empty() || can_be_asked { vec!["instant".to_owned()] } else { known }
    }

    fn unit(&self, _: usize, point: &str) -> Option<String> {
        Sleeper::unit(self, point)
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
        let found = Memory::open(self).recall(item, &self.site.clock.moment());
        let is_unknown = self.config.profile.as_ref().is_some_and(|it| !it.has_point(item));
        let mut findings = match found {
            None if is_unknown && item != "instant" => return Err(Fault::Unsupported),
            found => found.ok_or(Fault::NoData)?,
        };
        findings.points.iter_mut().for_each(|point| point.unit = Sleeper::unit(self, &point.name));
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

fn unfit(error: WriteError) -> Unfit {
    match error {
        WriteError::NotWritable => Unfit::NotInProfile,
        WriteError::NotBool => Unfit::NotABool,
        WriteError::NotNumber => Unfit::NotANumber,
        WriteError::Range { min, max } => Unfit::OutOfRange(Some([min, max])),
        WriteError::Step(step) => Unfit::BetweenSteps(step),
    }
}
