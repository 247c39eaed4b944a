//! Whether an input is ready, from the file itself and from what the journal knows of it.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use jiff::Timestamp;

use super::wait::Wait;
use crate::{
    fault::Result,
    fs::{self, Stamp, Writers},
    input::{Candidate, Finder, Ready, identify},
    journal::{Handover, Known, State},
    meter::Meter,
    parallel,
    rule::{Companion, Rule, is_unfinished, may_be_of_rsync},
    services::Services,
    store::Item,
};

/// The defaults of `settle`: where open writers can be seen, and where they cannot.
pub const SETTLE: Duration = Duration::from_secs(2);
pub const SETTLE_UNSEEN: Duration = Duration::from_secs(60);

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

/// Tells for how long this version of a file has been unchanged.
pub type Age<'a> = &'a dyn Fn(&Path, &Stamp) -> Duration;

/// One round of decisions about a rule's inputs. It lists each folder at most once.
pub struct Check<'a> {
    services: &'a Services,
    rule: &'a Rule,
    meter: &'a Meter,
    finder: Finder<'a>,
    age_of_companion: Age<'a>,
}

impl<'a> Check<'a> {
    pub fn new(
        services: &'a Services,
        rule: &'a Rule,
        meter: &'a Meter,
        age_of_companion: Age<'a>,
    ) -> Self {
        let finder = Finder::new(&*services.source, &rule.intake, meter);
        Self { services, rule, meter, finder, age_of_companion }
    }

    /// `known` and `handover` are what the journal has under the input's path.
    pub fn verdict(
        &mut self,
        candidate: Candidate,
        known: Option<Known>,
        handover: Option<Handover>,
    ) -> Verdict {
        self.decide(candidate, known.as_ref(), handover).unwrap_or_else(Verdict::Wait)
    }

