//! The hub's Kafka clients.

mod group;
mod group_watch;
mod offsets;
mod outbox;
mod reader;
mod rereader;
mod role;

use std::fmt::Display;
use std::sync::LazyLock;
use std::time::Duration;

use metergate_kafka::{Events, Settings};
use metergate_support::Throttle;
use parking_lot::Mutex;
use rdkafka::consumer::{BaseConsumer, Consumer as _};

pub(crate) use self::group::Group;
pub(crate) use self::group_watch::{GroupWatch, Progress, Watch};
pub(crate) use self::offsets::{Offsets, Place};
pub(crate) use self::outbox::Outbox;
pub(crate) use self::reader::Reader;
pub(crate) use self::rereader::Rereader;
pub(crate) use self::role::Role;
use crate::config::Kafka;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
const COMMON: &[(&str, &str)] = &[
    // How soon a new gateway's topic, or an added partition, is read.
    ("topic.metadata.refresh.interval.ms", "30000"),
];

type Consumer = BaseConsumer<Events>;

fn settings(config: &Kafka, defaults: &[(&str, &str)]) -> Settings {
    let name = [("client.id", config.sole_client_id.as_deref().unwrap_or("metergate-hub"))];
    Settings::new(&config.brokers, COMMON.iter().chain(&name).chain(defaults), &config.properties.0)
}

/// One throttle serves all the clients, since they fail together.
fn log_error(error: impl Display) {
    static LOG: LazyLock<Mutex<Throttle>> = LazyLock::new(Mutex::default);
    LOG.lock().warn(format_args!("cannot use Kafka: {error}"));
}

fn log_events(consumer: &Consumer) {
    static LOG: LazyLock<Mutex<Throttle>> = LazyLock::new(Mutex::default);
    consumer.context().take_error().into_iter().for_each(log_error);
    if let Some(warning) = consumer.context().take_warning() {
        LOG.lock().warn(format_args!("librdkafka {warning}"));
    }
}
