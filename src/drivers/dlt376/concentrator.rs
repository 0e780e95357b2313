//! The actor's side of a terminal: turns polls and commands into one request after another.

use crate::drivers::relay;
use metergate_core::terminal::Capabilities;
use metergate_telemetry::ArchiveOrder;
use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use jiff::civil::DateTime;
use metergate_core::link::{ExchangeCounts, SendPermit};
use metergate_core::terminal::history::{FetchRequest, Fetched, Refill};
use metergate_core::terminal::{
    CommandServer, Contact, Driver, Fault, Job, Outcome, PointValues, Poll, Reach,
};
use metergate_telemetry::Change;
use metergate_text::{Text, text};
use tokio::time::Instant;

use super::archive_reader::ArchiveReader;
use super::cjt188_meters::MeterStates;
use super::config::{Dlt376Options, Meter};
use super::forward::Forwarding;
use super::record_builder::RecordBuilder;
use super::requester::{Requester, Silence};
use super::rings::RingReader;
use super::search::{self, Ignored, Search};
use super::{dropped, items};
use crate::drivers::dlt645::RatioCheck;
use crate::drivers::records;

/// First, so that even the first readings have their `meterId`.
pub(super) const ARCHIVE_JOB: usize = 0;
pub(super) const EVENTS_JOB: usize = 1;
const FIRST_METER_JOB: usize = 2;
/// The counters are read as often as the meters, within these, and the archive a quarter as often.
const EVENT_INTERVALS: [Duration; 2] = [Duration::from_secs(5), Duration::from_mins(15)];
/// What a terminal needs after an instant to have frozen it.
const FREEZE_DELAY: Duration = Duration::from_mins(1);
/// How long polls do not fall back on a meter that forwarding got nothing from.
const FORWARD_REST: Duration = Duration::from_hours(1);

/// A terminal has these of its own, so they say nothing of a meter.
const TERMINAL_ITEMS: [&str; 4] = ["ratio", "tariff", "clock", "version"];

pub(super) struct Concentrator {
    pub(super) requester: Requester,
    pub(super) ignored: Ignored,
    pub(super) forwarding: Forwarding,
    pub(super) cjt188_states: MeterStates,
    /// By measuring point and item, when a poll last fell back on forwarding in vain.
    forwarded_in_vain: BTreeMap<(u16, String), Instant>,
    archive_reader: ArchiveReader,
    rings: RingReader,
    /// The places among the terminal's devices of the meters that are polled.
    polled: Box<[usize]>,
    /// By measuring point.
    ratio_checks: HashMap<u16, RatioCheck>,
}

/// What happens between the requests of one item.
trait BetweenRequests: Send {
    const IS_POLL: bool;

    fn pass(&mut self, concentrator: &mut Concentrator) -> impl Future<Output = ()> + Send;
}

/// A poll can take several timeouts, which a command should not have to wait for.
impl BetweenRequests for CommandServer<'_> {
    const IS_POLL: bool = true;

    async fn pass(&mut self, concentrator: &mut Concentrator) {
        self.serve(concentrator).await;
    }
}

struct Command;

impl BetweenRequests for Command {
    const IS_POLL: bool = false;

    async fn pass(&mut self, _: &mut Concentrator) {}
}

impl Concentrator {
    pub(super) fn new(requester: Requester) -> Self {
        let terminal = &requester.channel.terminal;
        let is_polled = |device: &usize| Capabilities::is_polled(&*requester.channel, *device);
        let polled = (0..=terminal.meters.len()).filter(is_polled).collect();
        let (ignored, forwarding, forwarded_in_vain, archive_reader, rings) = Default::default();
        Self {
            requester,
            ignored,
            forwarding,
            cjt188_states: MeterStates::default(),
            forwarded_in_vain,
            archive_reader,
            rings,
            polled,
            ratio_checks: HashMap::new(),
        }
    }

