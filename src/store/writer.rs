//! Writes entries to their staged paths. Small runs write in place; larger ones use all cores.

use std::{
    fs::File,
    io::{self, BufRead, Read, Write},
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    sync::Arc,
};

use jiff::Timestamp;
use rustix::fs::CWD;
use sha2::{Digest, Sha256};

use super::{link, names::same_but_for_case, style::Style};
use crate::{
    entry::{Body, Detached, Entry, Kind, Source, Spool},
    fault::{Code, Fault, OnPath, Result},
    fs,
    meter::Meter,
    pool::Pool,
};

/// Threads are worth starting once a run has had this much.
const IN_PLACE: usize = 512 << 10;
/// A stream up to this size is read into memory, so that another thread can write it.
const SMALL_STREAM: u64 = 1 << 20;
/// Files are handed over in batches, which keeps threads in different folders most of the time.
const BATCH: usize = 2 << 20;
/// What creating a file costs, in bytes' worth of writing.
const PER_FILE: usize = 16 << 10;
const IN_FLIGHT: usize = 16 << 20;

pub struct Written {
    pub size: u64,
    pub sha256: Option<String>,
}

/// The number that the caller gave a file, and how writing it went.
pub type Done = (usize, Result<Written>);

/// Writes the outputs of one pass. The first few are written on the caller's thread. Later ones
/// are gathered into batches for a pool of threads, so a file may be finished after [`Self::write`]
/// has returned, and its result comes with a later call.
pub struct Writer {
    file_writer: FileWriter,
    pool: Pool<Vec<Done>>,
    batch: Vec<(NewFile, Detached)>,
    batch_weight: usize,
    total_weight: usize,
    done: Vec<Done>,
}

/// Writes one file, on any thread.
#[derive(Clone)]
struct FileWriter {
    meter: Arc<Meter>,
    wants_sha256: bool,
}

struct NewFile {
    number: usize,
    path: PathBuf,
    mtime: Timestamp,
    /// The permission bits of the entry.
    mode: Option<u32>,
    style: Arc<Style>,
    writes_behind: bool,
}

impl Writer {
    pub fn new(meter: &Arc<Meter>, wants_sha256: bool) -> Self {
        Self {
            file_writer: FileWriter { meter: Arc::clone(meter), wants_sha256 },
            pool: Pool::new(IN_FLIGHT),
            batch: Vec::new(),
            batch_weight: 0,
            total_weight: 0,
            done: Vec::new(),
        }
    }

    /// Writes a file or link at `path`, now or later, that is meant for the root `target`. Gives the files that have been finished since the last call.
    pub fn write(
        &mut self,
        number: usize,
        (path, target): (PathBuf, &Path),
        entry: Entry<'_>,
        style: &Arc<Style>,
    ) -> Result<Vec<Done>> {
        let Entry { head, body } = entry;
        // A file for a server goes to the disk while it is sent, so it need not wait for that here.
        let writes_behind = style.durable && !fs::url::is_remote(target);
        let (mtime, mode, style) = (head.mtime, head.mode, Arc::clone(style));
        let new = NewFile { number, path, mtime, mode, style, writes_behind };
        let size = match &body {
            Body::Bytes(bytes) => Some(bytes.len() as u64),
            Body::Spool(_) => Some(0),
            _ => head.size,
        };
        let weight = size.map_or(BATCH, |size| size.min(BATCH as u64) as usize) + PER_FILE;
        self.total_weight = self.total_weight.saturating_add(weight);
        match (head.kind, body.detach()) {
            (Kind::Link(to), _) => {
                let made = symlink(to, &new.path).on("create", &new.path);
                let made = made.map_err(|fault| explain(fault, &new.path));
                self.done.push((number, made.map(|()| Written { size: 0, sha256: None })));
            }
            (_, Ok(Detached::Spool(spool))) => self.write_now(&new, Body::Spool(spool)),
            (_, Ok(body)) if self.total_weight <= IN_PLACE => self.write_now(&new, body.into()),
            (_, Ok(body)) => self.queue(new, body, weight),
            (_, Err(stream)) => match size.filter(|size| *size <= SMALL_STREAM) {
                Some(size) if self.total_weight > IN_PLACE => {
                    self.buffer_stream(new, stream, size, weight);
                }
                _ => self.write_now(&new, Body::Stream(stream)),
            },
        }
        while let Some(done) = self.pool.due() {
            self.done.extend(done?);
        }
        Ok(std::mem::take(&mut self.done))
    }

    /// Writes a small file about the run. The run's limits, which are on what its input yields, do not count it.
    /// `mode` stands for the permission bits of an entry.
    pub fn write_small(
        style: &Style,
        path: &Path,
        mode: Option<u32>,
        fill: impl FnOnce(&mut (dyn Write + Send)) -> Result<()>,
    ) -> Result<()> {
        let mut spool =
            Spool::create(path.to_owned(), style.creation_mode(mode), false, Arc::default())?;
        fill(&mut spool)?;
        let file = spool.keep()?;
        style.finish_file(&file, path, Timestamp::now())?;
        fs::close(file).on("write", path)
    }

