//! `${NAME}` in the configuration's strings, from the environment or from `metergate.env`.

use std::collections::HashMap;
use std::io;
use std::path::Path;

use metergate_support::config_file;
use metergate_text::{Text, text};

use super::document::unreadable;
use super::{ConfigError, Files, Result};

#[derive(Default)]
pub struct Variables {
    from_file: HashMap<String, String>,
    /// The file holds secrets, so a user may be kept out of it and still need none of them.
    denied: bool,
}

impl Variables {
    pub fn load(path: &Path, files: &Files) -> Result<Self> {
        match files.text(path) {
            Ok(text) => Self::parse(&text).map_err(|(line, why)| {
                ConfigError(why.about(format_args!("{}:{line}", path.display())))
            }),
            Err(error) => match error.kind() {
                io::ErrorKind::NotFound => Ok(Self { from_file: HashMap::new(), denied: false }),
                io::ErrorKind::PermissionDenied => {
                    Ok(Self { from_file: HashMap::new(), denied: true })
                }
                _ => Err(unreadable(path, &error)),
            },
        }
    }

    /// Values are literal. The dotenv crates expand `$`, which would corrupt a password.
    fn parse(text: &str) -> std::result::Result<Self, (usize, Text)> {
        let mut from_file = HashMap::new();
        for (line, number) in text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..) {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let (name, value) = line
                .trim_start_matches("export ")
                .split_once('=')
                .filter(|(name, _)| is_name(name.trim()))
                .ok_or((number, text!("expected NAME=value", "应写成“变量名=值”")))?;
            let value = unquote(value.trim()).map_err(|why| (number, why))?;
            if from_file
                .insert(name.trim().to_owned(), value.to_owned())
                .is_some_and(|earlier| earlier != value)
            {
                return Err((
                    number,
                    text!(
                        "this variable already has another value above",
                        "此变量在上文已有不同的值"
                    ),
                ));
            }
        }
        Ok(Self { from_file, denied: false })
    }

    pub fn expand(&self, text: &str) -> std::result::Result<String, Text> {
        config_file::expand(text, |name| {
            if is_name(name) { self.value(name) } else { Err(config_file::not_a_variable()) }
        })
    }

    fn value(&self, name: &str) -> std::result::Result<String, Text> {
        let candidates = [std::env::var(name).ok(), self.from_file.get(name).cloned()];
        candidates.into_iter().flatten().find(|value| !value.is_empty()).ok_or_else(|| {
            if self.denied {
                text!("the variable {name} is unset or empty, and this user may not read metergate.env", "变量 {name} 未设置或为空，且当前用户无权读取 metergate.env")
            } else {
                text!("the variable {name} is unset or empty: set it in the environment, or in metergate.env beside the main file", "变量 {name} 未设置或为空，请在环境变量或主配置文件旁的 metergate.env 中设置")
            }
        })
    }
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

fn unquote(value: &str) -> std::result::Result<&str, Text> {
    match value.chars().next() {
        Some(quote @ ('"' | '\'')) => value[1..]
            .strip_suffix(quote)
            .ok_or(text!("the line must end with the closing quote", "此行须以配对的引号结尾")),
        // A shell would cut the value here, and systemd would not.
        _ if value.contains(" #") || value.contains("\t#") => Err(text!(
            "put the comment on a line of its own, or quote the value",
            "请把注释单独写成一行，或给值加上引号"
        )),
        _ => Ok(value),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_taken_literally() {
        let variables =
            Variables::parse("\u{feff}# site\r\nexport MG_A = 'p$ss #1'\r\nMG_B=${MG_A}=\r\n")
                .unwrap();
        assert_eq!(
            variables.expand("<${MG_A}|${MG_B}|$${MG_A}|$5>").unwrap(),
            "<p$ss #1|${MG_A}=|${MG_A}|$5>"
        );
    }

    #[test]
    fn unset_and_empty_variables_are_named() {
        let variables = Variables::parse("MG_EMPTY=").unwrap();
        assert!(variables.expand("${MG_EMPTY}").unwrap_err().to_string().contains("MG_EMPTY"));
        assert!(variables.expand("${MG_UNSET}").unwrap_err().to_string().contains("MG_UNSET"));
        assert!(variables.expand("${MG_EMPTY").is_err());
    }

    #[test]
    fn ambiguous_lines_are_refused() {
        for text in ["A=1\nB", "A=1\nB=\"x", "A=1\nB=x # note", "A=1\nA=2"] {
            assert_eq!(Variables::parse(text).err().unwrap().0, 2, "{text}");
        }
    }
}
