//! Feeds the status topic: heartbeats, and each device's newest reading while a backlog drains.
//!
//! Nothing here is history, so what fails is not sent again. It has a producer of its own, so that
//! it neither waits behind the backlog nor holds it up.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use metergate_bundle::Architecture;
use metergate_core::status::{Presence, Status, UplinkState};
use metergate_journal::{Journal, Reader};
use metergate_support::clock::Clock;
use metergate_telemetry::SCHEMA_VERSION;
use serde_json::{Value, json};

use super::producer::{Connector, Message, Producer};
use super::{IDLE_WAKE, Uplink};
use crate::kafka::Kafka;

const LATEST_INTERVAL: Duration = Duration::from_secs(2);
const LATEST_PER_SEND: usize = 200;
/// librdkafka's, which also keeps an idle connection open.
const USUAL_REFRESH: Duration = Duration::from_mins(5);

/// Heartbeats keep their connection open by themselves, and need not use a new partition soon.
pub(super) fn properties(config: &Kafka) -> &'static [(&'static str, &'static str)] {
    match config.status_interval <= USUAL_REFRESH {
        // An age of over 2^31 µs overflows in librdkafka, which then asks every second.
        true => {
            &[("topic.metadata.refresh.interval.ms", "1800000"), ("metadata.max.age.ms", "2100000")]
        }
        false => &[],
    }
}

/// Who the heartbeats are from.
pub(crate) struct Sender {
    pub(crate) tenant: String,
    pub(crate) clock: Clock,
}

pub(super) struct StatusPublisher<F> {
    pub(super) connector: Connector,
    pub(super) topic: String,
    pub(super) journal: Journal,
    pub(super) uplink: Uplink,
    pub(super) sender: Sender,
    pub(super) status: F,
}

impl<F: Fn() -> Status> StatusPublisher<F> {
    pub(super) fn run(self) {
        // The journal keeps track from the first call on.
        self.journal.take_newest();
        self.uplink.keep_sending(&self.topic, "cannot send to the status topic", || self.session());
    }

    fn session(&self) -> anyhow::Result<()> {
        let (config, mut reader) = (&self.connector.config, self.journal.reader());
        let mut producer = self.connector.connect(|_| Ok(self.uplink.has_time()?))?;
        let (mut last_beat, mut last_latest) = (None::<(Instant, UplinkState)>, None::<Instant>);
        loop {
            let (now, state) = (Instant::now(), self.uplink.status().state);
            if self.uplink.take_heartbeat_wish()
                || last_beat.is_none_or(|it| now - it.0 >= config.status_interval || it.1 != state)
            {
                last_beat = Some((now, state));
                self.send(&mut producer, &[self.heartbeat()])?;
            }
            if state == UplinkState::Up
                && self.backlog() > config.batch_size as u64
                && last_latest.is_none_or(|sent| now - sent >= LATEST_INTERVAL)
            {
                last_latest = Some(now);
                self.send_latest(&mut producer, &mut reader)?;
            }
            producer.poll().failure.map_or(Ok(()), Err)?;
            if self.uplink.rest(IDLE_WAKE).is_err() {
                // The last heartbeat tells an audit where the records end.
                while self.backlog() > 0 && self.uplink.has_time().is_ok() {
                    std::thread::sleep(IDLE_WAKE / 50);
                }
                return self.send(&mut producer, &[self.heartbeat()]);
            }
        }
    }

    fn heartbeat(&self) -> Message<'_> {
        let (status, now) = ((self.status)(), self.sender.clock.now());
        let count = |state| status.devices.iter().filter(|device| device.state == state).count();
        let mut value = json!({
            "schemaVersion": SCHEMA_VERSION,
            "kind": "heartbeat",
            "tenantId": self.sender.tenant,
            "gatewayId": status.gateway_id,
            "ts": now.unix_ms,
            "clock": if now.synced { "synced" } else { "unsynced" },
            "version": env!("CARGO_PKG_VERSION"),
            "configHash": status.config_hash,
            "architecture": Architecture::own(),
            "update": status.update,
            "intervalMs": self.connector.config.status_interval.as_millis() as u64,
            "running": self.uplink.stop_by().is_none(),
            "journal": status.journal,
            "uplink": status.uplink,
            "devices": {
                "online": count(Presence::Online),
                "offline": count(Presence::Offline),
                "unknown": count(Presence::Unknown),
            },
        });
        if let (Value::Object(fields), Value::Object(more)) =
            (&mut value, json!(status.config_error))
        {
            fields.extend(more);
        }
        let key = format!("{}:{}", self.sender.tenant, status.gateway_id);
        Message { topic: &self.topic, key, value: value.to_string().into_bytes() }
    }

    fn send_latest(&self, producer: &mut Producer, reader: &mut Reader) -> anyhow::Result<()> {
        let acked_seq = self.journal.progress().acked_seq;
        let newest = self.journal.take_newest().into_values().filter(|seq| *seq > acked_seq);
        for seqs in newest.collect::<Vec<_>>().chunks(LATEST_PER_SEND) {
            let mut messages = Vec::new();
            for &seq in seqs {
                reader.read(seq..=seq, |record| {
                    let mut value = Vec::new();
                    record.write_latest_json(&mut value);
                    messages.push(Message { topic: &self.topic, key: record.key(), value });
                    ControlFlow::Break(())
                })?;
            }
            self.send(producer, &messages)?;
        }
        Ok(())
    }

    /// It waits for the acks, so that an outage does not pile up stale messages.
    fn send(&self, producer: &mut Producer, messages: &[Message<'_>]) -> anyhow::Result<()> {
        producer.send(0, messages)?;
        producer.await_acks(|_| Ok(self.uplink.has_time()?))?;
        self.uplink.report_topic(&self.topic, None);
        Ok(())
    }

    fn backlog(&self) -> u64 {
        self.journal.progress().backlog()
    }
}
