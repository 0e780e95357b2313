//! One entry of a Modbus device's `points`.

use std::time::Duration;

use metergate_core::settings::field::{Field, Table};
use metergate_core::settings::values::{factor, name, name_or_empty};
use metergate_core::settings::{Band, Result};
use metergate_modbus::{Chars, Kind, NoValue, Order, Point, Register};
use metergate_telemetry::Number;
use metergate_telemetry::units::{self, Conversion};
use metergate_text::{Text, text};

const KEYS: &[&str] = &[
    "name", "register", "type", "order", "scale", "offset", "unit", "writable", "interval", "bit",
    "length", "chars", "no_value", "deadband",
];
const TYPES: &[(&str, Kind)] = &[
    ("bool", Kind::Bool),
    ("bit", Kind::Bit(0)),
    ("u16", Kind::Unsigned { words: 1 }),
    ("i16", Kind::Signed { words: 1 }),
    ("u32", Kind::Unsigned { words: 2 }),
    ("i32", Kind::Signed { words: 2 }),
    ("u64", Kind::Unsigned { words: 4 }),
    ("i64", Kind::Signed { words: 4 }),
    ("f32", Kind::F32),
    ("f64", Kind::F64),
    ("bcd", Kind::Bcd { words: 1 }),
    ("bcd16", Kind::Bcd { words: 1 }),
    ("bcd32", Kind::Bcd { words: 2 }),
    ("bcd64", Kind::Bcd { words: 4 }),
    ("string", Kind::Text { bytes: 0, chars: Chars::Both }),
];

pub(crate) struct NamedPoint {
    pub(crate) name: String,
    pub(crate) point: Point,
    pub(crate) unit: Option<String>,
    pub(crate) writable: bool,
    /// If it differs from the device's.
    pub(crate) interval: Option<Duration>,
    pub(super) deadband: Option<Band>,
    /// If its values are converted to the standard unit. A write is in the file's.
    pub(super) converted: Option<Box<Converted>>,
}

pub(super) struct Converted {
    pub(super) factor: Number,
    pub(super) point: Point,
    pub(super) unit: Option<String>,
}

impl NamedPoint {
    /// The error says why it is left out.
    pub(super) fn convert_to_standard_unit(&mut self) -> std::result::Result<(), Text> {
        match units::conversion(&self.name, self.unit.as_deref()) {
            Conversion::Keep => {}
            Conversion::LeaveOut(reason) => return Err(reason),
            Conversion::Multiply(factor, unit) => {
                let unit = std::mem::replace(
                    &mut self.unit,
                    Some(unit.to_owned()).filter(|it| !it.is_empty()),
                );
                self.converted = Some(Converted { factor, point: self.point.clone(), unit }.into());
                let Point { scale, offset, .. } = &mut self.point;
                *scale = scale.map_or(Some(factor), |it| it.checked_mul(factor));
                *offset = offset.and_then(|it| it.checked_mul(factor));
            }
        }
        Ok(())
    }

    /// As a write has them.
    pub(super) fn own_point_and_unit(&self) -> (&Point, &Option<String>) {
        self.converted.as_ref().map_or((&self.point, &self.unit), |it| (&it.point, &it.unit))
    }

    pub(super) fn read(field: Field<'_>, device_no_value: &[NoValue]) -> Result<Self> {
        let table = field.table(KEYS)?;
        let register = register(table.require("register")?)?;
        let kind = kind(table, register)?;
        if !kind.is_numeric() {
            table.forbid(
                &["scale", "offset"],
                text!("a point that is not a number", "非数值点位"),
            )?;
        }
        let point = Point {
            register,
            kind,
            order: table
                .read("order", |field| order(field, kind, register))?
                .unwrap_or(Order::Abcd),
            scale: table.read("scale", scale)?,
            offset: table.read("offset", factor)?,
            no_value: match table.get("no_value") {
                Some(field) => own_no_value(field, kind)?,
                None if kind.is_numeric() => device_no_value.to_vec(),
                // In a status word, FFFF and 8000 are ordinary states.
                None => Vec::new(),
            },
        };
        if point.end() > 1 << 16 {
            return Err(table.require("register")?.refuse(text!(
                "leaves no room for this type before the table ends",
                "太靠近地址区末尾，放不下此类型"
            )));
        }
        let writable = table.read("writable", Field::flag)?.unwrap_or(false);
        if writable && !register.table.is_writable() {
            return Err(table.require("writable")?.error(text!(
                "only coils and holding registers can be written",
                "只有线圈和保持寄存器可写"
            )));
        }
        Ok(Self {
            name: name(table.require("name")?)?,
            point,
            unit: table.read("unit", name_or_empty)?.filter(|unit| !unit.is_empty()),
            writable,
            interval: table.read("interval", Field::interval)?,
            deadband: table.read("deadband", Band::read)?,
            converted: None,
        })
    }
}

