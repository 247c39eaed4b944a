//! `retry`: brings the inputs of a run back, and asks for another run of them.

use std::path::{Path, PathBuf};

use crate::{
    commit::{Plan, is_error_file},
    fault::{Code, Fault, Result},
    journal::{Filter, Moved, Run, RunInput, State, Status},
    meter::Meter,
    rule::Rule,
    services::Services,
    store::{Contents, Found, Item, names::error_file, waits_for_mount},
};

#[derive(Clone, Copy, Default)]
pub struct RetryOptions {
    /// Also gives up waiting for a mount, or for staged files, that are gone.
    pub force: bool,
    /// The inputs count as the rule's newest.
    pub as_new: bool,
}

/// Asks for another run of each input of `run`, and brings back those that were moved. Gives
/// their paths. `any_rule` is one of the present configuration, and knows what all of them take.
pub fn retry(
    services: &Services,
    run: &Run,
    any_rule: Option<&Rule>,
    options: RetryOptions,
) -> Result<Vec<PathBuf>> {
    if run.status == Status::Running {
        return Err(Fault::new(Code::Unavailable, "it has not ended yet", "wait for it"));
    }
    if let Some(later) = has_moved_on(services, run)? {
        if options.as_new {
            return retry(services, &later, any_rule, options);
        }
        let cause = format!("it has been retried as run {}, which has its input now", later.label);
        return Err(Fault::new(Code::Unavailable, cause, "retry that run"));
    }
    // It would come back from where it was moved, and then just lie there.
    let selectors = any_rule.map_or(&[][..], |rule| &rule.intake.selectors);
    let is_unwanted = |RunInput { path, .. }: &&RunInput| {
        !selectors.iter().any(|s| s.claims(path) || s.folder_input(path).is_some())
    };
    if let Some(input) = run.inputs.iter().find(is_unwanted)
        && run.status != Status::Retrying
    {
        let cause = format!("no rule takes {} any more", input.path.display());
        return Err(Fault::new(Code::Unavailable, cause, "drop it where a rule looks"));
    }
    if !options.force
        && run.status != Status::Retrying
        && services.journal.has_appended_rows(run.id)?
    {
        let cause = "it has appended rows to a table, and another run would append them again";
        return Err(Fault::new(
            Code::Clash,
            cause,
            "delete those rows, and then use `retry --force`",
        ));
    }
    let mut paths = Vec::new();
    for input in &run.inputs {
        let moved = input.moved.as_deref();
        let files = moved.map(|moved| check_moved(services, &input.path, moved)).transpose()?;
        let lies_at = files.unwrap_or(&input.path);
        let stamp = match services.source.look(lies_at)? {
            Some(Item::Folder) => {
                let contents =
                    Contents::read(&*services.source, lies_at, &Meter::default(), &mut |_| {});
                Some(contents?.stamp(lies_at))
            }
            found => found.and_then(Item::stamp),
        };
        if stamp.is_none() && run.status != Status::Retrying {
            return Err(gone(format!("{} is gone", lies_at.display())));
        }
        if files.is_some() && is_of_later_run(services, run, lies_at)? {
            let cause = format!("a later run has moved another input to {}", lies_at.display());
            return Err(gone(cause));
        }
        services.journal.ask(run.id, &input.path, &stamp.unwrap_or_default(), options.as_new)?;
        // The input comes last, so that an agent finds its other files when it sees it.
        let (lead, others): (Vec<_>, Vec<_>) =
            moved.into_iter().flatten().partition(|m| m.from == input.path);
        for Moved { from, to } in others
            .into_iter()
            .chain(lead)
            .filter(|m| services.source.exists(&m.to) && !services.source.exists(&m.from))
        {
            services.store.move_back(to, from)?;
            if is_error_file(&*services.store, &error_file(to)) {
                services.store.delete(&error_file(to))?;
            }
        }
        paths.push(input.path.clone());
    }
    if options.force && run.status == Status::Retrying {
        stop_waiting(services, run)?;
    }
    Ok(paths)
}

