//! Columns that are not used. One that could change a value stops the import.

use std::collections::BTreeSet;

use metergate_modbus::{Order, Register};
use metergate_sheet::{column_letters, folded, keyword, position_in, quoted};
use metergate_text::{Text, text};

use super::Survey;
use crate::header::{cells, fits, mostly};
use crate::register::{self, Numbering, Style};
use crate::report::{Question, Report};
use crate::scale::{self, DecimalMarks, ONE};
use crate::sections::Line;
use crate::titles::{self, Column, Strength};
use crate::{formula, notation, types};

/// In a title, with the `--column` key that is most likely meant. A 1 changes nothing in these.
const FACTOR_WORDS: &[(&str, &[&str])] = &[
    (
        "formula",
        &[
            "formul",
            "express",
            "transform",
            "conver",
            "calc",
            "公式",
            "表达式",
            "换算",
            "转换",
            "计算",
        ],
    ),
    (
        "scale",
        &[
            "scal", "skal", "factor", "faktor", "gain", "multipl", "divi", "coeff", "slope",
            "prefix", "weight",
        ],
    ),
    (
        "scale",
        &[
            "rawlow", "rawhigh", "rawmin", "rawmax", "系数", "倍", "比例", "变比", "缩放", "斜率",
            "因子",
        ],
    ),
];
/// Anything but 0 or "no" may change a value in these.
const SWITCH_WORDS: &[(&str, &[&str])] = &[
    (
        "offset",
        &[
            "offset",
            "adder",
            "addend",
            "基数",
            "加数",
            "bias",
            "intercept",
            "偏移",
            "偏置",
            "基值",
            "截距",
        ],
    ),
    ("order", &["swap", "endian", "byteorder", "wordorder", "字节序", "字序", "大小端", "高低"]),
    ("type", &["signed", "encoding", "decod", "解析", "符号"]),
    ("decimals", &["decimals", "decimalp", "小数"]),
    ("formula", &["invert", "negat", "mask", "shift", "反转", "取反", "掩码"]),
];
/// Whole words, since `operate` and `configuration` hold them too.
const RATIO_WORDS: &str = "ratio rate mult";
/// Their numbers look like factors.
const VALUE_WORDS: &[&str] = &[
    "min", "max", "default", "step", "deadband", "range", "limit", "value", "interval", "scan",
    "poll", "version", "example", "sample", "low", "high", "upper", "例", "accura", "值", "限",
    "步", "死区", "范围", "周期",
];
const UNIT_WORDS: &[&str] = &["slave", "station", "node", "modbusid", "从站", "从机", "站号"];
const NO: &str = "false no n off 否";
const YES: &str = "true yes y on 是";

