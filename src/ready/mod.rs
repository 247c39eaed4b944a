//! From folders to ready inputs: the tracker knows what lies there, and `check` whether it is whole.

mod tracker;
mod verdict;

pub use tracker::{Seen, Tracker};
pub use verdict::{UNSEEN_WRITERS, Verdict, Wait, check};
