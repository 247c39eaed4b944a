//! Compressed streams: one or more members, then perhaps bytes that start no new one.

use std::{
    io::{self, BufRead, Read},
    sync::Arc,
};

use jiff::Timestamp;
use liblzma::stream::{Stream, TELL_UNSUPPORTED_CHECK};
use zstd::zstd_safe::{FrameHeaderStatus, get_frame_header};

use super::{
    codec::{Liblzma, liblzma_fault},
    fields::{Fields, bytes_at},
    format::expect_magic,
    gzip::Gzip,
    stray_volume,
    stream::{Buffered, Plain, Reader, Witness},
    time,
};
use crate::{
    entry::Source,
    fault::{Fault, Result},
    meter::Meter,
};

/// A smaller file is not worth a thread.
const LARGE: u64 = 256 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Compression {
    Gz,
    Bz2,
    Xz,
    Zst,
    Lz,
    Lzma,
}

impl Compression {
    pub(super) const ALL: [Self; 6] =
        [Self::Gz, Self::Bz2, Self::Xz, Self::Zst, Self::Lz, Self::Lzma];

    pub(super) fn name(self) -> &'static str {
        ["gz", "bz2", "xz", "zst", "lz", "lzma"][self as usize]
    }

    /// The magic number to hold `bytes` against. An lzma stream has none.
    pub(super) fn magic(self, bytes: &[u8]) -> &'static [u8] {
        /// The frames that a Zstandard decoder passes over, which `pzstd` writes first.
        static SKIPPABLE: [[u8; 4]; 16] = {
            let mut all = [[0x50, 0x2a, 0x4d, 0x18]; 16];
            let mut index = 0;
            while index < 16 {
                all[index][0] += index as u8;
                index += 1;
            }
            all
        };
        match (self, bytes) {
            (Self::Gz, _) => b"\x1f\x8b\x08",
            (Self::Bz2, _) => b"BZh",
            (Self::Xz, _) => b"\xfd7zXZ\0",
            (Self::Zst, [first @ 0x50..=0x5f] | [first @ 0x50..=0x5f, 0x2a, ..])
            | (Self::Zst, [first, 0x2a, 0x4d, ..] | [first, _, 0x4d, 0x18, ..]) => {
                &SKIPPABLE[usize::from(first & 15)]
            }
            (Self::Zst, _) => b"\x28\xb5\x2f\xfd",
            (Self::Lz, _) => b"LZIP",
            (Self::Lzma, _) => b"",
        }
    }

    /// The plain bytes of a whole file. After an error, every read gives that error again.
    pub(super) fn open(self, source: &Source) -> Result<Plain> {
        let witness = Witness::default();
        let mut input = Buffered::packed(Box::new(witness.watch(source)), source.len());
        let start = input.peek()?;
        expect_magic(start, self.magic(start), self.name())?;
        let is_set = source.volume_set().is_some();
        let decoder = self.members(input, source.meter(), is_set)?;
        Ok(match source.len() {
            size @ ..LARGE => witness.output(decoder, size * 16, source.meter()),
            _ => witness.output_ahead(decoder, source.meter())?,
        })
    }

    pub(super) fn decoder(self, input: Buffered, meter: &Arc<Meter>) -> Result<Reader> {
        self.members(input, meter, false)
    }

    fn members(self, input: Buffered, meter: &Arc<Meter>, is_set: bool) -> Result<Reader> {
        let member = Some(self.member(input, meter)?);
        Ok(Box::new(Members { compression: self, member, meter: Arc::clone(meter), is_set }))
    }

    /// Of the file inside, where the header has it.
    pub(super) fn mtime(self, source: &Source) -> Result<Option<Timestamp>> {
        if self != Self::Gz {
            return Ok(None);
        }
        let seconds = Fields(&bytes_at(source, 4, 4)?).u32()?;
        Ok(time::unix(seconds).filter(|_| seconds != 0))
    }

    fn member(self, mut input: Buffered, meter: &Meter) -> Result<Decoder> {
        let memory = meter.limits.max_decoder_memory.0;
        let stream = match self {
            Self::Gz => return Ok(Decoder::Gz(Gzip::new(input)?)),
            Self::Bz2 => return Ok(Decoder::Bz2(bzip2::bufread::BzDecoder::new(input))),
            Self::Zst => {
                meter.within_decoder_memory(zstd_window(input.peek()?))?;
                let mut decoder = zstd::Decoder::with_buffer(input)?.single_frame();
                decoder.window_log_max(if usize::BITS < 64 { 30 } else { 31 })?;
                return Ok(Decoder::Zst(decoder));
            }
            Self::Xz => Stream::new_stream_decoder(memory, TELL_UNSUPPORTED_CHECK),
            Self::Lz => Stream::new_lzip_decoder(memory, 0),
            Self::Lzma => Stream::new_lzma_decoder(memory),
        };
        Ok(Decoder::Lzma(Liblzma::new(stream.map_err(liblzma_fault)?, input)))
    }

    /// Passes over zero padding, and tells whether another member follows.
    fn goes_on(self, input: &mut Buffered) -> Result<bool> {
        loop {
            let rest = input.peek()?;
            let magic = self.magic(rest);
            if rest.is_empty() || magic.is_empty() {
                return Ok(false);
            }
            // One wrong byte is a damaged member, which must not pass for trailing bytes.
            match magic.iter().zip(rest).filter(|(a, b)| a != b).count() {
                0 if rest.len() < magic.len() => {
                    return Err(Fault::truncated("the file ends inside a header"));
                }
                0 => return Ok(true),
                1 if rest.len() >= magic.len() => {
                    return Err(Fault::damaged("a compressed member has a bad header"));
                }
                _ => {}
            }
            // The last zero may be such a wrong byte, so it gets a look of its own.
            match rest.iter().take_while(|byte| **byte == 0).count() {
                0 => return Ok(false),
                zeros => input.consume((zeros - 1).max(1)),
            }
        }
    }
}

