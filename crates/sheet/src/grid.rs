//! The cells of one sheet, whichever kind of file they came from.

use std::collections::BTreeMap;

use metergate_text::{Text, text};

/// Empty rows and cells do not count.
const MAX_ROWS: usize = 25_000;
const MAX_CELLS: usize = 400_000;
/// A workbook stores a text once, however many cells show it.
pub(crate) const MAX_TEXT_BYTES: usize = 16 << 20;
const PLACEHOLDERS: &str = "- -- --- / \\ n/a none 无";
const FORMULA_ERRORS: &[&str] =
    &["#REF!", "#N/A", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!"];

#[derive(Clone)]
pub enum Cell {
    Text(String),
    /// It has lost any zeros at its start, and any digits past the 15th.
    Number(String),
    /// As in 2026-12-10 14:30:00. A spreadsheet makes one of 10/5, too.
    Time(String),
    /// An error, or a formula whose result was not saved.
    Unusable,
}

/// The cells that hold something, by column from 0.
pub type Row = BTreeMap<usize, Cell>;

#[derive(Default)]
pub struct Grid {
    /// By the number that a spreadsheet shows.
    pub rows: BTreeMap<usize, Row>,
    /// In a text file, how many fields each row has, empty ones included.
    pub widths: BTreeMap<usize, usize>,
    /// Of a text file. It is a semicolon where the comma is the decimal mark.
    pub separator: Option<u8>,
    /// The row and column of the first quotation mark that swallowed the lines after it.
    pub open_quote: Option<(usize, usize)>,
    pub note: Option<Text>,
    cells: usize,
    text_bytes: usize,
}

impl Cell {
    /// Without padding, line breaks and the invisible characters that come with pasted text.
    pub(crate) fn new(text: &str) -> Self {
        let visible = text.replace(['\u{feff}', '\u{200b}', '\u{200e}', '\u{200f}'], "");
        let text = Vec::from_iter(visible.split_whitespace()).join(" ");
        if FORMULA_ERRORS.contains(&text.as_str()) { Self::Unusable } else { Self::Text(text) }
    }

    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) | Self::Number(text) => Some(text),
            Self::Time(_) | Self::Unusable => None,
        }
    }
}

impl Grid {
    pub(crate) fn cell_count(&self) -> usize {
        self.cells
    }

    pub(crate) fn put(&mut self, (row, column): (usize, usize), cell: Cell) -> Result<(), Text> {
        if cell.text() == Some("") {
            return Ok(());
        }
        self.cells += 1;
        self.text_bytes += cell.text().map_or(0, str::len);
        self.rows.entry(row).or_default().insert(column, cell);
        if self.rows.len() > MAX_ROWS || self.cells > MAX_CELLS || self.text_bytes > MAX_TEXT_BYTES
        {
            return Err(too_large());
        }
        Ok(())
    }
}

pub(crate) fn too_large() -> Text {
    let text = MAX_TEXT_BYTES >> 20;
    text!(
        "the table has more than {MAX_ROWS} rows, {MAX_CELLS} cells or {text} MiB of text: copy what is wanted into a file of its own",
        "表格超过 {MAX_ROWS} 行、{MAX_CELLS} 个单元格或 {text} MiB 文字：请把需要的部分单独复制到一个新文件"
    )
}

/// A, B, ..., Z, AA, as a spreadsheet shows them.
pub fn column_letters(column: usize) -> String {
    let before = (column / 26).checked_sub(1).map(column_letters).unwrap_or_default();
    format!("{before}{}", char::from(b'A' + (column % 26) as u8))
}

/// In lower case, and with ASCII for the full-width forms that a Chinese keyboard gives.
pub fn folded(text: &str) -> String {
    text.replace(['−', '–', '—'], "-").chars().map(narrow).collect::<String>().to_lowercase()
}

/// ASCII for the full-width forms that a Chinese keyboard gives.
pub fn narrow(character: char) -> char {
    match character {
        '！'..='～' => char::from((u32::from(character) - 0xFEE0) as u8),
        other => other,
    }
}

/// Whether it says only that the cell does not apply.
pub fn is_placeholder(text: &str) -> bool {
    position_in(PLACEHOLDERS, &folded(text)).is_some()
}

/// Only the letters and digits, so that `Data_Type` and `data type` are one word.
pub fn keyword(text: &str) -> String {
    folded(text).replace(|character: char| !character.is_alphanumeric(), "")
}

/// Where `word` stands in a list whose words are separated by spaces.
pub fn position_in(list: &str, word: &str) -> Option<usize> {
    list.split(' ').position(|known| known == word)
}
