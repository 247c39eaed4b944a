//! The files that a run is encoding: any number of them, with one open and a bounded number of
//! bytes waiting in memory.

use std::{collections::HashMap, io::Write, mem, sync::Arc};

use super::{
    Content,
    plan::{Name, Place, Plan},
};
use crate::{
    entry::{Body, Entry, Head, Origin, Sink, Source, Spool},
    fault::{Code, Fault, Result},
    pattern::RelPath,
    steps::{Context, decode::add_note},
    table::write::{Encoder, Packed, Style, parquet, xlsx},
};

/// A file's buffer is written out at this size.
const WRITE_SIZE: usize = 120 << 10;
/// All buffers are written out when together they take this much, and `EACH_BUFFER` for each file.
const ALL_BUFFERS: usize = 16 << 20;
/// Writing out less would open a file twice to save less memory than its name takes.
const EACH_BUFFER: usize = 512;

pub struct Files<'r> {
    run: &'r dyn Context,
    /// Whether no file goes on before the run ends.
    pub holds_all: bool,
    content: &'r Content,
    /// In the order of their first rows; `None` once passed on.
    files: Vec<Option<Box<File>>>,
    by_name: HashMap<Place, usize>,
    /// The sheets of each workbook that has named ones. Each sheet counts as a file until it goes on.
    sheets: HashMap<RelPath, Vec<usize>>,
    /// The rows so far under each name that `rows-per-file` cuts into parts.
    series_rows: Vec<u64>,
    series_by_name: HashMap<Name, usize>,
    /// The head of the table at hand, and the first file of its entry.
    source: Option<Arc<Head>>,
    first: usize,
    buffered: usize,
    /// The one file whose spool may hold a descriptor.
    open: Option<usize>,
}

pub struct File {
    pub name: Name,
    /// The entry that began it, with the latest time and the notes of all that went into it.
    pub source: Arc<Head>,
    /// Among the files that this entry began.
    index: u32,
    pub encoder: Arc<Encoder>,
    pub rows: u64,
    pub buffer: Vec<u8>,
    spool: Option<Box<Spool>>,
}

impl<'r> Files<'r> {
    pub fn new(run: &'r dyn Context, merges: bool, content: &'r Content) -> Self {
        Self {
            run,
            holds_all: merges || run.was_hinted(&hint()),
            content,
            sheets: HashMap::new(),
            files: Vec::new(),
            by_name: HashMap::new(),
            series_rows: Vec::new(),
            series_by_name: HashMap::new(),
            source: None,
            first: 0,
            buffered: 0,
            open: None,
        }
    }

    pub fn count(&self) -> usize {
        self.files.len()
    }

    /// Gives the index that the entry's first file will have.
    pub fn begin_entry(&mut self) -> usize {
        self.first = self.count();
        self.first
    }

    /// Gives the index that the table's first file will have.
    pub fn begin_table(&mut self) -> usize {
        self.source = None;
        self.count()
    }

    /// Refuses `more` new files if they are too many.
    pub fn allows(&self, more: usize) -> Result<()> {
        self.run.meter().within_entries((self.count() + more) as u64)
    }

    pub fn position(&self, name: &Name) -> Option<usize> {
        self.by_name.get(&name.place()).copied()
    }

    /// A file that has gone on is asked for only if it went too early.
    pub fn get(&mut self, file: usize) -> Result<&mut File> {
        self.files[file].as_deref_mut().ok_or_else(|| self.run.again(&hint()))
    }

    /// The file of this name, which is begun if there is none.
    pub fn find(&mut self, name: Name, plan: &Plan) -> Result<usize> {
        let head = &plan.chain.values.head;
        if let Some(file) = self.position(&name) {
            self.get(file)?.name.check_same_values(&name)?;
            self.get(file)?.note_source(head);
            return Ok(file);
        }
        self.allows(1)?;
        let file = self.count();
        if name.sheet.is_some() {
            self.add_sheet(&name, file, head)?;
        }
        let source = Arc::clone(self.source.get_or_insert_with(|| Arc::new(head.clone())));
        let (encoder, buffer) = (Arc::clone(&plan.encoder), plan.encoder.opening.clone());
        let index = u32::try_from(file - self.first).unwrap_or(u32::MAX);
        self.buffered += buffer.capacity();
        self.by_name.insert(name.place(), file);
        let new = File { name, source, index, encoder, rows: 0, buffer, spool: None };
        self.files.push(Some(Box::new(new)));
        Ok(file)
    }

