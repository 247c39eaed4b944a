//! The remote store: what it keeps, and how it publishes the moves of a plan and cleans up after them.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    fs::{DirBuilder, File},
    io::{Read, Seek},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::{Mutex, RwLock};

use super::{
    downloads::Busy,
    ledger::{self, Ledger},
    publish::Publication,
    sentinels::Sentinels,
    servers::{Location, Servers},
    spools::{self, Spools},
    staging::RemoteStaging,
    survey::RemoteSurvey,
    uploads::{Record, State, Tracked, taken_over},
};
use crate::{
    fault::{OnPath, Result},
    fs::{self, url},
    meter::Meter,
    parallel,
    store::{
        Abilities, Found, How, Late, Move, Seen, Staging, Style,
        style::OWNER,
        traits::{IsSuperseded, Needed},
    },
};

/// All remote folders of a process. [`crate::store::Router`] hands it what concerns a path on a
/// server, so its methods are those of [`crate::store::Store`].
pub struct Remote {
    servers: RwLock<Arc<Servers>>,
    pub(super) ledger: Arc<dyn Ledger>,
    pub(super) spools: Spools,
    pub(super) sentinels: Sentinels,
    pub(super) busy: Busy,
    /// The warnings about odd names that have been logged.
    pub(super) warned: Mutex<HashSet<String>>,
    /// In a dry run, the temporary folder that takes the place of `state-dir`.
    scratch: Option<PathBuf>,
}

impl Remote {
    /// `session` names this process in the names of its spools.
    pub fn new(session: String, ledger: Arc<dyn Ledger>, scratch: Option<PathBuf>) -> Arc<Self> {
        let (servers, sentinels, busy, warned) = Default::default();
        Arc::new(Self {
            servers,
            sentinels,
            busy,
            warned,
            ledger,
            spools: Spools::new(session),
            scratch,
        })
    }

    /// Takes on the locations of a configuration.
    pub fn use_servers(&self, servers: &Arc<Servers>) {
        *self.servers.write() = Arc::clone(servers);
    }

    pub fn location(&self, path: &Path) -> Result<Arc<Location>> {
        self.servers.read().of(path)
    }

    pub(super) fn is_dry_run(&self) -> bool {
        self.scratch.is_some()
    }

    pub(super) fn may_download(&self) -> bool {
        self.servers.read().may_download
    }

    pub(super) fn home(&self) -> PathBuf {
        self.scratch.as_ref().unwrap_or(&self.servers.read().state_dir).clone()
    }

    pub(super) fn spool_home(&self) -> PathBuf {
        self.home().join("spools")
    }

    /// A file without a name, in the folder of the spools.
    pub(super) fn temporary_file(&self) -> Result<File> {
        let home = self.spool_home();
        DirBuilder::new().recursive(true).mode(OWNER).create(&home).on("create", &home)?;
        tempfile::tempfile_in(&home).on("write to", &home)
    }

    pub fn stage(self: &Arc<Self>, style: &Arc<Style>, meter: &Arc<Meter>) -> Box<dyn Staging> {
        Box::new(RemoteStaging::new(self, style, meter))
    }

    pub fn owns_staging(folder: &Path) -> bool {
        spools::is_spool(folder)
    }

    pub fn look_up(&self, path: &Path) -> Result<Option<Found>> {
        self.location(path)?.server.look_up(path)
    }

    pub fn read_file(&self, path: &Path) -> Result<Box<dyn Read>> {
        let mut file = self.temporary_file()?;
        self.download_to(path, &file)?;
        file.rewind().on("read", path)?;
        Ok(Box::new(file))
    }

    pub fn check_folder(&self, folder: &Path, trusted: usize, style: &Style) -> Result<()> {
        RemoteSurvey::new(self, style, &Seen::new(), &Meter::default())
            .check_folder(folder, trusted)
    }

    pub fn delete(&self, path: &Path) -> Result<()> {
        self.location(path)?.server.delete(path, None)
    }

    /// Looks at many paths with few requests. What it leaves out, such as after a fault, is asked for singly later.
    pub fn look_ahead(&self, paths: &mut dyn Iterator<Item = &Path>) -> Seen {
        let mut by_folder: BTreeMap<&Path, Vec<&Path>> = BTreeMap::new();
        for path in paths.filter(|path| url::is_remote(path)) {
            let folder = fs::parent(path);
            let itself = || Vec::from_iter(Abilities::of(folder).folders.then_some(folder));
            by_folder.entry(folder).or_insert_with(itself).push(path);
        }
        let batches = Vec::from_iter(by_folder.into_values());
        let Some(Ok(first)) = batches.first().map(|paths| self.location(paths[0])) else {
            return Seen::new();
        };
        let look = |paths: &Vec<&Path>| self.location(paths[0])?.server.look_up_many(paths);
        parallel::map(first.connections, &batches, look).into_iter().flatten().flatten().collect()
    }

