//! Shares live values and heartbeats between instances through Redis.
//!
//! It is a reader of the live table like any other, so a slow Redis delays no local stream. A note is
//! also kept under a key, for an instance that was not listening.

use std::sync::Arc;
use std::sync::mpsc::SyncSender;
use std::time::Duration;

use redis::{Commands, Pipeline};
use serde::{Deserialize, Serialize};

use super::gateway_statuses::{GatewayKey, Heartbeat};
use super::live_table::Origin;
use super::values::{DeviceKey, LiveValues};
use super::{GatewayStatuses, LiveTable};
use crate::catalog::CHANGED_CHANNEL;
use crate::redis::{Redis, STATE_TTL};
use crate::stop::{Stop, Stopped};

const LIVE: &str = "live";
const PAUSE: Duration = Duration::from_millis(20);
const NOTES_PER_CALL: usize = 200;
/// Waits of a second each, after which Redis is asked whether it is still there.
const SILENCES_PER_PING: u32 = 5;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Note<V> {
    Device(DeviceKey, V),
    Gateway(GatewayKey, Heartbeat),
}

#[derive(Clone)]
pub(crate) struct RedisSync {
    pub(crate) redis: Arc<Redis>,
    pub(crate) live_table: Arc<LiveTable>,
    pub(crate) gateway_statuses: Arc<GatewayStatuses>,
    /// Begins each published note, so that its sender need not parse it.
    pub(crate) instance: [u8; 8],
    pub(crate) stop: Stop,
}

impl RedisSync {
    pub(crate) fn share(&self) -> Result<(), Stopped> {
        let mut shared = 0;
        loop {
            self.stop.rest(PAUSE)?;
            if self.redis.is_bypassed() {
                continue;
            }
            // The next heartbeat makes up for one that is lost here.
            let heartbeats = self.gateway_statuses.take_unshared().into_iter();
            let heartbeats = heartbeats.map(|(key, heartbeat)| {
                (format!("gateway:{}:{}", key.0, key.1), json(&Note::Gateway(key, heartbeat)))
            });
            let (changed, edition) = self.live_table.changed_after(shared, |_| true);
            let devices = changed.iter().filter_map(|key| {
                let note = |values: &LiveValues| json(&Note::Device((**key).clone(), values));
                Some((
                    format!("device:{}:{}", key.0, key.1),
                    self.live_table.with_own(key, shared, note)?,
                ))
            });
            if self.publish(heartbeats.chain(devices)).is_some() {
                shared = edition;
            }
        }
    }

    fn publish(&self, mut notes: impl Iterator<Item = (String, Vec<u8>)>) -> Option<()> {
        loop {
            let mut pipeline = Pipeline::new();
            for (name, note) in notes.by_ref().take(NOTES_PER_CALL) {
                let key = self.redis.name(format_args!("{LIVE}:{name}"));
                pipeline.set_ex(key, &note, STATE_TTL.as_secs()).ignore();
                pipeline
                    .publish(self.redis.name(LIVE), [&self.instance[..], &note].concat())
                    .ignore();
            }
            if pipeline.is_empty() {
                return Some(());
            }
            self.redis.call(|connection| pipeline.exec(connection))?;
        }
    }

    /// `catalog_changed` is also told when notes were loaded, as they may be older than the catalog.
    pub(crate) fn listen(&self, catalog_changed: &SyncSender<()>) -> Result<(), Stopped> {
        loop {
            let mut connection =
                self.stop.retry("subscribe to Redis", || Ok(self.redis.connect()?))?;
            if let Err(error) = self.session(&mut connection, catalog_changed) {
                self.stop.check()?;
                tracing::warn!("lost the subscription to Redis: {error:#}");
            }
            self.stop.rest(Duration::from_secs(1))?;
        }
    }

    fn session(
        &self,
        connection: &mut redis::Connection,
        catalog_changed: &SyncSender<()>,
    ) -> anyhow::Result<()> {
        let (live, mut subscriber) = (self.redis.name(LIVE), connection.as_pubsub());
        subscriber.subscribe(&live)?;
        subscriber.subscribe(self.redis.name(CHANGED_CHANNEL))?;
        self.load()?;
        let _ = catalog_changed.try_send(());
        let mut silences = 0;
        loop {
            self.stop.check()?;
            match subscriber.get_message() {
                Ok(message) if message.get_channel_name() != live => {
                    let _ = catalog_changed.try_send(());
                }
                Ok(message) => match message.get_payload_bytes().split_first_chunk() {
                    Some((sender, note)) if *sender != self.instance => self.take(note),
                    _ => {}
                },
                Err(error) if error.is_timeout() => {
                    silences = (silences + 1) % SILENCES_PER_PING;
                    if silences == 0 {
                        subscriber.ping::<redis::Value>()?;
                    }
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    fn load(&self) -> anyhow::Result<()> {
        let mut connection = self.redis.connect()?;
        let pattern = redis::ScanOptions::default().with_pattern(self.redis.name("live:*"));
        let keys = connection.scan_options::<String>(pattern.with_count(1000))?;
        for keys in keys.collect::<Result<Vec<_>, _>>()?.chunks(NOTES_PER_CALL) {
            let notes: Vec<Option<Vec<u8>>> =
                redis::cmd("MGET").arg(keys).query(&mut connection)?;
            notes.iter().flatten().for_each(|note| self.take(note));
        }
        Ok(())
    }

    fn take(&self, note: &[u8]) {
        match serde_json::from_slice(note) {
            Ok(Note::Device(key, values)) => {
                self.live_table.merge(key, values, Origin::Relayed);
                self.live_table.announce();
            }
            Ok(Note::Gateway(key, heartbeat)) => {
                self.gateway_statuses.hear(key, heartbeat, Origin::Relayed)
            }
            // A later version's, during an upgrade.
            Err(error) => tracing::debug!("ignored a note from Redis: {error}"),
        }
    }
}

fn json(note: &Note<&LiveValues>) -> Vec<u8> {
    serde_json::to_vec(note).expect("a note has only text, numbers and JSON")
}
