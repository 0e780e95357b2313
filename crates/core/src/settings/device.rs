//! What every device has, whatever its protocol.

use metergate_telemetry::Control;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use metergate_consumption::{Total, total_of};
use metergate_telemetry::{Number, Origin};
use metergate_text::{Text, text};

use super::field::Table;
use super::{Deadbands, Fingerprint, MeteringPoint, Plan, Result, Series};

const FROZEN: &[&str] =
    &["energy_import", "energy_export", "reactive_energy_import", "reactive_energy_export"];
const HORIZONS: std::ops::RangeInclusive<Duration> =
    Duration::from_mins(1)..=Duration::from_hours(1100 * 24);

/// What the platform sees.
#[derive(Clone, Default)]
pub struct Device {
    pub link: String,
    pub origin: Arc<Origin>,
    pub history: Vec<Plan>,
    pub deadbands: Deadbands,
    pub fingerprint: Fingerprint,
    pub point: Arc<MeteringPoint>,
    pub store: Store,
    /// Why each point that the file names is not read.
    pub left_out: Vec<Text>,
    /// What commands may do to it.
    pub control: Vec<Control>,
    /// It is a concentrator itself, and not a meter.
    pub is_terminal: bool,
}

/// Where its history comes from.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Store {
    /// A poll at midnight stands in for a freeze.
    #[default]
    None,
    /// So a new meter brings what it has frozen elsewhere.
    Meter,
    Terminal,
}

impl Device {
    pub fn id(&self) -> &str {
        &self.origin.device_id
    }

    /// `kept` are the series that its protocol can give. The plan of a curve is left for it to fill in.
    pub fn read(table: Table<'_>, source: String, kept: &[Series]) -> Result<Self> {
        let device_id = table.field.name()?;
        let point = MeteringPoint::read(&device_id, table)?;
        let [ct, pt] = point.present_ratios();
        Ok(Self {
            origin: Origin { device_id, source: Some(source), ct, pt, ..Origin::default() }.into(),
            link: table.require("link")?.text()?,
            history: history(table, kept)?,
            fingerprint: Fingerprint::of(table.field),
            point: point.into(),
            ..Self::default()
        })
    }

    /// Notes which of `points` are cumulative. Each comes with the value at which it rolls over.
    pub fn add_totals<'a>(&mut self, points: impl Iterator<Item = (&'a str, Option<Number>)>) {
        let totals = &mut Arc::make_mut(&mut self.point).billing.totals;
        for (point, wraps_at) in points {
            if let Some((name, 0)) = total_of(point) {
                totals.push(Total { name, wraps_at });
            }
        }
        totals.shrink_to_fit();
    }

    /// For one of which no cumulative point is polled.
    pub fn drop_default_history(&mut self, table: Table<'_>) -> Result<()> {
        self.history.retain(|plan| !plan.is_default);
        if self.history.is_empty() { forbid_horizon(table) } else { Ok(()) }
    }

    /// `known` are the entries that its protocol can carry out.
    pub fn read_control(&mut self, table: Table<'_>, known: &[Control]) -> Result<()> {
        let choices = Vec::from_iter(known.iter().map(|it| (it.name(), *it)));
        let listed = table.list("control")?.into_iter().map(|field| field.choice(&choices));
        self.control = listed.collect::<Result<_>>()?;
        Ok(())
    }

    pub fn can_refetch(&self) -> bool {
        self.store != Store::None && !self.history.is_empty()
    }
}

fn history(table: Table<'_>, kept: &[Series]) -> Result<Vec<Plan>> {
    let choices: Vec<_> = kept.iter().map(|series| (series.name(), *series)).collect();
    let listed = table.list("history")?.into_iter().map(|field| field.choice(&choices));
    let mut listed = listed.collect::<Result<BTreeSet<_>>>()?;
    let is_default = table.get("history").is_none() && kept.contains(&Series::DayEnd);
    listed.extend(is_default.then_some(Series::DayEnd));
    if listed.is_empty() {
        forbid_horizon(table)?;
    }
    if !listed.contains(&Series::Curve) {
        table.forbid(
            &["curves", "curve_interval"],
            text!("a device without \"curve\" in `history`", " `history` 中没有 \"curve\" 的设备"),
        )?;
    }
    let horizon = table.read("horizon", |field| field.duration(HORIZONS))?;
    let plan = |series: Series| Plan {
        points: FROZEN.iter().map(|quantity| format!("{}_{quantity}", series.name())).collect(),
        series,
        step: 1,
        is_default,
        horizon: horizon.unwrap_or(series.usual_horizon()),
    };
    Ok(listed.into_iter().map(plan).collect())
}

fn forbid_horizon(table: Table<'_>) -> Result<()> {
    table.forbid(&["horizon"], text!("a device without `history`", "未设置 `history` 的设备"))
}
