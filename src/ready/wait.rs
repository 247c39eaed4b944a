//! Why an input is not ready.

use std::{
    fmt,
    path::{Path, PathBuf},
    time::Duration,
};

use jiff::{Timestamp, tz::TimeZone};

use crate::{fault::Fault, setting::Span};

#[derive(Clone, Debug)]
pub enum Wait {
    /// For this much longer.
    Settle(Duration),
    /// It reaches `min-age` at this time.
    MinAge(Timestamp),
    /// Holds the file that is open, if the input has several.
    Writer(Option<PathBuf>),
    /// This file belongs to it, and has the name of an upload under way.
    Unfinished(PathBuf),
    /// Without this companion it fails after this much longer.
    Companion(Duration, PathBuf),
    Marker(PathBuf),
    NewMarker(PathBuf),
    Checksum(PathBuf),
    /// None of the checksum files that this path with wildcards matches lists the input.
    Sum(PathBuf),
    Required(PathBuf),
    /// It fails after this much longer, unless it or its checksum file changes.
    Incomplete(Duration, Option<PathBuf>),
    /// A run holds it.
    Running,
    Fault(Fault),
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Settle(left) => {
                write!(f, "it must stay unchanged for another {} to settle", Span(*left))
            }
            Self::MinAge(time) => {
                let time = time.to_zoned_datetime(TimeZone::system());
                write!(
                    f,
                    "it is younger than `min-age` until {}",
                    time.strftime("%Y-%m-%d %H:%M:%S")
                )
            }
            Self::Unfinished(path) => write!(f, "{} is an unfinished upload", path.display()),
            Self::Companion(left, path) => write!(
                f,
                "its companion {} does not exist yet, and it fails unless that comes within {}",
                path.display(),
                Span(*left)
            ),
            Self::Writer(None) => write!(f, "a process has it open for writing"),
            Self::Writer(Some(path)) => {
                write!(f, "a process has {} open for writing", path.display())
            }
            Self::Sum(path) => {
                write!(f, "no checksum-file {} has a sum for it yet", path.display())
            }
            Self::Marker(path) => {
                write!(f, "its ready-marker {} does not exist yet", path.display())
            }
            Self::NewMarker(path) => write!(
                f,
                "its ready-marker {} approved an earlier version, and must be written again",
                path.display()
            ),
            Self::Checksum(path) => {
                write!(f, "its checksum-file {} does not exist yet", path.display())
            }
            Self::Required(path) => {
                write!(f, "the rule requires {}, which does not exist", path.display())
            }
            Self::Incomplete(left, _) => {
                write!(f, "it is incomplete, and fails unless it changes within {}", Span(*left))
            }
            Self::Running => write!(f, "a run of it has not ended yet"),
            Self::Fault(fault) => fault.fmt(f),
        }
    }
}

impl Wait {
    /// The file whose arrival may end the wait.
    pub fn file(&self) -> Option<&Path> {
        match self {
            Self::Marker(path) | Self::NewMarker(path) | Self::Checksum(path) => Some(path),
            Self::Unfinished(path) | Self::Companion(_, path) | Self::Sum(path) => Some(path),
            Self::Incomplete(_, checksum) => checksum.as_deref(),
            _ => None,
        }
    }
}
