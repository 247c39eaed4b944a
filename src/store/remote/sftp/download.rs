//! Moves a file's content. Many reads or writes are under way at once, or the distance to the server
//! would set the speed.

use std::{
    io::Write,
    ops::Range,
    os::unix::fs::{FileExt, MetadataExt},
    path::Path,
};

use futures_util::{StreamExt, stream};
use russh_sftp::{
    client::error::Error,
    protocol::{FileAttributes, OpenFlags, StatusCode},
};

use super::{
    connection::{Connection, describe, is_denied, is_missing, refusal},
    name,
};
use crate::{
    fault::{Code, Fault, OnPath, Result},
    fs::Stamp,
    meter::Meter,
    store::remote::server::Content,
};

/// The most bytes, and the most requests, that one transfer has under way.
pub const WINDOW: u64 = 8 << 20;
const MOST_REQUESTS: u64 = 64;

/// Cuts `size` bytes into the ranges of single requests, and says how many to make at once.
fn chunks(size: u64, chunk: u64) -> (impl Iterator<Item = Range<u64>>, usize) {
    let starts = (0..size).step_by(chunk as usize);
    let ranges = starts.map(move |start| start..start.saturating_add(chunk).min(size));
    (ranges, (WINDOW / chunk).min(MOST_REQUESTS) as usize)
}

/// Waits for the next of several requests. Each may take long, as long as answers keep coming.
async fn next<T>(
    answers: &mut (impl StreamExt<Item = Result<T, Error>> + Unpin),
) -> Result<Option<T>, Error> {
    answers.next().await.transpose()
}

pub async fn download(
    connection: &Connection,
    path: &Path,
    stamp: &Stamp,
    out: &mut dyn Write,
    meter: &Meter,
) -> Result<bool> {
    let open = connection.sftp.open(name(path)?, OpenFlags::READ, FileAttributes::default());
    let handle = match connection.open(open).await? {
        Ok(handle) => handle,
        Err(status) if is_missing(&status) => return Ok(false),
        Err(status) => return Err(refusal("read", path, &status)),
    };
    // One byte more is asked for, to see whether the file has grown.
    let (ranges, at_once) = chunks(stamp.size.saturating_add(1), connection.chunk);
    let reads = stream::iter(ranges).map(|range| read(connection, &handle, range));
    let (mut reads, mut size) = (reads.buffered(at_once), 0);
    while let Some(bytes) =
        connection.ask(next(&mut reads)).await?.map_err(|status| refusal("read", path, &status))?
    {
        meter.check()?;
        out.write_all(&bytes)?;
        size += bytes.len() as u64;
        if (bytes.len() as u64) < connection.chunk {
            break;
        }
    }
    drop(reads);
    let now = connection.ask(connection.sftp.fstat(&handle)).await?;
    let is_other = |now: FileAttributes| now.mtime.is_some() && describe(&now).stamp != *stamp;
    let is_same = size == stamp.size && !now.is_ok_and(|now| is_other(now.attrs));
    if is_same {
        out.flush()?;
    }
    _ = connection.close(&handle).await?;
    Ok(is_same)
}

/// Reads all of a range, unless the file ends in it. A server may give less than it was asked for.
async fn read(connection: &Connection, handle: &str, range: Range<u64>) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    loop {
        let start = range.start + bytes.len() as u64;
        if start >= range.end {
            return Ok(bytes);
        }
        match connection.sftp.read(handle, start, (range.end - start) as u32).await {
            Ok(got) if got.data.is_empty() => return Ok(bytes),
            Ok(got) => bytes.extend_from_slice(&got.data),
            Err(Error::Status(status)) if status.status_code == StatusCode::Eof => {
                return Ok(bytes);
            }
            Err(error) => return Err(error),
        }
    }
}

/// Writes a new file at `temporary`. Messages name `target`, which the user knows.
pub async fn upload(
    connection: &Connection,
    temporary: &Path,
    target: &Path,
    content: &Content<'_>,
    meter: &Meter,
) -> Result<()> {
    let refused = |status| refusal("write", target, &status);
    let local = content.file.metadata().on("read", content.path)?;
    let mode = FileAttributes { permissions: Some(local.mode() & 0o777), ..Default::default() };
    let flags = OpenFlags::WRITE | OpenFlags::CREATE | OpenFlags::TRUNCATE;
    let open = connection.sftp.open(name(temporary)?, flags, mode.clone());
    let handle = &connection.open(open).await?.map_err(refused)?;

    let (ranges, at_once) = chunks(local.len(), connection.chunk);
    let write = async |range: Range<u64>| {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        match content.file.read_exact_at(&mut bytes, range.start) {
            Ok(()) => connection.sftp.write(handle, range.start, bytes).await.map(|_| Ok(())),
            Err(error) => Ok(Err(error)),
        }
    };
    let mut writes = stream::iter(ranges).map(write).buffered(at_once);
    while let Some(written) = connection.ask(next(&mut writes)).await?.map_err(refused)? {
        written.on("read", content.path)?;
        meter.check()?;
    }

    if content.has_exact_mode {
        set_mode(connection, handle, target, mode).await?;
    }
    let time = u32::try_from(local.mtime()).ok();
    let times = FileAttributes { atime: time, mtime: time, ..Default::default() };
    // Many servers set times themselves, and refuse this.
    _ = connection.ask(connection.sftp.fsetstat(handle, times)).await?;
    if connection.can_flush {
        match connection.ask(connection.sftp.fsync(handle)).await? {
            Err(status) if !is_denied(&status) => return Err(refused(status)),
            _ => {}
        }
    }
    connection.close(handle).await?.map(drop).map_err(refused)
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
