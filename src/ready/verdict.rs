//! Whether an input is ready, from the file itself and from what the journal knows of it.

use std::{
    fmt,
    path::{Path, PathBuf},
    time::Duration,
};

use crate::{
    fault::{Fault, Result},
    fs::{self, Stamp, Writers},
    input::{Candidate, Ready, identify},
    journal::{Handover, Known, State},
    meter::Meter,
    rule::{Companion, Rule},
    services::Services,
    setting::Span,
};

/// The defaults of `settle`: where open writers can be seen, and where they cannot.
const SETTLE: Duration = Duration::from_secs(2);
const SETTLE_UNSEEN: Duration = Duration::from_secs(60);

pub const UNSEEN_WRITERS: &str = "the kernel cannot tell here whether a file is still open for writing (that \
    takes a local file system that is not exported by NFS, and CAP_LEASE or ownership of the file), so an upload \
    that pauses for longer than `settle` looks whole; a `ready-marker` is safer";

/// What is to be done with an input now.
pub enum Verdict {
    /// Nothing, until it changes. Says why.
    Done(&'static str),
    Wait(Wait),
    Ready(Box<Ready>),
}

/// Why an input is not ready.
#[derive(Clone, Debug)]
pub enum Wait {
    /// For this much longer.
    Settle(Duration),
    Writer,
    Marker(PathBuf),
    NewMarker(PathBuf),
    Checksum(PathBuf),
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
            Self::Writer => write!(f, "a process has it open for writing"),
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
            Self::Incomplete(_, checksum) => checksum.as_deref(),
            _ => None,
        }
    }
}

/// Decides about one input. `known` and `handover` are what the journal has under its path.
pub fn check(
    services: &Services,
    rule: &Rule,
    candidate: Candidate,
    known: Option<Known>,
    handover: Option<Handover>,
    meter: &Meter,
) -> Verdict {
    let check = Check { services, rule, meter };
    check.decide(candidate, known.as_ref(), handover).unwrap_or_else(Verdict::Wait)
}

struct Check<'a> {
    services: &'a Services,
    rule: &'a Rule,
    meter: &'a Meter,
}

