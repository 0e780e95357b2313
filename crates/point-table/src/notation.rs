//! The ways in which vendors write types, byte orders and function codes.
//! An error is phrased to follow the quoted cell.

use metergate_modbus::{Chars, Kind, Order, Table};
use metergate_sheet::{folded, keyword, position_in};
use metergate_text::{Text, text};

const MAX_STRING_BYTES: u16 = 250;
/// The first word is the profile's own.
const TYPES: &[(Kind, &str)] = &[
    (Kind::Bool, "bool boolean 布尔 布尔型 开关量"),
    (Kind::Bit(0), "bit 位"),
    (
        Kind::Unsigned { words: 1 },
        "u16 uint16 uint16t int16u unsigned16 unsignedint16 16bitunsigned word ushort \
         unsignedshort 16位无符号 无符号16位 无符号短",
    ),
    (
        Kind::Signed { words: 1 },
        "i16 s16 int16 int16t sint16 signed16 signedint16 16bitsigned short signedshort \
         16位有符号 有符号16位 有符号短",
    ),
    (
        Kind::Unsigned { words: 2 },
        "u32 uint32 uint32t int32u unsigned32 unsignedint32 32bitunsigned dword udint ulong \
         unsignedlong 32位无符号 无符号32位 无符号长",
    ),
    (
        Kind::Signed { words: 2 },
        "i32 s32 int32 int32t sint32 signed32 signedint32 32bitsigned dint long signedlong \
         32位有符号 有符号32位 有符号长",
    ),
    (
        Kind::Unsigned { words: 4 },
        "u64 uint64 uint64t int64u unsigned64 64bitunsigned qword ulint 64位无符号 无符号64位",
    ),
    (
        Kind::Signed { words: 4 },
        "i64 s64 int64 int64t sint64 signed64 64bitsigned lint 64位有符号 有符号64位",
    ),
    (
        Kind::F32,
        "f32 float32 float fp32 real real32 single 32bitfloat 浮点 浮点数 浮点型 单精度 \
         单精度浮点 单精度浮点数 32位浮点 32位浮点数",
    ),
    (
        Kind::F64,
        "f64 float64 double fp64 lreal real64 64bitfloat 双精度 双精度浮点 双精度浮点数 64位浮点 \
         64位浮点数",
    ),
    (Kind::Bcd { words: 1 }, "bcd16 bcd"),
    (Kind::Bcd { words: 2 }, "bcd32"),
    (Kind::Bcd { words: 4 }, "bcd64"),
];
const STRING_WORDS: &[&str] = &["string", "ascii", "字符串"];
/// 16 bits on a PLC, 32 in C.
const INTEGERS_WITHOUT_WIDTH: &str =
    "int uint integer signed unsigned signedint unsignedint 整型 整数 有符号 无符号";
/// In the order of the functions that read them, 01 to 04.
const TABLES: &[(Table, &str)] = &[
    (Table::Coil, "coil coils coilstatus 0x 线圈"),
    (Table::Discrete, "discrete discreteinput discreteinputs inputstatus 1x 离散输入 离散量输入"),
    (Table::Holding, "holding holdingregister holdingregisters hr 4x 保持 保持寄存器"),
    (Table::Input, "input inputregister inputregisters ir 3x 输入寄存器"),
];

pub(crate) fn kind(text: &str) -> Result<Kind, Text> {
    let word = keyword(text);
    let word = (["整型", "整数"].iter().find_map(|suffix| word.strip_suffix(suffix)))
        .filter(|stem| !stem.is_empty())
        .unwrap_or(&word);
    if let Some((kind, _)) = TYPES.iter().find(|(_, words)| position_in(words, word).is_some()) {
        return Ok(*kind);
    }
    if let Some(length) = STRING_WORDS.iter().find_map(|prefix| word.strip_prefix(prefix)) {
        let bytes = length.parse().ok().filter(|bytes| (1..=MAX_STRING_BYTES).contains(bytes));
        return bytes.map(|bytes| Kind::Text { bytes, chars: Chars::Both }).ok_or_else(|| {
            text!(
                "needs its length in bytes, from 1 to {MAX_STRING_BYTES}: write it as in string(16)",
                "需要注明字节数（1 到 {MAX_STRING_BYTES}）：请写成 string(16) 的形式"
            )
        });
    }
    Err(if position_in(INTEGERS_WITHOUT_WIDTH, word).is_some() {
        text!(
            "does not say how wide it is: write i16 or u16 (unsigned) for one register, i32 or u32 for two",
            "没有说明位数：占一个寄存器请写 i16 或 u16（无符号），占两个请写 i32 或 u32"
        )
    } else {
        let known = Vec::from_iter(TYPES.iter().map(|(kind, _)| kind_name(*kind))).join(", ");
        text!(
            "is not a known type: write one of {known}, string(16)",
            "不是已知的数据类型：请写 {known}, string(16) 之一"
        )
    })
}

pub(crate) fn kind_name(kind: Kind) -> &'static str {
    let kind = if matches!(kind, Kind::Bit(_)) { Kind::Bit(0) } else { kind };
    let words = TYPES.iter().find(|(known, _)| *known == kind).map(|(_, words)| *words);
    words.and_then(|words| words.split(' ').next()).unwrap_or("string")
}

pub(crate) fn order(text: &str) -> Result<Order, Text> {
    let word = keyword(text);
    // "Little-endian" has no such entry: it is CDAB to some vendors and DCBA to others.
    if position_in("big bigendian 大端 大端序 大端模式", &word).is_some() {
        return Ok(Order::Abcd);
    }
    word.parse().map_err(|_| {
        text!(
            "is not a clear byte order: write ABCD (high byte first), CDAB (words swapped), BADC (bytes swapped) or DCBA (both)",
            "不是明确的字节序：请写 ABCD（高字节在前）、CDAB（字交换）、BADC（字节交换）或 DCBA（两者都交换）"
        )
    })
}

pub(crate) fn table(text: &str) -> Result<Vec<Table>, Text> {
    let word = keyword(text);
    let found = TABLES.iter().find(|(_, words)| position_in(words, &word).is_some());
    found.map(|(table, _)| vec![*table]).ok_or_else(|| {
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
