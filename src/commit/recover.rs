//! After a crash or a fault: undecided runs are erased, decided ones are finished, and staging
//! folders that nothing needs are removed.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    apply,
    decided::{Decided, Progress},
    end,
    outcome::Outcome,
    plan::Plan,
    reserve::{self, Turn},
};
use crate::{
    fault::{Code, Fault, Result},
    journal::Open,
    meter::{Limits, Meter},
    rule::Rule,
    services::Services,
};

/// How long a replay waits for its names before it is postponed.
const PATIENCE: Duration = Duration::from_secs(5);

/// Takes over open runs that nobody is working on. `rule` is `None` if theirs is no longer configured.
pub fn recover(
    services: &Services,
    rule: Option<&Arc<Rule>>,
    runs: &[Open],
    ended: &mut Vec<Outcome>,
) -> Result<()> {
    let mut decided = Vec::new();
    for open in runs {
        match services.journal.adopt::<Plan>(open)? {
            None => {}
            Some((key, None, crashed)) => services.journal.release(&key, crashed)?,
            Some((key, Some(plan), _)) => decided.push(Decided {
                key,
                plan,
                meter: Arc::new(Meter::new(Limits::default(), Arc::clone(&services.stop))),
                rule: rule.cloned(),
                staging: None,
                transactions: Vec::new(),
                rows: Vec::new(),
                was_postponed: open.is_put_off,
                progress: Progress::default(),
            }),
        }
    }
    let has_uploads = decided.iter().any(|run| run.plan.uses_server());
    replay(services, decided, ended)?;
    // Runs share their sentinels, so after a replay only a sweep can remove those.
    if has_uploads { sweep(services) } else { Ok(()) }
}

/// Finishes decided runs as their first attempt would have: in groups, with their names reserved.
fn replay(services: &Services, runs: Vec<Decided>, ended: &mut Vec<Outcome>) -> Result<()> {
    let with_names = |run: Decided| (reserve::names_of_plan(&run.plan), run);
    let mut waiting: Vec<_> = runs.into_iter().map(with_names).collect();
    let deadline = Instant::now() + PATIENCE;
    while !waiting.is_empty() && !services.is_stopping() {
        let Turn { reservation: _held, granted, busy, fault, .. } =
            reserve::take_turn(services, waiting, |(names, run)| (&run.key, names));
        fault.map_or(Ok(()), Err)?;
        let mut group: Vec<Decided> = granted.into_iter().map(|(_, run)| run).collect();
        waiting = busy;
        if group.is_empty() && Instant::now() < deadline {
            services.journal.wait_for_names();
        } else if group.is_empty() {
            let cause = "another run is publishing under the same names";
            let fault = Fault::new(Code::Unavailable, cause, "it is finished after that one");
            group.extend(waiting.drain(..).map(|(_, run)| run));
            group.iter_mut().for_each(|run| run.progress.fault = Some(fault.clone()));
        }
        apply::apply(services, &mut group);
        end::end(services, group, ended);
    }
    Ok(())
}

/// Removes the staging folders that ended processes, or faults of this one, have left behind.
pub fn sweep(services: &Services) -> Result<()> {
    let Services { journal, store, .. } = services;
    let needed = |session: &str| {
        let plans = journal.plans_before_sweep::<Plan>(session)?;
        let stagings =
            plans.iter().flat_map(|plan| &plan.stagings).map(|staging| staging.path.clone());
        // An input that is copied to a server is on record under the token of its disposal.
        let inputs = plans.iter().flat_map(|plan| &plan.inputs);
        let moved = inputs.flat_map(|input| input.volumes.iter().chain(&input.companions));
        Ok(stagings.chain(moved.map(|file| file.token.clone().into())).collect())
    };
    for (session, folder) in journal.deserted_places()? {
        match store.sweep(&folder, &session, &|| needed(&session)) {
            Ok(true) => journal.forget_places(&session, &[folder])?,
            Ok(false) => {}
            Err(fault) => tracing::debug!("staging folders may be left in {folder:?}: {fault}"),
        }
    }
    store.sweep_own(&|| needed(journal.session()))
}
