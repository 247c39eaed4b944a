//! The tests that every [`Store`] must pass. They use nothing but the traits, so each store calls
//! [`run`] with an empty folder of its own.

use std::{
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    Applied, Disposal, Flush, FolderMode, How, Kind, Late, Move, Phase, Sentinel, Spot, Staging,
    StagingFolder, Store, Style,
};
use crate::meter::Meter;

pub fn run(store: &dyn Store, root: &Path) {
    let checks: [fn(&Place<'_>); 8] = [
        nothing_is_visible_before_it_is_published,
        a_dropped_staging_leaves_nothing,
        a_replay_publishes_nothing_twice,
        only_a_move_that_says_so_replaces_a_file,
        a_replay_leaves_what_a_later_input_has_published,
        a_removed_staging_is_told_from_a_published_one,
        an_input_is_moved_once_and_can_come_back,
        an_input_that_has_changed_is_not_deleted,
    ];
    for (number, check) in checks.into_iter().enumerate() {
        let place = Place { store, folder: root.join(number.to_string()) };
        place.put("first", "makes the folder");
        check(&place);
    }
}

/// Publishes one file, and makes the folders on its way.
pub fn put(store: &dyn Store, path: &Path, text: &str) {
    let name = path.file_name().unwrap().to_str().unwrap();
    Place { store, folder: path.parent().unwrap().to_owned() }.put(name, text);
}

/// A folder of the store that one check has to itself.
struct Place<'a> {
    store: &'a dyn Store,
    folder: PathBuf,
}

impl Place<'_> {
    /// Stages and flushes one file, as a run does before it is decided.
    fn stage(&self, name: &str, text: &str, how: How) -> (Box<dyn Staging>, Move) {
        let style = Arc::new(Style { durable: true, ..Style::default() });
        let (to, trusted) = (self.folder.join(name), self.folder.components().count());
        let mut staging = self.store.stage(&style, &Arc::default());
        let from = staging.add_folder(Phase::Outputs, &self.folder, trusted).unwrap().join(name);
        std::fs::write(&from, text).unwrap();
        staging.seal(Phase::Outputs).unwrap();
        let step = Move { from: from.clone(), to, trusted, how };
        staging.send(&[&step]).unwrap();
        let mut flush = Flush::default();
        staging.add_to(&mut flush);
        flush.files([from.clone()]);
        self.store.flush(flush).unwrap();
        staging.check_complete(&mut [(from.parent().unwrap(), name.as_ref())].into_iter()).unwrap();
        (staging, step)
    }

    /// With `is_superseded`, this is a replay that gets that answer.
    fn publish(&self, step: &Move, is_superseded: Option<bool>) -> Applied {
        let answer = |_: &Path| Ok(is_superseded == Some(true));
        let (replay, mut flush) = (is_superseded.map(|_| &answer as _), Flush::default());
        let applied = self.store.publish(std::slice::from_ref(step), replay, &mut flush).unwrap();
        self.store.flush(flush).unwrap();
        applied
    }

    /// Whether a replay would conclude that this move has been made.
    fn counts_as_published(&self, step: &Move, folders: &[StagingFolder]) -> bool {
        let (moves, replay) = (std::slice::from_ref(step), &|_: &Path| Ok(false));
        let is_present = |at| matches!(self.store.sentinel(at).unwrap(), Sentinel::Present);
        let applied = self.store.publish(moves, Some(replay), &mut Flush::default());
        applied.is_ok_and(|applied| !applied.has_missing || folders.iter().all(is_present))
    }

    fn put(&self, name: &str, text: &str) {
        let (_staging, step) = self.stage(name, text, How::Replace);
        self.publish(&step, None);
    }

    fn read(&self, name: &str) -> Option<String> {
        let (path, mut text) = (self.folder.join(name), String::new());
        let found = self.store.look_up(&path).unwrap()?;
        self.store.open(&path).unwrap().read_to_string(&mut text).unwrap();
        assert_eq!((found.kind, found.stamp.size), (Kind::File, text.len() as u64));
        Some(text)
    }

    /// Plans to move the file `name` to `to`, or to delete it.
    fn disposal(&self, name: &str, to: Option<&str>) -> Disposal {
        let (path, trusted) = (self.folder.join(name), self.folder.components().count());
        let identity = self.store.identify(&path, &Meter::default()).unwrap().unwrap();
        let spot =
            |to| Spot { path: self.folder.join(to), trusted, folder_mode: FolderMode::default() };
        Disposal {
            path,
            identity,
            token: "token".into(),
            to: to.map(spot),
            part: Default::default(),
            ignores_mtime: false,
        }
    }

    fn dispose(&self, disposal: &Disposal, is_replay: bool) -> Option<PathBuf> {
        self.store.dispose(disposal, is_replay, &Meter::default(), &mut Flush::default()).unwrap()
    }
}

