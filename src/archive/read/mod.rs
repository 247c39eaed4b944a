//! Bytes to entries. Each container has its own file or folder, and compression stacks below it.
//!
//! A reader verifies every size, checksum and end marker over what it hands out. It reports a cut
//! as [`Code::Truncated`]; whether more can still arrive is for its caller to know.

mod codec;
mod compression;
mod fields;
mod format;
mod gzip;
mod lend;
mod names;
mod rar;
mod sevenz;
mod stream;
mod tar;
mod time;
mod zip;

use std::{
    io::{Cursor, Read},
    ops::Range,
};

use jiff::{Timestamp, tz::TimeZone};

pub use format::{Format, Nested, SNIFF};
pub use names::Names;
pub use zip::start as zip_start;

use crate::{
    entry::{Body, NewSpool, Source},
    fault::{Code, Fault, Result},
};

/// What an archive says about one thing in it.
pub struct Member {
    /// With `/` between names, and otherwise unchecked. Empty if the archive stores none.
    pub name: String,
    pub kind: MemberKind,
    pub size: Option<u64>,
    pub mtime: Option<Timestamp>,
    /// The nine permission bits of Unix, if the archive has them.
    pub permissions: Option<u32>,
}

#[derive(PartialEq, Eq)]
pub enum MemberKind {
    File,
    Folder,
    /// Its body is the path that it points to.
    Symlink,
    /// A file with the content of the earlier member of this name. It has no body.
    HardLink(String),
    /// A device, pipe or socket.
    Special,
}

impl MemberKind {
    pub fn has_content(&self) -> bool {
        matches!(self, Self::File | Self::HardLink(_))
    }
}

/// Is shown the members of an archive, in order.
pub trait Visitor {
    /// Comes first, from the formats that have a directory.
    fn list(&mut self, members: &[Member]) -> Result<()>;

    /// Whether the body of the next member is wanted. If so, [`Self::take`] follows.
    fn wants(&mut self, member: &Member) -> Result<bool>;

    fn take(&mut self, body: Body<'_>) -> Result<()>;
}

pub struct Options<'a> {
    /// `None` to detect it.
    pub format: Option<Format>,
    /// The archive's file name.
    pub name: &'a str,
    pub names: Names,
    /// For the formats that store local times.
    pub zone: &'a TimeZone,
    /// Asked only for an encrypted archive.
    pub passwords: &'a dyn Fn() -> Result<Vec<String>>,
    /// Makes a scratch file, for an archive that was compressed once more on its way.
    pub spool: NewSpool<'a>,
}

pub fn read(source: &Source, options: &Options<'_>, visitor: &mut dyn Visitor) -> Result<()> {
    read_layer(source, options, true, visitor)
}

/// Only the outermost layer may be a compression that was added on the way.
fn read_layer(
    source: &Source,
    options: &Options<'_>,
    is_outermost: bool,
    visitor: &mut dyn Visitor,
) -> Result<()> {
    if source.len() == 0 {
        return Err(Fault::truncated("the file is empty"));
    }
    let format = options.format.map_or_else(|| Format::detect(source, options.name), Ok)?;
    let (meter, names) = (source.meter(), options.names);
    let compression = match format {
        Format::Zip => return zip::read(source, options, visitor),
        Format::SevenZ => return sevenz::read(source, options, visitor),
        Format::Rar => return rar::read(source, options, visitor),
        Format::Tar(None) => {
            let mut plain = Body::Source(source.clone()).reader()?;
            let length =
                tar::read(&mut plain, tar::End::Plain(source.len()), meter, names, visitor)?;
            return spans_all_volumes(source, 0..length);
        }
        Format::Tar(Some(compression)) | Format::Single(compression) => compression,
    };

    let mut rest = compression.open(source)?;
    let mut first = Vec::new();
    rest.by_ref().take(SNIFF as u64).read_to_end(&mut first)?;
    let is_detected = options.format.is_none();
    let is_wrapped = is_outermost && is_detected && Format::is_wrapped(options.name, &first);
    let is_tar = match is_detected {
        true => tar::is_header(&first) || format.is_tar() && tar::could_begin(&first),
        false => format.is_tar(),
    };
    let mut plain = Cursor::new(first).chain(rest);
    if is_wrapped {
        let inner = Body::Stream(&mut plain).into_source(options.spool)?;
        return read_layer(&inner, options, false, visitor).map_err(Fault::settled);
    }
    if is_tar {
        tar::read(&mut plain, tar::End::Compressed, meter, names, visitor)?;
    } else {
        let mtime = compression.mtime(source)?;
        let member = Member { mtime, ..Member::new(String::new(), MemberKind::File) };
        if visitor.wants(&member)? {
            visitor.take(Body::Stream(&mut plain))?;
        }
    }
    // The checksum comes last.
    stream::drain(&mut plain)
}

impl Member {
    fn new(name: String, kind: MemberKind) -> Self {
        Self { name, kind, size: None, mtime: None, permissions: None }
    }

    /// Takes the permission bits of a mode. Writers that have none leave them all zero.
    fn with_permissions(self, mode: u32) -> Self {
        Self { permissions: Some(mode & 0o777).filter(|bits| *bits != 0), ..self }
    }

    /// Takes the permission bits of a Unix `st_mode`, and its kind if the member is otherwise a file.
    fn with_mode(mut self, mode: u32) -> Self {
        if self.kind == MemberKind::File {
            self.kind = match mode & libc::S_IFMT {
                libc::S_IFLNK => MemberKind::Symlink,
                // What was packed from a pipe has the pipe's mode, and is a file all the same.
                _ if self.size != Some(0) => MemberKind::File,
                libc::S_IFDIR => MemberKind::Folder,
                libc::S_IFIFO | libc::S_IFCHR | libc::S_IFBLK | libc::S_IFSOCK => {
                    MemberKind::Special
                }
                _ => MemberKind::File,
            };
        }
        self.with_permissions(mode)
    }
}

/// Volumes are grouped by name and deleted together, so one that the archive does not reach into
/// would be lost unread.
fn spans_all_volumes(source: &Source, archive: Range<u64>) -> Result<()> {
    let volumes = source.volume_set().unwrap_or_default();
    let is_outside = |range: &Range<u64>| range.end <= archive.start || archive.end <= range.start;
    let stray = volumes.iter().find(|(_, range)| is_outside(range) && !range.is_empty());
    stray.map_or(Ok(()), |_| Err(stray_volume()))
}

fn stray_volume() -> Fault {
    let cause = "its files are named as the volumes of one archive, but are not all part of it";
    Fault::new(Code::Damaged, cause, "rename or remove those that do not belong")
}

fn unsupported(what: impl std::fmt::Display) -> Fault {
    let remedy = "ask the sender to pack it again with the usual settings";
    Fault::new(Code::Unsupported, format!("{what} is not supported"), remedy)
}

fn bad_password(tried: usize) -> Fault {
    let cause = match tried {
        0 => "it is encrypted, and no password is set".to_owned(),
        1 => "the password is wrong".to_owned(),
        _ => format!("none of the {tried} passwords is right"),
    };
    Fault::new(Code::Password, cause, "put the sender's password in `password` or `password-file`")
}

/// For the ciphers under which a wrong password and damage look the same.
fn password_or_damage(fault: Fault) -> Fault {
    match fault.code() {
        Code::Damaged | Code::Truncated => Fault::new(
            Code::Password,
            "the password is wrong, or the encrypted data fails its checksum",
            "check `password` or `password-file`, or ask the sender for a new copy",
        ),
        _ => fault,
    }
}
