//! How one archive is written, and how it is read back.

use std::{
    fmt,
    io::{self, Read, Write},
};

use jiff::{Timestamp, tz::TimeZone};
use sha2::{Digest, Sha256};

use super::contents::Item;
use crate::{
    archive::{
        read::{self, MemberKind, Names, Options, Visitor},
        write::{Added, Format, Member},
    },
    charset::Charset,
    entry::{Body, Kind, Source, Spool},
    fault::{Blame, Code, Fault, Result},
    pattern::RelPath,
    pool::{Pool, cores},
};

/// `PATH_MAX`.
const LONGEST_LINK: u64 = 4096;

/// The keys of the step, with their templates filled in for one archive.
#[derive(Clone)]
pub struct Recipe {
    pub format: Format,
    pub level: u32,
    pub zone: TimeZone,
    pub password: Option<String>,
    pub manifest: Option<RelPath>,
    pub verifies: bool,
}

/// Leaves the password out.
impl fmt::Debug for Recipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recipe").field("format", &self.format).finish_non_exhaustive()
    }
}

/// Takes a member, its size if the archive states that, and its content.
type Take<'a> = &'a mut dyn FnMut(Member, Option<u64>, Body<'_>) -> Result<()>;

impl Recipe {
    /// Whether the content of each member must be hashed while it is packed.
    pub fn needs_hashes(&self) -> bool {
        self.verifies || self.manifest.is_some()
    }

    /// Calls `work` with the options that read an archive of this recipe.
    pub fn reading<T>(&self, work: impl FnOnce(&Options<'_>) -> T) -> T {
        let format = read::Format::all().find(|(name, _)| name == self.format.extension());
        work(&Options {
            format: format.map(|(_, format)| format),
            name: "",
            names: Names(Some(Charset::Dos(437))),
            zone: &self.zone,
            passwords: &|| Ok(Vec::from_iter(self.password.clone())),
            spool: &|| unreachable!("an archive of a given format is never spooled"),
        })
    }

    /// Hands each member of the archive to `take`, in the form in which it can be packed again.
    pub fn read(&self, archive: &Source, take: Take<'_>) -> Result<()> {
        self.reading(|options| read::read(archive, options, &mut Members { take, next: None }))
    }

    /// Decodes the whole archive, which checks it, and lists it. Only the files whose size
    /// `wants_hash` are hashed.
    pub fn list(&self, archive: &Source, wants_hash: &dyn Fn(u64) -> bool) -> Result<Vec<Item>> {
        let (mut items, mut pool) = (Vec::new(), Pool::new(4 * cores()));
        self.read(archive, &mut |member, size, body| {
            let is_hashed = size.is_none_or(wants_hash);
            match body {
                Body::Coded(coded) => {
                    pool.push(1, move || item(member, Body::Coded(coded), is_hashed))
                }
                body => {
                    let item = item(member, body, is_hashed)?;
                    pool.push(1, move || Ok(item));
                }
            }
            std::iter::from_fn(|| pool.due()).try_for_each(|item| item.map(|item| items.push(item)))
        })?;
        std::iter::from_fn(|| pool.wait())
            .try_for_each(|item| item.map(|item| items.push(item)))?;
        Ok(items)
    }

    /// With `verify`, reads the finished archive back and compares it with what went into it.
    pub fn verify(&self, archive: &Spool, expected: &[Item]) -> Result<()> {
        if !self.verifies {
            return Ok(());
        }
        // A compressed file stores no name.
        let is_same = |(found, expected): (&Item, &Item)| match self.format.holds_one_file() {
            true => found.content == expected.content,
            false => found == expected,
        };
        let why = match self.list(&Source::of_file(archive.path(), archive.meter())?, &|_| true) {
            Ok(found) if found.len() != expected.len() => {
                "it has another number of entries".to_owned()
            }
            Ok(found) => match found.iter().zip(expected).find(|pair| !is_same(*pair)) {
                Some((_, expected)) => format!("{} differs", expected.path),
                None => return Ok(()),
            },
            Err(fault) if is_about_content(&fault) => fault.without_remedy(),
            Err(fault) => return Err(fault),
        };
        let cause = format!("the new archive does not read back as it was written: {why}");
        Err(Fault::new(Code::Unavailable, cause, "check this machine's disk and memory"))
    }
}

/// Whether the fault says that an archive is bad, as opposed to a limit or the machine.
pub fn is_about_content(fault: &Fault) -> bool {
    matches!(fault.blame(), Blame::Input | Blame::Incomplete) && fault.code() != Code::Limit
}

fn item(member: Member, body: Body<'_>, is_hashed: bool) -> Result<Item> {
    let mut hash = Hash(is_hashed.then(Sha256::new));
    let size = body.write_to(&mut hash).map_err(|fault| fault.about(&member.path))?;
    Ok(Item::new(member, Added { size, sha256: hash.0.map(|hash| hash.finalize().into()) }))
}

struct Hash(Option<Sha256>);

impl Write for Hash {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.iter_mut().for_each(|hash| hash.update(bytes));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Turns the members that a reader finds into those that a writer takes.
struct Members<'a> {
    take: Take<'a>,
    /// The member whose body comes next, and its size.
    next: Option<(Member, Option<u64>)>,
}

impl Visitor for Members<'_> {
    fn list(&mut self, _: &[read::Member]) -> Result<()> {
        Ok(())
    }

    fn wants(&mut self, found: &read::Member) -> Result<bool> {
        let kind = match found.kind {
            MemberKind::File => Kind::File,
            MemberKind::Folder => Kind::Folder,
            MemberKind::Symlink => Kind::Link(String::new()),
            MemberKind::HardLink(_) | MemberKind::Special => {
                let cause = "`pack` cannot write a hard link, device or pipe";
                return Err(Fault::new(Code::Unsupported, cause, "remove it").about(&found.name));
            }
        };
        let (path, mtime) =
            (RelPath::new(&found.name)?, found.mtime.unwrap_or(Timestamp::UNIX_EPOCH));
        let member = Member { path, kind, mtime, permissions: found.permissions };
        if member.kind == Kind::Folder {
            return (self.take)(member, Some(0), Body::empty()).map(|()| false);
        }
        self.next = Some((member, found.size));
        Ok(true)
    }

    fn take(&mut self, body: Body<'_>) -> Result<()> {
        let Some((mut member, size)) = self.next.take() else { return Ok(()) };
        let Kind::Link(target) = &mut member.kind else { return (self.take)(member, size, body) };
        body.reader()?.take(LONGEST_LINK).read_to_string(target)?;
        (self.take)(member, Some(0), Body::empty())
    }
}
