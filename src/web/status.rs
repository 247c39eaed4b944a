//! `/api/status`: each rule's health, what waits and why, and what runs.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    Site,
    reply::{self, Reply},
    runs,
    waiting::{Backlog, LISTED, Waiting, below},
};
use crate::{
    agent::Running,
    fs,
    journal::{Filter, Needle},
    notify::Timeliness,
    rule::Rule,
};

/// How one rule stands at this moment.
pub struct RuleStatus {
    pub rule: Arc<Rule>,
    pub problems: Vec<String>,
    pub timeliness: Timeliness,
    /// The other agent that alone runs the rule for now.
    holder: Option<String>,
    /// `None` also while the journal is out of reach.
    pub last_success: Option<Timestamp>,
    pub waiting: Backlog,
    pub running: Vec<Running>,
    pub unmatched_count: usize,
    /// The first of the files that no rule takes.
    unmatched: Vec<String>,
}

pub fn of_rules(site: &Site) -> Vec<RuleStatus> {
    let running = site.agent.workers.running();
    let mut statuses = Vec::new();
    for (rule, health) in site.agent.board.rules() {
        let successes = site.journal.successes(rule.id).ok();
        let timeliness = successes.as_ref().map(|successes| Timeliness::of(&rule, successes));
        let health = health.lock();
        statuses.push(RuleStatus {
            problems: health.problems.clone(),
            timeliness: timeliness.unwrap_or_default(),
            holder: health.holder.clone(),
            last_success: successes.and_then(|successes| successes.last),
            waiting: Backlog::of(site, &rule, &health, &Needle::new("")),
            running: running.iter().filter(|run| run.rule == rule.name).cloned().collect(),
            unmatched_count: health.unmatched.len(),
            unmatched: health
                .unmatched
                .iter()
                .take(LISTED)
                .map(|path| below(&rule, path).display().to_string())
                .collect(),
            rule: Arc::clone(&rule),
        });
    }
    statuses
}

pub fn reply(site: &Site) -> Reply {
    let rules: Vec<Value> = of_rules(site).iter().map(|rule| rule.json(site)).collect();
    let settings = site.settings();
    reply::json(&json!({
        "version": env!("CARGO_PKG_VERSION"),
        "hostname": fs::hostname(),
        "agent": site.agent.services.journal.agent(),
        "agents": site.journal.agents().unwrap_or_default(),
        // Whoever may read this has the token, which allows everything.
        "can_change": true,
        "max_upload": settings.max_upload.0,
        "configuration_changed": settings.sources.have_changed(),
        "rules": rules,
    }))
}

impl RuleStatus {
    pub fn is_overdue(&self) -> bool {
        !self.timeliness.lapses.is_empty()
    }

    fn health(&self) -> &'static str {
        match (self.problems.is_empty(), self.is_overdue()) {
            (false, _) => "unavailable",
            (true, true) => "overdue",
            (true, false) => "ok",
        }
    }

    fn json(&self, site: &Site) -> Value {
        let latest = Filter { rule: Some(self.rule.name.clone()), limit: 1, ..Filter::default() };
        let latest = site.journal.page_of_runs(&latest, None).ok();
        let overdue = self.timeliness.lapses.iter().map(|lapse| {
            json!({ "since": lapse.since, "message": lapse.message, "missing": lapse.missing })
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
            "overdue": overdue.collect::<Vec<_>>(),
            "next_deadline": self.timeliness.next_deadline,
            "held_by": self.holder,
            "last_success": self.last_success,
            "last_run": latest.and_then(|page| page.items.first().map(runs::listed)),
            "waiting_count": self.waiting.count,
            "waiting": self.waiting.oldest.iter().map(Waiting::json).collect::<Vec<_>>(),
            "unmatched_count": self.unmatched_count,
            "unmatched": self.unmatched,
            "running": running.collect::<Vec<_>>(),
        })
    }
}
