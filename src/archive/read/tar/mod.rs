//! Tar in its v7, ustar, GNU and pax forms, read front to back.

mod header;
mod sparse;

use std::{
    io::{BufRead, Read},
    sync::Arc,
};

use header::{Extension, Header};
use sparse::Sparse;

use super::{
    Member, MemberKind, Names, Visitor,
    format::not_the_format,
    stream::{Checked, Declared, Metered, drain},
    unsupported,
};
use crate::{
    entry::Body,
    fault::{Code, Fault, Result},
    meter::Meter,
    setting::Size,
};

pub const BLOCK: usize = 512;
/// Most writers fill the archive up to a multiple of this.
const RECORD: u64 = 20 * BLOCK as u64;
/// For pax records, long names and sparse maps.
const LARGEST_HEADER: u64 = 16 << 20;

type Block = [u8; BLOCK];

/// What lies around the tar, which decides what it takes to believe that it is whole.
#[derive(Clone, Copy)]
pub enum End {
    /// A file of this size.
    Plain(u64),
    /// A compressor's own end marker follows.
    Compressed,
}

impl End {
    /// Some writers stop after one block of zeros. Apache Ant does when that fills a record, and a
    /// cut is unlikely to fall there.
    fn allows_one_block(self) -> bool {
        !matches!(self, Self::Plain(size) if !size.is_multiple_of(RECORD))
    }

    /// Zeros beyond the end marker and one record are room that a sender made and never filled.
    fn check_zeros(self, zeros: u64) -> Result<()> {
        /// Besides powers of two, what `tar -b` is given.
        const TAPE_RECORD: u64 = 126 * BLOCK as u64;
        let Self::Plain(size) = self else { return Ok(()) };
        let tape = if size.is_multiple_of(TAPE_RECORD) { TAPE_RECORD } else { 0 };
        let record = RECORD.max(tape).max(1 << size.trailing_zeros().min(20));
        if zeros <= record + 2 * BLOCK as u64 {
            return Ok(());
        }
        let cause =
            format!("the tar ends in {} of zeros, as an unfinished upload does", Size(zeros));
        let remedy = "let the upload finish, or send it compressed if it is whole";
        Err(Fault::new(Code::Truncated, cause, remedy))
    }
}

pub fn is_header(bytes: &[u8]) -> bool {
    bytes.first_chunk().is_some_and(|block| Header(block).is_valid())
}

/// Whether this could be the start of an empty, cut or damaged tar, rather than of some other file.
pub fn could_begin(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| *byte == 0) || bytes.get(257..262) == Some(b"ustar")
}

/// Gives how many bytes belong to the tar. Whatever follows them is ignored.
pub fn read(
    input: &mut dyn BufRead,
    end: End,
    meter: &Arc<Meter>,
    names: Names,
    visitor: &mut dyn Visitor,
) -> Result<u64> {
    let mut tar = Tar { input, position: 0, length: 0, recent: Default::default(), meter, names };
    let mut block = tar.block()?;
    if !Header(&block).is_valid() && !could_begin(&block) {
        return Err(not_the_format(&block, &[], "tar"));
    }
    let mut extension = None;
    loop {
        if is_zero(&block) && extension.is_none() {
            let Some(next) = tar.behind_end(end)? else { return Ok(tar.length) };
            block = next;
        }
        let header = Header(&block);
        if !header.is_valid() {
            return Err(Fault::damaged("a tar header does not match its checksum"));
        }
        tar.recent[tar.place()] = crc32fast::hash(&block);
        match header.kind() {
            kind @ (b'x' | b'X' | b'L' | b'K') => {
                extension.get_or_insert_with(Extension::default).add(kind, tar.payload(header)?)?;
            }
            // Global pax records, volume labels, renames and access lists.
            b'g' | b'V' | b'N' | b'A' => drop(tar.payload(header)?),
            b'M' => return Err(unsupported("a tar that goes on from another volume")),
            _ => tar.member(header, extension.take().unwrap_or_default(), visitor)?,
        }
        // Some writers leave the end marker out. The compressor's own shows that nothing was cut.
        if matches!(end, End::Compressed) && extension.is_none() && tar.input.fill_buf()?.is_empty()
        {
            return Ok(tar.position);
        }
        block = tar.block()?;
    }
}

struct Tar<'a> {
    input: &'a mut dyn BufRead,
    position: u64,
    /// Where the zeros behind the last end marker stop.
    length: u64,
    /// For each place in a record, the CRC of the last header that began there.
    recent: [u32; RECORD as usize / BLOCK],
    meter: &'a Arc<Meter>,
    names: Names,
}

