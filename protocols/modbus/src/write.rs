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
    /// With the least and the greatest value that fit, for the integer types.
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
            Kind::Bool => self.order.split(flag(&text)?.into(), 1),
            Kind::Text { bytes, chars } => self.text_words(&text, bytes, chars)?,
            _ => {
                let number = text.parse().map_err(|_| WriteError::NotANumber)?;
                let bits = self.bits(number).ok_or_else(|| WriteError::OutOfRange(self.range()))?;
                self.order.split(bits, self.kind.width())
            }
        };
        let mut registers = words.clone();
        registers.resize(self.kind.width().into(), 0);
        let held = Self { no_value: Vec::new(), ..self.clone() }.decode(&registers);
        Ok((Write::Registers(words), held.ok_or(WriteError::OutOfRange(None))?))
    }

    fn bits(&self, value: Number) -> Option<u64> {
        let negated = self.offset.map(|offset| Number::new(-offset.digits, offset.exponent));
        let scaled = negated.map_or(Some(value), |negated| value.checked_add(negated))?;
        let scale = self.scale.unwrap_or(Number::integer(1));
        let float = |number: Number| number.to_string().parse::<f64>().ok();
        match self.kind {
            Kind::F32 => Some(((float(scaled)? / float(scale)?) as f32).to_bits().into()),
            Kind::F64 => Some((float(scaled)? / float(scale)?).to_bits()),
            _ => {
                let [least, greatest] = self.raw_range()?;
                let raw = scaled.rounded_quotient(scale)?;
                match self.kind {
                    _ if !(least..=greatest).contains(&raw) => None,
                    Kind::Bcd { .. } => u64::from_str_radix(&raw.to_string(), 16).ok(),
                    _ => Some(raw as u64),
                }
            }
        }
    }

    pub(crate) fn raw_range(&self) -> Option<[i128; 2]> {
        match self.kind {
            Kind::Unsigned { words } => Some([0, (1 << (16 * words)) - 1]),
            Kind::Signed { words } => Some([-(1 << (16 * words - 1)), (1 << (16 * words - 1)) - 1]),
            Kind::Bcd { words } => Some([0, 10_000i128.pow(words.into()) - 1]),
            _ => None,
        }
    }

    fn range(&self) -> Option<[Number; 2]> {
        let [first, last] = self.raw_range()?.map(|raw| self.scaled(Number::integer(raw)));
        let is_reversed = self.scale.is_some_and(|scale| scale.digits < 0);
        Some(if is_reversed { [last?, first?] } else { [first?, last?] })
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
    use proptest::prelude::*;

    use super::*;
    use crate::Order;

    const I16: Kind = Kind::Signed { words: 1 };

    fn point(kind: Kind, scale: &str, offset: &str) -> Point {
        Point {
            register: "40001".parse().unwrap(),
            kind,
            order: Order::Abcd,
            scale: scale.parse().ok(),
            offset: offset.parse().ok(),
            no_value: Vec::new(),
        }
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
