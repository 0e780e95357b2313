//! One row as a point, by the rules that the configuration has for `points`.

mod checks;

use metergate_modbus::{Kind, Order, Register, Table};
use metergate_sheet::{Cell, Row, folded, is_placeholder, quoted};
use metergate_telemetry::Number;
use metergate_text::{Text, text};

use crate::header::{Column, Header};
use crate::notation;
use crate::profile::Point;
use crate::register::{Context, Located};
use crate::scale::{self, DecimalMarks, ONE};

const MAX_NAME_BYTES: usize = 64;

/// What was filled in where a row is silent.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Assumption {
    FromZero,
    Holding,
    Unsigned16,
    HighByteFirst,
    Unscaled,
    ScaleFromUnit,
}

impl Assumption {
    pub(crate) fn describe(self) -> Text {
        match self {
            Self::FromZero => text!(
                "the register is taken as a decimal offset from 0; if the manual differs, title the column \"register (from 1)\" or \"register (hex)\"",
                "地址按从 0 起算的十进制偏移处理；如与手册不符，请把列名改为“寄存器地址(从1起)”或“寄存器地址(十六进制)”"
            ),
            Self::Holding => text!(
                "no function is given, so it is 03; if the manual says 04, give --function 04",
                "未填写功能码，按 03 处理；如手册写的是 04，请加 --function 04"
            ),
            Self::Unsigned16 => text!(
                "no type is given, so it is u16; compare with the manual",
                "未填写数据类型，按 u16 处理；请与手册核对"
            ),
            Self::HighByteFirst => text!(
                "no byte order is given, so it is ABCD; compare a value with the device's display",
                "未填写字节序，按 ABCD 处理；请与设备显示的数值核对"
            ),
            Self::Unscaled => text!(
                "no scale is given, so it is 1; compare with the manual",
                "未填写系数，按 1 处理；请与手册核对"
            ),
            Self::ScaleFromUnit => {
                text!("the number in the unit is taken as the scale", "单位中的数字已作为系数")
            }
        }
    }
}

/// What all the rows under one header have in common.
pub(crate) struct Layout {
    pub(crate) header: Header,
    pub(crate) marks: DecimalMarks,
    pub(crate) has_numbered_registers: bool,
    /// For rows that do not tell theirs.
    pub(crate) function: Option<Table>,
}

pub(crate) struct RowReader<'a> {
    layout: &'a Layout,
    row: &'a Row,
    pub(crate) faults: Vec<(Column, Text)>,
    pub(crate) assumptions: Vec<Assumption>,
}

impl<'a> RowReader<'a> {
    pub(crate) fn new(layout: &'a Layout, row: &'a Row) -> Self {
        Self { layout, row, faults: Vec::new(), assumptions: Vec::new() }
    }

    /// Goes on after a fault, to find them all.
    pub(crate) fn point(&mut self) -> Option<Point> {
        let marks = self.layout.marks;
        let name = self.require(Column::Name, label);
        let stated_kind = self.read(Column::Type, notation::kind);
        let located = self.locate(stated_kind);
        let bit = self.read(Column::Bit, bit);
        let order = self.read(Column::Order, notation::order);
        let (scale, unit) = self.scale_and_unit();
        let offset = self.read(Column::ValueOffset, |text| marks.number(text));
        let offset = offset.filter(|offset| offset.digits != 0);
        let located =
            located.filter(|_| !self.failed(Column::Type) && !self.failed(Column::Bit))?;
        let register = located.register;
        let kind = self.kind(stated_kind, bit, register)?;
        if order.is_none() && kind.is_numeric() && kind.width() > 1 {
            self.assumptions.push(Assumption::HighByteFirst);
        }
        if scale.is_none() && kind.is_numeric() && self.layout.header.index(Column::Scale).is_some()
        {
            self.assumptions.push(Assumption::Unscaled);
        }
        let scale = scale.unwrap_or(ONE);
        let order = order.filter(|_| !register.table.holds_bits()).unwrap_or(Order::Abcd);
        let name = name.unwrap_or_default();
        let point = Point { name, register, kind, order, scale, offset, unit };
        self.check_extent(&located, kind);
        self.check_fit(&point);
        self.check_unclear_columns(register);
        self.faults.is_empty().then_some(point)
    }

    fn locate(&mut self, kind: Option<Kind>) -> Option<Located> {
        let Layout { header, has_numbered_registers, function, .. } = self.layout;
        let tables = (self.read(Column::Function, notation::function))
            .or_else(|| self.read(Column::Table, notation::table));
        let context = Context {
            tables: &tables.unwrap_or_default(),
            kind,
            numbering: header.numbering(),
            among_numbered: *has_numbered_registers,
        };
        let (located, is_assumed) = self.require(Column::Register, |text| {
            // Manuals that print bare offsets in hex are nearly all of holding registers.
            let folded = metergate_sheet::folded(text);
            let is_hex = folded.ends_with('h') || folded.starts_with("0x");
            let usual = (is_hex && kind.is_none_or(Kind::is_numeric)).then_some(Table::Holding);
            match (context.locate(text), function.or(usual)) {
                (Err(_), Some(table)) if context.tables.is_empty() => {
                    Ok((Context { tables: &[table], ..context }.locate(text)?, function.is_none()))
                }
                (located, _) => Ok((located?, false)),
            }
        })?;
        self.assumptions.extend(is_assumed.then_some(Assumption::Holding));
        self.assumptions.extend(located.assumed_from_zero.then_some(Assumption::FromZero));
        Some(located)
    }

