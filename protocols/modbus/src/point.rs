use std::str::FromStr;

use metergate_telemetry::encoding::{Bits, Bounds, Coding, power_of_ten};
use metergate_telemetry::{Number, Value};
use metergate_text::{Text, text};

use crate::{NotationError, REGISTER_BYTES, Register};

/// Where a value lies in a device, and how its registers become a value.
#[derive(Clone, Debug, PartialEq)]
pub struct Point {
    /// Its lowest.
    pub register: Register,
    /// 4 where the device gives two words for each register.
    pub register_bytes: u8,
    /// How far past `register` each word lies, the high one first. Empty if they are neighbours.
    pub places: Vec<u16>,
    pub kind: Kind,
    pub order: Order,
    /// If only some bits count.
    pub bits: Option<Bits>,
    pub scale: Option<Number>,
    /// Holds a signed power of ten, which multiplies as `scale` does.
    pub scale_register: Option<Register>,
    /// Added after scaling.
    pub offset: Option<Number>,
    pub bounds: Bounds,
    pub no_value: Vec<NoValue>,
}

/// `Ok(None)` if the device has no value. An error says why the one that it gave is left out.
pub type Decoded = Result<Option<Value>, Text>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A coil, a discrete input, or a register that is true unless 0.
    Bool,
    /// One bit of a register; 0 is the least significant.
    Bit(u8),
    Unsigned {
        words: u16,
    },
    Signed {
        words: u16,
    },
    SignMagnitude {
        words: u16,
    },
    /// Each register holds four decimal digits, as a number from 0 to 9999.
    Mod10k {
        words: u16,
    },
    F32,
    F64,
    Bcd {
        words: u16,
    },
    Text {
        bytes: u16,
        chars: Chars,
    },
}

/// Which halves of each register hold a string's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Chars {
    Both,
    High,
    Low,
}

/// The order of a value's bytes on the wire, where A is the most significant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Abcd,
    Cdab,
    Badc,
    Dcba,
}

/// What a device sends when it has no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoValue {
    /// Matches values of this width only: FFFF is an ordinary count in a 32-bit register pair.
    Bits { pattern: u64, words: u16 },
    /// Matches the point's `bits` alone.
    Part(u64),
    /// Matches the value before scaling, read as its type or as unsigned.
    Number(Number),
}

impl Kind {
    /// How many registers, or bits of a bit table, the value takes.
    pub fn width(self) -> u16 {
        match self {
            Self::Bool | Self::Bit(_) => 1,
            Self::F32 => 2,
            Self::F64 => 4,
            Self::Unsigned { words }
            | Self::Signed { words }
            | Self::SignMagnitude { words }
            | Self::Mod10k { words }
            | Self::Bcd { words } => words,
            Self::Text { bytes, chars: Chars::Both } => bytes.div_ceil(2),
            Self::Text { bytes, .. } => bytes,
        }
    }

    /// `None` unless it is a whole number.
    pub fn coding(self) -> Option<Coding> {
        match self {
            Self::Unsigned { .. } => Some(Coding::Unsigned),
            Self::Signed { .. } => Some(Coding::Signed),
            Self::SignMagnitude { .. } => Some(Coding::SignMagnitude),
            Self::Mod10k { .. } => Some(Coding::Mod10k),
            Self::Bcd { .. } => Some(Coding::Bcd),
            Self::Bool | Self::Bit(_) | Self::F32 | Self::F64 | Self::Text { .. } => None,
        }
    }

    pub fn is_numeric(self) -> bool {
        !matches!(self, Self::Bool | Self::Bit(_) | Self::Text { .. })
    }
}

impl Order {
    pub fn reverses_words(self) -> bool {
        matches!(self, Self::Cdab | Self::Dcba)
    }

    pub(crate) fn arrange(self, word: u16) -> u16 {
        if matches!(self, Self::Badc | Self::Dcba) { word.swap_bytes() } else { word }
    }

    fn join(self, words: &[u16]) -> u64 {
        let append = |bits: u64, word: &u16| bits << 16 | u64::from(self.arrange(*word));
        if self.reverses_words() {
            words.iter().rev().fold(0, append)
        } else {
            words.iter().fold(0, append)
        }
    }

