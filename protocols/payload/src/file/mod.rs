//! Checks a profile file, so that decoding need not.

mod downlinks;
mod fields;
mod layouts;
mod shape;
mod times;

use metergate_text::{Text, text};
use toml::Spanned;

use crate::Profile;
use crate::field::Order;

pub const MAX_PROFILE_BYTES: usize = 64 * 1024;
const MAX_NAME_BYTES: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", text!("line {line}: {message}", "第 {line} 行：{message}"))]
pub struct ProfileError {
    /// From 1.
    pub line: usize,
    pub message: Text,
}

/// A fault in a profile. One without a place gets that of the table that it is in.
struct Fault {
    at: Option<usize>,
    message: Text,
}

type Checked<T> = Result<T, Fault>;

impl From<Text> for Fault {
    fn from(message: Text) -> Self {
        Self { at: None, message }
    }
}

struct Checker<'a> {
    text: &'a str,
    order: Order,
}

pub(crate) fn parse(text: &str) -> Result<Profile, ProfileError> {
    let text = text.strip_prefix('\u{FEFF}').unwrap_or(text);
    check(text).map_err(|Fault { at, message }| {
        let line = 1 + text.bytes().take(at.unwrap_or(0)).filter(|byte| *byte == b'\n').count();
        ProfileError { line, message }
    })
}

fn check(text: &str) -> Checked<Profile> {
    ensure(
        text.len() <= MAX_PROFILE_BYTES,
        text!("the file is larger than 64 KiB", "文件超过 64 KiB"),
    )?;
    let file: shape::File = toml::from_str(text).map_err(|error| Fault {
        at: error.span().map(|span| span.start),
        message: Text::of(error.message().replace("field `", "key `")),
    })?;
    ensure(!file.uplinks.is_empty(), text!("`uplinks` is empty", "`uplinks` 不能为空"))?;
    let checker = Checker { text, order: file.order.unwrap_or(Order::Big) };
    let mut names = Vec::new();
    Ok(Profile {
        layouts: each(&file.uplinks, |uplink| checker.layout(uplink))?,
        read: file.read.as_ref().map(|read| within(read, downlinks::read)).transpose()?,
        settings: each(&file.writes, |write| {
            ensure(
                !names.contains(&&write.name),
                text!("an earlier write has this `name`", "此 `name` 与前面的写入项重复"),
            )?;
            names.push(&write.name);
            checker.setting(write)
        })?,
    })
}

fn ensure(holds: bool, otherwise: Text) -> Checked<()> {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

fn within<'a, T, U>(table: &'a Spanned<T>, check: impl FnOnce(&'a T) -> Checked<U>) -> Checked<U> {
    check(table.get_ref())
        .map_err(|fault| Fault { at: fault.at.or(Some(table.span().start)), ..fault })
}

fn each<'a, T, U>(
    tables: &'a [Spanned<T>],
    mut check: impl FnMut(&'a T) -> Checked<U>,
) -> Checked<Vec<U>> {
    tables.iter().map(|table| within(table, &mut check)).collect()
}

fn label(key: &str, text: &str) -> Checked<String> {
    let is_valid = (1..=MAX_NAME_BYTES).contains(&text.len()) && !text.contains(char::is_control);
    ensure(
        is_valid,
        text!(
            "`{key}` must be 1 to {MAX_NAME_BYTES} bytes of printable text",
            "`{key}` 须为 1 到 {MAX_NAME_BYTES} 字节的可打印文本"
        ),
    )?;
    Ok(text.to_owned())
}

fn unit(text: Option<&str>) -> Checked<Option<String>> {
    text.filter(|text| !text.is_empty()).map(|text| label("unit", text)).transpose()
}
