//! DL/T 376.1 links, their terminals, and the meters behind those.

use crate::drivers::dlt645::Access;
use metergate_dlt376::ArchiveRecord;
use metergate_dlt645::{Address, Edition};
use metergate_telemetry::Control;
use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use metergate_core::settings::field::{Field, Table};
use metergate_core::settings::{Device, Endpoint, Plan, Result, Series, Store, values};
use metergate_dlt376::{
    AddressWidth, CURVE_STEPS, ConfirmStyle, MAX_PN, Password, TerminalAddress,
};
use metergate_text::text;

use super::cjt188_meters;
use crate::drivers::cjt188::{self, MeterConfig};
use crate::drivers::dlt645::Polling;

pub(super) const LINK_KEYS: &[&str] = &[
    "address_bytes",
    "confirm",
    "resends",
    "forward_timeout",
    "read_events",
    "read_archive",
    "max_records_per_hour",
];
pub(super) const DEVICE_KEYS: &[&str] = cjt188::with_meter_keys![
    "pn",
    "read",
    "points",
    "curves",
    "curve_interval",
    "control",
    "password",
    "password_level",
    "operator",
    "relay_close",
    "relay_wait",
    "edition",
    "meter_port",
    "meter_baud",
    "meter_address",
];
pub(super) const TERMINAL_KEYS: &[&str] =
    &["link", "address", "password", "tariff_base", "confirm", "name", "groups", "control"];

const USUAL_CURVES: [&str; 2] = ["active_power", "energy_import"];

pub(crate) struct Dlt376Link {
    /// With `listen`, terminals dial in and each has a connection of its own.
    pub(crate) line: Endpoint,
    pub(crate) options: Dlt376Options,
    pub(crate) terminals: Vec<Dlt376Terminal>,
    confirm: ConfirmStyle,
    positions: HashMap<TerminalAddress, usize>,
}

#[derive(Clone, Copy)]
pub(crate) struct Dlt376Options {
    pub(crate) width: AddressWidth,
    pub(crate) timeout: Duration,
    pub(crate) resends: u8,
    /// How long a terminal is told to wait for a meter.
    pub(crate) forward_seconds: u8,
    pub(crate) read_events: bool,
    pub(crate) read_archive: bool,
    pub(crate) max_records_per_hour: Option<u32>,
}

pub(crate) struct Dlt376Terminal {
    pub(crate) address: TerminalAddress,
    /// The concentrator itself, if `[terminals]` names it.
    pub(crate) itself: Option<Device>,
    pub(crate) meters: Vec<Meter>,
    pub(crate) password: Password,
    /// The byte that stands for tariff 1 in its table of periods.
    pub(crate) tariff_base: u8,
    pub(crate) confirm: ConfirmStyle,
}

pub(crate) struct Meter {
    pub(crate) device: Device,
    pub(crate) pn: u16,
    pub(crate) polling: Polling,
    pub(crate) access: Option<Box<Access>>,
    pub(crate) wiring: Wiring,
    /// If it is a water, heat or gas meter. Of `polling`, only the interval then counts.
    pub(crate) cjt188: Option<Box<MeterConfig>>,
}

/// What the file says of a meter for its terminal's archive.
pub(crate) struct Wiring {
    pub(crate) port: Option<u8>,
    pub(crate) baud: Option<u16>,
    pub(crate) edition: Option<Edition>,
}

impl Meter {
    /// Its present number by the file, if that is an address.
    pub(super) fn number(&self) -> Option<Address> {
        let number =
            self.device.point.nearest_meter(metergate_support::clock::unix_ms()).number.as_ref()?;
        number.parse().ok().filter(|it: &Address| !it.has_wildcard())
    }
}

impl Wiring {
    pub(super) fn read(table: Table<'_>) -> Result<Self> {
        let baud = |field: Field<'_>| {
            Some(field.integer(600..=19_200)?)
                .filter(|it| ArchiveRecord::BAUDS.contains(it))
                .ok_or_else(|| {
                    field.refuse(text!(
                        "is not one of {bauds:?}",
                        "无效，可选值：{bauds:?}",
                        bauds = ArchiveRecord::BAUDS
                    ))
                })
        };
        Ok(Self {
            port: table.read("meter_port", |it| it.integer(1..=31))?,
            baud: table.read("meter_baud", baud)?,
            edition: table.read("edition", |it| {
                it.choice(&[("2007", Edition::Y2007), ("1997", Edition::Y1997)])
            })?,
        })
    }
}

