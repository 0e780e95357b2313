//! Which column holds what, by its title and its cells.

use std::collections::{BTreeMap, BTreeSet};

use crate::sections::{Line, Section, Title};
use crate::titles::{self, Column, Strength};
use crate::{Factor, notation, register, types};

pub(crate) struct Header {
    pub(crate) row: usize,
    titles: Vec<Title>,
    /// The best first. Only names, remarks and ignored columns come more than once.
    used: Vec<(Column, Title)>,
    /// Columns that lost to another of the same meaning.
    pub(crate) rivals: Vec<(Column, usize)>,
}

impl Header {
    pub(crate) fn read(section: &Section) -> Self {
        let mut claims = Vec::from_iter(section.titles.iter().filter_map(|title| {
            let claim = title.claim.filter(|_| !is_false_friend(section, title))?;
            // `little` is no clear order, and still belongs under `word order`.
            let fits = claim.strength == Strength::Chosen
                || (claim.strength, claim.column) == (Strength::Exact, Column::Order)
                || fits(claim.column, &cells(&section.lines, title.index));
            // A column that is known to mean something is kept, so that its cells are refused.
            (fits || claim.strength == Strength::Exact).then_some((!fits, claim, title))
        }));
        claims.sort_by_key(|(misfits, claim, _)| (*misfits, claim.strength, claim.rank));
        let (row, titles) = (section.row, section.titles.clone());
        let mut header = Self { row, titles, used: Vec::new(), rivals: Vec::new() };
        for (_, claim, title) in claims {
            let column = claim.column;
            let repeats = matches!(column, Column::Name | Column::Remark | Column::Ignored);
            if header.column_at(title.index).is_some() {
                continue;
            } else if repeats || header.index(column).is_none() {
                header.used.push((column, title.clone()));
            } else {
                header.rivals.push((column, title.index));
            }
        }
        header.rivals.retain(|(_, index)| header.used.iter().all(|it| it.1.index != *index));
        header.pair_rivals(&section.lines);
        header.order_names(&section.lines);
        header
    }

    /// A divisor beside a multiplier, and a byte swap beside a word swap, each say their own part.
    fn pair_rivals(&mut self, lines: &[Line]) {
        for (column, index) in std::mem::take(&mut self.rivals) {
            let (first, own) = (self.title(column), self.title_at(index));
            let partner = match (column, titles::factor(first), titles::factor(own)) {
                (Column::Scale, Some(Factor::Multiply), Some(Factor::Divide)) => {
                    Some(Column::Divisor)
                }
                (Column::Order, ..) => {
                    let is_switch = |it: &&str| notation::swaps_bytes(own, it).is_some();
                    let is_pair = titles::says(first, &["word", "字序", "字交换"])
                        && titles::says(own, &["byte", "字节"]);
                    (is_pair && cells(lines, index).iter().all(is_switch))
                        .then_some(Column::ByteSwap)
                }
                _ => None,
            };
            let title = self.titles.iter().find(|it| it.index == index).cloned();
            match partner.filter(|it| self.index(*it).is_none()).zip(title) {
                Some(used) => self.used.push(used),
                None => self.rivals.push((column, index)),
            }
        }
    }

    /// A row with no name takes that of the next column of names, or at last its description.
    fn order_names(&mut self, lines: &[Line]) {
        let is_name = |(column, title): &&(Column, Title)| {
            let is_description = titles::says(&title.text, &["descr", "beschr", "描述"]);
            *column == Column::Remark && (is_description || self.index(Column::Name).is_none())
        };
        let described = self.used.iter().filter(is_name).map(|it| (Column::Name, it.1.clone()));
        let described = Vec::from_iter(described);
        self.used.extend(described);
        if self.indexes(Column::Name).any(|index| !cells(lines, index).is_empty()) {
            self.used.retain(|it| it.0 != Column::Name || !cells(lines, it.1.index).is_empty());
        }
    }

    pub(crate) fn index(&self, column: Column) -> Option<usize> {
        self.indexes(column).next()
    }

