//! Turns a value back into what a point's registers must hold.

use metergate_telemetry::{Number, Value};

use crate::{Chars, Kind, Point};

const MAX_WRITTEN_REGISTERS: u16 = 123;

/// What goes to the point's own address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Write {
    Coil(bool),
    Registers(Vec<u16>),
    /// The register becomes `register & keep | set`.
    Bit {
        keep: u16,
        set: u16,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WriteError {
    NotANumber,
    NotABool,
    /// With the least and the greatest value that fit, unless it is a float with no bounds.
    OutOfRange(Option<[Number; 2]>),
    /// Longer than this many bytes, or with a NUL inside.
    BadText(u16),
}

impl Point {
    /// The write, and the value that the point then has: the nearest that it can hold.
    ///
    /// Text is read as the point's type, since a command line has no other.
    pub fn encode(&self, value: &Value) -> Result<(Write, Value), WriteError> {
        let text = value.to_string();
        let words = match self.kind {
            Kind::Bool if self.register.table.holds_bits() => {
                return flag(&text).map(|state| (Write::Coil(state), Value::Bool(state)));
            }
            Kind::Bit(bit) => {
                let (mask, state) = (self.order.arrange(1 << bit), flag(&text)?);
                let set = if state { mask } else { 0 };
                return Ok((Write::Bit { keep: !mask, set }, Value::Bool(state)));
            }
            Kind::Bool => self.order.split(u64::from(flag(&text)?) << self.own_bits().lowest, 1),
            Kind::Text { bytes, chars } => self.text_words(&text, bytes, chars)?,
            _ => {
                let number = text.parse().map_err(|_| WriteError::NotANumber)?;
                let pattern = self.bounds.check(number).ok().and_then(|it| self.pattern(it));
                let pattern = pattern.ok_or_else(|| WriteError::OutOfRange(self.range()))?;
                self.order.split(pattern << self.own_bits().lowest, self.kind.width())
            }
        };
        let mut registers = words.clone();
        registers.resize(self.kind.width().into(), 0);
        // This also refuses a value that rounding takes past a bound.
        let held = Self { no_value: Vec::new(), ..self.clone() }.decode(&registers);
        let held = held.ok_or_else(|| WriteError::OutOfRange(self.range()))?;
        let write = match self.bits {
            Some(bits) => {
                let mask = self.order.arrange((bits.mask() << bits.lowest) as u16);
                Write::Bit { keep: !mask, set: words[0] }
            }
            None => Write::Registers(words),
        };
        Ok((write, held))
    }

    /// Whether one request can give it a value, and leave all else as it is.
    pub fn can_be_written(&self) -> bool {
        self.places.is_empty()
            && self.scale_register.is_none()
            && (self.bits.is_none() || self.kind.width() == 1)
    }

    fn pattern(&self, value: Number) -> Option<u64> {
        let scaled = self.offset.map_or(Some(value), |offset| value.checked_sub(offset))?;
        let scale = self.scale.unwrap_or(Number::integer(1));
        let float = |number: Number| number.to_string().parse::<f64>().ok();
        match self.kind {
            Kind::F32 => Some(((float(scaled)? / float(scale)?) as f32).to_bits().into()),
            Kind::F64 => Some((float(scaled)? / float(scale)?).to_bits()),
            kind => kind.coding()?.pattern(scaled.rounded_quotient(scale)?, self.own_bits()),
        }
    }

    pub(crate) fn raw_range(&self) -> Option<[i128; 2]> {
        Some(self.kind.coding()?.range(self.own_bits()).into_inner().into())
    }

    fn range(&self) -> Option<[Number; 2]> {
        let has_bounds = self.bounds.min.or(self.bounds.max).is_some();
        let ends = match self.raw_range() {
            Some(ends) => ends.map(|raw| Some(Number::integer(raw))),
            None if has_bounds => [f32::MIN, f32::MAX].map(Number::from_f32),
            None => return None,
        };
        let [first, last] = ends.map(|raw| self.scaled(raw?));
        let is_reversed = self.scale.is_some_and(|scale| scale.digits < 0);
        Some(self.bounds.narrow(if is_reversed { [last?, first?] } else { [first?, last?] }))
    }

    fn text_words(&self, text: &str, length: u16, chars: Chars) -> Result<Vec<u16>, WriteError> {
        let per_word = if chars == Chars::Both { 2 } else { 1 };
        // Of a point too long for one write, the terminator must fit in as well.
        let fits = self.kind.width() <= MAX_WRITTEN_REGISTERS;
        let room = if fits { length } else { MAX_WRITTEN_REGISTERS * per_word - 1 };
        if text.len() > room.into() || text.contains('\0') {
            return Err(WriteError::BadText(room));
        }
        let mut bytes = text.bytes();
        let word = |_| {
            let mut next = || bytes.next().unwrap_or(0);
            self.order.arrange(u16::from_be_bytes(match chars {
                Chars::Both => [next(), next()],
                Chars::High => [next(), 0],
                Chars::Low => [0, next()],
            }))
        };
        Ok((0..self.kind.width().min(MAX_WRITTEN_REGISTERS)).map(word).collect())
    }
}

fn flag(text: &str) -> Result<bool, WriteError> {
    match text {
        "true" | "1" => Ok(true),
        "false" | "0" => Ok(false),
        _ => Err(WriteError::NotABool),
    }
}

#[cfg(test)]
mod tests {
    use metergate_telemetry::encoding::Bounds;
    use proptest::prelude::*;

    use super::*;
    use crate::Order;

    const I16: Kind = Kind::Signed { words: 1 };

    fn point(kind: Kind, scale: &str, offset: &str) -> Point {
        let plain = Point::new("40001".parse().unwrap(), kind);
        Point { scale: scale.parse().ok(), offset: offset.parse().ok(), ..plain }
    }

    fn encode(point: &Point, text: &str) -> Result<(Write, String), WriteError> {
        point.encode(&Value::Text(text.into())).map(|(write, held)| (write, held.to_string()))
    }

    #[test]
    fn scale_and_offset_are_inverted_and_the_result_rounded() {
        let point = point(I16, "0.1", "-40");
        for (asked, raw, held) in
            [("21.5", 615, "21.5"), ("21.55", 616, "21.6"), ("-50", -100, "-50.0")]
        {
            let words = vec![i16::cast_unsigned(raw)];
            assert_eq!(encode(&point, asked), Ok((Write::Registers(words), held.into())));
        }
    }

    #[test]
    fn a_value_that_does_not_fit_is_refused_with_the_range() {
        let range = ["-3276.8", "3276.7"].map(|end| end.parse().unwrap());
        for text in ["3276.75", "-3276.9", "1e30000"] {
            let refused = encode(&point(I16, "0.1", ""), text);
            assert_eq!(refused, Err(WriteError::OutOfRange(Some(range))));
        }
        assert_eq!(encode(&point(Kind::F32, "", ""), "1e39"), Err(WriteError::OutOfRange(None)));
        assert!(encode(&point(Kind::Bcd { words: 1 }, "", ""), "10000").is_err());
        assert_eq!(encode(&point(I16, "", ""), "true"), Err(WriteError::NotANumber));
        assert_eq!(encode(&point(Kind::Bool, "", ""), "2"), Err(WriteError::NotABool));
    }

    #[test]
    fn a_bit_leaves_its_neighbours_and_follows_the_order() {
        let point = Point { order: Order::Badc, ..point(Kind::Bit(1), "", "") };
        assert_eq!(encode(&point, "1").unwrap().0, Write::Bit { keep: 0xFDFF, set: 0x0200 });
    }

    #[test]
    fn neither_a_value_nor_its_rounding_passes_a_bound() {
        let ends = ["5", "30.06"].map(|end| end.parse().unwrap());
        let bounds = Bounds { min: Some(ends[0]), max: Some(ends[1]) };
        let point = Point { bounds, ..point(I16, "0.1", "") };
        assert_eq!(encode(&point, "30.04").unwrap().1, "30.0");
        for text in ["4.99", "30.05", "31"] {
            assert_eq!(encode(&point, text), Err(WriteError::OutOfRange(Some(ends))));
        }
    }

    #[test]
    fn text_is_padded_and_never_cut() {
        let point = point(Kind::Text { bytes: 5, chars: Chars::Both }, "", "");
        assert_eq!(encode(&point, "007").unwrap().0, Write::Registers(vec![0x3030, 0x3700, 0]));
        assert_eq!(encode(&point, "abcdef"), Err(WriteError::BadText(5)));
    }

    proptest! {
        #![proptest_config(metergate_test_support::seeded(256))]

        #[test]
        fn whatever_was_read_is_written_back_as_it_was(
            words in prop::sample::select(&[1u16, 2, 4]),
            signed: bool,
            order in prop::sample::select(&[Order::Abcd, Order::Cdab, Order::Badc, Order::Dcba]),
            scale in prop::sample::select(&["", "0.1", "-0.003", "250"]),
            offset in prop::sample::select(&["", "-273.15"]),
            registers: [u16; 4],
        ) {
            let kind = if signed { Kind::Signed { words } } else { Kind::Unsigned { words } };
            let point = Point { order, ..point(kind, scale, offset) };
            let registers = registers[..words.into()].to_vec();
            let value = point.decode(&registers).unwrap();
            prop_assert_eq!(point.encode(&value), Ok((Write::Registers(registers), value)));
        }

        #[test]
        fn no_number_panics(digits: i128, exponent: i16, float: bool) {
            let kind = if float { Kind::F64 } else { Kind::Bcd { words: 4 } };
            let value = Value::Number(Number::new(digits, exponent));
            if let Ok((Write::Registers(words), _)) = point(kind, "0.01", "5").encode(&value) {
                prop_assert_eq!(words.len(), 4);
            }
        }
    }
}
