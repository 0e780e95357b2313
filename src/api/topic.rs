//! Commands from Kafka. An offset is saved after what its message caused, and never before.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use metergate_telemetry::{CommandState, ItemResult};
use rdkafka::Message;
use rdkafka::message::OwnedMessage;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, timeout};

use super::consumer::Reader;
use crate::clock::StepWatch;
use crate::command::{Desk, Refusal, Refused, Request, Route, is_id};
use crate::config::Kafka;
use crate::journal::{Change, Journal, Notes, Space};
use crate::throttle::Throttle;
use crate::uploader;

const OFFSETS: Space = "command.offset";
/// No more commands are read while this much of their results is undelivered.
const MAX_WAITING_RESULT_BYTES: usize = 64 << 10;
const STEP_CHECK: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(200);
/// A fleet's topic is mostly other gateways' commands, which are not worth a commit each.
const IGNORED_SAVE_INTERVAL: Duration = Duration::from_mins(1);

/// Enough of a command to tell whose it is, however wrong the rest.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Address<'a> {
    tenant_id: String,
    gateway_id: String,
    #[serde(borrow)]
    cmd_id: Option<&'a RawValue>,
    #[serde(borrow)]
    device_id: Option<&'a RawValue>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RefusedResult<'a> {
    cmd_id: &'a str,
    device_id: Option<&'a str>,
    state: CommandState,
    items: [ItemResult; 0],
    #[serde(flatten)]
    refused: Refused,
}

struct Intake {
    desk: Arc<Desk>,
    journal: Journal,
    notes: Notes,
    publishes: bool,
    last_saved: HashMap<i32, Instant>,
    log: Throttle,
}

pub(crate) fn serve_topic(
    config: &Kafka,
    topic: String,
    desk: Arc<Desk>,
    journal: Journal,
) -> anyhow::Result<impl Future<Output = ()> + use<>> {
    let (notes, mut offsets) = (journal.notes(), HashMap::new());
    let prefix = format!("{topic}/");
    journal.despite_damage(|_| {
        notes.ascend(OFFSETS, &prefix, |key, offset| {
            let partition =
                key.strip_prefix(&prefix).and_then(|partition| partition.parse::<i32>().ok());
            offsets.extend(partition.zip(offset.parse::<i64>().ok()));
            ControlFlow::Continue(())
        })
    })?;
    let group = format!("metergate-{}", desk.gateway().id);
    let mut reader = Reader { config: config.clone(), topic, group, offsets };
    let mut messages = reader.spawn()?;
    let publishes = config.result_topic.is_some();
    let mut intake = Intake {
        desk,
        journal,
        notes,
        publishes,
        last_saved: HashMap::new(),
        log: Throttle::default(),
    };
    Ok(async move {
        let mut clock = StepWatch::new();
        loop {
            match timeout(STEP_CHECK, messages.recv()).await {
                Ok(Some(message)) => {
                    reader.offsets.insert(message.partition(), message.offset() + 1);
                    intake.take(&message).await;
                }
                Ok(None) => return,
                // The old reader ends whenever it wakes.
                Err(_) if clock.has_stepped_back() => match reader.spawn() {
                    Ok(new) => messages = new,
                    Err(_) => return,
                },
                Err(_) => {}
            }
        }
    })
}

impl Intake {
    async fn take(&mut self, message: &OwnedMessage) {
        let (partition, offset) = (message.partition(), message.offset());
        let payload = message.payload().unwrap_or_default();
        let gateway = self.desk.gateway();
        let is_ours = match serde_json::from_slice::<Address<'_>>(payload) {
            Ok(address)
                if address.tenant_id == gateway.tenant && address.gateway_id == gateway.id =>
            {
                while !self.settle(message, &address) {
                    sleep(RETRY).await;
                }
                true
            }
            Ok(_) => false,
            Err(error) => {
                self.log.warn(format_args!(
                    "ignored the message at partition {partition}, offset {offset} of {}: it is not JSON with tenantId and gatewayId ({:?} error)",
                    message.topic(),
                    error.classify(),
                ));
                false
            }
        };
        let last_saved = self.last_saved.entry(partition).or_insert_with(Instant::now);
        if is_ours || last_saved.elapsed() > IGNORED_SAVE_INTERVAL {
            *last_saved = Instant::now();
            let next = Change::put(
                OFFSETS,
                format!("{}/{partition}", message.topic()),
                (offset + 1).to_string(),
            );
            self.journal.insist(Vec::new(), vec![next]);
        }
    }

    /// False if the message has to wait.
    fn settle(&mut self, message: &OwnedMessage, address: &Address<'_>) -> bool {
        let is_backed_up =
            || uploader::results_exceed(&self.notes, MAX_WAITING_RESULT_BYTES).unwrap_or(true);
        if self.desk.is_stopping()
            || self.journal.refusal().is_some()
            || (self.publishes && is_backed_up())
        {
            return false;
        }
        let id = |raw: Option<&RawValue>| {
            serde_json::from_str::<String>(raw?.get()).ok().filter(|id| is_id(id))
        };
        // The same for a message that is read twice, so that it runs once.
        let cmd_id = id(address.cmd_id).unwrap_or_else(|| {
            let produced = message.timestamp().to_millis().unwrap_or_default();
            format!("kafka-{}-{}-{produced}", message.partition(), message.offset())
        });
        let submitted =
            Request::parse(message.payload().unwrap_or_default()).and_then(|mut request| {
                request.cmd_id = Some(cmd_id.clone());
                match request.expires_at {
                    Some(_) => self.desk.submit(request, Route::Kafka, self.publishes),
                    None => Err(Refusal::Invalid("on Kafka it needs `expiresAt`".to_owned())),
                }
            });
        if let Err(refusal) = submitted {
            let refused = refusal.explain(self.desk.gateway().language);
            self.log.warn(format_args!(
                "refused a command from Kafka: {} cmdId={cmd_id}",
                refused.error
            ));
            if self.publishes {
                let device_id = id(address.device_id);
                let result = RefusedResult {
                    cmd_id: &cmd_id,
                    device_id: device_id.as_deref(),
                    state: CommandState::Failed,
                    items: [],
                    refused,
                };
                self.desk.publish(device_id.as_deref().unwrap_or(&address.gateway_id), &result);
            }
        }
        true
    }
}
