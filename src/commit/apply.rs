//! Carries out decided plans, for the first time or again: the transactions, the outputs, what is
//! written about them, and then the inputs. Each step is on disk, for the whole group, before the
//! next begins.

use std::{
    collections::{HashMap, hash_map},
    path::{Path, PathBuf},
};

use super::plan::PlannedInput;
use super::{decided::Decided, disposal};
use crate::{
    fault::{Result, contained},
    fs::{self, RealPaths},
    input::{Finder, Named},
    journal::{Moved, Records, RunKey},
    last_copy, retention,
    services::Services,
    store::Part,
    store::{Disposal, Flush, Phase, Sentinel},
};

/// What the runs of a group, which are all of one rule, share during one step.
#[derive(Default)]
struct Shared {
    flush: Flush,
    real: RealPaths,
    /// For each input folder, the markers, checksum files and companions that inputs there still name.
    still_named: HashMap<PathBuf, Named>,
}

type Step = fn(&Services, &mut Decided, &mut Shared) -> Result<()>;

const STEPS: [Step; 7] = [
    publish_transactions,
    publish_outputs,
    |services, run, shared| publish(services, run, Phase::Reports, &mut shared.flush),
    |services, run, shared| publish(services, run, Phase::Markers, &mut shared.flush),
    dispose_of_volumes,
    dispose_of_companions,
    release_copies,
];

/// Takes each run as far as it can go. Its `progress` then says how far that was.
pub fn apply(services: &Services, runs: &mut [Decided]) {
    let durable = runs.iter().any(|run| run.plan.durable);
    for step in STEPS {
        let mut shared = Shared::default();
        for run in runs.iter_mut().filter(|run| run.is_on_course()) {
            let leased = run.key.check_lease();
            run.progress.fault =
                leased.and_then(|()| contained(|| step(services, run, &mut shared))).err();
        }
        if durable && let Err(fault) = services.store.flush(shared.flush) {
            runs.iter_mut().for_each(|run| _ = run.progress.fault.get_or_insert(fault.clone()));
        }
    }
}

fn publish_transactions(services: &Services, run: &mut Decided, _: &mut Shared) -> Result<()> {
    if !run.plan.has_open_transactions {
        return Ok(());
    }
    if run.is_replay() {
        run.progress.must_be_remade = true;
        return Ok(());
    }
    run.transactions.drain(..).try_for_each(|transaction| services.store.commit(transaction))?;
    run.plan.has_open_transactions = false;
    run.store_plan(services, &Records::default())
}

fn publish_outputs(services: &Services, run: &mut Decided, shared: &mut Shared) -> Result<()> {
    if run.is_replay() {
        check_sentinels(services, run)?;
        check_still_staged(services, run)?;
    }
    for archive in &run.plan.appended {
        run.progress.must_be_remade |= archive.is_outdated(services)?;
    }
    if run.progress.must_be_remade {
        return Ok(());
    }
    // No file may appear while a marker of an earlier run says that the folder is complete.
    run.plan.markers.iter().try_for_each(|marker| services.store.clear_target(marker))?;
    publish(services, run, Phase::Outputs, &mut shared.flush)?;
    run.progress.has_published = true;
    keep_superseded_inputs(services, run)
}

fn publish(services: &Services, run: &mut Decided, phase: Phase, flush: &mut Flush) -> Result<()> {
    // On a first attempt the plan has asked this already, under the reservation that it still holds.
    let RunKey { rule, rank, .. } = run.key;
    let appended = &run.plan.appended;
    let is_superseded = |path: &Path| {
        // An appended archive holds what later inputs have added, so they never supersede it.
        let is_appended = appended.iter().any(|archive| archive.target == path);
        Ok(!is_appended && services.journal.is_superseded(rule, rank, path)?)
    };
    let replay = run.is_replay().then_some(&is_superseded as _);
    let applied = services.store.publish(run.plan.moves(phase), replay, flush)?;
    run.progress.changes.extend(applied.changes);
    if !applied.has_missing {
        return Ok(());
    }
    check_sentinels(services, run)?;
    // Only a replay may find that a staged file has been published already.
    if !run.is_replay() && !run.progress.must_be_remade {
        run.key.check_lease()?;
        match phase {
            Phase::Outputs => run.progress.must_be_remade = true,
            Phase::Reports | Phase::Markers => tracing::warn!(
                rule = run.plan.rule,
                "someone removed a result table or marker of run {} before it was published",
                run.key.label
            ),
        }
    }
    Ok(())
}

