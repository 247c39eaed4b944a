//! `/api/status`: each rule's health, what waits and why, and what runs.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Instant,
};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    Site,
    reply::{self, Reply},
    runs,
};
use crate::{agent::Running, fs, journal::Filter, rule::Rule};

/// A folder may hold any number, so only those that have waited longest are listed.
const LISTED_WAITING: usize = 20;

/// How one rule stands at this moment.
pub struct Standing {
    pub rule: Arc<Rule>,
    pub problems: Vec<String>,
    pub is_overdue: bool,
    /// The other agent that alone runs the rule for now.
    holder: Option<String>,
    /// `None` also while the journal is out of reach.
    pub last_success: Option<Timestamp>,
    pub waiting_count: usize,
    /// Since when, which input below its folder, and why. The oldest comes first.
    pub waiting: Vec<(Instant, PathBuf, String)>,
    pub running: Vec<Running>,
}

pub fn standings(site: &Site) -> Vec<Standing> {
    let (running, queued) = (site.agent.workers.running(), site.agent.workers.queued());
    let mut standings = Vec::new();
    for (rule, health) in site.agent.board.rules() {
        let last_success = site.journal.last_success(rule.id).ok().flatten();
        let health = health.lock();
        let held = health.waiting.iter().map(|(path, wait)| (wait.since, &**path, &*wait.reason));
        let queued = queued.iter().filter(|task| task.rule == rule.name);
        let queued = queued.map(|task| (task.since, task.input.as_ref(), "it waits for a worker"));
        let mut waiting: Vec<(Instant, &Path, &str)> = held.chain(queued).collect();
        let waiting_count = waiting.len();
        if waiting_count > LISTED_WAITING {
            waiting.select_nth_unstable_by_key(LISTED_WAITING, |wait| wait.0);
            waiting.truncate(LISTED_WAITING);
        }
        waiting.sort_unstable();
        let owned = |(since, path, why): (_, _, &str)| (since, below(&rule, path), why.into());
        standings.push(Standing {
            problems: health.problems.clone(),
            is_overdue: health.is_overdue,
            holder: health.holder.clone(),
            last_success,
            waiting_count,
            waiting: waiting.into_iter().map(owned).collect(),
            running: running.iter().filter(|run| run.rule == rule.name).cloned().collect(),
            rule: Arc::clone(&rule),
        });
    }
    standings
}

fn below(rule: &Rule, path: &Path) -> PathBuf {
    let mut folders = rule.intake.selector().folders().into_iter();
    folders.find_map(|folder| path.strip_prefix(folder).ok()).unwrap_or(path).to_owned()
}

pub fn reply(site: &Site) -> Reply {
    let rules: Vec<Value> = standings(site).iter().map(|rule| rule.json(site)).collect();
    let settings = site.settings();
    reply::json(&json!({
        "version": env!("CARGO_PKG_VERSION"),
        "hostname": fs::hostname(),
        "agent": site.agent.services.journal.agent(),
        "agents": site.journal.agents().unwrap_or_default(),
        // Whoever may read this has the token, which allows everything.
        "can_change": true,
        "max_upload": settings.max_upload.0,
        "rules": rules,
    }))
}

impl Standing {
    fn health(&self) -> &'static str {
        match (self.problems.is_empty(), self.is_overdue) {
            (false, _) => "unavailable",
            (true, true) => "overdue",
            (true, false) => "ok",
        }
    }

    fn json(&self, site: &Site) -> Value {
        let latest = Filter { rule: Some(self.rule.name.clone()), limit: 1, ..Filter::default() };
        let latest = site.journal.page_of_runs(&latest, None).ok();
        let waiting = self.waiting.iter().map(|(since, input, reason)| {
            let (input, seconds) = (input.to_string_lossy(), since.elapsed().as_secs());
            json!({ "input": input, "reason": reason, "seconds": seconds })
        });
        let running = self.running.iter().map(|run| {
            json!({
                "input": run.input,
                "size": run.size,
                "bytes_read": run.meter.bytes_read().min(run.size),
                "bytes_written": run.meter.bytes_stored(),
                "seconds": run.since.elapsed().as_secs(),
            })
        });
        let globs = self.rule.intake.selector().globs.iter();
        let globs = globs.map(|glob| glob.folder.join(&glob.pattern).display().to_string());
        json!({
            "name": self.rule.name,
            "input": globs.collect::<Vec<_>>(),
            "health": self.health(),
            "problems": self.problems,
            "held_by": self.holder,
            "last_success": self.last_success,
            "last_run": latest.and_then(|page| page.items.first().map(runs::listed)),
            "waiting_count": self.waiting_count,
            "waiting": waiting.collect::<Vec<_>>(),
            "running": running.collect::<Vec<_>>(),
        })
    }
}
