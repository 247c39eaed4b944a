//! Decides, for each staged file, what its `overwrite` policy makes of what lies at the target.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
};

use foldhash::HashSet;

use super::{
    attempt::Attempt,
    files::{Files, StagedFile},
    guards::Guards,
};
use crate::{
    fault::{OnPath, Result},
    fs::{self, Stamp},
    journal::Action,
    last_copy::LastCopy,
    services::Services,
    store::{Abilities, Found, How, Kind, Late, Move, NewFolder, Overwrite, Phase, Survey, names},
};

pub const SUPERSEDED: &str = "superseded: a later input has published this target";

/// What becomes of the files of one phase.
#[derive(Default)]
pub struct Targets {
    pub moves: Vec<Move>,
    /// For each file, by its number. It is `None` if the file was withdrawn.
    pub fates: Vec<Option<Fate>>,
    pub backups: Vec<Backup>,
    /// The roots that `replace-folder` makes, each with the birth of its new folder.
    pub roots: Vec<(PathBuf, Option<i64>)>,
}

pub struct Fate {
    pub action: Action,
    pub path: PathBuf,
    /// Why it is skipped.
    pub why: Option<&'static str>,
}

/// A file that is renamed from `from` to `to`, because a new one takes its name.
pub struct Backup {
    pub from: PathBuf,
    pub to: PathBuf,
    pub stamp: Stamp,
    /// It is kept because it is a last copy, and not because `overwrite = "backup"` says so.
    pub is_last_copy: bool,
}

struct Planner<'a> {
    files: &'a Files,
    survey: Box<dyn Survey + 'a>,
    guards: Guards<'a>,
    last_copy: LastCopy<'a>,
    /// Folders that one move brings whole.
    moved_folders: HashSet<PathBuf>,
    /// The folder of the last file that comes with one of those. The next file is often in it too.
    last_moved: Option<&'a OsStr>,
    /// The numbered names that this plan has given out.
    given: HashSet<PathBuf>,
    /// The numbered names under which files were staged because another had their name.
    provisional: HashSet<&'a Path>,
    targets: Targets,
}

pub fn plan(services: &Services, attempt: &Attempt, files: &Files) -> Result<Targets> {
    let renamed = files.list.iter().filter(|file| file.wanted.is_some());
    let mut planner = Planner {
        files,
        survey: attempt.staging.survey(files.phase),
        guards: Guards::new(services, attempt),
        last_copy: LastCopy::new(services, &attempt.rule, &attempt.real_paths),
        moved_folders: HashSet::default(),
        last_moved: None,
        given: HashSet::default(),
        provisional: renamed.map(|file| &*file.path).collect(),
        targets: Targets::default(),
    };
    let mut superseded = Vec::new();
    for root in files.replaced_roots.iter().filter(|root| files.has_folder(root)) {
        if !planner.replace_root(root)? {
            superseded.push(root);
        }
    }
    let is_superseded = |path: &Path| superseded.iter().any(|root| path.starts_with(root));
    for (number, file) in files.list.iter().enumerate() {
        let fate = match file.is_withdrawn {
            true => None,
            false if is_superseded(&file.path) => {
                Some(Fate::skipped(file.path.clone(), SUPERSEDED))
            }
            false => Some(planner.file(number, file)?),
        };
        planner.targets.fates.push(fate);
    }
    for (folder, trusted) in files.wanted_folders.iter().filter(|(path, _)| !is_superseded(path)) {
        planner.move_new_folder(folder, *trusted, Late::Yield)?;
    }
    Ok(planner.targets)
}

impl Fate {
    fn new(action: Action, path: PathBuf) -> Self {
        Self { action, path, why: None }
    }

    fn skipped(path: PathBuf, why: &'static str) -> Self {
        Self { action: Action::Skipped, path, why: Some(why) }
    }
}

impl<'a> Planner<'a> {
    /// Plans `replace-folder` for one root. Gives false if a later input has replaced it already.
    fn replace_root(&mut self, root: &Path) -> Result<bool> {
        if let Some(old) = self.survey.old_root(root)? {
            self.guards.check_replaced(root)?;
            if !old.is_empty && !self.guards.has_made(root, old.birth)? {
                return Err(names::cannot_swap(root, "holds files, and this rule did not make it"));
            }
            if self.guards.is_superseded(root)? {
                return Ok(false);
            }
            self.guards.check_other_rules(root)?;
            self.survey.check_writable(fs::parent(root))?;
            self.targets.moves.push(self.survey.swap(root)?);
            self.moved_folders.insert(root.to_owned());
        }
        self.targets.roots.push((root.to_owned(), self.survey.new_root_birth(root)?));
        Ok(true)
    }

    /// If `folder` is missing, plans the one move that brings it with all that is in it, and gives true.
    fn move_new_folder(&mut self, folder: &Path, trusted: usize, late: Late) -> Result<bool> {
        let Some(NewFolder { staged, to }) = self.survey.new_folder(folder, trusted)? else {
            return Ok(false);
        };
        if !self.moved_folders.contains(&to) {
            self.moved_folders.insert(to.clone());
            self.add(Move { from: staged, to, trusted, how: How::Create(late) })?;
        }
        Ok(true)
    }

