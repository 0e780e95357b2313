//! `report`: what each device has used, from the closings in the journal. No agent need be running.

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use jiff::civil::Date;
use metergate_consumption::{Format as Form, Output, Period, StepSize};
use metergate_core::settings::ConfigError;
use metergate_journal::View;
use metergate_sheet::Content;
use metergate_text::text;

use super::{Format, PARTLY_DONE};
use crate::config::Config;
use crate::report::{Report, choose};

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("when").required(true).args(["month", "from"])))]
pub(super) struct Options {
    /// Only these devices
    /// zh: 只统计这些设备
    #[arg(value_name = "DEVICE")]
    devices: Vec<String>,
    /// Such as 2026-11. It begins on the gateway's billing_day
    /// zh: 月份，如 2026-11，从网关的结算日（billing_day）算起
    #[arg(long, value_name = "YYYY-MM")]
    month: Option<String>,
    /// From 00:00 of this date, such as 2026-11-01
    /// zh: 从这一天的 00:00 起，如 2026-11-01
    #[arg(long, value_name = "DATE", value_parser = super::values::date, requires = "to")]
    from: Option<Date>,
    /// Until 00:00 of this date, so the day itself is not included
    /// zh: 到这一天的 00:00 止，即不含当天
    #[arg(long, value_name = "DATE", value_parser = super::values::date, requires = "from")]
    to: Option<Date>,
    /// Only the devices of this group
    /// zh: 只统计这个分组的设备
    #[arg(long)]
    group: Option<String>,
    /// A row for each day or month, in place of one for the whole period
    /// zh: 按日（day）或按月（month）分行，默认整个时段合为一行
    #[arg(long, value_parser = PossibleValuesParser::new(["day", "month"])
        .map(|step| if step == "day" { StepSize::Day } else { StepSize::Month }))]
    step: Option<StepSize>,
    /// A file whose name ends in .xlsx or .csv
    /// zh: 输出文件，扩展名为 .xlsx 或 .csv
    #[arg(long, short, value_name = "FILE", conflicts_with = "json")]
    output: Option<PathBuf>,
    #[command(flatten)]
    format: Format,
}

pub(super) fn run(path: &Path, options: Options) -> anyhow::Result<ExitCode> {
    let config = Config::load(path)?;
    let gateway = &config.gateway;
    let period = match options.from.zip(options.to) {
        Some((from, to)) => Period::new(from, to),
        None => Period::of_month(options.month.as_deref().unwrap_or_default(), gateway.billing_day),
    };
    let (period, group) = (period.map_err(ConfigError)?, options.group.as_ref());
    let devices = choose(config.all_devices(), &options.devices, group).map_err(ConfigError)?;
    let form = match &options.output {
        Some(file) => Form::File(super::files::kind_of(file)?),
        None if options.format.json => Form::Json,
        None => Form::Table(table),
    };
    let bounds = period.bounds(options.step, gateway.billing_day, &gateway.timezone);
    let notes = View::open(&gateway.data_dir)?.notes();
    let report = Report { gateway, notes, period, bounds, devices, is_brief: false };
    let language = super::language();
    let write = |out: &mut dyn Write| {
        let mut out = BufWriter::new(out);
        let unknown =
            report.write(Output::new(&mut out, form, language, gateway.timezone.clone())?)?;
        Ok(out.flush().map(|()| unknown)?)
    };
    let unknown = match &options.output {
        Some(file) => super::files::replace(file, write)?,
        None => write(&mut std::io::stdout().lock())?,
    };
    if unknown > 0 {
        super::warn(
            &[text!(
                "rows without a figure: {unknown}. Their flags say why",
                "{unknown} 行无法计算用量，原因见备注"
            )],
            language,
        );
    }
    Ok(if unknown > 0 { PARTLY_DONE.into() } else { ExitCode::SUCCESS })
}

fn table(lines: Vec<Vec<Content>>) -> String {
    let mut lines = lines
        .iter()
        .map(|line| Vec::from_iter(line.iter().map(|it| super::printable(&it.to_string()))));
    super::table(&lines.next().unwrap_or_default().join("\t")).add_rows(lines).trim_fmt()
}
