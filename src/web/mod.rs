//! The status page, the API, metrics and uploads.
//!
//! One thread speaks HTTP and makes no file calls. Whatever reads the journal or touches a folder
//! runs on a thread of its own, so that a hung mount holds up that request alone.

mod activity;
mod guard;
mod metrics;
mod page;
mod query;
mod reply;
mod routes;
mod runs;
mod server;
mod status;
mod upload;

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{runtime::Runtime, sync::Semaphore};

use crate::{
    agent::Agent,
    config::Http,
    fault::{Code, Fault, Result},
    journal::{Journal, Run},
};

/// How long uploads that are cut off get to remove what they have received.
const GRACE: Duration = Duration::from_millis(500);

/// What the rest of the process tells the server: the `[http]` table in force, and the runs that end.
pub struct Web {
    settings: Mutex<Http>,
    counters: metrics::Counters,
}

/// Serves until it is dropped.
pub struct Server {
    runtime: Option<Runtime>,
}

/// What every request may use.
struct Site {
    web: Arc<Web>,
    agent: Arc<Agent>,
    /// A connection of its own, so that no run waits for a search.
    journal: Journal,
    uploads: Semaphore,
}

impl Web {
    pub fn new(settings: Http) -> Arc<Self> {
        Arc::new(Self { settings: Mutex::new(settings), counters: Default::default() })
    }

    pub fn count(&self, run: &Run) {
        self.counters.count(run);
    }

    /// A reload may change all but `listen`.
    pub fn change(&self, settings: Http) {
        *self.settings.lock() = settings;
    }

    pub fn serve(self: Arc<Self>, agent: Arc<Agent>, journal: Journal) -> Result<Server> {
        let address = self.settings.lock().listen;
        let site = Site { web: self, agent, journal, uploads: Semaphore::new(upload::AT_ONCE) };
        let runtime = server::start(address, Arc::new(site)).map_err(|error| {
            let remedy = "choose another `listen` in `[http]`, or stop what listens there";
            Fault::new(Code::Unavailable, format!("cannot listen on {address}: {error}"), remedy)
        })?;
        Ok(Server { runtime: Some(runtime) })
    }
}

impl Site {
    fn settings(&self) -> Http {
        self.web.settings.lock().clone()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_timeout(GRACE);
        }
    }
}
