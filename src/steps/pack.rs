//! `pack`: gathers entries into archives, one for each name that they yield.

use std::{
    collections::{BTreeMap, HashMap, hash_map},
    sync::Arc,
};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Context, Op, Part, Scope, Stage, Step, password::Passwords};
use crate::{
    archive::write::{ArchiveId, Format, Member, Packer},
    entry::{Body, Entry, Head, Kind, Sink, Values},
    fault::{Code, Fault, Result},
    pattern::{RelPath, Template},
    setting::{AtKey, List, Mistake},
};

/// Puts entries into archives, or compresses each one.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(rename = "Pack")]
pub struct Settings {
    /// The format of the archives.
    #[serde(default)]
    #[schemars(extend("default" = "zip"))]
    format: Format,
    /// Entries that yield the same name go into the same archive. By default
    /// `${input_logical_name}.EXT`; for single-file formats `${entry_path}.EXT`; with `collect`,
    /// `${rule}-${run_id}.EXT`.
    name: Option<String>,
    /// The path inside the archive.
    #[schemars(extend("default" = "${entry_path}"))]
    entry_name: Option<String>,
    /// How hard to compress. By default, the format's usual level.
    level: Option<u32>,
    /// Encrypts a `zip` or `7z` with AES-256. May hold `${env:NAME}`.
    password: Option<String>,
    /// Template of a file whose first line is the password.
    password_file: Option<String>,
}

struct Pack {
    format: Format,
    level: u32,
    name: Template,
    entry_name: Template,
    passwords: Passwords,
}

impl Op for Settings {
    fn compile(self, scope: &mut Scope<'_>) -> Result<Part, Mistake> {
        let (format, extension) = (self.format, self.format.extension());
        if format.holds_one_file() && self.entry_name.is_some() {
            return Err(Mistake::new(format!("a `{extension}` file holds no path"))
                .hint(format!("use `name`, or `format = \"tar.{extension}\"`"))
                .key("entry-name"));
        }
        let stem = match scope.collect {
            _ if format.holds_one_file() => "${entry_path}",
            true => "${rule}-${run_id}",
            false => "${input_logical_name}",
        };
        let template = |typed: &Option<String>, default: &str| {
            Template::parse_name(typed.as_deref(), default, &scope.reach)
        };
        Ok(Part::Files(Box::new(Pack {
            format,
            level: self.level().at("level")?,
            name: template(&self.name, &format!("{stem}.{extension}")).at("name")?,
            entry_name: template(&self.entry_name, "${entry_path}").at("entry-name")?,
            passwords: self.passwords(scope)?,
        })))
    }
}

impl Settings {
    fn level(&self) -> Result<u32, Mistake> {
        let extension = self.format.extension();
        match (self.level, self.format.levels()) {
            (None, levels) => Ok(levels.map_or(0, |(_, usual)| usual)),
            (Some(level), Some((levels, _))) if levels.contains(&level) => Ok(level),
            (Some(level), Some((levels, _))) => Err(Mistake::new(format!(
                "`{extension}` has no level {level}"
            ))
            .hint(format!("use one from {} to {}", levels.start(), levels.end()))),
            (Some(_), None) => Err(Mistake::new(format!("`{extension}` does not compress"))
                .hint("remove `level`, or use `format = \"tar.gz\"`")),
        }
    }

    fn passwords(self, scope: &Scope<'_>) -> Result<Passwords, Mistake> {
        let key = if self.password_file.is_some() { "password-file" } else { "password" };
        let mistake = match (&self.password, &self.password_file) {
            (None, None) => None,
            _ if !self.format.can_encrypt() => Some(
                Mistake::new(format!("`{}` cannot be encrypted", self.format.extension()))
                    .hint("use `format = \"zip\"` or `\"7z\"`"),
            ),
            (Some(_), Some(_)) => Some(
                Mistake::new("an archive has one password").hint("remove `password` or this key"),
            ),
            (Some(typed), _) if scope.secrets.expand(typed).at(key)?.is_empty() => {
                Some(Mistake::new("the password is empty"))
            }
            _ => None,
        };
        mistake.map_or(Ok(()), Err).at(key)?;
        Passwords::compile(
            List(Vec::from_iter(self.password)),
            self.password_file.as_deref(),
            scope,
        )
    }
}

impl Pack {
    fn password(&self, values: Values<'_>) -> Result<Option<String>> {
        let first = self.passwords.list(values)?.into_iter().next();
        if first.is_none() && !self.passwords.is_empty() {
            let remedy = "write the password on its first line";
            return Err(Fault::new(Code::Unavailable, "the `password-file` is empty", remedy));
        }
        Ok(first)
    }
}

impl Step for Pack {
    fn start<'r>(&'r self, run: &'r dyn Context) -> Box<dyn Stage + 'r> {
        let zone = run.values().now.time_zone().clone();
        let packer = Packer::new(self.format, self.level, zone, Arc::clone(run.meter()));
        Box::new(Packing { step: self, run, packer, archives: Vec::new(), by_name: HashMap::new() })
    }

