//! Turns a vendor's point table (CSV or xlsx) into a Modbus profile. No I/O.
//!
//! The sheet is cut into `sections`, which `unfold` writes out in full. Each section's `header`
//! gives its columns their meanings. Its `layout` is what only whole columns and the `prose` tell.
//! Each `row` then becomes a draft, and `relations` checks the drafts against each other.

mod asides;
mod formula;
mod header;
mod headless;
mod layout;
mod notation;
mod options;
mod plausible;
mod profile;
mod prose;
mod register;
mod relations;
mod remark;
mod report;
mod row;
mod scale;
mod sections;
mod table;
#[cfg(test)]
mod tests;
mod titles;
mod types;
mod unfold;
mod words;

use metergate_text::Text;

pub use self::options::{
    Addresses, ColumnChoice, Factor, FormulaChoice, Function, Options, OrderChoice, TypeChoice,
};
pub use self::profile::{Point, trial_profile};

#[derive(Debug)]
pub struct Imported {
    /// TOML.
    pub profile: String,
    pub points: Vec<Point>,
    /// What was left out or assumed, a line each.
    pub notes: Vec<Text>,
}

/// Everything that is wrong with the table, a line each.
#[derive(Debug, PartialEq, Eq)]
pub struct Problems(pub Vec<Text>);

pub fn import(bytes: &[u8], options: &Options) -> Result<Imported, Problems> {
    let is_table = |grid: &_| !sections::find(grid, &options.columns).is_empty();
    let grid = metergate_sheet::read(bytes, options.encoding, options.sheet.as_deref(), &is_table)
        .map_err(|problem| Problems(vec![problem]))?;
    table::convert(&grid, options)
}
