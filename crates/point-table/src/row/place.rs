//! Where a row's value lies: its table, its register, and how far it reaches.

use metergate_modbus::{Kind, Table};
use metergate_sheet::folded;
use metergate_text::text;

use super::{Assumption, RowReader};
use crate::register::{self, Context, Located, Style};
use crate::report::{Fault, Question};
use crate::titles::Column;
use crate::types::{self, Type};
use crate::{Function, notation};

impl RowReader<'_, '_> {
    /// With the bit that a cell such as `40001.3` names.
    pub(super) fn locate(&mut self, stated: Option<Type>) -> Option<(Located, Option<u8>)> {
        let has_type = self.draft.text(Column::Type).is_some();
        let is_flag = stated.map(Type::is_flag).or(has_type.then_some(false));
        let own = (self.read(Column::Function, notation::function))
            .or_else(|| self.read(Column::Table, notation::table));
        let text = self.require(Column::Register, |it| Ok::<_, Fault>(folded(it)))?;
        let split = split_bit(&text).filter(|_| is_flag == Some(true));
        let (text, bit) = split.map_or((&text[..], None), |(text, bit)| (text, Some(bit)));
        if own.is_none() && (self.failed(Column::Function) || self.failed(Column::Table)) {
            return None;
        }
        let numbering = self.layout.numbering;
        let in_tables = |tables: &[Table]| Context { tables, is_flag, numbering }.locate(text);
        let alone = in_tables(own.as_deref().unwrap_or_default());
        let needs_table = matches!(&alone, Err(it) if it.question == Some(Question::Function));
        // Five digits may be an offset, and then a function that is given for the table reads it.
        let is_open = numbering.style != Style::Modicon
            && register::bare_digits(text).is_some_and(|it| {
                let is_word = is_flag != Some(true) && !numbering.among_numbered;
                it.len() == 5 && (it.starts_with(['3', '4']) || is_word)
            });
        let is_whole_bit =
            is_flag == Some(true) && bit.is_none() && self.draft.text(Column::Bit).is_none();
        let located = match self.shared_table(text, is_whole_bit, needs_table) {
            Ok(Some(table)) if own.is_none() && (needs_table || is_open) => in_tables(&[table]),
            Err(fault) if needs_table => Err(fault),
            _ => alone,
        };
        let located = located.and_then(|mut it| {
            let offset =
                it.register.offset.checked_add(self.layout.options.base.unwrap_or_default());
            it.register.offset = offset.ok_or_else(|| {
                text!(
                    "lies past 65535 with --base: correct either",
                    "加上 --base 后超过 65535：请改正"
                )
            })?;
            Ok(it)
        });
        let located = located.map_err(|mut fault| {
            // An empty cell among function codes is the row's own fault.
            let has_functions = self.layout.has_functions;
            fault.question.take_if(|it| *it == Question::Function && has_functions);
            self.draft.refuse(Column::Register, fault);
        });
        let located = located.ok()?;
        self.draft.assumptions.extend(located.assumed_from_zero.then_some(Assumption::FromZero));
        Some((located, bit))
    }

    /// The table of a row that names none.
    fn shared_table(
        &mut self,
        text: &str,
        is_whole_bit: bool,
        is_needed: bool,
    ) -> Result<Option<Table>, Fault> {
        let header = self.layout.header;
        // Manuals that print bare offsets in hex are nearly all of holding registers.
        let is_hex = text.ends_with('h') || text.starts_with("0x");
        let (table, assumption) = match (self.draft.line.heading, self.layout.options.function) {
            (Some(table), _) => (table, Some(Assumption::Heading)),
            (_, Some(Function::Reads(table)))
                if is_whole_bit && !table.holds_bits() && self.layout.has_mixed_access =>
            {
                let argument = header.argument(header.index(Column::Access).unwrap_or_default());
                return Err(Question::Access.ask(text!(
                    "holds a bool, so the table may span coils and inputs too: give --function by-access if writable rows are holding registers or coils and the others are inputs, or --column ignore={argument} if one function reads them all",
                    "是布尔量，此表可能还包含线圈和输入：如果可写的行是保持寄存器或线圈、只读的行是输入，请改用 --function by-access；如果都用同一功能码读取，请加 --column ignore={argument}"
                )));
            }
            (_, Some(Function::Reads(table))) => (table, None),
            (_, Some(Function::ByAccess)) => {
                let is_writable = self.draft.text(Column::Access).and_then(notation::is_writable);
                let is_writable = is_writable.ok_or_else(|| text!(
                    "is not marked as writable or read-only, which --function by-access needs: fill that in, or give --column access=TITLE",
                    "未注明是否可写，无法使用 --function by-access：请填写，或加 --column access=列名"
                ))?;
                let tables = [[Table::Input, Table::Holding], [Table::Discrete, Table::Coil]];
                (tables[usize::from(is_whole_bit)][usize::from(is_writable)], None)
            }
            _ if is_hex
                && !is_whole_bit
                && !self.layout.has_functions
                && !self.layout.has_inputs =>
            {
                (Table::Holding, Some(Assumption::Holding))
            }
            _ => return Ok(None),
        };
        self.draft.assumptions.extend(assumption.filter(|_| is_needed));
        Ok(Some(table))
    }

    pub(super) fn check_extent(&mut self, located: &Located, kind: Kind) {
        let (width, name) = (kind.width(), types::name(kind));
        let why = if located.span.is_some_and(|span| span != i32::from(width)) {
            text!(
                "is not the {width} register(s) that {name} takes: correct the range or the type",
                "与 {name} 所占的 {width} 个寄存器不符：请改正地址范围或数据类型"
            )
        } else if located.register.offset.checked_add(width - 1).is_none() {
            text!(
                "leaves no room for the {width} registers of {name}: correct the register or the type",
                "之后放不下 {name} 的 {width} 个寄存器：请改正地址或数据类型"
            )
        } else {
            return;
        };
        self.draft.refuse(Column::Register, why);
    }
}

/// `40001.b3`. In `40001.1` a spreadsheet may have cut bit 10 short, and `40001.0` may be no bit.
fn split_bit(text: &str) -> Option<(&str, u8)> {
    let (register, bit) = text.split_once(".b")?;
    Some((register, bit.trim_start_matches("it").parse().ok().filter(|bit| *bit < 16)?))
}
