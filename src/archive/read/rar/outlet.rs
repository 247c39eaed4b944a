//! The end of the channel that a decoder writes the files of a RAR into.

use std::{
    io::{self, Write},
    sync::{Arc, mpsc::SyncSender},
};

use parking_lot::Mutex;

use crate::{
    archive::read::stream::bad_checksum,
    fault::{Fault, Result},
    meter::Meter,
};

pub const PIECE: usize = 256 << 10;

pub enum Event {
    Data(Vec<u8>),
    /// The verdict on one file.
    End(Result<()>),
    /// The decoder cannot go on.
    Broken(Fault),
}

/// Sends each byte once, also if a second decoder starts again from the top.
#[derive(Clone)]
pub struct Outlet {
    sender: SyncSender<Event>,
    meter: Arc<Meter>,
    progress: Arc<Mutex<Progress>>,
}

#[derive(Default)]
struct Progress {
    now: Position,
    /// Where the first decoder gave up, until the second has got there.
    sent: Option<Position>,
}

#[derive(Default)]
struct Position {
    files: usize,
    /// Of the file after those.
    bytes: u64,
    crc: crc32fast::Hasher,
}

impl Outlet {
    pub fn new(sender: SyncSender<Event>, meter: &Arc<Meter>) -> Self {
        Self { sender, meter: Arc::clone(meter), progress: Arc::default() }
    }

    /// Fails if nobody listens any more.
    pub fn send(&self, event: Event) -> io::Result<()> {
        self.sender.send(event).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    /// Ends the file that is being written.
    pub fn end(&self, verdict: Result<()>) -> io::Result<()> {
        let Progress { now, sent } = &mut *self.progress.lock();
        *now = Position { files: now.files + 1, ..Position::default() };
        sent.take_if(|sent| sent.files < now.files);
        if sent.is_some() { Ok(()) } else { self.send(Event::End(verdict)) }
    }

    /// The CRC-32 and the size of what has been written of this file.
    pub fn written(&self) -> (u32, u64) {
        let now = &self.progress.lock().now;
        (now.crc.clone().finalize(), now.bytes)
    }

    /// What is written next is the first file again.
    pub fn rewind(&self) {
        let Progress { now, sent } = &mut *self.progress.lock();
        *sent = Some(std::mem::take(now));
    }
}

impl Write for Outlet {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Progress { now, sent } = &mut *self.progress.lock();
        let here = |sent: &Position| (sent.files == now.files).then(|| sent.bytes - now.bytes);
        let repeated = sent.as_ref().and_then(here);
        if repeated == Some(0) {
            // Only the second decoder's bytes are compared with the file's checksum.
            let crc = sent.take().map(|sent| sent.crc.finalize());
            if crc != Some(now.crc.clone().finalize()) {
                return Err(bad_checksum().into());
            }
        }
        let most = repeated.filter(|left| *left > 0).unwrap_or(u64::MAX).min(PIECE as u64);
        let piece = &bytes[..bytes.len().min(most as usize)];
        now.bytes += piece.len() as u64;
        now.crc.update(piece);
        if sent.is_some() {
            self.meter.check()?;
        } else {
            self.meter.unpacked(piece.len() as u64)?;
            self.send(Event::Data(piece.to_vec()))?;
        }
        Ok(piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
