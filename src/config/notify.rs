//! Compiles a `[[notify]]` table.

use std::{collections::BTreeMap, path::Path};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    journal::Status,
    notify::{Channel, OVERDUE, Recipient},
    process::{Environment, Program},
    rule::Rule,
    setting::{AtKey, List, Mistake, Secrets, Table},
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct NotifySettings {
    /// Statuses, and `overdue`. The default is `["failed", "partial", "overdue"]`.
    on: Option<List>,
    /// Names of rules. The default is all.
    #[serde(default)]
    rules: List,
    /// Gets the run's JSON by POST. `${env:NAME}` and `${secret:NAME}` are filled in.
    url: Option<String>,
    /// Instead of `url`: a program and its arguments, never a shell. It gets the JSON on standard input.
    command: Option<List>,
    /// Further environment variables for `command`. This is the only way for a secret to reach it.
    #[serde(default)]
    env: BTreeMap<String, String>,
}

pub fn compile(
    table: &Table<'_>,
    rules: &[Rule],
    base: &Path,
    secrets: &Secrets,
) -> Result<Channel, Mistake> {
    let NotifySettings { on, rules: List(names), url, command, env } = table.read(&[])?;
    let usual = [Status::Failed.name(), Status::Partial.name(), OVERDUE];
    let events = on.map_or_else(|| usual.map(str::to_owned).into(), |on| on.0);
    let ended = Status::ALL.into_iter().filter(|status| *status != Status::Running);
    check("status", &events, ended.map(Status::name).chain([OVERDUE]).collect()).at("on")?;
    check("rule", &names, rules.iter().map(|rule| rule.name.as_str()).collect()).at("rules")?;
    if command.is_none() && !env.is_empty() {
        return Err(Mistake::new("`env` is for a `command`").hint("remove it").key("env"));
    }
    let recipient = match (url, command) {
        (Some(url), None) => {
            let parsed = url::Url::parse(&secrets.expand(&url).at("url")?).ok();
            let url = parsed.filter(|url| matches!(url.scheme(), "http" | "https"));
            Recipient::Url(
                url.ok_or_else(|| Mistake::new("this is not an HTTP or HTTPS URL").key("url"))?,
            )
        }
        (None, Some(List(words))) if !words.is_empty() => {
            Recipient::Command(Program::new(words, Environment::compile(env, secrets)?, base)?)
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
