//! Zip, read from its central directory. Each entry can be decoded on its own, on any thread.

mod bits;
mod crypto;
mod data;
mod directory;
mod end;
mod implode;
mod shrink;

use std::sync::Arc;

use crypto::Keyring;
use data::Data;
use directory::Record;
use end::End;

use super::{
    Options, Visitor,
    fields::bytes_at,
    format::{LONGEST_STUB, SNIFF, not_the_format},
};
use crate::{
    entry::{Body, Source},
    fault::{Fault, Result},
};

pub const LOCAL: &[u8] = b"PK\x03\x04";
/// Of a local header, without its name and extra fields.
const LOCAL_SIZE: usize = 30;

pub fn begins(start: &[u8]) -> bool {
    // The last two mark the first volume of a set, and a set that needed only one.
    [LOCAL, end::MAGIC, end::MAGIC_64, b"PK\x07\x08", b"PK00"].iter().any(|m| start.starts_with(m))
}

/// Whether a file that begins with something else ends in a zip.
pub fn is_in(source: &Source) -> Result<bool> {
    Ok(End::find(source)?.is_some())
}

pub fn read(source: &Source, options: &Options<'_>, visitor: &mut dyn Visitor) -> Result<()> {
    let Some(end) = End::find(source)? else { return Err(without_end(source)?) };
    let (members, mut records) = directory::read(source, &end, options)?;
    fence(&mut records, end.directory.start, source.len())?;
    visitor.list(&members)?;
    let mut keyring = None;
    for (member, record) in members.into_iter().zip(records) {
        if !visitor.wants(&member)? {
            continue;
        }
        if record.is_encrypted() && keyring.is_none() {
            keyring = Some(Arc::new(Keyring::new((options.passwords)()?, options.names)));
        }
        let keyring = keyring.clone().filter(|_| record.is_encrypted());
        visitor.take(Body::Coded(Arc::new(Data { source: source.clone(), record, keyring })))?;
    }
    Ok(())
}

/// The first members of a zip, as a writer needs them to go on behind them.
pub struct Start {
    /// How many bytes of the file hold those members.
    pub data_length: u64,
    /// Their records in the central directory.
    pub directory: Vec<u8>,
}

/// Gives `None` unless the first `count` members lie in front of everything else, at the offsets
/// that their records state.
pub fn start(source: &Source, options: &Options<'_>, count: usize) -> Result<Option<Start>> {
    let Some(end) = End::find(source)?.filter(|end| end.disks == [0]) else { return Ok(None) };
    let (_, records) = directory::read(source, &end, options)?;
    let Some((kept, dropped)) = records.split_at_checked(count) else { return Ok(None) };
    let data_length =
        dropped.iter().map(|record| record.room.start).fold(end.directory.start, u64::min);
    if kept.iter().any(|record| record.room.start >= data_length) {
        return Ok(None);
    }
    let size = kept.iter().map(|record| record.length as usize).sum();
    Ok(Some(Start { data_length, directory: bytes_at(source, end.directory.start, size)? }))
}

fn without_end(source: &Source) -> Result<Fault> {
    let start = bytes_at(source, 0, LONGEST_STUB)?;
    let is_zip = begins(&start)
        || start.len() < LOCAL.len() && LOCAL.starts_with(&start[..start.len().min(2)])
        || memchr::memmem::find(&start, LOCAL).is_some();
    Ok(match is_zip {
        true => Fault::truncated("the zip has no directory, so it is cut off or lacks a volume"),
        false => not_the_format(&start[..start.len().min(SNIFF)], LOCAL, "zip"),
    })
}

/// Gives each entry the room up to whatever comes next. Entries that share bytes are how a small
/// zip is made to unpack to petabytes.
fn fence(records: &mut [Record], directory: u64, length: u64) -> Result<()> {
    let mut by_place: Vec<&mut Record> = records.iter_mut().collect();
    by_place.sort_by_key(|record| record.room.start);
    let mut next = length;
    for record in by_place.into_iter().rev() {
        let start = record.room.start;
        record.room.end = if start <= directory { next.min(directory) } else { next };
        if start.saturating_add(record.packed).saturating_add(LOCAL_SIZE as u64) > record.room.end {
            return Err(overlap());
        }
        next = start;
    }
    Ok(())
}

fn overlap() -> Fault {
    Fault::damaged("entries of the zip overlap, or lie outside it")
}
