//! Where the routes read and change the configuration's files. All but `change` block.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use metergate_core::command::Refusal;
use metergate_core::settings::ConfigError;
use metergate_core::settings::document::{Document, read_text, unreadable};
use metergate_text::Text;

use super::streaming::apart;
use super::{AgentHandle, Reloaded};
use crate::config::Config;

pub(super) fn unusable(error: ConfigError) -> Refusal {
    Refusal::Configuration(error.0)
}

pub(super) fn config(agent: &AgentHandle) -> Result<Config, Refusal> {
    Config::load(&agent.config_path).map_err(unusable)
}

pub(super) fn document(agent: &AgentHandle) -> Result<Document, Refusal> {
    Document::load(&agent.config_path).map_err(unusable)
}

/// `None` if there is no such file.
pub(super) fn text(_: &AgentHandle, file: &Path) -> Result<Option<String>, Refusal> {
    let text = file.exists().then(|| read_text(file)).transpose();
    text.map_err(|error| unusable(unreadable(file, &error)))
}

/// Gives files new contents, and applies them. If they are refused, the old ones are put back.
pub(super) async fn change(
    agent: &AgentHandle,
    files: BTreeMap<PathBuf, String>,
) -> Result<Reloaded, Refusal> {
    let mut old = Vec::new();
    for file in files.keys() {
        old.push((file.clone(), text(agent, file)?));
    }
    let new = files.into_iter().map(|(file, text)| (file, Some(text))).collect();
    let outcome = match apart(|| store(new)).await {
        Ok(()) => agent.reloader.reload().await.map_err(Refusal::Configuration),
        Err(refusal) => Err(refusal),
    };
    if outcome.is_err() {
        apart(|| store(old)).await?;
    }
    outcome
}

fn store(files: Vec<(PathBuf, Option<String>)>) -> Result<(), Refusal> {
    let store = |(file, text): (PathBuf, Option<String>)| match text {
        Some(text) => crate::files::replace(&file, |out| Ok(out.write_all(text.as_bytes())?)),
        None if file.exists() => Ok(std::fs::remove_file(file)?),
        None => Ok(()),
    };
    files.into_iter().try_for_each(store).map_err(|error| Refusal::Configuration(Text::of(&error)))
}
