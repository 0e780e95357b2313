//! The language of text for operators. Logs and JSON codes are always English.

mod phrasebook;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Language {
    #[default]
    #[serde(rename = "en")]
    English,
    #[serde(rename = "zh")]
    Chinese,
}

impl Language {
    /// For an error or a cause, which is made in English.
    pub(crate) fn translate(self, english: &str) -> String {
        match self {
            Self::English => english.to_owned(),
            Self::Chinese => phrasebook::chinese(english),
        }
    }

    pub(crate) fn list(self, parts: &[String]) -> String {
        parts.join(self.pick(", ", "，"))
    }

    pub(crate) fn pick<T>(self, english: T, chinese: T) -> T {
        match self {
            Self::English => english,
            Self::Chinese => chinese,
        }
    }
}
