//! Walks the sections and their rows, and gathers the points.

use std::collections::BTreeSet;

use metergate_modbus::Kind;
use metergate_sheet::{Grid, keyword, position_in, quoted};
use metergate_telemetry::{points, units};
use metergate_text::{Text, text};

use crate::header::Header;
use crate::layout::Layout;
use crate::layout::units::Units;
use crate::profile::{self, Point};
use crate::prose::Prose;
use crate::report::Report;
use crate::row::Draft;
use crate::sections::{self, Line, Section};
use crate::titles::{self, Column, Strength};
use crate::{Imported, Options, Problems, headless, register, relations, unfold};

/// The configuration's bounds on one device.
const MAX_POINTS: usize = 2000;
const MAX_STRING_BYTES: usize = 32 << 10;
/// Each column is weighed against the others.
const MAX_COLUMNS: usize = 256;

pub(crate) fn convert(grid: &Grid, options: &Options) -> Result<Imported, Problems> {
    if BTreeSet::from_iter(grid.rows.values().flat_map(|row| row.keys())).len() > MAX_COLUMNS {
        return Err(Problems(vec![text!(
            "the table has more than {MAX_COLUMNS} columns: copy what is wanted into a file of its own",
            "表格超过 {MAX_COLUMNS} 列：请把需要的部分单独复制到一个新文件"
        )]));
    }
    let mut report = Report::default();
    report.notes.extend(grid.note.clone());
    let sections = sections::find(grid, &options.columns);
    check_whole(grid, &sections, options, &mut report);
    let unfolded = unfold::all(sections, options, &mut report);
    let sections = Vec::from_iter(unfolded.iter().map(|it| it.section()));
    let headers = Vec::from_iter(sections.iter().map(Header::read));
    let mut drafts = read_rows(grid, &sections, &headers, options, &mut report);
    relations::check(&mut drafts, options);
    let mut points = Vec::new();
    for draft in drafts {
        let Draft { header, line, point, faults, assumptions, mut notes, .. } = draft;
        faults.into_iter().for_each(|(index, it)| report.refuse(header, line.number, index, it));
        let Some(point) = point else { continue };
        notes.extend(advice(&point));
        notes.into_iter().for_each(|note| report.note_row(0, line.number, note));
        for assumption in assumptions {
            report.note_row(2 + assumption as usize, line.number, assumption.describe());
        }
        points.push(point);
    }
    check_size(&points, &mut report);
    let notes = report.finish(points.len(), options.skips_bad_rows)?;
    Ok(Imported { profile: profile::render(&points), points, notes })
}

fn check_whole(grid: &Grid, sections: &[Section], options: &Options, report: &mut Report) {
    if let Some(place) = grid.open_quote {
        let why = text!(
            "a quotation mark is not closed, and hides the rows after it: close or remove it",
            "引号没有闭合，后面的行因此无法读取：请补上或删除引号"
        );
        report.add(place, "", &why, true);
    }
    if sections.is_empty() {
        return report.refuse_table(headless::advice(grid));
    }
    for (rank, choice) in options.columns.iter().enumerate() {
        let is_found = |section: &Section| {
            section.titles.iter().any(|title| {
                let is_filled =
                    || section.lines.iter().any(|it| it.cells.contains_key(&title.index));
                title.claim.is_some_and(|it| (it.strength, it.rank) == (Strength::Chosen, rank))
                    && (!title.text.is_empty() || is_filled())
            })
        };
        if !sections.iter().any(is_found) {
            let title = quoted(&choice.title);
            report.refuse_table(text!(
                "there is no column {title}, or it is chosen twice: give --column a title from the header, or a column's letter",
                "没有 {title} 列，或该列被指定了两次：请在 --column 中填写表头里的列名或列的字母"
            ));
        }
    }
}

