//! Spreadsheets as people save them, and as Excel and WPS open them.

mod book;
mod delimited;
mod encoding;
mod grid;
mod quoted;
mod workbook;
mod writer;

use metergate_text::{Text, text};

pub use self::encoding::Encoding;
pub use self::grid::{
    Cell, Grid, Row, column_letters, folded, is_placeholder, keyword, narrow, position_in,
};
pub use self::quoted::quoted;
pub use self::writer::{BYTE_ORDER_MARK, Content, FileKind, Writer, csv_text};

const ZIP_SIGNATURE: &[u8] = b"PK\x03\x04";
/// The container of .xls files, and of any workbook with a password.
const COMPOUND_FILE_SIGNATURE: &[u8] = b"\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1";

/// A caller need not read more than one byte past this.
pub const MAX_FILE_BYTES: usize = 8 << 20;

/// Whether a sheet has the header that its reader wants.
type IsTable<'a> = &'a dyn Fn(&Grid) -> bool;

/// `encoding` is that of a CSV file. Without a `sheet`, it reads the one that is a table.
pub fn read(
    bytes: &[u8],
    encoding: Encoding,
    sheet: Option<&str>,
    is_table: IsTable,
) -> Result<Grid, Text> {
    if bytes.len() > MAX_FILE_BYTES {
        let limit = MAX_FILE_BYTES >> 20;
        Err(text!(
            "the file is larger than {limit} MiB: copy the table into a file of its own",
            "文件超过 {limit} MiB：请把表格单独复制到一个新文件"
        ))
    } else if bytes.starts_with(ZIP_SIGNATURE) {
        workbook::read(bytes, sheet, is_table)
    } else if bytes.starts_with(COMPOUND_FILE_SIGNATURE) {
        Err(text!(
            "this is an old .xls file, or has a password: save it as .xlsx without one, or as CSV",
            "这是旧版 .xls 文件或带有密码：请另存为不带密码的 .xlsx，或另存为 CSV"
        ))
    } else if sheet.is_some() {
        Err(text!(
            "this is not an xlsx file, so it has no sheets: leave out --sheet",
            "这不是 xlsx 文件，没有工作表：请去掉 --sheet"
        ))
    } else {
        delimited::read(bytes, encoding, is_table)
    }
}
