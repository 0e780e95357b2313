//! What every device has, whatever its protocol.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use metergate_telemetry::{Number, Origin};
use metergate_text::text;

use super::field::{Field, Table};
use super::{Deadbands, Fingerprint, Plan, Result, Series};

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
}

impl Device {
    pub fn id(&self) -> &str {
        &self.origin.device_id
    }

    /// `kept` are the series that its protocol can give. The plan of a curve is left for it to fill in.
    pub fn read(table: Table<'_>, source: String, kept: &[Series]) -> Result<Self> {
        let origin = Origin {
            device_id: table.field.name()?,
            source: Some(source),
            meter_id: None,
            ct: table.read("ct", ratio)?,
            pt: table.read("pt", ratio)?,
        };
        let (link, history) = (table.require("link")?.text()?, history(table, kept)?);
        let (deadbands, fingerprint) = (Deadbands::default(), Fingerprint::of(table.field));
        Ok(Self { link, origin: Arc::new(origin), history, deadbands, fingerprint })
    }
}

fn history(table: Table<'_>, kept: &[Series]) -> Result<Vec<Plan>> {
    let choices: Vec<_> = kept.iter().map(|series| (series.name(), *series)).collect();
    let listed = table.list("history")?.into_iter().map(|field| field.choice(&choices));
    let listed = listed.collect::<Result<BTreeSet<_>>>()?;
    if listed.is_empty() {
        table
            .forbid(&["horizon"], text!("a device without `history`", "未设置 `history` 的设备"))?;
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
        horizon: horizon.unwrap_or(series.usual_horizon()),
    };
    Ok(listed.into_iter().map(plan).collect())
}

fn ratio(field: Field<'_>) -> Result<Number> {
    if field.text()?.contains(['/', ':']) {
        return Err(field.refuse(text!(
            "must be one number, such as 40 for 200/5",
            "须写成一个数，如 200/5 写 40"
        )));
    }
    let ratio = super::values::factor(field)?;
    if ratio.digits > 0 {
        Ok(ratio)
    } else {
        Err(field.refuse(text!("is not a ratio above 0", "不是大于 0 的变比")))
    }
}
