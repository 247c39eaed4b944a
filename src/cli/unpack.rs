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
    fault::{Code, Fault, OnPath, Result},
    fs::{self, Stamp, text::printable},
    input::{Candidate, Ready},
    journal::Journal,
    meter::Meter,
    pattern::RelPath,
    ready::Tracker,
    rule::{Intake, Rule},
    run::Runner,
    services::Services,
    volume::Volume,
};

pub fn run(args: &Args, unpack: &Unpack) -> Exit {
    let here = std::env::current_dir().on("open", Path::new("."))?;
    let config = Config::from_text(
        configuration(unpack).map_err(|e| Failure::Usage(e.to_string()))?,
        &here,
    )?;
    let scratch = unpack.dry_run.then(agent::scratch).transpose()?;
    let scratch_path = scratch.as_ref().map(|folder| folder.path().to_owned());
    let services =
        Services::new(Arc::new(Journal::in_memory()?), agent::stop_flag()?, scratch_path);
    let rule = Setup::new(config, &services.journal, &[])?.rules.remove(0);

    let running = Arc::new(Mutex::new(Vec::new()));
    let shown = Arc::clone(&running);
    let _bars = progress::show(args.quiet, move || shown.lock().clone());
    let (mut folders, mut done, mut is_good) = (HashMap::new(), HashSet::new(), true);
    for archive in &unpack.archives {
        let result = candidate(&here.join(archive), &mut folders).and_then(|candidate| match done
            .insert(candidate.path().to_owned())
        {
            true => unpack_one(&services, &rule, candidate, Shape::of(args), &running),
            false => Ok(true),
        });
        is_good &= result.unwrap_or_else(|fault| {
            tracing::error!("{}", printable(&fault.to_string()));
            false
        });
    }
    Ok(is_good)
}

fn configuration(unpack: &Unpack) -> Result<String, toml::ser::Error> {
    let mut step = toml::Table::try_from(&unpack.step)?;
    step.insert("op".into(), "unpack".into());
    // An empty target, as from an unset shell variable, must not become `/`.
    let is_folder = !unpack.target.contains("${entry_") && !unpack.target.is_empty();
    let target = format!("{}{}", unpack.target, if is_folder { "/" } else { "" });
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
fn candidate(archive: &Path, folders: &mut HashMap<PathBuf, Tracker>) -> Result<Candidate> {
    let file = archive.canonicalize().on("read", archive)?;
    let name = RelPath::found(archive.file_name().unwrap_or_default().as_ref());
    let folder = fs::parent(&file);
    if Volume::parse(name.as_str()).is_some()
        && file.file_name() == archive.file_name()
        && let Ok(intake) = Intake::of_folder(folder)
    {
        let tracker = folders.entry(folder.to_owned()).or_insert_with(|| {
            let mut tracker = Tracker::new(Arc::new(intake));
            tracker.scan_folder(folder);
            tracker
        });
        if let Some(candidate) = tracker.candidate(&file, Instant::now()) {
            return Ok(candidate);
        }
    }
    let stamp = Stamp::at(&file).on("read", archive)?.ok_or_else(|| {
        Fault::new(
            Code::BadPath,
            format!("{} is not a regular file", archive.display()),
            "name an archive",
        )
    })?;
    Ok(Candidate::new(vec![(file.clone(), stamp)], &file, name.clone(), vec![name.to_string()]))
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
