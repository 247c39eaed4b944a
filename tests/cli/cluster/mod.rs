//! Several agents on one PostgreSQL journal.

mod connections;
mod copy;
mod outages;
mod server;
mod sharing;
mod storm;

use std::{
    env, fs,
    process::Command,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

pub use server::Server;

use crate::support::{Agent, BINARY, Outcome, Site};

/// Holds a server's URL while the other tests run again on it.
const EVERYWHERE: &str = "DROPWRIGHT_TEST_POSTGRES";

/// The line that gives a site a schema of its own as its journal, if the tests run on PostgreSQL.
pub fn preamble() -> String {
    static SITES: AtomicU32 = AtomicU32::new(0);
    let Ok(url) = env::var(EVERYWHERE) else { return String::new() };
    let schema = format!("site_{}", SITES.fetch_add(1, Relaxed));
    server::psql(&url, &format!("CREATE SCHEMA {schema}"));
    format!("journal = '{url}?options=-csearch_path%3D{schema}'\n")
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_main_tests_pass_on_postgresql_too() {
    let server = Server::start();
    let groups = "commands::history delivery:: notify:: readiness:: results:: retention:: routing::
        web:: faults::crashes unpack::keys";
    let mut tests = Command::new(env::current_exe().unwrap());
    tests.args(groups.split_whitespace());
    // These count the lines of the configuration, or rely on the files in `state-dir`.
    for test in ["mistakes_in_the_table", "a_state_dir_has_one_agent", "the_age_counts_from"] {
        tests.args(["--skip", test]);
    }
    let output = tests.env(EVERYWHERE, server.url()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    let journals = server.sql("SELECT count(*) FROM pg_tables WHERE tablename = 'runs'");
    assert!(journals.parse::<u32>().unwrap() > 100, "{journals} journals");
}

impl Site {
    /// Moves the site's rules to the journal at this URL, with a short lease.
    pub fn on(self, url: &str) -> Self {
        let keys = format!("journal = '{url}'\nagent-name = '${{env:AGENT}}'\nlease = '3s'");
        self.set_at_top(&keys);
        self
    }

    /// Runs statements on the site's journal, in whichever database it is.
    pub fn in_journal(&self, sql: &str) {
        let config = self.text("dropwright.toml");
        match config.lines().find_map(|line| line.strip_prefix("journal = '")) {
            Some(url) => drop(server::psql(url.trim_end_matches('\''), sql)),
            None => {
                fs::create_dir_all(self.path(".dropwright")).unwrap();
                let journal = rusqlite::Connection::open(self.path(".dropwright/journal.sqlite"));
                journal.unwrap().execute_batch(sql).unwrap();
            }
        }
    }

    fn as_agent(&self, name: &str) -> Command {
        let mut command = self.program(BINARY);
        command.env("AGENT", name);
        command
    }

    /// Starts a watching agent, and waits until the others can see it.
    pub fn join(&self, server: &Server, name: &str) -> Agent {
        let agent = self.spawn(&mut self.as_agent(name));
        self.until_member(server, name);
        agent
    }

    fn until_member(&self, server: &Server, name: &str) {
        let has_tables = "SELECT count(*) FROM pg_tables WHERE tablename = 'agents'";
        let is_listed = format!("SELECT count(*) FROM agents WHERE name = '{name}'");
        self.until(name, || server.sql(has_tables) == "1" && server.sql(&is_listed) == "1");
    }

    fn once_as(&self, name: &str) -> Outcome {
        Outcome::of(self.as_agent(name).args(["--once", "--json"]))
    }
}
