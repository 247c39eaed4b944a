//! Begins runs in the journal. Several share one transaction, which costs little more than one's.

use std::sync::Arc;

use super::{Attempt, Ended, Outcome, Ready, Rule, Runner, taken::Taken};
use crate::{
    entry::Head,
    fault::Result,
    journal::{Claim, Claimed, RunKey},
    meter::Meter,
};

/// The inputs of one run.
pub struct Job {
    pub inputs: Vec<Ready>,
    pub meter: Arc<Meter>,
}

/// What claiming a [`Job`] gave.
#[derive(Default)]
pub struct Begun {
    /// To be staged or abandoned. `None` if no input was free.
    pub attempt: Option<Attempt>,
    /// Of the inputs that are not in it.
    pub ended: Vec<Outcome>,
}

impl Runner {
    /// Gives one result for each job.
    pub fn claim(&self, rule: &Arc<Rule>, mut jobs: Vec<Job>) -> Vec<Begun> {
        let mut all: Vec<Begun> = jobs.iter().map(|_| Begun::default()).collect();
        for (job, begun) in jobs.iter_mut().zip(&mut all) {
            job.inputs = self.still_free(rule, std::mem::take(&mut job.inputs), &mut begun.ended);
        }
        if jobs.iter().all(|job| job.inputs.is_empty()) {
            return all;
        }
        let mut lives: Vec<_> = jobs.iter().map(|_| None).collect();
        let claimed = self.claim_in_journal(rule, &jobs, |job, id| lives[job] = self.enliven(id));
        for (index, (job, begun)) in jobs.into_iter().zip(&mut all).enumerate() {
            let Claimed { run, held } = match &claimed {
                Ok(claimed) => &claimed[index],
                Err(fault) => {
                    let inputs = job.inputs.iter().map(|ready| ready.path().to_owned()).collect();
                    begun.ended.push(Outcome { inputs, result: Ended::Unrecorded(fault.clone()) });
                    continue;
                }
            };
            let taken = take(job.inputs, held, &mut begun.ended);
            let begin = |key| self.begin(rule, (key, lives[index].take()), taken, &job.meter);
            begun.attempt = run.clone().map(begin);
        }
        all
    }

    fn claim_in_journal(
        &self,
        rule: &Rule,
        jobs: &[Job],
        begun: impl FnMut(usize, i64),
    ) -> Result<Vec<Claimed>> {
        if self.is_dry() {
            let (label, started) = ("dry-run".into(), jiff::Timestamp::now().as_millisecond());
            let key = RunKey { label, rank: i64::MAX, started, ..RunKey::default() };
            let all =
                |job: &Job| Claimed { run: Some(key.clone()), held: vec![true; job.inputs.len()] };
            return Ok(jobs.iter().map(all).collect());
        }
        let runs: Vec<Vec<Claim<'_>>> =
            jobs.iter().map(|job| job.inputs.iter().map(Ready::claim).collect()).collect();
        self.journal.claim(rule.id, &runs, begun)
    }

    /// Erases a run that will not be staged. Its inputs wait again.
    pub fn abandon(&self, attempt: &Attempt) -> Outcome {
        let result = self.release(attempt).unwrap_or_else(Ended::Unrecorded);
        Outcome { inputs: attempt.input_paths(), result }
    }
}

fn take(inputs: Vec<Ready>, held: &[bool], ended: &mut Vec<Outcome>) -> Vec<Taken> {
    let mut taken = Vec::new();
    for (ready, is_held) in inputs.into_iter().zip(held) {
        if *is_held {
            let head = Head::of_input(taken.len() as u32, ready.candidate.input.clone());
            let (identities, is_partly_delivered) = Default::default();
            taken.push(Taken { ready, head, identities, is_partly_delivered });
        } else {
            ended.push(Outcome { inputs: vec![ready.path().to_owned()], result: Ended::NoRun });
        }
    }
    taken
}

impl Ready {
    pub(super) fn claim(&self) -> Claim<'_> {
        let (stamp, rank, depth) = (self.candidate.stamp, self.rank, self.depth);
        let files = self.candidate.files.iter().map(|file| &*file.0);
        let volumes = files.filter(|file| file.as_os_str() != self.path()).collect();
        Claim { path: self.path(), volumes, stamp, rank, depth, insist: self.known.is_some() }
    }
}
