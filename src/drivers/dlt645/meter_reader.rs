//! Asks a meter for one identifier after another, and tells a dead meter from a missing item.

use std::collections::HashSet;

use metergate_core::terminal::Fault;
use metergate_dlt645::{Address, DataId, Edition, Frame, Layout, Message, Named, Read};
use metergate_text::{Text, text};

use super::plan;
use crate::drivers::failure_counts::{FailureCounts, STRIKES};

const MAX_FRAMES: u8 = 16;

/// The way to a meter: its bus, or a concentrator.
pub(in crate::drivers) trait Wire: Send {
    /// Gives the frame that answers `request`. `is_live` says that the meter answered last time.
    fn exchange(
        &mut self,
        request: &Read,
        is_live: bool,
    ) -> impl Future<Output = Result<Frame, Fault>> + Send;
}

/// What has been learnt of a meter.
pub(in crate::drivers) struct MeterState {
    pub(in crate::drivers) address: Address,
    configured_edition: Option<Edition>,
    /// While the meter keeps answering.
    live_edition: Option<Edition>,
    /// From its latest reply, which differs from `address` if that has a wildcard.
    pub(super) own_address: Option<Address>,
    pub(super) tariffs: Option<u32>,
    pub(super) failures: FailureCounts<DataId>,
    /// Of those that were asked for surely.
    given: HashSet<DataId>,
}

impl MeterState {
    pub(in crate::drivers) fn new(address: Address, edition: Option<Edition>) -> Self {
        Self {
            address,
            configured_edition: edition,
            live_edition: None,
            own_address: None,
            tariffs: None,
            failures: FailureCounts::default(),
            given: HashSet::new(),
        }
    }

    pub(in crate::drivers) fn reader<W: Wire>(
        &mut self,
        wire: W,
        is_poll: bool,
    ) -> MeterReader<'_, W> {
        MeterReader { meter: self, wire, is_poll, heard: false, problem: None, lacks_last: false }
    }

    pub(super) fn is_live(&self) -> bool {
        self.live_edition.is_some()
    }

    /// For a meter that gave nothing at all: every identifier gets its chance again.
    pub(super) fn forgive(&mut self) {
        self.failures = FailureCounts::default();
        self.doubt_edition();
    }

    /// A meter may refuse the other edition's requests, and so seem to be of it.
    pub(super) fn doubt_edition(&mut self) {
        self.live_edition = self.live_edition.and(self.configured_edition);
    }
}

pub(in crate::drivers) struct MeterReader<'a, W> {
    pub(super) meter: &'a mut MeterState,
    pub(super) wire: W,
    is_poll: bool,
    pub(super) heard: bool,
    /// Why an identifier gave nothing. A refusal says least.
    pub(super) problem: Option<Fault>,
    /// Whether the latest identifier was refused with "no such data".
    lacks_last: bool,
}

