//! The folder's files. Each is written whole and synced before anything names it.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use metergate_bundle::{digest, digest_of};
use metergate_core::settings::{Snapshot, document};
use metergate_journal::Impersonation;
use metergate_text::text;

use super::{Layout, Overlay, State};

const STATE: &str = "state.json";
/// Takes the state when the disk is full.
const SPARE: &str = "state.spare";
const LAST_GOOD: &str = "last-good.json";
/// Holds texts and binaries under their digests.
const FILES: &str = "files";
/// Holds a binary's first bytes, under its digest.
const INCOMING: &str = "incoming";
/// Leads to the binary that runs, for a person who needs its tools.
const BINARY_LINK: &str = "metergate";
/// What a cut has left of a file that was being written.
const UNFINISHED: &str = ".unfinished";
const OWNER_ALONE: u32 = 0o600;

#[derive(Clone)]
pub(crate) struct Store {
    pub(crate) data_dir: PathBuf,
    folder: PathBuf,
}

impl Store {
    pub(crate) fn new(data_dir: &Path) -> Self {
        Self { data_dir: data_dir.to_owned(), folder: data_dir.join("fleet") }
    }

    /// A user who is kept out of the folder sees the files on disk alone.
    pub(crate) fn state(&self) -> anyhow::Result<State> {
        let path = self.folder.join(STATE);
        let state = match fs::read(&path).map_err(|it| (it.kind(), it)) {
            Ok(bytes) => serde_json::from_slice(&bytes).map_err(io::Error::from),
            Err((
                ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::PermissionDenied,
                _,
            )) => Ok(State::default()),
            Err((_, error)) => Err(error),
        };
        state.with_context(|| {
            text!(
                "cannot read {path}; a whole bundle or `metergate update reset` makes it anew",
                "无法读取 {path}；应用完整的更新包或运行 `metergate update reset` 可重建",
                path = path.display()
            )
        })
    }

    /// One edit runs at a time, in any process, and nothing is saved if it fails.
    pub(crate) fn edit<T>(
        &self,
        edit: impl FnOnce(&mut State) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let (_owner, _lock) = self.lock()?;
        let before = self.state().ok();
        let mut state = before.clone().unwrap_or_default();
        let outcome = edit(&mut state)?;
        if before.is_none_or(|it| it != state) {
            self.save(&state)?;
        }
        Ok(outcome)
    }

    /// While there is something to go back from, room for that is held in advance.
    fn save(&self, state: &State) -> anyhow::Result<()> {
        let (json, [path, spare]) =
            (serde_json::to_vec(state)?, [STATE, SPARE].map(|it| self.folder.join(it)));
        let into_spare = || {
            let mut file = File::options().write(true).open(&spare)?;
            file.write_all(&json)
                .and_then(|()| file.set_len(json.len() as u64))
                .and_then(|()| file.sync_all())?;
            fs::rename(&spare, &path)?;
            File::open(&self.folder)?.sync_all()
        };
        self.write(&path, 0o640, |out| out.write_all(&json))
            .or_else(|error| into_spare().map_err(|_| error))?;
        let room = json.len() + (4 << 10);
        if state.trial.is_none() && state.current.binary.is_none() {
            let _ = fs::remove_file(spare);
        } else if spare.metadata().map_or(0, |it| it.len()) < json.len() as u64 + 1024 {
            let _ = self.write(&spare, 0o640, |out| out.write_all(&vec![b' '; room]));
        }
        Ok(())
    }

    pub(crate) fn last_good(&self, main: &Path) -> Option<Snapshot> {
        let snapshot: Snapshot =
            serde_json::from_slice(&fs::read(self.folder.join(LAST_GOOD)).ok()?).ok()?;
        (Layout::identity(&snapshot.main) == Layout::identity(main)).then_some(snapshot)
    }

    pub(crate) fn save_last_good(&self, snapshot: &Snapshot) -> anyhow::Result<()> {
        let (_held, path, json) =
            (self.lock()?, self.folder.join(LAST_GOOD), serde_json::to_vec(snapshot)?);
        if fs::read(&path).is_ok_and(|it| it == json) {
            return Ok(());
        }
        self.write(&path, OWNER_ALONE, |out| out.write_all(&json))
    }

    pub(crate) fn file(&self, sha256: &str) -> PathBuf {
        self.folder.join(FILES).join(sha256)
    }

    /// Within [`Store::edit`], so that nothing removes it before the state names it.
    pub(crate) fn put_text(&self, text: &str) -> anyhow::Result<()> {
        self.write(&self.file(&digest(text.as_bytes())), OWNER_ALONE, |out| {
            out.write_all(text.as_bytes())
        })
    }

