//! Whether 32410 is input register 2410, or the offset 32410.

use metergate_modbus::{Register, Table};
use metergate_text::text;

use super::Survey;
use crate::register::{self, Numbering, Style};
use crate::report::Report;
use crate::titles::{self, Column};
use crate::{Addresses, notation};

/// A table that is numbered as 40001 is has a register among its first ones. Those that begin at
/// 32000 or 43000 are mostly wire offsets.
const FAR_FROM_THE_START: u16 = 999;

impl Survey<'_> {
    pub(super) fn numbering(&self, report: &mut Report) -> Numbering {
        let (title, told) = (self.header.title(Column::Register), &self.options.addresses);
        let (mut numbered, mut has_offsets) = (Vec::new(), false);
        for line in self.lines {
            let digits = self.header.text(line, Column::Register).and_then(register::bare_digits);
            let Some(digits) = digits else { continue };
            let function = self.header.text(line, Column::Function);
            let function = function.or(self.header.text(line, Column::Table));
            let is_word = match function.and_then(|it| notation::function(it).ok()) {
                Some(tables) => tables.iter().any(|table| !table.holds_bits()),
                None => self.options.function.is_some() || line.heading.is_some(),
            };
            match digits.parse::<Register>() {
                Ok(register) => numbered.push((register, digits)),
                Err(_) => {
                    has_offsets |= is_word && self.type_of(line).is_none_or(|it| !it.is_flag())
                }
            }
        }
        let among_numbered = numbered.iter().any(|(it, _)| it.table >= Table::Input);
        let lowest = numbered.iter().min_by_key(|(register, _)| register.offset);
        let from_one = titles::counts_from_one(title) || told.contains(&Addresses::FromOne);
        let style = match lowest {
            _ if told.contains(&Addresses::Modicon) => Style::Modicon,
            _ if told.contains(&Addresses::Wire) || titles::says(title, &["wire"]) => Style::Wire,
            Some((it, _)) if has_offsets || it.offset >= FAR_FROM_THE_START => Style::Doubtful,
            _ => Style::LikelyModicon,
        };
        let radix = if told.contains(&Addresses::Hex) { Some(16) } else { titles::radix(title) };
        if let (Some((register, digits)), Style::LikelyModicon) = (lowest, style)
            && among_numbered
            && register.offset > 0
            && radix != Some(16)
        {
            report.notes.push(text!(
                "{digits} is taken as {register}, and the other rows alike; if the manual's requests carry these very numbers, give --addresses wire",
                "{digits} 按 {register} 处理，其他行同理；如果手册的报文里用的就是这些数，请加 --addresses wire"
            ));
        }
        Numbering { radix, from_one, style, among_numbered }
    }
}
