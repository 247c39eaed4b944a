//! Lets the threads that want the same kind of transaction share one.

use std::collections::HashMap;

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::fault::{Result, contained};

/// Whatever is asked while one batch is being served forms the next, so no timer is needed.
pub struct Batcher<Q, A> {
    state: Mutex<State<Q, A>>,
    served: Condvar,
}

struct State<Q, A> {
    /// Requests and answers go by the number that each request gets.
    waiting: Vec<(u64, Q)>,
    answers: HashMap<u64, Result<A>>,
    last_number: u64,
    is_serving: bool,
}

impl<Q, A> Default for Batcher<Q, A> {
    fn default() -> Self {
        let (waiting, answers, last_number, is_serving) = Default::default();
        let state = Mutex::new(State { waiting, answers, last_number, is_serving });
        Self { state, served: Condvar::new() }
    }
}

impl<Q, A> Batcher<Q, A> {
    /// One of the waiting threads calls `serve`, which must give one answer for each request, in order.
    pub fn ask(&self, request: Q, serve: impl Fn(&[Q]) -> Result<Vec<A>>) -> Result<A> {
        let mut state = self.state.lock();
        state.last_number += 1;
        let number = state.last_number;
        state.waiting.push((number, request));
        loop {
            if let Some(answer) = state.answers.remove(&number) {
                return answer;
            }
            if std::mem::replace(&mut state.is_serving, true) {
                self.served.wait(&mut state);
                continue;
            }
            let (numbers, requests): (Vec<u64>, Vec<Q>) = state.waiting.drain(..).unzip();
            match MutexGuard::unlocked(&mut state, || contained(|| serve(&requests))) {
                Ok(all) => state.answers.extend(numbers.into_iter().zip(all.into_iter().map(Ok))),
                Err(fault) => {
                    state.answers.extend(numbers.iter().map(|n| (*n, Err(fault.clone()))))
                }
            }
            state.is_serving = false;
            self.served.notify_all();
        }
    }
}
