//! One of librdkafka's admin requests, from its sending to its answer.
#![expect(unsafe_code, reason = "the rdkafka crate does not wrap these calls")]

use std::ffi::CStr;
use std::time::Duration;

use anyhow::{Context, anyhow};
use metergate_text::Text;
use rdkafka::client::Client;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::{ClientContext, bindings as native};

/// librdkafka ends a request at its timeout. This only bounds the wait for that word.
const ANSWER_GRACE_MS: i32 = 1000;
pub(crate) const NO_ANSWER: Text = Text::fixed("the broker does not answer", "Kafka 无应答");

pub(crate) type Answer = Owned<native::rd_kafka_event_t>;

/// It has to be dropped before its client.
pub(crate) struct Request {
    queue: Owned<native::rd_kafka_queue_t>,
    timeout_ms: i32,
}

impl Request {
    /// Lets `send` make one request.
    pub(crate) fn send<C: ClientContext>(
        client: &Client<C>,
        timeout: Duration,
        send: impl FnOnce(*mut native::rd_kafka_AdminOptions_t, *mut native::rd_kafka_queue_t),
    ) -> anyhow::Result<Self> {
        let (client, timeout_ms) = (client.native_ptr(), i32::try_from(timeout.as_millis())?);
        let any_request = native::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_ANY;
        // SAFETY: the client is live, and each object is destroyed once, by its `Owned`.
        unsafe {
            let queue = Owned(native::rd_kafka_queue_new(client), native::rd_kafka_queue_destroy);
            let options = Owned(
                native::rd_kafka_AdminOptions_new(client, any_request),
                native::rd_kafka_AdminOptions_destroy,
            );
            let mut unused = [0; 128];
            let (text, room) = (unused.as_mut_ptr(), unused.len());
            native::rd_kafka_AdminOptions_set_request_timeout(options.0, timeout_ms, text, room);
            send(options.0, queue.0);
            Ok(Self { queue, timeout_ms })
        }
    }

    pub(crate) fn wait(self) -> anyhow::Result<Answer> {
        self.poll(self.timeout_ms + ANSWER_GRACE_MS).context(NO_ANSWER)?
    }

    /// `None` while the request is on its way.
    pub(crate) fn poll(&self, wait_ms: i32) -> Option<anyhow::Result<Answer>> {
        // SAFETY: the queue is live, and the answer is destroyed once, by its `Owned`.
        unsafe {
            let answer = native::rd_kafka_queue_poll(self.queue.0, wait_ms);
            let answer =
                (!answer.is_null()).then(|| Owned(answer, native::rd_kafka_event_destroy))?;
            Some(match native::rd_kafka_event_error(answer.0).into() {
                RDKafkaErrorCode::NoError => Ok(answer),
                RDKafkaErrorCode::OperationTimedOut => Err(anyhow!(NO_ANSWER)),
                _ => {
                    let cause = CStr::from_ptr(native::rd_kafka_event_error_string(answer.0));
                    Err(anyhow!("{}", cause.to_string_lossy()))
                }
            })
        }
    }
}

/// One of librdkafka's objects, with the function that destroys it.
pub(crate) struct Owned<T>(pub(crate) *mut T, pub(crate) unsafe extern "C" fn(*mut T));

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: it was made with a live object that nothing else destroys.
        unsafe { self.1(self.0) }
    }
}
