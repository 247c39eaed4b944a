//! The route of every commit. The runs of a group share a look at their targets, flushes and transactions.

use std::sync::Arc;

use super::{apply, attempt::Attempt, decide, end, outcome::Outcome, planner};
use crate::{fault::contained, services::Services};

/// Commits runs whose names the caller has reserved.
pub fn commit(services: &Services, attempts: Vec<Attempt>, ended: &mut Vec<Outcome>) {
    let (mut planned, mut undecided) = (Vec::new(), Vec::new());
    let seen = Arc::new(services.store.look_ahead(
        &mut attempts.iter().flat_map(|attempt| attempt.staged.outputs.wanted_paths()),
    ));
    for mut attempt in attempts {
        attempt.staging.use_seen(&seen);
        match contained(|| planner::plan(services, &mut attempt)) {
            Ok(draft) => planned.push((attempt, draft)),
            Err(fault) => undecided.push((attempt, fault)),
        }
    }
    let flushed = decide::flush(services, planned, &mut undecided);
    let mut decided = decide::decide(services, flushed, ended);
    apply::apply(services, &mut decided);
    end::end(services, decided, ended);
    // These end last, because a name that the group holds jointly may be on record under any of its runs.
    ended.extend(
        undecided.into_iter().map(|(attempt, fault)| end::give_up(services, attempt, &fault)),
    );
}
