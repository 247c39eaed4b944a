//! Bytes to records and back: the CSV dialect, JSON input, and one file per output format.

mod charset;
mod columns;
pub mod csv;
pub mod json;
mod record;
mod report;
mod text;
pub mod write;

pub use self::charset::Charset;
pub use columns::{Columns, Named, excerpt};
pub use record::{Field, Kind, Record, Row};
pub use report::{Cell, Format, write_table};

use crate::fault::{Blame, Fault, Result};

/// Takes the rows of a table one by one or, where it can, in batches made on other threads.
pub trait Consumer {
    type Batch: Batch;

    fn take(&mut self, row: &mut Row<'_>) -> Result<()>;

    /// An empty batch; `None` if a row cannot be handled without those before it.
    fn batch(&mut self) -> Option<Self::Batch>;

    /// Takes all rows of a batch, or gives `false` and takes none. They then come one by one.
    fn adopt(&mut self, batch: Self::Batch) -> Result<bool>;
}

/// Rows whose numbers are not known. If it fails, they go to the [`Consumer`] one by one, so that
/// every fault comes from there.
pub trait Batch: Send + 'static {
    fn take(&mut self, row: &mut Row<'_>) -> Result<()>;

    fn is_full(&self) -> bool;
}

/// Says where in an entry a fault of its content lies.
fn on_line(fault: Fault, entry: &str, line: u64) -> Fault {
    match fault.blame() {
        Blame::Input => fault.about(format_args!("{entry}, line {line}")),
        _ => fault,
    }
}
