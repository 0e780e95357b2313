//! The actor's side of a terminal: turns polls and commands into one request after another.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::civil::DateTime;
use metergate_core::link::{ExchangeCounts, SendPermit};
use metergate_core::terminal::Capabilities;
use metergate_core::terminal::history::{FetchRequest, Fetched, Refill};
use metergate_core::terminal::{
    CommandServer, Contact, Driver, Fault, Job, Outcome, PointValues, Poll,
};
use metergate_dlt698::{Address, Proxy};
use metergate_support::clock;
use metergate_telemetry::{ArchiveOrder, Change};
use metergate_text::Text;

use super::archive;
use super::channel::Channel;
use super::collected::Schemes;
use super::requester::Requester;
use crate::drivers::dlt645::RatioCheck;
use crate::drivers::dlt698::client::{Attempt, Reader, ServerState};
use crate::drivers::dlt698::config::Meter;
use crate::drivers::dlt698::freezes::Wanted;
use crate::drivers::dlt698::{events, items};
use crate::drivers::records;

pub(super) const ARCHIVE_JOB: usize = 0;
pub(super) const EVENTS_JOB: usize = 1;
const FIRST_METER_JOB: usize = 2;
/// No job runs under this number, so its place holds what is wrong with a device's history.
const HISTORY_PROBLEM: usize = usize::MAX;
const ARCHIVE_INTERVAL: Duration = Duration::from_hours(24);
const EVENT_INTERVAL: Duration = Duration::from_mins(15);
/// What a terminal needs after an instant to have stored it.
const FREEZE_DELAY: Duration = Duration::from_mins(1);

pub(super) struct Actor {
    requester: Requester,
    state: ServerState,
    schemes: Schemes,
    /// The places among the terminal's devices of the meters that are polled.
    polled: Vec<usize>,
    /// By device.
    ratio_checks: HashMap<usize, RatioCheck>,
}

impl Actor {
    pub(super) fn new(channel: Arc<Channel>) -> Self {
        let is_polled = |device: &usize| channel.is_polled(*device);
        let polled = (0..=channel.server.meters.len()).filter(is_polled).collect();
        let (state, schemes, ratio_checks, counts) = Default::default();
        Self { requester: Requester { channel, counts }, state, schemes, polled, ratio_checks }
    }

    /// For the meter with this address behind the server, or else for the server.
    fn reader(&mut self, behind: Option<Address>) -> (Reader<'_, &mut Requester>, &mut Schemes) {
        let seconds = self.requester.channel.options.forward_seconds;
        let proxy = behind.map(|meter| Proxy { meter, seconds });
        (self.state.reader(&mut self.requester, proxy), &mut self.schemes)
    }

    /// From the meter now, or else as the terminal last read it. With why values were left out.
    async fn read_item(
        &mut self,
        (device, meter): (usize, &Meter),
        name: &str,
        is_poll: bool,
    ) -> (Result<PointValues, Fault>, Option<Text>) {
        let (channel, behind) = (self.requester.channel.clone(), meter.behind(clock::unix_ms()));
        let (mut reader, schemes) = self.reader(behind);
        let stored = behind.filter(|_| !items::oads(name).is_empty());
        let skips_proxy = is_poll
            && stored.is_some()
            && reader.state.failures.is_resting(&Attempt::Proxy(device));
        // Boxed since it is large, and thousands of terminals may be polled at once.
        let mut result = if skips_proxy {
            Err(Fault::NoData)
        } else {
            Box::pin(reader.read(name, meter.scaling)).await
        };
        match (&result, stored) {
            (Ok(_), _) => reader.state.failures.forgive(&Attempt::Proxy(device)),
            (Err(fault), Some(number))
                if fault.is_an_answer() || matches!(fault, Fault::Timeout(_)) =>
            {
                reader.proxy = None;
                // Boxed since it is large and rare, and thousands of terminals may be polled at once.
                match Box::pin(schemes.latest(&mut reader, &channel.context, (number, name))).await
                {
                    Ok(latest) if skips_proxy => result = Ok(latest),
                    Ok(latest) => {
                        reader.state.failures.add(Attempt::Proxy(device));
                        result = Ok(latest);
                    }
                    Err(_) => reader.state.failures.forgive(&Attempt::Proxy(device)),
                }
            }
            _ => {}
        }
        channel.scalers.lock().clone_from(&reader.state.scalers);
        (result, reader.problem)
    }

