//! Turns one file's text into nodes.

use std::ops::Range;
use std::rc::Rc;

use metergate_support::config_file::lookalike;
use metergate_text::{Text, text};
use toml::de::{DeTable, DeValue};

use super::Result;
use super::document::{Content, Node, Place};
use super::pieces::{Holds, PIECE_BYTES, cut};

pub(super) struct Parser<'a> {
    file: Rc<str>,
    text: &'a str,
    line_ends: Vec<usize>,
}

impl<'a> Parser<'a> {
    pub(super) fn new(file: &str, text: &'a str) -> Self {
        let line_ends = text.match_indices('\n').map(|(at, _)| at).collect();
        Self { file: file.into(), text, line_ends }
    }

    /// The whole text decides what its pieces cannot: an error, or a device that is spread over them.
    pub(super) fn parse(&self, with_devices: bool) -> Result<Node> {
        let is_large = self.text.len() > PIECE_BYTES;
        let joined = is_large.then(|| self.by_pieces(PIECE_BYTES, with_devices).ok()).flatten();
        joined.map_or_else(|| self.table(0..self.text.len()), Ok)
    }

    fn by_pieces(&self, least_bytes: usize, with_devices: bool) -> Result<Node> {
        let mut nodes = vec![self.table(0..0)?];
        for piece in cut(self.text, least_bytes) {
            if !with_devices && piece.holds != Holds::Settings {
                continue;
            }
            let mut node = self.table(piece.range)?;
            if piece.holds == Holds::KeysOfDevices {
                let place = node.place.clone();
                node = Node { place, content: Content::Table(vec![("devices".into(), node)]) };
            }
            nodes.push(node);
        }
        merged(nodes)
    }

    fn table(&self, range: Range<usize>) -> Result<Node> {
        let start = range.start;
        // The parser's own rendering quotes the line, which may hold a secret.
        let table = DeTable::parse(&self.text[range]).map_err(|error| {
            let at = start + error.span().map_or(0, |span| span.start);
            self.place(at).error(text!(
                "invalid TOML: {message}",
                "TOML 语法错误：{message}",
                message = lookalike(self.text, at).unwrap_or_else(|| Text::of(error.message()))
            ))
        })?;
        Ok(self.node(start, 0, DeValue::Table(table.into_inner())))
    }

    fn place(&self, offset: usize) -> Place {
        let line = self.line_ends.partition_point(|end| *end < offset) + 1;
        Place { file: self.file.clone(), line }
    }

    /// `offset` counts from `start`, where its piece begins.
    fn node(&self, start: usize, offset: usize, value: DeValue<'_>) -> Node {
        let content = match value {
            DeValue::String(text) => Content::Text(text.into_owned()),
            DeValue::Integer(integer) => Content::Literal(integer.to_string()),
            DeValue::Float(float) => Content::Literal(float.as_str().to_owned()),
            DeValue::Boolean(flag) => Content::Literal(flag.to_string()),
            DeValue::Datetime(time) => Content::Literal(time.to_string()),
            DeValue::Array(items) => Content::List(exactly(
                items.into_iter().map(|it| self.node(start, it.span().start, it.into_inner())),
            )),
            DeValue::Table(entries) => {
                Content::Table(exactly(entries.into_iter().map(|(key, it)| {
                    (key.get_ref().to_string(), self.node(start, key.span().start, it.into_inner()))
                })))
            }
        };
        Node { place: self.place(start + offset), content }
    }
}

/// Of one or more. By halves, since each merge goes through all the keys that are there already.
pub(super) fn merged(mut nodes: Vec<Node>) -> Result<Node> {
    if nodes.len() == 1 {
        return Ok(nodes.remove(0));
    }
    let later = nodes.split_off(nodes.len() / 2);
    let mut root = merged(nodes)?;
    root.merge("", merged(later)?)?;
    Ok(root)
}

/// `collect` makes room for at least four.
fn exactly<T>(items: impl ExactSizeIterator<Item = T>) -> Vec<T> {
    let mut all = Vec::with_capacity(items.len());
    all.extend(items);
    all
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    const STATEMENTS: &[&str] = &[
        "[gateway]\nid = 'g'",
        "[links.a]\nnote = \"\"\"\n[devices.no]\n\"\"\"",
        "[devices]\na = { link = 'a' } # [x\nb = { points = [\n[1],\n{ c = ']' }] }",
        "  [ devices . c ]\nlink = 'a'\n[devices.c.relay]\non = 1",
        "[devices.\"d.1\"]\nlink = 'a'\n[[devices.\"d.1\".points]]\nname = 'u'",
        "[links.b]\r\nprotocol = 'x'\r",
    ];

    fn lines(path: &str, node: &Node) -> Vec<String> {
        match &node.content {
            Content::Text(it) | Content::Literal(it) => vec![format!("{path}={it}@{}", node.place)],
            Content::List(all) => {
                all.iter().flat_map(|it| lines(&format!("{path}[]"), it)).collect()
            }
            Content::Table(all) => {
                all.iter().flat_map(|(key, it)| lines(&format!("{path}/{key}"), it)).collect()
            }
        }
    }

    #[test]
    fn pieces_of_any_size_give_the_values_and_lines_of_the_whole() {
        for (first, step) in (0..STATEMENTS.len()).flat_map(|it| [(it, 1), (it, 5)]) {
            let order = STATEMENTS.iter().cycle().skip(first).step_by(step).take(STATEMENTS.len());
            let text = Vec::from_iter(order.copied()).join("\n") + "\n";
            let parser = Parser::new("f", &text);
            let values = |node: Result<Node>| BTreeSet::from_iter(lines("", &node.unwrap()));
            let whole = values(parser.table(0..text.len()));
            let mut settings = whole.clone();
            settings.retain(|it| !it.starts_with("/devices"));
            for size in 1..text.len() {
                assert_eq!(values(parser.by_pieces(size, true)), whole, "{text}");
                assert_eq!(values(parser.by_pieces(size, false)), settings, "{text}");
            }
        }
    }

    #[test]
    fn a_large_file_may_spread_a_device_but_not_repeat_it() {
        let filler = String::from_iter((0..9000).map(|it| format!("[devices.m{it}]\nlink = 1\n")));
        let spread = Node::parse("f", &format!("{filler}[devices.m0.relay]\non = 1\n")).unwrap();
        assert_eq!(lines("", &spread)[1], "/devices/m0/relay/on=1@f:18002");
        let error = Node::parse("f", &format!("{filler}[devices.m0]\non = 1\n")).err().unwrap();
        assert!(error.to_string().starts_with("f:18001: invalid TOML"), "{error}");
    }
}
