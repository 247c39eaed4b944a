//! `append`: makes one archive of the one at the target and the one that a run has packed.

use std::{
    collections::HashSet,
    io::{self, BufReader},
    panic::resume_unwind,
    sync::Arc,
    thread::JoinHandle,
};

use jiff::Timestamp;
use sha2::{Digest, Sha256};

use super::{
    contents::{Contents, Item, manifest},
    recipe::{Recipe, is_about_content},
};
use crate::{
    archive::{
        read,
        write::{ArchiveId, Format, Member, Packer},
    },
    entry::{Append, Body, Kind, NewSpool, Source, Spool},
    fault::{Code, Fault, Result},
    pattern::RelPath,
    pool,
    store::names,
};

/// The archive that is being written.
struct Merged<'a> {
    packer: Packer,
    id: ArchiveId,
    contents: Contents,
    spool: NewSpool<'a>,
}

impl Append for Recipe {
    fn append(&self, old: &Source, new: &Source, spool: NewSpool<'_>) -> Result<Spool> {
        let mut added = self.list(new, &|_| true)?;
        added.pop_if(|_| self.manifest.is_some());
        let mut merged = self.take_over(old, &added, spool).map_err(|fault| {
            if !is_about_content(&fault) {
                return fault;
            }
            let cause =
                format!("the archive at the target cannot be added to: {}", fault.without_remedy());
            let remedy = "it is left as it is, so repair it or move it away, and retry";
            Fault::new(Code::Damaged, cause, remedy)
        })?;
        let mut added = added.iter();
        self.read(new, &mut |member, size, body| match added.next() {
            Some(item) => merged.add_new(item, member, (body, size)),
            // The manifest of the new entries alone.
            None => Ok(()),
        })?;
        if let Some(path) = &self.manifest {
            let text = manifest(merged.contents.items());
            let path =
                merged.free_path(path, &Kind::File, |_| false)?.unwrap_or_else(|| path.clone());
            let member =
                Member { path, kind: Kind::File, mtime: Timestamp::now(), permissions: None };
            merged.add(member, (Body::Bytes(text), None))?;
        }
        let archive = merged.packer.finish()?.next().expect("one archive was begun")?;
        self.verify(&archive, merged.contents.items())?;
        Ok(archive)
    }
}

impl Recipe {
    /// Checks the old archive, and begins the merged one with its members.
    fn take_over<'a>(
        &self,
        old: &Source,
        added: &[Item],
        spool: NewSpool<'a>,
    ) -> Result<Merged<'a>> {
        let meter = Arc::clone(old.meter());
        // The members of a zip are compressed one by one, so they can stay as they are.
        let copying =
            (self.format == Format::Zip).then(|| start_copy(old.clone(), spool()?.uncached()));
        let copying = copying.transpose()?;
        // Only a file of the same size can have the same content as a new one.
        let sizes: HashSet<u64> = added.iter().map(|item| item.content.size).collect();
        let kept = self.list(old, &|size| self.needs_hashes() || sizes.contains(&size));
        let copy =
            copying.map(|copying| copying.join().unwrap_or_else(|panic| resume_unwind(panic)));
        let (mut kept, copy) = (kept?, copy.transpose()?);
        if self.manifest.is_some() && ends_in_its_manifest(&kept) {
            kept.pop();
        }

        let mut packer =
            Packer::new(self.format, self.level, self.zone.clone(), meter).hashing(true);
        let (password, mut contents) = (self.password.as_deref(), Contents::default());
        if let Some(mut copy) = copy
            && let Some(start) =
                self.reading(|options| read::zip_start(old, options, kept.len()))?
        {
            copy.truncate(start.data_length)?;
            let id = packer.resume_zip(copy, password, start.directory, kept.len() as u64)?;
            kept.into_iter().for_each(|item| contents.push(item));
            return Ok(Merged { packer, id, contents, spool });
        }
        let id = packer.create(spool()?, password)?;
        let mut merged = Merged { packer, id, contents, spool };
        let mut kept = kept.iter();
        self.read(old, &mut |member, size, body| match kept.next() {
            // The folder `./` has no path of its own.
            Some(_) if !member.path.is_empty() => merged.add(member, (body, size)),
            _ => Ok(()),
        })?;
        Ok(merged)
    }
}

/// Copying and flushing wait for the disk, and checking for the processor, so they run side by side.
fn start_copy(from: Source, mut to: Spool) -> Result<JoinHandle<Result<Spool>>> {
    pool::spawn("copy", move || {
        io::copy(&mut BufReader::with_capacity(1 << 20, from.reader()), &mut to)?;
        to.sync().map(|()| to)
    })
}

/// Whether the last member says nothing but the hashes of the others. Any other file of the
/// manifest's name is someone's data, and stays.
fn ends_in_its_manifest(items: &[Item]) -> bool {
    items.split_last().is_some_and(|(last, others)| {
        !others.is_empty() && last.content.sha256 == Some(Sha256::digest(manifest(others)).into())
    })
}

impl Merged<'_> {
    fn add(&mut self, member: Member, content: (Body<'_>, Option<u64>)) -> Result<()> {
        let added = self.packer.add(self.id, &member, content, self.spool)?;
        self.contents.push(Item::new(member, added));
        Ok(())
    }

    /// Adds a member unless the archive has it already, so a run that is repeated doubles nothing.
    fn add_new(
        &mut self,
        item: &Item,
        member: Member,
        content: (Body<'_>, Option<u64>),
    ) -> Result<()> {
        let is_same = |old: &Item| old.kind == item.kind && old.content == item.content;
        match self.free_path(&item.path, &item.kind, is_same)? {
            Some(path) => self.add(Member { path, ..member }, content),
            None => Ok(()),
        }
    }

    /// `wanted`, or the first numbered form of it that is free. Gives `None` if a member under one
    /// of the taken names `is_same`.
    fn free_path(
        &self,
        wanted: &RelPath,
        kind: &Kind,
        is_same: impl Fn(&Item) -> bool,
    ) -> Result<Option<RelPath>> {
        let (mut path, mut number) = (wanted.clone(), 0);
        loop {
            match (self.contents.get(&path), self.contents.file_and_folder(&path, kind)) {
                (Some(old), _) if is_same(old) => return Ok(None),
                (None, None) => return Ok(Some(path)),
                (None, Some(file)) if *file != path => {
                    let cause =
                        format!("the archive has a file {file}, where {wanted} needs a folder");
                    return Err(Fault::new(
                        Code::Clash,
                        cause,
                        "make `entry-name` tell them apart",
                    ));
                }
                _ => number += 1,
            }
            path = RelPath::found(&names::numbered(wanted.as_ref(), number));
        }
    }
}
