//! From folders to ready inputs. Events are hints; only a look at the folder is believed.

mod companion;
mod events;
mod selector;
mod tracker;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use schemars::JsonSchema;
use serde::Deserialize;

pub use companion::Companion;
pub use events::{Events, Hint};
pub use selector::{Refusal, Selector};
pub use tracker::{Candidate, Tracker};

use crate::{
    pattern::{EntryGlobs, InputGlob},
    setting::Mistake,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Existing {
    #[default]
    Process,
    /// Files that lie there when the rule first sees its folder are noted and left alone.
    Ignore,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Watch {
    /// Polls on network and FUSE file systems, and for a missing folder.
    #[default]
    Auto,
    Events,
    Poll,
}

/// Which files a rule takes, and when.
#[derive(Default)]
pub struct Intake {
    /// Those of all rules, in order. A file belongs to the first that matches it.
    pub selectors: Arc<[Selector]>,
    /// This rule's place among them.
    pub index: usize,
    pub existing: Existing,
    pub settle: Duration,
    pub incomplete_timeout: Duration,
    pub require: Vec<PathBuf>,
    pub watch: Watch,
    pub poll_interval: Duration,
}

impl Intake {
    /// Takes every file of one folder at once, and joins volumes.
    pub fn of_folder(folder: &Path) -> Result<Self, Mistake> {
        let selector = Selector {
            rule: String::new(),
            globs: vec![InputGlob::new("*", folder, true)?],
            exclude: EntryGlobs::default(),
            joins_volumes: true,
            marker: None,
            checksum: None,
        };
        Ok(Self { selectors: [selector].into(), ..Self::default() })
    }

    pub fn selector(&self) -> &Selector {
        &self.selectors[self.index]
    }

    /// The first path of `require` that does not exist.
    pub fn missing_requirement(&self) -> Option<&PathBuf> {
        self.require.iter().find(|path| !path.exists())
    }
}
