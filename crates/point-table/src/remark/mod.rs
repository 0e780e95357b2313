//! Factors, offsets, types and orders that a table gives only in a name or in prose.

mod offset;
mod order;
mod scale;

use metergate_modbus::Kind;
use metergate_sheet::folded;

pub(crate) use self::offset::{formula, has_offset};
pub(crate) use self::order::{Said, order};
pub(crate) use self::scale::{Hint, scale};
use crate::words::mentions;

/// Other than u16.
pub(crate) fn names_a_type(text: &str) -> bool {
    contradicts(text, Kind::Unsigned { words: 1 })
        || mentions(text, "int32 int64 float32 32bit 32位")
}

/// Whether it speaks of another coding than the type's.
pub(crate) fn contradicts(text: &str, kind: Kind) -> bool {
    let text = folded(text).replace("有无符号", "");
    let has = |wanted: &[&str]| {
        text.split(|it: char| !it.is_ascii_alphanumeric()).any(|word| wanted.contains(&word))
    };
    let is_other = has(&["bcd", "ieee754", "float32"])
        || mentions(&text, "signmagnitude signandmagnitude floatingpoint 原码 浮点");
    let is_signed = has(&["signed", "int16", "s16", "int32", "s32"])
        || mentions(
            &text,
            "twoscomplement 2scomplement zweierkomplement signbit meansnegative ifnegative benegative \
             表示负 为负 负数 正负 有符号 带符号 符号位 补码",
        );
    // A charger has a float voltage.
    let is_float = text.trim() == "float";
    match kind {
        Kind::Unsigned { .. } => is_other || is_float || is_signed,
        Kind::Signed { .. } => is_other || is_float,
        _ => false,
    }
}
