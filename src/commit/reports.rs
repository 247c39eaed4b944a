//! The files that are written about a run: result tables, error files and the done-marker.

use std::{
    collections::{BTreeMap, HashSet},
    io::{BufWriter, Read, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    attempt::Attempt, files::Files, plan::PlannedInput, rows::ResultRow, sender_report,
    undone::or_leave_undone,
};
use crate::{
    entry::Values,
    fault::{Code, Fault, Result},
    fs::{self, text::printable},
    input::Claimed,
    journal::{Action, Status},
    pattern::RelPath,
    report,
    rule::ResultsFormat,
    services::Services,
    store::{Destination, Overwrite, Phase, Store, Style, names},
    table,
};

/// Follows the reason in an error file, and tells such a file from others.
const ERROR_FILE_MARK: &str = "\n\nstatus: ";

/// The paths of the run's result tables and markers, each with the key that asks for it.
pub fn wanted_paths(attempt: &Attempt) -> impl Iterator<Item = (PathBuf, &'static str)> {
    let Attempt { rule, values, inputs, staged, .. } = attempt;
    // If the run fails, its rows are those of its inputs.
    let of_inputs = rule.results.iter().flat_map(move |(template, _)| {
        inputs.iter().flat_map(move |input| template.path(&Values::new(values, &input.head)))
    });
    let of_rows = staged.rows.iter().filter_map(|listed| Some(listed.table.as_ref()?.path()));
    let markers = staged.roots.iter().filter_map(move |(root, head)| {
        let name = rule.done_marker.as_ref()?.path(&Values::new(values, head)).ok()?;
        Some((root.join(name), "done-marker"))
    });
    of_inputs.chain(of_rows).map(|path| (path, "results")).chain(markers)
}

/// Fails if the run's result table or marker would replace one of its outputs.
pub fn check_room(attempt: &Attempt) -> Result<()> {
    let is_output = |(path, _): &(PathBuf, _)| attempt.staged.outputs.has_file(path);
    let Some((path, key)) = wanted_paths(attempt).find(is_output) else { return Ok(()) };
    let cause = format!("an entry and `{key}` have the same target, {}", path.display());
    Err(Fault::new(Code::Clash, cause, format!("give `{key}` a name that no entry has")))
}

/// Stages the result tables, and an error file beside each failed input that is moved.
pub fn write_reports(
    services: &Services,
    attempt: &mut Attempt,
    inputs: &[PlannedInput],
) -> Result<Files> {
    let mut reports = Files::new(Phase::Reports);
    // They name the entries of the inputs, and may quote them.
    if attempt.rule.results.is_some() || attempt.status.is_failure() {
        for input in &attempt.inputs {
            if services.store.look_up(input.path())?.is_some_and(|found| found.is_private) {
                reports.mode = Some(0o660);
            }
        }
    }
    write_tables(attempt, &mut reports)?;
    if attempt.status.is_failure() {
        write_error_files(services, attempt, inputs, &mut reports)?;
    }
    Ok(reports)
}

/// Stages the done-marker of each target root.
pub fn write_markers(attempt: &mut Attempt) -> Result<Files> {
    let Attempt { rule, values, staging, staged, status, .. } = attempt;
    let mut markers = Files::new(Phase::Markers);
    let is_published = matches!(status, Status::Succeeded | Status::Partial);
    let Some(template) = rule.done_marker.as_ref().filter(|_| is_published) else {
        return Ok(markers);
    };
    for (root, head) in &staged.roots {
        let written = template.path(&Values::new(values, head)).and_then(|below| {
            let to = Destination { root: root.clone(), below };
            let style = rule.style.for_input(&head.input.file)?;
            markers.write(&mut **staging, &style, &to, Overwrite::Unset, |_| Ok(()))
        });
        or_leave_undone("the done-marker", written)?;
    }
    Ok(markers)
}

/// Whether dropwright wrote the file at `path` about a failed input.
pub fn is_error_file(store: &dyn Store, path: &Path) -> bool {
    let mut start = Vec::new();
    let is_read =
        store.open(path).is_ok_and(|file| file.take(64 << 10).read_to_end(&mut start).is_ok());
    is_read && String::from_utf8_lossy(&start).contains(ERROR_FILE_MARK)
}

fn write_tables(attempt: &mut Attempt, reports: &mut Files) -> Result<()> {
    let Attempt { rule, key, values, inputs, staging, staged, status, .. } = attempt;
    let Some((template, format)) = &rule.results else { return Ok(()) };
    let whole = Destination::of(template, &Values::new(values, &inputs[0].head));
    let Some(whole) = or_leave_undone("the result table", whole)? else { return Ok(()) };
    let mut tables: BTreeMap<&Destination, Vec<&ResultRow>> = BTreeMap::new();
    for listed in &staged.rows {
        tables.entry(listed.table.as_deref().unwrap_or(&whole)).or_default().push(listed);
    }
    if tables.is_empty() {
        tables.insert(&whole, Vec::new());
    }
    // A table is always written, so the policies that could withhold it do not apply.
    let keeps_old = matches!(rule.overwrite, Overwrite::Rename | Overwrite::Backup);
    let overwrite = if keeps_old { rule.overwrite } else { Overwrite::Unset };
    for (to, rows) in tables {
        let is_first = |input: &&Claimed| {
            rows.first().is_some_and(|row| row.origin.input_index() == input.index())
        };
        let style =
            rule.style.for_input(inputs.iter().find(is_first).unwrap_or(&inputs[0]).path())?;
        let written = reports.write(&mut **staging, &style, to, overwrite, |out| {
            let ResultsFormat::Table(format) = format else {
                let names = senders_inputs(inputs, &rows);
                let text = sender_report::text(&names, *status, values, &rows);
                return Ok(out.write_all(text.as_bytes())?);
            };
            let mut out = BufWriter::with_capacity(64 << 10, out);
            let mut cells =
                rows.iter().map(|listed| report::cells(&listed.row, &rule.name, &key.label));
            table::write_table(*format, &report::COLUMNS, &mut cells, &mut out)?;
            Ok(out.flush()?)
        });
        or_leave_undone(to.path().display(), written)?;
    }
    Ok(())
}

/// The names of the inputs that these rows are about. A batch may hold those of other senders too.
fn senders_inputs<'a>(inputs: &'a [Claimed], rows: &[&ResultRow]) -> Vec<&'a str> {
    let listed: HashSet<usize> = rows.iter().map(|row| row.origin.input_index()).collect();
    let own = inputs.iter().filter(|input| listed.is_empty() || listed.contains(&input.index()));
    own.map(|input| input.head.path.name()).collect()
}

