//! `why`: what will become of a file, or where it came from.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;

use super::{Args, Exit, output};
use crate::{
    agent::Setup,
    fault::{OnPath, Result},
    fs::Stamp,
    fs::{self, text::printable},
    input::Candidate,
    journal::{Journal, Run, State},
    meter::Meter,
    pattern,
    ready::{Check, Tracker, Verdict},
    rule::{Refusal, Rule},
    services::Services,
    store::{self, Contents, Item},
};

pub fn run(args: &Args, file: &Path) -> Exit {
    let config = args.load_leniently()?;
    let journal = Arc::new(Journal::read_only(&config.journal)?);
    let (locations, servers) = (config.locations.clone(), Arc::clone(&config.servers));
    let rules = Setup::new(config, &journal, &[])?.rules;
    let services = Services::new(journal, Arc::default(), None);
    services.use_servers(&servers);
    let here = std::env::current_dir().on("open", Path::new("."))?;
    let in_location = file.to_str().and_then(|typed| store::inside(typed, &here, &locations).ok());
    let path = match in_location {
        _ if fs::url::is_remote(file) && file.to_string_lossy().contains("://") => file.to_owned(),
        Some((typed, start)) => spelled(&pattern::absolute(start, typed.as_ref()), &rules),
        None => spelled(&pattern::absolute(&here, file), &rules),
    };

    let mut lines = Vec::new();
    let source = services.journal.source_of(&path)?;
    if let Some((run, row)) = &source {
        let entry = row.source_entry.as_ref().unwrap_or(&row.entry_path);
        lines.push(format!("it is an output of {}", title(run)));
        let others =
            row.merged.iter().map(String::as_str).filter(|other| **other != *row.input_path);
        let merged: Vec<&str> = [&*row.input_path].into_iter().chain(others).collect();
        lines.push(match merged.len() == 1 {
            true if entry.is_empty() => format!("it came from the input {}", row.input_path),
            true => format!("it came from the entry {entry} of the input {}", row.input_path),
            false => format!("it was merged from the inputs {}", merged.join(", ")),
        });
    }
    let last = services.journal.last_run_of(&path)?;
    let mut refusals = Vec::new();
    match services.source.look(&path)? {
        None => lines.push("it does not exist".into()),
        Some(Item::Other) => {
            lines.push("no rule takes it: it is a link, not a regular file or a folder".into())
        }
        Some(item) => {
            match rules.iter().find_map(|rule| taken(&services, rule, &path, item, &mut refusals)) {
                Some((rule, candidate)) => standing(&services, rule, candidate, &mut lines)?,
                None if refusals.is_empty() && (source.is_some() || last.is_some()) => {}
                None if refusals.is_empty() => {
                    lines.push("no rule takes it: it is in no rule's input folder".into());
                    lines.push("no run lists it as an output; tables and backups never are".into());
                }
                None => lines.extend(["no rule takes it".to_owned()].into_iter().chain(refusals)),
            }
        }
    }
    lines.extend(last.iter().flat_map(|run| history(run, &path)));

    let text = match args.json {
        true => {
            serde_json::json!({ "file": path.to_string_lossy(), "findings": lines }).to_string()
        }
        false => {
            lines.iter().fold(printable(&path.to_string_lossy()).into_owned(), |text, line| {
                text + "\n  " + &printable(line)
            })
        }
    };
    output::print(&(text + "\n"));
    Ok(true)
}

/// The path as the configuration spells it, if it was reached through other links.
fn spelled(path: &Path, rules: &[Arc<Rule>]) -> PathBuf {
    let Ok(real) = fs::parent(path).canonicalize() else { return path.to_owned() };
    let real = real.join(path.file_name().unwrap_or_default());
    let inputs =
        rules.iter().flat_map(|rule| rule.intake.selector().folders()).map(PathBuf::as_path);
    let targets =
        rules.iter().flat_map(|rule| rule.targets()).filter_map(|target| target.template.fixed());
    let respell =
        |folder: &Path| Some(folder.join(real.strip_prefix(folder.canonicalize().ok()?).ok()?));
    inputs.chain(targets).find_map(respell).unwrap_or_else(|| path.to_owned())
}

