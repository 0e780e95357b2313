//! A meter's points, and the items of a `read` command. One exchange brings all but the months.

use metergate_cjt188::DataId;
use metergate_core::protocol::{PointRow, frame_words};
use metergate_core::settings::Device;
use metergate_core::terminal::{Fault, Outcome, PointValue, PointValues};
use metergate_telemetry::points::item_of;
use metergate_text::{Text, text};

use super::meter_reader::{Current, joined};
use super::{MeterConfig, MeterReader, Wire, valve};
use crate::drivers::records;

const MONTHS: &str = "months";
const INSTANT: [&str; 5] =
    ["heat_power", "flow_rate", "supply_temperature", "return_temperature", "operating_hours"];

impl MeterConfig {
    /// What a poll can give.
    pub(super) fn points(&self) -> Vec<&'static str> {
        let mut points = match self.meter_type.counts_energy() {
            true => [&self.dialect.energies.names()[..], &["volume"], &INSTANT].concat(),
            false => vec!["volume", "settlement_volume"],
        };
        points.extend(["meter_clock", "status_word"]);
        points.extend(self.has_valve.then_some(valve::ITEM));
        points
    }

    /// The one that it stores monthly.
    pub(super) fn main_total(&self) -> &'static str {
        if self.meter_type.counts_energy() { self.dialect.energies.names()[1] } else { "volume" }
    }

    pub(crate) fn usual_items(&self) -> Vec<String> {
        let instant = self.meter_type.counts_energy().then_some("instant");
        ["energy"].into_iter().chain(instant).chain(["status"]).map(String::from).collect()
    }

    pub(crate) fn items(&self) -> Vec<String> {
        let others = ["clock", MONTHS].into_iter().chain(self.has_valve.then_some(valve::ITEM));
        self.usual_items().into_iter().chain(others.map(String::from)).collect()
    }

    pub(crate) fn unit(&self, point: &str) -> Option<&'static str> {
        Some(frame_words::unit(point)).filter(|unit| !unit.is_empty())
    }

    pub(crate) fn rows<'a>(&self, device: &'a Device) -> Vec<PointRow<'a>> {
        let row = |name| PointRow {
            device,
            name,
            address: DataId::CURRENT.to_string(),
            unit: self.unit(name),
            is_writable: false,
        };
        self.points().into_iter().map(row).collect()
    }
}

impl<W: Wire> MeterReader<'_, W> {
    /// An item or a point.
    pub(in crate::drivers) async fn read(mut self, name: &str) -> Outcome {
        let result = self.read_item(name).await;
        self.outcome(result)
    }

    async fn read_item(&mut self, name: &str) -> Result<PointValues, Fault> {
        if !self.config.points().contains(&name) && !self.config.items().iter().any(|it| it == name)
        {
            return Err(Fault::Unsupported);
        }
        let Current { values, status, doubt, .. } = self.current().await?;
        self.record(&values);
        let only = |is_its: &dyn Fn(&str) -> bool| {
            let points = values.points.iter().filter(|it| is_its(&it.name)).cloned().collect();
            PointValues { points, lines: Vec::from_iter(doubt.clone()), ..PointValues::default() }
        };
        let found = match name {
            MONTHS => return self.months().await,
            "clock" => {
                let time = values.value("meter_clock").and_then(|it| it.to_string().parse().ok());
                let mut clock = records::clock(time.ok_or(Fault::NoData)?);
                records::add_clock_drift(self.context, &mut clock);
                clock
            }
            "status" => PointValues {
                summary: status.map(|it| it.text(self.config.has_valve)),
                ..only(&|it| matches!(it, "status_word" | valve::ITEM))
            },
            valve::ITEM => {
                status.and_then(|it| it.valve()).map(valve::described).unwrap_or_default()
            }
            "energy" => only(&|it| item_of(it) == Some("energy")),
            "instant" => listed(only(&|it| INSTANT.contains(&it))),
            point => listed(only(&|it| it == point)),
        };
        match found.has_values() {
            true => Ok(found),
            false => Err(doubt.map_or(Fault::NoData, Fault::BadReply)),
        }
    }

    /// From the latest, as far as the meter gives them.
    async fn months(&mut self) -> Result<PointValues, Fault> {
        let (mut all, mut stop) = (PointValues::default(), None);
        for number in 1..=DataId::MONTHS {
            match self.settlement(number).await {
                Ok(month) => all.absorb(month),
                Err(fault) => {
                    stop = Some((number, fault));
                    break;
                }
            }
        }
        if !all.has_values() {
            return Err(stop.map_or(Fault::NoData, |it| it.1));
        }
        self.record(&all);
        let stop = stop.map(|(number, fault)| {
            text!("Not read from number {number} on", "第 {number} 个起未读到")
                .because(fault.cause())
        });
        let summary = text!(
            "The meter's settlements, the latest first. It does not tell their dates",
            "表内各结算日的示数，最近的在前；表不提供其日期"
        );
        let lines = all.points.iter().filter_map(amount).chain(stop).collect();
        Ok(PointValues { summary: Some(summary), lines, ..all })
    }
}

/// For points that the usual wording has no titles for.
fn listed(values: PointValues) -> PointValues {
    PointValues { summary: joined(values.points.iter().filter_map(amount)), ..values }
}

fn amount(point: &PointValue) -> Option<Text> {
    let amount = format!("{} {}", point.value.as_ref()?, frame_words::unit(&point.name));
    let title = frame_words::title(&point.name);
    Some(text!("{title} {amount}", "{title}：{amount}", amount = amount.trim_end()))
}
