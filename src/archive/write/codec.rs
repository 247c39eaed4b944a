//! Compresses one piece of a stream, with no knowledge of the others, on any thread.

use std::{
    cell::RefCell,
    io::{self, Write},
};

use crc32fast::Hasher;
use libdeflater::{CompressionLvl, Compressor};

use super::{bzip2::Bzip2, lzma};
use crate::{archive::inflate, fault::Result, meter::Meter, pool};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Method {
    Store,
    Deflate,
    Bzip2,
    Lzma2,
    Lzip,
    Zstd,
}

#[derive(Clone, Copy)]
pub struct Codec {
    pub method: Method,
    pub level: u32,
}

/// Pieces can be laid end to end. Deflate pieces form one stream, which the last one ends; LZMA2
/// pieces form one once [`lzma::LZMA2_END`] follows; bzip2 and lzip pieces are whole streams. Zstandard
/// pieces are not compressed yet.
pub struct Piece {
    pub bytes: Vec<u8>,
    /// Of the data before compression, as is `crc`.
    pub size: u64,
    pub crc: Hasher,
    pub last: bool,
}

impl Codec {
    /// Large enough beside the method's window that starting afresh costs little.
    pub fn piece_size(self) -> usize {
        match self.method {
            Method::Store | Method::Deflate | Method::Zstd => 1 << 20,
            Method::Bzip2 => Bzip2::piece_size(self.level),
            Method::Lzma2 | Method::Lzip => {
                (2 << lzma::dictionary_log(self.level, u64::MAX)).max(1 << 20)
            }
        }
    }

    /// The bytes to have in flight: enough for every core, unless there are very many.
    pub fn budget(self) -> usize {
        match self.method {
            Method::Store | Method::Deflate => ((2 * pool::cores()) << 20).min(16 << 20),
            _ => (self.piece_size() * (pool::cores() + 1)).min(256 << 20),
        }
    }

    /// How xz and 7z state the dictionary that LZMA2 pieces of up to `size` bytes need.
    pub fn lzma2_property(self, size: u64) -> u8 {
        (lzma::dictionary_log(self.level, size) as u8 - 12) * 2
    }

    pub fn compress(self, raw: Vec<u8>, last: bool, meter: &Meter) -> Result<Piece> {
        meter.check()?;
        let mut crc = Hasher::new();
        crc.update(&raw);
        let size = raw.len() as u64;
        let bytes = match self.method {
            Method::Store | Method::Zstd => raw,
            Method::Deflate => deflate(&raw, self.level, last)?,
            Method::Bzip2 => {
                let level = bzip2::Compression::new(self.level);
                feed(bzip2::write::BzEncoder::new(Vec::new(), level), &raw, meter)?.finish()?
            }
            Method::Lzma2 => lzma::lzma2(&raw, self.level, meter)?,
            Method::Lzip => lzma::lzip(&raw, crc.clone().finalize(), self.level, meter)?,
        };
        Ok(Piece { bytes, size, crc, last })
    }
}

/// A piece can take a slow method many seconds, and a stop must not wait for it.
pub(super) fn feed<W: Write>(mut encoder: W, raw: &[u8], meter: &Meter) -> Result<W> {
    for part in raw.chunks(128 << 10) {
        meter.check()?;
        encoder.write_all(part)?;
    }
    Ok(encoder)
}

fn deflate(raw: &[u8], level: u32, last: bool) -> Result<Vec<u8>> {
    thread_local! {
        /// Setting one up takes longer than compressing a small file.
        static COMPRESSOR: RefCell<Option<(u32, Compressor)>> = const { RefCell::new(None) };
    }
    let mut bytes = COMPRESSOR.with_borrow_mut(|kept| {
        kept.take_if(|(its_level, _)| *its_level != level);
        let (_, compressor) = kept.get_or_insert_with(|| {
            (level, Compressor::new(CompressionLvl::new(level as i32).unwrap_or_default()))
        });
        let mut bytes = vec![0; compressor.deflate_compress_bound(raw.len())];
        let length = compressor.deflate_compress(raw, &mut bytes).map_err(io::Error::other)?;
        bytes.truncate(length);
        io::Result::Ok(bytes)
    })?;
    if !last {
        inflate::leave_open(&mut bytes)?;
    }
    Ok(bytes)
}
