//! An xlsx file that is being written. Its lines wait in a temporary file, not in memory.

use std::collections::HashMap;

use anyhow::Context;
use metergate_text::text;
use rust_xlsxwriter::{ExcelDateTime, Format, Workbook};

use crate::writer::Content;

const MAX_LINES: u32 = 1 << 20;
/// A spreadsheet's numbers keep 15 digits. A longer one is written as text.
const EXACT_BELOW: u128 = 10u128.pow(15);
const COLUMN_WIDTH: u8 = 18;

#[derive(Default)]
pub(crate) struct Book {
    workbook: Workbook,
    line: u32,
    text_format: Format,
    /// By the number of decimals. `None` is for a time.
    formats: HashMap<Option<usize>, Format>,
}

impl Book {
    pub(crate) fn begin_sheet(&mut self, title: &str, header: &[Content]) -> anyhow::Result<()> {
        let sheet = self.workbook.add_worksheet_with_constant_memory();
        let (sheet, last) = (
            sheet.context(text!(
                "cannot make a temporary file: set TMPDIR, or choose CSV",
                "无法创建临时文件：请设置 TMPDIR，或改用 CSV"
            ))?,
            header.len() as u16 - 1,
        );
        sheet.set_name(title)?.set_freeze_panes(1, 0)?.set_column_range_width(
            0,
            last,
            COLUMN_WIDTH,
        )?;
        sheet.write_row_with_format(
            0,
            0,
            header.iter().map(Content::to_string),
            &Format::new().set_bold(),
        )?;

        (self.line, self.text_format) = (1, Format::new().set_num_format("@"));
        Ok(())
    }

    pub(crate) fn add(&mut self, cells: &[Content]) -> anyhow::Result<()> {
        let (line, sheet) =
            (self.line, self.workbook.worksheets_mut().last_mut().expect("a sheet has been begun"));
        anyhow::ensure!(
            line < MAX_LINES,
            text!(
                "a sheet holds {MAX_LINES} lines at most: choose fewer devices or days, or CSV",
                "一张工作表最多 {MAX_LINES} 行：请减少设备或天数，或改用 CSV"
            )
        );
        for (cell, column) in cells.iter().zip(0..) {
            match cell {
                Content::Number(number) if number.digits.unsigned_abs() < EXACT_BELOW => {
                    let decimals = usize::try_from(-number.exponent).unwrap_or_default();
                    let new = || Format::new().set_num_format(format!("{:.decimals$}", 0.0));
                    let format = self.formats.entry(Some(decimals)).or_insert_with(new);
                    sheet.write_number_with_format(line, column, number.to_f64(), format)?
                }
                Content::Time(time) => {
                    let new = || Format::new().set_num_format("yyyy-mm-dd hh:mm");
                    let time = ExcelDateTime::parse_from_str(&time.strftime("%F %T").to_string())?;
                    sheet.write_datetime_with_format(
                        line,
                        column,
                        time,
                        self.formats.entry(None).or_insert_with(new),
                    )?
                }
                Content::Empty => sheet,
                // In a cell of the general format, a meter's number would become a number when it is edited.
                other => sheet.write_string_with_format(
                    line,
                    column,
                    other.to_string(),
                    &self.text_format,
                )?,
            };
        }
        self.line += 1;
        Ok(())
    }

    pub(crate) fn finish(mut self) -> anyhow::Result<Vec<u8>> {
        Ok(self.workbook.save_to_buffer()?)
    }
}
