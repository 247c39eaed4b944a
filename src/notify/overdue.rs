//! Whether a rule is overdue, and when its next deadline is.

use std::time::Duration;

use jiff::Timestamp;

use crate::{
    journal::Successes,
    rule::{Deadline, Rule},
    setting::Span,
};

/// How a rule stands against its `expect` and `expect-every` at one moment. It follows from the
/// rule and its successes alone, so every agent and the status page come to the same result.
#[derive(Default)]
pub struct Timeliness {
    /// The rule is overdue if there are any.
    pub lapses: Vec<Lapse>,
    /// The next moment by which a further run must have succeeded.
    pub next_deadline: Option<Timestamp>,
}

/// One expectation that is not met.
pub struct Lapse {
    /// Which expectation it is: 0 for `expect-every`, and from 1 on the tables of `expect`.
    pub number: usize,
    /// The first deadline that was missed since the last success.
    pub since: Timestamp,
    /// The latest deadline that was missed. Each is told once.
    pub due: Timestamp,
    /// The globs of `files` that lack a success.
    pub missing: Vec<String>,
    pub message: String,
}

impl Timeliness {
    pub fn of(rule: &Rule, successes: &Successes) -> Self {
        let mut timeliness = Self::default();
        if let Some(every) = rule.expect_every {
            timeliness.add_interval(every, successes);
        }
        for (number, deadline) in (1..).zip(&rule.deadlines) {
            timeliness.add_deadline(number, deadline, successes);
        }
        timeliness
    }

    fn add_interval(&mut self, every: Duration, successes: &Successes) {
        let from = successes.last.unwrap_or(successes.first_seen);
        let Ok(due) = from.checked_add(every) else { return };
        if due >= successes.now {
            return self.add_next(Some(due));
        }
        let message = format!("it has had no successful run for more than {}", Span(every));
        self.lapses.push(Lapse { number: 0, since: due, due, missing: Vec::new(), message });
    }

    fn add_deadline(&mut self, number: usize, deadline: &Deadline, successes: &Successes) {
        let Successes { now, first_seen, .. } = *successes;
        let of_files = deadline
            .files
            .iter()
            .map(|file| (Some(&file.text), successes.of_globs.get(&file.text).copied().flatten()));
        let of_rule = deadline.files.is_empty().then_some((None, successes.last));
        let (mut missed, mut missing) = (Vec::new(), Vec::new());
        for (glob, last) in of_files.chain(of_rule) {
            self.add_next(deadline.first_unmet(now, last));
            if let Some(first) = deadline.first_unmet(first_seen, last).filter(|due| *due <= now) {
                missed.push(first);
                missing.extend(glob.cloned());
            }
        }
        let Some(since) = missed.into_iter().min() else { return };
        let due = deadline.latest(now).unwrap_or(since);
        let what = match missing.is_empty() {
            true => String::new(),
            false => format!(" of `{}`", missing.join("`, `")),
        };
        let message = format!(
            "a successful run{what} was due by {}; check that the file was sent, and that its run did not fail",
            deadline.describe(due)
        );
        self.lapses.push(Lapse { number, since, due, missing, message });
    }

    fn add_next(&mut self, deadline: Option<Timestamp>) {
        self.next_deadline = self.next_deadline.into_iter().chain(deadline).min();
    }
}
