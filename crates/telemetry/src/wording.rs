//! What a stored result keeps for people: its other language, and its values as a table.
//!
//! Neither is in records or on the result topic, where each byte may be paid for.

use metergate_text::{Form, Language};
use serde::{Deserialize, Serialize};

use crate::{Answer, Value};

/// A result's words in the language that is not the gateway's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Translation {
    pub language: Language,
    pub text: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lines: Vec<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub remark: String,
}

/// The values of an item's `text`, one to a row.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Amounts {
    pub rows: Vec<Amount>,
    /// What else the text says.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub remark: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Amount {
    pub point: String,
    pub value: Value,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub unit: String,
    /// `None` where no ratio applies.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub multiplied: Option<bool>,
}

pub(crate) fn is_not_stored<T>(value: &Option<T>) -> bool {
    value.is_none() || Form::current() != Form::Both
}

pub(crate) fn is_not_for_people<T>(value: &Option<T>) -> bool {
    value.is_none() || Form::current() == Form::Plain
}

impl Answer {
    /// What an older version has stored stays as it is.
    pub fn translate(&mut self, language: Language) {
        let is_wanted = |it: &mut Box<Translation>| it.language == language;
        if let Some(translation) = self.translation.take_if(is_wanted) {
            self.message = Some(translation.text);
        }
        for item in &mut self.items {
            let Some(translation) = item.translation.take_if(is_wanted) else { continue };
            (item.text, item.lines) = (translation.text, translation.lines);
            if let Some(amounts) = &mut item.amounts {
                amounts.remark = translation.remark;
            }
        }
        self.results.iter_mut().for_each(|it| it.translate(language));
    }
}
