//! Whether an input is ready, from the file itself and from what the journal knows of it.

use std::{
    fmt,
    path::{Path, PathBuf},
    time::Duration,
};

use crate::{
    fault::{Fault, OnPath, Result},
    fs::{self, Stamp, Writers},
    input::{Candidate, Ready},
    journal::{Handover, Known, State},
    meter::Meter,
    rule::{Companion, Rule},
    services::Services,
    setting::Span,
};

pub const BLIND_TO_WRITERS: &str = "the kernel cannot tell here whether a file is still open for writing (that \
    takes a local file system, and CAP_LEASE or ownership of the file); set a longer `settle` or a `ready-marker`";

pub enum Standing {
    /// There is nothing to do until it changes. Says why.
    Rests(&'static str),
    Waits(Wait),
    Ready(Box<Ready>),
}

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

impl Services {
    pub fn standing(
        &self,
        rule: &Rule,
        candidate: Candidate,
        known: Option<Known>,
        handover: Option<Handover>,
    ) -> Standing {
        self.judge_input(rule, candidate, known, handover).unwrap_or_else(Standing::Waits)
    }

    fn judge_input(
        &self,
        rule: &Rule,
        candidate: Candidate,
        known: Option<Known>,
        handover: Option<Handover>,
    ) -> Result<Standing, Wait> {
        const KEPT: Standing = Standing::Rests("it has been processed, and is kept");
        self.journal.check_path(candidate.path()).map_err(Wait::Fault)?;
        let stamp = candidate.stamp;
        let same = known.as_ref().filter(|known| known.stamp.looks_like(&stamp));
        let asked = same.is_some_and(|known| known.asked);
        let handover = handover.filter(|handover| handover.is_of(&stamp));
        match same.map(|known| (known.state, known.has_stamp(&stamp))) {
            _ if known.as_ref().is_some_and(|k| k.state == State::Running) => {
                return Err(Wait::Running);
            }
            Some((State::Done, true)) => return Ok(KEPT),
            Some((State::Ignored, _)) => {
                return Ok(Standing::Rests(
                    "it lay there before the rule, which has `existing = \"ignore\"`",
                ));
            }
            _ if !asked && handover.as_ref().is_some_and(|handover| handover.rule == rule.id) => {
                return Ok(Standing::Rests("this rule put it there itself"));
            }
            _ => {}
        }

        // What a rule published is whole, and what was tried before had settled then.
        let is_settled = handover.is_some() || asked || same.is_some_and(|k| k.has_stamp(&stamp));
        let left = rule.intake.settle.saturating_sub(candidate.unchanged_for);
        if !left.is_zero() && !is_settled {
            return Err(Wait::Settle(left));
        }
        let mut ready = Ready::new(candidate);
        ready.is_unchecked = !check_writers(&ready.candidate)?;
        if let Some(hash) = same.filter(|k| k.state == State::Done).and_then(|k| k.hash.as_ref())
            && self.has_content(rule, &ready.candidate, hash).map_err(Wait::Fault)?
        {
            return Ok(KEPT);
        }
        if let Some(path) = rule.intake.missing_requirement() {
            return Err(Wait::Required(path.clone()));
        }
        find_companions(rule, &mut ready, asked)?;
        if !asked {
            self.check_marker(rule, &ready, known.as_ref())?;
        }

        if let Some(known) = same.filter(|k| k.state == State::Incomplete && k.has_stamp(&stamp))
            && known.checksum == ready.checksum.as_ref().map(|checksum| checksum.1)
        {
            let left = rule.intake.incomplete_timeout.saturating_sub(known.age);
            if !left.is_zero() {
                return Err(Wait::Incomplete(left, ready.checksum.map(|checksum| checksum.0)));
            }
            ready.is_final = true;
        }
        ready.is_final |= rule.intake.incomplete_timeout.is_zero();
        ready.depth = handover.map_or(0, |handover| handover.depth);
        ready.known = same.filter(|known| known.state != State::Done).cloned();
        let keeps_its_place = |known: &&Known| known.state != State::Incomplete;
        ready.rank = ready.known.as_ref().filter(keeps_its_place).and_then(|k| k.rank).unwrap_or(0);
        Ok(Standing::Ready(Box::new(ready)))
    }

    /// A marker approves one version: the one that was processed and kept, or that waits with it.
    fn check_marker(&self, rule: &Rule, ready: &Ready, known: Option<&Known>) -> Result<(), Wait> {
        let Some((path, marker)) = &ready.marker else { return Ok(()) };
        let input = &ready.candidate.stamp;
        let approval = self.journal.approval(rule.id, ready.path()).map_err(Wait::Fault)?;
        let of_other = approval.filter(|approval| !approval.input.looks_like(input));
        let mut used =
            known.and_then(|known| known.marker).into_iter().chain(of_other.map(|a| a.marker));
        // A sender may keep the marker's mtime. A `chmod` before the input's last change is no such sign.
        let is_same = |used: Stamp| {
            used.mtime == marker.mtime && (used.ctime == marker.ctime || marker.ctime < input.ctime)
        };
        if used.any(is_same) { Err(Wait::NewMarker(path.clone())) } else { Ok(()) }
    }

    /// A `chmod`, a remount and a rewrite with the old size and mtime differ only in the content.
    fn has_content(&self, rule: &Rule, candidate: &Candidate, hash: &str) -> Result<bool> {
        let meter = Meter::new(rule.limits, self.stop.clone());
        let mut found = String::new();
        for (file, _) in &candidate.files {
            let identity = self.store.identify(file, &meter)?;
            found += &identity.ok_or(std::io::ErrorKind::NotFound).on("read", file)?.hash;
        }
        match found == hash {
            true => self.journal.restamp(rule.id, candidate.path(), &candidate.stamp)?,
            false => self.journal.forget_hash(rule.id, candidate.path(), hash)?,
        }
        Ok(found == hash)
    }
}

/// False if the kernel could not tell. A file that cannot be opened is left for its run to report.
fn check_writers(candidate: &Candidate) -> Result<bool, Wait> {
    let mut is_certain = true;
    for (file, _) in &candidate.files {
        match fs::open_plain(file).map(|file| fs::writers(&file)) {
            Ok(Writers::Some) => return Err(Wait::Writer),
            // Samba holds a write lease for its client.
            Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => {
                return Err(Wait::Writer);
            }
            Ok(Writers::Unknown) => is_certain = false,
            Ok(Writers::None) | Err(_) => {}
        }
    }
    Ok(is_certain)
}

fn find_companions(rule: &Rule, ready: &mut Ready, asked: bool) -> Result<(), Wait> {
    let find = |companion: Option<&Companion>, missing: fn(PathBuf) -> Wait| {
        let Some(companion) = companion else { return Ok(None) };
        let path = companion.path(&ready.candidate.input).map_err(Wait::Fault)?;
        match Stamp::at(&path).on("open", &path).map_err(Wait::Fault)? {
            Some(stamp) => Ok(Some((path, stamp))),
            // It was there for the first run, and may have left with another input since.
            None if asked => Ok(None),
            None => Err(missing(path)),
        }
    };
    let selector = rule.intake.selector();
    let marker = find(selector.marker.as_ref(), Wait::Marker)?;
    let checksum = find(selector.checksum.as_ref(), Wait::Checksum)?;
    (ready.marker, ready.checksum) = (marker, checksum);
    Ok(())
}
