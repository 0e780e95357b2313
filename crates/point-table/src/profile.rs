//! The profile as TOML. Nothing in it tells how the table was saved.

use std::fmt;

use metergate_modbus::{Kind, Order, Register};
use metergate_telemetry::Number;

use crate::scale::ONE;
use crate::types;

#[derive(Clone, Debug, PartialEq)]
pub struct Point {
    pub name: String,
    pub register: Register,
    pub unit: Option<String>,
    pub(crate) kind: Kind,
    /// The lowest and the highest, if only some count.
    pub(crate) bits: Option<(u8, u8)>,
    pub(crate) order: Order,
    pub(crate) scale: Number,
    pub(crate) scale_register: Option<Register>,
    pub(crate) offset: Option<Number>,
    pub(crate) limits: [Option<Number>; 2],
}

impl Point {
    pub fn order_name(&self) -> &'static str {
        match self.order {
            Order::Abcd => "ABCD",
            Order::Cdab => "CDAB",
            Order::Badc => "BADC",
            Order::Dcba => "DCBA",
        }
    }

    /// The same number in each other order. A single register has none worth trying.
    pub fn in_other_orders(&self) -> impl Iterator<Item = Self> {
        let has_orders = self.kind.is_numeric() && self.kind.width() > 1;
        let orders = [Order::Abcd, Order::Cdab, Order::Badc, Order::Dcba].into_iter();
        let others = orders.filter(move |order| has_orders && *order != self.order);
        others.map(|order| Self { order, ..self.clone() })
    }
}

/// The points are numbered, so that none is converted as those with standard names are.
pub fn trial_profile(points: &[Point]) -> String {
    let numbered = |(at, point): (usize, &Point)| Point {
        name: format!("p{at}"),
        unit: None,
        ..point.clone()
    };
    render(&Vec::from_iter(points.iter().enumerate().map(numbered)))
}

pub(crate) fn render(points: &[Point]) -> String {
    let lines: String = points.iter().map(|point| format!("  {{ {point} }},\n")).collect();
    format!(
        "# Imported from a point table. Registers are wire offsets, counted from 0.\n\
         points = [\n{lines}]\n"
    )
}

impl fmt::Display for Point {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "name = {}, register = \"{}\"", string(&self.name), self.register)?;
        write!(out, ", type = \"{}\"", types::name(self.kind))?;
        match self.kind {
            Kind::Bit(bit) => write!(out, ", bit = {bit}")?,
            Kind::Text { bytes, .. } => write!(out, ", length = {bytes}")?,
            _ => {}
        }
        if let Some((low, high)) = self.bits {
            write!(out, ", bits = \"{low}-{high}\"")?;
        }
        if self.order != Order::Abcd {
            write!(out, ", order = \"{}\"", self.order_name())?;
        }
        if let Some(register) = self.scale_register {
            write!(out, ", scale_register = \"{register}\"")?;
        }
        let (scale, [min, max]) = (Some(self.scale).filter(|it| *it != ONE), self.limits);
        for (key, number) in [("scale", scale), ("offset", self.offset), ("min", min), ("max", max)]
        {
            number.iter().try_for_each(|number| write!(out, ", {key} = {number}"))?;
        }
        self.unit.iter().try_for_each(|unit| write!(out, ", unit = {}", string(unit)))
    }
}

/// For text without control characters. The configuration would expand `${NAME}`, and so put a
/// secret into a point's name.
fn string(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace("${", "$${"))
}
