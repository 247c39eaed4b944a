//! Shows what came of `try`.

use serde_json::{Value, json};

use super::{output, proposal, trial::Trial};
use crate::{
    fs::text::printable,
    pattern::RelPath,
    setting::Size,
    steps::{TableSample, Yielded},
    table::counted,
};

const SHOWN_ENTRIES: usize = 20;
const SHOWN_ROWS: usize = 5;

/// One line of the list of targets.
struct Outcome {
    target: String,
    entry: String,
    size: Option<u64>,
    detail: String,
}

pub fn tables(trial: &Trial) -> impl Iterator<Item = &TableSample> {
    trial.steps.iter().flatten().filter_map(|yielded| match yielded {
        Yielded::Table(table) => Some(table),
        Yielded::Entry { .. } => None,
    })
}

pub fn text(trial: &Trial) -> String {
    let (attempt, rule) = (&trial.attempt, &trial.attempt.rule);
    let mut text = line(&format!("rule `{}` takes {}", rule.name, attempt.inputs[0].head.path));
    for (number, (placed, yielded)) in (1..).zip(rule.pipeline.steps.iter().zip(&trial.steps)) {
        text += &format!("\n{number}. {}\n", placed.ops);
        text.extend(yielded.iter().take(SHOWN_ENTRIES).map(describe));
        match yielded.len() {
            0 => text += "   nothing\n",
            count if count > SHOWN_ENTRIES => {
                text += &format!("   … and {} more\n", count - SHOWN_ENTRIES)
            }
            _ => {}
        }
    }
    let outcomes = outcomes(trial);
    if attempt.error.is_none() || !attempt.staged.outputs.is_empty() {
        let cells = |Outcome { target, entry, size, detail }| {
            vec![
                output::near(&target),
                entry,
                size.map(|size| size.to_string()).unwrap_or_default(),
                detail,
            ]
        };
        let rows = outcomes.into_iter().map(cells).collect();
        text += &format!(
            "\n{}",
            output::table(&["target", "entry_path", "entry_size", "detail"], rows)
        );
    }
    text += "\n";
    text += &line(&match &attempt.error {
        Some(error) => format!("{}: {error}", attempt.status),
        None => format!("a run would be `{}`; nothing was published", attempt.status),
    });
    text + &advice(trial)
}

pub fn json(trial: &Trial) -> Value {
    let yielded = |yielded: &Yielded| match yielded {
        Yielded::Entry { path, size } => json!({ "entry_path": path, "entry_size": size }),
        Yielded::Table(table) => json!({
            "table": table.name,
            "columns": table.columns.names(),
            "types": types(table),
            "rows": table.rows.iter().take(SHOWN_ROWS).collect::<Vec<_>>(),
        }),
    };
    let steps = trial.attempt.rule.pipeline.steps.iter().zip(&trial.steps);
    let steps = steps.map(|(placed, all)| json!({ "op": placed.ops, "yields": all.iter().map(yielded).collect::<Vec<_>>() }));
    let outcome = |Outcome { target, entry, size, detail }| json!({ "target": target, "entry_path": entry, "entry_size": size, "detail": detail });
    json!({
        "rule": trial.attempt.rule.name,
        "status": trial.attempt.status.name(),
        "error": trial.attempt.error,
        "steps": steps.collect::<Vec<_>>(),
        "targets": outcomes(trial).into_iter().map(outcome).collect::<Vec<_>>(),
    })
}

fn line(text: &str) -> String {
    format!("{}\n", printable(text))
}

fn types(table: &TableSample) -> Vec<String> {
    let types = table.columns.types().iter();
    types.map(|column| column.of.map_or("text", |of| of.name()).to_owned()).collect()
}

fn describe(yielded: &Yielded) -> String {
    let text = match yielded {
        Yielded::Entry { path, size: None } => line(path),
        Yielded::Entry { path, size: Some(size) } => line(&format!("{path} ({})", Size(*size))),
        Yielded::Table(table) => {
            let names: Vec<String> =
                table.columns.names().iter().map(|name| printable(name).into()).collect();
            let rows =
                [types(table)].into_iter().chain(table.rows.iter().take(SHOWN_ROWS).cloned());
            let head: Vec<&str> = names.iter().map(String::as_str).collect();
            line(&format!(
                "the table of {}, with {}:",
                table.name,
                counted(names.len() as u64, "column")
            )) + &output::table(&head, rows.collect())
        }
    };
    text.lines().map(|line| format!("   {line}\n")).collect()
}

fn outcomes(trial: &Trial) -> Vec<Outcome> {
    let staged = &trial.attempt.staged;
    let outcomes = staged.rows.iter().map(|listed| {
        let (row, output) = (&listed.row, listed.output.map(|number| staged.outputs.path(number)));
        let target = output.or(row.target.as_deref()).map(|path| path.display().to_string());
        Outcome {
            target: target.unwrap_or_else(|| format!("({})", row.action.name())),
            entry: row.entry_path.clone(),
            size: row.size,
            detail: row.detail.clone().unwrap_or_default(),
        }
    });
    outcomes.collect()
}

/// The next thing to add to the rule: a step that reads a table, or the types of its columns.
fn advice(trial: &Trial) -> String {
    if let Some(table) = tables(trial).find(|table| !table.is_validated) {
        let (name, step) = (printable(&table.name), proposal::validate_step(table));
        return format!(
            "\nTo check and type the rows of {name}, paste this step before the one that takes them:\n\n{step}"
        );
    }
    let entries = trial
        .attempt
        .staged
        .rows
        .iter()
        .filter(|listed| listed.output.is_some() && !listed.is_converted);
    let paths = entries.map(|listed| RelPath::found(listed.row.entry_path.as_ref()));
    let mut tables =
        paths.filter_map(|path| Some((proposal::decoder(&path)?, path.extension().to_lowercase())));
    tables.next().map_or_else(String::new, |(op, extension)| {
        format!(
            "\nTo read the .{extension} files as tables, add these steps to the pipeline and try again:\n\n\
             [[rule.pipeline]]\nop = \"{op}\"\nwhen = \"*.{extension}\"\n\n[[rule.pipeline]]\nop = \"encode\"\nformat = \"jsonl\"\n"
        )
    })
}
