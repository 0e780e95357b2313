//! `journal replay` and `journal upload`. Neither moves a checkpoint.

use std::borrow::Cow;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use metergate_journal::View;
use metergate_text::{Language, Text, say, text};
use serde::Deserialize;
use serde_json::json;

use super::selection::Selection;
use crate::cli::{Format, PARTLY_DONE};
use crate::config::Config;
use crate::kafka::Kafka;
use crate::uploader::{self, Message, Resender};

const MAX_LINE_BYTES: u64 = 16 << 20;
const BAD_LINES_SHOWN: u64 = 10;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("which").required(true).multiple(true)
    .args(["from_seq", "since", "unacked", "quarantined"])))]
pub(in crate::cli) struct Replay {
    #[command(flatten)]
    selection: Selection,
    /// The records that the broker has rejected
    /// zh: 被 Kafka 拒收的记录
    #[arg(long, conflicts_with = "Selection")]
    quarantined: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub(in crate::cli) struct Upload {
    /// What `journal export` wrote
    /// zh: `journal export` 导出的文件
    file: PathBuf,
    #[command(flatten)]
    format: Format,
}

/// Enough of a record to tell that it is one, and where it goes.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Address<'a> {
    tenant_id: Cow<'a, str>,
    gateway_id: String,
    device_id: Cow<'a, str>,
    kind: Cow<'a, str>,
    #[serde(rename = "runId")]
    _run_id: Cow<'a, str>,

    seq: u64,
}

impl Address<'_> {
    fn message<'a>(&self, value: &[u8], kafka: &'a Kafka) -> Message<'a> {
        let key = format!("{}:{}", self.tenant_id, self.device_id);
        Message { topic: kafka.topic_for(self.kind == "reading"), key, value: value.to_vec() }
    }
}

pub(super) fn replay(path: &Path, options: Replay) -> anyhow::Result<ExitCode> {
    let gateway = Config::load_gateway(path)?;
    let kafka = Config::load_kafka(path, &gateway.id)?;
    let (mut view, mut sender) = (View::open(&gateway.data_dir)?, Resender::new(&kafka));
    let selection = &options.selection;
    if options.quarantined {
        for kept in uploader::quarantined(&view.notes())? {
            let address: Address<'_> = serde_json::from_str(kept.record.get())?;
            sender.send(address.seq, address.message(kept.record.get().as_bytes(), &kafka))?;
        }
    } else {
        view.settle_times(*selection.seqs(&view).end())?;
        selection.walk(&mut view, &gateway.timezone, |record| {
            sender.send(record.seq, Message::of(&record, &kafka, 0)).map(ControlFlow::Continue)
        })?;
    }
    sender.flush()?;
    let has_found_any = sender.acked + sender.rejected + view.unreadable_count() > 0;
    ensure!(
        has_found_any || options.quarantined,
        text!("no such record: {view}", "没有这样的记录：{view}", view = super::holdings(&view))
    );
    let status = conclude(&sender, 0, options.format, crate::cli::language())?;
    Ok(if super::is_whole(&view, selection) { status } else { PARTLY_DONE.into() })
}

pub(super) fn upload(path: &Path, options: Upload) -> anyhow::Result<ExitCode> {
    let language = crate::cli::language();
    // A topic's name may depend on the records' gateway, but a bad file is told before any is read.
    let (mut gateway_id, mut kafka) = (String::new(), Config::load_kafka(path, "_")?);
    let mut sender = Resender::new(&kafka);
    let context = || text!("cannot read {file}", "无法读取 {file}", file = options.file.display());
    let file = File::open(&options.file).with_context(context)?;
    let progress = crate::cli::progress(file.metadata()?.len());
    let (mut reader, mut line, mut bad_lines) =
        (BufReader::new(progress.wrap_read(file)), Vec::new(), 0);
    for number in 1u64.. {
        line.clear();
        match (&mut reader)
            .take(MAX_LINE_BYTES)
            .read_until(b'\n', &mut line)
            .with_context(context)?
        {
            0 => break,
            length if length as u64 == MAX_LINE_BYTES => {
                bail!(text!("line {number} is over 16 MiB long", "第 {number} 行超过 16 MiB"))
            }
            _ => {}
        }
        let value = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&line).trim_ascii();
        let address =
            str::from_utf8(value).map_err(|_| text!("it is not UTF-8", "不是 UTF-8 文本"));
        match address.and_then(|it| {
            serde_json::from_str::<Address<'_>>(it)
                .map_err(|it| Text::of(it.to_string().replace("line 1 ", "")))
        }) {
            _ if value.is_empty() => {}
            Ok(address) => {
                if address.gateway_id != gateway_id {
                    gateway_id.clone_from(&address.gateway_id);
                    kafka = Config::load_kafka(path, &gateway_id)?;
                    sender.use_topics_of(&kafka)?;
                }
                sender.send(address.seq, address.message(value, &kafka))?;
            }
            Err(cause) => {
                bad_lines += 1;
                if bad_lines <= BAD_LINES_SHOWN {
                    let cause = crate::cli::printable(cause.get(language));
                    let warning = text!(
                        "line {number} is not a record: {cause}",
                        "第 {number} 行不是记录：{cause}"
                    );
                    progress.suspend(|| crate::cli::warn(&[warning], language));
                }
            }
        }
    }
    sender.flush()?;
    progress.finish_and_clear();
    let name = options.file.display();
    ensure!(
        sender.acked + sender.rejected > 0,
        text!(
            "{name} has no record; it must be an export in JSON Lines, not CSV",
            "{name} 中没有记录；须为 JSON Lines 格式的导出文件，不能是 CSV"
        )
    );
    conclude(&sender, bad_lines, options.format, language)
}

fn conclude(
    sender: &Resender,
    bad_lines: u64,
    format: Format,
    language: Language,
) -> anyhow::Result<ExitCode> {
    let (sent, skipped) = (sender.acked, sender.rejected + bad_lines);
    let text = match format.json {
        true => json!({ "sent": sent, "skipped": skipped }).to_string(),
        false => say!(
            language,
            "{sent} records were sent and acked, and {skipped} skipped.",
            "已发送并确认 {sent} 条记录，跳过 {skipped} 条。"
        ),
    };
    writeln!(std::io::stdout(), "{text}")?;
    Ok(if skipped > 0 { PARTLY_DONE.into() } else { ExitCode::SUCCESS })
}
