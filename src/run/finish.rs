//! Carries out decided plans, for the first time or again: outputs, then what is written about
//! them, then the inputs. Each phase is on disk before the next begins.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use jiff::{Timestamp, tz::TimeZone};

use super::{
    Attempt, Ended, Finished, Live, Outcome, Runner, departure, peers::taken_over, plan::Plan,
    report,
};
use crate::{
    fault::{Code, Fault, OnPath, Result, contained},
    fs::{self, Stamp, text::printable},
    intake::Intake,
    journal::{Ending, Fate, Moved, Run, RunInput, RunKey, Status},
    meter::Meter,
    publish::{Flush, Move, Reservation, Staging, remove_staging, witness},
    setting::Size,
};

pub(super) struct Decided {
    pub key: RunKey,
    pub plan: Plan,
    pub meter: Arc<Meter>,
    /// `None` if the rule is no longer configured.
    pub intake: Option<Arc<Intake>>,
    /// `None` in a replay.
    pub staging: Option<Staging>,
    pub reservation: Option<Reservation>,
    pub progress: Progress,
    pub _live: Option<Live>,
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

type Phase = fn(&Runner, &mut Decided, &mut Flush) -> Result<()>;

const PHASES: [Phase; 4] = [
    |runner, run, flush| {
        if run.staging.is_none() {
            runner.check_witness(run)?;
        }
        run.plan.markers.iter().try_for_each(Move::clear_the_way)?;
        runner.apply(run, |plan| &plan.outputs, flush)?;
        runner.note_superseded(run)
    },
    |runner, run, flush| runner.apply(run, |plan| &plan.reports, flush),
    |runner, run, flush| runner.apply(run, |plan| &plan.markers, flush),
    Runner::dispose,
];

impl Decided {
    pub fn new(attempt: Attempt, plan: Plan, reservation: Reservation) -> Self {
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
    pub(super) fn finish(&self, mut runs: Vec<Decided>, ended: &mut Vec<Outcome>) {
        let durable = runs.iter().any(|run| run.plan.durable);
        for phase in PHASES {
            let mut flush = Flush::default();
            for run in runs.iter_mut().filter(|run| run.is_going()) {
                let leased = run.key.check_lease();
                run.progress.fault =
                    leased.and_then(|()| contained(|| phase(self, run, &mut flush))).err();
            }
            if durable && let Err(fault) = flush.run() {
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

    fn dispose(&self, run: &mut Decided, flush: &mut Flush) -> Result<()> {
        let is_replay = run.staging.is_none();
        for input in &run.plan.inputs {
            let mut moved = Vec::new();
            let mut send = |disposal: &crate::publish::Disposal| {
                let to = disposal.apply(is_replay, &self.places, &run.meter, flush)?;
                moved.extend(to.map(|to| Moved { from: disposal.path.clone(), to }));
                Ok::<(), Fault>(())
            };
            input.volumes.iter().try_for_each(&mut send)?;
            for companion in &input.companions {
                let is_named = |intake: &Arc<Intake>| {
                    intake.is_named(&companion.path, fs::parent(&input.path))
                };
                if run.intake.as_ref().map(is_named).transpose()? != Some(true) {
                    send(companion)?;
                }
            }
            run.progress.moved.push(moved);
        }
        Ok(())
    }

    /// `stored` is whether the endings of the runs that went through are in the journal.
    fn conclude(&self, mut run: Decided, stored: &Result<()>) -> Outcome {
        let inputs = run.plan.inputs.iter().map(|input| input.path.clone()).collect();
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
            (Some(staging), true) => drop(staging),
            // What stays is found by the next sweep of its place.
            (None, true) => {
                run.plan.stagings.iter().for_each(|staging| _ = remove_staging(&staging.path))
            }
            (None, false) => {}
        }
        Outcome { inputs, result: result.unwrap_or_else(Ended::Unrecorded) }
    }
}

/// A run as it has just ended, without asking the journal.
pub(super) struct Summary(pub Run);

impl Summary {
    pub fn of(ending: &Ending<'_>, rule: &str) -> Self {
        let started = Timestamp::from_millisecond(ending.run.started).unwrap_or_default();
        let input = |(path, fate): &(&Path, Fate<'_>)| RunInput {
            path: path.to_path_buf(),
            moved: if let Fate::Left(moved) = fate { Some(moved.clone()) } else { None },
        };
        Self(Run {
            id: ending.run.id,
            label: ending.run.label.clone(),
            rule: rule.to_owned(),
            inputs: ending.inputs.iter().map(input).collect(),
            status: ending.status,
            error: ending.error.map(str::to_owned),
            started: started.to_zoned_datetime(TimeZone::system()),
            duration_ms: ending.duration_ms,
            files: ending.files,
            bytes: ending.bytes,
            left_out: ending.left_out,
            retried: false,
            agent: ending.run.agent(),
        })
    }

    pub fn logged(self) -> Run {
        let Run { rule, label: run_id, status, files, bytes, duration_ms, .. } = &self.0;
        let (input, error) =
            (report::inputs(&self.0), printable(self.0.error.as_deref().unwrap_or_default()));
        let input = &*printable(&input);
        match status {
            Status::Empty => tracing::warn!(rule, run_id, %status, input, "nothing to publish"),
            Status::Duplicate => tracing::info!(rule, run_id, %status, input, "delivered before"),
            Status::Failed | Status::Partial => {
                tracing::error!(rule, run_id, %status, input, "{error}")
            }
            Status::Incomplete | Status::Retrying => {
                tracing::warn!(rule, run_id, %status, input, "{error}")
            }
            Status::Succeeded | Status::Running => {
                let plural = if *files == 1 { "" } else { "s" };
                tracing::info!(rule, run_id, %status, input, duration_ms, "published {files} file{plural}, {}", Size(*bytes));
            }
        }
        self.0
    }
}
