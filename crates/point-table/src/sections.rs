//! Finds the header rows. One can come again, after a page break or above a second table.

use std::collections::BTreeSet;

use metergate_modbus::Table;
use metergate_sheet::{Grid, Row, column_letters, is_placeholder, keyword};

use crate::titles::{self, Claim, Column, Strength};
use crate::words::mentions;
use crate::{ColumnChoice, notation, register};

/// A header of loose titles needs a register within this many rows.
const ROWS_TO_A_REGISTER: usize = 5;
const MAX_HEADING_BYTES: usize = 60;
/// What is written is seldom read by the function of the measurements above it.
const SETTINGS_WORDS: &str = "setting setup config writ control 设置 设定 配置 遥调 遥控 控制";

pub(crate) struct Section<'a> {
    /// 0 if the table has no header.
    pub(crate) row: usize,
    /// A header of two rows has two for a column.
    pub(crate) titles: Vec<Title>,
    pub(crate) lines: Vec<Line<'a>>,
}

#[derive(Clone)]
pub(crate) struct Title {
    pub(crate) index: usize,
    pub(crate) text: String,
    pub(crate) claim: Option<Claim>,
    is_by_letter: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Line<'a> {
    pub(crate) number: usize,
    pub(crate) cells: &'a Row,
    /// What a heading above it, such as `Input registers`, says.
    pub(crate) heading: Option<Table>,
    /// Likewise of a heading such as `Slave 2`.
    pub(crate) unit_id: Option<u8>,
}

impl<'a> Line<'a> {
    pub(crate) fn text(&self, index: usize) -> Option<&'a str> {
        self.cells.get(&index)?.text().filter(|text| !is_placeholder(text))
    }

    fn has_register_under(&self, titles: &[Title]) -> bool {
        let mut registers = titles.iter().filter(|it| it.claims(Column::Register));
        registers.any(|it| self.text(it.index).is_some_and(register::resembles_one))
    }
}

impl Title {
    pub(crate) fn claims(&self, column: Column) -> bool {
        self.claim.is_some_and(|claim| claim.column == column)
    }
}

pub(crate) fn find<'a>(grid: &'a Grid, choices: &[ColumnChoice]) -> Vec<Section<'a>> {
    let (mut headings, mut unit_id) = (Headings::default(), None);
    let lines = Vec::from_iter(grid.rows.iter().map(|(&number, cells)| {
        let text = heading_text(cells);
        let heading = headings.pass(text, cells.len());
        unit_id = text.and_then(unit_in_heading).or(unit_id);
        Line { number, cells, heading, unit_id }
    }));
    let mut sections: Vec<Section> = Vec::new();
    for (at, line) in lines.iter().enumerate() {
        let is_point = sections.last().is_some_and(|it| line.has_register_under(&it.titles));
        let header = (!is_point).then(|| titles_in(line.cells, choices));
        match (header.filter(|it| is_header(it, &lines[at + 1..])), sections.last_mut()) {
            // The same titles again, in another language.
            (Some(titles), Some(last)) if last.is_bare_above(&titles) => {
                last.titles.splice(..0, titles);
                last.row = line.number;
            }
            (Some(titles), _) => {
                sections.push(Section { row: line.number, titles, lines: Vec::new() });
            }
            (None, Some(last)) if last.lines.is_empty() && !is_point && has_subtitles(line) => {
                last.add_subtitles(titles_in(line.cells, choices));
            }
            (None, Some(last)) => last.lines.push(*line),
            (None, None) => {}
        }
    }
    if sections.is_empty() {
        sections.extend(by_letters(&lines, choices));
    }
    sections
}

/// The tables that the last headings name.
#[derive(Default)]
struct Headings {
    tables: BTreeSet<Table>,
    has_rows: bool,
}

impl Headings {
    /// Headings that name different tables with no row between them are a legend, and name none.
    fn pass(&mut self, heading: Option<&str>, cells: usize) -> Option<Table> {
        let named = heading.and_then(|text| {
            notation::tables_within(text).or(mentions(text, SETTINGS_WORDS)
                .then(BTreeSet::new)
                .filter(|_| self.tables.contains(&Table::Input)))
        });
        if let Some(named) = named {
            if std::mem::take(&mut self.has_rows) {
                self.tables.clear();
            }
            self.tables.extend(named);
        }
        self.has_rows |= cells > 1;
        self.tables.first().copied().filter(|_| self.tables.len() == 1)
    }
}

