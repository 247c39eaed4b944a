//! The one owner of a rule's inputs: which wait, which are ready, and which are under way.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    sync::{
        Arc,
        mpsc::{self, Receiver, Sender},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{
    Agent,
    agenda::Agenda,
    board::{Health, Waiting},
    lane::Lane,
    once::Once,
    peers::Peers,
    queue::Queue,
    scout::Scout,
};
use crate::{
    commit::{self, Ended, Outcome},
    fault::Fault,
    fs::{Stamp, System},
    input::{Candidate, Ready},
    journal::Status,
    pause::Pause,
    ready::{Events, Hint, Standing, Wait},
    rule::Rule,
};

/// The journal is asked about this many inputs in one transaction.
const LOOKUPS: usize = 1000;

pub enum Message {
    Hint(Hint),
    Ended(Vec<Outcome>),
    /// Start nothing more, and end when the last run has.
    Retire,
}

pub struct Keeper {
    pub(super) agent: Arc<Agent>,
    pub(super) rule: Arc<Rule>,
    pub(super) health: Arc<Mutex<Health>>,
    pub(super) post: Sender<Message>,
    inbox: Receiver<Message>,
    lane: Lane,
    pub(super) scout: Scout,
    pub(super) agenda: Agenda,
    queue: Queue,
    /// Inputs to look at again.
    pub(super) stale: HashSet<PathBuf>,
    /// Inputs that have been handed to a worker, with their rank and stamp.
    pub(super) busy: HashMap<PathBuf, (i64, Stamp)>,
    /// The volumes of each set among those. Once a lead has left, the rest look like a set with a gap.
    busy_sets: HashMap<PathBuf, Vec<PathBuf>>,
    pub(super) paused: HashMap<PathBuf, Paused>,
    /// Inputs that a run of an earlier configuration, or one that awaits its replay, holds.
    held: HashSet<PathBuf>,
    /// Set while some run of the rule may need recovery.
    pub(super) recovery: Option<Pause>,
    pub(super) once: Option<Once>,
    pub(super) peers: Peers,
    pub(super) is_retired: bool,
    has_warned: bool,
}

pub(super) struct Paused {
    pub pause: Pause,
    rank: i64,
    error: String,
}

impl Keeper {
    pub fn new(
        agent: &Arc<Agent>,
        rule: Arc<Rule>,
        health: Arc<Mutex<Health>>,
        once: Option<Once>,
    ) -> Self {
        let (post, inbox) = mpsc::channel();
        let hints = post.clone();
        let hint = move |hint: Hint| _ = hints.send(Message::Hint(hint));
        let events = once.is_none().then(|| Events::new(rule.intake.watch, hint));
        Self {
            agent: Arc::clone(agent),
            lane: Lane::new(agent, &rule, post.clone()),
            scout: Scout::new(&rule, events),
            agenda: Agenda::default(),
            queue: Queue::default(),
            stale: HashSet::new(),
            busy: HashMap::new(),
            busy_sets: HashMap::new(),
            paused: HashMap::new(),
            held: HashSet::new(),
            recovery: None,
            peers: Peers::default(),
            is_retired: false,
            has_warned: false,
            rule,
            health,
            post,
            inbox,
            once,
        }
    }

    /// Waits for messages, no longer than `until` or than something is due, and takes them all.
    pub(super) fn listen(&mut self, until: Instant) {
        let collected = self.queue.until_due().filter(|_| self.busy.is_empty() && self.may_start());
        let left = self
            .agenda
            .next()
            .map_or(until, |next| next.min(until))
            .saturating_duration_since(Instant::now());
        let first = self.inbox.recv_timeout(collected.map_or(left, |due| due.min(left))).ok();
        let messages: Vec<Message> =
            first.into_iter().chain(self.inbox.try_iter().take(100_000)).collect();
        let mut looks = HashSet::new();
        for message in messages {
            match message {
                Message::Hint(Hint::Removed(path)) if self.scout.tracker.has_folder(&path) => {
                    self.scout.ask_for_scan();
                }
                Message::Hint(Hint::Look(path) | Hint::Removed(path)) => _ = looks.insert(path),
                Message::Hint(Hint::Scan) => self.scout.ask_for_scan(),
                Message::Ended(outcomes) => {
                    outcomes.into_iter().for_each(|outcome| self.settle(outcome))
                }
                Message::Retire => {
                    self.is_retired = true;
                    self.lane.close();
                }
            }
        }
        let now = Instant::now();
        for path in looks.into_iter().filter(|_| !self.is_retired) {
            self.scout.look(&path, now);
            self.stale.extend(self.agenda.awaiting(&path).cloned());
            // Closing a file changes no stamp, and may be all that it waits for.
            if self.health.lock().waiting.contains_key(&path) {
                self.stale.insert(path);
            }
        }
    }

