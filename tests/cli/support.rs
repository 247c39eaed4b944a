//! A scratch folder with a configuration, and the binary run in it.

use std::{
    collections::BTreeMap,
    fs,
    io::{Cursor, Write},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use serde_json::Value;

pub const BINARY: &str = env!("CARGO_BIN_EXE_dropwright");

pub struct Site {
    dir: tempfile::TempDir,
    /// Goes before each `dropwright.toml`. It names a journal while the tests run on PostgreSQL.
    preamble: String,
}

impl Site {
    pub fn empty() -> Self {
        Self { dir: tempfile::tempdir().unwrap(), preamble: crate::cluster::preamble() }
    }

    /// A site with this `dropwright.toml` and a folder `in/`.
    pub fn new(config: &str) -> Self {
        let site = Self::empty();
        site.write("dropwright.toml", config);
        fs::create_dir(site.path("in")).unwrap();
        site
    }

    /// A site with one rule `r` that has these keys. It takes `in/**` at once, into `out/`, unless they say otherwise.
    pub fn rule(keys: &str) -> Self {
        let has = |key: &str| {
            keys.split("[[rule]]")
                .next()
                .unwrap()
                .lines()
                .any(|line| line.trim_start().starts_with(key))
        };
        let input = if has("input =") { "" } else { "input = 'in/**'" };
        let target = if has("target =") || has("target-data-uri") { "" } else { "target = 'out/'" };
        Self::new(&format!(
            "[defaults]\nsettle = '0s'\n[[rule]]\nname = 'r'\n{input}\n{target}\n{keys}\n"
        ))
    }

    /// A site whose rule has these steps: `{ op = 'unpack' }, { op = 'pack' }`.
    pub fn pipeline(steps: &str) -> Self {
        Self::rule(&format!("pipeline = [{steps}]"))
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.dir.path().join(path)
    }

    pub fn exists(&self, path: &str) -> bool {
        self.path(path).symlink_metadata().is_ok()
    }

    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> &Self {
        let (content, preamble) = (content.as_ref(), self.preamble.as_bytes());
        let has_it = || String::from_utf8_lossy(content).contains(&self.preamble);
        let lacks_it = path.as_ref() == "dropwright.toml" && !has_it();
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, [if lacks_it { preamble } else { &[] }, content].concat()).unwrap();
        self
    }

    /// Puts keys at the top of `dropwright.toml`, where they belong to no rule.
    pub fn set_at_top(&self, keys: &str) -> &Self {
        self.write("dropwright.toml", format!("{keys}\n{}", self.text("dropwright.toml")))
    }

    pub fn text(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    /// Every file below a folder, hidden ones too. A link's content is `-> TARGET`.
    pub fn files(&self, folder: &str) -> BTreeMap<String, Vec<u8>> {
        let root = self.path(folder);
        let entries = walkdir::WalkDir::new(&root).into_iter().filter_map(Result::ok);
        entries
            .filter(|entry| !entry.file_type().is_dir())
            .filter_map(|entry| {
                let content = match fs::read_link(entry.path()) {
                    Ok(to) => format!("-> {}", to.display()).into_bytes(),
                    Err(_) => fs::read(entry.path()).ok()?,
                };
                let path = entry.path().strip_prefix(&root).unwrap();
                Some((path.to_string_lossy().into_owned(), content))
            })
            .collect()
    }

    pub fn names(&self, folder: &str) -> Vec<String> {
        self.files(folder).into_keys().collect()
    }

    #[track_caller]
    pub fn assert_files(&self, folder: &str, expected: &[(&str, &str)]) {
        let files = self.files(folder);
        let found: BTreeMap<_, _> =
            files.iter().map(|(name, bytes)| (&**name, String::from_utf8_lossy(bytes))).collect();
        assert_eq!(found, expected.iter().map(|&(name, text)| (name, text.into())).collect());
    }

    /// The hidden files and folders that runs have left behind.
    pub fn leftovers(&self) -> Vec<PathBuf> {
        let entries = walkdir::WalkDir::new(self.path("")).into_iter().filter_map(Result::ok);
        entries
            .filter(|entry| entry.file_name().to_string_lossy().starts_with(".dropwright-"))
            .map(|entry| entry.into_path())
            .collect()
    }

    /// A program, to be run in the site.
    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.dir.path()).env("TZ", "UTC").stdin(Stdio::null());
        command.env("AGENT", "first");
        command.env_remove("DROPWRIGHT_CONFIG").env_remove("RUST_LOG").env_remove("NOTIFY_SOCKET");
        command
    }

    /// Runs a shell script in the site. It must succeed; gives what it printed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        Outcome::of(self.program("bash").args(["-euo", "pipefail", "-c", script])).ok().stdout
    }

    pub fn run(&self, args: &[&str]) -> Outcome {
        Outcome::of(self.program(BINARY).args(args))
    }

    /// `--once --json`.
    pub fn once(&self) -> Outcome {
        self.run(&["--once", "--json"])
    }

    /// [`Self::once`] with the clock starting at this time in UTC. It needs faketime.
    pub fn once_at(&self, time: &str) -> Outcome {
        let mut command = self.program("faketime");
        command.env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
        Outcome::of(command.args(["-f", &format!("@{time}"), BINARY, "--once", "--json"]))
    }

    /// The result table of a run, as `show --json` prints it.
    pub fn rows(&self, run: &Value) -> Vec<Value> {
        self.run(&["show", run["run_id"].as_str().unwrap(), "--json"]).ok().lines()
    }

    /// Some columns of a run's result table, named with spaces between them. Each row is `a, b`.
    pub fn table(&self, run: &Value, columns: &str) -> Vec<String> {
        let text = |cell: &Value| cell.as_str().map_or_else(|| cell.to_string(), str::to_owned);
        let line = |row: &Value| {
            columns.split(' ').map(|column| text(&row[column])).collect::<Vec<_>>().join(", ")
        };
        self.rows(run).iter().map(line).collect()
    }

    /// Starts a watching agent, which logs to `agent.log`.
    pub fn watch(&self) -> Agent {
        self.spawn(&mut self.program(BINARY))
    }

    pub fn spawn(&self, command: &mut Command) -> Agent {
        let log = fs::File::options().create(true).append(true).open(self.path("agent.log"));
        Agent(command.stdout(Stdio::null()).stderr(log.unwrap()).spawn().unwrap())
    }

    /// Waits until something holds. The limit only ends a test that has failed.
    #[track_caller]
    pub fn until(&self, what: &str, mut holds: impl FnMut() -> bool) {
        let start = Instant::now();
        while !holds() {
            if start.elapsed() > Duration::from_secs(60) {
                let log = fs::read_to_string(self.path("agent.log")).unwrap_or_default();
                panic!("never happened: {what}\n{log}");
            }
            thread::sleep(Duration::from_millis(10));
        }
    }
}

