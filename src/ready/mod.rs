//! From folders to ready inputs. Events are hints; only a look at the folder is believed.

mod events;
mod standing;
mod tracker;

pub use events::{Events, Hint};
pub use standing::{BLIND_TO_WRITERS, Standing, Wait};
pub use tracker::Tracker;
