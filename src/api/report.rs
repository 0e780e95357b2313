//! What each device has used in a month, and one device on each of its last days.

use std::io::Write;

use jiff::{Timestamp, ToSpan};
use metergate_consumption::{Format, Output, Period, StepSize};
use metergate_core::command::Refusal;
use metergate_core::settings::Device;
use metergate_sheet::FileKind;
use serde::Deserialize;

use super::reader::{Reader, invalid};
use super::routes::Outcome;
use super::streaming::{CONFIGURATION, JOURNAL, file, place};
use crate::report::{Report, choose};

const DAYS: i64 = 31;
const JSON: &str = "application/json";

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Sheet {
    Csv,
    Xlsx,
}

impl Sheet {
    pub(super) fn kind(self) -> (FileKind, &'static str) {
        match self {
            Self::Csv => (FileKind::Csv, "text/csv; charset=utf-8"),
            Self::Xlsx => (
                FileKind::Xlsx,
                "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
            ),
        }
    }
}

pub(super) async fn get(reader: Reader) -> Outcome {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Selection {
        month: String,
        group: Option<String>,
        format: Option<Sheet>,
    }
    let Selection { month, group, format } = reader.query()?;
    let billing_day = reader.agent.command_service.gateway().billing_day;
    let period = Period::of_month(&month, billing_day).map_err(Refusal::Invalid)?;
    let (sheet, kind) = format.map(Sheet::kind).unzip();
    let writing = move |out: &mut dyn Write| {
        let terminals = reader.agent.terminals();
        let disabled = reader.agent.context.disabled.lock().clone();
        let all = terminals.iter().flat_map(|it| it.shadow.devices()).chain(&*disabled);
        let devices = choose(all, &[], group.as_ref()).map_err(Refusal::Invalid)?;
        write(&reader, devices, period, None, sheet, out)
    };
    file(place(&CONFIGURATION).await?, kind.unwrap_or(JSON), Box::new(writing)).await
}

pub(super) async fn days(reader: Reader) -> Outcome {
    let service = &reader.agent.command_service;
    let target = service.target(&reader.id)?;
    let now = Timestamp::from_millisecond(reader.agent.context.clock.now().unix_ms);
    let today = service.gateway().timezone.to_datetime(now.map_err(invalid)?).date();
    let period = Period::new(today.saturating_sub(DAYS.days()), today).map_err(Refusal::Invalid)?;
    let writing = move |out: &mut dyn Write| {
        write(&reader, vec![(target.device(), true)], period, Some(StepSize::Day), None, out)
    };
    file(place(&JOURNAL).await?, JSON, Box::new(writing)).await
}

fn write(
    reader: &Reader,
    devices: Vec<(&Device, bool)>,
    period: Period,
    step: Option<StepSize>,
    sheet: Option<FileKind>,
    out: &mut dyn Write,
) -> Result<(), Refusal> {
    let (gateway, notes) =
        (reader.agent.command_service.gateway(), reader.agent.context.journal.notes());
    let bounds = period.bounds(step, gateway.billing_day, &gateway.timezone);
    let is_brief = reader.wants_little;
    let format = sheet.map_or(Format::Json, Format::File);
    let mut out = std::io::BufWriter::new(out);
    let output = Output::new(&mut out, format, reader.voice.language, gateway.timezone.clone())?;
    Report { gateway, notes, period, bounds, devices, is_brief }.write(output)?;
    Ok(out.flush().map_err(anyhow::Error::from)?)
}
