//! Factors, offsets, types and orders that a table gives only in a name or in prose.

use metergate_sheet::folded;
use metergate_telemetry::Number;

use crate::titles::says;

const SIGNS: [char; 5] = ['x', '×', '*', '/', '÷'];
/// Each counts only with a number after it.
const SCALING_WORDS: &str = "divideby dividedby multiplyby multipliedby scaledby scale factor gain 除以 乘以 放大 扩大 缩小 系数 倍率";
const SCALING_PHRASES: &[&str] =
    &["tenths", "hundredths", "thousandths", "位小数", "decimal place"];
const OFFSET_WORDS: &[&str] = &["offset", "偏移", "偏移量"];

pub(crate) enum Hint {
    /// As in `Voltage x0.1`, which has one reading.
    Scale(Number),
    Unclear,
}

/// A float needs no factor, so a bare `0.1` beside one is its accuracy.
pub(crate) fn scale(text: &str, is_float: bool) -> Option<Hint> {
    let text = folded(text);
    let mut hints = numbers(&text).filter_map(|(before, number, after)| {
        let power = number.replace(',', ".").parse().ok().map(Number::normalized);
        let power = power.filter(|it| it.digits == 1 && it.exponent != 0)?;
        let head = before.trim_end();
        let sign = head.chars().next_back().filter(|it| SIGNS.contains(it)).filter(|sign| {
            let glued = head[..head.len() - sign.len_utf8()].chars().next_back();
            // Not `max 10`, `0x10` or `5/10`.
            !glued
                .is_some_and(|it| it.is_ascii_digit() || (*sign == 'x' && it.is_ascii_alphabetic()))
        });
        let is_last = after.trim_matches([' ', ')', ']', '.', '。']).is_empty();
        let is_range = after.trim_start().starts_with(['-', '~']) || after.starts_with(" to ");
        let is_glued = before.ends_with(|it: char| it.is_ascii_alphabetic() || "-~".contains(it))
            || head.ends_with(['<', '>', '≤', '≥', '±']);
        match sign {
            Some('x' | '×' | '*') if power.exponent < 0 && is_last => Some(Hint::Scale(power)),
            Some(_) => Some(Hint::Unclear),
            None => (follows(head, SCALING_WORDS.split(' '))
                || head.ends_with("1/")
                || after.starts_with('倍')
                || (power.exponent < 0 && !is_float && !is_range && !is_glued))
                .then_some(Hint::Unclear),
        }
    });
    let has_phrase = !is_float && SCALING_PHRASES.iter().any(|it| text.contains(it));
    match (hints.next(), hints.next()) {
        (hint, None) if !has_phrase => hint,
        _ => Some(Hint::Unclear),
    }
}

pub(crate) fn has_offset(text: &str) -> bool {
    numbers(&folded(text)).any(|(before, number, _)| {
        number.contains(|it| matches!(it, '1'..='9'))
            && follows(before, OFFSET_WORDS.iter().copied())
    })
}

/// Other than u16.
pub(crate) fn names_a_type(text: &str) -> bool {
    let text = folded(text);
    let is_signed = |word: &str| matches!(word, "signed" | "int16" | "s16" | "float" | "bcd");
    text.split(|it: char| !it.is_ascii_alphanumeric()).any(is_signed)
        || says(&text, &["int32", "int64", "float32", "32bit", "32位", "有符号", "浮点", "补码"])
}

/// Other than ABCD.
pub(crate) fn names_an_order(text: &str) -> bool {
    let english = [
        "cdab",
        "badc",
        "dcba",
        "littleendian",
        "lowwordfirst",
        "lswfirst",
        "wordswap",
        "wordsswap",
    ];
    says(text, &english)
        || says(text, &["低字在前", "低位在前", "低字节在前", "低前高后", "先低后高", "小端"])
}

fn follows<'a>(before: &str, mut words: impl Iterator<Item = &'a str>) -> bool {
    let last = Vec::from_iter(before.chars().rev().take(24));
    let last = String::from_iter(last.into_iter().rev().filter(|it| it.is_alphabetic()));
    words.any(|word| last.ends_with(word))
}

/// Each run of digits, with the text on either side.
fn numbers(text: &str) -> impl Iterator<Item = (&str, &str, &str)> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let start = at + text[at..].find(|it: char| it.is_ascii_digit())?;
        let mut runs = text[start..].split(|it: char| !it.is_ascii_digit() && !".,".contains(it));
        let number = runs.next()?.trim_end_matches(['.', ',']);
        at = start + number.len();
        Some((&text[..start], number, &text[at..]))
    })
}
