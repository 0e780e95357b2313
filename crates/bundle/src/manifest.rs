//! What is signed for one gateway. This is a stored format.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use metergate_telemetry::is_id;
use metergate_text::text;
use serde::{Deserialize, Serialize};

use crate::{Binary, Refusal};

/// Stands for the gateway's main file, whatever that is called there.
pub const MAIN_FILE: &str = "metergate.toml";
const TRIAL_SECONDS: RangeInclusive<u64> = 5..=86_400;
/// What JavaScript holds as an integer.
const MAX_NUMBER: u64 = 1 << 53;
const MAX_FILES: usize = 1000;
const MAX_NAME_BYTES: usize = 200;

/// A field that this version does not know may be a condition, so it is refused.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Manifest {
    pub number: u64,
    pub title: String,
    pub tenant_id: String,
    pub gateway_id: String,
    pub trial_seconds: u64,
    /// It orders the way back from the bundle of this number.
    #[serde(default)]
    pub undo: bool,
    #[serde(default)]
    pub allowed: Allowed,
    /// By their names within the configuration's folder.
    #[serde(default)]
    pub files: BTreeMap<String, String>,
    /// By architecture.
    #[serde(default)]
    pub binaries: BTreeMap<String, Binary>,
}

/// What a gateway refuses unless the signer has asked for it.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Allowed {
    pub downgrade: bool,
    pub replace_local_edits: bool,
    pub remove_devices: bool,
    /// This hub need not reach the gateway through the new brokers or topics.
    pub other_hub: bool,
}

impl Manifest {
    pub fn check(&self) -> Result<(), Refusal> {
        let invalid = |reason| Err(Refusal::new("bundle_invalid", reason));
        if let Some(name) = self.files.keys().find(|it| !is_file_name(it)) {
            let name = String::from_iter(name.escape_debug().take(MAX_NAME_BYTES));
            return Err(Refusal::new(
                "bundle_path",
                text!(
                    "{name} is not the name of a .toml file within the configuration's folder",
                    "{name} 不是配置目录内的 .toml 文件名"
                ),
            ));
        }
        self.binaries.values().try_for_each(Binary::check)?;
        if !(1..=MAX_NUMBER).contains(&self.number) {
            invalid(text!(
                "its number is not from 1 to {MAX_NUMBER}",
                "编号不在 1 到 {MAX_NUMBER} 之间"
            ))
        } else if !TRIAL_SECONDS.contains(&self.trial_seconds) {
            invalid(text!("its trial is not from 5s to 24h", "试运行时长不在 5s 到 24h 之间"))
        } else if ![&self.title, &self.tenant_id, &self.gateway_id].into_iter().all(|it| is_id(it))
        {
            invalid(text!(
                "its title, tenant and gateway must each be one line of 1 to 128 bytes",
                "标题、租户和网关编号都须为 1 到 128 字节的单行文字"
            ))
        } else if self.files.len() > MAX_FILES {
            invalid(text!("it has more than {MAX_FILES} files", "文件超过 {MAX_FILES} 个"))
        } else if self.undo != (self.files.is_empty() && self.binaries.is_empty()) {
            invalid(text!("it must have files or a binary", "更新包须包含配置文件或程序"))
        } else {
            Ok(())
        }
    }

    /// Whether its files are the whole configuration, and not additions to it.
    pub fn is_whole(&self) -> bool {
        self.files.contains_key(MAIN_FILE)
    }
}

/// It cannot lead out of the folder, nor name the file of secrets.
pub fn is_file_name(name: &str) -> bool {
    let is_plain = |part: &str| !part.is_empty() && !part.starts_with('.');
    name.len() <= MAX_NAME_BYTES
        && name.ends_with(".toml")
        && name.split('/').all(is_plain)
        && !name.contains(|it: char| it.is_control() || it == '\\')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_within_the_folder_are_taken() {
        assert!(["a.toml", "devices.d/二楼.toml"].into_iter().all(is_file_name));
        let bad = ["../a.toml", "/a.toml", "a/../../b.toml", "./a.toml", "a//b.toml", "..\\a.toml"];
        for name in bad.into_iter().chain(["metergate.env", "a\0.toml", ".toml", ""]) {
            assert!(!is_file_name(name), "{name}");
        }
    }
}
