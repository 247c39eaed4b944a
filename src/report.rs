//! How a run and its result table read, in files, on the terminal and as JSON.

use jiff::{Timestamp, ZonedDateTime};
use serde_json::{Value, json};

use crate::{
    journal::{Row, Run},
    pattern::RelPath,
    table::{Cell, counted},
};

/// The `tracing` target of the line that is logged for each run.
pub const RUN_LOG: &str = "dropwright::each_run";

pub const COLUMNS: [&str; 12] = [
    "target_data_uri",
    "entry_path",
    "entry_media_type",
    "entry_size",
    "entry_update_time",
    "action",
    "detail",
    "source_entry",
    "sha256",
    "input_path",
    "rule",
    "run_id",
];

/// The `target_data_uri` column.
pub fn target(row: &Row) -> String {
    let path = row.target.as_ref().filter(|_| row.action.writes() || row.action.loads());
    path.map_or_else(String::new, |path| {
        row.uri.clone().unwrap_or_else(|| path.to_string_lossy().into())
    })
}

pub fn media_type(row: &Row) -> &'static str {
    RelPath::found(row.entry_path.as_ref()).media_type()
}

/// One cell for each of [`COLUMNS`].
pub fn cells(row: &Row, rule: &str, run_id: &str) -> Vec<Cell> {
    let text = |text: &str| Cell::Text(text.to_owned());
    let mtime = row.mtime.and_then(|seconds| Timestamp::from_second(seconds).ok());
    vec![
        Cell::Text(target(row)),
        text(&row.entry_path),
        text(media_type(row)),
        row.size.map_or(Cell::Empty, Cell::Number),
        Cell::Text(mtime.map(|time| time.to_string()).unwrap_or_default()),
        text(row.action.name()),
        text(row.detail.as_deref().unwrap_or_default()),
        text(row.source_entry.as_deref().unwrap_or(&row.entry_path)),
        text(row.sha256.as_deref().unwrap_or_default()),
        text(&row.input_path),
        text(rule),
        text(run_id),
    ]
}

pub fn row_json(row: &Row, run: &Run) -> Value {
    let value = |cell: Cell| match cell {
        Cell::Text(text) => Value::from(text),
        Cell::Number(number) => Value::from(number),
        Cell::Empty => Value::Null,
    };
    let values = cells(row, &run.rule, &run.label).into_iter().map(value);
    Value::Object(COLUMNS.into_iter().map(str::to_owned).zip(values).collect())
}

pub fn run_json(run: &Run) -> Value {
    let mut json = json!({
        "run_id": run.label,
        "rule": run.rule,
        "inputs": run.inputs.iter().map(|input| input.path.to_string_lossy()).collect::<Vec<_>>(),
        "status": run.status,
        "error": run.error,
        "started": rfc3339(&run.started),
        "duration_ms": run.duration_ms,
        "files": run.files,
        "bytes": run.bytes,
        "rejected_rows": run.rejected_rows,
    });
    if let Some(agent) = &run.agent {
        json["agent"] = agent.as_str().into();
    }
    json
}

/// The warning about a run that has a rejects file.
pub fn rejected(run: &Run) -> String {
    format!("rejected {}", counted(run.rejected_rows, "row"))
}

pub fn rfc3339(time: &ZonedDateTime) -> String {
    time.strftime("%Y-%m-%dT%H:%M:%S%.3f%:z").to_string()
}

/// The run's input, or its first and how many more.
pub fn inputs(run: &Run) -> String {
    let first = run.inputs.first().map(|input| input.path.to_string_lossy()).unwrap_or_default();
    match run.inputs.len() {
        0 | 1 => first.into_owned(),
        count => format!("{first} and {} more", count - 1),
    }
}
