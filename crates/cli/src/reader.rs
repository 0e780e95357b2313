//! The language of whoever runs the command.

use std::ffi::{OsStr, OsString};
use std::sync::OnceLock;

use clap::Command;
use metergate_text::Language;

static LANGUAGE: OnceLock<Language> = OnceLock::new();
static ASKED: OnceLock<Language> = OnceLock::new();

/// Its value is read through [`language`], since help needs it before anything is parsed.
#[derive(clap::Args)]
pub struct LanguageOption {
    /// The language of help and output [default: the configuration's, or without one the locale's]
    /// zh: 帮助和输出所用的语言 [默认：随配置文件；没有配置文件时随系统区域设置]
    #[arg(long, global = true, env = "METERGATE_LANGUAGE", value_parser = ["en", "zh"])]
    language: Option<String>,
}

/// English until the command line has been parsed.
pub fn language() -> Language {
    LANGUAGE.get().copied().unwrap_or_default()
}

/// Only if `--language` or its variable has named one.
pub fn asked_language() -> Option<Language> {
    ASKED.get().copied()
}

pub(crate) fn settle(asked: Option<OsString>, configured: impl FnOnce() -> Option<Language>) {
    let asked = asked.and_then(|code| match code.to_str()? {
        "en" => Some(Language::English),
        "zh" => Some(Language::Chinese),
        _ => None,
    });
    let asked = asked.map(|it| *ASKED.get_or_init(|| it));
    LANGUAGE.get_or_init(|| asked.or_else(configured).unwrap_or_else(of_locale));
}

fn of_locale() -> Language {
    let mut values = ["LC_ALL", "LC_MESSAGES", "LANG"].into_iter().flat_map(std::env::var);
    match values.find(|value| !value.is_empty()) {
        Some(locale) if locale.starts_with("zh") => Language::Chinese,
        _ => Language::English,
    }
}

/// The value of a global option, even on a line that clap would stop at for help or an error.
pub(crate) fn peek(command: &Command, words: &[OsString], long: &str) -> Option<OsString> {
    let option = command.get_arguments().find(|it| it.get_long() == Some(long))?;
    let (flag, prefix) = (format!("--{long}"), format!("--{long}="));
    let mut typed = None;
    let mut words = words.iter().skip(1).take_while(|word| *word != "--");
    while let Some(word) = words.next() {
        if *word == *flag {
            typed = words.next().cloned();
        } else if let Some(value) = word.to_str().and_then(|it| it.strip_prefix(&prefix)) {
            typed = Some(value.into());
        }
    }
    let default = option.get_default_values().first().map(|it| OsStr::new(it).to_owned());
    typed.or_else(|| std::env::var_os(option.get_env()?)).or(default)
}
