//! Cuts a large file into pieces that are each TOML, since the parser needs 30 times a text's size.

use std::ops::Range;

use toml_parser::Source;
use toml_parser::lexer::TokenKind;

pub(super) const PIECE_BYTES: usize = 64 << 10;

pub(super) struct Piece {
    pub(super) range: Range<usize>,
    pub(super) holds: Holds,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Holds {
    Settings,
    Devices,
    /// It begins with keys of a `[devices]` whose header is in an earlier piece.
    KeysOfDevices,
}

/// They cover the text, and a device's own lines are kept together if they stand together.
pub(super) fn cut(text: &str, least_bytes: usize) -> Vec<Piece> {
    let (mut starts, mut in_list) = (vec![(0, Holds::Settings)], false);
    for start in statements(text) {
        let (last_start, held) = starts[starts.len() - 1];
        let is_full = start - last_start >= least_bytes;
        let next = match text[start..].strip_prefix('[') {
            None => (in_list && is_full).then_some(Holds::KeysOfDevices),
            Some(rest) => {
                let header = rest.split(']').next().unwrap_or_default();
                let mut keys = header.split('.').map(|it| it.trim_matches([' ', '[', '"']));
                let (is_devices, depth) = (keys.next() == Some("devices"), keys.count());
                in_list = is_devices && depth == 0;
                let holds = if is_devices { Holds::Devices } else { Holds::Settings };
                (holds != held || (is_full && depth < 2)).then_some(holds)
            }
        };
        starts.extend(next.map(|it| (start, it)));
    }
    let ends = starts.iter().skip(1).map(|it| it.0).chain([text.len()]);
    starts
        .iter()
        .zip(ends)
        .map(|(&(start, holds), end)| Piece { range: start..end, holds })
        .collect()
}

/// Where each header and each key outside of brackets begins.
fn statements(text: &str) -> impl Iterator<Item = usize> {
    let (mut depth, mut is_line_new) = (0_usize, true);
    Source::new(text).lex().filter_map(move |token| {
        match token.kind() {
            TokenKind::Whitespace | TokenKind::Comment | TokenKind::Eof => return None,
            TokenKind::Newline => {
                is_line_new = depth == 0;
                return None;
            }
            TokenKind::LeftSquareBracket | TokenKind::LeftCurlyBracket => depth += 1,
            TokenKind::RightSquareBracket | TokenKind::RightCurlyBracket => {
                depth = depth.saturating_sub(1);
            }
            _ => {}
        }
        std::mem::take(&mut is_line_new).then(|| token.span().start())
    })
}