pub struct Agent(pub Child);

impl Agent {
    pub fn signal(&self, signal: i32) {
        // SAFETY: the call takes no pointers, and the process is our child.
        assert_eq!(unsafe { libc::kill(self.0.id() as i32, signal) }, 0);
    }

    #[track_caller]
    pub fn stop(mut self) {
        self.signal(libc::SIGTERM);
        assert_eq!(self.0.wait().unwrap().code(), Some(0));
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let (stdout, stderr) = (text(&output.stdout), text(&output.stderr));
        assert!(!stderr.contains("panicked"), "{stderr}");
        Self { code: output.status.code(), stdout, stderr }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    /// Standard error holds all these words.
    #[track_caller]
    pub fn says(self, words: &[&str]) -> Self {
        for word in words {
            assert!(self.stderr.contains(word), "no `{word}` in:\n{}", self.stderr);
        }
        self
    }

    /// Standard output as JSON Lines.
    pub fn lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The one run that `once` made, which has this status and these words in its error.
    #[track_caller]
    pub fn ended(self, status: &str, words: &[&str]) -> Value {
        let good = matches!(status, "succeeded" | "empty" | "duplicate");
        let mut runs = self.exits(if good { 0 } else { 1 }).lines();
        assert_eq!(runs.len(), 1, "{runs:?}");
        let run = runs.remove(0);
        assert_eq!(run["status"], status, "{run}");
        for word in words {
            assert!(run["error"].as_str().unwrap().contains(word), "no `{word}` in {run}");
        }
        run
    }

    #[track_caller]
    pub fn succeeded(self) -> Value {
        self.ended("succeeded", &[])
    }

    #[track_caller]
    pub fn failed(self, words: &[&str]) -> Value {
        self.ended("failed", words)
    }
}

/// A deflated zip, written by the `zip` crate. Every entry is dated 2024-05-06 07:08:10.
pub fn zip(files: &[(&str, &str)]) -> Vec<u8> {
    let time = zip::DateTime::from_date_and_time(2024, 5, 6, 7, 8, 10).unwrap();
    let options = zip::write::SimpleFileOptions::default().last_modified_time(time);
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, text) in files {
        archive.start_file(*name, options).unwrap();
        archive.write_all(text.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}
