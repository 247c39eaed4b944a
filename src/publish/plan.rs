//! Decides, for each staged file, what its overwrite policy makes of what is at the target.
//! Whatever could fail the run fails here, while nothing is visible.

use std::{
    collections::HashSet,
    fs::{File, Metadata},
    io::ErrorKind::PermissionDenied,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    time::Duration,
};

use rustix::fs::{Access, AtFlags, CWD};

use super::{
    How, Late, Move, Overwrite, Staging, TargetNames, Tree, names,
    survey::{Survey, exists_already, in_the_way},
    tree::Output,
};
use crate::{
    fault::{Code, Fault, OnPath, Result},
    fs::{self, Stamp},
};

/// What only the run knows about a target.
pub trait Judge {
    /// Fails if the file or folder at `path`, which exists, must never be replaced.
    fn guard(&self, path: &Path) -> Result<()>;
    /// Whether a later input of the rule has published at `path`.
    fn is_superseded(&self, path: &Path) -> Result<bool>;
    /// Whether the rule made the folder `root`, which was born at `birth`.
    fn made(&self, root: &Path, birth: Option<i64>) -> Result<bool>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Created,
    Replaced,
    Renamed,
    Unchanged,
    Skipped(&'static str),
}

#[derive(Default)]
pub struct Planned {
    pub moves: Vec<Move>,
    /// For each file of the tree, by its number; `None` if it was withdrawn.
    pub files: Vec<Option<(Action, PathBuf)>>,
    /// The roots that `replace-folder` makes, with the birth of the new folder.
    pub roots: Vec<(PathBuf, Option<i64>)>,
}

const SUPERSEDED: Action = Action::Skipped("superseded: a later input has published this target");

struct Planner<'a> {
    tree: &'a Tree,
    staging: &'a Staging,
    judge: &'a dyn Judge,
    survey: Survey,
    /// Folders that are moved whole, or known to be writable.
    seen: HashSet<PathBuf>,
    /// Names that this plan has given out.
    given: HashSet<PathBuf>,
    /// The numbered names under which namesakes are staged.
    namesakes: HashSet<&'a Path>,
    planned: Planned,
}

pub fn plan(tree: &Tree, staging: &Staging, judge: &dyn Judge) -> Result<Planned> {
    let (survey, seen, given, planned) = Default::default();
    let namesakes = tree.files.iter().filter(|file| file.wanted.is_some());
    let namesakes = namesakes.map(|file| &*file.path).collect();
    let mut planner = Planner { tree, staging, judge, survey, seen, given, namesakes, planned };
    let mut superseded = Vec::new();
    for root in
        staging.swapped.iter().filter(|root| tree.folders.get(*root).is_some_and(|f| f.is_new))
    {
        if !planner.swap(root)? {
            superseded.push(root);
        }
    }
    let is_superseded = |path: &Path| superseded.iter().any(|root| path.starts_with(root));
    for (index, file) in tree.files.iter().enumerate() {
        let fate = match file.withdrawn {
            true => None,
            false if is_superseded(&file.path) => Some((SUPERSEDED, file.path.clone())),
            false => Some(planner.file(index, file)?),
        };
        planner.planned.files.push(fate);
    }
    for (folder, trusted) in tree.wanted_folders.iter().filter(|(path, _)| !is_superseded(path)) {
        planner.carry(folder, *trusted, Late::Yield)?;
    }
    Ok(planner.planned)
}

