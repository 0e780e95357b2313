//! CSV, with commas, semicolons or tabs.

use metergate_text::Text;

use crate::grid::{Cell, Grid};
use crate::{Encoding, IsTable};

pub(crate) fn read(bytes: &[u8], encoding: Encoding, is_table: IsTable) -> Result<Grid, Text> {
    let text = encoding.decode(bytes)?.replace("\r\n", "\n").replace('\r', "\n");
    // The separator is one that gives a header. Among equals, the most cells explain best.
    let size = |it: &Result<Grid, Text>| it.as_ref().map_or(usize::MAX, Grid::cell_count);
    let mut best = ((false, 0), Ok(Grid::default()));
    for separator in *b",;\t" {
        let grid = split(&text, separator);
        let merit = (grid.as_ref().is_ok_and(is_table), size(&grid));
        if merit > best.0 {
            best = (merit, grid);
        }
    }
    best.1
}

fn split(text: &str, separator: u8) -> Result<Grid, Text> {
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let mut grid = Grid::default();
    grid.separator = Some(separator);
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
