//! Looks for trouble that no run's end would report: missed deadlines, runs that keep retrying, and
//! rules whose folders stay away.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;

use super::{
    channel::{Channel, Channels, notices},
    event::Event,
    overdue::Timeliness,
};
use crate::{
    fault::Result,
    fs::text::printable,
    journal::{Alert, Alerts, Journal, Notice, RuleId, Status, Stuck, Successes},
    rule::Rule,
};

/// A rule, and what keeps it from working. `None` while that is not known yet, as after a start.
pub type RuleHealth = (Arc<Rule>, Option<Vec<String>>);

/// Queues a notice for each such trouble, once. A watching agent calls [`Self::check`] again and
/// again, and `--once` calls it at its end. What has been told is in the journal.
#[derive(Default)]
pub struct Monitor {
    /// For each rule and expectation, the missed deadline that this process has logged.
    logged: HashMap<(RuleId, usize), Timestamp>,
}

/// What the parts of one check share.
struct Check<'a> {
    journal: &'a Journal,
    channels: &'a [Channel],
    alerts: Alerts,
}

impl Monitor {
    /// Gives whether any rule is overdue.
    pub fn check(
        &mut self,
        journal: &Journal,
        channels: &Channels,
        rules: &[RuleHealth],
    ) -> Result<bool> {
        let channels = channels.get();
        if channels.is_empty() && !rules.iter().any(|(rule, _)| rule.expects_runs()) {
            return Ok(false);
        }
        let check = Check { journal, channels: &channels, alerts: journal.alerts()? };
        let mut is_overdue = false;
        for (rule, problems) in rules {
            if rule.expects_runs() {
                is_overdue |= self.check_deadlines(&check, rule)?;
            }
            if let Some(problems) = problems {
                check.availability(rule, problems)?;
            }
        }
        check.stuck_runs()?;
        Ok(is_overdue)
    }

    fn check_deadlines(&mut self, check: &Check<'_>, rule: &Rule) -> Result<bool> {
        let subject = |number: usize| format!("overdue {number}");
        let Timeliness { lapses, .. } = Timeliness::of(rule, &successes(check.journal, rule)?);
        for lapse in &lapses {
            let event = Event::overdue(&rule.name, lapse);
            if self.logged.insert((rule.id, lapse.number), lapse.due) != Some(lapse.due) {
                tracing::warn!(rule = rule.name, "overdue: {}", printable(&lapse.message));
            }
            let (subject, alert) = (subject(lapse.number), Alert { since: lapse.due, told: None });
            if check.alert(rule, &subject) < Some(alert) {
                let notices = notices(check.channels.iter(), &event);
                check.journal.raise(rule.id, &subject, alert, &notices)?;
            }
        }
        // A lapse of `expect-every` also ends when the key is raised, and may then begin anew.
        if lapses.iter().all(|lapse| lapse.number != 0) {
            check.clear(rule, &subject(0))?;
        }
        Ok(!lapses.is_empty())
    }
}

impl Check<'_> {
    fn availability(&self, rule: &Rule, problems: &[String]) -> Result<()> {
        // A folder may be away for one agent of a shared journal and not for the others.
        let subject = format!("unavailable {}", self.journal.agent().unwrap_or_default());
        if problems.is_empty() {
            return self.clear(rule, &subject);
        }
        let stored = self.alert(rule, &subject);
        let Alert { since, told } = stored.unwrap_or(Alert { since: self.alerts.now, told: None });
        if stored.is_none() {
            self.journal.raise(rule.id, &subject, Alert { since, told }, &[])?;
        }
        let away = Duration::try_from(self.alerts.now.duration_since(since)).unwrap_or_default();
        for delay in self.delays().into_iter().filter(|delay| told < Some(*delay) && *delay <= away)
        {
            let notices =
                self.notices_after(delay, &Event::unavailable(&rule.name, problems, since, delay));
            self.journal.raise(rule.id, &subject, Alert { since, told: Some(delay) }, &notices)?;
        }
        Ok(())
    }

    fn stuck_runs(&self) -> Result<()> {
        for delay in self.delays() {
            for Stuck { run: id, since, facts } in self.journal.stuck_runs(delay)? {
                // If its next attempt has just begun, a later check finds it again.
                let run = self.journal.run(&id.to_string())?;
                let Some(run) = run.filter(|run| run.status == Status::Retrying) else { continue };
                let event = Event::stuck(&run, &facts, since, delay);
                self.journal.tell_stuck(id, delay, &self.notices_after(delay, &event))?;
            }
        }
        Ok(())
    }

    /// The values of `stuck-after`, the shortest first.
    fn delays(&self) -> BTreeSet<Duration> {
        self.channels.iter().map(|channel| channel.stuck_after).collect()
    }

    /// The notices for the channels whose `stuck-after` is `delay`.
    fn notices_after(&self, delay: Duration, event: &Event) -> Vec<Notice> {
        notices(self.channels.iter().filter(|channel| channel.stuck_after == delay), event)
    }

    fn alert(&self, rule: &Rule, subject: &str) -> Option<Alert> {
        self.alerts.raised.get(&(rule.id, subject.to_owned())).copied()
    }

    fn clear(&self, rule: &Rule, subject: &str) -> Result<()> {
        self.alert(rule, subject).map_or(Ok(()), |_| self.journal.clear_alert(rule.id, subject))
    }
}

/// A glob that is new in `expect` is first looked up in the history, since today's file may have
/// come before the glob was added.
fn successes(journal: &Journal, rule: &Rule) -> Result<Successes> {
    let mut successes = journal.successes(rule.id)?;
    let new: Vec<_> =
        rule.expected_files().filter(|file| !successes.of_globs.contains_key(&file.text)).collect();
    if new.is_empty() {
        return Ok(successes);
    }
    let inputs = journal.successful_inputs(rule.id)?.into_iter();
    let inputs: Vec<_> =
        inputs.filter_map(|(path, time)| Some((rule.intake.takes(&path).ok()?.1, time))).collect();
    for file in new {
        let matching = inputs.iter().filter(|(path, _)| file.glob.is_match(path.as_str()));
        let last = matching.map(|(_, time)| *time).max();
        journal.add_expected_glob(rule.id, &file.text, last)?;
        successes.of_globs.insert(file.text.clone(), last);
    }
    Ok(successes)
}
