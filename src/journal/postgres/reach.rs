//! Whether the server is within reach, as all connections of a journal know it together.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::fault::{Fault, Result};

/// After a failure no connection is tried for this long, so that waiting work fails fast.
const REST: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Reach(Mutex<Option<(Fault, Instant)>>);

impl Reach {
    /// The last failure, unless the server has been found since.
    pub fn absence(&self) -> Option<Fault> {
        self.0.lock().as_ref().map(|(fault, _)| fault.clone())
    }

    pub fn found(&self) {
        *self.0.lock() = None;
    }

    pub(super) fn lost(&self, fault: &Fault) {
        *self.0.lock() = Some((fault.clone(), Instant::now()));
    }

    pub(super) fn check(&self) -> Result<()> {
        match &*self.0.lock() {
            Some((fault, when)) if when.elapsed() < REST => Err(fault.clone()),
            _ => Ok(()),
        }
    }
}
