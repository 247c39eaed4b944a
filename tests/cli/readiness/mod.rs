//! When an input is ready, and when it is not taken again.

mod belonging;
mod chains;
mod companions;
mod folders;
mod incomplete;
mod kept;
mod settle;
mod volumes;

use std::{
    ffi::OsStr,
    fs::{self, File},
    os::unix::ffi::OsStrExt,
    time::{Duration, SystemTime},
};

use serde_json::Value;

use crate::support::{Agent, BINARY, Outcome, Site};

/// A step that makes `reached`, and passes its entry on once `go` exists.
pub const GATE: &str = "{ op = 'exec', output = 'stdout', command = ['sh', '-c', \
    'touch reached; until [ -e go ]; do sleep 0.02; done; cat'] }";

/// With these keys a watching rule finds nothing but by an event.
pub const EVENTS_ONLY: &str = "watch = 'events'\npoll-interval = '1h'";

impl Site {
    /// Starts a watching agent that also logs what each input waits for.
    pub fn watch_closely(&self) -> Agent {
        self.spawn(self.program(BINARY).env("RUST_LOG", "dropwright=debug"))
    }

    /// Waits for a line of the agent's log that holds all these words.
    #[track_caller]
    pub fn until_logged(&self, words: &[&str]) {
        self.until(&format!("a log line with {words:?}"), || self.times_logged(words) > 0);
    }

    pub fn times_logged(&self, words: &[&str]) -> usize {
        let log = String::from_utf8_lossy(&fs::read(self.path("agent.log")).unwrap()).into_owned();
        log.lines().filter(|line| words.iter().all(|word| line.contains(word))).count()
    }

    #[track_caller]
    pub fn until_exists(&self, path: &str) {
        self.until(path, || self.exists(path));
    }

    /// Waits until an input has left for good. From its hidden name it could still come back.
    #[track_caller]
    pub fn until_gone(&self, path: &str) {
        let file = self.path(path);
        let is_it = |name: &OsStr| {
            Some(name) == file.file_name() || name.as_bytes().starts_with(b".dropwright-held-")
        };
        // One listing sees the file under either name, where two looks could miss it under both.
        let lies_there = || match fs::read_dir(file.parent().unwrap()) {
            Ok(mut entries) => entries.any(|entry| is_it(&entry.unwrap().file_name())),
            Err(_) => false,
        };
        self.until(&format!("{path} leaves"), || !self.exists(path) && !lies_there());
    }

    /// Makes a file appear whole, by a rename.
    pub fn upload(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        let (to, hidden) = (self.path(path), self.path(path).with_file_name(".upload"));
        self.write(&hidden, content);
        fs::rename(hidden, to).unwrap();
        self
    }

    /// Sets a file's mtime, in seconds since 1970.
    pub fn date(&self, path: &str, seconds: u64) -> &Self {
        let time = SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
        File::open(self.path(path)).unwrap().set_modified(time).unwrap();
        self
    }

    /// The runs in the journal, oldest first.
    pub fn history(&self) -> Vec<Value> {
        let mut runs = self.run(&["runs", "--json"]).ok().lines();
        runs.reverse();
        runs
    }

    pub fn history_of_statuses(&self) -> Vec<String> {
        self.history().iter().map(|run| run["status"].as_str().unwrap().to_owned()).collect()
    }
}

impl Outcome {
    /// `once` made no run, and had no trouble.
    #[track_caller]
    pub fn did_nothing(self) -> Self {
        assert_eq!(self.stdout, "", "{}", self.stderr);
        self.ok()
    }

    /// Each run that `once` made, as its first input's name and its status.
    pub fn ends(&self) -> Vec<String> {
        let end = |run: &Value| {
            let name = run["inputs"][0].as_str().unwrap().rsplit('/').next().unwrap();
            format!("{name} {}", run["status"].as_str().unwrap())
        };
        self.lines().iter().map(end).collect()
    }
}
