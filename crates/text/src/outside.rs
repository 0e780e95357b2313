//! Chinese for messages that others make in English. What no template fits is kept as it is.

use std::cmp::Reverse;
use std::sync::LazyLock;

const MAX_DEPTH: usize = 12;
/// A longer line is data rather than a sentence.
const MAX_LINE_BYTES: usize = 2000;

struct Phrase {
    /// What stands around and between the holes.
    literals: Vec<&'static str>,
    chinese: &'static str,
}

/// The most specific first.
static PHRASES: LazyLock<Vec<Phrase>> = LazyLock::new(|| {
    let lines = include_str!("outside.txt").lines();
    let mut lines = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
    let pair =
        || Some(Phrase { literals: lines.next()?.split("{}").collect(), chinese: lines.next()? });
    let mut phrases: Vec<_> = std::iter::from_fn(pair).collect();
    phrases.sort_by_key(|it| Reverse(it.literals.iter().map(|text| text.len()).sum::<usize>()));
    phrases
});

impl Phrase {
    fn holes<'a>(&self, text: &'a str) -> Option<Vec<&'a str>> {
        let [first, inner @ .., last] = &self.literals[..] else {
            return (self.literals == [text]).then(Vec::new);
        };
        let (mut rest, mut holes) = (text.strip_prefix(first)?.strip_suffix(last)?, Vec::new());
        for literal in inner {
            let (hole, after) = rest.split_once(literal)?;
            holes.push(hole);
            rest = after;
        }
        holes.push(rest);
        Some(holes)
    }

    fn fill(&self, holes: &[&str], depth: usize) -> String {
        let mut parts = self.chinese.split('{');
        let mut text = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let numbered = part.split_once('}');
            match numbered
                .and_then(|(at, rest)| Some((holes.get(at.parse::<usize>().ok()?)?, rest)))
            {
                Some((hole, rest)) => text.extend([&line(hole, depth + 1), rest]),
                None => text.extend(["{", part]),
            }
        }
        text
    }
}

pub(super) fn chinese(english: &str) -> String {
    english.split('\n').map(|text| line(text, 0)).collect::<Vec<_>>().join("\n")
}

fn line(text: &str, depth: usize) -> String {
    if depth > MAX_DEPTH || text.len() > MAX_LINE_BYTES {
        return text.to_owned();
    }
    match PHRASES.iter().find_map(|phrase| Some((phrase, phrase.holes(text)?))) {
        Some((phrase, holes)) => phrase.fill(&holes, depth),
        None => match text.split_once(": ") {
            Some((head, rest)) => format!("{}: {}", line(head, depth + 1), line(rest, depth + 1)),
            None => text.to_owned(),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn causes_are_translated_part_by_part_and_the_unknown_is_kept() {
        assert_eq!(
            chinese("/dev/{0}: No such file or directory (os error 2)\nzebra"),
            "/dev/{0}: 文件或目录不存在（系统错误 2）\nzebra"
        );
    }

    #[test]
    fn every_hole_of_a_template_is_in_its_chinese() {
        for Phrase { literals, chinese } in PHRASES.iter() {
            let holes = literals.len() - 1;
            let used = (0..=holes).filter(|at| chinese.contains(&format!("{{{at}}}")));
            assert_eq!(Vec::from_iter(used), Vec::from_iter(0..holes), "{chinese}");
        }
    }
}
