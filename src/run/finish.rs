//! Carries out decided plans, for the first time or again: outputs, then what is written about
//! them, then the inputs. Each phase is on disk before the next begins.

use std::{
    collections::{HashMap, HashSet, hash_map},
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    Attempt, Ended, Finished, Live, Outcome, Runner, departure, plan::Plan, summary::Summary,
};
use crate::{
    fault::{Code, Fault, OnPath, Result, contained},
    fs::{self, Stamp},
    intake::Intake,
    journal::{Ending, Fate, Moved, RunKey, Status, taken_over},
    meter::Meter,
    publish::{Disposal, Flush, Move, Reservation, Staging, remove_staging, witness},
};

pub struct Decided {
    pub(super) key: RunKey,
    pub(super) plan: Plan,
    pub(super) meter: Arc<Meter>,
    /// `None` if the rule is no longer configured.
    pub(super) intake: Option<Arc<Intake>>,
    /// `None` in a replay.
    pub(super) staging: Option<Staging>,
    pub(super) reservation: Option<Reservation>,
    pub(super) progress: Progress,
    pub(super) _live: Option<Live>,
}

#[derive(Default)]
pub(super) struct Progress {
    changes: Vec<(PathBuf, Option<PathBuf>)>,
    /// For each input, where its files went.
    moved: Vec<Vec<Moved>>,
    fault: Option<Fault>,
    /// Someone has removed the staged files, and the run must be made again.
    is_void: bool,
    duration_ms: u64,
}

/// What the runs of a group, which are all of one rule, share during one phase.
#[derive(Default)]
struct Shared {
    flush: Flush,
    /// For each input folder, the markers and checksum files that inputs there still name.
    named: HashMap<PathBuf, HashSet<PathBuf>>,
}

type Phase = fn(&Runner, &mut Decided, &mut Shared) -> Result<()>;

const PHASES: [Phase; 5] = [
    |runner, run, shared| {
        if run.staging.is_none() {
            runner.check_witness(run)?;
        }
        run.plan.markers.iter().try_for_each(Move::clear_the_way)?;
        runner.apply(run, |plan| &plan.outputs, &mut shared.flush)?;
        runner.note_superseded(run)
    },
    |runner, run, shared| runner.apply(run, |plan| &plan.reports, &mut shared.flush),
    |runner, run, shared| runner.apply(run, |plan| &plan.markers, &mut shared.flush),
    Runner::dispose_of_volumes,
    Runner::dispose_of_companions,
];

impl Decided {
    pub(super) fn new(attempt: Attempt, plan: Plan, reservation: Reservation) -> Self {
        Self {
            key: attempt.key,
            meter: attempt.meter,
            intake: Some(Arc::clone(&attempt.rule.intake)),
            staging: Some(attempt.staging),
            reservation: Some(reservation),
            progress: Progress::default(),
            _live: attempt.live,
            plan,
        }
    }

    pub fn input_paths(&self) -> Vec<PathBuf> {
        self.plan.inputs.iter().map(|input| input.path.clone()).collect()
    }

    /// Whether it writes result tables, error files or markers.
    pub fn has_extras(&self) -> bool {
        !self.plan.reports.is_empty() || !self.plan.markers.is_empty()
    }

    fn is_going(&self) -> bool {
        self.progress.fault.is_none() && !self.progress.is_void
    }

    fn ending(&self) -> Ending<'_> {
        let inputs = self.plan.inputs.iter().enumerate().map(|(index, input)| {
            let fate = match self.progress.moved.get(index).filter(|_| !input.volumes.is_empty()) {
                Some(moved) => Fate::Left(moved.clone()),
                None => Fate::Kept { hash: Some(&input.hash), marker: input.marker },
            };
            (&*input.path, fate)
        });
        let Progress { changes, duration_ms, .. } = &self.progress;
        Ending {
            duration_ms: *duration_ms,
            ..self.plan.ending(&self.key, inputs.collect(), changes)
        }
    }
}

