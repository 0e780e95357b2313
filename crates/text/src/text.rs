use std::borrow::Cow;
use std::cell::Cell;
use std::fmt::{self, Arguments, Display};

use serde::{Deserialize, Serialize, Serializer};

use crate::{Language, outside, text};

/// A message in both languages. It displays and serializes as its English.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "Serialized")]
pub struct Text {
    english: Cow<'static, str>,
    chinese: Cow<'static, str>,
}

impl Text {
    pub const EMPTY: Self = Self::fixed("", "");

    /// For constants. Elsewhere use [`text!`].
    pub const fn fixed(english: &'static str, chinese: &'static str) -> Self {
        crate::check_translation(english, chinese);
        Self { english: Cow::Borrowed(english), chinese: Cow::Borrowed(chinese) }
    }

    /// Of an error with its causes, or of a peer's own words. The operating system and libraries
    /// speak only English, so their messages are looked up, and kept if they are not known.
    pub fn of(cause: impl Display) -> Self {
        let chinese = outside::chinese(&Language::Chinese.write(&cause));
        Self { english: Language::English.write(&cause).into(), chinese: chinese.into() }
    }

    /// Of one that another program has sent in both languages.
    pub fn pair(english: String, chinese: String) -> Self {
        Self { english: english.into(), chinese: chinese.into() }
    }

    #[doc(hidden)]
    pub fn format(english: Arguments<'_>, chinese: Arguments<'_>) -> Self {
        let write = |language: Language, format: Arguments<'_>| {
            format.as_str().map_or_else(|| language.write(format).into(), Cow::Borrowed)
        };
        Self {
            english: write(Language::English, english),
            chinese: write(Language::Chinese, chinese),
        }
    }

    #[must_use]
    pub fn because(self, cause: impl Display) -> Self {
        text!("{self}: {cause}", "{self}：{cause}", cause = Self::of(cause))
    }

    /// Puts a name before it, such as that of a file, a key or a host.
    #[must_use]
    pub fn about(self, subject: impl Display) -> Self {
        text!("{subject}: {self}", "{subject}: {self}")
    }

    pub fn get(&self, language: Language) -> &str {
        match language {
            Language::English => &self.english,
            Language::Chinese => &self.chinese,
        }
    }

    pub fn into_string(self, language: Language) -> String {
        self.get(language).to_owned()
    }

    pub fn is_empty(&self) -> bool {
        self.english.is_empty()
    }
}

impl Display for Text {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.get(Language::being_written()))
    }
}

impl std::error::Error for Text {}

/// How a text is serialized.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// In English, as in records and for programs.
    Plain,
    /// As a pair, for a reader that chooses the language itself.
    Both,
    /// For a person who has asked for this language.
    In(Language),
}

thread_local! {
    static FORM: Cell<Form> = const { Cell::new(Form::Plain) };
}

impl Form {
    pub fn current() -> Self {
        FORM.get()
    }

    pub fn during<T>(self, serialize: impl FnOnce() -> T) -> T {
        let before = FORM.replace(self);
        let serialized = serialize();
        FORM.set(before);
        serialized
    }
}

/// Within `serialize` a text is a pair, for a reader that chooses the language itself.
pub fn keeping_chinese<T>(serialize: impl FnOnce() -> T) -> T {
    Form::Both.during(serialize)
}

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match Form::current() {
            Form::Plain => serializer.serialize_str(&self.english),
            Form::Both => (&self.english, &self.chinese).serialize(serializer),
            Form::In(language) => serializer.serialize_str(self.get(language)),
        }
    }
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Serialized {
    English(String),
    Both(String, String),
}

impl From<Serialized> for Text {
    fn from(serialized: Serialized) -> Self {
        match serialized {
            Serialized::English(english) => Self::of(english),
            Serialized::Both(english, chinese) => Self::pair(english, chinese),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io;

    use super::*;

    #[test]
    fn a_text_keeps_its_chinese_within_another_error() {
        let error = io::Error::other(text!("no reply", "无应答"));
        let fault = text!("cannot read {{x}}", "无法读取 {{x}}").because(&error).about("a.toml");
        assert_eq!(fault.get(Language::Chinese), "a.toml: 无法读取 {x}：无应答");
        assert_eq!(
            (fault.to_string(), error.to_string()),
            ("a.toml: cannot read {x}: no reply".into(), "no reply".into())
        );
    }

    #[test]
    fn json_is_english_unless_the_chinese_is_asked_for() {
        let text = text!("no reply", "无应答");
        let both = keeping_chinese(|| serde_json::to_string(&text).unwrap());
        assert_eq!(serde_json::from_str::<Text>(&both).unwrap(), text);
        assert_eq!(serde_json::to_string(&text).unwrap(), "\"no reply\"");
    }
}
