//! One bad record fails its whole request. This finds it by sending records one at a time.

use std::ops::ControlFlow;
use std::time::Instant;

use anyhow::Context;
use metergate_telemetry::{Body, Record};
use metergate_text::{Text, text};

use super::producer::{Message, Producer};
use super::undelivered::Undelivered;
use super::worker::Worker;
use super::{IDLE_WAKE, quarantine};

/// So many rejections in a row are not the records' fault.
pub(super) const LONGEST_RUN: usize = 10;
const LEAST_REQUEST_BYTES: usize = 1024;

#[derive(Debug, thiserror::Error)]
#[error("{}", text!("the broker rejects {_0}, so the fault is the topic's, and nothing is skipped", "Kafka 拒收{_0}，可见问题在主题，不跳过任何记录"))]
pub(super) struct TopicFault(Text);

impl Worker {
    /// Goes on until the checkpoint has reached `through`.
    pub(super) fn isolate_rejected(
        &mut self,
        through: u64,
        is_about_size: bool,
    ) -> anyhow::Result<()> {
        let mut producer = self.connect()?;
        let (mut cursor, mut suspects) = (self.journal.progress().acked_seq, Vec::new());
        let mut has_culprit = false;
        while cursor < through || !suspects.is_empty() {
            let record = self.next_record(&mut cursor)?;
            if let Some(rejection) = self.send_alone(&mut producer, &record)? {
                if let Some(fault) = topic_fault(&record, suspects.len()) {
                    return Err(anyhow::Error::from(rejection).context(fault));
                }
                self.health.set_down(text!(
                    "record {seq} was rejected: {rejection}",
                    "记录 {seq} 被拒收：{rejection}",
                    seq = record.seq
                ));
                suspects.push(record);
                continue;
            }
            // Only a reading shows that readings are accepted: events may have a topic of their own.
            let is_singled_out = |suspect: &mut Record| is_reading(&record) || !is_reading(suspect);
            for suspect in suspects.extract_if(.., is_singled_out).collect::<Vec<_>>() {
                // The topic may have been mended in between, so each gets another try.
                if let Some(rejection) = self.send_alone(&mut producer, &suspect)? {
                    quarantine::put(&self.journal, &suspect, &rejection.to_string())?;
                    self.health.uplink.edit(|status| status.quarantined += 1);
                    has_culprit = true;
                }
            }
            self.acknowledge(suspects.first().map_or(cursor, |suspect| suspect.seq - 1));
        }
        if is_about_size && !has_culprit {
            self.connector.request_bytes =
                (self.connector.request_bytes / 2).max(LEAST_REQUEST_BYTES);
        }
        Ok(())
    }

    /// Waits for one if need be.
    fn next_record(&mut self, cursor: &mut u64) -> anyhow::Result<Record> {
        loop {
            let (next, mut found) = (*cursor + 1, None);
            if next > self.journal.progress().last_seq || !self.journal.settle_times(next) {
                self.health.uplink.rest(IDLE_WAKE / 10)?;
                continue;
            }
            let read = self.reader.read(next..=next, |record| {
                found = Some(record);
                ControlFlow::Break(())
            });
            *cursor = read.context(text!("cannot read the journal", "无法读取本地缓存"))?;
            if let Some(record) = found {
                return Ok(record);
            }
        }
    }

    /// `None` if the broker has acked it.
    fn send_alone(
        &mut self,
        producer: &mut Producer,
        record: &Record,
    ) -> anyhow::Result<Option<Undelivered>> {
        let Self { connector, health, pacer, .. } = self;
        while !pacer.allows() {
            health.uplink.rest(IDLE_WAKE / 10)?;
        }
        let message = Message::of(record, &connector.config, 0);
        pacer.charge(message.value.len());
        health.last_activity = Instant::now();
        let sent = producer.send(record.seq as usize, &[message]);
        let acked = sent.and_then(|()| {
            producer.await_acks(|reports| {
                pacer.heed(&reports);
                health.heed(reports, true);
                Ok(health.uplink.has_time()?)
            })
        });
        Undelivered::of_a_record(acked)
    }
}

fn is_reading(record: &Record) -> bool {
    matches!(record.body, Body::Reading(_))
}

/// Without its starts and gaps a consumer could not tell what is missing, so they are never skipped.
fn topic_fault(rejected: &Record, rejected_before: usize) -> Option<TopicFault> {
    let what = match &rejected.body {
        Body::Gap(_) => text!("a gap", "丢失声明"),
        Body::Event(event) if event.name == "start" => text!("a start event", "启动事件"),
        _ if rejected_before + 1 == LONGEST_RUN => {
            text!("{LONGEST_RUN} records in a row", "连续 {LONGEST_RUN} 条记录")
        }
        _ => return None,
    };
    Some(TopicFault(what))
}
