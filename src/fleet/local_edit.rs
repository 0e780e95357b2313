//! A change of files from the local page. The agent cannot write their folder, so it is stored as a bundle's is.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use metergate_bundle::is_file_name;
use metergate_core::settings::document::Document;
use metergate_core::settings::{ConfigError, Files};
use metergate_text::{Text, text};

use crate::config::{Config, sources};
use crate::updates::{Layout, State, Store};

pub(crate) struct LocalEdit {
    store: Store,
    layout: Layout,
    before: State,
    files: BTreeMap<PathBuf, String>,
}

impl LocalEdit {
    pub(crate) fn new(
        store: Store,
        main: &Path,
        files: BTreeMap<PathBuf, String>,
    ) -> anyhow::Result<Self> {
        let (layout, before) = (Layout::of(main), store.state()?);
        // An edit that the overlay hides must be settled first.
        sources::document(main)?;
        for name in files.keys().map(|it| layout.name(it)) {
            ensure!(
                is_file_name(&name),
                text!(
                    "{name} is not a .toml file within the configuration's folder",
                    "{name} 不是配置目录内的 .toml 文件"
                )
            );
        }
        Ok(Self { store, layout, before, files })
    }

    pub(crate) fn config(&self) -> Result<Config, ConfigError> {
        let texts = self.store.texts(&self.before.current.overlay, &self.layout);
        let mut texts = texts.map_err(|it| ConfigError(Text::of(it)))?;
        texts.extend(self.files.iter().map(|(path, text)| (path.clone(), Some(text.clone()))));
        Config::read(Document::load(&self.layout.main, Files::replacing(texts))?)
    }

    pub(crate) fn save(self) -> anyhow::Result<()> {
        self.store.edit(|state| {
            ensure!(
                state.trial.is_none() && state.current == self.before.current,
                text!(
                    "an update is on trial: try again when it has ended",
                    "更新正在试运行，请在其结束后重试"
                )
            );
            state.main = Layout::identity(&self.layout.main);
            for (path, text) in &self.files {
                self.store.put_text(text)?;
                let (overlay, name) = (&mut state.current.overlay, self.layout.name(path));
                overlay.replace(&self.layout, &name, Some(text));
                // It may be nowhere else, so it counts as drift even before the first bundle.
                overlay.delivered.entry(name).or_default();
            }
            Ok(())
        })
    }
}
