//! What all runs of a process share.

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use crate::{
    fault::Result,
    journal::Journal,
    notify::Channels,
    store::{
        DryRun, Local, LocalSource, Memory, Router, Source, SourceRouter, Store,
        remote::{Remote, Servers},
    },
};

/// The journal, the source, the store, the recipients of notifications and the stop flag. It is made once, at
/// the start, and every stage of an input's way takes it as its first argument.
///
/// A dry run differs only here: its store and its journal read the real ones and write nothing.
pub struct Services {
    pub journal: Arc<Journal>,
    pub source: Arc<dyn Source>,
    pub store: Box<dyn Store>,
    remote: Arc<Remote>,
    pub channels: Channels,
    /// SIGTERM sets it.
    pub stop: Arc<AtomicBool>,
}

impl Services {
    /// With `scratch`, this is a dry run that stages in that temporary folder.
    pub fn new(
        journal: Arc<Journal>,
        stop: Arc<AtomicBool>,
        scratch: Option<PathBuf>,
    ) -> Arc<Self> {
        let session = journal.session().to_owned();
        let remote = Remote::new(session.clone(), Arc::clone(&journal) as _, scratch.clone());
        let real = Router {
            local: Local::new(session, Arc::clone(&journal) as _),
            remote: Arc::clone(&remote),
        };
        let store: Box<dyn Store> = match scratch {
            Some(scratch) => Box::new(DryRun { real, scratch }),
            None => Box::new(real),
        };
        let source =
            Arc::new(SourceRouter { local: LocalSource::default(), remote: Arc::clone(&remote) });
        Arc::new(Self { journal, source, store, remote, channels: Channels::default(), stop })
    }

    /// Takes on the locations of a configuration.
    pub fn use_servers(&self, servers: &Arc<Servers>) {
        self.remote.use_servers(servers);
    }

    /// How many connections the server of `folder` may get. `None` for a local folder.
    pub fn connections(&self, folder: &Path) -> Option<usize> {
        self.remote.location(folder).ok().map(|location| location.connections)
    }

    pub fn is_stopping(&self) -> bool {
        self.stop.load(Relaxed)
    }
}

impl Memory for Journal {
    fn note_place(&self, folder: &Path) -> Result<()> {
        self.note_place(folder)
    }

    fn forget_places(&self, folders: &[PathBuf]) -> Result<()> {
        self.forget_places(self.session(), folders)
    }

    fn mounts(&self) -> Result<Vec<PathBuf>> {
        self.mounts()
    }

    fn note_mount(&self, point: &Path) -> Result<()> {
        self.note_mount(point)
    }
}