fn nothing_is_visible_before_it_is_published(place: &Place<'_>) {
    let (_staging, step) = place.stage("a", "1", How::Create(Late::Yield));
    assert_eq!(place.read("a"), None);
    let applied = place.publish(&step, None);
    assert!(!applied.has_missing && applied.changes.is_empty());
    assert_eq!(place.read("a").unwrap(), "1");
}

fn a_dropped_staging_leaves_nothing(place: &Place<'_>) {
    let (staging, step) = place.stage("a", "1", How::Replace);
    let folders = staging.folders().unwrap();
    drop(staging);
    assert!(!place.counts_as_published(&step, &folders));
    assert_eq!(place.read("a"), None);
}

fn a_replay_publishes_nothing_twice(place: &Place<'_>) {
    let (_staging, step) = place.stage("a", "1", How::Create(Late::Number));
    place.publish(&step, Some(false));
    place.publish(&step, Some(false));
    assert_eq!((place.read("a").unwrap(), place.read("a (1)")), ("1".into(), None));
    // A consumer takes the file.
    place.store.delete(&step.to).unwrap();
    place.publish(&step, Some(false));
    assert_eq!(place.read("a"), None);
}

fn only_a_move_that_says_so_replaces_a_file(place: &Place<'_>) {
    let (_staging, late) = place.stage("a", "late", How::Create(Late::Number));
    place.put("a", "old");
    let changes = place.publish(&late, None).changes;
    assert_eq!(changes, [(late.to.clone(), Some(place.folder.join("a (1)")))]);
    assert_eq!([place.read("a").unwrap(), place.read("a (1)").unwrap()], ["old", "late"]);
    place.put("a", "new");
    assert_eq!(place.read("a").unwrap(), "new");
}

fn a_replay_leaves_what_a_later_input_has_published(place: &Place<'_>) {
    let (_staging, step) = place.stage("a", "earlier", How::Replace);
    place.put("a", "later");
    assert_eq!(place.publish(&step, Some(true)).changes, [(step.to.clone(), None)]);
    assert_eq!(place.read("a").unwrap(), "later");
}

fn a_removed_staging_is_told_from_a_published_one(place: &Place<'_>) {
    let (staging, step) = place.stage("a", "1", How::Replace);
    let folders = staging.folders().unwrap();
    staging.keep();
    place.publish(&step, None);
    assert!(!folders.is_empty() && place.counts_as_published(&step, &folders));
    folders.iter().for_each(|folder| place.store.remove_staging(folder).unwrap());
    assert!(!place.counts_as_published(&step, &folders));
}

fn an_input_is_moved_once_and_can_come_back(place: &Place<'_>) {
    place.put("a", "1");
    let (disposal, meter) = (place.disposal("a", Some("done/a")), Meter::default());
    let moved = place.folder.join("done/a");
    assert!(!place.store.has_left(&disposal, &meter).unwrap());
    for is_replay in [false, true] {
        assert_eq!(place.dispose(&disposal, is_replay), Some(moved.clone()));
        assert_eq!([place.read("a"), place.read("done/a (1)")], [None, None]);
        assert!(place.store.has_left(&disposal, &meter).unwrap());
    }
    place.store.move_back(&moved, &disposal.path).unwrap();
    assert_eq!((place.read("a").unwrap(), place.read("done/a")), ("1".into(), None));
}

fn an_input_that_has_changed_is_not_deleted(place: &Place<'_>) {
    place.put("a", "1");
    let disposal = place.disposal("a", None);
    place.put("a", "another upload");
    place.dispose(&disposal, false);
    assert_eq!(place.read("a").unwrap(), "another upload");
    place.dispose(&place.disposal("a", None), false);
    assert_eq!(place.read("a"), None);
}
