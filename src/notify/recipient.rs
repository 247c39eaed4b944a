//! The three kinds of recipient, and the sending of notices to one.

use std::{sync::Arc, time::Duration};

use lettre::message::Mailbox;
use sha2::{Digest, Sha256};
use url::Url;

use super::{mail::Mail, smtp::Smtp};
use crate::{
    fault::{Code, Fault, Result},
    fs::text::printable,
    http,
    journal::Notice,
    meter::Meter,
    process::{self, Invocation, Program},
    setting::Span,
};

const URL_TIMEOUT: Duration = Duration::from_secs(10);
const COMMAND_TIMEOUT: Span = Span::secs(60);

/// Someone who gets notices. Each has a queue of its own in the journal, so one that refuses or
/// hangs holds up no other. For that reason each address of an `email` list is a recipient.
#[derive(Clone)]
pub enum Recipient {
    Url(Url),
    Command(Program),
    Email { address: Mailbox, server: Arc<Smtp>, digest: Duration },
}

impl Recipient {
    /// Names the recipient in the journal without giving it away.
    pub fn key(&self) -> String {
        let identity = match self {
            Self::Url(url) => url.to_string(),
            Self::Command(program) => program.words.join("\0"),
            Self::Email { address, .. } => format!("mailto:{}", address.email).to_lowercase(),
        };
        hex::encode(&Sha256::digest(identity)[..8])
    }

    /// A name for people. It leaves out whatever may be secret.
    pub fn name(&self) -> String {
        match self {
            Self::Url(url) => http::server(url),
            Self::Command(program) => program.words[0].clone(),
            Self::Email { address, .. } => address.email.to_string(),
        }
    }

    /// For a recipient that takes several notices in one message, the pause after each message.
    pub fn digest(&self) -> Option<Duration> {
        match self {
            Self::Email { digest, .. } => Some(*digest),
            Self::Url(_) | Self::Command(_) => None,
        }
    }

    /// Sends the notices, and gives the recipient's last answer.
    pub fn send(&self, notices: &[&Notice], meter: &Meter) -> Result<String> {
        let mut each = notices.iter();
        match self {
            Self::Url(url) => each.try_fold(String::new(), |_, notice| post(url, notice)),
            Self::Command(program) => {
                each.try_fold(String::new(), |_, notice| execute(program, notice, meter))
            }
            Self::Email { address, server, .. } => server.send(address, Mail::of(notices)),
        }
    }
}

fn post(url: &Url, notice: &Notice) -> Result<String> {
    let server = http::server(url);
    let failed = |cause| Fault::new(Code::Unavailable, cause, "check that server, and `url`");
    let answer = http::post(url, URL_TIMEOUT).content_type("application/json").send(&notice.body);
    match answer.map(|answer| answer.status()) {
        Ok(status) if status.is_success() => Ok(status.to_string()),
        Ok(status) => Err(failed(format!("{server} answered {status}"))),
        Err(error) => Err(failed(format!("cannot reach {server}: {}", http::describe(&error)))),
    }
}

fn execute(program: &Program, notice: &Notice, meter: &Meter) -> Result<String> {
    let mut command = program.command();
    command.envs(&notice.variables);
    let line = format!("{}\n", notice.body);
    let (input, check) = (&mut line.as_bytes(), &|| meter.check());
    let exit =
        process::run(command, Invocation { input, output: None, timeout: COMMAND_TIMEOUT, check })?;
    if !exit.status.success() {
        return Err(Fault::new(Code::Unavailable, exit.describe(), "check `command`"));
    }
    if !exit.said.is_empty() {
        tracing::info!("`{}` said: {}", exit.program, printable(&exit.said));
    }
    Ok(exit.describe())
}
