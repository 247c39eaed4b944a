//! The state of each of a rule's inputs, and which of them run next.

mod once;
mod portion;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

pub use once::Once;
pub use portion::Portion;

use jiff::Timestamp;

use crate::{fs::Stamp, input::Ready, pause::Pause, ready::Wait, rule::Rule};

const LARGEST_BATCH: usize = 100_000;
const LONGEST_SLEEP: Duration = Duration::from_secs(3600);

/// Decides when each input of one rule is checked, and when it runs.
///
/// It makes no file calls and starts no threads. Its owner asks for the paths that are due with
/// [`Self::take_due`], checks them, and answers with [`Self::forget`], [`Self::wait`] or
/// [`Self::enqueue`]. It then starts what [`Self::next_run`] gives, and tells [`Self::ended`] how
/// that went. An input that is done has no state here.
#[derive(Default)]
pub struct Scheduler {
    pub policy: Policy,
    once: Option<Once>,
    inputs: HashMap<PathBuf, Input>,
    index: Index,
    /// Paths that are to be checked at the next chance, whether or not they have a state.
    due: HashSet<PathBuf>,
    /// Inputs whose state has changed since [`Self::take_changes`].
    changed: HashSet<PathBuf>,
}

/// What the scheduler needs to know of its rule.
#[derive(Clone, Copy, Default)]
pub struct Policy {
    pub most_running: usize,
    /// No input may overtake an earlier one: `parallel = false`.
    pub keeps_order: bool,
    pub collects: bool,
    pub poll_interval: Duration,
}

struct Input {
    state: State,
    /// When it began to wait.
    since: Instant,
    /// Set while its last run is to be tried again.
    failure: Option<Failure>,
}

enum State {
    /// It is not ready. It is checked again at `until`, and when it or a file that it waits for changes.
    Waiting {
        wait: Wait,
        until: Option<Instant>,
    },
    /// It is ready, and pauses after a failure. With `--once` the pause has no end.
    Retrying {
        until: Option<Instant>,
    },
    /// It is ready, and waits for its turn or for its `collect` run.
    Queued(Box<Ready>),
    Running {
        rank: i64,
        stamp: Stamp,
        further_files: Vec<PathBuf>,
    },
    /// It is a further volume of a running input. Once the lead has left, the rest would look like
    /// a set with a gap.
    PartOfRun,
}

#[derive(Clone)]
struct Failure {
    pause: Pause,
    rank: i64,
    error: String,
}

/// How the run of some inputs has ended.
pub enum End {
    /// Well or badly, but they are not tried again as they are.
    Finished,
    /// The run did not take place.
    NotRun,
    /// They are tried again after a pause, because of this error.
    Retry(String),
}

/// Ways to find inputs by their state. Only [`Scheduler::set`] changes them.
#[derive(Default)]
struct Index {
    timers: BTreeSet<(Instant, PathBuf)>,
    /// Pairs of a file that is waited for, such as a marker, and an input that waits for it.
    awaited: BTreeSet<(PathBuf, PathBuf)>,
    portion: Portion,
    /// By rank, and those in the portions of other agents last.
    queued: BTreeSet<(bool, i64, PathBuf)>,
    failed: BTreeSet<(i64, PathBuf)>,
    running: BTreeSet<PathBuf>,
    /// Inputs that are held by a run which this scheduler did not start, or which awaits its replay.
    /// The flag is false for a run that is still under way, so those come first.
    held: BTreeSet<(bool, PathBuf)>,
}

impl Policy {
    pub fn of(rule: &Rule, most_running: usize) -> Self {
        Self {
            most_running: if rule.runs_one_at_a_time() { 1 } else { most_running },
            keeps_order: !rule.parallel,
            collects: rule.collect.is_some(),
            poll_interval: rule.intake.poll_interval,
        }
    }
}

impl Scheduler {
    pub fn new(policy: Policy, once: Option<Once>) -> Self {
        Self { policy, once, ..Self::default() }
    }

    pub fn set_portion(&mut self, portion: Portion) {
        if std::mem::replace(&mut self.index.portion, portion) != portion {
            let queued = std::mem::take(&mut self.index.queued).into_iter();
            self.index.queued =
                queued.map(|(_, rank, path)| (portion.leaves_out(&path), rank, path)).collect();
        }
    }

