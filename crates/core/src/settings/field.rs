//! Typed access to the document. Variables are expanded on use, and every error has its place.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use metergate_text::{Text, text};

use super::document::{Content, Document, Node};
use super::{ConfigError, Result};

const MAX_ID_BYTES: usize = 128;
const MAX_QUOTED_CHARS: usize = 60;
const INTERVALS: RangeInclusive<Duration> =
    Duration::from_millis(10)..=Duration::from_hours(31 * 24);

/// One value, with the key that it stands under.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub key: &'a str,
    pub node: &'a Node,
    pub document: &'a Document,
}

impl<'a> Field<'a> {
    pub fn error(self, message: Text) -> ConfigError {
        match self.key {
            "" => self.node.place.error(message),
            key => self.node.place.error(message.about(shortened(key))),
        }
    }

    /// Quotes the value as it was written, so a variable shows by name. Not for secrets.
    pub fn refuse(self, reason: Text) -> ConfigError {
        let value = match &self.node.content {
            Content::Text(text) => format!("\"{}\"", shortened(text)),
            Content::Literal(text) => shortened(text),
            Content::List(_) | Content::Table(_) => return self.error(reason),
        };
        self.error(text!("{value} {reason}", "{value} {reason}"))
    }

    pub fn is_quoted(self) -> bool {
        matches!(self.node.content, Content::Text(_))
    }

    pub fn text(self) -> Result<String> {
        match &self.node.content {
            Content::Text(text) => {
                self.document.variables.expand(text).map_err(|why| self.error(why))
            }
            Content::Literal(text) => Ok(text.clone()),
            Content::List(_) | Content::Table(_) => {
                Err(self.error(text!("expected a single value", "应为单个值")))
            }
        }
    }

    /// `T`'s error must not repeat the text.
    pub fn parse<T: FromStr<Err: Display>>(self) -> Result<T> {
        self.text()?.parse().map_err(|reason| self.refuse(Text::of(reason)))
    }

    /// For types whose own error is unhelpful or repeats the text.
    pub fn parse_as<T: FromStr>(self, reason: Text) -> Result<T> {
        self.text()?.parse().map_err(|_| self.refuse(reason))
    }

    pub fn flag(self) -> Result<bool> {
        self.parse_as(text!("is not true or false", "不是 true 或 false"))
    }

    pub fn integer<T: TryFrom<i64> + PartialOrd + Display>(
        self,
        range: RangeInclusive<T>,
    ) -> Result<T> {
        let text = self.text()?;
        let parsed = text
            .strip_prefix("0x")
            .map_or_else(|| text.parse(), |hex| i64::from_str_radix(hex, 16));
        let value = parsed.ok().and_then(|value| T::try_from(value).ok());
        value.filter(|value| range.contains(value)).ok_or_else(|| {
            self.refuse(text!(
                "is not a whole number from {start} to {end}",
                "不是 {start} 到 {end} 之间的整数",
                start = range.start(),
                end = range.end()
            ))
        })
    }

    pub fn duration(self, range: RangeInclusive<Duration>) -> Result<Duration> {
        let value = humantime::parse_duration(&self.text()?).ok();
        value.filter(|value| range.contains(value)).ok_or_else(|| {
            let [shortest, longest] =
                [*range.start(), *range.end()].map(humantime::format_duration);
            self.refuse(text!(
                "is not a duration from {shortest} to {longest}, with a unit such as ms, s, m or h",
                "不是 {shortest} 到 {longest} 之间的时长（须带单位，如 ms、s、m、h）"
            ))
        })
    }

    pub fn interval(self) -> Result<Duration> {
        self.duration(INTERVALS)
    }

