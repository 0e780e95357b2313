//! Turns a vendor's point table (CSV or xlsx) into a Modbus profile. No I/O.

/// A caller need not read more than one byte past this.
pub const MAX_FILE_BYTES: usize = 8 << 20;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Of a CSV file. A workbook states its own.
    pub encoding: Encoding,
    pub sheet: Option<String>,
    /// The language of notes and problems. The profile is the same in both.
    pub chinese: bool,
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
    pub notes: Vec<String>,
}

/// Everything that is wrong with the table, a line each.
#[derive(Debug, PartialEq, Eq)]
pub struct Problems(pub Vec<String>);

pub fn import(_bytes: &[u8], _options: &Options) -> Result<Imported, Problems> {
    Err(Problems(vec!["point tables cannot be read yet".to_owned()]))
}