fn register(field: Field<'_>) -> Result<Register> {
    if !field.is_quoted() {
        return Err(field.refuse(text!(
            "needs quotes and a notation, such as \"40001\" or \"holding:0x10\"",
            "须加引号，写成 \"40001\" 或 \"holding:0x10\" 的形式"
        )));
    }
    field.parse()
}

fn kind(table: Table<'_>, register: Register) -> Result<Kind> {
    let stated = table.read("type", |field| field.choice(TYPES))?;
    let kind = match stated {
        None | Some(Kind::Bool | Kind::Bit(_)) if register.table.holds_bits() => Kind::Bool,
        Some(_) if register.table.holds_bits() => {
            return Err(table.require("type")?.refuse(text!(
                "does not fit a coil or a discrete input, which is bool",
                "不适用于线圈或离散输入，其类型为 bool"
            )));
        }
        Some(Kind::Bit(_)) => Kind::Bit(table.require("bit")?.integer(0..=15)?),
        Some(Kind::Text { .. }) => {
            let halves = [("both", Chars::Both), ("high", Chars::High), ("low", Chars::Low)];
            Kind::Text {
                bytes: table.require("length")?.integer(1..=250)?,
                chars: table.read("chars", |field| field.choice(&halves))?.unwrap_or(Chars::Both),
            }
        }
        Some(kind) => kind,
        None => Kind::Unsigned { words: 1 },
    };
    if !matches!(kind, Kind::Bit(_)) {
        table.forbid(
            &["bit"],
            text!(
                "this point; it goes with type = \"bit\" in a register",
                "此点位，仅用于寄存器中 type = \"bit\" 的点位"
            ),
        )?;
    }
    if matches!(kind, Kind::Text { .. }) {
        table.forbid(&["no_value"], text!("a string", "字符串"))?;
    } else {
        table.forbid(
            &["length", "chars"],
            text!(
                "this point; it goes with type = \"string\"",
                "此点位，仅用于 type = \"string\" 的点位"
            ),
        )?;
    }
    Ok(kind)
}

fn order(field: Field<'_>, kind: Kind, register: Register) -> Result<Order> {
    let order: Order = field.parse()?;
    if matches!(kind, Kind::Text { .. }) && order.reverses_words() {
        return Err(field.refuse(text!(
            "does not fit a string: use ABCD for the high byte first, or BADC for the low",
            "不适用于字符串：高字节在前用 ABCD，低字节在前用 BADC"
        )));
    }
    Ok(if register.table.holds_bits() { Order::Abcd } else { order })
}

fn scale(field: Field<'_>) -> Result<Number> {
    let scale = factor(field)?;
    if scale.digits == 0 {
        Err(field.refuse(text!("would make every value 0", "会使所有值都变成 0")))
    } else {
        Ok(scale)
    }
}

/// A list of markers, or a single one.
pub(super) fn no_value(field: Field<'_>) -> Result<Vec<NoValue>> {
    field.list().unwrap_or_else(|_| vec![field]).into_iter().map(Field::parse).collect()
}

fn own_no_value(field: Field<'_>, kind: Kind) -> Result<Vec<NoValue>> {
    let markers = no_value(field)?;
    if markers
        .iter()
        .any(|marker| matches!(marker, NoValue::Bits { words, .. } if *words != kind.width()))
    {
        return Err(field.error(text!(
            "a pattern for this type has {width} hex digits",
            "此类型的位模式应为 {width} 位十六进制数",
            width = 4 * kind.width()
        )));
    }
    Ok(markers)
}
