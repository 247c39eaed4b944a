//! The files in a rule's input folders that no rule takes.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use jiff::Timestamp;

use crate::{
    fault::Result,
    fs::{Stamp, Writers, text::printable},
    notify::Event,
    ready::SETTLE,
    rule::Rule,
    services::Services,
};

/// Reports each such file once it has settled. The journal remembers which versions were reported,
/// so neither a restart nor the next `--once` tells of them again.
#[derive(Default)]
pub struct Unmatched {
    unsettled: BTreeMap<PathBuf, Stamp>,
    settled: BTreeSet<PathBuf>,
    has_changed: bool,
}

impl Unmatched {
    /// `stamp` is `None` if there is no unmatched file at `path`.
    pub fn note(&mut self, path: PathBuf, stamp: Option<Stamp>) {
        self.has_changed |= self.settled.remove(&path);
        _ = match stamp {
            Some(stamp) => self.unsettled.insert(path, stamp),
            None => self.unsettled.remove(&path),
        };
    }

    /// Nothing waits for these files, so their own times are good enough to tell that they have settled.
    pub fn report(&mut self, services: &Services, rule: &Rule) -> Result<()> {
        let latest = Timestamp::now().checked_sub(rule.intake.settle.unwrap_or(SETTLE));
        let has_settled = |path: &Path, stamp: &Stamp| {
            latest.as_ref().is_ok_and(|latest| stamp.changed() <= *latest)
                && services.source.writers(&[path]) != Writers::Some
        };
        let due = self.unsettled.iter().filter(|(path, stamp)| has_settled(path, stamp));
        for (path, stamp) in due.map(|(path, stamp)| (path.clone(), *stamp)).collect::<Vec<_>>() {
            let (_, handover) = services.journal.known(rule.id, &[&path])?.remove(0);
            // What a rule has put there itself is not waiting for one.
            if !handover.is_some_and(|handover| handover.is_of(&stamp)) {
                let event = Event::unmatched(&rule.name, &path);
                if services.journal.note_unmatched(
                    &path,
                    &stamp,
                    &services.channels.notices(&event),
                )? {
                    tracing::warn!(rule = rule.name, "{}", printable(event.sentence()));
                }
                self.has_changed |= self.settled.insert(path.clone());
            }
            self.unsettled.remove(&path);
        }
        Ok(())
    }

    /// All that have settled, if they are others than at the last call.
    pub fn take_changes(&mut self) -> Option<Vec<PathBuf>> {
        std::mem::take(&mut self.has_changed).then(|| self.settled.iter().cloned().collect())
    }
}
