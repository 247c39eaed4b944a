//! The step at work in one run: sorts entries into archives, and hands those on at the end.

use std::{
    collections::{HashMap, hash_map},
    sync::Arc,
};

use super::{
    Pack,
    contents::{Contents, Item, manifest},
    recipe::Recipe,
};
use crate::{
    archive::write::{ArchiveId, Member, Packer},
    entry::{Body, Entry, Head, Kind, Sink, Values},
    fault::{Code, Fault, Result},
    pattern::{Level, RelPath, Variable},
    steps::{Context, Stage},
};

pub struct Packing<'r> {
    step: &'r Pack,
    run: &'r dyn Context,
    packer: Packer,
    /// In the order of their first entries.
    archives: Vec<Archive>,
    by_key: HashMap<Key, usize>,
}

/// Entries with the same key go into the same archive.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    name: RelPath,
    /// The file name of the archive that the entry came from, if `name` holds its logical name.
    /// `a.7z` and `a.tar.gz` share that, and repacking them must not merge them.
    source: Option<String>,
}

struct Archive {
    id: ArchiveId,
    head: Head,
    recipe: Recipe,
    contents: Contents,
}

impl<'r> Packing<'r> {
    pub fn new(step: &'r Pack, run: &'r dyn Context) -> Self {
        let zone = run.values().now.time_zone().clone();
        let packer = Packer::new(step.format, step.level, zone, Arc::clone(run.meter()));
        let packer = packer.hashing(step.verifies || step.manifest.is_some());
        Self { step, run, packer, archives: Vec::new(), by_key: HashMap::new() }
    }

    fn key(&self, head: &Head) -> Result<Key> {
        let name = self.step.name.path(&Values::new(self.run.values(), head))?;
        let unpacked = head.archive.as_ref().filter(|_| !self.step.appends);
        let source = unpacked.and_then(|archive| {
            self.step.name.variables().find_map(|variable| match variable {
                Variable::InputLogicalName => Some(head.input.path.name().to_owned()),
                Variable::ArchiveLogicalName(None) => Some(archive.name.clone()),
                _ => None,
            })
        });
        Ok(Key { name, source })
    }

    /// The index of the archive with this key, which is begun if `first` is its first entry.
    fn archive(&mut self, key: Key, first: &Head, password: Option<&str>) -> Result<usize> {
        let (step, run) = (self.step, self.run);
        let vacant = match self.by_key.entry(key) {
            hash_map::Entry::Occupied(known) => return Ok(*known.get()),
            hash_map::Entry::Vacant(vacant) => vacant,
        };
        run.meter().within_entries(self.archives.len() as u64 + 1)?;
        let values = Values::new(run.values(), first);
        let recipe = Recipe {
            format: step.format,
            level: step.level,
            zone: run.values().now.time_zone().clone(),
            password: password.map(str::to_owned),
            manifest: step.manifest.as_ref().map(|name| name.path(&values)).transpose()?,
            verifies: step.verifies,
        };
        let id = self.packer.create(run.spool()?, password)?;
        let mut head = first.child(0, vacant.key().name.clone());
        // As with gzip, a compressed file stands for its one entry.
        match step.format.holds_one_file() {
            true => head.mode = first.mode,
            false => head.mtime = first.input.mtime,
        }
        self.archives.push(Archive { id, head, recipe, contents: Contents::default() });
        Ok(*vacant.insert(self.archives.len() - 1))
    }

    fn add_manifests(&mut self) -> Result<()> {
        for Archive { id, head, recipe, contents } in &mut self.archives {
            let Some(path) = recipe.manifest.clone() else { continue };
            if contents.get(&path).is_some()
                || contents.file_and_folder(&path, &Kind::File).is_some()
            {
                let cause =
                    format!("{} has an entry with the name of the manifest, {path}", head.path);
                return Err(Fault::new(Code::Clash, cause, "give `manifest` another name"));
            }
            let member = Member { path, kind: Kind::File, mtime: head.mtime, permissions: None };
            let text = Body::Bytes(manifest(contents.items()));
            let added = self.packer.add(*id, &member, (text, None), || self.run.spool())?;
            contents.push(Item::new(member, added));
        }
        Ok(())
    }
}

