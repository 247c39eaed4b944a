//! The proxy that the environment names, read as curl reads it.

use std::net::IpAddr;

use ureq::{Proxy, ProxyProtocol};
use url::{Host, Url};

/// The first of these variables that is set and not empty, with its name.
fn variable(names: &[String]) -> Option<(String, String)> {
    let mut spellings = names.iter().flat_map(|name| [name.clone(), name.to_uppercase()]);
    spellings.find_map(|name| {
        let value = std::env::var(&name).ok().filter(|value| !value.trim().is_empty())?;
        Some((name, value))
    })
}

/// The proxy for URLs of this scheme. The error says why the one that is named cannot be used; it
/// does not quote the variable, which may hold a password.
pub fn for_scheme(scheme: &str) -> Result<Option<Proxy>, String> {
    let Some((name, value)) = variable(&[format!("{scheme}_proxy"), "all_proxy".into()]) else {
        return Ok(None);
    };
    let remedy = "name an http:// or https:// proxy there, or list this host in `no_proxy`";
    match Proxy::new(value.trim()) {
        Ok(proxy) if matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https) => {
            Ok(Some(proxy))
        }
        Ok(_) => Err(format!("`{name}` names a SOCKS proxy, which is not supported ({remedy})")),
        Err(_) => Err(format!("`{name}` is not the URL of a proxy ({remedy})")),
    }
}

/// Whether the URL is reached without a proxy. No proxy can reach this machine's own servers.
pub fn is_bypassed(url: &Url) -> bool {
    let address = match url.host() {
        Some(Host::Ipv4(address)) => Some(IpAddr::from(address)),
        Some(Host::Ipv6(address)) => Some(IpAddr::from(address)),
        _ => None,
    };
    let name = url.host_str().unwrap_or_default().trim_end_matches('.');
    if name == "localhost" || address.is_some_and(|address| address.is_loopback()) {
        return true;
    }
    let (_, list) = variable(&["no_proxy".into()]).unwrap_or_default();
    let covers = |item: &str| match address {
        _ if item == "*" => true,
        Some(address) => is_in_network(address, item),
        None => is_in_domain(name, item),
    };
    list.split([',', ' ', '\t']).filter(|item| !item.is_empty()).any(covers)
}

/// `example.com` and `.example.com` both stand for that name and all below it.
fn is_in_domain(name: &str, domain: &str) -> bool {
    let domain = domain.trim_start_matches('*').trim_matches('.').to_ascii_lowercase();
    name.strip_suffix(&domain).is_some_and(|below| below.is_empty() || below.ends_with('.'))
}

/// `network` is an address, perhaps with the length of a prefix: `10.0.0.0/8`.
fn is_in_network(address: IpAddr, network: &str) -> bool {
    let (start, length) = network.split_once('/').unwrap_or((network, "128"));
    let same_bits = match (address, start.trim_matches(['[', ']']).parse()) {
        (IpAddr::V4(a), Ok(IpAddr::V4(b))) if a == b => 128,
        (IpAddr::V4(a), Ok(IpAddr::V4(b))) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        (IpAddr::V6(a), Ok(IpAddr::V6(b))) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        _ => return false,
    };
    length.parse().is_ok_and(|length: u32| same_bits >= length)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_network_covers_the_addresses_with_its_prefix() {
        for (address, network, is_covered) in [
            ("192.0.2.7", "192.0.2.7", true),
            ("192.0.2.7", "192.0.2.6", false),
            ("192.0.2.7", "192.0.2.0/29", true),
            ("192.0.2.8", "192.0.2.0/29", false),
            ("2001:db8::1", "2001:db8::/32", true),
            ("2001:db9::1", "2001:db8::/32", false),
            ("192.0.2.7", "::/0", false),
        ] {
            assert_eq!(is_in_network(address.parse().unwrap(), network), is_covered, "{network}");
        }
    }
}
