//! The workers. Rules take turns, and a worker that is stuck on a hung mount is replaced for the others.

use std::{
    collections::VecDeque,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex};

use crate::{input::Ready, meter::Meter, rule::Rule};

/// A run whose meter stands still this long is stuck in a system call.
const STUCK: Duration = Duration::from_secs(2);
/// Paths and archives may nest deeply.
const STACK: usize = 16 << 20;

pub struct Task {
    pub about: Running,
    /// Nothing else may run beside it, so that a crash can be put down to it.
    pub alone: bool,
    pub work: Box<dyn FnOnce() + Send>,
}

#[derive(Clone)]
pub struct Running {
    pub rule: String,
    /// The input's path below its folder.
    pub input: String,
    /// Of all inputs together.
    pub size: u64,
    pub meter: Arc<Meter>,
    pub since: Instant,
}

#[derive(Default)]
pub struct Dispatcher {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    workers: usize,
    threads: usize,
    /// One queue for each rule that has tasks, in the order of their turns.
    queues: VecDeque<VecDeque<Task>>,
    active: Vec<Active>,
}

struct Active {
    about: Running,
    alone: bool,
    pulse: (u64, Instant),
    is_stuck: bool,
}

impl Running {
    pub fn new(rule: &Rule, inputs: &[Ready], meter: &Arc<Meter>) -> Self {
        Self {
            rule: rule.name.clone(),
            input: inputs
                .first()
                .map(|ready| ready.candidate.input.path.to_string())
                .unwrap_or_default(),
            size: inputs.iter().map(|ready| ready.candidate.stamp.size).sum(),
            meter: Arc::clone(meter),
            since: Instant::now(),
        }
    }
}

impl Dispatcher {
    pub(super) fn set_workers(self: &Arc<Self>, workers: usize) {
        self.state.lock().workers = workers;
        self.tick();
    }

    pub(super) fn submit(self: &Arc<Self>, task: Task) {
        let mut state = self.state.lock();
        match state.queues.iter_mut().find(|queue| queue[0].about.rule == task.about.rule) {
            Some(queue) => queue.push_back(task),
            None => state.queues.push_back([task].into()),
        }
        self.wake(&mut state);
    }

    /// Notices stuck runs. Called several times a second.
    pub(super) fn tick(self: &Arc<Self>) {
        let mut state = self.state.lock();
        for active in &mut state.active {
            let pulse = active.about.meter.pulse();
            if pulse != active.pulse.0 {
                active.pulse = (pulse, Instant::now());
            }
            active.is_stuck = active.pulse.1.elapsed() > STUCK;
        }
        self.wake(&mut state);
    }

    pub fn running(&self) -> Vec<Running> {
        self.state.lock().active.iter().map(|active| active.about.clone()).collect()
    }

    /// The runs that wait for a worker.
    pub fn queued(&self) -> Vec<Running> {
        self.state.lock().queues.iter().flatten().map(|task| task.about.clone()).collect()
    }

    fn wake(self: &Arc<Self>, state: &mut State) {
        if state.turn().is_none() || self.changed.notify_one() || state.threads > state.active.len()
        {
            return;
        }
        let dispatcher = Arc::clone(self);
        match thread::Builder::new().stack_size(STACK).spawn(move || dispatcher.work()) {
            Ok(_) => state.threads += 1,
            Err(error) => tracing::warn!("cannot start a worker: {error}"),
        }
    }

    fn work(self: &Arc<Self>) {
        let mut state = self.state.lock();
        loop {
            let Some(task) = state.take() else {
                self.changed.wait(&mut state);
                continue;
            };
            self.wake(&mut state);
            drop(state);
            (task.work)();
            state = self.state.lock();
            state.active.retain(|active| !Arc::ptr_eq(&active.about.meter, &task.about.meter));
        }
    }
}

impl State {
    /// The queue whose first task may start now.
    fn turn(&self) -> Option<usize> {
        let working = || self.active.iter().filter(|active| !active.is_stuck);
        if working().count() >= self.workers || working().any(|active| active.alone) {
            return None;
        }
        // A stuck rule would only get the lent workers stuck too.
        let is_stuck = |rule: &str| self.active.iter().any(|a| a.is_stuck && a.about.rule == rule);
        let is_lent = self.active.len() >= self.workers;
        let next =
            self.queues.iter().position(|queue| !(is_lent && is_stuck(&queue[0].about.rule)))?;
        (!self.queues[next][0].alone || working().count() == 0).then_some(next)
    }

    fn take(&mut self) -> Option<Task> {
        let mut queue = self.queues.remove(self.turn()?)?;
        let task = queue.pop_front()?;
        if !queue.is_empty() {
            self.queues.push_back(queue);
        }
        let now = Instant::now();
        let about = Running { since: now, ..task.about.clone() };
        self.active.push(Active { about, alone: task.alone, pulse: (0, now), is_stuck: false });
        Some(task)
    }
}
