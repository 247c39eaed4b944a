//! The formats by name, and how a file is told to be one: by content first, then by its name's ending.

use super::{
    compression::Compression::{self, Bz2, Gz, Lz, Lzma, Xz, Zst},
    fields::bytes_at,
    rar, sevenz, tar, zip,
};
use crate::{
    entry::Source,
    fault::{Code, Fault, Result},
    pattern::{logical, whole_name},
};

/// How many of its first bytes tell what a file is.
pub const SNIFF: usize = tar::BLOCK;
/// How far into a self-extracting program its archive is looked for.
pub(super) const LONGEST_STUB: usize = 4 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Zip,
    SevenZ,
    Rar,
    Tar(Option<Compression>),
    /// One compressed file.
    Single(Compression),
}

const ENDINGS: [(&str, Format); 10] = [
    ("zipx", Format::Zip),
    ("7zip", Format::SevenZ),
    ("tgz", Format::Tar(Some(Gz))),
    ("tbz", Format::Tar(Some(Bz2))),
    ("tbz2", Format::Tar(Some(Bz2))),
    ("txz", Format::Tar(Some(Xz))),
    ("tzst", Format::Tar(Some(Zst))),
    ("tlz", Format::Tar(Some(Lz))),
    ("gzip", Format::Single(Gz)),
    ("zstd", Format::Single(Zst)),
];

impl Format {
    /// Every format with its name, which is also its usual ending.
    pub fn all() -> impl Iterator<Item = (String, Self)> {
        let containers = [
            ("zip", Self::Zip),
            ("tar", Self::Tar(None)),
            ("7z", Self::SevenZ),
            ("rar", Self::Rar),
        ];
        let single = Compression::ALL.map(|kind| (kind.name().to_owned(), Self::Single(kind)));
        let tars =
            Compression::ALL.map(|kind| (format!("tar.{}", kind.name()), Self::Tar(Some(kind))));
        containers
            .map(|(name, format)| (name.to_owned(), format))
            .into_iter()
            .chain(single)
            .chain(tars)
    }

    pub(super) fn is_tar(self) -> bool {
        matches!(self, Self::Tar(_))
    }

    /// Whether compressed content is a tar is known only once it is decoded. Until then the name says.
    pub(super) fn detect(source: &Source, name: &str) -> Result<Self> {
        let start = bytes_at(source, 0, SNIFF)?;
        match (Self::by_content(&start), Self::by_name(name)) {
            (Some(Self::Single(kind)), Some(Self::Tar(_))) => Ok(Self::Tar(Some(kind))),
            (Some(format), _) | (None, Some(format)) => Ok(format),
            (None, None) => Self::behind_prefix(source, &start)?.ok_or_else(|| {
                let magics = Compression::ALL.map(|kind| kind.magic(&start));
                let mut magics = magics.into_iter().chain([zip::LOCAL, sevenz::MAGIC, rar::MAGIC]);
                match magics.any(|magic| magic.starts_with(&start)) {
                    true => Fault::truncated("the file ends inside its first header"),
                    false => unknown("neither its content nor its name is that of an archive"),
                }
            }),
        }
    }

    fn by_content(start: &[u8]) -> Option<Self> {
        // A tar begins with a file name, which may look like any magic number.
        if tar::is_header(start) {
            return Some(Self::Tar(None));
        }
        let containers = [
            (zip::begins(start), Self::Zip),
            (start.starts_with(sevenz::MAGIC), Self::SevenZ),
            (start.starts_with(rar::MAGIC), Self::Rar),
        ];
        let compressed = |kind: &Compression| match (kind, start) {
            // The usual model and a dictionary of whole 64 KiB, then a size that is unknown or sane.
            (Lzma, [0x5d, 0, 0, _, _, _, _, _, _, _, high @ (0 | 0xff), higher, _, 0, ..]) => {
                high == higher
            }
            (Lzma, _) => false,
            // Three letters alone could begin a text.
            (Bz2, [b'B', b'Z', b'h', level, block, ..]) => {
                level.is_ascii_digit() && matches!(block, 0x31 | 0x17)
            }
            _ => start.starts_with(kind.magic(start)),
        };
        (containers.into_iter().find_map(|(is, format)| is.then_some(format)))
            .or_else(|| Compression::ALL.into_iter().find(compressed).map(Self::Single))
    }