    pub(crate) fn split(self, bits: u64, width: u16) -> Vec<u16> {
        let low_first = (0..width).map(|word| self.arrange((bits >> (16 * word)) as u16));
        if self.reverses_words() { low_first.collect() } else { low_first.rev().collect() }
    }
}

impl Point {
    /// High byte first, and as the device gives it.
    pub fn new(register: Register, kind: Kind) -> Self {
        Self {
            register,
            register_bytes: REGISTER_BYTES,
            places: Vec::new(),
            kind,
            order: Order::Abcd,
            bits: None,
            scale: None,
            scale_register: None,
            offset: None,
            bounds: Bounds::default(),
            no_value: Vec::new(),
        }
    }

    /// How many words a read of it gives, with any that lie between its own.
    pub fn span(&self) -> u16 {
        self.places.iter().max().map_or(self.kind.width(), |last| last.saturating_add(1))
    }

    /// How many registers a read of it takes.
    pub fn count(&self) -> u16 {
        self.span().div_ceil(u16::from(self.register_bytes / REGISTER_BYTES))
    }

    /// One past the last offset, which can be 65536.
    pub fn end(&self) -> u32 {
        u32::from(self.register.offset) + u32::from(self.count())
    }

    pub fn has_word_at(&self, register: Register) -> bool {
        let place = register.offset.checked_sub(self.register.offset);
        let is_own = |at| self.places.contains(&at) || (self.places.is_empty() && at < self.span());
        register.table == self.register.table && place.is_some_and(is_own)
    }

    /// Its `scale_register`, as a point to read.
    pub fn scale_point(&self) -> Option<Self> {
        Some(Self::new(self.scale_register?, Kind::Signed { words: 1 }))
    }

    /// How far a count goes before it begins again, if its type says.
    pub fn wraps_at(&self) -> Option<Number> {
        if self.scale_register.is_some() || matches!(self.kind, Kind::SignMagnitude { .. }) {
            return None;
        }
        let [least, greatest] = self.raw_range()?;
        Number::integer(greatest - least + 1).checked_mul(self.scale.unwrap_or(Number::integer(1)))
    }

    /// The value in the point's span (a bit table gives 0 or 1), if that alone holds a valid one.
    pub fn decode(&self, span: &[u16]) -> Option<Value> {
        self.read(span, None).ok()?
    }

    /// `power` is the content of its `scale_register`, without which such a point has no value.
    pub fn read(&self, span: &[u16], power: Option<&[u16]>) -> Decoded {
        if span.len() != usize::from(self.span()) {
            return Ok(None);
        }
        let gathered = Vec::from_iter(self.places.iter().map(|at| span[usize::from(*at)]));
        let words = if gathered.is_empty() { span } else { &gathered };
        if let Kind::Text { bytes, chars } = self.kind {
            return Ok(self.text(words, bytes, chars).map(Value::Text));
        }
        let whole = self.order.join(words);
        let raw = match self.kind {
            Kind::F32 => Number::from_f32(f32::from_bits(whole as u32)),
            Kind::F64 => Number::from_f64(f64::from_bits(whole)),
            kind => {
                let coding = kind.coding().unwrap_or(Coding::Unsigned);
                coding.number(whole, self.own_bits()).map(Number::integer)
            }
        };
        if self.no_value.iter().any(|marker| marker.matches(self, whole, raw)) {
            return Ok(None);
        }
        match (self.kind, raw) {
            (Kind::Bool, _) => Ok(Some(Value::Bool(self.own_bits().of(whole) != 0))),
            (Kind::Bit(bit), _) => Ok(Some(Value::Bool(whole >> bit & 1 == 1))),
            (Kind::Mod10k { .. }, None) => Err(text!(
                "a register holds more than 9999, which its `type` cannot",
                "有寄存器的值超过 9999，与其 `type` 不符"
            )),
            (_, None) => Ok(None),
            (_, Some(raw)) => self.value(raw, power),
        }
    }

