//! The store of a dry run: it reads the real folders, and changes none of them.

use std::{
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    flush::Flush,
    moves::{Applied, Disposal, Identity, Move, StagingFolder},
    router::Router,
    style::Style,
    traits::{Found, IsSuperseded, Needed, Sentinel, Staging, Store},
    transaction::Transaction,
};
use crate::{fault::Result, meter::Meter};

/// Stages everything in the temporary folder `scratch`, and pretends that every change succeeds.
pub struct DryRun {
    pub real: Router,
    pub scratch: PathBuf,
}

impl Store for DryRun {
    fn stage(&self, style: &Arc<Style>, meter: &Arc<Meter>) -> Box<dyn Staging> {
        self.real.stage_in(Some(self.scratch.clone()), style, meter)
    }

    fn look_up(&self, path: &Path) -> Result<Option<Found>> {
        self.real.look_up(path)
    }

    fn open(&self, path: &Path) -> Result<Box<dyn Read>> {
        self.real.open(path)
    }

    fn identify(&self, path: &Path, meter: &Meter) -> Result<Option<Identity>> {
        self.real.identify(path, meter)
    }

    fn check_available(&self, path: &Path) -> Result<()> {
        self.real.check_available(path)
    }

    fn check_folder(&self, folder: &Path, trusted: usize, style: &Style) -> Result<()> {
        self.real.check_folder(folder, trusted, style)
    }

    fn check_input_folder(&self, folder: &Path) -> Result<()> {
        self.real.check_input_folder(folder)
    }

    fn flush(&self, _: Flush) -> Result<()> {
        Ok(())
    }

    fn commit(&self, _: Box<dyn Transaction>) -> Result<()> {
        Ok(())
    }

    fn clear_target(&self, _: &Move) -> Result<()> {
        Ok(())
    }

    fn publish(&self, _: &[Move], _: Option<IsSuperseded<'_>>, _: &mut Flush) -> Result<Applied> {
        Ok(Applied::default())
    }

    fn sentinel(&self, staging: &StagingFolder) -> Result<Sentinel> {
        self.real.sentinel(staging)
    }

    fn count_staged(&self, moves: &[Move]) -> Result<usize> {
        self.real.count_staged(moves)
    }

    fn remove_staging(&self, _: &StagingFolder) -> Result<()> {
        Ok(())
    }

    fn sweep(&self, _: &Path, _: &str, _: Needed<'_>) -> Result<bool> {
        Ok(false)
    }

    fn sweep_own(&self, _: Needed<'_>) -> Result<()> {
        Ok(())
    }

    fn dispose(&self, _: &Disposal, _: bool, _: &Meter, _: &mut Flush) -> Result<Option<PathBuf>> {
        Ok(None)
    }

    fn has_left(&self, disposal: &Disposal, meter: &Meter) -> Result<bool> {
        self.real.has_left(disposal, meter)
    }

    fn move_back(&self, _: &Path, _: &Path) -> Result<()> {
        Ok(())
    }

    fn remove_empty_folder(&self, _: &Path) -> Result<bool> {
        Ok(false)
    }

    fn delete(&self, _: &Path) -> Result<()> {
        Ok(())
    }
}
