//! Bytes to records and back: a reader for each format, the types of values, and the writers.

mod columns;
pub mod csv;
mod decimal;
pub mod fixed;
mod footer;
mod header;
pub mod json;
mod layout;
mod lines;
mod outline;
mod propose;
mod record;
mod report;
mod spelling;
mod text;
mod titles;
mod trailer;
mod value;
pub mod workbook;
pub mod write;
pub mod xml;

pub use crate::charset::Charset;
pub use columns::{Columns, EntryValues, Named, counted, excerpt};
pub use decimal::Decimal;
pub use layout::Layout;
pub use lines::LineEnd;
pub use propose::propose_columns;
pub use record::{Field, Kind, Record, Row};
pub use report::{Cell, Format, write_table};
pub use spelling::{DateOrder, DecimalMark, Read, Spelling};
pub use value::{ColumnType, Type, Value};

use crate::fault::{Blame, Fault, Result};

/// What a decoder has to say about a table once it has handed over the last row.
#[derive(Debug, Default)]
pub struct Summary {
    /// Rows that had fewer values than the header.
    pub short: u64,
    /// Lines within the table that were no records, such as comments.
    pub skipped: u64,
    /// Anything else for the `detail` column of the result table.
    pub notes: Vec<String>,
    /// Each named group of `ends-at`, with the text that it found in the trailer. The decoder
    /// need not check them, not even `rows`.
    pub control_totals: Vec<(String, String)>,
}

/// Takes the rows of a table one by one or, where it can, in batches made on other threads.
pub trait Consumer {
    type Batch: Batch;

    fn take(&mut self, row: &mut Row<'_>) -> Result<()>;

    /// An empty batch; `None` if a row cannot be handled without those before it.
    fn batch(&mut self) -> Option<Self::Batch>;

    /// Takes all rows of a batch, or gives `false` and takes none. They then come one by one.
    /// `line` is the line on which the batch's chunk begins.
    fn adopt(&mut self, batch: Self::Batch, line: u64) -> Result<bool>;
}

/// The rows of one chunk of a file. Their numbers are not known, and their lines are counted from
/// 0 at the start of the chunk. If a batch fails, its rows go to the [`Consumer`] one by one, so
/// that every fault comes from there.
pub trait Batch: Send + 'static {
    fn take(&mut self, row: &mut Row<'_>) -> Result<()>;

    fn is_full(&self) -> bool;
}

/// Says where in an entry a fault of its content lies.
fn on_line(fault: Fault, entry: &str, line: u64) -> Fault {
    match fault.blame() {
        Blame::Input | Blame::Incomplete => fault.about(format_args!("{entry}, line {line}")),
        _ => fault,
    }
}
