//! The system calls that the standard library lacks.

mod name_lock;
mod opener;
mod real;
mod stamp;
pub mod text;
pub mod url;
mod write_behind;

use std::{
    fs::File,
    io,
    os::{
        fd::{AsFd, AsRawFd, IntoRawFd},
        unix::fs::MetadataExt,
    },
    path::Path,
    sync::Once,
};

use rustix::{
    fs::{AtFlags, CWD, Mode, OFlags, RenameFlags, StatxAttributes, StatxFlags},
    io::Errno,
};

pub use name_lock::NameLock;
pub use opener::Opener;
pub use real::RealPaths;
pub use stamp::{Stamp, content_hash, hash_of_bytes};
pub use write_behind::WriteBehind;

/// Every hidden file and folder that dropwright makes in users' folders starts with this.
pub const HIDDEN: &str = ".dropwright-";

const PLAIN: OFlags = OFlags::NOFOLLOW.union(OFlags::NONBLOCK).union(OFlags::CLOEXEC);

/// What a file system can be trusted with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum System {
    Local,
    /// Changes behind it raise no events, and `syncfs` does not reach its daemon.
    Fuse,
    /// Other machines write to it unseen.
    Network,
}

/// The answer for several files is the greatest of theirs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Writers {
    None,
    /// The kernel will not tell: a network mount, or neither `CAP_LEASE` nor ownership.
    Unknown,
    Some,
}

impl System {
    pub fn of(path: &Path) -> io::Result<Self> {
        Ok(Self::of_magic(rustix::fs::statfs(path)?.f_type as u32))
    }

    /// The numbers are those of statfs(2).
    fn of_magic(magic: u32) -> Self {
        const NETWORK: [u32; 11] = [
            0x6969,      // NFS
            0x517b,      // SMB
            0xff53_4d42, // CIFS
            0xfe53_4d42, // SMB2
            0x00c3_6400, // Ceph
            0x0102_1997, // 9P
            0x5346_414f, // AFS
            0x0116_1970, // GFS2
            0x7461_636f, // OCFS2
            0x0bd0_0bd0, // Lustre
            0x4750_4653, // GPFS
        ];
        match magic {
            0x6573_5546 => Self::Fuse,
            magic if NETWORK.contains(&magic) => Self::Network,
            _ => Self::Local,
        }
    }
}

/// Turns "it is not there" into `None`.
pub fn optional<T>(result: Result<T, impl Into<io::Error>>) -> io::Result<Option<T>> {
    match result.map_err(Into::into) {
        Ok(value) => Ok(Some(value)),
        Err(e) if matches!(e.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

/// Whether anything has this name, a broken link too.
pub fn exists(path: &Path) -> io::Result<bool> {
    optional(path.symlink_metadata()).map(|found| found.is_some())
}

/// The first `count` components of `path`, spelled as they are there.
pub fn leading(path: &Path, count: usize) -> &Path {
    let above = path.ancestors().nth(path.components().count().saturating_sub(count));
    above.unwrap_or(path).components().as_path()
}

pub fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// Opens for reading. Follows no link in the last name, and does not wait on a pipe or a lease.
pub fn open_plain(path: &Path) -> io::Result<File> {
    Ok(rustix::fs::open(path, PLAIN, Mode::empty())?.into())
}

/// Closes a file and reports the error, which is where network file systems report a failed write.
pub fn close(file: File) -> io::Result<()> {
    // SAFETY: the descriptor is ours alone, and nothing uses it afterwards.
    match unsafe { libc::close(file.into_raw_fd()) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Whether any process has the file open for writing: only then is a read lease refused. Closing
/// the file ends the lease.
pub fn writers(file: File) -> Writers {
    // A writer that comes while the lease is held raises SIGIO, which would kill the process.
    static IGNORE_SIGNAL: Once = Once::new();
    // SAFETY: no handler is installed, and nothing else in this program uses the signal.
    IGNORE_SIGNAL.call_once(|| _ = unsafe { libc::signal(libc::SIGIO, libc::SIG_IGN) });
    // SAFETY: the call takes no pointers, and the descriptor is open.
    if unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_RDLCK) } == 0 {
        return Writers::None;
    }
    let refused = io::Error::last_os_error().kind() == io::ErrorKind::WouldBlock;
    // NFS and CIFS refuse whenever the client holds no delegation.
    match rustix::fs::fstatfs(file).map(|system| System::of_magic(system.f_type as u32)) {
        Ok(System::Local | System::Fuse) if refused => Writers::Some,
        _ => Writers::Unknown,
    }
}

/// Renames to `name` in `folder`, or fails with `EEXIST`.
pub fn rename_new(from: &Path, folder: impl AsFd, name: &Path) -> Result<(), Errno> {
    match rustix::fs::renameat_with(CWD, from, &folder, name, RenameFlags::NOREPLACE) {
        // NFS, FUSE and older ZFS lack the flag. Reservations keep other runs out of the gap.
        Err(Errno::INVAL | Errno::NOSYS) => {
            match rustix::fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW) {
                Ok(_) => Err(Errno::EXIST),
                Err(Errno::NOENT) => rustix::fs::renameat(CWD, from, &folder, name),
                Err(error) => Err(error),
            }
        }
        other => other,
    }
}

/// Bytes that this user may still write.
pub fn free_space(path: &Path) -> io::Result<u64> {
    let space = rustix::fs::statvfs(path)?;
    // Some FUSE file systems report no sizes at all.
    Ok(if space.f_blocks == 0 { u64::MAX } else { space.f_bavail.saturating_mul(space.f_frsize) })
}

pub fn is_mount_point(path: &Path) -> io::Result<bool> {
    let found = rustix::fs::statx(CWD, path, AtFlags::empty(), StatxFlags::empty())?;
    if found.stx_attributes_mask.contains(StatxAttributes::MOUNT_ROOT) {
        return Ok(found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT));
    }
    Ok(path.metadata()?.dev() != parent(path).metadata()?.dev())
}

pub fn hostname() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}