impl Plan {
    pub fn ending<'a>(
        &'a self,
        run: &'a RunKey,
        inputs: Vec<(&'a Path, Fate<'a>)>,
        changes: &'a [(PathBuf, Option<PathBuf>)],
    ) -> Ending<'a> {
        let Self { status, files, bytes, left_out, .. } = *self;
        let error = self.error.as_deref();
        Ending {
            run,
            status,
            error,
            files,
            bytes,
            left_out,
            duration_ms: run.elapsed_ms(),
            rows: &[],
            inputs,
            changes,
            notices: Vec::new(),
        }
    }
}

impl Runner {
    pub fn finish(&self, mut runs: Vec<Decided>, ended: &mut Vec<Outcome>) {
        let durable = runs.iter().any(|run| run.plan.durable);
        for phase in PHASES {
            let mut shared = Shared::default();
            for run in runs.iter_mut().filter(|run| run.is_going()) {
                let leased = run.key.check_lease();
                run.progress.fault =
                    leased.and_then(|()| contained(|| phase(self, run, &mut shared))).err();
            }
            if durable && let Err(fault) = shared.flush.run() {
                runs.iter_mut()
                    .for_each(|run| _ = run.progress.fault.get_or_insert_with(|| fault.clone()));
            }
        }
        runs.iter_mut().for_each(|run| run.progress.duration_ms = run.key.elapsed_ms());
        let ending = |run| self.with_notices(Decided::ending(run), &run.plan.rule);
        let endings: Vec<_> = runs.iter().filter(|run| run.is_going()).map(ending).collect();
        let stored =
            if endings.is_empty() { Ok(Vec::new()) } else { self.journal.end(durable, &endings) };
        let stored = stored.map(|lost| {
            let lost = runs.iter_mut().filter(|run| lost.contains(&run.key.id));
            lost.for_each(|run| run.progress.fault = Some(taken_over()));
        });
        runs.iter_mut().for_each(|run| run.reservation = None);
        ended.extend(runs.into_iter().map(|run| self.conclude(run, &stored)));
    }

