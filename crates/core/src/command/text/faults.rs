//! Failures: a stable code, what happened, and what happens next.

use crate::terminal::Shortfall;
use metergate_telemetry::{ItemResult, Step};
use metergate_text::{Language, Text, text};

use super::settings::span;
use crate::command::task_runner::Ending;
use crate::terminal::{BroadcastLimit, Fault};

const NO_RECEIPT: &str = "no_receipt";
const UNCONFIRMED: &str = "unconfirmed";

/// Whether a sleeper may or may not have got this item.
pub(in crate::command) fn leaves_doubt(item: &ItemResult) -> bool {
    matches!(item.error.as_deref(), Some(NO_RECEIPT | UNCONFIRMED))
}

pub(super) fn fault(step: &Step, fault: &Fault) -> (&'static str, Text) {
    let (code, happened) = match fault {
        // Its driver has said all of it.
        Fault::Shortfall(it) => return (it.code, it.text.clone()),
        Fault::AfterReading(it) => return self::fault(step, &it.0),
        Fault::Unreachable(cause) => (
            "unreachable",
            text!(
                "It was not sent, since the device could not be read first: {cause}",
                "下发前读不到设备，故未下发：{cause}"
            ),
        ),
        Fault::PasswordRefused(cause) => {
            return (
                Shortfall::PASSWORD_REFUSED,
                text!(
                    "The device refused: {cause}. Its password or level may be wrong, or it wants its programming key or the utility's keys. It is not tried again, since meters lock after a few tries.",
                    "设备否认：{cause}。可能是密码或密级有误，也可能需要按编程键或使用电力公司的密钥。连续出错电表会闭锁，故不会自动重试。"
                ),
            );
        }
        Fault::PasswordWithheld => {
            return (
                Shortfall::PASSWORD_REFUSED,
                text!(
                    "The device has refused this password before, so nothing was sent. Correct it, or send a new command to this device alone.",
                    "设备此前已否认此密码，未下发任何内容。请改正密码，或单独向此设备重新发起命令。"
                ),
            );
        }
        Fault::Timeout(timeout) => {
            let timeout = span(*timeout);
            ("timeout", text!("No reply in {timeout}", "设备响应超时（{timeout}）"))
        }
        Fault::Ignored(timeout, key) => {
            let timeout = span(*timeout);
            ("timeout", text!("No reply in {timeout}; {key}", "设备响应超时（{timeout}）；{key}"))
        }
        Fault::BadReply(cause) => {
            ("bad_reply", text!("No usable reply: {cause}", "应答无效：{cause}"))
        }
        Fault::LinkLost(cause) => {
            ("link_lost", text!("The link was lost: {cause}", "链路中断：{cause}"))
        }
        Fault::Panicked => {
            ("internal", text!("The driver failed, and restarts", "驱动程序出错，正在重启"))
        }
        Fault::Interrupted => {
            ("interrupted", text!("The agent stopped before the reply", "网关程序在收到应答前停止"))
        }
        Fault::Reloaded => (
            "interrupted",
            text!(
                "A reload restarted the terminal before the reply",
                "重新加载配置时，终端在收到应答前被重启"
            ),
        ),
        Fault::Expired => ("expired", text!("Its time ran out before it was sent", "下发前已过期")),
        Fault::Denied(cause) => {
            ("denied", text!("The device refused: {cause}", "设备否认：{cause}"))
        }
        Fault::NoData => ("no_data", text!("The device has no value for it", "设备没有此项数据")),
        Fault::Unsupported => (
            "unsupported",
            text!("The device has no such item or point", "此设备没有该数据项或点位"),
        ),
        Fault::LinkDown(cause) => {
            ("link_down", text!("The link is down: {cause}", "链路不可用：{cause}"))
        }
        Fault::Offline => ("device_offline", text!("The device went offline", "设备已离线")),
        Fault::ClockUnsynced => {
            ("clock_unsynced", text!("The gateway's own clock is not synced", "网关自身时钟未同步"))
        }
        Fault::JournalUnavailable => {
            ("journal_unavailable", text!("The journal cannot be written", "本地缓存无法写入"))
        }
        Fault::Broadcast(BroadcastLimit::TooFarOff(drift)) => {
            let drift = span(*drift);
            (
                "clock_too_far_off",
                text!(
                    "The meter's clock is {drift} off, and a broadcast corrects 5 min at most; to set it, give the meter `password` and `control = [\"clock\"]`",
                    "电表时钟偏差 {drift}，广播校时最多只能校正 5 分钟，须为此表配置 `password` 和 `control = [\"clock\"]` 后再校时"
                ),
            )
        }
        Fault::Broadcast(BroadcastLimit::NearMidnight) => (
            "near_midnight",
            text!(
                "Meters freeze their data around midnight; try again after 00:10",
                "零点前后电表正在冻结数据，请在 00:10 之后重试"
            ),
        ),
        Fault::Broadcast(BroadcastLimit::OncePerDay) => (
            "once_per_day",
            text!(
                "The time was already broadcast to every meter on this bus today, and they take it once a day",
                "今天已向此总线上的所有电表广播校时，电表每天只接受一次"
            ),
        ),
        Fault::Broadcast(BroadcastLimit::NotTaken) => (
            "not_confirmed",
            text!(
                "The time was broadcast to every meter on the bus, but this meter's clock does not show it",
                "已向总线上的所有电表广播校时，但未能从此电表读回新的时间"
            ),
        ),
        Fault::NoReceipt(detail) => {
            let detail = if detail.is_empty() {
                Text::default()
            } else {
                text!(" ({detail})", "（{detail}）")
            };
            (
                NO_RECEIPT,
                text!(
                    "The device has given no receipt{detail}, and the network may still deliver it",
                    "未收到设备的回执{detail}，网络仍可能将其送达"
                ),
            )
        }
        Fault::NoReceiptAsked => (
            UNCONFIRMED,
            text!(
                "It went out unconfirmed, so no receipt can come",
                "以非确认方式下发，不会有回执"
            ),
        ),
        Fault::Untraceable => (
            UNCONFIRMED,
            text!(
                "The network has it, but no receipt can come: this network's receipts name no downlink",
                "网络已接收，但其回执不标明对应的下行，无法确认"
            ),
        ),
        Fault::NoReport => {
            ("timeout", text!("The device has not reported in time", "设备未在期限内上报"))
        }
        Fault::Undeliverable(cause) => {
            ("undeliverable", text!("It cannot be delivered: {cause}", "无法送达：{cause}"))
        }
        Fault::NotRun => {
            ("not_run", text!("The command was cut short before this item", "命令在执行此项前中止"))
        }
    };
    let next = match (step, fault) {
        (Step::Read(_), Fault::Unsupported) => {
            text!(
                "`metergate check DEVICE` lists its points.",
                "可用 `metergate check 设备编号` 查看其点位。"
            )
        }
        (Step::Refetch(_), _) => text!("Send it again if need be.", "如有需要请重新发起。"),
        (Step::Read(_), _) => text!(
            "It is not retried: read it again if need be.",
            "不会自动重试，如有需要请重新召读。"
        ),
        _ if fault.may_have_been_applied() => text!(
            "It may or may not have been applied, and is not sent again: read it back.",
            "无法确定是否已生效，不会自动重发，请召读核对。"
        ),
        _ => {
            text!("Nothing was changed, and it is not sent again.", "设备未被改动，不会自动重发。")
        }
    };
    (code, text!("{happened}. {next}", "{happened}。{next}"))
}

