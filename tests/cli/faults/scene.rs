//! One rule with its sender and its consumer, and what must hold between them whatever happens.
//!
//! Inputs lie in `near/`, outputs in `target/` and the journal in `state/`. `far/` takes moves
//! across file systems. With root, each of the four is a mount of its own.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{Cursor, Write},
    time::{Duration, SystemTime},
};

use super::tap::{self, Call, Verdict};
use crate::support::{BINARY, Outcome, Site};

pub const DISKS: [&str; 4] = ["near", "target", "far", "state"];
const INPUT: &str = "near/in/drop.zip";
const OUT: &str = "target/out";
const MARKER: &str = "DONE";
const OLD: &str = "was there before";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Disposal {
    Keep,
    Delete,
    Move,
    MoveAcross,
}

#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub overwrite: &'static str,
    pub disposal: Disposal,
    /// The target folder exists, with an older `a.txt`, a marker and a bystander in it.
    pub exists: bool,
    pub is_damaged: bool,
    /// Without them, renames are as on NFS.
    pub has_rename_flags: bool,
    /// How many files an archive holds beside its three.
    pub more_files: usize,
    pub durability: &'static str,
}

/// A call, named so that it is known again in another run, and how many like it came before.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub label: String,
    pub nth: usize,
    pub writes: bool,
}

type Files = Vec<(String, String)>;

pub struct Scene {
    pub site: Site,
    pub case: Case,
    /// What has been done to this round, for the message of a failure.
    pub story: String,
    /// Which files the consumer takes as soon as it sees them.
    pub takes: fn(&str) -> bool,
    round: u64,
    taken: Files,
    /// Set once a second input has come, to whether it replaced the first.
    second: Option<bool>,
}

impl Case {
    pub const fn new(overwrite: &'static str, disposal: Disposal) -> Self {
        let (exists, is_damaged, has_rename_flags) = (true, false, true);
        let (more_files, durability) = (0, "full");
        Self { overwrite, disposal, exists, is_damaged, has_rename_flags, more_files, durability }
    }

    pub const fn new_folder(self) -> Self {
        Self { exists: false, ..self }
    }

    pub fn fails(&self) -> bool {
        self.is_damaged || self.exists && self.overwrite == "fail"
    }

    fn moves_to(&self) -> Option<&'static str> {
        match self.disposal {
            Disposal::Move => Some("near"),
            Disposal::MoveAcross => Some("far"),
            Disposal::Keep | Disposal::Delete => None,
        }
    }

    fn config(&self) -> String {
        let Self { overwrite, durability, .. } = self;
        let disposal = match (self.moves_to(), self.disposal) {
            (Some(disk), _) => {
                format!("on-success.move = '{disk}/done/'\non-failure.move = '{disk}/failed/'")
            }
            (None, Disposal::Delete) => "on-success = 'delete'".into(),
            (None, _) => String::new(),
        };
        format!(
            "state-dir = 'state/journal'\n[[rule]]\nname = 'r'\ninput = 'near/in/*.zip'
            settle = '0s'\npipeline = [{{ op = 'unpack' }}]\ntarget = '{OUT}/'
            overwrite = '{overwrite}'\ndurability = '{durability}'\ndone-marker = '{MARKER}'
            results = 'target/results/${{run_id}}.csv'\nlimits.min-free-space = 0\n{disposal}"
        )
    }
}

impl Scene {
    /// The site has its [`DISKS`]. A first, quiet run makes the journal and the target folder.
    pub fn new(site: Site, case: Case) -> Self {
        site.write("dropwright.toml", case.config());
        let (story, taken) = Default::default();
        let mut scene = Self { site, case, story, takes: |_| false, round: 0, taken, second: None };
        scene.clear();
        fs::remove_dir_all(scene.site.path(OUT)).ok();
        scene.send(&scene.archive(false, false));
        scene.site.once().succeeded();
        scene
    }

