//! Replaces a file without ever leaving half of one.

use std::fs::{File, Permissions};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use anyhow::Context;
use metergate_text::text;

/// Whole or not at all, and on the disk before the prompt is back and the stick is pulled.
pub(crate) fn replace<T>(
    file: &Path,
    write: impl FnOnce(&mut dyn Write) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let attempt = || {
        let file = file.canonicalize().or_else(|_| std::path::absolute(file))?;
        let (directory, old) = (file.with_file_name("."), file.metadata().ok());
        let mode = Permissions::from_mode(old.as_ref().map_or(0o666, |it| it.mode() & 0o777));
        let mut new = tempfile::Builder::new().permissions(mode).tempfile_in(&directory)?;
        if let Some(old) = old {
            // The agent must still be able to read it. A stick may know no owners.
            let _ = fchown(&new, Some(old.uid()), Some(old.gid()));
            let _ = new.as_file().set_permissions(old.permissions());
        }
        let outcome = write(&mut new)?;
        new.as_file().sync_all()?;
        new.persist(file)?;
        File::open(directory)?.sync_all()?;
        anyhow::Ok(outcome)
    };
    attempt()
        .with_context(|| text!("cannot write {file}", "无法写入 {file}", file = file.display()))
}