/// The code and message of a command that did not simply run through its items.
pub(in crate::command) fn ending(ending: &Ending, language: Language) -> Option<(String, String)> {
    let (code, message) = match ending {
        Ending::Ran { .. } | Ending::AllPartsEnded(..) => return None,
        Ending::DryRun(..) => (
            "dry_run",
            text!("This was a dry run, and nothing was sent.", "这是试运行，未下发任何内容。"),
        ),
        Ending::Cancelled(_) => (
            "cancelled",
            text!("It was cancelled, and nothing more of it is sent.", "任务已取消，不再下发。"),
        ),
        Ending::Expired => (
            "expired",
            text!(
                "Its time ran out before its turn, and it was never sent. Send a new one if it is still wanted.",
                "任务在执行前已过期，未下发。如仍需要，请重新发起。"
            ),
        ),
        Ending::AgeUnknown | Ending::AwaitsClock(_) => (
            "expired",
            text!(
                "The gateway rebooted and its clock is not synced, so the command may be stale, and was never sent. Send a new one if it is still wanted.",
                "网关已重启且时钟未同步，无法判断任务是否过期，故未下发。如仍需要，请重新发起。"
            ),
        ),
        Ending::InDoubt => (
            "interrupted",
            text!(
                "The agent stopped while it was changing the device. It is not sent again: read the device back.",
                "网关程序在写入设备期间停止。不会自动重发，请召读核对。"
            ),
        ),
        Ending::Panicked => (
            "internal",
            text!(
                "The agent failed while it ran the command, and does not run it again. Please report its log.",
                "网关程序执行任务时出错，不会重新执行。请反馈日志。"
            ),
        ),
        Ending::Refused(refusal) => {
            let refused = refusal.explain(language);
            return Some((refused.error, refused.message));
        }
    };
    Some((code.to_owned(), message.into_string(language)))
}