    fn kind(&mut self, stated: Option<Kind>, bit: Option<u8>, at: Register) -> Option<Kind> {
        let (column, why) = match (stated, bit, at.table.holds_bits()) {
            (None | Some(Kind::Bool | Kind::Bit(_)), None | Some(0), true) => {
                return Some(Kind::Bool);
            }
            (None | Some(Kind::Bool | Kind::Bit(_)), Some(bit), false) => {
                return Some(Kind::Bit(bit));
            }
            (_, Some(1..), true) | (_, Some(_), false) => (
                Column::Bit,
                text!(
                    "goes only with the type bit in a register: change the type, or empty this cell",
                    "只能用于寄存器中类型为 bit 的点：请修改数据类型，或清空此单元格"
                ),
            ),
            (_, _, true) => (
                Column::Type,
                text!(
                    "does not fit {at}, which is a single bit: write bool, or correct the register",
                    "不适用于 {at}（只有一位）：请写 bool，或改正寄存器地址"
                ),
            ),
            (Some(Kind::Bit(_)), None, false) => (
                Column::Type,
                text!(
                    "does not say which bit: give 0 to 15 in a column \"bit\"",
                    "没有说明是哪一位：请在“位号”列中填写 0 到 15"
                ),
            ),
            (Some(kind), None, false) => return Some(kind),
            (None, None, false) => {
                self.assumptions.push(Assumption::Unsigned16);
                return Some(Kind::Unsigned { words: 1 });
            }
        };
        self.refuse(column, &why);
        None
    }

    fn scale_and_unit(&mut self) -> (Option<Number>, Option<String>) {
        let marks = self.layout.marks;
        let scale = self.read(Column::Scale, |text| marks.scale(text));
        let unit = self.read(Column::Unit, label);
        let Some((factor, bare_unit)) = unit.as_deref().and_then(scale::split_unit) else {
            return (scale, unit);
        };
        match marks.scale(factor) {
            Ok(factor) if scale.is_none_or(|scale| scale == factor) => {
                self.assumptions.push(Assumption::ScaleFromUnit);
                return (Some(factor), Some(bare_unit.to_owned()));
            }
            _ => self.refuse(
                Column::Unit,
                &text!(
                    "holds a factor of its own: put the whole factor under \"scale\", and only the unit here",
                    "本身带有系数：请把完整的系数填在“系数”列，这里只写单位"
                ),
            ),
        }
        (None, None)
    }

    fn cell(&self, column: Column) -> Option<&'a Cell> {
        self.row.get(&self.layout.header.index(column)?)
    }

    pub(crate) fn text(&self, column: Column) -> Option<&'a str> {
        let text = self.cell(column)?.text()?;
        (!is_placeholder(text)).then_some(text)
    }

    fn failed(&self, column: Column) -> bool {
        self.faults.iter().any(|(failed, _)| *failed == column)
    }

    pub(crate) fn refuse(&mut self, column: Column, why: &Text) {
        let shown = self.text(column).map(|text| quoted(text) + " ").unwrap_or_default();
        self.faults.push((column, text!("{shown}{why}", "{shown}{why}")));
    }

    fn read<T>(&mut self, column: Column, parse: impl Fn(&str) -> Result<T, Text>) -> Option<T> {
        let parsed = match self.cell(column)? {
            Cell::Text(_) | Cell::Number(_) => parse(self.text(column)?),
            Cell::Time(_) | Cell::Unusable => Err(text!(
                "holds a date, an error or a formula with no saved result: format the cell as text and type the value",
                "是日期、错误值或没有保存结果的公式：请把单元格设为文本格式后重新输入"
            )),
        };
        parsed.map_err(|why| self.refuse(column, &why)).ok()
    }

    fn require<T>(&mut self, column: Column, parse: impl Fn(&str) -> Result<T, Text>) -> Option<T> {
        let value = self.read(column, parse);
        if value.is_none() && !self.failed(column) {
            let why = text!("is empty: fill it in, or delete the row", "为空：请填写，或删除此行");
            self.refuse(column, &why);
        }
        value
    }
}

fn label(text: &str) -> Result<String, Text> {
    if text.len() > MAX_NAME_BYTES || text.contains(char::is_control) {
        return Err(text!(
            "is longer than {MAX_NAME_BYTES} bytes, or has a control character: type a shorter one",
            "超过 {MAX_NAME_BYTES} 字节（一个汉字占 3 字节）或含有控制字符：请重新输入较短的文字"
        ));
    }
    Ok(text.to_owned())
}

fn bit(text: &str) -> Result<u8, Text> {
    let text = folded(text);
    let number = text.trim_start_matches("bit").trim_end_matches(".0").trim().parse().ok();
    number.filter(|bit| *bit < 16).ok_or_else(|| {
        text!(
            "is not a bit: write 0 (the least significant) to 15",
            "不是位号：请写 0（最低位）到 15"
        )
    })
}
