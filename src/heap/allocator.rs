//! dlmalloc, made to give free pages back to the system.
//!
//! musl's own allocator maps and unmaps pages all the time, which takes a third of the agent's CPU.
#![expect(unsafe_code, reason = "it hands out raw memory")]

use std::ptr::null_mut;

use dlmalloc::Dlmalloc;
use nix::libc;

/// From this size on, a block gives its pages back as soon as it is freed.
const LARGE_BYTES: usize = 128 << 10;
/// A larger free space is trimmed in several pieces.
const LARGEST_PIECE: usize = 256 << 20;

pub(super) struct Allocator(Dlmalloc<Pages>);

struct Pages {
    may_grow: bool,
}

impl Allocator {
    pub(super) const fn new() -> Self {
        Self(Dlmalloc::new_with_allocator(Pages { may_grow: true }))
    }

    /// Null if there is no memory.
    pub(super) fn allocate(&mut self, size: usize) -> *mut u8 {
        // SAFETY: it takes any size.
        unsafe { self.0.c_malloc(size) }
    }

    /// `alignment` must be a power of two.
    pub(super) unsafe fn allocate_aligned(&mut self, alignment: usize, size: usize) -> *mut u8 {
        // SAFETY: the caller's.
        unsafe { self.0.c_memalign(alignment, size) }
    }

    /// As C's `realloc`.
    pub(super) unsafe fn resize(&mut self, block: *mut u8, size: usize) -> *mut u8 {
        // SAFETY: the block is null or one of ours, and the new one is larger than what is copied.
        unsafe {
            let held = self.size_of(block);
            if held < LARGE_BYTES || size <= held {
                return self.0.c_realloc(block, size);
            }
            let larger = self.allocate(size);
            if !larger.is_null() {
                larger.copy_from_nonoverlapping(block, held);
                self.free(block);
            }
            larger
        }
    }

    /// As C's `free`.
    pub(super) unsafe fn free(&mut self, block: *mut u8) {
        // SAFETY: the block is null or one of ours, and nobody needs what it holds.
        unsafe {
            let held = self.size_of(block);
            if held >= LARGE_BYTES {
                drop_pages(block, held);
            }
            self.0.c_free(block);
        }
    }

    /// As C's `malloc_usable_size`, which the crate lacks. dlmalloc has a word before each block, with
    /// the size of the two and three flags.
    pub(super) unsafe fn size_of(&self, block: *mut u8) -> usize {
        if block.is_null() {
            return 0;
        }
        // SAFETY: the block is one of ours, and `&self` keeps its neighbours from changing the flags.
        (unsafe { block.cast::<usize>().sub(1).read() } & !7) - size_of::<usize>()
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
            let block = allocator.allocate(size);
            assert!((size..size + 64).contains(&allocator.size_of(block)));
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
        freed.iter().for_each(|it| unsafe { allocator.free(*it) });
        let resident = || freed.iter().filter(|it| is_resident(**it)).count();
        assert!(resident() > freed.len() / 2);
        allocator.trim();
        assert!(resident() < freed.len() / 4);
    }

    #[test]
    fn a_large_block_gives_back_its_pages_at_once() {
        let mut allocator = Allocator::new();
        let block = filled(&mut allocator, 1 << 20, 1).as_mut_ptr();
        let middle = block.wrapping_add(1 << 19);
        assert!(is_resident(middle));
        unsafe { allocator.resize(block, 2 << 20) };
        assert!(!is_resident(middle));
    }

    proptest! {
        #![proptest_config(metergate_test_support::seeded(64))]

        #[test]
        fn each_block_keeps_what_it_holds(
            steps in prop::collection::vec((0..7, 0..20u32, any::<u16>()), 1..80)
        ) {
            let (mut allocator, mut live) = (Allocator::new(), Vec::<(u8, &mut [u8])>::new());
            for (byte, (kind, bits, number)) in (1..).zip(steps) {
                let number = usize::from(number);
                let size = (1usize << bits) + number % (1usize << bits);
                match kind {
                    0 => allocator.trim(),
                    1 if !live.is_empty() => {
                        let (_, block) = live.swap_remove(number % live.len());
                        unsafe { allocator.free(block.as_mut_ptr()) };
                    }
                    2 if !live.is_empty() => {
                        let (byte, block) = live.swap_remove(number % live.len());
                        let kept = block.len().min(size);
                        let block = unsafe { allocator.resize(block.as_mut_ptr(), size) };
                        live.push((byte, unsafe { std::slice::from_raw_parts_mut(block, kept) }));
                    }
                    3 => {
                        let block = unsafe { allocator.allocate_aligned(1usize << bits, size) };
                        prop_assert!(block.addr().is_multiple_of(1usize << bits));
                        let held = unsafe { allocator.size_of(block) };
                        prop_assert!(held >= size);
                        unsafe { allocator.free(block) };
                    }
                    _ => live.push((byte, filled(&mut allocator, size, byte))),
                }
            }
            for (byte, block) in live {
                prop_assert!(block == vec![byte; block.len()]);
            }
            unsafe { allocator.0.destroy() };
        }
    }
}