impl Check<'_> {
    fn decide(
        &self,
        candidate: Candidate,
        known: Option<&Known>,
        handover: Option<Handover>,
    ) -> Result<Verdict, Wait> {
        const KEPT: Verdict = Verdict::Done("it has been processed, and is kept");
        let (intake, stamp) = (&self.rule.intake, candidate.stamp);
        self.services.journal.check_path(candidate.path()).map_err(Wait::Fault)?;
        let same = known.filter(|known| known.stamp.looks_like(&stamp));
        let untouched = same.filter(|known| known.has_stamp(&stamp));
        let asked = same.is_some_and(|known| known.asked);
        let handover = handover.filter(|handover| handover.is_of(&stamp));
        match same.map(|known| known.state) {
            _ if known.is_some_and(|known| known.state == State::Running) => {
                return Err(Wait::Running);
            }
            Some(State::Done) if untouched.is_some() => return Ok(KEPT),
            Some(State::Ignored) => {
                return Ok(Verdict::Done(
                    "it lay there before the rule, which has `existing = \"ignore\"`",
                ));
            }
            _ if !asked && handover.as_ref().is_some_and(|h| h.rule == self.rule.id) => {
                return Ok(Verdict::Done("this rule put it there itself"));
            }
            _ => {}
        }

        let mut ready = Ready::new(candidate);
        // What a rule published is whole, and what was tried before had settled then.
        self.check_upload(&mut ready, handover.is_some() || asked || untouched.is_some())?;
        ready.is_unchecked &= handover.is_none();
        if let Some(hash) = same.filter(|k| k.state == State::Done).and_then(|k| k.hash.as_ref())
            && self.has_content(&ready, hash).map_err(Wait::Fault)?
        {
            return Ok(KEPT);
        }
        if let Some(path) = intake.missing_requirement(&*self.services.source) {
            return Err(Wait::Required(path.clone()));
        }
        self.find_companions(&mut ready, asked)?;
        if !asked {
            self.check_marker(&ready, known)?;
        }

        if let Some(known) = untouched.filter(|known| known.state == State::Incomplete)
            && known.checksum == ready.checksum.as_ref().map(|checksum| checksum.1)
        {
            let left = intake.incomplete_timeout.saturating_sub(known.age);
            if !left.is_zero() {
                return Err(Wait::Incomplete(left, ready.checksum.map(|checksum| checksum.0)));
            }
            ready.is_final = true;
        }
        ready.is_final |= intake.incomplete_timeout.is_zero();
        ready.depth = handover.map_or(0, |handover| handover.depth);
        ready.known = same.filter(|known| known.state != State::Done).cloned();
        let keeps_its_place = |known: &&Known| known.state != State::Incomplete;
        ready.rank = ready.known.as_ref().filter(keeps_its_place).and_then(|k| k.rank).unwrap_or(0);
        Ok(Verdict::Ready(Box::new(ready)))
    }

    /// Whether the upload is over, as far as time and open writers tell.
    fn check_upload(&self, ready: &mut Ready, is_settled: bool) -> Result<(), Wait> {
        let (intake, input) = (&self.rule.intake, &ready.candidate);
        let settle = |default: Duration| {
            let left = intake.settle.unwrap_or(default).saturating_sub(input.unchanged_for);
            let is_whole = || input.source.features(fs::parent(input.path())).is_whole_when_listed;
            if left.is_zero() || is_settled || is_whole() {
                Ok(())
            } else {
                Err(Wait::Settle(left))
            }
        };
        settle(SETTLE)?;
        for (file, _) in &input.files {
            self.meter.beat();
            match input.source.writers(file) {
                Writers::Some => return Err(Wait::Writer),
                Writers::Unknown => ready.is_unchecked = !intake.selector().is_vouched_for(),
                Writers::None => {}
            }
        }
        if ready.is_unchecked { settle(SETTLE_UNSEEN) } else { Ok(()) }
    }

    fn find_companions(&self, ready: &mut Ready, asked: bool) -> Result<(), Wait> {
        let input = &ready.candidate;
        let find = |companion: Option<&Companion>, missing: fn(PathBuf) -> Wait| {
            let Some(companion) = companion else { return Ok(None) };
            let path = companion.path(&input.input).map_err(Wait::Fault)?;
            match input.source.stamp(&path).map_err(Wait::Fault)? {
                Some(stamp) => Ok(Some((path, stamp))),
                // It was there for the first run, and may have left with another input since.
                None if asked => Ok(None),
                None => Err(missing(path)),
            }
        };
        let selector = self.rule.intake.selector();
        let marker = find(selector.marker.as_ref(), Wait::Marker)?;
        let checksum = find(selector.checksum.as_ref(), Wait::Checksum)?;
        // The sender may have finished the input and written the marker since the input was
        // stamped. The marker must not be used up on that unfinished version.
        for (file, stamp) in input.files.iter().filter(|_| marker.is_some()) {
            if input.source.stamp(file).map_err(Wait::Fault)? != Some(*stamp) {
                return Err(Wait::Settle(Duration::ZERO));
            }
        }
        (ready.marker, ready.checksum) = (marker, checksum);
        Ok(())
    }

    /// A marker approves one version: the one that was processed and kept, or that waits with it.
    fn check_marker(&self, ready: &Ready, known: Option<&Known>) -> Result<(), Wait> {
        let Some((path, marker)) = &ready.marker else { return Ok(()) };
        let input = &ready.candidate.stamp;
        let approval = self.services.journal.approval(self.rule.id, ready.path());
        let of_other = approval.map_err(Wait::Fault)?.filter(|a| !a.input.looks_like(input));
        let mut used =
            known.and_then(|known| known.marker).into_iter().chain(of_other.map(|a| a.marker));
        // A sender may keep the marker's mtime. A `chmod` before the input's last change is no such sign.
        let is_same = |used: Stamp| {
            used.mtime == marker.mtime && (used.ctime == marker.ctime || marker.ctime < input.ctime)
        };
        if used.any(is_same) { Err(Wait::NewMarker(path.clone())) } else { Ok(()) }
    }

    /// A `chmod`, a remount and a rewrite with the old size and mtime differ only in the content.
    fn has_content(&self, ready: &Ready, hash: &str) -> Result<bool> {
        let found: String = identify(ready, self.meter)?.iter().map(|file| &*file.hash).collect();
        let (journal, rule) = (&self.services.journal, self.rule.id);
        match found == hash {
            true => journal.restamp(rule, ready.path(), &ready.candidate.stamp)?,
            false => journal.forget_hash(rule, ready.path(), hash)?,
        }
        Ok(found == hash)
    }
}