impl Tar<'_> {
    fn block(&mut self) -> Result<Block> {
        let mut block = [0; BLOCK];
        match self.fill(&mut block)? {
            BLOCK => Ok(block),
            _ => Err(cut()),
        }
    }

    /// The place in its record of the block that was just read.
    fn place(&self) -> usize {
        ((self.position - BLOCK as u64) % RECORD) as usize / BLOCK
    }

    fn fill(&mut self, block: &mut Block) -> Result<usize> {
        let mut filled = 0;
        while filled < BLOCK {
            match self.input.read(&mut block[filled..])? {
                0 => break,
                count => filled += count,
            }
        }
        self.position += filled as u64;
        Ok(filled)
    }

    /// Goes on from one block of zeros. Gives the first header of a tar that was appended with
    /// `cat`, whose files would otherwise be lost without a word.
    fn behind_end(&mut self, end: End) -> Result<Option<Block>> {
        let (mut block, marker) = ([0; BLOCK], self.position - BLOCK as u64);
        let filled = self.fill(&mut block)?;
        self.length = self.position;
        match filled {
            _ if !is_zero(&block) => return Err(Fault::damaged("a tar header is blank")),
            BLOCK => {}
            0 if end.allows_one_block() => return Ok(None),
            _ => return Err(cut()),
        }
        while self.fill(&mut block)? == BLOCK {
            if !is_zero(&block) {
                // The rest of a record may hold old headers from the writer's buffer.
                let is_old =
                    self.place() > 0 && self.recent[self.place()] == crc32fast::hash(&block);
                return Ok((!is_old && is_header(&block)).then_some(block));
            }
            self.length = self.position;
        }
        end.check_zeros(self.position - marker).map(|()| None)
    }

    /// The data of a header that describes the next one.
    fn payload(&mut self, header: Header<'_>) -> Result<Vec<u8>> {
        let size = header.size()?;
        within_header_limit(size)?;
        let mut payload = Vec::new();
        Checked::new(&mut *self.input, Declared { size, crc: None }).read_to_end(&mut payload)?;
        self.padding(size)?;
        Ok(payload)
    }

    /// Follows `size` bytes of data that have been read.
    fn padding(&mut self, size: u64) -> Result<()> {
        let padding = size.wrapping_neg() % BLOCK as u64;
        self.position += size + padding;
        drain(&mut Checked::new(&mut *self.input, Declared { size: padding, crc: None }))
    }

    fn member(
        &mut self,
        header: Header<'_>,
        mut extension: Extension,
        visitor: &mut dyn Visitor,
    ) -> Result<()> {
        let name = extension.take_name().unwrap_or_else(|| header.name());
        let name = self.names.decode(&name)?;
        let link = extension.link.take().unwrap_or_else(|| header.link().to_vec());
        let (kind, has_data) = match header.kind() {
            b'1' => (MemberKind::HardLink(self.names.decode(&link)?), false),
            b'2' => (MemberKind::Symlink, false),
            b'3' | b'4' | b'6' => (MemberKind::Special, false),
            b'5' => (MemberKind::Folder, false),
            b'D' => (MemberKind::Folder, true),
            _ if name.ends_with('/') => (MemberKind::Folder, true),
            _ => (MemberKind::File, true),
        };
        let stored = if has_data { extension.size.map_or_else(|| header.size(), Ok)? } else { 0 };
        if header.kind() == b'S' {
            extension.sparse.read_gnu(header, &mut || self.block())?;
        }
        let member = Member {
            size: Some(extension.sparse.size.unwrap_or(stored)),
            mtime: extension.mtime.or_else(|| header.mtime()),
            ..Member::new(name, kind).with_permissions(header.mode())
        };

        let mut data = Checked::new(&mut *self.input, Declared { size: stored, crc: None });
        let about = |fault: Fault| fault.about(&member.name);
        if visitor.wants(&member)? {
            if member.kind == MemberKind::Symlink {
                visitor.take(Body::Bytes(link))?;
            } else if extension.sparse.size.is_some() {
                let sparse = Sparse::new(&mut data, stored, extension.sparse).map_err(about)?;
                visitor.take(Body::Stream(&mut Metered::new(sparse, self.meter)))?;
            } else {
                visitor.take(Body::Stream(&mut data))?;
            }
        }
        drain(&mut data).map_err(about)?;
        self.padding(stored)
    }
}

fn is_zero(block: &Block) -> bool {
    *block == [0; BLOCK]
}

fn cut() -> Fault {
    Fault::truncated("the tar ends without its end marker")
}

fn within_header_limit(size: u64) -> Result<()> {
    if size > LARGEST_HEADER {
        let cause = format!("a tar header is larger than {}", Size(LARGEST_HEADER));
        let remedy = "ask the sender to pack it without extended attributes and sparse files";
        return Err(Fault::new(Code::Limit, cause, remedy));
    }
    Ok(())
}
