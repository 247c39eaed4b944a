//! Plans where a run's inputs go: `on-success` and `on-failure`.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    Attempt, Disposition, Runner,
    draft::{Notes, spare},
    plan::PlannedInput,
    taken::Taken,
};
use crate::{
    entry::{Head, Input, Values},
    fault::{Code, Fault, Result},
    fs,
    journal::{Action, Expiry, Status, Version},
    pattern::{PathTemplate, RelPath},
    publish::{self, Destination, Disposal, Identity, Overwrite},
};

pub fn warn_kept(rule: &str, input: &str) {
    tracing::warn!(rule, "{input:?} is kept, not deleted: not all of it was delivered");
}

impl Attempt {
    fn disposition(&self, taken: &Taken, is_delivered: bool) -> &Disposition {
        if self.status.is_failure() {
            return &self.rule.on_failure;
        }
        if matches!(self.rule.on_success, Disposition::Delete) && !is_delivered {
            warn_kept(&self.rule.name, taken.head.path.as_str());
            return &Disposition::Keep;
        }
        &self.rule.on_success
    }

    /// Tells whether all that was selected of an input has been delivered, and that was something.
    pub(super) fn delivered(&self) -> impl Fn(&Taken) -> bool {
        let skipped = self.made.rows.iter().filter(|listed| listed.row.action == Action::Skipped);
        let skipped: HashSet<usize> = skipped.map(|listed| listed.origin.input_index()).collect();
        // A file that is made of several inputs is listed under one of them.
        let is_merged = self.rule.pipeline.steps.iter().any(|placed| placed.step.converts());
        move |taken| {
            let index = taken.head.origin.input_index();
            let is_whole = if is_merged { skipped.is_empty() } else { !skipped.contains(&index) };
            self.status == Status::Duplicate && !taken.is_partly_delivered
                || self.status == Status::Succeeded
                    && is_whole
                    && self.made.contributors.contains(&index)
        }
    }

    pub(super) fn plan_inputs(
        &self,
        runner: &Runner,
        notes: &mut Notes,
    ) -> Result<Vec<PlannedInput>> {
        let is_delivered = self.delivered();
        let (mut inputs, mut given) = (Vec::new(), HashSet::new());
        for (index, taken) in self.inputs.iter().enumerate() {
            let disposition = self.disposition(taken, is_delivered(taken));
            let mut input = PlannedInput {
                path: taken.ready.path().to_owned(),
                hash: taken.hash(),
                marker: taken.ready.marker.as_ref().map(|marker| marker.1),
                volumes: Vec::new(),
                companions: Vec::new(),
            };
            if !matches!(disposition, Disposition::Keep) && !taken.is_looping() {
                runner.places.note_mount(fs::parent(&input.path))?;
                let token = format!("{}-{}-{index}", runner.journal.session(), self.key.id);
                let disposals = spare(
                    &input.path,
                    self.plan_disposals(taken, disposition, &token, &mut given),
                )?;
                input.volumes = disposals.unwrap_or_default();
                input.companions =
                    input.volumes.split_off(taken.identities.len().min(input.volumes.len()));
            }
            for disposal in input.volumes.iter().chain(&input.companions) {
                if let Some(to) = &disposal.to {
                    self.hand_over(&to.path, || disposal.path.clone(), notes)?;
                    if self.rule.delete_moved_after.is_some() {
                        let version = match is_delivered(taken) {
                            true => Version::Written(disposal.identity.stamp),
                            false => Version::Spared,
                        };
                        notes.expiries.push(Expiry {
                            path: to.path.clone(),
                            is_moved: true,
                            version,
                        });
                    }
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
        given: &mut HashSet<PathBuf>,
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
            self.check_outside_swaps(taken, &to.path())?;
            let is_given = |path: &Path| given.contains(path) || self.made.outputs.has_file(path);
            let path = publish::free_name(&to, is_given)?;
            given.insert(path.clone());
            Ok(disposal.moving(path, to.trusted()))
        };
        files.into_iter().enumerate().map(one).collect()
    }

    /// The next run would erase an input that lies in a folder which it swaps.
    fn check_outside_swaps(&self, taken: &Taken, to: &Path) -> Result<()> {
        let values = Values::new(&self.values, &taken.head);
        for target in self.rule.targets().filter(|t| t.overwrite == Overwrite::ReplaceFolder) {
            let root = target.root(&values, self.rule.style.names)?;
            if self.real.file(to).starts_with(self.real.folder(&root)) {
                let cause = format!("`replace-folder` would erase it in {}", root.display());
                return Err(Fault::new(Code::Clash, cause, "move inputs to a folder outside that"));
            }
        }
        Ok(())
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
        Destination::of(template, &Values::new(&self.values, &Head::of_input(0, input)))
    }
}