    /// Clears all but the journal, and drops a new input.
    pub fn begin(&mut self, story: String) {
        (self.story, self.second) = (story, None);
        self.round += 1;
        self.clear();
        for name in ["a.txt", "other.txt", MARKER].into_iter().filter(|_| self.case.exists) {
            let mut file = File::create(self.site.path(OUT).join(name)).unwrap();
            file.write_all(OLD.as_bytes()).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
        }
        self.send(&self.first_archive());
    }

    /// Drops another input of the same name, size and mtime, as `rsync --times` may.
    pub fn send_second(&mut self) {
        self.second = Some(self.site.exists(INPUT));
        self.send(&self.archive(true, false));
    }

    /// Runs `--once`, with the consumer at work. `meddle` decides each call. Gives the calls too.
    pub fn run(
        &mut self,
        with_reads: bool,
        mut meddle: impl FnMut(&mut Self, &Step) -> Verdict,
    ) -> (Outcome, Vec<Step>) {
        let (mut steps, mut counts) = (Vec::<Step>::new(), HashMap::new());
        let (mut command, root) = (self.site.program(BINARY), self.site.path(""));
        let mut is_killed = false;
        let outcome = tap::run(command.args(["--once", "--json"]), &root, with_reads, |call| {
            let label = label(call);
            // What SQLite does within one transaction is its own affair.
            let is_repeat = steps.last().is_some_and(|last| last.label == label);
            if is_killed {
                return Verdict::Kill;
            } else if call.has_flags && !self.case.has_rename_flags {
                return Verdict::Fail(libc::EINVAL);
            } else if is_repeat && label.contains("state/") {
                return Verdict::Allow;
            } else if call.name == "rename" || label == format!("remove {OUT}/{MARKER}") {
                self.look();
            }
            let nth = *counts.entry(label.clone()).and_modify(|count| *count += 1).or_insert(0);
            steps.push(Step { label, nth, writes: call.writes });
            let verdict = meddle(self, &steps[steps.len() - 1]);
            is_killed = matches!(verdict, Verdict::Kill);
            verdict
        });
        self.story += &format!("\n--- {:?}\n{}", outcome.code, outcome.stderr);
        (outcome, steps)
    }

    /// Checks what must hold at every instant, and lets the consumer take what it wants.
    pub fn look(&mut self) {
        let whole = [self.entries(false), self.entries(true)].concat();
        for (name, text) in self.visible(OUT) {
            let is_marker = name == MARKER && text.is_empty();
            let is_whole = is_marker || text == OLD || whole.iter().any(|file| file.1 == text);
            self.check(is_whole, &format!("{name} is half written"));
            if text != OLD && (self.takes)(&name) {
                let path = self.site.path(OUT).join(&name);
                fs::remove_file(&path).unwrap();
                let emptied = path.ancestors().skip(1);
                let emptied = emptied.take(name.matches('/').count() + !self.case.exists as usize);
                emptied.for_each(|folder| _ = fs::remove_dir(folder));
                self.taken.push((name, text));
            }
        }
        let arrived = self.arrived();
        let has = |wanted: Files| wanted.iter().all(|file| arrived.contains(file));
        let (first, second) = (has(self.outputs()), has(self.entries(true)));
        let markers = arrived.iter().filter(|file| file.0 == MARKER && file.1.is_empty()).count();
        self.check(markers <= first as usize + second as usize, "a marker came early or twice");
        let has_left = !self.site.exists(INPUT) || self.second == Some(false);
        let is_safe = first || !has_left || self.second == Some(true);
        self.check(is_safe, "outputs are lost: the input has left before they arrived");
    }

