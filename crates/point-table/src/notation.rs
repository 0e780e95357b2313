//! The ways in which vendors write byte orders, function codes and access rights.
//! An error is phrased to follow the quoted cell.

use std::collections::BTreeSet;

use metergate_modbus::{Order, Table};
use metergate_sheet::{folded, keyword, position_in};
use metergate_text::{Text, text};

use crate::words::{begins_with, ends_in, numbers};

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
const FUNCTION_WORDS: &str =
    "functioncode functioncodes funktionscode fc 功能码 功能码为 功能码是 功能号";
/// Only before a code of two digits, since `Function 1` may be a chapter.
const LOOSE_FUNCTION_WORDS: &str = "function functions command code readwith 命令 指令";
/// As in `03H/06H/10H功能码`.
const MAX_LIST_CHARS: usize = 24;
/// "Little-endian" is not here: it is CDAB to some vendors and DCBA to others.
const ORDERS: &[(Order, &str)] = &[
    (Order::Abcd, "be big bigendian 大端 大端序 大端模式 highwordfirst mswfirst 高字在前"),
    (Order::Cdab, "sw ws wordswap wordswapped wordsswapped lowwordfirst lswfirst 字交换 低字在前"),
];

pub(crate) fn order(text: &str) -> Option<Order> {
    let word = keyword(text);
    let named = ORDERS.iter().find(|(_, words)| position_in(words, &word).is_some());
    named.map(|(order, _)| *order).or(word.parse().ok())
}

/// The one table that a text such as `MODBUS_INPUT_REGISTER` speaks of.
fn table_within(text: &str) -> Option<Table> {
    let mut named = TABLE_PHRASES.iter().filter(|(_, phrases)| crate::titles::says(text, phrases));
    named.next().filter(|_| named.next().is_none()).map(|(table, _)| *table)
}

/// The tables that prose names, in words or by function. Empty if its functions only write.
pub(crate) fn tables_within(text: &str) -> Option<BTreeSet<Table>> {
    let named = TABLE_PHRASES.iter().filter(|(_, phrases)| crate::titles::says(text, phrases));
    let mut tables = BTreeSet::from_iter(named.map(|it| it.0));
    let text = folded(text).replace("0x", "").replace(',', "/");
    let (mut last_end, mut has_code) = (None, false);
    for (before, number, after) in numbers(&text) {
        let is_padded = number.len() == 2 && number.starts_with('0');
        let is_listed = last_end.is_some_and(|end: usize| {
            let between = before[end..].trim_start_matches('h').trim();
            ["/", "、", "&", "or", "and", "或", "和"].contains(&between)
        });
        let is_skipped = |it: &char| it.is_ascii_digit() || "h/、号 ".contains(*it);
        let rest = &String::from_iter(after.chars().take(MAX_LIST_CHARS).skip_while(is_skipped));
        let is_code = number.len() <= 2
            && (is_listed
                || ends_in(before, FUNCTION_WORDS)
                || ends_in(before, "withfunction usefunction usingfunction byfunction")
                || (is_padded
                    && (ends_in(before, LOOSE_FUNCTION_WORDS)
                        || begins_with(rest, "功能 命令 指令"))));
        last_end = is_code.then_some(before.len() + number.len());
        has_code |= is_code;
        let at = number.parse::<usize>().ok().and_then(|it| it.checked_sub(1)).filter(|_| is_code);
        tables.extend(at.and_then(|it| TABLES.get(it)).map(|it| it.0));
    }
    (has_code || !tables.is_empty()).then_some(tables)
}

/// The table of `4x` or `[4区]输出寄存器`, which name it by the first digit of 40001.
pub(crate) fn area(text: &str) -> Option<Table> {
    let word = keyword(text);
    let (digit, rest) = word.split_at_checked(1)?;
    (rest == "x" || rest.starts_with('区')).then_some(())?;
    TABLES.iter().find(|it| position_in(it.1, &format!("{digit}x")).is_some()).map(|it| it.0)
}

pub(crate) fn table(text: &str) -> Result<Vec<Table>, Text> {
    let word = keyword(text);
    let found = TABLES.iter().find(|(_, words)| position_in(words, &word).is_some());
    let found =
        found.map(|(table, _)| *table).or_else(|| area(text)).or_else(|| table_within(text));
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

pub(crate) fn yes_or_no(text: &str) -> Option<bool> {
    let is_in = |words| position_in(words, &keyword(text)).is_some();
    let is_yes = is_in("true yes y on 1 ja oui si sí sì 是 有");
    (is_yes || is_in("false no n off 0 nein non 否")).then_some(is_yes)
}

/// An order that may be clear only with its title, such as a yes under `word swap`.
pub(crate) fn order_under(title: &str, cell: &str) -> Option<Order> {
    let says = |words| crate::titles::says(title, words);
    let swaps = says(&["swap", "交换"]);
    match (&keyword(cell)[..], yes_or_no(cell)) {
        ("little" | "littleendian" | "小端", _) if says(&["wordorder", "字序"]) => {
            Some(Order::Cdab)
        }
        ("word" | "words", _) if swaps => Some(Order::Cdab),
        ("byte" | "bytes", _) if swaps => Some(Order::Badc),
        ("wordbyte" | "byteword" | "both", _) if swaps => Some(Order::Dcba),
        (_, Some(true)) if says(&["wordswap", "swapword", "字交换"]) => Some(Order::Cdab),
        (_, Some(false)) if swaps => Some(Order::Abcd),
        _ => order(cell),
    }
}

/// A cell under `byte swap` or `byte order`, beside a column that orders the words.
pub(crate) fn swaps_bytes(title: &str, cell: &str) -> Option<bool> {
    match &keyword(cell)[..] {
        "little" | "littleendian" | "小端" => Some(true),
        "big" | "bigendian" | "大端" => Some(false),
        _ => yes_or_no(cell).filter(|_| crate::titles::says(title, &["swap", "交换"])),
    }
}
