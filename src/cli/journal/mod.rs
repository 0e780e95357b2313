//! Tools that read the journal's file beside the agent, or without one.

mod export;
mod selection;
mod send;
mod show;
mod verify;

use std::path::Path;
use std::process::ExitCode;

use metergate_journal::View;
use metergate_text::{Text, say, text};

use self::selection::Selection;
use super::PARTLY_DONE;

#[derive(clap::Subcommand)]
pub(super) enum Tool {
    /// List records: the newest, or the first from where the range begins
    /// zh: 列出记录：默认为最新的，指定了起点则从起点开始
    Show(show::Options),
    /// Copy records out, as JSON Lines or CSV
    /// zh: 把记录导出为 JSON Lines 或 CSV
    Export(export::Options),
    /// Check every record against its CRC
    /// zh: 逐条校验记录的 CRC
    Verify(verify::Options),
    /// Send records to Kafka again, with the same identities
    /// zh: 把记录重新发送到 Kafka，记录标识不变
    Replay(send::Replay),
    /// Send an export in JSON Lines to Kafka, from any machine
    /// zh: 把导出的 JSON Lines 文件补传到 Kafka，可在任意一台机器上执行
    Upload(send::Upload),
}

pub(super) fn run(path: &Path, tool: Tool) -> anyhow::Result<ExitCode> {
    match tool {
        Tool::Show(options) => show::run(path, options),
        Tool::Export(options) => export::run(path, options),
        Tool::Verify(options) => verify::run(path, options),
        Tool::Replay(options) => send::replay(path, options),
        Tool::Upload(options) => send::upload(path, options),
    }
}

/// Says so if the work has met damage, or was to begin with records that are gone.
fn is_whole(view: &View, selection: &Selection) -> bool {
    let (language, count) = (super::language(), view.unreadable_count());
    let advice = "`metergate journal verify --repair`";
    let damage = (count > 0).then(|| {
        say!(
            language,
            "warning: {count} records could not be read. See {advice}",
            "警告：{count} 条记录无法读取，请执行 {advice}"
        )
    });
    let first = view.whole_from();
    let gone = selection.first_wanted(view).filter(|seq| *seq < first).map(|_| {
        say!(
            language,
            "warning: the start of the range is gone: {held}",
            "警告：所选范围的开头已被清除，{held}",
            held = holdings(view)
        )
    });
    damage.iter().chain(&gone).inspect(|warning| eprintln!("{warning}")).count() == 0
}

fn exit_status(view: &View, selection: &Selection) -> ExitCode {
    if is_whole(view, selection) { ExitCode::SUCCESS } else { PARTLY_DONE.into() }
}

fn holdings(view: &View) -> Text {
    text!(
        "the journal holds seq {whole_from} to {end}",
        "缓存中现有序号 {whole_from} 至 {end}",
        whole_from = view.whole_from(),
        end = view.held().end()
    )
}
