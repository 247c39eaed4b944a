//! Names that are no inputs, unless a glob spells them out: those of unfinished uploads, and those
//! that file servers and desktops make for themselves.

use crate::{
    fs::HIDDEN,
    pattern::{InputGlob, RelPath},
};

/// What browsers and transfer programs call a file while they write it.
const UNFINISHED_ENDINGS: [&str; 7] =
    ["part", "partial", "filepart", "tmp", "crdownload", "opdownload", "!qb"];
/// Safari downloads into a folder with this ending.
const UNFINISHED_FOLDER: &str = "download";

const SYSTEM_FOLDERS: [&str; 8] = [
    "@eaDir",
    "#recycle",
    "#snapshot",
    "@Recycle",
    "@Recently-Snapshot",
    "$RECYCLE.BIN",
    "System Volume Information",
    "lost+found",
];
const SYSTEM_FILES: [&str; 2] = ["Thumbs.db", "desktop.ini"];

/// Whether a file or folder of this name is still being written.
pub fn is_unfinished(name: &str, is_folder: bool) -> bool {
    name.starts_with(HIDDEN) || unfinished_ending(name, is_folder).is_some()
}

/// rsync writes `a.dat` as `.a.dat.Xq3ZpK`, with six random letters and digits. An ending that people
/// would choose, as in `.env.sample`, `.env.Test01` or `.lock.3f9a2b`, does not count.
pub fn may_be_of_rsync(name: &str) -> bool {
    let ending = ending(name);
    let word = ending.trim_end_matches(|letter: char| letter.is_ascii_digit()).as_bytes();
    let is_chosen = ending.bytes().all(|byte| byte.is_ascii_hexdigit())
        || word.iter().all(u8::is_ascii_uppercase)
        || word[0].is_ascii_alphabetic() && word[1..].iter().all(u8::is_ascii_lowercase);
    name.starts_with('.')
        && ending.len() == 6
        && ending.bytes().all(|byte| byte.is_ascii_alphanumeric())
        && !is_chosen
}

/// Whether `part` is the file into which Firefox downloads while `name` is empty: `a.csv.part` or
/// `a.XXXX.csv.part` for `a.csv`.
pub fn is_download_of(part: &str, name: &str) -> bool {
    let Some(whole) = part.strip_suffix(".part") else { return false };
    let mut pieces: Vec<&str> = whole.split('.').collect();
    whole == name
        || pieces.len() > 1 && {
            pieces.remove(1);
            pieces.join(".") == name
        }
}

/// Whether the glob passes over the file at `path`, or over a folder on the way to it.
pub(super) fn is_temporary(path: &RelPath, glob: &InputGlob) -> bool {
    let typed = glob.pattern.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    let (name, is_folder) = (path.name(), glob.takes_folders);
    name.starts_with(HIDDEN)
        || [".", "~$"].iter().any(|start| name.starts_with(start) && !typed.starts_with(start))
        || unfinished_ending(name, is_folder).is_some_and(|ending| !spells_ending(typed, ending))
        || path.names().rev().skip(1).any(|folder| is_temporary_folder(folder, glob))
}

pub(super) fn is_temporary_folder(name: &str, glob: &InputGlob) -> bool {
    let typed = || glob.pattern.rsplit('/').skip(1);
    name.starts_with(HIDDEN)
        || name.starts_with('.') && !typed().any(|folder| folder.starts_with('.'))
        || ending(name).eq_ignore_ascii_case(UNFINISHED_FOLDER)
            && !typed().any(|folder| spells_ending(folder, UNFINISHED_FOLDER))
}

/// Whether the path, or a folder on its way, belongs to a file server or a desktop.
pub(super) fn is_of_system(path: &RelPath, glob: &InputGlob) -> bool {
    let is_among = |name: &str, names: &[&str]| {
        names.iter().any(|system| system.eq_ignore_ascii_case(name))
            && !glob.pattern.to_ascii_lowercase().contains(&name.to_ascii_lowercase())
    };
    is_among(path.name(), &SYSTEM_FILES) || path.names().any(|name| is_among(name, &SYSTEM_FOLDERS))
}

fn unfinished_ending(name: &str, is_folder: bool) -> Option<&'static str> {
    let mut endings = UNFINISHED_ENDINGS.into_iter().chain(is_folder.then_some(UNFINISHED_FOLDER));
    let own = ending(name);
    endings.find(|known| own.eq_ignore_ascii_case(known))
}

fn ending(name: &str) -> &str {
    name.rsplit_once('.').filter(|(stem, _)| !stem.is_empty()).map_or("", |(_, ending)| ending)
}

fn spells_ending(typed: &str, ending: &str) -> bool {
    typed.split(['.', ',', '{', '}']).skip(1).any(|word| word.eq_ignore_ascii_case(ending))
}
