//! What tells one version of a file from another.

use std::{
    fs::{File, Metadata},
    io,
    os::unix::fs::{FileExt, MetadataExt},
    path::Path,
    time::UNIX_EPOCH,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_128};

use crate::{
    fault::{OnPath, Result},
    meter::Meter,
};

/// Times are in nanoseconds. Equal stamps mean the same content; a `chmod` or a remount changes the
/// stamp and not the content, and then only [`content_hash`] tells.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub size: u64,
    pub mtime: i64,
    pub ctime: i64,
    pub inode: u64,
}

impl Stamp {
    pub fn of(file: &Metadata) -> Self {
        let nanos = |s: i64, ns: i64| s.saturating_mul(1_000_000_000).saturating_add(ns);
        Self {
            size: file.len(),
            mtime: nanos(file.mtime(), file.mtime_nsec()),
            ctime: nanos(file.ctime(), file.ctime_nsec()),
            inode: file.ino(),
        }
    }

    /// Of the regular file at `path`, if there is one.
    pub fn at(path: &Path) -> io::Result<Option<Self>> {
        Ok(super::optional(path.symlink_metadata())?
            .filter(Metadata::is_file)
            .map(|m| Self::of(&m)))
    }

    /// When the file was made, where the file system keeps that. It survives renames and remounts.
    pub fn birth(file: &Metadata) -> Option<i64> {
        i64::try_from(file.created().ok()?.duration_since(UNIX_EPOCH).ok()?.as_nanos()).ok()
    }

    /// One stamp for the volumes of a set, which changes when any of theirs does.
    pub fn and(self, other: Self) -> Self {
        Self {
            size: self.size.saturating_add(other.size),
            mtime: self.mtime.max(other.mtime),
            ctime: self.ctime.max(other.ctime),
            inode: self.inode.wrapping_add(other.inode),
        }
    }

    /// Whether the parts agree that survive a rename, a `chmod` and a remount.
    pub fn looks_like(&self, other: &Self) -> bool {
        (self.size, self.mtime) == (other.size, other.mtime)
    }

    /// When the file came or was last changed. A server has no ctime, and tells only the mtime.
    pub fn changed(&self) -> Timestamp {
        let nanos = if self.ctime == 0 { self.mtime } else { self.ctime };
        Timestamp::from_nanosecond(nanos.into()).unwrap_or_default()
    }

    pub fn modified(&self) -> Timestamp {
        Timestamp::from_nanosecond(self.mtime.into()).unwrap_or_default()
    }
}

/// The 128-bit XXH3 of a file, in hex.
pub fn content_hash(file: &File, path: &Path, size: u64, meter: &Meter) -> Result<String> {
    let mut buffer = vec![0; size.min(128 << 10) as usize];
    let (mut hash, mut offset) = (Xxh3Default::new(), 0);
    while offset < size {
        meter.check()?;
        match file.read_at(&mut buffer, offset).on("read", path)? {
            0 => break,
            got => {
                hash.update(&buffer[..got]);
                offset += got as u64;
            }
        }
    }
    Ok(format!("{:032x}", hash.digest128()))
}

/// As [`content_hash`], of a file that has been read.
pub fn hash_of_bytes(bytes: &[u8]) -> String {
    format!("{:032x}", xxh3_128(bytes))
}
