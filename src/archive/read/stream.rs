//! The readers that go below and above every decoder.

use std::{
    io::{self, BufRead, Read},
    ops::Range,
    sync::{Arc, OnceLock},
};

use crate::{
    entry::{Ahead, Body, Source, SourceReader, read_buffered},
    fault::{Fault, Result},
    meter::Meter,
};

const PACKED_BUFFER: u64 = 128 << 10;
const PLAIN_BUFFER: u64 = 256 << 10;

pub type Reader = Box<dyn Read + Send>;
pub type Plain = Box<dyn BufRead + Send>;

/// Remembers what went wrong below a decoder. Some libraries flatten the errors of their input to
/// text, and a failing disk or a stop would then read as a damaged archive.
#[derive(Clone, Default)]
pub struct Witness(Arc<OnceLock<Fault>>);

impl Witness {
    pub fn watch(&self, source: &Source) -> Watched {
        Watched { reader: source.reader(), witness: self.clone() }
    }

    fn note(&self, fault: Fault) -> Fault {
        self.0.get_or_init(|| fault).clone()
    }

    /// What was seen below, or else the library's own complaint.
    pub fn explain(&self, complaint: impl Into<Fault>) -> Fault {
        self.0.get().cloned().unwrap_or_else(|| complaint.into())
    }

    /// Tops a stack of decoders: meters and buffers its output, of about `size` bytes.
    pub fn output(self, decoder: Reader, size: u64, meter: &Arc<Meter>) -> Plain {
        let output = Box::new(Output { decoder, witness: self });
        Box::new(Metered::new(Buffered::new(output, size.min(PLAIN_BUFFER)), meter))
    }

    /// Likewise, with the decoders on a thread of their own.
    pub fn output_ahead(self, decoder: Reader, meter: &Arc<Meter>) -> Result<Plain> {
        Ok(Box::new(Metered::new(Ahead::new(Box::new(Output { decoder, witness: self }))?, meter)))
    }
}

pub struct Watched {
    reader: SourceReader,
    witness: Witness,
}

impl Read for Watched {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.reader.read(buffer).map_err(|error| self.witness.note(error.into()).into())
    }
}

impl io::Seek for Watched {
    fn seek(&mut self, to: io::SeekFrom) -> io::Result<u64> {
        self.reader.seek(to)
    }
}

struct Output {
    decoder: Reader,
    witness: Witness,
}

impl Read for Output {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.decoder
            .read(buffer)
            .map_err(|error| self.witness.explain(Fault::of_decoder(error)).into())
    }
}

/// Counts what a decoder lends as unpacked.
pub struct Metered<R> {
    inner: R,
    meter: Arc<Meter>,
    /// Bytes at the front of `inner` that have been counted.
    counted: usize,
}

impl<R> Metered<R> {
    pub fn new(inner: R, meter: &Arc<Meter>) -> Self {
        Self { inner, meter: Arc::clone(meter), counted: 0 }
    }
}

impl<R: BufRead> BufRead for Metered<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        let chunk = self.inner.fill_buf()?;
        if chunk.len() > self.counted {
            self.meter.unpacked((chunk.len() - self.counted) as u64)?;
            self.counted = chunk.len();
        }
        Ok(chunk)
    }

    fn consume(&mut self, count: usize) {
        self.counted = self.counted.saturating_sub(count);
        self.inner.consume(count);
    }
}

impl<R: BufRead> Read for Metered<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        read_buffered(self, buffer)
    }
}

/// A buffer that can look ahead, and that repeats its first error: a decoder that has failed
/// may next claim a clean end.
pub struct Buffered {
    inner: Reader,
    buffer: Vec<u8>,
    unread: Range<usize>,
    fault: Option<Fault>,
}

impl Buffered {
    /// How far [`Self::peek`] sees.
    const AHEAD: usize = 32;

    fn new(inner: Reader, capacity: u64) -> Self {
        let buffer = vec![0; Self::AHEAD.max(capacity as usize)];
        Self { inner, buffer, unread: 0..0, fault: None }
    }

    /// For the input of a decoder, of about `size` bytes.
    pub fn packed(inner: Reader, size: u64) -> Self {
        Self::new(inner, size.min(PACKED_BUFFER))
    }

