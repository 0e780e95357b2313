//! Walks the rows, and gathers points, notes and problems.

use std::collections::{BTreeMap, BTreeSet};

use metergate_modbus::Kind;
use metergate_sheet::{Cell, Grid, Row, column_letters, keyword, position_in, quoted};
use metergate_telemetry::{points, units};
use metergate_text::{Text, text};

use crate::header::{Column, Header};
use crate::profile::{self, Point};
use crate::row::{Assumption, Layout, RowReader};
use crate::scale::DecimalMarks;
use crate::{Imported, Problems, register};

/// The configuration's bounds on one device.
const MAX_POINTS: usize = 2000;
const MAX_STRING_BYTES: usize = 32 << 10;
const MAX_ROWS_IN_A_NOTE: usize = 8;
const UNUSED_REGISTER_NAMES: &str = "reserved reserve 保留 预留";

type NumberedRow<'a> = (usize, &'a Row);

struct Conversion<'a> {
    grid: &'a Grid,
    function: Option<metergate_modbus::Table>,
    points: Vec<Point>,
    rows_by_name: BTreeMap<String, usize>,
    assumptions: BTreeMap<Assumption, Vec<usize>>,
    skipped: Vec<usize>,
    notes: Vec<Text>,
    problems: Vec<Text>,
}

pub(crate) fn convert(
    grid: &Grid,
    function: Option<metergate_modbus::Table>,
) -> Result<Imported, Problems> {
    let mut conversion = Conversion {
        grid,
        function,
        points: Vec::new(),
        rows_by_name: BTreeMap::new(),
        assumptions: BTreeMap::new(),
        skipped: Vec::new(),
        notes: Vec::from_iter(grid.note.clone()),
        problems: Vec::new(),
    };
    // A header can come again, after a page break or above a second table.
    let mut sections: Vec<(Header, Vec<NumberedRow>)> = Vec::new();
    for (&number, row) in &grid.rows {
        match (Header::read(number, row), sections.last_mut()) {
            (Some(header), _) => sections.push((header, Vec::new())),
            (None, Some((_, rows))) => rows.push((number, row)),
            (None, None) => conversion.skipped.push(number),
        }
    }
    if let Some((row, column)) = grid.open_quote {
        let why = text!(
            "a quotation mark is not closed, and hides the rows after it: close or remove it",
            "引号没有闭合，后面的行因此无法读取：请补上或删除引号"
        );
        conversion.problem(row, column, "", &why);
    }
    if sections.is_empty() {
        conversion.problems.push(no_header(grid));
    }
    for (header, rows) in sections {
        conversion.section(header, &rows);
    }
    conversion.finish()
}

