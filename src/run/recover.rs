//! After a crash or a fault: undecided runs are erased, decided ones are finished, and staging
//! folders that nothing needs are removed. Also `retry`, which brings an input back.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    Outcome, Rule, Runner,
    extras::error_file,
    finish::{Decided, Progress},
    plan::Plan,
};
use crate::{
    fault::{Code, Fault, OnPath, Result},
    fs::{self, Stamp},
    journal::{Filter, Moved, Open, RuleId, Run, RunInput, Status},
    meter::{Limits, Meter},
    publish::{self, take_back},
};

impl Runner {
    /// The open runs of the chosen rules that no one is working on.
    pub fn deserted(&self, is_chosen: impl Fn(RuleId) -> bool) -> Result<Vec<Open>> {
        let mut open = self.journal.open_runs()?;
        let live = self.live.lock();
        open.retain(|run| is_chosen(run.rule) && !live.contains(&run.id) && !self.is_dry());
        Ok(open)
    }

    /// `rule` is `None` if the runs' rule is no longer configured.
    pub fn recover(
        &self,
        rule: Option<&Rule>,
        runs: &[Open],
        ended: &mut Vec<Outcome>,
    ) -> Result<()> {
        let mut decided = Vec::new();
        for open in runs {
            let Some(live) = self.enliven(open.id) else { continue };
            match self.journal.adopt::<Plan>(open)? {
                None => {}
                Some((key, None, crashed)) => self.journal.release(&key, crashed)?,
                Some((key, Some(plan), _)) => decided.push(Decided {
                    key,
                    plan,
                    meter: Arc::new(Meter::new(Limits::default(), Arc::clone(&self.stop))),
                    intake: rule.map(|rule| Arc::clone(&rule.intake)),
                    staging: None,
                    reservation: None,
                    progress: Progress::default(),
                    _live: Some(live),
                }),
            }
        }
        self.finish(decided, ended);
        Ok(())
    }

    /// Removes staging folders that ended processes, or faults of this one, have left behind.
    pub fn sweep(&self) -> Result<()> {
        let promised = |session: &str| {
            let plans = self.journal.plans_before_sweep::<Plan>(session)?;
            let stagings = plans.into_iter().flat_map(|plan| plan.stagings);
            Ok(stagings.map(|staging| staging.path).collect::<HashSet<PathBuf>>())
        };
        for (session, folder) in self.journal.deserted_places()? {
            match self.places.sweep(&folder, &session, &|| promised(&session)) {
                Ok(true) => self.journal.forget_places(&session, &[folder])?,
                Ok(false) => {}
                Err(fault) => tracing::debug!("staging folders may be left in {folder:?}: {fault}"),
            }
        }
        self.places.tidy(&|| promised(self.journal.session()))
    }

    /// Asks for another run of each input of `run`, and brings back those that were moved. Gives
    /// their paths. `force` also gives up waiting for a mount, or for staged files, that are gone.
    /// `any_rule` is one of the present configuration, and knows what all of them take.
    pub fn retry(&self, run: &Run, any_rule: Option<&Rule>, force: bool) -> Result<Vec<PathBuf>> {
        if run.status == Status::Running {
            return Err(Fault::new(Code::Unavailable, "it has not ended yet", "wait for it"));
        }
        // It would come back from where it was moved, and then just lie there.
        let selectors = any_rule.map_or(&[][..], |rule| &rule.intake.selectors);
        let is_unwanted = |input: &&RunInput| !selectors.iter().any(|s| s.claims(&input.path));
        if let Some(input) = run.inputs.iter().find(is_unwanted)
            && run.status != Status::Retrying
        {
            let cause = format!("no rule takes {} any more", input.path.display());
            return Err(Fault::new(Code::Unavailable, cause, "drop it where a rule looks"));
        }
        let mut paths = Vec::new();
        for input in &run.inputs {
            let moved = input.moved.as_deref();
            let files = moved.map(|moved| check_moved(&input.path, moved)).transpose()?;
            let lies_at = files.unwrap_or(&input.path);
            let stamp = Stamp::at(lies_at).on("open", lies_at)?;
            if stamp.is_none() && run.status != Status::Retrying {
                return Err(gone(format!("{} is gone", lies_at.display())));
            }
            self.journal.ask(run.id, &input.path, &stamp.unwrap_or_default())?;
            // The input comes last, so that an agent finds its other files when it sees it.
            let (lead, others): (Vec<_>, Vec<_>) =
                moved.into_iter().flatten().partition(|m| m.from == input.path);
            for Moved { from, to } in
                others.into_iter().chain(lead).filter(|m| m.to.exists() && !m.from.exists())
            {
                take_back(to, from, &self.places)?;
                publish::delete(&error_file(to))?;
            }
            paths.push(input.path.clone());
        }
        if force && run.status == Status::Retrying {
            self.stop_waiting(run)?;
        }
        Ok(paths)
    }

    /// The failed runs, oldest first, whose inputs have neither been retried nor replaced since.
    pub fn unmended_failures(&self) -> Result<Vec<Run>> {
        let mut runs = Vec::new();
        for status in [Status::Failed, Status::Partial] {
            let filter = Filter { status: Some(status), limit: u64::MAX, ..Filter::default() };
            for run in self.journal.runs(&filter)?.into_iter().filter(|run| !run.retried) {
                let is_there = |input: &RunInput| match &input.moved {
                    Some(moved) => Ok(moved.iter().any(|moved| moved.to.exists())),
                    None => Ok::<_, Fault>(
                        input.path.exists() && self.journal.is_latest(run.id, &input.path)?,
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

    fn stop_waiting(&self, run: &Run) -> Result<()> {
        let error = run.error.as_deref().unwrap_or_default();
        for point in self.journal.mounts()? {
            if error.contains(&*point.to_string_lossy())
                && !fs::is_mount_point(&point).unwrap_or(false)
            {
                self.journal.forget_mount(&point)?;
            }
        }
        for open in self.journal.open_runs()?.iter().filter(|open| open.id == run.id) {
            if let Some((key, Some(plan), _)) = self.journal.adopt::<Plan>(open)?
                && plan.stagings.iter().any(|staging| !staging.path.exists())
            {
                self.journal.release(&key, false)?;
            }
        }
        Ok(())
    }
}

/// Where the input lies now, if it can come back.
fn check_moved<'a>(path: &Path, moved: &'a [Moved]) -> Result<&'a Path> {
    let lead = moved.iter().find(|moved| moved.from == path);
    let lead = lead.ok_or_else(|| gone(format!("{} was deleted", path.display())))?;
    if fs::exists(path).on("open", path)? {
        let cause = format!("another file lies at {}", path.display());
        return Err(Fault::new(Code::Clash, cause, "wait until that has been processed"));
    }
    Ok(&lead.to)
}

fn gone(cause: String) -> Fault {
    Fault::new(Code::Unavailable, cause, "drop the file again")
}
