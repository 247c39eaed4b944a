//! What waits, runs and retries.
//!
//! `supervisor` gives each rule's `rule_loop` its steps. In a step, the `scanner` finds what has
//! changed, with hints from the `watcher`; the `checker` asks whether those inputs are ready; the
//! `scheduler` keeps their states and picks the next runs; and the `launcher` hands those to the
//! workers. Steps and runs each have an `executor`, so threads follow the work and not the rules.

mod board;
mod checker;
mod chores;
mod cluster;
mod executor;
mod inbox;
mod launcher;
mod once;
mod rule_loop;
mod scanner;
mod scheduler;
mod supervisor;
mod unmatched;
mod watch;
mod watcher;
mod window;

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

pub use board::{Board, Health};
pub use launcher::{Running, Workers};
pub use watch::Reload;
use watcher::Watcher;

use crate::{
    commit::{Ended, Finished, Outcome},
    config::Config,
    fault::{Fault, Result},
    journal::{Journal, RuleId},
    notify::Channel,
    rule::Rule,
    services::Services,
    store::remote::Servers,
};

const TICK: Duration = Duration::from_millis(200);

/// Is told of each run as it ends.
pub type Observer = Box<dyn Fn(&Services, &Finished) + Send + Sync>;

/// What the loops of all rules share. [`Self::watch`] runs them until the process is stopped, and
/// [`Self::once`] until they have nothing left to do.
pub struct Agent {
    pub services: Arc<Services>,
    pub workers: Arc<Workers>,
    pub board: Board,
    observer: Observer,
    /// It is started for the first rule that wants events.
    watcher: OnceLock<Option<Arc<Watcher>>>,
    /// The fault that was logged last, so that one which lasts is logged once.
    last_fault: Mutex<String>,
    /// Some run has not gone well.
    saw_trouble: AtomicBool,
    /// Some run has put files where a rule looks.
    was_fed: AtomicBool,
}

/// A configuration whose rules the journal knows.
pub struct Setup {
    pub rules: Vec<Arc<Rule>>,
    /// Of all configured rules, also those that `--rule` leaves out.
    configured: Vec<RuleId>,
    channels: Arc<[Channel]>,
    servers: Arc<Servers>,
    workers: usize,
    keep_history: Duration,
}

impl Setup {
    /// `only` names the rules to run; empty for all.
    pub fn new(config: Config, journal: &Journal, only: &[String]) -> Result<Self> {
        let configured = journal.rules(&config.rules.iter().map(Rule::key).collect::<Vec<_>>())?;
        let rules =
            config.rules.into_iter().zip(&configured).map(|(rule, id)| Rule { id: *id, ..rule });
        let rules = rules
            .filter(|rule| only.is_empty() || only.contains(&rule.name))
            .map(Arc::new)
            .collect();
        Ok(Self {
            rules,
            configured,
            channels: config.channels.into(),
            servers: config.servers,
            workers: config.workers,
            keep_history: config.keep_history,
        })
    }
}

impl Agent {
    pub fn new(services: Arc<Services>, observer: Observer) -> Arc<Self> {
        raise_open_files();
        Arc::new(Self {
            services,
            workers: Workers::new(1),
            board: Board::default(),
            observer,
            watcher: OnceLock::new(),
            last_fault: Mutex::default(),
            saw_trouble: false.into(),
            was_fed: false.into(),
        })
    }

    pub fn is_stopping(&self) -> bool {
        self.services.stop.load(Relaxed)
    }

    /// Takes on what a configuration sets for all rules.
    pub fn adopt(&self, setup: &Setup) {
        self.workers.set_limit(setup.workers);
        self.services.use_servers(&setup.servers);
        self.board.show(&setup.rules);
        self.services.channels.set(Arc::clone(&setup.channels));
    }

    /// How many inputs wait or are being worked on.
    pub fn unfinished_inputs(&self) -> usize {
        let waiting: usize =
            self.board.rules().iter().map(|(_, health)| health.lock().waiting.len()).sum();
        waiting + self.workers.queued().len() + self.workers.running().len()
    }

    fn watcher(&self) -> Option<Arc<Watcher>> {
        self.watcher.get_or_init(Watcher::start).clone()
    }

    /// Logs a fault that belongs to no input.
    fn report_fault(&self, fault: Fault) {
        self.saw_trouble.store(true, Relaxed);
        let message = fault.to_string();
        let is_new = std::mem::replace(&mut *self.last_fault.lock(), message.clone()) != message;
        // An outage is logged where it is noticed.
        if is_new && self.services.journal.outage().is_none() {
            tracing::error!("{}", crate::fs::text::printable(&message));
        }
    }

    fn observe(&self, outcomes: &[Outcome]) {
        for outcome in outcomes {
            match &outcome.result {
                Ended::Run(finished) => {
                    self.saw_trouble.fetch_or(!finished.run.status.is_good(), Relaxed);
                    self.was_fed.fetch_or(finished.feeds, Relaxed);
                    (self.observer)(&self.services, finished);
                }
                Ended::Unrecorded(_) => self.saw_trouble.store(true, Relaxed),
                Ended::NoRun => {}
            }
        }
    }
}

/// Raises the limit on open files as far as is useful and allowed.
fn raise_open_files() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.unwrap_or(u64::MAX).min(16_384);
    if current.is_some_and(|current| current < wanted) {
        // With the lower limit, fewer runs are open at a time.
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}