impl Dlt376Link {
    pub(super) fn read(table: Table<'_>) -> Result<Self> {
        table.forbid(
            &["registration", "heartbeat"],
            text!("dlt376, whose terminals log in", " dlt376，其终端会自行登录"),
        )?;
        let line = Endpoint::read(table, 9600)?;
        let timeout = values::timeout(table, Duration::from_secs(10))?;
        let widths = [("2", AddressWidth::Two), ("4", AddressWidth::Four)];
        let forward_timeouts = Duration::from_secs(1)..=Duration::from_secs(127);
        let forward_timeout = table.read("forward_timeout", |it| it.duration(forward_timeouts))?;
        // A terminal's own TCP connection loses nothing.
        let usual_resends = if matches!(line, Endpoint::Dtu(_)) { 0 } else { 2 };
        let options = Dlt376Options {
            width: table.read("address_bytes", |field| field.choice(&widths))?.unwrap_or_default(),
            timeout,
            resends: table.read("resends", |field| field.integer(0..=3))?.unwrap_or(usual_resends),
            forward_seconds: forward_timeout.unwrap_or(timeout).as_secs().clamp(1, 127) as u8,
            read_events: table.read("read_events", Field::flag)?.unwrap_or(true),
            read_archive: table.read("read_archive", Field::flag)?.unwrap_or(true),
            max_records_per_hour: table
                .read("max_records_per_hour", |field| field.integer(10..=u32::MAX))?,
        };
        let confirm = table.read("confirm", confirm_style)?.unwrap_or_default();
        Ok(Self { line, options, terminals: Vec::new(), confirm, positions: HashMap::new() })
    }

    pub(super) fn read_terminal(&mut self, table: Table<'_>) -> Result<()> {
        let terminal = self.terminal(table)?;
        if let Some(other) = &terminal.itself {
            return Err(table.require("address")?.refuse(text!(
                "is also the address of {id}",
                "与 {id} 的地址重复",
                id = other.id()
            )));
        }
        let itself = terminal.itself.insert(Device {
            is_terminal: true,
            ..Device::read(table, terminal.address.to_string(), &[])?
        });
        itself.read_control(table, &[Control::Archive])?;
        terminal.confirm = table.read("confirm", confirm_style)?.unwrap_or(terminal.confirm);
        terminal.password = table.read("password", password)?.unwrap_or_default();
        terminal.tariff_base =
            table.read("tariff_base", |field| field.integer(0..=1))?.unwrap_or(0);
        Ok(())
    }

    pub(super) fn read_device(&mut self, table: Table<'_>) -> Result<()> {
        let terminal = self.terminal(table)?;
        let pn = table.read("pn", |field| field.integer(1..=MAX_PN))?.unwrap_or(1);
        if let Some(other) = terminal.meters.iter().find(|meter| meter.pn == pn) {
            return Err(table.field.error(text!(
                "has the same address and pn as {id}",
                "与 {id} 的地址和 pn 都相同",
                id = other.device.id()
            )));
        }
        let source = format!("{}/{pn}", terminal.address);
        if table.get("meter_type").is_some() {
            terminal.meters.push(cjt188_meters::read(table, source, pn)?);
            return Ok(());
        }
        table.forbid(
            &[cjt188::METER_KEYS, &["meter_address"]].concat(),
            text!("a device without `meter_type`", "未设置 `meter_type` 的设备"),
        )?;
        let mut device = Device::read(table, source, &Series::ALL)?;
        if let Some(plan) = device.history.iter_mut().find(|plan| plan.series == Series::Curve) {
            read_curves(table, plan)?;
        }
        let polling = Polling::read(table, Duration::from_mins(15))?;
        let (access, wiring) = (Access::read(table, &mut device)?, Wiring::read(table)?);
        let device = polling.complete(device, Store::Terminal, table)?;
        let meter = Meter { access, wiring, device, pn, polling, cjt188: None };
        if meter.access.is_some() && meter.number().is_none() {
            return Err(table.require("control")?.error(text!(
                "needs `meter`, with the 12 digits of the meter's address, so that no other meter on this pn is changed",
                "须同时设置 `meter`（电表的 12 位通信地址），以免误操作该测量点上的其他电表"
            )));
        }
        terminal.meters.push(meter);
        Ok(())
    }

