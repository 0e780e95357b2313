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

use super::{Format, LanguageOption, PARTLY_DONE};
use crate::config::Config;
use crate::report::{Report, choose};

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("when").required(true).args(["month", "from"])))]
pub(super) struct Options {
    /// Only these devices
    #[arg(value_name = "DEVICE")]
    devices: Vec<String>,
    /// Such as 2026-11. It begins on the gateway's billing_day
    #[arg(long, value_name = "YYYY-MM")]
    month: Option<String>,
    /// From 00:00 of this date, such as 2026-11-01
    #[arg(long, value_name = "DATE", requires = "to")]
    from: Option<Date>,
    /// Until 00:00 of this date, so the day itself is not included
    #[arg(long, value_name = "DATE", requires = "from")]
    to: Option<Date>,
    /// Only the devices of this group
    #[arg(long)]
    group: Option<String>,
    /// A row for each day or month, in place of one for the whole period
    #[arg(long, value_parser = PossibleValuesParser::new(["day", "month"])
        .map(|step| if step == "day" { StepSize::Day } else { StepSize::Month }))]
    step: Option<StepSize>,
    /// A file whose name ends in .xlsx or .csv
    #[arg(long, short, value_name = "FILE", conflicts_with = "json")]
    output: Option<PathBuf>,
    #[command(flatten)]
    language_option: LanguageOption,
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
    let devices = choose(&config, &options.devices, group).map_err(ConfigError)?;
    let form = match &options.output {
        Some(file) => Form::File(super::files::kind_of(file)?),
        None if options.format.json => Form::Json,
        None => Form::Table(table),
    };
    let bounds = period.bounds(options.step, gateway.billing_day, &gateway.timezone);
    let notes = View::open(&gateway.data_dir)?.notes();
    let report = Report { gateway, notes, period, bounds, devices, is_brief: false };
    let language = options.language_option.language.unwrap_or(gateway.language);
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