    /// Lets one undisturbed `--once` put everything right, and checks that it has.
    pub fn recover(&mut self) {
        self.look();
        let (outcome, _) = self.run(false, |_, _| Verdict::Allow);
        self.check(outcome.code == Some(0) || self.case.fails(), "the recovery did not go well");
        if self.site.exists(INPUT) {
            self.check(self.site.once().ok().stdout.is_empty(), "a kept input ran again");
        }
        self.look();
        self.check(self.site.leftovers().is_empty(), &format!("{:?}", self.site.leftovers()));
        // An input that the sender replaced may or may not have been decided by then.
        let (tables, seconds) = (self.visible("target/results"), self.second.is_some() as usize);
        let first_ran = self.second != Some(true) || tables.len() > seconds;
        self.check_eq(tables.len(), first_ran as usize + seconds, "result tables");
        for (name, table) in tables {
            let is_last = |word| table.lines().last().is_some_and(|line| line.contains(word));
            let rows = if is_last(",failed,") { 1 } else { 3 + self.case.more_files };
            let is_whole = table.ends_with('\n') && table.lines().count() == 1 + rows;
            self.check(is_whole, &format!("{name} is half written"));
        }
        self.check_eq(self.arrived(), self.expected_outputs(first_ran), "outputs");
        self.check_inputs(first_ran);
    }

    fn expected_outputs(&self, first_ran: bool) -> Files {
        let Case { overwrite, exists, .. } = self.case;
        let (first, second) = (first_ran && !self.case.fails(), self.second.is_some());
        let old = |name: &str| (name.to_owned(), OLD.to_owned());
        let mut files = Vec::new();
        files.extend(self.outputs().into_iter().filter(|_| first));
        files.extend(self.entries(true).into_iter().filter(|_| second));
        files.extend(vec![(MARKER.into(), String::new()); first as usize + second as usize]);
        if exists && !(overwrite == "replace-folder" && (first || second)) {
            files.push(old("other.txt"));
            files.extend((!first && !second).then(|| old(MARKER)));
            files.extend((!first || matches!(overwrite, "never" | "rename")).then(|| old("a.txt")));
            files.extend((first && overwrite == "backup").then(|| old("a.txt.~1~")));
        }
        files.sort();
        files
    }

    fn check_inputs(&self, first_ran: bool) {
        let first = (self.second != Some(true)).then(|| self.first_archive());
        let second = self.second.map(|_| self.archive(true, false));
        let found = |folder: &str| {
            let files = self.site.files(folder).into_iter();
            files.filter(|file| file.0.ends_with(".zip")).map(|file| file.1).collect::<Vec<_>>()
        };
        let all = [first.clone(), second.clone()].into_iter().flatten().collect::<Vec<_>>();
        let kept = if self.case.disposal == Disposal::Keep { &all[..] } else { &[] };
        self.check(found("near/in") == kept, "the wrong inputs lie in the input folder");
        let Some(disk) = self.case.moves_to() else { return };
        let (mut moved, mut all) = (found(disk), all);
        moved.sort();
        all.sort();
        self.check(moved == all, "a moved input is lost, half written or there twice");
        let failed = self.site.names(&format!("{disk}/failed"));
        let reason = (self.case.fails() && first_ran).then_some("drop.zip.error.txt");
        let input = (self.case.fails() && first.is_some()).then_some("drop.zip");
        let expected = input.into_iter().chain(reason).map(String::from).collect();
        self.check_eq(failed, expected, "failed inputs");
    }

    #[track_caller]
    pub fn check(&self, holds: bool, what: &str) {
        assert!(holds, "{what}\n{:?}\n{}\n{:#?}", self.case, self.story, self.site.names(""));
    }

    #[track_caller]
    fn check_eq<T: PartialEq + std::fmt::Debug>(&self, found: T, expected: T, what: &str) {
        self.check(
            found == expected,
            &format!("{what} are lost or twice:\n{found:?}\n{expected:?}"),
        );
    }

    /// What the first input adds to the target folder.
    fn outputs(&self) -> Files {
        let mut files = self.entries(false);
        match self.case.overwrite {
            _ if self.case.fails() => files.clear(),
            "never" if self.case.exists => _ = files.remove(0),
            "rename" if self.case.exists => files[0].0 = "a (1).txt".into(),
            _ => {}
        }
        files
    }

