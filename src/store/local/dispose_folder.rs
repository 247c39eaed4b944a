//! Moves the parts of a folder input that are no files: the folder itself, its subfolders and its links.

use std::{
    fs as std_fs,
    os::unix::fs::{MetadataExt, symlink},
    path::{Path, PathBuf},
};

use rustix::io::Errno;

use super::{LocalSource, folders::open_folder, places::Places};
use crate::{
    fault::{OnPath, Result},
    fs,
    meter::Meter,
    store::{Contents, Disposal, Flush, FolderMode, Part},
};

/// Gives where the part is now, if it was moved. A folder that cannot be renamed is made afresh at
/// its destination, and its files follow one by one. It is not removed here.
pub(super) fn apply(
    part: &Disposal,
    places: &Places,
    meter: &Meter,
    flush: &mut Flush,
) -> Result<Option<PathBuf>> {
    let path = &part.path;
    flush.folder(fs::parent(path).to_owned());
    let found = fs::optional(path.symlink_metadata()).on("open", path)?;
    let is_as_planned =
        |found: &std_fs::Metadata| !found.is_file() && found.is_dir() == part.part.is_folder();
    let Some(found) = found.filter(is_as_planned) else {
        places.check_mounted(fs::parent(path))?;
        return Ok(part.to.as_ref().map(|to| to.path.clone()));
    };
    let Some(to) = &part.to else {
        return match found.is_symlink() {
            true => std_fs::remove_file(path).on("delete", path).map(|()| None),
            false => Ok(None),
        };
    };
    places.check_mounted(fs::parent(&to.path))?;
    let above = open_folder(fs::parent(&to.path), to.trusted, to.folder_mode, flush)?;
    flush.folder(fs::parent(&to.path).to_owned());
    let is_unchanged = || {
        let contents = Contents::read(&LocalSource::default(), path, meter, &mut |_| {});
        contents.map(|contents| contents.stamp(path) == part.identity.stamp)
    };
    // A file that has arrived late must stay behind, for a run of its own.
    if part.part == Part::Link || part.part == Part::WholeFolder && is_unchanged()? {
        match fs::rename_new(path, &above, to.path.file_name().unwrap_or_default().as_ref()) {
            Ok(()) => return Ok(Some(to.path.clone())),
            Err(Errno::XDEV | Errno::EXIST | Errno::NOTEMPTY | Errno::BUSY) => {}
            Err(error) => return Err(error).on("move", path),
        }
    }
    if found.is_dir() {
        open_folder(&to.path, to.trusted, FolderMode::Exactly(found.mode() & 0o777), flush)?;
    } else if found.is_symlink() {
        move_link(path, &to.path)?;
    }
    Ok(Some(to.path.clone()))
}

/// Moves a folder to another file system, with `move_file` for each file in it.
pub(super) fn move_tree(
    from: &Path,
    to: &Path,
    move_file: &dyn Fn(&Path, &Path) -> Result<()>,
) -> Result<()> {
    let mode = from.symlink_metadata().on("open", from)?.mode() & 0o777;
    open_folder(to, usize::MAX, FolderMode::Exactly(mode), &mut Flush::default())?;
    for entry in from.read_dir().on("list", from)? {
        let entry = entry.on("list", from)?;
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        match entry.file_type().on("open", &from)? {
            kind if kind.is_dir() => move_tree(&from, &to, move_file)?,
            kind if kind.is_symlink() => move_link(&from, &to)?,
            _ => move_file(&from, &to)?,
        }
    }
    std_fs::remove_dir(from).on("remove", from)
}

/// It can be repeated after a crash.
fn move_link(from: &Path, to: &Path) -> Result<()> {
    let leads_to = from.read_link().on("read", from)?;
    if !to.read_link().is_ok_and(|there| there == leads_to) {
        symlink(leads_to, to).on("create", to)?;
    }
    crate::store::flush::sync_folder(fs::parent(to))?;
    std_fs::remove_file(from).on("remove", from)
}
