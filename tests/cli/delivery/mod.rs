//! What becomes of outputs and inputs: policies, clashes, batches, names and times.

mod batches;
mod clashes;
mod inputs;
mod last_copy;
mod overwrite;
mod style;

use crate::support::Site;

/// A site whose rule unpacks, with further keys.
fn unpacking(keys: &str) -> Site {
    Site::rule(&format!("pipeline = [{{ op = 'unpack' }}]\n{keys}"))
}
