use std::cell::Cell;
use std::fmt::Display;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Language {
    #[default]
    #[serde(rename = "en")]
    English,
    #[serde(rename = "zh")]
    Chinese,
}

thread_local! {
    /// `Display` takes no language, and a text may lie deep within other people's error types.
    static BEING_WRITTEN: Cell<Language> = const { Cell::new(Language::English) };
}

impl Language {
    pub fn list(self, parts: &[String]) -> String {
        parts.join(&crate::say!(self, ", ", "，"))
    }

    /// English, but within [`Language::write`].
    pub(crate) fn being_written() -> Self {
        BEING_WRITTEN.get()
    }

    pub(crate) fn write(self, value: impl Display) -> String {
        struct Restore(Language);
        impl Drop for Restore {
            fn drop(&mut self) {
                BEING_WRITTEN.set(self.0);
            }
        }
        let _restore = Restore(BEING_WRITTEN.replace(self));
        format!("{value:#}")
    }
}
