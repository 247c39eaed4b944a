//! A rule's runs that wait for a worker. While runs are quick, a worker claims the next ones with
//! its own, since a transaction for each would cost as much as the run.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;

use crate::run::{Begun, Job, Ready, Rule, Runner};

/// A run that is claimed early shows as running while it waits, so only quick runs earn that.
const QUICK: Duration = Duration::from_millis(10);
const MOST_AT_ONCE: usize = 32;
/// Quick runs that earn one more claim at once.
const EARNS: usize = 2;

#[derive(Default)]
pub struct Backlog {
    waiting: Mutex<Waiting>,
    /// Runs that were claimed before their turn. Locked while such a claim is made, so that none is in between.
    claimed: Mutex<HashMap<Ticket, Begun>>,
    /// Rises with each quick run, and is halved by a slow one.
    credit: AtomicUsize,
}

#[derive(Default)]
struct Waiting {
    jobs: BTreeMap<Ticket, Job>,
    last: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket(u64);

impl Backlog {
    pub fn push(&self, job: Job) -> Ticket {
        let mut waiting = self.waiting.lock();
        waiting.last += 1;
        let ticket = Ticket(waiting.last);
        waiting.jobs.insert(ticket, job);
        ticket
    }

    /// Claims the run, unless that has been done.
    pub fn begin(&self, ticket: Ticket, runner: &Runner, rule: &Arc<Rule>) -> Begun {
        let mut claimed = self.claimed.lock();
        let (tickets, jobs): (Vec<Ticket>, Vec<Job>) = self.group_of(ticket).into_iter().unzip();
        if jobs.len() == 1 {
            drop(claimed);
            return runner.claim(rule, jobs).pop().unwrap_or_default();
        }
        claimed.extend(tickets.into_iter().zip(runner.claim(rule, jobs)));
        claimed.remove(&ticket).unwrap_or_default()
    }

    /// Gives what has been claimed of the run, and claims nothing.
    pub fn withdraw(&self, ticket: Ticket) -> Begun {
        let mut claimed = self.claimed.lock();
        self.waiting.lock().jobs.remove(&ticket);
        claimed.remove(&ticket).unwrap_or_default()
    }

    /// Notes how long a run took to stage.
    pub fn note(&self, took: Duration) {
        let next = |credit: usize| if took < QUICK { credit + 1 } else { credit / 2 };
        self.credit.update(Relaxed, Relaxed, |credit| next(credit).min(EARNS * MOST_AT_ONCE));
    }

    /// The job, if it is still unclaimed, and those behind it that are claimed with it.
    fn group_of(&self, ticket: Ticket) -> Vec<(Ticket, Job)> {
        let jobs = &mut self.waiting.lock().jobs;
        let Some(first) = jobs.remove(&ticket) else { return Vec::new() };
        // A crash counts against every input that is claimed, so it must be clear which it was.
        let is_plain = |job: &Job| !job.inputs.iter().any(Ready::is_suspect);
        let more = if is_plain(&first) { self.credit.load(Relaxed) / EARNS } else { 0 };
        let behind = jobs.range(ticket..).take(more.saturating_sub(1));
        let behind: Vec<Ticket> =
            behind.take_while(|next| is_plain(next.1)).map(|n| *n.0).collect();
        let behind = behind.iter().filter_map(|next| jobs.remove_entry(next));
        [(ticket, first)].into_iter().chain(behind).collect()
    }
}
