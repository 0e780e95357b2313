//! DL/T 698.45 links, the servers on them, and the meters that each stands for.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use metergate_core::settings::field::{Field, Table};
use metergate_core::settings::{Deadbands, Device, Endpoint, Plan, Result, Series, Store, values};
use metergate_dlt698::{Address, objects};
use metergate_support::clock;
use metergate_telemetry::{Control, points};
use metergate_text::text;

use super::items::ITEMS;
use super::scaling::Scaling;
use crate::drivers::relay;

pub(super) const LINK_KEYS: &[&str] =
    &["dtu", "forward_timeout", "read_events", "read_archive", "max_records_per_hour"];
pub(super) const DEVICE_KEYS: &[&str] =
    &["read", "scaling", "curves", "curve_interval", "control", "relay_close", "relay_wait"];
pub(super) const TERMINAL_KEYS: &[&str] = &["link", "address", "name", "groups"];

const USUAL_CURVES: [&str; 2] = ["active_power", "energy_import"];
const TOTALS: [&str; 4] =
    ["energy_import", "energy_export", "reactive_energy_import", "reactive_energy_export"];

pub(crate) struct Dlt698Link {
    pub(super) line: Endpoint,
    /// Otherwise it is a line of meters.
    pub(super) takes_logins: bool,
    pub(super) options: Options,
    pub(super) servers: Vec<ServerConfig>,
    positions: HashMap<Address, usize>,
}

#[derive(Clone, Copy)]
pub(super) struct Options {
    pub(super) timeout: Duration,
    /// How long a terminal is told to wait for a meter.
    pub(super) forward_seconds: u16,
    pub(super) read_events: bool,
    pub(super) read_archive: bool,
    pub(super) max_records_per_hour: Option<u32>,
}

/// What answers at one address. On a line that is one meter.
pub(super) struct ServerConfig {
    pub(super) address: Address,
    /// The terminal itself, if `[terminals]` names it.
    pub(super) itself: Option<Box<Device>>,
    pub(super) meters: Vec<Meter>,
}

pub(super) struct Meter {
    pub(super) device: Device,
    /// Otherwise it is the server.
    pub(super) is_behind: bool,
    pub(super) interval: Duration,
    pub(super) items: Vec<&'static str>,
    pub(super) scaling: Scaling,
    pub(super) closes_directly: bool,
    pub(super) relay_wait: Duration,
}

impl Dlt698Link {
    pub(super) fn read(table: Table<'_>) -> Result<Self> {
        let line = Endpoint::read(table, 9600)?;
        let has_packets = table.get("registration").or(table.get("heartbeat")).is_some();
        let takes_logins = match line {
            Endpoint::Dtu(_) => !table.read("dtu", Field::flag)?.unwrap_or(has_packets),
            _ => {
                table
                    .forbid(&["dtu"], text!("a link without `listen`", "未设置 `listen` 的链路"))?;
                false
            }
        };
        match takes_logins {
            true => table.forbid(
                &["registration", "heartbeat"],
                text!("terminals, which log in", "会自行登录的终端"),
            )?,
            false => table.forbid(
                &["forward_timeout", "read_archive", "max_records_per_hour"],
                text!("a line of meters", "直接连接电表的链路"),
            )?,
        }
        let usual = if takes_logins { Duration::from_secs(10) } else { line.usual_timeout() };
        let timeout = values::timeout(table, usual)?;
        let forward_timeouts = Duration::from_secs(1)..=Duration::from_mins(5);
        let forward_timeout = table.read("forward_timeout", |it| it.duration(forward_timeouts))?;
        let options = Options {
            timeout,
            forward_seconds: forward_timeout.unwrap_or(timeout).as_secs().clamp(1, 300) as u16,
            read_events: table.read("read_events", Field::flag)?.unwrap_or(true),
            read_archive: table.read("read_archive", Field::flag)?.unwrap_or(true),
            max_records_per_hour: table
                .read("max_records_per_hour", |field| field.integer(10..=u32::MAX))?,
        };
        Ok(Self { line, takes_logins, options, servers: Vec::new(), positions: HashMap::new() })
    }