    /// An item or a point: from the terminal's store, or else from the meter behind it.
    async fn read_item<I: BetweenRequests>(
        &mut self,
        meter: Option<&Meter>,
        name: &str,
        builder: &mut RecordBuilder,
        between_requests: &mut I,
    ) -> Result<PointValues, Fault> {
        let is_custom = meter.is_some_and(|meter| meter.polling.point(name).is_some());
        let (families, point) = if is_custom { (&[][..], None) } else { items::families(name) };
        let mut search = Search::new(meter.map_or(0, |meter| meter.pn), families, None);
        while search.advance(&mut self.requester, &mut self.ignored, builder).await {
            records::add_clock_drift(&self.requester.channel.context, &mut search.point_values);
            if search.source().is_some() {
                between_requests.pass(self).await;
            }
        }
        search.point_values.points.retain(|it| point.is_none_or(|point| it.name == point));
        let fault = match search.fault() {
            None if search.point_values.has_values() => return Ok(search.point_values),
            fault => fault.unwrap_or(Fault::NoData),
        };
        let is_poll = I::IS_POLL;
        let forwarded = match (meter, &fault) {
            (Some(meter), Fault::Unsupported) => self.forward(meter, name, is_poll, builder).await,
            (Some(meter), Fault::Denied(_) | Fault::NoData) => {
                self.fall_back(meter, name, is_poll, builder).await
            }
            _ => None,
        };
        match (forwarded, fault) {
            (Some(Ok(point_values)), _) => Ok(point_values),
            (Some(Err(fault)), Fault::Unsupported) => Err(fault),
            (None, Fault::Unsupported)
                if is_custom || ["frequency", relay::ITEM].contains(&name) =>
            {
                Err(Fault::Denied(text!(
                    "its archive has no DL/T 645 meter on this point to forward to",
                    "终端档案中此测量点没有可转发的 DL/T 645 电表"
                )))
            }
            (_, fault) => Err(fault),
        }
    }

    /// A terminal also lacks the data of a meter that is dead, which forwarding is slow to find.
    async fn fall_back(
        &mut self,
        meter: &Meter,
        name: &str,
        is_poll: bool,
        builder: &mut RecordBuilder,
    ) -> Option<Result<PointValues, Fault>> {
        let key = (meter.pn, name.to_owned());
        if is_poll && self.forwarded_in_vain.get(&key).is_some_and(|it| it.elapsed() < FORWARD_REST)
        {
            return None;
        }
        let result = self.forward(meter, name, is_poll, builder).await?;
        if is_poll && result.is_err() {
            self.forwarded_in_vain.insert(key, Instant::now());
        }
        Some(result)
    }

    async fn forward(
        &mut self,
        meter: &Meter,
        name: &str,
        is_poll: bool,
        builder: &mut RecordBuilder,
    ) -> Option<Result<PointValues, Fault>> {
        // Boxed since it is large and rare, and thousands of terminals may be polled at once.
        let result = Box::pin(async {
            Some(
                self.forwarding
                    .reader(&mut self.requester, meter, is_poll, None)?
                    .read(name, &meter.polling)
                    .await,
            )
        })
        .await?;
        result.iter().for_each(|point_values| {
            builder.add_forwarded(&self.requester.channel, meter.pn, point_values)
        });
        Some(result)
    }

    async fn run_job(&mut self, job: usize, counter: &mut CommandServer<'_>) -> Poll {
        (self.requester.heard, self.requester.silence) = (false, None);
        let channel = self.requester.channel.clone();
        let device = job.checked_sub(FIRST_METER_JOB).map(|job| self.polled[job]);
        if let Some(reader) = device.and_then(|device| self.cjt188_reader(&channel, device)) {
            let poll = Box::pin(reader.poll()).await;
            return self.through_terminal(poll);
        }
        match device.and_then(|device| channel.terminal.meter(device)) {
            Some(meter) => self.poll_meter(meter, counter).await,
            None => self.keep_house(job, counter).await,
        }
    }

