//! A cell as the configuration would have it, unless a spreadsheet has spoilt it.

use jiff::civil::DateTime;
use metergate_core::settings::metering_point::parse_ratio;
use metergate_sheet::{Cell, folded, is_placeholder, keyword, narrow, position_in, quoted};
use metergate_telemetry::Number;
use metergate_text::{Text, text};

const NO_TRANSFORMER: &str = "direct 直通 直接 直接式 直入 直入式 直接接入";
/// A spreadsheet's numbers keep no more.
const EXACT_DIGITS: usize = 15;

/// `None` if it says nothing.
pub(super) fn read(key: &str, cell: &Cell) -> Result<Option<String>, Text> {
    let text = match cell {
        Cell::Text(text) | Cell::Number(text) => text.strip_prefix('\'').unwrap_or(text),
        Cell::Time(time) if key == "from" => time,
        Cell::Time(_) | Cell::Unusable => {
            return Err(text!(
                "holds a date, an error or a formula with no saved result: format the cell as text and type the value",
                "是日期、错误值或没有保存结果的公式：请把单元格设为文本格式后重新输入"
            ));
        }
    };
    let plain = folded(text);
    if text.is_empty() || is_placeholder(text) {
        return Ok(None);
    }
    let refuse = |why: Text| text!("{text} {why}", "{text} {why}", text = quoted(text));
    let narrowed = || String::from_iter(text.chars().map(narrow));
    let is_one_of = |words| position_in(words, &keyword(text)).is_some();
    Ok(Some(match key {
        "id" | "parent" | "meter" | "address" if has_lost_digits(cell, &plain) => {
            return Err(refuse(text!(
                "has lost digits in a spreadsheet: format the column as text, and type the number again",
                "已被表格软件丢掉部分数字：请把此列设为文本格式后重新输入"
            )));
        }
        "from" => time(&plain).ok_or_else(|| {
            refuse(text!(
                "is not a date that begins with the year, such as 2026-12-10 or 2026-12-10 14:30",
                "不是以年份开头的日期，应形如 2026-12-10 或 2026-12-10 14:30"
            ))
        })?,
        "enabled" if is_one_of("true yes y 1 是 启用 在用") => "true".to_owned(),
        "enabled" if is_one_of("false no n 0 否 停用 禁用") => "false".to_owned(),
        "values" if is_one_of("一次 一次值 一次侧") => "primary".to_owned(),
        "values" if is_one_of("二次 二次值 二次侧") => "secondary".to_owned(),
        "ct" | "pt" | "ratio" if is_one_of(NO_TRANSFORMER) => "1".to_owned(),
        "ct" | "pt" | "ratio" => {
            let ratio = narrowed().trim_matches(['×', 'x', 'X', '*', '倍', ' ']).to_owned();
            if parse_ratio(&ratio).is_some_and(|it| Number::integer(1).exceeds(it)) {
                return Err(refuse(text!(
                    "is below 1: write the primary side first, as in 200/5",
                    "小于 1：请把一次侧写在前面，如 200/5"
                )));
            }
            ratio
        }
        "meter" | "address" | "pn" => narrowed().trim_end_matches(".0").to_owned(),
        "opening" | "closing" | "max_power" => narrowed(),
        _ => text.to_owned(),
    }))
}

/// As 2.03E+11 has, and the 203000000000 that it becomes when it is saved again.
fn has_lost_digits(cell: &Cell, text: &str) -> bool {
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|it| it.is_ascii_digit());
    let is_scientific = text.split_once("e+").is_some_and(|(digits, power)| {
        is_digits(&digits.replace(['.', ','], "")) && is_digits(power)
    });
    let is_rounded =
        text.len() >= 12 && text.trim_end_matches('0').len() <= 6 && !text.starts_with('0');
    let is_too_long = matches!(cell, Cell::Number(_)) && text.len() > EXACT_DIGITS;
    is_scientific || (is_digits(text) && (is_rounded || is_too_long))
}

/// 10/12/2026 is refused, since it could be in October or in December.
fn time(text: &str) -> Option<String> {
    let is_separator = |it: char| "-/.: t年月日时分".contains(it);
    let parts = Vec::from_iter(text.split(is_separator).filter(|it| !it.is_empty()));
    let (year, rest) = parts
        .split_first()
        .filter(|(year, rest)| year.len() == 4 && matches!(rest.len(), 2 | 4 | 5))?;
    let part = |at: usize| rest.get(at).map_or(Some(0), |it| it.parse().ok());
    let time =
        DateTime::new(year.parse().ok()?, part(0)?, part(1)?, part(2)?, part(3)?, part(4)?, 0)
            .ok()?;
    let text = time.to_string();
    Some(text.strip_suffix("T00:00:00").or(text.strip_suffix(":00")).unwrap_or(&text).to_owned())
}