    async fn run_job(&mut self, job: usize, counter: &mut CommandServer<'_>) -> Poll {
        let channel = self.requester.channel.clone();
        let device = job.checked_sub(FIRST_METER_JOB).map(|job| self.polled[job]);
        match device.and_then(|it| Some((it, channel.server.meter(it)?))) {
            Some(meter) => self.poll_meter(meter, counter).await,
            None => self.keep_house(job, counter).await,
        }
    }

    async fn poll_meter(
        &mut self,
        (device, meter): (usize, &Meter),
        counter: &mut CommandServer<'_>,
    ) -> Poll {
        let (channel, now) = (self.requester.channel.clone(), clock::unix_ms());
        let (mut readings, mut problem, mut is_cut_off) = (Vec::<PointValues>::new(), None, false);
        for (index, name) in meter.items.iter().enumerate() {
            if index > 0 {
                counter.serve(self).await;
            }
            let (result, left_out) = self.read_item((device, meter), name, true).await;
            problem = left_out.or(problem);
            match result {
                Ok(new) => match readings.iter_mut().find(|it| it.source_ts == new.source_ts) {
                    Some(same_time) => same_time.absorb(new),
                    None => readings.push(new),
                },
                Err(Fault::Offline | Fault::LinkLost(_) | Fault::LinkDown(_)) => is_cut_off = true,
                Err(fault) => problem = Some(fault.cause().about(name)),
            }
        }
        let (origin, behind) = (channel.origin(meter, now), meter.behind(now));
        let entries = readings
            .iter()
            .filter_map(|it| records::reading(&channel.context, origin.clone(), it))
            .collect();
        let meter_contact = match readings.is_empty() {
            false => Contact::Answered,
            true if behind.is_some() && !is_cut_off => Contact::Silent,
            true => Contact::Inconclusive,
        };
        if meter_contact == Contact::Silent {
            problem = behind.and_then(|it| archive::absence(&channel, it)).or(problem);
        }
        let (is_live, mut ratios) = (readings.iter().any(|it| it.source_ts.is_none()), None);
        if is_live
            && !meter.device.history.is_empty()
            && self
                .ratio_checks
                .entry(device)
                .or_default()
                .take_turn_beside(&meter.device, &meter.items)
        {
            ratios = Box::pin(self.reader(behind).0.read("ratio", meter.scaling)).await.ok();
        }
        let contact = if is_cut_off { Contact::Silent } else { Contact::Inconclusive };
        Poll { entries, problem, meter_contact, ratios, ..contact.into() }
    }

    async fn read_archive(&mut self, channel: &Channel) -> Result<(), Fault> {
        // Their wait ends with this, however it ends.
        let surveyors = std::mem::take(&mut *channel.surveyors.lock());
        if !surveyors.is_empty() || (channel.options.read_archive && channel.server.is_a_terminal())
        {
            archive::read(&mut self.reader(None).0, channel).await?;
        }
        Ok(())
    }

    async fn read_events(
        &mut self,
        channel: &Channel,
        counter: &mut CommandServer<'_>,
    ) -> Result<(), Fault> {
        let kinds =
            if channel.server.is_a_terminal() { events::OF_TERMINALS } else { events::OF_METERS };
        for (object, ..) in kinds.iter().filter(|_| channel.options.read_events) {
            self.reader(None)
                .0
                .follow_events(&channel.context, &channel.own_origin(), *object)
                .await?;
            counter.serve(self).await;
        }
        Ok(())
    }

