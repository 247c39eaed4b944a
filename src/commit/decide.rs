//! The commit point: once a run's files are on disk, its plan is stored, and it will be finished.

use super::{
    attempt::Attempt,
    decided::Decided,
    outcome::{Ended, Outcome},
    plan::Plan,
    planner::Draft,
};
use crate::{
    fault::{Fault, contained},
    journal::Decision,
    services::Services,
    store::Flush,
};

/// Gets the staged files onto the disk, and onto their servers. Gives the runs whose files are all still there and whose
/// inputs are unchanged, and adds the others to `undecided`.
///
/// A failed flush is final for the attempt, since a second one would report success over lost data.
pub fn flush(
    services: &Services,
    planned: Vec<(Attempt, Draft)>,
    undecided: &mut Vec<(Attempt, Fault)>,
) -> Vec<(Attempt, Draft)> {
    let (mut sent, mut flush) = (Vec::new(), Flush::default());
    for (attempt, draft) in planned {
        let Plan { outputs, reports, markers, .. } = &draft.plan;
        let moves: Vec<_> = outputs.iter().chain(reports).chain(markers).collect();
        match contained(|| attempt.staging.send(&moves)) {
            Ok(()) => sent.push((attempt, draft)),
            Err(fault) => undecided.push((attempt, fault)),
        }
    }
    for (attempt, draft) in sent.iter().filter(|(_, draft)| draft.plan.durable) {
        attempt.staging.add_to(&mut flush);
        flush.files(draft.staged(attempt).map(|(folder, name)| folder.join(name)));
    }
    let flushed = services.store.flush(flush);
    let mut sound = Vec::new();
    for (attempt, draft) in sent {
        // A file that is missing also fails the flush, and this check has the better message.
        let complete = attempt.staging.check_complete(&mut draft.staged(&attempt));
        match complete.and(flushed.clone()).and_then(|()| attempt.verify_inputs()) {
            Ok(()) => sound.push((attempt, draft)),
            Err(fault) => undecided.push((attempt, fault)),
        }
    }
    sound
}

/// Stores the plans in one transaction. Gives the runs that are decided now.
pub fn decide(
    services: &Services,
    flushed: Vec<(Attempt, Draft)>,
    ended: &mut Vec<Outcome>,
) -> Vec<Decided> {
    if flushed.is_empty() {
        return Vec::new();
    }
    let decisions: Vec<_> = flushed
        .iter()
        .map(|(attempt, Draft { plan, rows, records, .. })| Decision {
            run: &attempt.key,
            plan,
            rows,
            records,
        })
        .collect();
    let durable = flushed.iter().any(|(_, draft)| draft.plan.durable);
    let taken_over = services.journal.decide(durable, &decisions);
    let mut decided = Vec::new();
    for (attempt, draft) in flushed {
        let inputs = attempt.input_paths();
        match &taken_over {
            Ok(ids) if ids.contains(&attempt.key.id) => {
                ended.push(Outcome { inputs, result: Ended::NoRun });
            }
            Ok(_) => decided.push(Decided::of_attempt(attempt, draft.plan, draft.rows)),
            // The plan may have been stored all the same. Recovery finds out, and a sweep follows it.
            Err(fault) => {
                attempt.staging.keep();
                ended.push(Outcome { inputs, result: Ended::Unrecorded(fault.clone()) });
            }
        }
    }
    decided
}
