//! Why a request was not taken. Nothing is remembered of it, so its `cmdId` can be used again.

use metergate_telemetry::{Control, CountError};
use metergate_text::{Language, Text, text};
use serde::{Deserialize, Serialize};

use super::request::MAX_COMMAND_BYTES;
use super::text::printable;
use crate::terminal::InvalidStep;

#[derive(Debug, PartialEq, Eq)]
pub enum Refusal {
    Invalid(Text),
    TooLarge,
    Unauthorized,
    Forbidden,
    NeedsControlToken,
    NeedsConfigToken,
    /// The configuration, as it is or as it would be, is of no use.
    Configuration(Text),
    /// It is no longer what the caller has looked at.
    ConfigurationChanged,
    Busy,
    UnknownLink,
    ControlDisabled(Control),
    Count(CountError),
    Superseded,
    NothingToRetry,
    UnknownRoute,
    WrongMethod,
    OtherGateway,
    UnknownDevice,
    UnknownCommand,
    /// With the item's name.
    InvalidStep(String, InvalidStep),
    ClockUnsynced,
    ConfigRefused,
    Conflict,
    /// It is a change from before the journal lost its record of what has run.
    MayHaveRun,
    /// With the cause.
    Offline(Text),
    NotCancellable,
    QueueFull(usize),
    TaskListFull,
    Stopping,
    Journal(Text),
}

/// A refusal as callers get it.
#[derive(Serialize, Deserialize)]
pub struct Refused {
    pub error: String,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queued: Option<usize>,
}

impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        Self::Journal(Text::of(&error))
    }
}

impl Refusal {
    pub fn explain(&self, language: Language) -> Refused {
        let (error, message) = self.code_and_message();
        let queued = if let Self::QueueFull(queued) = self { Some(*queued) } else { None };
        Refused { error: error.to_owned(), message: printable(message.get(language)), queued }
    }