    pub(crate) fn indexes(&self, column: Column) -> impl Iterator<Item = usize> {
        self.used.iter().filter(move |it| it.0 == column).map(|it| it.1.index)
    }

    pub(crate) fn strength(&self, column: Column) -> Option<Strength> {
        Some(self.used.iter().find(|it| it.0 == column)?.1.claim?.strength)
    }

    pub(crate) fn is_chosen(&self, column: Column) -> bool {
        self.strength(column) == Some(Strength::Chosen)
    }

    pub(crate) fn title(&self, column: Column) -> &str {
        self.index(column).map_or("", |index| self.title_at(index))
    }

    pub(crate) fn title_at(&self, index: usize) -> &str {
        let titles = self.used.iter().map(|it| &it.1).chain(&self.titles);
        titles.into_iter().find(|it| it.index == index).map_or("", |it| &it.text)
    }

    pub(crate) fn column_at(&self, index: usize) -> Option<Column> {
        self.used.iter().find(|it| it.1.index == index).map(|it| it.0)
    }

    pub(crate) fn text<'a>(&self, line: &Line<'a>, column: Column) -> Option<&'a str> {
        self.indexes(column).find_map(|index| line.text(index))
    }

    /// How `--column` can name it, ready for a shell.
    pub(crate) fn argument(&self, index: usize) -> String {
        let title = self.title_at(index);
        let mut counts = BTreeMap::new();
        self.titles.iter().for_each(|it| *counts.entry(&it.text[..]).or_insert(0) += 1);
        let is_plain = |it: char| it.is_alphanumeric() || "_-".contains(it);
        if counts.get(title) != Some(&1) || title.is_empty() || title.len() > 40 {
            metergate_sheet::column_letters(index)
        } else if title.chars().all(is_plain) {
            title.to_owned()
        } else if title.chars().all(|it| is_plain(it) || " ()/.".contains(it)) {
            format!("\"{title}\"")
        } else {
            metergate_sheet::column_letters(index)
        }
    }
}

/// `Decimal point` and `小数点位` end as titles of names do, and `Decimal count` as one of lengths.
fn is_false_friend(section: &Section, title: &Title) -> bool {
    let Some(claim) = title.claim.filter(|it| it.strength == Strength::Loose) else { return false };
    let is_number = |it: &str| it.parse::<f64>().is_ok();
    match claim.column {
        Column::Name | Column::Remark => {
            section.titles.iter().any(|it| it.index != title.index && it.claims(Column::Name))
                && mostly(&cells(&section.lines, title.index), is_number)
        }
        Column::Length | Column::Bit => titles::says(&title.text, &["decim", "digit", "小数"]),
        _ => false,
    }
}

pub(crate) fn cells<'a>(lines: &[Line<'a>], index: usize) -> Vec<&'a str> {
    lines.iter().filter_map(|line| line.text(index)).collect()
}

pub(crate) fn mostly(cells: &[&str], is_it: impl Fn(&str) -> bool) -> bool {
    2 * cells.iter().filter(|it| is_it(it)).count() > cells.len()
}

/// Whether the cells look like those of such a column.
pub(crate) fn fits(column: Column, cells: &[&str]) -> bool {
    let starts_with_digit = |it: &str| it.starts_with(|first: char| first.is_ascii_digit());
    match column {
        Column::Name => 2 * BTreeSet::from_iter(cells).len() > cells.len(),
        Column::Register => mostly(cells, register::resembles_one),
        Column::Function => mostly(cells, |it| notation::function(it).is_ok()),
        Column::Table => mostly(cells, |it| notation::table(it).is_ok()),
        Column::Type => mostly(cells, |it| types::parse(it).is_some()),
        Column::Order => mostly(cells, |it| notation::order(it).is_some()),
        Column::Length | Column::Bit => mostly(cells, starts_with_digit),
        Column::Access => mostly(cells, |it| notation::is_writable(it).is_some()),
        _ => !cells.is_empty(),
    }
}