    pub(super) fn read_terminal(&mut self, table: Table<'_>) -> Result<()> {
        if !self.takes_logins {
            return Err(table.require("link")?.refuse(text!(
                "is a line of meters: terminals dial in to a link with `listen`",
                "是直接连接电表的链路：终端须接入设置了 `listen` 的链路"
            )));
        }
        table.only(TERMINAL_KEYS, text!("a dlt698 terminal", " dlt698 终端"))?;
        let server = self.server(table)?;
        if let Some(other) = &server.itself {
            return Err(address_is_taken(table, other)?);
        }
        let device = Device::read(table, server.address.to_string(), &[])?;
        server.itself = Some(Device { is_terminal: true, ..device }.into());
        Ok(())
    }

    pub(super) fn read_device(&mut self, table: Table<'_>) -> Result<()> {
        let takes_logins = self.takes_logins;
        let server = self.server(table)?;
        let mut meter = Meter::read(table, takes_logins.then_some(server.address))?;
        let behind = meter.behind(clock::unix_ms());
        if let Some(other) = server.meters.iter().find(|it| it.behind(clock::unix_ms()) == behind) {
            let id = other.device.id();
            return Err(match takes_logins {
                true => table.field.error(text!(
                    "has the same address and `meter` as {id}; a meter behind a terminal needs its own number as `meter`",
                    "与 {id} 的地址和 `meter` 都相同；终端下的电表须用 `meter` 写明各自的表地址"
                )),
                false => address_is_taken(table, &other.device)?,
            });
        }
        let source = match (behind, takes_logins) {
            (Some(number), _) => format!("{}/{number}", server.address),
            (None, true) => server.address.to_string(),
            (None, false) => format!("{}/{}", meter.device.link, server.address),
        };
        std::sync::Arc::make_mut(&mut meter.device.origin).source = Some(source);
        server.meters.push(meter);
        Ok(())
    }

    fn server(&mut self, table: Table<'_>) -> Result<&mut ServerConfig> {
        let address = table.require("address")?.parse()?;
        let position = *self.positions.entry(address).or_insert_with(|| {
            // Most have one meter, and there may be thousands.
            self.servers.push(ServerConfig {
                address,
                itself: None,
                meters: Vec::with_capacity(1),
            });
            self.servers.len() - 1
        });
        Ok(&mut self.servers[position])
    }
}

fn address_is_taken(
    table: Table<'_>,
    other: &Device,
) -> Result<metergate_core::settings::ConfigError> {
    let id = other.id();
    Ok(table.require("address")?.refuse(text!("is also the address of {id}", "与 {id} 的地址重复")))
}

impl ServerConfig {
    /// The meter at this place among [`ServerConfig::devices`].
    pub(super) fn meter(&self, device: usize) -> Option<&Meter> {
        self.meters.get(device.checked_sub(self.itself.is_some().into())?)
    }

    pub(super) fn devices(&self) -> impl Iterator<Item = &Device> + Clone {
        self.itself.as_deref().into_iter().chain(self.meters.iter().map(|meter| &meter.device))
    }

    /// The meter that the server is itself.
    pub(super) fn own_meter(&self) -> Option<&Meter> {
        self.meters.iter().find(|it| !it.is_behind)
    }

    /// Otherwise it is only a meter.
    pub(super) fn is_a_terminal(&self) -> bool {
        self.itself.is_some() || self.meters.iter().any(|it| it.is_behind)
    }
}