    fn arrived(&self) -> Files {
        let mut files = [self.taken.clone(), self.visible(OUT)].concat();
        files.sort();
        files
    }

    fn visible(&self, folder: &str) -> Files {
        let files = self.site.files(folder).into_iter();
        let text =
            |(name, bytes): (String, Vec<u8>)| (name, String::from_utf8_lossy(&bytes).into());
        files.filter(|file| !file.0.contains(".dropwright-")).map(text).collect()
    }

    fn entries(&self, is_second: bool) -> Files {
        let names = if is_second { ["x", "y", "sub/z"] } else { ["a", "b", "sub/c"] };
        let more = (0..self.case.more_files).map(|number| format!("{}{number}", names[1]));
        let names = names.into_iter().map(String::from).chain(more);
        names
            .map(|name| (format!("{name}.txt"), format!("{name} of round {}", self.round)))
            .collect()
    }

    fn first_archive(&self) -> Vec<u8> {
        self.archive(false, self.case.is_damaged)
    }

    /// Stored, so that the first and the second have one size.
    fn archive(&self, is_second: bool, is_damaged: bool) -> Vec<u8> {
        let options = zip::write::SimpleFileOptions::default()
            .last_modified_time(zip::DateTime::from_date_and_time(2024, 5, 6, 7, 8, 10).unwrap())
            .compression_method(zip::CompressionMethod::Stored);
        let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
        for (name, text) in self.entries(is_second) {
            archive.start_file(name, options).unwrap();
            archive.write_all(text.as_bytes()).unwrap();
        }
        let mut bytes = archive.finish().unwrap().into_inner();
        if is_damaged {
            let last = bytes.windows(5).rposition(|word| word == b"round").unwrap();
            bytes[last] ^= 1;
        }
        bytes
    }

    fn send(&self, archive: &[u8]) {
        let path = self.site.path("near/upload");
        let mut file = File::create_new(&path).unwrap();
        file.write_all(archive).unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(self.round)).unwrap();
        drop(file);
        fs::rename(path, self.site.path(INPUT)).unwrap();
    }

    fn clear(&mut self) {
        self.taken.clear();
        // `replace-folder` swaps only a folder that it has made, so that one is emptied.
        let (inside, moved) = (["target/out/sub", "target/results"], ["near", "far"]);
        let moved =
            moved.iter().flat_map(|disk| [format!("{disk}/done"), format!("{disk}/failed")]);
        let out = (!self.case.exists).then_some(OUT);
        for folder in
            inside.into_iter().chain(out).chain(["near/in"]).map(String::from).chain(moved)
        {
            fs::remove_dir_all(self.site.path(folder)).ok();
        }
        for name in self.site.names(OUT) {
            fs::remove_file(self.site.path(OUT).join(name)).unwrap();
        }
        fs::create_dir(self.site.path("near/in")).unwrap();
        if self.case.exists {
            fs::create_dir_all(self.site.path(OUT)).unwrap();
        }
    }
}

/// Leaves out what differs between runs: the numbers, and the tokens in hidden names.
fn label(call: &Call) -> String {
    let plain = |name: &str| match name.strip_prefix(".dropwright-") {
        Some(rest) => ["held", "sent", "copy"]
            .into_iter()
            .find(|step| rest.starts_with(step))
            .map_or(".staging".into(), |step| format!(".{step}")),
        None => name.replace(|c: char| c.is_ascii_digit(), ""),
    };
    let path = |path: &std::path::PathBuf| {
        path.iter().map(|name| plain(&name.to_string_lossy())).collect::<Vec<_>>().join("/")
    };
    format!("{} {}", call.name, call.paths.iter().map(path).collect::<Vec<_>>().join(" to "))
}
