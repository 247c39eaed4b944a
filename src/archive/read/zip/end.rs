//! Finds the record at the end of a zip, and through it the central directory.

use std::ops::Range;

use memchr::memmem;

use super::{LOCAL, LOCAL_SIZE, directory};
use crate::{
    archive::read::{
        fields::{Fields, bytes_at},
        spans_all_volumes, stray_volume, unsupported,
    },
    entry::Source,
    fault::{Blame, Fault, Result},
};

pub const MAGIC: &[u8] = b"PK\x05\x06";
pub const MAGIC_64: &[u8] = b"PK\x06\x06";
const LOCATOR: &[u8] = b"PK\x06\x07";
const SIZE: usize = 22;
const SIZE_64: usize = 56;
const LOCATOR_SIZE: usize = 20;
/// How much of the file's end is searched: first for the usual zip, then past a comment and padding.
const TAILS: [usize; 2] = [256, 1 << 20];
/// A file that is full of look-alikes is not worth a read for each.
const MOST_CANDIDATES: usize = 64;

pub struct End {
    pub directory: Range<u64>,
    pub count: u64,
    /// Whether `count` has only 16 bits, which macOS lets wrap.
    pub count_wraps: bool,
    /// Where in the source the offsets of each disk start from.
    pub disks: Vec<u64>,
}

/// The end record as it is written, or its Zip64 form.
struct Claim {
    at: u64,
    /// Where the archive ends, with its comment.
    stop: u64,
    last_disk: u32,
    directory_disk: u32,
    count: u64,
    size: u64,
    offset: u64,
    is_64: bool,
}

impl End {
    /// The last record that leads to a directory of this file. Comments and stored entries may
    /// hold others.
    pub fn find(source: &Source) -> Result<Option<Self>> {
        let mut complaint = None;
        for length in TAILS {
            let from = source.len().saturating_sub(length as u64);
            let tail = bytes_at(source, from, length)?;
            for at in memmem::rfind_iter(&tail, MAGIC).take(MOST_CANDIDATES) {
                let Some(claim) = Claim::parse(&tail[at..], from + at as u64) else { continue };
                let stop = claim.stop;
                match claim.widen(source).and_then(|claim| claim.locate(source)) {
                    Ok(Some(end)) => return spans_all_volumes(source, 0..stop).map(|()| Some(end)),
                    Ok(None) => {}
                    Err(fault) if matches!(fault.blame(), Blame::Input | Blame::Incomplete) => {
                        _ = complaint.get_or_insert(fault)
                    }
                    Err(fault) => return Err(fault),
                }
            }
        }
        complaint.map_or(Ok(None), Err)
    }
}

impl Claim {
    /// `None` if the record or its comment is cut off.
    fn parse(bytes: &[u8], at: u64) -> Option<Self> {
        let mut fields = Fields(bytes.get(MAGIC.len()..SIZE)?);
        let (last_disk, directory_disk) = (fields.u16().ok()?.into(), fields.u16().ok()?.into());
        let count = fields.skip(2).ok()?.u16().ok()?.into();
        let (size, offset) = (fields.u32().ok()?.into(), fields.u32().ok()?.into());
        let length = bytes.get(..SIZE + usize::from(fields.u16().ok()?))?.len();
        let stop = at + length as u64;
        Some(Self { at, stop, last_disk, directory_disk, count, size, offset, is_64: false })
    }

    /// The Zip64 record, if one comes before.
    fn widen(self, source: &Source) -> Result<Self> {
        let Some(at) = self.at.checked_sub((LOCATOR_SIZE + SIZE_64) as u64) else {
            return Ok(self);
        };
        let locator = bytes_at(source, at + SIZE_64 as u64, LOCATOR_SIZE)?;
        let Some(mut locator) = locator.strip_prefix(LOCATOR).map(Fields) else { return Ok(self) };
        let disk_start = volume_starts(source).get(locator.u32()? as usize).copied().unwrap_or(0);
        // Data in front of the archive makes the offset wrong, and nearly all records have one size.
        for at in [at, locator.u64()?.saturating_add(disk_start)] {
            let record = bytes_at(source, at, SIZE_64)?;
            if let Some(mut fields) = record.strip_prefix(MAGIC_64).map(Fields) {
                let (last_disk, directory_disk) = (fields.skip(12)?.u32()?, fields.u32()?);
                let (count, size, offset) = (fields.skip(8)?.u64()?, fields.u64()?, fields.u64()?);
                return Ok(Self {
                    at,
                    last_disk,
                    directory_disk,
                    count,
                    size,
                    offset,
                    is_64: true,
                    ..self
                });
            }
        }
        Ok(self)
    }

