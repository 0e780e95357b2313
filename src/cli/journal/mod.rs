//! Tools that read the journal's file beside the agent, or without one.

mod export;
mod selection;
mod send;
mod show;
mod verify;

use std::path::Path;
use std::process::ExitCode;

use super::PARTLY_DONE;
use crate::config::Gateway;
use crate::journal::View;

#[derive(clap::Subcommand)]
pub(super) enum Tool {
    /// List records: the newest, or the first from where the range begins
    Show(show::Options),
    /// Copy records out, as JSON Lines or CSV
    Export(export::Options),
    /// Check every record against its CRC
    Verify(verify::Options),
    /// Send records to Kafka again, with the same identities
    Replay(send::Replay),
    /// Send an export in JSON Lines to Kafka, from any machine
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

/// Says so if the work has met damage.
fn exit_status(view: &View, gateway: &Gateway) -> ExitCode {
    let count @ 1.. = view.unreadable_count() else { return ExitCode::SUCCESS };
    let advice = "`metergate journal verify --repair`";
    let warning = gateway.language.pick(
        format!("warning: {count} records could not be read. See {advice}"),
        format!("警告：{count} 条记录无法读取，请执行 {advice}"),
    );
    eprintln!("{warning}");
    PARTLY_DONE.into()
}
