//! `check`: the configuration, its folders, and rules that hide or feed each other.

use std::{collections::BTreeSet, os::unix::fs::MetadataExt, path::Path, sync::Arc, time::Instant};

use rustix::fs::{Access, AtFlags, CWD};

use super::{Args, Exit, output, probe};
use crate::{
    config::Config,
    fault::Result,
    fs::{System, Writers, text::printable, url},
    journal::{Home, Journal},
    notify::{self, Recipient},
    pattern::{InputGlob, PathTemplate},
    ready::{Tracker, UNSEEN_WRITERS},
    rule::{Collect, Disposition, Rule, Watch},
    services::Services,
    store::{Abilities, Mount, Source, Store},
};

#[derive(Default)]
struct Findings {
    problems: Vec<String>,
}

pub fn run(args: &Args) -> Exit {
    let config = args.load()?;
    let mut findings = Findings::default();
    findings.folders(&config)?;
    for (index, rule) in config.rules.iter().enumerate() {
        warn_if_collecting_at_a_time(rule);
        for missing in rule.pipeline.steps.iter().filter_map(|placed| placed.step.missing_program())
        {
            findings.problem(&rule.name, &missing);
        }
        for placed in &rule.pipeline.steps {
            match placed.step.check_keys() {
                Ok(warnings) => warnings.iter().for_each(|warning| warn(rule, warning)),
                Err(fault) => findings.problem(&rule.name, &fault.to_string()),
            }
        }
        config.rules[..index].iter().for_each(|earlier| warn_if_hidden(rule, earlier));
        config.rules.iter().for_each(|other| warn_if_feeding(rule, other));
    }
    for recipient in notify::recipients(&config.channels) {
        if let Recipient::Command(program) = recipient {
            program.missing().iter().for_each(|missing| findings.problem("", missing));
        }
    }
    if args.json {
        let (file, rules) = (config.file.to_string_lossy(), config.rules.len());
        let summary =
            serde_json::json!({ "file": file, "rules": rules, "problems": findings.problems });
        output::print(&format!("{summary}\n"));
    } else if !args.quiet {
        let rules = format!(
            "{} rule{}",
            config.rules.len(),
            if config.rules.len() == 1 { "" } else { "s" }
        );
        output::print(&match findings.problems.len() {
            0 => format!("{}: ok, {rules}\n", config.file.display()),
            count => format!(
                "{}: valid, {rules}, but it cannot work as it is; problems: {count}\n",
                config.file.display()
            ),
        });
    }
    Ok(findings.problems.is_empty())
}

impl Findings {
    fn problem(&mut self, rule: &str, message: &str) {
        tracing::error!(rule = (!rule.is_empty()).then_some(rule), "{}", printable(message));
        self.problems.push(message.to_owned());
    }

    /// Checks all that needs a look into a folder. A rule with a folder that hangs is passed by.
    fn folders(&mut self, config: &Config) -> Result<()> {
        let all = config.rules.iter().flat_map(folders_of).chain([&*config.state_dir]);
        let silent = probe::silent_folders(all)?;
        let mut answers = |rule: &str, folder: &Path| {
            let is_silent = silent.contains(folder);
            if is_silent {
                let (folder, time) = (folder.display(), probe::PATIENCE);
                let remedy = "check its mount, and that its server is up";
                self.problem(
                    rule,
                    &format!("gave up on {folder}, which did not answer within {time}; {remedy}"),
                );
            }
            !is_silent
        };
        if !answers("", &config.state_dir) {
            return Ok(());
        }
        let is_reachable =
            |rule: &&Rule| folders_of(rule).all(|folder| answers(&rule.name, folder));
        let rules: Vec<&Rule> = config.rules.iter().filter(is_reachable).collect();
        self.writable("", "`state-dir`", &config.state_dir);
        if System::of(existing(&config.state_dir)).is_ok_and(|system| system == System::Network) {
            self.problem("", "`state-dir` is on a network file system, where SQLite is not safe");
        }
        // A shared journal is not asked, so that the check needs no server.
        let journal = match &config.journal {
            Home::Folder(_) => Journal::read_only(&config.journal).or_else(|fault| {
                self.problem("", &fault.to_string());
                Journal::in_memory()
            }),
            Home::Server(_) => Journal::in_memory(),
        };
        let services = Services::new(Arc::new(journal?), Arc::default(), None);
        services.use_servers(&config.servers);
        let mut reached = BTreeSet::new();
        for location in &config.servers.locations {
            // A drop box on an SFTP server may refuse a listing, so only the login must work there.
            let is_login_enough = Abilities::of(&location.root).folders;
            match location
                .server
                .list(&location.root)
                .err()
                .filter(|_| !is_login_enough || location.server.trouble().is_some())
            {
                Some(fault) => self.problem("", &fault.to_string()),
                None => _ = reached.insert(url::server(&location.root)),
            }
        }
        for rule in rules {
            self.mounts(rule, &*services.store);
            let mut servers = rule
                .intake
                .selector()
                .folders()
                .into_iter()
                .filter_map(|folder| url::server(folder));
            if servers.all(|server| reached.contains(&Some(server))) {
                self.inputs(rule, &services.source);
            }
            self.outputs(rule);
        }
        Ok(())
    }