impl Meter {
    /// `caller` is the address of its server, if that dials in.
    fn read(table: Table<'_>, caller: Option<Address>) -> Result<Self> {
        let mut device =
            Device { store: Store::Meter, ..Device::read(table, String::new(), &Series::ALL)? };
        let choices = ITEMS.map(|item| (item, item));
        let listed = table.read("read", |field| {
            field.list()?.into_iter().map(|item| item.choice(&choices)).collect::<Result<Vec<_>>>()
        })?;
        let mut items = Vec::from(ITEMS);
        items.retain(|item| listed.as_deref().unwrap_or(&ITEMS[..2]).contains(item));
        items.shrink_to_fit();
        device.deadbands =
            Deadbands::read(table, [], [].into_iter(), |it| points::meaning(it).is_some())?;
        // The integers have room for far more than a display shows, so a rollover cannot be told.
        device.add_totals(TOTALS.into_iter().map(|name| (name, None)));
        device.read_control(table, &[Control::Relay, Control::Clock])?;
        if !items.contains(&"energy") {
            device.drop_default_history(table)?;
        }
        if let Some(plan) = device.history.iter_mut().find(|plan| plan.series == Series::Curve) {
            read_curves(table, plan)?;
        }
        let is_behind = caller.map_or(Ok(false), |caller| is_behind(table, &device, caller))?;
        if is_behind {
            table.forbid(&["scaling"], text!("a meter behind a terminal", "终端下的电表"))?;
        }
        let scalings = [("standard", Scaling::Standard), ("meter", Scaling::Meter)];
        let closes = [("direct", true), ("allow", false)];
        let usual_interval = Duration::from_mins(if caller.is_some() { 15 } else { 1 });
        Ok(Self {
            device,
            is_behind,
            items,
            interval: table.read("interval", Field::interval)?.unwrap_or(usual_interval),
            scaling: table.read("scaling", |it| it.choice(&scalings))?.unwrap_or(Scaling::Checked),
            closes_directly: table.read("relay_close", |it| it.choice(&closes))?.unwrap_or(true),
            relay_wait: relay::read_wait(table)?,
        })
    }

    /// If it is behind a terminal: the address of the meter that the file has for this time.
    pub(super) fn behind(&self, unix_ms: i64) -> Option<Address> {
        let number = self.device.point.nearest_meter(unix_ms).number.as_ref();
        number.filter(|_| self.is_behind)?.parse().ok()
    }
}

/// A device is the server itself unless its meters all have another number.
fn is_behind(table: Table<'_>, device: &Device, caller: Address) -> Result<bool> {
    let dated = &device.point.billing.meters[..];
    let meters = if dated.is_empty() { std::slice::from_ref(&device.point.meter) } else { dated };
    let numbers =
        Vec::from_iter(meters.iter().map(|it| it.number.as_ref()?.parse::<Address>().ok()));
    if numbers.contains(&Some(caller)) || meters.iter().all(|it| it.number.is_none()) {
        Ok(false)
    } else if numbers.contains(&None) {
        Err(table.field.error(text!(
            "is behind a terminal, which knows a meter only by its address: give that as the number of each of its meters",
            "位于终端之下，而终端只按表地址识别电表：每块表的表号都须写成其表地址"
        )))
    } else {
        Ok(true)
    }
}

fn read_curves(table: Table<'_>, plan: &mut Plan) -> Result<()> {
    let minutes = table.read("curve_interval", |field| {
        let interval = field.interval()?;
        let step = [1, 5, 15, 30, 60]
            .into_iter()
            .find(|it: &u8| Duration::from_mins((*it).into()) == interval);
        step.ok_or_else(|| {
            field.refuse(text!("is not 1m, 5m, 15m, 30m or 1h", "不是 1m、5m、15m、30m 或 1h"))
        })
    })?;
    let point = |field: Field<'_>| {
        Some(field.text()?).filter(|name| objects::of_point(name).is_some()).ok_or_else(|| {
            field.refuse(text!(
                "is not a point such as energy_import or voltage_a",
                "不是 energy_import、voltage_a 这样的点位名"
            ))
        })
    };
    let curves = table.read("curves", |field| {
        match field.list()?.into_iter().map(point).collect::<Result<BTreeSet<_>>>()? {
            names if names.is_empty() => Err(field.error(text!("is empty", "不能为空"))),
            names => Ok(names),
        }
    })?;
    let curves = curves.unwrap_or_else(|| USUAL_CURVES.map(String::from).into());
    plan.step = minutes.unwrap_or(15);
    plan.points = curves.iter().map(|name| format!("{}_{name}", plan.series.name())).collect();
    Ok(())
}
