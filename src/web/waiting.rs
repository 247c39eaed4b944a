//! The inputs that wait, for `/api/status` and for the search of `/api/waiting`.

use std::{
    path::{Path, PathBuf},
    time::Instant,
};

use serde_json::{Value, json};

use super::{
    Site,
    query::Query,
    reply::{self, Answer},
};
use crate::{agent::Health, journal::Needle, rule::Rule};

/// A folder may hold any number, so only those that have waited longest are listed.
pub const LISTED: usize = 20;

/// How many inputs of a rule wait, and the first of them.
pub struct Backlog {
    pub count: usize,
    /// The oldest comes first.
    pub oldest: Vec<Waiting>,
}

pub struct Waiting {
    pub since: Instant,
    /// The path below the input folder.
    input: PathBuf,
    reason: String,
}

impl Backlog {
    /// Only inputs with the needle in their path count.
    pub fn of(site: &Site, rule: &Rule, health: &Health, needle: &Needle) -> Self {
        let queued = site.agent.workers.queued();
        let queued = queued.iter().filter(|task| task.rule == rule.name);
        let queued = queued.map(|task| (task.since, task.input.as_ref(), "it waits for a worker"));
        let held = health.waiting.iter().map(|(path, wait)| (wait.since, &**path, &*wait.reason));
        let mut all: Vec<(Instant, &Path, &str)> = held
            .chain(queued)
            .filter(|(_, path, _)| needle.is_in(&path.to_string_lossy()))
            .collect();
        let count = all.len();
        if count > LISTED {
            all.select_nth_unstable(LISTED);
            all.truncate(LISTED);
        }
        all.sort_unstable();
        let waiting = |(since, path, reason): (_, _, &str)| Waiting {
            since,
            input: below(rule, path),
            reason: reason.to_owned(),
        };
        Self { count, oldest: all.into_iter().map(waiting).collect() }
    }
}

impl Waiting {
    pub fn json(&self) -> Value {
        let (input, seconds) = (self.input.to_string_lossy(), self.since.elapsed().as_secs());
        json!({ "input": input, "reason": self.reason, "seconds": seconds })
    }
}

pub fn below(rule: &Rule, path: &Path) -> PathBuf {
    let mut folders = rule.intake.selector().folders().into_iter();
    folders.find_map(|folder| path.strip_prefix(folder).ok()).unwrap_or(path).to_owned()
}

pub fn search(site: &Site, query: &str) -> Answer {
    let query = Query::parse(query, &["search", "rule"])?;
    let needle = Needle::new(query.text("search").unwrap_or_default());
    let (mut count, mut inputs) = (0, Vec::new());
    for (rule, health) in site.agent.board.rules() {
        if query.text("rule").is_some_and(|name| name != rule.name) {
            continue;
        }
        let backlog = Backlog::of(site, &rule, &health.lock(), &needle);
        count += backlog.count;
        for waiting in &backlog.oldest {
            let mut json = waiting.json();
            json["rule"] = json!(rule.name);
            json["state"] = json!("waiting");
            inputs.push(json);
        }
    }
    Ok(reply::json(&json!({ "count": count, "inputs": inputs })))
}
