//! The files that are written about a run: result tables, error files and the done-marker.

use std::{
    collections::BTreeMap,
    io::{BufWriter, Read, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    Attempt, Runner,
    draft::{Notes, spare},
    judge::RunJudge,
    plan::PlannedInput,
    report,
};
use crate::{
    entry::Values,
    fault::{Code, Fault, Result},
    fs::{self, text::printable},
    journal::{Action, Row, Status},
    pattern::RelPath,
    publish::{self, Destination, Move, Overwrite, Tree},
    table::{self, Format},
};

/// Follows the reason in an error file, and tells such a file from others.
const ERROR_FILE_MARK: &str = "\n\nstatus: ";

impl Attempt {
    /// Fails if the run's result table or marker would replace one of its outputs.
    pub(super) fn check_room_for_extras(&self) -> Result<()> {
        let Self { rule, made, .. } = self;
        let values = |head| Values::new(&self.values, head);
        let whole =
            rule.results.iter().flat_map(|results| results.0.path(&values(&self.inputs[0].head)));
        let split = made.rows.iter().filter_map(|listed| Some(listed.table.as_ref()?.path()));
        let markers = made.roots.iter().filter_map(|(root, head)| {
            Some((root.join(rule.done_marker.as_ref()?.path(&values(head)).ok()?), "done-marker"))
        });
        let mut extras = whole.chain(split).map(|path| (path, "results")).chain(markers);
        let Some((path, key)) = extras.find(|(path, _)| made.outputs.has_file(path)) else {
            return Ok(());
        };
        let cause = format!("an entry and `{key}` have the same target, {}", path.display());
        Err(Fault::new(Code::Clash, cause, format!("give `{key}` a name that no entry has")))
    }

    pub(super) fn write_tables(&mut self, reports: &mut Tree) -> Result<()> {
        let rule = Arc::clone(&self.rule);
        let Some((template, format)) = &rule.results else { return Ok(()) };
        let whole = Destination::of(template, &Values::new(&self.values, &self.inputs[0].head));
        let Some(whole) = spare(Path::new("the result table"), whole)? else { return Ok(()) };
        let rows = std::mem::take(&mut self.made.rows);
        let mut tables: BTreeMap<&Destination, Vec<&Row>> = BTreeMap::new();
        for listed in &rows {
            tables.entry(listed.table.as_deref().unwrap_or(&whole)).or_default().push(&listed.row);
        }
        if tables.is_empty() {
            tables.insert(&whole, Vec::new());
        }
        // A table is always written, so the policies that could withhold it do not apply.
        let keeps_old = matches!(rule.overwrite, Overwrite::Rename | Overwrite::Backup);
        let overwrite = if keeps_old { rule.overwrite } else { Overwrite::Always };
        for (to, rows) in tables {
            let label = self.key.label.clone();
            let write =
                |out: &mut (dyn Write + Send)| write_table(*format, &rows, &rule.name, &label, out);
            spare(&to.path(), reports.write(&mut self.staging, to, overwrite, write))?;
        }
        self.made.rows = rows;
        Ok(())
    }

    pub(super) fn write_error_files(
        &mut self,
        inputs: &[PlannedInput],
        reports: &mut Tree,
    ) -> Result<()> {
        if !self.status.is_failure() {
            return Ok(());
        }
        let mut text = format!(
            "{}{ERROR_FILE_MARK}{}\nrule: {}\nrun: {}\ntime: {}\n",
            printable(self.error.as_deref().unwrap_or_default()),
            self.status,
            self.rule.name,
            self.key.label,
            self.values.now.strftime("%Y-%m-%d %H:%M:%S %:z"),
        );
        let failed = self
            .made
            .rows
            .iter()
            .filter(|l| l.row.action == Action::Failed && !l.origin.is_input());
        text.extend(failed.map(|l| {
            format!("failed: {}\n", printable(l.row.detail.as_deref().unwrap_or_default()))
        }));
        for input in inputs {
            let lead = input.volumes.iter().find(|volume| volume.path == input.path);
            let Some(moved) = lead.and_then(|lead| lead.to.as_ref()) else { continue };
            let root: PathBuf = moved.path.components().take(moved.trusted).collect();
            let below =
                RelPath::found(error_file(&moved.path).strip_prefix(&root).unwrap_or(&moved.path));
            let write = |out: &mut (dyn Write + Send)| Ok(out.write_all(text.as_bytes())?);
            let to = Destination { root, below };
            // An input may have been moved to that very name.
            let overwrite =
                if is_error_file(&to.path()) { Overwrite::Always } else { Overwrite::Rename };
            spare(&to.path(), reports.write(&mut self.staging, &to, overwrite, write))?;
        }
        Ok(())
    }

    pub(super) fn write_markers(&mut self, markers: &mut Tree) -> Result<()> {
        let is_published = matches!(self.status, Status::Succeeded | Status::Partial);
        let Some(template) = self.rule.done_marker.as_ref().filter(|_| is_published) else {
            return Ok(());
        };
        for (root, head) in &self.made.roots {
            let written = template.path(&Values::new(&self.values, head)).and_then(|below| {
                let to = Destination { root: root.clone(), below };
                markers.write(&mut self.staging, &to, Overwrite::Always, |_| Ok(()))
            });
            spare(Path::new("the done-marker"), written)?;
        }
        Ok(())
    }

    pub(super) fn plan_extras(
        &self,
        runner: &Runner,
        tree: &Tree,
        notes: &mut Notes,
    ) -> Result<Vec<Move>> {
        if tree.is_empty() {
            return Ok(Vec::new());
        }
        tree.finish(&self.staging)?;
        let planned = publish::plan(tree, &self.staging, &RunJudge::new(runner, self));
        let Some(planned) = spare(Path::new("a result table or marker"), planned)? else {
            return Ok(Vec::new());
        };
        for (index, file) in planned.files.iter().enumerate() {
            if let Some((_, path)) = file {
                self.hand_over(path, || tree.staged_file(index), notes)?;
            }
        }
        planned.moves.iter().try_for_each(|step| self.hand_over_backup(step, notes))?;
        Ok(planned.moves)
    }
}

pub fn error_file(moved: &Path) -> PathBuf {
    moved.with_added_extension("error.txt")
}

pub fn is_error_file(path: &Path) -> bool {
    let mut start = Vec::new();
    let read = fs::open_plain(path).and_then(|file| file.take(64 << 10).read_to_end(&mut start));
    read.is_ok() && String::from_utf8_lossy(&start).contains(ERROR_FILE_MARK)
}

fn write_table(
    format: Format,
    rows: &[&Row],
    rule: &str,
    run: &str,
    out: &mut (dyn Write + Send),
) -> Result<()> {
    let mut out = BufWriter::with_capacity(64 << 10, out);
    let mut cells = rows.iter().map(|row| report::cells(row, rule, run));
    table::write_table(format, &report::COLUMNS, &mut cells, &mut out)?;
    Ok(out.flush()?)
}
