//! Keeps what librdkafka reports to a client, for the client's owner to act on.

use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, ConsumerContext, Rebalance};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};

/// A failure after which librdkafka goes on trying.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{reason}")]
pub struct ClientError {
    pub code: Option<RDKafkaErrorCode>,
    pub reason: String,
}

/// It learns of an event when the client is polled.
#[derive(Default)]
pub struct Events {
    error: Mutex<Option<ClientError>>,
    warning: Mutex<Option<String>>,
    has_disconnected: AtomicBool,
    has_rebalanced: AtomicBool,
}

impl Events {
    /// The first since the last call. Later ones tend to be its consequences.
    pub fn take_error(&self) -> Option<ClientError> {
        self.error.lock().take()
    }

    /// The first since the last call, such as of an offset that retention has passed.
    pub fn take_warning(&self) -> Option<String> {
        self.warning.lock().take()
    }

    /// Whether a connection has failed since the last call.
    pub(crate) fn take_disconnection(&self) -> bool {
        self.has_disconnected.swap(false, Ordering::Relaxed)
    }

    /// Whether the group has moved partitions since the last call.
    pub fn take_rebalance(&self) -> bool {
        self.has_rebalanced.swap(false, Ordering::Relaxed)
    }
}

impl ClientContext for Events {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!("librdkafka {facility}: {message}");
        self.has_disconnected.fetch_or(facility == "FAIL", Ordering::Relaxed);
        // FAIL comes as an error too, and one set of properties serves both kinds of client.
        if level as i32 <= RDKafkaLogLevel::Warning as i32
            && !matches!(facility, "FAIL" | "CONFWARN")
        {
            self.warning.lock().get_or_insert_with(|| format!("{facility}: {message}"));
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let (code, mut first) = (error.rdkafka_error_code(), self.error.lock());
        let is_summary = |code| code == Some(RDKafkaErrorCode::AllBrokersDown);
        self.has_disconnected.fetch_or(is_summary(code), Ordering::Relaxed);
        if code != Some(RDKafkaErrorCode::PartitionEOF)
            && first.as_ref().is_none_or(|first| is_summary(first.code))
        {
            *first = Some(ClientError { code, reason: reason.to_owned() });
        }
    }
}

impl ConsumerContext for Events {
    fn post_rebalance(&self, _: &BaseConsumer<Self>, _: &Rebalance<'_>) {
        self.has_rebalanced.store(true, Ordering::Relaxed);
    }
}
