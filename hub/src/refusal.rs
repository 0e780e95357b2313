//! Why a request is not served: a stable code, and a sentence that says what to do next.

use axum::Json;
use axum::http::HeaderValue;
use axum::http::header::WWW_AUTHENTICATE;
use axum::response::{IntoResponse, Response};
use metergate_http::status_of;
use metergate_telemetry::CountError;
use serde_json::json;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("The request is not valid: {0}.")]
    Invalid(String),
    #[error("The request is not valid: {0}.")]
    Bad(String),
    #[error("More than one tenant could be meant. Give `tenantId`.")]
    SeveralTenants,
    #[error("Send a token of this hub, as `Authorization: Bearer TOKEN`.")]
    Unauthorized,
    #[error("This token may not do that. Use one that is not limited to reading or to a tenant.")]
    Forbidden,
    #[error("Only a control token may do that. Nothing was sent.")]
    NeedsControlToken,
    #[error("There is no device {0:?}. Check its id, or add it or its gateway to the catalog.")]
    UnknownListedDevice(String),
    #[error("{}", .0.code_and_message().1)]
    Count(CountError),
    #[error(
        "Its gateway is down or stopped, so nothing was sent. Try later, or hold the command with `whenOnline`."
    )]
    GatewayOffline,
    #[error("{0} commands are already waiting for this device. Try again when some have run.")]
    QueueFull(usize),
    #[error(
        "The command has ended, or is already changing the device. Look it up for its outcome."
    )]
    NotCancellable,
    #[error(
        "Only a bulk command that has ended can be retried, on the devices where it has failed."
    )]
    NothingToRetry,
    #[error("There is no such route. See hub-openapi.yaml in the manual.")]
    UnknownRoute,
    #[error("There is no such device. Check its id, or add it or its gateway to the catalog.")]
    UnknownDevice,
    #[error("The catalog has the device on another gateway. Leave `gatewayId` out.")]
    OtherGateway,
    #[error("No such command is known. Check its id; old ones go with the topics' retention.")]
    UnknownCommand,
    #[error("The route does not take this method.")]
    WrongMethod,
    #[error("Another command has this `cmdId`. Choose a new one.")]
    Conflict,
    #[error("A command has 64 KiB at most. Split it.")]
    TooLarge,
    #[error("Too many streams are open. Close one, or use another instance.")]
    TooManyStreams,
    #[error("This tenant has too many connections or queries open. Wait for one to end.")]
    TooManyRequests,
    #[error("Replay is off. Set `replay_enabled = true` in [history].")]
    ReplayOff,
    #[error("The history store cannot be read. Try again shortly.")]
    Store,
    #[error("The DLQ cannot be read. Try again shortly.")]
    Dlq,
    #[error("This hub relays no commands. Give it a `command_topic` and a `result_topic`.")]
    NoCommandTopic,
    #[error("The hub has yet to read the command and result topics. Try again shortly.")]
    Starting,
    #[error("The catalog cannot be read. Try again shortly.")]
    Catalog,
    #[error(
        "Kafka did not confirm the command, so it may run or not. Repeat it with this `cmdId`."
    )]
    Broker { cmd_id: String },
}

impl Refusal {
    pub(crate) fn invalid(cause: impl ToString) -> Self {
        Self::Invalid(cause.to_string())
    }

    pub(crate) fn bad(cause: impl ToString) -> Self {
        Self::Bad(cause.to_string())
    }

    pub(crate) fn catalog(cause: anyhow::Error) -> Self {
        Self::Catalog.because(&cause)
    }

    pub(crate) fn store(cause: anyhow::Error) -> Self {
        Self::Store.because(&cause)
    }

    /// The cause is for the log, and not for a tenant.
    pub(crate) fn because(self, cause: &anyhow::Error) -> Self {
        tracing::warn!("cannot serve a request: {cause:#}");
        self
    }

    pub(crate) fn code(&self) -> &'static str {
        match self {
            Self::Invalid(_) => "invalid_command",
            Self::Bad(_) => "invalid_request",
            Self::TooManyRequests => "too_many_requests",
            Self::ReplayOff => "replay_disabled",
            Self::Store => "store_unavailable",
            Self::Dlq => "dlq_unavailable",
            Self::SeveralTenants => "several_tenants",
            Self::Unauthorized => "unauthorized",
            Self::Forbidden | Self::NeedsControlToken => "forbidden",
            Self::Count(error) => error.code_and_message().0,
            Self::GatewayOffline => "gateway_offline",
            Self::QueueFull(_) => "queue_full",
            Self::NotCancellable => "not_cancellable",
            Self::NothingToRetry => "nothing_to_retry",
            Self::UnknownRoute => "not_found",
            Self::UnknownDevice | Self::UnknownListedDevice(_) => "unknown_device",
            Self::OtherGateway => "other_gateway",
            Self::UnknownCommand => "unknown_command",
            Self::WrongMethod => "method_not_allowed",
            Self::Conflict => "cmd_id_conflict",
            Self::TooLarge => "too_large",
            Self::TooManyStreams => "too_many_streams",
            Self::NoCommandTopic => "no_command_topic",
            Self::Starting => "starting",
            Self::Catalog => "catalog_unavailable",
            Self::Broker { .. } => "broker_unavailable",
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut body = json!({ "error": self.code(), "message": self.to_string() });
        if let Self::Broker { cmd_id } = &self {
            body["cmdId"] = cmd_id.as_str().into();
        }
        if let Self::QueueFull(queued) = self {
            body["queued"] = queued.into();
        }
        let mut response = (status_of(self.code()), Json(body)).into_response();
        if matches!(self, Self::Unauthorized) {
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
