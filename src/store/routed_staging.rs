//! The staging of an attempt that may publish both on this machine and on servers.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use jiff::Timestamp;

use super::{
    Flush, Found, Move, NewFolder, OldRoot, Phase, Seen, Staging, StagingFolder, Style, Survey,
    traits::StagedFiles,
};
use crate::{entry::Spool, fault::Result, fs::url::is_remote};

/// Two stagings, of which each takes the paths of its side. One that gets no path makes nothing.
pub struct RoutedStaging {
    pub local: Box<dyn Staging>,
    pub remote: Box<dyn Staging>,
}

struct RoutedSurvey<'a> {
    local: Box<dyn Survey + 'a>,
    remote: Box<dyn Survey + 'a>,
}

impl RoutedStaging {
    fn of(&mut self, path: &Path) -> &mut dyn Staging {
        if is_remote(path) { &mut *self.remote } else { &mut *self.local }
    }
}

impl Staging for RoutedStaging {
    fn use_style(&mut self, style: &Arc<Style>) {
        self.local.use_style(style);
        self.remote.use_style(style);
    }

    fn spool(&mut self, root: &Path) -> Result<Spool> {
        self.of(root).spool(root)
    }

    fn replace_folder(&mut self, root: &Path) {
        self.of(root).replace_folder(root);
    }

    fn add_folder(&mut self, phase: Phase, folder: &Path, trusted: usize) -> Result<PathBuf> {
        self.of(folder).add_folder(phase, folder, trusted)
    }

    fn write_back(&self) {
        self.local.write_back();
    }

    fn seal(&mut self, phase: Phase) -> Result<()> {
        self.local.seal(phase).and_then(|()| self.remote.seal(phase))
    }

    fn use_seen(&mut self, seen: &Arc<Seen>) {
        self.remote.use_seen(seen);
    }

    fn survey(&self, phase: Phase) -> Box<dyn Survey + '_> {
        Box::new(RoutedSurvey {
            local: self.local.survey(phase),
            remote: self.remote.survey(phase),
        })
    }

    fn send(&self, moves: &[&Move]) -> Result<()> {
        self.remote
            .send(&moves.iter().copied().filter(|step| is_remote(&step.to)).collect::<Vec<_>>())
    }

    fn add_to(&self, flush: &mut Flush) {
        self.local.add_to(flush);
        self.remote.add_to(flush);
    }

    /// The staged files of both sides are local ones.
    fn check_complete(&self, files: StagedFiles<'_, '_>) -> Result<()> {
        self.local.check_complete(files)
    }

    fn folders(&self) -> Result<Vec<StagingFolder>> {
        Ok(self.local.folders()?.into_iter().chain(self.remote.folders()?).collect())
    }

    fn fullest(&self) -> Option<PathBuf> {
        let both = [self.local.fullest(), self.remote.fullest()].into_iter().flatten();
        both.min_by_key(|folder| crate::fs::free_space(folder).unwrap_or(u64::MAX))
    }

    fn discard(&mut self) {
        self.local.discard();
        self.remote.discard();
    }

    fn keep(self: Box<Self>) {
        self.local.keep();
        self.remote.keep();
    }
}

impl<'a> RoutedSurvey<'a> {
    fn of(&self, path: &Path) -> &(dyn Survey + 'a) {
        if is_remote(path) { &*self.remote } else { &*self.local }
    }

    fn of_mut(&mut self, path: &Path) -> &mut (dyn Survey + 'a) {
        if is_remote(path) { &mut *self.remote } else { &mut *self.local }
    }
}

impl Survey for RoutedSurvey<'_> {
    fn look_up(&mut self, path: &Path, trusted: usize) -> Result<Option<Found>> {
        self.of_mut(path).look_up(path, trusted)
    }

    fn respell(&mut self, path: &Path, trusted: usize) -> Result<PathBuf> {
        self.of_mut(path).respell(path, trusted)
    }

    fn has_same_content(&self, staged: &Path, path: &Path) -> Result<bool> {
        self.of(path).has_same_content(staged, path)
    }

    fn modified(&self, path: &Path, found: &Found) -> Result<Timestamp> {
        self.of(path).modified(path, found)
    }

    /// The staged files of both sides are local ones.
    fn make_private(&self, staged: &Path) -> Result<()> {
        self.local.make_private(staged)
    }

    fn check_writable(&mut self, folder: &Path) -> Result<()> {
        self.of_mut(folder).check_writable(folder)
    }

    fn new_folder(&mut self, folder: &Path, trusted: usize) -> Result<Option<NewFolder>> {
        self.of_mut(folder).new_folder(folder, trusted)
    }

    fn new_root_birth(&self, root: &Path) -> Result<Option<i64>> {
        self.of(root).new_root_birth(root)
    }

    fn old_root(&mut self, root: &Path) -> Result<Option<OldRoot>> {
        self.of_mut(root).old_root(root)
    }

    fn swap(&mut self, root: &Path) -> Result<Move> {
        self.of_mut(root).swap(root)
    }
}
