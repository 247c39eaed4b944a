//! Workbooks: xlsx, xlsm, xlsb, xls and ods.
//!
//! A [`Workbook`] gives the cells of a sheet in order. `cells` turns them into typed values, and
//! `sheet` finds the table among them as it is found in a CSV file.

mod cells;
mod sheet;

use std::{error::Error, io::BufReader};

use calamine::{
    CellErrorType, Data, DataRef, Ods, OdsError, Reader, SheetType, SheetVisible, Sheets, Xls,
    XlsError, XlsOptions, Xlsb, Xlsx, XlsxError,
};

pub use self::sheet::{Area, Options, Table};
use crate::{
    entry::{Source, SourceReader},
    fault::{Code, Fault, Result},
};

/// What a cell of a sheet that is read whole takes, also if it is empty, with the library's copy of it.
pub const CELL_BYTES: u64 = 96;

/// Stands for a formula that has no stored value. Excel stores this error for one that is still loading.
const NOT_CALCULATED: DataRef<'static> = DataRef::Error(CellErrorType::GettingData);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Xlsx,
    Xlsb,
    Xls,
    Ods,
}

pub struct Workbook {
    sheets: Sheets<BufReader<SourceReader>>,
    /// Whether day 0 is 1 January 1904.
    is_1904: bool,
}

/// Gives the next cell with its row and column, from 0.
type NextCell<'a, 'c> = &'a mut dyn FnMut() -> Result<Option<((u32, u32), DataRef<'c>)>>;

impl Workbook {
    /// Reads all that is not read row by row. The caller has seen that a zip's parts fit in memory.
    pub fn open(source: &Source, format: Format) -> Result<Self> {
        let reader = || BufReader::with_capacity(64 << 10, source.reader());
        let sheets = match format {
            Format::Xlsx => Sheets::Xlsx(Xlsx::new(reader()).map_err(fault)?),
            Format::Xlsb => Sheets::Xlsb(Xlsb::new(reader()).map_err(fault)?),
            Format::Ods => Sheets::Ods(Ods::new(reader()).map_err(|error| match error {
                OdsError::Password => has_password(),
                other => fault(other),
            })?),
            Format::Xls => {
                let (meter, mut options) = (source.meter(), XlsOptions::default());
                meter.within_decoder_memory(source.len().saturating_mul(2))?;
                options.max_cells = (meter.limits.max_decoder_memory.0 / CELL_BYTES) as usize;
                Sheets::Xls(Xls::new_with_options(reader(), options).map_err(
                    |error| match error {
                        XlsError::Password => has_password(),
                        XlsError::CellLimitExceeded { requested, .. } => Fault::limit(
                            "max-decoder-memory",
                            format!(
                                "the sheets span {requested} cells, and an xls file is read whole"
                            ),
                        ),
                        // An xlsx file with a password is wrapped in the container of xls.
                        _ if matches!(Xlsx::new(reader()), Err(XlsxError::Password)) => {
                            has_password()
                        }
                        other => fault(other),
                    },
                )?)
            }
        };
        let is_1904 = match &sheets {
            Sheets::Xlsx(book) => book.has_1904_epoch(),
            Sheets::Xlsb(book) => book.has_1904_epoch(),
            Sheets::Xls(book) => book.has_1904_epoch(),
            Sheets::Ods(_) => false,
        };
        Ok(Self { sheets, is_1904 })
    }

    /// The sheets that have cells rather than a chart, each with whether it is visible.
    pub fn sheets(&self) -> Vec<(String, bool)> {
        let sheets =
            self.sheets.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
        sheets.map(|sheet| (sheet.name.clone(), sheet.visible == SheetVisible::Visible)).collect()
    }

    /// Lets `read` go through the cells of a sheet.
    fn cells<T>(
        &mut self,
        sheet: &str,
        read: impl FnOnce(NextCell<'_, '_>) -> Result<T>,
    ) -> Result<T> {
        fn placed(cell: calamine::Cell<DataRef<'_>>) -> ((u32, u32), DataRef<'_>) {
            (cell.get_position(), cell.get_value().clone())
        }
        match &mut self.sheets {
            Sheets::Xlsx(book) => {
                let mut cells = book.worksheet_cells_reader(sheet).map_err(fault)?;
                read(&mut || {
                    let cell = cells.next_cell_with_formula_metadata().map_err(fault)?;
                    Ok(cell.map(|cell| match cell.value {
                        DataRef::Empty if cell.formula.is_some() => (cell.pos, NOT_CALCULATED),
                        value => (cell.pos, value),
                    }))
                })
            }
            Sheets::Xlsb(book) => {
                let mut cells = book.worksheet_cells_reader(sheet).map_err(fault)?;
                read(&mut || Ok(cells.next_cell().map_err(fault)?.map(placed)))
            }
            whole => {
                let range = whole.worksheet_range(sheet).map_err(fault)?;
                let (top, left) = range.start().unwrap_or_default();
                let mut cells = range.used_cells();
                read(&mut || {
                    Ok(cells.next().map(|(row, column, data)| {
                        ((top + row as u32, left + column as u32), borrowed(data))
                    }))
                })
            }
        }
    }
}

fn borrowed(data: &Data) -> DataRef<'_> {
    match data {
        Data::Int(number) => DataRef::Int(*number),
        Data::Float(number) => DataRef::Float(*number),
        Data::String(text) => DataRef::SharedString(text),
        Data::Bool(truth) => DataRef::Bool(*truth),
        Data::DateTime(serial) => DataRef::DateTime(*serial),
        Data::DateTimeIso(text) => DataRef::DateTimeIso(text.clone()),
        Data::DurationIso(text) => DataRef::DurationIso(text.clone()),
        Data::Error(error) => DataRef::Error(error.clone()),
        Data::Empty => DataRef::Empty,
    }
}

fn has_password() -> Fault {
    Fault::new(
        Code::Password,
        "the workbook is protected by a password",
        "ask the sender to save it without one",
    )
}

/// A fault of the reader underneath stays what it is, and all else is the workbook's.
fn fault(error: impl Error + 'static) -> Fault {
    Fault::inside(&error).unwrap_or_else(|| {
        let why: String = error.to_string().chars().take(200).collect();
        Fault::damaged(format!("cannot read this as a workbook: {why}"))
    })
}
