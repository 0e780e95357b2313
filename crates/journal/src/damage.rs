//! Tells a file that needs a salvage from a failure that passes.

use metergate_text::Text;
use rusqlite::{ErrorCode, ffi};

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Damaged(pub(crate) Text);

pub fn is_damage(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| cause.is::<Damaged>() || cause.downcast_ref().is_some_and(is_in_file))
}

/// The statements are fixed, so a missing table or a value of the wrong type is damage too.
fn is_in_file(error: &rusqlite::Error) -> bool {
    use ErrorCode::*;
    let rusqlite::Error::SqliteFailure(failure, _) = error else { return true };
    match failure.code {
        // After a failed sync the kernel counts the pages as written, so no later sync proves them.
        SystemIoFailure => {
            [ffi::SQLITE_IOERR_FSYNC, ffi::SQLITE_IOERR_READ, ffi::SQLITE_IOERR_SHORT_READ]
                .contains(&failure.extended_code.get())
        }
        DatabaseCorrupt | NotADatabase | ConstraintViolation | TypeMismatch | TooBig | Unknown => {
            true
        }
        _ => false,
    }
}