    /// Judges what has changed or is due, and starts what may start.
    pub(super) fn work(&mut self) {
        if !self.mind_peers() {
            return;
        }
        let now = Instant::now();
        self.stale.extend(self.agenda.due(now).cloned());
        let mut paths: Vec<PathBuf> = self.stale.drain().collect();
        paths.iter().for_each(|path| self.scout.tracker.refresh(path, now));
        paths.extend(self.scout.tracker.take_changed());
        paths.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
        paths.dedup_by(|a, b| a.as_os_str() == b.as_os_str());
        let mut ready = Vec::new();
        for paths in paths.chunks(LOOKUPS) {
            if !self.agent.is_stopping() {
                self.judge(paths, now, &mut ready);
            }
        }
        self.enqueue(ready);
        self.start();
        self.health.lock().problems.clone_from(&self.scout.problems);
    }

    /// Drops all that is known of the inputs that wait, while another agent sees to them.
    pub(super) fn forget_inputs(&mut self) {
        (self.agenda, self.queue, self.stale, self.paused, self.held) = Default::default();
        self.scout.tracker.take_changed().for_each(drop);
        let mut health = self.health.lock();
        health.waiting.clear();
        health.problems.clone_from(&self.scout.problems);
    }

    /// Finishes or erases the runs of this rule that a crash or a fault has left open.
    pub(super) fn recover(&mut self) {
        let (services, rule) = (&self.agent.services, &self.rule);
        let mut ended = Vec::new();
        let open = services.journal.open_runs(|id| id == rule.id);
        let result = open.and_then(|open| commit::recover(services, Some(rule), &open, &mut ended));
        let is_done =
            result.is_ok() && ended.iter().all(|outcome| trouble(&outcome.result).is_none());
        ended.extend(
            result
                .err()
                .map(|fault| Outcome { inputs: Vec::new(), result: Ended::Unrecorded(fault) }),
        );
        self.agent.report(&ended);
        let earlier = self.recovery;
        ended.into_iter().for_each(|outcome| self.settle(outcome));
        self.recovery = (!is_done).then(|| Pause::after(earlier));
        self.stale.extend(self.held.iter().cloned());
    }

    fn settle(&mut self, Outcome { inputs, result }: Outcome) {
        let trouble = trouble(&result);
        // One pause for all, so that the inputs of a `collect` run come back together.
        let pause = Pause::after(inputs.iter().find_map(|path| Some(self.paused.get(path)?.pause)));
        if trouble.is_some() {
            self.recovery.get_or_insert(Pause::after(None));
        }
        for path in inputs {
            let (rank, stamp) = self.busy.remove(&path).unwrap_or_default();
            self.stale.extend(self.busy_sets.remove(&path).into_iter().flatten());
            if let Some(once) = &mut self.once {
                once.note_try(&path, stamp, !matches!(result, Ended::NoRun));
            }
            match trouble.clone() {
                Some(error) => _ = self.paused.insert(path.clone(), Paused { pause, rank, error }),
                None => _ = self.paused.remove(&path),
            }
            self.stale.insert(path);
        }
    }