/// A staged file that is missing has been published only if the sentinel of its staging folder is there.
fn check_sentinels(services: &Services, run: &mut Decided) -> Result<()> {
    for staging in &run.plan.stagings {
        let away = match services.store.sentinel(staging)? {
            Sentinel::Present => continue,
            Sentinel::Removed => None,
            Sentinel::Away(fault) => Some(fault),
        };
        run.key.check_lease()?;
        // An input leaves only after everything has been published.
        if let Some(first) = run.plan.inputs.iter().find_map(PlannedInput::first_file)
            && services.store.has_left(first, &run.meter)?
        {
            let plan = &mut run.plan;
            (plan.outputs, plan.reports, plan.markers, plan.still_staged) = Default::default();
            return Ok(());
        }
        away.map_or(Ok(()), Err)?;
        run.progress.must_be_remade = true;
    }
    Ok(())
}

/// Finds the outputs that were removed while the run was postponed.
fn check_still_staged(services: &Services, run: &mut Decided) -> Result<()> {
    if run.plan.still_staged == 0 || run.progress.must_be_remade {
        return Ok(());
    }
    if services.store.count_staged(&run.plan.outputs)? < run.plan.still_staged {
        run.progress.must_be_remade = true;
        return Ok(());
    }
    // The count is about to become untrue, so it must not outlive a crash.
    run.plan.still_staged = 0;
    run.store_plan(services, &Records::default())
}

/// A replay may find that a later input has published its targets. Then not all of its own input
/// is delivered, and that must not be deleted.
fn keep_superseded_inputs(services: &Services, run: &mut Decided) -> Result<()> {
    let plan = &mut run.plan;
    for (path, _) in run.progress.changes.iter().filter(|(_, used)| used.is_none()) {
        let (files, bytes) = services.journal.written_at(run.key.id, path)?;
        plan.files = plan.files.saturating_sub(files);
        plan.bytes = plan.bytes.saturating_sub(bytes);
        for input in &mut plan.inputs {
            input.is_delivered = false;
            if input.volumes.iter().any(|volume| volume.to.is_none()) {
                last_copy::warn_kept(&plan.rule, &input.path.to_string_lossy());
                input.keep();
            }
        }
    }
    Ok(())
}

fn dispose_of_volumes(services: &Services, run: &mut Decided, shared: &mut Shared) -> Result<()> {
    if run.was_postponed {
        disposal::plan_again(services, run)?;
    }
    for input in &run.plan.inputs {
        let mut moved = Vec::new();
        for volume in &input.volumes {
            let went = dispose(services, run, volume, &mut shared.flush)?;
            moved.extend(went.filter(|_| !input.is_folder() || volume.part == Part::WholeFolder));
        }
        // A folder stays if a file has arrived in it late.
        for folder in input.volumes.iter().rev().filter(|volume| volume.part.is_folder()) {
            services.store.remove_empty_folder(&folder.path)?;
        }
        run.progress.moved.push(moved);
    }
    Ok(())
}

/// A marker or checksum file leaves with the last input that names it. Then its folder may be empty.
fn dispose_of_companions(
    services: &Services,
    run: &mut Decided,
    shared: &mut Shared,
) -> Result<()> {
    for (index, input) in run.plan.inputs.iter().enumerate() {
        for companion in &input.companions {
            let named = match shared.still_named.entry(fs::parent(&input.path).to_owned()) {
                hash_map::Entry::Occupied(known) => known.into_mut(),
                hash_map::Entry::Vacant(folder) => {
                    let named = run.rule.as_ref().map(|rule| {
                        Finder::new(&*services.source, &rule.intake, &run.meter)
                            .named_in(folder.key())
                    });
                    folder.insert(named.transpose()?.unwrap_or_default())
                }
            };
            // A file that has the input's name by now is the next upload, which needs a marker of its own.
            if named
                .get(&companion.path)
                .is_none_or(|inputs| inputs.iter().all(|other| *other == input.path))
            {
                let moved = dispose(services, run, companion, &mut shared.flush)?;
                run.progress.moved[index].extend(moved);
            }
        }
        if let Some(rule) = run.rule.as_ref().filter(|_| !input.volumes.is_empty()) {
            retention::remove_emptied(services, rule, &shared.real, fs::parent(&input.path));
        }
    }
    Ok(())
}

fn release_copies(services: &Services, run: &mut Decided, _: &mut Shared) -> Result<()> {
    run.plan.inputs.iter().try_for_each(|input| {
        input
            .copies
            .iter()
            .try_for_each(|(file, stamp)| services.source.release(file, stamp, input.is_delivered))
    })
}

fn dispose(
    services: &Services,
    run: &Decided,
    file: &Disposal,
    flush: &mut Flush,
) -> Result<Option<Moved>> {
    let to = services.store.dispose(file, run.is_replay(), &run.meter, flush)?;
    Ok(to.map(|to| Moved { from: file.path.clone(), to }))
}
