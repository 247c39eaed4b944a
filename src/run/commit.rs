//! The commit point. Any number of staged runs share its flushes and its transactions.

use std::{sync::atomic::Ordering::Relaxed, thread, time::Duration};

use super::{
    Attempt, Ended, Finished, Outcome, Runner, draft::Draft, finish::Decided, summary::Summary,
};
use crate::{
    fault::{Blame, Code, Fault, Result, contained},
    journal::{Action, Decision, Ending, Fate, Row, Status},
    publish::{Flush, Reservation},
};

type Drafted = (Attempt, Draft, Reservation);

impl Runner {
    /// Decides the attempts whose targets are free. Also gives back those that must wait for another run.
    pub fn commit(
        &self,
        mut attempts: Vec<Attempt>,
        ended: &mut Vec<Outcome>,
    ) -> (Vec<Decided>, Vec<Attempt>) {
        attempts.sort_by_key(|attempt| attempt.key.rank);
        let (attempts, mut waiting) = self.reserve_in_journal(attempts, ended);
        let mut drafted = Vec::new();
        let reservations = self.reservations.take_each(attempts.iter().map(Attempt::wanted_names));
        for (mut attempt, reservation) in attempts.into_iter().zip(reservations) {
            let Some(reservation) = reservation else {
                match attempt.meter.check() {
                    Ok(()) => waiting.push(attempt),
                    Err(stopped) => ended.push(self.give_up(attempt, &stopped)),
                }
                continue;
            };
            match contained(|| attempt.draft(self)) {
                Ok(draft) if self.is_dry() => ended.push(rehearsed(&attempt, draft)),
                Ok(draft) => drafted.push((attempt, draft, reservation)),
                Err(fault) => ended.push(self.give_up(attempt, &fault)),
            }
        }
        if drafted.is_empty() && !waiting.is_empty() {
            thread::sleep(Duration::from_millis(5));
        }
        (self.decide(self.flush(drafted, ended), ended), waiting)
    }

    /// Commits and finishes the attempts, however long they must wait for their targets.
    pub fn commit_all(&self, mut attempts: Vec<Attempt>, ended: &mut Vec<Outcome>) {
        while !attempts.is_empty() {
            let decided;
            (decided, attempts) = self.commit(attempts, ended);
            self.finish(decided, ended);
        }
    }

    /// Gives the runs whose files are on disk and whose inputs are still unchanged.
    fn flush(&self, drafted: Vec<Drafted>, ended: &mut Vec<Outcome>) -> Vec<Drafted> {
        let mut flush = Flush::default();
        for (attempt, draft, _) in drafted.iter().filter(|(_, draft, _)| draft.plan.durable) {
            draft.flush_with(attempt, &mut flush);
        }
        let flushed = flush.run();
        let mut sound = Vec::new();
        for run in drafted {
            match flushed.clone().and_then(|()| run.0.verify_inputs()) {
                Ok(()) => sound.push(run),
                Err(fault) => ended.push(self.give_up(run.0, &fault)),
            }
        }
        sound
    }

    fn decide(&self, drafted: Vec<Drafted>, ended: &mut Vec<Outcome>) -> Vec<Decided> {
        if drafted.is_empty() {
            return Vec::new();
        }
        let decisions: Vec<_> = drafted
            .iter()
            .map(|(attempt, draft, _)| Decision {
                run: &attempt.key,
                plan: &draft.plan,
                rows: &draft.rows,
                handovers: &draft.notes.handovers,
                expiries: &draft.notes.expiries,
                deliveries: &draft.deliveries,
                roots: &draft.roots,
            })
            .collect();
        let stored = self.journal.decide(drafted.iter().any(|run| run.1.plan.durable), &decisions);
        let mut decided = Vec::new();
        for (index, (attempt, draft, reservation)) in drafted.into_iter().enumerate() {
            let inputs = attempt.input_paths();
            match &stored {
                Ok(is_held) if is_held[index] => {
                    decided.push(Decided::new(attempt, draft.plan, reservation));
                }
                Ok(_) => ended.push(Outcome { inputs, result: Ended::NoRun }),
                // The plan may have been stored all the same. Recovery looks, and a sweep follows it.
                Err(fault) => {
                    attempt.staging.leave();
                    ended.push(Outcome { inputs, result: Ended::Unrecorded(fault.clone()) });
                }
            }
        }
        decided
    }

    /// Ends an attempt that has decided nothing. Its inputs stay where they are.
    pub(super) fn give_up(&self, mut attempt: Attempt, fault: &Fault) -> Outcome {
        let is_changed =
            || attempt.verify_inputs().is_err_and(|fault| fault.code() == Code::Changed);
        let result = match fault.blame() {
            Blame::Interrupted => self.release(&attempt),
            _ if self.stop.load(Relaxed) || is_changed() => self.release(&attempt),
            Blame::Incomplete => self.suspend(&mut attempt, Status::Incomplete, fault),
            Blame::Surroundings | Blame::Input => {
                self.suspend(&mut attempt, Status::Retrying, fault)
            }
        };
        Outcome { inputs: attempt.input_paths(), result: result.unwrap_or_else(Ended::Unrecorded) }
    }

    pub(super) fn release(&self, attempt: &Attempt) -> Result<Ended> {
        self.journal.release(&attempt.key, false).map(|()| Ended::NoRun)
    }

    fn suspend(&self, attempt: &mut Attempt, status: Status, fault: &Fault) -> Result<Ended> {
        let known =
            attempt.inputs.iter().find_map(|taken| taken.ready.known.as_ref()?.full.clone());
        let filled = attempt.staging.fullest().map(|folder| (folder, attempt.meter.bytes_stored()));
        let error = attempt.describe(fault);
        attempt.list_inputs(Action::Failed, &fault.to_string());
        let full = filled.or(known).filter(|_| fault.code() == Code::DiskFull);
        let rows: Vec<Row> = attempt.made.rows.drain(..).map(|listed| listed.row).collect();
        let fate = |checksum| match status {
            Status::Incomplete => Fate::Incomplete { checksum },
            _ => Fate::Retrying { full: full.as_ref().map(|(folder, bytes)| (&**folder, *bytes)) },
        };
        let inputs = attempt.inputs.iter().map(|taken| &taken.ready);
        let ending = Ending {
            run: &attempt.key,
            status,
            error: Some(&error),
            files: 0,
            bytes: 0,
            left_out: 0,
            duration_ms: attempt.key.elapsed_ms(),
            rows: &rows,
            inputs: inputs
                .map(|ready| (ready.path(), fate(ready.checksum.as_ref().map(|c| c.1))))
                .collect(),
            changes: &[],
            notices: Vec::new(),
        };
        let ending = self.with_notices(ending, &attempt.rule.name);
        if !self.journal.end(false, std::slice::from_ref(&ending))?.is_empty() {
            return Ok(Ended::NoRun);
        }
        let run = Summary::of(&ending, &attempt.rule.name).logged();
        Ok(Ended::Run(Box::new(Finished {
            run,
            rows: self.is_dry().then_some(rows),
            feeds: false,
        })))
    }
}

fn rehearsed(attempt: &Attempt, draft: Draft) -> Outcome {
    let inputs = attempt.input_paths();
    let kept = inputs.iter().map(|path| (&**path, Fate::Kept { hash: None, marker: None }));
    let run =
        Summary::of(&draft.plan.ending(&attempt.key, kept.collect(), &[]), &attempt.rule.name).0;
    let finished = Finished { run, rows: Some(draft.rows), feeds: false };
    Outcome { inputs, result: Ended::Run(Box::new(finished)) }
}
