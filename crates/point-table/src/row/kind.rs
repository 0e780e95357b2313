//! A row's type, which several of its cells may speak of.

use metergate_modbus::{Chars, Kind};
use metergate_sheet::folded;
use metergate_text::{Text, text};

use super::{Assumption, RowReader};
use crate::layout::type_named;
use crate::register::{self, Located};
use crate::report::{Fault, Question};
use crate::titles::Column;
use crate::types::{self, Shape, Suffix, Type};
use crate::words::argument;
use crate::{notation, remark};

const MAX_STRING_BYTES: u32 = 250;

/// The lowest and the highest.
type Bits = (u8, u8);

impl RowReader<'_, '_> {
    pub(super) fn stated_type(&mut self) -> Option<Type> {
        let options = self.layout.options;
        if let Some(chosen) = options.type_of_row(self.draft.line.number) {
            return Some(chosen);
        }
        let own = self.read(Column::Type, |word| {
            type_named(Some(word), options).ok_or_else(|| {
                let word = argument(word);
                text!(
                    "is not a known type: give --type {word}=TYPE, where TYPE is u16, i16, u32, i32, u64, i64, f32, f64, bcd16, bool or string16",
                    "不是已知的数据类型：请加 --type {word}=类型，类型为 u16、i16、u32、i32、u64、i64、f32、f64、bcd16、bool 或 string16"
                )
            })
        });
        let stated =
            own.or_else(|| type_named(None, options).filter(|_| !self.failed(Column::Type)));
        let is_signed = self.read(Column::Signed, |cell| {
            notation::yes_or_no(cell)
                .ok_or(text!("is neither yes nor no: write one of them", "不是“是”或“否”：请改写"))
        });
        is_signed.map_or(stated, |it| Some(Self::with_sign(stated, it)))
    }

    fn with_sign(stated: Option<Type>, is_signed: bool) -> Type {
        let of_width = |words| {
            Shape::Known(if is_signed { Kind::Signed { words } } else { Kind::Unsigned { words } })
        };
        let shape = match stated.map(|it| it.shape) {
            Some(Shape::Known(Kind::Signed { words } | Kind::Unsigned { words })) => {
                of_width(words)
            }
            None | Some(Shape::Integer { .. }) => Shape::Integer { is_signed },
            Some(other) => other,
        };
        Type { shape, order: stated.map_or(Suffix::Absent, |it| it.order) }
    }

    pub(super) fn kind(
        &mut self,
        stated: Option<Type>,
        at: &Located,
        bits: Option<Bits>,
    ) -> Option<(Kind, Option<Bits>)> {
        let (register, is_flag) = (at.register, stated.is_none_or(Type::is_flag));
        let (column, why) = match (bits, register.table.holds_bits()) {
            (None | Some((0, 0)), true) if is_flag => return Some((Kind::Bool, None)),
            (Some((bit @ ..16, last)), false) if is_flag && bit == last => {
                return Some((Kind::Bit(bit), None));
            }
            (None | Some((0, 0)), true) => (
                Column::Type,
                text!(
                    "does not fit {register}, which is a single bit: write bool, or correct the register",
                    "不适用于 {register}（只有一位）：请写 bool，或改正寄存器地址"
                ),
            ),
            (None, false) if stated.and_then(Type::kind) == Some(Kind::Bit(0)) => (
                Column::Type,
                text!(
                    "does not say which bit: give 0 to 15 in a column \"bit\"",
                    "没有说明是哪一位：请在“位号”列中填写 0 到 15"
                ),
            ),
            (None, false) => return Some((self.sized(stated, at)?, None)),
            (Some((low, high)), holds_bits) => {
                let kind = self.sized(stated, at)?;
                let is_unsigned = matches!(kind, Kind::Unsigned { .. }) && !holds_bits;
                if is_unsigned && low < high && u16::from(high) < 16 * kind.width() {
                    return Some((kind, bits));
                }
                let why = text!(
                    "goes only with the type bit in a register, or as a range such as 4-7 with an unsigned type: change the type, or empty this cell",
                    "单个位只能用于寄存器中类型为 bit 的点，4-7 这样的范围只能用于无符号类型：请修改数据类型，或清空此单元格"
                );
                (Column::Bit, why)
            }
        };
        self.draft.refuse(column, why);
        None
    }

