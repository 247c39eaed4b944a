//! The `[smtp]` table.

use std::net::IpAddr;

use lettre::{message::Mailbox, transport::smtp::authentication::Credentials};
use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use crate::{
    notify::{Encryption, Smtp},
    setting::{AtKey, Mistake, Secrets, Table, expand_env},
};

/// The server that takes the mail of `[[notify]]` tables with `email`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct SmtpSettings {
    /// `smtps://USER@HOST`, or `smtp://USER@HOST:587` for STARTTLS.
    url: String,
    /// The password of the user in `url`. `${env:NAME}` and `${secret:NAME}` are filled in.
    password: Option<String>,
    /// The sender: `"drop@example.com"` or `"dropwright <drop@example.com>"`.
    from: String,
    /// `false` sends without encryption. By default only a server on loopback may lack it.
    tls: Option<bool>,
}

impl SmtpSettings {
    /// `top` is the table that holds `[smtp]`.
    pub fn compile(&self, top: &Table<'_>, secrets: &Secrets) -> Result<Smtp, Mistake> {
        let own = top.clone().take_tables("smtp")?;
        self.smtp(secrets).map_err(|mistake| own.first().unwrap_or(top).locate(mistake))
    }

    fn smtp(&self, secrets: &Secrets) -> Result<Smtp, Mistake> {
        let url = secrets.expand(&self.url).and_then(|text| url(&text)).at("url")?;
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_lowercase();
        let is_loopback =
            host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        let (encryption, usual_port) = match (url.scheme(), self.tls) {
            ("smtps", Some(false)) => {
                let mistake = Mistake::new("`smtps://` always encrypts");
                return Err(mistake.hint("write `smtp://`, or remove `tls`").key("tls"));
            }
            ("smtps", _) => (Encryption::FromTheStart, 465),
            (_, Some(false)) => (Encryption::None, 25),
            (_, None) if is_loopback => (Encryption::IfOffered, 25),
            _ => (Encryption::StartTls, 587),
        };
        Ok(Smtp {
            host,
            port: url.port().unwrap_or(usual_port),
            encryption,
            login: self.login(&url, secrets)?,
            from: mailbox(&self.from).at("from")?,
        })
    }

    fn login(&self, url: &Url, secrets: &Secrets) -> Result<Option<Credentials>, Mistake> {
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let password = self.password.as_deref().map(|typed| secrets.expand(typed));
        let password = password.transpose().at("password")?.or(url.password().map(decoded));
        match (url.username(), password) {
            ("", None) => Ok(None),
            ("", Some(_)) => Err(Mistake::new("there is a password, but `url` names no user")
                .hint("write it like \"smtps://USER@HOST\"")
                .key("url")),
            (_, None) => Err(Mistake::new("`url` names a user, but there is no password")
                .hint("set `password`, for example to \"${secret:smtp}\"")
                .key("url")),
            (user, Some(password)) => Ok(Some(Credentials::new(decoded(user), password))),
        }
    }
}

/// The mistake does not quote the URL, which may hold a password.
fn url(text: &str) -> Result<Url, Mistake> {
    let is_server = |url: &Url| {
        matches!(url.scheme(), "smtp" | "smtps")
            && url.has_host()
            && matches!((url.path(), url.query(), url.fragment()), ("" | "/", None, None))
    };
    Url::parse(text).ok().filter(is_server).ok_or_else(|| {
        Mistake::new("this is not the URL of a mail server")
            .hint("write \"smtps://USER@HOST\", or \"smtp://USER@HOST:587\" for STARTTLS")
    })
}

pub fn mailbox(typed: &str) -> Result<Mailbox, Mistake> {
    let text = expand_env(typed)?;
    text.trim().parse().map_err(|_| {
        Mistake::new(format!("\"{text}\" is not one e-mail address"))
            .hint("write it like \"ops@example.com\" or \"Operations <ops@example.com>\"")
    })
}
