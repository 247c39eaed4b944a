//! One archive's members, made into entries: repeated paths, hard links, empty folders, and
//! archives inside it.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    io::{Cursor, Read},
    sync::Arc,
};

use super::{
    paths::{APPLE_DOUBLE, checked, is_system_file},
    route::Route,
};
use crate::{
    archive::read::{self, Member, MemberKind, Nested, Options, SNIFF, Visitor},
    entry::{Archive, Body, Entry, Head, Source, Values},
    fault::{Fault, Result},
    pattern::{RelPath, logical, whole_name},
};

/// Unpacks an archive that lies `level` deep. `folder` is where it lies among the step's entries.
pub fn unpack(route: &mut Route<'_>, entry: Entry<'_>, folder: RelPath, level: u32) -> Result<()> {
    let Entry { head: mut parent, body } = entry;
    let source = body.into_source(|| route.run.spool())?;
    if level == 1 {
        route.outermost.size = Some(source.len());
    }
    let may_grow = parent.is_dropped_file();
    let (name, step) = (parent.path.name().to_owned(), route.step.id.clone());
    parent.archive = Some(Arc::new(Archive { name, step, outer: parent.archive.take() }));
    let contents = Contents {
        route,
        parent,
        folder,
        level,
        count: 0,
        name_bytes: 0,
        paths: HashMap::new(),
        replaced: HashSet::new(),
        pending: None,
        links: BTreeMap::new(),
        folders: BTreeMap::new(),
        filled: HashSet::new(),
        closed: HashSet::new(),
    };
    contents.read(&source).map_err(|fault| if may_grow { fault } else { fault.settled() })
}

struct Contents<'a, 'r> {
    route: &'a mut Route<'r>,
    parent: Head,
    folder: RelPath,
    level: u32,
    count: u32,
    name_bytes: u64,
    /// The latest member with each path.
    paths: HashMap<RelPath, Seen>,
    /// The members whose path the archive's directory lists again.
    replaced: HashSet<u32>,
    /// The member whose body comes next.
    pending: Option<(RelPath, Pending)>,
    /// The hard links to each member. They get their content in a second pass.
    links: BTreeMap<u32, Vec<(u32, RelPath, Pending)>>,
    /// With `empty-folders`: the folders that are listed.
    folders: BTreeMap<RelPath, Head>,
    /// The folders that hold something.
    filled: HashSet<String>,
    /// The folders so far that other users could not enter.
    closed: HashSet<String>,
}

struct Seen {
    index: u32,
    /// For a file: the member that holds its content, and its size.
    content: Option<(u32, Option<u64>)>,
    went_on: bool,
}

enum Pending {
    File(Head),
    Link(Head),
    /// Not yet admitted, since it may be an archive to unpack further, or an AppleDouble file.
    Undecided(Head, Nested),
}

impl Contents<'_, '_> {
    fn read(mut self, source: &Source) -> Result<()> {
        let Route { step, run, .. } = *self.route;
        let (outermost, name) = (self.route.outermost.clone(), self.parent.path.name().to_owned());
        let options = Options {
            format: step.format.filter(|_| self.level == 1),
            name: &name,
            names: step.names,
            zone: run.values().now.time_zone(),
            passwords: &|| step.passwords.list(Values::new(run.values(), &outermost)),
            spool: &|| run.spool(),
        };
        read::read(source, &options, &mut self)?;
        if !self.links.is_empty() {
            self.count = 0;
            read::read(source, &options, &mut Copies(&mut self))?;
        }
        let empty =
            self.folders.into_iter().filter(|(path, _)| !self.filled.contains(path.as_str()));
        empty.into_iter().try_for_each(|(_, head)| self.route.empty_folder(head))
    }

    /// The path of a member in this archive.
    fn path(&self, member: &Member) -> Result<RelPath> {
        let path = checked(&member.name)?;
        if !path.is_empty() || member.kind == MemberKind::Folder {
            return Ok(path);
        }
        // A compressed file stores no name, so its content is named after it.
        let name = self.parent.path.name();
        let whole = RelPath::new(whole_name(name).unwrap_or(name))?;
        RelPath::new(whole.stem()).or_else(|_| RelPath::new("_"))
    }

    /// Its path among the step's entries. A compressed file stays where it lay.
    fn place(&self, member: &Member, path: &RelPath) -> Result<RelPath> {
        if self.level == 1 || member.name.is_empty() {
            return Ok(self.folder.join(path));
        }
        Ok(self.folder.join(&RelPath::new(logical(self.parent.path.name()).0)?).join(path))
    }

    fn is_dropped(&self, path: &RelPath) -> bool {
        path.is_empty() || !self.route.step.keeps_system_files && is_system_file(path)
    }

    fn may_be_apple_double(&self, path: &RelPath) -> bool {
        !self.route.step.keeps_system_files && path.name().starts_with("._")
    }

    /// Whether only its first bytes can tell that the member is a system file.
    fn may_be_dropped(&self, member: &Member, path: &RelPath) -> bool {
        member.kind.has_content() && self.may_be_apple_double(path)
    }

