//! The central directory: one record for each entry.

use std::{io::Read, ops::Range};

use jiff::Timestamp;

use super::end::End;
use crate::{
    archive::read::{
        Member, MemberKind, Names, Options, fields::Fields, names::with_slashes, stream::Declared,
        time,
    },
    entry::{Body, Source},
    fault::{Fault, Result},
};

pub const MAGIC: &[u8] = b"PK\x01\x02";
const SIGNATURE: &[u8] = b"PK\x05\x05";
const SIZE: usize = 46;

/// What it takes to decode an entry.
pub struct Record {
    /// From its local header up to whatever follows it.
    pub room: Range<u64>,
    pub packed: u64,
    pub plain: Declared,
    pub flags: u16,
    pub method: u16,
    /// The length of the key in bytes, for WinZip AES.
    pub aes: Option<u8>,
    pub name: NamePrint,
    /// Of the record itself, in the directory.
    pub length: u32,
}

impl Record {
    pub fn is_encrypted(&self) -> bool {
        self.flags & 1 != 0
    }
}

/// Enough of a name to compare its two copies, which is all the protection that a name has.
#[derive(Clone, Copy)]
pub struct NamePrint {
    hash: u32,
    /// The hash of what every code page spells alike, unless the name is UTF-8.
    outline: Option<u32>,
    length: u16,
    is_ascii: bool,
}

impl NamePrint {
    pub fn of(name: &[u8]) -> Self {
        let hash_up_to = |highest: u8| {
            let bytes =
                name.iter().map(|&byte| if byte == b'\\' { b'/' } else { byte.min(highest) });
            bytes.fold(1, |hash: u32, byte| hash.wrapping_mul(257) ^ u32::from(byte))
        };
        Self {
            hash: hash_up_to(u8::MAX),
            outline: str::from_utf8(name).is_err().then(|| hash_up_to(0x80)),
            length: name.len() as u16,
            is_ascii: name.is_ascii(),
        }
    }

    /// Some writers put the two copies in different code pages.
    pub fn agrees_with(self, other: Self) -> bool {
        self.hash == other.hash
            || self.outline.is_some() && self.outline == other.outline
            || self.length != other.length && !self.is_ascii && !other.is_ascii
    }
}

/// Reads to the directory's end, whatever the count says, and then holds the count against it.
pub fn read(
    source: &Source,
    end: &End,
    options: &Options<'_>,
) -> Result<(Vec<Member>, Vec<Record>)> {
    let (meter, size) = (source.meter(), end.directory.end - end.directory.start);
    meter.within_entries(end.count.min(size / SIZE as u64))?;
    meter.within_decoder_memory(size)?;
    let directory = source.slice(end.directory.start, size).ok_or_else(bad)?;
    let mut input = Body::Source(directory).reader()?;
    let (mut listed, mut records, mut bytes) = (Vec::new(), Vec::new(), Vec::new());
    loop {
        bytes.clear();
        input.by_ref().take(SIZE as u64).read_to_end(&mut bytes)?;
        if bytes.is_empty() || bytes.starts_with(SIGNATURE) {
            break;
        }
        let mut lengths = Fields(bytes.strip_prefix(MAGIC).ok_or_else(bad)?);
        let lengths = [lengths.skip(24)?.u16()?, lengths.u16()?, lengths.u16()?];
        let rest = lengths.into_iter().map(u64::from).sum();
        input.by_ref().take(rest).read_to_end(&mut bytes)?;
        let (member, record) = parse(Fields(&bytes), &end.disks, options)?;
        listed.push(member);
        records.push(record);
        meter.within_entries(records.len() as u64)?;
    }
    let count = records.len() as u64;
    let wrapped =
        end.count_wraps && (count % 0x10000 == end.count || count.min(0xffff) == end.count);
    if count != end.count && !wrapped {
        return Err(Fault::damaged(format!("the zip lists {count} entries, not {}", end.count)));
    }
    let mut members = decode_names(listed, options.names)?;
    mark_bare_folders(&mut members);
    Ok((members, records))
}

/// A member whose name is still to be decoded.
struct Listed {
    member: Member,
    name: Vec<u8>,
    /// Whether the zip says that the name is UTF-8.
    is_marked: bool,
}

/// The unmarked names of one zip have one encoding. If one of them is not UTF-8, another that
/// happens to be valid UTF-8 is in the `name-encoding` too.
fn decode_names(listed: Vec<Listed>, names: Names) -> Result<Vec<Member>> {
    let is_in_code_page = names.0.is_some()
        && listed.iter().any(|one| !one.is_marked && str::from_utf8(&one.name).is_err());
    let decode = |Listed { member, name, is_marked }| {
        let name = with_slashes(match is_in_code_page && !is_marked {
            true => names.decode_in_code_page(&name).or_else(|_| names.decode(&name))?,
            false => names.decode(&name)?,
        });
        match (name.ends_with('/'), member.size) {
            (false, _) => Ok(Member { name, ..member }),
            (true, Some(0)) => Ok(Member { name, kind: MemberKind::Folder, ..member }),
            (true, _) => Err(Fault::damaged("a folder of the zip has content").about(name)),
        }
    };
    listed.into_iter().map(decode).collect()
}

/// Some writers list a folder as an empty file, without its `/`. The entries inside it tell.
fn mark_bare_folders(members: &mut [Member]) {
    let is_empty_file = |member: &Member| member.kind == MemberKind::File && member.size == Some(0);
    if !members.iter().any(is_empty_file) {
        return;
    }
    let mut names: Vec<&str> = members.iter().map(|member| &*member.name).collect();
    names.sort_unstable();
    let holds_another = |member: &Member| {
        let folder = format!("{}/", member.name);
        let next = names.get(names.partition_point(|name| *name < &*folder));
        next.is_some_and(|name| name.starts_with(&folder))
    };
    let is_bare_folder = |member: &Member| is_empty_file(member) && holds_another(member);
    let folders: Vec<usize> =
        (0..members.len()).filter(|at| is_bare_folder(&members[*at])).collect();
    for at in folders {
        (members[at].kind, members[at].permissions) = (MemberKind::Folder, None);
    }
}

