//! Keeps a rule's picture of its folders true: events where they come, scans where they may not.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use super::watcher::{Listener, Subscription, Watcher};
use crate::{
    fault::{Fault, Result},
    meter::Meter,
    ready::Tracker,
    rule::{Existing, Rule, Watch},
    services::Services,
    store::{Events, Source},
};

/// Even with events the folders are scanned now and then, but for no more than a 300th of the time.
const RESCAN: Duration = Duration::from_secs(60);
const RESCAN_SHARE: u32 = 300;
/// On a server, a listing takes about as long as this many looks at a file, and one more for so many names.
const LOOKS_PER_LISTING: usize = 4;
const NAMES_PER_LOOK: usize = 100;

/// Drives a rule's [`Tracker`]. It watches each folder that a scan finds, so that hidden and
/// unmatched ones cost no watch, and polls if any of them may change without an event.
pub struct Scanner {
    services: Arc<Services>,
    rule: Arc<Rule>,
    pub tracker: Tracker,
    watches: Watches,
    /// Input folders that the journal knows this rule has seen.
    seen: HashSet<PathBuf>,
    /// What the last scan found wrong.
    pub problems: Vec<String>,
    /// Why nothing may be taken: what `existing = "ignore"` must leave alone is not noted yet.
    pub hold_up: Option<Fault>,
    /// When the first scan had ended.
    pub first_scan: Option<Instant>,
    must_scan: bool,
    next_scan: Instant,
    next_poll: Instant,
}

struct Watches {
    source: Arc<dyn Source>,
    mode: Watch,
    /// `None` with `--once`, with `watch = "poll"`, and past the kernel's limit.
    watcher: Option<(Arc<Watcher>, Listener)>,
    subscriptions: HashMap<PathBuf, Subscription>,
    /// Folders whose changes may raise no event.
    polled: HashSet<PathBuf>,
}

impl Scanner {
    pub fn new(
        services: &Arc<Services>,
        rule: &Arc<Rule>,
        meter: &Arc<Meter>,
        watcher: Option<(Arc<Watcher>, Listener)>,
    ) -> Self {
        let (source, mode) = (Arc::clone(&services.source), rule.intake.watch);
        let (subscriptions, polled) = Default::default();
        Self {
            services: Arc::clone(services),
            rule: Arc::clone(rule),
            tracker: Tracker::new(Arc::clone(&rule.intake), Arc::clone(&source), Arc::clone(meter)),
            watches: Watches { source, mode, watcher, subscriptions, polled },
            seen: HashSet::new(),
            problems: Vec::new(),
            hold_up: None,
            first_scan: None,
            must_scan: true,
            next_scan: Instant::now(),
            next_poll: Instant::now(),
        }
    }

    pub fn ask_for_scan(&mut self) {
        self.must_scan = true;
    }

    /// A rule that polls leaves this to its next poll, so that an automounted share can stay unmounted.
    pub fn note_folder_gone(&mut self) {
        if self.watches.polled.is_empty() {
            self.ask_for_scan();
        }
    }

    pub fn next_poll(&self) -> Instant {
        self.next_poll
    }

    pub fn look(&mut self, path: &Path, now: Instant) {
        if !self.tracker.look(path, now, &mut |folder| self.watches.add(folder)) {
            self.ask_for_scan();
        }
    }

    pub fn refresh(&mut self, paths: &[PathBuf], now: Instant) {
        let is_listing_quicker = self.rule.intake.selector().is_remote()
            && paths.len() > LOOKS_PER_LISTING + self.tracker.files().len() / NAMES_PER_LOOK;
        if is_listing_quicker
            || !self.tracker.refresh(paths, now, &mut |folder| self.watches.add(folder))
        {
            self.scan();
        }
    }

    /// Scans if that was asked for or, if it `polls`, is due. True if it did.
    pub fn keep_up(&mut self, polls: bool) -> bool {
        let now = Instant::now();
        if polls && now >= self.next_poll {
            self.next_poll = now + self.rule.intake.poll_interval;
            self.must_scan |= !self.watches.polled.is_empty()
                || !self.problems.is_empty()
                || !self.tracker.folders_are_unchanged();
        }
        let is_due =
            self.must_scan || polls && now >= self.next_scan && self.watches.polled.is_empty();
        if is_due {
            self.scan();
        }
        is_due
    }

    fn scan(&mut self) {
        self.must_scan = false;
        let (began, intake) = (Instant::now(), Arc::clone(&self.rule.intake));
        // Before the listing: if the share is there now, the listing is of the share.
        let missing = intake.missing_requirement(&*self.services.source);
        self.watches.polled.clear();
        let faults = self.tracker.scan(&mut |folder| self.watches.add(folder));
        self.watches.subscriptions.retain(|folder, _| self.tracker.has_folder(folder));
        self.problems = faults.iter().map(ToString::to_string).collect();
        self.hold_up = None;
        if let Some(path) = missing {
            self.problems.push(format!("it requires {}, which does not exist", path.display()));
        }
        if let Err(fault) = self.note_first_sight(missing) {
            self.problems.extend(missing.is_none().then(|| fault.to_string()));
            self.hold_up = (intake.existing == Existing::Ignore).then_some(fault);
        }
        let now = Instant::now();
        self.first_scan.get_or_insert(now);
        self.next_poll = now + intake.poll_interval;
        self.next_scan = now + RESCAN.max((now - began) * RESCAN_SHARE);
    }

    /// `missing` is a path that the rule requires and lacks, so that what is listed may not be the share.
    fn note_first_sight(&mut self, missing: Option<&PathBuf>) -> Result<()> {
        let (rule, journal) = (&self.rule, &self.services.journal);
        for folder in rule.intake.selector().folders() {
            if self.seen.contains(folder) || !self.tracker.has_folder(folder) {
                continue;
            }
            if let Some(path) = missing {
                return Err(Fault::io("find", path, std::io::ErrorKind::NotFound));
            }
            if !journal.has_seen_folder(rule.id, folder)? {
                let ignores = rule.intake.existing == Existing::Ignore;
                let files = self.tracker.files().filter(|file| ignores && file.starts_with(folder));
                let old = self.tracker.candidates(files.map(Into::into).collect(), Instant::now());
                let old: Vec<_> = old
                    .iter()
                    .filter_map(|(path, old)| Some((&**path, old.as_ref()?.stamp)))
                    .collect();
                journal.see_folder(rule.id, folder, &old)?;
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

impl Watches {
    /// Watches a folder that is about to be listed. Asking again is cheap, and mends a watch that
    /// was lost when the folder was made anew.
    fn add(&mut self, folder: &Path) {
        let old = self.subscriptions.remove(folder);
        let mut is_enough = false;
        if let Some((watcher, listener)) = &self.watcher
            && let events @ (Events::All | Events::Some) = self.source.features(folder).events
            && let Some(subscription) = watcher.watch(folder, listener, old)
        {
            self.subscriptions.insert(folder.to_owned(), subscription);
            is_enough = events == Events::All || self.mode == Watch::Events;
        }
        if !is_enough {
            self.polled.insert(folder.to_owned());
        }
    }
}
