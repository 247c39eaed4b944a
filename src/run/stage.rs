//! Runs the pipeline of a claimed run until all its outputs are staged, and settles its status.

use std::{cell::RefCell, collections::BTreeMap, sync::Arc, thread};

use super::{
    admit::{Halt, admit},
    lessons::Lessons,
    pass,
};
use crate::{
    commit::{Attempt, Outcome, ResultRow, Staged, check_targets, give_up},
    fault::{Blame, Code, Fault, Result, contained},
    input::{Claimed, Ready},
    journal::{Action, RunKey, Status},
    meter::Meter,
    rule::Rule,
    services::Services,
    steps::Trace,
    store::changed,
};

/// Gives the attempts that are ready to be committed, as a success or as a failure. There are
/// several if inputs have left a `collect` batch, since each of those gets a run of its own.
pub fn stage(services: &Services, mut attempt: Attempt, ended: &mut Vec<Outcome>) -> Vec<Attempt> {
    let mut halted = BTreeMap::new();
    let result = contained(|| run_pipeline(services, &mut attempt, &mut halted));
    let (label, mut runs, mut unsplit) = (attempt.key.label.clone(), Vec::new(), Vec::new());
    let mut halt_of_batch = result.err().map(Halt::Fault);
    // From the end, so that the indexes stay valid.
    for (index, halt) in halted.into_iter().rev() {
        if attempt.inputs.len() == 1 {
            halt_of_batch = Some(halt);
            break;
        }
        let input = attempt.inputs.remove(index);
        match services.journal.split(&attempt.key, input.path()) {
            Ok(key) => {
                let mut own =
                    Attempt::new(services, &attempt.rule, key, vec![input], &attempt.meter);
                own.values.counter = attempt.values.counter;
                runs.push((own, Some(halt)));
            }
            Err(fault) => {
                halt_of_batch = Some(Halt::Fault(fault));
                unsplit.push(input);
            }
        }
    }
    attempt.inputs.extend(unsplit);
    runs.push((attempt, halt_of_batch));

    let mut staged = Vec::new();
    for (mut attempt, halt) in runs {
        let is_duplicate = matches!(halt, Some(Halt::Duplicate(_) | Halt::CopyOf(_)));
        let is_previewed = is_duplicate && services.journal.is_read_only();
        let unmade = if is_previewed { preview(services, &mut attempt) } else { Vec::new() };
        match set_status(&mut attempt, halt, &label) {
            Ok(()) => {
                attempt.staged.rows.extend(unmade);
                staged.push(attempt);
            }
            Err(fault) => ended.push(give_up(services, attempt, &fault)),
        }
    }
    staged
}

/// Stages a sample for `dropwright try`, outside any run. It is never committed.
pub fn rehearse(
    services: &Services,
    rule: &Arc<Rule>,
    ready: Ready,
    meter: &Arc<Meter>,
    trace: &Arc<Trace>,
) -> Result<Attempt> {
    let mut attempt = Attempt::new(
        services,
        rule,
        RunKey::unrecorded("try"),
        vec![Claimed::new(0, ready)],
        meter,
    );
    (attempt.trace, attempt.values.counter) =
        (Some(Arc::clone(trace)), rule.counter_start.unwrap_or(0));
    let mut halted = BTreeMap::new();
    let result = contained(|| run_pipeline(services, &mut attempt, &mut halted));
    let halt = halted.into_values().next().or(result.err().map(Halt::Fault));
    set_status(&mut attempt, halt, "").map(|()| attempt)
}

/// What a duplicate would have made, as `skipped` rows. A dry run shows them, since its purpose is
/// to try a changed rule, often on a file that the rule has delivered before.
fn preview(services: &Services, attempt: &mut Attempt) -> Vec<ResultRow> {
    if let Err(fault) = contained(|| repeat_passes(services, attempt, &RefCell::default())) {
        attempt.list_inputs(Action::Skipped, &format!("as a new file it would fail: {fault}"));
    }
    let Staged { mut rows, outputs, .. } = std::mem::take(&mut attempt.staged);
    for row in &mut rows {
        if let Some(target) = row.output.map(|number| outputs.path(number).display()) {
            row.mark(Action::Skipped, format!("as a new file it would make {target}"));
        }
    }
    rows
}

