//! What flows through a pipeline: entries, each a head that describes it and a body of bytes.

mod ahead;
mod body;
mod scratch;
mod source;
mod spool;
mod values;

use std::{fmt::Debug, path::PathBuf, sync::Arc};

use jiff::Timestamp;

pub use ahead::Ahead;
pub use body::{Body, Coded, Detached, read_buffered};
pub use scratch::Scratch;
pub use source::{Source, SourceReader, Stored};
pub use spool::Spool;
pub use values::{RecordValues, RunValues, Values};

use crate::{fault::Result, pattern::RelPath};

/// The permission bits that let the owner, the group and others run a file.
const EXECUTE: u32 = 0o111;

pub struct Entry<'a> {
    pub head: Head,
    pub body: Body<'a>,
}

/// Takes the entries that a step yields.
pub trait Sink {
    fn put(&mut self, entry: Entry<'_>) -> Result<()>;

    /// Whether what is put here becomes an output as it is, and is flushed to the disk.
    fn is_durable_target(&self) -> bool {
        false
    }
}

/// Makes a new, empty file in the run's staging folder.
pub type NewSpool<'a> = &'a dyn Fn() -> Result<Spool>;

/// How an archive is added to the one that lies at its target. The commit calls it, since only the
/// commit knows the target and keeps other runs away from it.
pub trait Append: Debug + Send + Sync {
    /// Gives an archive with the members of both.
    fn append(&self, old: &Source, new: &Source, spool: NewSpool<'_>) -> Result<Spool>;
}

#[derive(Clone, Debug)]
pub struct Head {
    pub origin: Origin,
    pub path: RelPath,
    pub kind: Kind,
    /// As declared, where that is known before the body is read.
    pub size: Option<u64>,
    pub mtime: Timestamp,
    /// The permission bits that decide who may read the entry once it is published. What is made of
    /// an entry keeps them, a file made of several takes the most closed, and an archive that others
    /// cannot read closes its entries to others. `None` where the archive has no Unix modes.
    pub mode: Option<u32>,
    /// The permission bits that the entry has in its archive, before that archive's own closed
    /// them. `pack` stores these, so that repacking changes no entry.
    pub mode_in_archive: Option<u32>,
    /// The path in the archive, before stripping and conversion.
    pub source_entry: String,
    /// For the `detail` column of the result table.
    pub note: Option<String>,
    pub input: Arc<Input>,
    /// The other inputs that have gone into it, under `collect`.
    pub merged: Vec<Arc<Input>>,
    /// The closest archive around the entry.
    pub archive: Option<Arc<Archive>>,
    /// The groups of the selector that matched, from group 0.
    pub groups: Vec<String>,
    /// The sheet of a workbook that the entry's records come from.
    pub sheet: Option<String>,
    /// How many steps have taken it with `keep-input`. Each numbers what it makes from 0.
    pub times_kept: u32,
    /// A step has made it of the content of entries, which may have come from several inputs.
    pub is_converted: bool,
    /// An empty folder that nobody asked for. `pack` stores it, and no target gets it.
    pub is_only_for_packing: bool,
    /// Set for an archive that is to be added to the one at its target.
    pub append: Option<Arc<dyn Append>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    /// A folder that is wanted even if it stays empty. Its body is empty.
    Folder,
    /// A symbolic link and what it points to. Its body is empty.
    Link(String),
}

/// An entry's index at each level, from its input inward. It is the entry's identity and its
/// place in every order, so that no result depends on the timing of threads.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Origin(Vec<u64>);

/// The dropped file, volume set or folder that an entry comes from.
#[derive(Debug)]
pub struct Input {
    /// Absolute; for a volume set, the volume that stands for it.
    pub file: PathBuf,
    /// Below the input folder.
    pub path: RelPath,
    /// Of all volumes together.
    pub size: u64,
    pub mtime: Timestamp,
    /// The groups of the input glob, from group 0.
    pub groups: Vec<String>,
    pub is_folder: bool,
}

/// An archive that a step opened.
#[derive(Debug)]
pub struct Archive {
    /// Its file name.
    pub name: String,
    /// The `id` of the step.
    pub step: Option<String>,
    pub outer: Option<Arc<Archive>>,
}

impl Origin {
    /// Of the input at `index` in its run.
    pub fn input(index: u32) -> Self {
        Self(vec![index.into()])
    }

