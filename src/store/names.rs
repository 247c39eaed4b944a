//! File names: numbered ones, backups, lengths, what Windows can open, and the faults about them.

use std::{
    ffi::OsString,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Path, PathBuf},
};

use unicode_normalization::UnicodeNormalization;

use crate::{
    fault::{Code, Fault, Result},
    pattern::{self, RelPath},
};

const NAME_MAX: usize = 255;
/// `PATH_MAX`, less room for the staging folder's own name and for a number.
const PATH_MAX: usize = 4096 - 96;

/// `a (1).csv`, `a (1).tar.gz`.
pub fn numbered(path: &Path, number: u64) -> PathBuf {
    let name = path.file_name().unwrap_or_default();
    let text = name.to_string_lossy();
    let ending = match pattern::logical(&text).1 {
        ending if ending.is_ascii() && (1..32).contains(&ending.len()) => format!(".{ending}"),
        _ => String::new(),
    };
    let stem = &name.as_bytes()[..name.len() - ending.len()];
    with_suffix(path, stem, &format!(" ({number}){ending}"))
}

/// `a.csv.~1~`.
pub fn backup(path: &Path, number: u64) -> PathBuf {
    with_suffix(path, path.file_name().unwrap_or_default().as_bytes(), &format!(".~{number}~"))
}

/// The file beside a failed input that says why it failed: `a.csv.error.txt`.
pub fn error_file(moved: &Path) -> PathBuf {
    with_suffix(moved, moved.file_name().unwrap_or_default().as_bytes(), ".error.txt")
}

/// Shortens the stem, between two characters, if the name would be too long.
fn with_suffix(path: &Path, stem: &[u8], suffix: &str) -> PathBuf {
    let mut end = stem.len().min(NAME_MAX - suffix.len());
    while end > 0 && stem.get(end).is_some_and(|byte| byte & 0xc0 == 0x80) {
        end -= 1;
    }
    path.with_file_name(OsString::from_vec([&stem[..end], suffix.as_bytes()].concat()))
}

/// The first free name after a taken one, in a number of looks that grows with the logarithm of
/// the number. Without gaps, that is the next in the row.
pub fn first_free(
    name: impl Fn(u64) -> PathBuf,
    mut is_taken: impl FnMut(&Path) -> Result<bool>,
) -> Result<PathBuf> {
    let (mut taken, mut free) = (0, 1u64);
    while free < u64::MAX / 2 && is_taken(&name(free))? {
        (taken, free) = (free, free * 2);
    }
    while free - taken > 1 {
        let middle = taken + (free - taken) / 2;
        *(if is_taken(&name(middle))? { &mut taken } else { &mut free }) = middle;
    }
    Ok(name(free))
}

/// `wanted`, or the first free numbered name if that is taken.
pub fn same_or_numbered(
    wanted: &Path,
    mut is_taken: impl FnMut(&Path) -> Result<bool>,
) -> Result<PathBuf> {
    match is_taken(wanted)? {
        true => first_free(|number| numbered(wanted, number), is_taken),
        false => Ok(wanted.to_owned()),
    }
}

pub fn check_length(path: &Path) -> Result<()> {
    let longest = path.iter().map(|name| name.len()).max().unwrap_or(0);
    let cause = match path.as_os_str().len() {
        _ if longest > NAME_MAX => {
            format!("a name of {longest} bytes is too long, as Linux allows {NAME_MAX}")
        }
        length if length > PATH_MAX => {
            format!("a path of {length} bytes is too long, as {PATH_MAX} are allowed")
        }
        _ => return Ok(()),
    };
    Err(Fault::new(Code::BadPath, cause, "send it with a shorter name, or shorten the target"))
}

pub fn for_windows(path: &RelPath) -> Result<RelPath> {
    RelPath::new(&path.names().map(name_for_windows).collect::<Vec<_>>().join("/"))
}

fn name_for_windows(name: &str) -> String {
    // macOS writes an accent as a character of its own, and Windows as part of its letter.
    let name: String = name.nfc().collect();
    let kept = name.trim_end_matches(['.', ' ']);
    let mut safe = kept.replace(|c: char| c < ' ' || r#"<>:"\|?*"#.contains(c), "_");
    safe.push_str(&"_".repeat(name.len() - kept.len()));
    // A device name is reserved whatever extension follows it.
    let stem = safe.split('.').next().unwrap_or_default().trim_end().to_uppercase();
    let port = stem.strip_prefix("COM").or(stem.strip_prefix("LPT"));
    let is_port = port.is_some_and(|n| n.chars().count() == 1 && "123456789¹²³".contains(n));
    if is_port || matches!(stem.as_str(), "CON" | "PRN" | "AUX" | "NUL") {
        safe.insert(safe.find('.').unwrap_or(safe.len()), '_');
    }
    safe
}

/// What two names have in common if Windows takes them for one.
pub fn folded(path: &Path) -> String {
    let lower = path.to_string_lossy().to_lowercase();
    if lower.is_ascii() { lower } else { lower.nfc().collect() }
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

pub fn link_in_the_way(folder: &Path) -> Fault {
    Fault::new(
        Code::Clash,
        format!("{} is a link where a folder is needed", folder.display()),
        "links below the target root are not followed, so remove it or target where it leads",
    )
}

pub fn exists_already(path: &Path) -> Fault {
    let cause = format!("{} exists already", path.display());
    Fault::new(Code::Clash, cause, "remove it, or change `overwrite`")
}

pub fn two_for_one(path: &Path) -> Fault {
    Fault::new(
        Code::Clash,
        format!("two entries have the same target, {}", path.display()),
        "end `target` in a `/` or put `${entry_path}` in it, or set `overwrite = \"rename\"`",
    )
}

/// For a name that a run finds taken in its own staging folder, though it has staged nothing so spelled.
pub fn same_but_for_case(path: &Path) -> Fault {
    let name = path.file_name().unwrap_or_default().display();
    Fault::new(
        Code::Clash,
        format!(
            "the target's file system takes {name} and another name of this input for the same"
        ),
        "set `target-names = \"windows\"`, or send it with names that differ in more than case",
    )
}

pub fn cannot_swap(root: &Path, why: &str) -> Fault {
    let remedy = "give `replace-folder` a folder of its own, or move this one away";
    Fault::new(Code::Clash, format!("{} {why}", root.display()), remedy)
}