    pub fn recheck(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        self.due.extend(paths);
    }

    pub fn recheck_all(&mut self) {
        self.due.extend(self.inputs.keys().cloned());
    }

    pub fn recheck_held(&mut self) {
        self.due.extend(self.index.held.iter().map(|held| held.1.clone()));
    }

    /// Hears that something has happened to a file, which may end a wait.
    pub fn notice(&mut self, file: &Path) {
        let awaited = self.index.awaited.range((file.to_owned(), PathBuf::new())..);
        self.due.extend(awaited.take_while(|pair| pair.0 == file).map(|pair| pair.1.clone()));
        // Closing a file changes no stamp, and may be all that it waits for.
        self.due.extend(self.inputs.get_key_value(file).map(|(path, _)| path.clone()));
    }

    /// Ends the pause of the chosen inputs, because the cause of their failure may be gone.
    pub fn resume(&mut self, is_chosen: impl Fn(&Path) -> bool, now: Instant) {
        for (_, path) in self.index.failed.iter().filter(|(_, path)| is_chosen(path)) {
            if let Some(failure) = self.inputs.get_mut(path).and_then(|i| i.failure.as_mut()) {
                failure.pause.until = now;
                self.due.insert(path.clone());
            }
        }
    }

    pub fn take_due(&mut self, now: Instant) -> Vec<PathBuf> {
        let timers = self.index.timers.iter().take_while(|(when, _)| *when <= now);
        self.due.extend(timers.map(|(_, path)| path.clone()));
        self.due.drain().collect()
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.index.timers.first().map(|(when, _)| *when)
    }

    /// Drops an input that is gone or done.
    pub fn forget(&mut self, path: &Path) {
        self.set(path, None);
    }

    /// Drops every input that is not running.
    pub fn forget_waiting(&mut self) {
        let waiting = self.inputs.keys().filter(|path| !self.is_running(path));
        waiting.cloned().collect::<Vec<_>>().iter().for_each(|path| self.forget(path));
        self.due.clear();
    }

    pub fn wait(&mut self, path: &Path, wait: Wait, now: Instant) {
        let poll = self.policy.poll_interval;
        let waited = self.inputs.get(path).map_or(Duration::ZERO, |input| now - input.since);
        let pause = match &wait {
            Wait::Settle(left) | Wait::Incomplete(left, None) => *left,
            Wait::Incomplete(left, Some(_)) | Wait::Companion(left, _) => poll.min(*left),
            // The wall clock may be set in between.
            Wait::MinAge(time) => {
                time.duration_since(Timestamp::now()).unsigned_abs().min(LONGEST_SLEEP)
            }
            // The event of a close comes a moment before the kernel lets go of the file.
            Wait::Writer(_) => (waited / 4).clamp(Duration::from_millis(2), Duration::from_secs(1)),
            Wait::Running => poll.min(Duration::from_secs(1)),
            _ => poll,
        };
        let is_awaited =
            |until: &Instant| self.once.as_ref().is_none_or(|o| o.waits(&wait, *until));
        let until = now.checked_add(pause).filter(is_awaited);
        // A new version is not held back by the failure of the last.
        let failure = self.failure(path).filter(|_| !matches!(wait, Wait::Settle(_))).cloned();
        self.enter(path, State::Waiting { wait, until }, failure, now);
    }

    /// Takes an input that was found ready. Gives it back if it may be queued now, with the rank
    /// that it had if it was queued before.
    pub fn admit(&mut self, mut ready: Ready, now: Instant) -> Option<Ready> {
        let (path, stamp) = (ready.path(), ready.candidate.stamp);
        if let Some(failure) = self.failure(path).cloned()
            && (failure.pause.until > now || self.once.is_some())
        {
            let until = self.once.is_none().then_some(failure.pause.until);
            self.enter(path, State::Retrying { until }, Some(failure), now);
            return None;
        }
        if self.once.as_ref().is_some_and(|once| once.has_tried(path, stamp)) {
            self.forget(path);
            return None;
        }
        if let Some(State::Queued(queued)) = self.state(path)
            && queued.candidate.stamp == stamp
        {
            ready.rank = queued.rank;
        }
        Some(ready)
    }

