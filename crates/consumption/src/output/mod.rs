//! A report as JSON, CSV, a workbook or a table for a terminal. Rows are written as they come.

mod lines;

use std::io::Write;

use jiff::tz::TimeZone;
use metergate_sheet::{Content, FileKind, Writer};
use metergate_telemetry::{Number, Value};
use metergate_text::{Language, say};
use serde::{Serialize, Serializer};

use self::lines::Lines;
use crate::balance::Balance;
use crate::rows::Row;

/// Lays out a header and its lines.
type LayOut = fn(Vec<Vec<Content>>) -> String;

pub enum Format {
    Json,
    File(FileKind),
    Table(LayOut),
}

pub struct Output<W: Write> {
    lines: Lines,
    form: Form<W>,
}

enum Form<W: Write> {
    /// With whether it has a row.
    Json(W, bool),
    File(Writer<W>),
    Table(W, LayOut, Vec<Vec<Content>>),
}

impl<W: Write> Output<W> {
    pub fn new(
        mut out: W,
        format: Format,
        language: Language,
        timezone: TimeZone,
    ) -> anyhow::Result<Self> {
        let lines = Lines { language, timezone };
        let form = match format {
            Format::Json => {
                out.write_all(br#"{"rows":["#)?;
                Form::Json(out, false)
            }
            Format::File(kind) => {
                let mut writer = Writer::new(out, kind)?;
                writer.begin_table(&say!(language, "Consumption", "用量"), &lines.row_header())?;
                Form::File(writer)
            }
            Format::Table(lay_out) => Form::Table(out, lay_out, vec![lines.row_header()]),
        };
        Ok(Self { lines, form })
    }

    /// For the rows from now on.
    pub fn set_timezone(&mut self, timezone: TimeZone) {
        self.lines.timezone = timezone;
    }

    pub fn add(&mut self, row: &Row) -> anyhow::Result<()> {
        match &mut self.form {
            Form::Json(out, has_row) => {
                if std::mem::replace(has_row, true) {
                    out.write_all(b",")?;
                }
                serde_json::to_writer(out, row)?;
            }
            Form::File(writer) => {
                self.lines.of_row(row).iter().try_for_each(|it| writer.add(it))?
            }
            Form::Table(.., lines) => lines.extend(self.lines.of_row(row)),
        }
        Ok(())
    }

    pub fn finish(self, balances: &[Balance]) -> anyhow::Result<()> {
        let header = self.lines.balance_header();
        let mut balance_lines = balances.iter().map(|it| self.lines.of_balance(it));
        match self.form {
            Form::Json(mut out, _) => {
                writeln!(out, r#"],"balances":{}}}"#, serde_json::to_string(balances)?)?
            }
            Form::File(mut writer) => {
                if !balances.is_empty() {
                    writer.begin_table(&say!(self.lines.language, "Balance", "线损"), &header)?;
                    balance_lines.try_for_each(|line| writer.add(&line))?;
                }
                writer.finish()?;
            }
            Form::Table(mut out, lay_out, lines) => {
                writeln!(out, "{}", lay_out(lines))?;
                if !balances.is_empty() {
                    writeln!(
                        out,
                        "\n{}",
                        lay_out([header].into_iter().chain(balance_lines).collect())
                    )?;
                }
            }
        }
        Ok(())
    }
}

pub(crate) fn exact<S: Serializer>(number: &Number, serializer: S) -> Result<S::Ok, S::Error> {
    Value::Number(*number).serialize(serializer)
}

pub(crate) fn exact_or_null<S: Serializer>(
    number: &Option<Number>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    number.map(Value::Number).serialize(serializer)
}
