//! `runs` and `show`.

use super::{
    Args, Exit, Failure, agent,
    args::{RunFilter, Runs},
    output,
};
use crate::{
    config::Config,
    journal::{Filter, Journal, Run},
    report,
    setting::{Mistake, Size},
};

const ON_A_TERMINAL: u64 = 30;
const AGENT_COLUMN: usize = 3;
const PAGE: u64 = 10_000;

pub fn runs(args: &Args, wanted: &Runs) -> Exit {
    let config = args.load_leniently()?;
    let journal = Journal::read_only(&config.journal)?;
    let mut filter = filter(&wanted.filter, &config, &journal)?;
    let usual = if output::is_terminal() && !args.json { ON_A_TERMINAL } else { u64::MAX };
    let mut left = wanted.limit.unwrap_or(usual);
    let mut lines = Vec::new();
    while left > 0 {
        filter.limit = left.min(PAGE);
        let page = journal.runs(&filter)?;
        let Some(last) = page.last() else { break };
        (filter.before, left) = (Some(last.id), left - page.len() as u64);
        match args.json {
            true => output::print(
                &page.iter().map(|run| format!("{}\n", report::run_json(run))).collect::<String>(),
            ),
            false => lines.extend(page.iter().map(line)),
        }
    }
    if !args.json {
        output::print(&table(&journal, lines));
    }
    Ok(true)
}

/// Makes a table of the [`line`] of each run.
pub fn table(journal: &Journal, mut lines: Vec<Vec<String>>) -> String {
    let mut head = vec!["run_id", "started", "rule", "status", "files", "size", "input", "error"];
    if journal.is_shared() {
        head.insert(AGENT_COLUMN, "agent");
    } else {
        lines.iter_mut().for_each(|line| _ = line.remove(AGENT_COLUMN));
    }
    output::table(&head, lines)
}

/// Checks the filters as typed.
pub fn filter(typed: &RunFilter, config: &Config, journal: &Journal) -> Result<Filter, Failure> {
    // A rule that is no longer configured may still have a history.
    let of_rule = Filter { rule: typed.rule.clone(), limit: 1, ..Filter::default() };
    if journal.runs(&of_rule)?.is_empty() {
        agent::check_rule_names(config, typed.rule.as_slice()).map_err(Failure::Usage)?;
    }
    Ok(Filter {
        status: typed.status,
        since: parse("--since", &typed.since, Filter::parse_since)?,
        until: parse("--until", &typed.until, Filter::parse_until)?,
        input: parse("--input", &typed.input, Filter::parse_input)?,
        limit: u64::MAX,
        ..of_rule
    })
}

fn parse<T>(
    flag: &str,
    text: &Option<String>,
    parse: fn(&str) -> Result<T, Mistake>,
) -> Result<Option<T>, Failure> {
    let value = text.as_deref().map(parse).transpose();
    value.map_err(|mistake| Failure::Usage(format!("`{flag}`: {mistake}")))
}

pub fn line(run: &Run) -> Vec<String> {
    vec![
        run.label.clone(),
        run.started.strftime("%Y-%m-%d %H:%M:%S").to_string(),
        run.rule.clone(),
        run.agent.clone().unwrap_or_default(),
        run.status.to_string(),
        run.files.to_string(),
        Size(run.bytes).to_string(),
        output::near(&report::inputs(run)),
        run.error.clone().unwrap_or_default(),
    ]
}

pub fn show(args: &Args, label: &str) -> Exit {
    let journal = Journal::read_only(&args.load_leniently()?.journal)?;
    let run = find(&journal, label)?;
    if !args.json {
        output::print(&output::result_table(&run, &journal.rows(run.id, 0, i64::MAX as u64)?));
        return Ok(true);
    }
    for from in (0..).step_by(PAGE as usize) {
        let rows = journal.rows(run.id, from, PAGE)?;
        output::print(
            &rows
                .iter()
                .map(|row| format!("{}\n", report::row_json(row, &run)))
                .collect::<String>(),
        );
        if (rows.len() as u64) < PAGE {
            break;
        }
    }
    Ok(true)
}

pub fn find(journal: &Journal, label: &str) -> Result<Run, Failure> {
    let unknown =
        || Failure::Usage(format!("there is no run `{label}`; `dropwright runs` lists them"));
    journal.run(label)?.ok_or_else(unknown)
}
