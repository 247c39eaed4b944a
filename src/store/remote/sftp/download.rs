//! Reads a file from the server.

use std::{io::Write, ops::Range, path::Path};

use russh_sftp::{
    client::error::Error,
    protocol::{FileAttributes, OpenFlags, StatusCode},
};

use super::{
    connection::{Connection, describe, is_missing, refusal},
    name,
    window::{WINDOW, next, requests},
};
use crate::{fault::Result, fs::Stamp, meter::Meter};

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
    let (bytes, mut size) = (0..stamp.size.saturating_add(1), 0);
    let mut reads =
        requests(bytes, connection.chunk, WINDOW, |range| read(connection, &handle, range));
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
            Ok(got) if bytes.is_empty() => bytes = got.data,
            Ok(got) => bytes.extend_from_slice(&got.data),
            Err(Error::Status(status)) if status.status_code == StatusCode::Eof => {
                return Ok(bytes);
            }
            Err(error) => return Err(error),
        }
    }
}