    fn code_and_message(&self) -> (&'static str, Text) {
        match self {
            Self::Invalid(cause) => (
                "invalid_command",
                text!(
                    "The request is not valid: {cause}. Correct it and send it again.",
                    "请求无效：{cause}。请改正后重发。"
                ),
            ),
            Self::TooLarge => (
                "too_large",
                text!(
                    "A command may have {MAX_COMMAND_BYTES} bytes at most. Split it.",
                    "命令不得超过 {MAX_COMMAND_BYTES} 字节，请拆分。"
                ),
            ),
            Self::Unauthorized => (
                "unauthorized",
                text!(
                    "The token is missing or wrong. Send `Authorization: Bearer` with the token from [http].",
                    "令牌缺失或错误。请在 `Authorization: Bearer` 中提供 [http] 配置的令牌。"
                ),
            ),
            Self::Forbidden => (
                "forbidden",
                text!(
                    "This token can only look and read. Use `token` to change, cancel or diagnose.",
                    "此令牌只能查看和召读。写入、取消或诊断请使用 `token`。"
                ),
            ),
            Self::NeedsControlToken => (
                "forbidden",
                text!(
                    "Only `control_token` may do this. Nothing was sent.",
                    "只有 `control_token` 可以执行此操作。未下发任何内容。"
                ),
            ),
            Self::NeedsConfigToken => (
                "forbidden",
                text!(
                    "Only `config_token` may change the configuration. Nothing was changed.",
                    "只有 `config_token` 可以修改配置。未做任何改动。"
                ),
            ),
            Self::Configuration(cause) => (
                "invalid_configuration",
                text!("{cause}. Nothing was changed.", "{cause}。未做任何改动。"),
            ),
            Self::ConfigurationChanged => (
                "configuration_changed",
                text!(
                    "The configuration has changed since the differences were shown. Look at them again.",
                    "查看差异之后配置已有变动，请重新查看差异。"
                ),
            ),
            Self::Busy => (
                "too_many_requests",
                text!(
                    "The gateway is busy with another request of this kind. Try again when it has ended.",
                    "网关正在处理另一个同类请求，请待其结束后再试。"
                ),
            ),
            Self::UnknownLink => {
                ("not_found", text!("This gateway has no such link.", "本网关没有这条链路。"))
            }
            Self::ControlDisabled(control) => (
                "control_disabled",
                text!(
                    "The device's `control` does not have \"{entry}\", so nothing was sent. Add it in the configuration, and reload.",
                    "设备的 `control` 中没有 \"{entry}\"，未下发任何内容。请在配置中添加，然后重新加载。",
                    entry = control.name()
                ),
            ),
            Self::ConfigRefused => (
                "config_refused",
                text!(
                    "The gateway's configuration was refused, and may have withdrawn this change. Nothing was sent. Correct the file, and reload.",
                    "网关的配置文件未通过检查，其中可能已取消此操作的权限。未下发任何内容。请改正配置文件，然后重新加载。"
                ),
            ),
            Self::Count(error) => error.code_and_message(),
            Self::Superseded => (
                "superseded",
                text!(
                    "The device has had a newer command of this kind, so this one is not sent.",
                    "设备已有更新的同类命令，此命令不再下发。"
                ),
            ),
            Self::NothingToRetry => (
                "nothing_to_retry",
                text!(
                    "Only a bulk command that has ended can be retried, on the devices where it has failed. One whose outcome is unknown must be read first.",
                    "只有已结束的批量命令可以重试，且只重试失败的设备。结果未知的设备须先召读核对。"
                ),
            ),
            Self::UnknownRoute => (
                "not_found",
                text!(
                    "There is no such route. Commands go to /v1/commands.",
                    "没有这个路径。命令请发往 /v1/commands。"
                ),
            ),
            Self::WrongMethod => (
                "method_not_allowed",
                text!(
                    "This route does not take that method. See the Allow header.",
                    "此路径不支持该方法，请查看 Allow 响应头。"
                ),
            ),
            Self::OtherGateway => (
                "other_gateway",
                text!(
                    "The command names another tenant or gateway. Send it there.",
                    "命令指定的是其他租户或网关，请发往对应的网关。"
                ),
            ),
            Self::UnknownDevice => (
                "unknown_device",
                text!(
                    "This gateway has no such device. `metergate status` lists those that it has.",
                    "本网关没有这台设备。可用 `metergate status` 查看设备列表。"
                ),
            ),
            Self::UnknownCommand => (
                "unknown_command",
                text!(
                    "No command with this id is known. `metergate tasks` lists those that are.",
                    "找不到此编号的命令。可用 `metergate tasks` 查看任务记录。"
                ),
            ),
            Self::InvalidStep(item, invalid) => {
                let (code, cause) = explain_invalid(invalid);
                (
                    code,
                    text!(
                        "{item}: {cause}. Nothing was sent.",
                        "{item}：{cause}。未下发任何内容。"
                    ),
                )
            }
            Self::ClockUnsynced => (
                "clock_unsynced",
                text!(
                    "The gateway's own clock is not synced, so nothing was sent. Wait for NTP, or set `trust_clock` if the clock is right.",
                    "网关自身时钟未同步，未下发任何内容。请等待 NTP 同步；若时钟准确，可设置 `trust_clock`。"
                ),
            ),
            Self::Conflict => (
                "cmd_id_conflict",
                text!(
                    "This cmdId belongs to another command, which is not affected. Choose a new one.",
                    "此 cmdId 已被另一条命令使用，原命令不受影响。请换一个编号。"
                ),
            ),
            Self::MayHaveRun => (
                "storage_reset",
                text!(
                    "The command is older than the gateway's storage, or than its restore or salvage, so it may have run before. It is not sent: read the device back.",
                    "此命令早于网关存储的新建、恢复或修复，可能已执行过，故不再下发。请召读核对。"
                ),
            ),
            Self::Offline(cause) => (
                "device_offline",
                text!(
                    "The device is offline ({cause}). Try later, or hold the command with whenOnline (--when-online).",
                    "设备离线（{cause}）。请稍后重试，或用 whenOnline（--when-online）保留任务，待设备上线后执行。"
                ),
            ),
            Self::NotCancellable => (
                "not_cancellable",
                text!(
                    "The command has ended, or is already changing the device. Look it up for its outcome.",
                    "命令已结束或正在写入设备，无法取消。请查看其结果。"
                ),
            ),
            Self::QueueFull(queued) => (
                "queue_full",
                text!(
                    "{queued} commands are already waiting. Try again when some have run.",
                    "设备任务繁忙，已有 {queued} 条任务在排队。请稍后重试。"
                ),
            ),
            Self::TaskListFull => (
                "task_list_full",
                text!(
                    "The changes of the last 7 days, and commands that are still open, fill their share of the journal. Raise `max_size`.",
                    "最近 7 天的写入记录和未结束的任务已占满其缓存配额。请调大 `max_size`。"
                ),
            ),
            Self::Stopping => (
                "stopping",
                text!(
                    "The agent is stopping. Try again once it runs.",
                    "网关程序正在停止。请待其重新运行后再试。"
                ),
            ),
            Self::Journal(cause) => (
                "journal_unavailable",
                text!(
                    "The journal is unavailable: {cause}. See `metergate status`.",
                    "本地缓存不可用：{cause}。请查看 `metergate status`。"
                ),
            ),
        }
    }
}

