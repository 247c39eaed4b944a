//! What becomes of the rows of one table, and batches of rows that other threads encode by it.

use std::{collections::HashMap, sync::Arc};

use super::{Content, Encode};
use crate::{
    entry::Values,
    fault::{Code, Fault, Result},
    pattern::{Level, RelPath, Template, Variable, column_name},
    steps::{chain::Chain, map::numbers_rows},
    table::{
        Batch, Named, Row, excerpt,
        write::{Capacity, Encoder, text, xlsx},
    },
};

/// No file system takes a longer path, and every name is kept until the run ends.
const LONGEST_NAME: usize = 4096;
/// A batch ends early here, for short rows can have long keys.
const BATCH_BYTES: usize = 3 << 20;
const BATCH_FILES: usize = 1024;

pub struct Plan {
    pub chain: Arc<Chain>,
    pub encoder: Arc<Encoder>,
    pub rows_per_file: Option<u64>,
    /// Whether the name has the row's number in it.
    pub names_each_row: bool,
    /// Whether a row's place matters, so that rows must be taken in order.
    pub is_sequential: bool,
    name: Template,
    sheet: Option<Template>,
    /// The columns that the name reads, and then those that the sheet's name reads.
    key: Vec<usize>,
    /// How many of them are the name's.
    name_columns: usize,
}

/// The name of a file, or of a sheet in it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Name {
    pub path: RelPath,
    /// The column values in it, if one of them had to be changed to make a file name.
    changed: Option<Box<[String]>>,
    /// What `sheet` yields, before it is made a valid name.
    pub sheet: Option<Box<str>>,
}

/// What tells one file or sheet from another. Excel ignores the letter case of a sheet's name.
pub type Place = (RelPath, Option<String>);

/// Finds what is kept for a row's name without filling in the template for each row.
#[derive(Default)]
pub struct Lookup {
    slots: HashMap<Vec<u8>, usize>,
    key: Vec<u8>,
    /// For a name that reads no column, with the part that it is for.
    only: Option<(u64, usize)>,
}

/// Encoded rows, by the file that they are for.
pub struct Pieces {
    plan: Arc<Plan>,
    pub pieces: Vec<Piece>,
    /// The indices of those that have rows, in the order of their first rows.
    pub used: Vec<usize>,
    lookup: Lookup,
    by_name: HashMap<Place, usize>,
    bytes: usize,
    /// The formulas that were escaped.
    pub escaped: u64,
}

pub struct Piece {
    pub name: Name,
    pub bytes: Vec<u8>,
    pub rows: u64,
}

impl Name {
    pub fn place(&self) -> Place {
        (self.path.clone(), self.sheet.as_ref().map(|_| self.sheet_name().to_lowercase()))
    }

    pub fn sheet_name(&self) -> String {
        xlsx::sheet_name(self.sheet.as_deref().unwrap_or(xlsx::USUAL_SHEET))
    }

    /// Fails if different values have become this one name, as `A/B` and `A_B` do.
    pub fn check_same_values(&self, other: &Self) -> Result<()> {
        if let Some((first, second)) =
            self.sheet.as_ref().zip(other.sheet.as_ref()).filter(|(a, b)| a != b)
        {
            let (first, second, sheet) = (excerpt(first), excerpt(second), self.sheet_name());
            let cause =
                format!("the values `{first}` and `{second}` both give the sheet name `{sheet}`");
            return Err(Fault::new(Code::Clash, cause, "correct one of them, or change `sheet`"));
        }
        self.check_same_file_values(other)
    }

    /// The same for the name of the file alone.
    pub fn check_same_file_values(&self, other: &Self) -> Result<()> {
        if self.changed == other.changed {
            return Ok(());
        }
        let either = self.changed.iter().chain(&other.changed).take(1).flatten();
        let as_in_name: Vec<_> = either.map(|value| column_name(value)).collect();
        let shown = |name: &Self| {
            let values = name.changed.as_deref().unwrap_or(&as_in_name);
            values.iter().map(|value| excerpt(value)).collect::<Vec<_>>().join(", ")
        };
        let (first, second, path) = (shown(self), shown(other), &self.path);
        let cause = format!("the values `{first}` and `{second}` both give the file name {path}");
        let remedy = "correct one of them, or put a column that tells them apart in `name`";
        Err(Fault::new(Code::Clash, cause, remedy))
    }
}

impl Plan {
    pub fn new(encode: &Encode, chain: Arc<Chain>) -> Result<Self> {
        let columns = Arc::clone(&chain.columns);
        let mut key = columns.used_by(&encode.name, "name")?;
        let name_columns = key.len();
        if let Some(sheet) = &encode.sheet {
            key.extend(columns.used_by(sheet, "sheet")?);
        }
        let (encoder, shows_number) = match &encode.content {
            Content::Table(style) => (style.encoder(columns)?, false),
            Content::Text(style) => (
                text::encoder(style, chain.values.clone(), columns)?,
                numbers_rows(&style.template),
            ),
        };
        let names_each_row = numbers_rows(&encode.name);
        let counts = shows_number || names_each_row;
        let Encode { rows_per_file, name, .. } = encode;
        Ok(Self {
            is_sequential: counts || rows_per_file.is_some() || encoder.capacity == Capacity::One,
            chain,
            encoder: Arc::new(encoder),
            rows_per_file: *rows_per_file,
            names_each_row,
            name: name.clone(),
            sheet: encode.sheet.clone(),
            key,
            name_columns,
        })
    }

