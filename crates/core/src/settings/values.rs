//! Values that several protocols' keys have.

use std::time::Duration;

use metergate_telemetry::Number;
use metergate_text::text;

use super::Result;
use super::field::{Field, Table};

const MAX_NAME_BYTES: usize = 64;

pub fn name(field: Field<'_>) -> Result<String> {
    let name = name_or_empty(field)?;
    if name.is_empty() { Err(field.error(text!("is empty", "不能为空"))) } else { Ok(name) }
}

pub fn name_or_empty(field: Field<'_>) -> Result<String> {
    let text = field.text()?;
    if text.len() > MAX_NAME_BYTES || text.contains(char::is_control) || text.trim() != text {
        return Err(field.refuse(text!(
            "must be at most {MAX_NAME_BYTES} bytes on one line, with no space at either end",
            "不得超过 {MAX_NAME_BYTES} 字节，不能换行，首尾不能有空格"
        )));
    }
    Ok(text)
}

/// Small enough that its product with any register value is exact.
pub fn factor(field: Field<'_>) -> Result<Number> {
    let number: Number = field.parse()?;
    if number.digits.unsigned_abs() >= 10u128.pow(18) || !(-24..=18).contains(&number.exponent) {
        return Err(field.refuse(text!(
            "has more than 18 digits or 24 decimals",
            "超过 18 位数字或 24 位小数"
        )));
    }
    Ok(number)
}

pub fn timeout(table: Table<'_>, default: Duration) -> Result<Duration> {
    let range = Duration::from_millis(10)..=Duration::from_mins(10);
    Ok(table.read("timeout", |field| field.duration(range))?.unwrap_or(default))
}