    async fn poll_meter(&mut self, meter: &Meter, counter: &mut CommandServer<'_>) -> Poll {
        let (mut builder, mut missing, mut cause) = (RecordBuilder::default(), Vec::new(), None);
        for (index, name) in meter.polling.names().enumerate() {
            if index > 0 {
                counter.serve(self).await;
            }
            if let Err(fault) = self.read_item(Some(meter), name, &mut builder, counter).await {
                missing.push(name);
                cause = Some(fault);
            }
        }
        let asked = meter.polling.names().filter(|name| !TERMINAL_ITEMS.contains(name));
        let meter_contact = match asked.map(|name| missing.contains(&name)).min() {
            Some(false) => Contact::Answered,
            Some(true) if self.requester.heard => Contact::Silent,
            _ => Contact::Inconclusive,
        };
        let is_polled = self.requester.channel.shadow.reach() == Reach::Polled;
        let (is_cut_off, contact) = (self.is_cut_off(), self.contact());
        let problem = cause.filter(|_| is_polled || !is_cut_off).map(|cause| {
            text!(
                "{missing} of pn {pn}: {cause}",
                "{missing}（测量点 {pn}）：{cause}",
                missing = missing
                    .into_iter()
                    .map(Text::of)
                    .reduce(|all, name| text!("{all} and {name}", "{all}、{name}"))
                    .unwrap_or_default(),
                pn = meter.pn,
                cause = cause.cause()
            )
        });
        let (entries, mut ratios) = (builder.into_entries(&self.requester.channel), None);
        if meter_contact == Contact::Answered
            && self
                .ratio_checks
                .entry(meter.pn)
                .or_default()
                .take_turn(&meter.device, &meter.polling)
        {
            let unrecorded = &mut RecordBuilder::default();
            ratios = search::read(&mut self.requester, items::RATIOS, meter.pn, None, unrecorded)
                .await
                .ok();
        }
        Poll { entries, problem, meter_contact, ratios, ..contact.into() }
    }

    /// Whether a request of this poll has found the connection gone.
    pub(super) fn is_cut_off(&self) -> bool {
        self.requester.silence == Some(Silence::CutOff)
    }

    /// What this poll has shown of the terminal.
    pub(super) fn contact(&self) -> Contact {
        match (self.requester.channel.shadow.reach() == Reach::Polled, self.requester.heard) {
            _ if self.is_cut_off() => Contact::Silent,
            (true, true) => Contact::Answered,
            (true, false) if self.requester.silence.is_some() => Contact::Silent,
            _ => Contact::Inconclusive,
        }
    }

    async fn check_archive(
        &mut self,
        counter: &mut CommandServer<'_>,
    ) -> Result<Option<Duration>, Fault> {
        loop {
            let again_in = self.archive_reader.step(&mut self.requester).await?;
            if !self.archive_reader.is_urgent() {
                return Ok(again_in);
            }
            counter.serve(self).await;
        }
    }

    /// Terminals may ignore these for good, so their silence says nothing about the terminal.
    async fn keep_house(&mut self, job: usize, counter: &mut CommandServer<'_>) -> Poll {
        let Dlt376Options { read_events, read_archive, .. } = self.requester.channel.options;
        let again_in = if self.requester.channel.shadow.is_offline() {
            Ok(Some(EVENT_INTERVALS[0]))
        } else if job == EVENTS_JOB && read_events {
            self.rings.step(&mut self.requester).await
        } else if job == ARCHIVE_JOB && read_archive {
            self.check_archive(counter).await
        } else {
            Ok(None)
        };
        let mut again_in = again_in.unwrap_or_else(|fault| match fault {
            Fault::Timeout(timeout) => Some((30 * timeout).min(EVENT_INTERVALS[1])),
            _ => Some(Duration::from_secs(1)),
        });
        if job == EVENTS_JOB && self.requester.channel.declare_dropped(false) {
            again_in = Some(again_in.map_or(dropped::QUIET, |it| it.min(dropped::QUIET)));
        }
        // They would count as requests to its first meter.
        if self.requester.channel.terminal.itself.is_none() {
            self.take_counts();
        }
        let problem = self.rings.problem().filter(|_| job == EVENTS_JOB);
        Poll { again_in, problem, ..Contact::Inconclusive.into() }
    }

