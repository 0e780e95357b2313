//! From a decoded object to flat, named values.

use metergate_telemetry::points::item_of;
use metergate_telemetry::{Number, Value, Values};

use crate::json::Json;

pub(crate) const MAX_POINTS: usize = 1024;
const MAX_NAME_BYTES: usize = 64;
const MAX_TEXT_BYTES: usize = 16 * 1024;

/// With the count of values that had to be left out.
pub(crate) fn flatten(name: &str, json: &Json) -> (Values, usize) {
    let mut flat = Flat::default();
    flat.add(name, json);
    flat.finish()
}

pub(crate) fn is_name(name: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains(char::is_control)
}

/// A standard name such as `voltage` promises a number, which `unavailable` and `12,5` are not.
pub(crate) fn suits_its_name(name: &str, value: &Value) -> bool {
    let is_number = match value {
        Value::Text(text) => text.parse::<Number>().is_ok(),
        other => matches!(other, Value::Number(_)),
    };
    is_number || item_of(name).is_none_or(|item| item == "version")
}

/// `None` for what no value can hold.
pub(crate) fn scalar(json: &Json) -> Option<Value> {
    match json {
        Json::Bool(state) => Some(Value::Bool(*state)),
        Json::Number(_) => json.number().map(Value::Number),
        Json::Text(text) if text.len() <= MAX_TEXT_BYTES => Some(Value::Text(text.clone())),
        _ => None,
    }
}

#[derive(Default)]
pub(crate) struct Flat {
    values: Vec<(String, Value)>,
    left_out: usize,
}

impl Flat {
    pub(crate) fn add(&mut self, name: &str, json: &Json) {
        // Once a name is too long, more of it only costs time.
        let stem = &name[..name.ceil_char_boundary(MAX_NAME_BYTES)];
        let joined = |own: &str| if name.is_empty() { own.into() } else { format!("{stem}_{own}") };
        match json {
            Json::Null => {}
            Json::Object(members) => {
                members.iter().for_each(|(own, it)| self.add(&joined(own), it))
            }
            Json::Array(items) => {
                items
                    .iter()
                    .zip(0u32..)
                    .for_each(|(it, at)| self.add(&joined(&at.to_string()), it));
            }
            _ => match scalar(json).filter(|_| is_name(name) && self.values.len() < MAX_POINTS) {
                Some(value) => self.values.push((name.to_owned(), value)),
                None => self.left_out += 1,
            },
        }
    }

    /// Of two values with one name, neither is kept: there is no telling which is meant.
    pub(crate) fn finish(mut self) -> (Values, usize) {
        let mut names: Vec<_> = self.values.iter().map(|(name, _)| name.clone()).collect();
        names.sort();
        let twice: Vec<_> = names.windows(2).filter(|it| it[0] == it[1]).map(|it| &it[0]).collect();
        self.values.retain(|(name, _)| twice.binary_search(&name).is_err());
        let left_out = self.left_out + names.len() - self.values.len();
        (Values(self.values), left_out)
    }
}
