use std::fmt;
use std::str::FromStr;

use metergate_text::{Text, text};

use crate::NotationError;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Table {
    Coil,
    Discrete,
    Input,
    Holding,
}

impl Table {
    pub fn holds_bits(self) -> bool {
        matches!(self, Self::Coil | Self::Discrete)
    }

    pub fn is_writable(self) -> bool {
        matches!(self, Self::Coil | Self::Holding)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Coil => "coil",
            Self::Discrete => "discrete",
            Self::Input => "input",
            Self::Holding => "holding",
        }
    }
}

/// A table, and the 0-based offset that goes on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Register {
    pub table: Table,
    pub offset: u16,
}

const UNKNOWN_FORM: NotationError = NotationError(Text::fixed(
    "is not a register: write 5 or 6 digits counted from 1 (\"40001\", \"400001\"), or coil, discrete, input or holding with an offset counted from 0 (\"holding:0x10\")",
    "不是寄存器地址：请写从 1 起算的 5 位或 6 位数字（\"40001\"、\"400001\"），或 coil、discrete、input、holding 加从 0 起算的偏移（\"holding:0x10\"）",
));

impl FromStr for Register {
    type Err = NotationError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once(':') {
            Some((table, offset)) => named(table.trim(), offset.trim()),
            None => numbered(text),
        }
    }
}

fn named(table: &str, offset: &str) -> Result<Register, NotationError> {
    let table = [Table::Coil, Table::Discrete, Table::Input, Table::Holding]
        .into_iter()
        .find(|known| known.name().eq_ignore_ascii_case(table))
        .ok_or(UNKNOWN_FORM)?;
    let offset = offset.to_ascii_lowercase();
    let offset = match offset.strip_prefix("0x").or(offset.strip_suffix('h')) {
        Some(hex) => u16::from_str_radix(hex, 16),
        None => offset.parse(),
    };
    let offset = offset.map_err(|_| {
        NotationError(text!(
            "needs an offset from 0 to 65535 (0xFFFF)",
            "的偏移须在 0 到 65535（0xFFFF）之间"
        ))
    })?;
    Ok(Register { table, offset })
}

fn numbered(text: &str) -> Result<Register, NotationError> {
    if !matches!(text.len(), 5 | 6) || !text.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(UNKNOWN_FORM);
    }
    let (table, number) = text.split_at(1);
    let table = match table {
        "0" => Table::Coil,
        "1" => Table::Discrete,
        "3" => Table::Input,
        "4" => Table::Holding,
        _ => return Err(UNKNOWN_FORM),
    };
    let offset = number.parse::<u32>().ok().and_then(|number| number.checked_sub(1));
    let offset = offset.and_then(|offset| offset.try_into().ok()).ok_or(NotationError(
        text!("is outside its table, which is numbered from 1 to 65536; for a manual that counts from 0, write the offset as in \"holding:0\"", "超出寄存器编号范围 1 到 65536；若手册从 0 起算，请写成偏移，如 \"holding:0\""),
    ))?;
    Ok(Register { table, offset })
}

impl fmt::Display for Register {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:0x{:04X}", self.table.name(), self.offset)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn every_notation_resolves() {
        for (text, resolved) in [
            ("00001", "coil:0x0000"),
            ("065536", "coil:0xFFFF"),
            ("10010", "discrete:0x0009"),
            ("39999", "input:0x270E"),
            ("40001", "holding:0x0000"),
            ("400001", "holding:0x0000"),
            ("465536", "holding:0xFFFF"),
            ("holding:0x10", "holding:0x0010"),
            ("Holding: 2006H", "holding:0x2006"),
            ("input:65535", "input:0xFFFF"),
        ] {
            assert_eq!(text.parse::<Register>().unwrap().to_string(), resolved);
        }
    }

    #[test]
    fn nothing_is_guessed() {
        for text in
            ["1", "4001", "40000", "465537", "20001", "2006H", "0x10", "holding:65536", "h:1"]
        {
            assert!(text.parse::<Register>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(metergate_test_support::seeded(256))]

        #[test]
        fn whatever_parses_reads_back(text in "(holding:|coil:)?[0-9xH４]{0,7}") {
            if let Ok(register) = text.parse::<Register>() {
                prop_assert_eq!(register.to_string().parse(), Ok(register));
            }
        }
    }
}
