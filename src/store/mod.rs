//! The places that hold users' files. No other code changes them.
//!
//! A run writes its files into a [`Staging`], where nobody sees them. A plan then lists the
//! [`Move`]s that publish them. A move uses up its staged file, so a plan can be applied any number
//! of times, by any process, and each file is still published once.

mod abilities;
mod contents;
mod dry_run;
mod flush;
mod link;
mod local;
mod locations;
mod moves;
pub mod names;
pub mod remote;
mod routed_staging;
mod router;
mod source;
#[cfg(test)]
mod source_suite;
mod style;
#[cfg(test)]
mod suite;
mod target;
mod traits;
mod transaction;
mod writer;

pub use abilities::{Abilities, can_rename};
pub use contents::Contents;
pub use dry_run::DryRun;
pub use flush::Flush;
pub use local::{Local, LocalSource, Memory, Mount, Upload, waits_for_mount};
pub use locations::{Locations, inside};
pub use moves::{
    Applied, Disposal, FolderMode, How, Identity, Late, Move, Part, Spot, StagingFolder,
};
pub use router::{Router, SourceRouter};
pub use source::{Attributes, Events, Features, FolderId, Item, Opened, Share, Source, changed};
pub use style::{FromInput, Mtime, Style, TargetNames};
pub use target::{Destination, Overwrite, Target};
pub use traits::{Found, Kind, NewFolder, OldRoot, Phase, Seen, Sentinel, Staging, Store, Survey};
pub use transaction::Transaction;
pub use writer::{Done, Writer};