impl Archive {
    /// Whether the member is to be added. Folders of one path merge.
    fn admits(&self, member: &Member, password: Option<&str>) -> Result<bool> {
        let (name, format) = (&self.head.path, self.recipe.format);
        let extension = format.extension();
        let (cause, remedy) = match self.contents.get(&member.path) {
            _ if format.holds_one_file() && !self.contents.items().is_empty() => (
                format!("{name} can hold only one file, and has {}", self.head.source_entry),
                format!("use `format = \"tar.{extension}\"`, or `${{entry_path}}` in `name`"),
            ),
            _ if self.recipe.password.as_deref() != password => (
                format!("its password is not that of the entries before it in {name}"),
                "use the variables of `password-file` in `name` too".to_owned(),
            ),
            None => match self.contents.file_and_folder(&member.path, &member.kind) {
                Some(both) => (
                    format!("{name} would have both a file and a folder {both}"),
                    "make `entry-name` or `name` tell them apart".to_owned(),
                ),
                None => return Ok(true),
            },
            Some(old) if old.kind == Kind::Folder && member.kind == Kind::Folder => {
                return Ok(false);
            }
            Some(_) => (
                format!("{name} already has an entry {}", member.path),
                "make `entry-name` or `name` tell them apart".to_owned(),
            ),
        };
        Err(Fault::new(Code::Clash, cause, remedy))
    }

    fn note(&mut self, item: Item, head: &Head) {
        self.head.restrict_mode(head.mode);
        self.head.merge_inputs(head);
        if !self.contents.items().is_empty() {
            self.head.mtime = self.head.mtime.max(head.input.mtime);
            self.head.source_entry.clear();
            self.head.note = None;
        }
        self.contents.push(item);
    }
}

impl Stage for Packing<'_> {
    fn put(&mut self, Entry { head, body }: Entry<'_>, _next: &mut dyn Sink) -> Result<()> {
        let (step, run) = (self.step, self.run);
        let values = Values::new(run.values(), &head);
        let key = self.key(&head)?;
        // With a name such as `${entry_extension}.zip`, it would get an archive of its own.
        if head.is_only_for_packing
            && step.name.level() >= Level::Entry
            && !self.by_key.contains_key(&key)
        {
            return Ok(());
        }
        let mut path = step.entry_name.path(&values)?;
        if step.format.parts_at_backslash() && path.as_str().contains('\\') {
            path = RelPath::new(&path.as_str().replace('\\', "_"))?;
        }
        if matches!(&head.kind, Kind::Link(to) if !path.holds_link_to(to)) {
            run.skip(&head, "the link may lead out of the archive");
            return Ok(());
        }
        let member = Member {
            path,
            kind: head.kind.clone(),
            mtime: head.mtime,
            permissions: head.mode_in_archive.or(head.mode),
        };
        let password = step.password(values)?;
        let index = self.archive(key, &head, password.as_deref())?;
        let archive = &mut self.archives[index];
        if archive.admits(&member, password.as_deref())? {
            let added = self.packer.add(archive.id, &member, (body, head.size), || run.spool())?;
            archive.note(Item::new(member, added), &head);
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, next: &mut dyn Sink) -> Result<()> {
        self.add_manifests()?;
        for (archive, spool) in self.archives.into_iter().zip(self.packer.finish()?) {
            let (Archive { mut head, recipe, contents, .. }, spool) = (archive, spool?);
            recipe.verify(&spool, contents.items())?;
            head.size = Some(spool.len());
            if self.step.appends {
                head.append = Some(Arc::new(recipe));
            }
            next.put(Entry { head, body: Body::Spool(spool) })?;
        }
        Ok(())
    }
}