    fn file(&mut self, number: usize, file: &'a StagedFile) -> Result<Fate> {
        let fresh = if file.wanted.is_some() { Action::Renamed } else { Action::Created };
        let path = self.survey.respell(&file.path, file.trusted)?;
        let late = match (file.overwrite, self.files.phase) {
            (Overwrite::Rename | Overwrite::Append, _) => Late::Number,
            (Overwrite::Always | Overwrite::Unset, Phase::Reports | Phase::Markers) => {
                Late::Replace
            }
            _ => Late::Yield,
        };
        let folder = fs::parent(&file.path);
        if self.last_moved == Some(folder.as_os_str())
            || self.move_new_folder(folder, file.trusted, late)?
        {
            self.last_moved = Some(folder.as_os_str());
            return Ok(Fate::new(fresh, path));
        }
        let from = self.files.staged_path(number);
        let (fate, how) = match self.survey.look_up(&path, file.trusted)? {
            _ if file.wanted.is_some() => self.numbered(file, &path)?,
            None => (Fate::new(fresh, path), How::Create(late)),
            Some(Found { kind: Kind::Folder, .. }) => {
                return Err(names::in_the_way(&path, "folder", "file"));
            }
            Some(old) => self.over_existing(file, &from, path, old)?,
        };
        if fate.action.writes() {
            self.add(Move { from, to: fate.path.clone(), trusted: file.trusted, how })?;
        }
        Ok(fate)
    }

    /// Applies the policy to a target that exists.
    fn over_existing(
        &mut self,
        file: &StagedFile,
        staged: &Path,
        path: PathBuf,
        old: Found,
    ) -> Result<(Fate, How)> {
        self.guards.check_replaced(&path)?;
        let is_same = || self.survey.has_same_content(staged, &path);
        // The time of the staged file counts too, since it is rounded as the old one's was.
        let is_newer = || {
            let staged = Stamp::of(&staged.symlink_metadata().on("open", staged)?);
            Result::<bool>::Ok(
                staged.modified().min(file.mtime) > self.survey.modified(&path, &old)?,
            )
        };
        let left_alone = match file.overwrite {
            Overwrite::Fail => return Err(names::exists_already(&path)),
            Overwrite::Rename => return self.numbered(file, &path),
            Overwrite::Never => Some(Fate::skipped(path.clone(), "the target exists")),
            Overwrite::IfNewer if !is_newer()? => {
                Some(Fate::skipped(path.clone(), "the target is not older"))
            }
            Overwrite::IfChanged if is_same()? => Some(Fate::new(Action::Unchanged, path.clone())),
            Overwrite::Append => None,
            _ if self.guards.is_superseded(&path)? => Some(Fate::skipped(path.clone(), SUPERSEDED)),
            _ => None,
        };
        if let Some(fate) = left_alone {
            return Ok((fate, How::Replace));
        }
        let is_last_copy =
            !self.last_copy.may_replace(&path, self.files.phase, file.overwrite, is_same)?;
        if old.is_private {
            self.survey.make_private(staged)?;
        }
        if is_last_copy && !Abilities::of(&path).renames {
            return self.numbered(file, &path);
        }
        let mut how = How::Replace;
        if is_last_copy || file.overwrite == Overwrite::Backup {
            let to = self.free_name(|number| names::backup(&path, number), file.trusted)?;
            how = How::Backup { to: to.clone() };
            self.targets.backups.push(Backup {
                from: path.clone(),
                to,
                stamp: old.stamp,
                is_last_copy,
            });
        }
        Ok((Fate::new(Action::Replaced, path), how))
    }

    /// Files that were numbered within the run are numbered afresh here, so that they keep their
    /// order behind the files that exist.
    fn numbered(&mut self, file: &StagedFile, path: &Path) -> Result<(Fate, How)> {
        let wanted = file.wanted.as_ref().and_then(|wanted| wanted.file_name());
        let wanted = wanted.map_or(path.to_owned(), |name| path.with_file_name(name));
        let free = self.free_name(|number| names::numbered(&wanted, number), file.trusted)?;
        Ok((Fate::new(Action::Renamed, free), How::Create(Late::Number)))
    }

    fn free_name(&mut self, name: impl Fn(u64) -> PathBuf, trusted: usize) -> Result<PathBuf> {
        let free = names::first_free(name, |path| {
            if self.given.contains(path)
                || self.files.has_file(path) && !self.provisional.contains(path)
                || self.files.has_folder(path)
            {
                return Ok(true);
            }
            let spelled = self.survey.respell(path, trusted)?;
            Ok(self.survey.look_up(&spelled, trusted)?.is_some())
        })?;
        self.given.insert(free.clone());
        Ok(free)
    }

    /// A folder that cannot be written to makes the run wait before its first file is visible, not halfway.
    fn add(&mut self, step: Move) -> Result<()> {
        self.survey.check_writable(fs::parent(&step.to))?;
        self.targets.moves.push(step);
        Ok(())
    }
}
