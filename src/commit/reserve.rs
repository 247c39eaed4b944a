//! The names that a run must hold from before it looks at its targets until its files have moved.

use std::path::Path;

use super::{attempt::Attempt, plan::Plan, reports};
use crate::{
    entry::Values,
    fault::Fault,
    journal::{Names, Reservation, RunKey, Verdict},
    rule::Disposition,
    services::Services,
    store::Move,
};

/// Runs, sorted by the answer to their request for names.
pub struct Turn<T> {
    /// Holds the names of the granted runs, which form one group.
    pub reservation: Option<Reservation>,
    pub granted: Vec<T>,
    /// Another run has one of their names, so they must ask again.
    pub busy: Vec<T>,
    /// Another agent has taken them over, or the journal could not be asked because of `fault`.
    pub lost: Vec<T>,
    pub fault: Option<Fault>,
}

/// Asks for the names of these runs, which are in the order of their ranks.
pub fn take_turn<T>(
    services: &Services,
    runs: Vec<T>,
    request: impl Fn(&T) -> (&RunKey, &Names),
) -> Turn<T> {
    let answer = services.journal.reserve(&runs.iter().map(request).collect::<Vec<_>>());
    let (reservation, verdicts, fault) = match answer {
        Ok((reservation, verdicts)) => (Some(reservation), verdicts, None),
        Err(fault) => (None, vec![Verdict::Lost; runs.len()], Some(fault)),
    };
    let (granted, busy, lost) = Default::default();
    let mut turn = Turn { reservation, granted, busy, lost, fault };
    for (run, verdict) in runs.into_iter().zip(verdicts) {
        match verdict {
            Verdict::Granted => turn.granted.push(run),
            Verdict::Busy => turn.busy.push(run),
            Verdict::Lost => turn.lost.push(run),
        }
    }
    turn
}

/// A run holds the names of its outputs and moved inputs alone. It holds those of its result tables
/// and markers jointly with its group, which publishes them only after all its outputs.
pub fn names_of_attempt(attempt: &Attempt) -> Names {
    let Attempt { rule, values, inputs, staged, .. } = attempt;
    let mut names = Names::default();
    staged.outputs.wanted_paths().for_each(|path| names.add_sole(path));
    staged.outputs.replaced_roots.iter().for_each(|root| names.add_sole(root));
    // The plan may still turn a success into a failure, so both places count.
    for disposition in [&rule.on_success, &rule.on_failure] {
        let Disposition::Move(template) = disposition else { continue };
        let paths =
            inputs.iter().flat_map(|input| template.path(&Values::new(values, &input.head)));
        paths.for_each(|path| names.add_sole(&path));
    }
    reports::wanted_paths(attempt).for_each(|(path, _)| names.add_joint(&path));
    names
}

pub fn names_of_plan(plan: &Plan) -> Names {
    fn targets(moves: &[Move]) -> impl Iterator<Item = &Path> {
        moves.iter().map(|step| &*step.to)
    }
    let mut names = Names::default();
    targets(&plan.outputs).for_each(|path| names.add_sole(path));
    targets(&plan.reports).chain(targets(&plan.markers)).for_each(|path| names.add_joint(path));
    names
}