    /// The next bytes: enough for a magic number and a short header, unless the data ends.
    pub fn peek(&mut self) -> Result<&[u8]> {
        while self.unread.len() < Self::AHEAD && self.refill()? > 0 {}
        Ok(&self.buffer[self.unread.clone()])
    }

    fn refill(&mut self) -> Result<usize> {
        if let Some(fault) = &self.fault {
            return Err(fault.clone());
        }
        self.buffer.copy_within(self.unread.clone(), 0);
        self.unread = 0..self.unread.len();
        let count = self.inner.read(&mut self.buffer[self.unread.end..]);
        let count = count.map_err(|error| self.fault.insert(Fault::of_decoder(error)).clone())?;
        self.unread.end += count;
        Ok(count)
    }
}

impl BufRead for Buffered {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.unread.is_empty() {
            self.refill()?;
        }
        Ok(&self.buffer[self.unread.clone()])
    }

    fn consume(&mut self, count: usize) {
        self.unread.start += count.min(self.unread.len());
    }
}

impl Read for Buffered {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        read_buffered(self, buffer)
    }
}

/// `Read::read` in terms of `BufRead`.
pub fn drain(reader: &mut dyn BufRead) -> Result<()> {
    Body::Stream(reader).write_to(&mut io::sink()).map(drop)
}

pub fn bad_checksum() -> Fault {
    Fault::damaged("the data does not match its checksum")
}

/// What an archive declares about a stretch of data.
#[derive(Clone, Copy)]
pub struct Declared {
    pub size: u64,
    pub crc: Option<u32>,
}

/// Exactly the declared bytes of a stream. The checksum is tested before the last of them are lent.
pub struct Checked<R> {
    inner: R,
    /// Bytes that have not been seen yet.
    left: u64,
    /// Bytes at the front of `inner` that are hashed and not yet consumed.
    lent: usize,
    crc: Option<(u32, crc32fast::Hasher)>,
    /// Whether `inner` must end where this does.
    last: bool,
    reword: fn(Fault) -> Fault,
    fault: Option<Fault>,
}

impl<R: BufRead> Checked<R> {
    pub fn new(inner: R, declared: Declared) -> Self {
        let crc = declared.crc.map(|crc| (crc, crc32fast::Hasher::new()));
        let reword = std::convert::identity;
        Self { inner, left: declared.size, lent: 0, crc, last: false, reword, fault: None }
    }

    /// Also reads the stream's own end, and refuses more data than was declared.
    pub fn with_its_end(self) -> Self {
        Self { last: true, ..self }
    }

    pub fn rewording(self, reword: fn(Fault) -> Fault) -> Self {
        Self { reword, ..self }
    }

    fn advance(&mut self) -> Result<()> {
        if self.left > 0 {
            let chunk = self.inner.fill_buf()?;
            if chunk.is_empty() {
                return Err(Fault::truncated("the data ends before its declared size"));
            }
            self.lent = self.left.min(chunk.len() as u64) as usize;
            self.left -= self.lent as u64;
            if let Some((_, hasher)) = &mut self.crc {
                hasher.update(&chunk[..self.lent]);
            }
        } else if std::mem::take(&mut self.last) && !self.inner.fill_buf()?.is_empty() {
            return Err(Fault::damaged("the data is longer than its declared size"));
        }
        if let Some((crc, hasher)) = self.crc.take_if(|_| self.left == 0)
            && hasher.finalize() != crc
        {
            // What follows in a solid stream may still be good.
            self.inner.consume(std::mem::take(&mut self.lent));
            return Err(bad_checksum());
        }
        Ok(())
    }
}

impl<R: BufRead> BufRead for Checked<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.lent == 0 && self.fault.is_none() {
            self.fault = self.advance().err().map(self.reword);
        }
        match (&self.fault, self.lent) {
            (Some(fault), _) => Err(fault.clone().into()),
            (None, 0) => Ok(&[]),
            (None, lent) => Ok(&self.inner.fill_buf()?[..lent]),
        }
    }

    fn consume(&mut self, count: usize) {
        self.lent -= count;
        self.inner.consume(count);
    }
}

impl<R: BufRead> Read for Checked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        read_buffered(self, buffer)
    }
}
