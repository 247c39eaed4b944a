//! Publishes a staged run, and moves or deletes its inputs. Every run takes the same route, as one
//! of a group: see `group.rs`.
//!
//! These hold at every instant, and the order of the steps follows from them:
//!
//! 1. An output under its final name is whole.
//! 2. A run is either undecided and invisible, or decided and will be finished.
//! 3. An input leaves only after its outputs are durable.
//! 4. The last copy of a file is destroyed only where the configuration says so.

mod append;
mod apply;
mod attempt;
mod committer;
mod decide;
mod decided;
mod disposal;
mod end;
mod facts;
mod files;
mod group;
mod guards;
mod notes;
mod outcome;
mod plan;
mod planner;
mod recover;
mod reports;
mod reserve;
mod rows;
mod sender_report;
mod swap_guard;
mod targets;
mod undone;

pub use append::ToAppend;
pub use attempt::{Attempt, Staged};
pub use committer::Committer;
pub use end::give_up;
pub use outcome::{Ended, Finished, Outcome, Report, account_for};
pub use plan::Plan;
pub use planner::check_targets;
pub use recover::{recover, sweep};
pub use reports::is_error_file;
pub use rows::ResultRow;
