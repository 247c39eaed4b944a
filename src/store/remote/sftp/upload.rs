//! Writes a file on the server, under a temporary name.

use std::{
    fs::Metadata,
    ops::Range,
    os::unix::fs::{FileExt, MetadataExt},
    path::Path,
};

use futures_util::future::join4;
use russh_sftp::protocol::{FileAttributes, OpenFlags};

use super::{
    connection::{Connection, is_denied, refusal},
    name,
    window::{WINDOW, cut, next, requests},
};
use crate::{
    fault::{Code, Fault, OnPath, Result},
    meter::Meter,
    store::remote::server::Content,
};

/// OpenSSH takes only 2 MiB for each round trip on one connection, and stops reading while it
/// flushes. So a large file goes in parts of this size, over several connections.
const PART: u64 = 32 << 20;
const OWNER_WRITES: u32 = 0o200;

/// One file on its way to the server.
pub struct Sending<'a> {
    pub temporary: &'a Path,
    /// For messages, since the user knows this name.
    pub target: &'a Path,
    pub content: &'a Content<'a>,
    pub local: Metadata,
    pub meter: &'a Meter,
}

impl Sending<'_> {
    /// Creates the file and sends its first part. Gives the other parts, of which the last must be sent last.
    pub async fn begin(&self, connection: &Connection) -> Result<Vec<Range<u64>>> {
        let handle = self.open(connection, OpenFlags::CREATE | OpenFlags::TRUNCATE).await?;
        let size = self.local.len();
        let is_cut =
            size > PART && connection.is_openssh && can_reopen(connection, &handle).await?;
        let first = if is_cut { PART } else { size };
        self.send_and_close(connection, &handle, 0..first).await?;
        Ok(cut(first..size, PART).collect())
    }

    pub async fn send(&self, connection: &Connection, part: Range<u64>) -> Result<()> {
        let handle = self.open(connection, OpenFlags::empty()).await?;
        self.send_and_close(connection, &handle, part).await
    }

    fn mode(&self) -> FileAttributes {
        FileAttributes { permissions: Some(self.local.mode() & 0o777), ..Default::default() }
    }

    async fn open(&self, connection: &Connection, flags: OpenFlags) -> Result<String> {
        let open =
            connection.sftp.open(name(self.temporary)?, flags | OpenFlags::WRITE, self.mode());
        connection.open(open).await?.map_err(|status| refusal("write", self.target, &status))
    }

    /// The last part also gives the file its mode and time.
    async fn send_and_close(
        &self,
        connection: &Connection,
        handle: &str,
        part: Range<u64>,
    ) -> Result<()> {
        let (sftp, refused) = (&connection.sftp, |status| refusal("write", self.target, &status));
        let is_last = part.end == self.local.len();
        let tail = part.end.saturating_sub(connection.chunk).max(part.start)..part.end;
        self.write(connection, handle, part.start..tail.start).await?;
        if is_last && self.content.has_exact_mode {
            set_mode(connection, handle, self.target, self.mode()).await?;
        }
        let time = u32::try_from(self.local.mtime()).ok();
        let times = FileAttributes { atime: time, mtime: time, ..Default::default() };
        // Many servers set times themselves, and refuse this.
        let set_times = async {
            if is_last {
                connection.ask(sftp.fsetstat(handle, times)).await.map(drop)
            } else {
                Ok(())
            }
        };
        // A server serves the requests about one file in their order, so these share a round trip.
        let (written, timed, flushed, closed) = join4(
            self.write(connection, handle, tail),
            set_times,
            connection.flush(handle),
            connection.close(handle),
        )
        .await;
        written.and(timed)?;
        match flushed? {
            Err(status) if !is_denied(&status) => Err(refused(status)),
            _ => closed?.map(drop).map_err(refused),
        }
    }

    async fn write(&self, connection: &Connection, handle: &str, part: Range<u64>) -> Result<()> {
        let write = async |range: Range<u64>| {
            let mut bytes = vec![0; (range.end - range.start) as usize];
            match self.content.file.read_exact_at(&mut bytes, range.start) {
                Ok(()) => connection.sftp.write(handle, range.start, bytes).await.map(|_| Ok(())),
                Err(error) => Ok(Err(error)),
            }
        };
        // Each write waits in memory until it is sent, and several parts are under way.
        let mut writes = requests(part, connection.chunk, WINDOW / 2, write);
        let refused = |status| refusal("write", self.target, &status);
        while let Some(written) = connection.ask(next(&mut writes)).await?.map_err(refused)? {
            written.on("read", self.content.path)?;
            self.meter.check()?;
        }
        Ok(())
    }
}

/// A drop box may have a umask that takes the right to write away.
async fn can_reopen(connection: &Connection, handle: &str) -> Result<bool> {
    let found = connection.ask(connection.sftp.fstat(handle)).await?.ok();
    Ok(found.and_then(|found| found.attrs.permissions).is_some_and(|mode| mode & OWNER_WRITES != 0))
}

/// A server that refuses is tolerated, unless it leaves the file more open than that.
async fn set_mode(
    connection: &Connection,
    handle: &str,
    target: &Path,
    mode: FileAttributes,
) -> Result<()> {
    let wanted = mode.permissions.unwrap_or_default();
    _ = connection.ask(connection.sftp.fsetstat(handle, mode)).await?;
    let found = connection.ask(connection.sftp.fstat(handle)).await?;
    let Some(found) = found.ok().and_then(|found| found.attrs.permissions) else { return Ok(()) };
    let (target, found) = (target.display(), found & 0o777);
    let cause = format!(
        "the server refuses the mode {wanted:04o} for {target}, and leaves it at {found:04o}"
    );
    if found & !wanted & 0o066 != 0 {
        return Err(Fault::new(Code::Unavailable, cause, "remove `file-mode`"));
    }
    if found != wanted {
        tracing::warn!("{}; publishing all the same", crate::fs::text::printable(&cause));
    }
    Ok(())
}
