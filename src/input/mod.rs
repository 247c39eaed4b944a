//! An input on its way from a folder into a run: a candidate, then ready, then claimed.

mod candidate;
pub mod checksum;
mod claimed;
mod entries;
mod finder;
mod hashes;
mod ready;
mod sums;
mod verify;

pub use candidate::Candidate;
pub use claimed::{Claimed, LONGEST_CHAIN};
pub use entries::{Member, missing};
pub use finder::{Finder, Named};
pub use hashes::identify;
pub use ready::Ready;
pub use verify::{verify, verify_in_place};
