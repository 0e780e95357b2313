//! Why a request is not served: a stable code, and a sentence that says what to do next.

use std::fmt::Display;

use axum::Json;
use axum::http::HeaderValue;
use axum::http::header::WWW_AUTHENTICATE;
use axum::response::{IntoResponse, Response};
use metergate_http::status_of;
use metergate_telemetry::CountError;
use metergate_text::{Language, Text, text};
use serde_json::json;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("{}", text!("The request is not valid: {it}.", "请求无效：{it}。", it = _0))]
    Invalid(Text),
    #[error("{}", text!("The request is not valid: {it}.", "请求无效：{it}。", it = _0))]
    Bad(Text),
    #[error("{}", text!(
        "More than one tenant could be meant. Give `tenantId`.",
        "涉及多个租户，请指定其中一个（`tenantId`）。"
    ))]
    SeveralTenants,
    #[error("{}", text!(
        "Send a token of this hub, as `Authorization: Bearer TOKEN`.",
        "请以 `Authorization: Bearer TOKEN` 的形式提供本平台的令牌。"
    ))]
    Unauthorized,
    #[error("{}", text!(
        "This token may not do that. Use one that is not limited to reading or to a tenant.",
        "此令牌无权执行该操作。请使用不限于只读、也不限于单个租户的令牌。"
    ))]
    Forbidden,
    #[error("{}", text!(
        "Only a control token may do that. Nothing was sent.",
        "只有控制令牌才能执行该操作。未下发任何内容。"
    ))]
    NeedsControlToken,
    #[error("{}", text!(
        "There is no device {it:?}. Check its id, or add it or its gateway to the catalog.",
        "没有设备 {it:?}。请核对编号，或把它（或其网关）加入设备目录。",
        it = _0
    ))]
    UnknownListedDevice(String),
    #[error("{}", .0.code_and_message().1)]
    Count(CountError),
    #[error("{}", text!(
        "Its gateway is down or stopped, so nothing was sent. Try later, or hold the command with `whenOnline`.",
        "其网关已中断或已停止，命令未发出。请稍后重试，或用 `whenOnline` 等待其上线。"
    ))]
    GatewayOffline,
    #[error("{}", text!(
        "{it} commands are already waiting for this device. Try again when some have run.",
        "此设备已有 {it} 条命令在排队，请等其中一些执行后再试。",
        it = _0
    ))]
    QueueFull(usize),
    #[error("{}", text!(
        "The command has ended, or is already changing the device. Look it up for its outcome.",
        "命令已结束，或已开始操作设备。请查询其结果。"
    ))]
    NotCancellable,
    #[error("{}", text!(
        "Only a bulk command that has ended can be retried, on the devices where it has failed.",
        "只有已结束的批量命令才能重试，且只针对失败的设备。"
    ))]
    NothingToRetry,
    #[error("{}", text!(
        "There is no such route. See hub-openapi.yaml in the manual.",
        "没有这个接口。请查阅手册中的 `hub-openapi.yaml`。"
    ))]
    UnknownRoute,
    #[error("{}", text!(
        "There is no such device. Check its id, or add it or its gateway to the catalog.",
        "没有这台设备。请核对编号，或把它（或其网关）加入设备目录。"
    ))]
    UnknownDevice,
    #[error("{}", text!(
        "The catalog has the device on another gateway. Leave `gatewayId` out.",
        "设备目录中该设备属于另一台网关。请不要指定 `gatewayId`。"
    ))]
    OtherGateway,
    #[error("{}", text!(
        "No such command is known. Check its id; old ones go with the topics' retention.",
        "没有这条命令。请核对编号；旧命令会随主题的保留期限一并清除。"
    ))]
    UnknownCommand,
    #[error("{}", text!(
        "The route does not take this method.",
        "此接口不支持该请求方法。"
    ))]
    WrongMethod,
    #[error("{}", text!(
        "Another command has this `cmdId`. Choose a new one.",
        "这个 `cmdId` 已被另一条命令使用，请换一个。"
    ))]
    Conflict,
    #[error("{}", text!(
        "A command has 64 KiB at most. Split it.",
        "一条命令不能超过 64 KiB，请拆分。"
    ))]
    TooLarge,
    #[error("{}", text!(
        "Too many streams are open. Close one, or use another instance.",
        "打开的实时数据流过多。请关闭一些，或改用其他实例。"
    ))]
    TooManyStreams,
    #[error("{}", text!(
        "This tenant has too many connections or queries open. Wait for one to end.",
        "此租户的连接或查询过多，请等其中一些结束。"
    ))]
    TooManyRequests,
    #[error("{}", text!(
        "Replay is off. Set `replay_enabled = true` in [history].",
        "重放未开启。请在 `[history]` 中设置 `replay_enabled = true`。"
    ))]
    ReplayOff,
    #[error("{}", text!(
        "The history store cannot be read. Try again shortly.",
        "无法读取历史库，请稍后重试。"
    ))]
    Store,
    #[error("{}", text!(
        "The DLQ cannot be read. Try again shortly.",
        "无法读取死信队列，请稍后重试。"
    ))]
    Dlq,
    #[error("{}", text!(
        "This hub relays no commands. Give it a `command_topic` and a `result_topic`.",
        "此平台服务不转发命令。请为其配置 `command_topic` 和 `result_topic`。"
    ))]
    NoCommandTopic,
    #[error("{}", text!(
        "The hub has yet to read the command and result topics. Try again shortly.",
        "平台服务还没有读完命令和结果主题，请稍后重试。"
    ))]
    Starting,
    #[error("{}", text!(
        "The catalog cannot be read. Try again shortly.",
        "无法读取设备目录，请稍后重试。"
    ))]
    Catalog,
    #[error("{}", text!(
        "Kafka did not confirm the command, so it may run or not. Repeat it with the `cmdId` {cmd_id}.",
        "Kafka 没有确认这条命令，它可能执行，也可能不执行。请用同一个 `cmdId`（{cmd_id}）重发。", cmd_id = .cmd_id))]
    Broker { cmd_id: String },
    /// With its code.
    #[error("{1}")]
    Fleet(&'static str, Text),
}

impl Refusal {
    pub(crate) fn invalid(cause: impl Display) -> Self {
        Self::Invalid(Text::of(cause))
    }

    pub(crate) fn bad(cause: impl Display) -> Self {
        Self::Bad(Text::of(cause))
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
            Self::Fleet(code, _) => code,
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let chinese = Text::of(&self).into_string(Language::Chinese);
        let mut body =
            json!({ "error": self.code(), "message": self.to_string(), "messageZh": chinese });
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
