//! Commands from Kafka. A position is saved with what its message caused, or after it.

mod consumer;
mod follower;
mod gateway_commands;
mod progress;
#[cfg(test)]
mod simulation;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use metergate_core::command::{Caller, CommandService, Refusal, Refused, Request, Route, outbox};
use metergate_journal::{Journal, Notes};
use metergate_support::Throttle;
use metergate_support::clock::StepWatch;
use metergate_telemetry::gateway::GatewayCommand;
use metergate_telemetry::{Cancellation, CommandState, ItemResult, Rights, is_id};
use metergate_text::text;
use rdkafka::Message;
use rdkafka::message::OwnedMessage;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, timeout};

use self::consumer::{Consumer, Delivery};
use self::progress::Progress;
use super::FleetHandle;
use crate::kafka::Kafka;
use crate::uploader::Uplink;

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

impl Address<'_> {
    /// The same for a message that is read twice, so that it runs once.
    fn cmd_id(&self, message: &OwnedMessage) -> String {
        id_in(self.cmd_id).unwrap_or_else(|| {
            let produced = message.timestamp().to_millis().unwrap_or_default();
            format!("kafka-{}-{}-{produced}", message.partition(), message.offset())
        })
    }
}

fn id_in(raw: Option<&RawValue>) -> Option<String> {
    serde_json::from_str::<String>(raw?.get()).ok().filter(|id| is_id(id))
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
    command_service: Arc<CommandService>,
    fleet: FleetHandle,
    journal: Journal,
    notes: Notes,
    publishes: bool,
    progress: Progress,
    last_saved: HashMap<i32, Instant>,
    /// The cancellations that have been read and are still to be taken: the command's id, and the sender's rights.
    withdrawn: HashMap<String, Rights>,
    log: Throttle,
}

pub(crate) fn serve_topic(
    config: &Kafka,
    topic: String,
    command_service: Arc<CommandService>,
    fleet: FleetHandle,
    journal: Journal,
    uplink: Uplink,
) -> anyhow::Result<impl Future<Output = ()> + use<>> {
    let progress = Progress::load(&journal, &topic)?;
    let consumer = Consumer { config: config.clone(), topic, uplink };
    let mut messages = consumer.spawn(progress.cursors())?;
    let mut intake =
        Intake::new(command_service, fleet, journal, progress, config.result_topic.is_some());
    Ok(async move {
        let mut clock = StepWatch::default();
        loop {
            match timeout(STEP_CHECK, messages.recv()).await {
                Ok(Some(deliveries)) => intake.take_all(deliveries).await,
                Ok(None) => return,
                // The old reader ends whenever it wakes.
                Err(_) if clock.has_stepped_back() => {
                    match consumer.spawn(intake.progress.cursors()) {
                        Ok(new) => messages = new,
                        Err(_) => return,
                    }
                }
                Err(_) => {}
            }
        }
    })
}

impl Intake {
    fn new(
        command_service: Arc<CommandService>,
        fleet: FleetHandle,
        journal: Journal,
        progress: Progress,
        publishes: bool,
    ) -> Self {
        let (notes, (last_saved, withdrawn, log)) = (journal.notes(), Default::default());
        Self {
            command_service,
            fleet,
            journal,
            notes,
            publishes,
            progress,
            last_saved,
            withdrawn,
            log,
        }
    }

    async fn take_all(&mut self, deliveries: Vec<Delivery>) {
        let mut withdrawn =
            Vec::from_iter(deliveries.iter().filter_map(|it| self.cancelled_by(&it.0)));
        // Of several for one command, the last one stays, which has the most rights.
        withdrawn.sort();
        self.withdrawn = withdrawn.into_iter().collect();
        for delivery in deliveries {
            self.take(delivery).await;
            tokio::task::coop::consume_budget().await;
        }
    }

    fn cancelled_by(&self, message: &OwnedMessage) -> Option<(String, Rights)> {
        let (gateway, it) = (
            self.command_service.gateway(),
            serde_json::from_slice::<Cancellation>(message.payload()?).ok()?,
        );
        let rights = if it.without_control { Rights::Write } else { Rights::Control };
        (it.tenant_id == gateway.tenant && it.gateway_id == gateway.id)
            .then_some((it.cancel, rights))
    }

