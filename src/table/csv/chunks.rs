//! The rows of a file, a chunk at a time, on all cores where the consumer allows it.
//!
//! Where a record begins is certain only to one who has read all before it. So chunks are cut at
//! a likely place and read ahead on that guess. The work counts only if the chunk before ended
//! with a whole record and nothing went wrong; otherwise the chunk is read again, in order.

use std::{collections::VecDeque, mem, sync::Arc};

use super::rows::{Progress, Shape};
use crate::{
    fault::{Fault, Result},
    meter::Meter,
    pool::{self, Pool},
    table::{
        Batch, Consumer, Record, Row, on_line,
        text::{Text, valid_start},
    },
};

/// Bounds memory on machines with many cores.
const MOST_AHEAD: usize = 6;

pub struct Rows<'a> {
    chunks: Chunks<'a>,
    place: Place<'a>,
}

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

/// How far the file has been read in order.
struct Place<'a> {
    shape: Arc<Shape>,
    entry: &'a str,
    meter: &'a Meter,
    line: u64,
    rows: u64,
    /// The start of a record that the chunks so far did not finish.
    unfinished: Vec<u8>,
    /// Its length when it was last tried. Waiting for twice that keeps the work linear.
    tried: usize,
}

type Ahead<B> = (Chunk, Option<(B, Progress)>);

impl<'a> Rows<'a> {
    pub(super) fn new(
        text: Text<'a>,
        shape: Arc<Shape>,
        line: u64,
        entry: &'a str,
        meter: &'a Meter,
    ) -> Self {
        let chunks = Chunks { text, shape: Arc::clone(&shape), is_done: false, spare: Vec::new() };
        let unfinished = Vec::new();
        Self { chunks, place: Place { shape, entry, meter, line, rows: 0, unfinished, tried: 0 } }
    }

    pub fn each(mut self, take: &mut dyn FnMut(&mut Row<'_>) -> Result<()>) -> Result<()> {
        while let Some(chunk) = self.chunks.next()? {
            self.place.read(&chunk.bytes, chunk.last, take)?;
            self.chunks.spare.push(chunk.bytes);
        }
        Ok(())
    }

    pub fn feed<C: Consumer>(mut self, consumer: &mut C) -> Result<()> {
        let pace = self.place.shape.options.pace;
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
            let (shape, batch) = (Arc::clone(&self.place.shape), consumer.batch());
            pool.push(1, move || Ok(read_ahead(&shape, chunk, batch)));
            while let Some(ahead) = pool.due() {
                self.settle(ahead?, consumer)?;
            }
        };
        while let Some(ahead) = pool.wait() {
            self.settle(ahead?, consumer)?;
        }
        ending
    }

    fn settle<C: Consumer>(&mut self, ahead: Ahead<C::Batch>, consumer: &mut C) -> Result<()> {
        let (chunk, work) = ahead;
        let mut done = Progress::default();
        if let Some((batch, progress)) = work.filter(|_| self.place.unfinished.is_empty())
            && consumer.adopt(batch, self.place.line)?
        {
            done = progress;
        }
        self.place.advance(done);
        self.place.read(&chunk.bytes[done.bytes..], chunk.last, &mut |row| consumer.take(row))?;
        self.chunks.spare.push(chunk.bytes);
        Ok(())
    }
}

fn read_ahead<B: Batch>(shape: &Shape, chunk: Chunk, batch: Option<B>) -> Ahead<B> {
    let work = batch.and_then(|mut batch| {
        let take = |row: &mut Row<'_>| batch.take(row).map(|()| !batch.is_full());
        let progress = shape.rows(&chunk.bytes, chunk.last, 0, 0, take).ok()?;
        Some((batch, progress))
    });
    (chunk, work)
}

impl Place<'_> {
    fn advance(&mut self, progress: Progress) {
        self.line += progress.lines;
        self.rows += progress.rows;
    }

    fn read(
        &mut self,
        more: &[u8],
        last: bool,
        take: &mut dyn FnMut(&mut Row<'_>) -> Result<()>,
    ) -> Result<()> {
        self.meter.check()?;
        let mut joined = mem::take(&mut self.unfinished);
        let bytes = if joined.is_empty() {
            more
        } else {
            joined.extend_from_slice(more);
            if !last && joined.len() < 2 * self.tried && joined.len() <= self.shape.longest {
                self.unfinished = joined;
                return Ok(());
            }
            &joined
        };
        let progress =
            self.shape.rows(bytes, last, self.rows, self.line, |row| take(row).map(|()| true));
        let progress = progress.map_err(|(offset, fault)| {
            on_line(fault, self.entry, self.line + self.shape.dialect.count_lines(&bytes[..offset]))
        })?;
        self.advance(progress);
        self.unfinished = bytes[progress.bytes..].to_vec();
        self.tried = self.unfinished.len();
        Ok(())
    }
}

impl Chunks<'_> {
    fn next(&mut self) -> Result<Option<Chunk>> {
        if self.is_done {
            return Ok(None);
        }
        let cut = match self.shape.options.skip_last_lines {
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
