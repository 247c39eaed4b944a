//! The part of a 7z header that describes blocks: where their packed streams lie, which coders
//! undo them, and how the result is cut into files.

use std::ops::Range;

use super::aes;
use crate::{
    archive::read::{fields::Fields, password_or_damage, stream::Declared, unsupported},
    fault::{Fault, Result},
    meter::Meter,
};

pub const END: u8 = 0x00;
const PACK_INFO: u8 = 0x06;
const UNPACK_INFO: u8 = 0x07;
const SUBSTREAMS: u8 = 0x08;
const SIZES: u8 = 0x09;
const CRCS: u8 = 0x0a;
const BLOCKS: u8 = 0x0b;
const CODER_SIZES: u8 = 0x0c;
const FILE_COUNTS: u8 = 0x0d;
/// 7-Zip writes at most eight: BCJ2, three compressors and four ciphers.
const MOST_CODERS: u64 = 16;

pub struct Streams(pub Vec<Block>);

/// A tree of coders, each with one output.
pub struct Block {
    pub coders: Vec<Coder>,
    /// The coder whose output is the block's.
    pub root: usize,
    pub files: Vec<Declared>,
}

pub struct Coder {
    pub method: u64,
    pub properties: Vec<u8>,
    pub inputs: Vec<Input>,
    pub size: u64,
}

#[derive(Clone)]
pub enum Input {
    Coder(usize),
    Packed(Range<u64>),
}

impl Block {
    pub fn is_encrypted(&self) -> bool {
        self.coders.iter().any(|coder| coder.method == aes::METHOD)
    }

    /// The header has vouched that all the data is there, so data that ends early is damaged.
    pub fn rewording(&self) -> fn(Fault) -> Fault {
        if self.is_encrypted() { password_or_damage } else { Fault::settled }
    }

    fn size(&self) -> u64 {
        self.coders[self.root].size
    }

    fn parse(
        fields: &mut Fields<'_>,
        packed: &mut dyn Iterator<Item = Range<u64>>,
    ) -> Result<Self> {
        let mut coders = Vec::new();
        let mut input_counts = Vec::new();
        for _ in 0..count(fields, MOST_CODERS)? {
            let (coder, inputs) = Coder::parse(fields)?;
            coders.push(coder);
            input_counts.push(inputs);
        }
        // Inputs are numbered through all coders. Each output but one feeds an input, so there
        // is no cycle that can be reached from the one that is left.
        let mut inputs = vec![None; input_counts.iter().sum()];
        let mut unbound: Vec<usize> = (0..coders.len()).collect();
        for _ in 1..coders.len() {
            let (input, coder) = (number(fields)?, number(fields)?);
            let place = unbound.iter().position(|free| *free as u64 == coder).ok_or_else(bad)?;
            bind(&mut inputs, input, Input::Coder(unbound.remove(place)))?;
        }
        let free: Vec<usize> = (0..inputs.len()).filter(|at| inputs[*at].is_none()).collect();
        for _ in &free {
            let input = if let [only] = free[..] { only as u64 } else { number(fields)? };
            bind(&mut inputs, input, Input::Packed(packed.next().ok_or_else(bad)?))?;
        }
        let mut inputs = inputs.into_iter().flatten();
        for (coder, count) in coders.iter_mut().zip(input_counts) {
            coder.inputs = inputs.by_ref().take(count).collect();
        }
        Ok(Self { coders, root: *unbound.first().ok_or_else(bad)?, files: Vec::new() })
    }
}

fn bind(inputs: &mut [Option<Input>], index: u64, input: Input) -> Result<()> {
    let slot = usize::try_from(index).ok().and_then(|index| inputs.get_mut(index));
    *slot.filter(|slot| slot.is_none()).ok_or_else(bad)? = Some(input);
    Ok(())
}

impl Coder {
    /// Also gives the number of its inputs.
    fn parse(fields: &mut Fields<'_>) -> Result<(Self, usize)> {
        let flags = fields.u8()?;
        let id = fields.bytes(usize::from(flags & 15))?;
        let method = id.iter().fold(0, |method, byte| method << 8 | u64::from(*byte));
        let (inputs, outputs) = match flags & 0x10 {
            0 => (1, 1),
            _ => (count(fields, MOST_CODERS)?, number(fields)?),
        };
        if outputs != 1 || flags & 0xc0 != 0 || id.len() > 8 {
            return Err(unsupported("this kind of 7z coder"));
        }
        let properties = if flags & 0x20 == 0 { Vec::new() } else { sized(fields)?.0.to_vec() };
        Ok((Self { method, properties, inputs: Vec::new(), size: 0 }, inputs))
    }
}

impl Streams {
    pub fn parse(fields: &mut Fields<'_>, meter: &Meter) -> Result<Self> {
        let packed =
            if has(fields, PACK_INFO) { packed_streams(fields, meter)? } else { Vec::new() };
        let mut blocks = Vec::new();
        if has(fields, UNPACK_INFO) {
            blocks = self::blocks(fields, packed, meter)?;
        }
        if has(fields, SUBSTREAMS) {
            cut_into_files(fields, &mut blocks, meter)?;
        }
        expect(fields, END)?;
        Ok(Self(blocks))
    }
}

