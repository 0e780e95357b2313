//! Files that a command writes for its user.

use std::path::Path;

use metergate_core::settings::ConfigError;
use metergate_sheet::FileKind;
use metergate_text::text;

pub(super) use crate::files::replace;

pub(super) fn kind_of(file: &Path) -> Result<FileKind, ConfigError> {
    match file.extension().map(|it| it.to_ascii_lowercase()) {
        Some(it) if it == "xlsx" => Ok(FileKind::Xlsx),
        Some(it) if it == "csv" => Ok(FileKind::Csv),
        _ => Err(ConfigError(text!(
            "the file's name must end in .xlsx or .csv",
            "文件名须以 .xlsx 或 .csv 结尾"
        ))),
    }
}