    fn takes_every_kind(&self) -> bool {
        !self.format.holds_one_file()
    }
}

struct Packing<'r> {
    step: &'r Pack,
    run: &'r dyn Context,
    packer: Packer,
    /// In the order of their first entries.
    archives: Vec<Archive>,
    by_name: HashMap<RelPath, usize>,
}

struct Archive {
    id: ArchiveId,
    head: Head,
    password: Option<String>,
    /// Each path in it, and whether that is a folder. With a `/` at the end of each, what lies
    /// below a path sorts directly behind it.
    paths: BTreeMap<String, bool>,
}

impl Packing<'_> {
    /// The index of the archive of this name, which is begun if `first` is its first entry.
    fn archive(&mut self, name: RelPath, first: &Head, password: Option<&str>) -> Result<usize> {
        let vacant = match self.by_name.entry(name) {
            hash_map::Entry::Occupied(known) => return Ok(*known.get()),
            hash_map::Entry::Vacant(vacant) => vacant,
        };
        self.run.meter().within_entries(self.archives.len() as u64 + 1)?;
        let id = self.packer.create(self.run.spool()?, password)?;
        let mut head = first.child(0, vacant.key().clone());
        // As with gzip, a compressed file stands for its one entry.
        match self.step.format.holds_one_file() {
            true => head.mode = first.mode,
            false => head.mtime = first.input.mtime,
        }
        let password = password.map(str::to_owned);
        self.archives.push(Archive { id, head, password, paths: BTreeMap::new() });
        Ok(*vacant.insert(self.archives.len() - 1))
    }
}

impl Archive {
    fn key(member: &Member) -> String {
        format!("{}/", member.path.as_str())
    }

    /// Whether the member is to be added. Folders of one path merge.
    fn admits(&self, member: &Member, password: Option<&str>, format: Format) -> Result<bool> {
        let (name, extension) = (&self.head.path, format.extension());
        let key = Self::key(member);
        let (cause, remedy) = match self.paths.get(&key) {
            _ if format.holds_one_file() && !self.paths.is_empty() => (
                format!("{name} can hold only one file, and has {}", self.head.source_entry),
                format!("use `format = \"tar.{extension}\"`, or `${{entry_path}}` in `name`"),
            ),
            _ if self.password.as_deref() != password => (
                format!("its password is not that of the entries before it in {name}"),
                "use the variables of `password-file` in `name` too".to_owned(),
            ),
            None => match self.file_and_folder(&key, member.kind == Kind::Folder) {
                Some(both) => (
                    format!("{name} would have both a file and a folder {both}"),
                    "make `entry-name` or `name` tell them apart".to_owned(),
                ),
                None => return Ok(true),
            },
            Some(true) if member.kind == Kind::Folder => return Ok(false),
            Some(_) => (
                format!("{name} already has an entry {}", member.path),
                "make `entry-name` or `name` tell them apart".to_owned(),
            ),
        };
        Err(Fault::new(Code::Clash, cause, remedy))
    }

    /// The path that a new member would make both a file and a folder.
    fn file_and_folder<'a>(&'a self, key: &'a String, is_folder: bool) -> Option<&'a str> {
        let before = self.paths.range::<String, _>(..key).next_back();
        let above = before.filter(|(path, is_folder)| !**is_folder && key.starts_with(*path));
        let after = self.paths.range::<String, _>(key..).next();
        let is_above = !is_folder && after.is_some_and(|(path, _)| path.starts_with(key));
        above.map(|(path, _)| path).or(is_above.then_some(key))?.strip_suffix('/')
    }

    fn note(&mut self, member: Member, head: &Head) {
        self.head.restrict_mode(head.mode);
        if !self.paths.is_empty() {
            self.head.mtime = self.head.mtime.max(head.input.mtime);
            self.head.source_entry.clear();
            self.head.note = None;
        }
        self.paths.insert(Self::key(&member), member.kind == Kind::Folder);
    }
}

impl Stage for Packing<'_> {
    fn put(&mut self, Entry { head, body }: Entry<'_>, _next: &mut dyn Sink) -> Result<()> {
        let (step, run) = (self.step, self.run);
        let values = Values::new(run.values(), &head);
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
        let index = self.archive(step.name.path(&values)?, &head, password.as_deref())?;
        let archive = &mut self.archives[index];
        if archive.admits(&member, password.as_deref(), step.format)? {
            self.packer.add(archive.id, &member, (body, head.size), || run.spool())?;
            archive.note(member, &head);
        }
        Ok(())
    }

    fn finish(self: Box<Self>, next: &mut dyn Sink) -> Result<()> {
        for (archive, spool) in self.archives.into_iter().zip(self.packer.finish()?) {
            let spool = spool?;
            let head = Head { size: Some(spool.len()), ..archive.head };
            next.put(Entry { head, body: Body::Spool(spool) })?;
        }
        Ok(())
    }
}
