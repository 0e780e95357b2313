//! The kinds of value in the file. Each string can use `${NAME}`.

use std::fmt::Display;
use std::ops::Deref;
use std::str::FromStr;
use std::time::Duration;

use metergate_text::text;
use serde::de::Error as _;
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
            toml::Value::String(text) if text.is_empty() => Err("this cannot be empty".to_owned()),
            toml::Value::String(text) => expand(&text).map(Self),
            _ => Err("this must be text in quotes".to_owned()),
        }
        .map_err(D::Error::custom)
    }
}

fn expand(text: &str) -> Result<String, String> {
    let value = |name: &str| {
        let value = std::env::var(name).ok().filter(|value| !value.is_empty());
        value.ok_or_else(|| {
            text!("the variable {name} is unset or empty", "变量 {name} 未设置或为空")
        })
    };
    metergate_support::config_file::expand(text, value).map_err(|why| why.to_string())
}

pub(crate) struct Parsed<T>(pub(crate) T);

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        ConfigString::deserialize(deserializer)?.trim().parse().map(Self).map_err(D::Error::custom)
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
        let span = Parsed::<humantime::Duration>::deserialize(deserializer).map_err(|error| {
            let cause = error.to_string();
            D::Error::custom(format!("expected a time such as \"60s\": {}", cause.trim_end()))
        })?;
        Ok(Self(Duration::from(span.0).min(LONGEST_SPAN)))
    }
}

/// For librdkafka. A name may be written with or without quotes around its dots.
#[derive(Clone, Default)]
pub(crate) struct Properties(pub(crate) Vec<(String, String)>);

impl Properties {
    fn add(&mut self, name: String, value: toml::Value) -> Result<(), String> {
        let value = match value {
            toml::Value::Table(table) => {
                return table
                    .into_iter()
                    .try_for_each(|(part, value)| self.add(format!("{name}.{part}"), value));
            }
            _ if GUARDED_PROPERTIES.contains(&name.trim_start_matches("topic.")) => {
                return Err(format!("the hub sets the property {name} itself"));
            }
            toml::Value::String(text) => expand(&text)?,
            toml::Value::Integer(number) => number.to_string(),
            toml::Value::Boolean(state) => state.to_string(),
            _ => return Err(format!("the property {name} must be text, a number or a boolean")),
        };
        self.0.push((name, value));
        Ok(())
    }
}

impl<'de> Deserialize<'de> for Properties {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut properties = Self::default();
        for (name, value) in toml::Table::deserialize(deserializer)? {
            properties.add(name, value).map_err(D::Error::custom)?;
        }
        Ok(properties)
    }
}