    /// The type, as wide as the row says and no other.
    fn sized(&mut self, stated: Option<Type>, at: &Located) -> Option<Kind> {
        let length = self.draft.text(Column::Length);
        let bits = length.and_then(|it| self.layout.lengths.bits(it));
        let shape = stated.map(|it| it.shape);
        let kind = match shape {
            Some(Shape::Known(kind)) => Ok(kind),
            Some(Shape::Integer { is_signed }) => self.integer(is_signed, bits),
            Some(Shape::Text(count)) => {
                self.string(count, bits.or(at.span.map(|it| 16 * it.unsigned_abs())))
            }
            None => self.untyped(length.is_some() || at.span.is_some()),
        };
        let kind = kind.map_err(|fault| self.draft.refuse(Column::Type, fault)).ok()?;
        let (width, name) = (kind.width(), types::name(kind));
        let is_contradicted = match bits {
            Some(bits) => kind.is_numeric() && bits != 16 * u32::from(width),
            None => shape.is_none() && length.is_some(),
        };
        if is_contradicted {
            let why = text!(
                "is not the length of {name}, which takes {width} register(s) of two bytes: correct the length or the type, or give --column ignore={argument}",
                "与 {name} 的长度（{width} 个寄存器，每个 2 字节）不符：请改正长度或数据类型，或加 --column ignore={argument}",
                argument = self.layout.header.argument(self.draft.index(Column::Length)?)
            );
            self.draft.refuse(Column::Length, why);
        }
        Some(kind)
    }

    fn integer(&self, is_signed: bool, bits: Option<u32>) -> Result<Kind, Fault> {
        let Some(words) = [1, 2, 4].into_iter().find(|words| Some(16 * u32::from(*words)) == bits)
        else {
            if let Some(index) = self.draft.index(Column::Length).filter(|it| {
                bits.is_none()
                    && self.draft.line.text(*it).is_some_and(|it| it.parse::<u8>().is_ok())
            }) {
                return Err(Question::Length.ask(text!(
                    "does not say how wide it is, nor the length what it counts: give --column words={argument} if that is registers, or --column bytes={argument}",
                    "没有说明位数，长度的单位也不明确：如果是寄存器个数，请加 --column words={argument}；如果是字节数，请加 --column bytes={argument}",
                    argument = self.layout.header.argument(index)
                )));
            }
            let word =
                self.draft.text(Column::Type).map(|it| argument(it) + "=").unwrap_or_default();
            return Err(Fault::from(text!(
                "does not say how wide it is: give --type {word}TYPE, with i16 or u16 (unsigned) for one register, or i32 or u32 for two",
                "没有说明位数：请加 --type {word}类型，占一个寄存器是 i16 或 u16（无符号），占两个是 i32 或 u32"
            )));
        };
        Ok(if is_signed { Kind::Signed { words } } else { Kind::Unsigned { words } })
    }

    fn string(&mut self, count: Option<u16>, bits: Option<u32>) -> Result<Kind, Fault> {
        let bytes = match (count.map(u32::from), bits) {
            (Some(count), Some(bits)) if count.div_ceil(2) * 16 == bits => Some(count),
            (Some(count), Some(bits)) => (count * 16 == bits).then_some(2 * count),
            (None, bits) => bits.map(|bits| bits / 8),
            (Some(count), None) if self.layout.lengths.strings_count_registers => {
                self.assume(Assumption::StringRegisters);
                Some(2 * count)
            }
            (Some(count), None) => {
                self.assume(Assumption::StringBytes);
                Some(count)
            }
        };
        let bytes = bytes.filter(|it| (1..=MAX_STRING_BYTES).contains(it)).ok_or_else(|| {
            text!(
                "needs one clear length, from 1 to {MAX_STRING_BYTES} bytes: write it as in string(16)",
                "需要唯一、明确的长度（1 到 {MAX_STRING_BYTES} 字节）：请写成 string(16) 的形式"
            )
        })?;
        Ok(Kind::Text { bytes: bytes as u16, chars: Chars::Both })
    }

