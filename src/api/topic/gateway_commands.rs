//! Commands to the gateway's own id. They leave no task: one that a stop cuts short has no result.

use metergate_core::command::Route;
use metergate_telemetry::gateway::{GatewayAnswer, GatewayCommand};
use metergate_text::text;
use rdkafka::Message;
use rdkafka::message::OwnedMessage;

use super::{Address, Intake};
use crate::api::GatewayRequest;

impl Intake {
    pub(super) async fn hand_to_fleet(&mut self, message: &OwnedMessage, address: &Address<'_>) {
        self.progress.note_answered(message);
        // First, so that a restart does not meet its own command again.
        self.journal.force_append(Vec::new(), self.progress.changes(message.partition()));
        let (service, publishes, cmd_id) =
            (self.command_service.clone(), self.publishes, address.cmd_id(message));
        let reply = Box::new(move |answer: GatewayAnswer| {
            if publishes {
                service.publish(&service.gateway().id, &answer, Vec::new());
            }
        });
        let command = GatewayCommand::parse(message.payload().unwrap_or_default()).and_then(|it| {
            match it.expires_at {
                Some(_) => Ok(GatewayCommand { cmd_id: Some(cmd_id.clone()), ..it }),
                None => Err(text!(
                    "on Kafka it needs `expiresAt`",
                    "经 Kafka 下发的命令须带 `expiresAt`"
                )),
            }
        });
        match command {
            Ok(command) => {
                self.fleet.submit(GatewayRequest { command, route: Route::Kafka, reply }).await
            }
            Err(cause) => {
                let answer = GatewayAnswer {
                    cmd_id,
                    device_id: address.gateway_id.clone(),
                    ..GatewayAnswer::default()
                };
                reply(answer.failed("invalid_command", &cause));
            }
        }
    }
}
