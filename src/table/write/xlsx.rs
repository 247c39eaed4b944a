//! Excel workbooks, with real numbers and dates, and a header that is bold, frozen and has filters.

use std::{
    collections::HashMap,
    io::Write,
    panic::{AssertUnwindSafe, catch_unwind},
    path::Path,
    sync::Arc,
};

use jiff::{
    civil::{self, Date, Time},
    tz::Offset,
};
use rust_xlsxwriter::{DocProperties, ExcelDateTime, Format, Workbook, Worksheet, XlsxError};
use unicode_width::UnicodeWidthStr;

use super::{
    Capacity, Encoder, RowWriter,
    packed::{self, Block, Cell, Packed},
};
use crate::{
    fault::{Code, Fault, Result},
    meter::Meter,
    table::{Columns, Decimal, Row, Value},
};

/// Below the header.
pub const MOST_ROWS: u64 = 1_048_575;
/// Each is an open file while the workbook is made.
pub const MOST_SHEETS: usize = 500;
pub const USUAL_SHEET: &str = "Sheet1";
const MOST_COLUMNS: usize = 16_384;
/// In UTF-16 units.
const LONGEST_CELL: usize = 32_767;
const LONGEST_SHEET_NAME: usize = 31;
/// In characters.
const WIDEST_COLUMN: usize = 60;
/// Day 0 for every date from [`FIRST_DAY`] on. Before that Excel counts a 29 February 1900.
const EPOCH: Date = civil::date(1899, 12, 30);
const FIRST_DAY: Date = civil::date(1900, 3, 1);
const DAY: f64 = 86_400.0;

/// Packs rows, and refuses on its line a value that no cell holds.
struct Rows;

/// A workbook that is being made. The rows of its sheets wait in unnamed temporary files.
pub struct Book {
    workbook: Workbook,
    formats: HashMap<Look, Format>,
    /// No sheet's XML is longer.
    most_bytes: u64,
}

/// The sheet that is being filled.
pub struct Sheet<'a> {
    cells: &'a mut Worksheet,
    formats: &'a mut HashMap<Look, Format>,
    /// The row at hand, from 0 for the header.
    row: u32,
    widths: Vec<usize>,
    most_bytes: u64,
}

/// How a cell is shown.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Look {
    Header,
    /// With this format a cell stays text even when it is edited.
    Text,
    General,
    /// With so many digits after the point.
    Fixed(u8),
    Date,
    Time,
    /// Excel has no time zones, so an offset is only shown.
    DateTime(Option<Offset>),
}

pub(super) fn encoder(columns: Arc<Columns>) -> Result<Encoder> {
    if columns.len() > MOST_COLUMNS {
        let cause = format!("an xlsx sheet holds {MOST_COLUMNS} columns, not {}", columns.len());
        let remedy = "pick some with `columns` in a `map` step, or choose another `format`";
        return Err(Fault::new(Code::Limit, cause, remedy));
    }
    Ok(Encoder { capacity: Capacity::Sheet, positional: true, ..Encoder::new(columns, Rows) })
}

impl RowWriter for Rows {
    fn write(&self, columns: &Columns, row: &Row<'_>, out: &mut Vec<u8>) -> Result<u64> {
        if let Some(column) =
            row.record.fields.iter().position(|field| is_too_long(row.value(field)))
        {
            let column = columns.shown(column);
            let cause = format!(
                "a value in column {column} is longer than the {LONGEST_CELL} characters that an xlsx cell holds"
            );
            return Err(Fault::new(Code::Limit, cause, "choose another `format`"));
        }
        packed::push(row, out);
        Ok(0)
    }
}

fn is_too_long(value: &str) -> bool {
    value.len() > LONGEST_CELL && value.encode_utf16().count() > LONGEST_CELL
}

/// The text, cut visibly if a cell cannot hold it.
pub fn shortened(mut text: String) -> String {
    if is_too_long(&text) {
        text.truncate(text.floor_char_boundary(LONGEST_CELL - 1));
        text.push('…');
    }
    text
}

