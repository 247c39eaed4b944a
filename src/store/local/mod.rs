//! The store for folders of this machine, and for the shares that are mounted on it.
//!
//! Files are staged in a hidden folder at their target, and published by renames.

mod apply;
mod dispose;
mod dispose_folder;
mod folders;
mod mount_table;
mod mounts;
mod places;
mod shared_folders;
mod source;
mod spellings;
mod staging;
mod staging_folders;
mod store;
mod survey;
mod swap;
mod tree;
mod upload;

pub use mounts::{Memory, Mount, waits_for_mount};
pub use source::LocalSource;
pub use store::Local;
pub use upload::Upload;
