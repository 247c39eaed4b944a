//! Records how a run has ended, or that it must be tried again, and queues its notifications.

use super::{
    attempt::Attempt,
    decided::Decided,
    facts,
    outcome::{self, Ended, Outcome},
};
use crate::{
    fault::{Blame, Code, Fault, Result},
    journal::{Action, Ending, Fate, Records, Row, Status, taken_over},
    services::Services,
};

/// Ends the runs that have gone through, in one transaction, and postpones the others.
pub fn end(services: &Services, runs: Vec<Decided>, ended: &mut Vec<Outcome>) {
    let durable = runs.iter().any(|run| run.plan.durable);
    let durations: Vec<u64> = runs.iter().map(|run| run.key.elapsed_ms()).collect();
    let through = runs.iter().zip(&durations).filter(|(run, _)| run.is_on_course());
    let endings: Vec<Ending<'_>> = through
        .map(|(run, duration)| with_notices(services, ending(run, *duration), &run.plan.rule))
        .collect();
    let lost = match endings.is_empty() {
        true => Ok(Vec::new()),
        false => services.journal.end(durable, &endings),
    };
    for (mut run, duration) in runs.into_iter().zip(durations) {
        if lost.as_ref().is_ok_and(|lost| lost.contains(&run.key.id)) {
            run.progress.fault = Some(taken_over());
        }
        let result = match run.progress.fault.clone() {
            Some(fault) if fault.code() == Code::Stopped => Ok(Ended::NoRun),
            Some(fault) => postpone(services, &mut run, &fault),
            None if run.progress.must_be_remade => erase(services, &run),
            None => lost.as_ref().map_err(Fault::clone).map(|_| {
                let rows = std::mem::take(&mut run.rows);
                let summary = outcome::summary(&ending(&run, duration), &run.plan.rule);
                outcome::finished(services, summary, rows, run.plan.feeds)
            }),
        };
        let is_plan_gone = result.is_ok() && run.progress.fault.is_none();
        release_staging(services, &mut run, is_plan_gone);
        let result = result.unwrap_or_else(Ended::Unrecorded);
        ended.push(Outcome { inputs: run.input_paths(), result });
    }
}

/// Ends an attempt that has decided nothing. Its inputs stay where they are.
pub fn give_up(services: &Services, mut attempt: Attempt, fault: &Fault) -> Outcome {
    let has_changed = || attempt.verify_inputs().is_err_and(|fault| fault.code() == Code::Changed);
    // Then the fault says nothing about the input, and the attempt leaves no trace.
    let result = if fault.blame() == Blame::Interrupted || services.is_stopping() || has_changed() {
        services.journal.release(&attempt.key, false).map(|()| Ended::NoRun)
    } else {
        suspend(services, &mut attempt, fault)
    };
    Outcome { inputs: attempt.input_paths(), result: result.unwrap_or_else(Ended::Unrecorded) }
}

/// Records an undecided run as `incomplete` or `retrying`.
fn suspend(services: &Services, attempt: &mut Attempt, fault: &Fault) -> Result<Ended> {
    let status = match fault.blame() {
        Blame::Incomplete => Status::Incomplete,
        _ => Status::Retrying,
    };
    let known = attempt.inputs.iter().find_map(|input| input.ready.known.as_ref()?.full.clone());
    let filled = attempt.staging.fullest().map(|folder| (folder, attempt.meter.bytes_stored()));
    let full = filled.or(known).filter(|_| fault.code() == Code::DiskFull);
    let error = attempt.describe(fault);
    attempt.list_inputs(Action::Failed, &fault.to_string());
    let rows: Vec<Row> = attempt.staged.rows.drain(..).map(|listed| listed.row).collect();
    let fate = |checksum| match status {
        Status::Incomplete => Fate::Incomplete { checksum },
        _ => Fate::Retrying { full: full.as_ref().map(|(folder, bytes)| (&**folder, *bytes)) },
    };
    let inputs = attempt.inputs.iter().map(|input| (input.path(), fate(input.ready.checksum())));
    let facts = facts::of(services, attempt);
    let ending = Ending {
        run: &attempt.key,
        status,
        error: Some(&error),
        files: 0,
        bytes: 0,
        left_out: 0,
        rejected_rows: 0,
        duration_ms: attempt.key.elapsed_ms(),
        rows: &rows,
        inputs: inputs.collect(),
        changes: &[],
        facts: &facts,
        notices: Vec::new(),
    };
    let ending = with_notices(services, ending, &attempt.rule.name);
    if !services.journal.end(false, std::slice::from_ref(&ending))?.is_empty() {
        return Ok(Ended::NoRun);
    }
    let summary = outcome::summary(&ending, &attempt.rule.name);
    Ok(outcome::finished(services, summary, rows, false))
}