    async fn take(&mut self, (message, position): Delivery) {
        let (partition, offset) = (message.partition(), message.offset());
        let place = || format!("partition {partition}, offset {offset} of {}", message.topic());
        let gateway = self.command_service.gateway();
        match serde_json::from_slice::<Address<'_>>(message.payload().unwrap_or_default()) {
            Ok(to) if to.tenant_id != gateway.tenant || to.gateway_id != gateway.id => {}
            Ok(_) if self.progress.was_answered(&message) => {
                self.log.warn(format_args!("ignored the command at {}: it was read before", place()));
            }
            Ok(address) => {
                while !self.is_ready() {
                    sleep(RETRY).await;
                }
                self.progress.advance(partition, position);
                self.last_saved.insert(partition, Instant::now());
                if GatewayCommand::is_one(message.payload().unwrap_or_default()) {
                    return self.hand_to_fleet(&message, &address).await;
                }
                return self.settle(&message, &address);
            }
            Err(error) => self.log.warn(format_args!(
                "ignored the message at {}: it is not JSON with tenantId and gatewayId ({:?} error)",
                place(),
                error.classify(),
            )),
        }
        self.progress.advance(partition, position);
        let last_saved = self.last_saved.entry(partition).or_insert_with(Instant::now);
        if last_saved.elapsed() > IGNORED_SAVE_INTERVAL {
            *last_saved = Instant::now();
            self.journal.force_append(Vec::new(), self.progress.changes(partition));
        }
    }

    fn is_ready(&self) -> bool {
        let is_backed_up =
            || outbox::results_exceed(&self.notes, MAX_WAITING_RESULT_BYTES).unwrap_or(true);
        !(self.command_service.is_stopping()
            || self.journal.refusal().is_some()
            || (self.publishes && is_backed_up()))
    }

    fn settle(&mut self, message: &OwnedMessage, address: &Address<'_>) {
        if let Some((cmd_id, rights)) = self.cancelled_by(message) {
            // The command's own result tells whether this came in time.
            self.withdrawn.remove(&cmd_id);
            self.command_service.cancel_if_open(&cmd_id, rights);
            self.progress.note_answered(message);
            return self
                .journal
                .force_append(Vec::new(), self.progress.changes(message.partition()));
        }
        let cmd_id = address.cmd_id(message);
        let submitted =
            Request::parse(message.payload().unwrap_or_default()).and_then(|mut request| {
                request.command.cmd_id = Some(cmd_id.clone());
                request.is_withdrawn =
                    self.withdrawn.get(&cmd_id) >= Some(&request.needed_rights());
                // The broker's rights guard the topic.
                let caller =
                    Caller { route: Route::Kafka, rights: Rights::Control, identity: None };
                request.produced_ts = message.timestamp().to_millis();
                match request.command.expires_at {
                    Some(_) => self.command_service.submit(request, caller, self.publishes),
                    None => Err(Refusal::Invalid(text!(
                        "on Kafka it needs `expiresAt`",
                        "经 Kafka 下发的命令须带 `expiresAt`"
                    ))),
                }
            });
        self.progress.note_answered(message);
        let changes = self.progress.changes(message.partition());
        if let Err(refusal) = submitted {
            let refused = refusal.explain(self.command_service.gateway().language);
            self.log.warn(format_args!(
                "refused a command from Kafka: {} cmdId={cmd_id}",
                refused.error
            ));
            if self.publishes {
                let device_id = id_in(address.device_id);
                let result = RefusedResult {
                    cmd_id: &cmd_id,
                    device_id: device_id.as_deref(),
                    state: match refusal {
                        Refusal::MayHaveRun => CommandState::Unknown,
                        _ => CommandState::Failed,
                    },
                    items: [],
                    refused,
                };
                // In one commit, or a crash could leave a message that was refused to be read again.
                let key = device_id.as_deref().unwrap_or(&address.gateway_id);
                return self.command_service.publish(key, &result, changes);
            }
        }
        self.journal.force_append(Vec::new(), changes);
    }
}
