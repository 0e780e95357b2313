//! Commands' answers on a terminal. The stream drops the colours where they do not belong.

use anstyle::AnsiColor;
use metergate_telemetry::{Answer, CommandState, ItemResult, Verb};

use crate::command::Listing;
use crate::language::Language;
use crate::settings::Gateway;

pub(super) fn answer(answer: &Answer, language: Language) -> String {
    // A Chinese character takes two columns.
    let columns = |text: &str| usize::from(super::table(&[text]).column_max_content_widths()[0]);
    let width = answer.items.iter().map(|item| columns(&item.item)).max().unwrap_or(0);
    let line = |ItemResult { item, ok, text, .. }: &ItemResult| {
        let mark = match ok {
            true => paint(AnsiColor::Green, language.pick("ok    ", "成功")),
            false => paint(AnsiColor::Red, language.pick("failed", "失败")),
        };
        format!("{mark}  {item}{}  {text}\n", " ".repeat(width - columns(item)))
    };
    let (name, colour) = state(answer.state, language);
    let message = answer.message.as_ref().map(|message| format!("\n{message}")).unwrap_or_default();
    let items: String = answer.items.iter().map(line).collect();
    format!(
        "{items}{}  {}  cmdId {}{message}",
        paint(colour, name),
        answer.device_id,
        answer.cmd_id
    )
}

pub(super) fn listing(listing: &Listing, gateway: &Gateway) -> String {
    let language = gateway.language;
    if listing.commands.is_empty() {
        return language.pick("No commands.", "没有任务记录。").to_owned();
    }
    let row = |answer: &Answer| {
        let problems = answer.items.iter().filter_map(|item| {
            let cause = item.text.split(['。', '：', '（']).next().unwrap_or_default();
            Some(format!("{} {}", item.item, language.pick(item.error.as_deref()?, cause)))
        });
        [
            answer.cmd_id.clone(),
            super::local_time(Some(answer.accepted_ts), gateway),
            answer.device_id.clone(),
            language.pick(answer.action.name(), chinese(answer.action)).to_owned(),
            state(answer.state, language).0.to_owned(),
            language.list(&Vec::from_iter(problems.take(3))),
        ]
    };
    let header = language.pick(
        ["CMD ID", "ACCEPTED", "DEVICE", "ACTION", "STATE", "PROBLEMS"],
        ["任务编号", "受理时间", "设备", "操作", "状态", "问题"],
    );
    let table = super::table(&header).add_rows(listing.commands.iter().map(row)).trim_fmt();
    let more = language
        .pick("\nThere are older ones: raise --limit.", "\n还有更早的任务：请调大 --limit。");
    table + if listing.more { more } else { "" }
}

fn chinese(action: Verb) -> &'static str {
    match action {
        Verb::Read => "抄读",
        Verb::Write => "写入",
        Verb::SetClock => "校时",
        Verb::Downlink => "下发",
    }
}

fn state(state: CommandState, language: Language) -> (&'static str, AnsiColor) {
    let (english, chinese, colour) = match state {
        CommandState::Queued => ("queued", "排队中", AnsiColor::Yellow),
        CommandState::Running => ("running", "执行中", AnsiColor::Yellow),
        CommandState::Sent => ("sent", "已下发，等待回执", AnsiColor::Yellow),
        CommandState::Succeeded => ("succeeded", "已成功", AnsiColor::Green),
        CommandState::Partial => ("partial", "部分成功", AnsiColor::Yellow),
        CommandState::Failed => ("failed", "已失败", AnsiColor::Red),
        CommandState::Expired => ("expired", "已过期", AnsiColor::Red),
        CommandState::Cancelled => ("cancelled", "已取消", AnsiColor::Yellow),
        CommandState::Unknown => ("unknown", "结果未知", AnsiColor::Red),
    };
    (language.pick(english, chinese), colour)
}

fn paint(colour: AnsiColor, text: &str) -> String {
    let style = colour.on_default();
    format!("{style}{text}{style:#}")
}
