//! Register cells. What can be read in two ways is refused, with both readings.

use metergate_modbus::{Kind, Register, Table};
use metergate_sheet::folded;
use metergate_text::{Text, text};

use crate::header::Numbering;

/// All that is known about a register beside its own cell.
pub(crate) struct Context<'a> {
    /// What the function column allows. Empty if it says nothing.
    pub(crate) tables: &'a [Table],
    pub(crate) kind: Option<Kind>,
    pub(crate) numbering: Numbering,
    /// Whether other rows are written as 40001 is.
    pub(crate) among_numbered: bool,
}

pub(crate) struct Located {
    pub(crate) register: Register,
    /// Whether a bare decimal was taken to count from 0.
    pub(crate) assumed_from_zero: bool,
    /// How many registers a range such as `40001-40002` covers.
    pub(crate) span: Option<i32>,
}

pub(crate) fn is_numbered(text: &str) -> bool {
    text.starts_with(['3', '4']) && text.parse::<Register>().is_ok()
}

/// Rather than a heading such as `2. Energy`.
pub(crate) fn resembles_one(text: &str) -> bool {
    let one_word = text.bytes().all(|byte| byte.is_ascii_graphic());
    (one_word && text.starts_with(|first: char| first.is_ascii_digit()))
        || text.parse::<Register>().is_ok()
}

