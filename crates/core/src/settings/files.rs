//! Where a configuration's files are read from: the disk, what a bundle has put in their place, or a snapshot.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::document::read_text;

/// All that one configuration was read from. This is a stored format, and holds secrets.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    pub main: PathBuf,
    pub included: Vec<PathBuf>,
    pub texts: BTreeMap<PathBuf, String>,
}

/// By default, the disk. Every path in it is absolute.
#[derive(Default)]
pub struct Files {
    /// `None` hides a file that the disk has.
    replaced: BTreeMap<PathBuf, Option<String>>,
    /// Of a snapshot, beside which the disk counts for nothing.
    included: Option<Vec<PathBuf>>,
    read: RefCell<BTreeMap<PathBuf, Rc<String>>>,
}

impl From<Snapshot> for Files {
    fn from(Snapshot { included, texts, .. }: Snapshot) -> Self {
        let replaced = texts.into_iter().map(|(path, text)| (path, Some(text))).collect();
        Self { replaced, included: Some(included), ..Self::default() }
    }
}

impl Files {
    pub fn replacing(replaced: BTreeMap<PathBuf, Option<String>>) -> Self {
        Self { replaced, ..Self::default() }
    }

    pub fn text(&self, path: &Path) -> io::Result<String> {
        self.shared_text(path).map(Rc::unwrap_or_clone)
    }

    /// A file is read once, so that an edit meanwhile cannot give two views of it.
    pub(super) fn shared_text(&self, path: &Path) -> io::Result<Rc<String>> {
        let path = std::path::absolute(path)?;
        if let Some(text) = self.read.borrow().get(&path) {
            return Ok(text.clone());
        }
        let text = Rc::new(match self.replaced.get(&path) {
            Some(Some(text)) => text.clone(),
            None if self.included.is_none() => read_text(&path)?,
            _ => return Err(io::Error::from_raw_os_error(nix::libc::ENOENT)),
        });
        self.read.borrow_mut().insert(path, text.clone());
        Ok(text)
    }

    pub fn has(&self, path: &Path) -> bool {
        self.replaced
            .get(path)
            .map_or_else(|| self.included.is_none() && path.exists(), Option::is_some)
    }

    pub(super) fn included(&self) -> Option<&[PathBuf]> {
        self.included.as_deref()
    }

    /// What stands in place of the disk's files, or beside them.
    pub(super) fn added(&self) -> impl Iterator<Item = &PathBuf> {
        self.replaced.iter().filter(|it| it.1.is_some()).map(|it| it.0)
    }

    pub fn replaced_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.replaced.keys()
    }

    pub(super) fn is_replaced(&self, path: &Path) -> bool {
        self.replaced.contains_key(path)
    }

    pub(super) fn take_read(&self) -> BTreeMap<PathBuf, String> {
        self.read.take().into_iter().map(|(path, text)| (path, Rc::unwrap_or_clone(text))).collect()
    }
}
