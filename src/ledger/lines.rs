//! The rows of a ledger that name a device, each with its cells by key.

use std::collections::BTreeMap;

use metergate_sheet::{Cell, Grid, Row, column_letters, folded, keyword, position_in, quoted};
use metergate_text::{Text, text};

use super::{Outcome, cells, columns};

const SUM_LABELS: &str = "合计 总计 小计 total subtotal sum";
const REMARK_LABELS: &str =
    "制表 制表人 填表人 审核 审核人 日期 备注 注 说明 note notes date author";

/// A key is there if the sheet has its column.
pub(super) struct Line {
    pub(super) row: usize,
    pub(super) cells: BTreeMap<&'static str, Option<String>>,
}

impl Line {
    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.cells.get(key)?.as_deref()
    }

    pub(super) fn problem(&self, why: Text) -> Text {
        text!("row {row}: {why}", "第 {row} 行：{why}", row = self.row)
    }
}

pub(super) fn read(grid: &Grid, outcome: &mut Outcome) -> Vec<Line> {
    let (mut titles, mut header_row) = (Row::new(), None);
    let (mut places, mut lines) = (None, Vec::new());
    for (&row, cells) in &grid.rows {
        let keys = || cells.values().map(|it| Some(columns::recognise(it.text()?)?.0));
        let names_a_ratio = || keys().any(|it| matches!(it, Some("ct" | "pt")));
        let is_all_titles = || cells.len() > 1 && keys().all(|it| it.is_some());
        // A header's second row splits a merged title, as CT and PT under "transformers" do.
        if header_row == Some(row - 1) && (names_a_ratio() || is_all_titles()) {
            titles.extend(cells.clone());
        } else if columns::is_header(cells) {
            (titles, header_row, places) = (cells.clone(), Some(row), None);
        } else if let Some(header_row) = header_row {
            let places = places.get_or_insert_with(|| places_of(&titles, header_row, outcome));
            if grid
                .widths
                .get(&header_row)
                .is_some_and(|width| cells.range(width..).next().is_some())
            {
                outcome.problems.push(text!(
                    "row {row}: it has more cells than the header: put quotes around a cell with a comma in it",
                    "第 {row} 行：单元格比表头多：请给含逗号的单元格加上引号"
                ));
            } else {
                for place in cells.keys().filter(|place| !titles.contains_key(place)) {
                    let letters = column_letters(*place);
                    outcome.note(text!(
                        "column {letters} has no title, and is ignored",
                        "{letters} 列没有列名，已忽略"
                    ));
                }
                lines.extend(line(row, cells, places, outcome));
            }
        }
    }
    if let Some((row, _)) = grid.open_quote {
        outcome.problems.push(text!(
            "row {row}: a quotation mark is not closed, and hides the rows after it",
            "第 {row} 行：引号没有闭合，后面的行因此无法读取"
        ));
    } else if lines.is_empty() && outcome.problems.is_empty() {
        outcome.problems.push(text!(
            "no devices were found: they need a row of titles above them, such as Device, Name, Link, Address, Model, Meter, CT",
            "没有找到设备：其上方须有一行列名，如：设备编号、名称、链路、通信地址、型号、表号、电流变比"
        ));
    }
    lines
}

fn places_of(titles: &Row, row: usize, outcome: &mut Outcome) -> BTreeMap<&'static str, usize> {
    let found = |(place, cell): (&usize, &Cell)| Some((columns::recognise(cell.text()?)?, *place));
    let mut known = Vec::from_iter(titles.iter().filter_map(found));
    known.sort_unstable();
    for pair in known.windows(2).filter(|pair| pair[0].0 == pair[1].0) {
        let [first, second] = [pair[0].1, pair[1].1].map(column_letters);
        outcome.problems.push(text!(
            "row {row}: the columns {first} and {second} have the same title: rename one of them",
            "第 {row} 行：{first} 列与 {second} 列同名：请修改其中一个"
        ));
    }
    let places = BTreeMap::from_iter(known.into_iter().rev().map(|((key, _), place)| (key, place)));
    for (place, cell) in titles.iter().filter(|(place, _)| places.values().all(|it| it != *place)) {
        let (letters, title) = (column_letters(*place), quoted(cell.text().unwrap_or_default()));
        outcome
            .note(text!("column {letters} ({title}) is ignored", "已忽略 {letters} 列（{title}）"));
    }
    places
}

/// A row of sums, or of who made the sheet.
fn is_footer(cells: &Row) -> bool {
    let mut texts = cells.values().filter_map(Cell::text).map(folded);
    let first = texts.next().unwrap_or_default();
    let is_sum = |text: String| !text.contains(char::is_alphabetic);
    match first
        .split_once(':')
        .filter(|(label, _)| position_in(REMARK_LABELS, &keyword(label)).is_some())
    {
        Some(_) => true,
        None => position_in(SUM_LABELS, &keyword(&first)).is_some() && texts.all(is_sum),
    }
}

fn line(
    row: usize,
    cells: &Row,
    places: &BTreeMap<&'static str, usize>,
    outcome: &mut Outcome,
) -> Option<Line> {
    let used = Vec::from_iter(places.iter().filter(|(_, place)| cells.contains_key(place)));
    let has_digit = |place: &usize| {
        cells[place].text().is_none_or(|it| it.contains(|it: char| it.is_ascii_digit()))
    };
    let is_device =
        |(key, place): &(&&str, &usize)| matches!(**key, "address" | "meter") && has_digit(place);
    if (used.len() <= 1 && !used.iter().any(is_device)) || is_footer(cells) {
        outcome.note(text!(
            "row {row} is skipped as a heading or a remark",
            "第 {row} 行是标题或备注，已跳过"
        ));
        return None;
    }
    let (mut line, before) = (Line { row, cells: BTreeMap::new() }, outcome.problems.len());
    for (&key, &place) in places {
        match cells.get(&place).map_or(Ok(None), |cell| cells::read(key, cell)) {
            Ok(text) => drop(line.cells.insert(key, text)),
            Err(why) => outcome.problems.push(text!(
                "row {row}, column {letters}: {why}",
                "第 {row} 行，{letters} 列：{why}",
                letters = column_letters(place)
            )),
        }
    }
    (outcome.problems.len() == before).then_some(line)
}
