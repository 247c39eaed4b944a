//! A file that a run writes in its staging folder. It vanishes unless it is kept.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, Seek, SeekFrom, Write},
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::Arc,
};

use crate::{
    fault::{OnPath, Result},
    fs::WriteBehind,
    meter::Meter,
};

/// Unbuffered. Its errors carry a fault, and its bytes count towards `max-unpacked-size`.
pub struct Spool {
    path: PathBuf,
    mode: u32,
    file: Option<File>,
    position: u64,
    len: u64,
    /// `None` if the run flushes nothing.
    write_behind: Option<WriteBehind>,
    meter: Arc<Meter>,
    kept: bool,
}

impl Spool {
    pub fn create(
        path: PathBuf,
        mode: u32,
        writes_behind: bool,
        meter: Arc<Meter>,
    ) -> Result<Self> {
        let file = Some(create(&path, mode)?);
        let write_behind = writes_behind.then(WriteBehind::default);
        Ok(Self { path, mode, file, position: 0, len: 0, write_behind, meter, kept: false })
    }

    /// For a file that is only read back, and so need never reach the disk.
    pub fn scratch(mut self) -> Self {
        self.write_behind = None;
        self
    }

    /// For a file that is published as it is written. See [`WriteBehind::uncached`].
    pub fn uncached(mut self) -> Self {
        self.write_behind = self.write_behind.map(|_| WriteBehind::uncached());
        self
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn meter(&self) -> &Arc<Meter> {
        &self.meter
    }

    /// Gives the descriptor back. The next write opens the file again.
    pub fn close(&mut self) -> Result<()> {
        self.file.take().map_or(Ok(()), |file| crate::fs::close(file).on("write", &self.path))
    }

    /// Waits until all that has been written is on disk, unless the run flushes nothing.
    pub fn sync(&mut self) -> Result<()> {
        let file = self.file.as_ref().filter(|_| self.write_behind.is_some());
        file.map_or(Ok(()), |file| file.sync_data().on("flush", &self.path))
    }

    /// Keeps only the first `len` bytes. The next write goes behind them.
    pub fn truncate(&mut self, len: u64) -> Result<()> {
        let file = self.take_file()?;
        self.file.insert(file).set_len(len).on("write", &self.path)?;
        (self.position, self.len) = (len, len);
        Ok(())
    }

    /// Puts an empty file in the place of this one. Whoever has the old one open can still read it.
    pub fn start_afresh(&mut self) -> Result<()> {
        self.close()?;
        fs::remove_file(&self.path).on("remove", &self.path)?;
        self.file = Some(create(&self.path, self.mode)?);
        (self.position, self.len) = (0, 0);
        Ok(())
    }

    /// Leaves the file on disk, in the caller's charge.
    pub fn keep(mut self) -> Result<File> {
        let file = self.take_file()?;
        self.kept = true;
        Ok(file)
    }

    fn take_file(&mut self) -> Result<File> {
        let reopen = || OpenOptions::new().write(true).open(&self.path).on("write", &self.path);
        self.file.take().map_or_else(reopen, Ok)
    }
}

fn create(path: &Path, mode: u32) -> Result<File> {
    OpenOptions::new().write(true).create_new(true).mode(mode).open(path).on("create", path)
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let end = self.position + bytes.len() as u64;
        self.meter.stored(end.saturating_sub(self.len))?;
        let file = self.take_file()?;
        let file = self.file.insert(file);
        file.write_all_at(bytes, self.position).on("write", &self.path)?;
        self.position = end;
        self.len = self.len.max(end);
        self.write_behind.iter_mut().for_each(|behind| behind.follow(file, self.len));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for Spool {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = match to {
            SeekFrom::Start(offset) => offset,
            SeekFrom::Current(step) => self.position.saturating_add_signed(step),
            SeekFrom::End(step) => self.len.saturating_add_signed(step),
        };
        Ok(self.position)
    }
}

impl Drop for Spool {
    fn drop(&mut self) {
        if !self.kept {
            // What stays goes with the staging folder.
            let _ = fs::remove_file(&self.path);
        }
    }
}
