//! How far a partition was read, in a form that can be checked against what it holds now.
//!
//! An offset alone will not do. When a broker loses the end of its log, or a topic is made again,
//! new messages take offsets that were used before.

use std::fmt;

use rdkafka::Message;

/// Each older mark of a position is about this power of two further back than the next.
const SPACING_BITS: u32 = 3;

/// One message, told from any other that may come to have its offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    pub offset: i64,
    /// `None` if only the offset is known. Any message there then passes.
    pub digest: Option<u32>,
}

impl Mark {
    pub fn of(message: &impl Message) -> Self {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(&message.timestamp().to_millis().unwrap_or(-1).to_le_bytes());
        hasher.update(message.payload().unwrap_or_default());
        Self { offset: message.offset(), digest: Some(hasher.finalize()) }
    }
}

/// The last message that was read, and a few older ones to fall back on, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Position(pub(crate) Vec<Mark>);

impl Position {
    /// From a stored offset, and the text that `Display` gave beside it. The offset decides: it may
    /// have been stored without any text, or been moved by an operator.
    pub fn stored(next_offset: i64, text: &str) -> Self {
        let mark = |word: &str| {
            let (offset, digest) = word.split_once(':')?;
            let digest = Some(u32::from_str_radix(digest, 16).ok()?);
            Some(Mark { offset: offset.parse().ok().filter(|it| *it >= 0)?, digest })
        };
        let marks: Vec<_> = text.split(' ').filter_map(mark).collect();
        let last = next_offset.saturating_sub(1);
        let is_rising = marks.is_sorted_by(|a, b| a.offset < b.offset);
        match marks.last() {
            Some(mark) if mark.offset == last && is_rising => Self(marks),
            _ => Self(Vec::from_iter((last >= 0).then_some(Mark { offset: last, digest: None }))),
        }
    }

    /// `None` at the beginning.
    pub fn next_offset(&self) -> Option<i64> {
        self.0.last().map(|mark| mark.offset + 1)
    }

    pub(crate) fn advance(&mut self, mark: Mark) {
        // Of the marks at about one distance the oldest stays, so that it can age into the next.
        self.0.dedup_by_key(|older| (mark.offset - older.offset).ilog2() / SPACING_BITS);
        self.0.push(mark);
    }
}

impl fmt::Display for Position {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = self.0.iter().filter_map(|it| Some(format!("{}:{:x}", it.offset, it.digest?)));
        formatter.write_str(&Vec::from_iter(words).join(" "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_position_stays_short_survives_its_text_and_has_a_mark_near_any_loss() {
        let mut position = Position::default();
        for offset in 0..300_000 {
            position.advance(Mark { offset, digest: Some(offset as u32) });
            for lost in [1, 10, 1000].into_iter().filter(|lost| *lost < offset) {
                let kept = position.0.iter().rfind(|mark| mark.offset <= offset - lost).unwrap();
                assert!(offset - kept.offset <= 128 * lost, "{position} after losing {lost}");
            }
            assert!(position.0.len() <= 8);
        }
        assert_eq!(Position::stored(300_000, &position.to_string()), position);
    }

    #[test]
    fn an_offset_without_its_text_is_taken_on_trust() {
        for text in ["", "7:ab", "9:1 4:2", "-5:1 x 4:"] {
            assert_eq!(Position::stored(5, text).0, [Mark { offset: 4, digest: None }]);
        }
        for offset in [0, -1001, i64::MIN] {
            assert_eq!(Position::stored(offset, "").next_offset(), None);
        }
    }
}
