//! The kinds of value in the file. Each string can use `${NAME}`.

use std::cell::Cell;
use std::fmt::Display;
use std::ops::Deref;
use std::str::FromStr;
use std::time::Duration;

use metergate_text::{Text, text};
use serde::de::Error;
use serde::{Deserialize, Deserializer};

/// The hub's guarantees rest on its own values for these.
const GUARDED_PROPERTIES: &[&str] = &[
    "acks",
    "allow.auto.create.topics",
    "auto.commit.enable",
    "auto.offset.reset",
    "bootstrap.servers",
    "delivery.timeout.ms",
    "enable.auto.commit",
    "enable.auto.offset.store",
    "enable.partition.eof",
    "group.id",
    "message.timeout.ms",
    "metadata.broker.list",
    "request.required.acks",
];
const LONGEST_SPAN: Duration = Duration::from_hours(100 * 366 * 24);

thread_local! {
    /// serde's errors hold only a string, so the Chinese of ours waits here.
    static LAST_REFUSAL: Cell<Option<Text>> = const { Cell::new(None) };
}

fn refuse<E: Error>(cause: Text) -> E {
    let error = E::custom(&cause);
    LAST_REFUSAL.set(Some(cause));
    error
}

/// Of the error that this thread has just met.
pub(super) fn cause_of(error: &toml::de::Error) -> Text {
    let ours = LAST_REFUSAL.take().filter(|it| it.to_string() == error.message());
    ours.unwrap_or_else(|| Text::of(error.message()))
}

/// It may be a secret, so no error repeats it and it has no `Debug`.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct ConfigString(String);

impl Deref for ConfigString {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl From<&str> for ConfigString {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl<'de> Deserialize<'de> for ConfigString {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match toml::Value::deserialize(deserializer)? {
            toml::Value::String(text) if text.is_empty() => {
                Err(text!("this cannot be empty", "此项不能为空"))
            }
            toml::Value::String(text) => expand(&text).map(Self),
            _ => Err(text!("this must be text in quotes", "此项须为带引号的文本")),
        }
        .map_err(refuse)
    }
}

fn expand(text: &str) -> Result<String, Text> {
    let value = |name: &str| {
        let value = std::env::var(name).ok().filter(|value| !value.is_empty());
        value.ok_or_else(|| {
            text!("the variable {name} is unset or empty", "变量 {name} 未设置或为空")
        })
    };
    metergate_support::config_file::expand(text, value)
}

pub(crate) struct Parsed<T>(pub(crate) T);

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        ConfigString::deserialize(deserializer)?
            .trim()
            .parse()
            .map(Self)
            .map_err(|it| refuse(Text::of(it)))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span(pub(crate) Duration);

impl Span {
    pub(crate) fn millis(self) -> i64 {
        self.0.as_millis() as i64
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let written = toml::Value::deserialize(deserializer)?;
        let written = expand(written.as_str().unwrap_or_default()).map_err(refuse::<D::Error>)?;
        let span = humantime::parse_duration(written.trim()).map(|it| Self(it.min(LONGEST_SPAN)));
        span.map_err(|_| {
            refuse(text!(
                "expected a time such as \"60s\", with its quotes and unit",
                "须为带引号和单位的时长，如 \"60s\""
            ))
        })
    }
}

/// For librdkafka. A name may be written with or without quotes around its dots.
#[derive(Clone, Default)]
pub(crate) struct Properties(pub(crate) Vec<(String, String)>);

impl Properties {
    fn add(&mut self, name: String, value: toml::Value) -> Result<(), Text> {
        let value = match value {
            toml::Value::Table(table) => {
                return table
                    .into_iter()
                    .try_for_each(|(part, value)| self.add(format!("{name}.{part}"), value));
            }
            _ if GUARDED_PROPERTIES.contains(&name.trim_start_matches("topic.")) => {
                return Err(text!(
                    "the hub sets the property {name} itself",
                    "属性 {name} 由 hub 自行设置，不能修改"
                ));
            }
            toml::Value::String(text) => expand(&text)?,
            toml::Value::Integer(number) => number.to_string(),
            toml::Value::Boolean(state) => state.to_string(),
            _ => {
                return Err(text!(
                    "the property {name} must be text, a number or a boolean",
                    "属性 {name} 须为文本、数字或布尔值"
                ));
            }
        };
        self.0.push((name, value));
        Ok(())
    }
}

impl<'de> Deserialize<'de> for Properties {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut properties = Self::default();
        for (name, value) in toml::Table::deserialize(deserializer)? {
            properties.add(name, value).map_err(refuse)?;
        }
        Ok(properties)
    }
}
