//! The hub's Kafka clients.

mod group;
mod offsets;
mod outbox;
mod reader;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::anyhow;
use parking_lot::Mutex;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::{BaseConsumer, ConsumerContext, Rebalance};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{ClientConfig, ClientContext};

pub(crate) use self::group::{Group, Role};
pub(crate) use self::offsets::Offsets;
pub(crate) use self::outbox::Outbox;
pub(crate) use self::reader::Reader;
use crate::config::Kafka;
use crate::stop::Failures;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
const COMMON: &[(&str, &str)] = &[
    ("allow.auto.create.topics", "false"),
    ("client.id", "metergate-hub"),
    ("enable.metrics.push", "false"),
    ("reconnect.backoff.max.ms", "5000"),
    ("socket.keepalive.enable", "true"),
    // How soon a new gateway's topic, or an added partition, is read.
    ("topic.metadata.refresh.interval.ms", "30000"),
];

type Consumer = BaseConsumer<Callbacks>;

fn client<T: FromClientConfigAndContext<Callbacks>>(
    config: &Kafka,
    defaults: &[(&str, &str)],
) -> anyhow::Result<T> {
    let mut client = ClientConfig::new();
    client.set("bootstrap.servers", &*config.brokers).set_log_level(RDKafkaLogLevel::Warning);
    let own = config.properties.0.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    for (name, value) in COMMON.iter().chain(defaults).copied().chain(own) {
        client.set(name, value);
    }
    client.create_with_context(Callbacks::default()).map_err(|error| match error {
        // Its own text has the value, which may be a password.
        KafkaError::ClientConfig(_, _, name, _) => {
            anyhow!("librdkafka refuses the property {name}")
        }
        other => other.into(),
    })
}

#[derive(Default)]
struct Callbacks {
    failures: Mutex<Failures>,
    has_rebalanced: AtomicBool,
}

impl ClientContext for Callbacks {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        // FAIL comes as an error too, and one set of properties serves both kinds of client.
        if !matches!(facility, "FAIL" | "CONFWARN") {
            tracing::warn!("librdkafka {facility}: {message}");
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        if error.rdkafka_error_code() != Some(RDKafkaErrorCode::PartitionEOF) {
            self.failures.lock().note("reach Kafka", reason);
        }
    }
}

impl ConsumerContext for Callbacks {
    fn post_rebalance(&self, _: &Consumer, _: &Rebalance<'_>) {
        self.has_rebalanced.store(true, Ordering::Relaxed);
    }
}
