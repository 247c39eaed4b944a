//! How long to wait before something that has failed is tried again.

use std::time::{Duration, Instant};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// The growing pause after a fault of the surroundings.
#[derive(Clone, Copy)]
pub struct Pause {
    pub until: Instant,
    length: Duration,
}

impl Pause {
    pub fn after(earlier: Option<Self>) -> Self {
        let length = earlier.map_or(FIRST_PAUSE, |pause| (pause.length * 2).min(LONGEST_PAUSE));
        Self { until: Instant::now() + length, length }
    }
}
