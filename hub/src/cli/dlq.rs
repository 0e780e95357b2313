//! `dlq list` and `dlq replay`.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{anyhow, ensure};
use clap::{Args, Subcommand};
use metergate_support::clock::unix_ms;
use nix::unistd::{User, getuid};
use rdkafka::Message;
use serde::Serialize;
use tokio::runtime::Handle;

use crate::config::{Config, Kafka};
use crate::dlq::DeadLetter;
use crate::history::{BatchWriter, Watermarks};
use crate::kafka::Reader;
use crate::message::{Event, Head};
use crate::normalise::{Body, Normal, Normaliser, Record};
use crate::stop::Stop;
use crate::store::{Influx, Row, Store, WriteError};

const LONGEST_SILENCE: Duration = Duration::from_secs(30);
const LETTERS_PER_BATCH: usize = 200;

#[derive(Subcommand)]
pub(super) enum Job {
    /// Print the dead letters
    List(Choice),
    /// Check the dead letters again, and store those that now pass, however late. Needs replay_enabled
    Replay(Choice),
}

#[derive(Args, Serialize)]
pub(super) struct Choice {
    /// Only those with this reason
    #[arg(long)]
    reason: Vec<String>,
    /// Only the one with this id
    #[arg(long)]
    id: Vec<String>,
    /// Print JSON
    #[arg(long)]
    #[serde(skip)]
    json: bool,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    letters: usize,
    written: usize,
    thinned: usize,
    /// By reason.
    still_refused: BTreeMap<&'static str, usize>,
}

impl Job {
    pub(super) fn run(
        &self,
        config: &Config,
        store: Influx,
        runtime: &Handle,
    ) -> anyhow::Result<ExitCode> {
        match self {
            Self::List(choice) => list(&config.kafka, choice).map(|()| ExitCode::SUCCESS),
            Self::Replay(choice) => replay(config, Arc::new(store), runtime, choice),
        }
    }
}

fn list(config: &Kafka, choice: &Choice) -> anyhow::Result<()> {
    let mut out = std::io::stdout().lock();
    read(config, choice, |letter| {
        let line = match choice.json {
            true => serde_json::to_string(&letter)?,
            false => format!("{}  {}", letter.id, letter.message).replace(char::is_control, " "),
        };
        Ok(writeln!(out, "{line}")?)
    })
}

/// The letters stay on the topic. Replaying them again writes the same rows.
fn replay(
    config: &Config,
    store: Arc<dyn Store>,
    runtime: &Handle,
    choice: &Choice,
) -> anyhow::Result<ExitCode> {
    ensure!(
        config.history.replay_enabled,
        "replay is off: set `replay_enabled = true` in [history]"
    );
    let catalog = crate::catalog::open(&config.catalog, None, runtime)?;
    let normaliser = Normaliser { catalog, limits: config.limits };
    let run_id = hex::encode(crate::random::<8>());
    let user = User::from_uid(getuid())?.map_or_else(|| getuid().to_string(), |user| user.name);
    let begun = serde_json::json!({ "user": user, "topic": config.kafka.dlq_topic.to_string(), "only": choice });
    record(&*store, &run_id, "dlq_replay_began", &begun)?;

    let mut batch_writer = BatchWriter {
        store: store.clone(),
        watermarks: Watermarks::new(None, ""),
        late_window_ms: i64::MAX,
        rows_per_write: config.history.max_points_per_write,
        stop: Stop::default(),
    };
    let (mut report, mut records) = (Report::default(), Vec::new());
    read(&config.kafka, choice, |letter| {
        report.letters += 1;
        records.extend(report.check(&letter, &normaliser)?.map(|record| (report.letters, record)));
        match records.len() {
            LETTERS_PER_BATCH => report.store(&mut batch_writer, &std::mem::take(&mut records)),
            _ => Ok(()),
        }
    })?;
    report.store(&mut batch_writer, &records)?;
    record(&*store, &run_id, "dlq_replay_ended", &report)?;

    let Report { letters, written, thinned, still_refused } = &report;
    if choice.json {
        println!("{}", serde_json::to_string(&report)?);
    } else {
        println!("Letters: {letters}. Rows written: {written}. Samples thinned out: {thinned}.");
        still_refused.iter().for_each(|(reason, count)| println!("Still {reason}: {count}"));
    }
    Ok(if still_refused.is_empty() { ExitCode::SUCCESS } else { super::PARTLY_DONE.into() })
}

