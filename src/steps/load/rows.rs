//! Records in the text format of `COPY`.

use std::sync::Arc;

use super::destination::{Column, Destination, Holds};
use crate::{
    fault::{Code, Fault, Result},
    table::{Batch, Kind, Row, excerpt},
};

const BATCH_BYTES: usize = 3 << 20;

/// Some encoded rows, each with the line that it began on.
pub struct Rows {
    destination: Arc<Destination>,
    pub bytes: Vec<u8>,
    pub lines: Vec<u64>,
}

impl Rows {
    pub fn new(destination: &Arc<Destination>) -> Self {
        Self { destination: Arc::clone(destination), bytes: Vec::new(), lines: Vec::new() }
    }
}

impl Batch for Rows {
    #[inline]
    fn take(&mut self, row: &mut Row<'_>) -> Result<()> {
        let out = &mut self.bytes;
        for (field, column) in row.record.fields.iter().zip(&self.destination.columns) {
            let value = row.value(field);
            if matches!(field.kind, Kind::Null | Kind::Absent)
                || value.is_empty() && column.holds != Holds::Text
            {
                if column.is_key {
                    let cause = format!(
                        "the column `{}` has no value, and rows are told apart by it",
                        column.name
                    );
                    return Err(Fault::new(Code::BadData, cause, "correct the file, or `key`"));
                }
                out.extend_from_slice(b"\\N");
            } else {
                refuse_silent_change(column, value)?;
                match field.kind {
                    Kind::Bare | Kind::Typed(_) | Kind::TypedSource(_) => {
                        out.extend_from_slice(value.as_bytes())
                    }
                    _ => push_escaped(value, out),
                }
            }
            out.push(b'\t');
        }
        out.pop();
        out.push(b'\n');
        self.lines.push(row.line);
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.bytes.len() > BATCH_BYTES
    }
}

fn push_escaped(value: &str, out: &mut Vec<u8>) {
    for byte in value.bytes() {
        match byte {
            b'\\' => out.extend_from_slice(b"\\\\"),
            b'\t' => out.extend_from_slice(b"\\t"),
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            _ => out.push(byte),
        }
    }
}

/// Refuses a value that the server would take, but only by rounding it, guessing its order or
/// dropping its offset.
#[inline]
fn refuse_silent_change(column: &Column, value: &str) -> Result<()> {
    let digits = |text: &str| text.bytes().take_while(u8::is_ascii_digit).count();
    let is_rounded = |scale: usize| {
        let fraction = value.split_once('.').unwrap_or_default().1.trim_end();
        digits(fraction) == fraction.len() && fraction.trim_end_matches('0').len() > scale
    };
    // A date that begins with its year, or that names its month, has only one reading.
    let is_ambiguous = || {
        let mut numbers = value.trim_start().split(['.', '/', '-']);
        numbers.next().is_some_and(|first| first.len() <= 2 && digits(first) > 0)
            && numbers.next().is_some_and(|second| digits(second) > 0)
    };
    let has_offset =
        || value.split_once(':').is_some_and(|(_, time)| time.contains(['Z', '+', '-']));
    let (problem, remedy) = match column.holds {
        Holds::Scaled(scale) if is_rounded(scale) => (
            "has more digits after the point than its column holds",
            "correct the file, or the column's type in the database",
        ),
        Holds::Date | Holds::LocalTimestamp | Holds::Instant if is_ambiguous() => (
            "does not begin with its year",
            "read the column as a `date` or `datetime` in a `validate` step",
        ),
        Holds::LocalTimestamp if has_offset() => (
            "has an offset, which its column would drop",
            "make the column a `timestamptz`, as `create` does if `validate` has a `timezone`",
        ),
        _ => return Ok(()),
    };
    Err(Fault::new(
        Code::BadData,
        format!("column `{}`: `{}` {problem}", column.name, excerpt(value)),
        remedy,
    ))
}
