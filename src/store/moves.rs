//! The steps of a plan, as a store carries them out.
//!
//! They are stored in the journal as JSON, so a change here needs a new format version.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::fs::{self, Stamp};

/// Gives a staged file or folder its final name.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Move {
    #[serde(with = "fs::text")]
    pub from: PathBuf,
    #[serde(with = "fs::text")]
    pub to: PathBuf,
    /// How many leading components of `to` may be links.
    pub trusted: usize,
    pub how: How,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum How {
    /// The name was free. A folder that has appeared there since is merged into.
    Create(Late),
    Replace,
    /// The file that has the name is first renamed to `to`.
    Backup {
        #[serde(with = "fs::text")]
        to: PathBuf,
    },
    /// Exchanges two folders.
    Swap {
        /// That of the new folder. Only a plan of journal format 1 has it.
        mtime: Option<i64>,
    },
}

/// What a file does whose name was free when the plan was made, and is taken now.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Late {
    /// It gets a numbered name.
    Number,
    /// It gets a numbered name, unless a later input has published there: then it is left out.
    Yield,
    /// It replaces the other. This is for a marker or result table that several runs share.
    Replace,
}

/// What came of some [`Move`]s.
#[derive(Default)]
pub struct Applied {
    /// Where the outcome differs from the plan: the planned path, and the one used or `None` if superseded.
    pub changes: Vec<(PathBuf, Option<PathBuf>)>,
    /// Some staged file was missing, and its move was left out.
    pub has_missing: bool,
}

/// Which version of which file was read.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Identity {
    pub stamp: Stamp,
    pub birth: Option<i64>,
    /// Empty for a file on a server that was too large to download.
    pub hash: String,
}

/// Moves or deletes one part of an input.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Disposal {
    #[serde(with = "fs::text")]
    pub path: PathBuf,
    pub identity: Identity,
    /// Makes the hidden names of this disposal unique.
    pub token: String,
    /// `None` deletes.
    pub to: Option<Spot>,
    #[serde(default)]
    pub part: Part,
    /// The file counts as unchanged if only its mtime differs: a CIFS client shows a time of its own
    /// until it asks the server again. It is false for a marker, whose new time approves a new upload.
    #[serde(default)]
    pub ignores_mtime: bool,
}

/// What a [`Disposal`] is about. Only a folder input has other parts than files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Part {
    #[default]
    File,
    /// The input itself. It is moved in one step, if it is unchanged and stays on its file system.
    WholeFolder,
    Subfolder,
    /// Or anything else that is neither a file nor a folder.
    Link,
}

impl Part {
    pub fn is_folder(self) -> bool {
        matches!(self, Self::WholeFolder | Self::Subfolder)
    }
}

/// Where an input is moved to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Spot {
    #[serde(with = "fs::text")]
    pub path: PathBuf,
    /// How many leading components of `path` may be links.
    pub trusted: usize,
    #[serde(default)]
    pub folder_mode: FolderMode,
}

/// The permissions of the folders that a move makes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FolderMode {
    /// What the umask or a default ACL leaves of these.
    AtMost(u32),
    Exactly(u32),
}

impl Default for FolderMode {
    fn default() -> Self {
        Self::AtMost(0o777)
    }
}

impl FolderMode {
    pub fn bits(self) -> u32 {
        let (Self::AtMost(bits) | Self::Exactly(bits)) = self;
        bits
    }
}

#[derive(Serialize, Deserialize)]
pub struct StagingFolder {
    #[serde(with = "fs::text")]
    pub path: PathBuf,
    /// When the folder that holds it was made. That tells a staging folder which someone has
    /// removed from one whose share is away.
    pub home_birth: Option<i64>,
}
