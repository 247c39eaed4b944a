//! Standard output: tables for people, lines of JSON for programs.

use std::{
    borrow::Cow,
    io::{self, IsTerminal},
    path::Path,
    sync::OnceLock,
};

use super::{args::Command, layout, progress};
use crate::{
    commit::Finished,
    fault::Result,
    journal::{Action, Journal, Row, Run},
    report,
    setting::Size,
    stdio,
};

/// A run's table is cut to this many rows on a terminal.
const SHORT: usize = 20;

static FAILURE: OnceLock<String> = OnceLock::new();

/// Output that cannot be written stops no run. A reader that has gone away, as `head` does, is no failure.
pub fn print(text: &str) {
    let written = progress::suspend(|| stdio::OUT.write(text.as_bytes()));
    if let Some(error) = written.err().filter(|error| error.kind() != io::ErrorKind::BrokenPipe) {
        FAILURE.get_or_init(|| format!("cannot write to standard output: {error}"));
    }
}

/// Why some output was lost.
pub fn failure() -> Option<&'static str> {
    FAILURE.get().map(String::as_str)
}

pub fn is_terminal() -> bool {
    io::stdout().is_terminal()
}

/// How runs are shown as they end.
#[derive(Clone, Copy)]
pub enum Shape {
    Nothing,
    /// `is_kept`: `show` can print the table again later.
    Table {
        is_kept: bool,
    },
    Json,
}

impl Shape {
    pub fn of(args: &super::Args) -> Self {
        let is_kept = !args.dry_run && !matches!(args.command, Some(Command::Unpack(_)));
        match (args.json, args.quiet) {
            (true, _) => Self::Json,
            (false, true) => Self::Nothing,
            (false, false) => Self::Table { is_kept },
        }
    }

    /// Whether each run's table goes to the screen that the log goes to, and says all that the
    /// run's log line would.
    pub fn repeats_log(self) -> bool {
        matches!(self, Self::Table { .. }) && is_terminal() && io::stderr().is_terminal()
    }

    pub fn show(self, journal: &Journal, finished: &Finished) {
        match self {
            Self::Nothing => {}
            Self::Json => print(&format!("{}\n", report::run_json(&finished.run))),
            Self::Table { is_kept } => match short_table(journal, finished, is_kept) {
                Ok(text) => print(&text),
                Err(fault) => tracing::warn!("{fault}"),
            },
        }
    }
}

fn short_table(journal: &Journal, finished: &Finished, is_kept: bool) -> Result<String> {
    let run = &finished.run;
    let most = if is_terminal() { SHORT } else { isize::MAX as usize - 1 };
    let rows: Cow<'_, [Row]> = match &finished.rows {
        Some(rows) => rows.into(),
        None => journal.rows(run.id, 0, most as u64 + 1)?.into(),
    };
    let more = match (rows.len() > most, is_kept) {
        (false, _) => String::new(),
        (true, true) => format!("… and more: dropwright show {}\n", run.label),
        (true, false) => "… and more: add `| less` to see all\n".to_owned(),
    };
    Ok(format!("{}{more}\n", result_table(run, &rows[..rows.len().min(most)])))
}

pub fn result_table(run: &Run, rows: &[Row]) -> String {
    let mut title =
        format!("run {} ({}): {}, {}", run.label, run.rule, near(&report::inputs(run)), run.status);
    if let Some(agent) = &run.agent {
        title += &format!(" on {agent}");
    }
    if run.files > 0 {
        title += &format!(
            ", {} file{}, {}",
            run.files,
            if run.files == 1 { "" } else { "s" },
            Size(run.bytes)
        );
    }
    if run.rejected_rows > 0 {
        title += &format!(", {}", report::rejected(run));
    }
    if run.left_out > 0 {
        title += &format!(", {} left out by selectors", run.left_out);
    }
    let has_details = rows.iter().any(|row| row.detail.is_some());
    let head =
        ["target_data_uri", "entry_path", "entry_media_type", "entry_size", "action", "detail"];
    let cells = |row: &Row| {
        let size = row.size.map(|size| size.to_string()).unwrap_or_default();
        let target = near(&report::target(row));
        let detail = row.detail.clone().unwrap_or_default();
        vec![
            target,
            row.entry_path.clone(),
            report::media_type(row).into(),
            size,
            row.action.name().into(),
            detail,
        ]
    };
    let body = match rows.is_empty() {
        true => String::new(),
        false => {
            table(&head[..head.len() - usize::from(!has_details)], rows.iter().map(cells).collect())
        }
    };
    let paragraph = |text: &str| layout::paragraph(text, "", layout::terminal_width());
    // The error is that of a row, with the input's name in front, unless that row is not shown.
    let has_row = |error: &&str| {
        let failed = rows.iter().filter(|row| row.action == Action::Failed);
        failed.filter_map(|row| row.detail.as_deref()).any(|detail| error.ends_with(detail))
    };
    let error = run.error.as_deref().filter(|error| !has_row(error)).map(paragraph);
    format!("{}{}{body}", paragraph(&title), error.unwrap_or_default())
}

/// On a terminal, a path below the working folder is shown from there.
pub fn near(path: &str) -> String {
    static HERE: std::sync::LazyLock<Option<std::path::PathBuf>> = std::sync::LazyLock::new(|| {
        std::env::current_dir().ok().filter(|here| is_terminal() && here.parent().is_some())
    });
    let below = HERE.as_ref().and_then(|here| Path::new(path).strip_prefix(here).ok());
    below.map_or_else(|| path.to_owned(), |below| below.display().to_string())
}

/// Columns padded with spaces. Cells beyond the head are dropped.
pub fn table(head: &[&str], rows: Vec<Vec<String>>) -> String {
    layout::report(head, rows, layout::terminal_width())
}