    pub fn clear_target(&self, step: &Move) -> Result<()> {
        if !matches!(step.how, How::Replace | How::Create(Late::Replace)) {
            return Ok(());
        }
        let (owner, name) = spools::record_of(&step.from);
        let tracked = Tracked::load(&*self.ledger, &owner, &name)?.ok_or_else(taken_over)?;
        match tracked.record.state {
            State::Sending | State::Sent => self.delete(&step.to),
            State::Completing | State::Published => Ok(()),
        }
    }

    /// Gives [`crate::store::Applied::changes`]. No staged file is ever reported missing: the records tell what has been published.
    pub fn publish(
        &self,
        moves: &[&Move],
        replay: Option<IsSuperseded<'_>>,
    ) -> Result<Vec<(PathBuf, Option<PathBuf>)>> {
        let is_superseded = |step: &Move| replay.map_or(Ok(false), |ask| ask(&step.to));
        let steps = moves.iter().map(|step| Ok((*step, is_superseded(step)?)));
        let steps: Vec<_> = steps.collect::<Result<_>>()?;
        let Some(first) = moves.first() else { return Ok(Vec::new()) };
        let threads = self.location(&first.to)?.threads();
        let used = parallel::map(threads, &steps, |&(step, is_superseded)| {
            let (owner, name) = spools::record_of(&step.from);
            let (ledger, server) = (&*self.ledger, &*self.location(&step.to)?.server);
            let mut tracked = Tracked::load(ledger, &owner, &name)?.ok_or_else(taken_over)?;
            let (local, to, how) = (&*step.from, &*step.to, &step.how);
            let meter = &Meter::default();
            Publication { server, ledger, local, to, how, is_superseded, meter }
                .finish(&mut tracked)
        })?;
        let outcomes = moves.iter().map(|step| step.to.clone()).zip(used);
        Ok(outcomes.filter(|(planned, used)| used.as_ref() != Some(planned)).collect())
    }

    /// Removes a spool that no plan needs, and its uploads.
    pub fn remove_spool(&self, spool: &Path) -> Result<()> {
        fs::optional(std::fs::remove_dir_all(spool)).on("remove", spool)?;
        self.remove_uploads(&spools::owner(spool))
    }

    /// Removes what an owner has left on servers, and then the records of it.
    pub(super) fn remove_uploads(&self, owner: &str) -> Result<()> {
        let mut left = self.records(owner)?;
        if left.is_empty() {
            return Ok(());
        }
        left.retain(|record| record.state != State::Published);
        if let Some(first) = left.first() {
            parallel::map(self.location(&first.upload.target)?.connections, &left, |record| {
                self.location(&record.upload.target)?.server.abort(&record.upload)
            })?;
        }
        self.ledger.forget_uploads(owner)
    }

    fn records(&self, owner: &str) -> Result<Vec<Record>> {
        self.ledger.uploads(owner)?.iter().map(|text| ledger::parse(text)).collect()
    }

    /// Removes the spools and uploads that ended processes, or faults of this one, have left.
    pub fn sweep(&self, needed: Needed<'_>) -> Result<()> {
        self.sweep_downloads()?;
        let home = self.spool_home();
        let mut owners: BTreeSet<String> = self.ledger.upload_owners()?.into_iter().collect();
        for entry in fs::optional(home.read_dir()).on("list", &home)?.into_iter().flatten() {
            let path = entry.on("list", &home)?.path();
            owners.extend(spools::is_spool(&path).then(|| spools::owner(&path)));
        }
        let mut idle = Vec::new();
        for owner in owners {
            let is_idle = self.spools.is_idle(&owner, |session| self.ledger.has_ended(session))?;
            idle.extend(is_idle.then_some(owner));
        }
        if idle.is_empty() {
            return Ok(());
        }
        // In this order: a run stores its plan before it lets go of its spool.
        let mut needed: HashSet<String> =
            needed()?.iter().map(|path| spools::owner(path)).collect();
        let mut sentinels = HashSet::new();
        for owner in self.ledger.upload_owners()?.iter().filter(|owner| needed.contains(*owner)) {
            sentinels.extend(self.records(owner)?.into_iter().filter_map(|at| at.manner.sentinel));
        }
        needed.extend(sentinels);
        for owner in idle.iter().filter(|owner| !needed.contains(*owner)) {
            if let Err(fault) = self.remove_spool(&home.join(owner)) {
                tracing::debug!("uploads are left for the next sweep: {fault}");
            }
        }
        Ok(())
    }
}