    fn value(&self, raw: Number, power: Option<&[u16]>) -> Decoded {
        let raw = match (self.scale_register, power) {
            (None, _) => Some(raw),
            (Some(_), Some(&[word])) => {
                raw.checked_mul(power_of_ten(self.order.arrange(word).cast_signed().into())?)
            }
            (Some(_), _) => None,
        };
        let value = raw.and_then(|raw| self.scaled(raw));
        value.map(|value| self.bounds.check(value).map(Value::Number)).transpose()
    }

    pub(crate) fn own_bits(&self) -> Bits {
        self.bits.unwrap_or(Bits::all(16 * u32::from(self.kind.width())))
    }

    pub(crate) fn scaled(&self, raw: Number) -> Option<Number> {
        let scaled = self.scale.map_or(Some(raw), |scale| raw.checked_mul(scale))?;
        self.offset.map_or(Some(scaled), |offset| scaled.checked_add(offset))
    }

    fn text(&self, words: &[u16], length: u16, chars: Chars) -> Option<String> {
        let halves = match chars {
            Chars::Both => 0..2,
            Chars::High => 0..1,
            Chars::Low => 1..2,
        };
        let bytes = words
            .iter()
            .flat_map(|word| {
                let bytes = self.order.arrange(*word).to_be_bytes();
                halves.clone().map(move |half| bytes[half])
            })
            .take(length.into())
            // What follows the terminator is often left over from an earlier, longer text.
            .skip_while(|byte| *byte == 0)
            .take_while(|byte| *byte != 0)
            .collect();
        Some(String::from_utf8(bytes).ok()?.trim_matches(' ').to_owned())
    }
}

impl NoValue {
    fn matches(self, point: &Point, whole: u64, raw: Option<Number>) -> bool {
        match self {
            Self::Bits { pattern, words } => words == point.kind.width() && pattern == whole,
            Self::Part(pattern) => pattern == point.own_bits().of(whole),
            Self::Number(number) => {
                // Of digits, the same bits read as unsigned are another valid value.
                let is_binary = matches!(
                    point.kind,
                    Kind::Unsigned { .. } | Kind::Signed { .. } | Kind::SignMagnitude { .. }
                );
                [raw, is_binary.then(|| Number::integer(whole.into()))]
                    .into_iter()
                    .flatten()
                    .any(|value| value.normalized() == number.normalized())
            }
        }
    }
}

impl FromStr for NoValue {
    type Err = NotationError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const REFUSED: NotationError = NotationError(Text::fixed(
            "is neither a number nor a pattern of 4, 8, 12 or 16 hex digits such as 0x7FFF",
            "既不是数值，也不是 4、8、12 或 16 位的十六进制位模式（如 0x7FFF）",
        ));
        match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
            Some(hex) if matches!(hex.len(), 4 | 8 | 12 | 16) => Ok(Self::Bits {
                pattern: u64::from_str_radix(hex, 16).map_err(|_| REFUSED)?,
                words: hex.len() as u16 / 4,
            }),
            _ => text.parse().map(Self::Number).map_err(|_| REFUSED),
        }
    }
}

