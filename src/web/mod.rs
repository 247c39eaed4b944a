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
mod token;
mod upload;
mod waiting;

use std::{net::SocketAddr, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use server::Server;
use token::Token;

use crate::{
    agent::Agent,
    config::{Config, Http, Sources},
    fault::Result,
    journal::{Journal, Run},
    setting::Size,
};

/// The part of the server that the rest of the process holds on to. The agent gives it each run
/// that ends, for the metrics, and a reload gives it the new `[http]` table. [`Web::serve`] starts
/// the server itself.
pub struct Web {
    listen: SocketAddr,
    settings: Mutex<Settings>,
    counters: metrics::Counters,
}

/// What a reload may change.
#[derive(Clone)]
pub struct Settings {
    token: Token,
    max_upload: Size,
    sources: Arc<Sources>,
}

/// Everything that the code which answers a request may use. All requests share one.
struct Site {
    web: Arc<Web>,
    agent: Arc<Agent>,
    /// A connection of its own, so that no run waits for a search.
    journal: Journal,
    /// Each upload takes a thread, a connection and a file, and the page must still get through.
    uploads: Semaphore,
}

impl Settings {
    pub fn new(http: &Http, config: &Config) -> Result<Self> {
        let token = Token::new(http.token.as_deref(), &config.state_dir)?;
        Ok(Self { token, max_upload: http.max_upload, sources: Arc::clone(&config.sources) })
    }
}

impl Web {
    pub fn new(http: &Http, config: &Config) -> Result<Arc<Self>> {
        let settings = Mutex::new(Settings::new(http, config)?);
        Ok(Arc::new(Self { listen: http.listen, settings, counters: Default::default() }))
    }

    pub fn count(&self, run: &Run) {
        self.counters.count(run);
    }

    pub fn change(&self, settings: Settings) {
        *self.settings.lock() = settings;
    }

    pub fn serve(self: Arc<Self>, agent: Arc<Agent>, journal: Journal) -> Result<Server> {
        let address = self.listen;
        let uploads = Semaphore::new(server::connection_limit() / 4);
        let site = Site { web: self, agent, journal, uploads };
        server::start(address, Arc::new(site))
    }
}

impl Site {
    fn settings(&self) -> Settings {
        self.web.settings.lock().clone()
    }
}
