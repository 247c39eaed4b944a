//! From folders to ready inputs: the tracker knows what lies there, and a [`Check`] whether it is whole.

mod folder_input;
mod tracker;
mod verdict;
mod wait;

pub use tracker::{Seen, Tracker};
pub use verdict::{Check, SETTLE, SETTLE_UNSEEN, UNSEEN_WRITERS, Verdict};
pub use wait::Wait;
