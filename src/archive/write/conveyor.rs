//! Cuts content into pieces, has them compressed on all cores, and writes them to their archives in order.

use std::{
    collections::{BTreeMap, VecDeque},
    io::{self, Write},
    sync::Arc,
};

use crc32fast::Hasher;
use sha2::{Digest, Sha256};

use super::{
    Added, Envelope,
    codec::{Codec, Piece},
};
use crate::{
    entry::{Body, Spool},
    fault::Result,
    meter::Meter,
    pool::Pool,
};

const OPEN_FILES: usize = 16;
/// What a job weighs besides its content, so that empty files cannot queue without bound.
const JOB_WEIGHT: usize = 1 << 10;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ArchiveId(usize);

pub struct Conveyor {
    codec: Codec,
    piece_size: usize,
    meter: Arc<Meter>,
    pool: Pool<(ArchiveId, Piece)>,
    archives: Vec<(Box<dyn Envelope>, Spool)>,
    /// Content that does not fill a piece yet.
    waiting: BTreeMap<ArchiveId, Vec<u8>>,
    waiting_bytes: usize,
    /// The archives whose files may be open, the oldest first.
    open: VecDeque<ArchiveId>,
}

impl Conveyor {
    pub fn new(codec: Codec, meter: Arc<Meter>) -> Self {
        Self {
            codec,
            piece_size: codec.piece_size(),
            meter,
            pool: Pool::new(codec.budget()),
            archives: Vec::new(),
            waiting: BTreeMap::new(),
            waiting_bytes: 0,
            open: VecDeque::new(),
        }
    }

    pub(super) fn open(&mut self, envelope: Box<dyn Envelope>, out: Spool) -> Result<ArchiveId> {
        let archive = ArchiveId(self.archives.len());
        self.archives.push((envelope, out));
        self.note_open(archive)?;
        Ok(archive)
    }

    fn note_open(&mut self, archive: ArchiveId) -> Result<()> {
        if self.open.contains(&archive) {
            return Ok(());
        }
        self.open.push_back(archive);
        let too_many = self.open.len() > OPEN_FILES;
        match self.open.pop_front_if(|_| too_many) {
            Some(oldest) => self.archives[oldest.0].1.close(),
            None => Ok(()),
        }
    }

    pub fn archives(&self) -> impl Iterator<Item = ArchiveId> + use<> {
        (0..self.archives.len()).map(ArchiveId)
    }

    pub(super) fn envelope(&mut self, archive: ArchiveId) -> &mut dyn Envelope {
        &mut *self.archives[archive.0].0
    }

    /// Pushes a whole body, and gives its CRC too.
    pub fn push_body(
        &mut self,
        archive: ArchiveId,
        body: Body<'_>,
        is_hashed: bool,
    ) -> Result<(Added, u32)> {
        let sha256 = is_hashed.then(Sha256::new);
        let mut inlet = Inlet { conveyor: self, archive, crc: Hasher::new(), sha256 };
        let size = body.write_to(&mut inlet)?;
        let sha256 = inlet.sha256.map(|hash| hash.finalize().into());
        Ok((Added { size, sha256 }, inlet.crc.finalize()))
    }

    /// A full piece waits until more comes, since only then is it known not to be the last.
    pub fn push(&mut self, archive: ArchiveId, mut bytes: &[u8]) -> Result<()> {
        loop {
            let piece = self.waiting.entry(archive).or_default();
            let (now, later) = bytes.split_at(bytes.len().min(self.piece_size - piece.len()));
            piece.extend_from_slice(now);
            self.waiting_bytes += now.len();
            if later.is_empty() {
                return Ok(());
            }
            self.cut(archive, false)?;
            self.waiting.insert(archive, Vec::with_capacity(self.piece_size));
            bytes = later;
        }
    }

    /// Sends what waits for the archive off as a piece, even if it is nothing.
    pub fn cut(&mut self, archive: ArchiveId, last: bool) -> Result<()> {
        let raw = self.waiting.remove(&archive).unwrap_or_default();
        self.waiting_bytes -= raw.len();
        let (codec, meter) = (self.codec, Arc::clone(&self.meter));
        let weight = raw.len() + JOB_WEIGHT;
        self.pool.push(weight, move || Ok((archive, codec.compress(raw, last, &meter)?)));
        while let Some(done) = self.pool.due() {
            self.write(done?)?;
        }
        Ok(())
    }

    /// Gives up some compression when many archives each hold part of a piece.
    pub fn bound_memory(&mut self) -> Result<()> {
        if self.waiting_bytes > (2 * self.piece_size).max(8 << 20) {
            while let Some(archive) = self.waiting.keys().next().copied() {
                self.cut(archive, false)?;
            }
        }
        Ok(())
    }

    fn write(&mut self, (archive, piece): (ArchiveId, Piece)) -> Result<()> {
        self.note_open(archive)?;
        let (envelope, out) = &mut self.archives[archive.0];
        envelope.write(piece, out)
    }

    pub fn finish(mut self) -> Result<impl Iterator<Item = Result<Spool>>> {
        while let Some(done) = self.pool.wait() {
            self.write(done?)?;
        }
        Ok(self.archives.into_iter().map(|(envelope, mut out)| {
            envelope.finish(&mut out)?;
            out.close()?;
            Ok(out)
        }))
    }
}

struct Inlet<'a> {
    conveyor: &'a mut Conveyor,
    archive: ArchiveId,
    crc: Hasher,
    sha256: Option<Sha256>,
}

impl Write for Inlet<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.crc.update(bytes);
        self.sha256.iter_mut().for_each(|hash| hash.update(bytes));
        self.conveyor.push(self.archive, bytes)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