impl Section<'_> {
    fn is_bare_above(&self, titles: &[Title]) -> bool {
        let register = |it: &&Title| it.claims(Column::Register);
        let is_above =
            |it: &Title| self.titles.iter().filter(register).any(|own| own.index == it.index);
        self.lines.is_empty()
            && self.titles.len() <= 2 * titles.len()
            && titles.iter().filter(register).any(is_above)
    }

    /// `Hex` and `Dec` under one merged `Address`, or `Type` and `Scale` under `Data`.
    fn add_subtitles(&mut self, subtitles: Vec<Title>) {
        let above = self.titles.clone();
        for own in subtitles.into_iter().filter(|it| !it.text.is_empty()) {
            let parent = above.iter().filter(|it| it.index <= own.index && !it.text.is_empty());
            let parent = parent.max_by_key(|it| it.index);
            let is_chosen = |it: &Title| it.claim.is_some_and(|it| it.strength == Strength::Chosen);
            let title = match parent {
                Some(parent) if parent.text == own.text => continue,
                Some(parent) if own.claim.is_none() || titles::is_radix(&own.text) => {
                    let is_shared = parent.index == own.index
                        || (parent.claims(Column::Register) && titles::is_radix(&own.text));
                    let claim = if is_chosen(&own) {
                        own.claim
                    } else {
                        parent.claim.filter(|_| is_shared)
                    };
                    Title { text: format!("{} ({})", parent.text, own.text), claim, ..own }
                }
                Some(parent) if parent.index == own.index && is_chosen(parent) => continue,
                _ => own,
            };
            self.titles.retain(|it| it.index != title.index);
            self.titles.push(title);
        }
        self.titles.sort_by_key(|it| it.index);
    }
}

fn has_subtitles(line: &Line) -> bool {
    let cells = line.cells.values().filter_map(|it| it.text());
    let is_title =
        |it: &&str| titles::recognise(it).is_some_and(|it| it.strength == Strength::Exact);
    let has_number = cells.clone().any(register::resembles_one);
    cells.clone().any(titles::is_radix) || (!has_number && cells.filter(is_title).count() > 1)
}

fn heading_text(cells: &Row) -> Option<&str> {
    let text = cells.values().next().filter(|_| cells.len() == 1)?.text()?;
    (text.len() <= MAX_HEADING_BYTES).then_some(text)
}

fn unit_in_heading(text: &str) -> Option<u8> {
    let (title, rest) = text.split_at(text.find(|it: char| it.is_ascii_digit())?);
    let is_unit = matches!(&keyword(title)[..], "从站" | "从机")
        || titles::recognise(title)
            .is_some_and(|it| it.column == Column::UnitId && !titles::says(title, &["name", "名"]));
    rest.split(|it: char| !it.is_ascii_alphanumeric()).next()?.parse().ok().filter(|_| is_unit)
}

fn titles_in(cells: &Row, choices: &[ColumnChoice]) -> Vec<Title> {
    let mut titles = Vec::from_iter(cells.iter().filter_map(|(&index, cell)| {
        let text = cell.text()?.to_owned();
        Some(Title { index, claim: titles::recognise(&text), text, is_by_letter: false })
    }));
    for (rank, choice) in choices.iter().enumerate() {
        let claim = Some(Claim { column: choice.column, strength: Strength::Chosen, rank });
        let wanted = Some(keyword(&choice.title)).filter(|it| !it.is_empty());
        let find = |is_it: &dyn Fn(&str) -> bool| titles.iter().position(|it| is_it(&it.text));
        let found = find(&|text| text == choice.title)
            .or_else(|| find(&|text| Some(keyword(text)) == wanted))
            .or_else(|| find(&|text| Some(keyword(&titles::stem(text))) == wanted));
        let index = found.map(|at| titles[at].index).or_else(|| index_of(&choice.title));
        let is_by_letter = found.is_none();
        match titles.iter_mut().find(|it| Some(it.index) == index) {
            Some(title) => (title.claim, title.is_by_letter) = (claim, is_by_letter),
            None => titles.extend(index.map(|index| Title {
                index,
                text: String::new(),
                claim,
                is_by_letter,
            })),
        }
    }
    titles
}

fn index_of(letters: &str) -> Option<usize> {
    let is_letters = letters.len() <= 2 && letters.bytes().all(|it| it.is_ascii_uppercase());
    (0..26 * 27).take_while(|_| is_letters).find(|index| column_letters(*index) == letters)
}

/// A header has titles for a name and a register.
fn is_header(titles: &[Title], below: &[Line]) -> bool {
    // A column that was chosen by its letter is in every row.
    let strength = |columns: &[Column]| {
        let claims = titles.iter().filter_map(|it| Some((it.claim?, it)));
        let strengths = claims.filter(|(claim, _)| columns.contains(&claim.column));
        strengths.map(|(claim, it)| (it.is_by_letter, claim.strength)).min()
    };
    match (strength(&[Column::Name, Column::Remark]), strength(&[Column::Register])) {
        (None, _) | (_, None) | (Some((true, _)), Some((true, _))) => false,
        (Some((false, name)), Some((false, register))) if name.max(register) < Strength::Loose => {
            true
        }
        _ => below.iter().take(ROWS_TO_A_REGISTER).any(|line| line.has_register_under(titles)),
    }
}

/// A table whose name and register were both chosen by their letters needs no titles.
fn by_letters<'a>(lines: &[Line<'a>], choices: &[ColumnChoice]) -> Option<Section<'a>> {
    let bare = titles_in(&Row::new(), choices);
    bare.iter().find(|it| it.claims(Column::Name))?;
    let first = lines.iter().position(|line| line.has_register_under(&bare))?;
    // The row above the first point is a header if it is as full.
    let fills = |line: &&Line| bare.iter().all(|it| line.cells.contains_key(&it.index));
    let header = lines[..first].last().filter(fills);
    let titles = header.map_or_else(|| bare.clone(), |line| titles_in(line.cells, choices));
    Some(Section { row: header.map_or(0, |it| it.number), titles, lines: lines[first..].to_vec() })
}
