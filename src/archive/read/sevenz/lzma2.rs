//! LZMA2 on all cores. An encoder with several threads resets the dictionary every so often, and
//! the runs of chunks between two resets do not depend on each other.

use std::{
    io::{self, BufRead, Cursor, Read},
    sync::Arc,
};

use liblzma::stream::{Filters, LzmaOptions, Stream};

use crate::archive::read::{
    codec::{Liblzma, liblzma_fault},
    fields::Fields,
    stream::{Buffered, Reader},
};
use crate::{
    fault::{Fault, Result},
    meter::Meter,
    pool::{Pool, cores},
};

/// The most that the runs being decoded may hold in memory together.
const BUDGET: u64 = 256 << 20;
/// Shorter runs are joined, and shorter streams are not worth a thread.
const SMALLEST_RUN: u64 = 1 << 20;
const END: u8 = 0;

pub fn dictionary(property: u8) -> Result<u64> {
    match property {
        0..40 => Ok(u64::from(2 | property & 1) << (property / 2 + 11)),
        40 => Ok(u32::MAX.into()),
        _ => Err(Fault::damaged("the LZMA2 dictionary size is not valid")),
    }
}

pub fn decoder(input: Buffered, property: u8, size: u64, meter: &Arc<Meter>) -> Result<Reader> {
    let dictionary = dictionary(property)?.min(size) as u32;
    if cores() == 1 || size <= SMALLEST_RUN {
        return Ok(Box::new(serial(input, dictionary)?));
    }
    Ok(Box::new(Parallel {
        input: Some(input),
        dictionary,
        budget: BUDGET.min(meter.limits.max_decoder_memory.0 / 2),
        pool: Pool::new(usize::MAX),
        queued: Vec::new(),
        current: Cursor::default(),
        tail: None,
        meter: Arc::clone(meter),
    }))
}

fn serial<R: BufRead>(input: R, dictionary: u32) -> Result<Liblzma<R>> {
    let mut options = LzmaOptions::new_preset(0).map_err(liblzma_fault)?;
    let stream = Stream::new_raw_decoder(Filters::new().lzma2(options.dict_size(dictionary)));
    Ok(Liblzma::new(stream.map_err(liblzma_fault)?, input))
}

struct Parallel {
    /// `None` once all of it is in the pool or in `tail`.
    input: Option<Buffered>,
    dictionary: u32,
    budget: u64,
    pool: Pool<Vec<u8>>,
    /// The plain sizes of the runs in the pool, oldest first.
    queued: Vec<u64>,
    current: Cursor<Vec<u8>>,
    /// Everything from the first run that is too long to hold in memory.
    tail: Option<Reader>,
    meter: Arc<Meter>,
}

impl Parallel {
    fn longest_run(&self) -> u64 {
        self.budget / 3
    }

    /// Keeps one run more in the pool than there are cores, as far as the budget allows.
    fn feed(&mut self) -> Result<()> {
        while self.queued.len() <= cores()
            && self.queued.iter().sum::<u64>() + self.longest_run() <= self.budget
            && let Some(input) = self.input.take()
        {
            self.queue_run(input)?;
        }
        Ok(())
    }

    fn queue_run(&mut self, mut input: Buffered) -> Result<()> {
        let (mut packed, mut size) = (Vec::new(), 0);
        while let Some(chunk) = Chunk::parse(input.peek()?)? {
            if chunk.resets && size >= SMALLEST_RUN {
                self.input = Some(input);
                break;
            }
            size += chunk.size;
            if size.max(packed.len() as u64) > self.longest_run() {
                let rest = Cursor::new(packed).chain(input);
                self.tail = Some(Box::new(serial(rest, self.dictionary)?));
                return Ok(());
            }
            input.by_ref().take(chunk.packed).read_to_end(&mut packed)?;
        }
        packed.push(END);
        let (dictionary, meter) = (self.dictionary, Arc::clone(&self.meter));
        self.pool.push(0, move || decode_run(&packed, size as usize, dictionary, &meter));
        self.queued.push(size);
        Ok(())
    }
}

fn decode_run(packed: &[u8], size: usize, dictionary: u32, meter: &Meter) -> Result<Vec<u8>> {
    let mut decoder = serial(packed, dictionary.min(size as u32))?;
    let mut plain = vec![0; size];
    for piece in plain.chunks_mut(1 << 20) {
        meter.check()?;
        decoder.read_exact(piece)?;
    }
    // Lets the decoder check how the last chunk ends.
    io::copy(&mut decoder, &mut io::sink())?;
    Ok(plain)
}

impl Read for Parallel {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.current.fill_buf()?.is_empty() {
            self.current = Cursor::default();
            self.feed()?;
            let Some(run) = self.pool.wait() else {
                return self.tail.as_mut().map_or(Ok(0), |tail| tail.read(buffer));
            };
            self.queued.remove(0);
            self.current = Cursor::new(run?);
        }
        self.current.read(buffer)
    }
}

struct Chunk {
    resets: bool,
    /// With its header.
    packed: u64,
    size: u64,
}

impl Chunk {
    /// `None` at the end of the stream.
    fn parse(header: &[u8]) -> Result<Option<Self>> {
        let mut fields = Fields(header);
        let control = fields.u8()?;
        let mut length = || fields.array().map(|bytes| u64::from(u16::from_be_bytes(bytes)) + 1);
        Ok(Some(match control {
            END => return Ok(None),
            1 | 2 => length().map(|size| Self { resets: control == 1, packed: 3 + size, size })?,
            0x80.. => {
                let size = (u64::from(control & 0x1f) << 16) + length()?;
                let packed = 5 + u64::from(control >= 0xc0) + length()?;
                Self { resets: control >= 0xe0, packed, size }
            }
            _ => return Err(Fault::damaged("an LZMA2 chunk has a bad header")),
        }))
    }
}
