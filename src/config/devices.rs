//! `[devices.ID]` and `[terminals.ID]`: what they share, and which link each belongs to.

use std::collections::HashSet;
use std::sync::Arc;

use metergate_telemetry::{Number, Origin};

use super::field::{Field, Table, nearest};
use super::{Link, Protocol, Result, dlt376, modbus};

const MAX_DEVICES: usize = 100_000;
const COMMON_KEYS: &[&str] = &["link", "address", "interval", "history", "ct", "pt"];

/// What the platform sees.
#[derive(Clone)]
pub(crate) struct Device {
    pub(crate) link: String,
    pub(crate) origin: Arc<Origin>,
}

impl Device {
    pub(crate) fn id(&self) -> &str {
        &self.origin.device_id
    }

    pub(super) fn read(table: Table<'_>, source: String) -> Result<Self> {
        if let Some(series) = table.list("history")?.first() {
            return Err(
                series.refuse("is not supported: this version does not read a device's history")
            );
        }
        let origin = Origin {
            device_id: table.field.name()?,
            source: Some(source),
            ct: table.read("ct", ratio)?,
            pt: table.read("pt", ratio)?,
        };
        Ok(Self { link: table.require("link")?.text()?, origin: Arc::new(origin) })
    }
}

fn ratio(field: Field<'_>) -> Result<Number> {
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
    let entries = |key| Ok(root.read(key, Field::open_table)?.into_iter().flat_map(Table::fields));
    let keys = [COMMON_KEYS, modbus::DEVICE_KEYS, dlt376::DEVICE_KEYS].concat();
    for field in entries("terminals")? {
        claim(field)?;
        let table = field.table(dlt376::TERMINAL_KEYS)?;
        match &mut link_of(table, links)?.protocol {
            Protocol::Dlt376(link) => link.add_terminal(table)?,
            Protocol::Modbus(_) => {
                return Err(table.require("link")?.refuse("is not a dlt376 link"));
            }
        }
    }
    for field in entries("devices")? {
        claim(field)?;
        let table = field.table(&keys)?;
        match &mut link_of(table, links)?.protocol {
            Protocol::Modbus(link) => {
                table.forbid(dlt376::DEVICE_KEYS, "a Modbus device")?;
                link.add_device(table)?;
            }
            Protocol::Dlt376(link) => {
                table.forbid(modbus::DEVICE_KEYS, "a dlt376 device")?;
                link.add_device(table)?;
            }
        }
    }
    Ok(())
}

fn link_of<'a>(table: Table<'_>, links: &'a mut [Link]) -> Result<&'a mut Link> {
    let field = table.require("link")?;
    let name = field.text()?;
    match links.iter().position(|link| link.name == name) {
        Some(index) => Ok(&mut links[index]),
        None => Err(match nearest(&name, links.iter().map(|link| link.name.as_str())) {
            Some(nearest) => field.refuse(format!("is not a link; the nearest is `{nearest}`")),
            None => field.refuse("is not a link: there is no [links.NAME] yet"),
        }),
    }
}
