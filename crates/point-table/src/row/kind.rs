//! A row's type and byte order, which several of its cells may speak of.

use metergate_modbus::{Chars, Kind, Order};
use metergate_sheet::{folded, keyword};
use metergate_text::{Text, text};

use super::{Assumption, RowReader};
use crate::layout::type_named;
use crate::register::{self, Located};
use crate::report::{Fault, Question};
use crate::titles::{self, Column};
use crate::types::{self, Shape, Suffix, Type};
use crate::{notation, remark};

const MAX_STRING_BYTES: u32 = 250;

/// The lowest and the highest.
type Bits = (u8, u8);

impl RowReader<'_, '_> {
    pub(super) fn stated_type(&mut self) -> Option<Type> {
        let options = self.layout.options;
        let own = self.read(Column::Type, |word| {
            type_named(Some(word), options).ok_or_else(|| {
                let word = argument(word);
                text!(
                    "is not a known type: give --type {word}=TYPE, where TYPE is u16, i16, u32, i32, u64, i64, f32, f64, bcd16, bool or string16",
                    "不是已知的数据类型：请加 --type {word}=类型，类型为 u16、i16、u32、i32、u64、i64、f32、f64、bcd16、bool 或 string16"
                )
            })
        });
        own.or_else(|| type_named(None, options).filter(|_| !self.failed(Column::Type)))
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
            let word = argument(self.draft.text(Column::Type).unwrap_or_default());
            return Err(Fault::from(text!(
                "does not say how wide it is: give --type {word}=TYPE, with i16 or u16 (unsigned) for one register, or i32 or u32 for two",
                "没有说明位数：请加 --type {word}=类型，占一个寄存器是 i16 或 u16（无符号），占两个是 i32 或 u32"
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
        if let Some(index) = self.remark_that(remark::names_a_type) {
            let why = text!(
                "seems to give a type: put it in a column \"type\", or give --type u16 for rows that have none",
                "似乎给出了数据类型：请填入“数据类型”列，或加 --type u16 指定没有类型的行"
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

    fn remark_that(&self, holds: fn(&str) -> bool) -> Option<usize> {
        self.layout
            .header
            .indexes(Column::Remark)
            .find(|it| self.draft.line.text(*it).is_some_and(holds))
    }

    /// `None` if nothing says.
    pub(super) fn order(&mut self, stated: Option<Type>, kind: Kind) -> Option<Order> {
        let is_wide = kind.is_numeric() && kind.width() > 1;
        let told = self.layout.options.order;
        // Swapping a single register's bytes is rare, and `--order DCBA` is not meant to.
        let or_told =
            |fault: Fault| told.map(|it| if is_wide { it } else { Order::Abcd }).ok_or(fault);
        let title = self.layout.header.title(Column::Order);
        let own = self.read(Column::Order, |cell| {
            let switched = switch(title, cell).map_or_else(|| notation::order(cell), Ok);
            switched.or_else(|why| or_told(Question::Order.ask(why)))
        });
        let named = match stated.map_or(Suffix::Absent, |it| it.order) {
            Suffix::Absent => None,
            Suffix::Clear(order) => Some(order),
            Suffix::Unclear if own.is_some() => None,
            Suffix::Unclear if told.is_some() && is_wide => told,
            Suffix::Unclear => {
                let word = argument(self.draft.text(Column::Type).unwrap_or_default());
                let (name, order) = (types::name(kind), if is_wide { "CDAB" } else { "BADC" });
                let why = text!(
                    "has no clear byte order: say which it is, as with --type {word}={name}_{order} (CDAB swaps words, BADC bytes, and DCBA both)",
                    "字节序不明确：请指定，如加 --type {word}={name}_{order}（CDAB 为字交换，BADC 为字节交换，DCBA 为两者都交换）"
                );
                self.draft.refuse(Column::Type, why);
                None
            }
        };
        let Some(order) = named.or(own).or(told.filter(|_| is_wide)) else {
            let remarked = self.remark_that(remark::names_an_order).map(|_| self.draft.line.number);
            let row = remarked
                .or(self.layout.row_about_order)
                .filter(|_| is_wide && !self.failed(Column::Order))?;
            let why = text!(
                "has no byte order, and row {row} speaks of one: give --order with ABCD (high word first), CDAB (low word first), BADC or DCBA",
                "没有字节序，而第 {row} 行提到了字节序：请用 --order 指定 ABCD（高字在前）、CDAB（低字在前）、BADC 或 DCBA"
            );
            self.draft.refuse(Column::Type, Question::Order.ask(why));
            return None;
        };
        let why = if own.is_some_and(|own| own != order) && is_wide {
            text!(
                "differs from the order in the type's name: correct one of them",
                "与数据类型中的字节序不一致：请改正其中一个"
            )
        } else if matches!(kind, Kind::Text { .. }) && order.reverses_words() {
            text!(
                "does not apply to the type string: empty this cell, or change the type",
                "不适用于 string 类型：请清空此单元格，或修改数据类型"
            )
        } else {
            return Some(order);
        };
        self.draft.refuse(if own.is_some() { Column::Order } else { Column::Type }, why);
        None
    }
}

/// A cell that is clear only with its title, such as a yes under `word swap`.
fn switch(title: &str, cell: &str) -> Option<Order> {
    let is_on = match keyword(cell).as_str() {
        "little" | "littleendian" | "小端" if titles::says(title, &["wordorder", "字序"]) => {
            return Some(Order::Cdab);
        }
        "true" | "yes" | "1" | "是" => true,
        "false" | "no" | "0" | "否" => false,
        _ => return None,
    };
    match is_on {
        true => titles::says(title, &["wordswap"]).then_some(Order::Cdab),
        false => titles::says(title, &["swap"]).then_some(Order::Abcd),
    }
}

/// A cell's word as a shell would take it.
fn argument(word: &str) -> String {
    let is_plain = word.len() <= 40 && word.chars().all(|it| it.is_alphanumeric() || it == '_');
    if is_plain { word.to_owned() } else { metergate_sheet::quoted(word) }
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
