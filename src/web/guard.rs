//! Who may look, and who may change something.
//!
//! The token travels in a header and never in a cookie, so a browser adds it to no request by itself.

use std::net::IpAddr;

use hyper::{StatusCode, http::request::Parts, http::uri::Authority};
use sha2::{Digest, Sha256};

use super::{
    reply::{Answer, Refusal},
    token::Token,
};

/// Who may use a route.
#[derive(Clone, Copy)]
pub enum Access {
    Everyone,
    /// Every user of this machine, unless the configuration sets a token.
    LocalUsers,
    TokenHolders,
}

pub fn admit(request: &Parts, token: &Token, access: Access) -> Answer<()> {
    let forbidden = |message: &str| Err(Refusal(StatusCode::FORBIDDEN, message.into()));
    // Another site can point its own name at this machine, but `Host` then gives it away.
    if token.is_generated && !header(request, "host").is_some_and(is_loopback) {
        return forbidden(
            "`Host` must be localhost or a loopback address; for others, set `token` in `[http]`",
        );
    }
    let is_open = match access {
        Access::Everyone => true,
        Access::LocalUsers => token.is_generated,
        Access::TokenHolders => false,
    };
    if !is_open && !bears(request, &token.secret) {
        let place = match token.is_generated {
            true => "it is in the file `token` in `state-dir`",
            false => "it is set in `[http]`",
        };
        let message = format!(
            "the token is missing or wrong; {place}; send it as `Authorization: Bearer TOKEN`"
        );
        return Err(Refusal(StatusCode::UNAUTHORIZED, message));
    }
    if !request.method.is_safe() && is_cross_site(request) {
        return forbidden("another web site may not change anything; use the status page itself");
    }
    Ok(())
}

fn header<'r>(request: &'r Parts, name: &str) -> Option<&'r str> {
    request.headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

fn is_loopback(host: &str) -> bool {
    let Ok(authority) = host.parse::<Authority>() else { return false };
    let name = authority.host().trim_matches(['[', ']']);
    name.eq_ignore_ascii_case("localhost")
        || name.parse::<IpAddr>().is_ok_and(|address| address.to_canonical().is_loopback())
}

/// Digests are compared, so the time that it takes tells nothing about the token.
fn bears(request: &Parts, token: &str) -> bool {
    let sent = header(request, "authorization").and_then(|value| value.split_once(' '));
    sent.is_some_and(|(scheme, sent)| {
        scheme.eq_ignore_ascii_case("bearer")
            && Sha256::digest(sent.trim()) == Sha256::digest(token)
    })
}

/// Matters behind a proxy that adds the token for its users. Browsers send `Sec-Fetch-Site` only
/// to loopback and over HTTPS.
fn is_cross_site(request: &Parts) -> bool {
    match (header(request, "sec-fetch-site"), header(request, "origin")) {
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => {
            origin.split_once("://").map(|url| url.1) != header(request, "host")
        }
        (None, None) => false,
    }
}
