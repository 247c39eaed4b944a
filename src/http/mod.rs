//! The HTTP client, for downloads, webhooks and S3.

mod connection;
mod proxy;

use std::{
    io,
    sync::{Arc, LazyLock},
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::percent_decode_str;
use ureq::{
    Agent, Body, RequestBuilder, SendBody,
    config::ConfigBuilder,
    http::Request,
    http::Response,
    middleware::MiddlewareNext,
    tls::{RootCerts, TlsConfig},
    typestate::{AgentScope, WithBody, WithoutBody},
};
use url::Url;

use self::connection::{Connections, Names};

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

/// The connections to one server, for transfers that may take long as long as data keeps moving.
pub struct Session(Agent);

impl Session {
    pub fn new(server: &Url, silence: Duration, connections: usize) -> Self {
        let own = match proxy::is_bypassed(server) {
            true => settings(),
            false => through_proxy(server.scheme()),
        };
        let own = own.timeout_resolve(Some(silence)).timeout_connect(Some(silence));
        Self(new_agent(own.max_idle_connections_per_host(connections), silence))
    }

    pub fn exchange(
        &self,
        method: &str,
        url: &Url,
        headers: &[(&str, &str)],
        body: SendBody<'_>,
    ) -> Result<Response<Body>, ureq::Error> {
        let request = Request::builder().method(method).uri(url.as_str());
        let request =
            headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        self.0.run(request.body(body)?)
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

fn agent(url: &Url) -> &'static Agent {
    static DIRECT: LazyLock<Agent> = LazyLock::new(|| new_agent(settings(), Duration::MAX));
    static HTTP: LazyLock<Agent> =
        LazyLock::new(|| new_agent(through_proxy("http"), Duration::MAX));
    static HTTPS: LazyLock<Agent> =
        LazyLock::new(|| new_agent(through_proxy("https"), Duration::MAX));
    match url.scheme() {
        _ if proxy::is_bypassed(url) => &DIRECT,
        "https" => &HTTPS,
        _ => &HTTP,
    }
}

fn new_agent(own: ConfigBuilder<AgentScope>, silence: Duration) -> Agent {
    Agent::with_parts(own.build(), Connections::new(settings().build(), silence), Names)
}

fn through_proxy(scheme: &str) -> ConfigBuilder<AgentScope> {
    match proxy::for_scheme(scheme) {
        // A connection that forwards plain HTTP serves one request, so none is kept.
        Ok(Some(proxy)) if scheme == "http" => {
            settings().proxy(Some(proxy)).max_idle_connections(0)
        }
        Ok(proxy) => settings().proxy(proxy),
        // Going round a proxy that cannot be used might leak what it is there to protect.
        Err(why) => {
            settings().middleware(move |_: Request<SendBody<'_>>, _: MiddlewareNext<'_>| {
                Err(ureq::Error::Io(io::Error::other(why.clone())))
            })
        }
    }
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds with cc alone")]
fn settings() -> ConfigBuilder<AgentScope> {
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    Agent::config_builder()
        .tls_config(tls.build())
        .proxy(None)
        .max_redirects(0)
        .http_status_as_error(false)
        .accept_encoding("identity")
        .user_agent(concat!("dropwright/", env!("CARGO_PKG_VERSION")))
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
