//! A consumer of one of the hub's groups.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::ensure;
use metergate_kafka::{Cursors, Events, Position};
use metergate_text::Text;
use rdkafka::consumer::{CommitMode, Consumer as _};
use rdkafka::error::KafkaError;
use rdkafka::error::RDKafkaErrorCode::{GroupAuthorizationFailed, TopicAuthorizationFailed};
use rdkafka::message::OwnedMessage;
use rdkafka::{Message, Offset, TopicPartitionList};

use super::offsets::{Place, partitions, places};
use super::{ANSWER_TIMEOUT, Consumer, Role, Watch};
use crate::config::{Kafka, Topic};
use crate::failures::Failures;
use crate::message::ingest_ts;
use crate::metrics::METRICS;
use crate::record::digest;
use crate::stop::Stop;

const MAX_BATCH_MESSAGES: usize = 2000;
const MAX_BATCH_BYTES: usize = 1 << 20;
const IDLE_WAKE: Duration = Duration::from_millis(100);
const SHARED_RETRY: Duration = Duration::from_secs(15);
const REFUSED_RETRY: Duration = Duration::from_secs(15);
pub(super) const SECOND_HUB: Text = Text::fixed(
    "another hub is in this persistence group, and SQLite serves only one: stop it, or give both a store on a server",
    "这个入库消费组中还有另一个 hub，而 SQLite 只能供一个使用：请停止它，或让两者都改用数据库服务器",
);

pub(crate) struct Group {
    config: Kafka,
    role: Role,
    /// Which of this instance's threads it is, and how many there are.
    share: (usize, usize),
    consumer: Consumer,
    /// The realtime group has none, as it wants only what is newest.
    cursors: Option<Cursors>,
    watch: Arc<Watch>,
    remakes: u64,
    /// Then the client is replaced.
    rejoin_at: Option<Instant>,
    /// A client that has lost its partitions to a missing right may never get them back, so it too is replaced.
    refused_at: Option<Instant>,
    has_rebalanced: bool,
    pub(crate) assigned: BTreeSet<Place>,
    /// For the realtime group: the topics' partitions, once it has taken its share of them.
    known: Option<BTreeSet<Place>>,
    /// For a hub that must be alone: whether it has had all the partitions.
    pub(crate) has_been_alone: Option<bool>,
    uncommitted: HashSet<Place>,
    commit_failures: Failures,
    share_failures: Failures,
}

