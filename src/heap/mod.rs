//! Gives the system back what a large file, a drain or a crowd has left free in the heap.

#[cfg(any(target_env = "musl", test))]
mod allocator;
#[cfg(any(target_env = "musl", test))]
mod malloc;

use std::time::Duration;

#[cfg(target_env = "musl")]
use self::malloc::trim;

const INTERVAL: Duration = Duration::from_secs(30);

pub(crate) async fn trim_for_ever() {
    loop {
        trim();
        tokio::time::sleep(INTERVAL).await;
    }
}

#[cfg(target_env = "gnu")]
#[expect(unsafe_code, reason = "nix has no wrapper for malloc_trim")]
fn trim() {
    // SAFETY: it takes the allocator's own locks, and touches only memory that is free.
    unsafe { nix::libc::malloc_trim(0) };
}
