//! A frame's fields as a tree, which prints as text or as JSON.

use std::fmt::{Display, Write};

use metergate_telemetry::{Number, Value};
use metergate_text::{Language, Text, say};
use serde::ser::{Serialize, SerializeMap, Serializer};

use super::frame_words::{self as words};

#[derive(Default)]
pub struct FrameFields {
    labels: words::Labels,
    /// Each with what it means, where that needs saying.
    fields: Vec<(&'static str, Value, Option<Text>)>,
    values: Vec<(String, Option<Value>)>,
    /// One for each value, where they are not the usual ones.
    units: Vec<String>,
    lists: Vec<(&'static str, Vec<FrameFields>)>,
}

impl FrameFields {
    pub fn new(labels: words::Labels) -> Self {
        Self { labels, ..Self::default() }
    }

    pub fn text(self, key: &'static str, text: impl Display) -> Self {
        self.field(key, Value::Text(text.to_string()))
    }

    pub fn number(self, key: &'static str, number: impl Into<i128>) -> Self {
        self.field(key, Value::Number(Number::integer(number.into())))
    }

    pub fn flag(self, key: &'static str, state: bool) -> Self {
        self.field(key, Value::Bool(state))
    }

    pub fn hex(self, key: &'static str, bytes: impl AsRef<[u8]>) -> Self {
        self.text(key, hex::encode_upper(bytes))
    }

    /// Of the field before.
    pub fn meaning(mut self, phrase: impl Into<Option<Text>>) -> Self {
        if let Some((.., meaning)) = self.fields.last_mut() {
            *meaning = phrase.into();
        }
        self
    }

    pub fn maybe<T>(self, value: Option<T>, add: impl FnOnce(Self, T) -> Self) -> Self {
        match value {
            Some(value) => add(self, value),
            None => self,
        }
    }

    pub fn values(self, values: Vec<(String, Option<Value>)>) -> Self {
        Self { values, ..self }
    }

    pub fn units(self, units: Vec<String>) -> Self {
        Self { units, ..self }
    }

    fn unit(&self, index: usize) -> &str {
        self.units.get(index).map_or_else(|| words::unit(&self.values[index].0), String::as_str)
    }

    pub fn list(mut self, key: &'static str, sheets: impl IntoIterator<Item = Self>) -> Self {
        self.lists.extend(Some((key, Vec::from_iter(sheets))).filter(|(_, it)| !it.is_empty()));
        self
    }

    pub fn field(mut self, key: &'static str, value: Value) -> Self {
        self.fields.push((key, value, None));
        self
    }

    /// Of the device that the frame is to or from, if the frame names it as the configuration does.
    pub fn address(&self) -> Option<String> {
        let field = self.fields.iter().find(|it| matches!(it.0, "address" | "unit" | "devEui"));
        field.map(|it| it.1.to_string())
    }

    pub fn render(&self, language: Language) -> String {
        let mut text = String::new();
        self.write(&mut text, "", language).expect("a string takes any text");
        text
    }

    fn write(&self, out: &mut String, indent: &str, language: Language) -> std::fmt::Result {
        let colon = say!(language, ": ", "：");
        for (key, value, meaning) in &self.fields {
            let meaning = meaning.as_ref().map(|it| say!(language, " ({it})", "（{it}）"));
            let (label, value) =
                (words::field(key, self.labels, language), words::value(value, language));
            writeln!(out, "{indent}{label}{colon}{value}{}", meaning.unwrap_or_default())?;
        }
        for (index, (name, value)) in self.values.iter().enumerate() {
            let amount = match value {
                Some(value) => format!("{} {}", words::value(value, language), self.unit(index)),
                None => say!(language, "no data", "无数据"),
            };
            writeln!(out, "{indent}{}{colon}{}", words::point(name, language), amount.trim_end())?;
        }
        for (key, sheets) in &self.lists {
            for (sheet, number) in sheets.iter().zip(1..) {
                writeln!(out, "{indent}{} {number}", words::field(key, self.labels, language))?;
                sheet.write(out, &format!("{indent}  "), language)?;
            }
        }
        Ok(())
    }
}

impl Serialize for FrameFields {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        self.fields.iter().try_for_each(|(key, value, _)| map.serialize_entry(key, value))?;
        if !self.values.is_empty() {
            let units =
                self.values.iter().enumerate().map(|(index, (name, _))| (name, self.unit(index)));
            map.serialize_entry("values", &Pairs(self.values.clone()))?;
            map.serialize_entry(
                "valueUnits",
                &Pairs(units.filter(|it| !it.1.is_empty()).collect()),
            )?;
        }
        self.lists.iter().try_for_each(|(key, sheets)| map.serialize_entry(key, sheets))?;
        map.end()
    }
}

/// An object that keeps its order.
struct Pairs<K, V>(Vec<(K, V)>);

impl<K: Serialize, V: Serialize> Serialize for Pairs<K, V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}
