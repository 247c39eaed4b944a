//! Why a run could not be done: whose fault it is, what happened, and what would mend it.
//!
//! A fault is made at the lowest reader or writer and travels through decoders inside an
//! [`io::Error`], so that a full disk under a decoder never reads as a damaged archive.

use std::{fmt, io, path::Path};

use rustix::io::Errno;

pub type Result<T, E = Fault> = std::result::Result<T, E>;

/// Whose fault it is. The run's status follows from this alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blame {
    /// The same input would fail again.
    Input,
    /// More of the input may still arrive.
    Incomplete,
    /// The input is fine; the machine, a share or a server is not.
    Surroundings,
    /// The attempt was given up and proves nothing.
    Interrupted,
}

/// The closed set of things that go wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    /// Bytes that contradict their format or its checksums.
    Damaged,
    UnknownFormat,
    /// Valid, but it uses a feature that is not built.
    Unsupported,
    Password,
    /// A path that climbs out, is too long or cannot be a file name.
    BadPath,
    /// Past a stated limit.
    Limit,
    /// Text or records that cannot be read or written as the rule asks.
    BadData,
    /// Two things want one name.
    Clash,
    /// A program or server gave a final no.
    Rejected,
    /// The input ends early, lacks a volume or contradicts its checksum file.
    Truncated,
    /// A file, folder, program, server or database is out of reach.
    Unavailable,
    DiskFull,
    /// A panic, or an error that does not say whose fault it is. It proves nothing against the input.
    Unknown,
    /// The input changed during its run.
    Changed,
    /// The agent is stopping.
    Stopped,
    /// A step learned something that it needed at the start; the pipeline goes again.
    Again,
}

impl Code {
    pub fn blame(self) -> Blame {
        match self {
            Self::Damaged
            | Self::UnknownFormat
            | Self::Unsupported
            | Self::Password
            | Self::BadPath
            | Self::Limit
            | Self::BadData
            | Self::Clash
            | Self::Rejected => Blame::Input,
            Self::Truncated => Blame::Incomplete,
            Self::Unavailable | Self::DiskFull | Self::Unknown => Blame::Surroundings,
            Self::Changed | Self::Stopped | Self::Again => Blame::Interrupted,
        }
    }
}

/// Shown as `entry: cause; remedy`. The run adds the input's name in front.
#[derive(Clone, Debug)]
pub struct Fault(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    code: Code,
    subject: Option<String>,
    cause: String,
    remedy: String,
}

impl Fault {
    /// `cause` and `remedy` are lower-case clauses without a full stop.
    pub fn new(code: Code, cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        let (cause, remedy) = (cause.into(), remedy.into());
        Self(Box::new(Details { code, subject: None, cause, remedy }))
    }

    pub fn damaged(cause: impl Into<String>) -> Self {
        Self::new(Code::Damaged, cause, "the file is damaged, so ask the sender for a new copy")
    }

    pub fn truncated(cause: impl Into<String>) -> Self {
        Self::new(Code::Truncated, cause, "let the upload finish, or send the file again")
    }

    pub fn stopped() -> Self {
        Self::new(Code::Stopped, "stopped", "it is redone at the next start")
    }

    /// `key` is the key of `limits` that was passed.
    pub fn limit(key: &str, cause: impl Into<String>) -> Self {
        Self::new(Code::Limit, cause, format!("if the input is genuine, raise `{key}` in `limits`"))
    }

    /// A failed system call. `action` completes "cannot …": `"read"`, `"create"`.
    pub fn io(action: &str, path: &Path, error: impl Into<io::Error>) -> Self {
        let error = match error.into().downcast::<Self>() {
            Ok(fault) => return fault,
            Err(error) => error,
        };
        let (code, remedy) = match Errno::from_io_error(&error) {
            Some(Errno::NOSPC | Errno::DQUOT) => (Code::DiskFull, "free some space there"),
            Some(Errno::NAMETOOLONG) => (Code::BadPath, "send it with a shorter name"),
            Some(Errno::ILSEQ) => (Code::BadPath, "set `target-names = \"windows\"` or rename it"),
            Some(Errno::FBIG) => (Code::Limit, "choose a file system that holds larger files"),
            Some(Errno::ACCESS | Errno::PERM) => {
                (Code::Unavailable, "give the user that runs dropwright access to it")
            }
            Some(Errno::ROFS) => (Code::Unavailable, "mount it for writing"),
            Some(Errno::MFILE | Errno::NFILE) => {
                (Code::Unavailable, "raise the limit on open files (`ulimit -n`, `LimitNOFILE=`)")
            }
            None if error.kind() == io::ErrorKind::InvalidData => {
                (Code::Unavailable, "save it as UTF-8")
            }
            _ => (Code::Unavailable, "check that the path exists and that its disk or share works"),
        };
        Self::new(code, format!("cannot {action} {}: {error}", path.display()), remedy)
    }

