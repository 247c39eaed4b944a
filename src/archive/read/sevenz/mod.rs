//! 7z: a header that lists files and blocks, where each block holds the data of some files in a row.
//!
//! The header is parsed here because `sevenz-rust2` keeps its coders closed, and they lack Deflate64.

mod aes;
mod coders;
mod header;
mod lzma2;
mod streams;

use std::io::Read;

use coders::Unpacker;
use header::Header;
use streams::{Block, Streams};

use super::{
    Member, Options, Visitor,
    fields::{Fields, bytes_at},
    format::{LONGEST_STUB, expect_magic},
    lend::lend,
    spans_all_volumes,
    stream::{Checked, Plain, drain},
    unsupported,
};
use crate::{
    entry::{Body, Source},
    fault::{Fault, Result},
};

pub const MAGIC: &[u8] = b"7z\xbc\xaf\x27\x1c";
const START_SIZE: usize = 32;

/// Where an archive begins in a self-extracting program, which also holds the bare magic number.
pub fn find(stub: &[u8]) -> Option<usize> {
    memchr::memmem::find_iter(stub, MAGIC).find(|at| start_header(&stub[*at..]).is_ok())
}

pub fn read(source: &Source, options: &Options<'_>, visitor: &mut dyn Visitor) -> Result<()> {
    let (data, header) = locate(source)?;
    let mut unpacker = Unpacker::new(data, options.passwords);
    let Header { blocks, members, has_data } = decode_header(header, &mut unpacker)?;
    visitor.list(&members)?;
    let mut places =
        blocks.iter().flat_map(|block| (0..block.files.len()).map(move |at| (block, at)));
    let mut reader: Option<BlockReader<'_>> = None;
    for (member, has_data) in members.iter().zip(has_data) {
        let place = if has_data { places.next() } else { None };
        if let Some((_, 0)) = place {
            reader.take().map_or(Ok(()), BlockReader::finish)?;
        }
        match (visitor.wants(member)?, place, &mut reader) {
            (false, _, _) => {}
            (true, None, _) => visitor.take(Body::empty())?,
            (true, Some((_, index)), Some(reader)) => reader.lend(index, member, visitor)?,
            (true, Some((block, index)), None) => {
                let plain = unpacker.open(block).map_err(|fault| fault.about(&member.name))?;
                reader
                    .insert(BlockReader { block, plain, next: 0 })
                    .lend(index, member, visitor)?;
            }
        }
    }
    reader.map_or(Ok(()), BlockReader::finish)
}

/// Gives the offset, size and checksum of the header proper.
fn start_header(bytes: &[u8]) -> Result<(u64, u64, u32)> {
    let Some(start) = bytes.get(MAGIC.len()..START_SIZE) else {
        return Err(Fault::truncated("the file ends inside its first header"));
    };
    let mut fields = Fields(start);
    let (major, crc) = (fields.u8()?, fields.skip(1)?.u32()?);
    if fields.0.iter().all(|byte| *byte == 0) && crc == 0 {
        return Err(Fault::truncated("the 7z has not been finished by the program that writes it"));
    }
    if crc32fast::hash(fields.0) != crc {
        return Err(bad_header());
    }
    if major != 0 {
        return Err(unsupported(format_args!("version {major} of the 7z format")));
    }
    Ok((fields.u64()?, fields.u64()?, fields.u32()?))
}

fn bad_header() -> Fault {
    Fault::damaged("the header of the 7z does not match its checksum")
}

/// Gives what the offsets of blocks count from, and the header's bytes.
fn locate(source: &Source) -> Result<(Source, Vec<u8>)> {
    let mut start = bytes_at(source, 0, START_SIZE)?;
    let mut at = 0;
    if !start.starts_with(MAGIC) {
        at = find(&bytes_at(source, 0, LONGEST_STUB)?).unwrap_or(0) as u64;
        start = bytes_at(source, at, START_SIZE)?;
    }
    expect_magic(&start, MAGIC, "7z")?;
    let (offset, size, crc) = start_header(&start)?;
    let cut =
        || Fault::truncated("the 7z ends before its header, so it is cut off or lacks a volume");
    let data = offset.checked_add(size).and_then(|end| source.slice(at + START_SIZE as u64, end));
    let data = data.ok_or_else(cut)?;
    spans_all_volumes(source, at..at + START_SIZE as u64 + data.len())?;
    source.meter().within_decoder_memory(size)?;
    let header = bytes_at(&data, offset, size as usize)?;
    if crc32fast::hash(&header) == crc { Ok((data, header)) } else { Err(bad_header()) }
}

/// The header is usually compressed, in a block that a smaller header describes.
fn decode_header(mut bytes: Vec<u8>, unpacker: &mut Unpacker<'_>) -> Result<Header> {
    const ENCODED: u8 = 0x17;
    let meter = unpacker.meter();
    let Some((&ENCODED, rest)) = bytes.split_first() else { return Header::parse(&bytes, &meter) };
    let Streams(blocks) = Streams::parse(&mut Fields(rest), &meter)?;
    let [block] = &blocks[..] else { return Err(streams::bad()) };
    let [declared] = block.files[..] else { return Err(streams::bad()) };
    meter.within_decoder_memory(declared.size)?;
    bytes.clear();
    let plain = Checked::new(unpacker.open(block)?, declared);
    plain.rewording(block.rewording()).read_to_end(&mut bytes)?;
    Header::parse(&bytes, &meter).map_err(block.rewording())
}

/// A block is decoded only if one of its files is wanted, and then all of it.
struct BlockReader<'a> {
    block: &'a Block,
    plain: Plain,
    /// The file that `plain` stands at.
    next: usize,
}

impl BlockReader<'_> {
    fn lend(&mut self, index: usize, member: &Member, visitor: &mut dyn Visitor) -> Result<()> {
        self.pass(index)?;
        let Some(mut file) = self.file() else { return Ok(()) };
        lend(&mut file, member, visitor)
    }

    fn file(&mut self) -> Option<Checked<&mut Plain>> {
        let file = Checked::new(&mut self.plain, *self.block.files.get(self.next)?);
        self.next += 1;
        let file = if self.next == self.block.files.len() { file.with_its_end() } else { file };
        Some(file.rewording(self.block.rewording()))
    }

    /// Verifies the files before `index`.
    fn pass(&mut self, index: usize) -> Result<()> {
        while self.next < index
            && let Some(mut file) = self.file()
        {
            drain(&mut file)?;
        }
        Ok(())
    }

    fn finish(mut self) -> Result<()> {
        self.pass(self.block.files.len())
    }
}