    fn nested(&self, member: &Member, path: &RelPath) -> Nested {
        if member.kind.has_content() && self.level < self.route.step.depth {
            Nested::by_name(path.name())
        } else {
            Nested::No
        }
    }

    fn head(&mut self, index: u32, member: &Member, path: &RelPath) -> Result<Head> {
        let mut head = self.parent.child(index, self.place(member, path)?);
        head.source_entry = head.path.to_string();
        let usual = if member.kind == MemberKind::Folder { 0o755 } else { 0o644 };
        let own = member.permissions.unwrap_or(usual);
        (head.size, head.mode_in_archive) = (member.size, Some(own));
        if member.kind == MemberKind::Folder && own & 0o101 == 0o100 && !path.is_empty() {
            self.closed.insert(path.as_str().to_owned());
        }
        let mut above = path.as_str().match_indices('/').map(|(end, _)| &path.as_str()[..end]);
        let is_hidden = !self.closed.is_empty() && above.any(|folder| self.closed.contains(folder));
        head.mode = match is_hidden || self.parent.is_closed_to_others() {
            true => Some(own & 0o770),
            false => member.permissions,
        };
        head.mtime = member.mtime.unwrap_or(head.mtime);
        Ok(head)
    }

    fn content(&self, index: u32, member: &Member) -> Result<Option<(u32, Option<u64>)>> {
        match &member.kind {
            MemberKind::File => Ok(Some((index, member.size))),
            MemberKind::HardLink(target) => match self.paths.get(&checked(target)?) {
                Some(seen) => Ok(seen.content),
                None => {
                    let cause =
                        format!("it is a hard link to {target}, which the archive does not hold");
                    Err(Fault::damaged(cause).about(&member.name))
                }
            },
            _ => Ok(None),
        }
    }

    /// One short path can imply two thousand folders, so they count towards the archive's names.
    fn note_folders_above(&mut self, path: &RelPath) {
        /// About how often a run keeps the path of a folder.
        const COPIES: u64 = 4;
        let mut folder = path.dir();
        while !folder.is_empty() && !self.filled.contains(folder) {
            self.filled.insert(folder.to_owned());
            self.name_bytes += COPIES * folder.len() as u64;
            folder = folder.rsplit_once('/').map_or("", |(above, _)| above);
        }
    }

    /// Takes back the member that had this path before.
    fn replace(&mut self, earlier: &Seen, later: &Head) -> Result<()> {
        if earlier.went_on {
            return self.route.run.withdraw(&self.parent.origin_of_child(earlier.index), later);
        }
        let links = earlier.content.and_then(|(content, _)| self.links.get_mut(&content));
        let waiting = links.and_then(|links| {
            let at = links.binary_search_by_key(&earlier.index, |link| link.0).ok()?;
            Some(links.remove(at))
        });
        if let Some((_, _, Pending::File(head) | Pending::Undecided(head, _))) = waiting {
            self.route.run.skip(&head, REPLACED);
        }
        Ok(())
    }

    fn plan(
        &mut self,
        index: u32,
        member: &Member,
        path: &RelPath,
        head: Head,
    ) -> Result<Option<Pending>> {
        let nested = self.nested(member, path);
        let is_replaced = self.replaced.contains(&index);
        if nested != Nested::No || self.may_be_dropped(member, path) {
            if is_replaced {
                self.route.run.skip(&head, REPLACED);
            }
            return Ok((!is_replaced).then_some(Pending::Undecided(head, nested)));
        }
        Ok(self.route.admit(head, &member.kind)?.and_then(|head| match member.kind {
            _ if is_replaced => {
                self.route.run.skip(&head, REPLACED);
                None
            }
            MemberKind::Symlink => Some(Pending::Link(head)),
            _ => Some(Pending::File(head)),
        }))
    }

    fn deliver(&mut self, path: &RelPath, pending: Pending, body: Body<'_>) -> Result<()> {
        let went_on = match pending {
            Pending::File(head) => self.route.file(head, body)?,
            Pending::Link(head) => self.route.link(head, body).map(|()| true)?,
            Pending::Undecided(head, nested) => {
                let (run, mut went_on) = (self.route.run, false);
                if !run.excludes(&head) {
                    match self.look_into(path, head.clone(), nested, body) {
                        Ok(has_gone_on) => went_on = has_gone_on,
                        Err(fault) => run.blame(&head, fault)?,
                    }
                }
                went_on
            }
        };
        if let Some(seen) = self.paths.get_mut(path) {
            seen.went_on = went_on;
        }
        Ok(())
    }

