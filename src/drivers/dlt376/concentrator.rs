//! The actor's side of a terminal: turns polls and commands into one request after another.

use std::collections::HashMap;
use std::time::Duration;

use metergate_telemetry::{Number, Value};
use tokio::time::Instant;

use super::asker::Asker;
use super::items::{self, Source};
use super::records::Harvest;
use crate::config::Item;
use crate::terminal::{
    Contact, Counter, Driver, Fault, Finding, Findings, Job, Outcome, Poll, Step,
};

/// A unit that is ignored this often in a row, while others are answered, is not asked for a while.
const STRIKES: u8 = 3;
const REST: Duration = Duration::from_hours(1);

pub(super) struct Concentrator {
    asker: Asker,
    /// By measuring point.
    ignored: HashMap<(u16, Source), Ignored>,
}

struct Ignored {
    strikes: u8,
    last: Instant,
}

/// One item's way through its families, one request at a time.
struct Search {
    /// 0 for the terminal itself.
    pn: u16,
    all: items::Families,
    /// Those not yet ruled out.
    families: items::Families,
    /// Within the first of `families`.
    next: usize,
    findings: Findings,
    faults: Vec<(Source, Fault)>,
    answered: Vec<Source>,
}

impl Search {
    fn new(pn: u16, item: &str) -> Self {
        let (all, faults, answered) = (items::families(item), Vec::new(), Vec::new());
        Self { pn, all, families: all, next: 0, findings: Findings::default(), faults, answered }
    }

    fn source(&self) -> Option<Source> {
        self.families.first()?.get(self.next).copied()
    }

    /// A unit that was not asked for has no fault.
    fn note(&mut self, source: Source, result: Result<Findings, Option<Fault>>) {
        match result {
            Ok(Findings { points, source_ts }) => {
                self.findings.points.extend(points);
                self.findings.source_ts = self.findings.source_ts.or(source_ts);
                self.answered.push(source);
                self.next += 1;
            }
            Err(fault) => {
                self.faults.extend(fault.map(|fault| (source, fault)));
                if self.answered.is_empty() {
                    self.families = &self.families[1..];
                } else {
                    let is_applicable = source.of_terminal || self.pn > 0;
                    self.findings
                        .points
                        .extend(is_applicable.then(|| Finding::new(source.point, None)));
                    self.next += 1;
                }
            }
        }
    }

    /// Why nothing was found. A denial says least, since it may only mean another family.
    fn fault(&self) -> Option<Fault> {
        let faults = self.faults.iter().map(|(_, fault)| fault);
        let telling = faults.min_by_key(|fault| matches!(fault, Fault::Denied(_)));
        self.answered.is_empty().then(|| telling.cloned().unwrap_or(Fault::Unsupported))
    }
}

impl Concentrator {
    pub(super) fn new(asker: Asker) -> Self {
        Self { asker, ignored: HashMap::new() }
    }

    /// Makes the search's next request. False once there is none.
    async fn advance(&mut self, search: &mut Search, harvest: &mut Harvest) -> bool {
        let Some(source) = search.source() else {
            self.note_ignored(search);
            return false;
        };
        let ignored = self.ignored.get(&(search.pn, source));
        let is_resting =
            ignored.is_some_and(|it| it.strikes >= STRIKES && it.last.elapsed() < REST);
        let result = match is_resting || (search.pn == 0 && !source.of_terminal) {
            true => Err(None),
            false => self.asker.read(source, search.pn, harvest).await.map_err(Some),
        };
        search.note(source, result);
        true
    }

    /// Only a meter that gave its other values is known to be ignoring a unit, not just slow.
    /// When it gives nothing, every unit gets its chance again.
    fn note_ignored(&mut self, search: &Search) {
        if search.answered.is_empty() {
            let is_ours = |source| search.all.iter().any(|family| family.contains(&source));
            return self.ignored.retain(|(pn, source), _| *pn != search.pn || !is_ours(*source));
        }
        for source in &search.answered {
            self.ignored.remove(&(search.pn, *source));
        }
        for (source, _) in
            search.faults.iter().filter(|(_, fault)| matches!(fault, Fault::Timeout(_)))
        {
            let strikes =
                self.ignored.get(&(search.pn, *source)).map_or(0, |ignored| ignored.strikes);
            let ignored = Ignored { strikes: strikes.saturating_add(1), last: Instant::now() };
            self.ignored.insert((search.pn, *source), ignored);
        }
    }

