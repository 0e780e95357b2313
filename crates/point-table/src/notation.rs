//! The ways in which vendors write byte orders, function codes and access rights.
//! An error is phrased to follow the quoted cell.

use metergate_modbus::{Order, Table};
use metergate_sheet::{folded, keyword, position_in};
use metergate_text::{Text, text};

/// In the order of the functions that read them, 01 to 04.
const TABLES: &[(Table, &str)] = &[
    (Table::Coil, "coil coils coilstatus 0x 线圈"),
    (Table::Discrete, "discrete discreteinput discreteinputs inputstatus 1x 离散输入 离散量输入"),
    (Table::Holding, "holding holdingregister holdingregisters hr 4x 保持 保持寄存器"),
    (Table::Input, "input inputregister inputregisters ir 3x 输入寄存器"),
];
/// These name a table wherever they stand in a text.
const TABLE_PHRASES: &[(Table, &[&str])] = &[
    (Table::Coil, &["coils", "coilstatus", "outputcoil", "modbuscoil", "线圈状态"]),
    (Table::Discrete, &["discreteinput", "inputstatus", "离散输入", "离散量输入"]),
    (Table::Holding, &["holdingreg", "保持寄存器"]),
    (Table::Input, &["inputreg", "输入寄存器"]),
];
/// "Little-endian" is not here: it is CDAB to some vendors and DCBA to others.
const ORDERS: &[(Order, &str)] = &[
    (Order::Abcd, "be big bigendian 大端 大端序 大端模式 highwordfirst mswfirst 高字在前"),
    (Order::Cdab, "sw ws wordswap wordswapped wordsswapped lowwordfirst lswfirst 字交换 低字在前"),
];

pub(crate) fn order(text: &str) -> Result<Order, Text> {
    let word = keyword(text);
    let named = ORDERS.iter().find(|(_, words)| position_in(words, &word).is_some());
    named.map(|(order, _)| *order).or(word.parse().ok()).ok_or_else(unclear_order)
}

pub(crate) fn unclear_order() -> Text {
    text!(
        "is not a clear byte order: write it, or give it with --order, as ABCD (high byte first), CDAB (words swapped), BADC (bytes swapped) or DCBA (both)",
        "不是明确的字节序：请改写（或用 --order 指定）为 ABCD（高字节在前）、CDAB（字交换）、BADC（字节交换）或 DCBA（两者都交换）"
    )
}

/// The one table that a text such as `MODBUS_INPUT_REGISTER` speaks of.
pub(crate) fn table_within(text: &str) -> Option<Table> {
    let mut named = TABLE_PHRASES.iter().filter(|(_, phrases)| crate::titles::says(text, phrases));
    named.next().filter(|_| named.next().is_none()).map(|(table, _)| *table)
}

pub(crate) fn table(text: &str) -> Result<Vec<Table>, Text> {
    let word = keyword(text);
    let found = TABLES.iter().find(|(_, words)| position_in(words, &word).is_some());
    let found = found.map(|(table, _)| *table).or_else(|| table_within(text));
    found.map(|table| vec![table]).ok_or_else(|| {
        text!(
            "is not a kind of register: write holding, input, coil or discrete; if these are function codes, title the column \"function\"",
            "不是寄存器类型：请写 保持寄存器、输入寄存器、线圈 或 离散输入；如果这一列是功能码，请把列名改为“功能码”"
        )
    })
}

/// The tables that can be read with a cell such as `03`, `0x04`, `03/06/16` or `03H,04H`.
pub(crate) fn function(text: &str) -> Result<Vec<Table>, Text> {
    if let Ok(named) = table(text) {
        return Ok(named);
    }
    let text = folded(text);
    let text = text.strip_suffix(".0").unwrap_or(&text);
    let tables: Vec<Table> = (text.split(|character: char| !character.is_ascii_alphanumeric()))
        .filter_map(|code| {
            let code = code.trim_start_matches("fc").trim_start_matches("0x").trim_end_matches('h');
            let (table, _) = TABLES.get(code.parse::<usize>().ok()?.checked_sub(1)?)?;
            Some(*table)
        })
        .collect();
    if tables.is_empty() || text.contains('.') {
        return Err(text!(
            "is not a function that reads: write 03 (holding), 04 (input), 01 (coil) or 02 (discrete), or delete the row",
            "不是读功能码：请写 03（保持寄存器）、04（输入寄存器）、01（线圈）或 02（离散输入），或删除此行"
        ));
    }
    Ok(tables)
}

pub(crate) fn is_writable(text: &str) -> Option<bool> {
    let is_in = |words| position_in(words, &keyword(text)).is_some();
    let writes = is_in("true yes rw wr w wo readwrite write 是 读写 可写 只写 写");
    (writes || is_in("false no r ro read readonly 否 只读 读")).then_some(writes)
}
