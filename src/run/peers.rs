//! What a run must mind when other agents share the journal. Without them, all of it does nothing.

use std::{thread, time::Duration};

use super::{Attempt, Ended, Outcome, Ready, Rule, Runner, taken::verify};
use crate::{
    fault::Code,
    journal::{Claim, Verdict},
    publish::Reservations,
};

/// Between two requests for names that another agent has.
const ASK_AGAIN: Duration = Duration::from_millis(20);

impl Runner {
    /// Drops the inputs that another agent has been quicker with, before they cost a turn to write.
    ///
    /// It also closes a gap: this agent may have judged the file long ago. A file that is unchanged
    /// now, and whose turn is still to come at the claim, has not been dealt with in between.
    pub(super) fn still_free(
        &self,
        rule: &Rule,
        inputs: Vec<Ready>,
        ended: &mut Vec<Outcome>,
    ) -> Vec<Ready> {
        if !self.journal.is_shared() || self.is_dry() {
            return inputs;
        }
        let claims: Vec<Claim<'_>> = inputs.iter().map(Ready::claim).collect();
        let free = match self.journal.are_free(rule.id, &claims) {
            Ok(free) => free,
            Err(fault) => {
                let inputs = inputs.iter().map(|ready| ready.path().to_owned()).collect();
                ended.push(Outcome { inputs, result: Ended::Unrecorded(fault) });
                return Vec::new();
            }
        };
        let has_changed = |ready| verify(ready).is_err_and(|fault| fault.code() == Code::Changed);
        let free: Vec<bool> = inputs
            .iter()
            .zip(free)
            .map(|(ready, is_free)| is_free && !has_changed(ready))
            .collect();
        let mut left = Vec::new();
        for (ready, is_free) in inputs.into_iter().zip(free) {
            match is_free {
                true => left.push(ready),
                false => ended
                    .push(Outcome { inputs: vec![ready.path().to_owned()], result: Ended::NoRun }),
            }
        }
        left
    }

    /// Reserves the attempts' names against other agents. Gives those that have theirs, and those that must wait.
    pub(super) fn reserve_in_journal(
        &self,
        attempts: Vec<Attempt>,
        ended: &mut Vec<Outcome>,
    ) -> (Vec<Attempt>, Vec<Attempt>) {
        if !self.journal.is_shared() || self.is_dry() {
            return (attempts, Vec::new());
        }
        let names = |attempt: &Attempt| {
            attempt.wanted_names().iter().map(|path| Reservations::key(path)).collect()
        };
        let wanted: Vec<_> =
            attempts.iter().map(|attempt| (&attempt.key, names(attempt))).collect();
        let verdicts = self.journal.reserve(&wanted);
        let (mut granted, mut waiting) = (Vec::new(), Vec::new());
        for (index, attempt) in attempts.into_iter().enumerate() {
            let inputs = attempt.input_paths();
            match verdicts.as_ref().map(|verdicts| (verdicts[index], attempt.meter.check())) {
                Ok((Verdict::Granted, _)) => granted.push(attempt),
                Ok((Verdict::Busy, Ok(()))) => waiting.push(attempt),
                Ok((Verdict::Busy, Err(stopped))) => ended.push(self.give_up(attempt, &stopped)),
                Ok((Verdict::Lost, _)) => ended.push(Outcome { inputs, result: Ended::NoRun }),
                Err(fault) => {
                    ended.push(Outcome { inputs, result: Ended::Unrecorded(fault.clone()) })
                }
            }
        }
        if granted.is_empty() && !waiting.is_empty() {
            thread::sleep(ASK_AGAIN);
        }
        (granted, waiting)
    }
}