    /// The first sheet of a workbook stands for the whole.
    fn add_sheet(&mut self, name: &Name, sheet: usize, source: &Head) -> Result<()> {
        let sheets = self.sheets.entry(name.path.clone()).or_default();
        if sheets.len() == xlsx::MOST_SHEETS {
            let cause = format!("{} would have more than {} sheets", name.path, xlsx::MOST_SHEETS);
            return Err(Fault::new(
                Code::Limit,
                cause,
                "use a column with fewer values in `sheet`",
            ));
        }
        if let Some(first) = sheets.first().copied() {
            self.get(first)?.name.check_same_file_values(name)?;
            self.get(first)?.note_source(source);
        }
        self.sheets.entry(name.path.clone()).or_default().push(sheet);
        Ok(())
    }

    pub fn series(&mut self, name: Name) -> usize {
        *self.series_by_name.entry(name).or_insert_with(|| {
            self.series_rows.push(0);
            self.series_rows.len() - 1
        })
    }

    /// Gives the number of rows before this one.
    pub fn count_row(&mut self, series: usize) -> u64 {
        self.series_rows[series] += 1;
        self.series_rows[series] - 1
    }

    /// Lets `fill` add so many rows to a file's buffer, and gives the number that it then has.
    #[inline]
    pub fn append(
        &mut self,
        index: usize,
        rows: u64,
        fill: impl FnOnce(&mut File) -> Result<()>,
    ) -> Result<u64> {
        let file = self.get(index)?;
        let before = file.buffer.capacity();
        let filled = fill(file);
        file.rows += rows;
        let (rows, length, grown) = (file.rows, file.buffer.len(), file.buffer.capacity() - before);
        self.buffered += grown;
        filled?;
        if length >= WRITE_SIZE {
            self.write_out(index, &[])?;
        }
        if self.buffered > ALL_BUFFERS + EACH_BUFFER * self.count() {
            self.write_all_out()?;
        }
        Ok(rows)
    }

    /// Appends rows that were encoded as if they were the first of their file.
    pub fn append_rows(&mut self, index: usize, rows: u64, bytes: &[u8]) -> Result<()> {
        let is_large = bytes.len() >= WRITE_SIZE;
        self.append(index, rows, |file| {
            file.buffer.extend_from_slice(if file.rows > 0 { file.encoder.joint } else { &[] });
            file.buffer.extend_from_slice(if is_large { &[] } else { bytes });
            Ok(())
        })?;
        if is_large { self.write_out(index, bytes) } else { Ok(()) }
    }

    /// Writes a file's buffer, and then `more`.
    fn write_out(&mut self, index: usize, more: &[u8]) -> Result<()> {
        let other = self.open.replace(index).filter(|other| *other != index);
        if let Some(spool) = other.and_then(|other| self.files[other].as_mut()?.spool.as_mut()) {
            spool.close()?;
        }
        let run = self.run;
        let is_packed = matches!(self.content, Content::Table(Style::Xlsx | Style::Parquet(_)));
        let file = self.get(index)?;
        let spool = match &mut file.spool {
            Some(spool) => spool,
            none if is_packed => none.insert(Box::new(run.spool()?.scratch())),
            none => none.insert(Box::new(run.spool()?)),
        };
        spool.write_all(&file.buffer)?;
        file.buffer.clear();
        Ok(spool.write_all(more)?)
    }

    fn write_all_out(&mut self) -> Result<()> {
        for index in if self.holds_all { 0 } else { self.first }..self.count() {
            if self.files[index].as_ref().is_some_and(|file| !file.buffer.is_empty()) {
                self.write_out(index, &[])?;
            }
            if let Some(file) = &mut self.files[index] {
                file.buffer = Vec::new();
            }
        }
        self.buffered = 0;
        Ok(())
    }

