//! Bytes to records and back: the CSV dialect, JSON input, and one file per output format.

mod charset;
mod columns;
mod record;
mod report;
pub mod write;

pub use charset::Charset;
pub use columns::{Columns, Named, excerpt};
pub use record::{Field, Kind, Record, Row};
pub use report::{Cell, Format, write_table};