    /// Waits for every file.
    pub fn drain(&mut self) -> Result<Vec<Done>> {
        self.send_batch();
        while let Some(done) = self.pool.wait() {
            self.done.extend(done?);
        }
        Ok(std::mem::take(&mut self.done))
    }

    fn write_now(&mut self, new: &NewFile, body: Body<'_>) {
        self.done.push((new.number, self.file_writer.write(new, body)));
    }

    /// Reads a stream that should have `size` bytes. One that has more is written in place.
    fn buffer_stream(&mut self, new: NewFile, stream: &mut dyn BufRead, size: u64, weight: usize) {
        let mut bytes = Vec::with_capacity(size as usize + 1);
        match stream.take(size + 1).read_to_end(&mut bytes) {
            Err(error) => self.done.push((new.number, Err(error.into()))),
            Ok(got) if got as u64 <= size => self.queue(new, Detached::Bytes(bytes), weight),
            Ok(_) => self.write_now(&new, Body::Stream(&mut bytes.as_slice().chain(stream))),
        }
    }

    fn queue(&mut self, new: NewFile, body: Detached, weight: usize) {
        // A source may hold a descriptor of its own, and those must not pile up.
        let holds_file = matches!(&body, Detached::Source(source) if source.volumes().is_some());
        self.batch_weight += if holds_file { BATCH } else { weight };
        self.batch.push((new, body));
        if self.batch_weight >= BATCH {
            self.send_batch();
        }
    }

    fn send_batch(&mut self) {
        let (batch, file_writer) = (std::mem::take(&mut self.batch), self.file_writer.clone());
        if !batch.is_empty() {
            let write = move |(new, body): (NewFile, Detached)| {
                (new.number, file_writer.write(&new, body.into()))
            };
            let weight = std::mem::take(&mut self.batch_weight);
            self.pool.push(weight, move || Ok(batch.into_iter().map(write).collect()));
        }
    }
}

impl FileWriter {
    fn write(&self, new: &NewFile, body: Body<'_>) -> Result<Written> {
        self.meter.check()?;
        let (file, written) = match body {
            Body::Spool(spool) if !self.wants_sha256 && can_adopt(&spool, &new.path) => {
                adopt(spool, new)?
            }
            Body::Source(source)
                if !self.wants_sha256
                    && let Some(file) = link(&source, new)? =>
            {
                (file, Written { size: source.len(), sha256: None })
            }
            body => self.copy(body, new)?,
        };
        new.style.finish_file(&file, &new.path, new.mtime)?;
        fs::close(file).on("write", &new.path)?;
        Ok(written)
    }

    fn copy(&self, body: Body<'_>, new: &NewFile) -> Result<(File, Written)> {
        let mode = new.style.creation_mode(new.mode);
        let spool =
            Spool::create(new.path.clone(), mode, new.writes_behind, Arc::clone(&self.meter));
        let spool = spool.map_err(|fault| explain(fault, &new.path))?.uncached();
        let mut out = Hashing { spool, hash: self.wants_sha256.then(Sha256::new) };
        let size = body.write_to(&mut out)?;
        let sha256 = out.hash.map(|hash| hex::encode(hash.finalize()));
        Ok((out.spool.keep()?, Written { size, sha256 }))
    }
}

/// Whether a spool may be renamed to the staged path and still be as if created there.
fn can_adopt(spool: &Spool, staged: &Path) -> bool {
    staged.starts_with(fs::parent(spool.path()))
}

fn adopt(spool: Spool, new: &NewFile) -> Result<(File, Written)> {
    let (from, size) = (spool.path().to_owned(), spool.len());
    let file = spool.keep()?;
    let renamed = fs::rename_new(&from, CWD, &new.path).on("create", &new.path);
    renamed.map_err(|fault| explain(fault, &new.path))?;
    new.style.adjust_mode(&file, &new.path, new.mode)?;
    Ok((file, Written { size, sha256: None }))
}

/// Gives the staged file, if the source's own file could become that.
fn link(source: &Source, new: &NewFile) -> Result<Option<File>> {
    let file = source.take_offered_file().filter(|_| source.len() >= link::SMALLEST);
    let Some(file) = file else { return Ok(None) };
    let is_linked = link::try_link(file, &new.path, new.style.creation_mode(new.mode), &new.style)?;
    is_linked.then(|| file.try_clone().on("open", &new.path)).transpose()
}

/// Some file systems refuse names that Linux allows. That is the input's fault: waiting will not help.
pub(super) fn explain(fault: Fault, path: &Path) -> Fault {
    match path.symlink_metadata() {
        Ok(_) => same_but_for_case(path),
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => Fault::new(
            Code::BadPath,
            "the target's file system does not allow this name",
            "set `target-names = \"windows\"`",
        ),
        Err(_) => fault,
    }
}

struct Hashing {
    spool: Spool,
    hash: Option<Sha256>,
}

impl Write for Hashing {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.spool.write(bytes)?;
        if let Some(hash) = &mut self.hash {
            hash.update(&bytes[..written]);
        }
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