    pub(super) fn with_notices<'a>(&self, ending: Ending<'a>, rule: &str) -> Ending<'a> {
        if self.channels.read().is_empty() {
            return ending;
        }
        Ending { notices: self.notices_of(&Summary::of(&ending, rule).0), ..ending }
    }

    fn apply(
        &self,
        run: &mut Decided,
        moves: fn(&Plan) -> &Vec<Move>,
        flush: &mut Flush,
    ) -> Result<()> {
        if run.progress.is_void {
            return Ok(());
        }
        // A first attempt still holds its reservation, under which the plan asked this already.
        let RunKey { rule, rank, .. } = run.key;
        let is_replay = run.staging.is_none();
        let is_superseded =
            |path: &Path| Ok(is_replay && self.journal.is_superseded(rule, rank, path)?);
        let applied = Move::apply_all(moves(&run.plan), flush, &is_superseded)?;
        run.progress.changes.extend(applied.changes);
        if applied.relies_on_witness { self.check_witness(run) } else { Ok(()) }
    }

    /// A replay may find that a later input has passed it. Then not all of its input was delivered.
    fn note_superseded(&self, run: &mut Decided) -> Result<()> {
        let plan = &mut run.plan;
        for (path, _) in run.progress.changes.iter().filter(|(_, used)| used.is_none()) {
            let (files, bytes) = self.journal.written_at(run.key.id, path)?;
            plan.files = plan.files.saturating_sub(files);
            plan.bytes = plan.bytes.saturating_sub(bytes);
            for input in &mut plan.inputs {
                if input.volumes.iter().any(|volume| volume.to.is_none()) {
                    departure::warn_kept(&plan.rule, &input.path.to_string_lossy());
                    (input.volumes, input.companions) = Default::default();
                }
            }
        }
        Ok(())
    }

    /// A staged file that is missing has been published only if its staging folder's witness is there.
    fn check_witness(&self, run: &mut Decided) -> Result<()> {
        for staging in &run.plan.stagings {
            if fs::exists(&witness(&staging.path)).on("open", &staging.path)? {
                continue;
            }
            run.key.check_lease()?;
            // An input leaves only after everything has been published.
            if let Some(first) = run.plan.inputs.iter().flat_map(|input| &input.volumes).next()
                && first.has_begun(&self.places, &run.meter)?
            {
                let plan = &mut run.plan;
                (plan.outputs, plan.reports, plan.markers) = Default::default();
                return Ok(());
            }
            let home = fs::parent(&staging.path);
            self.places.check_mounted(home)?;
            let birth =
                fs::optional(home.metadata()).on("open", home)?.map(|home| Stamp::birth(&home));
            if birth != Some(staging.home_birth) {
                return Err(Fault::new(
                    Code::Unavailable,
                    format!(
                        "{} is gone, and with it the files that this run staged",
                        home.display()
                    ),
                    "bring it back, or start the run afresh with `dropwright retry --force`",
                ));
            }
            run.progress.is_void = true;
        }
        Ok(())
    }

    fn dispose_of_volumes(&self, run: &mut Decided, shared: &mut Shared) -> Result<()> {
        for input in &run.plan.inputs {
            let mut moved = Vec::new();
            for volume in &input.volumes {
                moved.extend(self.dispose(run, volume, &mut shared.flush)?);
            }
            run.progress.moved.push(moved);
        }
        Ok(())
    }

    fn dispose_of_companions(&self, run: &mut Decided, shared: &mut Shared) -> Result<()> {
        for (index, input) in run.plan.inputs.iter().enumerate() {
            for companion in &input.companions {
                let named = match shared.named.entry(fs::parent(&input.path).to_owned()) {
                    hash_map::Entry::Occupied(known) => known.into_mut(),
                    hash_map::Entry::Vacant(folder) => {
                        let named = run.intake.as_ref().map(|intake| intake.named_in(folder.key()));
                        folder.insert(named.transpose()?.unwrap_or_default())
                    }
                };
                if !named.contains(&companion.path) {
                    let moved = self.dispose(run, companion, &mut shared.flush)?;
                    run.progress.moved[index].extend(moved);
                }
            }
        }
        Ok(())
    }

    fn dispose(&self, run: &Decided, file: &Disposal, flush: &mut Flush) -> Result<Option<Moved>> {
        let to = file.apply(run.staging.is_none(), &self.places, &run.meter, flush)?;
        Ok(to.map(|to| Moved { from: file.path.clone(), to }))
    }

    /// `stored` is whether the endings of the runs that went through are in the journal.
    fn conclude(&self, mut run: Decided, stored: &Result<()>) -> Outcome {
        let inputs = run.input_paths();
        let staging = run.staging.take();
        let finished = |summary: Summary| {
            Ended::Run(Box::new(Finished {
                run: summary.logged(),
                rows: None,
                feeds: run.plan.feeds,
            }))
        };
        let result = match &run.progress.fault {
            Some(fault) if fault.code() == Code::Stopped => Ok(Ended::NoRun),
            Some(fault) => {
                let error = fault.to_string();
                let ending =
                    Ending { status: Status::Retrying, error: Some(&error), ..run.ending() };
                let ending = self.with_notices(ending, &run.plan.rule);
                self.journal.postpone(&ending).map(|is_held| match is_held {
                    true => finished(Summary::of(&ending, &run.plan.rule)),
                    false => Ended::NoRun,
                })
            }
            None if run.progress.is_void => {
                tracing::warn!(
                    rule = run.plan.rule,
                    "someone removed the staged files of run {}; it is made again",
                    run.key.label
                );
                self.journal.release(&run.key, false).map(|()| Ended::NoRun)
            }
            None => stored.clone().map(|()| finished(Summary::of(&run.ending(), &run.plan.rule))),
        };
        match (staging, result.is_ok() && run.progress.fault.is_none()) {
            (Some(staging), false) => staging.leave(),
            (Some(staging), true) => staging.pass_on(),
            // What stays is found by the next sweep of its place.
            (None, true) => {
                run.plan.stagings.iter().for_each(|staging| _ = remove_staging(&staging.path))
            }
            (None, false) => {}
        }
        Outcome { inputs, result: result.unwrap_or_else(Ended::Unrecorded) }
    }
}
