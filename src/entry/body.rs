//! The bytes of an entry, in whichever form spares a copy.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    sync::Arc,
};

use super::{Source, Spool};
use crate::fault::Result;

const READ_BUFFER: usize = 128 << 10;

/// Errors from reading a body carry a [`crate::fault::Fault`]; `?` unwraps it.
pub enum Body<'a> {
    /// Lent by a sequential decoder, and gone when `put` returns. It need not be read to its end.
    Stream(&'a mut dyn BufRead),
    Bytes(Vec<u8>),
    /// An input, or a stretch of a file, as it lies on disk.
    Source(Source),
    /// Decoded on demand, on any thread.
    Coded(Arc<dyn Coded>),
    /// A finished file of this run. It is published by a rename.
    Spool(Spool),
}

/// Content that can be decoded more than once, such as a zip entry. Both ways verify its checksum.
pub trait Coded: Send + Sync {
    fn open(&self) -> Result<Box<dyn BufRead + Send>>;

    fn write_to(&self, out: &mut dyn Write) -> Result<u64> {
        pour(&mut self.open()?, out)
    }
}

impl<'a> Body<'a> {
    pub fn empty() -> Self {
        Self::Bytes(Vec::new())
    }

    pub fn reader(self) -> Result<Box<dyn BufRead + 'a>> {
        Ok(match self {
            Self::Stream(stream) => Box::new(stream),
            Self::Bytes(bytes) => Box::new(io::Cursor::new(bytes)),
            Self::Source(source) => {
                let capacity = source.len().min(READ_BUFFER as u64) as usize;
                Box::new(BufReader::with_capacity(capacity, source.reader()))
            }
            Self::Coded(coded) => coded.open()?,
            Self::Spool(spool) => Self::Source(Source::of_spool(spool)?).reader()?,
        })
    }

    /// Writes the whole body, and gives its size. `out` must tag its own errors.
    pub fn write_to(self, out: &mut dyn Write) -> Result<u64> {
        match self {
            Self::Coded(coded) => coded.write_to(out),
            other => pour(&mut other.reader()?, out),
        }
    }

    /// The body in a form that can go to another thread, or the stream that cannot.
    pub fn detach(self) -> Result<Detached, &'a mut dyn BufRead> {
        match self {
            Self::Stream(stream) => Err(stream),
            Self::Bytes(bytes) => Ok(Detached::Bytes(bytes)),
            Self::Source(source) => Ok(Detached::Source(source)),
            Self::Coded(coded) => Ok(Detached::Coded(coded)),
            Self::Spool(spool) => Ok(Detached::Spool(spool)),
        }
    }

    /// The body as a file that can be read at any offset, spooled if it is not one yet.
    pub fn into_source(self, spool: impl FnOnce() -> Result<Spool>) -> Result<Source> {
        match self {
            Self::Source(source) => Ok(source),
            Self::Spool(spool) => Source::of_spool(spool),
            other => {
                let mut spool = spool()?;
                other.write_to(&mut spool)?;
                Source::of_spool(spool)
            }
        }
    }

    /// Two bodies with the same bytes.
    pub fn twice(self, spool: impl FnOnce() -> Result<Spool>) -> Result<(Self, Self)> {
        Ok(match self {
            Self::Bytes(bytes) => (Self::Bytes(bytes.clone()), Self::Bytes(bytes)),
            Self::Coded(coded) => (Self::Coded(Arc::clone(&coded)), Self::Coded(coded)),
            other => {
                let source = other.into_source(spool)?;
                (Self::Source(source.clone()), Self::Source(source))
            }
        })
    }
}

/// A [`Body`] that borrows nothing, and so is `Send`.
pub enum Detached {
    Bytes(Vec<u8>),
    Source(Source),
    Coded(Arc<dyn Coded>),
    Spool(Spool),
}

impl From<Detached> for Body<'_> {
    fn from(body: Detached) -> Self {
        match body {
            Detached::Bytes(bytes) => Self::Bytes(bytes),
            Detached::Source(source) => Self::Source(source),
            Detached::Coded(coded) => Self::Coded(coded),
            Detached::Spool(spool) => Self::Spool(spool),
        }
    }
}

/// Implements `Read` for a type that is a `BufRead` first.
pub fn read_buffered(reader: &mut impl BufRead, buffer: &mut [u8]) -> io::Result<usize> {
    let count = reader.fill_buf()?.read(buffer)?;
    reader.consume(count);
    Ok(count)
}

/// Copies straight out of the reader's buffer.
fn pour(from: &mut dyn BufRead, out: &mut dyn Write) -> Result<u64> {
    let mut total = 0;
    loop {
        let chunk = from.fill_buf()?;
        if chunk.is_empty() {
            return Ok(total);
        }
        out.write_all(chunk)?;
        let length = chunk.len();
        from.consume(length);
        total += length as u64;
    }
}