    fn judge(&mut self, paths: &[PathBuf], now: Instant, ready: &mut Vec<Ready>) {
        let mut candidates: Vec<Candidate> = Vec::new();
        let volumes: HashSet<&PathBuf> = self.busy_sets.values().flatten().collect();
        let is_free = |path: &&PathBuf| !self.busy.contains_key(*path) && !volumes.contains(path);
        for path in paths.iter().filter(is_free).collect::<Vec<_>>() {
            self.agenda.forget(path);
            self.held.remove(path);
            // A set is judged under the name of its lead, which changes with any of its volumes.
            match self.scout.tracker.candidate(path, now).filter(|found| found.path() == path) {
                Some(candidate) => candidates.push(candidate),
                None => self.rest(path),
            }
        }
        let paths: Vec<&Path> = candidates.iter().map(Candidate::path).collect();
        let known = match self.agent.services.journal.known(self.rule.id, &paths) {
            Ok(known) => known,
            Err(fault) => return self.stall(&paths, &fault),
        };
        for (candidate, (known, handover)) in candidates.into_iter().zip(known) {
            let (path, stamp) = (candidate.path().to_owned(), candidate.stamp);
            let queued = self.queue.remove(&path).filter(|queued| queued.candidate.stamp == stamp);
            match self.agent.services.standing(&self.rule, candidate, known, handover) {
                Standing::Rests(_) => self.rest(&path),
                Standing::Waits(wait) => self.wait(&path, &wait, now),
                Standing::Ready(_) if self.is_put_off(&path, stamp, now) => {}
                Standing::Ready(found) => {
                    ready.push(Ready {
                        rank: queued.map_or(found.rank, |queued| queued.rank),
                        ..*found
                    });
                }
            }
        }
    }

    /// Whether a ready input must not start yet. If so, it is on the agenda.
    fn is_put_off(&mut self, path: &Path, stamp: Stamp, now: Instant) -> bool {
        let paused = self.paused.get(path).map(|paused| {
            (paused.pause.until, format!("it is tried again after: {}", paused.error))
        });
        let (until, reason) = match paused {
            _ if self.scout.is_held => {
                (now + self.rule.intake.poll_interval, self.scout.problems.join("; "))
            }
            Some((until, reason)) if until > now || self.once.is_some() => (until, reason),
            _ if self.once.as_ref().is_some_and(|once| once.has_tried(path, stamp)) => {
                self.health.lock().waiting.remove(path);
                return true;
            }
            _ => return false,
        };
        self.show(path, reason);
        if self.once.is_none() {
            self.agenda.plan(path, until, None);
        }
        true
    }

    fn rest(&mut self, path: &Path) {
        self.queue.remove(path);
        self.paused.remove(path);
        self.health.lock().waiting.remove(path);
    }

    fn wait(&mut self, path: &Path, wait: &Wait, now: Instant) {
        let reason = match (wait, self.paused.get(path)) {
            (Wait::Running, Some(paused)) => format!("its run is finished after: {}", paused.error),
            _ => wait.to_string(),
        };
        let waited = self.show(path, reason);
        let poll = self.rule.intake.poll_interval;
        let pause = match wait {
            Wait::Settle(left) => *left,
            Wait::Incomplete(left, Some(_)) => poll.min(*left),
            Wait::Incomplete(left, None) => *left,
            // The event of a close comes a moment before the kernel lets go of the file.
            Wait::Writer => (waited / 4).clamp(Duration::from_millis(2), Duration::from_secs(1)),
            Wait::Running => poll.min(Duration::from_secs(1)),
            _ => poll,
        };
        match wait {
            Wait::Running => _ = self.held.insert(path.to_owned()),
            Wait::Settle(_) => _ = self.paused.remove(path),
            _ => {}
        }
        if self.once.as_ref().is_none_or(|once| once.waits_for(wait, now + pause)) {
            self.agenda.plan(path, now + pause, wait.file());
        }
    }

    fn stall(&mut self, paths: &[&Path], fault: &Fault) {
        self.agent.report_fault(fault.clone());
        for path in paths {
            self.queue.remove(path);
            self.wait(path, &Wait::Fault(fault.clone()), Instant::now());
        }
    }

