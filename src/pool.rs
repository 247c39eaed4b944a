//! Work of one run spread over the cores, with results in the order of the jobs.
//!
//! Each pool has its own threads, started when first needed. One pool for all runs would let a
//! hung mount or a huge input hold up every other rule.

use std::{
    collections::VecDeque,
    num::NonZero,
    sync::{Arc, LazyLock},
    thread::{self, JoinHandle},
};

use parking_lot::{Condvar, Mutex};

use crate::fault::{Fault, Result, contained};

type Task<T> = Box<dyn FnOnce() -> Result<T> + Send>;

pub fn cores() -> usize {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get));
    *CORES
}

/// Starts a thread. Unlike [`thread::spawn`] it does not panic when the system refuses one.
pub fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>> {
    thread::Builder::new().name(name.to_owned()).spawn(work).map_err(Fault::no_thread)
}

pub struct Pool<T> {
    shared: Arc<Shared<T>>,
    threads: Vec<JoinHandle<()>>,
    /// Of the jobs whose results have not been taken, oldest first.
    weights: VecDeque<usize>,
    in_flight: usize,
    budget: usize,
}

struct Shared<T> {
    state: Mutex<State<T>>,
    job_added: Condvar,
    job_done: Condvar,
}

struct State<T> {
    jobs: VecDeque<(u64, Task<T>)>,
    results: VecDeque<Option<Result<T>>>,
    /// The number of the job that `results[0]` belongs to.
    first: u64,
    closed: bool,
}

impl<T: Send + 'static> Pool<T> {
    /// `budget` bounds the summed weight, usually bytes held, of jobs whose results are not taken yet.
    pub fn new(budget: usize) -> Self {
        let state =
            State { jobs: VecDeque::new(), results: VecDeque::new(), first: 0, closed: false };
        let shared = Shared {
            state: Mutex::new(state),
            job_added: Condvar::new(),
            job_done: Condvar::new(),
        };
        Self {
            shared: Arc::new(shared),
            threads: Vec::new(),
            weights: VecDeque::new(),
            in_flight: 0,
            budget,
        }
    }

    /// Queues a job. Follow it with [`Self::due`] until that gives `None`, to stay within the budget.
    pub fn push(&mut self, weight: usize, job: impl FnOnce() -> Result<T> + Send + 'static) {
        let mut state = self.shared.state.lock();
        let number = state.first + state.results.len() as u64;
        state.results.push_back(None);
        state.jobs.push_back((number, Box::new(job)));
        drop(state);
        self.weights.push_back(weight);
        self.in_flight += weight;
        if !self.shared.job_added.notify_one() && self.threads.len() < cores() {
            let shared = Arc::clone(&self.shared);
            match spawn("pool", move || shared.work()) {
                Ok(thread) => self.threads.push(thread),
                // Nobody would do the job, so it has failed.
                Err(fault) if self.threads.is_empty() => {
                    let mut state = self.shared.state.lock();
                    state.jobs.pop_back();
                    state.results.pop_back();
                    state.results.push_back(Some(Err(fault)));
                }
                Err(_) => {}
            }
        }
    }

    /// The oldest result if it is there. Waits for it only while the pool is over its budget.
    pub fn due(&mut self) -> Option<Result<T>> {
        self.take(self.in_flight > self.budget)
    }

    /// Waits for the oldest result; `None` once all have been taken.
    pub fn wait(&mut self) -> Option<Result<T>> {
        self.take(true)
    }

    fn take(&mut self, wait: bool) -> Option<Result<T>> {
        let mut state = self.shared.state.lock();
        while state.results.front()?.is_none() {
            if !wait {
                return None;
            }
            self.shared.job_done.wait(&mut state);
        }
        state.first += 1;
        self.in_flight -= self.weights.pop_front()?;
        state.results.pop_front()?
    }
}

impl<T> Shared<T> {
    fn work(&self) {
        let mut state = self.state.lock();
        while !state.closed {
            let Some((number, job)) = state.jobs.pop_front() else {
                self.job_added.wait(&mut state);
                continue;
            };
            drop(state);
            let result = contained(job);
            state = self.state.lock();
            let index = (number - state.first) as usize;
            state.results[index] = Some(result);
            if index == 0 {
                self.job_done.notify_one();
            }
        }
    }
}

/// Drops the jobs that have not begun and waits for the others, so that none outlives its run.
impl<T> Drop for Pool<T> {
    fn drop(&mut self) {
        self.shared.state.lock().closed = true;
        self.shared.job_added.notify_all();
        for thread in self.threads.drain(..) {
            // Jobs are `contained`, so there is no panic to pass on.
            let _ = thread.join();
        }
    }
}
