//! CJ/T 188 links, and the keys of a meter, whether on such a link or behind a concentrator.

use std::time::Duration;

use metergate_cjt188::{
    Address, ByteOrder, Dialect, ENERGY_UNITS, Energies, Station, VOLUME_UNITS,
};
use metergate_core::settings::field::{Field, Table};
use metergate_core::settings::{Deadbands, Device, Endpoint, Result, Series, Store, values};
use metergate_telemetry::{Control, Number};
use metergate_text::text;

use super::{MeterState, Numbering};

/// These keys, and those of [`MeterConfig`].
macro_rules! with_meter_keys {
    ($($key:literal),* $(,)?) => {
        &[
            $($key,)*
            "meter_type",
            "type_code",
            "identifier_order",
            "wake_up_bytes",
            "unit_first",
            "first_field",
            "flow_decimals",
            "energy_unit",
            "volume_unit",
            "has_valve",
            "settlement_day",
        ]
    };
}
pub(in crate::drivers) use with_meter_keys;

pub(in crate::drivers) const METER_KEYS: &[&str] = with_meter_keys![];
pub(super) const DEVICE_KEYS: &[&str] = with_meter_keys!["control", "valve_wait"];

/// Many meters run on a battery that is meant to last for years.
const USUAL_INTERVAL: Duration = Duration::from_hours(1);
const USUAL_VALVE_WAIT: Duration = Duration::from_secs(20);
pub(super) const USUAL_WAKE_UP_BYTES: u8 = 4;
const MAX_WAKE_UP_BYTES: u8 = 32;
/// In m³ or kWh, a register has six digits before the point.
const WRAPS_AT: Number = Number::integer(1_000_000);

pub(crate) struct Cjt188Link {
    pub(super) line: Endpoint,
    pub(super) timeout: Duration,
    pub(super) meters: Vec<Cjt188Meter>,
    /// Of the devices that name none, such as those from a ledger.
    usual_type: MeterType,
}

pub(super) struct Cjt188Meter {
    pub(super) device: Device,
    pub(super) config: MeterConfig,
}

/// With the type code that it is usually called by.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum MeterType {
    #[default]
    Water = 0x10,
    Heat = 0x20,
    Cooling = 0x21,
    Gas = 0x30,
}

pub(crate) struct MeterConfig {
    pub(crate) interval: Duration,
    /// With the order to try first.
    pub(crate) station: Station,
    has_fixed_order: bool,
    pub(super) meter_type: MeterType,
    pub(super) dialect: Dialect,
    pub(super) has_valve: bool,
    pub(super) valve_wait: Duration,
}

impl Cjt188Link {
    pub(super) fn read(table: Table<'_>) -> Result<Self> {
        let line = Endpoint::read(table, 2400)?;
        let timeout = values::timeout(table, line.usual_timeout())?;
        let usual_type = table.read("meter_type", MeterType::read)?.unwrap_or_default();
        Ok(Self { line, timeout, meters: Vec::new(), usual_type })
    }

    pub(super) fn read_device(&mut self, table: Table<'_>) -> Result<()> {
        let field = table.require("address")?;
        let address: Address = field.parse()?;
        if let Some(other) = self.meter_at(address) {
            let id = other.device.id();
            return Err(field.refuse(text!("is also the address of {id}", "与 {id} 的地址重复")));
        }
        let source = format!("{}/{address}", table.require("link")?.text()?);
        let (device, config) = MeterConfig::read(table, source, address, self.usual_type)?;
        self.meters.push(Cjt188Meter { device, config });
        Ok(())
    }

    pub(super) fn meter_at(&self, address: Address) -> Option<&Cjt188Meter> {
        self.meters.iter().find(|it| it.config.station.address == address)
    }
}

impl MeterType {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Water => "water",
            Self::Heat => "heat",
            Self::Cooling => "cooling",
            Self::Gas => "gas",
        }
    }

    pub(super) fn counts_energy(self) -> bool {
        matches!(self, Self::Heat | Self::Cooling)
    }

    fn likeliest_order(self) -> ByteOrder {
        if self == Self::Water { ByteOrder::HighFirst } else { ByteOrder::LowFirst }
    }

    fn read(field: Field<'_>) -> Result<Self> {
        field.choice(&[Self::Water, Self::Heat, Self::Cooling, Self::Gas].map(|it| (it.name(), it)))
    }
}

