//! RAR 1.5 to 7. The `rars` crate parses the headers.

mod any_version;
mod feed;
mod outlet;
mod rar3;
mod volumes;

use memchr::memmem;
use rars::{ArchiveMember, ArchiveMemberDetail, AttrSource, Error, ErrorKind, StoredTimestamp};

use feed::Feed;
use volumes::Volumes;

use super::{
    Member, MemberKind, Options, Visitor, bad_password,
    fields::bytes_at,
    format::{LONGEST_STUB, expect_magic},
    names::with_slashes,
    stream::bad_checksum,
    time, unsupported,
};
use crate::{
    entry::{Body, Source},
    fault::{Fault, Result},
};

/// A zero follows up to RAR 4, and a one and a zero from RAR 5.
pub const MAGIC: &[u8] = b"Rar!\x1a\x07";

/// Whether a self-extracting program holds a RAR.
pub fn is_in(stub: &[u8]) -> bool {
    start_in(stub).is_some()
}

fn start_in(stub: &[u8]) -> Option<usize> {
    let follows = |at: &usize| matches!(stub[at + MAGIC.len()..], [0, _, _, 0x73, ..] | [1, 0, ..]);
    memmem::find_iter(stub, MAGIC).find(follows)
}

pub fn read(source: &Source, options: &Options<'_>, visitor: &mut dyn Visitor) -> Result<()> {
    let start = bytes_at(source, 0, MAGIC.len())?;
    if start != MAGIC && !is_in(&bytes_at(source, 0, LONGEST_STUB)?) {
        expect_magic(&start, MAGIC, "RAR")?;
    }
    let volumes = Volumes::open(source, options)?;
    let stored = rars::volume_members(&volumes.archives).map_err(|error| fault(&error))?;
    let members = stored.iter().map(|one| member(one, options)).collect::<Result<Vec<_>>>()?;
    visitor.list(&members)?;
    Feed::with(&volumes, |feed| {
        for (member, stored) in members.iter().zip(&stored) {
            let is_wanted = visitor.wants(member)?;
            if has_data(stored) && is_wanted {
                feed.lend(visitor, member)?;
            } else if has_data(stored) {
                feed.skip().map_err(|fault| fault.about(&member.name))?;
            } else if is_wanted {
                let target = redirection(stored).map(|link| link.target_name.clone());
                visitor.take(Body::Bytes(target.unwrap_or_default()))?;
            }
        }
        Ok(())
    })
}

fn has_data(member: &ArchiveMember) -> bool {
    !member.meta.is_directory && !member.meta.is_redirection
}

fn redirection(member: &ArchiveMember) -> Option<&rars::rar50::FileRedirection> {
    match &member.detail {
        ArchiveMemberDetail::Rar50Plus { redirection, .. } => redirection.as_ref(),
        _ => None,
    }
}

fn member(stored: &ArchiveMember, options: &Options<'_>) -> Result<Member> {
    let meta = &stored.meta;
    let name = match stored.detail {
        ArchiveMemberDetail::Rar50Plus { .. } => options.names.decode(&meta.name)?,
        _ => with_slashes(options.names.decode(&meta.name)?),
    };
    let kind = match redirection(stored).map(|link| (link.redirection_type, &link.target_name)) {
        // Links of Unix and of Windows.
        Some((1 | 2, _)) => MemberKind::Symlink,
        // Hard links, and files that are stored once for several copies.
        Some((4 | 5, target)) => MemberKind::HardLink(options.names.decode(target)?),
        Some(_) => MemberKind::Special,
        None if meta.is_directory => MemberKind::Folder,
        None => MemberKind::File,
    };
    let whole_seconds = match meta.stored_modification_time() {
        Some(StoredTimestamp::DosLocal(local)) => time::dos(local, options.zone),
        _ => meta.file_time.and_then(time::unix),
    };
    let detail = meta.mtime_refinement.unwrap_or_default();
    let detail = std::time::Duration::new(detail.add_second.into(), detail.nanoseconds);
    let mode = if meta.attr_source() == AttrSource::Unix { meta.file_attr as u32 } else { 0 };
    let member = Member {
        size: Some(meta.unpacked_size),
        mtime: whole_seconds.and_then(|time| time.checked_add(detail).ok()),
        ..Member::new(name, kind)
    };
    Ok(member.with_mode(mode))
}

fn fault(error: &Error) -> Fault {
    let cause = error.root_cause();
    match (cause, error.kind()) {
        (Error::TooShort, _) => cut(),
        (Error::HeaderCountLimitExceeded { .. }, _) => {
            Fault::limit("max-entries", "the RAR has more entries than are allowed")
        }
        (_, ErrorKind::ResourceLimit) => Fault::limit("max-decoder-memory", cause.to_string()),
        (_, ErrorKind::PasswordRequired) => bad_password(0),
        (_, ErrorKind::BadPassword) => super::password_or_damage(bad_checksum()),
        (_, ErrorKind::ChecksumMismatch) => bad_checksum(),
        (_, ErrorKind::UnsupportedFeature) => unsupported(format_args!("this RAR ({cause})")),
        _ => damaged(cause),
    }
}

fn damaged(cause: impl std::fmt::Display) -> Fault {
    Fault::damaged(format!("the RAR is not valid: {cause}"))
}

fn cut() -> Fault {
    Fault::truncated("the RAR ends early, so it is cut off or lacks a volume")
}
