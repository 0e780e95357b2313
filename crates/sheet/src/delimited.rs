//! CSV, with commas, semicolons or tabs.

use metergate_text::{Text, text};

use crate::grid::{Cell, Grid};
use crate::{Encoding, IsTable};

pub(crate) fn read(bytes: &[u8], encoding: Encoding, is_table: IsTable) -> Result<Grid, Text> {
    let text = decode(bytes, encoding)?.replace("\r\n", "\n").replace('\r', "\n");
    // The separator is the one that gives a header. The commas' reading explains a failure.
    let commas = split(&text, b',');
    if commas.as_ref().is_ok_and(is_table) {
        return commas;
    }
    let mut others = b";\t".iter().filter_map(|it| split(&text, *it).ok());
    others.find(is_table).map_or(commas, Ok)
}

fn decode(bytes: &[u8], encoding: Encoding) -> Result<String, Text> {
    let (text, used, malformed) = match encoding {
        Encoding::Utf8 => encoding_rs::UTF_8.decode(bytes),
        Encoding::Gbk => encoding_rs::GBK.decode(bytes),
    };
    if !malformed && used.is_ascii_compatible() && !text.contains('\0') {
        return Ok(text.into_owned());
    }
    let first_fault = text.find(['\0', char::REPLACEMENT_CHARACTER]).unwrap_or(0);
    let row = text[..first_fault].matches('\n').count() + 1;
    Err(match encoding {
        Encoding::Utf8 => text!(
            "row {row}: this is not UTF-8 text: if Chinese Excel or WPS saved it, add --encoding gbk; otherwise save it as \"CSV UTF-8\" or xlsx",
            "第 {row} 行：不是 UTF-8 文本：如果文件由中文版 Excel 或 WPS 保存，请加上 --encoding gbk；否则请另存为“CSV UTF-8”或 xlsx"
        ),
        Encoding::Gbk => text!(
            "row {row}: this is not GBK text: leave out --encoding gbk, or save it as \"CSV UTF-8\" or xlsx",
            "第 {row} 行：不是 GBK 文本：请去掉 --encoding gbk，或另存为“CSV UTF-8”或 xlsx"
        ),
    })
}

fn split(text: &str, separator: u8) -> Result<Grid, Text> {
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let mut grid = Grid::default();
    grid.semicolons = separator == b';';
    let mut record = csv::StringRecord::new();
    let (mut row, mut start) = (0, 0);
    while reader.read_record(&mut record).map_err(Text::of)? {
        let end = reader.position().byte() as usize;
        let written = text.get(start..end).unwrap_or_default();
        start = end;
        // The reader skips empty lines, which a spreadsheet counts.
        row += 1 + written.bytes().take_while(|byte| *byte == b'\n').count();
        let mut unread = written;
        for (column, field) in record.iter().enumerate().filter(|(_, field)| !field.is_empty()) {
            // The reader also forgives a quote that is never closed, and rows vanish into it.
            if field.contains('\n') && grid.open_quote.is_none() {
                match unread.split_once(&format!("\"{}\"", field.replace('"', "\"\""))) {
                    Some((_, after)) => unread = after,
                    None => grid.open_quote = Some((row, column)),
                }
            }
            grid.put((row, column), Cell::new(without_padded_quotes(field)))?;
        }
        if grid.rows.contains_key(&row) {
            grid.widths.insert(row, record.len());
        }
    }
    Ok(grid)
}

/// In `a, "b"` the space keeps the reader from seeing the quotes as such.
fn without_padded_quotes(field: &str) -> &str {
    let inner = field.trim().strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    inner.filter(|_| field.starts_with(' ')).unwrap_or(field)
}