    fn mounts(&mut self, rule: &Rule, store: &dyn Store) {
        let inputs = rule.intake.selector().folders().into_iter();
        let outputs = rule.fixed_folders().chain(rule.style.staging_dir.as_deref());
        let checks = inputs.map(|folder| store.check_input_folder(folder));
        let checks = checks.chain(outputs.map(|folder| store.check_available(folder)));
        let away: BTreeSet<String> =
            checks.filter_map(|check| Some(check.err()?.to_string())).collect();
        away.iter().for_each(|message| self.problem(&rule.name, message));
    }

    fn inputs(&mut self, rule: &Rule, source: &Arc<dyn Source>) {
        let mut tracker = Tracker::new(rule.intake.clone(), Arc::clone(source), Arc::default());
        for fault in tracker.scan(&mut |_| {}) {
            self.problem(&rule.name, &fault.to_string());
        }
        if let Some(path) = rule.intake.missing_requirement(&**source) {
            warn(rule, &format!("it waits for {}, which it requires", path.display()));
        }
        warn_if_deleting_a_marker_with_content(rule, &tracker);
        let is_blind =
            |file: &Path| !url::is_remote(file) && source.writers(&[file]) == Writers::Unknown;
        let mut blind = tracker.files().take(100).any(is_blind);
        for folder in rule
            .intake
            .selector()
            .folders()
            .into_iter()
            .filter(|folder| tracker.has_folder(folder) && !url::is_remote(folder))
        {
            let system = System::of(folder).unwrap_or(System::Local);
            blind |= system != System::Local || !can_lease() && !is_private(folder);
            if system != System::Local && rule.intake.watch == Watch::Events {
                warn(
                    rule,
                    &format!("{} may raise no events; set `watch = \"auto\"`", folder.display()),
                );
            }
            if [&rule.on_success, &rule.on_failure]
                .iter()
                .any(|what| !matches!(what, Disposition::Keep))
            {
                self.writable(&rule.name, "the input folder", folder);
            }
        }
        if blind && !rule.intake.selector().is_vouched_for() {
            warn(rule, UNSEEN_WRITERS);
        }
    }

    fn outputs(&mut self, rule: &Rule) {
        for folder in rule.fixed_folders().chain(rule.style.staging_dir.as_deref()) {
            self.writable(&rule.name, "the folder", folder);
        }
        if let Some(staging) =
            rule.style.staging_dir.as_ref().filter(|folder| !url::is_remote(folder))
        {
            let mount = |folder: &Path| Mount::of(existing(folder)).ok();
            let mut roots = rule.targets().filter_map(|target| target.template.fixed());
            // Only a warning, since a share may just not be mounted yet.
            if let Some(root) = roots.find(|root| mount(root) != mount(staging)) {
                let root = root.display();
                warn(rule, &format!("`staging-dir` must be on the mount of {root}, and is not"));
            }
        }
        let files = rule.targets().filter_map(|target| target.template.as_file());
        for folder in files.filter(|file| file.is_dir()) {
            let remedy = "end it in a `/` to publish into it";
            self.problem(
                &rule.name,
                &format!("the target {} is a folder; {remedy}", folder.display()),
            );
        }
    }

