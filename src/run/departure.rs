//! Plans where a run's inputs go: `on-success` and `on-failure`.

use std::{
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
    fault::Result,
    fs,
    journal::{Expiry, Status},
    pattern::{PathTemplate, RelPath},
    publish::{self, Destination, Disposal, Identity},
};

impl Attempt {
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

    fn delivered_everything(&self) -> bool {
        self.status == Status::Duplicate
            || self.status == Status::Succeeded
                && self.made.rows.iter().all(|l| l.row.action != "skipped")
    }

    pub(super) fn plan_inputs(
        &self,
        runner: &Runner,
        notes: &mut Notes,
    ) -> Result<Vec<PlannedInput>> {
        let disposition = self.disposition();
        let expires = self.rule.delete_moved_after.is_some() && self.delivered_everything();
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
                    self.hand_over(&to.path, || disposal.path.clone(), notes)?;
                    if expires {
                        let version =
                            Some((disposal.identity.stamp.size, disposal.identity.stamp.mtime));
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
}
