//! `retry`: asks the running agent for another run or, if there is none, makes it.

use std::{collections::HashSet, sync::Arc};

use super::{Args, Exit, Failure, agent, args::Retry, history, journal, output};
use crate::{fs::text::printable, journal::Journal, run, services::Services};

pub fn run(args: &Args, retry: &Retry) -> Exit {
    let config = args.load()?;
    let lock = journal::lock(&config.journal).map(Some).or_else(|failure| match failure {
        Failure::Locked(_) => Ok(None),
        failure => Err(failure),
    })?;
    let services =
        Services::new(Arc::new(Journal::open(&config.journal)?), agent::stop_flag()?, None);
    let mut runs = Vec::new();
    for label in &retry.runs {
        runs.push(history::find(&services.journal, label)?);
    }
    if retry.failed {
        runs.extend(run::unmended_failures(&services)?);
    }
    let (mut inputs, mut is_good) = (HashSet::new(), true);
    for run in &runs {
        match run::retry(&services, run, config.rules.first(), retry.force) {
            Ok(paths) => inputs.extend(paths),
            Err(fault) => {
                tracing::error!(
                    "cannot retry run {}: {}",
                    run.label,
                    printable(&fault.to_string())
                );
                is_good = false;
            }
        }
    }
    if lock.is_some() && !inputs.is_empty() && services.journal.agents()?.is_empty() {
        let _membership = services.journal.join()?;
        return Ok(agent::once(args, config, services, Some(inputs))? && is_good);
    }
    if !args.quiet && !args.json && is_good {
        output::print(&match inputs.len() {
            0 => "nothing to retry\n".to_owned(),
            1 => "queued 1 input for the agent that runs its rule\n".to_owned(),
            count => format!("queued {count} inputs for the agents that run their rules\n"),
        });
    }
    Ok(is_good)
}
