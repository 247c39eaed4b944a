//! The words of a mail. It is written from the JSON of notices, so any notice can become one.

use std::{collections::BTreeMap, fmt::Write};

use serde::Deserialize;

use crate::{
    fs::{self, text::printable},
    journal::Notice,
    setting::Size,
};

/// A run may have 100,000 inputs.
const LISTED_PATHS: usize = 10;

pub struct Mail {
    pub subject: String,
    /// Plain text, so nothing in it is markup.
    pub body: String,
}

/// The fields of a notice's JSON that a mail shows.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Item {
    rule: String,
    status: String,
    error: Option<String>,
    run_id: Option<String>,
    started: Option<String>,
    since: Option<String>,
    inputs: Vec<String>,
    targets: Vec<String>,
    /// The globs of `expect` that lack a success.
    missing: Vec<String>,
    stuck: bool,
    files: u64,
    bytes: u64,
    rejected_rows: u64,
}

impl Mail {
    /// One mail for all these notices.
    pub fn of(notices: &[&Notice]) -> Self {
        let read = |notice: &&Notice| serde_json::from_str(&notice.body).unwrap_or_default();
        let items: Vec<Item> = notices.iter().map(read).collect();
        let subject = match &items[..] {
            [only] => only.headline(),
            all => summary(all),
        };
        let paragraphs: Vec<String> = items.iter().map(Item::paragraph).collect();
        let signature = format!("-- \ndropwright on {}\n", fs::hostname());
        Self {
            // A mail program would decode a file name that looks like `=?utf-8?q?…?=` (RFC 2047).
            subject: format!("dropwright: {}", printable(&subject).replace("=?", "= ?")),
            body: format!("{}\n{signature}", paragraphs.join("\n")),
        }
    }
}

/// "a.zip failed (rule orders), and 2 more: 1 failed, 1 overdue"
fn summary(items: &[Item]) -> String {
    let Some((first, rest)) = items.split_first() else { return String::new() };
    let mut counts = BTreeMap::<&str, usize>::new();
    rest.iter().for_each(|item| *counts.entry(&item.status).or_default() += 1);
    let counts: Vec<_> = counts.iter().map(|(status, count)| format!("{count} {status}")).collect();
    format!("{}, and {} more: {}", first.headline(), rest.len(), counts.join(", "))
}

impl Item {
    /// What happened to which file.
    fn headline(&self) -> String {
        let Self { rule, status, .. } = self;
        let names = self.inputs.iter().map(|path| path.rsplit('/').next().unwrap_or_default());
        let Some(file) = first_of(names) else {
            let missing = first_of(self.missing.iter().map(String::as_str));
            let missing = missing.map(|globs| format!(": {globs}")).unwrap_or_default();
            return match status.as_str() {
                "test" => "a test message".to_owned(),
                _ => format!("rule {rule} is {status}{missing}"),
            };
        };
        let what = match status.as_str() {
            "unmatched" => return format!("no rule takes {file}"),
            "retrying" if self.stuck => "is stuck".to_owned(),
            _ if self.rejected_rows > 0 => format!("{status}, with rejected rows"),
            "succeeded" | "failed" => status.clone(),
            "duplicate" => "is a duplicate".to_owned(),
            state => format!("is {state}"),
        };
        format!("{file} {what} (rule {rule})")
    }

    fn paragraph(&self) -> String {
        let mut text = format!("{}\n\n", printable(&self.headline()));
        let mut line = |label: &str, value: &str| {
            // No name can begin a line of its own, since its line ends are spelled out.
            let _ = writeln!(text, "  {:11}{}", format!("{label}:"), printable(value));
        };
        if let Some(error) = &self.error {
            // Every message is its cause, a semicolon, and its remedy.
            let (cause, remedy) = error.rsplit_once("; ").unzip();
            line("Cause", cause.unwrap_or(error));
            remedy.into_iter().for_each(|remedy| line("Remedy", remedy));
        }
        self.since.iter().for_each(|time| line("Since", time));
        for (label, paths) in [("Input", &self.inputs), ("Target", &self.targets)] {
            paths.iter().take(LISTED_PATHS).for_each(|path| line(label, path));
            if paths.len() > LISTED_PATHS {
                line(label, &format!("and {} more", paths.len() - LISTED_PATHS));
            }
        }
        if self.files > 0 {
            let plural = if self.files == 1 { "" } else { "s" };
            line("Published", &format!("{} file{plural}, {}", self.files, Size(self.bytes)));
        }
        if self.rejected_rows > 0 {
            line("Rejected", &format!("{} of its rows", self.rejected_rows));
        }
        self.started.iter().for_each(|time| line("Started", time));
        if let Some(run) = &self.run_id {
            line("Details", &format!("dropwright show {run}"));
            if matches!(self.status.as_str(), "failed" | "partial") {
                line("Try again", &format!("dropwright retry {run}"));
            }
        }
        text
    }
}

/// "a.zip", or "a.zip and 2 more".
fn first_of<'a>(mut names: impl ExactSizeIterator<Item = &'a str>) -> Option<String> {
    let first = names.next()?;
    Some(match names.len() {
        0 => first.to_owned(),
        more => format!("{first} and {more} more"),
    })
}
