//! What lies at the target now. Each folder is looked at once.

use std::{
    collections::HashMap,
    ffi::OsString,
    path::{Path, PathBuf},
};

use super::names;
use crate::{
    fault::{Code, Fault, OnPath, Result},
    fs,
};

#[derive(Default)]
pub struct Survey {
    present: HashMap<PathBuf, bool>,
    /// For each folder that was listed, its names by their folded form.
    spellings: HashMap<PathBuf, HashMap<String, OsString>>,
}

impl Survey {
    /// Whether `folder` exists. A file in its way is a fault, and so is a link below the first
    /// `trusted` components.
    pub fn has_folder(&mut self, folder: &Path, trusted: usize) -> Result<bool> {
        if let Some(present) = self.present.get(folder) {
            return Ok(*present);
        }
        let is_below_root = folder.components().count() > trusted;
        let present = match is_below_root {
            true => self.has_folder(fs::parent(folder), trusted)? && look(folder, false)?,
            false => look(folder, true)?,
        };
        self.present.insert(folder.to_owned(), present);
        Ok(present)
    }

    /// Takes a folder for absent, whatever is there.
    pub fn disregard(&mut self, folder: &Path) {
        self.present.retain(|known, _| !known.starts_with(folder));
        self.present.insert(folder.to_owned(), false);
    }

    /// `path`, with each name below the root in the letter case that it has on disk.
    pub fn respell(&mut self, path: &Path, trusted: usize) -> Result<PathBuf> {
        let mut spelled: PathBuf = path.components().take(trusted).collect();
        for name in path.iter().skip(trusted) {
            if !self.spellings.contains_key(&spelled) {
                let names = match self.has_folder(&spelled, trusted)? {
                    true => list(&spelled)?,
                    false => HashMap::new(),
                };
                self.spellings.insert(spelled.clone(), names);
            }
            let known = self.spellings[&spelled].get(&names::folded(name.as_ref()));
            spelled.push(known.map_or(name, OsString::as_os_str));
        }
        Ok(spelled)
    }
}

fn list(folder: &Path) -> Result<HashMap<String, OsString>> {
    let entries = folder.read_dir().on("list", folder)?;
    let names = entries.map(|entry| Ok(entry.on("list", folder)?.file_name()));
    names.map(|name| name.map(|name| (names::folded(name.as_ref()), name))).collect()
}

fn look(folder: &Path, follow: bool) -> Result<bool> {
    let Some(found) = fs::optional(folder.symlink_metadata()).on("open", folder)? else {
        return Ok(false);
    };
    match found.is_symlink() {
        // A link that leads nowhere is how an unmounted share often looks, so the run waits.
        true if follow && folder.metadata().on("follow", folder)?.is_dir() => Ok(true),
        true if !follow => Err(Fault::new(
            Code::Clash,
            format!("{} is a link where a folder is needed", folder.display()),
            "links below the target root are not followed, so remove it or target where it leads",
        )),
        _ if found.is_dir() => Ok(true),
        _ => Err(in_the_way(folder, "file", "folder")),
    }
}

pub fn in_the_way(path: &Path, is: &str, needed: &str) -> Fault {
    let cause = format!("{} is a {is} where a {needed} is needed", path.display());
    let or = if is == "folder" {
        "end `target` in a `/` to publish into it"
    } else {
        "change the target"
    };
    Fault::new(Code::Clash, cause, format!("rename one of the two, or {or}"))
}

pub fn exists_already(path: &Path) -> Fault {
    let cause = format!("{} exists already", path.display());
    Fault::new(Code::Clash, cause, "remove it, or change `overwrite`")
}
