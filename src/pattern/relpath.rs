//! A relative path that cannot leave the folder it is joined to, and the parts of file names.

use std::{
    fmt::{self, Write},
    os::unix::ffi::OsStrExt,
    path::Path,
};

use serde::{Deserialize, Serialize};

use crate::fault::{Code, Fault, Result};

/// Names joined by `/`, none of them empty, `.` or `..`, and no NUL. The empty path is the folder itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RelPath(String);

impl RelPath {
    /// Checks a path from outside. Empty and `.` segments vanish, and with them a leading `/`.
    pub fn new(path: &str) -> Result<Self> {
        let bad = |cause: &str| {
            let remedy = "ask the sender to pack it again with plain relative paths";
            Err(Fault::new(Code::BadPath, cause, remedy).about(path))
        };
        let mut checked = String::with_capacity(path.len());
        for name in path.split('/').filter(|name| !matches!(*name, "" | ".")) {
            if name == ".." {
                return bad("the path climbs out of its folder with `..`");
            }
            if name.contains('\0') {
                return bad("the name holds a NUL character");
            }
            if !checked.is_empty() {
                checked.push('/');
            }
            checked.push_str(name);
        }
        Ok(Self(checked))
    }

    /// A path that was found on disk. Bytes that are not UTF-8 become `%XX`, so names stay distinct.
    pub fn found(path: &Path) -> Self {
        let mut text = String::new();
        for name in path.iter().filter(|name| !matches!(name.as_bytes(), b"/" | b"." | b"..")) {
            if !text.is_empty() {
                text.push('/');
            }
            for chunk in name.as_bytes().utf8_chunks() {
                text.push_str(chunk.valid());
                for byte in chunk.invalid() {
                    // Writing to a `String` cannot fail.
                    let _ = write!(text, "%{byte:02X}");
                }
            }
        }
        Self(text)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether a link here that leads to `to` stays below where this path starts, whatever other links it passes:
    /// it may climb only through its own folders, which are never links.
    pub fn holds_link_to(&self, to: &str) -> bool {
        let names = || to.split('/').filter(|name| !matches!(*name, "" | "."));
        let ups = names().take_while(|name| *name == "..").count();
        let is_plain =
            !to.is_empty() && to.len() < 4096 && !to.starts_with('/') && !to.contains('\0');
        is_plain && ups < self.names().count() && names().skip(ups).all(|name| name != "..")
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn names(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.0.split_terminator('/')
    }

    pub fn name(&self) -> &str {
        self.0.rsplit_once('/').map_or(&self.0, |(_, name)| name)
    }

    pub fn dir(&self) -> &str {
        self.0.rsplit_once('/').map_or("", |(dir, _)| dir)
    }

    pub fn parent(&self) -> Self {
        Self(self.dir().to_owned())
    }

    pub fn stem(&self) -> &str {
        split_extension(self.name()).0
    }

    pub fn extension(&self) -> &str {
        split_extension(self.name()).1
    }

    pub fn media_type(&self) -> &'static str {
        mime_guess::from_ext(self.extension()).first_raw().unwrap_or("application/octet-stream")
    }

    pub fn join(&self, below: &Self) -> Self {
        match (self.is_empty(), below.is_empty()) {
            (true, _) => below.clone(),
            (_, true) => self.clone(),
            _ => Self(format!("{self}/{below}")),
        }
    }

    /// Without its first `count` names; empty if nothing is left.
    pub fn strip(&self, count: usize) -> Self {
        Self(self.0.splitn(count.saturating_add(1), '/').nth(count).unwrap_or("").to_owned())
    }
}

impl fmt::Display for RelPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl AsRef<Path> for RelPath {
    fn as_ref(&self) -> &Path {
        Path::new(&self.0)
    }
}

/// A leading dot belongs to the stem: `.profile` has no extension.
fn split_extension(name: &str) -> (&str, &str) {
    name.rsplit_once('.').filter(|(stem, _)| !stem.is_empty()).unwrap_or((name, ""))
}

/// The name of the archive that a numbered part was cut from: `a.tar.gz` for `a.tar.gz.001`.
pub fn whole_name(part: &str) -> Option<&str> {
    const ARCHIVES: [&str; 19] = [
        "zip", "zipx", "7z", "7zip", "rar", "tar", "gz", "gzip", "bz2", "xz", "zst", "zstd", "lz",
        "lzma", "tgz", "tbz", "tbz2", "txz", "tzst",
    ];
    let (whole, number) = split_extension(part);
    let ending = split_extension(whole).1.to_ascii_lowercase();
    // A longer number that has no zero in front is more likely a date, as in `a.gz.2025`.
    let is_long = number.len() > 3 && (number.starts_with('0') || matches!(&*ending, "7z" | "zip"));
    let is_number =
        (number.len() == 3 || is_long) && number.bytes().all(|byte| byte.is_ascii_digit());
    (is_number && ARCHIVES.contains(&&*ending)).then_some(whole)
}

/// Splits a file name into its logical name and its whole extension: `Q1` and `tar.gz`, `part1.rar`
/// or `7z.001`.
pub fn logical(name: &str) -> (&str, &str) {
    if let Some(whole) = whole_name(name) {
        let stem = logical(whole).0;
        return (stem, &name[stem.len() + 1..]);
    }
    let is_any = |text: &str, words: &[&str]| words.iter().any(|w| text.eq_ignore_ascii_case(w));
    let digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let (stem, last) = split_extension(name);
    let (outer_stem, inner) = split_extension(stem);
    let is_part =
        inner.split_at_checked(4).is_some_and(|(word, n)| is_any(word, &["part"]) && digits(n));
    let compound = is_any(inner, &["tar"])
        && is_any(last, &["gz", "bz2", "xz", "zst", "lz", "lzma"])
        || is_part && is_any(last, &["rar"]);
    if compound { (outer_stem, &name[outer_stem.len() + 1..]) } else { (stem, last) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn judges_dots_by_component() {
        assert_eq!(RelPath::new("/./a//a..b.txt").unwrap().as_str(), "a/a..b.txt");
        assert!(RelPath::new("a/../b").is_err());
    }

    #[test]
    fn logical_names() {
        for (name, expected) in [
            ("Q1.tar.gz", ("Q1", "tar.gz")),
            ("v1.2.ZIP", ("v1.2", "ZIP")),
            ("a.csv.gz", ("a.csv", "gz")),
            ("a.Part01.rar", ("a", "Part01.rar")),
            ("a.party.rar", ("a.party", "rar")),
            ("a.7z.001", ("a", "7z.001")),
            ("a.tar.gz.001", ("a", "tar.gz.001")),
            (".profile", (".profile", "")),
        ] {
            assert_eq!(logical(name), expected);
        }
    }
}
