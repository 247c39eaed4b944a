//! A run as it has just ended, without asking the journal, and its line in the log.

use std::path::Path;

use jiff::{Timestamp, tz::TimeZone};

use super::report;
use crate::{
    fs::text::printable,
    journal::{Ending, Fate, Run, RunInput, Status},
    setting::Size,
};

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
