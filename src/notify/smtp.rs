//! Hands one mail to the server of `[smtp]`.

use std::time::Duration;

use lettre::{
    Message, SmtpTransport, Transport,
    message::{
        Mailbox,
        header::{ContentType, HeaderName, HeaderValue},
    },
    transport::smtp::{
        self,
        authentication::Credentials,
        client::{Tls, TlsParameters},
        extension::ClientId,
    },
};

use super::mail::Mail;
use crate::{
    fault::{Code, Fault, Result},
    fs,
};

/// How long the server may be silent.
const TIMEOUT: Duration = Duration::from_secs(30);

/// The mail server and the sender. Each mail gets a connection of its own.
pub struct Smtp {
    pub host: String,
    pub port: u16,
    pub encryption: Encryption,
    pub login: Option<Credentials>,
    pub from: Mailbox,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Encryption {
    FromTheStart,
    StartTls,
    /// STARTTLS if the server offers it. This is only for a server on loopback.
    IfOffered,
    None,
}

impl Smtp {
    /// Gives the server's answer.
    pub fn send(&self, to: &Mailbox, mail: Mail) -> Result<String> {
        let message = self.message(to, mail).map_err(|error| {
            let cause = format!("cannot write a mail to {to}: {error}");
            Fault::new(Code::Unavailable, cause, "check `email`, and `from` in `[smtp]`")
        })?;
        let answer = self.transport().and_then(|transport| transport.send(&message));
        let answer = answer.map_err(|error| {
            let Self { host, port, .. } = self;
            let cause = format!("{host}:{port} did not take the mail to {}: {error}", to.email);
            Fault::new(Code::Unavailable, cause, remedy(&error))
        })?;
        Ok(format!("{} {}", answer.code(), answer.first_line().unwrap_or_default()))
    }

    fn message(&self, to: &Mailbox, mail: Mail) -> Result<Message, lettre::error::Error> {
        // Out-of-office replies skip a mail with this header (RFC 3834).
        let automatic = HeaderName::new_from_ascii_str("Auto-Submitted");
        Message::builder()
            .from(self.from.clone())
            .to(to.clone())
            .subject(mail.subject)
            .message_id(Some(format!("<{}@{}>", uuid::Uuid::new_v4(), self.from.email.domain())))
            .raw_header(HeaderValue::new(automatic, "auto-generated".into()))
            .header(ContentType::TEXT_PLAIN)
            .body(mail.body)
    }

    fn transport(&self) -> Result<SmtpTransport, smtp::Error> {
        // A machine's own mail server seldom has a certificate for `localhost`. It could also be
        // used without TLS, so the certificate matters only if the server is to get a password.
        let takes_any = self.encryption == Encryption::IfOffered && self.login.is_none();
        let tls =
            TlsParameters::builder(self.host.clone()).dangerous_accept_invalid_certs(takes_any);
        let tls = match self.encryption {
            Encryption::FromTheStart => Tls::Wrapper(tls.build()?),
            Encryption::StartTls => Tls::Required(tls.build()?),
            Encryption::IfOffered => Tls::Opportunistic(tls.build()?),
            Encryption::None => Tls::None,
        };
        let transport = SmtpTransport::builder_dangerous(&self.host)
            .port(self.port)
            .tls(tls)
            .timeout(Some(TIMEOUT))
            .hello_name(ClientId::Domain(fs::hostname()));
        Ok(self
            .login
            .iter()
            .cloned()
            .fold(transport, |with, login| with.credentials(login))
            .build())
    }
}

fn remedy(error: &smtp::Error) -> &'static str {
    match error.status().map(u16::from) {
        Some(530 | 534 | 535) => "check the user in `url`, and `password`, in `[smtp]`",
        Some(400..500) => "the server asks to try again later",
        Some(_) => "check `email`, and that the server lets `from` in `[smtp]` send there",
        None if error.to_string().contains("certificate") => {
            "use the host name that the certificate has, and add its issuer to the system's \
             certificates or name it in `SSL_CERT_FILE`"
        }
        None => {
            "check `url` in `[smtp]`: port 465 takes `smtps://`, ports 587 and 25 take `smtp://`, \
             and a server without STARTTLS needs `tls = false`"
        }
    }
}
