//! A `postgres://` URL, checked. No message shows more of it than host, port and database.

use std::{
    fmt,
    net::IpAddr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use percent_encoding::percent_decode_str;
use tokio_postgres::{
    Config,
    config::{Host, SslMode},
};

use super::{
    tls::{Tls, Verify},
    trouble::describe,
};
use crate::{pattern, setting::Mistake};

const FORM: &str = "write it as `postgres://USER@HOST:PORT/DATABASE`";

/// The values of `sslmode` mean what they do in libpq.
const MODES: [(&str, SslMode, Verify); 5] = [
    ("disable", SslMode::Disable, Verify::Nothing),
    ("prefer", SslMode::Prefer, Verify::Nothing),
    ("require", SslMode::Require, Verify::Nothing),
    ("verify-ca", SslMode::Require, Verify::Issuer),
    ("verify-full", SslMode::Require, Verify::IssuerAndName),
];

/// Where a server is and how to log in to it. It is made from a URL when the configuration is read,
/// and displayed without user and password.
#[derive(Clone, PartialEq, Eq)]
pub struct Address {
    pub(super) config: Config,
    pub(super) tls: Tls,
}

impl Address {
    /// Files that the URL names are relative to `base`.
    pub fn parse(url: &str, base: &Path) -> Result<Self, Mistake> {
        let rest =
            ["postgres://", "postgresql://"].iter().find_map(|start| url.strip_prefix(start));
        let rest = rest.ok_or_else(|| Mistake::new("this is not a PostgreSQL URL").hint(FORM))?;
        let (rest, query) = split_query(rest);
        // At the last `@`, so that no part of a password can pass for the host, which messages show.
        let (credentials, place) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));

        let (mut tls, mut mode, mut others) = (Tls::default(), None, Vec::new());
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            let (key, value) = parameter.split_once('=').unwrap_or((parameter, ""));
            let file =
                || -> Option<PathBuf> { Some(pattern::absolute(base, decoded(value).as_ref())) };
            match key {
                "sslmode" => mode = Some(value),
                "sslrootcert" => tls.roots = file().filter(|_| value != "system"),
                "sslcert" => tls.certificate = file(),
                "sslkey" => tls.key = file(),
                // The driver would end the credentials at this `@`.
                _ => others.push(parameter.replace('@', "%40")),
            }
        }
        let mut config: Config =
            format!("postgres://{place}?{}", others.join("&")).parse().map_err(|error| {
                let why = describe(&error);
                Mistake::new(format!("the PostgreSQL URL is not valid: {why}")).hint(FORM)
            })?;
        if config.get_hosts().is_empty() {
            return Err(Mistake::new("the PostgreSQL URL names no host").hint(FORM));
        }
        if tls.certificate.is_some() != tls.key.is_some() {
            return Err(Mistake::new("`sslcert` and `sslkey` go together").hint("give both"));
        }

        if !user.is_empty() {
            config.user(decoded(user));
        }
        if !password.is_empty() {
            config.password(percent_decode_str(password).collect::<Vec<u8>>());
        } else if let (None, Some(password)) =
            (config.get_password(), std::env::var_os("PGPASSWORD"))
        {
            config.password(password.as_bytes());
        }

        let usual = if config.get_hosts().iter().all(is_local) { "prefer" } else { "verify-full" };
        let name = mode.unwrap_or(usual);
        let (_, mode, verify) = (MODES.into_iter().find(|mode| mode.0 == name))
            .ok_or_else(|| Mistake::unknown("`sslmode`", name, MODES.map(|mode| mode.0)))?;
        let is_socket = |host: &Host| matches!(host, Host::Unix(_));
        // Servers offer no TLS on a Unix socket, so libpq ignores `sslmode` there.
        let has_only_sockets =
            config.get_hosts().iter().all(is_socket) && config.get_hostaddrs().is_empty();
        if has_only_sockets || mode == SslMode::Disable {
            config.ssl_mode(SslMode::Disable);
            return Ok(Self { config, tls: Tls { verify: Verify::Nothing, ..Tls::default() } });
        }
        config.ssl_mode(mode);
        tls.verify = if tls.roots.is_some() { verify.max(Verify::Issuer) } else { verify };
        Ok(Self { config, tls })
    }
}

/// Splits a URL without its scheme at the `?` that begins its parameters. A password that is not
/// escaped may hold `?` and `@`, both before the host and in the parameter `password`.
fn split_query(url: &str) -> (&str, &str) {
    let is_name = |name: &str| name.chars().all(|char| char.is_ascii_lowercase() || char == '_');
    let is_query = |(before, after): &(&str, &str)| {
        let has_parameter = after.split_once('=').is_some_and(|(name, _)| is_name(name));
        !after.contains('@')
            || has_parameter && (before.contains(['/', '@']) || after.contains("password="))
    };
    let mut splits = url.match_indices('?').map(|(at, _)| (&url[..at], &url[at + 1..]));
    splits.find(is_query).unwrap_or((url, ""))
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

fn is_local(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
        }
        Host::Unix(_) => true,
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ports = self.config.get_ports();
        for (index, host) in self.config.get_hosts().iter().enumerate() {
            let comma = if index == 0 { "" } else { "," };
            let port = ports.get(index).or(ports.first()).unwrap_or(&5432);
            match host {
                Host::Tcp(name) => write!(f, "{comma}{name}:{port}")?,
                Host::Unix(folder) => write!(f, "{comma}{}:{port}", folder.display())?,
            }
        }
        self.config.get_dbname().map_or(Ok(()), |name| write!(f, "/{name}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str) -> Address {
        Address::parse(url, Path::new("/etc/dropwright")).unwrap()
    }

    #[test]
    fn a_password_may_hold_any_delimiter() {
        let address = parse("postgres://dw:a@b/c?d:e%25@db.example:6432/files");
        assert_eq!(address.config.get_password(), Some(&b"a@b/c?d:e%"[..]));
        assert_eq!(address.config.get_user(), Some("dw"));
        assert_eq!(address.to_string(), "db.example:6432/files");
    }

    #[test]
    fn a_server_on_another_machine_must_prove_who_it_is() {
        for (url, mode, verify) in [
            ("postgres://db.example/d", SslMode::Require, Verify::IssuerAndName),
            ("postgres://localhost,db.example/d", SslMode::Require, Verify::IssuerAndName),
            ("postgres://[::1]/d", SslMode::Prefer, Verify::Nothing),
            ("postgres:///d?host=/run/postgresql", SslMode::Disable, Verify::Nothing),
            ("postgres://db.example/d?sslmode=require", SslMode::Require, Verify::Nothing),
            ("postgres://db/d?sslmode=require&sslrootcert=ca", SslMode::Require, Verify::Issuer),
        ] {
            let address = parse(url);
            assert_eq!(
                (address.config.get_ssl_mode(), address.tls.verify),
                (mode, verify),
                "{url}"
            );
        }
    }
}