/// The run that an earlier retry of `run` has led to, if both had one input and did not keep it.
fn has_moved_on(services: &Services, run: &Run) -> Result<Option<Run>> {
    if !run.retried || !matches!(&run.inputs[..], [RunInput { moved: Some(_), .. }]) {
        return Ok(None);
    }
    let has_moved_it = |later: &Run| matches!(&later.inputs[..], [RunInput { moved: Some(_), .. }]);
    Ok(services.journal.later_run(run.id)?.filter(has_moved_it))
}

/// Frees the names of the inputs of `run`, which [`retry`] has brought back and which have had their
/// new run. Those that were kept return to where they had been moved.
pub fn make_way(services: &Services, run: &Run) -> Result<()> {
    for input in &run.inputs {
        if services.journal.state_after(run.id, &input.path)? == Some(State::Done) {
            let mut kept = input
                .moved
                .iter()
                .flatten()
                .filter(|m| services.source.exists(&m.from) && !services.source.exists(&m.to));
            kept.try_for_each(|Moved { from, to }| services.store.move_back(from, to))?;
        }
    }
    Ok(())
}

/// The failed runs, oldest first, whose inputs have neither been retried nor replaced since.
pub fn unmended_failures(services: &Services) -> Result<Vec<Run>> {
    let mut runs = Vec::new();
    for status in [Status::Failed, Status::Partial] {
        let filter = Filter { status: Some(status), limit: u64::MAX, ..Filter::default() };
        for run in services.journal.runs(&filter)?.into_iter().filter(|run| !run.retried) {
            let is_there = |input: &RunInput| match &input.moved {
                Some(moved) => match moved.iter().find(|moved| services.source.exists(&moved.to)) {
                    Some(moved) => is_of_later_run(services, &run, &moved.to).map(|is| !is),
                    None => Ok(false),
                },
                None => Ok::<_, Fault>(
                    services.source.exists(&input.path)
                        && services.journal.is_latest(run.id, &input.path)?,
                ),
            };
            if run.inputs.first().map(is_there).transpose()? == Some(true) {
                runs.push(run);
            }
        }
    }
    runs.sort_by_key(|run| run.id);
    Ok(runs)
}

/// Whether the file at `to`, where `run` moved an input, is another's. Its content does not tell,
/// since people mend a failed file where it lies.
fn is_of_later_run(services: &Services, run: &Run, to: &Path) -> Result<bool> {
    // Asking the journal takes long, so only for a file that has been touched since.
    let ended = run.started.timestamp().as_millisecond() + run.duration_ms as i64;
    let is_old = |found: Found| found.stamp.ctime != 0 && found.stamp.ctime / 1_000_000 <= ended;
    if services.store.look_up(to)?.is_none_or(is_old) {
        return Ok(false);
    }
    let later = services.journal.last_run_of(to)?.filter(|last| last.id > run.id);
    let inputs = later.iter().flat_map(|later| &later.inputs);
    Ok(inputs.flat_map(|input| input.moved.iter().flatten()).any(|moved| moved.to == to))
}

fn stop_waiting(services: &Services, run: &Run) -> Result<()> {
    let error = run.error.as_deref().unwrap_or_default();
    for point in services.journal.mounts()? {
        if waits_for_mount(error, &point) {
            services.journal.forget_mount(&point)?;
        }
    }
    for open in services.journal.open_runs(|_| true)?.iter().filter(|open| open.id == run.id) {
        if let Some((key, Some(plan), _)) = services.journal.adopt::<Plan>(open)?
            && plan.stagings.iter().any(|staging| !staging.path.exists())
        {
            services.journal.release(&key, false)?;
        }
    }
    Ok(())
}

/// Where the input lies now, if it can come back.
fn check_moved<'a>(services: &Services, path: &Path, moved: &'a [Moved]) -> Result<&'a Path> {
    let lead = moved.iter().find(|moved| moved.from == path);
    let lead = lead.ok_or_else(|| gone(format!("{} was deleted", path.display())))?;
    if services.source.look(path)?.is_some() {
        let cause = format!("another file lies at {}", path.display());
        return Err(Fault::new(Code::Clash, cause, "wait until that has been processed"));
    }
    Ok(&lead.to)
}

fn gone(cause: String) -> Fault {
    Fault::new(Code::Unavailable, cause, "drop the file again")
}
