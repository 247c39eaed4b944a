//! Bytes that any thread can read at any offset: a file, or volumes laid end to end.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    ops::Range,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use super::Spool;
use crate::{
    fault::{Code, Fault, OnPath, Result},
    meter::Meter,
};

#[derive(Clone)]
pub struct Source {
    files: Arc<Files>,
    range: Range<u64>,
}

struct Files {
    volumes: Vec<Volume>,
    meter: Arc<Meter>,
    /// Whether what is read counts as input.
    is_input: bool,
    /// See [`Source::offer_file`].
    is_offered: AtomicBool,
    /// Keeps a spooled file on disk for as long as it is read.
    _spool: Option<Spool>,
}

/// Where the bytes of one volume are read from.
pub enum Stored {
    InFile(File),
    /// A small file that has been read whole.
    InMemory(Vec<u8>),
}

struct Volume {
    stored: Stored,
    path: PathBuf,
    /// Its place among the volumes laid end to end.
    range: Range<u64>,
}

impl Source {
    /// An input, from its open volumes in order, each with its path and size.
    pub fn of_input(volumes: Vec<(Stored, PathBuf, u64)>, meter: Arc<Meter>) -> Self {
        Self::new(volumes, meter, true, None)
    }

    /// A file as it is now. What is read of it counts as input.
    pub fn of_file(path: &Path, meter: &Arc<Meter>) -> Result<Self> {
        let file = crate::fs::open_plain(path).on("read", path)?;
        let size = file.metadata().on("read", path)?.len();
        Ok(Self::of_input(vec![(Stored::InFile(file), path.to_owned(), size)], Arc::clone(meter)))
    }

    pub fn of_spool(mut spool: Spool) -> Result<Self> {
        spool.close()?;
        let path = spool.path().to_owned();
        let file = Stored::InFile(File::open(&path).on("read", &path)?);
        Ok(Self::new(
            vec![(file, path, spool.len())],
            Arc::clone(spool.meter()),
            false,
            Some(spool),
        ))
    }

    pub(super) fn new(
        files: Vec<(Stored, PathBuf, u64)>,
        meter: Arc<Meter>,
        is_input: bool,
        spool: Option<Spool>,
    ) -> Self {
        let mut end = 0;
        let mut volumes = Vec::new();
        for (stored, path, size) in files {
            volumes.push(Volume { stored, path, range: end..end + size });
            end += size;
        }
        Self {
            files: Arc::new(Files {
                volumes,
                meter,
                is_input,
                is_offered: false.into(),
                _spool: spool,
            }),
            range: 0..end,
        }
    }

    pub fn len(&self) -> u64 {
        self.range.end - self.range.start
    }

    pub fn meter(&self) -> &Arc<Meter> {
        &self.files.meter
    }

    /// `length` bytes from `offset`, if the source has them.
    pub fn slice(&self, offset: u64, length: u64) -> Option<Self> {
        let start = self.range.start.checked_add(offset)?;
        let end = start.checked_add(length).filter(|end| *end <= self.range.end)?;
        Some(Self { files: Arc::clone(&self.files), range: start..end })
    }

    /// The files that hold this source and nothing else, each with its place in it. A slice has none.
    pub fn volumes(&self) -> Option<Vec<(&Path, Range<u64>)>> {
        let volumes = &self.files.volumes;
        let whole = self.range == (0..volumes.last()?.range.end);
        whole.then(|| volumes.iter().map(|v| (v.path.as_path(), v.range.clone())).collect())
    }

    /// As [`Self::volumes`], but only if there are several.
    pub fn volume_set(&self) -> Option<Vec<(&Path, Range<u64>)>> {
        self.volumes().filter(|volumes| volumes.len() > 1)
    }

    /// Says that the file is dropwright's own, and is not needed unchanged once its run has
    /// published. So one output may be this very file, instead of a copy of it.
    pub fn offer_file(&self) {
        self.files.is_offered.store(true, Relaxed);
    }

    /// The file that was offered, if this source is all of it. Only the first caller gets it.
    pub fn take_offered_file(&self) -> Option<&File> {
        match &self.files.volumes[..] {
            [Volume { stored: Stored::InFile(file), range, .. }] if *range == self.range => {
                self.files.is_offered.swap(false, Relaxed).then_some(file)
            }
            _ => None,
        }
    }

    /// Reads some bytes from `offset`; 0 only at the end.
    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize> {
        let at = self.range.start.saturating_add(offset);
        if at >= self.range.end || buffer.is_empty() {
            return Ok(0);
        }
        let Files { volumes, meter, is_input, .. } = &*self.files;
        let volume = &volumes[volumes.partition_point(|volume| volume.range.end <= at)];
        let wanted = (volume.range.end.min(self.range.end) - at).min(buffer.len() as u64) as usize;
        let (buffer, start) = (&mut buffer[..wanted], at - volume.range.start);
        let got = match &volume.stored {
            Stored::InFile(file) => file.read_at(buffer, start).on("read", &volume.path)?,
            Stored::InMemory(bytes) => (&bytes[start as usize..]).read(buffer)?,
        };
        if got == 0 {
            let cause = format!("{} shrank while it was read", volume.path.display());
            return Err(Fault::new(Code::Changed, cause, "it is tried again when it has settled"));
        }
        meter.read(if *is_input { got as u64 } else { 0 })?;
        Ok(got)
    }

    pub fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        Ok(SourceReader { source: self.clone(), position: offset }.read_exact(buffer)?)
    }

    /// An unbuffered reader from the start.
    pub fn reader(&self) -> SourceReader {
        SourceReader { source: self.clone(), position: 0 }
    }
}

pub struct SourceReader {
    source: Source,
    position: u64,
}

impl Read for SourceReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let got = self.source.read_at(buffer, self.position)?;
        self.position += got as u64;
        Ok(got)
    }
}

impl Seek for SourceReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
            SeekFrom::End(step) => self.source.len().checked_add_signed(step),
        };
        self.position =
            position.ok_or_else(|| Fault::damaged("an offset lies outside the file"))?;
        Ok(self.position)
    }
}
