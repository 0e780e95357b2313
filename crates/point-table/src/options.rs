//! What the user can say of a table that does not say it itself.

use std::str::FromStr;

use metergate_modbus::{Order, Table};
use metergate_sheet::{Encoding, keyword};
use metergate_text::{Text, text};

use crate::titles::{Column, KEYS};
use crate::types::{self, Type};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Of a CSV file. A workbook states its own.
    pub encoding: Encoding,
    pub sheet: Option<String>,
    /// For rows that name no function.
    pub function: Option<Function>,
    pub addresses: Vec<Addresses>,
    /// Added to every register's offset.
    pub base: u16,
    pub factor: Option<Factor>,
    pub columns: Vec<ColumnChoice>,
    pub types: Vec<TypeChoice>,
    /// For values of several registers whose own order is missing or unclear.
    pub order: Option<Order>,
    /// Whether two rows named as high and low are one value.
    pub joins_pairs: Option<bool>,
    pub unit_id: Option<String>,
    pub allows_overlaps: bool,
    pub skips_bad_rows: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    Reads(Table),
    /// Writable rows are holding registers or coils, and the others are inputs.
    ByAccess,
}

impl FromStr for Function {
    type Err = Text;

    fn from_str(text: &str) -> Result<Self, Text> {
        match crate::notation::function(text).as_deref() {
            _ if text == "by-access" => Ok(Self::ByAccess),
            Ok(&[table]) => Ok(Self::Reads(table)),
            _ => Err(text!(
                "expected 01, 02, 03, 04 or by-access",
                "应为 01、02、03、04 或 by-access"
            )),
        }
    }
}

/// How the numbers in the register column are meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Addresses {
    Wire,
    /// The first digit is the table, and the rest counts from 1.
    Modicon,
    Hex,
    FromOne,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Factor {
    Multiply,
    Divide,
}

/// `KEY=TITLE`, where the title may be a column's letter.
#[derive(Clone, Debug)]
pub struct ColumnChoice {
    pub(crate) column: Column,
    pub(crate) title: String,
}

impl FromStr for ColumnChoice {
    type Err = Text;

    fn from_str(text: &str) -> Result<Self, Text> {
        let choice = text.split_once('=').and_then(|(key, title)| {
            let key = keyword(key).replace("valueoffset", "offset");
            let (_, column) = KEYS.iter().find(|(known, _)| keyword(known) == key)?;
            let title = Vec::from_iter(title.split_whitespace()).join(" ");
            (!title.is_empty()).then_some(Self { column: *column, title })
        });
        choice.ok_or_else(|| {
            let keys = Vec::from_iter(KEYS.iter().map(|it| it.0)).join(", ");
            text!(
                "expected KEY=TITLE, where KEY is one of {keys}",
                "应写成“用途=列名”，用途为 {keys} 之一"
            )
        })
    }
}

/// `WORD=TYPE` for a word of the table's own, or `TYPE` for rows that have none.
#[derive(Clone, Debug)]
pub struct TypeChoice {
    pub(crate) word: Option<String>,
    pub(crate) meaning: Type,
}

impl FromStr for TypeChoice {
    type Err = Text;

    fn from_str(text: &str) -> Result<Self, Text> {
        let (word, name) = text.rsplit_once('=').unwrap_or(("", text));
        let meaning = types::parse(name).ok_or_else(|| {
            text!(
                "expected TYPE or WORD=TYPE, with a type such as u16, i32 or f32",
                "应写成“类型”或“表中写法=类型”，类型如 u16、i32、f32"
            )
        })?;
        Ok(Self { word: Some(word.trim().to_owned()).filter(|it| !it.is_empty()), meaning })
    }
}
