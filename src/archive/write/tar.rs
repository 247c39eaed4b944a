//! What a tar puts around the content of its members, in GNU tar's format.

use std::{io, mem};

use tar::{Builder, EntryType, Header};

use super::Member;
use crate::{
    entry::Kind,
    fault::{Code, Fault, Result},
};

pub const END: [u8; 1024] = [0; 1024];

/// The header of a member, after any blocks that hold its long names.
pub fn header(member: &Member, size: u64) -> Result<Vec<u8>> {
    let mut header = Header::new_gnu();
    header.set_size(size);
    header.set_mode(member.mode() & 0o777);
    header.set_uid(0);
    header.set_gid(0);
    let mtime = member.mtime.as_second();
    match u64::try_from(mtime) {
        Ok(mtime) => header.set_mtime(mtime),
        // GNU tar writes a time before 1970 in two's complement, over the whole field.
        Err(_) => header.as_old_mut().mtime.copy_from_slice(&i128::from(mtime).to_be_bytes()[4..]),
    }
    header.set_entry_type(match member.kind {
        Kind::File => EntryType::Regular,
        Kind::Folder => EntryType::Directory,
        Kind::Link(_) => EntryType::Symlink,
    });
    let mut builder = Builder::new(Vec::new());
    let written = match &member.kind {
        Kind::Link(target) => builder.append_link(&mut header, member.name(), target),
        // The builder leaves the size as it is set, so the content can follow later.
        _ => builder.append_data(&mut header, member.name(), io::empty()),
    };
    written.map_err(|error| {
        Fault::new(Code::BadPath, format!("a tar cannot hold this name: {error}"), "rename it")
    })?;
    Ok(mem::take(builder.get_mut()))
}

/// Fills the last block of content of this size.
pub fn padding(size: u64) -> &'static [u8] {
    &END[..(size.wrapping_neg() % 512) as usize]
}