    /// Puts the reason on the board. Gives how long the input has been waiting.
    fn show(&self, path: &Path, reason: String) -> Duration {
        tracing::debug!(rule = self.rule.name, "{path:?} waits: {reason:?}");
        let mut health = self.health.lock();
        let since = health.waiting.get(path).map_or_else(Instant::now, |waiting| waiting.since);
        health.waiting.insert(path.to_owned(), Waiting { reason, since });
        since.elapsed()
    }

    /// Inputs that are found ready together are ordered by mtime.
    fn enqueue(&mut self, mut ready: Vec<Ready>) {
        if ready.is_empty() {
            return;
        }
        // FUSE grants a lease, and knows nothing of the writers behind it.
        let is_local = || System::of(ready[0].path()).map_or(true, |found| found == System::Local);
        if !self.has_warned && (ready.iter().any(|ready| ready.is_unchecked) || !is_local()) {
            self.has_warned = true;
            tracing::warn!(rule = self.rule.name, "{}", crate::ready::BLIND_TO_WRITERS);
        }
        ready.sort_by_key(|ready| ready.candidate.stamp.mtime);
        let new = ready.iter().filter(|ready| ready.rank == 0);
        let new: Vec<_> = new.map(|ready| (ready.path(), ready.candidate.stamp)).collect();
        let is_strict = !self.rule.parallel && self.rule.collect.is_none();
        let approvals: Vec<_> = ready.iter().filter_map(Ready::approval).collect();
        let (journal, rule) = (&self.agent.services.journal, self.rule.id);
        let approved = journal.approve(rule, &approvals);
        let mut ranks = match approved.and_then(|()| journal.turns(rule, &new, is_strict)) {
            Ok(ranks) => ranks.into_iter(),
            Err(fault) => {
                return self.stall(&ready.iter().map(Ready::path).collect::<Vec<_>>(), &fault);
            }
        };
        let reason = if self.rule.collect.is_some() {
            "it is collected for the next run"
        } else {
            "it waits for its turn"
        };
        for ready in ready {
            self.show(ready.path(), reason.to_owned());
            let rank = if ready.rank == 0 { ranks.next().unwrap_or(0) } else { ready.rank };
            self.queue.push(Ready { rank, ..ready }, self.rule.collect);
        }
    }

    /// Under `parallel = false`, later inputs wait behind one that is `retrying`.
    fn may_start(&self) -> bool {
        let Some(first) = self.queue.first_rank() else { return true };
        let is_behind =
            || !self.held.is_empty() || self.paused.values().any(|paused| paused.rank < first);
        !self.is_retired && !self.agent.is_stopping() && (self.rule.parallel || !is_behind())
    }

    fn start(&mut self) {
        let most = if self.rule.runs_one_at_a_time() { 1 } else { self.agent.most_in_flight };
        while self.busy.len() < most && self.may_start() {
            let inputs = match (self.rule.collect, &self.once) {
                (None, _) => self.queue.pop().into_iter().collect(),
                (Some(_), Some(_)) if self.agenda.next().is_some() => Vec::new(),
                (Some(_), once) => self.queue.batch(once.is_some()),
            };
            if inputs.is_empty() {
                return;
            }
            for ready in &inputs {
                self.health.lock().waiting.remove(ready.path());
                self.busy.insert(ready.path().to_owned(), (ready.rank, ready.candidate.stamp));
                if let files @ [_, _, ..] = &ready.candidate.files[..] {
                    let volumes = files.iter().map(|file| file.0.clone()).collect();
                    self.busy_sets.insert(ready.path().to_owned(), volumes);
                }
            }
            self.lane.start(inputs);
        }
    }
}

/// The error, if the inputs are to be tried again after a pause.
fn trouble(result: &Ended) -> Option<String> {
    match result {
        Ended::Run(finished) if finished.run.status == Status::Retrying => {
            finished.run.error.clone()
        }
        Ended::Unrecorded(fault) => Some(fault.to_string()),
        Ended::Run(_) | Ended::NoRun => None,
    }
}
