//! One request to a terminal, and the frames that answer it.

use std::sync::Arc;
use std::time::Duration;

use jiff::SignedDuration;
use metergate_dlt376::{Afn, Decoded, Frame, Identifier, Undecoded, Verdict, decode_units};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

use super::items::Source;
use super::port::{MAX_REPLY_FRAMES, Port};
use super::records::Harvest;
use crate::drivers::Site;
use crate::terminal::{Fault, Finding, Findings};

const NUMBERS: usize = 16;
/// For this long after a timeout, the request's number is avoided: its reply may still come.
const OWED_FOR: Duration = Duration::from_mins(10);

pub(super) struct Asker {
    pub(super) port: Arc<Port>,
    pub(super) site: Site,
    timeout: Duration,
    last_number: usize,
    /// When each number last went unanswered.
    owed: [Option<Instant>; NUMBERS],
}

struct Pending {
    request: Frame,
    replies: mpsc::Receiver<Frame>,
}

impl Asker {
    pub(super) fn new(port: Arc<Port>, site: Site, timeout: Duration) -> Self {
        Self { port, site, timeout, last_number: NUMBERS - 1, owed: [None; NUMBERS] }
    }

    /// Reads one unit, and adds what is to be journaled to `harvest`.
    pub(super) async fn read(
        &mut self,
        source: Source,
        pn: u16,
        harvest: &mut Harvest,
    ) -> Result<Findings, Fault> {
        let Source { afn, item, prefixes, .. } = source;
        let pn = if source.of_terminal { 0 } else { pn };
        let (address, identifier) = (self.port.terminal.address, Identifier::single(pn, item));
        let mut pending = self.send(|protocol_id, number| {
            Some(Frame::request(address, protocol_id, afn, number, identifier))
        })?;
        let (mut findings, mut fault) = (Findings::default(), Fault::NoData);
        for index in 0..MAX_REPLY_FRAMES {
            let reply = match self.receive(&mut pending, index).await {
                Ok(reply) if reply.afn == Afn::CONFIRM => {
                    fault = Fault::Denied("AFN 00, no such data".to_owned());
                    break;
                }
                Ok(reply) => reply,
                Err(cause) => {
                    fault = cause;
                    break;
                }
            };
            let decoded = self.decode(&reply);
            if let Some(undecoded) = &decoded.undecoded {
                fault = Fault::BadReply(undecoded.reason.to_owned());
            }
            for unit in decoded.units.iter().filter(|unit| (unit.pn, unit.item) == (pn, item)) {
                let wanted = unit
                    .values
                    .iter()
                    .filter(|(name, _)| prefixes.iter().any(|it| name.starts_with(it)));
                findings
                    .points
                    .extend(wanted.map(|(name, value)| Finding::new(name, value.clone())));
                findings.source_ts = unit.read_time.and_then(|time| self.site.unix_ms(time));
            }
            // The connection has journaled a reply that wants a confirm.
            if !reply.sequence.wants_confirm() {
                harvest.add(&reply, decoded, self.site.clock.now());
            }
            if reply.sequence.is_last() {
                break;
            }
        }
        if findings.points.iter().any(|point| point.value.is_some()) {
            Ok(findings)
        } else {
            Err(fault)
        }
    }

    /// Gives the local time that was set.
    pub(super) async fn set_clock(&mut self) -> Result<jiff::civil::DateTime, Fault> {
        let now = self.site.clock.now();
        let nearest_second =
            jiff::Timestamp::UNIX_EPOCH + SignedDuration::from_secs((now.unix_ms + 500) / 1000);
        let time = self.site.timezone.to_datetime(nearest_second);
        let (address, password) = (self.port.terminal.address, self.port.terminal.password);
        if !now.synced || !(2000..2100).contains(&time.year()) {
            return Err(Fault::ClockUnsynced);
        }
        let mut pending = self.send(|protocol_id, number| {
            Frame::set_clock(address, protocol_id, number, time, password)
        })?;
        match self.receive(&mut pending, 0).await?.verdict_on(&pending.request) {
            Some(Verdict::Confirmed) => Ok(time),
            Some(Verdict::Denied) => Err(Fault::Denied("AFN 00; check its `password`".to_owned())),
            Some(Verdict::NotAuthenticated) => {
                Err(Fault::Denied("AFN 00 F4, it wants the utility's keys".to_owned()))
            }
            None => Err(Fault::BadReply("neither a confirm nor a denial".to_owned())),
        }
    }

    fn send(&mut self, build: impl FnOnce(u8, u8) -> Option<Frame>) -> Result<Pending, Fault> {
        // The last number is left out: a terminal takes a repeat for a resend.
        let candidates = (1..NUMBERS).map(|step| (self.last_number + step) % NUMBERS);
        let owed = |number: &usize| self.owed[*number].filter(|since| since.elapsed() < OWED_FOR);
        self.last_number = candidates.min_by_key(owed).unwrap_or_default();
        let number = self.last_number as u8;
        let (request, replies) =
            self.port.request(|protocol_id| build(protocol_id, number)).ok_or(Fault::Offline)?;
        Ok(Pending { request, replies })
    }

    async fn receive(&mut self, pending: &mut Pending, index: u8) -> Result<Frame, Fault> {
        let deadline = Instant::now() + self.timeout;
        loop {
            match timeout_at(deadline, pending.replies.recv()).await {
                Ok(Some(reply)) if reply.answers(&pending.request, index) => return Ok(reply),
                Ok(Some(_)) => {}
                Ok(None) => return Err(Fault::LinkLost("the connection ended".to_owned())),
                Err(_) => {
                    self.owed[self.last_number] = Some(deadline);
                    return Err(Fault::Timeout(self.timeout));
                }
            }
        }
    }

    /// One unit was asked for, so anything left over means that it had the wrong length.
    fn decode(&self, reply: &Frame) -> Decoded {
        let mut decoded = decode_units(reply.afn, &reply.data);
        let base = self.port.terminal.tariff_base;
        let named = decoded.units.iter_mut().try_for_each(|unit| unit.name_tariff_periods(base));
        let reason = decoded.undecoded.as_ref().map(|undecoded| undecoded.reason);
        match reason.or(named.err()) {
            Some(reason) => Decoded {
                units: Vec::new(),
                undecoded: Some(Undecoded { bytes: reply.data.clone(), reason }),
            },
            None => decoded,
        }
    }
}
