//! Has a growing file written to disk as it grows, so that the flush at the end finds little left to do.

use std::{fs::File, num::NonZero, os::fd::AsRawFd};

use rustix::fs::Advice;

const INTERVAL: u64 = 2 << 20;
/// Of an [`WriteBehind::uncached`] file, so much stays in the page cache, at its start.
const CACHED: u64 = 64 << 20;

/// How far the write-back of one file has been started.
#[derive(Clone, Copy, Default)]
pub struct WriteBehind {
    started: u64,
    is_uncached: bool,
}

impl WriteBehind {
    /// A large file gives its pages back once they are on disk. They are then used again for its
    /// next part, and push nothing else out of the cache. Use it only for a file that will be
    /// flushed, since a part whose write has failed reads back as zeros.
    pub fn uncached() -> Self {
        Self { started: 0, is_uncached: true }
    }

    /// Hears how long the file is now. It only gives the kernel hints: a later flush reports errors.
    pub fn follow(&mut self, file: &File, length: u64) {
        let from = self.started.min(length);
        self.started = from;
        if length - from < INTERVAL {
            return;
        }
        // The last page is still being filled, and writing it twice would stall on the first.
        self.started = length & !0xffff;
        let (offset, count) = (from as i64, (self.started - from) as i64);
        // SAFETY: the call takes no pointers, and the descriptor is open.
        unsafe {
            libc::sync_file_range(file.as_raw_fd(), offset, count, libc::SYNC_FILE_RANGE_WRITE)
        };
        if self.is_uncached && from > CACHED {
            // The kernel keeps the pages that have not reached the disk yet.
            let _ =
                rustix::fs::fadvise(file, CACHED, NonZero::new(from - CACHED), Advice::DontNeed);
        }
    }
}
