//! What waits, runs and retries.
//!
//! Each rule has a keeper on a thread of its own, so that a hung mount holds up that rule alone.
//! The main loop makes no file calls: it answers signals and systemd, and lends out stuck workers.

mod agenda;
mod board;
mod chores;
mod dispatch;
mod keeper;
mod lane;
mod once;
mod peers;
mod queue;
mod scout;
mod watch;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

pub use board::Board;
pub use dispatch::{Dispatcher, Running};
pub use watch::Reload;

use crate::{
    commit::{Ended, Finished, Outcome},
    config::Config,
    fault::{Fault, Result},
    journal::{Journal, RuleId},
    notify::Channel,
    rule::Rule,
    services::Services,
};

const TICK: Duration = Duration::from_millis(200);
/// How long runs get to end after SIGTERM. What is not done by then is redone at the next start.
const GRACE: Duration = Duration::from_secs(4);

/// Is told of each run as it ends.
pub type Observer = Box<dyn Fn(&Services, &Finished) + Send + Sync>;

pub struct Agent {
    pub services: Arc<Services>,
    pub dispatcher: Arc<Dispatcher>,
    pub board: Board,
    observer: Observer,
    /// How many runs of one rule may be under way. Each holds a descriptor or two until it is committed.
    most_in_flight: usize,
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
    workers: usize,
    keep_history: Duration,
}

impl Setup {
    /// `only` names the rules to run; empty for all.
    pub fn new(config: Config, journal: &Journal, only: &[String]) -> Result<Self> {
        let keys: Vec<_> =
            config.rules.iter().map(|rule| (&*rule.name, rule.input_key())).collect();
        let configured = journal.rules(&keys)?;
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
            workers: config.workers,
            keep_history: config.keep_history,
        })
    }
}

impl Agent {
    pub fn new(services: Arc<Services>, observer: Observer) -> Arc<Self> {
        Arc::new(Self {
            services,
            dispatcher: Arc::default(),
            board: Board::default(),
            observer,
            most_in_flight: (raise_open_files() / 16).clamp(4, 512) as usize,
            saw_trouble: false.into(),
            was_fed: false.into(),
        })
    }

    pub fn is_stopping(&self) -> bool {
        self.services.stop.load(Relaxed)
    }

    /// Takes on what a configuration sets for all rules.
    pub fn adopt(&self, setup: &Setup) {
        self.dispatcher.set_workers(setup.workers);
        self.board.show(&setup.rules);
        self.services.channels.set(Arc::clone(&setup.channels));
    }

    fn report_fault(&self, fault: Fault) {
        self.report(&[Outcome { inputs: Vec::new(), result: Ended::Unrecorded(fault) }]);
    }

    fn report(&self, outcomes: &[Outcome]) {
        for outcome in outcomes {
            match &outcome.result {
                Ended::Run(finished) => {
                    self.saw_trouble.fetch_or(!finished.run.status.is_good(), Relaxed);
                    self.was_fed.fetch_or(finished.feeds, Relaxed);
                    (self.observer)(&self.services, finished);
                }
                Ended::Unrecorded(fault) => {
                    self.saw_trouble.store(true, Relaxed);
                    // An outage is told once, not for each input.
                    if self.services.journal.outage().is_none() {
                        tracing::error!("{}", crate::fs::text::printable(&fault.to_string()));
                    }
                }
                Ended::NoRun => {}
            }
        }
    }
}

/// Gives the limit on open files, raised as far as is useful and allowed.
fn raise_open_files() -> u64 {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let (current, wanted) = (current.unwrap_or(u64::MAX), maximum.unwrap_or(u64::MAX).min(16_384));
    let is_raised = current < wanted
        && setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum }).is_ok();
    if is_raised { wanted } else { current }
}
