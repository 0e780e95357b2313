//! Writes lines as they come. Text stays text, and numbers keep their digits.

use std::fmt;
use std::io::Write;

use jiff::civil::DateTime;
use metergate_telemetry::Number;

use crate::book::Book;

/// Without it, Excel reads UTF-8 as the system's own encoding.
pub const BYTE_ORDER_MARK: &str = "\u{feff}";

#[derive(Clone, PartialEq)]
pub enum Content {
    Empty,
    Text(String),
    Number(Number),
    Time(DateTime),
}

#[derive(Clone, Copy)]
pub enum FileKind {
    Csv,
    Xlsx,
}

pub struct Writer<W: Write>(Form<W>);

enum Form<W: Write> {
    /// With whether a table has been begun.
    Csv(Box<csv::Writer<W>>, bool),
    Xlsx(W, Box<Book>),
}

impl<W: Write> Writer<W> {
    pub fn new(mut out: W, kind: FileKind) -> anyhow::Result<Self> {
        Ok(Self(match kind {
            FileKind::Csv => {
                out.write_all(BYTE_ORDER_MARK.as_bytes())?;
                Form::Csv(csv::WriterBuilder::new().flexible(true).from_writer(out).into(), false)
            }
            FileKind::Xlsx => Form::Xlsx(out, Box::default()),
        }))
    }

    /// A workbook has a sheet for each table. In CSV, an empty line lies between them.
    pub fn begin_table(&mut self, title: &str, header: &[Content]) -> anyhow::Result<()> {
        match &mut self.0 {
            Form::Xlsx(_, book) => book.begin_sheet(title, header),
            Form::Csv(sheet, has_table) => {
                if std::mem::replace(has_table, true) {
                    sheet.write_record([""])?;
                }
                self.add(header)
            }
        }
    }

    pub fn add(&mut self, line: &[Content]) -> anyhow::Result<()> {
        match &mut self.0 {
            Form::Xlsx(_, book) => book.add(line),
            Form::Csv(sheet, _) => {
                Ok(sheet.write_record(line.iter().map(|content| match content {
                    Content::Text(text) => csv_text(text),
                    other => other.to_string(),
                }))?)
            }
        }
    }

    pub fn finish(self) -> anyhow::Result<()> {
        match self.0 {
            Form::Csv(mut sheet, _) => Ok(sheet.flush()?),
            Form::Xlsx(mut out, book) => Ok(out.write_all(&book.finish()?)?),
        }
    }
}

/// An apostrophe keeps a spreadsheet from running it as a formula, or taking it for a number or a date.
pub fn csv_text(text: &str) -> String {
    let start = text.trim_start();
    let is_formula = start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
        || text.starts_with(['\t', '\r', '\n', '\'']);
    let is_numeric = start.starts_with(|it: char| it.is_ascii_digit() || it == '.')
        && start.chars().all(|it| it.is_ascii_digit() || " .,:/%+-eE".contains(it));
    if is_formula || is_numeric { format!("'{text}") } else { text.to_owned() }
}

impl fmt::Display for Content {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Empty => Ok(()),
            Self::Text(text) => formatter.write_str(text),
            Self::Number(number) => number.fmt(formatter),
            Self::Time(time) => time.strftime("%F %H:%M").fmt(formatter),
        }
    }
}