    pub fn choice<T: Copy>(self, choices: &[(&str, T)]) -> Result<T> {
        let text = self.text()?;
        let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&text));
        found.map(|(_, value)| *value).ok_or_else(|| {
            let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
            self.refuse(text!(
                "is not one of {names}",
                "无效，可选值：{names}",
                names = names.join(", ")
            ))
        })
    }

    pub fn path(self) -> Result<PathBuf> {
        match self.text()?.as_str() {
            "" => Err(self.error(text!("the path is empty", "路径不能为空"))),
            path => Ok(self.document.directory.join(path)),
        }
    }

    pub fn id(self) -> Result<String> {
        checked_id(self.text()?).map_err(|why| self.refuse(why))
    }

    /// The key as an id, for tables such as `[devices.NAME]`.
    pub fn name(self) -> Result<String> {
        self.document.variables.expand(self.key).and_then(checked_id).map_err(|why| self.error(why))
    }

    pub fn list(self) -> Result<Vec<Self>> {
        match &self.node.content {
            Content::List(items) => Ok(items.iter().map(|node| Self { node, ..self }).collect()),
            _ => Err(self.error(text!("expected a list in [ ]", "应为写在 [ ] 中的列表"))),
        }
    }

    /// A table whose keys the user chooses.
    pub fn open_table(self) -> Result<Table<'a>> {
        match &self.node.content {
            Content::Table(entries) => Ok(Table { field: self, entries }),
            _ => Err(self.error(text!("expected a table", "应为表（[节名] 或 {{ 键 = 值 }}）"))),
        }
    }

    /// A table that may only have these keys.
    pub fn table(self, keys: &[&str]) -> Result<Table<'a>> {
        let table = self.open_table()?;
        match table.fields().find(|field| !keys.contains(&field.key)) {
            Some(unknown) => Err(unknown.node.place.error(text!(
                "unknown key `{key}`; the nearest valid key is `{keys}`",
                "未知的配置项 `{key}`，最接近的是 `{keys}`",
                key = shortened(unknown.key),
                keys = nearest(unknown.key, keys.iter().copied()).unwrap_or_default()
            ))),
            None => Ok(table),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Table<'a> {
    pub field: Field<'a>,
    entries: &'a [(String, Node)],
}

impl<'a> Table<'a> {
    pub fn fields(self) -> impl Iterator<Item = Field<'a>> {
        self.entries.iter().map(move |(key, node)| self.field.document.field(key, node))
    }

    pub fn get(self, key: &str) -> Option<Field<'a>> {
        self.fields().find(|field| field.key == key)
    }

    pub fn require(self, key: &str) -> Result<Field<'a>> {
        self.get(key).ok_or_else(|| self.field.error(text!("`{key}` is missing", "缺少 `{key}`")))
    }

    pub fn read<T>(
        self,
        key: &str,
        read: impl FnOnce(Field<'a>) -> Result<T>,
    ) -> Result<Option<T>> {
        self.get(key).map(read).transpose()
    }

    /// The list under `key`, which is empty if the key is absent.
    pub fn list(self, key: &str) -> Result<Vec<Field<'a>>> {
        Ok(self.read(key, Field::list)?.unwrap_or_default())
    }

    /// Refuses every other key, as [`Table::forbid`] does.
    pub fn only(self, keys: &[&str], context: Text) -> Result<()> {
        let others = self.fields().map(|field| field.key).filter(|key| !keys.contains(key));
        self.forbid(&Vec::from_iter(others), context)
    }

    /// Refuses keys that are valid elsewhere but would have no effect here.
    pub fn forbid(self, keys: &[&str], context: Text) -> Result<()> {
        match keys.iter().find_map(|key| self.get(key)) {
            Some(field) => {
                Err(field.error(text!("does not apply to {context}", "不适用于 {context}")))
            }
            None => Ok(()),
        }
    }
}

pub fn nearest<'a>(text: &str, candidates: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let text = shortened(text).to_lowercase();
    let likeness = |candidate: &str| {
        strsim::jaro_winkler(&text, candidate)
            + strsim::normalized_damerau_levenshtein(&text, candidate)
    };
    candidates.max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}

fn checked_id(id: String) -> std::result::Result<String, Text> {
    let odd = |character: char| character == ':' || character.is_control();
    if id.is_empty() || id.len() > MAX_ID_BYTES || id.contains(odd) || id.trim() != id {
        return Err(text!(
            "is not an id: use 1 to {MAX_ID_BYTES} bytes, with no `:` and no space at either end",
            "不能用作编号：须为 1 到 {MAX_ID_BYTES} 字节，不含 `:`，首尾不能有空格"
        ));
    }
    Ok(id)
}

fn shortened(text: &str) -> String {
    text.chars().take(MAX_QUOTED_CHARS).collect::<String>().escape_debug().to_string()
}
