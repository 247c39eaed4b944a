//! `[[notify]]`: which events go where, what is said, and the sending of one notice.

use std::{sync::Arc, time::Duration};

use parking_lot::RwLock;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use url::Url;

use crate::{
    fault::{Code, Fault, Result},
    fs::text::printable,
    http,
    journal::{Notice, Run},
    meter::Meter,
    process::{self, Invocation, Program},
    report,
    setting::{Size, Span},
};

pub const OVERDUE: &str = "overdue";
const URL_TIMEOUT: Duration = Duration::from_secs(10);
const COMMAND_TIMEOUT: Span = Span::secs(60);

#[derive(Clone, Debug)]
pub struct Channel {
    /// Names of statuses, and [`OVERDUE`].
    pub events: Vec<String>,
    /// Empty for all.
    pub rules: Vec<String>,
    pub recipient: Recipient,
}

#[derive(Clone, Debug)]
pub enum Recipient {
    Url(Url),
    Command(Program),
}

impl Channel {
    /// Names the recipient in the journal without giving it away.
    pub fn key(&self) -> String {
        let recipient = match &self.recipient {
            Recipient::Url(url) => url.to_string(),
            Recipient::Command(program) => program.words.join("\0"),
        };
        hex::encode(&Sha256::digest(recipient)[..8])
    }

    pub fn wants(&self, rule: &str, event: &str) -> bool {
        self.events.iter().any(|wanted| wanted == event)
            && (self.rules.is_empty() || self.rules.iter().any(|wanted| wanted == rule))
    }

    pub fn send(&self, body: &str, meter: &Meter) -> Result<()> {
        let failed = |cause: String| Fault::new(Code::Unavailable, cause, "it is sent again later");
        match &self.recipient {
            Recipient::Url(url) => {
                let server = http::server(url);
                let answer =
                    http::post(url, URL_TIMEOUT).content_type("application/json").send(body);
                match answer.map(|answer| answer.status()) {
                    Ok(status) if status.is_success() => Ok(()),
                    Ok(status) => Err(failed(format!("{server} answered {status}"))),
                    Err(error) => {
                        Err(failed(format!("cannot reach {server}: {}", http::describe(&error))))
                    }
                }
            }
            Recipient::Command(program) => {
                let line = format!("{body}\n");
                let (input, check) = (&mut line.as_bytes(), &|| meter.check());
                let exit = process::run(
                    program.command(),
                    Invocation { input, output: None, timeout: COMMAND_TIMEOUT, check },
                )?;
                if !exit.status.success() {
                    return Err(failed(exit.describe()));
                }
                if !exit.said.is_empty() {
                    tracing::info!("`{}` said: {}", exit.program, printable(&exit.said));
                }
                Ok(())
            }
        }
    }
}

/// The recipients of the present configuration. A reload replaces them.
#[derive(Default)]
pub struct Channels(RwLock<Arc<[Channel]>>);

impl Channels {
    pub fn set(&self, channels: Arc<[Channel]>) {
        *self.0.write() = channels;
    }

    pub fn get(&self) -> Arc<[Channel]> {
        Arc::clone(&self.0.read())
    }

    pub fn notices_of(&self, run: &Run) -> Vec<Notice> {
        self.notices(&run.rule, run.status.name(), || {
            let detail = run.error.clone().unwrap_or_else(|| {
                let plural = if run.files == 1 { "" } else { "s" };
                format!("{} file{plural}, {}", run.files, Size(run.bytes))
            });
            let (label, rule, input) = (&run.label, &run.rule, report::inputs(run));
            let sentence = format!("run {label} of rule {rule} {}: {input}: {detail}", verb(run));
            (report::run_json(run), sentence)
        })
    }

    pub fn overdue_notices(&self, rule: &str, every: Duration) -> Vec<Notice> {
        self.notices(rule, OVERDUE, || {
            let error = overdue_message(every);
            (
                json!({ "rule": rule, "status": OVERDUE, "error": error }),
                format!("rule {rule} is {error}"),
            )
        })
    }

    /// `describe` gives the JSON and a sentence, and is called only if someone listens.
    fn notices(
        &self,
        rule: &str,
        event: &str,
        describe: impl FnOnce() -> (Value, String),
    ) -> Vec<Notice> {
        let channels = self.get();
        let mut keys: Vec<String> =
            channels.iter().filter(|c| c.wants(rule, event)).map(Channel::key).collect();
        if keys.is_empty() {
            return Vec::new();
        }
        keys.sort();
        keys.dedup();
        let (mut body, sentence) = describe();
        // Slack and its likes read these three as markup, and `<!channel>` is a legal file name.
        let text =
            printable(&sentence).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        body["text"] = format!("dropwright: {text}").into();
        body["mrkdwn"] = false.into();
        let notice = |channel| Notice {
            channel,
            rule: rule.into(),
            event: event.into(),
            body: body.to_string(),
        };
        keys.into_iter().map(notice).collect()
    }
}

pub fn overdue_message(every: Duration) -> String {
    format!("overdue: it has had no successful run for more than {}", Span(every))
}

fn verb(run: &Run) -> String {
    match run.status.name() {
        past @ ("succeeded" | "failed") => past.to_owned(),
        state => format!("is {state}"),
    }
}
