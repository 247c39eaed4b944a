//! Makes a large file of `state-dir` an output by a hard link, so that it is written to disk only once.

use std::{
    collections::BTreeMap,
    fs::{self as std_fs, File},
    io,
    os::{
        fd::AsRawFd,
        unix::fs::{MetadataExt, OpenOptionsExt},
    },
    path::Path,
};

use rustix::fs::{AtFlags, CWD};

use super::style::Style;
use crate::fault::{OnPath, Result};

/// A smaller file is copied, since it then shares its flush with other files.
pub const SMALLEST: u64 = 8 << 20;
/// Linux's limit, both for the names of a file's extended attributes and for one value.
const LONGEST_ATTRIBUTE: usize = 64 << 10;

/// Links `file` at `staged`, if nobody could then tell it from a file that was created there with
/// `mode`. Gives false, and leaves nothing at `staged`, if the file must be copied instead.
pub fn try_link(file: &File, staged: &Path, mode: u32, style: &Style) -> Result<bool> {
    // An empty file shows the group, mode, ACL and security label that the folder gives.
    let model = File::options().write(true).create_new(true).mode(mode).open(staged);
    let Ok(model) = model else { return Ok(false) };
    let (own, wanted) = (file.metadata().on("open", staged)?, model.metadata().on("open", staged)?);
    let is_alike = (own.dev(), own.uid(), own.gid()) == (wanted.dev(), wanted.uid(), wanted.gid())
        && attributes(file).is_ok_and(|own| attributes(&model).is_ok_and(|wanted| own == wanted));
    drop(model);
    std_fs::remove_file(staged).on("remove", staged)?;
    // A file without a name can be linked only through `/proc`. The link fails between two mounts
    // of one device, and between two quotas.
    let by_descriptor = format!("/proc/self/fd/{}", file.as_raw_fd());
    if !is_alike
        || rustix::fs::linkat(CWD, by_descriptor, CWD, staged, AtFlags::SYMLINK_FOLLOW).is_err()
    {
        return Ok(false);
    }
    file.set_permissions(wanted.permissions()).on("set the mode of", staged)?;
    if style.durable {
        // The run's `syncfs` reports only errors since its staging was made, and this file is older.
        file.sync_all().on("flush", staged)?;
    }
    Ok(true)
}

/// The extended attributes, by their names.
fn attributes(file: &File) -> io::Result<BTreeMap<Vec<u8>, Vec<u8>>> {
    let (mut names, mut value) = (vec![0; LONGEST_ATTRIBUTE], vec![0; LONGEST_ATTRIBUTE]);
    let length = rustix::fs::flistxattr(file, &mut names[..])?;
    let names = names[..length].split(|byte| *byte == 0).filter(|name| !name.is_empty());
    names
        .map(|name| {
            let length = rustix::fs::fgetxattr(file, name, &mut value[..])?;
            Ok((name.to_vec(), value[..length].to_vec()))
        })
        .collect()
}
