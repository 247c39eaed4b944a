//! Turns a staged attempt into a plan. Whatever could fail the run fails here, while nothing is visible.

use std::{ffi::OsStr, path::Path};

use super::{
    append::append_all,
    attempt::Attempt,
    disposal, facts,
    files::Files,
    guards::Guards,
    notes::Notes,
    plan::{Plan, PlannedInput},
    reports,
    rows::ResultRow,
    targets::{self, Fate, Targets},
    undone::or_leave_undone,
};
use crate::{
    fault::Result,
    journal::{Action, Delivery, Records, Row, Status},
    services::Services,
    store::Move,
};

/// A plan that is not stored yet, and all that the journal stores with it.
pub struct Draft {
    pub plan: Plan,
    pub rows: Vec<Row>,
    pub records: Records,
    reports: Files,
    markers: Files,
}

impl Draft {
    /// The folder and the name under which each file of the run lies until it is published.
    pub fn staged<'a>(
        &'a self,
        attempt: &'a Attempt,
    ) -> impl Iterator<Item = (&'a Path, &'a OsStr)> {
        let all = [&attempt.staged.outputs, &self.reports, &self.markers];
        all.into_iter().flat_map(Files::staged)
    }
}

pub fn plan(services: &Services, attempt: &mut Attempt) -> Result<Draft> {
    let planned =
        append_all(attempt).and_then(|appended| Ok((appended, plan_outputs(services, attempt)?)));
    let (appended, outputs) = match planned {
        Ok(planned) => planned,
        Err(fault) => attempt.fail(fault).map(|()| Default::default())?,
    };
    warn_if_retried_in_vain(attempt, &outputs);
    let depths = attempt.inputs.iter().map(|input| input.ready.depth);
    let mut notes = Notes::new(services, &attempt.rule, depths)?;
    notes.add_targets(services, attempt, &attempt.staged.outputs, &outputs)?;
    notes.records.roots = outputs.roots;
    complete_rows(&mut attempt.staged.rows, outputs.fates);

    let delivered = disposal::delivered_inputs(attempt);
    let inputs = disposal::plan(services, attempt, &delivered, &mut notes)?;
    name_only_copies(services, attempt, &inputs)?;
    notes.records.deliveries = deliveries(attempt, &delivered);
    let reports = reports::write_reports(services, attempt, &inputs)?;
    let markers = reports::write_markers(attempt)?;
    let report_moves = plan_files_about_the_run(services, attempt, &reports, &mut notes)?;
    let marker_moves = plan_files_about_the_run(services, attempt, &markers, &mut notes)?;

    let rows: Vec<Row> = attempt.staged.rows.drain(..).map(|listed| listed.row).collect();
    let written = || rows.iter().filter(|row| row.action.writes());
    let publishes = rows.iter().any(|row| row.action.writes() || row.action.loads());
    notes.records.counter =
        attempt.rule.counter_start.filter(|_| publishes).map(|_| attempt.values.counter);
    let plan = Plan {
        counter: attempt.values.counter,
        rule: attempt.rule.name.clone(),
        status: attempt.status,
        error: attempt.error.clone(),
        files: written().count() as u64,
        bytes: written().filter_map(|row| row.size).sum(),
        left_out: attempt.staged.left_out,
        rejected_rows: attempt.staged.rejected_rows,
        // A transaction is durable in any case, so the journal must not forget its run.
        durable: attempt.rule.style.durable || !attempt.staged.transactions.is_empty(),
        feeds: !notes.records.handovers.is_empty(),
        facts: facts::of(services, attempt),
        stagings: attempt.staging.folders()?,
        has_open_transactions: !attempt.staged.transactions.is_empty(),
        outputs: outputs.moves,
        appended,
        reports: report_moves,
        markers: marker_moves,
        inputs,
        still_staged: 0,
    };
    Ok(Draft { plan, rows, records: notes.records, reports, markers })
}

/// Fails as the plan would if it were made now. Under `collect`, a run asks this while it can still
/// leave out the inputs that clash.
pub fn check_targets(services: &Services, attempt: &Attempt) -> Result<()> {
    plan_outputs(services, attempt).map(drop)
}

fn plan_outputs(services: &Services, attempt: &Attempt) -> Result<Targets> {
    Guards::new(services, attempt).check_new_files()?;
    reports::check_room(attempt)?;
    let targets = targets::plan(services, attempt, &attempt.staged.outputs)?;
    targets.fates.iter().flatten().try_for_each(|fate| services.journal.check_path(&fate.path))?;
    Ok(targets)
}

/// Adds to the error of a failed run where its input lies, if the server has deleted that on reading.
fn name_only_copies(
    services: &Services,
    attempt: &mut Attempt,
    inputs: &[PlannedInput],
) -> Result<()> {
    let Some(error) = &mut attempt.error else { return Ok(()) };
    for (file, stamp) in
        inputs.iter().filter(|input| input.volumes.is_empty()).flat_map(|input| &input.copies)
    {
        if let Some(copy) = services.source.only_copy(file, stamp)? {
            *error += &format!(
                ". The server no longer has the file; `retry` uses its copy at {}",
                copy.display()
            );
        }
    }
    Ok(())
}

fn warn_if_retried_in_vain(attempt: &Attempt, outputs: &Targets) {
    let mut fates = outputs.fates.iter().flatten().peekable();
    if attempt.inputs.iter().any(|input| input.ready.was_asked_for())
        && fates.peek().is_some()
        && fates.all(|fate| fate.why == Some(targets::SUPERSEDED))
    {
        tracing::warn!(
            rule = attempt.rule.name,
            "all outputs of run {} are superseded by later inputs; to put them back, use `dropwright retry --as-new`",
            attempt.key.label
        );
    }
}

fn plan_files_about_the_run(
    services: &Services,
    attempt: &mut Attempt,
    files: &Files,
    notes: &mut Notes,
) -> Result<Vec<Move>> {
    if files.is_empty() {
        return Ok(Vec::new());
    }
    files.seal(&mut *attempt.staging)?;
    let targets = targets::plan(services, attempt, files);
    let targets = or_leave_undone("a result table or marker", targets)?.unwrap_or_default();
    notes.add_targets(services, attempt, files, &targets)?;
    Ok(targets.moves)
}

/// Fills the rows in with what the plan makes of each output.
fn complete_rows(rows: &mut [ResultRow], mut fates: Vec<Option<Fate>>) {
    for listed in rows {
        let Some(Fate { action, path, why }) = listed.output.and_then(|n| fates[n].take()) else {
            continue;
        };
        if let Some(why) = why {
            listed.mark(action, format!("{why}: {}", path.display()));
            continue;
        }
        listed.row.action = action;
        listed.row.uri = listed.location.as_ref().and_then(|location| {
            Some(format!("{}@{}", path.strip_prefix(&location.1).ok()?.display(), location.0))
        });
        listed.row.target = Some(path);
    }
}

/// What `duplicates = "skip"` must remember of the run.
fn deliveries(attempt: &Attempt, delivered: &[bool]) -> Vec<Delivery> {
    let is_delivery = attempt.rule.skips_duplicates
        && attempt.status == Status::Succeeded
        && attempt.staged.rows.iter().any(|listed| listed.row.action != Action::Skipped);
    let inputs = attempt.inputs.iter().zip(delivered).filter(|_| is_delivery);
    let deliveries = inputs.map(|(input, is_whole)| {
        let (subdir, hash) = input.content();
        Delivery { subdir, hash, is_whole: *is_whole }
    });
    deliveries.collect()
}
