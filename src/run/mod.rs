//! From ready inputs to a staged run: the claim, the pipeline and the rows of the result table.
//! `commit/` takes it from there.

mod admit;
mod lessons;
mod pass;
mod remarks;
mod retry;
mod runner;
mod stage;

pub use retry::{RetryOptions, make_way, retry, unmended_failures};
pub use runner::{Runner, most_open_runs};
pub use stage::rehearse;
