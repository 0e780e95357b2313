//! Redis, which the hub can always do without: after a failure it is left alone for a while.

use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use metergate_text::{Text, text};
use parking_lot::Mutex;
use redis::{Client, Connection, RedisResult};

use crate::config;
use crate::metrics::METRICS;

/// Told of a `catalog load`.
pub(crate) const CHANGED_CHANNEL: &str = "catalog-changed";
const TIMEOUT: Duration = Duration::from_secs(1);
const DEFAULT_COOLDOWN: Duration = Duration::from_secs(10);
/// Of live values that nothing has renewed.
pub(crate) const STATE_TTL: Duration = Duration::from_hours(7 * 24);

pub(crate) struct Redis {
    client: Client,
    prefix: String,
    cooldown: Duration,
    /// One for each thread that has called at the same time.
    idle: Mutex<Vec<Connection>>,
    failed_at: Mutex<Option<Instant>>,
}

impl Redis {
    pub(crate) fn new(config: &config::Redis) -> anyhow::Result<Self> {
        Ok(Self {
            client: Client::open(&*config.url).map_err(|_| {
                anyhow!(text!(
                    "[redis] `url` must be like redis://:password@host:6379/0",
                    "[redis] 的 `url` 应形如 redis://:password@host:6379/0"
                ))
            })?,
            prefix: config.prefix.as_deref().unwrap_or("metergate-hub").to_owned(),
            cooldown: config.cooldown.map_or(DEFAULT_COOLDOWN, |span| span.0),
            idle: Mutex::default(),
            failed_at: Mutex::default(),
        })
    }

    /// Of a key or a channel.
    pub(crate) fn name(&self, name: impl std::fmt::Display) -> String {
        format!("{}:{name}", self.prefix)
    }

    pub(crate) fn connect(&self) -> RedisResult<Connection> {
        let connection = self.client.get_connection_with_timeout(TIMEOUT)?;
        connection.set_read_timeout(Some(TIMEOUT))?;
        connection.set_write_timeout(Some(TIMEOUT))?;
        Ok(connection)
    }

    /// A new user of Redis 7 may use no channel, and a refused subscription is silent.
    pub(crate) fn check(&self) -> anyhow::Result<()> {
        // Its error has itself as its cause, which would be shown twice.
        let (mut connection, name) = (self.connect().map_err(Text::of)?, self.name("check"));
        redis::cmd("SET")
            .arg(&name)
            .arg("")
            .arg("EX")
            .arg(1)
            .exec(&mut connection)
            .context(text!("cannot set a key", "无法写入键"))?;
        let subscribed =
            redis::cmd("SUBSCRIBE").arg(self.name(CHANGED_CHANNEL)).exec(&mut connection);
        subscribed.with_context(|| {
            text!(
                "cannot subscribe: give its user the channels &{channels}",
                "无法订阅，请给该用户授予频道权限 &{channels}",
                channels = self.name("*")
            )
        })
    }

    pub(crate) fn is_bypassed(&self) -> bool {
        self.failed_at.lock().is_some_and(|failed| failed.elapsed() < self.cooldown)
    }

    /// `None` if Redis fails, or has failed lately.
    pub(crate) fn call<T>(&self, call: impl Fn(&mut Connection) -> RedisResult<T>) -> Option<T> {
        if self.is_bypassed() {
            return None;
        }
        let on = |mut connection: Connection| {
            let answer = call(&mut connection)?;
            self.idle.lock().push(connection);
            RedisResult::Ok(answer)
        };
        let idle = self.idle.lock().pop();
        let outcome = match idle.map(on) {
            Some(Err(error)) if error.is_timeout() => Err(error),
            Some(Ok(answer)) => Ok(answer),
            // An idle connection may only have been closed.
            _ => self.connect().and_then(on),
        };
        let was_failing = {
            let now = outcome.is_err().then(Instant::now);
            std::mem::replace(&mut *self.failed_at.lock(), now).is_some()
        };
        match &outcome {
            Ok(_) if was_failing => tracing::info!("Redis is back"),
            Ok(_) => {}
            Err(error) => {
                METRICS.redis_failures.inc();
                METRICS.redis_bypass_seconds.inc_by(self.cooldown.as_secs_f64());
                if !was_failing {
                    tracing::warn!("Redis fails, and is bypassed until it answers: {error}");
                }
            }
        }
        outcome.ok()
    }
}

/// Up to a tenth longer, so that what was cached together does not expire together.
pub(crate) fn jittered(ttl: Duration) -> Duration {
    ttl.mul_f64(1.0 + fastrand::f64() / 10.0)
}
