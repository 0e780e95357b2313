//! `report`: what each device has used, from the closings in the journal. No agent need be running.

use std::collections::HashSet;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use jiff::ToSpan;
use jiff::civil::Date;
use metergate_consumption::{
    Balances, Format as Form, MAIN_TOTALS, MARGIN_DAYS, Output, Period, StepSize, midnight, rows,
};
use metergate_core::closings::read_days;
use metergate_core::settings::field::nearest;
use metergate_core::settings::{ConfigError, Device, Gateway};
use metergate_journal::{Notes, View};
use metergate_sheet::Content;
use metergate_text::{Text, text};

use super::{Format, PARTLY_DONE};
use crate::config::Config;

/// Of devices times days. It bounds the memory, however large the report.
const NOTES_AT_ONCE: usize = 4096;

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

struct Report<'a> {
    gateway: &'a Gateway,
    notes: Notes,
    period: Period,
    bounds: Vec<i64>,
    /// By id, each with whether it is shown. The others are sub-meters of one that is.
    devices: Vec<(&'a Device, bool)>,
}

pub(super) fn run(path: &Path, options: Options) -> anyhow::Result<ExitCode> {
    let config = Config::load(path)?;
    let gateway = &config.gateway;
    let period = match options.from.zip(options.to) {
        Some((from, to)) => Period::new(from, to),
        None => Period::of_month(options.month.as_deref().unwrap_or_default(), gateway.billing_day),
    };
    let (period, devices) =
        (period.map_err(ConfigError)?, choose(&config, &options).map_err(ConfigError)?);
    let form = match &options.output {
        Some(file) => Form::File(super::files::kind_of(file)?),
        None if options.format.json => Form::Json,
        None => Form::Table(table),
    };
    let bounds = period.bounds(options.step, gateway.billing_day, &gateway.timezone);
    let report =
        Report { gateway, notes: View::open(&gateway.data_dir)?.notes(), period, bounds, devices };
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

fn choose<'a>(config: &'a Config, options: &Options) -> Result<Vec<(&'a Device, bool)>, Text> {
    let mut all = Vec::from_iter(config.all_devices());
    all.sort_by_key(|device| device.id());
    let named = HashSet::<&str>::from_iter(options.devices.iter().map(String::as_str));
    if let Some(id) = named.iter().find(|id| all.binary_search_by_key(*id, |it| it.id()).is_err()) {
        let (id, nearest) =
            (id.escape_debug(), nearest(id, all.iter().map(|it| it.id())).unwrap_or("-"));
        return Err(text!(
            "there is no device {id}; the nearest is {nearest}",
            "没有设备 {id}，最接近的是 {nearest}"
        ));
    }
    let is_in_group =
        |device: &Device| options.group.as_ref().is_none_or(|it| device.point.groups.contains(it));
    if let Some(group) = options.group.as_ref().filter(|_| !all.iter().any(|it| is_in_group(it))) {
        return Err(text!(
            "no device is in the group {group}",
            "分组 {group} 中没有设备",
            group = group.escape_debug()
        ));
    }
    let chosen =
        all.iter().filter(|it| (named.is_empty() || named.contains(it.id())) && is_in_group(it));
    let shown = HashSet::<&str>::from_iter(chosen.map(|it| it.id()));
    let is_needed = |it: &&Device| {
        shown.contains(it.id())
            || it.point.billing.parent.as_deref().is_some_and(|it| shown.contains(it))
    };
    Ok(all.into_iter().filter(is_needed).map(|it| (it, shown.contains(it.id()))).collect())
}

impl Report<'_> {
    /// Gives the number of rows of a main total that have no figure.
    fn write(&self, mut output: Output<impl Write>) -> anyhow::Result<usize> {
        let billing = self.devices.iter().map(|it| &it.0.point.billing);
        let parents =
            HashSet::<&str>::from_iter(billing.clone().filter_map(|it| it.parent.as_deref()));
        let margin = (MARGIN_DAYS
            + billing.map(|it| it.stand_in_limit_ms()).max().unwrap_or(0) / 86_400_000)
            .days();
        let dates = self.period.from.saturating_sub(margin).series(1.day());
        let dates =
            Vec::from_iter(dates.take_while(|date| *date <= self.period.to.saturating_add(margin)));
        let (mut balances, mut unknown) = (Balances::default(), 0);
        for devices in self.devices.chunks(NOTES_AT_ONCE.div_ceil(dates.len())) {
            let mut kept = vec![(Vec::new(), Vec::new()); devices.len()];
            for date in &dates {
                let (ids, midnight) = (
                    [0, devices.len() - 1].map(|at| devices[at].0.id()),
                    midnight(*date, &self.gateway.timezone),
                );
                let read = read_days(&self.notes, *date, ids, |id, day| {
                    if let Ok(at) = devices.binary_search_by_key(&id, |it| it.0.id()) {
                        let (samples, doubts) = &mut kept[at];
                        day.unpack(midnight, samples, doubts);
                    }
                });
                read.context(text!("cannot read the journal", "无法读取本地缓存"))?;
            }
            for (&(device, is_shown), (samples, doubts)) in devices.iter().zip(kept) {
                if device.point.is_disabled && samples.is_empty() {
                    continue;
                }
                let billing = &device.point.billing;
                for row in rows(billing, samples, &doubts, &self.bounds) {
                    balances.add(billing, is_shown && parents.contains(device.id()), &row);
                    if is_shown {
                        unknown += usize::from(
                            row.consumption.is_none() && MAIN_TOTALS.contains(&row.point.as_str()),
                        );
                        output.add(&row)?;
                    }
                }
            }
        }
        output.finish(&balances.finish())?;
        Ok(unknown)
    }
}

fn table(lines: Vec<Vec<Content>>) -> String {
    let mut lines = lines
        .iter()
        .map(|line| Vec::from_iter(line.iter().map(|it| super::printable(&it.to_string()))));
    super::table(&lines.next().unwrap_or_default().join("\t")).add_rows(lines).trim_fmt()
}
