//! Writes archives, any number of them at a time, in one pass over their members.
//!
//! Every format is written the same way. Content is cut into pieces, the pieces are compressed on
//! all cores, and the format's [`Envelope`] gets them back in order. Between pieces an archive
//! needs neither a compressor nor an open file, so a run can fill very many in any order.

mod bzip2;
mod cipher;
mod codec;
mod conveyor;
mod format;
mod lzma;
mod sevenz;
mod stream;
mod tar;
mod zip;
mod zstd;

use std::{collections::HashMap, sync::Arc};

use jiff::{Timestamp, tz::TimeZone};

use cipher::SevenZKey;
use codec::{Codec, Method, Piece};
pub use conveyor::ArchiveId;
use conveyor::Conveyor;
use format::Container;
pub use format::Format;

use crate::{
    entry::{Body, Kind, Spool},
    fault::{Fault, Result},
    meter::Meter,
    pattern::RelPath,
};

/// A file, folder or link in an archive.
#[derive(Clone)]
pub struct Member {
    pub path: RelPath,
    pub kind: Kind,
    pub mtime: Timestamp,
    /// `None` for the usual ones of its kind.
    pub permissions: Option<u32>,
}

impl Member {
    /// As zip and tar spell it.
    fn name(&self) -> String {
        format!("{}{}", self.path, if self.kind == Kind::Folder { "/" } else { "" })
    }

    fn mode(&self) -> u32 {
        match self.kind {
            Kind::File => 0o100_000 | self.permissions.unwrap_or(0o644),
            Kind::Folder => 0o040_000 | self.permissions.unwrap_or(0o755),
            Kind::Link(_) => 0o120_777,
        }
    }

    /// The mode above the attributes of DOS, as zip and 7z keep it.
    fn attributes(&self) -> u32 {
        self.mode() << 16 | if self.kind == Kind::Folder { 0x10 } else { 0 }
    }
}

/// The content that a member had.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Added {
    pub size: u64,
    /// See [`Packer::hashing`].
    pub sha256: Option<[u8; 32]>,
}

/// What a format puts around compressed pieces.
trait Envelope {
    /// Comes before any piece that holds content of the member.
    fn begin(&mut self, _member: &Member) -> Result<()> {
        Ok(())
    }

    /// All content of the member has been read, though not all of its pieces have come.
    fn end(&mut self, _member: &Member, _size: u64, _crc: u32) {}

    fn write(&mut self, piece: Piece, out: &mut Spool) -> Result<()>;

    fn finish(self: Box<Self>, _out: &mut Spool) -> Result<()> {
        Ok(())
    }
}

/// The archives of one format that a run is writing.
///
/// After a fault it still takes members, so that their own faults are found, but its archives are
/// of no use.
pub struct Packer {
    container: Container,
    codec: Codec,
    /// For the local times of zip.
    zone: TimeZone,
    keys: HashMap<String, SevenZKey>,
    /// Made for the first archive that needs it.
    zstd: Option<zstd::Idle>,
    is_hashing: bool,
    conveyor: Conveyor,
}

impl Packer {
    /// `level` is one of [`Format::levels`].
    pub fn new(format: Format, level: u32, zone: TimeZone, meter: Arc<Meter>) -> Self {
        let codec = Codec { method: format.method(level), level };
        let conveyor = Conveyor::new(codec, meter);
        Self {
            container: format.container(),
            codec,
            zone,
            keys: HashMap::new(),
            zstd: None,
            is_hashing: false,
            conveyor,
        }
    }

    /// Sets whether [`Self::add`] gives the hash of each member.
    pub fn hashing(self, is_hashing: bool) -> Self {
        Self { is_hashing, ..self }
    }

    /// Goes on with a zip. `out` holds the data of `count` members, and `directory` their records.
    pub fn resume_zip(
        &mut self,
        out: Spool,
        password: Option<&str>,
        directory: Vec<u8>,
        count: u64,
    ) -> Result<ArchiveId> {
        let zip = zip::Zip::new(self.codec, self.zone.clone(), password.map(str::to_owned));
        self.conveyor.open(Box::new(zip.after(directory, count)), out)
    }

