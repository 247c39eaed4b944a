//! What becomes of the paths in an archive.

use crate::{
    fault::{Code, Fault, Result},
    pattern::RelPath,
    setting::AutoOr,
    table::excerpt,
};

/// `PATH_MAX`, less the closing NUL.
pub const LONGEST_PATH: usize = 4095;

/// Checks a member's name, and drops a leading `/` or drive letter.
pub fn checked(name: &str) -> Result<RelPath> {
    match name.as_bytes() {
        bytes if bytes.len() > LONGEST_PATH => {
            let cause = format!("a path of {} bytes is too long for Linux", bytes.len());
            Err(Fault::new(Code::BadPath, cause, "send it with a shorter name")
                .about(excerpt(name)))
        }
        [letter, b':', b'/', ..] if letter.is_ascii_alphabetic() => RelPath::new(&name[3..]),
        _ => RelPath::new(name),
    }
}

/// The first bytes of a `._` file in which macOS keeps the attributes of another file.
pub const APPLE_DOUBLE: &[u8] = b"\0\x05\x16\x07";

/// What Finder, Explorer and Office leave in folders, as far as the name alone tells.
pub fn is_system_file(path: &RelPath) -> bool {
    let name = path.name();
    matches!(name, ".DS_Store" | "Icon\r")
        || name.starts_with("~$")
        || ["Thumbs.db", "desktop.ini"].iter().any(|known| name.eq_ignore_ascii_case(known))
        || path.names().any(|folder| folder == "__MACOSX")
}

/// `strip-components` at work on one archive.
pub enum Strip {
    Count(usize),
    /// `"auto"`, while all paths so far lie in one top folder.
    Shared {
        top: Option<String>,
        is_used: bool,
    },
}

impl Strip {
    /// `has_failed` says that an earlier pass found no shared folder.
    pub fn new(setting: AutoOr, has_failed: bool) -> Self {
        match setting {
            AutoOr::Count(count) => Self::Count(count),
            AutoOr::Auto if has_failed => Self::Count(0),
            AutoOr::Auto => Self::Shared { top: None, is_used: false },
        }
    }

    /// Takes note of a path. Gives `false` if it shows that earlier ones were stripped in error.
    pub fn notice(&mut self, path: &RelPath, is_folder: bool) -> bool {
        let Self::Shared { top, is_used } = self else { return true };
        let first = path.names().next().unwrap_or_default();
        let is_inside = is_folder || first != path.as_str();
        if is_inside && top.get_or_insert_with(|| first.to_owned()) == first {
            return true;
        }
        let is_in_time = !*is_used;
        *self = Self::Count(0);
        is_in_time
    }

    pub fn apply(&mut self, path: RelPath) -> RelPath {
        match self {
            Self::Count(0) => path,
            Self::Count(count) => path.strip(*count),
            Self::Shared { is_used, .. } => {
                *is_used = true;
                path.strip(1)
            }
        }
    }
}
