//! The profile as TOML. Nothing in it tells how the table was saved.

use std::fmt;

use metergate_modbus::{Kind, Order, Register};
use metergate_telemetry::Number;

use crate::notation;
use crate::scale::ONE;

pub(crate) struct Point {
    pub(crate) name: String,
    pub(crate) register: Register,
    pub(crate) kind: Kind,
    pub(crate) order: Order,
    pub(crate) scale: Number,
    pub(crate) offset: Option<Number>,
    pub(crate) unit: Option<String>,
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
        write!(out, ", type = \"{}\"", notation::kind_name(self.kind))?;
        match self.kind {
            Kind::Bit(bit) => write!(out, ", bit = {bit}")?,
            Kind::Text { bytes, .. } => write!(out, ", length = {bytes}")?,
            _ => {}
        }
        match self.order {
            Order::Abcd => {}
            Order::Cdab => write!(out, ", order = \"CDAB\"")?,
            Order::Badc => write!(out, ", order = \"BADC\"")?,
            Order::Dcba => write!(out, ", order = \"DCBA\"")?,
        }
        if self.scale != ONE {
            write!(out, ", scale = {}", self.scale)?;
        }
        if let Some(offset) = self.offset {
            write!(out, ", offset = {offset}")?;
        }
        self.unit.iter().try_for_each(|unit| write!(out, ", unit = {}", string(unit)))
    }
}

/// For text without control characters. The configuration would expand `${NAME}`, and so put a
/// secret into a point's name.
fn string(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace("${", "$${"))
}