impl Group {
    pub(crate) fn join(
        config: &Kafka,
        role: Role,
        share: (usize, usize),
        watch: Arc<Watch>,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            config: config.clone(),
            role,
            share,
            consumer: Self::connect(config, role)?,
            cursors: (role != Role::Realtime).then(Cursors::default),
            remakes: watch.remakes(),
            watch,
            rejoin_at: None,
            refused_at: None,
            has_rebalanced: false,
            assigned: BTreeSet::new(),
            known: None,
            has_been_alone: None,
            uncommitted: HashSet::new(),
            commit_failures: Failures::of("commit offsets"),
            share_failures: Failures::of("have every partition"),
        })
    }

    fn connect(config: &Kafka, role: Role) -> anyhow::Result<Consumer> {
        let is_realtime = role == Role::Realtime;
        let properties = [
            ("group.id", role.group(config)),
            ("auto.offset.reset", if is_realtime { "latest" } else { "earliest" }),
            ("enable.auto.commit", if is_realtime { "true" } else { "false" }),
            ("auto.commit.interval.ms", "1000"),
            // How long a killed instance's partitions go unread.
            ("session.timeout.ms", "10000"),
            ("heartbeat.interval.ms", "1000"),
            ("fetch.wait.max.ms", "50"),
            ("fetch.queue.backoff.ms", "10"),
            ("queued.max.messages.kbytes", "16384"),
        ];
        let consumer: Consumer = super::settings(config, &properties).create(Events::default())?;
        if !is_realtime {
            let topics = Vec::from_iter(role.topics(config).iter().map(Topic::subscription));
            consumer.subscribe(&Vec::from_iter(topics.iter().map(String::as_str)))?;
        }
        Ok(consumer)
    }

    /// Every instance serves every device, so the realtime group shares partitions only among threads.
    fn assign(&mut self) -> anyhow::Result<()> {
        let all = places(&partitions(&self.consumer, &self.role.topics(&self.config))?);
        let is_own = |(topic, partition): &&Place| {
            (digest(topic) as u32 as usize + *partition as usize) % self.share.1 == self.share.0
        };
        let (own, mut list) =
            (BTreeSet::from_iter(all.iter().filter(is_own).cloned()), TopicPartitionList::new());
        own.iter().for_each(|(topic, partition)| _ = list.add_partition(topic, *partition));
        // librdkafka crashes if its own fetch of them fails for good, as at a refused login.
        if !own.is_empty() {
            list = self.consumer.committed_offsets(list, ANSWER_TIMEOUT)?;
        }
        for mut entry in list.elements() {
            entry.error()?;
            let place = (entry.topic().to_owned(), entry.partition());
            if self.known.as_ref().is_some_and(|known| !known.contains(&place)) {
                entry.set_offset(Offset::Beginning)?;
            } else if entry.offset() == Offset::Invalid {
                entry.set_offset(Offset::End)?;
            }
        }
        self.consumer.assign(&list)?;
        self.known = Some(all);
        self.set_assigned(own);
        Ok(())
    }

    fn keep_up(&mut self, stop: &Stop) -> anyhow::Result<()> {
        let (remakes, progress) = (self.watch.remakes(), self.watch.progress());
        let has_grown = self
            .known
            .as_ref()
            .zip(progress)
            .is_some_and(|(known, now)| now.partitions.len() > known.len());
        let was_refused = self.refused_at.take_if(|at| at.elapsed() >= REFUSED_RETRY).is_some();
        let must_rejoin = std::mem::replace(&mut self.remakes, remakes) != remakes
            || self.rejoin_at.take_if(|at| *at <= Instant::now()).is_some()
            || (was_refused && self.assigned.is_empty())
            || has_grown;
        if must_rejoin {
            self.consumer =
                stop.retry("rejoin a group", || Self::connect(&self.config, self.role))?;
            self.cursors.as_mut().map(std::mem::take);
            self.set_assigned(BTreeSet::new());
            (self.rejoin_at, self.has_rebalanced) = (None, true);
        }
        if self.role == Role::Realtime && (must_rejoin || self.known.is_none()) {
            stop.retry("find the topics' partitions", || self.assign())?;
        }
        Ok(())
    }

    /// It is empty if nothing came for a while. It ends with a rebalance.
    pub(crate) fn next_batch(&mut self, stop: &Stop) -> anyhow::Result<Vec<OwnedMessage>> {
        stop.check()?;
        self.keep_up(stop)?;
        let (mut batch, mut bytes, mut end) = (Vec::new(), 0, Instant::now() + IDLE_WAKE);
        while batch.len() < MAX_BATCH_MESSAGES && bytes < MAX_BATCH_BYTES && !self.has_rebalanced {
            let Some(wait) = end.checked_duration_since(Instant::now()) else { break };
            if let Some(message) = self.poll(wait)? {
                if batch.is_empty() {
                    end = Instant::now() + self.role.linger();
                }
                bytes += message.payload().map_or(0, <[u8]>::len);
                batch.push(message);
            }
        }
        if self.cursors.is_some() {
            let read = HashSet::<_>::from_iter(batch.iter().map(|it| (it.topic(), it.partition())));
            self.uncommitted
                .extend(read.into_iter().map(|(topic, partition)| (topic.to_owned(), partition)));
        }
        let stamped = batch.iter().filter_map(|message| message.timestamp().to_millis()).min();
        // Gateways give their messages no timestamp.
        let first = || batch.first().map(|it| ingest_ts(it.payload().unwrap_or_default()));
        METRICS.hold(self.role.name(), self.share.0, stamped.or_else(first));
        Ok(batch)
    }

    fn poll(&mut self, wait: Duration) -> anyhow::Result<Option<OwnedMessage>> {
        self.cursors.iter_mut().for_each(|cursors| cursors.seek(&self.consumer));
        let message = match self.consumer.poll(wait) {
            Some(Ok(message)) => Some(message.detach()),
            Some(Err(error @ KafkaError::MessageConsumptionFatal(_))) => Err(error)?,
            other => {
                if let Some(Err(KafkaError::MessageConsumption(
                    TopicAuthorizationFailed | GroupAuthorizationFailed,
                ))) = other
                {
                    self.refused_at.get_or_insert_with(Instant::now);
                }
                super::log_events(&self.consumer);
                None
            }
        };
        if self.consumer.context().take_rebalance() {
            self.has_rebalanced = true;
            match self.load_positions() {
                Ok(is_shared) => self.judge_share(is_shared)?,
                Err(error) => {
                    super::log_error(format_args!(
                        "no offsets for the {} group: {error:#}",
                        self.role.name()
                    ));
                    self.rejoin_at = Some(Instant::now());
                }
            }
        }
        let Some(cursors) = &mut self.cursors else { return Ok(message) };
        cursors.steer(&self.consumer);
        let is_trusted = self.rejoin_at.is_none() && self.remakes == self.watch.remakes();
        Ok(message.filter(|message| is_trusted && cursors.accept(message)))
    }

    /// Of the partitions that this instance has now. Tells whether one that must be alone lacks some.
    fn load_positions(&mut self) -> anyhow::Result<bool> {
        let (assigned, mut cursors) = (self.consumer.assignment()?, Cursors::default());
        self.cursors = Some(Cursors::default());
        self.set_assigned(places(&assigned));
        if assigned.count() == 0 {
            return Ok(false);
        }
        for it in self.consumer.committed_offsets(assigned, ANSWER_TIMEOUT)?.elements() {
            it.error()?;
            if let Offset::Offset(next) = it.offset() {
                cursors.resume(it.topic(), it.partition(), Position::stored(next, it.metadata()));
            }
        }
        self.cursors = Some(cursors);
        if self.has_been_alone.is_none() {
            return Ok(false);
        }
        let topics = BTreeSet::from_iter(self.assigned.iter().map(|it| &it.0));
        let all = places(&partitions(&self.consumer, &self.role.topics(&self.config))?);
        Ok(all.iter().any(|it| topics.contains(&it.0) && !self.assigned.contains(it)))
    }

    /// The newcomer leaves, and the other reads nothing until it has.
    fn judge_share(&mut self, is_shared: bool) -> anyhow::Result<()> {
        if is_shared {
            ensure!(self.has_been_alone == Some(true), SECOND_HUB);
            self.share_failures.note(SECOND_HUB);
            self.rejoin_at = Some(Instant::now() + SHARED_RETRY);
        } else if self.has_been_alone.is_some() && !self.assigned.is_empty() {
            self.has_been_alone = Some(true);
            self.share_failures.end();
            // What was passed over meanwhile is read by a new client.
            self.rejoin_at = self.rejoin_at.map(|_| Instant::now());
        }
        Ok(())
    }

    fn set_assigned(&mut self, assigned: BTreeSet<Place>) {
        let change = assigned.len() as i64 - self.assigned.len() as i64;
        METRICS.partitions.with_label_values(&[self.role.name()]).add(change);
        self.watch.move_partitions(&self.assigned, &assigned);
        self.assigned = assigned;
    }

    /// Since the last call, which must follow each batch.
    pub(crate) fn has_rebalanced(&mut self) -> bool {
        std::mem::take(&mut self.has_rebalanced)
    }

    pub(crate) fn has_uncommitted(&self) -> bool {
        !self.uncommitted.is_empty()
    }

    /// Of every batch that was given. If it fails, as in a rebalance, those are only read again.
    pub(crate) fn commit(&mut self) {
        let outcome = self.commit_positions();
        self.commit_failures.judge(outcome).inspect(|()| self.uncommitted.clear());
    }

    fn commit_positions(&self) -> Result<(), KafkaError> {
        let mut offsets = TopicPartitionList::new();
        for (topic, partition) in &self.uncommitted {
            if let Some(position) =
                self.cursors.as_ref().and_then(|it| it.position(topic, *partition))
                && let Some(next) = position.next_offset()
            {
                let mut entry = offsets.add_partition(topic, *partition);
                entry.set_offset(Offset::Offset(next))?;
                entry.set_metadata(position.to_string());
            }
        }
        if offsets.count() == 0 { Ok(()) } else { self.consumer.commit(&offsets, CommitMode::Sync) }
    }
}
