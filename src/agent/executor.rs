//! Threads for blocking work, shared by all rules in such a way that none can starve another.

use std::{
    collections::VecDeque,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex};

use crate::{fault::Fault, journal::RuleId, meter::Meter, store::Share};

/// A task whose meter stands still this long no longer counts against the limit.
const STALL: Duration = Duration::from_secs(2);
/// A thread that has had nothing to do for this long ends.
const IDLE: Duration = Duration::from_secs(10);
/// Paths and archives may nest deeply.
const STACK: usize = 16 << 20;

/// Runs at most `limit` tasks at a time, on threads that it starts when they are needed. Rules take
/// turns. `T` describes a task to whoever asks what is going on.
///
/// A task that moves no data, because it waits for a program, a server or a mount, lets other rules
/// have a thread in its place. Its own rule gets none, and if it hangs in a system call, neither do
/// the other rules on its shares. So the threads that a hung mount can take are bounded.
pub struct Executor<T> {
    state: Mutex<State<T>>,
    changed: Condvar,
}

pub struct Task<T> {
    pub about: T,
    pub rule: RuleId,
    /// The shares that its rule uses.
    pub shares: Arc<[Share]>,
    pub meter: Arc<Meter>,
    /// Nothing else may run beside it, so that a crash can be put down to it.
    pub is_alone: bool,
}

type Work = Box<dyn FnOnce() + Send>;

struct State<T> {
    limit: usize,
    threads: usize,
    /// One queue for each rule that has tasks, in the order of their turns.
    queues: VecDeque<VecDeque<(Task<T>, Work)>>,
    active: Vec<Active<T>>,
    /// Why the last thread that was needed did not start.
    refusal: Option<Fault>,
}

struct Active<T> {
    task: Task<T>,
    began: Instant,
    progress: Gauge,
    pulse: Gauge,
}

/// Tells for how long a counter has had the same value.
pub struct Gauge {
    value: u64,
    changed: Instant,
    pub still_for: Duration,
}

impl Gauge {
    pub fn new(value: u64) -> Self {
        Self { value, changed: Instant::now(), still_for: Duration::ZERO }
    }

    pub fn read(&mut self, value: u64) {
        if value != self.value {
            *self = Self::new(value);
        }
        self.still_for = self.changed.elapsed();
    }
}

impl<T: Clone + Send + 'static> Executor<T> {
    pub fn new(limit: usize) -> Arc<Self> {
        let state =
            State { limit, threads: 0, queues: VecDeque::new(), active: Vec::new(), refusal: None };
        Arc::new(Self { state: Mutex::new(state), changed: Condvar::new() })
    }

    pub fn limit(&self) -> usize {
        self.state.lock().limit
    }

    pub fn set_limit(self: &Arc<Self>, limit: usize) {
        self.state.lock().limit = limit;
        self.tick();
    }

    /// `work` must not panic.
    pub fn submit(self: &Arc<Self>, task: Task<T>, work: impl FnOnce() + Send + 'static) {
        let mut state = self.state.lock();
        match state.queues.iter_mut().find(|queue| queue[0].0.rule == task.rule) {
            Some(queue) => queue.push_back((task, Box::new(work))),
            None => state.queues.push_back([(task, Box::new(work) as Work)].into()),
        }
        self.wake(&mut state);
    }

    /// Notices the tasks that stand still. It must be called several times a second.
    pub fn tick(self: &Arc<Self>) {
        let mut state = self.state.lock();
        for active in &mut state.active {
            active.progress.read(active.task.meter.progress());
            active.pulse.read(active.task.meter.pulse());
        }
        self.wake(&mut state);
    }

    /// The tasks that have a thread, each with the time at which it got it.
    pub fn active(&self) -> Vec<(T, Instant)> {
        let state = self.state.lock();
        state.active.iter().map(|active| (active.task.about.clone(), active.began)).collect()
    }

    pub fn queued(&self) -> Vec<T> {
        self.state.lock().queues.iter().flatten().map(|(task, _)| task.about.clone()).collect()
    }

    /// Set while tasks wait and the system allows not even one thread for them.
    pub fn refusal(&self) -> Option<Fault> {
        let state = self.state.lock();
        state.refusal.clone().filter(|_| state.threads == 0)
    }

    fn wake(self: &Arc<Self>, state: &mut State<T>) {
        if state.turn().is_none() || self.changed.notify_one() || state.threads > state.active.len()
        {
            return;
        }
        let executor = Arc::clone(self);
        let started = thread::Builder::new().stack_size(STACK).spawn(move || executor.work());
        state.threads += usize::from(started.is_ok());
        state.refusal = started.err().map(Fault::no_thread);
    }

    fn work(self: &Arc<Self>) {
        let mut state = self.state.lock();
        let mut is_idle = false;
        loop {
            match state.take() {
                Some((meter, work)) => {
                    self.wake(&mut state);
                    drop(state);
                    work();
                    state = self.state.lock();
                    let own = state.active.iter().position(|a| Arc::ptr_eq(&a.task.meter, &meter));
                    own.map(|index| state.active.remove(index));
                    is_idle = false;
                }
                None if is_idle => return state.threads -= 1,
                None => is_idle = self.changed.wait_for(&mut state, IDLE).timed_out(),
            }
        }
    }
}

impl<T> State<T> {
    /// The queue whose first task may start now.
    fn turn(&self) -> Option<usize> {
        let working = || self.active.iter().filter(|active| !active.is_stalled());
        if working().count() >= self.limit || working().any(|active| active.task.is_alone) {
            return None;
        }
        let is_over_limit = self.active.len() >= self.limit;
        let may_start = |task: &Task<T>| {
            !is_over_limit || !self.active.iter().any(|active| active.would_stall(task))
        };
        let next = self.queues.iter().position(|queue| may_start(&queue[0].0))?;
        (!self.queues[next][0].0.is_alone || working().count() == 0).then_some(next)
    }

    fn take(&mut self) -> Option<(Arc<Meter>, Work)> {
        let mut queue = self.queues.remove(self.turn()?)?;
        let (task, work) = queue.pop_front()?;
        if !queue.is_empty() {
            self.queues.push_back(queue);
        }
        let meter = Arc::clone(&task.meter);
        let (progress, pulse) = (Gauge::new(meter.progress()), Gauge::new(meter.pulse()));
        self.active.push(Active { task, began: Instant::now(), progress, pulse });
        Some((meter, work))
    }
}

impl<T> Active<T> {
    fn is_stalled(&self) -> bool {
        self.progress.still_for > STALL
    }

    /// Whether `other` is likely to stand still for the same reason as this task.
    fn would_stall(&self, other: &Task<T>) -> bool {
        let has_same_shares = !other.shares.is_empty() && other.shares == self.task.shares;
        self.is_stalled()
            && (other.rule == self.task.rule || has_same_shares && self.pulse.still_for > STALL)
    }
}
