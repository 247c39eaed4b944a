//! `rars` pushes data into writers, and entries lend readers. A thread and a channel join the two.

use std::{
    cell::Cell,
    io::{self, BufRead, Cursor, Read, Write},
    sync::{
        Arc,
        mpsc::{Receiver, SyncSender, sync_channel},
    },
    thread,
};

use rars::{Error, ExtractionDecision, ExtractionErrorAction};

use super::{fault, has_data, volumes::Volumes};
use crate::{
    archive::read::{Member, Visitor, lend::lend, stream::drain},
    entry::read_buffered,
    fault::{Fault, Result, contained},
    meter::Meter,
};

const PIECE: usize = 256 << 10;
const PIECES_AHEAD: usize = 8;

enum Event {
    Data(Vec<u8>),
    /// The verdict on one file.
    End(Result<()>),
    /// The decoder cannot go on.
    Broken(Fault),
}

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
                let outlet = Outlet { sender, meter: Arc::clone(&volumes.meter) };
                let last = match contained(|| decode(volumes, &outlet)) {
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

    /// Shows the next file to the visitor, if there is one, and verifies it.
    pub fn lend(&mut self, visitor: Option<&mut dyn Visitor>, member: &Member) -> Result<()> {
        self.verdict = self.broken.clone().map(Err);
        match visitor {
            Some(visitor) => lend(self, member, visitor),
            None => drain(self).map_err(|fault| fault.about(&member.name)),
        }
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

/// A file has passed its checksum when `rars` turns to the next one, or returns.
fn decode(volumes: &Volumes, outlet: &Outlet) -> Result<()> {
    let is_open = Cell::new(false);
    let close = |verdict| if is_open.take() { outlet.send(Event::End(verdict)) } else { Ok(()) };
    let open = |has_data: bool| -> rars::Result<Box<dyn Write>> {
        close(Ok(()))?;
        is_open.set(has_data);
        Ok(if has_data { Box::new(outlet.clone()) } else { Box::new(io::sink()) })
    };
    let explain = |error: &Error| match volumes.meter.unpacked(0) {
        Ok(()) => volumes.witness.explain(fault(error).settled()),
        Err(limit_or_stop) => limit_or_stop,
    };
    let decoded =
        match &volumes.archives[..] {
            // Only in a single archive can it go on behind a file that is damaged.
            [archive] => archive
                .extract_with_control_and_errors(
                    volumes.options(),
                    |member| match has_data(member) {
                        true => open(true).map(ExtractionDecision::Extract),
                        false => Ok(ExtractionDecision::Skip),
                    },
                    |_, error| {
                        Ok(close(Err(explain(error))).map(|()| ExtractionErrorAction::Continue)?)
                    },
                )
                .map(drop),
            all => rars::extract_volumes_to_with_options(all, volumes.options(), |meta| {
                open(!meta.is_directory)
            }),
        };
    decoded.map_err(|error| explain(&error))?;
    Ok(close(Ok(()))?)
}

#[derive(Clone)]
struct Outlet {
    sender: SyncSender<Event>,
    meter: Arc<Meter>,
}

impl Outlet {
    fn send(&self, event: Event) -> io::Result<()> {
        self.sender.send(event).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

impl Write for Outlet {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let piece = &bytes[..bytes.len().min(PIECE)];
        self.meter.unpacked(piece.len() as u64)?;
        self.send(Event::Data(piece.to_vec()))?;
        Ok(piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