fn read_rows<'a>(
    grid: &Grid,
    sections: &[Section<'a>],
    headers: &'a [Header],
    options: &'a Options,
    report: &mut Report,
) -> Vec<Draft<'a>> {
    let skipped = text!(
        "skipped as a title, a remark or a reserved register",
        "是标题、备注或保留寄存器，已跳过"
    );
    let first = sections
        .first()
        .and_then(|it| Some(it.row).filter(|row| *row > 0).or(Some(it.lines.first()?.number)));
    let mut prose = Prose::default();
    for (&number, row) in grid.rows.range(..first.unwrap_or_default()) {
        prose.add(number, row);
        report.note_row(1, number, skipped.clone());
    }
    let (mut units, wanted) = (Units::default(), options.unit_id.as_deref());
    let sections = Vec::from_iter(sections.iter().zip(headers).map(|(section, header)| {
        let (empty, lines): (Vec<Line>, Vec<Line>) = section.lines.iter().partition(|line| {
            holds_no_point(header, line) || is_total(header, line, &section.lines)
        });
        empty.iter().for_each(|line| report.note_row(1, line.number, skipped.clone()));
        let has_register =
            |it: &Line| header.text(it, Column::Register).is_some_and(register::resembles_one);
        empty.iter().filter(|it| !has_register(it)).for_each(|it| prose.add(it.number, it.cells));
        units.add(header, &lines);
        (header, lines, empty)
    }));
    let is_chosen =
        units.check(headers.iter().find(|it| it.index(Column::UnitId).is_some()), wanted, report);
    let mut drafts = Vec::new();
    for (header, mut lines, empty) in sections {
        let has_trailing_separator = has_trailing_separator(grid, header, &lines);
        lines.retain(|line| {
            let (index, why) = match units.includes(header, line, wanted) {
                _ if has_stray_separator(grid, header, line, has_trailing_separator) => (
                    grid.widths[&header.row],
                    text!(
                        "the row has more cells than the header: put quotes around a cell with a comma or semicolon in it, or give the column a title",
                        "此行的单元格比表头多：请给含逗号或分号的单元格加上引号，或为该列加上列名"
                    ),
                ),
                None if is_chosen => (
                    header.index(Column::UnitId).unwrap_or_default(),
                    text!("names no unit, in a table of several: fill it in", "表中有多个从站，此行未注明：请填写"),
                ),
                Some(true) => return true,
                _ => {
                    report.note_row(1, line.number, text!("skipped as another unit's", "属于其他从站，已跳过"));
                    return false;
                }
            };
            report.refuse(header, line.number, index, why.into());
            false
        });
        let layout = Layout::read(
            (grid, &prose),
            header,
            (&lines, &[&lines[..], &empty].concat()),
            options,
            report,
        );
        drafts.extend(lines.into_iter().map(|line| Draft::read(&layout, line)));
    }
    drafts
}

/// An unquoted `1,5` shifts every cell after it.
fn has_stray_separator(
    grid: &Grid,
    header: &Header,
    line: &Line,
    has_trailing_separator: bool,
) -> bool {
    let Some(&width) = grid.widths.get(&header.row) else { return false };
    let is_longer = grid.widths[&line.number] > width + usize::from(has_trailing_separator);
    line.cells.range(width..).next().is_some() || (is_longer && may_be_split(grid, header, line))
}

/// Shown by a row that has one empty field too many, and no number that could have been split.
fn has_trailing_separator(grid: &Grid, header: &Header, lines: &[Line]) -> bool {
    let is_longer = |it: &Line| grid.widths.get(&it.number) > grid.widths.get(&header.row);
    lines.iter().all(is_longer) && lines.iter().any(|it| !may_be_split(grid, header, it))
}

fn may_be_split(grid: &Grid, header: &Header, line: &Line) -> bool {
    let digits = |index| line.text(index).filter(|it| it.bytes().all(|byte| byte.is_ascii_digit()));
    let has_decimals = |at| digits(at).is_some() && digits(at + 1).is_some_and(|it| it != "0");
    grid.separator == Some(b',') && header.index(Column::Scale).is_some_and(has_decimals)
}

fn check_size(points: &[Point], report: &mut Report) {
    let string_bytes = points.iter().map(|point| match point.kind {
        Kind::Text { bytes, .. } => usize::from(bytes),
        _ => 0,
    });
    if points.len() > MAX_POINTS || string_bytes.sum::<usize>() > MAX_STRING_BYTES {
        report.refuse_table(text!(
            "a device can have {MAX_POINTS} points and {MAX_STRING_BYTES} bytes of strings: split the table",
            "一台设备最多有 {MAX_POINTS} 个点、{MAX_STRING_BYTES} 字节的字符串：请拆分表格"
        ));
    } else if points.is_empty() && report.is_clean() {
        report.refuse_table(text!(
            "there are no points under the header: add a row for each, with its name and register",
            "表头下面没有点位：请为每个点添加一行，填写名称和寄存器地址"
        ));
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
fn holds_no_point(header: &Header, line: &Line) -> bool {
    let is_used = |index: &&usize| {
        !matches!(
            header.column_at(**index),
            None | Some(Column::Remark | Column::Ignored | Column::Access)
        )
    };
    let has_register = header.text(line, Column::Register).is_some_and(register::resembles_one);
    let is_reserved = header.text(line, Column::Name).is_some_and(titles::is_reserved);
    let is_padding = header.text(line, Column::Type) == Some("pad");
    is_reserved || is_padding || (line.cells.keys().filter(is_used).count() <= 1 && !has_register)
}

/// A spreadsheet's row of totals adds up the addresses too.
fn is_total(header: &Header, line: &Line, all: &[Line]) -> bool {
    let Some((last, above @ [_, _, ..])) = all.split_last() else { return false };
    let position =
        |it: &Line| register::position(header.text(it, Column::Register)?, None).map(u64::from);
    last.number == line.number
        && line
            .cells
            .values()
            .filter_map(|it| it.text())
            .any(|it| position_in("total sum 合计 总计", &keyword(it)).is_some())
        && header.text(line, Column::Type).is_none()
        && position(line) == Some(above.iter().filter_map(position).sum())
}
