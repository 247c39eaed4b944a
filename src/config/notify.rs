//! Compiles a `[[notify]]` table.

use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    journal::Status,
    notify::{Channel, OVERDUE, Recipient},
    pattern::expand_env,
    process,
    rule::Rule,
    setting::{AtKey, List, Mistake, Table},
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct NotifySettings {
    /// Statuses, and `overdue`. The default is `["failed", "partial", "overdue"]`.
    on: Option<List>,
    /// Names of rules. The default is all.
    #[serde(default)]
    rules: List,
    /// Gets the run's JSON by POST. `${env:NAME}` is filled in.
    url: Option<String>,
    /// Instead of `url`: a program and its arguments, never a shell. It gets the JSON on standard input.
    command: Option<List>,
}

pub fn compile(table: &Table<'_>, rules: &[Rule], base: &Path) -> Result<Channel, Mistake> {
    let NotifySettings { on, rules: List(names), url, command } = table.read(&[])?;
    let usual = [Status::Failed.name(), Status::Partial.name(), OVERDUE];
    let events = on.map_or_else(|| usual.map(str::to_owned).into(), |on| on.0);
    let ended = Status::ALL.into_iter().filter(|status| *status != Status::Running);
    check("status", &events, ended.map(Status::name).chain([OVERDUE]).collect()).at("on")?;
    check("rule", &names, rules.iter().map(|rule| rule.name.as_str()).collect()).at("rules")?;
    let recipient = match (url, command) {
        (Some(url), None) => {
            let parsed = url::Url::parse(&expand_env(&url).at("url")?).ok();
            let url = parsed.filter(|url| matches!(url.scheme(), "http" | "https"));
            Recipient::Url(
                url.ok_or_else(|| Mistake::new("this is not an HTTP or HTTPS URL").key("url"))?,
            )
        }
        (None, Some(List(words))) if !words.is_empty() => {
            process::check_program(&words[0], base).at("command")?;
            Recipient::Command(words, base.to_owned())
        }
        _ => return Err(Mistake::new("a `[[notify]]` table needs either a `url` or a `command`")),
    };
    Ok(Channel { events, rules: names, recipient })
}

fn check(kind: &str, words: &[String], valid: Vec<&str>) -> Result<(), Mistake> {
    match words.iter().find(|word| !valid.contains(&word.as_str())) {
        Some(word) => Err(Mistake::unknown(kind, word, valid)),
        None => Ok(()),
    }
}