    fn terminal(&mut self, table: Table<'_>) -> Result<&mut Dlt376Terminal> {
        let field = table.require("address")?;
        let address: TerminalAddress = field.parse()?;
        if address.number > u16::MAX.into() && self.options.width == AddressWidth::Two {
            return Err(field.refuse(text!(
                "is above 65535, which needs `address_bytes = 4` on its link",
                "的终端号大于 65535，须在其链路上设置 `address_bytes = 4`"
            )));
        }
        let position = *self.positions.entry(address).or_insert_with(|| {
            self.terminals.push(Dlt376Terminal {
                address,
                itself: None,
                // Most have one, and there may be thousands.
                meters: Vec::with_capacity(1),
                password: Password::default(),
                tariff_base: 0,
                confirm: self.confirm,
            });
            self.terminals.len() - 1
        });
        Ok(&mut self.terminals[position])
    }
}

fn read_curves(table: Table<'_>, plan: &mut Plan) -> Result<()> {
    let minutes = table.read("curve_interval", |field| {
        let (interval, steps) = (field.interval()?, CURVE_STEPS.map(|(_, minutes)| minutes));
        let step = steps.into_iter().find(|step| Duration::from_mins((*step).into()) == interval);
        step.ok_or_else(|| {
            field.refuse(text!("is not 1m, 5m, 15m, 30m or 1h", "不是 1m、5m、15m、30m 或 1h"))
        })
    })?;
    let curves = table.read("curves", curves)?.unwrap_or_else(|| USUAL_CURVES.to_vec());
    plan.step = minutes.unwrap_or(15);
    plan.points = curves.iter().map(|name| format!("{}_{name}", plan.series.name())).collect();
    Ok(())
}

fn curves(field: Field<'_>) -> Result<Vec<&'static str>> {
    let all: Vec<_> = metergate_dlt376::curves().map(|(name, _)| (name, name)).collect();
    let listed = field.list()?.into_iter().map(|name| name.choice(&all));
    match listed.collect::<Result<BTreeSet<_>>>()? {
        names if names.is_empty() => Err(field.error(text!("is empty", "不能为空"))),
        names => Ok(names.into_iter().collect()),
    }
}

fn confirm_style(field: Field<'_>) -> Result<ConfirmStyle> {
    field.choice(&[("f3", ConfirmStyle::ByIdentifier), ("f1", ConfirmStyle::All)])
}

fn password(field: Field<'_>) -> Result<Password> {
    let (text, mut password) = (field.text()?, Password::default());
    match password.get_mut(..text.len()) {
        Some(start) => start.copy_from_slice(text.as_bytes()),
        None => hex::decode_to_slice(text, &mut password).map_err(|_| {
            field.error(text!(
                "is neither 32 hex digits nor text of at most 16 bytes",
                "须为 32 位十六进制数，或不超过 16 字节的文本"
            ))
        })?,
    }
    Ok(password)
}

impl Dlt376Terminal {
    /// The meter at this place among [`Dlt376Terminal::devices`].
    pub(crate) fn meter(&self, device: usize) -> Option<&Meter> {
        self.meters.get(device.checked_sub(self.itself.is_some().into())?)
    }

    pub(super) fn cjt188(&self, device: usize) -> Option<&MeterConfig> {
        self.meter(device)?.cjt188.as_deref()
    }

    pub(crate) fn devices(&self) -> impl Iterator<Item = &Device> + Clone {
        self.itself.iter().chain(self.meters.iter().map(|meter| &meter.device))
    }
}