    /// Whether a compressed file of this name, whose content begins with `start`, was compressed
    /// once more on its way, as web servers do: what the name promises is still inside.
    pub(super) fn is_wrapped(name: &str, start: &[u8]) -> bool {
        /// Documents that are gzip files themselves.
        const COMPRESSED: [&str; 7] = ["svgz", "emz", "wmz", "bam", "bgz", "rds", "rdata"];
        let inner_name = logical(name).0;
        let is_meant = Self::by_name(inner_name).is_some()
            || COMPRESSED.iter().any(|ending| logical(inner_name).1.eq_ignore_ascii_case(ending));
        let promised = Self::by_name(name).map(|format| match format {
            Self::Tar(Some(compression)) => Self::Single(compression),
            other => other,
        });
        let found = Self::by_content(start).filter(|format| !format.is_tar());
        !is_meant && found.is_some() && found == promised
    }

    fn by_name(name: &str) -> Option<Self> {
        let ending = logical(whole_name(name).unwrap_or(name)).1.to_ascii_lowercase();
        let ending = if ending.ends_with(".rar") { "rar" } else { &ending };
        (ENDINGS.into_iter().find_map(|(known, format)| (known == ending).then_some(format)))
            .or_else(|| Self::all().find_map(|(known, format)| (known == ending).then_some(format)))
    }

    /// Self-extracting programs, and zips behind anything at all.
    fn behind_prefix(source: &Source, start: &[u8]) -> Result<Option<Self>> {
        if start.starts_with(b"MZ") || start.starts_with(b"\x7fELF") {
            let stub = bytes_at(source, 0, LONGEST_STUB)?;
            if sevenz::find(&stub).is_some() {
                return Ok(Some(Self::SevenZ));
            }
            if rar::is_in(&stub) {
                return Ok(Some(Self::Rar));
            }
        }
        Ok(zip::is_in(source)?.then_some(Self::Zip))
    }
}

/// Whether an entry is an archive to be unpacked in its turn.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Nested {
    Yes,
    No,
    /// Ask [`Self::by_content`].
    Perhaps,
}

impl Nested {
    /// Zip and gzip are also the wrapping of countless document formats, which no list could
    /// hold. So content is asked only where the name claims nothing.
    pub fn by_name(name: &str) -> Self {
        const SAYS_NOTHING: [&str; 7] = ["", "bin", "dat", "data", "tmp", "bak", "file"];
        let ending = logical(name).1.to_ascii_lowercase();
        let is_volume = whole_name(name).is_some() || ending.ends_with(".rar");
        match Format::by_name(name) {
            _ if is_volume => Self::No,
            Some(_) => Self::Yes,
            None if SAYS_NOTHING.contains(&&*ending) => Self::Perhaps,
            // A date or a serial number.
            None if ending.len() > 3 && ending.starts_with(|c: char| c.is_ascii_digit()) => {
                Self::Perhaps
            }
            None => Self::No,
        }
    }

    /// `start` is the first [`SNIFF`] bytes.
    pub fn by_content(start: &[u8]) -> bool {
        const DOCUMENTS: [&[u8]; 7] = [
            b"[Content_Types]",
            b"_rels/",
            b"docProps/",
            b"xl/",
            b"word/",
            b"mimetype",
            b"META-INF/",
        ];
        let first_name = start.get(30..).unwrap_or_default();
        match Format::by_content(start) {
            Some(Format::Zip) => !DOCUMENTS.iter().any(|name| first_name.starts_with(name)),
            format => format.is_some(),
        }
    }
}

/// For a file that was said to be `format`, and begins with `start`.
pub(super) fn expect_magic(start: &[u8], magic: &[u8], format: &str) -> Result<()> {
    match start.starts_with(magic) {
        true => Ok(()),
        false => Err(not_the_format(start, magic, format)),
    }
}

pub(super) fn not_the_format(start: &[u8], magic: &[u8], format: &str) -> Fault {
    if magic.starts_with(start) {
        Fault::truncated("the file ends inside its first header")
    } else if start.iter().all(|byte| *byte == 0) {
        // Some senders make the file at its full size first.
        Fault::truncated("the file begins with zeros where its header should be")
    } else {
        unknown(&format!("the content is not {format}, which its name or `format` says"))
    }
}

fn unknown(why: &str) -> Fault {
    let remedy = "check what was sent, and that `format`, `input` and `when` fit it";
    Fault::new(Code::UnknownFormat, format!("cannot detect archive format: {why}"), remedy)
}