impl Planner<'_> {
    /// Plans `replace-folder` for one root. False if a later input has replaced it already.
    fn swap(&mut self, root: &Path) -> Result<bool> {
        let staged = self.tree.folders[root].staged.clone();
        let new = staged.metadata().on("open", &staged)?;
        let trusted = root.components().count();
        if self.survey.has_folder(root, trusted)? {
            let old = root.symlink_metadata().on("open", root)?;
            self.judge.guard(root)?;
            check_replaceable(root, &old, self.judge)?;
            if self.judge.is_superseded(root)? {
                return Ok(false);
            }
            let how = How::Swap { mtime: distinct_mtime(&staged, &new, &old)? };
            self.check_writable(fs::parent(root))?;
            self.planned.moves.push(Move { from: staged, to: root.to_owned(), trusted, how });
            self.seen.insert(root.to_owned());
            self.survey.disregard(root);
        }
        self.planned.roots.push((root.to_owned(), Stamp::birth(&new)));
        Ok(true)
    }

    /// If `folder` is still missing, plans the one rename that brings it and all that is in it.
    fn carry(&mut self, folder: &Path, trusted: usize, late: Late) -> Result<bool> {
        let mut highest = None;
        for above in folder.ancestors() {
            let Some(staged) = self.tree.folders.get(above).filter(|f| f.is_new) else { break };
            let spelled = self.respell(above, trusted)?;
            if self.survey.has_folder(&spelled, trusted)? {
                break;
            }
            highest = Some((&staged.staged, spelled));
        }
        let Some((staged, to)) = highest else { return Ok(false) };
        if self.seen.insert(to.clone()) {
            self.check_writable(fs::parent(&to))?;
            let how = How::Create(late);
            self.planned.moves.push(Move { from: staged.clone(), to, trusted, how });
        }
        Ok(true)
    }

    fn file(&mut self, index: usize, file: &Output) -> Result<(Action, PathBuf)> {
        let fresh = if file.wanted.is_some() { Action::Renamed } else { Action::Created };
        let path = self.respell(&file.path, file.trusted)?;
        let late = match file.overwrite {
            Overwrite::Rename => Late::Number,
            Overwrite::Always if !self.tree.holds_outputs => Late::Replace,
            _ => Late::Yield,
        };
        if self.carry(fs::parent(&file.path), file.trusted, late)? {
            return Ok((fresh, path));
        }
        let old = match self.survey.has_folder(fs::parent(&path), file.trusted)? {
            true => fs::optional(path.symlink_metadata()).on("open", &path)?,
            false => None,
        };
        let from = self.tree.staged_file(index);
        let (action, to, how) = match old {
            _ if file.wanted.is_some() => self.number(file, &path)?,
            None => (fresh, path, How::Create(late)),
            Some(old) if old.is_dir() => return Err(in_the_way(&path, "folder", "file")),
            Some(old) => self.over(file, &from, path, &old)?,
        };
        if !matches!(action, Action::Unchanged | Action::Skipped(_)) {
            self.check_writable(fs::parent(&to))?;
            self.planned.moves.push(Move { from, to: to.clone(), trusted: file.trusted, how });
        }
        Ok((action, to))
    }

    /// Applies the policy to a target that exists.
    fn over(
        &mut self,
        file: &Output,
        staged: &Path,
        path: PathBuf,
        old: &Metadata,
    ) -> Result<(Action, PathBuf, How)> {
        self.judge.guard(&path)?;
        let new = || staged.symlink_metadata().on("open", staged);
        let action = match file.overwrite {
            Overwrite::Fail => return Err(exists_already(&path)),
            Overwrite::Rename => return self.number(file, &path),
            Overwrite::Never => Action::Skipped("the target exists"),
            // The staged file's time is rounded as the old one's was.
            Overwrite::IfNewer
                if Stamp::of(&new()?).modified().min(file.mtime) <= Stamp::of(old).modified() =>
            {
                Action::Skipped("the target is not older")
            }
            Overwrite::IfChanged if self.is_same(staged, &new()?, &path, old)? => Action::Unchanged,
            _ if self.judge.is_superseded(&path)? => SUPERSEDED,
            _ => Action::Replaced,
        };
        let how = match (action, file.overwrite) {
            (Action::Replaced, Overwrite::Backup) => {
                How::Backup { to: self.free(|number| names::backup(&path, number), file.trusted)? }
            }
            _ => How::Replace,
        };
        Ok((action, path, how))
    }

    /// Namesakes are numbered afresh here, so that they keep their order behind the files that exist.
    fn number(&mut self, file: &Output, path: &Path) -> Result<(Action, PathBuf, How)> {
        let wanted = file.wanted.as_ref().and_then(|wanted| wanted.file_name());
        let wanted = wanted.map_or(path.to_owned(), |name| path.with_file_name(name));
        let free = self.free(|number| names::numbered(&wanted, number), file.trusted)?;
        Ok((Action::Renamed, free, How::Create(Late::Number)))
    }

    fn free(&mut self, name: impl Fn(u64) -> PathBuf, trusted: usize) -> Result<PathBuf> {
        let free = names::first_free(name, |path| {
            Ok(self.given.contains(path)
                || self.tree.has_file(path) && !self.namesakes.contains(path)
                || self.tree.folders.contains_key(path)
                || fs::exists(&self.respell(path, trusted)?).on("open", path)?)
        })?;
        self.given.insert(free.clone());
        Ok(free)
    }

    fn respell(&mut self, path: &Path, trusted: usize) -> Result<PathBuf> {
        match self.staging.style.names {
            TargetNames::AsIs => Ok(path.to_owned()),
            TargetNames::Windows => self.survey.respell(path, trusted),
        }
    }

    /// Better to wait before the first file is visible than halfway.
    fn check_writable(&mut self, folder: &Path) -> Result<()> {
        if self.seen.contains(folder) {
            return Ok(());
        }
        let access = rustix::fs::accessat(CWD, folder, Access::WRITE_OK, AtFlags::EACCESS);
        if fs::optional(access).on("write to", folder)?.is_some() {
            self.seen.insert(folder.to_owned());
        }
        Ok(())
    }

    fn is_same(&self, a: &Path, of_a: &Metadata, b: &Path, of_b: &Metadata) -> Result<bool> {
        if of_a.is_symlink() && of_b.is_symlink() {
            return Ok(a.read_link().on("read", a)? == b.read_link().on("read", b)?);
        }
        if !of_a.is_file() || !of_b.is_file() || of_a.len() != of_b.len() {
            return Ok(false);
        }
        let open = |path| fs::open_plain(path).map(|f| BufReader::with_capacity(64 << 10, f));
        let (mut one, mut other) = (open(a).on("read", a)?, open(b).on("read", b)?);
        loop {
            self.staging.meter.check()?;
            let (x, y) = (one.fill_buf().on("read", a)?, other.fill_buf().on("read", b)?);
            let length = x.len().min(y.len());
            if length == 0 || x[..length] != y[..length] {
                return Ok(x.is_empty() && y.is_empty());
            }
            one.consume(length);
            other.consume(length);
        }
    }
}

