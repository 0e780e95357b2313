//! The broker's refusal of a message, and whose fault it is.

use metergate_text::{Text, text};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};

use super::window::BatchNumber;

/// A message that will not be delivered. It may have been stored all the same.
#[derive(Debug, thiserror::Error)]
#[error("{}", text!("topic {topic}: {cause}", "主题 {topic}：{cause}", cause = explain(*code)))]
pub(super) struct Undelivered {
    pub(super) topic: String,
    pub(super) code: RDKafkaErrorCode,
    pub(super) batch: BatchNumber,
}

impl Undelivered {
    pub(super) fn new(topic: &str, error: &KafkaError, batch: BatchNumber) -> Self {
        let code = error.rdkafka_error_code().unwrap_or(RDKafkaErrorCode::Unknown);
        Self { topic: topic.to_owned(), code, batch }
    }

    /// Sets apart a failure whose cause may lie in a record.
    pub(super) fn of_a_record(outcome: anyhow::Result<()>) -> anyhow::Result<Option<Self>> {
        match outcome.map_err(anyhow::Error::downcast::<Self>) {
            Ok(()) => Ok(None),
            Err(Ok(rejection)) if rejection.blames_a_record() => Ok(Some(rejection)),
            Err(Ok(failure)) => Err(failure.into()),
            Err(Err(error)) => Err(error),
        }
    }

    /// Whether the cause may lie in this record, or in another of its request.
    pub(super) fn blames_a_record(&self) -> bool {
        use RDKafkaErrorCode::*;
        self.blames_the_size()
            || matches!(self.code, InvalidRecord | InvalidMessage | InvalidDifferentRecord)
    }

    pub(super) fn blames_the_timestamp(&self) -> bool {
        self.code == RDKafkaErrorCode::InvalidTimestamp
    }

    pub(super) fn blames_the_size(&self) -> bool {
        use RDKafkaErrorCode::*;
        matches!(self.code, MessageSizeTooLarge | MessageBatchTooLarge | InvalidMessageSize)
    }
}

fn explain(code: RDKafkaErrorCode) -> Text {
    use RDKafkaErrorCode::*;
    let advice = match code {
        UnknownTopicOrPartition | UnknownTopic => {
            text!("the topic must be created", "须先创建该主题")
        }
        TopicAuthorizationFailed => {
            text!("this login needs Write on the topic", "此账号需要该主题的 Write 权限")
        }
        NotEnoughReplicas | NotEnoughReplicasAfterAppend => text!(
            "fewer of its replicas are in sync than min.insync.replicas asks for",
            "同步的副本数少于 min.insync.replicas 的要求"
        ),
        InvalidTimestamp => text!(
            "set the gateway's clock, or give the topic message.timestamp.type=LogAppendTime",
            "请校准网关时钟，或为主题设置 message.timestamp.type=LogAppendTime"
        ),
        _ => return Text::of(code),
    };
    text!("{code}; {advice}", "{code}；{advice}", code = Text::of(code))
}