impl Survey<'_> {
    pub(super) fn check_other_columns(
        &self,
        marks: DecimalMarks,
        numbering: Numbering,
        report: &mut Report,
    ) {
        let header = self.header;
        for &index in BTreeSet::from_iter(self.lines.iter().flat_map(|it| it.cells.keys())) {
            let cells = cells(self.lines, index);
            let rival = header.rivals.iter().find(|it| it.1 == index).map(|it| it.0);
            let why = match (header.column_at(index), rival) {
                (Some(Column::Ignored), _) => None,
                (Some(Column::Remark), _) if header.index(Column::Name) == Some(index) => continue,
                (Some(Column::Remark), _) => None,
                (Some(Column::Access), _)
                    if self.options.function != Some(crate::Function::ByAccess) =>
                {
                    None
                }
                (Some(Column::UnclearScale), _) => self.unclear_scale(index, marks),
                (Some(Column::UnclearOffset), _) => self.unclear_offset(index, marks, numbering),
                (Some(_), _) => continue,
                (None, Some(Column::Register)) if fits(Column::Register, &cells) => self
                    .other_registers(index, numbering)
                    .or_else(|| self.stranger(index, &cells, marks, report)),
                (None, Some(Column::Type)) if fits(Column::Type, &cells) => self.other_types(index),
                (None, Some(column)) if changes_values(column) => self.rival(column, index, marks),
                (None, _) => self.stranger(index, &cells, marks, report),
            };
            match why {
                Some(why) => report.refuse_column(header, index, &why),
                None => {
                    let (letters, title) = (column_letters(index), quoted(header.title_at(index)));
                    report.notes.push(text!(
                        "column {letters} ({title}) is ignored",
                        "已忽略 {letters} 列（{title}）"
                    ));
                }
            }
        }
    }

    /// Beside a scale or a float, decimals only say how the value is shown.
    fn is_unscaled_whole(&self, line: &Line) -> bool {
        let has = |column| self.header.text(line, column);
        let is_scaled =
            [Column::Scale, Column::Decimals, Column::Formula].iter().any(|it| has(*it).is_some())
                || has(Column::Unit).and_then(scale::split_unit).is_some();
        !is_scaled
            && self.type_of(line).and_then(|it| it.kind()).is_none_or(|it| it.coding().is_some())
    }

    fn unclear_scale(&self, index: usize, marks: DecimalMarks) -> Option<Text> {
        let matters = |line: &Line| {
            self.is_unscaled_whole(line) && line.text(index).is_some_and(|it| has_number(it, marks))
        };
        let argument = self.header.argument(index);
        self.lines.iter().any(matters).then(|| text!(
            "may scale the values: give --column decimals={argument} if 2 means to divide by 100, --column scale={argument} if it holds factors, or --column ignore={argument}",
            "可能用于换算数值：如果 2 表示除以 100，请加 --column decimals={argument}；如果是系数，请加 --column scale={argument}；如果无关，请加 --column ignore={argument}"
        ))
    }

    fn unclear_offset(
        &self,
        index: usize,
        marks: DecimalMarks,
        numbering: Numbering,
    ) -> Option<Text> {
        let matters = |line: &Line| {
            let own =
                self.header.text(line, Column::Register).and_then(|it| wire_offset(it, numbering));
            let text = line.text(index).filter(|it| has_number(it, marks));
            text.is_some_and(|it| it.starts_with('-') || register::position(it, None) != own)
        };
        let argument = self.header.argument(index);
        self.lines.iter().any(matters).then(|| text!(
            "may belong to the value or to the address: give --column offset={argument} if it is a value offset, which is added after scaling, or --column ignore={argument}",
            "可能是数值偏移，也可能是地址偏移：如果是乘系数后再加上的数，请加 --column offset={argument}，否则请加 --column ignore={argument}"
        ))
    }

    /// Many manuals give a register's number beside its address, which is one less.
    fn other_registers(&self, index: usize, numbering: Numbering) -> Option<Text> {
        let others = cells(self.lines, index);
        let is_constant = others.len() > 1 && BTreeSet::from_iter(&others).len() == 1;
        if self.header.is_chosen(Column::Register) || is_constant {
            return None;
        }
        let agreements = Vec::from_iter(self.lines.iter().filter_map(|line| {
            let (own, other) = (self.header.text(line, Column::Register)?, line.text(index)?);
            let offset = wire_offset(own, numbering)?;
            let is_numbered = Some(offset) != register::position(own, numbering.radix);
            let readings = [
                register::position(other, None),
                register::position(other, Some(16)),
                wire_offset(other, Numbering::default()),
            ];
            let is_clear =
                is_numbered || own.contains(['x', 'X', 'h', 'H']) || numbering.radix == Some(16);
            Some(
                readings.contains(&Some(offset))
                    || (is_clear && readings.contains(&Some(offset + 1))),
            )
        }));
        let disagrees = 2 * agreements.iter().filter(|it| **it).count() < agreements.len();
        disagrees.then(|| self.choose_between(Column::Register, "register", index))
    }

    /// One may be the type on the wire, and the other that of the scaled value.
    fn other_types(&self, index: usize) -> Option<Text> {
        let differs = |line: &Line| {
            let other = line.text(index).and_then(types::parse).and_then(|it| it.kind());
            other.zip(self.type_of(line).and_then(|it| it.kind())).is_some_and(|(a, b)| a != b)
        };
        let is_raw = titles::says(self.header.title(Column::Type), &["raw", "original", "原始"]);
        (!is_raw && !self.header.is_chosen(Column::Type) && self.lines.iter().any(differs))
            .then(|| self.choose_between(Column::Type, "type", index))
    }

    fn choose_between(&self, column: Column, key: &str, index: usize) -> Text {
        let own = self.header.index(column).unwrap_or_default();
        let (letters, own, other) =
            (column_letters(own), self.header.argument(own), self.header.argument(index));
        text!(
            "differs from column {letters}: choose what the device really uses, with --column {key}={other} or --column {key}={own}",
            "与 {letters} 列不一致：请用 --column {key}={other} 或 --column {key}={own} 指定设备实际使用的一列"
        )
    }

    /// A second name or unit repeats the first. A second scale or order may add to it.
    fn rival(&self, column: Column, index: usize, marks: DecimalMarks) -> Option<Text> {
        let neutral = if column == Column::Scale { 1 } else { 0 };
        let matters = |line: &Line| {
            let own = self.header.text(line, column);
            let repeats =
                matches!(column, Column::Function | Column::Table | Column::Bit | Column::Order);
            line.text(index).is_some_and(|it| {
                let is_repeat = (repeats && own == Some(it))
                    || (column == Column::Order
                        && notation::order(it) == Ok(Order::Abcd)
                        && titles::says(self.header.title(column), &["word", "字序"]));
                !is_repeat
                    && !is_in(NO, it)
                    && marks.number(it) != Ok(metergate_telemetry::Number::integer(neutral))
            })
        };
        let is_settled = matches!(column, Column::Function | Column::Table)
            && (self.header.is_chosen(column) || !fits(column, &cells(self.lines, index)));
        let first = column_letters(self.header.index(column)?);
        let argument = self.header.argument(index);
        (!is_settled && self.lines.iter().any(matters)).then(|| text!(
            "means the same as column {first}: put both into one column, or give --column ignore={argument}",
            "与 {first} 列含义相同：请合并为一列，或加 --column ignore={argument}"
        ))
    }

    fn stranger(
        &self,
        index: usize,
        cells: &[&str],
        marks: DecimalMarks,
        report: &mut Report,
    ) -> Option<Text> {
        let title = self.header.title_at(index);
        let key =
            self.key_by_cells(title, cells, marks).or_else(|| key_by_title(title, cells, marks))?;
        if key == "type" {
            report.withhold(Question::Type);
        }
        let argument = self.header.argument(index);
        Some(text!(
            "seems to change the values, and is not understood: give --column {key}={argument} if that is what it holds, or --column ignore={argument}",
            "似乎会影响数值，但无法确定其含义：如果确是此用途，请加 --column {key}={argument}；如果无关，请加 --column ignore={argument}"
        ))
    }

    fn key_by_cells(
        &self,
        title: &str,
        cells: &[&str],
        marks: DecimalMarks,
    ) -> Option<&'static str> {
        let lacks = |column| {
            let is_empty = self.cells(column).is_empty();
            is_empty
                || (self.header.strength(column) != Some(Strength::Chosen)
                    && !fits(column, &self.cells(column)))
        };
        let is_formula = |it: &str| it.contains(['*', '/', '(']) && formula::parse(it).is_some();
        let powers = Vec::from_iter(
            cells.iter().filter_map(|it| marks.scale(it, crate::Factor::Multiply).ok()),
        );
        let is_plain = !titles::says(title, VALUE_WORDS);
        let numbers = Vec::from_iter(cells.iter().filter_map(|it| marks.number(it).ok()));
        let are_powers = powers.len() == cells.len() && powers.iter().all(|it| it.digits == 1);
        let is_varied = BTreeSet::from_iter(cells).len() > 1;
        let has_fraction = powers.iter().any(|it| (0.0..1.0).contains(&it.to_f64()));
        let are_factors = is_plain
            && ((are_powers && is_varied) || (has_fraction && powers.len() == cells.len()));
        let are_offsets =
            is_plain && numbers.len() == cells.len() && numbers.iter().any(|it| it.digits < 0);
        let is_pictured = |it: &&str| scale::pictured_decimals(it).is_some_and(|count| count > 0);
        // A spreadsheet writes 0 as 0.0 too.
        let is_format = numbers.len() < cells.len() || titles::says(title, &["format", "格式"]);
        let has_ids = titles::says(title, UNIT_WORDS)
            || (titles::says(title, &["addr", "地址"])
                && BTreeSet::from_iter(cells).len() < cells.len());
        let are_ids = has_ids && is_varied && cells.iter().all(|it| it.parse::<u8>().is_ok());
        let has_factor = |it: &str| {
            scale::split_unit(it).is_some_and(|it| it.0.starts_with("0.") && !it.1.is_empty())
        };
        let keys = [
            ("type", lacks(Column::Type) && fits(Column::Type, cells)),
            ("order", lacks(Column::Order) && fits(Column::Order, cells)),
            (
                "table",
                lacks(Column::Function) && lacks(Column::Table) && fits(Column::Table, cells),
            ),
            ("scale", lacks(Column::Scale) && are_factors),
            (
                "decimals",
                is_format
                    && cells.iter().any(is_pictured)
                    && self.lines.iter().any(|it| self.is_unscaled_whole(it)),
            ),
            ("offset", lacks(Column::ValueOffset) && are_offsets),
            ("unit-id", lacks(Column::UnitId) && are_ids),
            ("formula", mostly(cells, is_formula)),
            ("unit", lacks(Column::Scale) && lacks(Column::Unit) && mostly(cells, has_factor)),
        ];
        keys.iter().find(|(_, applies)| *applies).map(|(key, _)| *key)
    }
}

