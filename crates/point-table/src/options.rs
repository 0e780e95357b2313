//! What the user can say of a table that does not say it itself.

use std::str::FromStr;

use metergate_modbus::{Order, Table};
use metergate_sheet::{Encoding, folded, keyword};
use metergate_text::{Text, text};

use crate::formula::{self, Formula};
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
    pub base: Option<u16>,
    pub factor: Option<Factor>,
    pub columns: Vec<ColumnChoice>,
    pub types: Vec<TypeChoice>,
    pub orders: Vec<OrderChoice>,
    pub formulas: Vec<FormulaChoice>,
    /// Whether empty cells that look like merged ones repeat the cell above.
    pub fills_down: Option<bool>,
    /// Whether two rows named as high and low are one value.
    pub joins_pairs: Option<bool>,
    pub unit_id: Option<String>,
    pub allows_overlaps: bool,
    pub skips_bad_rows: bool,
}

/// A later choice replaces an earlier one. With `None`, each gives that for rows that have none.
impl Options {
    pub(crate) fn order_of(&self, word: Option<&str>) -> Option<Order> {
        let word = word.map(folded);
        Some(self.orders.iter().rev().find(|it| it.word == word)?.order)
    }

    pub(crate) fn formula_of(&self, row: Option<usize>) -> Option<Formula> {
        Some(self.formulas.iter().rev().find(|it| it.row == row)?.formula.clone())
    }

    pub(crate) fn type_of_row(&self, row: usize) -> Option<Type> {
        let word = Some(row_word(row));
        Some(self.types.iter().rev().find(|it| it.word == word)?.meaning)
    }
}

/// Stands for one row where an option takes a word.
pub(crate) fn row_word(row: usize) -> String {
    format!("row{row}")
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
    pub(crate) key: &'static str,
    pub(crate) column: Column,
    pub(crate) title: String,
}

impl FromStr for ColumnChoice {
    type Err = Text;

    fn from_str(text: &str) -> Result<Self, Text> {
        let choice = text.split_once('=').and_then(|(key, title)| {
            let key = keyword(key).replace("valueoffset", "offset");
            let &(key, column) = KEYS.iter().find(|(known, _)| keyword(known) == key)?;
            let title = Vec::from_iter(title.split_whitespace()).join(" ");
            (!title.is_empty()).then_some(Self { key, column, title })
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

/// `WORD=ORDER` for a word of the table's own, or `ORDER` for wide values that have none.
#[derive(Clone, Debug)]
pub struct OrderChoice {
    word: Option<String>,
    order: Order,
}

impl FromStr for OrderChoice {
    type Err = Text;

    fn from_str(text: &str) -> Result<Self, Text> {
        let (word, name) = text.rsplit_once('=').unwrap_or(("", text));
        let order = name.parse().map_err(|_| {
            text!(
                "expected ORDER or WORD=ORDER, where ORDER is ABCD, CDAB, BADC or DCBA",
                "应写成“字节序”或“表中写法=字节序”，字节序为 ABCD、CDAB、BADC 或 DCBA"
            )
        })?;
        Ok(Self { word: Some(folded(word.trim())).filter(|it| !it.is_empty()), order })
    }
}

/// `rowN=FORMULA` in place of all that a row says of its scale, or `FORMULA` for rows with none.
#[derive(Clone, Debug)]
pub struct FormulaChoice {
    row: Option<usize>,
    formula: Formula,
}

impl FromStr for FormulaChoice {
    type Err = Text;

    fn from_str(text: &str) -> Result<Self, Text> {
        let of_row = text.strip_prefix("row").and_then(|it| it.split_once('='));
        let of_row = of_row.and_then(|(row, text)| Some((row.parse().ok()?, text)));
        let formula = formula::parse(of_row.map_or(text, |it| it.1)).ok_or_else(|| {
            text!(
                "expected a formula such as x/10-40, or row5=x/10-40 for one row",
                "应写成 x/10-40 这样的公式；只用于某一行时写成 row5=x/10-40"
            )
        })?;
        Ok(Self { row: of_row.map(|it| it.0), formula })
    }
}
