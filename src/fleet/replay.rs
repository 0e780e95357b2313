//! Sends records again that the platform has missed, and names those that the journal no longer has.

use anyhow::Context;
use metergate_journal::View;
use metergate_telemetry::gateway::{Replayed, SeqRange};
use parking_lot::Mutex;
use rangemap::RangeInclusiveSet;

use crate::api::{AgentHandle, NO_KAFKA};
use crate::uploader::{Message, Resender};

/// For one command, so that its result comes soon.
const MAX_RECORDS: u64 = 20_000;
const MAX_SECONDS: u64 = 60;
const MAX_UNAVAILABLE_RANGES: usize = 2000;

/// Each has a producer and a `max_bandwidth` of its own.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

pub(super) fn run(agent: &AgentHandle, ranges: Vec<SeqRange>) -> anyhow::Result<Replayed> {
    let (_turn, began) = (ONE_AT_A_TIME.lock(), std::time::Instant::now());
    let kafka = agent.fleet.view.lock().kafka.clone().context(NO_KAFKA)?;
    let (mut view, mut sender) =
        (View::open(&agent.command_service.gateway().data_dir)?, Resender::new(&kafka));
    let (mut replayed, mut count) = (Replayed::default(), 0);
    for SeqRange { run_id, from_seq, to_seq } in ranges {
        let mut absent = RangeInclusiveSet::from_iter([from_seq..=to_seq]);
        let mut seqs = from_seq.max(*view.held().start())..=to_seq.min(*view.held().end());
        while !seqs.is_empty() {
            if count >= MAX_RECORDS || began.elapsed().as_secs() >= MAX_SECONDS {
                replayed.more = true;
                absent.remove(seqs);
                break;
            }
            view.settle_times(*seqs.end())?;
            let records = view.next(&mut seqs, |_| true)?;
            for record in
                records.iter().filter(|it| run_id.as_ref().is_none_or(|id| *id == it.run.run_id))
            {
                sender.send(record.seq, Message::of(record, &kafka, 0))?;
                absent.remove(record.seq..=record.seq);
                count += 1;
            }
        }
        let range = |it: std::ops::RangeInclusive<u64>| SeqRange {
            run_id: run_id.clone(),
            from_seq: *it.start(),
            to_seq: *it.end(),
        };
        replayed.unavailable.extend(absent.into_iter().map(range));
    }
    sender.flush()?;
    replayed.more |= replayed.unavailable.len() > MAX_UNAVAILABLE_RANGES;
    replayed.unavailable.truncate(MAX_UNAVAILABLE_RANGES);
    tracing::info!(
        sent = sender.acked,
        unavailable = replayed.unavailable.len(),
        "replayed records"
    );
    Ok(Replayed { sent: sender.acked, ..replayed })
}
