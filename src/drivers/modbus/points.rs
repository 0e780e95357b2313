//! One entry of a Modbus device's `points`.

use std::collections::BTreeSet;
use std::time::Duration;

use metergate_core::settings::field::{Field, Table};
use metergate_core::settings::values::{factor, name, name_or_empty};
use metergate_core::settings::{Band, Result};
use metergate_modbus::{Chars, Kind, NoValue, Order, Point, REGISTER_BYTES, Register};
use metergate_telemetry::Number;
use metergate_telemetry::encoding::{Bits, Bounds};
use metergate_telemetry::units::{self, Conversion};
use metergate_text::{Text, text};

use super::editions::OtherEdition;

const KEYS: &[&str] = &[
    "name",
    "register",
    "type",
    "order",
    "scale",
    "offset",
    "unit",
    "writable",
    "interval",
    "bit",
    "length",
    "chars",
    "no_value",
    "deadband",
    "registers",
    "bits",
    "scale_register",
    "min",
    "max",
    "other_edition",
];
const TYPES: &[(&str, Kind)] = &[
    ("bool", Kind::Bool),
    ("bit", Kind::Bit(0)),
    ("u16", Kind::Unsigned { words: 1 }),
    ("i16", Kind::Signed { words: 1 }),
    ("u32", Kind::Unsigned { words: 2 }),
    ("i32", Kind::Signed { words: 2 }),
    ("u48", Kind::Unsigned { words: 3 }),
    ("i48", Kind::Signed { words: 3 }),
    ("u64", Kind::Unsigned { words: 4 }),
    ("i64", Kind::Signed { words: 4 }),
    ("sm16", Kind::SignMagnitude { words: 1 }),
    ("sm32", Kind::SignMagnitude { words: 2 }),
    ("sm64", Kind::SignMagnitude { words: 4 }),
    ("mod10k32", Kind::Mod10k { words: 2 }),
    ("mod10k48", Kind::Mod10k { words: 3 }),
    ("mod10k64", Kind::Mod10k { words: 4 }),
    ("f32", Kind::F32),
    ("f64", Kind::F64),
    ("bcd", Kind::Bcd { words: 1 }),
    ("bcd16", Kind::Bcd { words: 1 }),
    ("bcd32", Kind::Bcd { words: 2 }),
    ("bcd64", Kind::Bcd { words: 4 }),
    ("string", Kind::Text { bytes: 0, chars: Chars::Both }),
];

#[derive(PartialEq)]
pub(crate) struct NamedPoint {
    pub(crate) name: String,
    pub(crate) point: Point,
    pub(crate) unit: Option<String>,
    pub(crate) writable: bool,
    /// If it differs from the device's.
    pub(crate) interval: Option<Duration>,
    pub(super) other_edition: Option<Box<OtherEdition>>,
    pub(super) deadband: Option<Band>,
    /// If its values are converted to the standard unit. A write is in the file's.
    pub(super) converted: Option<Box<Converted>>,
}

#[derive(PartialEq)]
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
                let Point { scale, offset, bounds, .. } = &mut self.point;
                *bounds = bounds.times(factor);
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
        let (register, places) = location(table)?;
        let kind = kind(table, register, &places)?;
        let bits = table.read("bits", |field| bits(field, kind, register))?;
        if !kind.is_numeric() {
            table.forbid(
                &["scale", "offset", "scale_register", "min", "max", "registers"],
                text!("a point that is not a number", "非数值点位"),
            )?;
        }
        let point = Point {
            order: table
                .read("order", |field| order(field, kind, register, &places))?
                .unwrap_or(Order::Abcd),
            register,
            register_bytes: REGISTER_BYTES,
            places,
            kind,
            bits,
            scale_register: table.read("scale_register", word_register)?,
            bounds: Bounds::new(table.read("min", factor)?, table.read("max", factor)?)
                .map_err(|why| field.error(why))?,
            scale: table.read("scale", scale)?,
            offset: table.read("offset", factor)?,
            no_value: match table.get("no_value") {
                Some(field) => own_no_value(field, kind, bits)?,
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
        if point.scale_register.is_some_and(|it| point.has_word_at(it)) {
            return Err(table
                .require("scale_register")?
                .refuse(text!("is part of the value itself", "是该值本身所在的寄存器")));
        }
        let writable = table.read("writable", Field::flag)?.unwrap_or(false);
        if writable && !register.table.is_writable() {
            return Err(table.require("writable")?.error(text!(
                "only coils and holding registers can be written",
                "只有线圈和保持寄存器可写"
            )));
        }
        if writable && !point.can_be_written() {
            return Err(table.require("writable")?.error(text!(
                "a point with `registers`, a `scale_register`, or `bits` of several registers cannot be written",
                "带 `registers`、`scale_register` 或跨多个寄存器的 `bits` 的点位不可写"
            )));
        }
        Ok(Self {
            name: name(table.require("name")?)?,
            other_edition: table.read("other_edition", |field| other_edition(field, &point))?,
            point,
            unit: table.read("unit", name_or_empty)?.filter(|unit| !unit.is_empty()),
            writable,
            interval: table.read("interval", Field::interval)?,
            deadband: table.read("deadband", Band::read)?,
            converted: None,
        })
    }
}