impl Conversion<'_> {
    fn section(&mut self, header: Header, rows: &[NumberedRow]) {
        self.report_columns(&header, rows);
        let texts = |column| {
            let index = header.index(column);
            rows.iter().filter_map(move |(_, row)| row.get(&index?)?.text())
        };
        let numbers = texts(Column::Scale).chain(texts(Column::ValueOffset));
        let layout = Layout {
            marks: DecimalMarks::new(numbers, self.grid.semicolons),
            has_numbered_registers: texts(Column::Register).any(register::is_numbered),
            function: self.function,
            header,
        };
        for &(number, row) in rows {
            if holds_no_point(&layout.header, row) {
                self.skipped.push(number);
            } else if self.has_stray_separator(&layout.header, number, row) {
                let why = text!(
                    "the row has more cells than the header: put quotes around a cell with a comma or semicolon in it, or give the column a title",
                    "此行的单元格比表头多：请给含逗号或分号的单元格加上引号，或为该列加上列名"
                );
                self.problem(number, self.grid.widths[&layout.header.row], "", &why);
            } else {
                self.point(&layout, number, row);
            }
        }
    }

    /// An unquoted `1,5` shifts every cell after it.
    fn has_stray_separator(&self, header: &Header, number: usize, row: &Row) -> bool {
        let Some(&width) = self.grid.widths.get(&header.row) else { return false };
        let digits_at = |index| {
            let text = row.get(&index).and_then(Cell::text);
            text.is_some_and(|text| text.bytes().all(|byte| byte.is_ascii_digit()))
        };
        let split_scale = header.index(Column::Scale).is_some_and(|at| {
            // Any other column would refuse the stray digits itself.
            matches!(header.column_at(at + 1), None | Some(Column::Unit))
                && digits_at(at)
                && digits_at(at + 1)
        });
        row.range(width..).next().is_some() || (split_scale && self.grid.widths[&number] > width)
    }

    fn point(&mut self, layout: &Layout, number: usize, row: &Row) {
        let mut reader = RowReader::new(layout, row);
        let point = reader.point();
        self.notes.extend(point.as_ref().and_then(advice).map(|it| about_rows(&[number], &it)));
        self.points.extend(point);
        if let Some(name) = reader.text(Column::Name) {
            let first = *self.rows_by_name.entry(name.to_owned()).or_insert(number);
            if first != number {
                let why = text!(
                    "is also the name in row {first}: rename one of them",
                    "与第 {first} 行重名：请修改其中一个"
                );
                reader.refuse(Column::Name, &why);
            }
        }
        reader.faults.sort_by_key(|(column, _)| layout.header.index(*column));
        for (column, why) in reader.faults {
            let index = layout.header.index(column).unwrap_or_default();
            self.problem(number, index, layout.header.text(column), &why);
        }
        for assumption in reader.assumptions {
            self.assumptions.entry(assumption).or_default().push(number);
        }
    }

    fn report_columns(&mut self, header: &Header, rows: &[NumberedRow]) {
        let titles = &self.grid.rows[&header.row];
        let title = |index| titles.get(&index).and_then(Cell::text).unwrap_or_default();
        for &(first, second) in &header.rivals {
            let first = column_letters(first);
            let why = text!(
                "means the same as column {first}: delete or rename one of them",
                "与 {first} 列含义相同：请删除其中一列或修改列名"
            );
            self.problem(header.row, second, title(second), &why);
        }
        let filled = rows.iter().flat_map(|(_, row)| row.keys()).chain(titles.keys());
        for &index in BTreeSet::from_iter(filled) {
            if let None | Some(Column::UnclearScale | Column::UnclearOffset) =
                header.column_at(index)
            {
                let (letters, title) = (column_letters(index), quoted(title(index)));
                self.notes.push(text!(
                    "column {letters} ({title}) is ignored",
                    "已忽略 {letters} 列（{title}）"
                ));
            }
        }
    }

    fn problem(&mut self, row: usize, column: usize, title: &str, why: &Text) {
        let (letters, title) = (column_letters(column), quoted(title));
        let title = match &title[1..title.len() - 1] {
            "" => Text::default(),
            title => text!(" ({title})", "（{title}）"),
        };
        self.problems.push(text!(
            "row {row}, column {letters}{title}: {why}",
            "第 {row} 行，{letters} 列{title}：{why}"
        ));
    }

    fn finish(mut self) -> Result<Imported, Problems> {
        let string_bytes = self.points.iter().map(|point| match point.kind {
            Kind::Text { bytes, .. } => usize::from(bytes),
            _ => 0,
        });
        if self.points.len() > MAX_POINTS || string_bytes.sum::<usize>() > MAX_STRING_BYTES {
            self.problems.push(text!(
                "a device can have {MAX_POINTS} points and {MAX_STRING_BYTES} bytes of strings: split the table",
                "一台设备最多有 {MAX_POINTS} 个点、{MAX_STRING_BYTES} 字节的字符串：请拆分表格"
            ));
        }
        if self.points.is_empty() && self.problems.is_empty() {
            self.problems.push(text!(
                "there are no points under the header: add a row for each, with its name and register",
                "表头下面没有点位：请为每个点添加一行，填写名称和寄存器地址"
            ));
        }
        if !self.problems.is_empty() {
            return Err(Problems(self.problems));
        }
        let mut seen = BTreeSet::new();
        self.notes.retain(|note| seen.insert(note.to_string()));
        if !self.skipped.is_empty() {
            let what = text!(
                "skipped as a title, a remark or a reserved register",
                "是标题、备注或保留寄存器，已跳过"
            );
            self.notes.push(about_rows(&self.skipped, &what));
        }
        for (assumption, rows) in &self.assumptions {
            self.notes.push(about_rows(rows, &assumption.describe()));
        }
        Ok(Imported { profile: profile::render(&self.points), notes: self.notes })
    }
}

/// Only a point with a standard name is multiplied, converted and reported.
fn advice(point: &Point) -> Option<Text> {
    let name = quoted(&point.name);
    match units::conversion(&point.name, point.unit.as_deref()) {
        units::Conversion::LeaveOut(reason) => Some(reason),
        _ if points::meaning(&point.name).is_some() => None,
        _ => points::standard_name(&point.name).map(|standard| text!(
            "{name} has the standard name {standard}: use that, so that ratios, `read` and `report` apply to it",
            "把 {name} 改名为 {standard}，即可乘以变比，并用于 `read` 和 `report`"
        )),
    }
}

/// A heading or a footnote has one cell. A lone register is a point that lacks its name.
fn holds_no_point(header: &Header, row: &Row) -> bool {
    let text = |column| row.get(&header.index(column)?)?.text();
    let used = row.keys().filter(|index| header.column_at(**index).is_some()).count();
    let has_register = text(Column::Register).is_some_and(register::resembles_one);
    let reserved = text(Column::Name)
        .is_some_and(|name| position_in(UNUSED_REGISTER_NAMES, &keyword(name)).is_some());
    reserved || (used <= 1 && !has_register)
}

fn about_rows(rows: &[usize], what: &Text) -> Text {
    let shown = Vec::from_iter(rows.iter().take(MAX_ROWS_IN_A_NOTE).map(usize::to_string));
    let (shown, count) = (shown.join(", "), rows.len());
    match count {
        1 => text!("row {shown}: {what}", "第 {shown} 行：{what}"),
        ..=MAX_ROWS_IN_A_NOTE => text!("rows {shown}: {what}", "第 {shown} 行：{what}"),
        _ => text!(
            "rows {shown}, ... ({count} in all): {what}",
            "第 {shown} 行等共 {count} 行：{what}"
        ),
    }
}

fn no_header(grid: &Grid) -> Text {
    let advice = text!(
        "no header was found: above the points, put a row with the titles name, register, type, order, scale, unit (the first two are required)",
        "没有找到表头：请在点位上方加一行列名：名称、寄存器地址、数据类型、字节序、系数、单位（前两列必填）"
    );
    // The first of the widest rows is most likely meant as the header.
    let Some((number, row)) = grid.rows.iter().rev().max_by_key(|(_, row)| row.len()) else {
        return advice;
    };
    let cells = Vec::from_iter(row.values().filter_map(Cell::text).take(12).map(quoted)).join(", ");
    text!("{advice}; row {number} has {cells}", "{advice}；第 {number} 行是 {cells}")
}
