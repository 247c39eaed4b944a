//! One run from start to finish.
//!
//! These hold at every instant, and the order of the steps follows from them: an output under its
//! final name is whole; a run is either undecided and invisible, or decided and will be finished;
//! an input leaves only after its outputs are durable.

mod attempt;
mod checksum;
mod claim;
mod commit;
mod departure;
mod draft;
mod expire;
mod extras;
mod finish;
mod judge;
mod ledger;
pub mod notify;
mod pass;
mod peers;
mod plan;
mod recover;
pub mod report;
mod retry;
mod rule;
mod standing;
mod summary;
mod taken;

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::{Arc, atomic::AtomicBool},
};

use parking_lot::{Mutex, RwLock};

pub use attempt::Attempt;
pub use claim::{Begun, Job};
pub use finish::Decided;
pub use rule::{Collect, Disposition, Protected, Rule};
pub use standing::{BLIND_TO_WRITERS, Ready, Standing, Wait};

use crate::{
    fault::{Fault, Result},
    journal::{Journal, Row, Run},
    publish::{Memory, Places, Reservations},
};

/// What all runs of a process share.
pub struct Runner {
    pub journal: Arc<Journal>,
    pub places: Arc<Places>,
    pub stop: Arc<AtomicBool>,
    /// Those of the present configuration.
    pub channels: RwLock<Arc<[notify::Channel]>>,
    reservations: Reservations,
    /// The runs that this process is working on. Any other open run needs recovery.
    live: Arc<Mutex<HashSet<i64>>>,
    /// In a dry run, the temporary folder in which everything is staged.
    rehearsal: Option<PathBuf>,
}

/// What became of some inputs.
pub struct Outcome {
    pub inputs: Vec<PathBuf>,
    pub result: Ended,
}

pub enum Ended {
    Run(Box<Finished>),
    /// Nothing was done: they changed, another run holds them, or the agent is stopping.
    NoRun,
    /// The journal is out of reach, so not even the fault could be recorded.
    Unrecorded(Fault),
}

pub struct Finished {
    pub run: Run,
    /// The table of a dry run, which the journal does not have.
    pub rows: Option<Vec<Row>>,
    /// It put files where a rule looks for inputs.
    pub feeds: bool,
}

/// Marks a run as being worked on, until it is dropped.
struct Live {
    id: i64,
    live: Arc<Mutex<HashSet<i64>>>,
}

impl Runner {
    pub fn new(journal: Arc<Journal>, stop: Arc<AtomicBool>, rehearsal: Option<PathBuf>) -> Self {
        let places = Places::new(journal.session().to_owned(), Arc::clone(&journal) as _);
        let (channels, reservations, live) = Default::default();
        Self { journal, places: Arc::new(places), stop, channels, reservations, live, rehearsal }
    }

    pub fn is_dry(&self) -> bool {
        self.rehearsal.is_some()
    }

    /// `None` if the run is being worked on already.
    fn enliven(&self, id: i64) -> Option<Live> {
        self.live.lock().insert(id).then(|| Live { id, live: Arc::clone(&self.live) })
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        self.live.lock().remove(&self.id);
    }
}

impl Memory for Journal {
    fn note_place(&self, folder: &Path) -> Result<()> {
        self.note_place(folder)
    }

    fn forget_places(&self, folders: &[PathBuf]) -> Result<()> {
        self.forget_places(self.session(), folders)
    }

    fn mounts(&self) -> Result<Vec<PathBuf>> {
        self.mounts()
    }

    fn note_mount(&self, point: &Path) -> Result<()> {
        self.note_mount(point)
    }
}