/// Stages what the inputs yield. Those that go no further are added to `halted`, by their index.
fn run_pipeline(
    services: &Services,
    attempt: &mut Attempt,
    halted: &mut BTreeMap<usize, Halt>,
) -> Result<()> {
    halted.extend(admit(services, attempt)?);
    if halted.len() == attempt.inputs.len() {
        return Ok(());
    }
    // The passes leave out what is listed here. Its fault is never shown, since `halted` has the reason.
    let failed_inputs =
        halted.keys().map(|index| (*index, changed(attempt.inputs[*index].path()))).collect();
    let lessons = RefCell::new(Lessons { failed_inputs, ..Lessons::default() });
    let meter = Arc::clone(&attempt.meter);
    let hashing = attempt.inputs[0].hashes.of_large_files(&attempt.inputs[0].ready);
    let result = thread::scope(|scope| {
        // If no thread can start, `set_status` hashes the files afterwards.
        _ = hashing.map(|hash| thread::Builder::new().spawn_scoped(scope, || hash(&meter)));
        repeat_passes(services, attempt, &lessons)
    });

    let Lessons { failed_entries, mut failed_inputs, .. } = lessons.into_inner();
    for (listed, fault) in failed_entries.into_values() {
        let index = listed.origin.input_index();
        if !failed_inputs.contains_key(&index) {
            let input = &attempt.inputs[index].head.path;
            attempt.error.get_or_insert_with(|| format!("{input}: {fault}"));
            attempt.staged.rows.push(listed);
        }
    }
    failed_inputs.retain(|index, _| !halted.contains_key(index));
    for halt in halted.values_mut() {
        // If the first copy was not delivered, the second must not be skipped as a duplicate.
        if let Halt::CopyOf(first) = halt
            && let Some(fault) = failed_inputs.get(first).or(result.as_ref().err())
        {
            *halt = Halt::Fault(fault.clone());
        }
    }
    halted.extend(failed_inputs.into_iter().map(|(index, fault)| (index, Halt::Fault(fault))));
    result
}

/// Runs the pipeline until a pass learns nothing new.
fn repeat_passes(
    services: &Services,
    attempt: &mut Attempt,
    lessons: &RefCell<Lessons>,
) -> Result<()> {
    loop {
        let learned = lessons.borrow().count();
        let has_learned = || lessons.borrow().count() > learned;
        let is_in = |index: &usize| !lessons.borrow().failed_inputs.contains_key(index);
        let batch: Vec<usize> = (0..attempt.inputs.len()).filter(is_in).collect();
        if batch.is_empty() {
            return Ok(());
        }
        let mut result = pass::run(&services.journal, attempt, &batch, lessons);
        if batch.len() > 1 && !has_learned() {
            result = result.and_then(|()| check_targets(services, attempt));
            if result.as_ref().is_err_and(|fault| fault.code() == Code::Clash) {
                find_clashing_inputs(services, attempt, &batch, lessons);
            }
        }
        let is_final =
            |fault: &Fault| fault.blame() == Blame::Surroundings || fault.code() == Code::Stopped;
        if !has_learned() || result.as_ref().is_err_and(is_final) {
            return result;
        }
        start_afresh(attempt);
    }
}

/// After a clash in a `collect` batch, tries each input alone. Those that clash alone leave the
/// batch, unless all do: then the batch fails as one run.
fn find_clashing_inputs(
    services: &Services,
    attempt: &mut Attempt,
    batch: &[usize],
    lessons: &RefCell<Lessons>,
) {
    let mut clashing = BTreeMap::new();
    for index in batch {
        start_afresh(attempt);
        let alone = pass::run(&services.journal, attempt, &[*index], lessons);
        let fault = alone.and_then(|()| check_targets(services, attempt)).err();
        clashing.extend(fault.filter(|fault| fault.code() == Code::Clash).map(|f| (*index, f)));
    }
    if clashing.len() < batch.len() {
        lessons.borrow_mut().failed_inputs.append(&mut clashing);
    }
}

fn start_afresh(attempt: &mut Attempt) {
    attempt.staging.discard();
    attempt.staged = Staged::default();
    attempt.meter.reset();
}

/// Fails with a fault that leaves the run undecided. `batch` is the id of the run that it came from.
fn set_status(attempt: &mut Attempt, halt: Option<Halt>, batch: &str) -> Result<()> {
    let mut skip_as_duplicate = |run: &str| {
        attempt
            .list_inputs(Action::Skipped, &format!("the same content was delivered in run {run}"));
        attempt.status = Status::Duplicate;
    };
    match halt {
        Some(Halt::Duplicate(run)) => skip_as_duplicate(&run),
        Some(Halt::CopyOf(_)) => skip_as_duplicate(batch),
        Some(Halt::Fault(fault)) => attempt.fail(fault)?,
        None => {
            let Attempt { staged, staging, error, .. } = attempt;
            staged.rows.sort_by(|a, b| a.origin.listing_order(&b.origin));
            staged.outputs.seal(&mut **staging)?;
            let is_empty = staged.outputs.is_empty()
                && staged.transactions.is_empty()
                && staged.rows.iter().all(|listed| listed.row.action != Action::Discarded);
            attempt.status = match (error.is_some(), is_empty) {
                (false, false) => Status::Succeeded,
                (false, true) => Status::Empty,
                (true, false) => Status::Partial,
                (true, true) => Status::Failed,
            };
        }
    }
    let (mut inputs, meter) = (attempt.inputs.iter(), &attempt.meter);
    if attempt.status != Status::Failed {
        return inputs.try_for_each(|input| input.hashes.finish(&input.ready, meter));
    }
    inputs.try_for_each(|input| input.hashes.finish_within_limits(&input.ready, meter))?;
    // The plan may have to download a marker, which a limit that was passed must not prevent.
    meter.reset();
    Ok(())
}