fn check_replaceable(root: &Path, old: &Metadata, judge: &dyn Judge) -> Result<()> {
    let is_empty = || root.read_dir().map(|mut entries| entries.next().is_none());
    let cause = if old.is_symlink() || fs::is_mount_point(root).on("open", root)? {
        "is a link or a mount point, which cannot be swapped"
    } else if !judge.made(root, Stamp::birth(old))? && !is_empty().on("list", root)? {
        "holds files, and this rule did not make it"
    } else {
        return Ok(());
    };
    let remedy = "give `replace-folder` a folder of its own, or move this one away";
    Err(Fault::new(Code::Clash, format!("{} {cause}", root.display()), remedy))
}

/// A swap, unlike a rename, can be done twice. The new folder's mtime tells whether it has been:
/// it reads the same on every machine, which an inode number need not. It is put in the past, since
/// a change in the old folder within the same tick of the clock would give that the same.
fn distinct_mtime(staged: &Path, new: &Metadata, old: &Metadata) -> Result<i64> {
    const COARSEST_TICK: Duration = Duration::from_secs(2);
    let folder = File::open(staged).on("open", staged)?;
    let mut earlier = new.modified().on("open", staged)? - COARSEST_TICK;
    let old_mtime = old.modified().on("open", staged)?;
    if (earlier - COARSEST_TICK..earlier + COARSEST_TICK).contains(&old_mtime) {
        earlier = old_mtime - COARSEST_TICK;
    }
    match folder.set_modified(earlier) {
        // It has been given to another owner.
        Err(error)
            if error.kind() == PermissionDenied && new.modified().ok() != Some(old_mtime) => {}
        set => set.on("set the time of", staged)?,
    }
    Ok(Stamp::of(&folder.metadata().on("open", staged)?).mtime)
}
