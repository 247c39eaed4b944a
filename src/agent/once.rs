//! `--once`: try each input once, also those that the runs feed to other rules, and end.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    sync::{Arc, atomic::Ordering::Relaxed, mpsc},
    thread,
    time::{Duration, Instant},
};

use super::{Agent, GRACE, Setup, TICK, keeper::Keeper};
use crate::{
    fs::{Stamp, text::printable},
    notify::Notifier,
    ready::Wait,
};

const SETTLE_BUDGET: Duration = Duration::from_secs(10);
/// An input that changes under its run this often is left for the next call.
const FALSE_STARTS: u8 = 3;
const MOST_NAMED: usize = 100;

/// What a keeper keeps in mind for `--once`.
pub struct Once {
    deadline: Instant,
    /// For `retry`: the only inputs to try.
    only: Option<Arc<HashSet<PathBuf>>>,
    tried: HashMap<PathBuf, (Option<Stamp>, u8)>,
    has_begun: bool,
}

impl Once {
    pub fn waits_for(&self, wait: &Wait, until: Instant) -> bool {
        matches!(wait, Wait::Settle(_)) && until <= self.deadline
    }

    pub fn note_try(&mut self, path: &Path, stamp: Stamp, ran: bool) {
        let (tried, false_starts) = self.tried.entry(path.to_owned()).or_default();
        match ran {
            true => *tried = Some(stamp),
            false => *false_starts += 1,
        }
    }

    pub fn has_tried(&self, path: &Path, stamp: Stamp) -> bool {
        let is_spent = |(tried, starts): &(Option<Stamp>, u8)| {
            *tried == Some(stamp) || *starts >= FALSE_STARTS
        };
        self.tried.get(path).is_some_and(is_spent)
            || self.only.as_ref().is_some_and(|only| !only.contains(path))
    }
}

impl Agent {
    /// Gives whether all went well. `only` limits it to these inputs.
    pub fn once(self: &Arc<Self>, setup: &Setup, only: Option<HashSet<PathBuf>>) -> bool {
        self.adopt(setup);
        self.do_chores(setup);
        let (deadline, only) = (Instant::now() + SETTLE_BUDGET, only.map(Arc::new));
        let keeper = |(rule, health)| {
            let once =
                Once { deadline, only: only.clone(), tried: HashMap::new(), has_begun: false };
            Keeper::new(self, rule, health, Some(once))
        };
        let mut keepers: Vec<Keeper> = self.board.rules().into_iter().map(keeper).collect();
        loop {
            keepers = self.drain(keepers);
            if self.is_stopping() {
                return true;
            }
            if !self.was_fed.swap(false, Relaxed) {
                break;
            }
        }
        if only.is_none() {
            keepers.iter().for_each(Keeper::take_leave);
        }
        self.do_chores(setup);
        let has_problems = keepers.iter().any(|keeper| !keeper.scout.problems.is_empty());
        let is_overdue = only.is_none() && self.check_overdue().unwrap_or(false);
        self.notify_once();
        !has_problems && !is_overdue && !self.saw_trouble.load(Relaxed)
    }

    fn notify_once(self: &Arc<Self>) {
        let mut notifier = Notifier::default();
        if !self.services.journal.is_read_only()
            && let Err(fault) =
                notifier.send(&self.services.journal, &self.services.channels, &self.services.stop)
        {
            self.report_fault(fault);
        }
        while notifier.is_busy() && !self.is_stopping() {
            thread::sleep(Duration::from_millis(5));
        }
    }

    /// Lets each keeper work until it has nothing left to do.
    fn drain(&self, keepers: Vec<Keeper>) -> Vec<Keeper> {
        let (post, inbox) = mpsc::channel();
        for mut keeper in keepers {
            let post = post.clone();
            thread::spawn(move || {
                keeper.drain();
                post.send(keeper).is_ok()
            });
        }
        drop(post);
        let (mut done, mut stopped) = (Vec::new(), None);
        while stopped.is_none_or(|since: Instant| since.elapsed() < GRACE) {
            match inbox.recv_timeout(TICK) {
                Ok(keeper) => done.push(keeper),
                Err(mpsc::RecvTimeoutError::Timeout) => self.dispatcher.tick(),
                Err(mpsc::RecvTimeoutError::Disconnected) => break,
            }
            stopped = stopped.or_else(|| self.is_stopping().then(Instant::now));
        }
        done
    }
}

impl Keeper {
    fn drain(&mut self) {
        let journal = Arc::clone(&self.agent.services.journal);
        let is_first =
            self.once.as_mut().is_some_and(|once| !std::mem::replace(&mut once.has_begun, true));
        if is_first {
            self.note_mounts();
            self.recover();
        }
        self.scout.scan(&journal);
        if is_first {
            // Without them the files merely settle afresh.
            for (path, stamp, time) in journal.sightings(self.rule.id).unwrap_or_default() {
                self.scout.tracker.credit(&path, stamp, time);
            }
            self.drop_stale_retries();
            self.expire();
        }
        // A marker may have been fed to this rule.
        self.stale.extend(self.health.lock().waiting.keys().cloned());
        loop {
            self.work();
            if self.busy.is_empty() && (self.agenda.next().is_none() || self.agent.is_stopping()) {
                return;
            }
            self.listen(Instant::now() + TICK);
        }
    }

    /// Names the inputs that are left, and remembers for how long they have been unchanged.
    fn take_leave(&self) {
        let (rule, journal) = (&self.rule, &self.agent.services.journal);
        let waiting = &self.health.lock().waiting;
        let untried = || waiting.iter().filter(|(path, _)| !self.paused.contains_key(*path));
        for (path, waiting) in untried().take(MOST_NAMED) {
            let message = format!("left {}: {}", path.display(), waiting.reason);
            tracing::warn!(rule = rule.name, "{}", printable(&message));
        }
        if let Some(more @ 1..) = untried().count().checked_sub(MOST_NAMED) {
            tracing::warn!(rule = rule.name, "left {more} more inputs");
        }
        let now = Instant::now();
        let candidates = waiting.keys().filter_map(|path| self.scout.tracker.candidate(path, now));
        let seen = candidates.flat_map(|c| {
            c.files.into_iter().map(move |(file, stamp)| (file, stamp, c.unchanged_for))
        });
        if let Err(fault) = journal.keep_sightings(rule.id, &seen.collect::<Vec<_>>()) {
            tracing::warn!(rule = rule.name, "{fault}");
        }
    }
}
