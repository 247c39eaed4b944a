//! The way of a run: it is claimed, staged, and handed to the commit.

use std::{path::PathBuf, sync::Arc};

use rustix::process::{Resource, getrlimit};

use super::stage::stage;
use crate::{
    commit::{Attempt, Committer, Ended, Outcome, Report, account_for},
    fault::{Code, Result},
    input::{Claimed, Ready, verify_in_place},
    meter::Meter,
    rule::{Disposition, Rule},
    services::Services,
};

/// How many runs may be open at one time. Each holds a descriptor or two until it is committed.
pub fn most_open_runs() -> usize {
    let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    (descriptors / 16).clamp(4, 512) as usize
}

/// Makes the runs of one rule. Any number of workers may call [`Self::run`] at the same time.
pub struct Runner {
    services: Arc<Services>,
    rule: Arc<Rule>,
    report: Report,
    committer: Committer,
}

impl Runner {
    /// `report` hears of each input that is given to [`Self::run`] exactly once.
    pub fn new(services: &Arc<Services>, rule: &Arc<Rule>, report: Report) -> Self {
        let committer = Committer::new(services, rule, &report);
        Self { services: Arc::clone(services), rule: Arc::clone(rule), report, committer }
    }

    /// Makes one run of these inputs, and returns when the calling worker is free for the next.
    ///
    /// That is when the run is staged, but for three cases in which it waits for the commit. A large
    /// run does, so that large runs do not pile up in memory. So does one that may have crashed the
    /// process before, so that another crash can be put down to it. And any run does while more
    /// than [`most_open_runs`] are open.
    pub fn run(&self, inputs: Vec<Ready>, meter: &Arc<Meter>) {
        let paths = inputs.iter().map(|input| input.path().to_owned()).collect();
        let is_suspect = inputs.iter().any(Ready::is_suspect);
        let mut awaited = Vec::new();
        account_for(paths, &self.report, |ended| {
            let all: Vec<PathBuf> = inputs.iter().map(|input| input.path().to_owned()).collect();
            let attempts = match self.claim(inputs, meter) {
                Ok(Some(attempt)) => stage(&self.services, attempt, ended),
                Ok(None) => Vec::new(),
                Err(fault) => {
                    ended.push(Outcome { inputs: all, result: Ended::Unrecorded(fault) });
                    Vec::new()
                }
            };
            let handed_on = attempts.iter().flat_map(Attempt::input_paths).collect();
            for attempt in attempts {
                let must_wait = is_suspect
                    || attempt.is_large()
                    || self.services.journal.active_runs() > most_open_runs();
                let receipt = self.committer.submit(attempt);
                awaited.extend(must_wait.then_some(receipt));
            }
            handed_on
        });
        awaited.into_iter().for_each(|receipt| receipt.wait());
    }

    /// Begins a run in the journal with those of the inputs that are still free and unchanged.
    fn claim(&self, mut inputs: Vec<Ready>, meter: &Arc<Meter>) -> Result<Option<Attempt>> {
        // An input may have waited long. If it is unchanged now, and its turn is still to come at
        // the claim, no other agent has dealt with it in between.
        inputs.retain(|input| {
            !verify_in_place(input).is_err_and(|fault| fault.code() == Code::Changed)
        });
        let counter = self
            .rule
            .counter_start
            .map(|start| self.services.journal.next_counter(self.rule.id, start));
        let counter = counter.transpose()?.unwrap_or(0);
        let claims: Vec<_> = inputs.iter().map(Ready::claim).collect();
        let takes_away = !matches!(self.rule.on_success, Disposition::Keep);
        let Some((key, held)) = self.services.journal.claim(self.rule.id, claims, takes_away)?
        else {
            return Ok(None);
        };
        let held =
            inputs.into_iter().zip(held).filter_map(|(input, is_held)| is_held.then_some(input));
        let inputs = held.enumerate().map(|(index, input)| Claimed::new(index, input)).collect();
        let mut attempt = Attempt::new(&self.services, &self.rule, key, inputs, meter);
        attempt.values.counter = counter;
        Ok(Some(attempt))
    }
}
