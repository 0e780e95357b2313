//! What the two command lines have in common: the reader's language, and help and usage errors in it.
//!
//! The help of a command or an argument has its Chinese on the next line, after `zh:`.
//!
//! ```text
//! /// Print JSON
//! /// zh: 输出 JSON
//! ```

mod help;
mod reader;
mod usage_error;

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use clap::Parser;
use metergate_text::{Language, Text, say};

pub use self::help::{translated, untranslated};
pub use self::reader::{LanguageOption, asked_language, language};

/// Settles [`language`], and parses the command line. For help or a usage error it exits.
/// `configured` gives the language of the file that `--config` names, if that can be read.
pub fn parse<T: Parser>(configured: impl FnOnce(&Path) -> Option<Language>) -> T {
    let (command, words) = (T::command(), Vec::from_iter(std::env::args_os()));
    let config = reader::peek(&command, &words, "config").map(PathBuf::from);
    reader::settle(reader::peek(&command, &words, "language"), || configured(&config?));
    let parsed =
        command.try_get_matches_from(&words).and_then(|mut it| T::from_arg_matches_mut(&mut it));
    parsed.unwrap_or_else(|error| {
        let command = T::command();
        let name = command.get_name().to_owned();
        let again = translated(command, language()).try_get_matches_from(&words);
        usage_error::exit(&again.err().unwrap_or(error), &name, language())
    })
}

/// As [`print_error`], unless whoever reads the output, such as `head`, has had enough.
pub fn print_failure(error: &anyhow::Error) {
    if error.downcast_ref::<io::Error>().is_none_or(|it| it.kind() != io::ErrorKind::BrokenPipe) {
        print_error(error);
    }
}

/// On standard error, with its causes.
pub fn print_error(error: impl Display) {
    eprintln!("{}", say!(language(), "error: {error}", "错误：{error}", error = Text::of(error)));
}
