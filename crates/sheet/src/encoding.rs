//! The character set of a text file.

use std::borrow::Cow;
use std::str::FromStr;

use metergate_text::{Text, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding(&'static encoding_rs::Encoding);

impl Default for Encoding {
    fn default() -> Self {
        Self(encoding_rs::UTF_8)
    }
}

/// By any label of the WHATWG Encoding Standard.
impl FromStr for Encoding {
    type Err = Text;

    fn from_str(label: &str) -> Result<Self, Text> {
        encoding_rs::Encoding::for_label_no_replacement(label.as_bytes()).map(Self).ok_or(text!(
            "expected a label such as utf-8, gbk, big5 or windows-1252",
            "应为 utf-8、gbk、big5、windows-1252 等编码名称"
        ))
    }
}

impl Encoding {
    /// A byte-order mark outranks the label.
    pub(crate) fn decode(self, bytes: &[u8]) -> Result<Cow<'_, str>, Text> {
        let (text, used, malformed) = self.0.decode(bytes);
        if !malformed && !text.contains('\0') {
            return Ok(text);
        }
        let first_fault = text.find(['\0', char::REPLACEMENT_CHARACTER]).unwrap_or(0);
        let (row, name) = (text[..first_fault].matches('\n').count() + 1, used.name());
        Err(if self == Self::default() {
            text!(
                "row {row}: this is not {name} text: add --encoding gbk if Chinese Excel or WPS saved it, or --encoding windows-1252 if a Western one did; otherwise save it as \"CSV UTF-8\" or xlsx",
                "第 {row} 行：不是 {name} 文本：如果文件由中文版 Excel 或 WPS 保存，请加上 --encoding gbk，西文版请加上 --encoding windows-1252；否则请另存为“CSV UTF-8”或 xlsx"
            )
        } else {
            text!(
                "row {row}: this is not {name} text: leave out --encoding, or save it as \"CSV UTF-8\" or xlsx",
                "第 {row} 行：不是 {name} 文本：请去掉 --encoding，或另存为“CSV UTF-8”或 xlsx"
            )
        })
    }
}
