//! One inotify instance for all rules.
//!
//! The `notify` crate adds watches on the thread that reads the events, where one hung mount would
//! stop the events of every folder. Here each rule adds its watches on its own thread.

use std::{
    collections::HashMap,
    ffi::OsStr,
    mem::MaybeUninit,
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;
use rustix::{
    fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags},
    io::Errno,
};

use crate::{fs::HIDDEN, pool};

const EVENTS: WatchFlags = WatchFlags::CREATE
    .union(WatchFlags::MODIFY)
    .union(WatchFlags::ATTRIB)
    .union(WatchFlags::CLOSE_WRITE)
    .union(WatchFlags::MOVE)
    .union(WatchFlags::DELETE)
    .union(WatchFlags::MOVE_SELF)
    .union(WatchFlags::ONLYDIR);

/// An event is only a hint. Nothing is believed but a look at the folder.
pub enum Hint {
    Look(PathBuf),
    /// A watched folder was removed, renamed or unmounted.
    FolderGone,
    EventsLost,
}

/// Is called on the watcher's thread, and must not block.
pub type Listener = Arc<dyn Fn(Hint) + Send + Sync>;

/// Watches single folders, and passes each event on to all who watch its folder.
pub struct Watcher {
    inotify: OwnedFd,
    /// By watch descriptor. Rules that share a folder share its descriptor, under any spelling.
    subscribers: Mutex<HashMap<i32, Vec<Arc<Subscriber>>>>,
    has_warned: AtomicBool,
}

struct Subscriber {
    folder: PathBuf,
    listener: Listener,
}

/// Hints come until this is dropped.
pub struct Subscription {
    watcher: Arc<Watcher>,
    descriptor: i32,
    subscriber: Arc<Subscriber>,
}

impl Watcher {
    /// `None`, with a warning, if the system allows no watcher.
    pub fn start() -> Option<Arc<Self>> {
        let start = || -> Result<_, String> {
            let inotify = inotify::init(CreateFlags::CLOEXEC).map_err(|error| {
                format!("{error}; raise the sysctl fs.inotify.max_user_instances")
            })?;
            let (subscribers, has_warned) = Default::default();
            let watcher = Arc::new(Self { inotify, subscribers, has_warned });
            let reader = Arc::clone(&watcher);
            pool::spawn("watcher", move || reader.read()).map_err(|fault| fault.to_string())?;
            Ok(watcher)
        };
        start().inspect_err(|why| tracing::warn!("polling, since events cannot be had: {why}")).ok()
    }

    /// `None` if the folder cannot be watched. `old` is the caller's subscription to this path so
    /// far. It is given back, unless the path leads to another folder now.
    pub fn watch(
        self: &Arc<Self>,
        folder: &Path,
        listener: &Listener,
        old: Option<Subscription>,
    ) -> Option<Subscription> {
        let mut subscription = old;
        // Another rule may end the watch between its making and the subscription, so ask again.
        loop {
            let descriptor = self.add(folder)?;
            if subscription.as_ref().is_some_and(|known| known.descriptor == descriptor) {
                return subscription;
            }
            let (folder, listener) = (folder.to_owned(), Arc::clone(listener));
            let subscriber = Arc::new(Subscriber { folder, listener });
            self.subscribers.lock().entry(descriptor).or_default().push(Arc::clone(&subscriber));
            subscription = Some(Subscription { watcher: Arc::clone(self), descriptor, subscriber });
        }
    }

    fn add(&self, folder: &Path) -> Option<i32> {
        let added = inotify::add_watch(&self.inotify, folder, EVENTS);
        if added == Err(Errno::NOSPC) && !self.has_warned.swap(true, Relaxed) {
            tracing::warn!(
                "cannot watch {folder:?}: too many watches; polling instead. Raise the sysctl fs.inotify.max_user_watches"
            );
        }
        added.ok()
    }

    fn read(&self) {
        let mut buffer = vec![MaybeUninit::uninit(); 64 << 10];
        let mut reader = inotify::Reader::new(&self.inotify, &mut buffer);
        loop {
            match reader.next() {
                Ok(event) => self.pass_on(&event),
                Err(Errno::INTR) => {}
                Err(error) => return tracing::error!("cannot read events any more: {error}"),
            }
        }
    }

    fn pass_on(&self, event: &inotify::Event<'_>) {
        let subscribers = self.subscribers.lock();
        if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
            tracing::debug!("events were lost, so the folders are scanned");
            return subscribers.values().flatten().for_each(|to| (to.listener)(Hint::EventsLost));
        }
        for to in subscribers.get(&event.wd()).into_iter().flatten() {
            match event.file_name().map(|name| name.to_bytes()) {
                Some(name) if name.starts_with(HIDDEN.as_bytes()) => {}
                Some(name) => (to.listener)(Hint::Look(to.folder.join(OsStr::from_bytes(name)))),
                None if event.events().intersects(ReadFlags::IGNORED | ReadFlags::MOVE_SELF) => {
                    (to.listener)(Hint::FolderGone);
                }
                None => {}
            }
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut subscribers = self.watcher.subscribers.lock();
        let others = subscribers.entry(self.descriptor).or_default();
        others.retain(|other| !Arc::ptr_eq(other, &self.subscriber));
        if others.is_empty() {
            subscribers.remove(&self.descriptor);
            // The kernel has dropped the watch already if the folder was removed.
            let _ = inotify::remove_watch(&self.watcher.inotify, self.descriptor);
        }
    }
}