/// An `Err` ends the item. Unless it is from `surely`, the meter is not there.
impl<W: Wire> MeterReader<'_, W> {
    /// Makes sure that the meter is there, unless it has been answering.
    pub(super) async fn edition(&mut self) -> Result<Edition, Fault> {
        if let Some(edition) = self.meter.live_edition {
            return Ok(edition);
        }
        let (mut refused, mut silence) = (None, Fault::Unsupported);
        let configured = self.meter.configured_edition;
        for edition in [Edition::Y2007, Edition::Y1997] {
            if configured.is_none_or(|configured| configured == edition) {
                match self.probe(edition).await {
                    Ok(()) => return Ok(*self.meter.live_edition.insert(edition)),
                    Err(fault) if fault.is_an_answer() => refused = refused.or(Some(edition)),
                    Err(timeout @ Fault::Timeout(_)) => silence = timeout,
                    Err(fault) => return Err(fault),
                }
            }
        }
        self.meter.live_edition = refused;
        refused.ok_or(silence)
    }

    /// By the catalogue.
    pub(super) async fn known(&mut self, id: DataId) -> Result<Option<Named>, Fault> {
        match Layout::of(id) {
            Some(layout) => self.values(id, &layout).await,
            None => Ok(None),
        }
    }

    /// For an identifier whose absence changes what other values mean, or loses one for good.
    /// `None` only if the meter says that it lacks it, or has never given it and still does not.
    pub(super) async fn surely(&mut self, id: DataId) -> Result<Option<Named>, Fault> {
        for _ in 0..STRIKES {
            if let Some(values) = self.known(id).await? {
                self.meter.given.insert(id);
                return Ok(Some(values));
            }
            if self.lacks_last {
                return Ok(None);
            }
        }
        if !self.meter.given.contains(&id) {
            return Ok(None);
        }
        self.meter.failures.forgive(&id);
        Err(Fault::BadReply(text!("{id} was not given this time", "{id} 本次未返回")))
    }

    /// `None` if the meter is there, but does not give it.
    pub(super) async fn values(
        &mut self,
        id: DataId,
        layout: &Layout,
    ) -> Result<Option<Named>, Fault> {
        self.lacks_last = false;
        if self.is_poll && self.meter.failures.is_resting(&id) {
            return Ok(None);
        }
        let wrong_length = |bytes| {
            Fault::BadReply(text!(
                "{id} has the wrong length: {bytes}",
                "{id} 的长度错误：{bytes}",
                bytes = hex::encode_upper(bytes)
            ))
        };
        let bytes = self.bytes(id).await;
        let fault = match bytes.and_then(|it| layout.decode(&it).map_err(|_| wrong_length(it))) {
            Ok(values) => {
                self.meter.failures.forgive(&id);
                return Ok(Some(values));
            }
            Err(fault) => fault,
        };
        // Some meters meet an identifier that they do not have with silence.
        let is_there = match (&fault, self.meter.live_edition) {
            (Fault::Timeout(_), Some(edition)) => {
                self.probe(edition).await.map_or_else(|fault| fault.is_an_answer(), |()| true)
            }
            _ => fault.is_an_answer(),
        };
        if !is_there {
            self.meter.live_edition = None;
            return Err(fault);
        }
        self.meter.failures.add(id);
        if matches!(self.problem, None | Some(Fault::Denied(_))) {
            self.problem = Some(fault);
        }
        Ok(None)
    }

    /// With the one identifier that every meter has.
    async fn probe(&mut self, edition: Edition) -> Result<(), Fault> {
        self.bytes(plan::id(edition, 0x0001_0000, 0x9010)).await.map(drop)
    }

    /// Whether it is still there.
    pub(super) async fn probe_again(&mut self) -> Result<(), Fault> {
        let edition = self.edition().await?;
        self.probe(edition)
            .await
            .or_else(|fault| if matches!(fault, Fault::Denied(_)) { Ok(()) } else { Err(fault) })
    }

    /// For a read-back, which one lost frame should not leave in doubt.
    pub(super) async fn bytes_again(&mut self, id: DataId) -> Result<Vec<u8>, Fault> {
        match self.bytes(id).await {
            Err(_) => self.bytes(id).await,
            found => found,
        }
    }

    /// The value, joined from all its frames.
    pub(super) async fn bytes(&mut self, id: DataId) -> Result<Vec<u8>, Fault> {
        let mut bytes = Vec::new();
        for number in 0..MAX_FRAMES {
            let request = Read::new(self.meter.address, id, number);
            let reply = self.wire.exchange(&request, self.meter.is_live()).await?;
            self.heard = true;
            self.meter.own_address = Some(reply.address).filter(|it| !it.has_wildcard());
            match reply.message() {
                Message::Reply { value, .. } => bytes.extend(value),
                Message::Refusal(refusal) => {
                    self.lacks_last = refusal.is_no_such_data();
                    return Err(Fault::Denied(Text::of(refusal)));
                }
                _ => break,
            }
            if !reply.has_more() {
                return Ok(bytes);
            }
        }
        Err(Fault::BadReply(text!(
            "{id} goes on for more than {MAX_FRAMES} frames",
            "{id} 的应答超过 {MAX_FRAMES} 帧"
        )))
    }
}
