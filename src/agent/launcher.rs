//! Hands a rule's runs to the workers, and their outcomes back to the rule's loop.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Instant,
};

use super::{
    executor::{Executor, Task},
    inbox::{Message, Post},
};
use crate::{
    commit::{Ended, Outcome, Report},
    input::Ready,
    meter::Meter,
    rule::Rule,
    run::Runner,
    services::Services,
    store::Share,
};

/// A run, as the status page and the progress bars show it.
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

/// The threads that run pipelines.
pub type Workers = Executor<Running>;

/// Starts the runs of one version of a rule. Once it is dropped, those that have not begun will not.
pub struct Launcher {
    workers: Arc<Workers>,
    shared: Arc<Shared>,
}

struct Shared {
    services: Arc<Services>,
    rule: Arc<Rule>,
    runner: Runner,
    report: Report,
    is_closed: AtomicBool,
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

impl Workers {
    pub fn running(&self) -> Vec<Running> {
        self.active().into_iter().map(|(run, since)| Running { since, ..run }).collect()
    }
}

impl Launcher {
    /// `observe` sees each outcome before the loop is sent it.
    pub fn new(
        services: &Arc<Services>,
        workers: &Arc<Workers>,
        rule: &Arc<Rule>,
        observe: impl Fn(&[Outcome]) + Send + Sync + 'static,
        post: Post,
    ) -> Self {
        let report: Report = Arc::new(move |ended| {
            observe(&ended);
            post(Message::Ended(ended));
        });
        let runner = Runner::new(services, rule, Arc::clone(&report));
        let (services, rule) = (Arc::clone(services), Arc::clone(rule));
        let shared = Shared { services, rule, runner, report, is_closed: false.into() };
        Self { workers: Arc::clone(workers), shared: Arc::new(shared) }
    }

    /// Runs these inputs as one run. The loop hears of each exactly once.
    pub fn start(&self, inputs: Vec<Ready>, shares: &Arc<[Share]>) {
        let Shared { services, rule, .. } = &*self.shared;
        let meter = Arc::new(Meter::new(rule.limits, Arc::clone(&services.stop)));
        let task = Task {
            about: Running::new(rule, &inputs, &meter),
            rule: rule.id,
            shares: Arc::clone(shares),
            meter: Arc::clone(&meter),
            is_alone: inputs.iter().any(Ready::is_suspect),
        };
        let shared = Arc::clone(&self.shared);
        self.workers.submit(task, move || shared.run(inputs, &meter));
    }

    pub fn close(&self) {
        self.shared.is_closed.store(true, Relaxed);
    }
}

impl Drop for Launcher {
    fn drop(&mut self) {
        self.close();
    }
}

impl Shared {
    fn run(&self, inputs: Vec<Ready>, meter: &Arc<Meter>) {
        if self.is_closed.load(Relaxed) || self.services.is_stopping() {
            let inputs = inputs.iter().map(|input| input.path().to_owned()).collect();
            return (self.report)(vec![Outcome { inputs, result: Ended::NoRun }]);
        }
        self.runner.run(inputs, meter);
    }
}
