//! The remote implementation of [`Staging`].

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Instant,
};

use parking_lot::Mutex;

use super::{
    sentinels::Sentinel,
    server::text_on_server,
    spools,
    store::Remote,
    survey::RemoteSurvey,
    uploads::{Manner, Tracked},
};
use crate::{
    entry::Spool,
    fault::{OnPath, Result},
    fs::{self, url},
    meter::Meter,
    parallel,
    store::{
        Flush, Kind, Move, Phase, Seen, Staging, StagingFolder, Style, Survey,
        flush::{WriteBack, honours_syncfs},
        traits::StagedFiles,
    },
};

/// A larger spool is written to the disk while it is sent.
const LARGE: u64 = 8 << 20;

/// The spool of one attempt, with a subfolder for each remote folder that the attempt publishes into.
pub struct RemoteStaging {
    remote: Arc<Remote>,
    style: Arc<Style>,
    meter: Arc<Meter>,
    spool: Option<OpenSpool>,
    folders: BTreeSet<PathBuf>,
    seen: Arc<Seen>,
    /// One for each server that it has sent to.
    sentinels: Mutex<Vec<Arc<Sentinel>>>,
    serial: u64,
    write_back: WriteBack,
}

struct OpenSpool {
    path: PathBuf,
    device: (u32, u32),
    /// Where `syncfs` can be trusted: a descriptor from before the first write, and when it was opened.
    handle: Option<(Arc<File>, Instant)>,
}

impl RemoteStaging {
    pub fn new(remote: &Arc<Remote>, style: &Arc<Style>, meter: &Arc<Meter>) -> Self {
        let (remote, style, meter) = (Arc::clone(remote), Arc::clone(style), Arc::clone(meter));
        let (spool, folders, seen, sentinels, serial, write_back) = Default::default();
        Self { remote, style, meter, spool, folders, seen, sentinels, serial, write_back }
    }

    /// A new name in the spool, which is made if need be.
    fn next_path(&mut self) -> Result<PathBuf> {
        self.serial += 1;
        let name = self.serial.to_string();
        if let Some(spool) = &self.spool {
            return Ok(spool.path.join(name));
        }
        let path = self.remote.spools.make(&self.remote.spool_home())?;
        let spool = self.spool.insert(OpenSpool { path, device: (0, 0), handle: None });
        self.meter
            .within_free_space(fs::free_space(&spool.path).on("open", &spool.path)?, &spool.path)?;
        let folder = File::open(&spool.path).on("open", &spool.path)?;
        let device = folder.metadata().on("open", &spool.path)?.dev();
        spool.device = (rustix::fs::major(device), rustix::fs::minor(device));
        spool.handle = honours_syncfs(&folder).then(|| (Arc::new(folder), Instant::now()));
        Ok(spool.path.join(name))
    }

    fn manner(&self, target: &Path) -> Manner {
        let staging_dir = self.style.staging_dir.clone();
        Manner {
            has_exact_mode: self.style.file_mode.is_some(),
            folder_mode: self.style.dir_mode,
            staging_dir: staging_dir.filter(|folder| url::server(folder) == url::server(target)),
            sentinel: None,
        }
    }

    /// Sends the files that go to one server.
    fn send_to_server(&self, moves: &[&Move]) -> Result<()> {
        let (remote, meter, first) = (&*self.remote, &*self.meter, &moves[0].to);
        let (location, manner) = (remote.location(first)?, self.manner(first));
        let sentinel = self.remote.sentinel_for(first, &manner)?;
        let manner = Manner { sentinel: Some(sentinel.owner.clone()), ..manner };
        self.sentinels.lock().push(sentinel);
        let sent = parallel::map(location.threads(), moves, |step| {
            let (server, (owner, name)) =
                (&remote.location(&step.to)?.server, spools::record_of(&step.from));
            let paths = (&*step.from, &*step.to);
            Tracked::send(&*remote.ledger, (&owner, &name), &**server, paths, manner.clone(), meter)
                .map(drop)
        });
        sent.map(drop)
    }
}

impl Staging for RemoteStaging {
    fn use_style(&mut self, style: &Arc<Style>) {
        self.style = Arc::clone(style);
    }

    fn spool(&mut self, _: &Path) -> Result<Spool> {
        Spool::create(self.next_path()?, 0o666, false, Arc::clone(&self.meter))
    }

