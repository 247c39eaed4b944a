//! What becomes of the bad rows of a table: the rejects file, or the fault that names them.

use std::{io::Write, sync::Arc};

use super::{BadRow, Findings, MaxRejects, Validation};
use crate::{
    entry::{Body, Entry, Head, Spool},
    fault::{Code, Fault, Result},
    steps::Context,
    table::{
        Columns, Kind, Record, Row, counted,
        write::{CsvStyle, Encoder, Formulas, Style},
    },
};

/// A fault names this many bad values.
const NAMED: usize = 10;
const WRITE_SIZE: usize = 64 << 10;

/// Takes the bad rows that one `validate` step finds in a table, in their order.
pub struct Review<'a> {
    validation: &'a Validation,
    pub rejected: u64,
    bad_values: u64,
    /// The first bad values, each with its line.
    named: Vec<String>,
    file: Option<RejectsFile>,
}

struct RejectsFile {
    encoder: Encoder,
    buffer: Vec<u8>,
    spool: Spool,
}

impl<'a> Review<'a> {
    pub fn new(validation: &'a Validation) -> Self {
        Self { validation, rejected: 0, bad_values: 0, named: Vec::new(), file: None }
    }

    /// Whether the table will fail whatever follows. It is still read to its end, for the count.
    pub fn has_failed(&self) -> bool {
        let step = &self.validation.step;
        match (&step.rejects, step.max_rejects) {
            (None, _) => self.rejected > 0,
            (_, Some(MaxRejects::Count(most))) => self.rejected > most,
            _ => false,
        }
    }

    /// Takes the bad rows out of the findings.
    pub fn take(&mut self, findings: &mut Findings, run: &dyn Context) -> Result<()> {
        for row in findings.bad_rows.drain(..) {
            self.rejected += 1;
            self.bad_values += row.reasons.len() as u64;
            let reasons = row.reasons.iter().take(NAMED - self.named.len());
            self.named.extend(reasons.map(|reason| format!("line {}, {reason}", row.line)));
            if !self.has_failed() {
                let file = match &mut self.file {
                    Some(file) => file,
                    none => none.insert(RejectsFile::new(&self.validation.incoming, run)?),
                };
                file.write(&row)?;
            }
        }
        Ok(())
    }

    /// Fails if the table has too many bad rows.
    pub fn judge(&self, findings: &Findings) -> Result<()> {
        let step = &self.validation.step;
        let is_past_share = |percent| self.rejected as f64 * 100.0 > percent * findings.rows as f64;
        let remedy = if self.rejected == 0 {
            return Ok(());
        } else if step.rejects.is_none() {
            "correct the file, or set `rejects` to go on without the bad rows"
        } else if self.rejected == findings.rows {
            "every row is bad, so check that the file fits the keys of `validate`"
        } else if self.has_failed()
            || matches!(step.max_rejects, Some(MaxRejects::Percent(percent)) if is_past_share(percent))
        {
            "that is more than `max-rejects` allows, so correct the file"
        } else {
            return Ok(());
        };
        let (values, rows) = (counted(self.bad_values, "bad value"), counted(findings.rows, "row"));
        let first =
            if self.bad_values > NAMED as u64 { ", of which the first ten are" } else { "" };
        let cause =
            format!("{values} in {} of {rows}{first}: {}", self.rejected, self.named.join("; "));
        Err(Fault::new(Code::BadData, cause, remedy))
    }

    /// Adds the rejects file to the run, if there are bad rows. `source` is the table's entry.
    pub fn deliver(self, source: &Head, run: &dyn Context) -> Result<()> {
        let (Some(RejectsFile { buffer, mut spool, .. }), Some(target)) =
            (self.file, &self.validation.step.rejects)
        else {
            return Ok(());
        };
        spool.write_all(&buffer)?;
        // It has the entry's path, for the variables in `rejects`, and is listed after its outputs.
        let head = Head {
            size: Some(spool.len()),
            note: Some(format!("the rejects file, with {}", counted(self.rejected, "row"))),
            ..source.child(u32::MAX, source.path.clone())
        };
        run.deliver_rejects(target, Entry { head, body: Body::Spool(spool) }, self.rejected)
    }
}

impl RejectsFile {
    fn new(incoming: &Columns, run: &dyn Context) -> Result<Self> {
        let names =
            ["line", "error"].into_iter().chain(incoming.names().iter().map(String::as_str));
        let style = CsvStyle { formulas: Formulas::EscapeRunnable, ..CsvStyle::new(",") };
        let encoder = Style::Csv(style).encoder(Arc::new(Columns::new(names)))?;
        Ok(Self { buffer: encoder.opening.clone(), encoder, spool: run.spool()? })
    }

    fn write(&mut self, row: &BadRow) -> Result<()> {
        let mut record = Record::default();
        let own = [row.line.to_string(), row.reasons.join("; ")];
        record.fields =
            own.iter().chain(&row.values).map(|value| record.own(value, Kind::Owned)).collect();
        self.encoder.append(&Row::new("", &mut record, 0, row.line), 0, &mut self.buffer)?;
        if self.buffer.len() >= WRITE_SIZE {
            self.spool.write_all(&self.buffer)?;
            self.buffer.clear();
        }
        Ok(())
    }
}
