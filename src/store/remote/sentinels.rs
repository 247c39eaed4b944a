//! The empty uploads that show whether a cleaner has been at work on a server.
//!
//! A sentinel is sent before the uploads that it vouches for, and is never completed. A cleaner
//! that removes old uploads removes it too. Runs that send to one folder at the same time share one.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{
        Arc, OnceLock, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{
    store::Remote,
    uploads::{Manner, Tracked},
};
use crate::{fault::Result, meter::Meter};

/// The name of a sentinel's record. It is the only record of its owner in the [`super::Ledger`].
pub const SENTINEL: &str = "sentinel";
/// No further run joins an older sentinel, since a cleaner may have removed it by now.
const SHARED_FOR: Duration = Duration::from_secs(10);

/// The newest sentinel of each folder that uploads lie in.
#[derive(Default)]
pub struct Sentinels(Mutex<HashMap<PathBuf, (Weak<Sentinel>, Instant)>>);

/// It is removed from its server when its last user drops it.
pub struct Sentinel {
    remote: Arc<Remote>,
    pub owner: String,
    sent: OnceLock<Result<()>>,
    is_kept: AtomicBool,
}

impl Remote {
    /// Gives a sentinel that lies where the upload for `target` will.
    pub(super) fn sentinel_for(
        self: &Arc<Self>,
        target: &Path,
        manner: &Manner,
    ) -> Result<Arc<Sentinel>> {
        let folder = manner.staging_for(target);
        let sentinel = {
            let mut newest = self.sentinels.0.lock();
            newest.retain(|_, (one, made)| one.strong_count() > 0 && made.elapsed() < SHARED_FOR);
            newest.get(folder).and_then(|(one, _)| one.upgrade()).unwrap_or_else(|| {
                let (remote, owner) = (Arc::clone(self), self.spools.new_owner());
                let (sent, is_kept) = Default::default();
                let new = Arc::new(Sentinel { remote, owner, sent, is_kept });
                newest.insert(folder.to_owned(), (Arc::downgrade(&new), Instant::now()));
                new
            })
        };
        let send = || {
            let server = &*self.location(target)?.server;
            let manner = Manner { has_exact_mode: false, ..manner.clone() };
            let (key, paths) = ((&*sentinel.owner, SENTINEL), (Path::new("/dev/null"), target));
            Tracked::send(&*self.ledger, key, server, paths, manner, &Meter::default()).map(drop)
        };
        let sent = sentinel.sent.get_or_init(|| {
            // The runs that wait for this one get its fault. Later runs send a new sentinel.
            send().inspect_err(|_| _ = self.sentinels.0.lock().remove(folder))
        });
        sent.clone().map(|()| sentinel)
    }
}

impl Sentinel {
    /// Leaves it on the server, because a replay may need it. A sweep removes it once none does.
    pub fn keep(&self) {
        self.is_kept.store(true, Relaxed);
    }
}

impl Drop for Sentinel {
    fn drop(&mut self) {
        if !self.is_kept.load(Relaxed)
            && let Err(fault) = self.remote.remove_uploads(&self.owner)
        {
            tracing::debug!("a sentinel is left for a sweep: {fault}");
        }
        self.remote.spools.release(&self.owner);
    }
}