pub(super) fn register(field: Field<'_>) -> Result<Register> {
    if !field.is_quoted() {
        return Err(field.refuse(text!(
            "needs quotes and a notation, such as \"40001\" or \"holding:0x10\"",
            "须加引号，写成 \"40001\" 或 \"holding:0x10\" 的形式"
        )));
    }
    field.parse()
}

fn other_edition(field: Field<'_>, own: &Point) -> Result<Box<OtherEdition>> {
    let table = field.table(&["register", "profile"])?;
    let point = Point { register: word_register(table.require("register")?)?, ..own.clone() };
    Ok(OtherEdition { profile: name(table.require("profile")?)?, point }.into())
}

pub(super) fn word_register(field: Field<'_>) -> Result<Register> {
    Some(register(field)?).filter(|it| !it.table.holds_bits()).ok_or_else(|| {
        field.refuse(text!("is not an input or a holding register", "不是输入寄存器或保持寄存器"))
    })
}

/// The lowest register, and the places of the words that `registers` lists.
fn location(table: Table<'_>) -> Result<(Register, Vec<u16>)> {
    let Some(field) = table.get("registers") else {
        return Ok((register(table.require("register")?)?, Vec::new()));
    };
    table.forbid(&["register"], text!("a point with `registers`", "已设置 `registers` 的点位"))?;
    let words = field.list()?.into_iter().map(word_register).collect::<Result<Vec<_>>>()?;
    let distinct = BTreeSet::from_iter(&words);
    match (distinct.first(), distinct.last()) {
        (Some(&&first), Some(last))
            if (2..=4).contains(&words.len())
                && distinct.len() == words.len()
                && first.table == last.table =>
        {
            Ok((first, words.iter().map(|word| word.offset - first.offset).collect()))
        }
        _ => Err(field.error(text!(
            "needs 2 to 4 different registers of one table, the high word first",
            "须为同一地址区内 2 到 4 个不同的寄存器，高位字在前"
        ))),
    }
}

fn bits(field: Field<'_>, kind: Kind, register: Register) -> Result<Bits> {
    let is_binary = kind.coding().is_some() && !matches!(kind, Kind::Mod10k { .. });
    if register.table.holds_bits() || !(is_binary || kind == Kind::Bool) {
        return Err(field.error(text!(
            "goes with a register's `type` such as u16, i32, sm16, bcd16 or bool",
            "仅用于寄存器中 u16、i32、sm16、bcd16、bool 等类型的点位"
        )));
    }
    Bits::parse(&field.text()?, 16 * u32::from(kind.width())).map_err(|why| field.refuse(why))
}

fn kind(table: Table<'_>, register: Register, places: &[u16]) -> Result<Kind> {
    let listed = places.len() as u16;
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
        Some(kind) if listed > 0 && listed != kind.width() => {
            return Err(table.require("type")?.refuse(text!(
                "takes {width} registers, and `registers` lists {listed}",
                "占 {width} 个寄存器，而 `registers` 列出了 {listed} 个",
                width = kind.width()
            )));
        }
        Some(kind) => kind,
        None => Kind::Unsigned { words: listed.max(1) },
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

fn order(field: Field<'_>, kind: Kind, register: Register, places: &[u16]) -> Result<Order> {
    let order: Order = field.parse()?;
    if !places.is_empty() && order.reverses_words() {
        return Err(field.refuse(text!(
            "does not fit `registers`, which lists the high word first: use ABCD or BADC",
            "不适用于 `registers`（其中已按高位字在前排列）：请用 ABCD 或 BADC"
        )));
    }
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

fn own_no_value(field: Field<'_>, kind: Kind, bits: Option<Bits>) -> Result<Vec<NoValue>> {
    let marker = |field: Field<'_>| {
        let text = field.text()?;
        let pattern = text.strip_prefix("0x").and_then(|hex| u64::from_str_radix(hex, 16).ok());
        let part = pattern.filter(|pattern| bits.is_some_and(|bits| *pattern <= bits.mask()));
        part.map_or_else(|| field.parse(), |part| Ok(NoValue::Part(part)))
    };
    let fields = field.list().unwrap_or_else(|_| vec![field]);
    let markers = fields.into_iter().map(marker).collect::<Result<Vec<_>>>()?;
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
