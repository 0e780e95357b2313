//! What the agent's Kafka clients have in common.

mod config;
mod tls;
pub(crate) mod traffic;

use std::collections::HashMap;
use std::time::Duration;

use metergate_kafka::{ClientError, Events, Settings};
use metergate_text::{Text, text};
use rdkafka::admin::{AdminClient, AdminOptions, ResourceSpecifier};
use rdkafka::error::RDKafkaErrorCode;

pub(crate) use self::config::Kafka;
pub(crate) use self::tls::TlsFault;

/// Notices a silent link, yet lets a request of the producer's through at 30 kbit/s.
const SOCKET_TIMEOUT_MS: &str = "30000";
const COMMON: &[(&str, &str)] = &[
    ("topic.metadata.propagation.max.ms", "5000"),
    ("socket.timeout.ms", SOCKET_TIMEOUT_MS),
    ("client.id", "metergate"),
];
const SETTINGS_TIMEOUT: Duration = Duration::from_secs(6);

/// `[kafka.properties]` replaces `defaults`, but for the ones that the configuration guards.
pub(crate) fn settings(config: &Kafka, defaults: &[(&str, &str)]) -> Settings {
    Settings::new(&config.brokers, COMMON.iter().chain(defaults), &config.properties)
}

/// How long librdkafka waits for the answer to one request.
pub(crate) fn socket_timeout(config: &Kafka) -> Duration {
    let millis = config.property("socket.timeout.ms").and_then(|it| it.parse().ok());
    Duration::from_millis(millis.or(SOCKET_TIMEOUT_MS.parse().ok()).unwrap_or_default())
}

/// A connection's error, with what to do about it where that is known. It may block for seconds.
pub(crate) fn explain(config: &Kafka, error: &ClientError) -> Text {
    match TlsFault::find(config, error) {
        Some(fault) => Text::of(fault).because(error),
        None if error.code == Some(RDKafkaErrorCode::Authentication) => text!(
            "the broker refuses the login; check sasl.username and its password",
            "Kafka 拒绝登录，请检查 sasl.username 及其密码"
        )
        .because(error),
        None => Text::of(error),
    }
}

/// `None` if the broker does not tell them, as to a login without DescribeConfigs.
pub(crate) async fn topic_settings(config: &Kafka, topic: &str) -> Option<HashMap<String, String>> {
    let admin: AdminClient<Events> = settings(config, &[]).create(Events::default()).ok()?;
    let options = AdminOptions::new().request_timeout(Some(SETTINGS_TIMEOUT));
    let described = admin.describe_configs(&[ResourceSpecifier::Topic(topic)], &options).await;
    let entries = described.ok()?.pop()?.ok()?.entries.into_iter();
    let values: HashMap<_, _> = entries.filter_map(|it| Some((it.name, it.value?))).collect();
    // rdkafka gives a refusal as an empty list.
    (!values.is_empty()).then_some(values)
}