/// 0 for a header that the decoder will refuse anyway.
fn zstd_window(frame: &[u8]) -> u64 {
    match get_frame_header(frame) {
        Ok(FrameHeaderStatus::Complete(header)) => header.windowSize,
        _ => 0,
    }
}

/// Reads one member and not a byte more.
enum Decoder {
    Gz(Gzip),
    Bz2(bzip2::bufread::BzDecoder<Buffered>),
    Zst(zstd::Decoder<'static, Buffered>),
    Lzma(Liblzma<Buffered>),
}

impl Decoder {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Gz(decoder) => decoder.read(buffer),
            Self::Bz2(decoder) => decoder.read(buffer).map_err(|error| {
                match error.get_ref().is_some_and(|inner| inner.is::<bzip2::Error>()) {
                    true => Fault::damaged("the bzip2 data is bad or fails its checksum").into(),
                    false => error,
                }
            }),
            Self::Zst(decoder) => decoder.read(buffer),
            Self::Lzma(decoder) => decoder.read(buffer),
        }
    }

    /// The decoder of the next member, if there is one.
    fn next(self, members: &Members) -> Result<Option<Self>> {
        let mut input = match self {
            Self::Gz(mut decoder) => {
                let goes_on = members.go_on(decoder.input())?;
                return goes_on.then(|| decoder.restart().map(|()| Self::Gz(decoder))).transpose();
            }
            Self::Bz2(decoder) => decoder.into_inner(),
            Self::Zst(decoder) => decoder.finish(),
            Self::Lzma(decoder) => decoder.into_input(),
        };
        members
            .go_on(&mut input)?
            .then(|| members.compression.member(input, &members.meter))
            .transpose()
    }
}

struct Members {
    compression: Compression,
    member: Option<Decoder>,
    meter: Arc<Meter>,
    /// Whether the input is several numbered parts.
    is_set: bool,
}

impl Members {
    /// Trailing bytes in a set may be a part that does not belong, which would be deleted unread.
    fn go_on(&self, input: &mut Buffered) -> Result<bool> {
        let goes_on = self.compression.goes_on(input)?;
        match !goes_on && self.is_set && !input.peek()?.is_empty() {
            true => Err(stray_volume()),
            false => Ok(goes_on),
        }
    }
}

impl Read for Members {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = self.member.as_mut().filter(|_| !buffer.is_empty()) {
            let count = member.read(buffer)?;
            if count > 0 {
                return Ok(count);
            }
            if let Some(ended) = self.member.take() {
                self.member = ended.next(self)?;
            }
        }
        Ok(0)
    }
}
