//! Finds words and numbers in free text.

use metergate_sheet::{folded, keyword};

/// A shorter English word is found inside too many others.
const MIN_LETTERS_WITHIN: usize = 4;
const LONGEST_WORD: usize = 32;

/// Whether the text has one of a list whose words are separated by spaces.
pub(crate) fn mentions(text: &str, words: &str) -> bool {
    let (text, joined) = (folded(text), keyword(text));
    words.split(' ').any(|word| match word.len() < MIN_LETTERS_WITHIN && word.is_ascii() {
        true => text.split(|it: char| !it.is_ascii_alphanumeric()).any(|it| it == word),
        false => joined.contains(word),
    })
}

/// Whether folded text ends in one of the words, whatever spaces and marks it has.
pub(crate) fn ends_in(text: &str, words: &str) -> bool {
    let last = Vec::from_iter(text.chars().rev().take(LONGEST_WORD));
    let last = String::from_iter(last.into_iter().rev().filter(|it| it.is_alphanumeric()));
    words.split(' ').any(|word| last.ends_with(word))
}

pub(crate) fn begins_with(text: &str, words: &str) -> bool {
    let first = text.chars().take(LONGEST_WORD).filter(|it| it.is_alphanumeric());
    let first = String::from_iter(first);
    words.split(' ').any(|word| first.starts_with(word))
}

/// Each run of digits, with the text on either side.
pub(crate) fn numbers(text: &str) -> impl Iterator<Item = (&str, &str, &str)> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let start = at + text[at..].find(|it: char| it.is_ascii_digit())?;
        let mut runs = text[start..].split(|it: char| !it.is_ascii_digit() && !".,".contains(it));
        let number = runs.next()?.trim_end_matches(['.', ',']);
        at = start + number.len();
        Some((&text[..start], number, &text[at..]))
    })
}

/// A cell's word as a shell would take it.
pub(crate) fn argument(word: &str) -> String {
    let is_plain = word.len() <= 40 && word.chars().all(|it| it.is_alphanumeric() || it == '_');
    if is_plain { word.to_owned() } else { metergate_sheet::quoted(word) }
}