fn key_by_title(title: &str, cells: &[&str], marks: DecimalMarks) -> Option<&'static str> {
    let key = |list: &[(&'static str, &[&str])]| {
        list.iter().find(|it| titles::says(title, it.1)).map(|it| it.0)
    };
    let is_set = |it: &&&str| !is_in(NO, it) && !marks.number(it).is_ok_and(|it| it.digits == 0);
    let is_factor = |it: &&str| !is_in(YES, it) && marks.number(it) != Ok(ONE);
    let ratio = is_in(RATIO_WORDS, title) || folded(title).ends_with(" ratio");
    let factor = key(FACTOR_WORDS).or(ratio.then_some("scale"));
    let mut set = cells.iter().filter(is_set);
    key(SWITCH_WORDS)
        .filter(|_| set.clone().next().is_some())
        .or(factor.filter(|_| set.any(is_factor)))
}

fn changes_values(column: Column) -> bool {
    use Column::*;
    matches!(
        column,
        Function
            | Table
            | Bit
            | Order
            | Scale
            | Decimals
            | Exponent
            | Formula
            | ValueOffset
            | UnclearScale
            | UnclearOffset
    )
}

fn is_in(words: &str, text: &str) -> bool {
    position_in(words, &keyword(text)).is_some()
}

/// Other than 0.
fn has_number(text: &str, marks: DecimalMarks) -> bool {
    text.contains(|it: char| it.is_ascii_digit())
        && !marks.number(text).is_ok_and(|it| it.digits == 0)
}

fn wire_offset(cell: &str, numbering: Numbering) -> Option<u32> {
    let is_numbered = numbering.style != Style::Wire && numbering.radix != Some(16);
    match register::bare_digits(cell).and_then(|it| it.parse::<Register>().ok()) {
        Some(register)
            if is_numbered && (numbering.among_numbered || !register.table.holds_bits()) =>
        {
            Some(register.offset.into())
        }
        _ => register::position(cell, numbering.radix)?.checked_sub(numbering.from_one.into()),
    }
}
