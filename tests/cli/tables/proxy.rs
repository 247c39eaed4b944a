//! Proxies from the environment. Names below `localhost` lead to this machine without a name
//! server, so no request can leave it.

use super::fetch::{Server, listing, ok};
use crate::support::{BINARY, Outcome, Site};

/// Fetches one URL, with these proxy variables and no others.
fn fetch(url: &str, variables: &[(&str, &str)]) -> (Site, Outcome) {
    let site = listing(&format!("url\n{url}\n"), "allow-hosts = '*.localhost', http-retry = 0");
    let mut command = site.program(BINARY);
    for name in ["http_proxy", "https_proxy", "all_proxy", "no_proxy"] {
        command.env_remove(name).env_remove(name.to_uppercase());
    }
    let outcome = Outcome::of(command.args(["--once", "--json"]).envs(variables.iter().copied()));
    (site, outcome)
}

fn url_of(server: &Server) -> String {
    format!("{}/f?q", server.url.replace("127.0.0.1", "files.example.localhost"))
}

#[test]
fn plain_http_is_forwarded_and_https_is_tunnelled() {
    let (server, proxy) = (Server::new(|_, _| ok("direct")), Server::new(|path, _| ok(path)));
    let with_login = proxy.url.replace("//", "//me:pw@");
    let (site, outcome) = fetch(&url_of(&server), &[("http_proxy", &with_login)]);
    outcome.succeeded();
    site.assert_files("out", &[("f", &url_of(&server))]);
    assert!(proxy.request(0).contains("Proxy-Authorization: Basic bWU6cHc="));

    let strict = Server::new(|_, _| "407 X\n\n".into());
    fetch(&url_of(&server), &[("ALL_PROXY", &strict.url)]).1.ended("retrying", &["407"]);
    let secure = url_of(&server).replace("http:", "https:");
    let variables = [("http_proxy", &*proxy.url), ("HTTPS_PROXY", &*strict.url)];
    fetch(&secure, &variables).1.ended("retrying", &["407"]);
    assert!(strict.request(1).starts_with("CONNECT files.example.localhost:"));
    assert_eq!((server.count(), proxy.count()), (0, 1));
}

#[test]
fn no_proxy_covers_a_domain_and_the_names_below_it() {
    let (server, proxy) = (Server::new(|_, _| ok("direct")), Server::new(|_, _| ok("proxy")));
    for (list, route) in [
        ("example.localhost", "direct"),
        ("other.localhost, .Example.localhost", "direct"),
        ("files.example.localhost", "direct"),
        ("*", "direct"),
        ("ample.localhost", "proxy"),
        ("", "proxy"),
    ] {
        let variables = [("http_proxy", &*proxy.url), ("NO_PROXY", list)];
        fetch(&url_of(&server), &variables).0.assert_files("out", &[("f", route)]);
    }
}

#[test]
fn a_proxy_that_cannot_be_used_is_not_passed_by() {
    let server = Server::new(|_, _| ok("direct"));
    for (scheme, words) in [("socks5h://me:SECRET@", "SOCKS"), ("SECRET://", "not the URL")] {
        let proxy = server.url.replace("http://", scheme);
        let (_, outcome) = fetch(&url_of(&server), &[("ALL_PROXY", &proxy)]);
        assert!(!format!("{outcome:?}").contains("SECRET"));
        outcome.ended("retrying", &["`ALL_PROXY`", words]);
    }
    assert_eq!(server.count(), 0);
}
