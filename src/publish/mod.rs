//! The only code that changes users' folders.
//!
//! Files are written into a hidden [`Staging`] folder at the target and flushed. A plan then says
//! which renames publish them. A rename uses up its source, so the plan can be applied any number
//! of times, by any process, and each file still moves once.

mod apply;
mod dispose;
mod flush;
mod mounts;
mod names;
mod places;
mod plan;
mod reserve;
mod spares;
mod staging;
mod style;
mod survey;
mod target;
mod tree;
mod upload;
mod writer;

pub use apply::{How, Late, Move};
pub use dispose::{Disposal, Identity, delete, free_name, take_back};
pub use flush::Flush;
pub use mounts::Mount;
pub use places::{Memory, Places, remove_staging};
pub use plan::{Action, Judge, Planned, plan};
pub use reserve::{Reservation, Reservations};
pub use spares::Spares;
pub use staging::{Staging, witness};
pub use style::{Mtime, Style, TargetNames};
pub use target::{Destination, Locations, Overwrite, Target};
pub use tree::Tree;
pub use upload::Upload;
pub use writer::{Done, Writer};
