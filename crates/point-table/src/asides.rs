//! What a title says in brackets. Above numbers that make a value, all of it must be known.

use metergate_sheet::{folded, keyword};

use crate::titles::{self, Column, Strength};
use crate::{notation, prose};

const MARKS: &str =
    "必填 必选 选填 可选 非 项 required mandatory optional opt modbus rtu tcp in or 或";
const OF_REGISTERS: &str = "hexadecimal hex h 十六进制 16进制 decimal dec d 十进制 10进制 dezimal \
    dez wire pdu protocol 协议 报文 plc modicon 3x 4x x offset 偏移 start first 起始 word 16bit \
    16位 address 地址";
const OF_FACTORS: &str = "multiplier multiply multiplied divisor divider divide divided by raw \
    value 乘以 乘 除以 除 x 1x default1 默认1 默认为1";
/// Of bits and exponents.
const OF_COUNTS: &str = "015 0based 10x 10n base10";
const OF_OFFSETS: &str = "after scaling scale added add 加 换算后 缩放后 default0 默认0 默认为0";

/// The first piece that may change what the column's cells mean.
pub(crate) fn unexplained(title: &str, column: Column) -> Option<String> {
    let (title, stem) = (folded(title), titles::stem(title));
    let own = match column {
        Column::Register => OF_REGISTERS,
        Column::Scale => OF_FACTORS,
        Column::ValueOffset => OF_OFFSETS,
        _ => OF_COUNTS,
    };
    let is_explained = |piece: &str| {
        let is_translation = titles::recognise(piece)
            .is_some_and(|it| (it.column, it.strength) == (column, Strength::Exact));
        let is_read_elsewhere = column == Column::Register
            && (prose::origin(piece).is_some() || notation::tables_within(piece).is_some());
        is_translation || is_read_elsewhere || consists_of(&keyword(piece), own)
    };
    let mut pieces = title.split(['(', ')', '[', ']', '【', '】', ',', ';']);
    pieces
        .find(|it| *it != stem && !is_explained(it))
        .map(|it| it.trim().to_owned())
        .filter(|_| title != stem)
}

fn consists_of(mut text: &str, words: &str) -> bool {
    let words = words.split(' ').chain(MARKS.split(' '));
    while let Some(word) = words.clone().filter(|it| text.starts_with(it)).max_by_key(|it| it.len())
    {
        text = &text[word.len()..];
    }
    text.is_empty()
}
