//! `retry`: asks the running agent for another run or, if there is none, makes it.

use std::{
    collections::{HashMap, HashSet},
    io::{self, IsTerminal},
    path::{Path, PathBuf},
    sync::Arc,
    thread,
    time::Duration,
};

use super::{Args, Exit, Failure, agent, args::Retry, history, journal, output};
use crate::{
    config::Config,
    fault::Result,
    fs::text::printable,
    journal::Status,
    journal::{Journal, Run, State},
    run::{self, RetryOptions},
    services::Services,
    table::counted,
};

const ASK_AGAIN: Duration = Duration::from_millis(100);

pub fn run(args: &Args, retry: &Retry) -> Exit {
    let config = args.load()?;
    let lock = journal::lock(&config.journal).map(Some).or_else(|failure| match failure {
        Failure::Locked(_) => Ok(None),
        failure => Err(failure),
    })?;
    let services =
        Services::new(Arc::new(Journal::open(&config.journal)?), agent::stop_flag()?, None);
    services.use_servers(&config.servers);
    let runs = chosen_runs(&services, &config, retry)?;
    if !retry.filter.is_empty() && !runs.is_empty() && !confirm(args, retry, &services, &runs)? {
        return Ok(false);
    }
    let rounds = in_rounds(runs);
    let is_alone = lock.is_some() && services.journal.agents()?.is_empty();
    let _membership = is_alone.then(|| services.journal.join()).transpose()?;
    let options = RetryOptions { force: retry.force, as_new: retry.as_new };

    let (mut count, mut is_good) = (0, true);
    for (index, round) in rounds.iter().enumerate().take_while(|_| !services.is_stopping()) {
        let (inputs, asked) = ask(&services, &config, round, options);
        is_good &= asked.len() == round.len();
        count += inputs.len();
        if is_alone && !inputs.is_empty() {
            is_good &= agent::once(args, args.load()?, Arc::clone(&services), Some(inputs))?;
        }
        let next: HashSet<&Path> =
            rounds.iter().skip(index + 1).take(1).flatten().flat_map(paths).collect();
        for run in asked.into_iter().filter(|run| paths(run).any(|path| next.contains(path))) {
            if !is_alone {
                wait_for_agent(&services, run)?;
            }
            run::make_way(&services, run)?;
        }
    }
    if !args.quiet && !args.json && is_good {
        match count {
            0 => output::print("nothing to retry\n"),
            _ if is_alone => {}
            1 => output::print("queued 1 input for the agent that runs its rule\n"),
            _ => output::print(&format!(
                "queued {count} inputs for the agents that run their rules\n"
            )),
        }
    }
    Ok(is_good)
}

/// Oldest first, and each once.
fn chosen_runs(services: &Services, config: &Config, retry: &Retry) -> Result<Vec<Run>, Failure> {
    let mut runs = Vec::new();
    for label in &retry.runs {
        runs.push(history::find(&services.journal, label)?);
    }
    if retry.failed {
        runs.extend(run::unmended_failures(services)?);
    }
    if !retry.filter.is_empty() {
        let mut matching =
            services.journal.runs(&history::filter(&retry.filter, config, &services.journal)?)?;
        let failed: HashSet<i64> = runs.iter().map(|run| run.id).collect();
        matching.retain(|run| {
            run.status != Status::Running
                && !run.retried
                && (!retry.failed || failed.contains(&run.id))
        });
        runs = matching;
    }
    runs.sort_by_key(|run| run.id);
    runs.dedup_by_key(|run| run.id);
    Ok(runs)
}

/// Lists the runs that a filter has chosen. Gives whether they are to be retried.
fn confirm(args: &Args, retry: &Retry, services: &Services, runs: &[Run]) -> Result<bool, Failure> {
    if !(args.json || args.quiet && retry.yes) {
        output::print(&history::table(&services.journal, runs.iter().map(history::line).collect()));
    }
    let these = counted(runs.len() as u64, "run");
    if retry.yes {
        return Ok(true);
    }
    if !io::stdin().is_terminal() || !output::is_terminal() {
        return Err(Failure::Usage(format!(
            "the filter chooses {these}; add `--yes` to retry that many"
        )));
    }
    output::print(&format!("Retry {these}? [y/N] "));
    let answer = io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// Moved inputs that had one name can only come back one after the other, so each is in a later
/// round than the one before it.
fn in_rounds(runs: Vec<Run>) -> Vec<Vec<Run>> {
    let mut rounds: Vec<Vec<Run>> = Vec::new();
    let mut first_free: HashMap<PathBuf, usize> = HashMap::new();
    for run in runs {
        let round = paths(&run).filter_map(|path| first_free.get(path)).max().map_or(0, |at| *at);
        let moved = run.inputs.iter().filter(|input| input.moved.is_some());
        first_free.extend(moved.map(|input| (input.path.clone(), round + 1)));
        rounds.resize_with(rounds.len().max(round + 1), Vec::new);
        rounds[round].push(run);
    }
    rounds
}

fn paths(run: &Run) -> impl Iterator<Item = &Path> {
    run.inputs.iter().map(|input| &*input.path)
}

/// Gives the inputs that wait for a run now, and the runs that they are from. The others are logged.
fn ask<'r>(
    services: &Services,
    config: &Config,
    runs: &'r [Run],
    options: RetryOptions,
) -> (HashSet<PathBuf>, Vec<&'r Run>) {
    let (mut inputs, mut asked) = (HashSet::new(), Vec::new());
    for run in runs {
        match run::retry(services, run, config.rules.first(), options) {
            Ok(paths) => {
                inputs.extend(paths);
                asked.push(run);
            }
            Err(fault) => {
                tracing::error!("cannot retry run {}: {}", run.label, printable(&fault.to_string()))
            }
        }
    }
    (inputs, asked)
}

/// Returns when an agent has made the new run of these inputs, whatever came of it.
fn wait_for_agent(services: &Services, run: &Run) -> Result<()> {
    tracing::info!(
        "waiting for the retry of run {}, since the next input has the same name",
        run.label
    );
    for path in paths(run) {
        while let Some(State::Waiting | State::Running) =
            services.journal.state_after(run.id, path)?
            && !services.is_stopping()
        {
            thread::sleep(ASK_AGAIN);
        }
    }
    Ok(())
}
