//! Turns a vendor's point table (CSV or xlsx) into a Modbus profile. No I/O.

mod header;
mod notation;
mod profile;

mod register;
mod row;
mod scale;
mod table;
#[cfg(test)]
mod tests;

use metergate_modbus::Table;
use metergate_sheet::Encoding;
use metergate_text::Text;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Of a CSV file. A workbook states its own.
    pub encoding: Encoding,
    pub sheet: Option<String>,
    /// For rows that name no function, and whose register does not tell it.
    pub function: Option<Table>,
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
    let grid = metergate_sheet::read(
        bytes,
        options.encoding,
        options.sheet.as_deref(),
        header::Header::is_in,
    )
    .map_err(|problem| Problems(vec![problem]))?;
    table::convert(&grid, options.function)
}