    /// Begins an archive in `out`. Only a format that [`Format::can_encrypt`] is given a password.
    pub fn create(&mut self, mut out: Spool, password: Option<&str>) -> Result<ArchiveId> {
        let codec = self.codec;
        let envelope: Box<dyn Envelope> = match (self.container, codec.method) {
            (Container::Zip, _) => {
                Box::new(zip::Zip::new(codec, self.zone.clone(), password.map(str::to_owned)))
            }
            (Container::SevenZ, _) => {
                let key = password.map(|password| self.key(password)).transpose()?;
                Box::new(sevenz::SevenZ::new(codec, key, &mut out)?)
            }
            (_, Method::Deflate) => Box::new(stream::Gzip::default()),
            (_, Method::Lzma2) => Box::new(stream::Xz::new(codec)),
            (_, Method::Bzip2) => Box::new(bzip2::Bzip2::default()),
            (_, Method::Zstd) => Box::new(zstd::Zstd::new(self.zstd()?)),
            (_, Method::Store | Method::Lzip) => Box::new(stream::Bare),
        };
        self.conveyor.open(envelope, out)
    }

    fn zstd(&mut self) -> Result<&zstd::Idle> {
        let idle = match self.zstd.take() {
            Some(idle) => idle,
            None => zstd::Idle::new(Some(zstd::Compressor::new(self.codec.level)?).into()),
        };
        Ok(self.zstd.insert(idle))
    }

    fn key(&mut self, password: &str) -> Result<SevenZKey> {
        if !self.keys.contains_key(password) {
            self.keys.insert(password.to_owned(), SevenZKey::new(password)?);
        }
        Ok(self.keys[password].clone())
    }

    /// Adds a member, and reads all of its body before it returns.
    ///
    /// A tar states the size before the content, so there a body of unknown `size` is spooled.
    pub fn add(
        &mut self,
        archive: ArchiveId,
        member: &Member,
        (body, size): (Body<'_>, Option<u64>),
        spool: impl FnOnce() -> Result<Spool>,
    ) -> Result<Added> {
        let added = match (self.container, &member.kind) {
            (Container::Tar, Kind::File) => {
                let (body, size) = measured(body, size, spool)?;
                self.add_to_tar(archive, member, body, size)
            }
            (Container::Tar, _) => self.add_to_tar(archive, member, Body::empty(), 0),
            (_, Kind::Link(target)) => {
                self.add_content(archive, member, Body::Bytes(target.clone().into_bytes()))
            }
            _ => self.add_content(archive, member, body),
        }?;
        self.conveyor.bound_memory()?;
        Ok(added)
    }

    fn add_content(
        &mut self,
        archive: ArchiveId,
        member: &Member,
        body: Body<'_>,
    ) -> Result<Added> {
        self.conveyor.envelope(archive).begin(member)?;
        let pushed = self.conveyor.push_body(archive, body, self.is_hashing);
        if !self.is_solid() {
            // After a fault too, or the next member's pieces would be taken for this one's.
            self.conveyor.cut(archive, true)?;
        }
        let (added, crc) = pushed?;
        self.conveyor.envelope(archive).end(member, added.size, crc);
        Ok(added)
    }

    fn add_to_tar(
        &mut self,
        id: ArchiveId,
        member: &Member,
        body: Body<'_>,
        size: u64,
    ) -> Result<Added> {
        self.conveyor.push(id, &tar::header(member, size)?)?;
        let (added @ Added { size: found, .. }, _) =
            self.conveyor.push_body(id, body, self.is_hashing)?;
        if found != size {
            return Err(Fault::damaged(format!("it has {found} bytes, but {size} are declared")));
        }
        self.conveyor.push(id, tar::padding(size))?;
        Ok(added)
    }

    /// Whether the members of an archive share one compressed stream.
    fn is_solid(&self) -> bool {
        matches!(self.container, Container::Tar | Container::SevenZ)
    }

    /// The finished files, closed, in the order of their creation.
    pub fn finish(mut self) -> Result<impl Iterator<Item = Result<Spool>>> {
        for archive in self.conveyor.archives() {
            if self.container == Container::Tar {
                self.conveyor.push(archive, &tar::END)?;
            }
            if self.is_solid() {
                self.conveyor.cut(archive, true)?;
            }
        }
        self.conveyor.finish()
    }
}

fn measured(
    body: Body<'_>,
    declared: Option<u64>,
    spool: impl FnOnce() -> Result<Spool>,
) -> Result<(Body<'_>, u64)> {
    match (&body, declared) {
        (Body::Bytes(bytes), _) => {
            let size = bytes.len() as u64;
            Ok((body, size))
        }
        (Body::Stream(_) | Body::Coded(_), Some(size)) => Ok((body, size)),
        _ => {
            let source = body.into_source(spool)?;
            let size = source.len();
            Ok((Body::Source(source), size))
        }
    }
}
