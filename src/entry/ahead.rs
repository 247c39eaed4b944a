//! Decodes on a thread of its own, while the reader parses and writes what came before.

use std::{
    io::{self, BufRead, Read},
    mem,
    sync::mpsc::{self, Receiver, Sender},
    thread::JoinHandle,
};

use super::body::read_buffered;
use crate::{
    fault::{Result, contained},
    pool,
};

const BUFFER: usize = 512 << 10;
/// Enough to keep decoding while the reader waits for the disk.
const BUFFERS: usize = 8;

/// Gives all that was decoded before a fault, and then that fault on every read.
pub struct Ahead {
    chunk: Chunk,
    start: usize,
    filled: Receiver<Chunk>,
    /// Dropped before the thread is joined, which is what ends it.
    emptied: Sender<Vec<u8>>,
    _thread: Joined,
}

#[derive(Default)]
struct Chunk {
    buffer: Vec<u8>,
    length: usize,
    /// How the stream ends behind these bytes, if it does.
    end: Option<Result<()>>,
}

/// No thread outlives its run.
struct Joined(Option<JoinHandle<()>>);

impl Drop for Joined {
    fn drop(&mut self) {
        // The decoder is `contained`, so there is no panic to pass on.
        let _ = self.0.take().map(JoinHandle::join);
    }
}

impl Ahead {
    pub fn new(mut decoder: Box<dyn Read + Send>) -> Result<Self> {
        let ((emptied, to_fill), (to_read, filled)) = (mpsc::channel(), mpsc::channel());
        let thread = pool::spawn("decoder", move || {
            // The reader begins by handing in a buffer of its own.
            for buffer in std::iter::repeat_n(Vec::new(), BUFFERS - 1).chain(to_fill) {
                let chunk = fill(&mut decoder, buffer);
                let is_last = chunk.end.is_some();
                if to_read.send(chunk).is_err() || is_last {
                    break;
                }
            }
        })?;
        Ok(Self {
            chunk: Chunk::default(),
            start: 0,
            filled,
            emptied,
            _thread: Joined(Some(thread)),
        })
    }
}

fn fill(decoder: &mut dyn Read, mut buffer: Vec<u8>) -> Chunk {
    buffer.resize(BUFFER, 0);
    let mut length = 0;
    let has_ended = contained(|| {
        while length < BUFFER {
            match decoder.read(&mut buffer[length..])? {
                0 => return Ok(Some(())),
                count => length += count,
            }
        }
        Ok(None)
    });
    Chunk { buffer, length, end: has_ended.transpose() }
}

impl BufRead for Ahead {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.start == self.chunk.length && self.chunk.end.is_none() {
            // The thread may have sent its last chunk and gone.
            let _ = self.emptied.send(mem::take(&mut self.chunk).buffer);
            self.start = 0;
            self.chunk = self.filled.recv().map_err(io::Error::other)?;
        }
        match (&self.chunk.buffer[self.start..self.chunk.length], &self.chunk.end) {
            ([], Some(Err(fault))) => Err(fault.clone().into()),
            (bytes, _) => Ok(bytes),
        }
    }

    fn consume(&mut self, count: usize) {
        self.start = self.chunk.length.min(self.start + count);
    }
}

impl Read for Ahead {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        read_buffered(self, buffer)
    }
}
