//! Has a growing file written to disk as it grows, so that the flush at the end finds little left to do.

use std::{fs::File, os::fd::AsRawFd};

const INTERVAL: u64 = 2 << 20;

/// How far the write-back of one file has been started.
#[derive(Clone, Copy, Default)]
pub struct WriteBehind(u64);

impl WriteBehind {
    /// Hears how long the file is now. It only gives the kernel a hint: a later flush reports errors.
    pub fn follow(&mut self, file: &File, length: u64) {
        let from = self.0.min(length);
        self.0 = from;
        if length - from >= INTERVAL {
            // The last page is still being filled, and writing it twice would stall on the first.
            self.0 = length & !0xffff;
            let (offset, count) = (from as i64, (self.0 - from) as i64);
            // SAFETY: the call takes no pointers, and the descriptor is open.
            unsafe {
                libc::sync_file_range(file.as_raw_fd(), offset, count, libc::SYNC_FILE_RANGE_WRITE)
            };
        }
    }
}
