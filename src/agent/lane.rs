//! The way of a rule's runs from the queue to their end: staged on a worker, committed in groups.

use std::{
    collections::HashSet,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc::Sender,
    },
    time::Instant,
};

use super::{
    Agent,
    backlog::{Backlog, Ticket},
    committer,
    dispatch::{Running, Task},
    keeper::Message,
};
use crate::{
    fault::contained,
    meter::Meter,
    publish::Spares,
    run::{Attempt, Ended, Job, Outcome, Ready, Rule},
};

#[derive(Clone)]
pub struct Lane {
    agent: Arc<Agent>,
    rule: Arc<Rule>,
    keeper: Sender<Message>,
    staged: Sender<Attempt>,
    backlog: Arc<Backlog>,
    pub spares: Arc<Spares>,
    is_closed: Arc<AtomicBool>,
}

impl Lane {
    pub fn new(agent: &Arc<Agent>, rule: &Arc<Rule>, keeper: Sender<Message>) -> Self {
        // After a failover that has lost a run's end, its plan must not find another run's files.
        let homes =
            if agent.runner.journal.is_shared() { Vec::new() } else { rule.staging_homes() };
        Self {
            agent: Arc::clone(agent),
            rule: Arc::clone(rule),
            staged: committer::start(agent, &keeper),
            backlog: Arc::default(),
            spares: Arc::new(Spares::new(Arc::clone(&agent.runner.places), homes)),
            is_closed: Arc::default(),
            keeper,
        }
    }

    /// Runs these inputs as one run. The keeper hears of each exactly once.
    pub fn start(&self, inputs: Vec<Ready>) {
        let meter = Arc::new(Meter::new(self.rule.limits, Arc::clone(&self.agent.runner.stop)));
        let about = Running::new(&self.rule, &inputs, &meter);
        let (lane, alone) = (self.clone(), inputs.iter().any(Ready::is_suspect));
        let paths = inputs.iter().map(|ready| ready.path().to_owned()).collect();
        self.spares.one_started();
        let ticket = self.backlog.push(Job { inputs, meter });
        let work = Box::new(move || lane.work(ticket, paths, alone));
        self.agent.dispatcher.submit(Task { about, alone, work });
    }

    /// Runs that have not begun will not.
    pub fn close(&self) {
        self.is_closed.store(true, Relaxed);
        self.spares.clear();
    }

    fn stage(&self, ticket: Ticket, ended: &mut Vec<Outcome>) -> Vec<Attempt> {
        let runner = &self.agent.runner;
        if self.is_closed.load(Relaxed) || self.agent.is_stopping() {
            let begun = self.backlog.withdraw(ticket);
            ended.extend(begun.ended);
            ended.extend(begun.attempt.map(|attempt| runner.abandon(&attempt)));
            return Vec::new();
        }
        let begun = self.backlog.begin(ticket, runner, &self.rule);
        ended.extend(begun.ended);
        let Some(mut attempt) = begun.attempt else { return Vec::new() };
        attempt.use_spares(&self.spares);
        let start = Instant::now();
        let staged = runner.stage(attempt, ended);
        // With a shared journal, a run that is claimed early would be kept from idle agents.
        if !runner.journal.is_shared() {
            self.backlog.note(start.elapsed());
        }
        staged
    }

    fn work(&self, ticket: Ticket, paths: HashSet<PathBuf>, alone: bool) {
        let runner = &self.agent.runner;
        accounted(&self.agent, &self.keeper, paths, |ended| {
            let mut handed_on = Vec::new();
            let staged = self.stage(ticket, ended);
            self.spares.one_staged();
            for attempt in staged {
                let paths = attempt.input_paths();
                let kept = if alone || attempt.is_large() {
                    Some(attempt)
                } else {
                    self.staged.send(attempt).err().map(|e| e.0)
                };
                match kept {
                    Some(attempt) => runner.commit_all(vec![attempt], ended),
                    None => handed_on.extend(paths),
                }
            }
            handed_on
        });
    }
}

/// Runs `work`, which gives the inputs that are still under way, and tells the keeper of all the
/// others, whatever happens.
pub(super) fn accounted(
    agent: &Agent,
    keeper: &Sender<Message>,
    mut paths: HashSet<PathBuf>,
    work: impl FnOnce(&mut Vec<Outcome>) -> Vec<PathBuf>,
) {
    let mut ended = Vec::new();
    let going = contained(|| Ok(work(&mut ended)));
    for path in going.iter().flatten().chain(ended.iter().flat_map(|outcome| &outcome.inputs)) {
        paths.remove(path);
    }
    if !paths.is_empty() {
        let result = going.map_or_else(Ended::Unrecorded, |_| Ended::NoRun);
        ended.push(Outcome { inputs: paths.into_iter().collect(), result });
    }
    if !ended.is_empty() {
        agent.report(&ended);
        // A keeper that is gone has been told to stop.
        let _ = keeper.send(Message::Ended(ended));
    }
}