/// Records a decided run as `retrying`. It keeps its plan, and a replay finishes it.
fn postpone(services: &Services, run: &mut Decided, fault: &Fault) -> Result<Ended> {
    if !run.progress.has_published && run.plan.still_staged == 0 {
        run.plan.still_staged = services.store.count_staged(&run.plan.outputs).unwrap_or(0);
        match run.store_plan(services, &Records::default()) {
            Err(fault) if fault.code() == Code::Stopped => return Ok(Ended::NoRun),
            stored => stored?,
        }
    }
    let error = fault.to_string();
    let (status, error) = (Status::Retrying, Some(error.as_str()));
    let ending = Ending { status, error, ..ending(run, run.key.elapsed_ms()) };
    let ending = with_notices(services, ending, &run.plan.rule);
    if !services.journal.postpone(&ending)? {
        return Ok(Ended::NoRun);
    }
    let summary = outcome::summary(&ending, &run.plan.rule);
    Ok(outcome::finished(services, summary, Vec::new(), run.plan.feeds))
}

/// Erases a decided run that has lost what it had prepared, so that its inputs wait for a new one.
fn erase(services: &Services, run: &Decided) -> Result<Ended> {
    let cause = match run.plan.has_open_transactions {
        true => "a crash or fault has ended the database transaction",
        false if !run.plan.appended.is_empty() => {
            "someone changed the archive, or removed the staged files,"
        }
        false => "someone removed the staged files",
    };
    tracing::warn!(rule = run.plan.rule, "{cause} of run {}; it is made again", run.key.label);
    services.journal.release(&run.key, false).map(|()| Ended::NoRun)
}

/// Removes the run's staging folders once no stored plan names them.
fn release_staging(services: &Services, run: &mut Decided, is_plan_gone: bool) {
    match (run.staging.take(), is_plan_gone) {
        (Some(staging), true) => drop(staging),
        (Some(staging), false) => staging.keep(),
        // What cannot be removed now is found by the next sweep.
        (None, true) => {
            run.plan.stagings.iter().for_each(|at| _ = services.store.remove_staging(at))
        }
        (None, false) => {}
    }
}

fn ending(run: &Decided, duration_ms: u64) -> Ending<'_> {
    let Decided { key, plan, progress, .. } = run;
    let inputs = plan.inputs.iter().enumerate().map(|(index, input)| {
        let fate = match progress.moved.get(index).filter(|_| !input.volumes.is_empty()) {
            Some(moved) => Fate::Left(moved.clone()),
            None => Fate::Kept { hash: Some(&input.hash), marker: input.marker },
        };
        (&*input.path, fate)
    });
    Ending {
        run: key,
        status: plan.status,
        error: plan.error.as_deref(),
        files: plan.files,
        bytes: plan.bytes,
        left_out: plan.left_out,
        rejected_rows: plan.rejected_rows,
        duration_ms,
        rows: &[],
        inputs: inputs.collect(),
        changes: &progress.changes,
        facts: &plan.facts,
        notices: Vec::new(),
    }
}

fn with_notices<'a>(services: &Services, ending: Ending<'a>, rule: &str) -> Ending<'a> {
    if services.channels.get().is_empty() {
        return ending;
    }
    let notices = services.channels.notices_of(&outcome::summary(&ending, rule), ending.facts);
    Ending { notices, ..ending }
}
