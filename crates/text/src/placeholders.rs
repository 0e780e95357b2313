//! The checks that `text!` makes while it is compiled.

pub const fn check_translation(english: &str, chinese: &str) {
    let (has_words, names) = survey(english.as_bytes());
    assert!(!has_words || !chinese.is_ascii(), "the second text must be in Chinese");
    assert!(names == survey(chinese.as_bytes()).1, "both languages must show the same values");
}

/// Whether it has a letter outside its placeholders, and a sum of their names in any order.
const fn survey(mut format: &[u8]) -> (bool, u64) {
    let (mut has_words, mut names) = (false, 0u64);
    while let [first, rest @ ..] = format {
        format = rest;
        if let (b'{', [b'{', rest @ ..]) = (first, rest) {
            format = rest;
        } else if *first == b'{' {
            let mut name = 1u64;
            while let [letter, rest @ ..] = format
                && *letter != b'}'
            {
                (name, format) = (name.wrapping_mul(257).wrapping_add(*letter as u64), rest);
            }
            names = names.wrapping_add(name.wrapping_mul(name));
        } else {
            has_words |= first.is_ascii_alphabetic();
        }
    }
    (has_words, names)
}
