//! The system calls that the standard library lacks.

use std::{
    fs::File,
    io,
    ops::Range,
    os::fd::{AsRawFd, IntoRawFd},
};

/// Closes a file and reports the error, which is where network file systems report a failed write.
pub fn close(file: File) -> io::Result<()> {
    // SAFETY: the descriptor is ours alone, and nothing uses it afterwards.
    match unsafe { libc::close(file.into_raw_fd()) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Asks the kernel to begin writing `range` to disk. Only a hint: a later flush reports errors.
pub fn start_write_back(file: &File, range: Range<u64>) {
    let (offset, length) = (range.start as i64, (range.end - range.start) as i64);
    // SAFETY: the call takes no pointers, and the descriptor is open.
    unsafe { libc::sync_file_range(file.as_raw_fd(), offset, length, libc::SYNC_FILE_RANGE_WRITE) };
}
