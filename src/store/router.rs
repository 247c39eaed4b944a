//! Hands each request to the local or the remote side, by the start of its path.

use std::{
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    Applied, Attributes, Disposal, Features, Flush, FolderId, Found, Identity, Item, Local,
    LocalSource, Move, Opened, Seen, Sentinel, Share, Source, Staging, StagingFolder, Store, Style,
    remote::{Mover, Remote},
    routed_staging::RoutedStaging,
    traits::{IsSuperseded, Needed},
};
use crate::{
    fault::{Fault, Result},
    fs::{Opener, Stamp, Writers, url::is_remote},
    meter::Meter,
};

/// The [`Store`] for all places. A run may publish to any mix of them.
pub struct Router {
    pub local: Local,
    pub remote: Arc<Remote>,
}

/// The [`Source`] for all places.
#[derive(Debug)]
pub struct SourceRouter {
    pub local: LocalSource,
    pub remote: Arc<Remote>,
}

impl Router {
    /// With `scratch`, local files are staged in that folder instead of at their targets.
    pub(super) fn stage_in(
        &self,
        scratch: Option<PathBuf>,
        style: &Arc<Style>,
        meter: &Arc<Meter>,
    ) -> Box<dyn Staging> {
        let local = self.local.stage_in(scratch, style, meter);
        Box::new(RoutedStaging { local, remote: self.remote.stage(style, meter) })
    }

    /// `None` if the disposal concerns no server.
    fn mover<'a>(&'a self, disposal: &'a Disposal, meter: &'a Meter) -> Option<Mover<'a>> {
        let goes_to_server = disposal.to.as_ref().is_some_and(|to| is_remote(&to.path));
        let mover = Mover { remote: &self.remote, local: &self.local, disposal, meter };
        (is_remote(&disposal.path) || goes_to_server).then_some(mover)
    }
}

impl Store for Router {
    fn stage(&self, style: &Arc<Style>, meter: &Arc<Meter>) -> Box<dyn Staging> {
        self.stage_in(None, style, meter)
    }

    fn look_up(&self, path: &Path) -> Result<Option<Found>> {
        if is_remote(path) { self.remote.look_up(path) } else { self.local.look_up(path) }
    }

    fn look_ahead(&self, paths: &mut dyn Iterator<Item = &Path>) -> Seen {
        self.remote.look_ahead(paths)
    }

    fn open(&self, path: &Path) -> Result<Box<dyn Read>> {
        if is_remote(path) { self.remote.read_file(path) } else { self.local.open(path) }
    }

    fn identify(&self, path: &Path, meter: &Meter) -> Result<Option<Identity>> {
        match is_remote(path) {
            true => self.remote.identify(path, meter),
            false => self.local.identify(path, meter),
        }
    }

    /// A server that is away fails every request, so it is never taken for an empty folder.
    fn check_available(&self, path: &Path) -> Result<()> {
        if is_remote(path) { Ok(()) } else { self.local.check_available(path) }
    }

    fn check_folder(&self, folder: &Path, trusted: usize, style: &Style) -> Result<()> {
        match is_remote(folder) {
            true => self.remote.check_folder(folder, trusted, style),
            false => self.local.check_folder(folder, trusted, style),
        }
    }

    fn check_input_folder(&self, folder: &Path) -> Result<()> {
        if is_remote(folder) { Ok(()) } else { self.local.check_input_folder(folder) }
    }

    fn watch_shares(&self, folders: &[&Path]) -> Result<()> {
        let local: Vec<&Path> = folders.iter().copied().filter(|at| !is_remote(at)).collect();
        self.local.watch_shares(&local)
    }

    /// A server has stored each file by the time it has answered.
    fn flush(&self, flush: Flush) -> Result<()> {
        self.local.flush(flush)
    }

    fn clear_target(&self, step: &Move) -> Result<()> {
        if is_remote(&step.to) {
            self.remote.clear_target(step)
        } else {
            self.local.clear_target(step)
        }
    }

    /// Local files come first. If one is missing the run is made again, and no server has seen it yet.
    fn publish(
        &self,
        moves: &[Move],
        replay: Option<IsSuperseded<'_>>,
        flush: &mut Flush,
    ) -> Result<Applied> {
        let mut applied = Applied::default();
        for local in moves.split(|step| is_remote(&step.to)) {
            let Applied { changes, has_missing } = self.local.publish(local, replay, flush)?;
            applied.changes.extend(changes);
            applied.has_missing |= has_missing;
            if has_missing && replay.is_none() {
                return Ok(applied);
            }
        }
        let remote: Vec<&Move> = moves.iter().filter(|step| is_remote(&step.to)).collect();
        applied.changes.extend(self.remote.publish(&remote, replay)?);
        Ok(applied)
    }

