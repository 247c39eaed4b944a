//! Checks the inputs that have changed or are due, and tells the scheduler what it found.

use std::{
    path::{Path, PathBuf},
    time::Instant,
};

use jiff::Timestamp;

use super::{scanner::Scanner, scheduler::Scheduler, unmatched::Unmatched, window::Window};
use crate::{
    fault::{Fault, Result},
    fs::Stamp,
    input::{Candidate, Ready},
    meter::Meter,
    ready::{Check, Verdict, Wait},
    rule::Rule,
    services::Services,
};

/// The journal is asked about this many inputs in one transaction.
const LOOKUPS: usize = 1000;

/// One round of checks, with the parts of a rule's loop that it needs.
pub struct Checker<'a> {
    pub services: &'a Services,
    pub rule: &'a Rule,
    pub meter: &'a Meter,
    pub scanner: &'a mut Scanner,
    pub scheduler: &'a mut Scheduler,
    pub window: &'a mut Window,
    pub unmatched: &'a mut Unmatched,
    pub now: Instant,
}

#[derive(Default)]
pub struct Findings {
    /// An input was queued whose writers cannot be seen.
    pub has_unchecked: bool,
    pub journal_fault: Option<JournalFault>,
}

/// The journal could not be read or written.
pub struct JournalFault {
    pub fault: Fault,
    /// One of the inputs that wait because of it.
    pub input: Option<PathBuf>,
}

impl Checker<'_> {
    pub fn run(mut self) -> Findings {
        let (mut findings, mut ready) = (Findings::default(), Vec::new());
        let mut candidates = self.due_candidates().into_iter().peekable();
        while candidates.peek().is_some() && !self.services.is_stopping() {
            let batch: Vec<Candidate> = candidates.by_ref().take(LOOKUPS).collect();
            let paths: Vec<PathBuf> = batch.iter().map(|input| input.path().to_owned()).collect();
            if let Err(fault) = self.check(batch, &mut ready) {
                findings.journal_fault = Some(self.put_off(paths, fault));
            }
        }
        findings.has_unchecked = ready.iter().any(|ready| ready.is_unchecked)
            && !self.rule.intake.selector().is_remote();
        match self.rank(&mut ready) {
            Ok(()) => ready.into_iter().for_each(|ready| self.scheduler.enqueue(ready, self.now)),
            Err(fault) => {
                let paths = ready.iter().map(|ready| ready.path().to_owned()).collect();
                findings.journal_fault = Some(self.put_off(paths, fault));
            }
        }
        findings
    }

    fn due_candidates(&mut self) -> Vec<Candidate> {
        let scheduler = &mut *self.scheduler;
        let mut paths = scheduler.take_due(self.now);
        paths.retain(|path| !scheduler.is_running(path));
        self.scanner.refresh(&paths, self.now);
        let tracker = &mut self.scanner.tracker;
        paths.extend(tracker.take_changed().filter(|path| !scheduler.is_running(path)));
        paths.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
        paths.dedup_by(|a, b| a.as_os_str() == b.as_os_str());
        let mut candidates = Vec::new();
        for (path, candidate) in tracker.candidates(paths, self.now) {
            match candidate {
                Some(candidate) => candidates.push(candidate),
                None => {
                    scheduler.forget(&path);
                    let stamp =
                        tracker.stamp(&path).filter(|_| self.rule.intake.is_unmatched(&path));
                    self.unmatched.note(path, stamp);
                }
            }
        }
        candidates
    }

    fn check(&mut self, candidates: Vec<Candidate>, ready: &mut Vec<Ready>) -> Result<()> {
        let paths: Vec<&Path> = candidates.iter().map(Candidate::path).collect();
        let known = self.services.journal.known(self.rule.id, &paths)?;
        let age = |path: &Path, stamp: &Stamp| self.scanner.tracker.age(path, stamp, self.now);
        let mut check = Check::new(self.services, self.rule, self.meter, &age);
        for (candidate, (known, handover)) in candidates.into_iter().zip(known) {
            let path = candidate.path().to_owned();
            self.meter.beat();
            match check.verdict(candidate, known, handover) {
                Verdict::Done(_) => self.scheduler.forget(&path),
                Verdict::Wait(wait) => self.scheduler.wait(&path, wait, self.now),
                Verdict::Ready(_) if let Some(fault) = &self.scanner.hold_up => {
                    self.scheduler.wait(&path, Wait::Fault(fault.clone()), self.now);
                }
                Verdict::Ready(found) => ready.extend(self.scheduler.admit(*found, self.now)),
            }
        }
        Ok(())
    }

    /// Notes in the journal that these inputs are ready. Those that have no rank yet get theirs in
    /// the order of their mtimes.
    fn rank(&mut self, ready: &mut [Ready]) -> Result<()> {
        if ready.is_empty() {
            return Ok(());
        }
        let (journal, rule) = (&self.services.journal, self.rule);
        ready.sort_by_key(|ready| ready.candidate.stamp.mtime);
        journal.approve(rule.id, &ready.iter().filter_map(Ready::approval).collect::<Vec<_>>())?;
        let arrived = ready.iter().filter_map(|ready| self.arrival_before_start(ready)).min();
        self.window.open(journal, rule, arrived)?;
        let new = ready.iter().filter(|ready| ready.rank == 0);
        let new: Vec<_> = new.map(|ready| (ready.path(), ready.candidate.stamp)).collect();
        let ranks = journal.turns(rule.id, &new, !rule.parallel && rule.collect.is_none())?;
        let new = ready.iter_mut().filter(|ready| ready.rank == 0);
        new.zip(ranks).for_each(|(ready, rank)| ready.rank = rank);
        Ok(())
    }

    /// When the input came, by its own times, if it was there at the rule's first scan.
    fn arrival_before_start(&self, ready: &Ready) -> Option<Timestamp> {
        let watched_for = self.now.saturating_duration_since(self.scanner.first_scan?);
        let vouchers = ready.files_beside().map(|file| file.1.ctime);
        let arrived = vouchers.fold(ready.candidate.stamp.ctime, i64::max);
        let was_there = ready.known.is_none() && ready.candidate.unchanged_for >= watched_for;
        Timestamp::from_nanosecond(arrived.into()).ok().filter(|_| was_there)
    }

    fn put_off(&mut self, mut paths: Vec<PathBuf>, fault: Fault) -> JournalFault {
        paths.iter().for_each(|p| self.scheduler.wait(p, Wait::Fault(fault.clone()), self.now));
        JournalFault { fault, input: paths.pop() }
    }
}