    /// For one that dials in, the connection alone says whether it is there.
    fn heard_since(&mut self, heard_before: bool) -> bool {
        let heard = self.requester.heard && self.requester.channel.shadow.reach() == Reach::Polled;
        self.requester.heard |= heard_before;
        heard
    }
}

impl Driver for Concentrator {
    fn jobs(&self) -> Vec<Job> {
        let terminal = &self.requester.channel.terminal;
        let [shortest, longest] = EVENT_INTERVALS;
        let events = terminal
            .meters
            .iter()
            .map(|it| it.polling.interval)
            .fold(longest, Ord::min)
            .max(shortest);
        let job = |device: &usize| {
            Some(Job { device: *device, interval: terminal.meter(*device)?.polling.interval })
        };
        let own = [4 * events, events].map(|interval| Job { device: 0, interval });
        own.into_iter().chain(self.polled.iter().filter_map(job)).collect()
    }

    fn is_polled(&self) -> bool {
        !self.polled.is_empty()
    }

    fn poll(&mut self, job: usize, counter: &mut CommandServer<'_>) -> impl Future<Output = Poll> {
        Box::pin(self.run_job(job, counter))
    }

    fn take_counts(&mut self) -> ExchangeCounts {
        std::mem::take(&mut self.requester.counts)
    }

    async fn read(&mut self, device: usize, name: &str) -> Outcome {
        let (channel, mut builder) = (self.requester.channel.clone(), RecordBuilder::default());
        let heard_before = std::mem::take(&mut self.requester.heard);
        if let Some(reader) = self.cjt188_reader(&channel, device) {
            let outcome = Box::pin(reader.read(name)).await;
            return Outcome { heard: self.heard_since(heard_before), ..outcome };
        }
        let result = match (channel.terminal.meter(device), name) {
            (None, ArchiveOrder::SHOW_ITEM) => self.show_archive().await,
            (None, ArchiveOrder::DIFF_ITEM) => self.diff_archive().await,
            (meter, _) => self.read_item(meter, name, &mut builder, &mut Command).await,
        };
        Outcome {
            result,
            entries: builder.into_entries(&channel),
            heard: self.heard_since(heard_before),
        }
    }

    async fn change(&mut self, device: usize, change: &Change, permit: SendPermit) -> Outcome {
        let heard_before = std::mem::take(&mut self.requester.heard);
        let result = self.run_change(device, change, permit).await;
        Outcome { result, entries: Vec::new(), heard: self.heard_since(heard_before) }
    }

    fn refill(&self) -> Option<Refill> {
        Refill::new(
            &self.requester.channel.context,
            self.requester.channel.terminal.devices(),
            FREEZE_DELAY,
        )
    }

    async fn fetch(&mut self, want: FetchRequest, counter: &mut CommandServer<'_>) -> Fetched {
        let channel = self.requester.channel.clone();
        if let Some(reader) = self.cjt188_reader(&channel, want.device) {
            return Fetched { heard: false, ..Box::pin(reader.fetch(want)).await };
        }
        let meter = channel.terminal.meter(want.device).expect("only meters have history");
        self.fetch_history(meter, want, counter).await
    }

    async fn device_time(&mut self) -> Result<DateTime, Fault> {
        let source = items::TERMINAL_CLOCK;
        let point_values =
            search::read(&mut self.requester, source, 0, None, &mut RecordBuilder::default())
                .await?;
        point_values.value("clock").and_then(|it| it.to_string().parse().ok()).ok_or(Fault::NoData)
    }
}
