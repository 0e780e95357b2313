//! Sums in prose, such as `offset -40` and `实际值=读数×0.1-40`.

use metergate_sheet::{folded, keyword, position_in};

use crate::formula::{self, Formula};
use crate::words::{begins_with, ends_in, numbers};

const RESULTS: &str = "y value actual actualvalue realvalue result 实际值 真实值 工程值 物理值";
const OFFSET_WORDS: &str =
    "offset offsetof offsetby offsetis bias 偏移 偏移量 偏移值 偏移为 偏移量为 偏置";
const VERBS: &str = "subtract subtracting minus plus add adding 减 减去 减掉 加 加上";
const RAW_WORDS: &str =
    "raw value reading register data 原始值 寄存器值 读数 读值 读取值 数值 数据";

/// Only one whose left side is the result: `register = value * 10` says the opposite.
pub(crate) fn formula(text: &str) -> Option<Formula> {
    let text = folded(text);
    let (left, right) = text.trim_end_matches(['.', '。', ';']).split_once('=')?;
    let left = keyword(left);
    position_in(RESULTS, &left)?;
    formula::parse(right).filter(|it| it.power.is_none() && it.mod10k.is_none())
}

pub(crate) fn has_offset(text: &str) -> bool {
    let text = folded(text);
    let is_equation = text.contains('=') && text.contains(['*', '×', '/', '÷']);
    numbers(&text).any(|(before, number, after)| {
        let operand = before.trim_end().strip_suffix(['-', '+']);
        // In `lowest value -40` the minus is a sign.
        let operand = operand.filter(|it| !it.ends_with(' ') || before.ends_with(' '));
        let is_sum = operand.map(str::trim_end).is_some_and(|it| {
            let is_x = it.strip_suffix('x').is_some_and(|it| !it.ends_with(char::is_alphabetic));
            let is_raw = it.ends_with(char::is_alphabetic) && ends_in(it, RAW_WORDS);
            let rest = it.trim_end_matches(|it: char| it.is_ascii_digit() || " .".contains(it));
            let is_product = rest.len() < it.len() && rest.ends_with(['*', '×', '÷']);
            is_x || is_product
                || (is_raw && number != "1")
                || (is_equation && it.ends_with(char::is_alphanumeric))
                || (is_equation && it.ends_with(')'))
        });
        number.contains(|it| matches!(it, '1'..='9'))
            && (is_sum
                || (before == "+" && after.is_empty())
                || ends_in(before, OFFSET_WORDS)
                || (number != "1" && (ends_in(before, VERBS) || begins_with(after, "偏移 的偏移"))))
    })
}
