//! Register cells. What can be read in two ways is refused, with both readings.

use metergate_modbus::{Register, Table};
use metergate_sheet::folded;
use metergate_text::{Text, text};

use crate::notation;
use crate::report::{Fault, Question};

/// What the title, the options and the other rows say about numbers with no notation of their own.
#[derive(Clone, Copy, Default)]
pub(crate) struct Numbering {
    pub(crate) radix: Option<u32>,
    pub(crate) from_one: bool,
    pub(crate) style: Style,
    /// Whether any row is written as 40001 is.
    pub(crate) among_numbered: bool,
}

/// How a number of five or six digits is read.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Style {
    Wire,
    Modicon,
    /// As `Modicon`, until a row contradicts it.
    #[default]
    LikelyModicon,
    Doubtful,
}

/// All that is known about a register beside its own cell.
pub(crate) struct Context<'a> {
    /// What the row's function allows. Empty if nothing says.
    pub(crate) tables: &'a [Table],
    /// `None` if the row has no type.
    pub(crate) is_flag: Option<bool>,
    pub(crate) numbering: Numbering,
}

pub(crate) struct Located {
    pub(crate) register: Register,
    /// Whether a bare decimal was taken to count from 0.
    pub(crate) assumed_from_zero: bool,
    /// How many registers a range such as `40001-40002` covers.
    pub(crate) span: Option<i32>,
}

/// Rather than a heading such as `2. Energy`.
pub(crate) fn resembles_one(text: &str) -> bool {
    let text = folded(text);
    let is_number = text.chars().all(|it| it.is_ascii_digit() || " ,'-~".contains(it));
    let one_word = text.bytes().all(|byte| byte.is_ascii_graphic());
    let hex = text.trim_end_matches('h');
    ((one_word || is_number) && text.starts_with(|first: char| first.is_ascii_digit()))
        || (hex.len() == 4 && hex.bytes().all(|byte| byte.is_ascii_hexdigit()))
        || text.parse::<Register>().is_ok()
}

/// The digits of a cell's first register, if they have no notation of their own.
pub(crate) fn bare_digits(text: &str) -> Option<String> {
    let digits = without_number_format(folded(text).split(['-', '~']).next()?.trim());
    (!digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit())).then_some(digits)
}

/// A number to compare with those of other rows, whichever way the table counts.
pub(crate) fn position(text: &str, radix: Option<u32>) -> Option<u32> {
    let text = folded(text);
    let first = text.split(['-', '~']).next()?.rsplit(':').next()?.trim();
    match first.strip_prefix("0x").or(first.strip_suffix('h')) {
        Some(hex) => u32::from_str_radix(hex, 16).ok(),
        None => u32::from_str_radix(&without_number_format(first), radix.unwrap_or(10)).ok(),
    }
    .filter(|it| *it < 1_000_000)
}

/// Undoes what a spreadsheet does to a number: `40,001`, `40001.0`.
fn without_number_format(text: &str) -> String {
    let whole = [".0", ".00", ",0", ",00"].iter().find_map(|zeros| text.strip_suffix(zeros));
    let text = whole.unwrap_or(text);
    match text.split_once([',', ' ', '\'']) {
        // Not `100,101`, which may be two registers.
        Some((high, low)) if (1..=2).contains(&high.len()) && low.len() == 3 => {
            format!("{high}{low}")
        }
        _ => text.to_owned(),
    }
}

