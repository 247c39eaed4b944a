//! Turns a staged attempt into a plan: what becomes of each output, and what the journal must know.

use std::{
    collections::HashMap,
    ffi::OsString,
    path::{Path, PathBuf},
};

use super::{
    Attempt, Disposition, Runner,
    judge::RunJudge,
    plan::{Plan, StagingFolder},
    taken::Taken,
};
use crate::{
    entry::Values,
    fault::{Blame, OnPath, Result},
    fs::{self, Stamp},
    journal::{Action, Delivery, Expiry, Handover, Row, Status, Version},
    publish::{self, Flush, How, Move, Tree},
};

pub struct Draft {
    pub plan: Plan,
    pub rows: Vec<Row>,
    pub notes: Notes,
    pub deliveries: Vec<Delivery>,
    pub roots: Vec<(PathBuf, Option<i64>)>,
    /// Result tables, error files and markers.
    extras: [Tree; 2],
}

/// What the journal must know of files that the run puts somewhere.
#[derive(Default)]
pub struct Notes {
    pub handovers: Vec<Handover>,
    pub expiries: Vec<Expiry>,
    /// What [`Attempt::as_watched`] gave for each folder.
    watched: HashMap<OsString, Option<PathBuf>>,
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
        let planned = judge.guard_new_files().and_then(|()| {
            self.check_room_for_extras()?;
            let planned = publish::plan(&self.made.outputs, &self.staging, &judge)?;
            let mut targets = planned.files.iter().flatten();
            targets.try_for_each(|(_, path)| runner.journal.check_path(path)).map(|()| planned)
        });
        let planned = match planned {
            Ok(planned) => planned,
            Err(fault) => self.fail(fault).map(|()| publish::Planned::default())?,
        };
        let mut notes = Notes::default();
        self.list(planned.files, &mut notes)?;
        let (mut reports, mut markers) = (Tree::default(), Tree::default());
        let mut inputs = Vec::new();
        let mut extras = [Vec::new(), Vec::new()];
        if !runner.is_dry() {
            inputs = self.plan_inputs(runner, &mut notes)?;
            self.write_tables(&mut reports)?;
            self.write_error_files(&inputs, &mut reports)?;
            self.write_markers(&mut markers)?;
            for (moves, tree) in extras.iter_mut().zip([&reports, &markers]) {
                *moves = self.plan_extras(runner, tree, &mut notes)?;
            }
        }
        for step in &planned.moves {
            self.hand_over_backup(step, &mut notes)?;
        }

        let deliveries = self.deliveries();
        let rows: Vec<Row> = self.made.rows.drain(..).map(|listed| listed.row).collect();
        let written = || rows.iter().filter(|row| row.action.writes());
        let [report_moves, marker_moves] = extras;
        let plan = Plan {
            rule: self.rule.name.clone(),
            status: self.status,
            error: self.error.clone(),
            files: written().count() as u64,
            bytes: written().filter_map(|row| row.size).sum(),
            left_out: self.made.left_out,
            durable: self.rule.style.durable,
            feeds: !notes.handovers.is_empty(),
            stagings: self.staging.folders().map(StagingFolder::at).collect::<Result<_>>()?,
            outputs: planned.moves,
            reports: report_moves,
            markers: marker_moves,
            inputs,
        };
        let (roots, extras) = (planned.roots, [reports, markers]);
        Ok(Draft { plan, rows, notes, deliveries, roots, extras })
    }

    fn deliveries(&self) -> Vec<Delivery> {
        let is_delivery = self.rule.skips_duplicates
            && self.status == Status::Succeeded
            && self.made.rows.iter().any(|listed| listed.row.action != Action::Skipped);
        if !is_delivery {
            return Vec::new();
        }
        let is_whole = self.delivered();
        let delivery = |taken: &Taken| {
            let (subdir, hash) = taken.content();
            Delivery { subdir, hash, is_whole: is_whole(taken) }
        };
        self.inputs.iter().map(delivery).collect()
    }

    /// Fills the rows in with what the plan makes of each file.
    fn list(
        &mut self,
        mut files: Vec<Option<(publish::Action, PathBuf)>>,
        notes: &mut Notes,
    ) -> Result<()> {
        let mut rows = std::mem::take(&mut self.made.rows);
        for listed in &mut rows {
            let Some((output, (action, path))) =
                listed.output.and_then(|n| Some((n, files[n].take()?)))
            else {
                continue;
            };
            listed.row.action = match action {
                publish::Action::Created => Action::Created,
                publish::Action::Replaced => Action::Replaced,
                publish::Action::Renamed => Action::Renamed,
                publish::Action::Unchanged => Action::Unchanged,
                publish::Action::Skipped(why) => {
                    listed.mark(Action::Skipped, format!("{why}: {}", path.display()));
                    continue;
                }
            };
            if action != publish::Action::Unchanged {
                self.hand_over(&path, || self.made.outputs.staged_file(output), notes)?;
            }
            if self.rule.delete_outputs_after.is_some() {
                let staged = self.made.outputs.staged_file(output);
                let stamp = Stamp::of(&staged.symlink_metadata().on("open", &staged)?);
                let version = if action == publish::Action::Unchanged {
                    Version::Unchanged
                } else {
                    Version::Written(stamp)
                };
                notes.expiries.push(Expiry { path: path.clone(), is_moved: false, version });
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
    pub(super) fn hand_over(
        &self,
        path: &Path,
        now: impl FnOnce() -> PathBuf,
        notes: &mut Notes,
    ) -> Result<()> {
        let folder = fs::parent(path);
        let watched = notes.watched.entry(folder.into()).or_insert_with(|| self.as_watched(folder));
        let Some(path) = watched.as_ref().zip(path.file_name()).map(|(at, name)| at.join(name))
        else {
            return Ok(());
        };
        let now = now();
        let depth = self.inputs.iter().map(|taken| taken.ready.depth).max().unwrap_or(0) + 1;
        if let Some(Stamp { size, mtime, .. }) = Stamp::at(&now).on("open", &now)? {
            notes.handovers.push(Handover { path, rule: self.rule.id, size, mtime, depth });
        }
        Ok(())
    }

    /// The folder as a rule that looks into it spells it.
    fn as_watched(&self, folder: &Path) -> Option<PathBuf> {
        let intake = &self.rule.intake;
        let is_watched = |folder: &Path| intake.selectors.iter().any(|any| any.looks_into(folder));
        if is_watched(folder) {
            return Some(folder.to_owned());
        }
        // A link may give the rule's own folder another name. Those of others may hang, and are left alone.
        let real = self.real.folder(folder);
        let spell = |own: &PathBuf| Some(own.join(real.strip_prefix(self.real.folder(own)).ok()?));
        intake.selector().folders().into_iter().filter_map(spell).find(|own| is_watched(own))
    }

    pub(super) fn hand_over_backup(&self, step: &Move, notes: &mut Notes) -> Result<()> {
        match &step.how {
            How::Backup { to } => self.hand_over(to, || step.to.clone(), notes),
            _ => Ok(()),
        }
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

/// What is done about a run must not fail that run over a name: the failure would need it too.
pub fn spare<T>(what: &Path, result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(fault) if fault.blame() == Blame::Input => {
            let message = format!("left undone for {}: {fault}", what.display());
            tracing::warn!("{}", fs::text::printable(&message));
            Ok(None)
        }
        other => other.map(Some),
    }
}