    /// Terminals may ignore these for good, so their silence says nothing about the terminal.
    async fn keep_house(&mut self, job: usize, counter: &mut CommandServer<'_>) -> Poll {
        let channel = self.requester.channel.clone();
        let done = match job {
            ARCHIVE_JOB => self.read_archive(&channel).await,
            _ => self.read_events(&channel, counter).await,
        };
        // They would count as requests to its first meter.
        if channel.server.itself.is_none() {
            self.take_counts();
        }
        let again_in = match done {
            Err(Fault::Offline | Fault::LinkLost(_)) => Some(Duration::from_secs(1)),
            // Not on the clock, where every terminal would send its archive at midnight.
            _ => (job == ARCHIVE_JOB).then_some(ARCHIVE_INTERVAL),
        };
        Poll { again_in, ..Contact::Inconclusive.into() }
    }
}

/// The connection alone says whether the terminal is there, so no outcome says that it was heard.
impl Driver for Actor {
    fn jobs(&self) -> Vec<Job> {
        let server = &self.requester.channel.server;
        let job = |device: &usize| {
            Some(Job { device: *device, interval: server.meter(*device)?.interval })
        };
        let own = [ARCHIVE_INTERVAL, EVENT_INTERVAL].map(|interval| Job { device: 0, interval });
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
        let channel = self.requester.channel.clone();
        let meter = channel.server.meter(device);
        let mut result = match (meter, name) {
            (Some(meter), _) => self.read_item((device, meter), name, false).await.0,
            (None, "clock") => self.device_time().await.map(records::clock),
            (None, ArchiveOrder::SHOW_ITEM) => {
                archive::read(&mut self.reader(None).0, &channel).await.map(|it| archive::show(&it))
            }
            (None, ArchiveOrder::DIFF_ITEM) => archive::read(&mut self.reader(None).0, &channel)
                .await
                .map(|it| archive::diff(&channel, &it)),
            (None, _) => Err(Fault::Unsupported),
        };
        let reading = |(meter, it)| {
            records::reading(&channel.context, channel.origin(meter, clock::unix_ms()), it)
        };
        let entries = Vec::from_iter(meter.zip(result.as_ref().ok()).and_then(reading));
        result.iter_mut().for_each(|it| records::add_clock_drift(&channel.context, it));
        Outcome { result, entries, heard: false }
    }

    async fn change(&mut self, device: usize, change: &Change, permit: SendPermit) -> Outcome {
        let channel = self.requester.channel.clone();
        let meter = channel.server.meter(device);
        let mut reader = self.reader(meter.and_then(|it| it.behind(clock::unix_ms()))).0;
        let result = reader.change(change, meter, &channel.context, permit).await;
        Outcome { result, entries: Vec::new(), heard: false }
    }

    fn refill(&self) -> Option<Refill> {
        let channel = &self.requester.channel;
        Refill::new(&channel.context, channel.server.devices(), FREEZE_DELAY)
    }

    async fn fetch(&mut self, request: FetchRequest, _: &mut CommandServer<'_>) -> Fetched {
        let channel = self.requester.channel.clone();
        let meter = channel.server.meter(request.device).expect("only meters have history");
        let ts = channel.context.unix_ms(request.first).unwrap_or_else(clock::unix_ms);
        let wanted =
            Wanted { context: &channel.context, meter, origin: channel.origin(meter, ts), request };
        let (mut reader, schemes) = self.reader(meter.behind(ts));
        let mut fetched = match meter.behind(ts) {
            Some(number) => schemes.fetch(&mut reader, number, &wanted).await,
            None => reader.fetch(&wanted).await,
        };
        // A terminal also gives rows of the days around, when the device may have had another meter.
        fetched.frozen.retain(|it| {
            channel.context.unix_ms(it.at).is_none_or(|at| meter.behind(at) == meter.behind(ts))
        });
        channel.scalers.lock().clone_from(&reader.state.scalers);
        if reader.problem.is_some() || !fetched.frozen.is_empty() {
            channel.shadow.set_problem(request.device, HISTORY_PROBLEM, reader.problem);
        }
        Fetched { heard: false, ..fetched }
    }

    async fn device_time(&mut self) -> Result<DateTime, Fault> {
        self.reader(None).0.clock().await?.ok_or(Fault::NoData)
    }
}