    fn writable(&mut self, rule: &str, what: &str, folder: &Path) {
        if url::is_remote(folder) {
            return;
        }
        let nearest = existing(folder);
        let access = rustix::fs::accessat(CWD, nearest, Access::WRITE_OK, AtFlags::EACCESS);
        let why = match access {
            _ if !nearest.is_dir() => format!("{} is a file", nearest.display()),
            Err(error) => format!("{}: {error}", nearest.display()),
            Ok(()) => return,
        };
        self.problem(rule, &format!("cannot write to {what} {}: {why}", folder.display()));
    }
}

fn warn(rule: &Rule, message: &str) {
    tracing::warn!(rule = rule.name, "{}", printable(message));
}

fn folders_of(rule: &Rule) -> impl Iterator<Item = &Path> {
    let required = rule.intake.require.iter().map(|path| &**path);
    rule.folders()
        .into_iter()
        .chain(rule.style.staging_dir.as_deref())
        .chain(required)
        .filter(|folder| !url::is_remote(folder))
}

fn warn_if_collecting_at_a_time(rule: &Rule) {
    if let Some(Collect::At(time)) = rule.collect {
        let time = time.strftime("%H:%M");
        warn(
            rule,
            &format!(
                "only a watching agent waits until {time} for `collect`; `--once` and the timer run the batch at once"
            ),
        );
    }
}

/// A marker counts as having content if one that lies there has, or if it is named like a document.
fn warn_if_deleting_a_marker_with_content(rule: &Rule, tracker: &Tracker) {
    let marker = rule.intake.selector().marker.as_ref();
    let Some(marker) = marker.filter(|_| rule.deletes_inputs()) else { return };
    let has_content = |file: &Path| {
        let path = tracker.candidate(file, Instant::now()).map(|found| marker.path(&found.input));
        path.and_then(|path| path.ok()?.metadata().ok()).is_some_and(|found| found.len() > 0)
    };
    if marker.is_named_like_a_document() || tracker.files().take(100).any(has_content) {
        warn(
            rule,
            "its `ready-marker` is deleted with the input and never delivered, whatever it \
            holds; if its content matters, name it in `companions` instead",
        );
    }
}

fn existing(path: &Path) -> &Path {
    path.ancestors().find(|path| path.exists()).unwrap_or(path)
}

/// Without `CAP_LEASE`, the kernel tells of writers only for this user's own files.
fn can_lease() -> bool {
    rustix::thread::capabilities(None)
        .is_ok_and(|sets| sets.effective.contains(rustix::thread::CapabilitySet::LEASE))
}

/// Whether only this user can put files there.
fn is_private(folder: &Path) -> bool {
    let me = rustix::process::geteuid().as_raw();
    folder.metadata().is_ok_and(|found| found.uid() == me && found.mode() & 0o022 == 0)
}

/// Tries the earlier rule on names that the later one would take.
fn warn_if_hidden(rule: &Rule, earlier: &Rule) {
    let is_taken = |glob: &&InputGlob| {
        glob.examples().iter().all(|name| earlier.intake.selector().claims(&glob.folder.join(name)))
    };
    if let Some(glob) = rule.intake.selector().globs.iter().find(is_taken) {
        let (name, pattern) = (&earlier.name, glob.folder.join(&glob.pattern));
        warn(
            rule,
            &format!(
                "the earlier rule `{name}` hides it: that one takes the files of {} first",
                pattern.display()
            ),
        );
    }
}

fn warn_if_feeding(rule: &Rule, other: &Rule) {
    let selector = other.intake.selector();
    let reaches = |template: &PathTemplate| match (template.as_file(), template.fixed()) {
        (Some(file), _) => selector.claims(&file),
        (None, Some(folder)) => {
            selector.looks_into(folder)
                || selector.folders().iter().any(|input| input.starts_with(folder))
        }
        (None, None) => {
            rule.intake.selector().folders().iter().any(|folder| selector.looks_into(folder))
        }
    };
    if rule.name != other.name && rule.destinations().any(reaches) {
        warn(rule, &format!("it may feed rule `{}`, which looks where it puts files", other.name));
    }
}
