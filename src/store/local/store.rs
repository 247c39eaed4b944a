//! The local implementation of [`Store`].

use std::{
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
};

use rustix::io::Errno;

use super::{
    apply, dispose, dispose_folder,
    mounts::Memory,
    places::{Places, remove_staging, sentinel},
    shared_folders::SharedFolders,
    spellings::Spellings,
    staging::LocalStaging,
    staging_folders::StagingFolders,
    survey,
};
use crate::{
    fault::{Code, Fault, OnPath, Result},
    fs::{self, Stamp},
    meter::Meter,
    store::{
        Applied, Disposal, Flush, Found, Identity, Move, Part, Sentinel, Staging, StagingFolder,
        Store, Style,
        traits::{IsSuperseded, Needed},
    },
};

/// The folders of this machine. It remembers where it has staged and which mounts it has seen, so
/// that leftovers are found after a crash, and a share that is away is not taken for an empty folder.
pub struct Local {
    places: Arc<Places>,
    spellings: Arc<Spellings>,
}

impl Local {
    /// `session` names this process in the names of its staging folders.
    pub fn new(session: String, memory: Arc<dyn Memory>) -> Self {
        Self { places: Arc::new(Places::new(session, memory)), spellings: Arc::default() }
    }

    /// With `scratch`, everything is staged in that folder instead of at the targets.
    pub(in crate::store) fn stage_in(
        &self,
        scratch: Option<PathBuf>,
        style: &Arc<Style>,
        meter: &Arc<Meter>,
    ) -> Box<dyn Staging> {
        let (places, style, meter) =
            (Arc::clone(&self.places), Arc::clone(style), Arc::clone(meter));
        let hidden = StagingFolders::new(places, style, meter, scratch);
        Box::new(LocalStaging::new(hidden, Arc::clone(&self.spellings)))
    }
}

impl Store for Local {
    fn stage(&self, style: &Arc<Style>, meter: &Arc<Meter>) -> Box<dyn Staging> {
        self.stage_in(None, style, meter)
    }

    fn look_up(&self, path: &Path) -> Result<Option<Found>> {
        survey::look_up(path)
    }

    fn open(&self, path: &Path) -> Result<Box<dyn Read>> {
        Ok(Box::new(fs::open_plain(path).on("read", path)?))
    }

    fn identify(&self, path: &Path, meter: &Meter) -> Result<Option<Identity>> {
        Identity::of(path, meter)
    }

    fn check_available(&self, path: &Path) -> Result<()> {
        self.places.check_mounted(path)
    }

    fn check_folder(&self, folder: &Path, trusted: usize, style: &Style) -> Result<()> {
        survey::Folders::default().exists(folder, trusted)?;
        SharedFolders::default().check(folder, style)
    }

    fn check_input_folder(&self, folder: &Path) -> Result<()> {
        self.places.mounts.check_input(folder)
    }

    fn watch_shares(&self, folders: &[&Path]) -> Result<()> {
        self.places.mounts.watch(folders)
    }

    fn flush(&self, flush: Flush) -> Result<()> {
        flush.run()
    }

    fn clear_target(&self, step: &Move) -> Result<()> {
        apply::clear_target(step)
    }

    fn publish(
        &self,
        moves: &[Move],
        replay: Option<IsSuperseded<'_>>,
        flush: &mut Flush,
    ) -> Result<Applied> {
        let applied = apply::apply_all(moves, flush, replay);
        moves.iter().for_each(|step| self.spellings.add(&step.to));
        applied
    }

    fn sentinel(&self, staging: &StagingFolder) -> Result<Sentinel> {
        if fs::exists(&sentinel(&staging.path)).on("open", &staging.path)? {
            return Ok(Sentinel::Present);
        }
        let home = fs::parent(&staging.path);
        if let Err(fault) = self.places.check_mounted(home) {
            return Ok(Sentinel::Away(fault));
        }
        let found = fs::optional(home.metadata()).on("open", home)?;
        if found.map(|home| Stamp::birth(&home)) == Some(staging.home_birth) {
            return Ok(Sentinel::Removed);
        }
        Ok(Sentinel::Away(Fault::new(
            Code::Unavailable,
            format!("{} is gone, and with it the files that this run staged", home.display()),
            "bring it back, or start the run afresh with `dropwright retry --force`",
        )))
    }

    fn count_staged(&self, moves: &[Move]) -> Result<usize> {
        let mut count = 0;
        for Move { from, .. } in moves {
            for entry in walkdir::WalkDir::new(from).follow_root_links(false) {
                count += usize::from(fs::optional(entry).on("list", from)?.is_some());
            }
        }
        Ok(count)
    }

    fn remove_staging(&self, staging: &StagingFolder) -> Result<()> {
        remove_staging(&staging.path).map(drop)
    }

    fn sweep(&self, folder: &Path, session: &str, needed: Needed<'_>) -> Result<bool> {
        self.places.sweep(folder, session, needed)
    }

    fn sweep_own(&self, needed: Needed<'_>) -> Result<()> {
        self.places.sweep_own(needed)
    }

    fn dispose(
        &self,
        disposal: &Disposal,
        is_replay: bool,
        meter: &Meter,
        flush: &mut Flush,
    ) -> Result<Option<PathBuf>> {
        match disposal.part {
            Part::File => disposal.apply(is_replay, &self.places, meter, flush),
            _ => dispose_folder::apply(disposal, &self.places, meter, flush),
        }
    }

    fn has_left(&self, disposal: &Disposal, meter: &Meter) -> Result<bool> {
        disposal.has_begun(&self.places, meter)
    }

    fn move_back(&self, from: &Path, to: &Path) -> Result<()> {
        dispose::move_back(from, to, &self.places)
    }

    fn remove_empty_folder(&self, folder: &Path) -> Result<bool> {
        match rustix::fs::rmdir(folder) {
            Ok(()) | Err(Errno::NOENT) => Ok(true),
            // A mount point is busy.
            Err(Errno::NOTEMPTY | Errno::EXIST | Errno::BUSY) => Ok(false),
            Err(error) => Err(error).on("remove the empty folder", folder),
        }
    }

    fn delete(&self, path: &Path) -> Result<()> {
        fs::optional(std::fs::remove_file(path)).map(drop).on("delete", path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct NoMemory;

    impl Memory for NoMemory {
        fn note_place(&self, _: &Path) -> Result<()> {
            Ok(())
        }

        fn forget_places(&self, _: &[PathBuf]) -> Result<()> {
            Ok(())
        }

        fn mounts(&self) -> Result<Vec<PathBuf>> {
            Ok(Vec::new())
        }

        fn note_mount(&self, _: &Path) -> Result<()> {
            Ok(())
        }
    }

    #[test]
    fn passes_the_suite() {
        let root = tempfile::tempdir().unwrap();
        crate::store::suite::run(&Local::new("session".into(), Arc::new(NoMemory)), root.path());
    }
}
