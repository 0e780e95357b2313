//! `[devices.ID]` and `[terminals.ID]`: what they share, and which link each belongs to.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use metergate_dlt376::CURVE_STEPS;
use metergate_telemetry::{Number, Origin};

use super::field::{Field, Table, nearest};
use super::{
    Deadbands, Fingerprint, Link, Polling, Protocol, Result, dlt376, dlt645, modbus, sleepers,
};
use crate::history::{Plan, Series};

const MAX_DEVICES: usize = 100_000;
const COMMON_KEYS: &[&str] =
    &["link", "address", "interval", "history", "horizon", "ct", "pt", "deadband", "max_silence"];
const USUAL_CURVES: [&str; 2] = ["active_power", "energy_import"];
const FROZEN: &[&str] =
    &["energy_import", "energy_export", "reactive_energy_import", "reactive_energy_export"];
const HORIZONS: std::ops::RangeInclusive<Duration> =
    Duration::from_mins(1)..=Duration::from_hours(1100 * 24);

/// What the platform sees.
#[derive(Clone, Default)]
pub(crate) struct Device {
    pub(crate) link: String,
    pub(crate) origin: Arc<Origin>,
    pub(crate) history: Vec<Plan>,
    pub(crate) deadbands: Deadbands,
    pub(crate) fingerprint: Fingerprint,
}

impl Device {
    pub(crate) fn id(&self) -> &str {
        &self.origin.device_id
    }

    /// `kept` are the series that its protocol can give.
    pub(super) fn read(table: Table<'_>, source: String, kept: &[Series]) -> Result<Self> {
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

    /// For a meter that gives the contract's points, and those of `polling`.
    pub(super) fn with_deadbands(self, table: Table<'_>, polling: &Polling) -> Result<Self> {
        let names = polling.points.iter().map(|point| point.name.as_str());
        let is_known = |name: &str| crate::points::meaning(name).is_some();
        Ok(Self { deadbands: Deadbands::read(table, [], names, is_known)?, ..self })
    }
}

fn history(table: Table<'_>, kept: &[Series]) -> Result<Vec<Plan>> {
    let choices: Vec<_> = kept.iter().map(|series| (series.name(), *series)).collect();
    let listed = table.list("history")?.into_iter().map(|field| field.choice(&choices));
    let listed = listed.collect::<Result<BTreeSet<_>>>()?;
    if listed.is_empty() {
        table.forbid(&["horizon"], "a device without `history`")?;
    }
    if !listed.contains(&Series::Curve) {
        table.forbid(&["curves", "curve_interval"], "a device without \"curve\" in `history`")?;
    }
    let horizon = table.read("horizon", |field| field.duration(HORIZONS))?;
    let minutes = table.read("curve_interval", |field| {
        let (interval, steps) = (field.interval()?, CURVE_STEPS.map(|(_, minutes)| minutes));
        let step = steps.into_iter().find(|step| Duration::from_mins((*step).into()) == interval);
        step.ok_or_else(|| field.refuse("is not 1m, 5m, 15m, 30m or 1h"))
    })?;
    let curves = table.read("curves", curves)?.unwrap_or_else(|| USUAL_CURVES.to_vec());
    let points = |series: Series| {
        let quantities = if series == Series::Curve { &curves } else { FROZEN };
        quantities.iter().map(|quantity| format!("{}_{quantity}", series.name())).collect()
    };
    let plan = |series: Series| Plan {
        points: points(series),
        series,
        step: if series == Series::Curve { minutes.unwrap_or(15) } else { 1 },
        horizon: horizon.unwrap_or(series.usual_horizon()),
    };
    Ok(listed.into_iter().map(plan).collect())
}

fn curves(field: Field<'_>) -> Result<Vec<&'static str>> {
    let all: Vec<_> = metergate_dlt376::curves().map(|(name, _)| (name, name)).collect();
    let listed = field.list()?.into_iter().map(|name| name.choice(&all));
    match listed.collect::<Result<BTreeSet<_>>>()? {
        names if names.is_empty() => Err(field.error("is empty")),
        names => Ok(names.into_iter().collect()),
    }
}

fn ratio(field: Field<'_>) -> Result<Number> {
    if field.text()?.contains(['/', ':']) {
        return Err(field.refuse("must be one number, such as 40 for 200/5"));
    }
    let ratio = super::points::factor(field)?;
    if ratio.digits > 0 { Ok(ratio) } else { Err(field.refuse("is not a ratio above 0")) }
}

pub(super) fn read(root: &Table<'_>, gateway_id: &str, links: &mut [Link]) -> Result<()> {
    let mut ids = HashSet::from([gateway_id.to_owned()]);
    let mut claim = |field: Field<'_>| {
        if ids.len() > MAX_DEVICES {
            Err(field.error(format!("more than {MAX_DEVICES} devices")))
        } else if ids.insert(field.name()?) {
            Ok(())
        } else {
            Err(field.error("the gateway, a terminal or another device has this id too"))
        }
    };
    let places: HashMap<_, _> = links.iter().map(|link| link.name.clone()).zip(0..).collect();
    let entries = |key| Ok(root.read(key, Field::open_table)?.into_iter().flat_map(Table::fields));
    let keys = [
        COMMON_KEYS,
        modbus::DEVICE_KEYS,
        dlt376::DEVICE_KEYS,
        dlt645::DEVICE_KEYS,
        sleepers::DEVICE_KEYS,
    ]
    .concat();
    for field in entries("terminals")? {
        claim(field)?;
        let table = field.table(dlt376::TERMINAL_KEYS)?;
        match &mut link_of(table, links, &places)?.protocol {
            Protocol::Dlt376(link) => link.add_terminal(table)?,
            _ => {
                return Err(table.require("link")?.refuse("is not a dlt376 link"));
            }
        }
    }
    for field in entries("devices")? {
        claim(field)?;
        let mut link_keys = super::links::COMMON_KEYS.iter();
        if let Some(stray) = link_keys.find_map(|key| field.open_table().ok()?.get(key)) {
            return Err(stray.error("belongs under [links.NAME], not under a device"));
        }
        let table = field.table(&keys)?;
        let only = |own: &[&str], context| table.only(&[COMMON_KEYS, own].concat(), context);
        match &mut link_of(table, links, &places)?.protocol {
            Protocol::Modbus(link) => {
                only(modbus::DEVICE_KEYS, "a Modbus device")?;
                link.add_device(table)?;
            }
            Protocol::Dlt376(link) => {
                only(dlt376::DEVICE_KEYS, "a dlt376 device")?;
                link.add_device(table)?;
            }
            Protocol::Dlt645(link) => {
                only(dlt645::DEVICE_KEYS, "a dlt645 device")?;
                link.add_device(table)?;
            }
            Protocol::Sleepers(link) => {
                only(sleepers::DEVICE_KEYS, "a device that is never polled")?;
                link.add_device(table)?;
            }
        }
    }
    links.iter_mut().for_each(Link::seal);
    Ok(())
}

fn link_of<'a>(
    table: Table<'_>,
    links: &'a mut [Link],
    places: &HashMap<String, usize>,
) -> Result<&'a mut Link> {
    let field = table.require("link")?;
    let name = field.text()?;
    match places.get(&name) {
        Some(&index) => Ok(&mut links[index]),
        None => Err(match nearest(&name, links.iter().map(|link| link.name.as_str())) {
            Some(nearest) => field.refuse(format!("is not a link; the nearest is `{nearest}`")),
            None => field.refuse("is not a link: there is no [links.NAME] yet"),
        }),
    }
}
