//! `dlq list` and `dlq replay`.

use std::io::Write;
use std::process::ExitCode;

use anyhow::ensure;
use clap::{Args, Subcommand};
use nix::unistd::{User, getuid};

use crate::history::{Choice, Replay};
use crate::parts::Parts;

#[derive(Subcommand)]
pub(super) enum Job {
    /// Print the open dead letters
    /// zh: 列出尚未处理的死信
    List {
        #[command(flatten)]
        options: Options,
        /// Also those that a replay has closed. It does not need the store
        /// zh: 连同已重放完毕的一起列出。无需连接历史库
        #[arg(long)]
        all: bool,
    },
    /// Check the open letters again, store those that now pass, however late, and close them. Needs replay_enabled
    /// zh: 重新校验未处理的死信，通过的不论迟到多久都入库，并标为已处理。须开启 replay_enabled
    Replay(Options),
}

#[derive(Args)]
pub(super) struct Options {
    #[command(flatten)]
    choice: Choice,
    /// Print JSON
    /// zh: 输出 JSON
    #[arg(long)]
    json: bool,
}

impl Job {
    pub(super) fn run(&self, parts: &Parts) -> anyhow::Result<ExitCode> {
        match self {
            Self::List { options, all } => list(parts, options, *all).map(|()| ExitCode::SUCCESS),
            Self::Replay(options) => replay(parts, options),
        }
    }
}

fn list(parts: &Parts, options: &Options, has_closed: bool) -> anyhow::Result<()> {
    if !has_closed {
        parts.letters.load_closures()?;
    }
    parts.letters.read_once()?;
    let mut out = std::io::stdout().lock();
    parts.letters.fetch(&options.choice.letters(parts)?, &parts.stop, |_, letter| {
        let line = match options.json {
            true => serde_json::to_string(&letter)?,
            false => format!("{}  {}", letter.id, letter.message).replace(char::is_control, " "),
        };
        Ok(writeln!(out, "{line}")?)
    })
}

fn replay(parts: &Parts, options: &Options) -> anyhow::Result<ExitCode> {
    ensure!(
        parts.config.history.replay_enabled,
        "replay is off: set `replay_enabled = true` in [history]"
    );
    parts.load()?;
    parts.letters.read_once()?;
    let user = User::from_uid(getuid())?.map_or_else(|| getuid().to_string(), |user| user.name);
    let report = Replay::new(parts).asked_by(&user, &options.choice)?;
    if options.json {
        println!("{}", serde_json::to_string(&report)?);
    } else {
        println!(
            "Letters: {}. Rows written: {}. Samples thinned out: {}.",
            report.letters, report.written, report.thinned
        );
        report.still_refused.iter().for_each(|(reason, count)| println!("Still {reason}: {count}"));
    }
    Ok(if report.still_refused.is_empty() { ExitCode::SUCCESS } else { super::PARTLY_DONE.into() })
}