    /// Queues an input that [`Self::admit`] has given back, once it has its rank.
    pub fn enqueue(&mut self, ready: Ready, now: Instant) {
        let (path, failure) = (ready.path().to_owned(), self.failure(ready.path()).cloned());
        self.enter(&path, State::Queued(Box::new(ready)), failure, now);
    }

    /// The inputs of a run that may start now. `is_batch_due` says that the `collect` window has closed.
    pub fn next_run(&mut self, is_batch_due: bool, now: Instant) -> Option<Vec<Ready>> {
        let (.., first) = self.index.queued.first().filter(|_| self.may_start())?;
        let paths =
            if self.policy.collects { self.batch(is_batch_due) } else { vec![first.clone()] };
        let inputs: Vec<Ready> = paths.iter().filter_map(|path| self.start(path, now)).collect();
        (!inputs.is_empty()).then_some(inputs)
    }

    /// Whether [`Self::next_run`] waits for nothing but the `collect` window.
    pub fn may_start(&self) -> bool {
        let Index { queued, failed, running, held, portion, .. } = &self.index;
        let Some((is_for_other, first, _)) = queued.first() else { return false };
        if *is_for_other && !portion.may_help(running.len()) {
            return false;
        }
        let is_behind = !held.is_empty() || failed.first().is_some_and(|(rank, _)| rank < first);
        // A run from before a reload counts too.
        let is_other_running = held.first().is_some_and(|(has_failed, _)| !has_failed);
        running.len() + usize::from(is_other_running) < self.policy.most_running
            && !(self.policy.keeps_order && is_behind)
    }

    /// Hears how a run has ended, also one that recovery has finished. Its inputs are then due.
    pub fn ended(&mut self, inputs: &[PathBuf], end: &End, now: Instant) {
        // One pause for all, so that the inputs of a `collect` run come back together.
        let pause = Pause::after(inputs.iter().find_map(|path| Some(self.failure(path)?.pause)));
        for path in inputs {
            let old = self.set(path, None);
            let since = old.as_ref().map_or(now, |old| old.since);
            let (rank, stamp, further_files) = match old.map(|old| old.state) {
                Some(State::Running { rank, stamp, further_files }) => (rank, stamp, further_files),
                _ => Default::default(),
            };
            further_files.iter().for_each(|file| self.forget(file));
            self.due.extend(further_files.into_iter().chain([path.clone()]));
            if let Some(once) = &mut self.once {
                once.note_try(path, stamp, !matches!(end, End::NotRun));
            }
            if let End::Retry(error) = end {
                let state = State::Retrying { until: self.once.is_none().then_some(pause.until) };
                let failure = Some(Failure { pause, rank, error: error.clone() });
                self.set(path, Some(Input { state, since, failure }));
            }
        }
    }

    pub fn is_running(&self, path: &Path) -> bool {
        matches!(self.state(path), Some(State::Running { .. } | State::PartOfRun))
    }

    pub fn has_runs(&self) -> bool {
        !self.index.running.is_empty()
    }

    pub fn has_queued(&self) -> bool {
        !self.index.queued.is_empty()
    }

    pub fn has(&self, path: &Path) -> bool {
        self.inputs.contains_key(path)
    }

    pub fn is_empty(&self) -> bool {
        self.inputs.is_empty()
    }

    pub fn has_failed(&self, path: &Path) -> bool {
        self.failure(path).is_some()
    }

    /// Whether `--once` has no need to warn of leaving the input: it is too young, or its run has said why.
    pub fn is_left_as_expected(&self, path: &Path) -> bool {
        match self.state(path) {
            Some(State::Waiting { wait: Wait::MinAge(_), .. }) => true,
            Some(State::Waiting { wait: Wait::Incomplete(..), .. }) => {
                self.once.as_ref().is_some_and(|once| once.has_run(path))
            }
            _ => self.has_failed(path),
        }
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        self.inputs.keys().cloned().collect()
    }

    pub fn take_changes(&mut self) -> HashSet<PathBuf> {
        std::mem::take(&mut self.changed)
    }

