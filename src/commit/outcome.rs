//! What the agent and the log are told of a run that has ended.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use jiff::{Timestamp, tz::TimeZone};

use crate::{
    fault::{Fault, contained},
    fs::text::printable,
    journal::{Ending, Fate, Row, Run, RunInput, Status},
    report,
    services::Services,
    setting::Size,
};

/// Is told what became of inputs. It is called on the thread that ended their run.
pub type Report = Arc<dyn Fn(Vec<Outcome>) + Send + Sync>;

/// What became of some inputs.
pub struct Outcome {
    pub inputs: Vec<PathBuf>,
    pub result: Ended,
}

pub enum Ended {
    Run(Box<Finished>),
    /// Nothing was done: they changed, another run holds them, or the agent is stopping.
    NoRun,
    /// The journal is out of reach, so not even the fault could be recorded.
    Unrecorded(Fault),
}

pub struct Finished {
    pub run: Run,
    /// The table of a dry run, which the journal does not have.
    pub rows: Option<Vec<Row>>,
    /// It put files where a rule looks for inputs.
    pub feeds: bool,
}

/// Runs `work`, which gives the inputs that it has handed on to someone else. All the others of
/// `inputs` are then reported, even if `work` has left them out or has panicked.
pub fn account_for(
    mut inputs: HashSet<PathBuf>,
    report: &Report,
    work: impl FnOnce(&mut Vec<Outcome>) -> Vec<PathBuf>,
) {
    let mut ended = Vec::new();
    let handed_on = contained(|| Ok(work(&mut ended)));
    for path in handed_on.iter().flatten().chain(ended.iter().flat_map(|outcome| &outcome.inputs)) {
        inputs.remove(path);
    }
    if !inputs.is_empty() {
        let result = handed_on.map_or_else(Ended::Unrecorded, |_| Ended::NoRun);
        ended.push(Outcome { inputs: inputs.into_iter().collect(), result });
    }
    if !ended.is_empty() {
        report(ended);
    }
}

/// The run as the history will show it, without asking the journal.
pub fn summary(ending: &Ending<'_>, rule: &str) -> Run {
    let started = Timestamp::from_millisecond(ending.run.started).unwrap_or_default();
    let input = |(path, fate): &(&Path, Fate<'_>)| RunInput {
        path: path.to_path_buf(),
        moved: if let Fate::Left(moved) = fate { Some(moved.clone()) } else { None },
    };
    Run {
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
        rejected_rows: ending.rejected_rows,
        retried: false,
        agent: ending.run.agent(),
    }
}

/// Logs the run. A dry run has published nothing and is in no journal, so it carries its rows instead.
pub fn finished(services: &Services, run: Run, rows: Vec<Row>, feeds: bool) -> Ended {
    let rows = services.journal.is_read_only().then_some(rows);
    if rows.is_none() {
        log(&run);
    }
    Ended::Run(Box::new(Finished { run, rows, feeds }))
}

fn log(run: &Run) {
    let Run { rule, label: run_id, status, files, bytes, duration_ms, .. } = run;
    let (input, error) = (report::inputs(run), printable(run.error.as_deref().unwrap_or_default()));
    let input = &*printable(&input);
    match status {
        Status::Empty => {
            tracing::warn!(target: report::RUN_LOG, rule, run_id, %status, input, "nothing to publish")
        }
        Status::Duplicate => {
            tracing::info!(target: report::RUN_LOG, rule, run_id, %status, input, "delivered before")
        }
        Status::Failed | Status::Partial => {
            tracing::error!(target: report::RUN_LOG, rule, run_id, %status, input, "{error}")
        }
        Status::Incomplete | Status::Retrying => {
            tracing::warn!(target: report::RUN_LOG, rule, run_id, %status, input, "{error}")
        }
        Status::Succeeded if run.rejected_rows > 0 => {
            tracing::warn!(target: report::RUN_LOG, rule, run_id, %status, input, duration_ms, "published, but {}", report::rejected(run));
        }
        Status::Succeeded | Status::Running => {
            let plural = if *files == 1 { "" } else { "s" };
            tracing::info!(target: report::RUN_LOG, rule, run_id, %status, input, duration_ms, "published {files} file{plural}, {}", Size(*bytes));
        }
    }
}