    /// The system has refused a new thread or process. `what` completes "cannot …".
    pub fn no_task(what: &str, error: &io::Error) -> Self {
        let remedy = "raise the limit on processes and threads (`ulimit -u`, `TasksMax=`, \
            `--pids-limit`), or lower `workers`";
        Self::new(Code::Unavailable, format!("cannot {what}: {error}"), remedy)
    }

    pub fn no_thread(error: io::Error) -> Self {
        Self::no_task("start a thread", &error)
    }

    /// For an error that comes straight out of a library's decoder. Libraries use any kind for
    /// their complaints about the bytes, so only what the system has reported is not the input's.
    pub fn of_decoder(error: io::Error) -> Self {
        let is_the_systems =
            error.raw_os_error().is_some() || error.kind() == io::ErrorKind::OutOfMemory;
        match error.downcast::<Self>() {
            Ok(fault) => fault,
            Err(error) if is_the_systems => Self::unknown(error.to_string()),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                Self::truncated("the data ends early")
            }
            Err(error) => Self::damaged(error.to_string()),
        }
    }

    /// The fault that a library has wrapped in its own error, if there is one.
    pub fn inside(error: &(dyn std::error::Error + 'static)) -> Option<Self> {
        std::iter::successors(Some(error), |error| error.source()).find_map(|error| {
            let shared = error.downcast_ref::<std::sync::Arc<io::Error>>().map(|shared| &**shared);
            shared.or(error.downcast_ref())?.get_ref()?.downcast_ref().cloned()
        })
    }

    fn unknown(cause: impl Into<String>) -> Self {
        let remedy = "it is tried again; if this goes on, report it as a bug in dropwright";
        Self::new(Code::Unknown, cause, remedy)
    }

    /// Names the entry that the fault is about, unless a closer step already has.
    pub fn about(mut self, subject: impl fmt::Display) -> Self {
        self.0.subject.get_or_insert_with(|| subject.to_string());
        self
    }

    /// The same fault in something that cannot grow any more, such as an archive inside a whole one.
    pub fn settled(self) -> Self {
        match self.0.code {
            Code::Truncated => Self(Box::new(Details {
                subject: self.0.subject,
                ..*Self::damaged(self.0.cause).0
            })),
            _ => self,
        }
    }

    pub fn with_remedy(mut self, remedy: &str) -> Self {
        self.0.remedy = remedy.into();
        self
    }

    pub fn subject(&self) -> Option<&str> {
        self.0.subject.as_deref()
    }

    pub fn cause(&self) -> &str {
        &self.0.cause
    }

    /// What happened, and to which entry, without the remedy.
    pub fn without_remedy(&self) -> String {
        let Details { subject, cause, .. } = &*self.0;
        subject.as_ref().map_or_else(|| cause.clone(), |subject| format!("{subject}: {cause}"))
    }

    pub fn code(&self) -> Code {
        self.0.code
    }

    pub fn blame(&self) -> Blame {
        self.0.code.blame()
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(subject) = &self.0.subject {
            write!(f, "{subject}: ")?;
        }
        write!(f, "{}; {}", self.0.cause, self.0.remedy)
    }
}

impl std::error::Error for Fault {}

impl From<Fault> for io::Error {
    fn from(fault: Fault) -> Self {
        Self::other(fault)
    }
}

/// An error counts against the input only if it says so: by the fault inside it, or by one of the
/// kinds that mean bad or short data. A decoder that uses other kinds needs [`Fault::of_decoder`].
impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::{InvalidData, InvalidInput, UnexpectedEof};
        match error.kind() {
            InvalidData | InvalidInput | UnexpectedEof => Self::of_decoder(error),
            _ => error.downcast().unwrap_or_else(|error| Self::unknown(error.to_string())),
        }
    }
}

/// Turns the result of a system call into a fault that names the file.
pub trait OnPath<T> {
    fn on(self, action: &str, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> OnPath<T> for std::result::Result<T, E> {
    fn on(self, action: &str, path: &Path) -> Result<T> {
        self.map_err(|error| Fault::io(action, path, error))
    }
}

/// Runs `work`, and turns a panic in it into a fault: a bug holds up one run, not the agent.
pub fn contained<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|_| {
        Err(Fault::unknown("an internal check failed while this file was processed"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_complaint_about_the_bytes_is_the_inputs() {
        let blame = |error: io::Error| Fault::from(error).blame();
        assert_eq!(blame(io::Error::other("?")), Blame::Surroundings);
        assert_eq!(blame(Errno::INVAL.into()), Blame::Surroundings);
        assert_eq!(blame(io::ErrorKind::InvalidData.into()), Blame::Input);
        assert_eq!(blame(io::ErrorKind::UnexpectedEof.into()), Blame::Incomplete);
        assert_eq!(blame(Fault::damaged("bad").into()), Blame::Input);
        assert_eq!(Fault::of_decoder(io::Error::other("bad frame")).blame(), Blame::Input);
        assert_eq!(Fault::of_decoder(Errno::IO.into()).blame(), Blame::Surroundings);
        assert_eq!(contained::<()>(|| panic!("a bug")).unwrap_err().blame(), Blame::Surroundings);
    }
}
