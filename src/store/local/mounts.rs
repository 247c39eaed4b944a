//! Notices a share that is not mounted. Its mount point looks like any empty folder, and files
//! published into that would vanish under the next mount.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    path::{Path, PathBuf},
    sync::{Arc, Once, Weak},
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rustix::fs::{AtFlags, CWD, StatxFlags};

use super::mount_table::{self, Changes};
use crate::{
    fault::{Code, Fault, OnPath, Result},
    fs::{self, RealPaths},
};

/// The list of expected mounts is read again after this long, since other programs change it.
const REREAD_AFTER: Duration = Duration::from_secs(1);

/// What the store keeps in the journal, so that it outlives the process.
pub trait Memory: Send + Sync {
    fn note_place(&self, folder: &Path) -> Result<()>;
    fn forget_places(&self, folders: &[PathBuf]) -> Result<()>;
    fn mounts(&self) -> Result<Vec<PathBuf>>;
    fn note_mount(&self, point: &Path) -> Result<()>;
}

/// The mount that a folder lies on. A rename works only within one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Mount {
    pub device: (u32, u32),
    id: u64,
}

impl Mount {
    pub fn of(path: &Path) -> Result<Self> {
        let found = rustix::fs::statx(CWD, path, AtFlags::empty(), StatxFlags::MNT_ID);
        let found = found.on("open", path)?;
        Ok(Self { device: (found.stx_dev_major, found.stx_dev_minor), id: found.stx_mnt_id })
    }
}

/// Knows where a mount is expected, and checks paths against that.
///
/// A mount is expected where `/etc/fstab` or a systemd unit declares one, and where one has been
/// seen above or below a folder that a rule uses. Those that have been seen are kept in the
/// journal, so they are still missed after a restart.
pub struct Mounts {
    memory: Arc<dyn Memory>,
    expected: Mutex<Option<Arc<Expected>>>,
    /// The real paths of the folders that rules use.
    watched: Mutex<BTreeSet<PathBuf>>,
    watcher: Once,
}

/// What was last read of the mount tables and the journal.
struct Expected {
    read_at: Instant,
    /// Mount points, each with the file that declares it.
    declared: BTreeMap<PathBuf, PathBuf>,
    seen: Mutex<BTreeSet<PathBuf>>,
    bound_onto_themselves: BTreeSet<PathBuf>,
    /// Paths that have passed the check, with the mount that they were on.
    passed: Mutex<HashMap<PathBuf, Mount>>,
}

/// A mount point that has nothing mounted on it.
struct Away {
    point: PathBuf,
    declared_in: Option<PathBuf>,
}

impl Mounts {
    pub fn new(memory: Arc<dyn Memory>) -> Arc<Self> {
        let (expected, watched) = Default::default();
        Arc::new(Self { memory, expected, watched, watcher: Once::new() })
    }

    /// Fails if `path`, which need not exist, belongs on a mount that is away. Gives the mount
    /// that it lies on.
    pub fn check(&self, path: &Path) -> Result<Mount> {
        self.look(path)?.map_err(|away| away.fault())
    }

    /// As [`Self::check`], for the folder that an input lies in. Only a declared mount is missed
    /// there: a file in a folder that was once mounted over is an input like any other.
    pub fn check_input(&self, folder: &Path) -> Result<()> {
        match self.look(folder)? {
            Err(away) if away.declared_in.is_some() => Err(away.fault()),
            _ => Ok(()),
        }
    }

    /// From now on, remembers each mount that appears above or below one of these folders.
    pub fn watch(self: &Arc<Self>, folders: &[&Path]) -> Result<()> {
        let real = RealPaths::default();
        let folders: Vec<PathBuf> = folders.iter().map(|folder| real.folder(folder)).collect();
        self.watched.lock().extend(folders);
        self.watcher.call_once(|| {
            let mounts = Arc::downgrade(self);
            let started = Changes::open().and_then(|changes| {
                thread::Builder::new()
                    .name("mounts".into())
                    .spawn(move || follow(&changes, &mounts))
            });
            if let Err(error) = started {
                tracing::warn!("cannot watch for mounts: {error}; only runs will notice new ones");
            }
        });
        self.remember_mounted()
    }

