//! Finds the table in a sheet, and hands over its rows.

use std::{collections::VecDeque, ops::Range};

use calamine::DataRef;

use super::{NOT_CALCULATED, NextCell, Workbook, cells};
use crate::{
    fault::{Code, Fault, Result},
    meter::Meter,
    setting::AutoOr,
    table::{
        Columns, Field, Layout, Record, Row, Summary, counted, excerpt,
        footer::Footer,
        header::{self, Header},
        on_line,
        outline::Line,
        titles,
    },
};

/// The size of Excel's sheets. A cell beyond it is not believed.
const ROWS: u32 = 1 << 20;
const COLUMNS: u32 = 1 << 14;
/// The rows that are held to find the table end at this size.
const SAMPLE_BYTES: usize = 4 << 20;

pub struct Options {
    pub layout: Layout,
    pub area: Option<Area>,
    pub trim_start: bool,
    pub trim_end: bool,
}

/// The part of a sheet that is read, in rows and columns from 0.
#[derive(Clone)]
pub struct Area {
    pub rows: Range<u32>,
    pub columns: Range<u32>,
}

/// A sheet whose columns are known, and whose rows are still to be read.
pub struct Table<'a> {
    /// None, if the sheet is empty.
    pub columns: Columns,
    /// What was skipped above the table.
    pub note: Option<String>,
    pub rows: &'a mut dyn FnMut(Take<'_>) -> Result<Summary>,
}

