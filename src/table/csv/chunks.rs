//! The rows of a file, a chunk at a time, on all cores where the consumer allows it.
//!
//! Where a record begins is certain only to one who has read all before it. So chunks are cut at
//! a likely place and read ahead on that guess. The work counts only if the chunk before ended
//! with a whole record and nothing went wrong; otherwise the chunk is read again, in order.

use std::{collections::VecDeque, mem, sync::Arc};

use super::{
    reader::Reader,
    rows::{Before, Progress, Shape},
};
use crate::{
    fault::{Fault, Result},
    meter::Meter,
    pool::{self, Pool},
    table::{
        Batch, Consumer, Record, Row, Summary,
        text::{Text, valid_start},
    },
};

/// Bounds memory on machines with many cores.
const MOST_AHEAD: usize = 6;

/// The rows of a file whose header has been read.
pub struct Rows<'a> {
    chunks: Chunks<'a>,
    reader: Reader<'a>,
}

/// Cuts the text into chunks that probably end with a whole record.
struct Chunks<'a> {
    text: Text<'a>,
    shape: Arc<Shape>,
    is_done: bool,
    /// The buffers of chunks that have been read.
    spare: Vec<Vec<u8>>,
}

struct Chunk {
    bytes: Vec<u8>,
    last: bool,
}

/// A chunk that another thread has read, with its rows unless that went wrong.
struct Ahead<B> {
    chunk: Chunk,
    work: Option<(B, Progress)>,
}

impl<'a> Rows<'a> {
    pub(super) fn new(
        text: Text<'a>,
        shape: Arc<Shape>,
        line: u64,
        entry: &'a str,
        meter: &'a Meter,
    ) -> Self {
        let chunks = Chunks { text, shape: Arc::clone(&shape), is_done: false, spare: Vec::new() };
        Self { chunks, reader: Reader::new(shape, line, entry, meter) }
    }

    pub fn each(mut self, take: &mut dyn FnMut(&mut Row<'_>) -> Result<()>) -> Result<Summary> {
        while let Some(chunk) = self.chunks.next()? {
            self.reader.read(&chunk.bytes, chunk.last, take)?;
            self.chunks.spare.push(chunk.bytes);
        }
        self.reader.finish()
    }

    pub fn feed<C: Consumer>(mut self, consumer: &mut C) -> Result<Summary> {
        let pace = self.chunks.shape.options.pace;
        let is_small = self.chunks.text.ended && self.chunks.text.buffer.len() <= pace.chunk;
        if is_small || !pace.is_parallel || consumer.batch().is_none() {
            return self.each(&mut |row| consumer.take(row));
        }
        let mut pool = Pool::new((2 * pool::cores()).min(MOST_AHEAD));
        let ending = loop {
            let chunk = match self.chunks.next() {
                Ok(Some(chunk)) => chunk,
                other => break other.map(drop),
            };
            let (shape, batch) = (Arc::clone(&self.chunks.shape), consumer.batch());
            pool.push(1, move || Ok(read_ahead(&shape, chunk, batch)));
            while let Some(ahead) = pool.due() {
                self.adopt(ahead?, consumer)?;
            }
        };
        while let Some(ahead) = pool.wait() {
            self.adopt(ahead?, consumer)?;
        }
        ending?;
        self.reader.finish()
    }

    /// Takes the rows that were read ahead if they count, and reads the rest of the chunk.
    fn adopt<C: Consumer>(&mut self, ahead: Ahead<C::Batch>, consumer: &mut C) -> Result<()> {
        let Ahead { chunk, work } = ahead;
        let mut done = Progress::default();
        if let Some((batch, progress)) = work.filter(|_| self.reader.expects_row())
            && consumer.adopt(batch, self.reader.line())?
        {
            done = progress;
        }
        self.reader.advance(&chunk.bytes, done);
        self.reader.read(&chunk.bytes[done.bytes..], chunk.last, &mut |row| consumer.take(row))?;
        self.chunks.spare.push(chunk.bytes);
        Ok(())
    }
}

fn read_ahead<B: Batch>(shape: &Shape, chunk: Chunk, batch: Option<B>) -> Ahead<B> {
    // If it matters how the chunk before ends, this fails and the chunk is read in order.
    let before = Before { rows: 0, line: 0, ends_in_lone_lf: true };
    let work = batch.and_then(|mut batch| {
        let take = |row: &mut Row<'_>| batch.take(row).map(|()| !batch.is_full());
        let progress = shape.rows(&chunk.bytes, chunk.last, before, take).ok()?;
        Some((batch, progress))
    });
    Ahead { chunk, work }
}

impl Chunks<'_> {
    fn next(&mut self) -> Result<Option<Chunk>> {
        if self.is_done {
            return Ok(None);
        }
        let cut = match self.shape.options.layout.lines_held_back() {
            0 => self.likely_cut()?,
            count => self.cut_above_last(count)?,
        };
        let mut rest = self.spare.pop().unwrap_or_default();
        rest.clear();
        rest.extend_from_slice(&self.text.buffer[cut..]);
        let mut bytes = mem::replace(&mut self.text.buffer, rest);
        bytes.truncate(cut);
        Ok(Some(Chunk { bytes, last: self.is_done }))
    }

    fn likely_cut(&mut self) -> Result<usize> {
        let size = self.shape.options.pace.chunk;
        self.text.fill(size)?;
        let buffer = &self.text.buffer;
        self.is_done = self.text.ended && buffer.len() <= size;
        Ok(if self.is_done { buffer.len() } else { self.shape.dialect.likely_cut(&buffer[..size]) })
    }

    /// Holds back the last `count` records that are not empty, for they may be the last of all.
    fn cut_above_last(&mut self, count: usize) -> Result<usize> {
        let mut size = self.shape.options.pace.chunk;
        loop {
            self.text.fill(size)?;
            let cut = self.start_of_last(count);
            let held = self.text.buffer.len();
            self.is_done = self.text.ended;
            match cut {
                // Whoever reads these bytes meets the same fault, and knows its line.
                None => return Ok(held),
                Some(cut) if cut > 0 || self.is_done => return Ok(cut),
                _ if held > self.shape.longest.saturating_mul(count.saturating_add(2)) => {
                    let cause =
                        "too many empty lines follow those that `skip-last-lines` holds back";
                    return Err(Fault::limit("max-record-size", cause));
                }
                _ => size = 2 * held,
            }
        }
    }

    fn start_of_last(&self, count: usize) -> Option<usize> {
        let (text, false) = valid_start(&self.text.buffer, self.text.ended) else { return None };
        if self.text.ended && self.shape.ends_in_nul(text.as_bytes()) {
            return None;
        }
        let (mut starts, mut record, mut start) = (VecDeque::new(), Record::default(), 0);
        while let Some(end) = self.shape.record(text, start, self.text.ended, &mut record).ok()? {
            if !self.shape.is_empty(text, start, &record) {
                starts.push_back(start);
                starts.drain(..starts.len().saturating_sub(count));
            }
            start = end;
        }
        Some(starts.front().copied().unwrap_or(start))
    }
}
