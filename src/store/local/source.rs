//! The source for folders of this machine, and for the shares that are mounted on it.

use std::{
    collections::BTreeMap,
    fs::Metadata,
    io,
    os::unix::fs::MetadataExt,
    path::{Component, Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::mount_table;
use crate::{
    fault::{OnPath, Result},
    fs::{self, Opener, Stamp, System, Writers},
    meter::Meter,
    store::{Attributes, Events, Features, FolderId, Item, Opened, Share, Source, changed},
};

/// The tables are read again after this long, since other programs change them.
const REREAD_AFTER: Duration = Duration::from_secs(1);
/// The kernel follows no more in one path.
const MOST_LINKS: u8 = 40;

/// The local implementation of [`Source`].
#[derive(Debug, Default)]
pub struct LocalSource {
    tables: Mutex<Option<Arc<Tables>>>,
}

#[derive(Debug)]
struct Tables {
    read_at: Instant,
    /// By their mount points.
    shares: BTreeMap<PathBuf, Share>,
    /// The folders that this machine exports by NFS.
    exports: Vec<PathBuf>,
}

impl LocalSource {
    fn tables(&self) -> Arc<Tables> {
        let mut cached = self.tables.lock();
        cached.take_if(|tables| tables.read_at.elapsed() > REREAD_AFTER);
        Arc::clone(cached.get_or_insert_with(|| {
            let (shares, exports) = (mount_table::shares(), mount_table::exports());
            Arc::new(Tables { read_at: Instant::now(), shares, exports })
        }))
    }

    /// An NFSv3 client opens no file on its server, so a lease there says nothing about it.
    fn is_exported(&self, file: &Path) -> bool {
        let exports = &self.tables().exports;
        let is_below = |real: PathBuf| exports.iter().any(|export| real.starts_with(export));
        !exports.is_empty() && file.canonicalize().is_ok_and(is_below)
    }
}

impl Source for LocalSource {
    fn features(&self, folder: &Path) -> Features {
        let is_local = System::of(folder).is_ok_and(|system| system == System::Local)
            && self.share(folder).is_none_or(|share| !share.is_automounted);
        let events = if is_local { Events::All } else { Events::Some };
        Features { events, is_whole_when_listed: false }
    }

    /// Follows links one name at a time, and stops at a share's mount point without touching it.
    fn share(&self, folder: &Path) -> Option<Share> {
        let shares = &self.tables().shares;
        let (mut real, mut rest, mut links) = (PathBuf::new(), folder.to_owned(), 0);
        while !shares.is_empty() && links <= MOST_LINKS {
            let mut names = rest.components();
            match names.next()? {
                Component::ParentDir => _ = real.pop(),
                name => real.push(name),
            }
            rest = names.as_path().to_owned();
            // A root that hangs stops everything anyway.
            if real.parent().is_some() && shares.contains_key(&real) {
                let path = real.join(rest);
                return path.ancestors().find_map(|point| shares.get(point)).cloned();
            }
            if let Ok(to) = real.read_link() {
                real.pop();
                (rest, links) = (to.join(rest), links + 1);
            }
        }
        None
    }

    fn ping(&self, share: &Share) {
        // No client answers this call from its cache. An error is an answer too.
        let _ = System::of(&share.name);
    }

    fn folder_id(&self, folder: &Path) -> Result<FolderId> {
        let found = folder.metadata().on("list", folder)?;
        let id = FolderId { device: found.dev(), inode: found.ino() };
        found.is_dir().then_some(id).ok_or(rustix::io::Errno::NOTDIR).on("list", folder)
    }

    fn list(
        &self,
        folder: &Path,
        wants: &mut dyn FnMut(&Path) -> bool,
    ) -> Result<Vec<(PathBuf, Item)>> {
        let mut list = || -> io::Result<_> {
            let mut items = Vec::new();
            for entry in folder.read_dir()? {
                let entry = entry?;
                let path = entry.path();
                let found = match fs::optional(entry.file_type())? {
                    Some(kind) if kind.is_dir() => Some(Item::Folder),
                    Some(kind) if !kind.is_file() => Some(Item::Other),
                    Some(_) if wants(&path) => fs::optional(entry.metadata())?.map(item),
                    _ => None,
                };
                items.extend(found.map(|found| (path, found)));
            }
            Ok(items)
        };
        list().on("list", folder)
    }

    fn look(&self, path: &Path) -> Result<Option<Item>> {
        Ok(fs::optional(path.symlink_metadata()).on("open", path)?.map(item))
    }

    fn exists(&self, path: &Path) -> bool {
        path.exists()
    }

    fn attributes(&self, path: &Path) -> Result<Attributes> {
        let found =
            fs::optional(path.symlink_metadata()).on("open", path)?.ok_or_else(|| changed(path))?;
        let link = found.is_symlink().then(|| path.read_link()).transpose().on("read", path)?;
        Ok(Attributes {
            mode: Some(found.mode() & 0o777),
            mtime: Some(Stamp::of(&found).modified()),
            link,
        })
    }

    fn writers(&self, files: &[&Path]) -> Writers {
        let mut opener = Opener::default();
        let of_one = |path: &&Path| match opener.open(path) {
            Ok(file) => Some(fs::writers(file)),
            // Samba holds a write lease for its client.
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Some(Writers::Some),
            // The file's run reports why it cannot be opened.
            Err(_) => None,
        };
        // FUSE grants a lease, and knows nothing of the writers behind it.
        let is_local = || System::of(files[0]).is_ok_and(|system| system == System::Local);
        match files.iter().filter_map(of_one).max() {
            Some(Writers::None) if !is_local() || self.is_exported(files[0]) => Writers::Unknown,
            writers => writers.unwrap_or(Writers::None),
        }
    }

    fn verify(&self, files: &[(PathBuf, Stamp)]) -> Result<()> {
        let mut opener = Opener::default();
        files.iter().try_for_each(|(path, stamp)| {
            match fs::writers(open(&mut opener, path, stamp)?.file) {
                Writers::Some => Err(changed(path)),
                Writers::None | Writers::Unknown => Ok(()),
            }
        })
    }

    fn open_with(
        &self,
        opener: &mut Opener,
        path: &Path,
        stamp: &Stamp,
        _: &Meter,
    ) -> Result<Opened> {
        open(opener, path, stamp)
    }
}

fn item(found: Metadata) -> Item {
    match (found.is_file(), found.is_dir()) {
        (true, _) => Item::File(stamp_of(&found)),
        (_, true) => Item::Folder,
        _ => Item::Other,
    }
}

/// Removing one hard link changes the ctime of the others, which would make them settle again.
/// So the ctime of a file with several links does not count.
fn stamp_of(file: &Metadata) -> Stamp {
    let stamp = Stamp::of(file);
    if file.nlink() > 1 { Stamp { ctime: stamp.mtime, ..stamp } } else { stamp }
}

/// The stamp is taken of the open file, since NFS refreshes what it knows on open.
fn open(opener: &mut Opener, path: &Path, stamp: &Stamp) -> Result<Opened> {
    let file = match opener.open(path) {
        Err(error)
            if fs::optional(path.symlink_metadata())
                .is_ok_and(|now| now.map(item) != Some(Item::File(*stamp)))
                || error.kind() == io::ErrorKind::WouldBlock =>
        {
            return Err(changed(path));
        }
        opened => opened.on("read", path)?,
    };
    let metadata = file.metadata().on("read", path)?;
    if stamp_of(&metadata) == *stamp { Ok(Opened { file, metadata }) } else { Err(changed(path)) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::source_suite;

    #[test]
    fn it_passes_the_suite_of_every_source() {
        let root = tempfile::tempdir().unwrap();
        source_suite::run(&LocalSource::default(), root.path(), &|path, content| {
            std::fs::create_dir_all(fs::parent(path)).unwrap();
            content
                .map_or_else(|| std::fs::remove_file(path), |c| std::fs::write(path, c))
                .unwrap();
        });
    }
}
