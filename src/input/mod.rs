//! An input on its way from a folder into a run: a candidate, then ready, then claimed.

mod candidate;
pub mod checksum;
mod claimed;
mod ready;
mod verify;

pub use candidate::Candidate;
pub use claimed::{Claimed, LONGEST_CHAIN};
pub use ready::Ready;
pub use verify::{identify, verify};