    fn untyped(&mut self, has_length: bool) -> Result<Kind, Fault> {
        let position = register::position(
            self.draft.text(Column::Register).unwrap_or_default(),
            self.layout.numbering.radix,
        );
        if !has_length && position.is_some_and(|it| self.layout.lengths.is_in_steps_of_two(it)) {
            return Err(Question::Type.ask(text!(
                "has no type, and the rows lie two registers apart: give --type f32, --type u32 or --type i32 for such rows, or --type u16",
                "没有数据类型，而各行相隔两个寄存器：请用 --type f32、--type u32、--type i32 或 --type u16 指定这些行的类型"
            )));
        }
        if let Some(row) = self.layout.row_about_type {
            return Err(Question::Type.ask(text!(
                "has no type, and row {row} speaks of one: give --type TYPE for such rows, such as --type i16 or --type u16",
                "没有数据类型，而第 {row} 行提到了类型：请用 --type 指定这些行的类型，如 --type i16 或 --type u16"
            )));
        }
        if let Some((index, _)) = self.remarks().into_iter().find(|it| remark::names_a_type(it.1)) {
            let why = text!(
                "seems to give a type: put it in a column \"type\", or give --type {row}=TYPE, such as i16 or u32",
                "似乎给出了数据类型：请填入“数据类型”列，或加 --type {row}=类型，如 i16、u32",
                row = self.word()
            );
            self.draft.refuse_at(index, why.into());
        }
        // Without a header, a line of settings can pass for a point.
        if self.layout.header.row == 0 && self.draft.index(Column::Type).is_some() {
            return Err(super::empty().into());
        }
        self.assume(Assumption::Unsigned16);
        Ok(Kind::Unsigned { words: 1 })
    }

    /// `BCD` or `signed` beside a type that is not.
    pub(super) fn check_type_against_remarks(&mut self, stated: Option<Type>, kind: Kind) {
        if stated.is_none() || self.layout.options.type_of_row(self.draft.line.number).is_some() {
            return;
        }
        if let Some((index, _)) =
            self.remarks().into_iter().find(|it| remark::contradicts(it.1, kind))
        {
            let why = text!(
                "seems to give another type than {name}: give --type {row}=TYPE, such as i16 (two's complement), sm16 (a sign bit), bcd16 or {name}",
                "似乎给出了与 {name} 不同的数据类型：请加 --type {row}=类型，如 i16（补码）、sm16（原码）、bcd16 或 {name}",
                name = types::name(kind),
                row = self.word()
            );
            self.draft.refuse_at(index, why.into());
        }
    }
}

/// `3`, `bit3` or `4-7`.
pub(super) fn bits(text: &str) -> Result<Bits, Text> {
    let text = folded(text).replace("bit", "");
    let number = |it: &str| it.trim().trim_end_matches(".0").parse::<u8>().ok();
    let bits = match text.split_once(['-', '~']) {
        Some((first, last)) => number(first).zip(number(last)).map(|(a, b)| (a.min(b), a.max(b))),
        None => number(&text).filter(|bit| *bit < 16).map(|bit| (bit, bit)),
    };
    bits.ok_or_else(|| {
        text!(
            "is not a bit: write 0 (the least significant) to 15, or a range such as 4-7",
            "不是位号：请写 0（最低位）到 15，或 4-7 这样的范围"
        )
    })
}
