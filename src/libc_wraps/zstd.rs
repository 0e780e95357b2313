//! Lends librdkafka the zstd context of its last request. It would make a new one for each, which
//! costs more than compressing a small request.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};

/// A drain's contexts are larger, and would hold their memory long after it.
const MOST_KEPT_BYTES: usize = 384 << 10;

static KEPT: AtomicPtr<c_void> = AtomicPtr::new(null_mut());

unsafe extern "C" {
    fn __real_ZSTD_createCStream() -> *mut c_void;
    fn __real_ZSTD_freeCStream(context: *mut c_void) -> usize;
    fn ZSTD_sizeof_CStream(context: *const c_void) -> usize;
}

/// librdkafka begins each use with `ZSTD_initCStream`, which ends whatever the last one left.
#[unsafe(no_mangle)]
extern "C" fn __wrap_ZSTD_createCStream() -> *mut c_void {
    let kept = KEPT.swap(null_mut(), Ordering::AcqRel);
    // SAFETY: it takes no arguments.
    if kept.is_null() { unsafe { __real_ZSTD_createCStream() } } else { kept }
}

/// # Safety
/// As for `ZSTD_freeCStream`.
#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_ZSTD_freeCStream(context: *mut c_void) -> usize {
    // SAFETY: both take null, or a context that nobody else has.
    unsafe {
        let is_kept = ZSTD_sizeof_CStream(context) <= MOST_KEPT_BYTES;
        __real_ZSTD_freeCStream(if is_kept {
            KEPT.swap(context, Ordering::AcqRel)
        } else {
            context
        })
    }
}
