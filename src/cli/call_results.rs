//! `--results FILE`: one result table for all runs of a call.

use std::{
    io::{BufWriter, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
    sync::mpsc::{self, SyncSender},
    thread::{self, JoinHandle},
};

use super::Failure;
use crate::{
    commit::Finished,
    fault::{Fault, OnPath, Result},
    fs::{self, HIDDEN},
    journal::Journal,
    report,
    table::{self, Cell, Format},
};

const PAGE: u64 = 10_000;

/// Rows of the table, the fault that kept them from being read, or `None` at its end.
type Page = Option<Result<Vec<Vec<Cell>>>>;

/// The table while it is written, under a hidden name. It gets its own name when it is whole.
pub struct CallResults {
    pages: Pages,
    writer: JoinHandle<Result<()>>,
}

/// Takes the rows of each run as it ends.
#[derive(Clone)]
pub struct Pages(SyncSender<Page>);

impl CallResults {
    /// Fails before any run is made if the file cannot be written.
    pub fn begin(path: &Path) -> Result<Self, Failure> {
        let extension = path.extension().unwrap_or_default().to_string_lossy();
        let format = Format::from_extension(&extension).ok_or_else(|| {
            let formats = ".csv, .tsv, .json, .jsonl, .xml or .xlsx";
            Failure::Usage(format!("the file of `--results` must end in {formats}"))
        })?;
        let path = std::path::absolute(path).on("write", path)?;
        let mut builder = tempfile::Builder::new();
        builder.prefix(HIDDEN).permissions(PermissionsExt::from_mode(0o666));
        let file = builder.tempfile_in(fs::parent(&path)).on("write", &path)?;
        let (sender, pages) = mpsc::sync_channel::<Page>(2);
        let write = move || {
            let (mut out, mut fault) = (BufWriter::new(file.as_file()), None);
            let pages = pages.into_iter().map_while(|page| page?.map_err(|f| fault = Some(f)).ok());
            table::write_table(format, &report::COLUMNS, &mut pages.flatten(), &mut out)?;
            fault.map_or(Ok(()), Err)?;
            out.flush().and_then(|()| file.as_file().sync_all()).on("write", &path)?;
            drop(out);
            file.persist(&path).map(drop).on("write", &path)
        };
        let writer = thread::Builder::new().spawn(write).map_err(Fault::no_thread)?;
        Ok(Self { pages: Pages(sender), writer })
    }

    pub fn pages(&self) -> Pages {
        self.pages.clone()
    }

    pub fn finish(self) -> Result<()> {
        self.pages.send(None);
        self.writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl Pages {
    pub fn add(&self, journal: &Journal, finished: &Finished) {
        let run = &finished.run;
        let cells =
            |rows: &[_]| rows.iter().map(|row| report::cells(row, &run.rule, &run.label)).collect();
        if let Some(rows) = &finished.rows {
            return self.send(Some(Ok(cells(rows))));
        }
        for from in (0..).step_by(PAGE as usize) {
            let rows = journal.rows(run.id, from, PAGE);
            let is_full = rows.as_ref().is_ok_and(|rows| rows.len() as u64 == PAGE);
            self.send(Some(rows.map(|rows| cells(&rows))));
            if !is_full {
                return;
            }
        }
    }

    fn send(&self, page: Page) {
        // If the writer has failed, `finish` gives its fault.
        let _ = self.0.send(page);
    }
}
