//! Locks on the names in a folder, which tell the processes of one machine about each other.
//!
//! A lock is a range of bytes of the folder itself, so it needs no file there and ends with its
//! process. A folder can only be opened for reading, which allows shared locks alone. So each process
//! first takes its lock and then asks for any other: of two that race, at least one sees the other.

use std::{fs::File, io, os::fd::AsRawFd, path::Path};

/// A range is as long as its owner's process id, which has at most this many bits. The kernel does
/// not report the owner of a lock that belongs to an open file.
const PID_BITS: u32 = 23;

/// Holds its lock until it is dropped.
#[derive(Debug)]
pub struct NameLock {
    _folder: File,
}

impl NameLock {
    /// Locks the name with this hash. If another process has locked it, gives the id of that one.
    pub fn take(folder: &Path, hash: u64) -> io::Result<Result<Self, u32>> {
        let folder = File::open(folder)?;
        let call = |command: i32, kind: i32| {
            // SAFETY: all zeros is a valid `flock`.
            let mut range: libc::flock = unsafe { std::mem::zeroed() };
            range.l_type = kind as _;
            range.l_start = (hash >> (PID_BITS + 1) << PID_BITS) as _;
            range.l_len = std::process::id() as _;
            // SAFETY: the descriptor is open, and `range` outlives the call.
            match unsafe { libc::fcntl(folder.as_raw_fd(), command, &raw mut range) } {
                -1 => Err(io::Error::last_os_error()),
                _ => Ok(range),
            }
        };
        call(libc::F_OFD_SETLK, libc::F_RDLCK)?;
        let other = call(libc::F_OFD_GETLK, libc::F_WRLCK)?;
        Ok(match i32::from(other.l_type) {
            libc::F_UNLCK => Ok(Self { _folder: folder }),
            _ => Err(other.l_len as u32),
        })
    }
}