    fn decide(
        &mut self,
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

        let old_enough = stamp.modified().checked_add(intake.min_age).unwrap_or(Timestamp::MAX);
        if !asked && !intake.min_age.is_zero() && Timestamp::now() < old_enough {
            return Err(Wait::MinAge(old_enough));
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
        self.find_vouchers(&mut ready, asked)?;
        self.find_companions(&mut ready, asked)?;
        if !asked {
            self.check_marker(&ready, known)?;
        }

        if let Some(known) = untouched.filter(|known| known.state == State::Incomplete)
            && known.checksum == ready.checksum()
        {
            let left = intake.incomplete_timeout.saturating_sub(known.age);
            if !left.is_zero() {
                return Err(Wait::Incomplete(left, ready.checksums.pop().map(|list| list.0)));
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

    /// Whether the upload is over, as far as time, names and open writers tell.
    fn check_upload(&mut self, ready: &mut Ready, is_settled: bool) -> Result<(), Wait> {
        let input = &ready.candidate;
        let age = if is_settled { Duration::MAX } else { input.unchanged_for };
        ready.is_unchecked = self.check_writers(&input.files, age)?;
        if let Some(contents) = &input.contents {
            // A file that only looks like one of rsync's must not hold the folder back for good.
            let is_recent = |stamp: Stamp| {
                let age = Timestamp::now().duration_since(stamp.changed());
                age.unsigned_abs() < self.rule.intake.incomplete_timeout
            };
            let is_unfinished = |(path, item): &(&Path, Item)| {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                is_unfinished(&name, *item == Item::Folder)
                    || may_be_of_rsync(&name) && item.stamp().is_some_and(is_recent)
            };
            contents
                .iter()
                .find(is_unfinished)
                .map_or(Ok(()), |(path, _)| Err(Wait::Unfinished(path.into())))
        } else if input.stamp.size == 0 {
            let download = self.finder.download_of(input.path()).map_err(Wait::Fault)?;
            download.map_or(Ok(()), |path| Err(Wait::Unfinished(path)))
        } else {
            Ok(())
        }
    }

    /// Passes files that have settled and have no writer. Gives true if their writers cannot be
    /// seen, and nothing else vouches for them.
    fn check_writers(&self, files: &[(PathBuf, Stamp)], age: Duration) -> Result<bool, Wait> {
        let (intake, source) = (&self.rule.intake, &self.services.source);
        let settle = |default: Duration| {
            let left = intake.settle.unwrap_or(default).saturating_sub(age);
            let is_whole = || source.features(fs::parent(&files[0].0)).is_whole_when_listed;
            if left.is_zero() || is_whole() { Ok(()) } else { Err(Wait::Settle(left)) }
        };
        settle(SETTLE)?;
        let by_folder = files.chunk_by(|a, b| fs::parent(&a.0).as_os_str() == fs::parent(&b.0));
        let batches: Vec<_> =
            by_folder.flat_map(|files| files.chunks(parallel::FILES_IN_BATCH)).collect();
        let meter = self.meter;
        let found = parallel::map(parallel::for_local_files(), &batches, |batch| {
            meter.beat();
            Ok(source.writers(&batch.iter().map(|file| &*file.0).collect::<Vec<_>>()))
        });
        let is_unchecked = match found
            .map_err(Wait::Fault)?
            .into_iter()
            .zip(batches)
            .max_by_key(|found| found.0)
        {
            Some((Writers::Some, batch)) => {
                let is_open = |file: &&PathBuf| source.writers(&[file]) == Writers::Some;
                let named =
                    batch.iter().map(|file| &file.0).filter(|_| files.len() > 1).find(is_open);
                return Err(Wait::Writer(named.cloned()));
            }
            Some((Writers::Unknown, _)) => !intake.selector().is_vouched_for(),
            Some((Writers::None, _)) | None => false,
        };
        if is_unchecked { settle(SETTLE_UNSEEN).map(|()| true) } else { Ok(false) }
    }

    /// Finds the input's markers and checksum files.
    fn find_vouchers(&mut self, ready: &mut Ready, asked: bool) -> Result<(), Wait> {
        let (input, selector) = (&ready.candidate, self.rule.intake.selector());
        let mut find = |companion: Option<&Companion>, missing: fn(PathBuf) -> Wait| {
            let Some(companion) = companion else { return Ok(Vec::new()) };
            let found = self.finder.find(companion, &input.input).map_err(Wait::Fault)?;
            // It was there for the first run, and may have left with another input since.
            match found.is_empty() && !asked {
                true => Err(missing(companion.path(&input.input).map_err(Wait::Fault)?)),
                false => Ok(found),
            }
        };
        let markers = find(selector.marker.as_ref(), Wait::Marker)?;
        let has_wildcards = selector.checksum.as_ref().is_some_and(|list| list.has_wildcards);
        let checksums = find(
            selector.checksum.as_ref(),
            if has_wildcards { Wait::Sum } else { Wait::Checksum },
        )?;
        // The sender may have finished the input and written the marker since the input was
        // stamped. The marker must not be used up on that unfinished version.
        if !markers.is_empty() && !input.is_unchanged(self.meter).map_err(Wait::Fault)? {
            return Err(Wait::Settle(Duration::ZERO));
        }
        (ready.markers, ready.checksums) = (markers, checksums);
        Ok(())
    }

    fn find_companions(&mut self, ready: &mut Ready, asked: bool) -> Result<(), Wait> {
        let (input, intake) = (&ready.candidate, &self.rule.intake);
        for companion in &intake.selector().companions {
            let found = self.finder.find(companion, &input.input).map_err(Wait::Fault)?;
            if found.is_empty() {
                let path = companion.path(&input.input).map_err(Wait::Fault)?;
                let left = intake.incomplete_timeout.saturating_sub(input.unchanged_for);
                if !left.is_zero() && !asked {
                    return Err(Wait::Companion(left, path));
                }
                (ready.missing_companion, ready.is_final) = (Some(path), true);
            }
            for file in found {
                let age =
                    if asked { Duration::MAX } else { (self.age_of_companion)(&file.0, &file.1) };
                ready.is_unchecked |= self.check_writers(std::slice::from_ref(&file), age)?;
                ready.companions.extend((!ready.companions.contains(&file)).then_some(file));
            }
        }
        Ok(())
    }

    /// A marker approves one version: the one that was processed and kept, or that waits with it.
    fn check_marker(&self, ready: &Ready, known: Option<&Known>) -> Result<(), Wait> {
        let Some(((path, _), marker)) = ready.markers.first().zip(ready.marker()) else {
            return Ok(());
        };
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
        let input = &ready.candidate;
        let found = input.hash(identify(&*input.source, &input.files, self.meter)?.iter());
        let (journal, rule) = (&self.services.journal, self.rule.id);
        for (file, stamp) in ready.candidate.files.iter().filter(|_| found == hash) {
            self.services.source.release(file, stamp, true)?;
        }
        match found == hash {
            true => journal.restamp(rule, ready.path(), &ready.candidate.stamp)?,
            false => journal.forget_hash(rule, ready.path(), hash)?,
        }
        Ok(found == hash)
    }
}
