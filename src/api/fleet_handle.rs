//! What the routes share with the task that serves the fleet.

use std::sync::Arc;

use metergate_core::command::Route;
use metergate_core::settings::Snapshot;
use metergate_telemetry::gateway::{GatewayAnswer, GatewayCommand, UpdateStatus};
use metergate_text::{Text, text};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::config::Fleet;
use crate::kafka::Kafka;

const MAX_WAITING: usize = 16;

pub(crate) struct GatewayRequest {
    pub(crate) command: GatewayCommand,
    pub(crate) route: Route,
    pub(crate) reply: Box<dyn FnOnce(GatewayAnswer) + Send>,
}

#[derive(Clone)]
pub(crate) struct FleetHandle {
    requests: mpsc::Sender<GatewayRequest>,
    pub(crate) view: Arc<Mutex<FleetView>>,
    /// Asks the agent to stop in good order, and to start again.
    pub(crate) restart: CancellationToken,
}

#[derive(Default)]
pub(crate) struct FleetView {
    /// Of the configuration that is running.
    pub(crate) settings: Fleet,
    pub(crate) kafka: Option<Kafka>,
    pub(crate) has_drift: bool,
    /// It becomes the last good one if it is kept.
    pub(crate) on_trial: Option<Snapshot>,
    pub(crate) config_error: Option<Text>,
    pub(crate) update: Option<UpdateStatus>,
}

impl FleetView {
    pub(crate) fn update(&self) -> Option<UpdateStatus> {
        Some(UpdateStatus { drift: self.has_drift, ..self.update.clone()? })
    }
}

impl FleetHandle {
    pub(crate) fn new() -> (Self, mpsc::Receiver<GatewayRequest>) {
        let (requests, receiver) = mpsc::channel(MAX_WAITING);
        (Self { requests, view: Arc::default(), restart: CancellationToken::new() }, receiver)
    }

    pub(super) async fn submit(&self, request: GatewayRequest) {
        let _ = self.requests.send(request).await;
    }

    pub(super) async fn ask(&self, command: GatewayCommand, route: Route) -> GatewayAnswer {
        let (sender, answer) = oneshot::channel();
        let reply = Box::new(move |answer| drop(sender.send(answer)));
        self.submit(GatewayRequest { command, route, reply }).await;
        let stopping = text!("the agent is stopping", "网关程序正在停止");
        answer.await.unwrap_or_else(|_| GatewayAnswer::default().failed("stopping", &stopping))
    }
}