    pub fn pass_on_from(&mut self, first: usize, next: &mut dyn Sink) -> Result<()> {
        (first..self.count()).try_for_each(|index| self.pass_on(index, next))
    }

    pub fn pass_on(&mut self, index: usize, next: &mut dyn Sink) -> Result<()> {
        let Some(file) = &self.files[index] else { return Ok(()) };
        self.run.meter().check()?;
        let parts = self.sheets.get(&file.name.path).cloned().unwrap_or_else(|| vec![index]);
        let mut parts: Vec<File> =
            parts.into_iter().filter_map(|part| Some(*self.take(part)?)).collect();
        let (size, body) = self.body(&mut parts)?;
        let File { source, index, name, .. } = parts.swap_remove(0);
        next.put(Entry { head: Head { size: Some(size), ..source.child(index, name.path) }, body })
    }

    /// Forgets the files from `first` on, as if they had never been named.
    pub fn discard_from(&mut self, first: usize) {
        for index in first..self.count() {
            if let Some(file) = self.take(index) {
                self.by_name.remove(&file.name.place());
                self.sheets
                    .entry(file.name.path)
                    .and_modify(|sheets| sheets.retain(|sheet| *sheet != index));
            }
        }
    }

    fn take(&mut self, index: usize) -> Option<Box<File>> {
        let file = self.files[index].take()?;
        self.buffered -= file.buffer.capacity();
        Some(file)
    }

    /// `parts` are one file, or the sheets of one workbook.
    fn body(&self, parts: &mut [File]) -> Result<(u64, Body<'static>)> {
        let (meter, first) = (self.run.meter(), &mut parts[0]);
        let spool = match self.content {
            Content::Table(Style::Parquet(compression)) => {
                let (mut spool, rows) = (self.run.spool()?, first.take_packed()?);
                parquet::package(&first.encoder.columns, &rows, *compression, meter, &mut spool)?;
                spool
            }
            Content::Table(Style::Xlsx) => {
                let mut spool = self.run.spool()?;
                let folder = crate::fs::parent(spool.path()).to_owned();
                xlsx::Book::write(&folder, &mut spool, |book| {
                    parts.iter_mut().try_for_each(|part| {
                        let (rows, columns) = (part.take_packed()?, &part.encoder.columns);
                        book.add_sheet(&part.name.sheet_name(), columns.names(), |sheet| {
                            sheet.write_all(columns, &rows, meter)
                        })
                    })
                })?;
                spool
            }
            _ => {
                let mut tail = mem::take(&mut first.buffer);
                tail.extend_from_slice(&first.encoder.closing);
                let Some(mut spool) = first.spool.take() else {
                    return Ok((tail.len() as u64, Body::Bytes(tail)));
                };
                spool.write_all(&tail)?;
                *spool
            }
        };
        Ok((spool.len(), Body::Spool(spool)))
    }
}

impl File {
    fn take_packed(&mut self) -> Result<Packed> {
        let spooled = self.spool.take().map(|spool| Source::of_spool(*spool)).transpose()?;
        Ok(Packed { spooled, tail: mem::take(&mut self.buffer) })
    }

    fn note_source(&mut self, head: &Head) {
        if head.mode != self.source.mode {
            Arc::make_mut(&mut self.source).restrict_mode(head.mode);
        }
        if self.source.lacks_input_of(head) {
            Arc::make_mut(&mut self.source).merge_inputs(head);
        }
        let (mtime, note) = (head.mtime, head.note.as_deref());
        let is_noted = |note| self.source.note.as_ref().is_some_and(|notes| notes.contains(note));
        if mtime > self.source.mtime || !note.is_none_or(is_noted) {
            let source = Arc::make_mut(&mut self.source);
            source.mtime = source.mtime.max(mtime);
            add_note(source, note);
        }
    }
}

/// The hint to hold every file is about no entry, so an origin that none has carries it.
fn hint() -> Origin {
    Origin::input(u32::MAX)
}
