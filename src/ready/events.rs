//! The kernel's hints that something changed in a folder.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use notify::{
    Config, ErrorKind, Event, EventKindMask, INotifyWatcher, RecursiveMode, WatchPathConfig,
    Watcher,
};

use crate::{
    fs::{HIDDEN, System},
    rule::Watch,
};

pub enum Hint {
    Look(PathBuf),
    /// If this was a folder, another may have its name and inode by now, and has no watch.
    Removed(PathBuf),
    /// Events were lost.
    Scan,
}

/// Watches folders one by one, as the scan finds them, so that hidden and unmatched ones cost no watch.
pub struct Events {
    watch: Watch,
    watcher: Option<INotifyWatcher>,
    watched: HashSet<PathBuf>,
    /// Folders whose changes may raise no event.
    blind: HashSet<PathBuf>,
    warned: bool,
}

impl Events {
    pub fn new(watch: Watch, hint: impl Fn(Hint) + Send + 'static) -> Self {
        let handler = move |event: notify::Result<Event>| match event {
            Ok(event) if !event.need_rescan() => {
                let is_ours = |path: &PathBuf| {
                    path.file_name()
                        .is_some_and(|n| n.as_encoded_bytes().starts_with(HIDDEN.as_bytes()))
                };
                let kind = if event.kind.is_remove() { Hint::Removed } else { Hint::Look };
                event.paths.into_iter().filter(|path| !is_ours(path)).map(kind).for_each(&hint);
            }
            _ => {
                tracing::debug!("events were lost, so the folders are scanned");
                hint(Hint::Scan);
            }
        };
        let kinds = EventKindMask::CORE | EventKindMask::ACCESS_CLOSE;
        let config = Config::default().with_event_kinds(kinds);
        let watcher = (watch != Watch::Poll).then(|| INotifyWatcher::new(handler, config));
        let watcher = watcher.transpose().unwrap_or_else(|error| {
            tracing::warn!(
                "cannot watch for events ({error}); polling instead. Raise the sysctl fs.inotify.max_user_instances"
            );
            None
        });
        Self { watch, watcher, watched: HashSet::new(), blind: HashSet::new(), warned: false }
    }

    /// Watches a folder that is about to be listed. Asking again is cheap, and mends a watch that
    /// was lost when the folder was made anew with the same inode number.
    pub fn watch(&mut self, folder: &Path, is_new: bool) {
        let Some(watcher) = &mut self.watcher else { return };
        if is_new && self.watched.remove(folder) {
            // The kernel has dropped the watch already if the folder was removed.
            let _ = watcher.unwatch(folder);
        }
        let config =
            WatchPathConfig::new(RecursiveMode::NonRecursive).with_dereference_symlinks(true);
        let result = watcher.watch_with(folder, config);
        if let Err(error) = &result
            && matches!(error.kind, ErrorKind::MaxFilesWatch)
            && !std::mem::replace(&mut self.warned, true)
        {
            tracing::warn!(
                "cannot watch {folder:?}: too many watches; polling instead. Raise the sysctl fs.inotify.max_user_watches"
            );
        }
        let is_remote =
            || self.watch == Watch::Auto && System::of(folder).ok() != Some(System::Local);
        if result.is_err() || is_remote() {
            self.blind.insert(folder.to_owned());
        } else {
            self.blind.remove(folder);
        }
        self.watched.insert(folder.to_owned());
    }

    /// Forgets the folders that are gone.
    pub fn retain(&mut self, exists: impl Fn(&Path) -> bool) {
        self.blind.retain(|folder| exists(folder));
        for folder in self.watched.extract_if(|folder| !exists(folder)) {
            if let Some(watcher) = &mut self.watcher {
                let _ = watcher.unwatch(&folder);
            }
        }
    }

    pub fn must_poll(&self) -> bool {
        self.watcher.is_none() || !self.blind.is_empty()
    }
}
