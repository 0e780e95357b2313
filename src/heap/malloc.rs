//! Takes the place of musl's `malloc`, for Rust and the C libraries alike. musl builds its other
//! allocating calls on these.
#![expect(unsafe_code, reason = "these are called from C and from the standard library")]

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::{Mutex, MutexGuard, PoisonError};

use nix::errno::Errno;

use super::allocator::Allocator;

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

#[cfg_attr(target_env = "musl", unsafe(no_mangle))]
#[inline(never)]
extern "C" fn malloc(size: usize) -> *mut c_void {
    or_no_memory(allocator().allocate(size))
}

#[cfg_attr(target_env = "musl", unsafe(no_mangle))]
#[inline(never)]
extern "C" fn calloc(count: usize, each: usize) -> *mut c_void {
    let size = count.saturating_mul(each);
    let block = allocator().allocate(size);
    if !block.is_null() {
        // SAFETY: the block is new, and has that size.
        unsafe { block.write_bytes(0, size) };
    }
    or_no_memory(block)
}

#[cfg_attr(target_env = "musl", unsafe(no_mangle))]
extern "C" fn aligned_alloc(alignment: usize, size: usize) -> *mut c_void {
    if !alignment.is_power_of_two() {
        Errno::EINVAL.set();
        return null_mut();
    }
    // SAFETY: the alignment was checked.
    or_no_memory(unsafe { allocator().allocate_aligned(alignment, size) })
}

/// # Safety
/// As for C's.
#[cfg_attr(target_env = "musl", unsafe(no_mangle))]
#[inline(never)]
unsafe extern "C" fn realloc(block: *mut c_void, size: usize) -> *mut c_void {
    // SAFETY: the caller's.
    or_no_memory(unsafe { allocator().resize(block.cast(), size) })
}

/// # Safety
/// As for C's.
#[cfg_attr(target_env = "musl", unsafe(no_mangle))]
#[inline(never)]
unsafe extern "C" fn free(block: *mut c_void) {
    // Callers expect `errno` to last through it, and waiting for the lock can change that.
    let errno = Errno::last_raw();
    // SAFETY: the caller's.
    unsafe { allocator().free(block.cast()) };
    Errno::set_raw(errno);
}

/// # Safety
/// As for C's.
#[cfg_attr(target_env = "musl", unsafe(no_mangle))]
unsafe extern "C" fn malloc_usable_size(block: *mut c_void) -> usize {
    // SAFETY: the caller's.
    unsafe { allocator().size_of(block.cast()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn they_keep_to_what_c_promises() {
        unsafe {
            let used = malloc(100);
            used.write_bytes(7, 100);
            free(used);
            let zeroed = realloc(calloc(10, 10), 200);
            trim();
            assert_eq!(zeroed.cast::<[u8; 100]>().read(), [0; 100]);
            assert!(malloc_usable_size(zeroed) >= 200);
            assert_eq!((calloc(usize::MAX / 2 + 2, 2), Errno::last()), (null_mut(), Errno::ENOMEM));
            assert_eq!((realloc(zeroed, usize::MAX), Errno::last()), (null_mut(), Errno::ENOMEM));
            assert_eq!((aligned_alloc(24, 1), Errno::last()), (null_mut(), Errno::EINVAL));
            assert!(!malloc(0).is_null());
            free(null_mut());
            free(zeroed);
        }
    }
}