    /// The journal vouches for the uploads of a spool, so a spool need not even be on this machine.
    fn sentinel(&self, staging: &StagingFolder) -> Result<Sentinel> {
        match Remote::owns_staging(&staging.path) {
            true => Ok(Sentinel::Present),
            false => self.local.sentinel(staging),
        }
    }

    fn count_staged(&self, moves: &[Move]) -> Result<usize> {
        moves.split(|step| is_remote(&step.to)).map(|local| self.local.count_staged(local)).sum()
    }

    fn remove_staging(&self, staging: &StagingFolder) -> Result<()> {
        match Remote::owns_staging(&staging.path) {
            true => self.remote.remove_spool(&staging.path),
            false => self.local.remove_staging(staging),
        }
    }

    fn sweep(&self, folder: &Path, session: &str, needed: Needed<'_>) -> Result<bool> {
        self.local.sweep(folder, session, needed)
    }

    fn sweep_own(&self, needed: Needed<'_>) -> Result<()> {
        self.local.sweep_own(needed).and(self.remote.sweep(needed))
    }

    fn dispose(
        &self,
        disposal: &Disposal,
        is_replay: bool,
        meter: &Meter,
        flush: &mut Flush,
    ) -> Result<Option<PathBuf>> {
        match self.mover(disposal, meter) {
            Some(mover) => mover.dispose(is_replay),
            None => self.local.dispose(disposal, is_replay, meter, flush),
        }
    }

    fn has_left(&self, disposal: &Disposal, meter: &Meter) -> Result<bool> {
        match self.mover(disposal, meter) {
            Some(mover) => mover.has_left(),
            None => self.local.has_left(disposal, meter),
        }
    }

    fn move_back(&self, from: &Path, to: &Path) -> Result<()> {
        match is_remote(from) || is_remote(to) {
            true => self.remote.move_back(&self.local, from, to),
            false => self.local.move_back(from, to),
        }
    }

    fn remove_empty_folder(&self, folder: &Path) -> Result<bool> {
        if is_remote(folder) { Ok(false) } else { self.local.remove_empty_folder(folder) }
    }

    fn delete(&self, path: &Path) -> Result<()> {
        if is_remote(path) { self.remote.delete(path) } else { self.local.delete(path) }
    }
}

impl SourceRouter {
    fn of(&self, path: &Path) -> &dyn Source {
        if is_remote(path) { &*self.remote } else { &self.local }
    }
}

impl Source for SourceRouter {
    fn features(&self, folder: &Path) -> Features {
        self.of(folder).features(folder)
    }

    fn share(&self, folder: &Path) -> Option<Share> {
        self.of(folder).share(folder)
    }

    fn ping(&self, share: &Share) {
        self.of(&share.name).ping(share);
    }

    fn folder_id(&self, folder: &Path) -> Result<FolderId> {
        self.of(folder).folder_id(folder)
    }

    fn list(
        &self,
        folder: &Path,
        wants: &mut dyn FnMut(&Path) -> bool,
    ) -> Result<Vec<(PathBuf, Item)>> {
        self.of(folder).list(folder, wants)
    }

    fn look(&self, path: &Path) -> Result<Option<Item>> {
        self.of(path).look(path)
    }

    fn exists(&self, path: &Path) -> bool {
        self.of(path).exists(path)
    }

    fn trouble(&self, share: &Share) -> Option<Fault> {
        self.of(&share.name).trouble(share)
    }

    fn attributes(&self, path: &Path) -> Result<Attributes> {
        self.of(path).attributes(path)
    }

    fn writers(&self, files: &[&Path]) -> Writers {
        files.first().map_or(Writers::None, |file| self.of(file).writers(files))
    }

    fn verify(&self, files: &[(PathBuf, Stamp)]) -> Result<()> {
        files.first().map_or(Ok(()), |file| self.of(&file.0).verify(files))
    }

    fn open_with(
        &self,
        opener: &mut Opener,
        file: &Path,
        stamp: &Stamp,
        meter: &Meter,
    ) -> Result<Opened> {
        self.of(file).open_with(opener, file, stamp, meter)
    }

    fn stamp(&self, path: &Path) -> Result<Option<Stamp>> {
        self.of(path).stamp(path)
    }

    fn keeps_copy_of(&self, file: &Path) -> bool {
        self.of(file).keeps_copy_of(file)
    }

    fn only_copy(&self, file: &Path, stamp: &Stamp) -> Result<Option<PathBuf>> {
        self.of(file).only_copy(file, stamp)
    }

    fn release(&self, file: &Path, stamp: &Stamp, is_delivered: bool) -> Result<()> {
        self.of(file).release(file, stamp, is_delivered)
    }
}
