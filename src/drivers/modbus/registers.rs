//! Some registers, read as every type and in every order.

use metergate_core::protocol::scan::RegisterTable;
use metergate_modbus::{Kind, Order, Point, Register};
use metergate_text::text;
use serde_json::json;

const TYPES: [(&str, Kind); 10] = [
    ("u16", Kind::Unsigned { words: 1 }),
    ("i16", Kind::Signed { words: 1 }),
    ("bcd16", Kind::Bcd { words: 1 }),
    ("u32", Kind::Unsigned { words: 2 }),
    ("i32", Kind::Signed { words: 2 }),
    ("f32", Kind::F32),
    ("bcd32", Kind::Bcd { words: 2 }),
    ("u64", Kind::Unsigned { words: 4 }),
    ("i64", Kind::Signed { words: 4 }),
    ("f64", Kind::F64),
];
const ORDERS: [(&str, Order); 4] =
    [("ABCD", Order::Abcd), ("CDAB", Order::Cdab), ("BADC", Order::Badc), ("DCBA", Order::Dcba)];
/// A float in the wrong order can have hundreds of digits.
const LONGEST_PLAIN: usize = 21;

pub(super) fn table(register: Register, words: &[u16]) -> RegisterTable {
    let value = |kind: Kind, order| {
        Point { order, ..Point::new(register, kind) }.decode(&words[..kind.width().into()])
    };
    let types = TYPES.into_iter().filter(|(_, kind)| usize::from(kind.width()) <= words.len());
    let readings = types.clone().flat_map(|(name, kind)| {
        ORDERS.map(
            |(label, order)| json!({ "type": name, "order": label, "value": value(kind, order) }),
        )
    });
    let readings = Vec::from_iter(readings);
    let json = json!({ "register": register.to_string(), "words": words, "readings": readings })
        .to_string();
    let cell = |kind, order| match value(kind, order).map(|it| it.to_string()) {
        Some(text) if text.len() > LONGEST_PLAIN || text.contains('e') => {
            text.parse::<f64>().map_or(text, |it| format!("{it:.3e}"))
        }
        text => text.unwrap_or_else(|| "-".to_owned()),
    };
    let rows = types.map(|(name, kind)| {
        Vec::from_iter(
            [name.to_owned()].into_iter().chain(ORDERS.map(|(_, order)| cell(kind, order))),
        )
    });
    let header =
        text!("TYPE\t{orders}", "类型\t{orders}", orders = ORDERS.map(|it| it.0).join("\t"));
    let raw = Vec::from_iter(words.iter().map(|word| format!("{word:04X}"))).join(" ");
    RegisterTable { json, caption: format!("{register}: {raw}"), header, rows: rows.collect() }
}
