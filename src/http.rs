//! The HTTP client, for downloads and webhooks.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::percent_decode_str;
use ureq::{
    Agent, Proxy, RequestBuilder,
    tls::{RootCerts, TlsConfig},
    typestate::{WithBody, WithoutBody},
};
use url::{Host, Url};

/// A request that follows no redirect and takes any status for an answer. `timeout` covers all of
/// it, from resolving the name to the end of the body.
pub fn get(url: &Url, timeout: Duration) -> RequestBuilder<WithoutBody> {
    request(url, timeout, |agent, url| agent.get(url))
}

/// As [`get`].
pub fn post(url: &Url, timeout: Duration) -> RequestBuilder<WithBody> {
    request(url, timeout, |agent, url| agent.post(url))
}

fn request<B>(
    url: &Url,
    timeout: Duration,
    method: fn(&Agent, &str) -> RequestBuilder<B>,
) -> RequestBuilder<B> {
    let request = method(agent(url), without_credentials(url).as_str());
    let request = request.config().timeout_global(Some(timeout)).build();
    match basic_authorization(url) {
        Some(credentials) => request.header("Authorization", credentials),
        None => request,
    }
}

/// Host and port: all of a URL that a message may show, since any other part can be a secret.
pub fn server(url: &Url) -> String {
    let host = url.host_str().unwrap_or_default();
    url.port().map_or_else(|| host.to_owned(), |port| format!("{host}:{port}"))
}

/// What went wrong, without the URL that some errors quote.
pub fn describe(error: &ureq::Error) -> String {
    match error {
        ureq::Error::Timeout(_) => "it took too long".to_owned(),
        ureq::Error::Io(error) => error.to_string(),
        ureq::Error::BadUri(_) | ureq::Error::Http(_) => "the URL is not valid".to_owned(),
        ureq::Error::Protocol(_) => "the answer is not valid HTTP".to_owned(),
        other => other.to_string(),
    }
}

/// A proxy from the environment cannot reach this machine's own servers.
fn agent(url: &Url) -> &'static Agent {
    static DIRECT: LazyLock<Agent> = LazyLock::new(|| new_agent(None));
    static USUAL: LazyLock<Agent> = LazyLock::new(|| new_agent(Proxy::try_from_env()));
    match url.host() {
        Some(Host::Domain("localhost")) => &DIRECT,
        Some(Host::Ipv4(address)) if address.is_loopback() => &DIRECT,
        Some(Host::Ipv6(address)) if address.is_loopback() => &DIRECT,
        _ => &USUAL,
    }
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds with cc alone")]
fn new_agent(proxy: Option<Proxy>) -> Agent {
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let config = Agent::config_builder()
        .tls_config(tls.build())
        .proxy(proxy)
        .max_redirects(0)
        .http_status_as_error(false)
        .user_agent(concat!("dropwright/", env!("CARGO_PKG_VERSION")));
    config.build().new_agent()
}

fn without_credentials(url: &Url) -> Url {
    let mut url = url.clone();
    // These fail only for a URL that cannot have credentials.
    let _ = (url.set_username(""), url.set_password(None));
    url.set_fragment(None);
    url
}

/// `ureq` would send the credentials still percent-encoded.
fn basic_authorization(url: &Url) -> Option<String> {
    let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    let bytes: Vec<u8> = percent_decode_str(&pair).collect();
    (pair != ":").then(|| format!("Basic {}", BASE64_STANDARD.encode(bytes)))
}