    /// Why the input waits, and since when. `None` if it is running or done.
    pub fn reason(&self, path: &Path) -> Option<(String, Instant)> {
        let input = self.inputs.get(path)?;
        let error = input.failure.as_ref().map(|failure| &failure.error);
        let reason = match (&input.state, error) {
            (State::Waiting { wait: Wait::Running, .. }, Some(error)) => {
                format!("its run is finished after: {error}")
            }
            (State::Waiting { wait, .. }, _) => wait.to_string(),
            (State::Retrying { .. }, error) => format!("it is tried again after: {}", error?),
            (State::Queued(_), _) if self.policy.collects => {
                "it is collected for the next run".into()
            }
            (State::Queued(_), _) => "it waits for its turn".into(),
            (State::Running { .. } | State::PartOfRun, _) => return None,
        };
        Some((reason, input.since))
    }

    /// The inputs of the next `collect` run. Those that were in one before do not wait for another.
    fn batch(&self, is_due: bool) -> Vec<PathBuf> {
        let is_due = is_due || self.index.queued.len() >= LARGEST_BATCH;
        let queued = self.index.queued.iter().filter_map(|(.., path)| match self.state(path)? {
            State::Queued(ready) if is_due || ready.known.is_some() => Some(ready),
            _ => None,
        });
        match queued.clone().find(|ready| ready.is_suspect()) {
            // A second crash in company would still not tell which input it was.
            Some(suspect) if suspect.known.as_ref().is_some_and(|known| known.crashes > 1) => {
                vec![suspect.path().to_owned()]
            }
            _ => queued.take(LARGEST_BATCH).map(|ready| ready.path().to_owned()).collect(),
        }
    }

    fn start(&mut self, path: &Path, now: Instant) -> Option<Ready> {
        let Input { state: State::Queued(ready), since, failure } = self.set(path, None)? else {
            return None;
        };
        let further_files: Vec<PathBuf> = ready.candidate.further_files().map(Into::into).collect();
        further_files.iter().for_each(|file| self.enter(file, State::PartOfRun, None, now));
        let state =
            State::Running { rank: ready.rank, stamp: ready.candidate.stamp, further_files };
        self.set(path, Some(Input { state, since, failure }));
        Some(*ready)
    }

    fn state(&self, path: &Path) -> Option<&State> {
        self.inputs.get(path).map(|input| &input.state)
    }

    fn failure(&self, path: &Path) -> Option<&Failure> {
        self.inputs.get(path)?.failure.as_ref()
    }

    fn enter(&mut self, path: &Path, state: State, failure: Option<Failure>, now: Instant) {
        let since = self.inputs.get(path).map_or(now, |input| input.since);
        self.set(path, Some(Input { state, since, failure }));
    }

    /// Every change of state passes here. Gives what was there before.
    fn set(&mut self, path: &Path, new: Option<Input>) -> Option<Input> {
        let old = self.inputs.remove(path).inspect(|old| self.index.update(path, old, false));
        if old.is_some() || new.is_some() {
            self.changed.insert(path.to_owned());
        }
        if let Some(new) = new {
            self.index.update(path, &new, true);
            self.inputs.insert(path.to_owned(), new);
        }
        old
    }
}

impl Index {
    /// Lists an input wherever its state belongs, or takes it out of those lists.
    fn update(&mut self, path: &Path, input: &Input, is_listed: bool) {
        fn put<T: Ord>(list: &mut BTreeSet<T>, entry: T, is_listed: bool) {
            _ = if is_listed { list.insert(entry) } else { list.remove(&entry) };
        }
        let path = || path.to_owned();
        if let Some(failure) = &input.failure {
            put(&mut self.failed, (failure.rank, path()), is_listed);
        }
        if let State::Waiting { until: Some(until), .. } | State::Retrying { until: Some(until) } =
            input.state
        {
            put(&mut self.timers, (until, path()), is_listed);
        }
        match &input.state {
            State::Waiting { wait: Wait::Running, .. } => {
                put(&mut self.held, (input.failure.is_some(), path()), is_listed);
            }
            State::Waiting { wait, .. } if let Some(file) = wait.file() => {
                put(&mut self.awaited, (file.to_owned(), path()), is_listed);
            }
            State::Queued(ready) => {
                let is_for_other = self.portion.leaves_out(ready.path());
                put(&mut self.queued, (is_for_other, ready.rank, path()), is_listed);
            }
            State::Running { .. } => put(&mut self.running, path(), is_listed),
            State::Waiting { .. } | State::Retrying { .. } | State::PartOfRun => {}
        }
    }
}
