//! The keys that say how one value is encoded.

use metergate_telemetry::Number;
use metergate_telemetry::encoding::{Bits, Bounds, Coding};
use metergate_telemetry::units::{self, Conversion};
use metergate_text::{Text, text};
use toml::Value;

use super::shape::{self, Decimal};
use super::{Checked, Checker, each, ensure, label, unit, within};
use crate::field::{Field, Kind, Order};
use crate::layout::{Condition, Point};

const TYPES: Text = Text::fixed(
    "`type` must be bool, f32, f64, or one of u, i, sm, bcd and sbcd followed by 8, 16, 24 and so on up to 64, or mod10k32, mod10k48 or mod10k64",
    "`type` 须为 bool、f32、f64，或 u、i、sm、bcd、sbcd 后接位数（8、16、24，直至 64），或 mod10k32、mod10k48、mod10k64",
);

impl Checker<'_> {
    pub(super) fn point(&self, point: &shape::Point) -> Checked<Point> {
        let field = self.field(point.at, point.r#type.as_deref(), point.order)?;
        let field = narrowed(field, point.bits.as_deref())?;
        let mut field = self.scaled(field, &point.scale, &point.offset)?;
        field.bounds =
            Bounds::new(self.decimal("min", &point.min)?, self.decimal("max", &point.max)?)?;
        field.power = point.scale_register.as_ref().map(|it| self.power(it)).transpose()?;
        ensure(
            field.kind != Kind::Bool
                || (field.bounds == Bounds::default() && field.power.is_none()),
            text!(
                "a bool takes no `min`, `max` or `scale_register`",
                "bool 不能设置 `min`、`max` 或 `scale_register`"
            ),
        )?;
        if let Some(markers) = &point.no_value {
            field.no_value = patterns("no_value", markers, &field)?;
        }
        let (name, mut unit, mut left_out) =
            (label("name", &point.name)?, unit(point.unit.as_deref())?, None);
        match units::conversion(&name, unit.as_deref()) {
            Conversion::Keep => {}
            Conversion::LeaveOut(reason) => left_out = Some(reason),
            Conversion::Multiply(factor, standard) => {
                field.scale = field.scale.map_or(Some(factor), |it| it.checked_mul(factor));
                field.offset = field.offset.and_then(|it| it.checked_mul(factor));
                field.bounds = field.bounds.times(factor);
                unit = Some(standard.to_owned()).filter(|it| !it.is_empty());
            }
        }
        Ok(Point { name, unit, field, left_out, when: self.conditions(&point.when)? })
    }

    pub(super) fn conditions(
        &self,
        all: &shape::List<shape::Condition>,
    ) -> Checked<Vec<Condition>> {
        each(all, |it| {
            let field = self.field(it.at, it.r#type.as_deref(), it.order)?;
            let field = narrowed(field, it.bits.as_deref())?;
            let patterns = patterns("is", &it.is, &field)?;
            ensure(!patterns.is_empty(), text!("`is` is empty", "`is` 不能为空"))?;
            Ok(Condition { field, patterns })
        })
    }

    fn power(&self, power: &shape::Power) -> Checked<Box<Field>> {
        let field = self.field(power.at, power.r#type.as_deref().or(Some("i8")), power.order)?;
        ensure(
            matches!(field.kind, Kind::Integer(_)),
            text!("a `scale_register` must be a whole number", "`scale_register` 须为整数类型"),
        )?;
        narrowed(field, power.bits.as_deref()).map(Box::new)
    }

    pub(super) fn field(
        &self,
        at: u16,
        name: Option<&str>,
        order: Option<Order>,
    ) -> Checked<Field> {
        let (kind, bit_count) = kind(name.unwrap_or("u8")).ok_or(TYPES)?;
        let (size, order) = (bit_count as usize / 8, order.unwrap_or(self.order));
        let has_words = size == 1 || size.is_multiple_of(2);
        ensure(
            has_words || matches!(order, Order::Big | Order::Little),
            text!(
                "with an odd number of bytes, `order` must be big or little",
                "字节数为奇数时，`order` 须为 big 或 little"
            ),
        )?;
        Ok(Field {
            at: at.into(),
            size,
            kind,
            order,
            own_bits: Bits::all(bit_count),
            scale: None,
            power: None,
            offset: None,
            bounds: Bounds::default(),
            no_value: Vec::new(),
        })
    }

    pub(super) fn scaled(
        &self,
        field: Field,
        scale: &Option<Decimal>,
        offset: &Option<Decimal>,
    ) -> Checked<Field> {
        let (scale, offset) = (self.decimal("scale", scale)?, self.decimal("offset", offset)?);
        ensure(
            scale.is_none_or(|it| it.digits != 0),
            text!("`scale` would make every value 0", "`scale` 会使所有值都变成 0"),
        )?;
        let is_number = field.kind != Kind::Bool;
        ensure(
            is_number || scale.or(offset).is_none(),
            text!("a bool takes no `scale` or `offset`", "bool 不能设置 `scale` 或 `offset`"),
        )?;
        Ok(Field { scale, offset, ..field })
    }

    /// Small enough that its product with any field is exact.
    pub(super) fn decimal(&self, key: &str, written: &Option<Decimal>) -> Checked<Option<Number>> {
        let check = |written: &Decimal| {
            let text = self.text.get(written.span()).unwrap_or_default();
            let number = text.trim_matches(['"', '\'']).replace('_', "").parse::<Number>().ok();
            let is_modest = |it: &Number| {
                it.digits.unsigned_abs() < 10u128.pow(18) && (-18..=18).contains(&it.exponent)
            };
            let fault = || {
                text!(
                    "`{key}` must be a decimal number of at most 18 digits",
                    "`{key}` 须为不超过 18 位的十进制数"
                )
                .into()
            };
            within(written, |_| number.filter(is_modest).ok_or_else(fault))
        };
        written.as_ref().map(check).transpose()
    }
}

/// With its width in bits.
fn kind(name: &str) -> Option<(Kind, u32)> {
    if name == "bool" {
        return Some((Kind::Bool, 8));
    }
    let (family, width) =
        name.split_at(name.trim_end_matches(|it: char| it.is_ascii_digit()).len());
    let width = width.parse().ok().filter(|it| (8..=64).contains(it) && it % 8 == 0)?;
    let kind = match family {
        "u" => Kind::Integer(Coding::Unsigned),
        "i" => Kind::Integer(Coding::Signed),
        "sm" | "s" => Kind::Integer(Coding::SignMagnitude),
        "bcd" => Kind::Integer(Coding::Bcd),
        "sbcd" => Kind::Integer(Coding::SignedBcd),
        "mod10k" if matches!(width, 32 | 48 | 64) => Kind::Integer(Coding::Mod10k),
        "f" if matches!(width, 32 | 64) => Kind::Float,
        _ => return None,
    };
    Some((kind, width))
}

fn narrowed(field: Field, bits: Option<&str>) -> Checked<Field> {
    let Some(text) = bits else { return Ok(field) };
    ensure(field.kind != Kind::Float, text!("a float takes no `bits`", "浮点数不能设置 `bits`"))?;
    ensure(
        field.kind != Kind::Integer(Coding::Mod10k),
        text!("a mod10k type takes no `bits`", "mod10k 类型不能设置 `bits`"),
    )?;
    let own_bits = Bits::parse(text, field.own_bits.count);
    Ok(Field {
        own_bits: own_bits.map_err(|why| text!("`bits` {why}", "`bits` 的值{why}"))?,
        ..field
    })
}

/// From one marker or a list: numbers before scaling, and quoted bit patterns.
fn patterns(key: &str, markers: &Value, field: &Field) -> Checked<Vec<u64>> {
    let pattern = |marker: &Value| match marker {
        Value::Integer(number) => field.pattern((*number).into()),
        Value::String(text) => {
            let bits = u64::from_str_radix(text.strip_prefix("0x")?, 16).ok();
            bits.filter(|bits| *bits <= field.own_bits.mask())
        }
        _ => None,
    };
    let markers = markers.as_array().map_or(std::slice::from_ref(markers), |list| list);
    markers.iter().map(pattern).collect::<Option<_>>().ok_or_else(|| {
        let most = field.own_bits.mask();
        text!(
            "`{key}` takes whole numbers that the type holds, or patterns up to \"{most:#X}\"",
            "`{key}` 须为此类型范围内的整数，或不超过 \"{most:#X}\" 的位模式"
        )
        .into()
    })
}
