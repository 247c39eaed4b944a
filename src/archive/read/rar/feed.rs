//! Decoders push data into a writer, and entries lend readers. A thread and a channel join the two.

use std::{
    io::{self, BufRead, Cursor, Read},
    sync::mpsc::{Receiver, sync_channel},
    thread,
};

use super::{
    any_version,
    outlet::{Event, Outlet},
    rar3,
    volumes::Volumes,
};
use crate::{
    archive::read::{Member, Visitor, lend::lend, stream::drain},
    entry::read_buffered,
    fault::{Fault, Result, contained},
};

const PIECES_AHEAD: usize = 8;

/// The data of each file in turn.
pub struct Feed {
    events: Receiver<Event>,
    piece: Cursor<Vec<u8>>,
    verdict: Option<Result<()>>,
    broken: Option<Fault>,
}

impl Feed {
    pub fn with(volumes: &Volumes, read: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let (sender, events) = sync_channel(PIECES_AHEAD);
        thread::scope(|scope| {
            let decoder = thread::Builder::new().spawn_scoped(scope, move || {
                let mut outlet = Outlet::new(sender, &volumes.meter);
                let last = match contained(|| decode(volumes, &mut outlet)) {
                    Ok(()) => return,
                    Err(fault) => Event::Broken(fault),
                };
                // Nobody listens if the reader has failed first.
                let _ = outlet.send(last);
            });
            decoder.map_err(Fault::no_thread)?;
            // Dropping the receiver stops the decoder at its next write.
            read(&mut Self { events, piece: Cursor::default(), verdict: None, broken: None })
        })
    }

    /// Shows the next file to the visitor, and verifies it.
    pub fn lend(&mut self, visitor: &mut dyn Visitor, member: &Member) -> Result<()> {
        lend(self.next_file(), member, visitor)
    }

    /// Verifies the next file.
    pub fn skip(&mut self) -> Result<()> {
        drain(self.next_file())
    }

    fn next_file(&mut self) -> &mut Self {
        self.verdict = self.broken.clone().map(Err);
        self
    }
}

impl BufRead for Feed {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.verdict.is_none() && self.piece.fill_buf()?.is_empty() {
            let silent =
                |_| Event::Broken(Fault::damaged("the RAR lists a file that it does not hold"));
            match self.events.recv().unwrap_or_else(silent) {
                Event::Data(bytes) => self.piece = Cursor::new(bytes),
                Event::End(verdict) => self.verdict = Some(verdict),
                Event::Broken(fault) => self.verdict = Some(Err(self.broken.insert(fault).clone())),
            }
        }
        self.verdict.clone().transpose()?;
        self.piece.fill_buf()
    }

    fn consume(&mut self, count: usize) {
        self.piece.consume(count);
    }
}

impl Read for Feed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        read_buffered(self, buffer)
    }
}

fn decode(volumes: &Volumes, outlet: &mut Outlet) -> Result<()> {
    if rar3::decode(volumes, outlet)? {
        return Ok(());
    }
    outlet.rewind();
    any_version::decode(volumes, outlet)
}
