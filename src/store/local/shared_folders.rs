//! Guards the way to a target below a folder such as `/tmp`. Any user can put a folder or a link
//! there ahead of a run, and would then get its files or choose where they go.

use std::{
    collections::HashMap,
    fs::Metadata,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use crate::{
    fault::{Code, Fault, OnPath, Result},
    fs, pattern,
    store::Style,
};

/// Linux gives up after as many links in one path.
const MOST_LINKS: usize = 40;

/// Checks who owns the folders and links below a *shared* folder, which is a sticky one that all
/// may write to. They must belong to root, to the user that runs dropwright, or to the one to whom
/// the rule gives its files. Each path is looked at once.
#[derive(Default)]
pub struct SharedFolders {
    /// For each path that has passed, the shared folder that it is or lies in.
    passed: HashMap<PathBuf, Option<PathBuf>>,
}

impl SharedFolders {
    /// Fails if, below a shared folder, a folder or link on the way to `folder` is another user's.
    pub fn check(&mut self, folder: &Path, style: &Style) -> Result<()> {
        self.visit(folder, style, MOST_LINKS).map(drop)
    }

    fn visit(&mut self, path: &Path, style: &Style, links: usize) -> Result<Option<PathBuf>> {
        if let Some(shared) = self.passed.get(path) {
            return Ok(shared.clone());
        }
        // Whoever controls the way to the configuration can change the rules anyway.
        let mut shared = match path.parent().filter(|_| !style.base.starts_with(path)) {
            Some(parent) => self.visit(parent, style, links)?,
            None => None,
        };
        if let Some(found) = fs::optional(path.symlink_metadata()).on("open", path)? {
            if let Some(shared) = shared.as_ref().filter(|_| !is_trusted(&found, style.owner)) {
                return Err(foreign(path, shared, Code::Clash));
            }
            if is_shared(&found) {
                shared = Some(path.to_owned());
            } else if found.is_symlink() && links > 0 {
                let parent = fs::parent(path).canonicalize().on("open", path)?;
                let leads_to = parent.join(path.read_link().on("read", path)?);
                shared = self.visit(&pattern::absolute(&parent, &leads_to), style, links - 1)?;
            }
        }
        self.passed.insert(path.to_owned(), shared.clone());
        Ok(shared)
    }
}

/// Fails if `path`, which was missing when the run was planned, has since been made in a shared
/// folder by another user than `owner`. The run is decided by then, so it waits.
pub fn check_made_since(path: &Path, owner: Option<u32>) -> Result<()> {
    let above = fs::parent(path);
    if is_shared(&above.metadata().on("open", above)?)
        && !is_trusted(&path.symlink_metadata().on("open", path)?, owner)
    {
        return Err(foreign(path, above, Code::Unavailable));
    }
    Ok(())
}

fn is_shared(folder: &Metadata) -> bool {
    const STICKY_AND_WRITABLE_BY_ALL: u32 = 0o1002;
    folder.is_dir() && folder.mode() & STICKY_AND_WRITABLE_BY_ALL == STICKY_AND_WRITABLE_BY_ALL
}

fn is_trusted(found: &Metadata, owner: Option<u32>) -> bool {
    [Some(0), Some(rustix::process::geteuid().as_raw()), owner].contains(&Some(found.uid()))
}

fn foreign(path: &Path, shared: &Path, code: Code) -> Fault {
    let (path, shared) = (path.display(), shared.display());
    let cause = format!("{path} belongs to another user, and all users may write to {shared}");
    Fault::new(code, cause, "remove it, or choose a folder that others cannot write to")
}
