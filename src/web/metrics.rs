//! `/metrics`, in the text format of Prometheus.
//!
//! Counters start at zero with the process. Counts from the journal would fall as history expires,
//! and every agent of a shared journal would report the runs of all.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use parking_lot::Mutex;

use super::{
    Site,
    reply::{self, Reply},
    status::{self, RuleStatus},
};
use crate::journal::{Run, Status};

const DURATION_BOUNDS_MS: [u64; 9] =
    [10, 100, 500, 1000, 5000, 30_000, 120_000, 600_000, 3_600_000];

/// What the runs of this process have added up to, by rule.
#[derive(Default)]
pub struct Counters(Mutex<BTreeMap<String, Totals>>);

#[derive(Clone, Default)]
struct Totals {
    runs: BTreeMap<Status, u64>,
    files: u64,
    bytes: u64,
    rejected_rows: u64,
    duration_ms: u64,
    /// For each bound, the runs that took no longer.
    within: [u64; DURATION_BOUNDS_MS.len()],
}

/// What follows the family's name, the labels besides `rule`, and the value.
type Sample = (&'static str, String, f64);

struct Family {
    name: &'static str,
    kind: &'static str,
    help: &'static str,
    samples: fn(&RuleStatus, &Totals) -> Vec<Sample>,
}

const FAMILIES: &[Family] = &[
    Family {
        name: "runs_total",
        kind: "counter",
        help: "Runs that ended; each attempt at an incomplete or retrying one counts.",
        samples: |_, totals| {
            let count = |status| totals.runs.get(&status).copied().unwrap_or(0) as f64;
            let ended = Status::ALL.into_iter().filter(|status| *status != Status::Running);
            ended.map(|status| ("", format!(",status=\"{status}\""), count(status))).collect()
        },
    },
    Family {
        name: "published_files_total",
        kind: "counter",
        help: "Files that runs have published.",
        samples: |_, totals| plain(totals.files as f64),
    },
    Family {
        name: "published_bytes_total",
        kind: "counter",
        help: "Bytes that runs have published.",
        samples: |_, totals| plain(totals.bytes as f64),
    },
    Family {
        name: "rejected_rows_total",
        kind: "counter",
        help: "Rows that validate has put into rejects files.",
        samples: |_, totals| plain(totals.rejected_rows as f64),
    },
    Family {
        name: "unmatched_files",
        kind: "gauge",
        help: "Settled files in the input folders that no rule takes.",
        samples: |rule, _| plain(rule.unmatched_count as f64),
    },
    Family {
        name: "run_duration_seconds",
        kind: "histogram",
        help: "How long runs took.",
        samples: |_, totals| totals.durations(),
    },
    Family {
        name: "running_runs",
        kind: "gauge",
        help: "Runs that a worker is busy with.",
        samples: |rule, _| plain(rule.running.len() as f64),
    },
    Family {
        name: "waiting_inputs",
        kind: "gauge",
        help: "Inputs that wait, for whatever reason.",
        samples: |rule, _| plain(rule.waiting.count as f64),
    },
    Family {
        name: "oldest_waiting_age_seconds",
        kind: "gauge",
        help: "How long the oldest waiting input has waited; 0 if none does.",
        samples: |rule, _| {
            plain(
                rule.waiting
                    .oldest
                    .first()
                    .map_or(0.0, |oldest| oldest.since.elapsed().as_secs_f64()),
            )
        },
    },
    Family {
        name: "last_success_timestamp_seconds",
        kind: "gauge",
        help: "When the rule last succeeded; absent if it never has.",
        samples: |rule, _| timestamp(rule.last_success),
    },
    Family {
        name: "rule_available",
        kind: "gauge",
        help: "1 if the rule can list its folders and has the paths that it requires.",
        samples: |rule, _| plain(rule.problems.is_empty().into()),
    },
    Family {
        name: "rule_overdue",
        kind: "gauge",
        help: "1 if the rule has missed a deadline of expect or expect-every.",
        samples: |rule, _| plain(rule.is_overdue().into()),
    },
    Family {
        name: "expected_file_overdue",
        kind: "gauge",
        help: "1 if this glob of files in expect has missed a deadline.",
        samples: |rule, _| expected_files(rule),
    },
    Family {
        name: "next_deadline_timestamp_seconds",
        kind: "gauge",
        help: "By when the next run must have succeeded; absent if there is no such time.",
        samples: |rule, _| timestamp(rule.timeliness.next_deadline),
    },
];

impl Counters {
    pub fn count(&self, run: &Run) {
        let mut rules = self.0.lock();
        let totals = rules.entry(run.rule.clone()).or_default();
        *totals.runs.entry(run.status).or_default() += 1;
        // A run that is finished later reports its files then.
        if run.status != Status::Retrying {
            totals.files = totals.files.saturating_add(run.files);
            totals.bytes = totals.bytes.saturating_add(run.bytes);
            totals.rejected_rows = totals.rejected_rows.saturating_add(run.rejected_rows);
        }
        totals.duration_ms = totals.duration_ms.saturating_add(run.duration_ms);
        for (count, bound) in totals.within.iter_mut().zip(DURATION_BOUNDS_MS) {
            *count += u64::from(run.duration_ms <= bound);
        }
    }
}

impl Totals {
    fn durations(&self) -> Vec<Sample> {
        let all = self.runs.values().sum::<u64>() as f64;
        let seconds = |milliseconds: u64| milliseconds as f64 / 1000.0;
        let bucket =
            |(bound, count)| ("_bucket", format!(",le=\"{}\"", seconds(bound)), count as f64);
        let rest = [
            ("_bucket", ",le=\"+Inf\"".into(), all),
            ("_sum", String::new(), seconds(self.duration_ms)),
            ("_count", String::new(), all),
        ];
        DURATION_BOUNDS_MS.into_iter().zip(self.within).map(bucket).chain(rest).collect()
    }
}

fn plain(value: f64) -> Vec<Sample> {
    vec![("", String::new(), value)]
}

fn timestamp(time: Option<Timestamp>) -> Vec<Sample> {
    time.map(|time| plain(time.as_second() as f64)).unwrap_or_default()
}

fn expected_files(status: &RuleStatus) -> Vec<Sample> {
    let globs: BTreeSet<&String> = status.rule.expected_files().map(|file| &file.text).collect();
    let is_late =
        |glob: &String| status.timeliness.lapses.iter().any(|lapse| lapse.missing.contains(glob));
    let sample = |glob: &String| ("", format!(",glob=\"{}\"", label(glob)), is_late(glob).into());
    globs.into_iter().map(sample).collect()
}

/// The text as the value of a label.
fn label(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n")
}

pub fn reply(site: &Site) -> Reply {
    let (statuses, counted, none) =
        (status::of_rules(site), site.web.counters.0.lock().clone(), Totals::default());
    let mut text = String::new();
    for Family { name, kind, help, samples } in FAMILIES {
        text += &format!("# HELP dropwright_{name} {help}\n# TYPE dropwright_{name} {kind}\n");
        for status in &statuses {
            let rule = label(&status.rule.name);
            let totals = counted.get(&status.rule.name).unwrap_or(&none);
            for (suffix, labels, value) in samples(status, totals) {
                text += &format!("dropwright_{name}{suffix}{{rule=\"{rule}\"{labels}}} {value}\n");
            }
        }
    }
    reply::whole("text/plain; version=0.0.4; charset=utf-8", text)
}
