//! Decides which entries leave the step, and under which path: selectors, stripping, and what is skipped.

use std::io::Read;

use super::{
    Unpack,
    paths::{LONGEST_PATH, Strip},
};
use crate::{
    archive::read::MemberKind,
    entry::{Body, Entry, Head, Kind, Sink},
    fault::{Code, Fault, Result},
    pattern::EntryGlobs,
    steps::Context,
};

/// Shared by an archive and all archives inside it.
pub struct Route<'a> {
    pub step: &'a Unpack,
    pub run: &'a dyn Context,
    pub next: &'a mut dyn Sink,
    pub outermost: Head,
    pub strip: Strip,
    /// The sizes of the entries that were let through.
    pub declared: u64,
    /// The globs of `require-entries` that no entry has matched yet.
    pub missing: Vec<&'a (String, EntryGlobs)>,
}

impl Route<'_> {
    /// The head as it goes on, or `None` for an entry that is left out or skipped.
    pub fn admit(&mut self, mut head: Head, kind: &MemberKind) -> Result<Option<Head>> {
        let Self { step, run, .. } = *self;
        self.notice(&head, kind)?;
        let is_folder = *kind == MemberKind::Folder;
        if !step.selection.takes(&head.path) {
            if !is_folder {
                run.leave_out();
            }
            return Ok(None);
        }
        step.selection.set_groups(&mut head);
        let stripped = self.strip.apply(head.path.clone());
        let why = match kind {
            MemberKind::Folder if stripped.is_empty() => return Ok(None),
            _ if stripped.is_empty() => Some("`strip-components` leaves nothing of its path"),
            MemberKind::Special => Some("a device, pipe or socket"),
            MemberKind::Symlink if !step.keeps_links => {
                Some("a symbolic link, and `links` is \"skip\"")
            }
            _ => None,
        };
        if !stripped.is_empty() {
            head.path = stripped;
        }
        if let Some(why) = why {
            run.skip(&head, why);
            return Ok(None);
        }
        if step.selection.skips(&head, run) {
            return Ok(None);
        }
        self.declared = self.declared.saturating_add(head.size.unwrap_or(0));
        run.meter().declared(self.declared, self.outermost_size())?;
        if !is_folder && !run.excludes(&head) {
            self.missing.retain(|(_, glob)| !glob.is_match(head.path.as_str()));
        }
        Ok(Some(head))
    }

    pub fn check_required(&self) -> Result<()> {
        if self.missing.is_empty() {
            return Ok(());
        }
        let globs: Vec<_> = self.missing.iter().map(|(typed, _)| format!("\"{typed}\"")).collect();
        let cause = format!("the archive has no entry that matches {}", globs.join(", nor "));
        let remedy = "ask the sender for a complete archive, or correct `require-entries`";
        Err(Fault::new(Code::BadData, cause, remedy))
    }

    /// For `strip-components = "auto"`, which must see every final path.
    pub fn notice(&mut self, head: &Head, kind: &MemberKind) -> Result<()> {
        match self.strip.notice(&head.path, *kind == MemberKind::Folder) {
            true => Ok(()),
            false => Err(self.run.again(&self.outermost.origin)),
        }
    }

    pub fn outermost_size(&self) -> u64 {
        self.outermost.size.unwrap_or(u64::MAX)
    }

    /// Tells whether the file went on.
    pub fn file(&mut self, head: Head, body: Body<'_>) -> Result<bool> {
        self.step.selection.pass(Entry { head, body }, self.run, self.next)
    }

    pub fn link(&mut self, mut head: Head, target: Body<'_>) -> Result<()> {
        let mut bytes = Vec::new();
        let read = target
            .reader()
            .and_then(|r| Ok(r.take(LONGEST_PATH as u64 + 1).read_to_end(&mut bytes)?));
        read.map_err(|fault| fault.about(&head.path))?;
        if bytes.is_empty() || bytes.len() > LONGEST_PATH || bytes.contains(&0) {
            let (cause, remedy) = ("the link does not hold a path", "set `links = \"skip\"`");
            return Err(Fault::new(Code::BadPath, cause, remedy).about(&head.path));
        }
        (head.kind, head.size) = (Kind::Link(self.step.names.decode(&bytes)?), Some(0));
        self.next.put(Entry { head, body: Body::empty() })
    }

    pub fn empty_folder(&mut self, head: Head) -> Result<()> {
        let is_only_for_packing = self.step.empty_folders.is_none();
        let head = Head { kind: Kind::Folder, size: Some(0), is_only_for_packing, ..head };
        match self.admit(head, &MemberKind::Folder)? {
            Some(head) => self.next.put(Entry { head, body: Body::empty() }),
            None => Ok(()),
        }
    }
}
