//! Writing to standard output and standard error, when nobody may be reading them.
//!
//! A plain write to a full pipe blocks for ever, and would take the thread that answers SIGTERM
//! with it. So each write waits for room first, and that wait can be given up.

use std::{
    io::{self, ErrorKind},
    os::fd::{BorrowedFd, RawFd},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;

/// A reader that has taken nothing for this long is stuck.
const PATIENCE: Duration = Duration::from_secs(1);
/// How often a waiting writer looks at the stop flag, in milliseconds.
const PULSE: i32 = 100;

/// One of the two streams.
pub struct Stream {
    fd: RawFd,
    /// Held for a whole text, so that the texts of two threads do not mix.
    turn: Mutex<()>,
    /// Since when there has been no room.
    full_since: Mutex<Option<Instant>>,
    /// Whether text is given up once the reader is stuck, even if the process is not stopping.
    is_lossy: AtomicBool,
}

pub static OUT: Stream = Stream::new(libc::STDOUT_FILENO);
pub static ERR: Stream = Stream::new(libc::STDERR_FILENO);

static STOP: OnceLock<Arc<AtomicBool>> = OnceLock::new();

/// Once this flag is set, no write waits for a reader that is stuck.
pub fn give_up_when(stop: &Arc<AtomicBool>) {
    STOP.get_or_init(|| Arc::clone(stop));
}

/// Why the process is not healthy, if a reader of its output is stuck.
pub fn trouble() -> Option<&'static str> {
    let streams = [
        (&ERR, "nobody reads the agent's standard error, so its log is being lost"),
        (&OUT, "nobody reads the agent's standard output, so its runs wait"),
    ];
    streams.into_iter().find(|(stream, _)| stream.is_stuck() && !stream.has_room(0)).map(|s| s.1)
}

impl Stream {
    const fn new(fd: RawFd) -> Self {
        let is_lossy = AtomicBool::new(false);
        Self { fd, turn: Mutex::new(()), full_since: Mutex::new(None), is_lossy }
    }

    /// From now on, losing text is better than waiting for a reader that is stuck.
    pub fn make_lossy(&self) {
        self.is_lossy.store(true, Relaxed);
    }

    /// Fails with [`ErrorKind::TimedOut`] if it has given up on the reader.
    pub fn write(&self, mut bytes: &[u8]) -> io::Result<()> {
        let _turn = self.turn.lock();
        while !bytes.is_empty() {
            if let Some(count) = self.write_some(bytes)? {
                *self.full_since.lock() = None;
                bytes = &bytes[count..];
                continue;
            }
            self.full_since.lock().get_or_insert_with(Instant::now);
            let is_stopping = STOP.get().is_some_and(|stop| stop.load(Relaxed));
            if (is_stopping || self.is_lossy.load(Relaxed)) && self.is_stuck() {
                return Err(io::Error::new(ErrorKind::TimedOut, "nobody reads it"));
            }
            self.has_room(PULSE);
        }
        Ok(())
    }

    /// Writes as much as cannot block. `None` if there is no room.
    fn write_some(&self, bytes: &[u8]) -> io::Result<Option<usize>> {
        // Both streams may be one pipe, and the room that one has found must not go to the other.
        static WRITING: Mutex<()> = Mutex::new(());
        let _writing = WRITING.lock();
        if !self.has_room(0) {
            return Ok(None);
        }
        // SAFETY: Rust opens the standard streams before `main`, and nothing closes them.
        let fd = unsafe { BorrowedFd::borrow_raw(self.fd) };
        match rustix::io::write(fd, &bytes[..bytes.len().min(libc::PIPE_BUF)]) {
            Ok(count) => Ok(Some(count)),
            Err(rustix::io::Errno::INTR | rustix::io::Errno::AGAIN) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Also true if a write would fail at once.
    fn has_room(&self, wait_in_ms: i32) -> bool {
        let mut stream = libc::pollfd { fd: self.fd, events: libc::POLLOUT, revents: 0 };
        // SAFETY: the pointer is to one local, and the count is one.
        unsafe { libc::poll(&mut stream, 1, wait_in_ms) > 0 }
    }

    fn is_stuck(&self) -> bool {
        self.full_since.lock().is_some_and(|since| since.elapsed() >= PATIENCE)
    }
}
