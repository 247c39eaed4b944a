//! The steps between a decoder and the step that takes its records, and the count of their rows.

use std::sync::Arc;

use super::{
    Context, TableSample,
    map::{Map, Mapping},
    validate::{Findings, Review, Validate, Validation},
};
use crate::{
    fault::{Code, Fault, Result},
    table::{Columns, EntryValues, Row, Summary, counted, excerpt},
};

/// The group of `ends-at` that counts the rows. Any other is a sum.
pub const ROW_COUNT: &str = "rows";

/// A compiled step from records to records.
pub enum Transform {
    Map(Map),
    Validate(Arc<Validate>),
}

/// The transforms of a rule, bound to the columns of one table. It never changes, so the threads
/// that work on the table's chunks share it. What they count, they keep in a [`Tally`] each.
pub struct Chain {
    links: Vec<Link>,
    validations: Vec<Validation>,
    /// A control total covers all rows, so even those that are taken out pass this many links.
    summing_links: usize,
    /// Those of the rows that come out.
    pub columns: Arc<Columns>,
    pub values: EntryValues,
}

enum Link {
    Map(Mapping),
    /// By its index among the validations.
    Validate(usize),
}

/// What became of the rows of a table, or of one chunk of it.
pub struct Tally {
    read: u64,
    dropped: u64,
    /// One for each validation.
    findings: Vec<Findings>,
}

/// Follows a whole table through its chain, in order.
pub struct Account<'a> {
    chain: &'a Chain,
    run: &'a dyn Context,
    tally: Tally,
    /// One for each validation.
    reviews: Vec<Review<'a>>,
}

impl Chain {
    /// `sums` names the control totals that are sums of columns.
    pub fn new(
        transforms: &[Transform],
        columns: Columns,
        mut sums: Vec<String>,
        values: EntryValues,
    ) -> Result<Self> {
        let mut columns = Arc::new(columns);
        let (mut links, mut validations, mut summing_links) = (Vec::new(), Vec::new(), 0);
        for transform in transforms {
            match transform {
                Transform::Map(map) => links.push(Link::Map(map.bind(&mut columns, &values)?)),
                Transform::Validate(validate) => {
                    let validation = validate.bind(&mut columns, &mut sums)?;
                    links.push(Link::Validate(validations.len()));
                    summing_links =
                        if validation.has_totals() { links.len() } else { summing_links };
                    validations.push(validation);
                }
            }
        }
        Ok(Self { links, validations, summing_links, columns, values })
    }

    /// Whether a row can be handled only after all those before it.
    pub fn needs_order(&self) -> bool {
        self.validations.iter().any(Validation::needs_order)
            || self
                .links
                .iter()
                .any(|link| matches!(link, Link::Map(mapping) if mapping.uses_row_number()))
    }

    /// An empty sample of the rows that come out.
    pub fn sample(&self) -> TableSample {
        let head = &self.values.head;
        let sheet = head.sheet.as_ref().map(|sheet| format!(", sheet `{sheet}`"));
        let (name, columns) =
            (format!("{}{}", head.path, sheet.unwrap_or_default()), Arc::clone(&self.columns));
        TableSample { name, columns, rows: Vec::new(), is_validated: !self.validations.is_empty() }
    }

    /// For one chunk.
    pub fn tally(&self) -> Tally {
        Tally {
            read: 0,
            dropped: 0,
            findings: self.validations.iter().map(Validation::findings).collect(),
        }
    }

    /// Gives `false` for a row that goes no further.
    #[inline]
    pub fn apply(&self, row: &mut Row<'_>, tally: &mut Tally) -> Result<bool> {
        tally.read += 1;
        let mut is_in = true;
        for (passed, link) in self.links.iter().enumerate() {
            if is_in && matches!(link, Link::Map(mapping) if !mapping.keeps(row)) {
                tally.dropped += 1;
                is_in = false;
            }
            match link {
                _ if !is_in && passed >= self.summing_links => break,
                Link::Map(mapping) => mapping.change(row, &self.values)?,
                Link::Validate(index) => {
                    is_in &=
                        self.validations[*index].apply(row, is_in, &mut tally.findings[*index])?;
                }
            }
        }
        Ok(is_in)
    }
}

impl Tally {
    /// Whether its bad rows take so much memory that its batch should end.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.findings.iter().any(|findings| findings.bad_bytes > 1 << 20)
    }
}

impl<'a> Account<'a> {
    pub fn new(chain: &'a Chain, run: &'a dyn Context) -> Result<Self> {
        let findings = chain.validations.iter().map(|validation| validation.findings_in_order(run));
        let tally = Tally { findings: findings.collect::<Result<_>>()?, ..chain.tally() };
        Ok(Self { chain, run, tally, reviews: chain.validations.iter().map(Review::new).collect() })
    }

    /// Whether the table will fail, so that no more rows need to go on.
    pub fn has_failed(&self) -> bool {
        self.reviews.iter().any(Review::has_failed)
    }

    /// Gives `false` for a row that goes no further.
    #[inline]
    pub fn apply(&mut self, row: &mut Row<'_>) -> Result<bool> {
        match self.chain.apply(row, &mut self.tally)? {
            true => Ok(!self.has_failed()),
            false => self.review().map(|()| false),
        }
    }

    /// Adds the tally of the next chunk, which begins on `line`.
    pub fn add(&mut self, later: Tally, line: u64) -> Result<()> {
        self.tally.read += later.read;
        self.tally.dropped += later.dropped;
        for (findings, more) in self.tally.findings.iter_mut().zip(later.findings) {
            findings.add(more, line);
        }
        self.review()
    }

    fn review(&mut self) -> Result<()> {
        let mut pairs = self.reviews.iter_mut().zip(&mut self.tally.findings);
        pairs.try_for_each(|(review, findings)| review.take(findings, self.run))
    }

    /// Ends a table whose rows have all been read, and gives the notes for the result table.
    pub fn finish(self, summary: Summary) -> Result<Vec<String>> {
        let Tally { read, findings, .. } = &self.tally;
        self.reviews
            .iter()
            .zip(findings)
            .try_for_each(|(review, findings)| review.judge(findings))?;
        for (name, stated) in &summary.control_totals {
            if name == ROW_COUNT && stated.trim().parse() != Ok(*read) {
                let (stated, read) = (excerpt(stated), counted(*read, "row"));
                let cause = format!("the trailer counts `{stated}` rows, but the table has {read}");
                let remedy = "ask the sender for a new copy, or correct `ends-at`";
                return Err(Fault::new(Code::BadData, cause, remedy));
            }
            for (validation, findings) in self.chain.validations.iter().zip(findings) {
                validation.check_total(findings, name, stated)?;
            }
        }
        let counts = self.describe(&summary);
        for review in self.reviews {
            review.deliver(&self.chain.values.head, self.run)?;
        }
        Ok(summary.notes.into_iter().chain([counts]).collect())
    }

    fn describe(&self, summary: &Summary) -> String {
        let Tally { read, dropped, .. } = self.tally;
        let rejected: u64 = self.reviews.iter().map(|review| review.rejected).sum();
        let if_any = |count: u64, what: &str| (count > 0).then(|| format!("{count} {what}"));
        let parts = [
            Some(format!("{} read", counted(read, "row"))),
            if_any(dropped, "dropped"),
            if_any(rejected, "rejected"),
            Some(format!("{} written", read - dropped - rejected)),
            if_any(summary.short, "shorter than the header"),
            (summary.skipped > 0).then(|| counted(summary.skipped, "other line") + " skipped"),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}