    /// Gives its digest.
    pub(crate) fn put_program(
        &self,
        write: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> anyhow::Result<String> {
        let (_held, path) = (self.lock()?, self.folder.join(FILES).join("program"));
        self.write(&path, 0o700, write)?;
        let sha256 = digest_of(File::open(&path)?)?;
        fs::rename(path, self.file(&sha256))?;
        File::open(self.folder.join(FILES))?.sync_all()?;
        Ok(sha256)
    }

    pub(crate) fn text(&self, sha256: &str) -> io::Result<String> {
        let path = self.file(sha256);
        let text = document::read_text(&path)
            .map_err(|it| io::Error::other(document::unreadable(&path, &it)))?;
        match digest(text.as_bytes()) == sha256 {
            true => Ok(text),
            false => Err(io::Error::other(text!(
                "{path} is damaged",
                "{path} 已损坏",
                path = path.display()
            ))),
        }
    }

    pub(crate) fn texts(
        &self,
        overlay: &Overlay,
        layout: &Layout,
    ) -> io::Result<BTreeMap<PathBuf, Option<String>>> {
        overlay.texts(layout, |it| self.text(it))
    }

    /// To read, and to add to. What had come of any other binary is dropped.
    pub(crate) fn incoming(&self, sha256: &str) -> anyhow::Result<File> {
        let _held = self.lock()?;
        self.remove_from(INCOMING, |name| name != sha256);
        Ok(File::options()
            .create(true)
            .read(true)
            .append(true)
            .open(self.folder.join(INCOMING).join(sha256))?)
    }

    pub(crate) fn drop_incoming(&self) {
        self.remove_from(INCOMING, |_| true);
    }

    /// Not while a binary is being staged.
    pub(crate) fn tidy(&self) -> anyhow::Result<()> {
        let (_held, mut state, mut needed) = (self.lock()?, self.state()?, HashSet::new());
        for setup in state.setups() {
            needed.extend(setup.overlay.replaced.values().filter_map(|it| it.with.clone()));
            needed.extend(setup.binary.as_ref().map(|it| it.sha256.clone()));
        }
        self.remove_from(FILES, |name| !needed.contains(name));
        self.remove_from("", |name| name.starts_with(UNFINISHED) || name == BINARY_LINK);
        if let Some(program) = state.current.binary {
            std::os::unix::fs::symlink(
                Path::new(FILES).join(program.sha256),
                self.folder.join(BINARY_LINK),
            )?;
        }
        Ok(())
    }

    /// `spare` is what the journal must be left.
    pub(crate) fn check_room(&self, bytes: u64, spare: u64) -> anyhow::Result<()> {
        let disk = nix::sys::statvfs::statvfs(&self.data_dir)?;
        let free = u128::from(disk.blocks_available()) * u128::from(disk.fragment_size());
        let [needed, free] = [bytes + spare, free as u64].map(bytesize::ByteSize);
        ensure!(
            needed <= free,
            text!(
                "it needs {needed} on the disk, which has {free} free",
                "需要 {needed} 磁盘空间，现仅剩 {free}"
            )
        );
        Ok(())
    }

    fn lock(&self) -> anyhow::Result<(Option<Impersonation>, File)> {
        let owner = Impersonation::of_owner(&self.data_dir);
        let lock = || {
            for part in ["", FILES, INCOMING]
                .map(|it| self.folder.join(it))
                .iter()
                .filter(|it| !it.is_dir())
            {
                DirBuilder::new().recursive(true).mode(0o750).create(part)?;
                File::open(part.join(".."))?.sync_all()?;
            }
            let folder = File::open(&self.folder)?;
            folder.lock().map(|()| folder)
        };
        Ok((owner, lock().with_context(|| unwritable(&self.folder))?))
    }

    fn write(
        &self,
        path: &Path,
        mode: u32,
        write: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> anyhow::Result<()> {
        let attempt = || {
            let mut new = tempfile::Builder::new()
                .prefix(UNFINISHED)
                .permissions(Permissions::from_mode(mode))
                .tempfile_in(&self.folder)?;
            write(new.as_file_mut())?;
            new.as_file().sync_all()?;
            new.persist(path)?;
            File::open(path.with_file_name(""))?.sync_all()
        };
        attempt().with_context(|| unwritable(path))
    }

    fn remove_from(&self, part: &str, is_unwanted: impl Fn(&str) -> bool) {
        let _owner = Impersonation::of_owner(&self.data_dir);
        for entry in fs::read_dir(self.folder.join(part)).into_iter().flatten().flatten() {
            if is_unwanted(&entry.file_name().to_string_lossy()) {
                let _ = fs::remove_file(entry.path());
            }
        }
    }
}

fn unwritable(path: &Path) -> metergate_text::Text {
    text!("cannot write {path}", "无法写入 {path}", path = path.display())
}
