//! Files that stand in place of those in the configuration's folder, which the agent cannot write.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use metergate_bundle::{MAIN_FILE, digest};
use metergate_core::settings::{Snapshot, document};
use serde::{Deserialize, Serialize};

/// Turns the files' names, as bundles have them, into paths and back.
pub(crate) struct Layout {
    pub(crate) main: PathBuf,
}

impl Layout {
    pub(crate) fn of(main: &Path) -> Self {
        Self { main: std::path::absolute(main).unwrap_or(main.into()) }
    }

    /// The same however the folder is reached, and even if the file is gone.
    pub(crate) fn identity(main: &Path) -> PathBuf {
        let main = Self::of(main).main;
        let folder = main.with_file_name("");
        folder.canonicalize().unwrap_or(folder).join(main.file_name().unwrap_or_default())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        if name == MAIN_FILE { self.main.clone() } else { self.main.with_file_name("").join(name) }
    }

    pub(crate) fn name(&self, path: &Path) -> String {
        let within = path.strip_prefix(self.main.with_file_name("")).unwrap_or(path);
        if path == self.main { MAIN_FILE.to_owned() } else { within.display().to_string() }
    }

    fn on_disk(&self, name: &str) -> Option<String> {
        document::read_bytes(&self.path(name)).ok().map(|it| digest(&it))
    }
}

/// Files go by their names, and contents by their digests.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Overlay {
    pub(crate) replaced: BTreeMap<String, Replaced>,
    /// As the bundles left them, to tell what has been edited on the box.
    pub(crate) delivered: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Replaced {
    /// `None` hides the file.
    pub(crate) with: Option<String>,
    /// What the disk had at that time.
    was: Option<String>,
}

impl Overlay {
    pub(crate) fn replace(&mut self, layout: &Layout, name: &str, text: Option<&str>) {
        let (with, was) = (text.map(|it| digest(it.as_bytes())), layout.on_disk(name));
        match with == was {
            true => self.replaced.remove(name),
            false => self.replaced.insert(name.to_owned(), Replaced { with, was }),
        };
    }

    /// The files on disk that have been edited since, to no effect.
    pub(crate) fn edited_beneath(&self, layout: &Layout) -> Vec<String> {
        let is_edited = |(name, it): &(&String, &Replaced)| {
            ![&it.was, &it.with].contains(&&layout.on_disk(name))
        };
        self.replaced.iter().filter(is_edited).map(|it| it.0.clone()).collect()
    }

    /// The delivered files that are read from the disk, and differ there, whether or not that has been loaded.
    pub(crate) fn edited_on_disk(&self, layout: &Layout) -> Vec<String> {
        let is_edited = |(name, it): &(&String, &String)| {
            !self.replaced.contains_key(*name) && layout.on_disk(name).as_ref() != Some(*it)
        };
        self.delivered.iter().filter(is_edited).map(|it| it.0.clone()).collect()
    }

    /// Takes such edits as known, and goes on hiding them.
    pub(crate) fn accept_edits_beneath(&mut self, layout: &Layout) {
        self.replaced.iter_mut().for_each(|(name, it)| it.was = layout.on_disk(name));
    }

    /// The files of a configuration that are not as the bundles left them.
    pub(crate) fn drift(&self, running: &Snapshot) -> BTreeSet<String> {
        let layout = Layout::of(&running.main);
        let differs = |(name, delivered): &(&String, &String)| {
            running
                .texts
                .get(&layout.path(name))
                .is_none_or(|it| digest(it.as_bytes()) != **delivered)
        };
        let added = running.included.iter().map(|it| layout.name(it));
        let added = added.filter(|it| {
            self.delivered.contains_key(MAIN_FILE) && !self.delivered.contains_key(it)
        });
        self.delivered.iter().filter(differs).map(|it| it.0.clone()).chain(added).collect()
    }

    /// By path. `text_of` gives the text that has a digest.
    pub(crate) fn texts(
        &self,
        layout: &Layout,
        text_of: impl Fn(&str) -> io::Result<String>,
    ) -> io::Result<BTreeMap<PathBuf, Option<String>>> {
        let text = |(name, it): (&String, &Replaced)| {
            Ok((layout.path(name), it.with.as_deref().map(&text_of).transpose()?))
        };
        self.replaced.iter().map(text).collect()
    }
}
