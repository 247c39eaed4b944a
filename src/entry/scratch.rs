//! A file without a name, for bytes that must not lie near a target. No other process can open it,
//! and it vanishes when it is closed, also in a crash.

use std::{
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{Source, Stored};
use crate::{
    fault::{OnPath, Result},
    fs::WriteBehind,
    meter::Meter,
};

/// Free space is looked at again after this many bytes.
const STEP: u64 = 8 << 20;

/// Unbuffered. Its errors carry a fault, and it obeys `max-unpacked-size` and `min-free-space`.
pub struct Scratch {
    file: File,
    folder: PathBuf,
    len: u64,
    next_look: u64,
    write_behind: Option<WriteBehind>,
    meter: Arc<Meter>,
}

impl Scratch {
    pub fn create(folder: &Path, meter: &Arc<Meter>) -> Result<Self> {
        let file = tempfile::tempfile_in(folder).on("write to", folder)?;
        Ok(Self {
            file,
            folder: folder.to_owned(),
            len: 0,
            next_look: 0,
            write_behind: None,
            meter: Arc::clone(meter),
        })
    }

    /// Has it written to the disk as it grows, because it is likely to become an output.
    pub fn write_behind(&mut self) {
        self.write_behind = Some(WriteBehind::default());
    }

    pub fn into_source(self) -> Source {
        let source = Source::new(
            vec![(Stored::InFile(self.file), self.folder, self.len)],
            self.meter,
            false,
            None,
        );
        source.offer_file();
        source
    }
}

impl Write for Scratch {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.len >= self.next_look {
            let free = crate::fs::free_space(&self.folder).on("open", &self.folder)?;
            self.meter.within_free_space(free, &self.folder)?;
            self.next_look = self.len + STEP;
        }
        self.meter.stored(bytes.len() as u64)?;
        self.file.write_all(bytes).on("write to", &self.folder)?;
        self.len += bytes.len() as u64;
        self.write_behind.iter_mut().for_each(|behind| behind.follow(&self.file, self.len));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
