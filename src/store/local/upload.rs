//! A file that is received for an input folder. It gets its name only once it is whole and on disk.

use std::{
    fs::Metadata,
    io::Write,
    path::{Path, PathBuf},
    sync::Arc,
};

use rustix::{fs::CWD, io::Errno};

use super::folders::open_folder;
use crate::{
    entry::Spool,
    fault::{Code, Fault, OnPath, Result},
    fs::{self, Stamp},
    meter::Meter,
    pattern::RelPath,
    store::{Flush, FolderMode, Staging, Store, Style, names},
};

/// Dropping it removes what was received. What a killed process leaves is swept like any staging folder.
pub struct Upload {
    /// Before `staging`, so that the file is closed when its folder is removed.
    spool: Spool,
    staging: Box<dyn Staging>,
    path: PathBuf,
    /// The components of the input folder, which may be links.
    trusted: usize,
    /// The version of the file at `path` that may be replaced.
    replaces: Option<Stamp>,
}

impl Upload {
    /// A name that is taken is a [`Code::Clash`], here and in [`Self::finish`], unless the file
    /// that has it is the version `replaces`.
    pub fn begin(
        folder: &Path,
        name: &RelPath,
        replaces: Option<Stamp>,
        store: &dyn Store,
        meter: Arc<Meter>,
    ) -> Result<Self> {
        let path = folder.join(name);
        names::check_length(&path)?;
        // A missing input folder may be a share that is not mounted, so it is never made.
        folder.metadata().on("open", folder)?;
        for taken in path.ancestors().take_while(|above| *above != folder) {
            let found = fs::optional(taken.symlink_metadata()).on("open", taken)?;
            let is_in_the_way = |found: Metadata| match taken == path {
                true => Some(Stamp::of(&found)) != replaces,
                false => !found.is_dir(),
            };
            if found.is_some_and(is_in_the_way) {
                return Err(clash(taken, &path));
            }
        }
        let style = Arc::new(Style { durable: true, base: folder.to_owned(), ..Style::default() });
        let mut staging = store.stage(&style, &meter);
        let spool = staging.spool(fs::parent(&path))?;
        Ok(Self { spool, staging, path, trusted: folder.components().count(), replaces })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.spool.write_all(bytes).on("write", &self.path)
    }

    pub fn finish(self) -> Result<PathBuf> {
        let Self { spool, staging: _staging, path, trusted, replaces } = self;
        let staged = spool.path().to_owned();
        let file = spool.keep()?;
        file.sync_all().and_then(|()| fs::close(file)).on("flush", &path)?;
        let mut flush = Flush::default();
        let folder = open_folder(fs::parent(&path), trusted, FolderMode::default(), &mut flush)?;
        let name = Path::new(path.file_name().unwrap_or_default());
        let renamed = match replaces.is_some() && Stamp::at(&path).on("open", &path)? == replaces {
            true => rustix::fs::renameat(CWD, &staged, &folder, name),
            false => fs::rename_new(&staged, &folder, name),
        };
        match renamed {
            Err(Errno::EXIST) => return Err(clash(&path, &path)),
            result => result.on("create", &path)?,
        }
        flush.folder(fs::parent(&path).to_owned());
        flush.run().map(|()| path)
    }
}

fn clash(taken: &Path, wanted: &Path) -> Fault {
    let (state, remedy) = match taken == wanted {
        true => ("exists already", "choose another name, or wait until it has been taken away"),
        false => ("is not a plain folder", "choose another name"),
    };
    Fault::new(Code::Clash, format!("{} {state}", taken.display()), remedy)
}
