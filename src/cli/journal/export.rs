use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use metergate_core::settings::Gateway;
use metergate_journal::View;
use metergate_sheet::{BYTE_ORDER_MARK, csv_text};
use metergate_telemetry::{Body, Number, Record, Value};
use metergate_text::{say, text};

use super::selection::Selection;
use crate::cli::local_time;
use crate::config::Config;

const COLUMNS: [&str; 18] = [
    "tenantId",
    "gatewayId",
    "runId",
    "seq",
    "deviceId",
    "meterId",
    "kind",
    "time",
    "sourceTs",
    "timeFrom",
    "readTs",
    "ingestTs",
    "clock",
    "ct",
    "pt",
    "name",
    "value",
    "assumed",
];
#[derive(clap::Args)]
pub(in crate::cli) struct Options {
    #[command(flatten)]
    selection: Selection,
    /// jsonl has each record as Kafka gets it, and `journal upload` takes it. csv has a row for each point [default: csv if the file's name ends in .csv, else jsonl]
    /// zh: jsonl 每行一条记录，与 Kafka 收到的相同，可供 `journal upload` 补传；csv 每行一个点位 [默认：文件名以 .csv 结尾时为 csv，否则为 jsonl]
    #[arg(long, value_enum)]
    format: Option<Form>,
    /// A new file, which is synced before the command ends. By default standard output
    /// zh: 写入这个新文件，命令结束前落盘。默认写到标准输出
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The same as --format jsonl
    /// zh: 等同于 --format jsonl
    #[arg(long, conflicts_with = "format")]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Form {
    Jsonl,
    Csv,
}

pub(super) fn run(path: &Path, options: Options) -> anyhow::Result<ExitCode> {
    let gateway = Config::load_gateway(path)?;
    let mut view = View::open(&gateway.data_dir)?;
    let Some(output) = &options.output else {
        export(&mut view, &gateway, &options, io::stdout().lock())?;
        return Ok(super::exit_status(&view, &options.selection));
    };
    let context = || text!("cannot write {output}", "无法写入 {output}", output = output.display());
    let file = File::create_new(output).with_context(context)?;
    let exported = export(&mut view, &gateway, &options, &file).and_then(|count| {
        // A stick is pulled as soon as the prompt is back.
        file.sync_all()?;
        File::open(std::path::absolute(output)?.with_file_name("."))?.sync_all()?;
        Ok(count)
    });
    let count =
        exported.with_context(context).inspect_err(|_| drop(std::fs::remove_file(output)))?;
    let (name, last) = (output.display(), *options.selection.seqs(&view).end());
    let summary = say!(
        crate::cli::language(),
        "{count} records up to seq {last} are in {name}.",
        "已将 {count} 条记录（截至序号 {last}）写入 {name}。"
    );
    eprintln!("{summary}");
    Ok(super::exit_status(&view, &options.selection))
}

fn export(
    view: &mut View,
    gateway: &Gateway,
    options: &Options,
    out: impl Write,
) -> anyhow::Result<u64> {
    let extension = options.output.as_deref().and_then(Path::extension);
    let is_named_csv = !options.json && extension.is_some_and(|it| it.eq_ignore_ascii_case("csv"));
    let (mut out, mut count) = (BufWriter::new(out), 0);
    view.settle_times(*options.selection.seqs(view).end())?;
    let mut walk = |write: &mut dyn FnMut(&Record) -> io::Result<()>| {
        options.selection.walk(view, &gateway.timezone, |record| {
            count += 1;
            Ok(write(&record).map(ControlFlow::Continue)?)
        })
    };
    if options.format.map_or(is_named_csv, |format| format == Form::Csv) {
        out.write_all(BYTE_ORDER_MARK.as_bytes())?;
        let mut sheet = csv::Writer::from_writer(&mut out);
        sheet.write_record(COLUMNS)?;
        walk(&mut |record| write_rows(&mut sheet, record, gateway))?;
        sheet.flush()?;
    } else {
        walk(&mut |record| write_line(&mut out, record))?;
    }
    out.flush()?;
    Ok(count)
}

pub(super) fn write_line(out: &mut impl Write, record: &Record) -> io::Result<()> {
    let mut line = Vec::new();
    record.write_json(&mut line);
    line.push(b'\n');
    out.write_all(&line)
}

fn write_rows(
    sheet: &mut csv::Writer<impl Write>,
    record: &Record,
    gateway: &Gateway,
) -> io::Result<()> {
    let (run, origin) = (&record.run, &record.origin);
    let ratio = |ratio: Option<Number>| ratio.map(|it| it.to_string()).unwrap_or_default();
    let shared = [
        csv_text(&run.tenant_id),
        csv_text(&run.gateway_id),
        csv_text(&run.run_id),
        record.seq.to_string(),
        csv_text(&origin.device_id),
        csv_text(origin.meter_id.as_deref().unwrap_or_default()),
        record.body.kind().to_owned(),
        local_time(Some(record.source_ts()), gateway),
        record.source_ts().to_string(),
        record.time_from().to_owned(),
        record.read_ts.map(|ts| ts.to_string()).unwrap_or_default(),
        record.ingest_ts.to_string(),
        record.clock.name().to_owned(),
        ratio(origin.ct),
        ratio(origin.pt),
    ];
    let assumed = if origin.assumed { "true" } else { "" };
    let mut row = |name: &str, value: String| {
        sheet
            .write_record(shared.iter().chain(&[csv_text(name), value, assumed.to_owned()]))
            .map_err(|error| match error.into_kind() {
                csv::ErrorKind::Io(error) => error,
                other => io::Error::other(format!("{other:?}")),
            })
    };
    match &record.body {
        Body::Reading(reading) => reading.points().try_for_each(|(name, value)| match value {
            Value::Text(value) => row(name, csv_text(value)),
            value => row(name, value.to_string()),
        }),
        Body::Event(event) => row(&event.name, event.detail.clone()),
        Body::Gap(gap) => row(&gap.reason, serde_json::to_string(gap)?),
    }
}
