//! Compiles a `[[notify]]` table.

use std::{collections::BTreeMap, path::Path, sync::Arc};

use schemars::JsonSchema;
use serde::Deserialize;

use super::smtp::mailbox;
use crate::{
    journal::Status,
    notify::{Channel, OVERDUE, REJECTS, Recipient, Smtp, UNMATCHED},
    process::{Environment, Program},
    rule::Rule,
    setting::{AtKey, List, Mistake, Secrets, Span, Table},
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct NotifySettings {
    /// Statuses, `rejects`, `overdue` and `unmatched`. The default is `["failed", "partial", "rejects", "overdue"]`.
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
    /// Instead of `url`: addresses that get a mail through the server of `[smtp]`.
    email: Option<List>,
    /// What comes within this time of a mail goes into one next mail. The default is `"1m"`.
    digest: Option<Span>,
    /// A run that keeps `retrying` for this long, or a folder that stays away, counts as `failed` here. The default is `"15m"`.
    stuck_after: Option<Span>,
}

/// What the whole configuration gives each `[[notify]]` table.
pub struct Around<'a> {
    pub rules: &'a [Rule],
    pub smtp: Option<&'a Arc<Smtp>>,
    pub base: &'a Path,
    pub secrets: &'a Secrets,
}

pub fn compile(table: &Table<'_>, around: &Around<'_>) -> Result<Channel, Mistake> {
    let settings: NotifySettings = table.read(&[])?;
    let usual = [Status::Failed.name(), Status::Partial.name(), REJECTS, OVERDUE];
    let events = settings.on.clone().map_or_else(|| usual.map(str::to_owned).into(), |on| on.0);
    let ended = Status::ALL.into_iter().filter(|status| *status != Status::Running);
    check(
        "status",
        &events,
        ended.map(Status::name).chain([REJECTS, OVERDUE, UNMATCHED]).collect(),
    )
    .at("on")?;
    let rules = settings.rules.0.clone();
    check("rule", &rules, around.rules.iter().map(|rule| &*rule.name).collect()).at("rules")?;
    if settings.stuck_after.is_some() && events.iter().all(|event| event != Status::Failed.name()) {
        let mistake = Mistake::new("only a recipient of failures is told of what is stuck");
        return Err(mistake.hint("add \"failed\" to `on`, or remove the key").key("stuck-after"));
    }
    let stuck_after = settings.stuck_after.unwrap_or(Span::secs(15 * 60)).0;
    Ok(Channel { events, rules, recipients: recipients(settings, around)?, stuck_after })
}

fn recipients(settings: NotifySettings, around: &Around<'_>) -> Result<Vec<Recipient>, Mistake> {
    let NotifySettings { url, command, env, email, digest, .. } = settings;
    if command.is_none() && !env.is_empty() {
        return Err(Mistake::new("`env` is for a `command`").hint("remove it").key("env"));
    }
    if email.is_none() && digest.is_some() {
        return Err(Mistake::new("`digest` is for `email`").hint("remove it").key("digest"));
    }
    match (url, command, email) {
        (Some(url), None, None) => {
            let parsed = url::Url::parse(&around.secrets.expand(&url).at("url")?).ok();
            let url = parsed.filter(|url| matches!(url.scheme(), "http" | "https"));
            let url = url.ok_or_else(|| Mistake::new("this is not an HTTP or HTTPS URL"));
            Ok(vec![Recipient::Url(url.at("url")?)])
        }
        (None, Some(List(words)), None) if !words.is_empty() => {
            let environment = Environment::compile(env, around.secrets)?;
            Ok(vec![Recipient::Command(Program::new(words, environment, around.base)?)])
        }
        (None, None, Some(List(addresses))) if !addresses.is_empty() => {
            let server = around.smtp.ok_or_else(|| {
                Mistake::new("there is no mail server to send through")
                    .hint("add an `[smtp]` table with `url` and `from`")
                    .key("email")
            })?;
            let digest = digest.unwrap_or(Span::secs(60)).0;
            let recipient = |typed: &String| {
                Ok(Recipient::Email { address: mailbox(typed)?, server: server.clone(), digest })
            };
            addresses.iter().map(recipient).collect::<Result<_, _>>().at("email")
        }
        _ => Err(Mistake::new(
            "a `[[notify]]` table needs either a `url` or a `command` or an `email`",
        )),
    }
}

fn check(kind: &str, words: &[String], valid: Vec<&str>) -> Result<(), Mistake> {
    match words.iter().find(|word| !valid.contains(&word.as_str())) {
        Some(word) => Err(Mistake::unknown(kind, word, valid)),
        None => Ok(()),
    }
}
