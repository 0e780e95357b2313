//! Keeps the reader on the command topic as it is now, with as few bytes as that allows.
//!
//! A broker answers a fetch as soon as a command arrives, so an idle reader lets it hold each fetch
//! for long. But all else on that connection waits for the fetch, and so does a partition that the
//! fetch has left out. So fetches are short while anything is unsettled, and whatever changes under
//! a long one is met with a new client.

use std::time::{Duration, Instant};

use metergate_core::status::UplinkState;
use metergate_kafka::{PartitionReader, Settings, TopicError};
use metergate_text::{Text, text};
use rdkafka::error::RDKafkaErrorCode;

use super::consumer::Consumer;
use crate::kafka::Kafka;

/// Under `LOOK_INTERVAL`, and under the minute after which many proxies close a silent connection.
const LONG_WAIT: Duration = Duration::from_secs(56);
const SHORT_WAIT: Duration = Duration::from_secs(1);
/// In this time every partition has found its broker and its offset, also on a slow link.
const SETTLING: Duration = Duration::from_secs(10);
/// How soon a partition that was added is found.
const LOOK_INTERVAL: Duration = Duration::from_secs(58);
const LEAST_PAUSE: Duration = Duration::from_secs(2);
/// Long enough for a new client to shake hands and log in over a slow link.
const METADATA_TIMEOUT: Duration = Duration::from_secs(15);
/// The most that librdkafka takes.
const LONGEST_SOCKET_TIMEOUT: Duration = Duration::from_mins(5);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(10);

enum State {
    /// The topic has to be followed anew, at this time.
    Unsure(Instant),
    /// All was well at the last look, and the next is due at this time.
    Sure(Instant),
    /// A look is on its way, since this time.
    Asking(Instant),
}

pub(super) struct Follower<'a> {
    consumer: &'a Consumer,
    state: State,
    idle_wait: Duration,
    retry: Duration,
    was_uplink_down: bool,
    /// Until then the broker may still hold one.
    long_fetch_ends: Option<Instant>,
}

/// A client starts with short fetches. Its own refresh would time out behind a long one, and the
/// looks do that job. A look waits there too, and librdkafka ends it at the socket's timeout,
/// whatever its own is.
pub(super) fn suited(settings: Settings, config: &Kafka) -> Settings {
    let wait = idle_wait(config).min(SHORT_WAIT).as_millis().to_string();
    let timeout = crate::kafka::socket_timeout(config).max(idle_wait(config) + METADATA_TIMEOUT);
    settings
        .with("fetch.wait.max.ms", &wait)
        .with("socket.timeout.ms", &timeout.min(LONGEST_SOCKET_TIMEOUT).as_millis().to_string())
        .with("topic.metadata.refresh.interval.ms", "-1")
}

fn idle_wait(config: &Kafka) -> Duration {
    let millis = config.property("fetch.wait.max.ms").and_then(|it| it.parse().ok());
    millis.map_or(LONG_WAIT, Duration::from_millis)
}

impl<'a> Follower<'a> {
    pub(super) fn new(consumer: &'a Consumer) -> Self {
        let (state, idle_wait) = (State::Unsure(Instant::now()), idle_wait(&consumer.config));
        Self {
            consumer,
            state,
            idle_wait,
            retry: FIRST_RETRY,
            was_uplink_down: false,
            long_fetch_ends: None,
        }
    }

    /// Reading has met an error.
    pub(super) fn doubt(&mut self, reader: &mut PartitionReader) {
        if self.long_fetch_ends.take().is_some_and(|it| Instant::now() < it) {
            reader.disconnect();
        }
        let soon = Instant::now() + self.retry;
        self.state = match self.state {
            State::Unsure(due) => State::Unsure(due.min(soon)),
            _ => State::Unsure(soon),
        };
    }

    /// Call it before each poll. It blocks only while the topic is in doubt.
    pub(super) fn step(&mut self, reader: &mut PartitionReader) -> anyhow::Result<()> {
        let (now, timeout) = (Instant::now(), self.idle_wait + METADATA_TIMEOUT);
        // A connection that an outage has killed would give no sign until its long fetch is overdue.
        let mut is_stale = self.has_outage_ended() && !matches!(self.state, State::Unsure(_));
        match self.state {
            State::Sure(due) if now >= due => {
                reader.ask_for_changes(timeout);
                self.state = State::Asking(now);
            }
            State::Asking(since) => match reader.take_is_unchanged() {
                Some(true) => self.state = State::Sure(now + self.pause()),
                Some(false) => is_stale = true,
                None => is_stale |= now - since > timeout,
            },
            _ => {}
        }
        if is_stale {
            reader.disconnect();
            (self.state, self.long_fetch_ends) = (State::Unsure(now), None);
        }
        let is_settled =
            !matches!(self.state, State::Unsure(_)) && reader.undisturbed_for() >= SETTLING;
        if is_settled && self.idle_wait > SHORT_WAIT {
            self.long_fetch_ends = Some(now + self.idle_wait);
        }
        reader.set_fetch_wait(if is_settled {
            self.idle_wait
        } else {
            self.idle_wait.min(SHORT_WAIT)
        });
        if matches!(self.state, State::Unsure(due) if now >= due) {
            let outcome = self.follow(reader);
            (self.state, self.retry) = match outcome {
                Ok(()) => (State::Sure(Instant::now() + self.pause()), FIRST_RETRY),
                Err(_) => {
                    (State::Unsure(Instant::now() + self.retry), LONGEST_RETRY.min(2 * self.retry))
                }
            };
            return outcome;
        }
        Ok(())
    }

    /// Before the next look, whose answer then waits for the fetch to end. With a rack, the fetch
    /// may be at another broker than the one that is asked.
    fn pause(&self) -> Duration {
        match self.consumer.config.property("client.rack") {
            Some(_) => LOOK_INTERVAL,
            None => LOOK_INTERVAL.saturating_sub(self.idle_wait).max(LEAST_PAUSE),
        }
    }

    fn has_outage_ended(&mut self) -> bool {
        let state = self.consumer.uplink.status().state;
        self.was_uplink_down |= state == UplinkState::Down;
        state == UplinkState::Up && std::mem::take(&mut self.was_uplink_down)
    }

    fn follow(&self, reader: &mut PartitionReader) -> anyhow::Result<()> {
        let Consumer { topic, uplink, .. } = self.consumer;
        let refused = reader.follow(std::slice::from_ref(topic), METADATA_TIMEOUT);
        if refused.is_err() && self.retry == LONGEST_RETRY {
            reader.disconnect();
        }
        let error = refused?.first().map(advise);
        uplink.report_topic(topic, error.clone());
        error.map_or(Ok(()), |error| Err(anyhow::Error::msg(error)))
    }
}

fn advise(error: &TopicError) -> Text {
    match error.code {
        RDKafkaErrorCode::TopicAuthorizationFailed => {
            text!(
                "{error}; this login needs Read on the topic",
                "{error}；此账号需要该主题的 Read 权限",
                error = Text::of(error)
            )
        }
        RDKafkaErrorCode::UnknownTopicOrPartition => text!(
            "{error}; the topic must be created",
            "{error}；须先创建该主题",
            error = Text::of(error)
        ),
        _ => Text::of(error),
    }
}