    fn remember_mounted(&self) -> Result<()> {
        let mut points = mount_table::mounted().points;
        let watched = self.watched.lock();
        points.retain(|point| {
            let is_near = |folder: &PathBuf| folder.starts_with(point) || point.starts_with(folder);
            point.parent().is_some() && watched.iter().any(is_near)
        });
        drop(watched);
        points.iter().try_for_each(|point| self.remember(point))
    }

    fn remember(&self, point: &Path) -> Result<()> {
        let expected = self.expected()?;
        if !expected.seen.lock().contains(point) {
            self.memory.note_mount(point)?;
            expected.seen.lock().insert(point.to_owned());
        }
        Ok(())
    }

    fn expected(&self) -> Result<Arc<Expected>> {
        let mut cached = self.expected.lock();
        if let Some(fresh) = cached.as_ref().filter(|old| old.read_at.elapsed() < REREAD_AFTER) {
            return Ok(Arc::clone(fresh));
        }
        let expected = Expected {
            read_at: Instant::now(),
            declared: mount_table::declared(),
            seen: Mutex::new(self.memory.mounts()?.into_iter().collect()),
            bound_onto_themselves: mount_table::mounted().bound_onto_themselves,
            passed: Mutex::default(),
        };
        Ok(Arc::clone(cached.insert(Arc::new(expected))))
    }

    fn look(&self, path: &Path) -> Result<Result<Mount, Away>> {
        let mut existing = path;
        while fs::optional(existing.metadata()).on("open", existing)?.is_none()
            && let Some(parent) = existing.parent()
        {
            existing = parent;
        }
        let (mount, expected) = (Mount::of(existing)?, self.expected()?);
        if expected.passed.lock().get(path) == Some(&mount) {
            return Ok(Ok(mount));
        }
        let mut real = existing.canonicalize().on("open", existing)?;
        real.extend(path.strip_prefix(existing));
        // A mount point that is missing counts as bare, since automounters remove theirs.
        let is_mounted = |point: &Path| {
            let is_mount_point = fs::optional(fs::is_mount_point(point)).on("open", point)?;
            let is_only_bound = expected.bound_onto_themselves.contains(point);
            Ok::<_, Fault>(is_mount_point == Some(true) && !is_only_bound)
        };
        let away = |point: &Path| {
            // The next check must see it if someone has given up on this mount meanwhile.
            *self.expected.lock() = None;
            Away { point: point.to_owned(), declared_in: expected.declared.get(point).cloned() }
        };
        // A declaration may name its mount point through a link, as the rule does.
        for point in real.ancestors().chain(path.ancestors()) {
            if point.parent().is_some()
                && expected.declared.contains_key(point)
                && !is_mounted(point)?
            {
                return Ok(Err(away(point)));
            }
        }
        for point in real.ancestors().filter(|point| point.parent().is_some()) {
            if is_mounted(point)? {
                self.remember(point)?;
                break;
            }
            // Journal format 1 took a folder that is bound onto itself for a mount.
            if expected.seen.lock().contains(point)
                && !expected.bound_onto_themselves.contains(point)
            {
                return Ok(Err(away(point)));
            }
        }
        expected.passed.lock().insert(path.to_owned(), mount);
        Ok(Ok(mount))
    }
}

/// Whether `error` is that of a run which waits for the mount at exactly this point.
pub fn waits_for_mount(error: &str, point: &Path) -> bool {
    error.ends_with(&Away { point: point.to_owned(), declared_in: None }.fault().to_string())
}

/// Remembers new mounts as they appear, until the store is dropped.
fn follow(changes: &Changes, mounts: &Weak<Mounts>) {
    while changes.wait().is_ok()
        && let Some(mounts) = mounts.upgrade()
    {
        if let Err(fault) = mounts.remember_mounted() {
            tracing::warn!("cannot remember a new mount: {fault}");
        }
    }
}

impl Away {
    fn fault(&self) -> Fault {
        let point = self.point.components().as_path().display();
        let (cause, remedy) = match &self.declared_in {
            Some(file) => (
                format!("the folder {point} is declared in {} and not mounted", file.display()),
                "mount it or, if it is gone for good, remove that declaration",
            ),
            None => (
                format!("the folder {point} was a mount of its own and is not mounted now"),
                "mount it again or, if it is gone for good, say so with `dropwright retry --force` on a run that waits for it",
            ),
        };
        Fault::new(Code::Unavailable, cause, remedy)
    }
}