fn explain_invalid(invalid: &InvalidStep) -> (&'static str, Text) {
    match invalid {
        InvalidStep::Unsupported => (
            "unsupported",
            text!("this device's protocol has no such action", "此设备的协议不支持该操作"),
        ),
        InvalidStep::NoDownlinks => (
            "unsupported",
            text!(
                "this link only receives; an NB-IoT link needs the keys of its cloud's API to send",
                "此链路只能接收；NB-IoT 链路须配置云平台 API 的密钥才能下发"
            ),
        ),
        InvalidStep::UnknownPoint => (
            "unknown_point",
            text!(
                "the device has no such point; `metergate check DEVICE` lists them",
                "设备没有这个点位，可用 `metergate check 设备编号` 查看"
            ),
        ),
        InvalidStep::NotWritable => (
            "not_writable",
            text!("the point does not have `writable = true`", "点位未配置 `writable = true`"),
        ),
        InvalidStep::NotANumber => {
            ("invalid_value", text!("the value must be a number", "取值必须是数字"))
        }
        InvalidStep::NotABool => (
            "invalid_value",
            text!("the value must be true, false, 1 or 0", "取值必须是 true、false、1 或 0"),
        ),
        InvalidStep::OutOfRange(Some([least, greatest])) => (
            "out_of_range",
            text!(
                "the value must be from {least} to {greatest}",
                "取值必须在 {least} 到 {greatest} 之间"
            ),
        ),
        InvalidStep::OutOfRange(None) => (
            "out_of_range",
            text!("the value is too large for the point's type", "取值超出点位类型的范围"),
        ),
        InvalidStep::NotInProfile => (
            "not_writable",
            text!(
                "the device's profile has no such write; `metergate check DEVICE` lists them",
                "设备的 profile 没有定义这个写入项，可用 `metergate check 设备编号` 查看"
            ),
        ),
        InvalidStep::BetweenSteps(step) => {
            ("invalid_value", text!("the value goes in steps of {step}", "取值的步长为 {step}"))
        }
        InvalidStep::Value(cause) => ("invalid_value", cause.clone()),
        InvalidStep::TooLong(max_bytes) => (
            "out_of_range",
            text!(
                "this network carries {max_bytes} bytes at most",
                "此网络最多传送 {max_bytes} 字节"
            ),
        ),
        InvalidStep::BadText { max_bytes } => (
            "out_of_range",
            text!(
                "the text must have at most {max_bytes} bytes, and no NUL",
                "文本不得超过 {max_bytes} 字节，且不能含 NUL"
            ),
        ),
    }
}
