//! Turns a staged attempt into a plan: what becomes of each output, what is written about the run,
//! and where its inputs go.

use std::{
    collections::BTreeMap,
    io::{BufWriter, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    Attempt, Disposition, Runner,
    judge::RunJudge,
    plan::{Plan, PlannedInput, StagingFolder},
    report,
    taken::Taken,
};
use crate::{
    entry::{Head, Input, Values},
    fault::{Blame, OnPath, Result},
    fs::{self, Stamp},
    journal::{Handover, Row, Status},
    pattern::{PathTemplate, RelPath},
    publish::{self, Action, Destination, Disposal, Flush, How, Identity, Move, Overwrite, Tree},
    table::{self, Format},
};

pub struct Draft {
    pub plan: Plan,
    pub rows: Vec<Row>,
    pub handovers: Vec<Handover>,
    pub deliveries: Vec<(String, String)>,
    pub roots: Vec<(PathBuf, Option<i64>)>,
    /// Result tables, error files and markers.
    extras: [Tree; 2],
}

impl Attempt {
    /// The names to reserve before [`Self::draft`] looks at them.
    pub(super) fn wanted_names(&self) -> Vec<PathBuf> {
        let mut names: Vec<PathBuf> = self.made.outputs.wants().map(Path::to_owned).collect();
        names.extend_from_slice(self.staging.swapped_roots());
        // The draft may still turn a success into a failure.
        for disposition in [&self.rule.on_success, &self.rule.on_failure] {
            if let Disposition::Move(template) = disposition {
                let path =
                    |taken: &Taken| template.path(&Values::new(&self.values, &taken.head)).ok();
                names.extend(self.inputs.iter().filter_map(path));
            }
        }
        names
    }

    pub(super) fn draft(&mut self, runner: &Runner) -> Result<Draft> {
        let judge = RunJudge::new(runner, self);
        let planned = match publish::plan(&self.made.outputs, &self.staging, &judge) {
            Ok(planned) => planned,
            Err(fault) => self.fail(fault).map(|()| publish::Planned::default())?,
        };
        let mut handovers = Vec::new();
        self.list(planned.files, &mut handovers)?;
        let (mut reports, mut markers) = (Tree::default(), Tree::default());
        let mut inputs = Vec::new();
        let mut extras = [Vec::new(), Vec::new()];
        if !runner.is_dry() {
            inputs = self.plan_inputs(runner, &mut handovers)?;
            self.write_tables(&mut reports)?;
            self.write_error_files(&inputs, &mut reports)?;
            self.write_markers(&mut markers)?;
            for (moves, tree) in extras.iter_mut().zip([&reports, &markers]) {
                *moves = self.plan_extras(runner, tree, &mut handovers)?;
            }
        }
        for step in &planned.moves {
            self.hand_over_backup(step, &mut handovers)?;
        }

        let rows: Vec<Row> = self.made.rows.drain(..).map(|listed| listed.row).collect();
        let written = || rows.iter().filter(|row| report::was_written(row));
        let is_delivery = self.rule.skips_duplicates && self.status == Status::Succeeded;
        let [report_moves, marker_moves] = extras;
        let plan = Plan {
            rule: self.rule.name.clone(),
            status: self.status,
            error: self.error.clone(),
            files: written().count() as u64,
            bytes: written().filter_map(|row| row.size).sum(),
            left_out: self.made.left_out,
            durable: self.rule.style.durable,
            feeds: !handovers.is_empty(),
            stagings: self.staging.folders().map(StagingFolder::at).collect::<Result<_>>()?,
            outputs: planned.moves,
            reports: report_moves,
            markers: marker_moves,
            inputs,
        };
        let deliveries = self.inputs.iter().filter(|_| is_delivery).map(Taken::content).collect();
        let (roots, extras) = (planned.roots, [reports, markers]);
        Ok(Draft { plan, rows, handovers, deliveries, roots, extras })
    }

    /// Fills the rows in with what the plan makes of each file.
    fn list(
        &mut self,
        mut files: Vec<Option<(Action, PathBuf)>>,
        handovers: &mut Vec<Handover>,
    ) -> Result<()> {
        let mut rows = std::mem::take(&mut self.made.rows);
        for listed in &mut rows {
            let Some((output, (action, path))) =
                listed.output.and_then(|n| Some((n, files[n].take()?)))
            else {
                continue;
            };
            listed.row.action = match action {
                Action::Created => "created",
                Action::Replaced => "replaced",
                Action::Renamed => "renamed",
                Action::Unchanged => "unchanged",
                Action::Skipped(why) => {
                    listed.mark("skipped", format!("{why}: {}", path.display()));
                    continue;
                }
            };
            if action != Action::Unchanged {
                self.hand_over(&path, || self.made.outputs.staged_file(output), handovers)?;
            }
            listed.row.uri = listed.location.as_ref().and_then(|location| {
                Some(format!("{}@{}", path.strip_prefix(&location.1).ok()?.display(), location.0))
            });
            listed.row.target = Some(path);
        }
        self.made.rows = rows;
        Ok(())
    }

    /// Notes a file that will lie where some rule looks. `now` gives where it lies until then.
    fn hand_over(
        &self,
        path: &Path,
        now: impl FnOnce() -> PathBuf,
        handovers: &mut Vec<Handover>,
    ) -> Result<()> {
        if !self.rule.intake.selectors.iter().any(|selector| selector.looks_into(fs::parent(path)))
        {
            return Ok(());
        }
        let now = now();
        let depth = self.inputs.iter().map(|taken| taken.ready.depth).max().unwrap_or(0) + 1;
        if let Some(Stamp { size, mtime, .. }) = Stamp::at(&now).on("open", &now)? {
            handovers.push(Handover {
                path: path.to_owned(),
                rule: self.rule.id,
                size,
                mtime,
                depth,
            });
        }
        Ok(())
    }

    fn hand_over_backup(&self, step: &Move, handovers: &mut Vec<Handover>) -> Result<()> {
        match &step.how {
            How::Backup { to } => self.hand_over(to, || step.to.clone(), handovers),
            _ => Ok(()),
        }
    }

    fn disposition(&self) -> &Disposition {
        if self.status.is_failure() {
            return &self.rule.on_failure;
        }
        if matches!(self.rule.on_success, Disposition::Delete) && !self.delivered_everything() {
            let input = &self.inputs[0].head.path;
            tracing::warn!(
                rule = self.rule.name,
                "{input:?} is kept, not deleted: not all of it was delivered",
                input = input.as_str()
            );
            return &Disposition::Keep;
        }
        &self.rule.on_success
    }

    pub(super) fn delivered_everything(&self) -> bool {
        self.status == Status::Duplicate
            || self.status == Status::Succeeded
                && self.made.rows.iter().all(|l| l.row.action != "skipped")
    }

    fn plan_inputs(
        &self,
        runner: &Runner,
        handovers: &mut Vec<Handover>,
    ) -> Result<Vec<PlannedInput>> {
        let disposition = self.disposition();
        let mut inputs = Vec::new();
        for (index, taken) in self.inputs.iter().enumerate() {
            let mut input = PlannedInput {
                path: taken.ready.path().to_owned(),
                hash: taken.hash(),
                marker: taken.ready.marker.as_ref().map(|marker| marker.1),
                volumes: Vec::new(),
                companions: Vec::new(),
            };
            if !matches!(disposition, Disposition::Keep) && !taken.is_looping() {
                runner.places.check_mounted(fs::parent(&input.path))?;
                let token = format!("{}-{}-{index}", runner.journal.session(), self.key.id);
                let disposals =
                    spare(&input.path, self.plan_disposals(taken, disposition, &token))?;
                input.volumes = disposals.unwrap_or_default();
                input.companions =
                    input.volumes.split_off(taken.identities.len().min(input.volumes.len()));
            }
            for disposal in input.volumes.iter().chain(&input.companions) {
                if let Some(to) = &disposal.to {
                    self.hand_over(&to.path, || disposal.path.clone(), handovers)?;
                }
            }
            inputs.push(input);
        }
        Ok(inputs)
    }

    /// Of the volumes, then of the marker and checksum file.
    fn plan_disposals(
        &self,
        taken: &Taken,
        disposition: &Disposition,
        token: &str,
    ) -> Result<Vec<Disposal>> {
        let volumes = taken.ready.candidate.files.iter().map(|file| file.0.clone());
        let mut files: Vec<(PathBuf, Identity)> = volumes.zip(taken.identities.clone()).collect();
        for (path, _) in taken.ready.marker.iter().chain(&taken.ready.checksum) {
            if files.iter().all(|file| file.0 != *path) {
                files.extend(
                    Identity::of(path, &self.meter)?.map(|identity| (path.clone(), identity)),
                );
            }
        }
        let one = |(number, (path, identity)): (usize, (PathBuf, Identity))| {
            let disposal =
                Disposal { path, identity, token: format!("{token}-{number}"), to: None };
            let Disposition::Move(template) = disposition else { return Ok(disposal) };
            let to = self.destination(template, taken, &disposal.path)?;
            Ok(disposal.moving(publish::free_name(&to.path())?, to.trusted()))
        };
        files.into_iter().enumerate().map(one).collect()
    }

    /// Each file of an input is moved as if it were the input.
    fn destination(
        &self,
        template: &PathTemplate,
        taken: &Taken,
        file: &Path,
    ) -> Result<Destination> {
        let lead = &taken.head.input;
        let path =
            lead.path.parent().join(&RelPath::found(file.file_name().unwrap_or_default().as_ref()));
        let (file, groups) = (lead.file.clone(), lead.groups.clone());
        let input = Arc::new(Input { file, path, size: lead.size, mtime: lead.mtime, groups });
        Destination::of(template, &Values::new(&self.values, &Head::of_input(0, input, false)))
    }

    fn write_tables(&mut self, reports: &mut Tree) -> Result<()> {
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

    fn write_error_files(&mut self, inputs: &[PlannedInput], reports: &mut Tree) -> Result<()> {
        if !self.status.is_failure() {
            return Ok(());
        }
        let mut text = format!(
            "{}\n\nstatus: {}\nrule: {}\nrun: {}\ntime: {}\n",
            self.error.as_deref().unwrap_or_default(),
            self.status,
            self.rule.name,
            self.key.label,
            self.values.now.strftime("%Y-%m-%d %H:%M:%S %:z"),
        );
        let failed =
            self.made.rows.iter().filter(|l| l.row.action == "failed" && !l.origin.is_input());
        text.extend(
            failed.map(|l| format!("failed: {}\n", l.row.detail.as_deref().unwrap_or_default())),
        );
        for input in inputs {
            let lead = input.volumes.iter().find(|volume| volume.path == input.path);
            let Some(moved) = lead.and_then(|lead| lead.to.as_ref()) else { continue };
            let root: PathBuf = moved.path.components().take(moved.trusted).collect();
            let below =
                RelPath::found(error_file(&moved.path).strip_prefix(&root).unwrap_or(&moved.path));
            let write = |out: &mut (dyn Write + Send)| Ok(out.write_all(text.as_bytes())?);
            let to = Destination { root, below };
            spare(&to.path(), reports.write(&mut self.staging, &to, Overwrite::Always, write))?;
        }
        Ok(())
    }

    fn write_markers(&mut self, markers: &mut Tree) -> Result<()> {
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

    fn plan_extras(
        &self,
        runner: &Runner,
        tree: &Tree,
        handovers: &mut Vec<Handover>,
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
                self.hand_over(path, || tree.staged_file(index), handovers)?;
            }
        }
        planned.moves.iter().try_for_each(|step| self.hand_over_backup(step, handovers))?;
        Ok(planned.moves)
    }
}

impl Draft {
    pub fn flush_with(&self, attempt: &Attempt, flush: &mut Flush) {
        attempt.staging.flush_with(flush);
        self.extras.iter().chain([&attempt.made.outputs]).for_each(|tree| tree.flush_with(flush));
    }
}

impl StagingFolder {
    fn at(path: &Path) -> Result<Self> {
        let home = fs::parent(path).metadata().on("open", fs::parent(path))?;
        Ok(Self { path: path.to_owned(), home_birth: Stamp::birth(&home) })
    }
}

pub fn error_file(moved: &Path) -> PathBuf {
    moved.with_added_extension("error.txt")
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

/// What is done about a run must not fail that run over a name: the failure would need it too.
fn spare<T>(what: &Path, result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(fault) if fault.blame() == Blame::Input => {
            let message = format!("left undone for {}: {fault}", what.display());
            tracing::warn!("{}", fs::text::printable(&message));
            Ok(None)
        }
        other => other.map(Some),
    }
}
