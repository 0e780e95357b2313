//! What the agent's Kafka clients have in common.

use anyhow::anyhow;
use parking_lot::Mutex;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{ClientConfig, ClientContext};

use crate::clock::{self, FIRST_PLAUSIBLE_MS};
use crate::config::Kafka;

const COMMON: &[(&str, &str)] = &[
    // A misspelt topic would otherwise be created, and ack records that nobody reads.
    ("allow.auto.create.topics", "false"),
    ("topic.metadata.propagation.max.ms", "5000"),
    // Notices a silent link, yet lets a request of the producer's through at 30 kbit/s.
    ("socket.timeout.ms", "30000"),
    ("socket.keepalive.enable", "true"),
    ("reconnect.backoff.max.ms", "5000"),
    ("client.id", "metergate"),
    ("enable.metrics.push", "false"),
];

/// `[kafka.properties]` replaces `defaults`, but for the ones that the configuration guards.
pub(crate) fn client<C: ClientContext, T: FromClientConfigAndContext<C>>(
    config: &Kafka,
    defaults: &[(&str, &str)],
    context: C,
) -> anyhow::Result<T> {
    let mut client = ClientConfig::new();
    client.set("bootstrap.servers", &config.brokers).set_log_level(RDKafkaLogLevel::Warning);
    // The client applies properties in no fixed order, so an alias must displace the default.
    for (name, value) in COMMON.iter().chain(defaults).filter(|(name, _)| !sets(config, name)) {
        client.set(*name, *value);
    }
    for (name, value) in &config.properties {
        client.set(name, value);
    }
    client.create_with_context(context).map_err(|error| match error {
        // This error's own text holds the value, which may be a secret.
        KafkaError::ClientConfig(_, _, name, _) => {
            anyhow!("librdkafka refuses the property {name}")
        }
        other => other.into(),
    })
}

/// Whether `[kafka.properties]` has this property, under any of its names.
pub(crate) fn sets(config: &Kafka, name: &str) -> bool {
    config.properties.iter().any(|(own, _)| canonical(own) == name)
}

/// A connection's error, with what to do about it where that is known.
pub(crate) fn explain(error: &KafkaError, reason: &str) -> String {
    match error.rdkafka_error_code() {
        Some(RDKafkaErrorCode::Authentication) => {
            format!("the broker refuses the login; check sasl.username and its password: {reason}")
        }
        Some(RDKafkaErrorCode::SSL) if clock::unix_ms() < FIRST_PLAUSIBLE_MS => {
            format!("no certificate is valid until the gateway's clock is set: {reason}")
        }
        _ => reason.to_owned(),
    }
}

/// For a tool's client. It keeps the first, which names the cause.
#[derive(Default)]
pub(crate) struct Troubles(Mutex<Option<(Option<RDKafkaErrorCode>, String)>>);

impl Troubles {
    pub(crate) fn note(&self, code: Option<RDKafkaErrorCode>, cause: impl FnOnce() -> String) {
        self.0.lock().get_or_insert_with(|| (code, cause()));
    }

    pub(crate) fn first(&self) -> Option<(Option<RDKafkaErrorCode>, String)> {
        self.0.lock().clone()
    }
}

impl ClientContext for Troubles {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!("librdkafka {facility}: {message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let code = error.rdkafka_error_code();
        if code != Some(RDKafkaErrorCode::PartitionEOF) {
            self.note(code, || explain(&error, reason));
        }
    }
}

impl ConsumerContext for Troubles {}

fn canonical(name: &str) -> &str {
    match name.trim_start_matches("topic.") {
        "compression.type" => "compression.codec",
        "delivery.timeout.ms" | "message.timeout.ms" => "message.timeout.ms",
        _ => name,
    }
}
