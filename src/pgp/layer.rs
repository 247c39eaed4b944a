//! A message is layers of streams: the file, its armor, the encryption and the compression. The
//! library flattens the errors of lower layers to text, so each layer remembers its own.

use std::{
    fmt,
    io::{self, BufReader, Read},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;
use pgp::composed::Message;

use crate::fault::{Code, Fault, Result};

const BUFFER: usize = 128 << 10;
/// The library keeps the packets around the content in memory, so they may be only this long.
const LONGEST_PACKETS: u64 = 2 << 20;

/// A stream that can be read through several handles, and that repeats its first fault.
#[derive(Clone)]
pub struct Layer(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    /// How much more may be read before content must come out.
    allowance: AtomicU64,
}

struct State {
    stream: Box<dyn Read + Send>,
    fault: Option<Fault>,
    was_read_past_end: bool,
}

impl Layer {
    pub fn new(stream: impl Read + Send + 'static) -> Self {
        let state = State { stream: Box::new(stream), fault: None, was_read_past_end: false };
        Self(Arc::new(Shared { state: Mutex::new(state), allowance: AtomicU64::new(u64::MAX) }))
    }

    pub fn buffered(&self) -> BufReader<Self> {
        BufReader::with_capacity(BUFFER, self.clone())
    }

    /// The message that the layer holds. Follow it with [`Self::allow_all`], or with
    /// [`Self::allow_more`] for each piece of content.
    pub fn message(&self) -> Result<Message<'static>> {
        self.allow_more();
        Message::from_bytes(self.buffered()).map_err(complaint)
    }

    pub fn allow_more(&self) {
        self.0.allowance.store(LONGEST_PACKETS, Relaxed);
    }

    pub fn allow_all(&self) {
        self.0.allowance.store(u64::MAX, Relaxed);
    }

    pub fn fault(&self) -> Option<Fault> {
        self.0.state.lock().fault.clone()
    }

    /// Whether a reader wanted more than there is.
    pub fn was_read_past_end(&self) -> bool {
        self.0.state.lock().was_read_past_end
    }

    /// Reads what is left, so that the checks at its end are made. Gives its length.
    pub fn drain(&self) -> Result<u64> {
        self.allow_all();
        Ok(io::copy(&mut self.clone(), &mut io::sink())?)
    }
}

impl Read for Layer {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let state = &mut *self.0.state.lock();
        if let Some(fault) = &state.fault {
            return Err(fault.clone().into());
        }
        let read =
            state.stream.read(buffer).map_err(|error| error.downcast().unwrap_or_else(complaint));
        let count = read.map_err(|fault| state.fault.insert(fault).clone())?;
        state.was_read_past_end |= count == 0 && !buffer.is_empty();
        match self.0.allowance.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(count as u64))
        {
            Ok(_) => Ok(count),
            Err(_) => {
                Err(Fault::damaged("the message has over 2 MiB of packets that are no content")
                    .into())
            }
        }
    }
}

impl fmt::Debug for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Layer")
    }
}

/// What the library says of the bytes that it was given.
pub fn complaint(error: impl fmt::Display) -> Fault {
    let text: String = error.to_string().chars().take(200).collect();
    // Some of its messages end in a dump of the parser's state.
    let text = text.split(['{', '[']).next().unwrap_or_default().trim_end_matches([' ', ':']);
    let text = text
        .rsplit_once(' ')
        .filter(|(_, last)| last.contains('('))
        .map_or(text, |(words, _)| words);
    Fault::damaged(format!("the OpenPGP message is not valid: {}", text.trim_end_matches(':')))
}

pub fn several_messages() -> Fault {
    let cause = "there is more behind the end of the OpenPGP message";
    Fault::new(Code::Damaged, cause, "ask the sender to put each message in a file of its own")
}
