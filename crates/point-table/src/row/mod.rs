//! One row as a point, by the rules that the configuration has for `points`.

mod assumption;
mod kind;
mod order;
mod place;
mod remarks;
mod scaling;

use metergate_modbus::{Order, Register};
use metergate_sheet::{Cell, quoted};
use metergate_text::{Text, text};

pub(crate) use self::assumption::Assumption;
use crate::header::Header;
use crate::layout::Layout;
use crate::profile::Point;
use crate::report::Fault;
use crate::sections::Line;
use crate::titles::Column;

pub(crate) const MAX_NAME_BYTES: usize = 64;

/// A row that has been read, and is yet to be checked against the others.
pub(crate) struct Draft<'a> {
    pub(crate) header: &'a Header,
    pub(crate) line: Line<'a>,
    /// Known of some rows that have no point.
    pub(crate) register: Option<Register>,
    /// `None` if the row is refused, or has become part of another.
    pub(crate) point: Option<Point>,
    /// The column that names the row which holds a power of ten, and that row's name or address.
    pub(crate) power: Option<(Column, String)>,
    /// By the index of their column.
    pub(crate) faults: Vec<(usize, Fault)>,
    pub(crate) assumptions: Vec<Assumption>,
    pub(crate) notes: Vec<Text>,
}

struct RowReader<'a, 'b> {
    layout: &'b Layout<'a>,
    draft: Draft<'a>,
}

impl<'a> Draft<'a> {
    pub(crate) fn read(layout: &Layout<'a>, line: Line<'a>) -> Self {
        let (register, point, power, faults, assumptions, notes) = Default::default();
        let draft = Self {
            header: layout.header,
            line,
            register,
            point,
            power,
            faults,
            assumptions,
            notes,
        };
        let mut reader = RowReader { layout, draft };
        let point = reader.point();
        Self { point: point.filter(|_| reader.draft.faults.is_empty()), ..reader.draft }
    }

    pub(crate) fn text(&self, column: Column) -> Option<&'a str> {
        self.header.text(&self.line, column)
    }

    /// Of the columns with this meaning, the first that the row fills.
    fn index(&self, column: Column) -> Option<usize> {
        let mut indexes = self.header.indexes(column);
        indexes.find(|it| self.line.text(*it).is_some()).or(self.header.index(column))
    }

    /// A missing column is blamed on the register's.
    pub(crate) fn refuse(&mut self, column: Column, fault: impl Into<Fault>) {
        let index = self.index(column).or(self.index(Column::Register));
        self.refuse_at(index.unwrap_or_default(), fault.into());
    }

    fn refuse_at(&mut self, index: usize, Fault { why, question }: Fault) {
        let shown = self.line.text(index).map(|text| quoted(text) + " ").unwrap_or_default();
        self.faults.push((index, Fault { why: text!("{shown}{why}", "{shown}{why}"), question }));
        self.point = None;
    }
}

impl<'a> RowReader<'a, '_> {
    /// Goes on after a fault, to find them all.
    fn point(&mut self) -> Option<Point> {
        let name = self.require(Column::Name, label);
        let stated = self.stated_type();
        let located = self.locate(stated);
        self.draft.register = located.as_ref().map(|it| it.0.register);
        let bits = self.read(Column::Bit, kind::bits);
        let mut scaling = self.scaling();
        let (located, own_bit) =
            located.filter(|_| !self.failed(Column::Type) && !self.failed(Column::Bit))?;
        let (kind, bits) = self.kind(stated, &located, own_bit.map(|it| (it, it)).or(bits))?;
        let order = self.order(stated, kind).filter(|_| !located.register.table.holds_bits());
        self.check_type_against_remarks(stated, kind);
        self.complete_from_remarks(&mut scaling, kind);
        let mut point = Point {
            name: name.unwrap_or_default(),
            register: located.register,
            kind,
            bits,
            order: order.unwrap_or(Order::Abcd),
            scale: crate::scale::ONE,
            scale_register: None,
            offset: None,
            unit: None,
            limits: [None; 2],
        };
        self.apply(scaling, &mut point);
        if order.is_none() && kind.is_numeric() && kind.width() > 1 && point.kind == kind {
            self.assume(Assumption::HighByteFirst);
        }
        self.check_extent(&located, kind);
        Some(point)
    }

    /// How an option names this row.
    fn word(&self) -> String {
        crate::options::row_word(self.draft.line.number)
    }

    /// The remarks, and the text under unknown titles, each with the index of its column.
    fn remarks(&self) -> Vec<(usize, &'a str)> {
        let indexes = self
            .layout
            .header
            .indexes(Column::Remark)
            .chain(self.layout.strangers.prose.iter().copied());
        indexes.filter_map(|index| Some((index, self.draft.line.text(index)?))).collect()
    }

    fn assume(&mut self, assumption: Assumption) {
        self.draft.assumptions.push(assumption);
    }

    fn failed(&self, column: Column) -> bool {
        self.draft.faults.iter().any(|(index, _)| Some(*index) == self.draft.index(column))
    }

    fn read<T, E: Into<Fault>>(
        &mut self,
        column: Column,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Option<T> {
        let parsed = match self.draft.line.cells.get(&self.draft.index(column)?)? {
            Cell::Text(_) | Cell::Number(_) => parse(self.draft.text(column)?).map_err(Into::into),
            Cell::Time(_) | Cell::Unusable => Err(Fault::from(text!(
                "holds a date, an error or a formula with no saved result: format the cell as text and type the value",
                "是日期、错误值或没有保存结果的公式：请把单元格设为文本格式后重新输入"
            ))),
        };
        parsed.map_err(|fault| self.draft.refuse(column, fault)).ok()
    }

    fn require<T, E: Into<Fault>>(
        &mut self,
        column: Column,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Option<T> {
        let value = self.read(column, parse);
        if value.is_none() && !self.failed(column) {
            self.draft.refuse(column, empty());
        }
        value
    }
}

fn empty() -> Text {
    text!("is empty: fill it in, or delete the row", "为空：请填写，或删除此行")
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