    async fn read(&mut self, pn: u16, item: &str) -> Outcome {
        let (mut search, mut harvest) = (Search::new(pn, item), Harvest::default());
        while self.advance(&mut search, &mut harvest).await {
            if search.findings.value("clock_drift").is_none() {
                self.add_clock_drift(&mut search.findings);
            }
        }
        let result = search.fault().map_or(Ok(search.findings), Err);
        let entries = harvest.into_entries(&self.asker.port.terminal, &self.asker.site);
        // The connection tells the shadow of every frame.
        Outcome { result, entries, heard: false }
    }

    /// In seconds ahead of the gateway, for a terminal's clock that has just been read.
    fn add_clock_drift(&self, findings: &mut Findings) {
        let site = &self.asker.site;
        let clock = findings.value("clock").and_then(|clock| clock.to_string().parse().ok());
        if let Some(theirs) = clock.and_then(|clock| site.unix_ms(clock)) {
            let drift = Number::integer(((theirs - site.clock.now().unix_ms) / 1000).into());
            findings.points.push(Finding::new("clock_drift", Some(Value::Number(drift))));
        }
    }

    /// The places among the terminal's devices of the meters that are polled.
    fn polled(&self) -> impl Iterator<Item = usize> {
        let terminal = &self.asker.port.terminal;
        (0..=terminal.meters.len())
            .filter(|device| terminal.meter(*device).is_some_and(|meter| !meter.read.is_empty()))
    }
}

impl Driver for Concentrator {
    fn jobs(&self) -> Vec<Job> {
        let terminal = &self.asker.port.terminal;
        let job = |device| Some(Job { device, interval: terminal.meter(device)?.interval });
        self.polled().filter_map(job).collect()
    }

    async fn poll(&mut self, job: usize, counter: &mut Counter<'_>) -> Poll {
        let port = self.asker.port.clone();
        let meter = self.polled().nth(job).and_then(|device| port.terminal.meter(device));
        let meter = meter.expect("the job is one of `jobs`");
        let (mut harvest, mut missing, mut is_first) = (Harvest::default(), Vec::new(), true);
        let (mut timed_out, mut disconnected) = (false, false);
        for item in &meter.read {
            let name = match item {
                Item::Energy => "energy",
                Item::Instant => "instant",
            };
            let mut search = Search::new(meter.pn, name);
            loop {
                // A poll can take several timeouts, which a command should not have to wait for.
                if search.source().is_some() && !std::mem::take(&mut is_first) {
                    counter.serve(self).await;
                }
                if !self.advance(&mut search, &mut harvest).await {
                    break;
                }
            }
            missing.extend(search.fault().map(|_| name));
            for (_, fault) in &search.faults {
                timed_out |= matches!(fault, Fault::Timeout(_));
                disconnected |= matches!(fault, Fault::Offline | Fault::LinkLost(_));
            }
        }
        let cause = if timed_out { "no reply" } else { "the terminal has no data" };
        Poll {
            entries: harvest.into_entries(&port.terminal, &self.asker.site),
            contact: if disconnected { Contact::Silent } else { Contact::Inconclusive },
            problem: (!missing.is_empty() && !disconnected)
                .then(|| format!("{} of pn {}: {cause}", missing.join(" and "), meter.pn)),
        }
    }

    async fn execute(&mut self, device: usize, step: &Step) -> Outcome {
        let pn = self.asker.port.terminal.meter(device).map_or(0, |meter| meter.pn);
        match step {
            Step::Read(item) => self.read(pn, item).await,
            Step::Write(..) => Fault::Unsupported.into(),
            Step::SetClock => {
                let result = self.asker.set_clock().await.map(|time| Findings {
                    points: vec![Finding::new("clock", Some(Value::Text(time.to_string())))],
                    source_ts: None,
                });
                Outcome { result, entries: Vec::new(), heard: false }
            }
        }
    }
}
