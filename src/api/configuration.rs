//! Where the routes read and change the configuration's files. All but `change` block.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use metergate_core::command::Refusal;
use metergate_core::settings::ConfigError;
use metergate_core::settings::document::{Document, unreadable};

use super::{AgentHandle, Reloaded};
use crate::config::{Config, sources};

pub(super) fn unusable(error: ConfigError) -> Refusal {
    Refusal::Configuration(error.0)
}

pub(super) fn config(agent: &AgentHandle) -> Result<Config, Refusal> {
    agent.config().map_err(unusable)
}

pub(super) fn document(agent: &AgentHandle) -> Result<Document, Refusal> {
    sources::document(&agent.config_path).map_err(unusable)
}

/// `None` if there is no such file.
pub(super) fn text(agent: &AgentHandle, file: &Path) -> Result<Option<String>, Refusal> {
    let files = document(agent)?.files;
    let text = files.has(file).then(|| files.text(file)).transpose();
    text.map_err(|error| unusable(unreadable(file, &error)))
}

/// Gives files new contents, and applies them. If they are refused, nothing changes.
pub(super) async fn change(
    agent: &AgentHandle,
    files: BTreeMap<PathBuf, String>,
) -> Result<Reloaded, Refusal> {
    agent.reloader.change(files).await.map_err(Refusal::Configuration)
}