fn write_error_files(
    services: &Services,
    attempt: &mut Attempt,
    inputs: &[PlannedInput],
    reports: &mut Files,
) -> Result<()> {
    let text = error_text(attempt);
    for input in inputs {
        let lead = input.volumes.iter().find(|volume| volume.path == input.path);
        let Some(moved) = lead.and_then(|lead| lead.to.as_ref()) else { continue };
        let path = names::error_file(&moved.path);
        let root = fs::leading(&path, moved.trusted).to_owned();
        let below = RelPath::found(path.strip_prefix(&root).unwrap_or(&path));
        let to = Destination { root, below };
        // An input may have been moved to that very name.
        let is_ours = is_error_file(&*services.store, &path);
        let overwrite = if is_ours { Overwrite::Always } else { Overwrite::Rename };
        // The error file arrives first, so it makes the folder that the input is moved to.
        let style = Style::clone(&*attempt.rule.style.for_input(&input.path)?);
        let style = &Arc::new(Style { folder_mask: !moved.folder_mode.bits(), ..style });
        let staging = &mut *attempt.staging;
        let written = reports
            .write(staging, style, &to, overwrite, |out| Ok(out.write_all(text.as_bytes())?));
        or_leave_undone(path.display(), written)?;
    }
    Ok(())
}

fn error_text(attempt: &Attempt) -> String {
    let mut text = format!(
        "{}{ERROR_FILE_MARK}{}\nrule: {}\nrun: {}\ntime: {}\n",
        printable(attempt.error.as_deref().unwrap_or_default()),
        attempt.status,
        attempt.rule.name,
        attempt.key.label,
        attempt.values.now.strftime("%Y-%m-%d %H:%M:%S %:z"),
    );
    for listed in &attempt.staged.rows {
        if listed.row.action == Action::Failed && !listed.origin.is_input() {
            let detail = listed.row.detail.as_deref().unwrap_or_default();
            text += &format!("failed: {}\n", printable(detail));
        }
    }
    text
}
