//! Commands' answers on a terminal. The stream drops the colours where they do not belong.

use anstyle::AnsiColor;
use metergate_core::command::Listing;
use metergate_core::settings::Gateway;
use metergate_telemetry::{Answer, CommandState, ItemResult, Progress};
use metergate_text::{Language, Text, say, text};

pub(super) fn answer(answer: &Answer, language: Language) -> String {
    let Some(Progress { total, ended, succeeded, unknown }) = answer.progress else {
        return of_one_device(answer, language);
    };
    let parts: String = answer.results.iter().map(|it| of_part(it, language)).collect();
    let (failed, id) = (ended - succeeded - unknown, &answer.cmd_id);
    if is_dry_run(answer) {
        return parts
            + &say!(
                language,
                "This was a dry run for {total} devices, and nothing was sent.",
                "这是对 {total} 台设备的试运行，未下发任何内容。"
            );
    }
    let counts = say!(
        language,
        "{total} devices: {succeeded} succeeded, {failed} did not, {unknown} unknown, {open} to go",
        "共 {total} 台：成功 {succeeded}，未成功 {failed}，结果未知 {unknown}，未完成 {open}",
        open = total - ended
    );
    let next = match answer.state.is_final() {
        false => say!(
            language,
            "\nIt goes on: `metergate tasks {id}`",
            "\n任务仍在继续：`metergate tasks {id}`"
        ),
        true if answer.results.iter().any(Answer::is_worth_a_retry) => say!(
            language,
            "\nTo try the failed ones again: `metergate tasks --retry {id}`",
            "\n重试失败的设备：`metergate tasks --retry {id}`"
        ),
        true => String::new(),
    };
    format!("{parts}{}  {counts}  cmdId {id}{next}", painted_state(answer, language))
}

pub(super) fn is_dry_run(answer: &Answer) -> bool {
    answer.error.as_deref() == Some("dry_run") || answer.results.iter().any(is_dry_run)
}

fn painted_state(answer: &Answer, language: Language) -> String {
    let (name, colour) = state(answer);
    paint(colour, name.get(language))
}

/// The device comes first, so that nothing is read as the next one's.
fn of_part(part: &Answer, language: Language) -> String {
    let message = part.message.as_deref().filter(|_| !is_dry_run(part));
    let items = items(part, language);
    let details: String = items.lines().chain(message).map(|it| format!("    {it}\n")).collect();
    format!("{}  {}\n{details}", painted_state(part, language), part.device_id)
}

fn of_one_device(answer: &Answer, language: Language) -> String {
    let message = answer.message.as_ref().map(|message| format!("\n{message}")).unwrap_or_default();
    let (items, state) = (items(answer, language), painted_state(answer, language));
    format!("{items}{state}  {}  cmdId {}{message}", answer.device_id, answer.cmd_id)
}

fn items(answer: &Answer, language: Language) -> String {
    // A Chinese character takes two columns.
    let columns = |text: &str| usize::from(super::table(text).column_max_content_widths()[0]);
    let width = answer.items.iter().map(|item| columns(&item.item)).max().unwrap_or(0);
    let line = |ItemResult { item, ok, text, lines, .. }: &ItemResult| {
        let mark = match ok {
            true => paint(AnsiColor::Green, &say!(language, "ok    ", "成功")),
            false => paint(AnsiColor::Red, &say!(language, "failed", "失败")),
        };
        let lines: String = lines.iter().map(|it| format!("        {it}\n")).collect();
        format!("{mark}  {item}{}  {text}\n{lines}", " ".repeat(width - columns(item)))
    };
    answer.items.iter().map(line).collect()
}

pub(super) fn listing(listing: &Listing, gateway: &Gateway) -> String {
    let language = super::language();
    if listing.commands.is_empty() {
        return say!(language, "No commands.", "没有任务记录。");
    }
    let row = |answer: &Answer| {
        let problems = answer.items.iter().filter_map(|item| {
            let cause = item.text.split(['。', '：', '（']).next().unwrap_or_default();
            let code = item.error.as_deref()?;
            Some(format!(
                "{} {}",
                item.item,
                if language == Language::English { code } else { cause }
            ))
        });
        [
            answer.cmd_id.clone(),
            super::local_time(Some(answer.accepted_ts), gateway),
            answer.progress.map_or_else(
                || answer.device_id.clone(),
                |it| {
                    say!(
                        language,
                        "{ok} of {total} done",
                        "{total} 台，成功 {ok}",
                        ok = it.succeeded,
                        total = it.total
                    )
                },
            ),
            answer.action.title().into_string(language)
                + &answer.to.as_ref().map(|it| format!(" {it}")).unwrap_or_default(),
            state(answer).0.into_string(language),
            language.list(&Vec::from_iter(problems.take(3))),
        ]
    };
    let header = say!(
        language,
        "CMD ID\tACCEPTED\tDEVICE\tACTION\tSTATE\tPROBLEMS",
        "任务编号\t受理时间\t设备\t操作\t状态\t问题"
    );
    let table = super::table(&header).add_rows(listing.commands.iter().map(row)).trim_fmt();
    let more = say!(
        language,
        "\nThere are older ones: raise --limit.",
        "\n还有更早的任务：请调大 --limit。"
    );
    table + if listing.more { &more } else { "" }
}

fn state(answer: &Answer) -> (Text, AnsiColor) {
    match answer.state {
        _ if is_dry_run(answer) => (text!("dry run", "试运行"), AnsiColor::Yellow),
        CommandState::Queued => (text!("queued", "排队中"), AnsiColor::Yellow),
        CommandState::Running => (text!("running", "执行中"), AnsiColor::Yellow),
        CommandState::Sent => (text!("sent", "已下发，等待回执"), AnsiColor::Yellow),
        CommandState::Succeeded => (text!("succeeded", "已成功"), AnsiColor::Green),
        CommandState::Partial => (text!("partial", "部分成功"), AnsiColor::Yellow),
        CommandState::Failed => (text!("failed", "已失败"), AnsiColor::Red),
        CommandState::Expired => (text!("expired", "已过期"), AnsiColor::Red),
        CommandState::Cancelled => (text!("cancelled", "已取消"), AnsiColor::Yellow),
        CommandState::Unknown => (text!("unknown", "结果未知"), AnsiColor::Red),
    }
}

fn paint(colour: AnsiColor, text: &str) -> String {
    let style = colour.on_default();
    format!("{style}{text}{style:#}")
}