fn packed_streams(fields: &mut Fields<'_>, meter: &Meter) -> Result<Vec<Range<u64>>> {
    let (mut start, count) = (number(fields)?, number(fields)?);
    // BCJ2 has four for each block.
    meter.within_entries(count / 4)?;
    expect(fields, SIZES)?;
    let mut streams = Vec::new();
    for _ in 0..count {
        let end = start.checked_add(number(fields)?).ok_or_else(bad)?;
        streams.push(start..end);
        start = end;
    }
    // Few writers give these, and the checksums of the files cover the same bytes.
    crcs(fields, streams.len())?;
    expect(fields, END)?;
    Ok(streams)
}

/// Each block comes out as one file.
fn blocks(fields: &mut Fields<'_>, packed: Vec<Range<u64>>, meter: &Meter) -> Result<Vec<Block>> {
    expect(fields, BLOCKS)?;
    let count = entries(fields, meter)?;
    inline(fields)?;
    let mut packed = packed.into_iter();
    let mut blocks =
        (0..count).map(|_| Block::parse(fields, &mut packed)).collect::<Result<Vec<_>>>()?;
    expect(fields, CODER_SIZES)?;
    for coder in blocks.iter_mut().flat_map(|block| &mut block.coders) {
        coder.size = number(fields)?;
    }
    for (block, crc) in blocks.iter_mut().zip(crcs(fields, count)?) {
        block.files = vec![Declared { size: block.size(), crc }];
    }
    expect(fields, END)?;
    Ok(blocks)
}

fn cut_into_files(fields: &mut Fields<'_>, blocks: &mut [Block], meter: &Meter) -> Result<()> {
    if has(fields, FILE_COUNTS) {
        let mut total = 0;
        for block in blocks.iter_mut() {
            let count = entries(fields, meter)?;
            total += count as u64;
            meter.within_entries(total)?;
            if count != 1 {
                block.files = vec![Declared { size: 0, crc: None }; count];
            }
        }
    }
    let has_sizes = has(fields, SIZES);
    for block in blocks.iter_mut() {
        let mut left = block.size();
        let Some((last, others)) = block.files.split_last_mut() else { continue };
        for file in others {
            file.size = if has_sizes { number(fields)? } else { return Err(bad()) };
            left = left.checked_sub(file.size).ok_or_else(bad)?;
        }
        last.size = left;
    }
    let files = blocks.iter_mut().flat_map(|block| &mut block.files);
    let unchecked: Vec<_> = files.filter(|file| file.crc.is_none()).collect();
    let crcs = crcs(fields, unchecked.len())?;
    unchecked.into_iter().zip(crcs).for_each(|(file, crc)| file.crc = crc);
    expect(fields, END)
}

fn crcs(fields: &mut Fields<'_>, count: usize) -> Result<Vec<Option<u32>>> {
    if !has(fields, CRCS) {
        return Ok(vec![None; count]);
    }
    let defined = defined(fields, count)?;
    defined.into_iter().map(|is| is.then(|| fields.u32()).transpose()).collect()
}

pub fn bad() -> Fault {
    Fault::damaged("the header of the 7z is not valid")
}

pub fn has(fields: &mut Fields<'_>, id: u8) -> bool {
    fields.0.first() == Some(&id) && fields.skip(1).is_ok()
}

pub fn expect(fields: &mut Fields<'_>, id: u8) -> Result<()> {
    if has(fields, id) { Ok(()) } else { Err(bad()) }
}

/// The format allows for values that are kept in a stream of their own. No writer does that.
pub fn inline(fields: &mut Fields<'_>) -> Result<()> {
    if has(fields, 0) { Ok(()) } else { Err(unsupported("a 7z header with external data")) }
}

/// The leading ones of the first byte tell how many more follow. Its other bits are the highest.
pub fn number(fields: &mut Fields<'_>) -> Result<u64> {
    let first = fields.u8()?;
    let more = first.leading_ones();
    let high = u64::from(first) & 0xff >> more;
    let low = fields.bytes(more as usize)?;
    Ok(low.iter().rev().fold(high, |number, byte| number << 8 | u64::from(*byte)))
}

fn count(fields: &mut Fields<'_>, most: u64) -> Result<usize> {
    Some(number(fields)?).filter(|count| *count <= most).map(|count| count as usize).ok_or_else(bad)
}

/// A count that memory is set aside for.
pub fn entries(fields: &mut Fields<'_>, meter: &Meter) -> Result<usize> {
    let count = count(fields, u32::MAX.into())?;
    meter.within_entries(count as u64)?;
    Ok(count)
}

pub fn sized<'a>(fields: &mut Fields<'a>) -> Result<Fields<'a>> {
    let size = count(fields, u32::MAX.into())?;
    fields.bytes(size).map(Fields)
}

pub fn bits(fields: &mut Fields<'_>, count: usize) -> Result<Vec<bool>> {
    let bytes = fields.bytes(count.div_ceil(8))?;
    Ok((0..count).map(|at| bytes[at / 8] & 0x80 >> (at % 8) != 0).collect())
}

/// Which of `count` items have a value: all, or those of a list of bits.
pub fn defined(fields: &mut Fields<'_>, count: usize) -> Result<Vec<bool>> {
    if fields.u8()? == 0 { bits(fields, count) } else { Ok(vec![true; count]) }
}