fn taken<'r>(
    services: &Services,
    rule: &'r Rule,
    path: &Path,
    item: Item,
    refusals: &mut Vec<String>,
) -> Option<(&'r Rule, Candidate)> {
    let folder = rule.intake.selector().folder_input(if item == Item::Folder {
        path
    } else {
        fs::parent(path)
    });
    let path = folder.unwrap_or(path);
    let refusal = match folder.is_some() || item == Item::Folder {
        true => rule.intake.takes_folder(path).err(),
        false => rule.intake.takes(path).err(),
    };
    if refusal == Some(Refusal::Elsewhere) {
        return None;
    }
    let mut tracker =
        Tracker::new(Arc::clone(&rule.intake), Arc::clone(&services.source), Arc::default());
    tracker.scan_folder(fs::parent(path));
    let candidate = tracker.candidate(path, Instant::now());
    if refusal.is_none() && candidate.is_none() && folder.is_some() {
        refusals.push(
            match Contents::read(&*services.source, path, &Meter::default(), &mut |_| {}) {
                Ok(_) => format!("rule `{}` takes it once a file lies in it", rule.name),
                Err(fault) => format!("rule `{}` takes it once it can be read: {fault}", rule.name),
            },
        );
    }
    refusals.extend(refusal.map(|refusal| format!("not rule `{}`: {refusal}", rule.name)));
    Some((rule, candidate?))
}

fn standing(
    services: &Services,
    rule: &Rule,
    mut candidate: Candidate,
    lines: &mut Vec<String>,
) -> Result<()> {
    lines.push(format!("rule `{}` takes it", rule.name));
    if candidate.input.is_folder {
        lines.push(format!(
            "the input is the folder {}, with all that is in it",
            candidate.path().display()
        ));
    } else if candidate.files.len() > 1 {
        lines.push(format!(
            "it is one of the {} volumes of {}",
            candidate.files.len(),
            candidate.input.path
        ));
    }
    lines.extend(candidate.gap.as_ref().map(|name| format!("the volume {name} is missing")));
    // The agent times this on its own clock. From outside, the last change is the best guess.
    fn age(_: &Path, stamp: &Stamp) -> Duration {
        Timestamp::now().duration_since(stamp.changed()).try_into().unwrap_or_default()
    }
    candidate.unchanged_for = age(candidate.path(), &candidate.stamp);
    let (known, handover) = services.journal.known(rule.id, &[candidate.path()])?.remove(0);
    let is_retrying = known.as_ref().is_some_and(|known| known.state == State::Retrying);
    lines.push(
        match Check::new(services, rule, &Meter::default(), &age)
            .verdict(candidate, known, handover)
        {
            Verdict::Done(why) => why.to_owned(),
            Verdict::Wait(wait) => format!("it waits: {wait}"),
            Verdict::Ready(_) if is_retrying => {
                "it is retrying, with pauses of up to a minute".into()
            }
            Verdict::Ready(_) if rule.collect.is_some() => {
                "it is ready, and waits for the next `collect` run".into()
            }
            Verdict::Ready(_) => {
                "it is ready, and a running agent or `--once` takes it in its turn".into()
            }
        },
    );
    Ok(())
}

fn history(run: &Run, path: &Path) -> Vec<String> {
    let mut lines = vec![format!("it was last the input of {}", title(run))];
    lines.extend(run.error.clone());
    for input in &run.inputs {
        match input.moved.as_deref() {
            Some([]) if input.path == path => lines.push("that run deleted it".into()),
            moved => {
                let ours = moved
                    .into_iter()
                    .flatten()
                    .filter(|moved| moved.from == path || moved.to == path);
                lines.extend(ours.map(|moved| {
                    format!("that run moved {} to {}", moved.from.display(), moved.to.display())
                }));
            }
        }
    }
    if run.status.is_failure() && !run.retried {
        lines.push(format!("to run it again: dropwright retry {}", run.label));
    }
    lines
}

fn title(run: &Run) -> String {
    let time = run.started.strftime("%Y-%m-%d %H:%M:%S");
    let agent = run.agent.as_ref().map(|agent| format!(" on {agent}")).unwrap_or_default();
    format!("run {} of rule `{}` at {time}{agent}: {}", run.label, run.rule, run.status)
}