    /// Drops the member, unpacks it or sends it on, as its name and first bytes say. Tells whether
    /// anything of it went on.
    fn look_into(
        &mut self,
        path: &RelPath,
        head: Head,
        nested: Nested,
        body: Body<'_>,
    ) -> Result<bool> {
        let may_be_apple_double = self.may_be_apple_double(path);
        if nested == Nested::Yes && !may_be_apple_double {
            return self.unpack_inner(head, body);
        }
        let (mut rest, mut start) = (body.reader()?, Vec::new());
        rest.by_ref().take(SNIFF as u64).read_to_end(&mut start)?;
        if may_be_apple_double && start.starts_with(APPLE_DOUBLE) {
            return Ok(false);
        }
        self.note_folders_above(path);
        let is_archive =
            nested == Nested::Yes || nested == Nested::Perhaps && Nested::by_content(&start);
        let body = Body::Stream(&mut Cursor::new(start).chain(rest));
        if is_archive {
            return self.unpack_inner(head, body);
        }
        self.route
            .admit(head, &MemberKind::File)?
            .map_or(Ok(false), |head| self.route.file(head, body))
    }

    fn unpack_inner(&mut self, head: Head, body: Body<'_>) -> Result<bool> {
        let folder = head.path.parent();
        unpack(self.route, Entry { head, body }, folder, self.level + 1).map(|()| true)
    }
}

const REPLACED: &str = "a later entry has the same path";

impl Visitor for Contents<'_, '_> {
    fn list(&mut self, members: &[Member]) -> Result<()> {
        let Route { step, run, .. } = *self.route;
        run.meter().within_entries(members.len() as u64)?;
        let (mut later, mut total) = (HashSet::with_capacity(members.len()), self.route.declared);
        for (index, member) in members.iter().enumerate().rev() {
            let path = self.path(member)?;
            if self.is_dropped(&path) || self.may_be_dropped(member, &path) {
                continue;
            }
            let (place, size) = (self.place(member, &path)?, member.size.unwrap_or(0));
            let (is_folder, nested) =
                (member.kind == MemberKind::Folder, self.nested(member, &path));
            if self.level == 1 && nested == Nested::No {
                self.route.strip.notice(&place, is_folder);
            }
            if !is_folder && !later.insert(path) {
                self.replaced.insert(index as u32);
            } else if nested == Nested::Yes
                || step.selection.takes(&place) && step.selection.fits(size)
            {
                total = total.saturating_add(size);
            }
        }
        run.meter().declared(total, self.route.outermost_size())
    }

    fn wants(&mut self, member: &Member) -> Result<bool> {
        let (index, meter) = (self.count, self.route.run.meter());
        self.count = self.count.saturating_add(1);
        self.name_bytes += member.name.len() as u64;
        meter.entries(1)?;
        meter.within_decoder_memory(self.name_bytes)?;

        let path = self.path(member)?;
        let seen = Seen { index, content: self.content(index, member)?, went_on: false };
        if self.is_dropped(&path) {
            self.paths.insert(path, seen);
            return Ok(false);
        }
        let mut head = self.head(index, member, &path)?;
        if !self.may_be_dropped(member, &path) {
            self.note_folders_above(&path);
        }
        if member.kind == MemberKind::Folder {
            if self.route.step.empty_folders != Some(false) {
                self.folders.insert(path, head.clone());
            }
            return self.route.notice(&head, &member.kind).map(|()| false);
        }
        let content = seen.content;
        if let Some(earlier) = self.paths.insert(path.clone(), seen) {
            self.replace(&earlier, &head)?;
        }
        match (&member.kind, content) {
            (MemberKind::HardLink(_), None) => {
                self.route.notice(&head, &member.kind)?;
                if self.route.step.selection.takes(&head.path) {
                    self.route.run.skip(&head, "a hard link to something that is not a file");
                }
                Ok(false)
            }
            (MemberKind::HardLink(_), Some((target, size))) => {
                head.size = size;
                if let Some(pending) = self.plan(index, member, &path, head)? {
                    self.links.entry(target).or_default().push((index, path, pending));
                }
                Ok(false)
            }
            _ => {
                self.pending = self.plan(index, member, &path, head)?.map(|plan| (path, plan));
                Ok(self.pending.is_some())
            }
        }
    }

    fn take(&mut self, body: Body<'_>) -> Result<()> {
        self.pending.take().map_or(Ok(()), |(path, pending)| self.deliver(&path, pending, body))
    }
}

/// The second pass, which gives hard links the content of their targets.
struct Copies<'c, 'a, 'r>(&'c mut Contents<'a, 'r>);

impl Visitor for Copies<'_, '_, '_> {
    fn list(&mut self, _: &[Member]) -> Result<()> {
        Ok(())
    }

    fn wants(&mut self, _: &Member) -> Result<bool> {
        self.0.count = self.0.count.saturating_add(1);
        Ok(self.0.links.contains_key(&(self.0.count - 1)))
    }

    fn take(&mut self, body: Body<'_>) -> Result<()> {
        let links = self.0.links.remove(&(self.0.count - 1)).unwrap_or_default();
        let content = body.into_source(|| self.0.route.run.spool())?;
        for (_, path, pending) in links {
            self.0.deliver(&path, pending, Body::Source(content.clone()))?;
        }
        Ok(())
    }
}
