//! The decoded header of a 7z, and its list of files.

use super::streams::{
    Block, END, Streams, bad, bits, defined, entries, expect, has, inline, number, sized,
};
use crate::{
    archive::read::{Member, MemberKind, fields::Fields, time},
    fault::Result,
    meter::Meter,
};

const HEADER: u8 = 0x01;
const PROPERTIES: u8 = 0x02;
const ADDITIONAL_STREAMS: u8 = 0x03;
const MAIN_STREAMS: u8 = 0x04;
const FILES: u8 = 0x05;
const WITHOUT_DATA: u64 = 0x0e;
const EMPTY_FILES: u64 = 0x0f;
const DELETIONS: u64 = 0x10;
const NAMES: u64 = 0x11;
const MTIMES: u64 = 0x14;
const ATTRIBUTES: u64 = 0x15;

#[derive(Default)]
pub struct Header {
    pub blocks: Vec<Block>,
    pub members: Vec<Member>,
    /// For each member, whether it is the next file of the blocks.
    pub has_data: Vec<bool>,
}

/// Each list is empty, or has a value for each file. Those about files without data count only these.
#[derive(Default)]
struct Columns {
    without_data: Vec<bool>,
    empty_files: Vec<bool>,
    deletions: Vec<bool>,
    names: Vec<String>,
    mtimes: Vec<u64>,
    attributes: Vec<u32>,
}

impl Header {
    pub fn parse(bytes: &[u8], meter: &Meter) -> Result<Self> {
        let (mut header, fields) = (Self::default(), &mut Fields(bytes));
        if bytes.is_empty() {
            return Ok(header);
        }
        expect(fields, HEADER)?;
        if has(fields, PROPERTIES) {
            while number(fields)? != 0 {
                sized(fields)?;
            }
        }
        if has(fields, ADDITIONAL_STREAMS) {
            Streams::parse(fields, meter)?;
        }
        if has(fields, MAIN_STREAMS) {
            header.blocks = Streams::parse(fields, meter)?.0;
        }
        let count = if has(fields, FILES) { Some(entries(fields, meter)?) } else { None };
        let columns = count.map(|count| Columns::parse(fields, count)).transpose()?;
        expect(fields, END)?;
        header.list(count.unwrap_or(0), columns.unwrap_or_default())?;
        Ok(header)
    }

    fn list(&mut self, count: usize, columns: Columns) -> Result<()> {
        const HAS_UNIX_MODE: u32 = 0x8000;
        let mut files = self.blocks.iter().flat_map(|block| &block.files);
        let (mut empty_files, mut deletions) =
            (columns.empty_files.iter(), columns.deletions.iter());
        let mut names = columns.names.into_iter();
        for index in 0..count {
            let name = names.next().unwrap_or_default();
            let has_data = columns.without_data.get(index) != Some(&true);
            let (kind, size) = match has_data {
                true => (MemberKind::File, files.next().ok_or_else(bad)?.size),
                false => match (empty_files.next(), deletions.next()) {
                    // An update archive's note that a file is gone.
                    (_, Some(true)) => continue,
                    (Some(true), _) => (MemberKind::File, 0),
                    _ => (MemberKind::Folder, 0),
                },
            };
            let mtime = columns.mtimes.get(index).and_then(|ticks| time::windows(*ticks));
            let attributes = columns.attributes.get(index).filter(|all| *all & HAS_UNIX_MODE != 0);
            let member = Member { size: Some(size), mtime, ..Member::new(name, kind) };
            self.members.push(member.with_mode(attributes.map_or(0, |all| all >> 16)));
            self.has_data.push(has_data);
        }
        files.next().map_or(Ok(()), |_| Err(bad()))
    }
}

impl Columns {
    fn parse(fields: &mut Fields<'_>, count: usize) -> Result<Self> {
        let (mut columns, mut without_data) = (Self::default(), 0);
        let mut seen = Vec::new();
        while let id @ 1.. = number(fields)? {
            let fields = &mut sized(fields)?;
            match id {
                _ if seen.contains(&id) => return Err(bad()),
                WITHOUT_DATA => {
                    columns.without_data = bits(fields, count)?;
                    without_data = columns.without_data.iter().filter(|is| **is).count();
                }
                EMPTY_FILES => columns.empty_files = bits(fields, without_data)?,
                DELETIONS => columns.deletions = bits(fields, without_data)?,
                NAMES => columns.names = names(fields, count)?,
                MTIMES => columns.mtimes = values(fields, count, |fields| fields.u64())?,
                ATTRIBUTES => columns.attributes = values(fields, count, |fields| fields.u32())?,
                _ => continue,
            }
            seen.push(id);
        }
        Ok(columns)
    }
}

fn names(fields: &mut Fields<'_>, count: usize) -> Result<Vec<String>> {
    inline(fields)?;
    let mut units = Vec::new();
    let mut name = |_| {
        units.clear();
        while let unit @ 1.. = fields.u16()? {
            units.push(if unit == u16::from(b'\\') { b'/'.into() } else { unit });
        }
        Ok(String::from_utf16_lossy(&units))
    };
    (0..count).map(&mut name).collect()
}

/// 0 for a file that has none.
fn values<T: Default>(
    fields: &mut Fields<'_>,
    count: usize,
    read: fn(&mut Fields<'_>) -> Result<T>,
) -> Result<Vec<T>> {
    let defined = defined(fields, count)?;
    inline(fields)?;
    defined.into_iter().map(|is| if is { read(fields) } else { Ok(T::default()) }).collect()
}
