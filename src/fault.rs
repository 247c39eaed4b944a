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
            Self::Unavailable | Self::DiskFull => Blame::Surroundings,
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
            _ => (Code::Unavailable, "check that the path exists and that its disk or share works"),
        };
        Self::new(code, format!("cannot {action} {}: {error}", path.display()), remedy)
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

/// For errors out of a stack of decoders. Every file under them tags its own errors, so an
/// untagged one is a decoder's complaint about the bytes.
impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        match error.downcast::<Self>() {
            Ok(fault) => fault,
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                Self::truncated("the data ends early")
            }
            Err(error) => Self::damaged(error.to_string()),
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

/// Runs `work`, and turns a panic in it into a fault: a decoder's bug costs one run, not the agent.
pub fn contained<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|_| {
        Err(Fault::new(
            Code::Damaged,
            "an internal check failed while this file was processed",
            "ask the sender for a new copy, and report this as a bug in dropwright",
        ))
    })
}