impl MeterConfig {
    pub(crate) fn read(
        table: Table<'_>,
        source: String,
        address: Address,
        usual_type: MeterType,
    ) -> Result<(Device, Self)> {
        let mut device = Device::read(table, source, &[Series::DayEnd, Series::MonthEnd])?;
        device.read_control(table, &[Control::Valve])?;
        let meter_type = table.read("meter_type", MeterType::read)?.unwrap_or(usual_type);
        let orders = ByteOrder::ALL.map(|it| (it.name(), it));
        let order = table.read("identifier_order", |it| it.choice(&orders))?;
        let station = Station {
            type_code: table
                .read("type_code", |it| it.integer(0..=u8::MAX))?
                .unwrap_or(meter_type as u8),
            address,
            order: order.unwrap_or(meter_type.likeliest_order()),
            wake_up_bytes: table
                .read("wake_up_bytes", |it| it.integer(0..=MAX_WAKE_UP_BYTES))?
                .unwrap_or(USUAL_WAKE_UP_BYTES),
        };
        let waits = Duration::from_secs(1)..=Duration::from_mins(2);
        let config = Self {
            interval: table.read("interval", Field::interval)?.unwrap_or(USUAL_INTERVAL),
            station,
            has_fixed_order: order.is_some(),
            meter_type,
            dialect: dialect(table, meter_type)?,
            has_valve: table.read("has_valve", Field::flag)? == Some(true)
                || !device.control.is_empty(),
            valve_wait: table
                .read("valve_wait", |it| it.duration(waits))?
                .unwrap_or(USUAL_VALVE_WAIT),
        };
        device.deadbands = Deadbands::read(table, [], config.points().into_iter(), |_| false)?;
        device.add_totals(config.points().into_iter().map(|name| (name, Some(WRAPS_AT))));
        config.plan_history(table, &mut device)?;
        Ok((device, config))
    }

    fn plan_history(&self, table: Table<'_>, device: &mut Device) -> Result<()> {
        for plan in &mut device.history {
            plan.points = vec![format!("{}_{}", plan.series.name(), self.main_total())];
        }
        let day = table.read("settlement_day", |it| it.integer(1..=31u8))?;
        if device.history.iter().all(|plan| plan.series != Series::MonthEnd) {
            return Ok(());
        }
        // A stored month carries no date, and no name either.
        if day != Some(1) || self.dialect.energies == Energies::CoolingThenHeat {
            return Err(table.require("history")?.error(text!(
                "month_end is only for a meter that settles at 00:00 on the 1st, and does not count both heat and cooling: check that, and set `settlement_day = 1`",
                "month_end 只适用于每月 1 日零点结算、且不同时计量冷量和热量的表：请核实后设置 `settlement_day = 1`"
            )));
        }
        device.store = Store::Meter;
        Ok(())
    }

    pub(super) fn is_gas(&self) -> bool {
        self.meter_type == MeterType::Gas
    }

    /// The likeliest first.
    pub(super) fn orders(&self) -> Vec<ByteOrder> {
        let first = self.station.order;
        [first].into_iter().chain((!self.has_fixed_order).then_some(first.other())).collect()
    }

    pub(crate) fn new_state(&self) -> MeterState {
        MeterState::new(self.station, self.has_fixed_order, Numbering::anywhere())
    }
}

fn dialect(table: Table<'_>, meter_type: MeterType) -> Result<Dialect> {
    if !meter_type.counts_energy() {
        table.forbid(
            &["first_field", "flow_decimals", "energy_unit"],
            text!(
                "a meter whose `meter_type` is not heat or cooling",
                " `meter_type` 不是 heat 或 cooling 的表"
            ),
        )?;
    }
    let is_cooling_first =
        table.read("first_field", |it| it.choice(&[("settlement", false), ("cooling", true)]))?;
    let energies = match (is_cooling_first, meter_type) {
        (Some(true), _) => Energies::CoolingThenHeat,
        (Some(false), MeterType::Cooling) => Energies::Cooling,
        (None, MeterType::Cooling) => {
            return Err(table.field.error(text!(
                "a cooling meter needs `first_field`: \"cooling\" if the first energy in its reply is the one on its display, and \"settlement\" if the second is",
                "冷量表须设置 `first_field`：若应答中的第一个能量值与表显冷量一致，写 \"cooling\"；若是第二个，写 \"settlement\""
            )));
        }
        _ => Energies::Heat,
    };
    Ok(Dialect {
        unit_first: table.read("unit_first", Field::flag)?.unwrap_or(false),
        energies,
        flow_decimals: table
            .read("flow_decimals", |it| it.integer(0..=6))?
            .unwrap_or(Dialect::default().flow_decimals),
        energy_unit: table.read("energy_unit", |it| it.choice(&ENERGY_UNITS))?,
        volume_unit: table.read("volume_unit", |it| it.choice(&VOLUME_UNITS))?,
    })
}