type Take<'a> = &'a mut dyn FnMut(&mut Row<'_>) -> Result<()>;

/// A row that is not empty. Its fields begin at the left of the area, and end with its last value.
#[derive(Default)]
struct SheetRow {
    /// From 1.
    number: u64,
    record: Record,
}

/// Puts the cells of a sheet together as rows.
struct Rows<'a, 'c> {
    next_cell: NextCell<'a, 'c>,
    /// The first cell of the next row.
    pending: Option<((u32, u32), DataRef<'c>)>,
    has_ended: bool,
    area: Area,
    options: &'a Options,
    is_1904: bool,
    meter: &'a Meter,
    /// Rows that have been read and not handed on.
    ahead: VecDeque<SheetRow>,
    spare: Option<SheetRow>,
    /// How many formulas had no stored value.
    not_calculated: u64,
}

/// Where the table lies in the rows.
struct Shape {
    /// The number of empty columns at its left.
    left: usize,
    width: usize,
    most_values: usize,
    header: Header,
    /// The number of the last row above those of the table.
    above: u64,
}

impl Area {
    pub const ALL: Self = Self { rows: 0..ROWS, columns: 0..COLUMNS };
}

impl Workbook {
    /// Hands over the table in a sheet. `subject` names the sheet in messages.
    pub fn table(
        &mut self,
        sheet: &str,
        options: &Options,
        subject: &str,
        meter: &Meter,
        take: &mut dyn FnMut(Table<'_>) -> Result<()>,
    ) -> Result<()> {
        let is_1904 = self.is_1904;
        let layout = &options.layout;
        // Where nothing names the columns, all that are used count. The size that a sheet declares is often wrong.
        let used =
            match layout.header_rows == 0 && layout.names.is_none() {
                true => Some(self.cells(sheet, |cells| {
                    Rows::new(cells, options, is_1904, meter).used_columns()
                })?),
                false => None,
            };
        self.cells(sheet, |cells| {
            let mut rows = Rows::new(cells, options, is_1904, meter);
            let note = rows.pass_titles(subject)?;
            let (columns, shape) = rows.pass_header(used);
            take(Table { columns, note, rows: &mut |take| rows.each(&shape, subject, take) })
        })
    }
}

impl SheetRow {
    fn cell(&self, index: usize) -> &str {
        self.record.fields.get(index).map_or("", |field| self.record.value("", field))
    }

    fn cells(&self, columns: Range<usize>) -> impl Iterator<Item = &str> {
        columns.map(|index| self.cell(index))
    }

    /// From its first value to its last.
    fn used(&self) -> Range<usize> {
        let fields = &self.record.fields;
        fields.iter().take_while(|field| field.is_empty()).count()..fields.len()
    }
}

fn union(spans: impl Iterator<Item = Range<usize>>) -> Range<usize> {
    spans.reduce(|all, one| all.start.min(one.start)..all.end.max(one.end)).unwrap_or_default()
}

impl<'a, 'c> Rows<'a, 'c> {
    fn new(
        next_cell: NextCell<'a, 'c>,
        options: &'a Options,
        is_1904: bool,
        meter: &'a Meter,
    ) -> Self {
        let mut area = options.area.clone().unwrap_or(Area::ALL);
        if let AutoOr::Count(count) = options.layout.skip_lines {
            area.rows.start = area.rows.start.saturating_add(count.try_into().unwrap_or(ROWS));
        }
        let (pending, ahead, spare, not_calculated) = Default::default();
        Self {
            next_cell,
            pending,
            has_ended: false,
            area,
            options,
            is_1904,
            meter,
            ahead,
            spare,
            not_calculated,
        }
    }

    /// Reads the next row that is not empty.
    fn read(&mut self) -> Result<Option<SheetRow>> {
        let Options { trim_start, trim_end, .. } = *self.options;
        let mut row = self.spare.take().unwrap_or_default();
        row.record.clear();
        while !self.has_ended {
            let next =
                if self.pending.is_some() { self.pending.take() } else { (self.next_cell)()? };
            let Some(((down, across), cell)) =
                next.filter(|((down, _), _)| *down < self.area.rows.end || *down >= ROWS)
            else {
                self.has_ended = true;
                break;
            };
            if down >= ROWS || across >= COLUMNS {
                return Err(Fault::damaged(format!(
                    "a cell lies outside the {ROWS} rows and {COLUMNS} columns of a sheet"
                )));
            }
            if down < self.area.rows.start || !self.area.columns.contains(&across) {
                continue;
            }
            if cell == NOT_CALCULATED {
                self.not_calculated += 1;
                continue;
            }
            if !row.record.fields.is_empty() && u64::from(down) + 1 != row.number {
                self.pending = Some(((down, across), cell));
                break;
            }
            let field = cells::field(
                &cell,
                self.is_1904,
                |text| trimmed(text, trim_start, trim_end),
                &mut row.record,
            );
            if row.record.owned.len() as u64 > self.meter.limits.max_record_size.0 {
                return Err(Fault::limit(
                    "max-record-size",
                    format!("row {} is too long", down + 1),
                ));
            }
            if !field.is_empty() {
                let (fields, index) =
                    (&mut row.record.fields, (across - self.area.columns.start) as usize);
                fields.resize(fields.len().max(index + 1), Field::NULL);
                fields[index] = field;
                row.number = u64::from(down) + 1;
            }
        }
        self.meter.check()?;
        Ok(Some(row).filter(|row| !row.record.fields.is_empty()))
    }

    fn used_columns(mut self) -> Result<Range<usize>> {
        let mut used = None;
        while let Some(row) = self.read()? {
            used = Some(union(used.into_iter().chain([row.used()])));
            self.spare = Some(row);
        }
        Ok(used.unwrap_or_default())
    }

    /// Reads the first rows ahead, and drops the titles among them. Gives the note on those.
    fn pass_titles(&mut self, subject: &str) -> Result<Option<String>> {
        let (layout, mut bytes) = (&self.options.layout, 0);
        while self.ahead.len() < titles::SAMPLE
            && (bytes < SAMPLE_BYTES || self.ahead.len() <= layout.header_rows)
            && let Some(row) = self.read()?
        {
            bytes += row.record.owned.len() + size_of_val(&row.record.fields[..]);
            self.ahead.push_back(row);
        }
        let is_wanted = layout.header_rows > 0 && layout.skip_lines == AutoOr::Auto;
        let Some(first) = self.ahead.front().filter(|_| is_wanted) else { return Ok(None) };
        // Each row is as wide as the sheet, as in a CSV file that a spreadsheet has saved.
        let (used, mut above) = (union(self.ahead.iter().map(SheetRow::used)), first.number);
        let line = |row: &SheetRow| {
            let follows_gap = row.number > std::mem::replace(&mut above, row.number) + 1;
            let line = Line::new(row.cells(used.clone()), follows_gap);
            // A title may stand above any column.
            Line { is_lone: line.filled == 1, ..line }
        };
        let found =
            titles::find(&self.ahead.iter().map(line).collect::<Vec<_>>(), layout.header_rows);
        if let Some(doubt) = found.doubt {
            return Err(on_line(doubt.fault(), subject, first.number));
        }
        let note = titles::note(found.count, first.cell(first.used().start));
        self.ahead.drain(..found.count);
        Ok(note)
    }

    /// `used` are the columns of the whole sheet, if they have been measured.
    fn pass_header(&mut self, used: Option<Range<usize>>) -> (Columns, Shape) {
        let Options { layout, area, .. } = self.options;
        let left =
            used.clone().unwrap_or_else(|| union(self.ahead.iter().map(SheetRow::used))).start;
        let left = if area.is_some() { 0 } else { left };
        let first_rows = self.ahead.iter().take(layout.header_rows.max(1));
        let mut right = used.unwrap_or_else(|| union(first_rows.map(SheetRow::used))).end;
        if !self.ahead.is_empty() && self.area.columns.end < COLUMNS {
            right = self.area.columns.len();
        }
        let (mut header, mut above) =
            (Header::default(), self.ahead.front().map_or(0, |row| row.number - 1));
        for row in self.ahead.drain(..layout.header_rows.min(self.ahead.len())) {
            header.push(row.cells(left..right));
            above = row.number;
        }
        let columns = match &layout.names {
            Some(names) => Columns::new(names),
            None if layout.header_rows > 0 => Columns::new(header.names()),
            None => Columns::new(vec![""; right - left]),
        };
        if let Some(names) = &layout.names {
            header.push(names.iter().map(String::as_str));
        }
        let (width, most_values) = (columns.len(), layout.most_values(columns.len(), right - left));
        (columns, Shape { left, width, most_values, header, above })
    }

    /// The next row, unless it is among those that `skip-last-lines` leaves out.
    fn next(&mut self) -> Result<Option<SheetRow>> {
        let held = self.options.layout.lines_held_back();
        while self.ahead.len() <= held {
            let Some(row) = self.read()? else { return Ok(None) };
            self.ahead.push_back(row);
        }
        Ok(self.ahead.pop_front())
    }

    fn each(&mut self, shape: &Shape, subject: &str, take: Take<'_>) -> Result<Summary> {
        let layout = &self.options.layout;
        let (mut footer, mut above, mut count, mut repeats) =
            (Footer::default(), shape.above, 0, 0);
        let mut hand_over = |record: &mut Record, line: u64| {
            record.fields.resize(shape.width, Field::NULL);
            count += 1;
            take(&mut Row::new("", record, count, line))
                .map_err(|fault| on_line(fault, subject, line))
        };
        while let Some(mut row) = self.next()? {
            let gap = std::mem::replace(&mut above, row.number) + 1..row.number;
            if !gap.is_empty() {
                footer.see_empty_line();
            }
            if !layout.skip_empty_lines {
                gap.into_iter().try_for_each(|line| hand_over(&mut Record::default(), line))?;
            }
            let used = row.used();
            // A note below the table may stand further left than the table does.
            footer.see_row(
                row.number,
                row.cell(used.start),
                shape.width > 1 && used.end <= shape.left + 1,
            );
            shape.check(&row).map_err(|fault| on_line(fault, subject, row.number))?;
            if shape.header.is_repeated_by(|index| row.cell(shape.left + index)) {
                repeats += 1;
            } else {
                row.record.fields.drain(..shape.left.min(used.end));
                hand_over(&mut row.record, row.number)?;
            }
            self.spare = Some(row);
        }
        if let Some((line, fault)) = footer.found().filter(|_| layout.refuses_footer()) {
            return Err(on_line(fault, subject, line));
        }
        let formulas = (self.not_calculated > 0).then(|| {
            format!(
                "{} never calculated, and read as empty",
                counted(self.not_calculated, "formula")
            )
        });
        Ok(Summary {
            notes: header::note_on_repeats(repeats).into_iter().chain(formulas).collect(),
            ..Summary::default()
        })
    }
}

impl Shape {
    /// Refuses a value beside the table.
    fn check(&self, row: &SheetRow) -> Result<()> {
        let left = if self.most_values == usize::MAX { 0..0 } else { 0..self.left };
        let mut beside = row
            .cells(left)
            .chain(row.cells(self.left.saturating_add(self.most_values)..row.record.fields.len()));
        let Some(value) = beside.find(|value| !value.trim().is_empty()) else { return Ok(()) };
        let cause =
            format!("`{}` stands beside the table's {} columns", excerpt(value), self.width);
        let remedy = "give its column a name, or say where the table lies with `range` or `skip-lines`, or set `extra-columns = \"ignore\"`";
        Err(Fault::new(Code::BadData, cause, remedy))
    }
}

fn trimmed(text: &str, at_start: bool, at_end: bool) -> &str {
    let text = if at_start { text.trim_start_matches([' ', '\t']) } else { text };
    if at_end { text.trim_end_matches([' ', '\t']) } else { text }
}
