//! Which files make up the configuration: those on disk, those that stand in for them, or the last good ones.

use std::path::{Path, PathBuf};

use metergate_core::settings::document::{self, Document};
use metergate_core::settings::gateway::DEFAULT_DATA_DIR;
use metergate_core::settings::{ConfigError, Files, Gateway, Result};
use metergate_text::{Text, text};

use crate::updates::{Layout, Store};

/// In systemd's state directory, it leads to a `data_dir` that is elsewhere.
const SIGNPOST: &str = "data-dir";

/// The files that a start or a reload would read.
pub(crate) fn document(path: &Path) -> Result<Document> {
    load(path, true)
}

/// The same, but it may lack the devices.
pub(super) fn settings(path: &Path) -> Result<Document> {
    load(path, false)
}

fn load(path: &Path, with_devices: bool) -> Result<Document> {
    let on_disk = Document::load_part(path, Files::default(), with_devices);
    let Some(store) = store_of(path, on_disk.as_ref().ok()) else { return on_disk };
    let (state, layout) =
        (store.state().map_err(|it| ConfigError(Text::of(&it)))?, Layout::of(path));
    let overlay = &state.in_force().overlay;
    if overlay.replaced.is_empty() || state.main != Layout::identity(path) {
        return on_disk;
    }
    drop(on_disk);
    if let Some(name) = overlay.edited_beneath(&layout).first() {
        return Err(ConfigError(text!(
            "{file} has been edited, but a bundle or the local page has replaced it, so the edit would undo their changes. Run `metergate update edit` to get the files that are in force, and make the edit again. `metergate update reset` runs the files on disk as they are",
            "{file} 已被修改，但它已由更新包或本地页面的版本取代，直接使用会丢失那些改动。请运行 `metergate update edit` 取回当前生效的文件，再重新修改；如确要按磁盘上的文件运行，请运行 `metergate update reset`",
            file = layout.path(name).display()
        )));
    }
    let texts = store.texts(overlay, &layout).map_err(|it| ConfigError(Text::of(it)))?;
    Document::load_part(path, Files::replacing(texts), with_devices)
}

/// Before a file is written, since [`document`] would refuse the edit.
pub(crate) fn check_editable(document: &Document, file: &Path) -> Result<()> {
    let file = Layout::identity(file);
    if document.files.replaced_paths().all(|it| Layout::identity(it) != file) {
        return Ok(());
    }
    Err(ConfigError(text!(
        "a bundle or the local page has replaced {file}, so nothing is written. Run `metergate update edit` first",
        "{file} 已由更新包或本地页面的版本取代，因此未写入。请先运行 `metergate update edit`",
        file = file.display()
    )))
}

pub(crate) fn last_good_document(path: &Path) -> Option<Document> {
    let snapshot = store(path)?.last_good(path).or_else(|| usual_store(path)?.last_good(path))?;
    Document::load(&snapshot.main.clone(), snapshot.into()).ok()
}

/// Even of a file that is wrong or gone, if it has once run.
pub(crate) fn store(path: &Path) -> Option<Store> {
    let named = store_of(path, Document::load_part(path, Files::default(), false).ok().as_ref());
    named.clone().filter(|it| it.data_dir.is_dir()).or_else(|| usual_store(path)).or(named)
}

/// Where the service has last run this file, whatever `data_dir` says now.
pub(crate) fn usual_store(path: &Path) -> Option<Store> {
    let state_dir = state_directory().unwrap_or(DEFAULT_DATA_DIR.into());
    [state_dir.join(SIGNPOST), state_dir]
        .into_iter()
        .map(|it| Store::new(&it))
        .find(|it| it.last_good(path).is_some())
}

pub(super) fn gateway(document: &Document) -> Result<Gateway> {
    Gateway::read(document.root().open_table()?.require("gateway")?)
}

fn store_of(path: &Path, on_disk: Option<&Document>) -> Option<Store> {
    if let Some(gateway) = on_disk.and_then(|it| gateway(it).ok()) {
        return Some(Store::new(&gateway.data_dir));
    }
    // The fault may be in the very line that names the directory, so any value may be it.
    let text =
        String::from_utf8_lossy(&document::read_bytes(path).unwrap_or_default()).into_owned();
    let lines = text.lines().filter(|it| it.contains("dat") || it.contains("dir"));
    let values = lines
        .flat_map(|it| it.split(['"', '\'', '“', '”', '=', '＝']))
        .map(str::trim)
        .filter(|it| !it.is_empty());
    let named = values.map(|it| Layout::of(path).main.with_file_name("").join(it));
    named
        .map(|it| Store::new(&it))
        .find(|it| it.last_good(path).is_some())
        .or_else(|| usual_store(path))
}

/// So that the last good configuration is found when nothing of the file can be read.
pub(crate) fn leave_signpost(data_dir: &Path) {
    let Some(state_dir) = state_directory() else { return };
    let (link, wanted) = (state_dir.join(SIGNPOST), Some(data_dir).filter(|it| *it != state_dir));
    if link.read_link().ok().as_deref() != wanted {
        let _ = std::fs::remove_file(&link);
        wanted.map(|it| std::os::unix::fs::symlink(it, link));
    }
}

fn state_directory() -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("STATE_DIRECTORY")?).next()
}
