//! Turns a vendor's point table (CSV or xlsx) into a Modbus profile. No I/O.

mod delimited;
mod grid;
mod header;
mod notation;
mod profile;
mod quoted;
mod register;
mod row;
mod scale;
mod table;
#[cfg(test)]
mod tests;
mod workbook;

use metergate_modbus::Table;
use metergate_text::{Text, text};

const ZIP_SIGNATURE: &[u8] = b"PK\x03\x04";
/// The container of .xls files, and of any workbook with a password.
const COMPOUND_FILE_SIGNATURE: &[u8] = b"\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1";

/// A caller need not read more than one byte past this.
pub const MAX_FILE_BYTES: usize = 8 << 20;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Of a CSV file. A workbook states its own.
    pub encoding: Encoding,
    pub sheet: Option<String>,
    /// For rows that name no function, and whose register does not tell it.
    pub function: Option<Table>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Encoding {
    #[default]
    Utf8,
    Gbk,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Imported {
    /// TOML.
    pub profile: String,
    /// What was left out or assumed, a line each.
    pub notes: Vec<Text>,
}

/// Everything that is wrong with the table, a line each.
#[derive(Debug, PartialEq, Eq)]
pub struct Problems(pub Vec<Text>);

pub fn import(bytes: &[u8], options: &Options) -> Result<Imported, Problems> {
    let grid = read_grid(bytes, options).map_err(|problem| Problems(vec![problem]))?;
    table::convert(&grid, options.function)
}

fn read_grid(bytes: &[u8], options: &Options) -> Result<grid::Grid, Text> {
    if bytes.len() > MAX_FILE_BYTES {
        let limit = MAX_FILE_BYTES >> 20;
        Err(text!(
            "the file is larger than {limit} MiB: copy the point table into a file of its own",
            "文件超过 {limit} MiB：请把点表单独复制到一个新文件"
        ))
    } else if bytes.starts_with(ZIP_SIGNATURE) {
        workbook::read(bytes, options.sheet.as_deref())
    } else if bytes.starts_with(COMPOUND_FILE_SIGNATURE) {
        Err(text!(
            "this is an old .xls file, or has a password: save it as .xlsx without one, or as CSV",
            "这是旧版 .xls 文件或带有密码：请另存为不带密码的 .xlsx，或另存为 CSV"
        ))
    } else if options.sheet.is_some() {
        Err(text!(
            "this is not an xlsx file, so it has no sheets: leave out --sheet",
            "这不是 xlsx 文件，没有工作表：请去掉 --sheet"
        ))
    } else {
        delimited::read(bytes, options.encoding)
    }
}
