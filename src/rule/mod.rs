//! A rule as the configuration compiles it: which files it takes, and what becomes of them.

mod companion;
mod compiled;
mod deadline;
mod intake;
mod names;
mod selector;

pub use companion::Companion;
pub use compiled::{Collect, Disposition, Protected, ResultsFormat, Rule};
pub use deadline::{Day, Deadline, ExpectedFile};
pub use intake::{Existing, Intake, Watch};
pub use names::{is_download_of, is_unfinished, may_be_of_rsync};
pub use selector::{Refusal, Selector};