/// The nearest name that a sheet can have.
pub fn sheet_name(text: &str) -> String {
    let valid =
        |char: char| if char.is_control() || "*?:[]\\/".contains(char) { '_' } else { char };
    let mut units = 0;
    let fits = |char: &char| {
        units += char.len_utf16();
        units <= LONGEST_SHEET_NAME
    };
    let name: String = text.chars().map(valid).take_while(fits).collect();
    match name.trim_matches('\'') {
        "" => "_empty".to_owned(),
        // Excel keeps this name for itself.
        name if name.eq_ignore_ascii_case("history") => format!("{name}_"),
        name => name.to_owned(),
    }
}

impl Book {
    /// Writes a workbook with the sheets that `fill` adds. Its temporary files lie in `folder`.
    /// `out` must tag its own errors.
    pub fn write(
        folder: &Path,
        out: &mut (dyn Write + Send),
        fill: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let write = || {
            let mut book =
                Self { workbook: Workbook::new(), formats: HashMap::new(), most_bytes: 0 };
            // With a fixed time, the same rows give the same bytes, which `overwrite` may compare.
            let created = ExcelDateTime::from_ymd(2000, 1, 1).map_err(fault)?;
            book.workbook.set_properties(&DocProperties::new().set_creation_datetime(&created));
            book.workbook.set_tempdir(folder).map_err(fault)?;
            fill(&mut book)?;
            book.workbook.use_zip_large_file(book.most_bytes > u32::MAX.into());
            let mut out = std::io::BufWriter::with_capacity(64 << 10, out);
            book.workbook.save_to_writer(&mut out).map_err(fault)?;
            Ok(out.flush()?)
        };
        // The library panics when it cannot write to a temporary file.
        catch_unwind(AssertUnwindSafe(write)).unwrap_or_else(|_| {
            let cause = format!("cannot write the sheets of a workbook in {}", folder.display());
            Err(Fault::new(
                Code::Unavailable,
                cause,
                "check that there is free space, and that the disk works",
            ))
        })
    }

    /// Adds a sheet with this header, and the rows that `fill` writes.
    pub fn add_sheet(
        &mut self,
        name: &str,
        header: &[String],
        fill: impl FnOnce(&mut Sheet<'_>) -> Result<()>,
    ) -> Result<()> {
        let cells = self.workbook.add_worksheet_with_constant_memory().map_err(fault)?;
        cells.set_name(name).and_then(|cells| cells.set_freeze_panes(1, 0)).map_err(fault)?;
        let widths = vec![0; header.len()];
        let mut sheet = Sheet { cells, formats: &mut self.formats, row: 0, widths, most_bytes: 0 };
        for (column, name) in header.iter().enumerate() {
            sheet.write_text(column, name, Look::Header)?;
            // The button of the filter covers the end of the name.
            sheet.widths[column] = name.width() + 3;
        }
        fill(&mut sheet)?;
        let Sheet { cells, row, widths, most_bytes, .. } = sheet;
        cells.autofilter(0, 0, row, header.len().saturating_sub(1) as u16).map_err(fault)?;
        for (column, width) in (0..).zip(widths) {
            cells.set_column_width(column, (width.min(WIDEST_COLUMN) + 2) as f64).map_err(fault)?;
        }
        self.most_bytes = self.most_bytes.max(most_bytes);
        Ok(())
    }
}

impl Sheet<'_> {
    pub fn begin_row(&mut self) {
        self.row += 1;
    }

    /// Writes a cell of the row at hand. A value that Excel cannot hold exactly is written as its text.
    pub fn write(&mut self, column: usize, text: &str, value: Option<Value>) -> Result<()> {
        let (row, place) = (self.row, column as u16);
        let mut width = text.lines().map(str::width).max().unwrap_or(0);
        match (value, value.and_then(|value| number(value, text))) {
            (Some(Value::Boolean(truth)), _) => {
                self.cells.write_boolean(row, place, truth).map(drop).map_err(fault)?
            }
            (_, Some((number, look))) => {
                width += usize::from(matches!(look, Look::DateTime(Some(_))));
                let format = self.formats.entry(look).or_insert_with(|| look.format());
                self.cells.write_number_with_format(row, place, number, format).map_err(fault)?;
            }
            _ => self.write_text(column, text, Look::Text)?,
        }
        self.widths[column] = self.widths[column].max(width);
        // An escaped character takes 7 bytes.
        self.most_bytes += 100 + 7 * text.len() as u64;
        Ok(())
    }

