//! `unpack`: a rule made from flags, run on the given files with a journal that ends with the process.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    sync::{Arc, mpsc},
    time::Instant,
};

use parking_lot::Mutex;

use super::{Args, Exit, Failure, agent, args::Unpack, output::Shape, progress};
use crate::{
    agent::{Running, Setup},
    commit::Ended,
    config::Config,
    entry::{Head, RunValues, Values},
    fault::{Code, Fault, OnPath, Result},
    fs::{self, text::printable},
    input::{Candidate, Ready},
    journal::Journal,
    meter::Meter,
    pattern::RelPath,
    ready::Tracker,
    rule::{Intake, Rule},
    run::Runner,
    services::Services,
    store::{Source, Target},
    volume::Volume,
};

pub fn run(args: &Args, unpack: &Unpack) -> Exit {
    let here = std::env::current_dir().on("open", Path::new("."))?;
    let config = |target: &str| -> Result<Config, Failure> {
        let text = configuration(unpack, target).map_err(|e| Failure::Usage(e.to_string()))?;
        Ok(Config::from_text(text, &here)?)
    };
    let scratch = unpack.dry_run.then(agent::scratch).transpose()?;
    let scratch_path = scratch.as_ref().map(|folder| folder.path().to_owned());
    let services =
        Services::new(Arc::new(Journal::in_memory()?), agent::stop_flag()?, scratch_path);
    let rule = |target: &str| -> Result<Arc<Rule>, Failure> {
        Ok(Setup::new(config(target)?, &services.journal, &[])?.rules.remove(0))
    };
    let mut places = Places {
        rules: vec![rule(&unpack.target)?],
        taken: HashSet::new(),
        values: RunValues::new("unpack", ""),
    };

    let running = Arc::new(Mutex::new(Vec::new()));
    let shown = Arc::clone(&running);
    let _bars = progress::show(args.quiet, move || shown.lock().clone(), || None);
    let (mut folders, mut done, mut is_good) = (HashMap::new(), HashSet::new(), true);
    for archive in &unpack.archives {
        let result = match candidate(&services.source, &here.join(archive), &mut folders) {
            Ok(candidate) if !done.insert(candidate.path().to_owned()) => continue,
            Ok(candidate) => {
                let rule = places.rule_for(&candidate, &unpack.target, &rule)?;
                unpack_one(&services, &rule, candidate, Shape::of(args), &running)
            }
            Err(fault) => Err(fault),
        };
        is_good &= result.unwrap_or_else(|fault| {
            tracing::error!("{}", printable(&fault.to_string()));
            false
        });
    }
    Ok(is_good)
}

/// Keeps two archives of one name, such as `a.zip` and `a.tar.gz`, out of one folder.
struct Places {
    /// The rule with the target as typed, and then those with ` (1)`, ` (2)`, … behind the name.
    rules: Vec<Arc<Rule>>,
    /// For each archive so far, where its rule would put one and the same entry.
    taken: HashSet<PathBuf>,
    values: RunValues,
}

impl Places {
    /// A target that does not hold the archive's name is meant for all archives, and gets no number.
    fn rule_for(
        &mut self,
        archive: &Candidate,
        typed: &str,
        compile: &dyn Fn(&str) -> Result<Arc<Rule>, Failure>,
    ) -> Result<Arc<Rule>, Failure> {
        let names = ["input_logical_name", "input_name", "archive_logical_name", "archive_name"];
        let name =
            names.iter().map(|name| format!("${{{name}}}")).find(|name| typed.contains(name));
        let Some(name) = name else { return Ok(Arc::clone(&self.rules[0])) };
        let head = Head::of_input(0, Arc::clone(&archive.input));
        let head = head.child(0, RelPath::found("folder/name.ending".as_ref()));
        let mut number = 0;
        loop {
            if number == self.rules.len() {
                self.rules.push(compile(&typed.replacen(&name, &format!("{name} ({number})"), 1))?);
            }
            let rule = &self.rules[number];
            let place =
                |target: &Target| target.template.path(&Values::new(&self.values, &head)).ok();
            // A target that gives no path is reported by the run.
            if rule.target.as_ref().and_then(place).is_none_or(|place| self.taken.insert(place)) {
                return Ok(Arc::clone(rule));
            }
            number += 1;
        }
    }
}

fn configuration(unpack: &Unpack, target: &str) -> Result<String, toml::ser::Error> {
    let mut step = toml::Table::try_from(&unpack.step)?;
    step.insert("op".into(), "unpack".into());
    // An empty target, as from an unset shell variable, must not become `/`.
    let is_folder = !target.contains("${entry_") && !target.is_empty();
    let target = format!("{target}{}", if is_folder { "/" } else { "" });
    let overwrite = unpack.overwrite.as_str();
    // The files are named on the command line, so the glob is one that matches none.
    let rule = toml::toml! {
        [[rule]]
        name = "unpack"
        input = "/dev/null/none"
        target = target
        overwrite = overwrite
        pipeline = [step]
    };
    toml::to_string(&rule)
}

/// The file, with the other volumes of its set. `folders` keeps each folder's listing.
pub fn candidate(
    source: &Arc<dyn Source>,
    archive: &Path,
    folders: &mut HashMap<PathBuf, Tracker>,
) -> Result<Candidate> {
    let file = archive.canonicalize().on("read", archive)?;
    let name = RelPath::found(archive.file_name().unwrap_or_default().as_ref());
    let folder = fs::parent(&file);
    if Volume::parse(name.as_str()).is_some()
        && file.file_name() == archive.file_name()
        && let Ok(intake) = Intake::of_folder(folder)
    {
        let tracker = folders.entry(folder.to_owned()).or_insert_with(|| {
            let mut tracker = Tracker::new(Arc::new(intake), Arc::clone(source), Arc::default());
            tracker.scan_folder(folder);
            tracker
        });
        if let Some(candidate) = tracker.candidate(&file, Instant::now()) {
            return Ok(candidate);
        }
    }
    let stamp = source.stamp(&file)?.ok_or_else(|| {
        Fault::new(
            Code::BadPath,
            format!("{} is not a regular file", archive.display()),
            "name an archive",
        )
    })?;
    Ok(Candidate::new(
        source,
        vec![(file.clone(), stamp)],
        &file,
        name.clone(),
        vec![name.to_string()],
    ))
}

fn unpack_one(
    services: &Arc<Services>,
    rule: &Arc<Rule>,
    candidate: Candidate,
    shape: Shape,
    running: &Mutex<Vec<Running>>,
) -> Result<bool> {
    let meter = Arc::new(Meter::new(rule.limits, Arc::clone(&services.stop)));
    meter.check()?;
    let ready = vec![Ready { rank: services.journal.ranks(1)?, ..Ready::new(candidate) }];
    let name = ready[0].candidate.input.path.clone();
    *running.lock() = vec![Running::new(rule, &ready, &meter)];
    let (report, outcomes) = mpsc::channel();
    Runner::new(services, rule, Arc::new(move |ended| _ = report.send(ended))).run(ready, &meter);
    let mut ended = outcomes.recv().unwrap_or_default();
    running.lock().clear();
    match ended.pop().map(|outcome| outcome.result) {
        Some(Ended::Run(finished)) => {
            shape.show(&services.journal, &finished);
            Ok(finished.run.status.is_good())
        }
        Some(Ended::Unrecorded(fault)) => Err(fault),
        Some(Ended::NoRun) | None => {
            let cause = "it was interrupted, or is still being written";
            Err(Fault::new(Code::Changed, cause, "nothing was unpacked, so try again").about(name))
        }
    }
}
