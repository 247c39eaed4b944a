//! Hands a rule's ready inputs to the workers, and their outcomes back to its keeper.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
    mpsc::Sender,
};

use super::{
    Agent,
    dispatch::{Running, Task},
    keeper::Message,
};
use crate::{
    commit::{Ended, Outcome, Report},
    input::Ready,
    meter::Meter,
    rule::Rule,
    run::Runner,
};

#[derive(Clone)]
pub struct Lane {
    agent: Arc<Agent>,
    rule: Arc<Rule>,
    runner: Arc<Runner>,
    report: Report,
    is_closed: Arc<AtomicBool>,
}

impl Lane {
    pub fn new(agent: &Arc<Agent>, rule: &Arc<Rule>, keeper: Sender<Message>) -> Self {
        let observer = Arc::clone(agent);
        let report: Report = Arc::new(move |ended| {
            observer.report(&ended);
            // A keeper that is gone has been told to stop.
            let _ = keeper.send(Message::Ended(ended));
        });
        let runner = Arc::new(Runner::new(&agent.services, rule, Arc::clone(&report)));
        let (agent, rule) = (Arc::clone(agent), Arc::clone(rule));
        Self { agent, rule, runner, report, is_closed: Arc::default() }
    }

    /// Runs these inputs as one run. The keeper hears of each exactly once.
    pub fn start(&self, inputs: Vec<Ready>) {
        let meter = Arc::new(Meter::new(self.rule.limits, Arc::clone(&self.agent.services.stop)));
        let about = Running::new(&self.rule, &inputs, &meter);
        let (lane, alone) = (self.clone(), inputs.iter().any(Ready::is_suspect));
        let work = Box::new(move || lane.work(inputs, &meter));
        self.agent.dispatcher.submit(Task { about, alone, work });
    }

    /// Runs that have not begun will not.
    pub fn close(&self) {
        self.is_closed.store(true, Relaxed);
    }

    fn work(&self, inputs: Vec<Ready>, meter: &Arc<Meter>) {
        if self.is_closed.load(Relaxed) || self.agent.is_stopping() {
            let inputs = inputs.iter().map(|input| input.path().to_owned()).collect();
            return (self.report)(vec![Outcome { inputs, result: Ended::NoRun }]);
        }
        self.runner.run(inputs, meter);
    }
}