    /// The survey refuses it, where the configuration has not.
    fn replace_folder(&mut self, _: &Path) {}

    fn add_folder(&mut self, _: Phase, folder: &Path, _: usize) -> Result<PathBuf> {
        text_on_server(folder)?;
        let staged = self.next_path()?;
        std::fs::create_dir(&staged).on("create", &staged)?;
        self.folders.insert(folder.to_owned());
        Ok(staged)
    }

    fn write_back(&self) {}

    fn seal(&mut self, _: Phase) -> Result<()> {
        Ok(())
    }

    fn use_seen(&mut self, seen: &Arc<Seen>) {
        self.seen = Arc::clone(seen);
    }

    fn survey(&self, _: Phase) -> Box<dyn Survey + '_> {
        Box::new(RemoteSurvey::new(&self.remote, &self.style, &self.seen, &self.meter))
    }

    fn send(&self, moves: &[&Move]) -> Result<()> {
        let Some(spool) = self.spool.as_ref().filter(|_| !self.remote.is_dry_run()) else {
            return Ok(());
        };
        if self.style.durable && spool.handle.is_some() && self.meter.bytes_stored() > LARGE {
            self.write_back.start(&spool.path);
        }
        // A move's folder differs from the staged one where `target-names` has respelled it.
        let mut folders: BTreeSet<&Path> = moves.iter().map(|step| fs::parent(&step.to)).collect();
        let folded: BTreeSet<String> =
            folders.iter().map(|at| crate::store::names::folded(at)).collect();
        let is_unused = |folder: &&PathBuf| !folded.contains(&crate::store::names::folded(folder));
        folders.extend(self.folders.iter().filter(is_unused).map(PathBuf::as_path));
        let staging_dirs: BTreeSet<_> =
            folders.iter().filter_map(|at| self.manner(at).staging_dir).collect();
        let exists = |folder: &Path| matches!(self.seen.get(folder), Some(Some(found)) if found.kind == Kind::Folder);
        for folder in
            staging_dirs.iter().map(PathBuf::as_path).chain(folders).filter(|at| !exists(at))
        {
            self.meter.check()?;
            self.remote.location(folder)?.server.make_folder(folder, self.style.dir_mode)?;
        }
        let mut by_server: BTreeMap<_, Vec<&Move>> = BTreeMap::new();
        moves
            .iter()
            .for_each(|step| by_server.entry(url::server(&step.to)).or_default().push(step));
        by_server.values().try_for_each(|moves| self.send_to_server(moves))
    }

    fn add_to(&self, flush: &mut Flush) {
        let Some(OpenSpool { path, device, handle }) = &self.spool else { return };
        flush.file_system(*device, handle.clone());
        let subfolders = (1..=self.serial).map(|serial| path.join(serial.to_string()));
        subfolders
            .chain(path.ancestors().take(3).map(Path::to_owned))
            .for_each(|at| flush.folder(at));
    }

    /// Each file has been read and sent by now.
    fn check_complete(&self, _: StagedFiles<'_, '_>) -> Result<()> {
        Ok(())
    }

    fn folders(&self) -> Result<Vec<StagingFolder>> {
        let describe =
            |spool: &OpenSpool| StagingFolder { path: spool.path.clone(), home_birth: None };
        Ok(self.spool.iter().map(describe).collect())
    }

    fn fullest(&self) -> Option<PathBuf> {
        self.spool.as_ref().map(|spool| fs::parent(&spool.path).to_owned())
    }

    fn discard(&mut self) {
        self.folders.clear();
        self.serial = 0;
        let Some(OpenSpool { path, .. }) = self.spool.take() else { return };
        if let Err(fault) = self.remote.remove_spool(&path) {
            tracing::debug!("uploads are left for a sweep: {fault}");
        }
        self.remote.spools.release(&spools::owner(&path));
        self.sentinels.get_mut().clear();
    }

    fn keep(mut self: Box<Self>) {
        self.sentinels.get_mut().iter().for_each(|sentinel| sentinel.keep());
        if let Some(spool) = self.spool.take() {
            self.remote.spools.release(&spools::owner(&spool.path));
        }
    }
}

impl Drop for RemoteStaging {
    fn drop(&mut self) {
        self.discard();
    }
}
