//! dlmalloc, made to give free pages back to the system.
//!
//! musl's own allocator maps and unmaps pages all the time, which takes a third of the agent's CPU.
#![expect(unsafe_code, reason = "it hands out raw memory")]

use std::ptr::null_mut;

use dlmalloc::Dlmalloc;
use nix::libc;

/// From this size on, a block is mostly a buffer whose end is never written.
const LARGE_BYTES: usize = 128 << 10;
/// A larger free space is trimmed in several pieces.
const LARGEST_PIECE: usize = 256 << 20;

pub(super) struct Allocator(pub(super) Dlmalloc<Pages>);

pub(super) struct Pages {
    may_grow: bool,
}

impl Allocator {
    pub(super) const fn new() -> Self {
        Self(Dlmalloc::new_with_allocator(Pages { may_grow: true }))
    }

    /// dlmalloc does not tell where its free space is, so this takes all of it for a moment.
    pub(super) fn trim(&mut self) {
        self.0.allocator_mut().may_grow = false;
        let (mut size, mut taken) = (LARGEST_PIECE, null_mut::<u8>());
        // SAFETY: each piece is ours until it is freed, and its first word points to the one before.
        unsafe {
            while size > page_bytes() {
                let piece = self.0.c_malloc(size);
                if piece.is_null() {
                    size -= size / 8;
                    continue;
                }
                piece.cast::<*mut u8>().write(taken);
                drop_pages(piece.add(size_of::<usize>()), size - size_of::<usize>());
                taken = piece;
            }
            while !taken.is_null() {
                let before = taken.cast::<*mut u8>().read();
                self.0.c_free(std::mem::replace(&mut taken, before));
            }
        }
        self.0.allocator_mut().may_grow = true;
    }
}

/// Keeps a large block from holding the pages that earlier blocks have touched. They become zeros.
///
/// # Safety
/// `block` is null, or has `size` bytes that nobody else uses.
pub(super) unsafe fn drop_pages_if_large(block: *mut u8, size: usize) {
    if size >= LARGE_BYTES && !block.is_null() {
        // SAFETY: the caller's.
        unsafe { drop_pages(block, size) };
    }
}

/// Only those that lie wholly within.
unsafe fn drop_pages(start: *mut u8, size: usize) {
    let page = page_bytes();
    let skipped = start.addr().next_multiple_of(page) - start.addr();
    let length = size.saturating_sub(skipped) / page * page;
    if length > 0 {
        // SAFETY: the caller owns them, and needs nothing that they hold.
        unsafe { libc::madvise(start.add(skipped).cast(), length, libc::MADV_DONTNEED) };
    }
}

fn page_bytes() -> usize {
    // SAFETY: it only reads a value that the kernel gave at the start.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

// SAFETY: each region is a private mapping, and dlmalloc gives back only what it no longer uses.
unsafe impl dlmalloc::Allocator for Pages {
    fn alloc(&self, size: usize) -> (*mut u8, usize, u32) {
        let (access, kind) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANON);
        // SAFETY: the kernel chooses the address.
        let region =
            self.may_grow.then(|| unsafe { libc::mmap(null_mut(), size, access, kind, -1, 0) });
        region
            .filter(|it| *it != libc::MAP_FAILED)
            .map_or((null_mut(), 0, 0), |it| (it.cast(), size, 0))
    }

    fn remap(&self, _: *mut u8, _: usize, _: usize, _: bool) -> *mut u8 {
        null_mut()
    }

    fn free_part(&self, region: *mut u8, size: usize, kept: usize) -> bool {
        self.free(region.wrapping_add(kept), size - kept)
    }

    fn free(&self, region: *mut u8, size: usize) -> bool {
        // SAFETY: as above.
        unsafe { libc::munmap(region.cast(), size) == 0 }
    }

    fn can_release_part(&self, _: u32) -> bool {
        true
    }

    fn allocates_zeros(&self) -> bool {
        true
    }

    fn page_size(&self) -> usize {
        page_bytes()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn is_resident(address: *mut u8) -> bool {
        let (page, mut answer) = (address.map_addr(|it| it / page_bytes() * page_bytes()), 0);
        unsafe { libc::mincore(page.cast(), 1, &raw mut answer) == 0 && answer & 1 == 1 }
    }

    fn filled(allocator: &mut Allocator, size: usize, byte: u8) -> &'static mut [u8] {
        unsafe {
            let block = allocator.0.c_malloc(size);
            drop_pages_if_large(block, size);
            block.write_bytes(byte, size);
            std::slice::from_raw_parts_mut(block, size)
        }
    }

    #[test]
    fn a_trim_gives_back_the_pages_between_blocks_that_stay() {
        let mut allocator = Allocator::new();
        let blocks =
            Vec::from_iter((0..20_000).map(|_| filled(&mut allocator, 1000, 1).as_mut_ptr()));
        let freed = Vec::from_iter(blocks.chunks(1000).flat_map(|it| &it[1..]).copied());
        freed.iter().for_each(|it| unsafe { allocator.0.c_free(*it) });
        let resident = || freed.iter().filter(|it| is_resident(**it)).count();
        assert!(resident() > freed.len() / 2);
        allocator.trim();
        assert!(resident() < freed.len() / 4);
    }

    proptest! {
        #![proptest_config(metergate_test_support::seeded(64))]

        #[test]
        fn no_trim_and_no_large_block_changes_another_block(
            steps in prop::collection::vec((0..4, 0..19, any::<u16>()), 1..80)
        ) {
            let (mut allocator, mut live) = (Allocator::new(), Vec::<(u8, &mut [u8])>::new());
            for (byte, (kind, bits, number)) in (1..).zip(steps) {
                let number = usize::from(number);
                match kind {
                    0 => allocator.trim(),
                    1 if !live.is_empty() => {
                        let (_, block) = live.swap_remove(number % live.len());
                        unsafe { allocator.0.c_free(block.as_mut_ptr()) };
                    }
                    _ => live.push((byte, filled(&mut allocator, (1usize << bits) + number % (1usize << bits), byte))),
                }
            }
            for (byte, block) in live {
                prop_assert!(block == vec![byte; block.len()]);
            }
            unsafe { allocator.0.destroy() };
        }
    }
}
