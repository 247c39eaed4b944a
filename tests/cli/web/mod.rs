//! `[http]`. The page itself is driven in a browser by `tests/page`.

mod access;
mod agents;
mod api;
mod connections;
mod health;
mod metrics;
mod upload;

use std::{
    io::{Read, Write},
    net::TcpStream,
    ops::Deref,
};

use serde_json::Value;

use crate::support::{Agent, Site};

const TOKEN: &str = "s3cret-t0ken";
const UNPACK: &str = "input = 'in/**/*.zip'\npipeline = [{ op = 'unpack' }]";

/// A site whose agent listens on a port of its own.
struct Served {
    agent: Agent,
    site: Site,
    address: String,
    /// The one that the agent has made, or else [`TOKEN`].
    token: String,
}

#[derive(Debug)]
struct Reply {
    status: u16,
    /// In lower case.
    head: String,
    body: String,
}

impl Served {
    /// One rule as [`Site::rule`] makes it, and the token.
    fn rule(keys: &str) -> Self {
        Self::start(Site::rule(keys), &format!("token = '{TOKEN}'"))
    }

    fn start(site: Site, http: &str) -> Self {
        Self::restart(Self::configure(site, http))
    }

    fn configure(site: Site, http: &str) -> Site {
        let config = site.text("dropwright.toml");
        site.write(
            "dropwright.toml",
            format!("{config}\n[http]\nlisten = '127.0.0.1:0'\n{http}\n"),
        );
        site
    }

    fn restart(site: Site) -> Self {
        site.write("agent.log", "");
        Self::of(site.watch(), site)
    }

    fn of(agent: Agent, site: Site) -> Self {
        let address = || {
            let log = site.text("agent.log");
            Some(log.split_once("listening on http://")?.1.split_once('\n')?.0.to_owned())
        };
        site.until("the agent listens", || address().is_some());
        let made = site.exists(".dropwright/token").then(|| site.text(".dropwright/token"));
        let token = made.as_deref().map_or(TOKEN, str::trim).to_owned();
        Self { address: address().unwrap(), token, agent, site }
    }

    /// Sends the head of a request as it is, but for the line ends.
    fn open(&self, head: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let head = format!("{head}\nConnection: close\n\n").replace('\n', "\r\n");
        stream.write_all(head.as_bytes()).unwrap();
        stream
    }

    /// `line` is a method and a path. It goes with the token and these further headers.
    fn begin(&self, line: &str, headers: &str) -> TcpStream {
        let (host, token) = (&self.address, &self.token);
        self.open(&format!("{line} HTTP/1.1\nHost: {host}\nAuthorization: Bearer {token}{headers}"))
    }

    fn send(&self, line: &str, body: &[u8]) -> Reply {
        let mut stream = self.begin(line, &format!("\nContent-Length: {}", body.len()));
        stream.write_all(body).unwrap();
        Reply::read(stream)
    }

    fn get(&self, path: &str) -> Reply {
        self.send(&format!("GET {path}"), b"")
    }

    #[track_caller]
    fn json(&self, path: &str) -> Value {
        self.get(path).is(200, "").json()
    }

    fn runs(&self, query: &str) -> Vec<Value> {
        self.json(&format!("/api/runs?{query}"))["runs"].as_array().unwrap().clone()
    }

    /// Waits until `count` runs have this status. Gives them, newest first.
    #[track_caller]
    fn await_runs(&self, status: &str, count: usize) -> Vec<Value> {
        let runs = || self.runs(&format!("status={status}"));
        self.until(&format!("{count} runs are {status}"), || runs().len() == count);
        runs()
    }

    /// Puts a file in place in one step, as `settle` is off.
    fn drop_file(&self, path: &str, content: impl AsRef<[u8]>) {
        self.write("arriving", content);
        std::fs::rename(self.path("arriving"), self.path(path)).unwrap();
    }
}

impl Deref for Served {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.site
    }
}

impl Reply {
    fn read(mut stream: TcpStream) -> Self {
        let mut bytes = Vec::new();
        stream.read_to_end(&mut bytes).unwrap();
        let text = String::from_utf8(bytes).unwrap();
        let (head, body) = text.split_once("\r\n\r\n").unwrap_or_else(|| panic!("{text:?}"));
        let head = head.to_lowercase();
        let body = if head.contains("chunked") { unchunk(body) } else { body.to_owned() };
        Self { status: head[9..12].parse().unwrap(), head, body }
    }

    #[track_caller]
    fn is(self, status: u16, words: &str) -> Self {
        assert!(self.status == status && self.body.contains(words), "{self:?}");
        self
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

fn unchunk(mut rest: &str) -> String {
    let mut body = String::new();
    loop {
        let (size, after) = rest.split_once("\r\n").unwrap();
        match usize::from_str_radix(size, 16).unwrap() {
            0 => return body,
            size => {
                body += &after[..size];
                rest = &after[size + 2..];
            }
        }
    }
}
