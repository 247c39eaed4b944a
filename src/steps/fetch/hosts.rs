//! The servers that `fetch` may talk to.

use url::{Host, Url};

use crate::{
    fault::{Code, Fault, Result},
    http,
    setting::{Mistake, expand_env},
};

pub struct Hosts(Vec<Allowed>);

struct Allowed {
    host: Host,
    /// Whether it stands for the names below it, as in `*.example.com`.
    is_domain: bool,
    port: Option<u16>,
}

impl Hosts {
    pub fn new(typed: &[String]) -> Result<Self, Mistake> {
        if typed.is_empty() {
            return Err(Mistake::new("no host is allowed, so nothing could be fetched"));
        }
        let one = |typed: &String| {
            Allowed::parse(&expand_env(typed)?).ok_or_else(|| {
                Mistake::new("this is not a host")
                    .hint("write \"example.com\", \"example.com:8443\" or \"*.example.com\"")
            })
        };
        typed.iter().map(one).collect::<Result<_, _>>().map(Self)
    }

    /// `what` names the URL in the fault: "the URL", "a redirect".
    pub fn check(&self, url: &Url, what: &str) -> Result<()> {
        if !matches!(url.scheme(), "http" | "https") {
            let cause = format!("{what} is neither HTTP nor HTTPS");
            return Err(Fault::new(Code::Rejected, cause, "give one that starts with https://"));
        }
        if self.0.iter().any(|allowed| allowed.covers(url)) {
            return Ok(());
        }
        let cause = format!("{what} leads to {}, which is not allowed", http::server(url));
        Err(Fault::new(Code::Rejected, cause, "if it is to be trusted, add it to `allow-hosts`"))
    }
}

impl Allowed {
    fn parse(text: &str) -> Option<Self> {
        let (host, port) = match text.trim().rsplit_once(':') {
            Some((host, port)) if !port.ends_with(']') => (host, Some(port.parse().ok()?)),
            _ => (text.trim(), None),
        };
        let domain = host.strip_prefix("*.");
        let name = Some(domain.unwrap_or(host)).filter(|name| !name.contains('*'))?;
        Some(Self { host: Host::parse(name).ok()?, is_domain: domain.is_some(), port })
    }

    fn covers(&self, url: &Url) -> bool {
        let is_host = match (&self.host, url.host()) {
            (Host::Domain(domain), Some(Host::Domain(name))) if self.is_domain => {
                name.strip_suffix(domain).is_some_and(|below| below.ends_with('.'))
            }
            (host, found) => found.is_some_and(|found| found.to_owned() == *host),
        };
        is_host && self.port.is_none_or(|port| url.port_or_known_default() == Some(port))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_named_hosts_and_ports_pass() {
        let hosts = ["A.test", "b.test:443", "*.c.test", "[::1]"].map(String::from);
        let hosts = Hosts::new(&hosts).unwrap();
        let passes = |url: &str| hosts.check(&Url::parse(url).unwrap(), "the URL").is_ok();
        for url in ["http://a.test:81/", "https://B.test/", "http://x.y.c.test/", "http://[::1]:8/"]
        {
            assert!(passes(url), "{url}");
        }
        for url in [
            "http://b.test/",
            "http://xc.test/",
            "http://a.test.d.test/",
            "http://a.test@d.test/",
            "http://d.test\\@a.test/",
            "ftp://a.test/",
        ] {
            assert!(!passes(url), "{url}");
        }
    }
}
