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
    meter::Meter,
};

/// Write-back is started at this interval, so that the flush at the end finds little left to do.
const WRITE_BACK: u64 = 2 << 20;

/// Unbuffered. Its errors carry a fault, and its bytes count towards `max-unpacked-size`.
pub struct Spool {
    path: PathBuf,
    mode: u32,
    file: Option<File>,
    position: u64,
    len: u64,
    /// How far write-back has been started; `None` if the run flushes nothing.
    written_back: Option<u64>,
    meter: Arc<Meter>,
    kept: bool,
}

impl Spool {
    pub fn create(path: PathBuf, mode: u32, durable: bool, meter: Arc<Meter>) -> Result<Self> {
        let file = Some(create(&path, mode)?);
        let written_back = durable.then_some(0);
        Ok(Self { path, mode, file, position: 0, len: 0, written_back, meter, kept: false })
    }

    /// For a file that is only read back, and so need never reach the disk.
    pub fn scratch(mut self) -> Self {
        self.written_back = None;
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

    /// Keeps only the first `len` bytes. The next write goes behind them.
    pub fn truncate(&mut self, len: u64) -> Result<()> {
        let file = self.take_file()?;
        self.file.insert(file).set_len(len).on("write", &self.path)?;
        (self.position, self.len) = (len, len);
        self.written_back = self.written_back.map(|done| done.min(len));
        Ok(())
    }

    /// Puts an empty file in the place of this one. Whoever has the old one open can still read it.
    pub fn start_afresh(&mut self) -> Result<()> {
        self.close()?;
        fs::remove_file(&self.path).on("remove", &self.path)?;
        self.file = Some(create(&self.path, self.mode)?);
        (self.position, self.len, self.written_back) = (0, 0, self.written_back.and(Some(0)));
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
        if let Some(from) = self.written_back.filter(|from| self.len - from >= WRITE_BACK) {
            // The last page is still being filled, and writing it twice would stall on the first.
            let to = self.len & !0xffff;
            crate::fs::start_write_back(file, from..to);
            self.written_back = Some(to);
        }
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
