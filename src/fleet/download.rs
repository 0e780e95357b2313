//! Reads one binary's messages from the bundle topic, from where an earlier try has ended.

use std::fs::File;
use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use metergate_bundle::{Binary, CHUNK_BYTES, chunk_key};
use metergate_kafka::{Cursors, PartitionReader, Position, is_topic_name};
use metergate_telemetry::gateway::Place;
use metergate_text::{Text, text};
use rdkafka::Message;
use tokio_util::sync::CancellationToken;

use crate::api::{AgentHandle, NO_KAFKA};

/// The client fetches little beyond what has been taken, so the pace and the end hold on the wire too.
const PROPERTIES: &[(&str, &str)] = &[
    ("enable.auto.commit", "false"),
    ("max.partition.fetch.bytes", "1024"),
    ("queued.min.messages", "1"),
    ("fetch.queue.backoff.ms", "10"),
];
const POLL: Duration = Duration::from_millis(200);
const METADATA_TIMEOUT: Duration = Duration::from_secs(15);
const LOOK_AGAIN: Duration = Duration::from_secs(20);
/// A broker that has answered so often with no message in between has none.
const EMPTY_LOOKS: u32 = 10;
const SYNC_BYTES: u64 = 1 << 20;

/// It waits out any outage, and returns early only if it is cancelled.
pub(super) fn fetch(
    agent: &AgentHandle,
    binary: &Binary,
    place: &Place,
    file: &mut File,
    cancelled: &CancellationToken,
) -> anyhow::Result<()> {
    let (kafka, topic) = (agent.fleet.view.lock().kafka.clone().context(NO_KAFKA)?, &place.topic);
    let gone =
        || text!("the bundle topic no longer has the binary", "更新包主题中已没有该程序文件");
    ensure!(is_topic_name(topic) && (0..=place.last_offset).contains(&place.first_offset), gone());
    let chunks = file.metadata()?.len() / CHUNK_BYTES as u64;
    let (mut held, first) =
        (chunks * CHUNK_BYTES as u64, place.first_offset.saturating_add_unsigned(chunks));
    file.set_len(held)?;
    let mut cursors = Cursors::default();
    cursors.resume(topic, 0, Position::stored(first, ""));
    let mut reader = PartitionReader::new(crate::kafka::settings(&kafka, PROPERTIES), cursors);
    let (mut next_look, mut empty_looks, mut due) = (Instant::now(), 0, Instant::now());
    while held < binary.packed_bytes && !cancelled.is_cancelled() {
        let is_draining = agent.uplink().is_some_and(|it| it.status().drain_seconds.is_some());
        if is_draining || Instant::now() < due {
            std::thread::sleep(POLL / 10);
            continue;
        }
        if Instant::now() >= next_look {
            match reader
                .follow(std::slice::from_ref(topic), METADATA_TIMEOUT)
                .map(|mut it| it.pop())
            {
                Ok(Some(refused)) => bail!(
                    text!("cannot read the binary", "无法读取程序文件").because(Text::of(refused))
                ),
                Ok(None) => empty_looks += 1,
                Err(_) => empty_looks = 0,
            }
            ensure!(empty_looks < EMPTY_LOOKS, gone());
            next_look = Instant::now() + LOOK_AGAIN;
        }
        let Ok(Some(message)) = reader.poll(POLL) else { continue };
        ensure!(
            message.partition() != 0 || (first - 1..=place.last_offset).contains(&message.offset()),
            gone()
        );
        let bytes = message.payload().unwrap_or_default();
        // Half, so that the readings keep their share of a link that carries one direction at a time.
        let time = kafka
            .max_bandwidth
            .map(|it| Duration::from_secs_f64(2.0 * bytes.len() as f64 / it as f64));
        due = Instant::now() + time.unwrap_or_default();
        if message.key() == Some(chunk_key(&binary.sha256, held).as_bytes()) {
            ensure!(
                bytes.len() == CHUNK_BYTES.min((binary.packed_bytes - held) as usize),
                Binary::mismatch()
            );
            file.write_all(bytes)?;
            held += bytes.len() as u64;
            (next_look, empty_looks) = (due + LOOK_AGAIN, 0);
            // One large sync at the end would make the journal's wait.
            if held.is_multiple_of(SYNC_BYTES) {
                file.sync_data()?;
            }
        }
    }
    Ok(())
}