    /// `None` if the record is not this file's own.
    fn locate(&self, source: &Source) -> Result<Option<End>> {
        if self.last_disk > 0 {
            return self.locate_in_set(source);
        }
        let Some(prefix) =
            self.at.checked_sub(self.size).and_then(|at| at.checked_sub(self.offset))
        else {
            return Ok(None);
        };
        // What is left over lies in front of the archive or, rarely, behind its directory.
        if let Some(end) = self.check(source, vec![prefix])? {
            if prefix > 0 && prefix % (1 << 32) == 0 && !self.is_64 {
                return Err(unsupported("a zip above 4 GiB without Zip64 records"));
            }
            if volume_starts(source)[1..].contains(&prefix) {
                return Err(stray_volume());
            }
            return Ok((!lies_in_an_entry(source, prefix)?).then_some(end));
        }
        if self.size == 0 { Ok(None) } else { self.check(source, vec![0]) }
    }

    fn locate_in_set(&self, source: &Source) -> Result<Option<End>> {
        let disks = volume_starts(source);
        let (found, wanted) = (disks.len() as u64, u64::from(self.last_disk) + 1);
        // Four bytes match by chance now and then, but hardly with a disk number that fits.
        if self.directory_disk > self.last_disk || self.last_disk - self.directory_disk > 64 {
            return Ok(None);
        }
        if found < wanted {
            let cause = format!("the zip has {wanted} volumes, and only {found} arrived");
            return Err(Fault::truncated(cause));
        }
        if found > wanted {
            return Err(stray_volume());
        }
        self.check(source, disks)
    }

    fn check(&self, source: &Source, disks: Vec<u64>) -> Result<Option<End>> {
        let disk = if self.last_disk == 0 { 0 } else { self.directory_disk as usize };
        let start = disks.get(disk).map_or(u64::MAX, |at| at.saturating_add(self.offset));
        let directory = start..start.saturating_add(self.size);
        let fits = directory.end <= self.at
            && (self.size == 0 || bytes_at(source, start, 4)? == directory::MAGIC);
        Ok(fits.then_some(End { directory, count: self.count, count_wraps: !self.is_64, disks }))
    }
}

fn volume_starts(source: &Source) -> Vec<u64> {
    source.volumes().map_or(vec![0], |all| all.iter().map(|(_, range)| range.start).collect())
}

/// Whether the zip that starts at `start` is only the content of an entry, in a zip that is cut off.
fn lies_in_an_entry(source: &Source, start: u64) -> Result<bool> {
    /// The header of a block that Deflate stores as it is.
    const STORED_BLOCK: usize = 5;
    if start == 0 {
        return Ok(false);
    }
    if super::begins(&bytes_at(source, 0, 4)?) && start > 4 {
        return Ok(true);
    }
    let reach = start.min((LOCAL_SIZE + STORED_BLOCK + 2 * usize::from(u16::MAX)) as u64);
    let before = bytes_at(source, start - reach, reach as usize)?;
    Ok(memmem::find_iter(&before, LOCAL).any(|at| {
        let mut fields = Fields(&before[at..]);
        let mut rest = || {
            let (name, extra) = (fields.skip(26)?.u16()?, fields.u16()?);
            fields.skip(usize::from(name) + usize::from(extra)).map(|rest| rest.0.len())
        };
        matches!(rest(), Ok(0 | STORED_BLOCK))
    }))
}
