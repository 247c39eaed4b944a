//! Gathers the staged runs of a rule into groups, and commits each group on a thread.

use std::{
    sync::{Arc, mpsc},
    thread,
};

use parking_lot::Mutex;

use super::{
    attempt::Attempt,
    end::give_up,
    group,
    outcome::{Ended, Outcome, Report, account_for},
    reserve::{self, Turn},
};
use crate::{
    fault::{Code, Fault},
    journal::Names,
    retention,
    rule::Rule,
    services::Services,
};

/// While one group waits for the disk, the next can be planned. A rule on a server gets this many
/// for each connection.
const THREADS_PER_QUEUE: usize = 2;
/// On a server the runs of a group wait for each other's round trips. So each thread takes only its
/// share of the waiting runs there, and at most this many.
const LARGEST_REMOTE_GROUP: usize = 32;
/// Paths may nest deeply.
const STACK: usize = 16 << 20;

/// Commits the runs of one rule. Whatever is staged while earlier groups are being committed forms
/// the next group, so no timer is needed, and a lone run is a group of one. Large runs queue apart
/// from small ones, which would otherwise wait for their flush.
///
/// Its threads exist only while there is something to commit.
pub struct Committer {
    small: Arc<Queue>,
    large: Arc<Queue>,
}

/// Lets the caller of [`Committer::submit`] wait until the run has ended.
pub struct Receipt(mpsc::Receiver<()>);

struct Queue {
    services: Arc<Services>,
    report: Report,
    most_threads: usize,
    uses_server: bool,
    state: Mutex<State>,
    /// Held while a group is formed, so that no run overtakes an earlier one that wants its names.
    forming: Mutex<()>,
}

#[derive(Default)]
struct State {
    waiting: Vec<Waiting>,
    /// How many of the waiting runs found their names taken when the last group was formed.
    busy: usize,
    threads: usize,
}

struct Waiting {
    attempt: Attempt,
    names: Names,
    /// Dropping it ends the wait of the [`Receipt`].
    done: mpsc::Sender<()>,
}

impl Committer {
    /// `report` hears of each input of each submitted run exactly once.
    pub fn new(services: &Arc<Services>, rule: &Rule, report: &Report) -> Self {
        let connections =
            rule.folders().into_iter().filter_map(|at| services.connections(at)).max();
        let most_threads = THREADS_PER_QUEUE * connections.unwrap_or(1);
        let uses_server = connections.is_some();
        let queue = || {
            let (services, report) = (Arc::clone(services), Arc::clone(report));
            let (state, forming) = Default::default();
            Arc::new(Queue { services, report, most_threads, uses_server, state, forming })
        };
        Self { small: queue(), large: queue() }
    }

    pub fn submit(&self, attempt: Attempt) -> Receipt {
        let queue = if attempt.is_large() { &self.large } else { &self.small };
        let (done, receipt) = mpsc::channel();
        queue.push(Waiting { names: reserve::names_of_attempt(&attempt), attempt, done });
        Receipt(receipt)
    }
}

impl Receipt {
    pub fn wait(self) {
        // Nothing is ever sent: the channel closes when the run has been reported.
        let _ = self.0.recv();
    }
}

impl Queue {
    fn push(self: &Arc<Self>, run: Waiting) {
        let mut state = self.state.lock();
        state.waiting.push(run);
        if state.threads == self.most_threads {
            return;
        }
        let queue = Arc::clone(self);
        match thread::Builder::new().stack_size(STACK).spawn(move || queue.work()) {
            Ok(_) => state.threads += 1,
            Err(_) if state.threads > 0 => {}
            Err(error) => {
                let stranded = std::mem::take(&mut state.waiting);
                drop(state);
                let cause = format!("cannot start a thread: {error}");
                let remedy = "raise the limit on processes (`ulimit -u`, `TasksMax=`)";
                let fault = Fault::new(Code::Unavailable, cause, remedy);
                self.end(stranded, |attempt| give_up(&self.services, attempt, &fault));
            }
        }
    }

    fn work(&self) {
        while self.has_work() {
            self.commit_next_group();
        }
    }

    /// If there is none, this thread no longer counts.
    fn has_work(&self) -> bool {
        let mut state = self.state.lock();
        if state.waiting.is_empty() {
            state.threads -= 1;
        }
        !state.waiting.is_empty()
    }

    /// The waiting runs with the lowest ranks, in that order.
    fn take_next_runs(&self) -> Vec<Waiting> {
        let State { waiting, busy, .. } = &mut *self.state.lock();
        waiting.sort_by_key(|run| run.attempt.key.rank);
        let count = match self.uses_server {
            // Runs that wait for their names must not keep later runs out of every group.
            true => *busy + waiting.len().div_ceil(self.most_threads).min(LARGEST_REMOTE_GROUP),
            false => waiting.len(),
        };
        waiting.drain(..count.min(waiting.len())).collect()
    }

    fn commit_next_group(&self) {
        let services = &*self.services;
        let forming = self.forming.lock();
        let runs = self.take_next_runs();
        if runs.is_empty() {
            return;
        }
        let Turn { reservation, granted, mut busy, lost, fault } =
            reserve::take_turn(services, runs, |run| (&run.attempt.key, &run.names));
        let stopped = if services.is_stopping() { std::mem::take(&mut busy) } else { Vec::new() };
        let mut state = self.state.lock();
        let must_wait = granted.is_empty() && !busy.is_empty() && state.waiting.is_empty();
        state.busy = busy.len();
        state.waiting.append(&mut busy);
        drop((state, forming));

        self.end(stopped, |attempt| give_up(services, attempt, &Fault::stopped()));
        let result = || fault.clone().map_or(Ended::NoRun, Ended::Unrecorded);
        self.end(lost, |attempt| Outcome { inputs: attempt.input_paths(), result: result() });
        self.account(granted, |attempts, ended| {
            let rule = attempts.last().map(|attempt| Arc::clone(&attempt.rule));
            group::commit(services, attempts, ended);
            drop(reservation);
            // The next round of retention tries again, and reports the fault.
            let _ = rule.map(|rule| retention::trim_moved(services, &rule));
        });
        if must_wait {
            services.journal.wait_for_names();
        }
    }

    /// Ends runs that are not committed.
    fn end(&self, runs: Vec<Waiting>, end: impl Fn(Attempt) -> Outcome) {
        self.account(runs, |attempts, ended| ended.extend(attempts.into_iter().map(end)));
    }

    fn account(&self, runs: Vec<Waiting>, work: impl FnOnce(Vec<Attempt>, &mut Vec<Outcome>)) {
        let (attempts, _done): (Vec<_>, Vec<_>) =
            runs.into_iter().map(|run| (run.attempt, run.done)).unzip();
        let inputs = attempts.iter().flat_map(Attempt::input_paths).collect();
        account_for(inputs, &self.report, |ended| {
            work(attempts, ended);
            Vec::new()
        });
    }
}