impl Report {
    fn check(
        &mut self,
        letter: &DeadLetter,
        normaliser: &Normaliser,
    ) -> anyhow::Result<Option<Box<Record>>> {
        let normal =
            letter.payload().map(|json| normaliser.normalise(json.as_bytes())).transpose()?;
        let mut record = match normal {
            Some(Normal::Record(record)) => record,
            Some(Normal::Refused(fault)) => return Ok(self.refuse(fault.reason)),
            _ => return Ok(self.refuse("bad_message")),
        };
        if let Body::Reading(reading) = &mut record.body {
            let is_meant = |name: &String| letter.points.is_empty() || letter.points.contains(name);
            reading.points.retain(|point| is_meant(&point.name));
            for (_, fault) in reading.invalid.iter().filter(|(name, _)| is_meant(name)) {
                self.refuse(fault.reason);
            }
        }
        Ok(Some(record))
    }

    fn refuse(&mut self, reason: &'static str) -> Option<Box<Record>> {
        *self.still_refused.entry(reason).or_default() += 1;
        None
    }

    fn store(
        &mut self,
        batch_writer: &mut BatchWriter,
        records: &[(usize, Box<Record>)],
    ) -> anyhow::Result<()> {
        let kept = batch_writer.keep(records, "dead letters")?;
        (self.written, self.thinned) =
            (self.written + kept.tally.written, self.thinned + kept.tally.skipped);
        kept.failures.iter().for_each(|failure| drop(self.refuse(failure.fault.reason)));
        batch_writer.move_watermarks(kept);
        Ok(())
    }
}

/// In the log, and as an event in the store, which outlasts a terminal.
fn record(
    store: &dyn Store,
    run_id: &str,
    name: &str,
    detail: &impl Serialize,
) -> anyhow::Result<()> {
    let (hub, detail) = ("metergate-hub".to_owned(), serde_json::value::to_raw_value(detail)?);
    tracing::info!(runId = run_id, "{name} {detail}");
    let head = Head {
        tenant_id: hub.clone(),
        gateway_id: hub.clone(),
        device_id: hub,
        run_id: run_id.to_owned(),
        source_ts: unix_ms(),
        ..Head::default()
    };
    let event = Event { event: name.to_owned(), detail: Some(detail) };
    store.write(&[Row::Event(&head, &event)]).map_err(|error| match error {
        WriteError::Refused(cause) => anyhow!(cause),
        WriteError::Unavailable(error) => error,
    })
}

/// To the ends that the topic has now.
fn read(
    config: &Kafka,
    choice: &Choice,
    mut take: impl FnMut(DeadLetter) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let (topic, mut heard) = (&config.dlq_topic, Instant::now());
    let mut reader = Reader::new(config, vec![topic.clone()]);
    ensure!(reader.discover()? > 0, "there is no topic {topic}");
    let has = |wanted: &[String], its: &String| wanted.is_empty() || wanted.contains(its);
    while !reader.has_caught_up() {
        ensure!(heard.elapsed() < LONGEST_SILENCE, "the broker has stopped answering");
        let Ok(Some(message)) = reader.poll() else { continue };
        match serde_json::from_slice::<DeadLetter>(message.payload().unwrap_or_default()) {
            Ok(it) if has(&choice.reason, &it.reason) && has(&choice.id, &it.id) => take(it)?,
            Ok(_) => {}
            Err(_) => tracing::warn!(
                "partition {}, offset {} of {topic} is no dead letter",
                message.partition(),
                message.offset()
            ),
        }
        heard = Instant::now();
    }
    Ok(())
}
