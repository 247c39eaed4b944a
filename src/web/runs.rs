//! `/api/runs`: the history, a run's table, and `retry`.

use std::{iter, sync::Arc};

use hyper::{StatusCode, header};
use serde_json::{Value, json};

use super::{
    Site,
    query::{Query, unknown},
    reply::{self, Amend, Answer, Refusal},
};
use crate::{
    journal::{Filter, Listed, Run, RunInput, Status},
    report, run,
    table::{Format, write_table},
};

const MOST_RUNS: i64 = 500;
const MOST_ROWS: i64 = 10_000;

pub fn list(site: &Site, query: &str) -> Answer {
    let known = ["rule", "status", "since", "until", "input", "search", "before", "limit"];
    let query = Query::parse(query, &known)?;
    let status = |name| {
        Status::parse(name).ok_or_else(|| unknown("status", name, Status::ALL.map(Status::name)))
    };
    let filter = Filter {
        rule: query.text("rule").map(str::to_owned),
        status: query.text("status").map(status).transpose()?,
        since: query.read("since", Filter::parse_since)?,
        until: query.read("until", Filter::parse_until)?,
        input: query.read("input", Filter::parse_input)?,
        before: query.number("before", 0..=i64::MAX)?,
        limit: query.number("limit", 1..=MOST_RUNS)?.unwrap_or(50).cast_unsigned(),
    };
    let page = site.journal.page_of_runs(&filter, query.text("search"))?;
    let runs: Vec<Value> = page.items.iter().map(listed).collect();
    Ok(reply::json(&json!({ "runs": runs, "next": page.next })))
}

pub fn listed(Listed { run, input_count }: &Listed) -> Value {
    let mut value = report::run_json(run);
    value["input_count"] = json!(input_count);
    value["retried"] = json!(run.retried);
    value
}

pub fn one(site: &Site, label: &str) -> Answer {
    let run = find(site, label)?;
    let fates: Vec<Value> = run.inputs.iter().map(fate).collect();
    let (rows, left_out) = (site.journal.row_count(run.id)?, run.left_out);
    let later = if run.retried { site.journal.later_run(run.id)? } else { None };
    let mut value = listed(&Listed { input_count: run.inputs.len() as u64, run });
    value["input_fates"] = json!(fates);
    value["later_run"] =
        json!(later.map(|run| json!({ "run_id": run.label, "status": run.status })));
    value["row_count"] = json!(rows);
    value["left_out"] = json!(left_out);
    Ok(reply::json(&value))
}

fn fate(input: &RunInput) -> Value {
    let Some(moved) = &input.moved else { return json!({ "fate": "kept", "to": null }) };
    match moved.iter().find(|moved| moved.from == input.path) {
        Some(moved) => json!({ "fate": "moved", "to": moved.to.to_string_lossy() }),
        None => json!({ "fate": "deleted", "to": null }),
    }
}

pub fn rows(site: &Site, label: &str, query: &str) -> Answer {
    let query = Query::parse(query, &["from", "limit", "search"])?;
    let from = query.number("from", 0..=i64::MAX)?.unwrap_or(0).cast_unsigned();
    let limit = query.number("limit", 1..=MOST_ROWS)?.unwrap_or(100).cast_unsigned();
    let run = find(site, label)?;
    let page =
        site.journal.page_of_rows(run.id, from, limit, query.text("search").unwrap_or(""))?;
    let rows: Vec<Value> = page.items.iter().map(|row| report::row_json(row, &run)).collect();
    Ok(reply::json(&json!({ "rows": rows, "next": page.next })))
}

/// The whole table as a file, read page by page while it is sent.
pub fn table(site: Arc<Site>, label: &str, extension: &str) -> Answer {
    let format = Format::from_extension(extension).ok_or_else(|| {
        unknown("format", extension, ["csv", "tsv", "json", "jsonl", "xml", "xlsx"])
    })?;
    let run = find(&site, label)?;
    let attachment = format!("attachment; filename=\"{}.{extension}\"", run.label);
    let media_type = mime_guess::from_ext(extension).first_raw().unwrap_or("application/jsonl");
    let reply = reply::streamed(media_type, move |out| {
        let (mut from, mut fault) = (0, None);
        let pages = iter::from_fn(|| {
            let page = site.journal.rows(run.id, from, MOST_ROWS.cast_unsigned());
            from += MOST_ROWS.cast_unsigned();
            page.map_err(|error| fault = Some(error)).ok().filter(|page| !page.is_empty())
        });
        let mut cells = pages.flatten().map(|row| report::cells(&row, &run.rule, &run.label));
        write_table(format, &report::COLUMNS, &mut cells, out)?;
        fault.map_or(Ok(()), Err)
    });
    Ok(reply.with(header::CONTENT_DISPOSITION, &attachment))
}

pub fn retry(site: &Site, label: &str) -> Answer {
    let run = find(site, label)?;
    let rule = site.agent.board.rules().pop().map(|shown| shown.0);
    let inputs =
        run::retry(&site.agent.services, &run, rule.as_deref(), run::RetryOptions::default())
            .map_err(|fault| {
                Refusal(StatusCode::CONFLICT, format!("cannot retry run {}: {fault}", run.label))
            })?;
    tracing::info!(rule = run.rule, "run {} is retried, as asked over HTTP", run.label);
    let inputs: Vec<_> = inputs.iter().map(|path| path.to_string_lossy()).collect();
    Ok(reply::json(&json!({ "inputs": inputs })).coded(StatusCode::ACCEPTED))
}

fn find(site: &Site, label: &str) -> Answer<Run> {
    let missing = || Refusal::missing(format!("there is no run `{label}`; it may have expired"));
    site.journal.run(label)?.ok_or_else(missing)
}
