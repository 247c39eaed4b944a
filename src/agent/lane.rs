//! The way of a rule's runs from the queue to their end: staged on a worker, committed in groups.

use std::{
    collections::HashSet,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc::{self, Receiver, Sender},
    },
    thread,
};

use super::{
    Agent,
    dispatch::{Running, STACK, Task},
    keeper::Message,
};
use crate::{
    fault::contained,
    meter::Meter,
    run::{Attempt, Ended, Outcome, Ready, Rule},
};

#[derive(Clone)]
pub struct Lane {
    agent: Arc<Agent>,
    rule: Arc<Rule>,
    keeper: Sender<Message>,
    staged: Sender<Attempt>,
    is_closed: Arc<AtomicBool>,
}

impl Lane {
    pub fn new(agent: &Arc<Agent>, rule: &Arc<Rule>, keeper: Sender<Message>) -> Self {
        let (staged, attempts) = mpsc::channel();
        let (for_thread, post) = (Arc::clone(agent), keeper.clone());
        let committer = move || commit_in_groups(&for_thread, &attempts, &post);
        // Without this thread the channel is closed, and each worker commits for itself.
        let _ = thread::Builder::new().stack_size(STACK).spawn(committer);
        Self {
            agent: Arc::clone(agent),
            rule: Arc::clone(rule),
            keeper,
            staged,
            is_closed: Arc::default(),
        }
    }

    /// Runs these inputs as one run. The keeper hears of each exactly once.
    pub fn start(&self, inputs: Vec<Ready>) {
        let meter = Arc::new(Meter::new(self.rule.limits, Arc::clone(&self.agent.runner.stop)));
        let about = Running::new(&self.rule, &inputs, &meter);
        let (lane, alone) = (self.clone(), inputs.iter().any(Ready::is_suspect));
        let work = Box::new(move || lane.work(inputs, &meter, alone));
        self.agent.dispatcher.submit(Task { about, alone, work });
    }

    /// Runs that have not begun will not.
    pub fn close(&self) {
        self.is_closed.store(true, Relaxed);
    }

    fn work(&self, inputs: Vec<Ready>, meter: &Arc<Meter>, alone: bool) {
        let paths = inputs.iter().map(|ready| ready.path().to_owned()).collect();
        let runner = &self.agent.runner;
        accounted(&self.agent, &self.keeper, paths, |ended| {
            let mut handed_on = Vec::new();
            if self.is_closed.load(Relaxed) || self.agent.is_stopping() {
                return handed_on;
            }
            for attempt in runner.attempt(&self.rule, inputs, meter, ended) {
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

/// Whatever is staged while one group is flushed forms the next, so no timer is needed.
fn commit_in_groups(agent: &Agent, attempts: &Receiver<Attempt>, keeper: &Sender<Message>) {
    let mut group = Vec::new();
    loop {
        if group.is_empty() {
            let Ok(first) = attempts.recv() else { return };
            group.push(first);
        }
        group.extend(attempts.try_iter());
        let paths = group.iter().flat_map(Attempt::input_paths).collect();
        accounted(agent, keeper, paths, |ended| {
            group = agent.runner.commit(std::mem::take(&mut group), ended);
            group.iter().flat_map(Attempt::input_paths).collect()
        });
    }
}

/// Runs `work`, which gives the inputs that are still under way, and tells the keeper of all the
/// others, whatever happens.
fn accounted(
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
