//! The formats that can be written: each is a container and a way to compress.

use std::ops::RangeInclusive;

use schemars::JsonSchema;
use serde::Deserialize;

use super::codec::Method;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "PackFormat")]
pub enum Format {
    #[default]
    Zip,
    #[serde(rename = "7z")]
    SevenZ,
    Tar,
    Gz,
    Bz2,
    Xz,
    Zst,
    Lz,
    #[serde(rename = "tar.gz")]
    TarGz,
    #[serde(rename = "tar.bz2")]
    TarBz2,
    #[serde(rename = "tar.xz")]
    TarXz,
    #[serde(rename = "tar.zst")]
    TarZst,
    #[serde(rename = "tar.lz")]
    TarLz,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Container {
    Zip,
    SevenZ,
    Tar,
    /// One file, compressed.
    None,
}

impl Format {
    /// Whether readers take a `\` in a name for the end of a folder.
    pub fn parts_at_backslash(self) -> bool {
        matches!(self.parts().1, Container::Zip | Container::SevenZ)
    }

    fn parts(self) -> (&'static str, Container, Method) {
        match self {
            Self::Zip => ("zip", Container::Zip, Method::Deflate),
            Self::SevenZ => ("7z", Container::SevenZ, Method::Lzma2),
            Self::Tar => ("tar", Container::Tar, Method::Store),
            Self::Gz => ("gz", Container::None, Method::Deflate),
            Self::Bz2 => ("bz2", Container::None, Method::Bzip2),
            Self::Xz => ("xz", Container::None, Method::Lzma2),
            Self::Zst => ("zst", Container::None, Method::Zstd),
            Self::Lz => ("lz", Container::None, Method::Lzip),
            Self::TarGz => ("tar.gz", Container::Tar, Method::Deflate),
            Self::TarBz2 => ("tar.bz2", Container::Tar, Method::Bzip2),
            Self::TarXz => ("tar.xz", Container::Tar, Method::Lzma2),
            Self::TarZst => ("tar.zst", Container::Tar, Method::Zstd),
            Self::TarLz => ("tar.lz", Container::Tar, Method::Lzip),
        }
    }

    pub fn extension(self) -> &'static str {
        self.parts().0
    }

    pub(super) fn container(self) -> Container {
        self.parts().1
    }

    pub(super) fn method(self, level: u32) -> Method {
        match self {
            Self::Zip | Self::SevenZ if level == 0 => Method::Store,
            _ => self.parts().2,
        }
    }

    pub fn holds_one_file(self) -> bool {
        self.container() == Container::None
    }

    pub fn can_encrypt(self) -> bool {
        matches!(self, Self::Zip | Self::SevenZ)
    }

    /// The levels that there are, and the one that the format's own tool takes by default.
    pub fn levels(self) -> Option<(RangeInclusive<u32>, u32)> {
        match self.parts().2 {
            Method::Store => None,
            Method::Deflate => Some((0..=12, 6)),
            Method::Bzip2 => Some((1..=9, 9)),
            Method::Lzma2 if self == Self::SevenZ => Some((0..=9, 5)),
            Method::Lzma2 | Method::Lzip => Some((0..=9, 6)),
            Method::Zstd => Some((1..=22, 3)),
        }
    }
}
