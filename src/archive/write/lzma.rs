//! Compresses one piece with `liblzma`: as LZMA2 for xz and 7z, or as a member of an lzip file.

use liblzma::{
    stream::{Error, Filters, LzmaOptions, Stream},
    write::XzEncoder,
};

use super::codec::feed;
use crate::{
    fault::{Code, Fault, Result},
    meter::Meter,
};

pub const LZMA2_END: u8 = 0;
/// The logarithm of the dictionary's size at each level, as in xz(1).
const DICTIONARY_LOGS: [u32; 10] = [18, 20, 21, 22, 22, 23, 23, 24, 25, 26];
const SMALLEST_LOG: u32 = 12;

/// The logarithm of the dictionary's size for a piece. One that is larger than the data would only
/// take time to set up.
pub fn dictionary_log(level: u32, size: u64) -> u32 {
    let most = DICTIONARY_LOGS[level as usize];
    size.clamp(1 << SMALLEST_LOG, 1 << most).next_power_of_two().ilog2()
}

/// Without the [`LZMA2_END`], so that another piece can follow.
pub fn lzma2(raw: &[u8], level: u32, meter: &Meter) -> Result<Vec<u8>> {
    let mut bytes = encode(Filters::new().lzma2(&options(raw, level)?), Vec::new(), raw, meter)?;
    bytes.pop_if(|byte| *byte == LZMA2_END);
    Ok(bytes)
}

pub fn lzip(raw: &[u8], crc: u32, level: u32, meter: &Meter) -> Result<Vec<u8>> {
    const VERSION: u8 = 1;
    let (mut options, size) = (options(raw, level)?, raw.len() as u64);
    if level == 6 {
        // The usual level of lzip searches less than that of xz. These give lzip's size.
        options.nice_len(42).depth(20);
    }
    let header = [b"LZIP".as_slice(), &[VERSION, dictionary_log(level, size) as u8]].concat();
    let mut member = encode(Filters::new().lzma1(&options), header, raw, meter)?;
    member.extend(crc.to_le_bytes());
    member.extend(size.to_le_bytes());
    member.extend((member.len() as u64 + 8).to_le_bytes());
    Ok(member)
}

fn options(raw: &[u8], level: u32) -> Result<LzmaOptions> {
    let mut options = LzmaOptions::new_preset(level).map_err(fault)?;
    options.dict_size(1 << dictionary_log(level, raw.len() as u64));
    Ok(options)
}

/// Adds the compressed data to `out`.
fn encode(filters: &Filters, out: Vec<u8>, raw: &[u8], meter: &Meter) -> Result<Vec<u8>> {
    let stream = Stream::new_raw_encoder(filters).map_err(fault)?;
    Ok(feed(XzEncoder::new_stream(out, stream), raw, meter)?.finish()?)
}

/// A compressor fails only for want of memory, never because of its input.
fn fault(error: Error) -> Fault {
    let cause = format!("cannot compress with LZMA: {error}");
    Fault::new(Code::Unavailable, cause, "give dropwright more memory, or choose a lower `level`")
}
