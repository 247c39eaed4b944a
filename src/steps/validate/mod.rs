//! `validate`: gives columns their types, checks each row, and sets the bad ones aside.
//!
//! A [`Validation`] checks rows on any thread, and collects what it finds in [`Findings`]. The
//! thread that follows the file in order hands the bad rows to a [`Review`], which writes the
//! rejects file and decides whether the run goes on.

mod column;
mod review;
mod settings;
mod unique;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::{column::Column, unique::Seen};
pub use self::{review::Review, settings::Settings};
use super::Context;
use crate::{
    fault::{Code, Fault, Result},
    store::Target,
    table::{Columns, Decimal, Field, Kind, Row, Type, counted, excerpt},
};

pub struct Validate {
    columns: Vec<Column>,
    other_columns: OtherColumns,
    pub rejects: Option<Target>,
    max_rejects: Option<MaxRejects>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum OtherColumns {
    #[default]
    Keep,
    Drop,
    Fail,
}

#[derive(Clone, Copy)]
enum MaxRejects {
    Count(u64),
    Percent(f64),
}

/// A `validate` step, bound to the columns of one table.
pub struct Validation {
    step: Arc<Validate>,
    /// Those of the rows that come in.
    incoming: Arc<Columns>,
    /// Where each of the step's columns is among them, if it is.
    sources: Vec<Option<usize>>,
    /// The other columns that are kept.
    others: Vec<usize>,
    /// Each control total that is a sum, by the name of its group, with the step's column for it.
    totals: Vec<(String, usize)>,
}

/// What a validation has found in a table, or in one chunk of it.
#[derive(Default)]
pub struct Findings {
    /// The rows that were checked.
    rows: u64,
    /// One for each control total.
    sums: Vec<Sum>,
    /// Those that the review has not taken yet.
    bad_rows: Vec<BadRow>,
    /// Roughly the memory that they take.
    pub bad_bytes: usize,
    /// Only where rows come in order.
    seen: Option<Seen>,
}

#[derive(Clone, Copy, Default)]
struct Sum {
    total: Decimal,
    /// The values that are no numbers, or that would take the sum past 38 digits.
    left_out: u64,
}

struct BadRow {
    line: u64,
    /// One sentence for each bad value, with its column.
    reasons: Vec<String>,
    /// As they came in.
    values: Vec<String>,
}

impl Validate {
    /// The column that a control total of this name is the sum of.
    pub fn summed_column(&self, name: &str) -> Option<usize> {
        let index = Columns::new(self.columns.iter().map(|column| &column.name)).position(name)?;
        matches!(self.columns[index].of, Some(Type::Integer | Type::Decimal)).then_some(index)
    }

    /// Changes `columns` to those of the rows that come out, and takes from `totals` the control
    /// totals that it can check.
    pub fn bind(
        self: &Arc<Self>,
        columns: &mut Arc<Columns>,
        totals: &mut Vec<String>,
    ) -> Result<Validation> {
        let incoming = Arc::clone(columns);
        let source = |column: &Column| match column
            .from
            .iter()
            .find_map(|name| incoming.position(name))
        {
            None if !column.is_optional => {
                let names = column.from.join("` or `");
                let cause = format!("there is no column `{names}`, only {}", incoming.listed());
                let remedy = "correct the file's header, or give the column in `validate` a `from` or `optional = true`";
                Err(Fault::new(Code::BadData, cause, remedy))
            }
            found => Ok(found),
        };
        let sources = self.columns.iter().map(source).collect::<Result<Vec<_>>>()?;
        let mut others: Vec<usize> =
            (0..incoming.len()).filter(|index| !sources.contains(&Some(*index))).collect();
        match (self.other_columns, others.first()) {
            (OtherColumns::Fail, Some(other)) => {
                let cause = format!("the column {} is not expected", incoming.shown(*other));
                let remedy =
                    "correct the file's header, add it to `columns`, or change `other-columns`";
                return Err(Fault::new(Code::BadData, cause, remedy));
            }
            (OtherColumns::Drop, _) => others.clear(),
            _ => {}
        }
        let own = self.columns.iter().map(|column| (&column.name, column.column_type()));
        let kept = others.iter().map(|index| (&incoming.names()[*index], incoming.types()[*index]));
        *columns = Arc::new(Columns::typed(own.chain(kept)));
        let mut summed = Vec::new();
        totals.retain(|name| {
            self.summed_column(name).map(|index| summed.push((name.clone(), index))).is_none()
        });
        Ok(Validation { step: Arc::clone(self), incoming, sources, others, totals: summed })
    }
}

impl Validation {
    /// Whether a row can be judged only after all those before it.
    pub fn needs_order(&self) -> bool {
        self.step.columns.iter().any(|column| column.is_unique)
    }

    pub fn has_totals(&self) -> bool {
        !self.totals.is_empty()
    }

    /// For one chunk.
    pub fn findings(&self) -> Findings {
        Findings { sums: vec![Sum::default(); self.totals.len()], ..Findings::default() }
    }

    /// For the whole table.
    pub fn findings_in_order(&self, run: &dyn Context) -> Result<Findings> {
        let seen = self.needs_order().then(|| Seen::new(run.spool()?)).transpose()?;
        Ok(Findings { seen, ..self.findings() })
    }