    fn write_text(&mut self, column: usize, text: &str, look: Look) -> Result<()> {
        let format = self.formats.entry(look).or_insert_with(|| look.format());
        self.cells
            .write_string_with_format(self.row, column as u16, text, format)
            .map(drop)
            .map_err(fault)
    }

    pub fn write_all(&mut self, columns: &Columns, rows: &Packed, meter: &Meter) -> Result<()> {
        let mut blocks = rows.blocks();
        while let Some(Block { bytes, rows }) = blocks.next(256 << 10)? {
            meter.check()?;
            for mut at in rows {
                self.begin_row();
                for (column, declared) in columns.types().iter().enumerate() {
                    let cell = Cell::read(&bytes, &mut at);
                    // An empty cell in a column of numbers must not turn what is typed there into text.
                    if !cell.is_null() || declared.of.is_none() {
                        self.write(column, cell.text(&bytes)?, cell.value(&bytes)?)?;
                    }
                }
            }
        }
        Ok(())
    }
}

/// The number that stands for a value in Excel, if there is one. `text` is the value's spelling.
fn number(value: Value, text: &str) -> Option<(f64, Look)> {
    let days =
        |date: Date| (date >= FIRST_DAY).then(|| date.duration_since(EPOCH).as_secs_f64() / DAY);
    let part_of_day = |time: Time| time.duration_since(Time::midnight()).as_secs_f64() / DAY;
    let exact = |number: Decimal| {
        let has_15_digits = number.shortest().units.unsigned_abs() < 10u128.pow(15);
        // Excel shows at most 30 digits after the point.
        Some((text.parse().ok().filter(|_| has_15_digits)?, Look::Fixed(number.scale.min(30))))
    };
    match value {
        Value::Integer(number) => exact(number.into()),
        Value::Decimal(number) => exact(number),
        Value::Float(number) => Some((number, Look::General)),
        Value::Boolean(_) => None,
        Value::Date(date) => Some((days(date)?, Look::Date)),
        Value::Time(time) => Some((part_of_day(time), Look::Time)),
        Value::DateTime(time, offset) => {
            Some((days(time.date())? + part_of_day(time.time()), Look::DateTime(offset)))
        }
    }
}

impl Look {
    fn format(self) -> Format {
        let shown = |pattern: &str| Format::new().set_num_format(pattern);
        match self {
            Self::Header => shown("@").set_bold(),
            Self::Text => shown("@"),
            Self::General => Format::new(),
            Self::Fixed(0) => shown("0"),
            Self::Fixed(scale) => shown(&format!("0.{}", "0".repeat(scale.into()))),
            Self::Date => shown("yyyy-mm-dd"),
            Self::Time => shown("hh:mm:ss"),
            Self::DateTime(None) => shown("yyyy-mm-dd hh:mm:ss"),
            Self::DateTime(Some(offset)) if offset.is_zero() => shown("yyyy-mm-dd hh:mm:ss\"Z\""),
            Self::DateTime(Some(offset)) => shown(&format!("yyyy-mm-dd hh:mm:ss\" {offset}\"")),
        }
    }
}

fn fault(error: XlsxError) -> Fault {
    match error {
        XlsxError::TempFileError(folder, error) => Fault::io("create a file in", &folder, error),
        XlsxError::IoError(error) => error.into(),
        XlsxError::ZipError(error) => {
            Fault::inside(&error).unwrap_or_else(|| std::io::Error::other(error).into())
        }
        other => Fault::new(
            Code::Limit,
            format!("cannot write the workbook: {other}"),
            "choose another `format`",
        ),
    }
}
