//! The demo's broker: librdkafka's mock cluster, or a real one.

use std::time::{Duration, Instant};

use anyhow::Context;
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
        if broker.partitions(&broker.consumer()?)?.is_empty() {
            let admin: AdminClient<DefaultClientContext> = broker.client().create()?;
            let topic = NewTopic::new(TOPIC, 1, TopicReplication::Fixed(-1));
            let created = admin
                .create_topics([&topic], &AdminOptions::new().request_timeout(Some(ANSWER_TIMEOUT)))
                .await;
            let context =
                || format!("cannot create the topic {TOPIC}; create it yourself and try again");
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

    pub(super) fn consumer(&self) -> anyhow::Result<BaseConsumer> {
        let mut config = self.client();
        Ok(config
            .set("group.id", TOPIC)
            .set("enable.auto.commit", "false")
            .set("fetch.wait.max.ms", "100")
            .create()?)
    }

    /// Each partition, and the offset that its next message will get.
    pub(super) fn end_offsets(&self, deadline: Instant) -> anyhow::Result<Vec<(i32, i64)>> {
        let consumer = self.consumer()?;
        let end = |partition| {
            let limit = deadline.saturating_duration_since(Instant::now());
            Ok((partition, consumer.fetch_watermarks(TOPIC, partition, limit)?.1))
        };
        loop {
            // A topic that was just created takes a moment to show.
            let partitions = self.partitions(&consumer)?;
            let ends: anyhow::Result<Vec<_>> = partitions.into_iter().map(end).collect();
            if ends.as_ref().is_ok_and(|ends| !ends.is_empty()) || Instant::now() > deadline {
                return ends;
            }
            std::thread::sleep(Duration::from_millis(200));
        }
    }

    fn partitions(&self, consumer: &BaseConsumer) -> anyhow::Result<Vec<i32>> {
        let metadata = consumer
            .fetch_metadata(Some(TOPIC), ANSWER_TIMEOUT)
            .with_context(|| format!("cannot reach {}", self.address()))?;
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
