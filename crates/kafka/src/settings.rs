//! A client's properties: the ones that every client of ours needs, its own, and the user's.

use anyhow::anyhow;
use metergate_text::text;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::error::KafkaError;
use rdkafka::{ClientConfig, ClientContext};

const COMMON: &[(&str, &str)] = &[
    // A misspelt topic would otherwise be created, and ack records that nobody reads.
    ("allow.auto.create.topics", "false"),
    ("enable.metrics.push", "false"),
    ("reconnect.backoff.max.ms", "5000"),
    ("socket.keepalive.enable", "true"),
];
/// The built-in OpenSSL would look in /usr/local/ssl alone.
const SYSTEM_AUTHORITIES: (&str, &str) = ("ssl.ca.location", "probe");

pub const MAX_TOPIC_BYTES: usize = 249;

pub fn is_topic_name(name: &str) -> bool {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    (1..=MAX_TOPIC_BYTES).contains(&name.len()) && name.bytes().all(is_legal)
}

/// Has no `Debug`, since the properties hold secrets.
#[derive(Clone)]
pub struct Settings(pub(crate) ClientConfig);

impl Settings {
    /// The user's `properties` replace `defaults`.
    pub fn new<'a>(
        brokers: &str,
        defaults: impl IntoIterator<Item = &'a (&'a str, &'a str)>,
        properties: &[(String, String)],
    ) -> Self {
        let mut config = ClientConfig::new();
        // A closed connection is told only in the log, and at this level.
        config.set("bootstrap.servers", brokers).set_log_level(RDKafkaLogLevel::Info);
        let names_authorities =
            ["SSL_CERT_FILE", "SSL_CERT_DIR"].iter().any(|name| std::env::var_os(name).is_some());
        let authorities = (!names_authorities).then_some(&SYSTEM_AUTHORITIES);
        // The client applies properties in no fixed order, so an alias must displace the default.
        for (name, value) in COMMON.iter().chain(authorities).chain(defaults) {
            if !Self::sets(properties, name) {
                config.set(*name, *value);
            }
        }
        for (name, value) in properties {
            config.set(name, value);
        }
        Self(config)
    }

    /// Whatever the user has set.
    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.0.set(name, value);
        self
    }

    /// Whether `properties` has this one, under any of its names.
    pub fn sets(properties: &[(String, String)], name: &str) -> bool {
        properties.iter().any(|(own, _)| match own.trim_start_matches("topic.") {
            "compression.type" => name == "compression.codec",
            "delivery.timeout.ms" | "message.timeout.ms" => name == "message.timeout.ms",
            _ => name == own,
        })
    }

    pub fn create<C: ClientContext, T: FromClientConfigAndContext<C>>(
        &self,
        context: C,
    ) -> anyhow::Result<T> {
        self.0.create_with_context(context).map_err(|error| match error {
            // This error's own text holds the value, which may be a secret.
            KafkaError::ClientConfig(_, _, name, _) => {
                anyhow!(text!(
                    "librdkafka refuses the property {name}",
                    "librdkafka 不接受属性 {name}"
                ))
            }
            other => other.into(),
        })
    }
}
