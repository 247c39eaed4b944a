//! Keeps a rule's picture of its folders true: events where they come, scans where they may not.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use crate::{
    fault::Result,
    journal::Journal,
    ready::{Events, Tracker},
    rule::{Existing, Rule},
};

/// Even with events the folders are scanned now and then, but for no more than a 300th of the time.
const RESCAN: Duration = Duration::from_secs(60);
const RESCAN_SHARE: u32 = 300;

pub struct Scout {
    rule: Arc<Rule>,
    pub tracker: Tracker,
    /// `None` with `--once`.
    events: Option<Events>,
    /// Input folders that the journal knows this rule has seen.
    seen: HashSet<PathBuf>,
    pub problems: Vec<String>,
    /// What lay there first is not noted yet, so nothing may be taken.
    pub is_held: bool,
    next_scan: Instant,
    next_check: Instant,
}

impl Scout {
    pub fn new(rule: &Arc<Rule>, events: Option<Events>) -> Self {
        Self {
            rule: Arc::clone(rule),
            tracker: Tracker::new(Arc::clone(&rule.intake)),
            events,
            seen: HashSet::new(),
            problems: Vec::new(),
            is_held: false,
            next_scan: Instant::now(),
            next_check: Instant::now(),
        }
    }

    pub fn ask_for_scan(&mut self) {
        self.next_scan = Instant::now();
    }

    pub fn next(&self) -> Instant {
        self.next_scan.min(self.next_check)
    }

    pub fn look(&mut self, path: &Path, now: Instant) {
        let events = &mut self.events;
        if !self.tracker.look(path, now, &mut |folder, is_new| watch(events, folder, is_new)) {
            self.ask_for_scan();
        }
    }

    /// Scans if that is due. True if it did.
    pub fn keep_up(&mut self, journal: &Journal) -> bool {
        let now = Instant::now();
        if now >= self.next_check {
            self.next_check = now + self.rule.intake.poll_interval;
            let must_poll =
                self.events.as_ref().is_some_and(Events::must_poll) || !self.problems.is_empty();
            if must_poll || !self.tracker.folders_are_unchanged() {
                self.next_scan = now;
            }
        }
        let is_due = now >= self.next_scan;
        if is_due {
            self.scan(journal);
        }
        is_due
    }

    pub fn scan(&mut self, journal: &Journal) {
        let began = Instant::now();
        // Before the listing: if the share is there now, the listing is of the share.
        let missing = self.rule.intake.missing_requirement().cloned();
        let events = &mut self.events;
        let faults = self.tracker.scan(&mut |folder, is_new| watch(events, folder, is_new));
        if let Some(events) = &mut self.events {
            events.retain(|folder| self.tracker.has_folder(folder));
        }
        let mut problems: Vec<String> = faults.iter().map(ToString::to_string).collect();
        match missing {
            Some(path) => {
                problems.push(format!("it requires {}, which does not exist", path.display()))
            }
            None => {
                problems.extend(self.note_first_sight(journal).err().map(|fault| fault.to_string()))
            }
        }
        let is_unseen =
            |folder: &&PathBuf| self.tracker.has_folder(folder) && !self.seen.contains(*folder);
        self.is_held = self.rule.intake.existing == Existing::Ignore
            && self.rule.intake.selector().folders().iter().any(is_unseen);
        for problem in problems.iter().filter(|problem| !self.problems.contains(problem)) {
            tracing::warn!(rule = self.rule.name, "{}", crate::fs::text::printable(problem));
        }
        if problems.is_empty() && !self.problems.is_empty() {
            tracing::info!(rule = self.rule.name, "its folders are available again");
        }
        self.problems = problems;
        self.next_scan = Instant::now() + RESCAN.max(began.elapsed() * RESCAN_SHARE);
        self.next_check = Instant::now() + self.rule.intake.poll_interval;
    }

    fn note_first_sight(&mut self, journal: &Journal) -> Result<()> {
        let rule = &self.rule;
        for folder in rule.intake.selector().folders() {
            if self.seen.contains(folder) || !self.tracker.has_folder(folder) {
                continue;
            }
            if !journal.has_seen_folder(rule.id, folder)? {
                let ignores = rule.intake.existing == Existing::Ignore;
                let files = self.tracker.files().filter(|file| ignores && file.starts_with(folder));
                let old: Vec<_> =
                    files.filter_map(|file| self.tracker.candidate(file, Instant::now())).collect();
                journal.see_folder(
                    rule.id,
                    folder,
                    &old.iter().map(|c| (c.path(), c.stamp)).collect::<Vec<_>>(),
                )?;
                if ignores {
                    self.tracker.pass_over(folder);
                    tracing::info!(
                        rule = rule.name,
                        "leaving alone the {} inputs that lie in {folder:?}",
                        old.len()
                    );
                }
            }
            self.seen.insert(folder.clone());
        }
        Ok(())
    }
}

fn watch(events: &mut Option<Events>, folder: &Path, is_new: bool) {
    if let Some(events) = events {
        events.watch(folder, is_new);
    }
}