    /// Gives the row the columns and types that come out, and tells whether it is good. A row that
    /// an earlier step has taken out is not judged: it comes only for the control totals.
    #[inline]
    pub fn apply(
        &self,
        row: &mut Row<'_>,
        is_judged: bool,
        findings: &mut Findings,
    ) -> Result<bool> {
        let width = row.record.fields.len();
        let field_at = |row: &Row<'_>, index: usize| {
            if index < width { row.record.fields[index] } else { Field::NULL }
        };
        for ((_, index), sum) in self.totals.iter().zip(&mut findings.sums) {
            let field = self.sources[*index].map_or(Field::NULL, |source| field_at(row, source));
            sum.add(self.step.columns[*index].summand(row.value(&field), field.kind));
        }
        let mut bad = Vec::new();
        for (index, (column, source)) in self.step.columns.iter().zip(&self.sources).enumerate() {
            let checked = match source.map(|source| field_at(row, source)) {
                None => column.null(row),
                Some(field) => column.check(field, row).unwrap_or_else(|reason| {
                    bad.push((index, reason));
                    field
                }),
            };
            row.record.fields.push(checked);
        }
        if is_judged {
            findings.rows += 1;
            if let Some(seen) = &findings.seen {
                self.check_unique(seen, row, width, &mut bad)?;
            }
            if !bad.is_empty() {
                findings.add_bad_row(self.bad_row(row, &mut bad));
            }
        }
        for other in &self.others {
            row.record.fields.push(field_at(row, *other));
        }
        row.record.fields.drain(..width);
        Ok(bad.is_empty())
    }

    /// The checked fields begin at `first`. Only a good row takes its values away from later rows.
    fn check_unique(
        &self,
        seen: &Seen,
        row: &Row<'_>,
        first: usize,
        bad: &mut Vec<(usize, String)>,
    ) -> Result<()> {
        let fields = self.step.columns.iter().zip(&row.record.fields[first..]).enumerate();
        let unique =
            fields.filter(|(_, (column, field))| column.is_unique && field.kind != Kind::Null);
        let values = unique.map(|(index, (_, field))| {
            (index, row.value(field), unique::key(row.value(field), field.typed()))
        });
        for (index, text, key) in values.clone() {
            if let Some(line) = seen.line_of(index, &key)? {
                bad.push((
                    index,
                    format!("`{}` is not `unique`, as line {line} has it too", excerpt(text)),
                ));
            }
        }
        values
            .filter(|_| bad.is_empty())
            .try_for_each(|(index, _, key)| seen.add(index, &key, row.line))
    }

    #[cold]
    fn bad_row(&self, row: &Row<'_>, bad: &mut [(usize, String)]) -> BadRow {
        bad.sort_by_key(|(index, _)| *index);
        let reason = |(index, reason): &(usize, String)| {
            format!("column `{}`: {reason}", self.step.columns[*index].name)
        };
        let values = (0..self.incoming.len()).map(|column| row.get(column).to_owned()).collect();
        BadRow { line: row.line, reasons: bad.iter().map(reason).collect(), values }
    }

    /// Checks what the trailer states for the group `name`, if that is the sum of a column here.
    pub fn check_total(&self, findings: &Findings, name: &str, stated: &str) -> Result<()> {
        let mut totals = self.totals.iter().zip(&findings.sums);
        let Some(((_, index), sum)) = totals.find(|((group, _), _)| group == name) else {
            return Ok(());
        };
        // The group was found in the raw line, which may have quotes and empty cells around it.
        let stated =
            stated.trim_matches(|char: char| char.is_whitespace() || "\";,|".contains(char));
        let column = &self.step.columns[*index];
        let cause = match column.summand(stated, Kind::Source) {
            Some(total) if total.compare(sum.total).is_eq() => return Ok(()),
            Some(total) if sum.left_out > 0 => format!(
                "the trailer gives {total} as the sum of `{}`, but the rows add up to {}, without {} that cannot be added",
                column.name,
                sum.total,
                counted(sum.left_out, "value")
            ),
            Some(total) => format!(
                "the trailer gives {total} as the sum of `{}`, but the rows add up to {}",
                column.name, sum.total
            ),
            None => {
                let cause = format!(
                    "the trailer's `{}` for the sum of `{}` is not a number",
                    excerpt(stated),
                    column.name
                );
                return Err(Fault::new(
                    Code::BadData,
                    cause,
                    "correct `ends-at` or `decimal-mark`",
                ));
            }
        };
        Err(Fault::new(Code::BadData, cause, "ask the sender for a new copy"))
    }
}

impl Findings {
    fn add_bad_row(&mut self, row: BadRow) {
        let texts = row.reasons.iter().chain(&row.values);
        self.bad_bytes +=
            size_of::<BadRow>() + texts.map(|text| size_of::<String>() + text.len()).sum::<usize>();
        self.bad_rows.push(row);
    }

    /// Adds those of the next chunk, which begins on `line`.
    pub fn add(&mut self, later: Self, line: u64) {
        self.rows += later.rows;
        for (sum, more) in self.sums.iter_mut().zip(later.sums) {
            sum.add(Some(more.total));
            sum.left_out += more.left_out;
        }
        self.bad_rows
            .extend(later.bad_rows.into_iter().map(|row| BadRow { line: row.line + line, ..row }));
    }
}

impl Sum {
    fn add(&mut self, summand: Option<Decimal>) {
        match summand.and_then(|summand| self.total.checked_add(summand)) {
            Some(total) => self.total = total,
            None => self.left_out += 1,
        }
    }
}
