//! Takes the place of musl's `malloc`, for Rust and the C libraries alike. musl builds its other
//! allocating calls on these, except `malloc_usable_size`, which `scripts/cross` keeps out.
#![expect(unsafe_code, reason = "these are called from C and from the standard library")]

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::{Mutex, MutexGuard, PoisonError};

use nix::errno::Errno;

use super::allocator::{Allocator, drop_pages_if_large};

/// The standard library's lock, because parking_lot's allocates.
static ALLOCATOR: Mutex<Allocator> = Mutex::new(Allocator::new());

fn allocator() -> MutexGuard<'static, Allocator> {
    ALLOCATOR.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn trim() {
    allocator().trim();
}

fn or_no_memory(block: *mut u8) -> *mut c_void {
    if block.is_null() {
        Errno::ENOMEM.set();
    }
    block.cast()
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn malloc(size: usize) -> *mut c_void {
    // SAFETY: the block is new.
    unsafe {
        let block = allocator().0.c_malloc(size);
        drop_pages_if_large(block, size);
        or_no_memory(block)
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn calloc(count: usize, each: usize) -> *mut c_void {
    let size = count.saturating_mul(each);
    // SAFETY: the block is new, and has that size.
    unsafe {
        let block = allocator().0.c_malloc(size);
        if !block.is_null() {
            block.write_bytes(0, size);
        }
        drop_pages_if_large(block, size);
        or_no_memory(block)
    }
}

#[unsafe(no_mangle)]
extern "C" fn aligned_alloc(alignment: usize, size: usize) -> *mut c_void {
    if !alignment.is_power_of_two() {
        Errno::EINVAL.set();
        return null_mut();
    }
    // SAFETY: the alignment was checked.
    or_no_memory(unsafe { allocator().0.c_memalign(alignment, size) })
}

/// # Safety
/// As for C's.
#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn realloc(block: *mut c_void, size: usize) -> *mut c_void {
    // SAFETY: the caller's.
    or_no_memory(unsafe { allocator().0.c_realloc(block.cast(), size) })
}

/// # Safety
/// As for C's.
#[unsafe(no_mangle)]
#[inline(never)]
unsafe extern "C" fn free(block: *mut c_void) {
    // Callers expect `errno` to last through it, and waiting for the lock can change that.
    let errno = Errno::last_raw();
    // SAFETY: the caller's.
    unsafe { allocator().0.c_free(block.cast()) };
    Errno::set_raw(errno);
}