    /// The name of the file for a table without rows, if it gets one.
    pub fn name_without_rows(&self) -> Option<Result<Name>> {
        let needs_row =
            |name: &Variable| name.level() == Level::Record && !matches!(name, Variable::Part(_));
        let mut variables = self.sheet.iter().chain([&self.name]).flat_map(Template::variables);
        let has_file = self.encoder.capacity != Capacity::One && !variables.any(needs_row);
        has_file.then(|| {
            let values = self.chain.values.with(None);
            Ok(Name {
                path: self.name.path(&values)?,
                changed: None,
                sheet: self.sheet_for(&values)?,
            })
        })
    }

    fn sheet_for(&self, values: &Values<'_>) -> Result<Option<Box<str>>> {
        let Some(template) = &self.sheet else { return Ok(None) };
        let mut name = String::new();
        template.push_to(values, &mut name)?;
        Ok(Some(name.into()))
    }

    fn name_of(&self, row: &Row<'_>) -> Result<Name> {
        let record = Named(&self.chain.columns, row);
        let values = self.chain.values.with(Some(&record));
        let (name, sheet) = (self.name.path(&values)?, self.sheet_for(&values)?);
        if name.as_str().len() > LONGEST_NAME {
            let cause = format!("the file name `{}` is too long", excerpt(name.as_str()));
            return Err(Fault::new(
                Code::BadPath,
                cause,
                "use a column with short values in `name`",
            ));
        }
        let values = || self.key[..self.name_columns].iter().map(|column| row.get(*column));
        let is_changed = values().any(|value| column_name(value) != value);
        Ok(Name {
            path: name,
            sheet,
            changed: is_changed.then(|| values().map(str::to_owned).collect()),
        })
    }
}

impl Lookup {
    const MOST: usize = 1 << 17;

    /// What `find` gave for a row with the same name, or gives now.
    #[inline]
    pub fn slot(
        &mut self,
        plan: &Plan,
        row: &Row<'_>,
        find: impl FnOnce(Name) -> Result<usize>,
    ) -> Result<usize> {
        if plan.names_each_row {
            return find(plan.name_of(row)?);
        }
        if plan.key.is_empty() {
            return Ok(match self.only {
                Some((part, slot)) if part == row.part => slot,
                _ => self.only.insert((row.part, find(plan.name_of(row)?)?)).1,
            });
        }
        self.key.clear();
        for column in &plan.key {
            self.key.extend_from_slice(row.get(*column).as_bytes());
            // UTF-8 never holds this byte.
            self.key.push(0xff);
        }
        if row.part != 1 {
            self.key.extend(row.part.to_le_bytes());
        }
        if let Some(slot) = self.slots.get(&self.key) {
            return Ok(*slot);
        }
        let slot = find(plan.name_of(row)?)?;
        if self.slots.len() == Self::MOST {
            self.slots.clear();
        }
        self.slots.insert(self.key.clone(), slot);
        Ok(slot)
    }
}

impl Pieces {
    pub fn new(plan: Arc<Plan>) -> Self {
        let (lookup, by_name) = Default::default();
        Self { plan, pieces: Vec::new(), used: Vec::new(), lookup, by_name, bytes: 0, escaped: 0 }
    }

    /// The batch without its rows, if its buffers and names are few enough to be worth keeping.
    pub fn emptied(mut self) -> Option<Self> {
        for piece in &mut self.pieces {
            piece.bytes.clear();
            piece.rows = 0;
        }
        self.used.clear();
        (self.bytes, self.escaped) = (0, 0);
        let held: usize = self.pieces.iter().map(|piece| piece.bytes.capacity()).sum();
        (held <= BATCH_BYTES && self.lookup.slots.len() < BATCH_FILES).then_some(self)
    }

    /// Whether so many files are named that a batch saves nothing.
    pub fn is_scattered(&self) -> bool {
        self.used.len() >= BATCH_FILES
    }
}

impl Batch for Pieces {
    #[inline]
    fn take(&mut self, row: &mut Row<'_>) -> Result<()> {
        let Self { plan, pieces, lookup, by_name, .. } = self;
        let slot = lookup.slot(plan, row, |name| {
            let slot = *by_name.entry(name.place()).or_insert_with(|| {
                pieces.push(Piece { name: name.clone(), bytes: Vec::new(), rows: 0 });
                pieces.len() - 1
            });
            pieces[slot].name.check_same_values(&name).map(|()| slot)
        })?;
        let piece = &mut pieces[slot];
        if piece.rows == 0 {
            self.used.push(slot);
        }
        let before = piece.bytes.len();
        self.escaped += plan.encoder.append(row, piece.rows, &mut piece.bytes)?;
        piece.rows += 1;
        self.bytes += piece.bytes.len() - before;
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.bytes >= BATCH_BYTES || self.is_scattered()
    }
}