impl Context<'_> {
    pub(crate) fn locate(&self, text: &str) -> Result<Located, Fault> {
        let text = folded(text);
        let Some((first, last)) = text.split_once(['-', '~']) else { return self.single(&text) };
        let (first, last) = (self.single(first.trim())?, self.single(last.trim())?.register);
        if first.register.table != last.table {
            return Err(unknown());
        }
        let span = i32::from(last.offset) - i32::from(first.register.offset) + 1;
        Ok(Located { span: Some(span), ..first })
    }

    fn single(&self, text: &str) -> Result<Located, Fault> {
        let stated = |register| Located { register, assumed_from_zero: false, span: None };
        if text.contains(':') {
            let register = text.parse().map_err(|_| unknown())?;
            return Ok(stated(self.agreeing(register)?));
        }
        if let Some((area, number)) =
            text.split_at_checked(2).filter(|it| matches!(it.0, "1x" | "3x" | "4x"))
        {
            return Ok(stated(self.in_area(area, number)?));
        }
        // On a flag, `40001.0` would name bit 0.
        if self.is_flag == Some(true) && text.contains('.') {
            return Err(unknown());
        }
        let text = without_number_format(text);
        let marked_hex = text.strip_prefix("0x").or(text.strip_suffix('h'));
        let digits = marked_hex.unwrap_or(&text);
        if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(unknown());
        }
        if marked_hex.is_some() || self.numbering.radix == Some(16) {
            let offset = u16::from_str_radix(digits, 16).map_err(|_| unknown())?;
            return self.in_stated_table(offset, |it| format!("0x{it:04X}")).map(stated);
        }
        let Ok(number) = digits.parse::<u32>() else {
            return Err(if digits.len() > 4 { unknown() } else { unmarked_hex() });
        };
        if self.numbering.style != Style::Wire {
            if let Some(register) = self.numbered(digits, number)? {
                return Ok(stated(register));
            }
            self.refuse_doubtful(digits, number)?;
        }
        let offset = number.try_into().map_err(|_| unknown())?;
        let register = self.in_stated_table(offset, |it| it.to_string())?;
        let is_told = self.numbering.from_one || self.numbering.style == Style::Wire;
        Ok(Located { assumed_from_zero: !is_told, ..stated(register) })
    }

    /// `4x0001`, which counts from 1 as 40001 does.
    fn in_area(&self, area: &str, number: &str) -> Result<Register, Fault> {
        let table = notation::area(area).ok_or_else(unknown)?;
        let number = number.trim_start().parse::<u16>().map_err(|_| unknown())?;
        let offset = number.checked_sub((self.numbering.style != Style::Wire).into()).ok_or_else(|| {
            Question::Addresses.ask(text!(
                "counts from 0, where such numbers mostly count from 1: give --addresses wire if all the rows do",
                "从 0 起算，而这种写法通常从 1 起算：如果各行都从 0 起算，请加 --addresses wire"
            ))
        })?;
        Ok(self.agreeing(Register { table, offset })?)
    }

    /// The register, if the cell is written as 40001 is.
    fn numbered(&self, digits: &str, number: u32) -> Result<Option<Register>, Fault> {
        let register = digits.parse::<Register>();
        if self.numbering.style == Style::Modicon {
            // A spreadsheet drops the zeros of 00001.
            let register = match self.is_flag == Some(true) || self.tables == [Table::Coil] {
                true => format!("{digits:0>5}").parse(),
                false => register,
            };
            return Ok(Some(self.agreeing(register.map_err(|_| not_modicon())?)?));
        }
        let Ok(register) = register else { return Ok(None) };
        let is_word = self.tables.first().is_some_and(|table| !table.holds_bits());
        if register.table == Table::Discrete && digits.len() == 5 && !self.numbering.among_numbered
        {
            // A float at 16414 that function 03 reads is no discrete input.
            if self.is_flag == Some(false) || (is_word && self.is_flag.is_none()) {
                return Ok(None);
            }
        }
        let disagrees = !self.tables.is_empty() && !self.tables.contains(&register.table);
        if digits.len() == 6 || !(disagrees || self.numbering.style == Style::Doubtful) {
            return Ok(Some(self.agreeing(register)?));
        }
        let literal = format!("{}:{number}", self.tables.first().unwrap_or(&Table::Holding).name());
        Err(Question::Addresses.ask(text!(
            "may mean {register}, or be the offset itself, as in {literal}: give --addresses wire if the manual's requests carry this very number, or --addresses modicon if its first digit names the table",
            "可能表示 {register}，也可能就是偏移地址（如 {literal}）：如果手册的报文里用的就是这个数，请加 --addresses wire；如果首位数字表示地址区，请加 --addresses modicon"
        )))
    }

    fn refuse_doubtful(&self, digits: &str, number: u32) -> Result<(), Fault> {
        if let ("30000" | "40000" | "300000" | "400000", Some(first)) = (digits, digits.get(..1)) {
            let table = if first == "3" { "input" } else { "holding" };
            let literal =
                format!("{}:{first}0000", self.tables.first().map_or(table, |it| it.name()));
            return Err(Question::Addresses.ask(text!(
                "is ambiguous: give --addresses wire if it is the offset itself ({literal}). If it is the first register, write {table}:0 here, and change the other rows in the same way",
                "有歧义：如果就是偏移地址（{literal}），请加 --addresses wire；如果指第一个寄存器，请在此填写 {table}:0，并同样修改其他行"
            )));
        }
        let padded = digits.len() == 4 && digits.starts_with('0') && number > 9;
        if padded && self.numbering.radix.is_none() {
            return Err(unmarked_hex());
        }
        if self.numbering.among_numbered && self.tables == [Table::Coil] && number > 0 {
            return Err(text!(
                "is ambiguous, as a spreadsheet drops leading zeros: give --addresses modicon if it is {number:05}, which counts from 1, or write coil:{number} if it counts from 0",
                "有歧义（表格软件会去掉前导零）：如果是从 1 起算的 {number:05}，请加 --addresses modicon；从 0 起算请写 coil:{number}"
            ).into());
        }
        Ok(())
    }

    fn in_stated_table(&self, number: u16, show: fn(u16) -> String) -> Result<Register, Fault> {
        let offset = number.checked_sub(self.numbering.from_one.into()).ok_or_else(unknown)?;
        if let Some(table) = self.tables.first() {
            return Ok(Register { table: *table, offset });
        }
        let [(first, one), (second, other)] = match self.is_flag {
            Some(true) => [("coil", "01"), ("discrete", "02")],
            _ => [("holding", "03"), ("input", "04")],
        };
        let (shown, lower) = (show(offset), number.checked_sub(1).map(show));
        let from_one = lower.filter(|_| offset == number).map(|lower| {
            text!(
                " ({first}:{lower} or {second}:{lower} if the manual counts from 1)",
                "（如果手册从 1 起算，则为 {first}:{lower} 或 {second}:{lower}）"
            )
        });
        let from_one = from_one.unwrap_or_default();
        Err(Question::Function.ask(text!(
            "is ambiguous without a function code: give --function {one} or --function {other}, or a column \"function\", or write {first}:{shown} or {second}:{shown}{from_one}",
            "没有功能码，有歧义：请加 --function {one} 或 --function {other}，或增加“功能码”列，或写成 {first}:{shown} 或 {second}:{shown}{from_one}"
        )))
    }

    fn agreeing(&self, register: Register) -> Result<Register, Text> {
        let Some(table) = self.tables.first().filter(|_| !self.tables.contains(&register.table))
        else {
            return Ok(register);
        };
        let table = table.name();
        let other = format!("{table}:{}", register.offset);
        Err(text!(
            "means {register}, but the row's function reads the {table} table: correct the function, or write {other} if that is meant",
            "表示 {register}，但本行的功能码读取的是 {table}：请改正功能码；如果指的是 {other}，请照此填写"
        ))
    }
}

fn unmarked_hex() -> Fault {
    Question::Radix.ask(text!(
        "may be hexadecimal, and then so are the other rows: give --addresses wire (decimal) or --addresses hex, or title the column \"register (hex)\"",
        "可能是十六进制，其他行也是如此：十进制请加 --addresses wire，十六进制请加 --addresses hex，或把列名改为“寄存器地址(十六进制)”"
    ))
}

fn not_modicon() -> Text {
    text!(
        "is not numbered as --addresses modicon says: write it as in 40001, 30011 or holding:100",
        "不符合 --addresses modicon 的编号方式：请写成 40001、30011 或 holding:100 的形式"
    )
}

fn unknown() -> Fault {
    Fault::from(text!(
        "is not a register: write it as in 40001, 30011 or holding:0x2006, or give an offset up to 65535 (FFFFH) and a function code",
        "不是寄存器地址：请写成 40001、30011 或 holding:0x2006 的形式，或填写不超过 65535（FFFFH）的偏移地址和功能码"
    ))
}
