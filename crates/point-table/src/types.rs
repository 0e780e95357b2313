//! The ways in which vendors write types.

use metergate_modbus::{Kind, Order};
use metergate_sheet::{keyword, position_in};

use crate::notation;

/// The first word is the profile's own.
const TYPES: &[(Kind, &str)] = &[
    (Kind::Bool, "bool boolean 布尔 布尔型 开关量"),
    (Kind::Bit(0), "bit 位"),
    (
        Kind::Unsigned { words: 1 },
        "u16 uint16 uint16t int16u unsigned16 unsignedint16 16bitunsigned word ushort \
         unsignedshort ushort16 uword enum16 acc16 bitfield16 bitmap16 16bitflags 16bituint \
         16位无符号 无符号16位 无符号短",
    ),
    (
        Kind::Signed { words: 1 },
        "i16 s16 int16 int16t sint16 signed16 signedint16 16bitsigned short signedshort \
         short16 sword sunssf 16bitint 16位有符号 有符号16位 有符号短",
    ),
    (
        Kind::Unsigned { words: 2 },
        "u32 uint32 uint32t int32u unsigned32 unsignedint32 32bitunsigned dword udint ulong \
         unsignedlong ulong32 udword enum32 acc32 bitfield32 bitmap32 32bitflags 32bituint \
         32位无符号 无符号32位 无符号长",
    ),
    (
        Kind::Signed { words: 2 },
        "i32 s32 int32 int32t sint32 signed32 signedint32 32bitsigned dint long signedlong \
         long32 sdword 32bitint 32位有符号 有符号32位 有符号长",
    ),
    (
        Kind::Unsigned { words: 4 },
        "u64 uint64 uint64t int64u unsigned64 64bitunsigned qword ulint acc64 64位无符号 无符号64位",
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
    (Kind::Unsigned { words: 3 }, "u48 uint48"),
    (Kind::Signed { words: 3 }, "i48 s48 int48"),
    (Kind::SignMagnitude { words: 1 }, "sm16"),
    (Kind::SignMagnitude { words: 2 }, "sm32"),
    (Kind::Mod10k { words: 2 }, "mod10k32"),
    (Kind::Mod10k { words: 3 }, "mod10k48"),
    (Kind::Mod10k { words: 4 }, "mod10k64"),
    (Kind::Bcd { words: 1 }, "bcd16 bcd"),
    (Kind::Bcd { words: 2 }, "bcd32"),
    (Kind::Bcd { words: 4 }, "bcd64"),
];
const STRING_WORDS: &[&str] = &["string", "ascii", "str", "utf8", "字符串"];
/// 16 bits on a PLC, 32 in C.
const SIGNED_WITHOUT_WIDTH: &str = "int integer signed signedint 整型 整数 有符号";
const UNSIGNED_WITHOUT_WIDTH: &str = "uint unsigned unsignedint 无符号";
/// After a type, these say that its order is not the usual one, and not which it is.
const UNCLEAR_ORDERS: &str = "le little littleendian r swap swapped inverse reverse reversed 小端";
/// The letters of Python's `struct`, which follow `>` or `<`.
const PACKED: &[(&str, &str)] = &[
    ("h", "i16"),
    ("H", "u16"),
    ("i", "i32"),
    ("I", "u32"),
    ("l", "i32"),
    ("L", "u32"),
    ("q", "i64"),
    ("Q", "u64"),
    ("f", "f32"),
    ("d", "f64"),
];

/// All that a type's name says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Type {
    pub(crate) shape: Shape,
    pub(crate) order: Suffix,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    Known(Kind),
    /// Of a width that another column must give.
    Integer {
        is_signed: bool,
    },
    /// The number is of bytes or of registers.
    Text(Option<u16>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Suffix {
    Absent,
    Clear(Order),
    Unclear,
}

impl Type {
    pub(crate) fn kind(self) -> Option<Kind> {
        match self.shape {
            Shape::Known(kind) => Some(kind),
            _ => None,
        }
    }

    pub(crate) fn is_flag(self) -> bool {
        matches!(self.shape, Shape::Known(Kind::Bool | Kind::Bit(_)))
    }
}

pub(crate) fn parse(text: &str) -> Option<Type> {
    if let Some((order, letter)) = text.split_at_checked(1).filter(|it| "<>!".contains(it.0))
        && let Some((_, name)) = PACKED.iter().find(|it| it.0 == letter)
    {
        let order = Suffix::Clear(if order == "<" { Order::Dcba } else { Order::Abcd });
        return Some(Type { shape: shape(name)?, order });
    }
    let word = Some(text).filter(|it| it.len() <= 64).map(keyword)?;
    let with_suffix = |(at, _)| {
        let (name, suffix) = word.split_at(at);
        let order = match notation::order(suffix) {
            Some(order) => Suffix::Clear(order),
            None => position_in(UNCLEAR_ORDERS, suffix).map(|_| Suffix::Unclear)?,
        };
        Some(Type { shape: shape(name)?, order })
    };
    let plain = shape(&word).map(|shape| Type { shape, order: Suffix::Absent });
    plain.or_else(|| word.char_indices().skip(1).find_map(with_suffix))
}

fn shape(word: &str) -> Option<Shape> {
    let word = word.strip_suffix("二进制").unwrap_or(word);
    let word = word.strip_suffix('型').filter(|it| it.ends_with(['点', '数'])).unwrap_or(word);
    let word = (["整型", "整形", "整数"].iter().find_map(|suffix| word.strip_suffix(suffix)))
        .filter(|stem| !stem.is_empty())
        .unwrap_or(word);
    let word = &in_short(word);
    let is_in = |words| !word.is_empty() && position_in(words, word).is_some();
    if let Some((kind, _)) = TYPES.iter().find(|(_, words)| is_in(words)) {
        Some(Shape::Known(*kind))
    } else if is_in(SIGNED_WITHOUT_WIDTH) || is_in(UNSIGNED_WITHOUT_WIDTH) {
        Some(Shape::Integer { is_signed: is_in(SIGNED_WITHOUT_WIDTH) })
    } else {
        match STRING_WORDS.iter().find_map(|prefix| word.strip_prefix(prefix))? {
            "" => Some(Shape::Text(None)),
            length => length.parse().ok().map(|length| Shape::Text(Some(length))),
        }
    }
}

/// `32-bit unsigned integer` and `无符号整型32位` as `u32`, `32uint` as `uint32`, and
/// `IEEE 754 floating point` as `float`.
fn in_short(word: &str) -> String {
    let word = word.replace("ieee754", "").replace("floatingpoint", "float");
    let name = word.trim_start_matches(|it: char| it.is_ascii_digit());
    if matches!(name, "int" | "uint" | "float") {
        return format!("{name}{}", &word[..word.len() - name.len()]);
    }
    let core = word.replace("无符号", "unsigned").replace("有符号", "signed");
    let core = ["integer", "int", "bits", "bit", "整型", "整形", "整数", "位"]
        .iter()
        .fold(core, |it, filler| it.replace(filler, ""));
    let short = [("unsigned", 'u'), ("signed", 'i')].iter().find_map(|(sign, letter)| {
        let bits = core.strip_prefix(sign).or(core.strip_suffix(sign))?.parse::<u8>().ok()?;
        Some(format!("{letter}{bits}"))
    });
    short.unwrap_or(word)
}

pub(crate) fn name(kind: Kind) -> &'static str {
    let kind = if matches!(kind, Kind::Bit(_)) { Kind::Bit(0) } else { kind };
    let words = TYPES.iter().find(|(known, _)| *known == kind).map(|(_, words)| *words);
    words.and_then(|words| words.split(' ').next()).unwrap_or("string")
}
