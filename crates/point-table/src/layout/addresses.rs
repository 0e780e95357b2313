//! How a table counts: whether 32410 is input register 2410, and whether 10 is 9, 10 or 16.

use metergate_modbus::{Register, Table};
use metergate_sheet::quoted;
use metergate_text::{Text, text};

use super::Survey;
use crate::register::{self, Numbering, Style};
use crate::report::Report;
use crate::sections::Line;
use crate::titles::{self, Column};
use crate::words::mentions;
use crate::{Addresses, asides, notation, prose};

/// A table that is numbered as 40001 is has a register among its first ones. Those that begin at
/// 32000 or 43000 are mostly wire offsets.
const FAR_FROM_THE_START: u16 = 999;
/// In a title, these speak against 40001 as the first register.
const WIRE_WORDS: &str = "protocol pdu telegram frame offset physical 协议 报文 偏移 物理";
/// And these against 0.
const NUMBER_WORDS: &str = "number no nr num nummer plc modicon 3x 4x 3xxx 4xxx 编号 寄存器号 组态";

/// A row whose register is not written as 40001 is.
struct Offset {
    position: u32,
    /// With no `0x` or `H`, and not under a title that says hex.
    is_decimal: bool,
    is_wide: bool,
}

impl Survey<'_> {
    pub(super) fn numbering(&self, all: &[Line], report: &mut Report) -> Numbering {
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
        let from_one = prose::origin(title) == Some(1) || told.contains(&Addresses::FromOne);
        let is_from_zero = prose::origin(title) == Some(0)
            || mentions(title, WIRE_WORDS)
            || self.prose.is_from_zero;
        let style = match lowest {
            _ if told.contains(&Addresses::Modicon) => Style::Modicon,
            _ if told.contains(&Addresses::Wire) || titles::says(title, &["wire"]) => Style::Wire,
            Some((it, _)) if has_offsets || is_from_zero || it.offset >= FAR_FROM_THE_START => {
                Style::Doubtful
            }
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
        let numbering = Numbering { radix, from_one, style, among_numbered };
        let offsets = Vec::from_iter(all.iter().filter_map(|line| self.offset(line, numbering)));
        let doubts = [
            self.unknown_aside(&offsets),
            self.may_be_hex(&offsets, numbering),
            self.may_count_from_one(&offsets, numbering),
            self.may_have_a_base(&offsets),
        ];
        let index = self.header.index(Column::Register).unwrap_or_default();
        doubts.iter().flatten().for_each(|why| report.refuse_column(self.header, index, why));
        numbering
    }

    fn offset(&self, line: &Line, numbering: Numbering) -> Option<Offset> {
        let cell = self.header.text(line, Column::Register).filter(|it| !it.contains(':'))?;
        let (digits, stated) = (register::bare_digits(cell), self.type_of(line));
        let is_decimal = digits.is_some() && numbering.radix != Some(16);
        let is_word = stated.is_some_and(|it| !it.is_flag()) && !numbering.among_numbered;
        let is_numbered = digits.and_then(|it| it.parse::<Register>().ok()).is_some_and(|it| {
            is_decimal && numbering.style != Style::Wire && !(it.table.holds_bits() && is_word)
        });
        let position = register::position(cell, numbering.radix).filter(|_| !is_numbered)?;
        let is_wide = stated.and_then(|it| it.kind()).is_some_and(|it| it.width() > 1);
        Some(Offset { position, is_decimal, is_wide })
    }

    fn is_told_any(&self, styles: &[Addresses]) -> bool {
        styles.iter().any(|it| self.options.addresses.contains(it))
    }

    fn unknown_aside(&self, offsets: &[Offset]) -> Option<Text> {
        let is_open =
            !offsets.is_empty() && self.options.addresses.is_empty() && self.options.base.is_none();
        let aside = asides::unexplained(self.header.title(Column::Register), Column::Register);
        let aside = quoted(&aside.filter(|_| is_open)?);
        Some(text!(
            "{aside} in the title is not understood: give --addresses wire if the requests carry these very numbers, or else --addresses hex, --addresses from-1 or --base",
            "无法确定列名中 {aside} 的含义：如果报文里用的就是这些数，请加 --addresses wire，否则请加 --addresses hex、--addresses from-1 或 --base"
        ))
    }

    fn may_be_hex(&self, offsets: &[Offset], numbering: Numbering) -> Option<Text> {
        let is_open = numbering.radix.is_none()
            && !self.is_told_any(&[Addresses::Wire, Addresses::Modicon])
            && offsets.iter().any(|it| it.is_decimal && it.position > 9);
        let row = self.prose.hex.filter(|_| is_open)?;
        Some(text!(
            "may be hexadecimal, of which row {row} speaks: give --addresses hex, or --addresses wire if they are decimal",
            "可能是十六进制（见第 {row} 行）：如果是，请加 --addresses hex；如果是十进制，请加 --addresses wire"
        ))
    }

    fn may_count_from_one(&self, offsets: &[Offset], numbering: Numbering) -> Option<Text> {
        let title = self.header.title(Column::Register);
        let lowest = offsets.iter().min_by_key(|it| it.position).filter(|it| it.position > 0)?;
        let is_said = numbering.from_one
            || matches!(numbering.style, Style::Wire | Style::Modicon)
            || prose::origin(title).is_some();
        (!is_said).then_some(())?;
        let is_bare = lowest.is_decimal && !self.prose.is_from_zero && !mentions(title, WIRE_WORDS);
        let has_areas = [Column::Table, Column::Function]
            .iter()
            .flat_map(|it| self.cells(*it))
            .any(|it| notation::area(it).is_some());
        let wide = offsets.iter().filter(|it| it.is_wide);
        let is_odd = lowest.position == 1
            && lowest.is_wide
            && wide.clone().any(|it| it.position > 1)
            && wide.clone().all(|it| it.position % 2 == 1);
        let sign = match self.prose.from_one {
            Some(row) => text!("row {row} suggests", "见第 {row} 行"),
            None if !is_bare => return None,
            None if mentions(title, NUMBER_WORDS) => text!("the title suggests", "从列名看"),
            None if has_areas => text!("is usual beside 3x and 4x", "按 3 区、4 区编址时通常如此"),
            None if is_odd => {
                text!("wide values at 1, 3 and so on suggest", "多寄存器数值都在 1、3 等奇数地址")
            }
            None => return None,
        };
        Some(text!(
            "may count from 1, as {sign}: give --addresses from-1 if a request carries one less, or --addresses wire if it carries these very numbers",
            "可能从 1 起算（{sign}）：如果报文里的地址比表中小 1，请加 --addresses from-1；如果就是这些数，请加 --addresses wire"
        ))
    }

    fn may_have_a_base(&self, offsets: &[Offset]) -> Option<Text> {
        let lowest = offsets.iter().map(|it| it.position).min()?;
        // One that the rows have reached only says where they begin.
        let bases = Vec::from_iter(self.prose.bases.range(lowest + 1..));
        match (&bases[..], self.options.base) {
            ([], _) | ([_], Some(_)) | (_, Some(0)) => None,
            ([(base, row)], None) => Some(text!(
                "may count from the base address in row {row}: give --base {base} if it is added to each, or --base 0",
                "可能是相对于第 {row} 行基地址的偏移：如果各行都要加上它，请加 --base {base}，否则请加 --base 0"
            )),
            ([(_, one), (_, other), ..], _) => Some(text!(
                "may count from the different base addresses in rows {one} and {other}: import each block from a file of its own with --base, or give --base 0 if nothing is added",
                "可能分别相对于第 {one} 行和第 {other} 行的基地址：请把每一段单独存为文件并用 --base 导入；如果不用相加，请加 --base 0"
            )),
        }
    }
}
