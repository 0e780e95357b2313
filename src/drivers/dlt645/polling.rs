//! What is polled of a DL/T 645 meter, whether on its own bus or behind a concentrator.

use std::time::Duration;

use metergate_core::protocol::PointRow;
use metergate_core::settings::field::{Field, Table};
use metergate_core::settings::{Deadbands, Device, Result, Store, values};
use metergate_dlt645::bcd::Bcd;
use metergate_dlt645::{DataId, Format, Layout};
use metergate_telemetry::Number;
use metergate_telemetry::units::{self, Conversion};
use metergate_text::{Text, text};

const ITEMS: [&str; 11] = [
    "energy",
    "instant",
    "frequency",
    "demand",
    "ratio",
    "tariff",
    "prepaid",
    "clock",
    "status",
    "version",
    "relay",
];
const POINT_KEYS: &[&str] = &["name", "identifier", "format", "length", "signed", "unit"];
const ENERGIES: [&str; 4] =
    ["energy_import", "energy_export", "reactive_energy_import", "reactive_energy_export"];
/// Both standards give an energy six digits before the point.
const ENERGY_WRAPS_AT: Number = Number::integer(1_000_000);
const MAX_POINTS: usize = 256;
const MAX_VALUE_BYTES: usize = 200;

pub(crate) struct Polling {
    pub(crate) interval: Duration,
    pub(crate) items: Vec<&'static str>,
    pub(crate) points: Vec<CustomPoint>,
    /// Why each other point of the file is not read.
    left_out: Vec<Text>,
}

/// Any identifier, under a name of the user's.
pub(crate) struct CustomPoint {
    pub(crate) name: String,
    pub(crate) id: DataId,
    pub(crate) layout: Layout,
    pub(crate) unit: Option<String>,
    /// To the standard unit.
    pub(super) factor: Option<Number>,
}

impl Polling {
    pub(crate) fn read(table: Table<'_>, usual_interval: Duration) -> Result<Self> {
        let listed = table.read("read", |field| {
            let choices = ITEMS.map(|item| (item, item));
            field.list()?.into_iter().map(|item| item.choice(&choices)).collect::<Result<Vec<_>>>()
        })?;
        let listed = listed.unwrap_or_else(|| ITEMS[..2].to_vec());
        let mut points: Vec<CustomPoint> = Vec::new();
        for field in table.list("points")? {
            let point = CustomPoint::read(field.table(POINT_KEYS)?)?;
            if points.len() == MAX_POINTS {
                return Err(field.error(text!("more than {MAX_POINTS}", "数量超过 {MAX_POINTS}")));
            }
            if points.iter().any(|other| other.name == point.name) {
                return Err(field.error(text!(
                    "there are two points named `{name}`",
                    "有两个点位都叫 `{name}`",
                    name = point.name
                )));
            }
            points.push(point);
        }
        let mut left_out = Vec::new();
        points.retain_mut(|point| match units::conversion(&point.name, point.unit.as_deref()) {
            Conversion::Keep => true,
            Conversion::Multiply(factor, unit) => {
                (point.factor, point.unit) =
                    (Some(factor), Some(unit.to_owned()).filter(|it| !it.is_empty()));
                true
            }
            Conversion::LeaveOut(reason) => {
                left_out.push(reason);
                false
            }
        });
        Ok(Self {
            left_out,
            interval: table.read("interval", Field::interval)?.unwrap_or(usual_interval),
            items: ITEMS.into_iter().filter(|item| listed.contains(item)).collect(),
            points,
        })
    }

    /// For a meter that gives the standard points, and these.
    pub(crate) fn complete(
        &self,
        mut device: Device,
        store: Store,
        table: Table<'_>,
    ) -> Result<Device> {
        let names = self.points.iter().map(|point| point.name.as_str());
        let is_known = |name: &str| metergate_telemetry::points::meaning(name).is_some();
        device.deadbands = Deadbands::read(table, [], names.clone(), is_known)?;
        for point in &self.points {
            point.factor.inspect(|factor| device.deadbands.convert(&point.name, *factor));
        }
        let standard = ENERGIES.into_iter().filter(|it| self.point(it).is_none());
        let standard = standard.map(|name| (name, Some(ENERGY_WRAPS_AT)));
        device.add_totals(standard.chain(names.map(|name| (name, None))));
        if !self.items.contains(&"energy") {
            device.drop_default_history(table)?;
        }
        Ok(Device { store, left_out: self.left_out.clone(), ..device })
    }

    pub(crate) fn rows<'a>(&'a self, device: &'a Device) -> impl Iterator<Item = PointRow<'a>> {
        self.points.iter().map(move |it| PointRow {
            device,
            name: &it.name,
            address: it.id.to_string(),
            unit: it.unit.as_deref(),
            is_writable: false,
        })
    }

    /// The items, then the points.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        let items = self.items.iter().copied().filter(|item| self.point(item).is_none());
        items.chain(self.points.iter().map(|point| point.name.as_str()))
    }

    /// Whether they are polled or not.
    pub(crate) fn all_names(&self) -> Vec<String> {
        let items = ITEMS.into_iter().filter(|item| self.point(item).is_none()).map(String::from);
        items.chain(self.points.iter().map(|point| point.name.clone())).collect()
    }

    pub(crate) fn point(&self, name: &str) -> Option<&CustomPoint> {
        self.points.iter().find(|point| point.name == name)
    }
}

impl CustomPoint {
    fn read(table: Table<'_>) -> Result<Self> {
        let (name, identifier) =
            (values::name(table.require("name")?)?, table.require("identifier")?);
        let id = identifier.parse()?;
        let format = match table.get("format") {
            Some(field) => format(field, table)?,
            None => {
                table.forbid(
                    &["length", "signed"],
                    text!("a point without `format`", "未设置 `format` 的点位"),
                )?;
                let known = Layout::of(id).filter(|layout| layout.names().len() == 1);
                let unknown = || {
                    identifier.refuse(text!(
                        "is not a single item that is known: give its `format`",
                        "不是已知的单个数据项，请设置其 `format`"
                    ))
                };
                known.ok_or_else(unknown)?.format
            }
        };
        let unit = table.read("unit", values::name_or_empty)?.filter(|unit| !unit.is_empty());
        Ok(Self { layout: Layout::single(name.clone(), format), name, id, unit, factor: None })
    }
}

fn format(field: Field<'_>, table: Table<'_>) -> Result<Format> {
    if let Some(number) = Bcd::from_picture(&field.text()?) {
        table.forbid(
            &["length"],
            text!("a number, whose `format` gives its length", "数值点位，其长度由 `format` 决定"),
        )?;
        let is_signed = table.read("signed", Field::flag)?.unwrap_or(false);
        return Ok(Format::Number(if is_signed { number.signed() } else { number }));
    }
    type OfLength = fn(usize) -> Format;
    let kinds: [(&str, OfLength); 3] =
        [("hex", Format::Hex), ("ascii", Format::Ascii), ("digits", Format::Digits)];
    let kind = field.choice(&kinds).map_err(|_| {
        field.refuse(text!(
            "is not hex, ascii, digits, or an even number of digits such as \"XXX.X\"",
            "不是 hex、ascii、digits，也不是 \"XXX.X\" 这样位数为偶数的格式"
        ))
    })?;
    table.forbid(&["signed"], text!("a point that is not a number", "非数值点位"))?;
    Ok(kind(table.require("length")?.integer(1..=MAX_VALUE_BYTES)?))
}
