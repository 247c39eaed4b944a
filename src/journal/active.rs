//! The runs that this process is working on. Any other open run needs recovery.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;

/// For each active run, how many [`Activity`] guards it has. There are two when a new attempt has
/// begun before the last one has been dropped.
#[derive(Debug, Default)]
pub struct Active(Mutex<HashMap<i64, usize>>);

/// Marks a run as active until it is dropped.
#[derive(Debug)]
pub struct Activity {
    run: i64,
    active: Arc<Active>,
}

impl Active {
    pub fn begin(self: &Arc<Self>, run: i64) -> Arc<Activity> {
        *self.0.lock().entry(run).or_default() += 1;
        Arc::new(Activity { run, active: Arc::clone(self) })
    }

    pub fn count(&self) -> usize {
        self.0.lock().len()
    }

    pub fn contains(&self, run: i64) -> bool {
        self.0.lock().contains_key(&run)
    }
}

impl Drop for Activity {
    fn drop(&mut self) {
        let mut counts = self.active.0.lock();
        if let Some(others @ 1..) = counts.remove(&self.run).map(|count| count - 1) {
            counts.insert(self.run, others);
        }
    }
}
