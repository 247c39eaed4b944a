//! Records to bytes. A file is an opening, rows that need not know their place, and a closing,
//! so rows can be made on any thread and appended to a file that was closed in between.
//! Parquet and xlsx are not like that, so their rows are `packed` first and converted at the end.

mod csv;
mod escape;
mod json;
mod packed;
pub mod parquet;
pub mod text;
pub mod xlsx;
pub mod xml;

use std::sync::Arc;

pub use csv::CsvStyle;
pub use escape::{Formulas, Language};
pub use packed::Packed;

use super::{Columns, Row};
use crate::fault::{Code, Fault, Result};

/// A format with its settings.
#[derive(Clone, Debug)]
pub enum Style {
    Csv(CsvStyle),
    Json {
        root: Option<String>,
        single: bool,
    },
    Jsonl,
    /// An empty name leaves its element out.
    Xml {
        root: String,
        record: String,
        single: bool,
    },
    /// What is encoded are [`Packed`] rows, which go into an [`xlsx::Book`].
    Xlsx,
    /// The same, for [`parquet::package`].
    Parquet(parquet::Compression),
}

/// A format bound to the columns of one table.
pub struct Encoder {
    pub columns: Arc<Columns>,
    pub opening: Vec<u8>,
    /// The column names in the opening that were escaped as formulas.
    pub escaped_names: u64,
    /// Stands between two rows.
    pub joint: &'static [u8],
    pub closing: Vec<u8>,
    pub capacity: Capacity,
    /// Whether values are told apart by their place alone, so that all rows need the same columns.
    pub positional: bool,
    rows: Box<dyn RowWriter>,
}

/// How many rows a file holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Capacity {
    Any,
    One,
    Sheet,
}

trait RowWriter: Send + Sync {
    /// The row has one field for each column. Gives the number of formulas that were escaped.
    fn write(&self, columns: &Columns, row: &Row<'_>, out: &mut Vec<u8>) -> Result<u64>;
}

impl Style {
    pub fn encoder(&self, columns: Arc<Columns>) -> Result<Encoder> {
        match self {
            Self::Csv(style) => csv::encoder(style, columns),
            Self::Json { root, single } => Ok(json::document(root.as_deref(), *single, columns)),
            Self::Jsonl => Ok(json::lines(columns)),
            Self::Xml { root, record, single } => Ok(xml::encoder(root, record, *single, columns)),
            Self::Xlsx => xlsx::encoder(columns),
            Self::Parquet(_) => Ok(parquet::encoder(columns)),
        }
    }
}

impl Encoder {
    fn new(columns: Arc<Columns>, rows: impl RowWriter + 'static) -> Self {
        Self {
            columns,
            opening: Vec::new(),
            escaped_names: 0,
            joint: b"",
            closing: Vec::new(),
            capacity: Capacity::Any,
            positional: false,
            rows: Box::new(rows),
        }
    }

    /// Appends a row that has `before` rows before it in its file, and gives the number of
    /// formulas that were escaped in it.
    #[inline]
    pub fn append(&self, row: &Row<'_>, before: u64, out: &mut Vec<u8>) -> Result<u64> {
        if !self.holds(before + 1) {
            return Err(self.overflow());
        }
        if before > 0 && !self.joint.is_empty() {
            out.extend_from_slice(self.joint);
        }
        self.rows.write(&self.columns, row, out)
    }

    pub fn holds(&self, rows: u64) -> bool {
        match self.capacity {
            Capacity::Any => true,
            Capacity::One => rows <= 1,
            Capacity::Sheet => rows <= xlsx::MOST_ROWS,
        }
    }

    fn overflow(&self) -> Fault {
        if self.capacity == Capacity::One {
            let cause = "a second record goes to a file that `single` keeps for one";
            let remedy = "put `${row_number}` or a unique column in `name`, or leave `single` out";
            return Fault::new(Code::Clash, cause, remedy);
        }
        let cause = format!("an xlsx sheet holds only {} rows below its header", xlsx::MOST_ROWS);
        Fault::new(Code::Limit, cause, "set `rows-per-file`, or choose another `format`")
    }
}

/// Appends `bytes[start..end]`. Most values are short, and copying a block of a fixed size and
/// dropping the excess is several times faster than a call to `memcpy`.
#[inline(always)]
fn push_short(bytes: &[u8], start: usize, end: usize, out: &mut Vec<u8>) {
    const BLOCK: usize = 32;
    match bytes[start..].first_chunk::<BLOCK>() {
        Some(block) if end - start <= BLOCK => {
            let length = out.len() + (end - start);
            out.extend_from_slice(block);
            out.truncate(length);
        }
        _ => out.extend_from_slice(&bytes[start..end]),
    }
}

/// `holder` is a format or an encoding.
fn unwritable(char: char, column: &str, holder: &str, remedy: &str) -> Fault {
    let shown = if char.is_control() { String::new() } else { format!("`{char}` ") };
    let code = u32::from(char);
    let cause =
        format!("{holder} cannot hold the character {shown}U+{code:04X} in column {column}");
    Fault::new(Code::BadData, cause, remedy)
}