impl Context<'_> {
    pub(crate) fn locate(&self, text: &str) -> Result<Located, Text> {
        let text = folded(text);
        let Some((first, last)) = text.split_once(['-', '~']) else { return self.single(&text) };
        let (first, last) = (self.single(first.trim())?, self.single(last.trim())?.register);
        if first.register.table != last.table {
            return Err(self.unknown());
        }
        let span = i32::from(last.offset) - i32::from(first.register.offset) + 1;
        Ok(Located { span: Some(span), ..first })
    }

    fn single(&self, text: &str) -> Result<Located, Text> {
        let stated = |register| Located { register, assumed_from_zero: false, span: None };
        if text.contains(':') {
            let register = text.parse().map_err(|_| self.unknown())?;
            return self.agreeing(register, None).map(stated);
        }
        let text = self.without_number_format(text);
        let marked_hex = text.strip_prefix("0x").or(text.strip_suffix('h'));
        let digits = marked_hex.unwrap_or(&text);
        if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(self.unknown());
        }
        if marked_hex.is_some() || self.numbering.radix == Some(16) {
            let offset = u16::from_str_radix(digits, 16).map_err(|_| self.unknown())?;
            return self.in_stated_table(offset, |it| format!("0x{it:04X}")).map(stated);
        }
        if let Ok(register) = digits.parse::<Register>()
            && !self.is_plain_offset(register, digits)
        {
            return self.agreeing(register, digits.parse().ok()).map(stated);
        }
        self.refuse_doubtful(digits)?;
        let offset = digits.parse().map_err(|_| self.unknown())?;
        let register = self.in_stated_table(offset, |it| it.to_string())?;
        Ok(Located { assumed_from_zero: !self.numbering.from_one, ..stated(register) })
    }

    /// Undoes what a spreadsheet does to a number: `40,001`, `40001.0`.
    fn without_number_format(&self, text: &str) -> String {
        // On a flag, `40001.0` would name bit 0.
        let whole =
            text.strip_suffix(".0").or(text.strip_suffix(".00")).filter(|_| !self.is_flag());
        let text = whole.unwrap_or(text);
        match text.split_once([',', ' ', '\'']) {
            // Not `100,101`, which may be two registers.
            Some((high, low)) if (1..=2).contains(&high.len()) && low.len() == 3 => {
                format!("{high}{low}")
            }
            _ => text.to_owned(),
        }
    }

    fn is_flag(&self) -> bool {
        matches!(self.kind, Some(Kind::Bool | Kind::Bit(_)))
    }

    /// A float at 16414 that function 03 reads is no discrete input.
    fn is_plain_offset(&self, register: Register, digits: &str) -> bool {
        register.table == Table::Discrete
            && digits.len() == 5
            && self.kind.is_some_and(Kind::is_numeric)
            && self.tables.first().is_some_and(|table| !table.holds_bits())
            && !self.among_numbered
    }

    fn refuse_doubtful(&self, digits: &str) -> Result<(), Text> {
        let Ok(number) = digits.parse::<u32>() else {
            return Err(if digits.len() > 4 { self.unknown() } else { self.unmarked_hex() });
        };
        if let ("30000" | "40000" | "300000" | "400000", Some(first)) = (digits, digits.get(..1)) {
            let table = if first == "3" { "input" } else { "holding" };
            let literal = format!("{}:{first}0000", self.tables.first().map_or(table, table_name));
            return Err(text!(
                "is ambiguous: write {table}:0 if it is the first register (which is {first}0001 here), or {literal} if it is the offset itself. The other rows probably count the same way, so change them too",
                "有歧义：如果指第一个寄存器（即这里的 {first}0001），请写 {table}:0；如果就是偏移地址，请写 {literal}。其他行的编号方式很可能相同，请一并修改"
            ));
        }
        let padded = digits.len() == 4 && digits.starts_with('0') && number > 9;
        if padded && self.numbering.radix.is_none() {
            return Err(self.unmarked_hex());
        }
        if self.among_numbered && self.tables == [Table::Coil] && number > 0 {
            return Err(text!(
                "is ambiguous, as a spreadsheet drops leading zeros: write {number:05} as text if it counts from 1, or coil:{number} if from 0",
                "有歧义（表格软件会去掉前导零）：从 1 起算请以文本格式写 {number:05}，从 0 起算请写 coil:{number}"
            ));
        }
        Ok(())
    }

    fn in_stated_table(&self, number: u16, show: fn(u16) -> String) -> Result<Register, Text> {
        let offset = number.checked_sub(self.numbering.from_one.into());
        let offset = offset.ok_or_else(|| self.unknown())?;
        if let Some(table) = self.tables.first() {
            return Ok(Register { table: *table, offset });
        }
        let [(first, one), (second, other)] = match self.kind {
            Some(Kind::Bool) => [("coil", "01"), ("discrete", "02")],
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
        Err(text!(
            "is ambiguous without a function code: write {first}:{shown} or {second}:{shown}{from_one}, or give {one} or {other} in a column \"function\" or with --function",
            "没有功能码，有歧义：请写 {first}:{shown} 或 {second}:{shown}{from_one}，或在“功能码”列中（或用 --function）填写 {one} 或 {other}"
        ))
    }

    /// `literal` is the cell read as an offset, if it can be one.
    fn agreeing(&self, register: Register, literal: Option<u16>) -> Result<Register, Text> {
        let Some(table) = self.tables.first().filter(|_| !self.tables.contains(&register.table))
        else {
            return Ok(register);
        };
        let table = table_name(table);
        let other = format!("{table}:{}", literal.unwrap_or(register.offset));
        Err(text!(
            "means {register}, but the row's function reads the {table} table: correct the function, or write {other} if that is meant",
            "表示 {register}，但本行的功能码读取的是 {table}：请改正功能码；如果指的是 {other}，请照此填写"
        ))
    }

    fn unmarked_hex(&self) -> Text {
        text!(
            "may be hexadecimal, and then so are the other rows: title the column \"register (hex)\" or \"register (decimal)\"",
            "可能是十六进制，其他行也是如此：请把列名改为“寄存器地址(十六进制)”或“寄存器地址(十进制)”"
        )
    }

    fn unknown(&self) -> Text {
        text!(
            "is not a register: write it as in 40001, 30011 or holding:0x2006, or give an offset up to 65535 (FFFFH) and a function code",
            "不是寄存器地址：请写成 40001、30011 或 holding:0x2006 的形式，或填写不超过 65535（FFFFH）的偏移地址和功能码"
        )
    }
}

fn table_name(table: &Table) -> &'static str {
    match table {
        Table::Coil => "coil",
        Table::Discrete => "discrete",
        Table::Input => "input",
        Table::Holding => "holding",
    }
}