    /// Whether this is an input itself, and nothing that is in it or made of it.
    pub fn is_input(&self) -> bool {
        self.0.len() == 1
    }

    pub fn input_index(&self) -> usize {
        self.0[0] as usize
    }

    /// The index of the input's member or entry that this is, or was made from.
    pub fn index_in_input(&self) -> Option<u32> {
        self.0.get(1).map(|index| *index as u32)
    }

    /// The order of result rows: an archive's order, and a file after what was made of it.
    pub fn listing_order(&self, other: &Self) -> std::cmp::Ordering {
        let shared = self.0.len().min(other.0.len());
        self.0[..shared].cmp(&other.0[..shared]).then(other.0.len().cmp(&self.0.len()))
    }

    /// Whether this is `other` or was made from it.
    pub fn descends_from(&self, other: &Self) -> bool {
        self.0.starts_with(&other.0)
    }
}

impl Head {
    /// The head of an input, before any step. Its `mode` is set when the file is opened.
    pub fn of_input(index: u32, input: Arc<Input>) -> Self {
        Self {
            origin: Origin::input(index),
            path: input.path.clone(),
            kind: Kind::File,
            size: Some(input.size),
            mtime: input.mtime,
            mode: None,
            mode_in_archive: None,
            source_entry: input.path.to_string(),
            note: None,
            input,
            merged: Vec::new(),
            archive: None,
            groups: Vec::new(),
            sheet: None,
            times_kept: 0,
            is_converted: false,
            is_only_for_packing: false,
            append: None,
        }
    }

    /// Whether `other` comes from an input that this is not yet known to hold. Inputs come in turn.
    pub fn lacks_input_of(&self, other: &Self) -> bool {
        !Arc::ptr_eq(self.merged.last().unwrap_or(&self.input), &other.input)
    }

    /// Notes that `other` has gone into this entry.
    pub fn merge_inputs(&mut self, other: &Self) {
        if self.lacks_input_of(other) || !other.merged.is_empty() {
            self.merged.extend([&other.input].into_iter().chain(&other.merged).cloned());
        }
    }

    /// Whether this is a file as its sender dropped it, which may still be growing.
    pub fn is_dropped_file(&self) -> bool {
        self.origin.is_input() || self.archive.is_none() && !self.is_converted
    }

    /// Whether users who are neither the owner nor in the group could not read the entry.
    pub fn is_closed_to_others(&self) -> bool {
        self.mode.is_some_and(|mode| mode & 0o004 == 0)
    }

    /// Takes away each permission that `other` lacks, for a file that is made of several.
    pub fn restrict_mode(&mut self, other: Option<u32>) {
        if let Some(other) = other {
            self.mode = Some(self.mode.unwrap_or(!EXECUTE) & other & 0o777);
        }
    }

    pub fn origin_of_child(&self, index: u32) -> Origin {
        let level = u64::from(self.times_kept) << 32 | u64::from(index);
        Origin([self.origin.0.as_slice(), &[level]].concat())
    }

    /// The head of the file number `index` that is made from this entry. It is not executable.
    pub fn child(&self, index: u32, path: RelPath) -> Self {
        Self {
            origin: self.origin_of_child(index),
            path,
            kind: Kind::File,
            size: None,
            mtime: self.mtime,
            mode: self.mode.map(|mode| mode & !EXECUTE),
            mode_in_archive: None,
            source_entry: self.source_entry.clone(),
            note: self.note.clone(),
            input: Arc::clone(&self.input),
            merged: self.merged.clone(),
            archive: self.archive.clone(),
            groups: self.groups.clone(),
            sheet: self.sheet.clone(),
            times_kept: 0,
            is_converted: self.is_converted,
            is_only_for_packing: false,
            append: None,
        }
    }
}
