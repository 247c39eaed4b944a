//! Connections for `ureq`, changed where its own would do harm.
//!
//! `ureq` takes a reset for the end of a body that has no length, asks a proxy for a tunnel even
//! for plain HTTP, which most proxies refuse, and panics if it cannot start a thread to look up a name.

use std::{
    io::{self, ErrorKind},
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs},
    sync::mpsc,
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use ureq::{
    Error, Proxy,
    config::Config,
    http::Uri,
    unversioned::{
        resolver::{ResolvedSocketAddrs, Resolver},
        transport::{
            Buffers, ConnectionDetails, Connector, DefaultConnector, NextTimeout, Transport,
        },
    },
};

use crate::pool;

#[derive(Debug)]
pub struct Connections {
    usual: DefaultConnector,
    /// The agent's settings without its proxy, for the connection to the proxy itself.
    direct: Config,
    silence: Duration,
}

#[derive(Debug)]
pub struct Connection {
    inner: Box<dyn Transport>,
    /// Set until the request line has gone to a proxy. Such a connection serves one request.
    forwarding: Option<Forwarding>,
    /// How long one read or write may wait. `ureq` only limits whole phases of a request.
    silence: Duration,
}

/// What a request for plain HTTP needs on its way through a proxy.
struct Forwarding {
    /// `http://HOST:PORT`, which goes before the path.
    origin: String,
    /// The `Proxy-Authorization` header with its line end, or nothing.
    login: String,
}

#[derive(Debug)]
pub struct Names;

impl Connections {
    pub fn new(direct: Config, silence: Duration) -> Self {
        Self { usual: DefaultConnector::new(), direct, silence }
    }
}

impl Connector for Connections {
    type Out = Connection;

    fn connect(
        &self,
        details: &ConnectionDetails<'_>,
        _: Option<()>,
    ) -> Result<Option<Connection>, Error> {
        let Some(proxy) = details.config.proxy().filter(|_| !details.needs_tls()) else {
            let inner = self.usual.connect(details, None)?;
            return Ok(inner.map(|inner| Connection {
                inner,
                forwarding: None,
                silence: self.silence,
            }));
        };
        let to_proxy = ConnectionDetails {
            uri: proxy.uri(),
            addrs: details.resolver.resolve(proxy.uri(), &self.direct, details.timeout)?,
            config: &self.direct,
            current_time: details.current_time.clone(),
            run_connector: details.run_connector.clone(),
            register_shutdown: details.register_shutdown.clone(),
            ..*details
        };
        let forwarding = Some(Forwarding::new(details.uri, proxy));
        Ok(self.usual.connect(&to_proxy, None)?.map(|inner| Connection {
            inner,
            forwarding,
            silence: self.silence,
        }))
    }
}

impl Forwarding {
    fn new(uri: &Uri, proxy: &Proxy) -> Self {
        let login = proxy.username().map(|user| {
            let pair = format!("{user}:{}", proxy.password().unwrap_or_default());
            format!("Proxy-Authorization: Basic {}\r\n", BASE64_STANDARD.encode(pair))
        });
        let server = uri.authority().map_or("", |authority| authority.as_str());
        Self { origin: format!("http://{server}"), login: login.unwrap_or_default() }
    }

    /// `start` is the start of a request, with at least its whole first line.
    fn apply(&self, start: &[u8]) -> Vec<u8> {
        let behind = |byte| memchr::memchr(byte, start).map_or(start.len(), |at| at + 1);
        let (path, headers) = (behind(b' '), behind(b'\n'));
        let (origin, login) = (self.origin.as_bytes(), self.login.as_bytes());
        [&start[..path], origin, &start[path..headers], login, &start[headers..]].concat()
    }
}

/// Leaves out the password.
impl std::fmt::Debug for Forwarding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.origin)
    }
}

impl Connection {
    fn limit(&self, timeout: NextTimeout) -> NextTimeout {
        if *timeout.after > self.silence {
            NextTimeout { after: self.silence.into(), ..timeout }
        } else {
            timeout
        }
    }
}

impl Transport for Connection {
    fn buffers(&mut self) -> &mut dyn Buffers {
        self.inner.buffers()
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        let timeout = self.limit(timeout);
        let Some(forwarding) = self.forwarding.take() else {
            return self.inner.transmit_output(amount, timeout);
        };
        let buffer = self.inner.buffers().output();
        let (request, room) = (forwarding.apply(&buffer[..amount]), buffer.len());
        request.chunks(room).try_for_each(|piece| {
            self.inner.buffers().output()[..piece.len()].copy_from_slice(piece);
            self.inner.transmit_output(piece.len(), timeout)
        })
    }

    /// A connection that ends in good order gives no error, so each of these means a cut. They get
    /// a kind that `ureq` does not take for the end of the body.
    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        use ErrorKind::{ConnectionAborted, ConnectionReset, UnexpectedEof};
        self.inner.await_input(self.limit(timeout)).map_err(|error| match error {
            Error::Io(cut)
                if matches!(cut.kind(), ConnectionReset | ConnectionAborted | UnexpectedEof) =>
            {
                Error::Io(io::Error::other("the connection broke off"))
            }
            other => other,
        })
    }

    fn is_open(&mut self) -> bool {
        self.inner.is_open()
    }

    fn is_tls(&self) -> bool {
        self.inner.is_tls()
    }
}

impl Resolver for Names {
    fn resolve(
        &self,
        uri: &Uri,
        _: &Config,
        timeout: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, Error> {
        let host = uri.host().ok_or(Error::HostNotFound)?.trim_matches(['[', ']']).to_owned();
        let usual_port = if uri.scheme_str() == Some("https") { 443 } else { 80 };
        let port = uri.port_u16().unwrap_or(usual_port);
        // The C library's call has no time limit, so a thread of its own makes it.
        let (sender, answer) = mpsc::sync_channel(1);
        pool::spawn("resolver", move || _ = sender.send(addresses(&host, port)))
            .map_err(io::Error::from)?;
        let patience = timeout.not_zero().map_or(Duration::MAX, |time| *time);
        let found = answer.recv_timeout(patience).map_err(|_| Error::Timeout(timeout.reason))??;
        let mut list = self.empty();
        // `ureq` has room for this many.
        found.into_iter().take(16).for_each(|address| list.push(address));
        if list.is_empty() { Err(Error::HostNotFound) } else { Ok(list) }
    }
}

/// Names below `localhost` mean this machine, and no name server is asked for them (RFC 6761).
fn addresses(host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    if host.ends_with(".localhost") {
        return Ok(vec![(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()]);
    }
    Ok((host, port).to_socket_addrs()?.collect())
}
