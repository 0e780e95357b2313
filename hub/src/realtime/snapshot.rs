//! Keeps the live values in Redis, for an instance that starts.
//!
//! It reads the live table like any stream, so a slow Redis delays nobody.

use std::sync::Arc;
use std::sync::mpsc::SyncSender;
use std::time::{Duration, Instant};

use redis::{Commands, Pipeline};
use serde::{Deserialize, Serialize};

use super::LiveTable;
use super::values::{DeviceKey, LiveValues};

use crate::redis::{CHANGED_CHANNEL, Redis, STATE_TTL};
use crate::stop::{Stop, Stopped};

const PAUSE: Duration = Duration::from_millis(500);
const NOTES_PER_CALL: usize = 200;
/// Waits of a second each, after which Redis is asked whether it is still there.
const SILENCES_PER_PING: u32 = 5;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Note<V> {
    Device(DeviceKey, V),
}

#[derive(Clone)]
pub(crate) struct Snapshot {
    pub(crate) redis: Arc<Redis>,
    pub(crate) live_table: Arc<LiveTable>,
}

impl Snapshot {
    pub(crate) fn keep(&self, stop: &Stop) -> Result<(), Stopped> {
        let (mut saved, mut began) = (0, Instant::now());
        loop {
            let rested = stop.pace(began, PAUSE);
            began = Instant::now();
            let (changed, edition) = self.live_table.changed_after(saved, |_| true);
            if !self.redis.is_bypassed()
                && changed.chunks(NOTES_PER_CALL).all(|keys| self.save(keys).is_some())
            {
                saved = edition;
            }
            rested?;
        }
    }

    fn save(&self, keys: &[Arc<DeviceKey>]) -> Option<()> {
        let mut pipeline = Pipeline::new();
        for key in keys {
            let note = self.live_table.with(key, |values| {
                serde_json::to_vec(&Note::Device((**key).clone(), values)).ok()
            });
            let name = self.redis.name(format_args!("live:device:{}:{}", key.0, key.1));
            note.flatten().map(|note| pipeline.set_ex(name, note, STATE_TTL.as_secs()).ignore());
        }
        if pipeline.is_empty() {
            Some(())
        } else {
            self.redis.call(|connection| pipeline.exec(connection))
        }
    }

    /// `catalog_changed` is also told when values were loaded, as they may be older than the catalog.
    pub(crate) fn listen(
        &self,
        catalog_changed: &SyncSender<()>,
        stop: &Stop,
    ) -> Result<(), Stopped> {
        loop {
            stop.retry("load live values from Redis", || self.load())?;
            let _ = catalog_changed.try_send(());
            let mut connection = stop.retry("subscribe to Redis", || {
                self.redis.check().and_then(|()| Ok(self.redis.connect()?))
            })?;
            if let Err(error) = self.session(&mut connection, catalog_changed, stop) {
                stop.check()?;
                tracing::warn!("lost the subscription to Redis: {error:#}");
            }
            stop.rest(Duration::from_secs(1))?;
        }
    }

    fn session(
        &self,
        connection: &mut redis::Connection,
        catalog_changed: &SyncSender<()>,
        stop: &Stop,
    ) -> anyhow::Result<()> {
        let (mut subscriber, mut silences) = (connection.as_pubsub(), 0);
        subscriber.subscribe(self.redis.name(CHANGED_CHANNEL))?;
        loop {
            stop.check()?;
            match subscriber.get_message() {
                Ok(_) => drop(catalog_changed.try_send(())),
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
        let pattern = redis::ScanOptions::default().with_pattern(self.redis.name("live:device:*"));
        let keys = connection.scan_options::<String>(pattern.with_count(1000))?;
        for keys in keys.collect::<Result<Vec<_>, _>>()?.chunks(NOTES_PER_CALL) {
            let notes: Vec<Option<Vec<u8>>> =
                redis::cmd("MGET").arg(keys).query(&mut connection)?;
            // One that does not parse is a later version's, during an upgrade.
            for Note::Device(key, values) in notes
                .iter()
                .flatten()
                .filter_map(|it| serde_json::from_slice::<Note<LiveValues>>(it).ok())
            {
                self.live_table.merge(key, values);
            }
        }
        self.live_table.announce();
        Ok(())
    }
}
