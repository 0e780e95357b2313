//! The demo's broker: librdkafka's mock cluster, or a real one.

use std::time::Duration;

use anyhow::Context;
use metergate_text::text;
use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::DefaultProducerContext;

use super::{TOPIC, unused_address};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
const MOCK_BROKER_ID: i32 = 1;

pub(super) enum Broker {
    Embedded(MockCluster<'static, DefaultProducerContext>),
    Real(String),
}

impl Broker {
    pub(super) async fn new(brokers: Option<String>) -> anyhow::Result<Self> {
        let Some(brokers) = brokers else {
            let cluster = MockCluster::new(1)?;
            cluster.create_topic(TOPIC, 3, 1)?;
            return Ok(Self::Embedded(cluster));
        };
        let broker = Self::Real(brokers);
        if broker.partitions()?.is_empty() {
            let admin: AdminClient<DefaultClientContext> = broker.client().create()?;
            let topic = NewTopic::new(TOPIC, 1, TopicReplication::Fixed(-1));
            let created = admin
                .create_topics([&topic], &AdminOptions::new().request_timeout(Some(ANSWER_TIMEOUT)))
                .await;
            let context = || {
                text!(
                    "cannot create the topic {TOPIC}; create it yourself and try again",
                    "无法创建主题 {TOPIC}，请手动创建后重试"
                )
            };
            for outcome in created.with_context(context)? {
                outcome.map_err(|(_, code)| code).with_context(context)?;
            }
        }
        Ok(broker)
    }

    pub(super) fn address(&self) -> String {
        match self {
            Self::Embedded(cluster) => cluster.bootstrap_servers(),
            Self::Real(brokers) => brokers.clone(),
        }
    }

    /// A real cluster is not ours to stop, so for one this gives an address to use in its place.
    pub(super) fn cut(&self) -> anyhow::Result<Option<String>> {
        Ok(match self {
            Self::Embedded(cluster) => cluster.broker_down(MOCK_BROKER_ID).map(|()| None)?,
            Self::Real(_) => Some(unused_address()?.to_string()),
        })
    }

    pub(super) fn restore(&self) -> anyhow::Result<()> {
        if let Self::Embedded(cluster) = self {
            cluster.broker_up(MOCK_BROKER_ID)?;
        }
        Ok(())
    }

    fn partitions(&self) -> anyhow::Result<Vec<i32>> {
        let metadata = self
            .client()
            .create::<BaseConsumer>()?
            .fetch_metadata(Some(TOPIC), ANSWER_TIMEOUT)
            .with_context(|| {
                text!("cannot reach {address}", "无法连接 {address}", address = self.address())
            })?;
        Ok(metadata
            .topics()
            .iter()
            .flat_map(|topic| topic.partitions())
            .map(|partition| partition.id())
            .collect())
    }

    fn client(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", self.address());
        config
    }
}
