//! What recipients are told: one function for each thing that can happen.

use std::{path::Path, time::Duration};

use jiff::{Timestamp, tz::TimeZone};
use serde_json::{Value, json};

use super::overdue::Lapse;
use crate::{
    fs::text::printable,
    journal::{Facts, Notice, Run, Status, Variables},
    report,
    setting::{Size, Span},
};

pub const OVERDUE: &str = "overdue";
/// A run that has rejected rows is this event, beside its status.
pub const REJECTS: &str = "rejects";
pub const UNMATCHED: &str = "unmatched";

/// Something that has happened. It becomes one [`Notice`] for each recipient that wants it.
pub struct Event {
    pub rule: String,
    /// The word of `on` that asks for it.
    pub name: &'static str,
    json: Value,
    /// One line for people.
    sentence: String,
    variables: Variables,
}

impl Event {
    /// `name` is the word of `on` by which the recipient asked for this run.
    pub fn run(name: &'static str, run: &Run, facts: &Facts) -> Self {
        let verb = match run.status {
            Status::Succeeded | Status::Failed => run.status.to_string(),
            state => format!("is {state}"),
        };
        Self::about_run(name, run, facts, &verb)
    }

    /// A run that has been `retrying` for `stuck-after`.
    pub fn stuck(run: &Run, facts: &Facts, since: Timestamp, length: Duration) -> Self {
        let verb = format!("has been retrying for {}", Span(length));
        let mut event = Self::about_run(Status::Failed.name(), run, facts, &verb);
        event.json["stuck"] = true.into();
        event.json["since"] = local(since).into();
        event
    }

    /// A rule that has had these problems for `stuck-after`.
    pub fn unavailable(
        rule: &str,
        problems: &[String],
        since: Timestamp,
        length: Duration,
    ) -> Self {
        let error = problems.join(". Also, ");
        Self::about_rule(
            Status::Failed.name(),
            rule,
            format!("rule {rule} has been unavailable for {}: {error}", Span(length)),
            json!({ "rule": rule, "status": "unavailable", "error": error, "since": local(since) }),
        )
    }

    pub fn overdue(rule: &str, lapse: &Lapse) -> Self {
        let error = format!("overdue: {}", lapse.message);
        let json = json!({
            "rule": rule,
            "status": OVERDUE,
            "error": error,
            "since": local(lapse.since),
            "missing": lapse.missing,
        });
        Self::about_rule(OVERDUE, rule, format!("rule {rule} is {error}"), json)
    }

    /// A file that no rule takes. `rule` is the one in whose input folder it lies.
    pub fn unmatched(rule: &str, file: &Path) -> Self {
        let file = file.to_string_lossy();
        let error = "no rule takes it; rename it, or cover it with a rule's `input` or `exclude`";
        let json = json!({ "rule": rule, "status": UNMATCHED, "inputs": [file], "error": error });
        Self::about_rule(UNMATCHED, rule, format!("{file}: {error}"), json)
    }

    /// What `notify test` sends.
    pub fn test() -> Self {
        let json = json!({ "rule": "", "status": "test", "error": null });
        Self::about_rule("test", "", "this is a test message".into(), json)
    }

    fn about_run(name: &'static str, run: &Run, facts: &Facts, verb: &str) -> Self {
        let detail = run.error.clone().unwrap_or_else(|| {
            if run.rejected_rows > 0 {
                return report::rejected(run);
            }
            let plural = if run.files == 1 { "" } else { "s" };
            format!("{} file{plural}, {}", run.files, Size(run.bytes))
        });
        let (label, rule, input) = (&run.label, &run.rule, report::inputs(run));
        let mut json = report::run_json(run);
        json["targets"] = json!(facts.targets);
        let sentence = format!("run {label} of rule {rule} {verb}: {input}: {detail}");
        Self { rule: rule.clone(), name, json, sentence, variables: facts.variables.clone() }
    }

    fn about_rule(name: &'static str, rule: &str, sentence: String, json: Value) -> Self {
        let variables = [("DROPWRIGHT_RULE".to_owned(), rule.to_owned())].into();
        Self { rule: rule.to_owned(), name, json, sentence, variables }
    }

    pub fn sentence(&self) -> &str {
        &self.sentence
    }

    /// `recipient` is its key.
    pub fn notice(&self, recipient: String) -> Notice {
        // Slack and its likes read these three as markup, and `<!channel>` is a legal file name.
        let text = printable(&self.sentence);
        let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        let mut body = self.json.clone();
        body["text"] = format!("dropwright: {text}").into();
        body["mrkdwn"] = false.into();
        Notice {
            recipient,
            rule: self.rule.clone(),
            event: self.name.to_owned(),
            body: body.to_string(),
            variables: self.variables.clone(),
        }
    }
}

fn local(time: Timestamp) -> String {
    report::rfc3339(&time.to_zoned_datetime(TimeZone::system()))
}