fn bad() -> Fault {
    Fault::damaged("the directory of the zip holds a bad record")
}

fn parse(mut fields: Fields<'_>, disks: &[u64], options: &Options<'_>) -> Result<(Listed, Record)> {
    const UTF8: u16 = 1 << 11;
    const UNIX_HOSTS: [u8; 2] = [3, 19];
    const DOS_FOLDER: u32 = 0x10;
    let length = fields.0.len() as u32;
    let host = fields.skip(5)?.u8()?;
    let (flags, method, dos_time) = (fields.skip(2)?.u16()?, fields.u16()?, fields.u32()?);
    let (crc, packed, size) = (fields.u32()?, fields.u32()?, fields.u32()?);
    let (name, extra, comment) = (fields.u16()?, fields.u16()?, fields.u16()?);
    let (disk, attributes, offset) = (fields.u16()?, fields.skip(2)?.u32()?, fields.u32()?);
    let (raw_name, extra) = (fields.bytes(name.into())?, Extra(fields.bytes(extra.into())?));
    fields.skip(comment.into())?;

    let mut wide = extra.field(0x0001);
    let mut widen = |narrow: u32| match &mut wide {
        Some(wide) if narrow == u32::MAX => wide.u64(),
        _ => Ok(narrow.into()),
    };
    let (size, packed, offset) = (widen(size)?, widen(packed)?, widen(offset)?);
    let disk = match wide {
        _ if disks.len() == 1 => 0,
        Some(mut wide) if disk == u16::MAX => wide.u32()? as usize,
        _ => disk.into(),
    };
    let start = disks.get(disk).and_then(|start| start.checked_add(offset)).ok_or_else(bad)?;
    let plain = Declared { size, crc: Some(crc) };
    let name = NamePrint::of(raw_name);
    let mut record =
        Record { room: start..start, packed, plain, flags, method, aes: None, name, length };
    extra.apply_aes(&mut record)?;

    let is_folder = attributes & DOS_FOLDER != 0 && size == 0;
    let dos_time = time::dos(dos_time, options.zone);
    let member = Member {
        size: Some(size),
        mtime: extra.mtime(dos_time).or(dos_time),
        ..Member::new(String::new(), if is_folder { MemberKind::Folder } else { MemberKind::File })
    };
    let unicode_name = extra.unicode_name(raw_name);
    let listed = Listed {
        member: member.with_mode(if UNIX_HOSTS.contains(&host) { attributes >> 16 } else { 0 }),
        name: unicode_name.unwrap_or(raw_name).to_vec(),
        is_marked: unicode_name.is_some() || flags & UTF8 != 0,
    };
    Ok((listed, record))
}

/// Fields of a tag, a length and data. Writers pad them in many ways, so a bad one ends the list.
#[derive(Clone, Copy)]
struct Extra<'a>(&'a [u8]);

impl<'a> Extra<'a> {
    fn field(self, wanted: u16) -> Option<Fields<'a>> {
        let mut fields = Fields(self.0);
        while fields.0.len() >= 4 {
            let (tag, length) = (fields.u16().ok()?, fields.u16().ok()?);
            let data = fields.bytes(length.into()).ok()?;
            if tag == wanted {
                return Some(Fields(data));
            }
        }
        None
    }

    /// Info-ZIP's copy of the name, unless a tool that did not know of it has renamed the entry.
    fn unicode_name(self, raw_name: &[u8]) -> Option<&'a [u8]> {
        let mut field = self.field(0x7075)?;
        let is_current = field.u8().ok()? == 1 && field.u32().ok()? == crc32fast::hash(raw_name);
        Some(field.0).filter(|name| is_current && !name.is_empty())
    }

    fn mtime(self, dos_time: Option<Timestamp>) -> Option<Timestamp> {
        // These seconds are signed, but writers also use the top bit for times after 2038. Only
        // then does the time in MS-DOS form agree with that reading.
        let unix = |seconds: u32| {
            let agrees = |dos: Timestamp| dos.as_second().abs_diff(seconds.into()) <= 2 * 86_400;
            match dos_time.is_some_and(agrees) {
                true => time::unix(seconds),
                false => time::unix(seconds.cast_signed()),
            }
        };
        let ntfs = || time::windows(Self(self.field(0x000a)?.0.get(4..)?).field(1)?.u64().ok()?);
        let extended = || {
            let mut field = self.field(0x5455)?;
            (field.u8().ok()? & 1 != 0).then(|| unix(field.u32().ok()?))?
        };
        let old_unix = || unix(self.field(0x5855)?.skip(4).ok()?.u32().ok()?);
        ntfs().or_else(extended).or_else(old_unix)
    }

    fn apply_aes(self, record: &mut Record) -> Result<()> {
        const AES: u16 = 99;
        if record.method != AES {
            return Ok(());
        }
        let mut field = self.field(0x9901).filter(|_| record.is_encrypted()).ok_or_else(bad)?;
        let (version, strength @ 1..=3) = (field.u16()?, field.skip(2)?.u8()?) else {
            return Err(bad());
        };
        (record.aes, record.method) = (Some(8 + 8 * strength), field.u16()?);
        // Version 2 leaves the checksum out, since it gives short files away.
        record.plain.crc.take_if(|_| version != 1);
        Ok(())
    }
}