impl FromStr for Order {
    type Err = NotationError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_ascii_uppercase().as_str() {
            "ABCD" | "ABCDEFGH" | "AB" => Ok(Self::Abcd),
            "CDAB" | "GHEFCDAB" => Ok(Self::Cdab),
            "BADC" | "BADCFEHG" | "BA" => Ok(Self::Badc),
            "DCBA" | "HGFEDCBA" => Ok(Self::Dcba),
            _ => Err(NotationError(text!(
                "is not one of ABCD, CDAB, BADC, DCBA",
                "无效，可选值：ABCD、CDAB、BADC、DCBA"
            ))),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const U16: Kind = Kind::Unsigned { words: 1 };
    const I16: Kind = Kind::Signed { words: 1 };
    const U32: Kind = Kind::Unsigned { words: 2 };

    fn point(kind: Kind, order: &str) -> Point {
        Point { order: order.parse().unwrap(), ..Point::new("40001".parse().unwrap(), kind) }
    }

    fn number(text: &str) -> Option<Value> {
        Some(Value::Number(text.parse().unwrap()))
    }

    #[test]
    fn the_four_orders_give_one_value() {
        for (order, words) in [
            ("ABCD", [0x1122, 0x3344, 0x5566, 0x7788]),
            ("CDAB", [0x7788, 0x5566, 0x3344, 0x1122]),
            ("BADC", [0x2211, 0x4433, 0x6655, 0x8877]),
            ("DCBA", [0x8877, 0x6655, 0x4433, 0x2211]),
        ] {
            let value = point(Kind::Unsigned { words: 4 }, order).decode(&words);
            assert_eq!(value, number("1234605616436508552"), "{order}");
        }
    }

    #[test]
    fn scale_follows_the_sign_and_precedes_the_offset() {
        let mut point = point(I16, "ABCD");
        point.scale = "0.1".parse().ok();
        point.offset = "-40".parse().ok();
        assert_eq!(point.decode(&[0xFF9C]), number("-50.0"));
    }

    #[test]
    fn invalid_values_are_left_out() {
        assert_eq!(point(Kind::F32, "ABCD").decode(&[0x7FC0, 0]), None);
        assert_eq!(point(Kind::F32, "ABCD").decode(&[0xFF80, 0]), None);
        assert_eq!(point(Kind::Bcd { words: 1 }, "ABCD").decode(&[0x12A4]), None);
        assert_eq!(point(Kind::Bcd { words: 1 }, "ABCD").decode(&[0x1234]), number("1234"));
        assert_eq!(point(U32, "ABCD").decode(&[1]), None);
    }

    #[test]
    fn a_no_value_pattern_matches_its_own_width_only() {
        let with = |kind, marker: &str| Point {
            no_value: vec![marker.parse().unwrap()],
            ..point(kind, "ABCD")
        };
        assert_eq!(with(U16, "0xFFFF").decode(&[0xFFFF]), None);
        assert_eq!(with(U32, "0xFFFF").decode(&[0, 0xFFFF]), number("65535"));
        assert_eq!(with(I16, "-32768").decode(&[0x8000]), None);
        assert_eq!(with(I16, "32768").decode(&[0x8000]), None);
        assert_eq!(with(Kind::F32, "-9999").decode(&[0xC61C, 0x3C00]), None);
    }

    #[test]
    fn strings_are_unpacked_and_trimmed() {
        let text = |bytes, chars, order, words: &[u16]| {
            point(Kind::Text { bytes, chars }, order).decode(words)
        };
        let abc = Some(Value::Text("abc".into()));
        assert_eq!(text(6, Chars::Both, "ABCD", &[0x6162, 0x6320, 0x00FF]), abc);
        assert_eq!(text(3, Chars::Both, "BADC", &[0x6261, 0x6463]), abc);
        assert_eq!(text(3, Chars::High, "ABCD", &[0x6101, 0x6201, 0x6301]), abc);
        assert_eq!(text(3, Chars::Low, "ABCD", &[0x0161, 0x0162, 0x0163]), abc);
        assert_eq!(text(2, Chars::Both, "ABCD", &[0xFFFF]), None);
    }

    proptest! {
        #![proptest_config(metergate_test_support::seeded(256))]

        #[test]
        fn signed_values_match_the_standard_library(value: i32) {
            let [a, b, c, d] = value.to_be_bytes();
            let words = [u16::from_be_bytes([d, c]), u16::from_be_bytes([b, a])];
            prop_assert_eq!(point(Kind::Signed { words: 2 }, "DCBA").decode(&words), number(&value.to_string()));
        }

        #[test]
        fn every_finite_double_survives_scale_and_offset(words: [u16; 4]) {
            let mut point = point(Kind::F64, "ABCD");
            point.scale = "0.123456789012345678".parse().ok();
            point.offset = "-273.15".parse().ok();
            let finite = f64::from_bits(Order::Abcd.join(&words)).is_finite();
            prop_assert_eq!(point.decode(&words).is_some(), finite);
        }
    }
}
