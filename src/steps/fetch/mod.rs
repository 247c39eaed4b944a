//! `fetch`: downloads the URL of each record.

mod download;
mod hosts;

use std::{sync::Arc, time::Duration};

use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use self::{download::Download, hosts::Hosts};
use super::{
    Commands, Context, Op, Part, Scope, Stage,
    records::{Ending, Opened, Reading},
    selection::{Keys, Selection},
};
use crate::{
    entry::{Body, Entry, Head, Sink},
    fault::{Code, Fault, Result},
    http,
    pattern::RelPath,
    setting::{AtKey, List, Mistake, Size, Span},
};

/// Downloads each record's `url` to the entry path in its `path`, or else to the URL's last name.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Settings {
    /// The hosts that URLs and redirects may lead to: "example.com" with any port,
    /// "example.com:8443", or "*.example.com".
    allow_hosts: List,
    /// The time for one whole download.
    #[schemars(extend("default" = "60s"))]
    http_timeout: Option<Span>,
    /// Further attempts after a timeout, a lost connection or the answers 202, 407, 408, 429 and 5xx.
    #[schemars(extend("default" = 3))]
    http_retry: Option<u32>,
    /// The size of one download.
    #[schemars(extend("default" = "1GB"))]
    max_size: Option<Size>,
    /// Only files in whose name this is found are downloaded.
    entry_regex: Option<String>,
}

pub struct Fetch {
    hosts: Hosts,
    timeout: Duration,
    retries: u32,
    max_size: Size,
    selection: Selection,
    commands: Commands,
}

struct Fetching<'r> {
    fetch: &'r Fetch,
    reading: &'r Reading,
    run: &'r dyn Context,
}

impl Op for Settings {
    fn compile(self, scope: &mut Scope<'_>) -> Result<Part, Mistake> {
        let (entry_selector, entry_exclude, max_entry_size) = Default::default();
        let keys =
            Keys { entry_selector, entry_exclude, entry_regex: self.entry_regex, max_entry_size };
        let Span(timeout) = self.http_timeout.unwrap_or(Span::secs(60));
        if timeout.is_zero() {
            return Err(Mistake::new("no download takes no time").key("http-timeout"));
        }
        Ok(Part::End(Box::new(Fetch {
            hosts: Hosts::new(&self.allow_hosts.0).at("allow-hosts")?,
            timeout,
            retries: self.http_retry.unwrap_or(3),
            max_size: self.max_size.unwrap_or(Size(1_000_000_000)),
            selection: Selection::compile(keys, scope)?,
            commands: scope.commands,
        })))
    }
}

impl Ending for Fetch {
    fn start<'r>(&'r self, reading: &'r Reading, run: &'r dyn Context) -> Box<dyn Stage + 'r> {
        Box::new(Fetching { fetch: self, reading, run })
    }
}

impl Stage for Fetching<'_> {
    fn put(&mut self, Entry { head, body }: Entry<'_>, next: &mut dyn Sink) -> Result<()> {
        let mut before = 0;
        self.reading
            .tables(&head, body, self.run, &mut |table| self.table(table, &mut before, next))
    }
}

impl Fetching<'_> {
    /// `before` counts the rows in the earlier tables of the entry.
    fn table(&self, table: Opened<'_>, before: &mut u64, next: &mut dyn Sink) -> Result<()> {
        let (chain, first) = (Arc::clone(&table.chain), *before);
        let url_column = chain.columns.position("url").ok_or_else(|| {
            let remedy = "name one so with `columns` in a `map` step, or set `records`";
            Fault::new(Code::BadData, "the records have no column `url`", remedy)
        })?;
        let path_column = chain.columns.position("path");
        table.each(&mut |row| {
            let url = parse_url(row.get(url_column))?;
            let path = entry_path(path_column.map_or("", |column| row.get(column)), &url)?;
            *before = first + row.number;
            let index = u32::try_from(*before - 1).unwrap_or(u32::MAX);
            self.download(&url, chain.values.head.child(index, path), next)
        })
    }

    fn download(&self, url: &Url, mut head: Head, next: &mut dyn Sink) -> Result<()> {
        let Self { fetch, run, .. } = *self;
        if !fetch.selection.takes(&head.path) {
            run.leave_out();
            return Ok(());
        }
        fetch.selection.set_groups(&mut head);
        if run.excludes(&head) {
            return Ok(());
        }
        run.meter().entries(1)?;
        let allowed = fetch.hosts.check(url, "the URL");
        if allowed.is_ok() && fetch.commands == Commands::Hold {
            run.skip(&head, &Commands::held(&format!("download it from {}", http::server(url))));
            return Ok(());
        }
        let got = allowed.and_then(|()| Download { fetch, run }.get(url));
        let spool = match got {
            Ok(spool) => spool,
            // A fault that fails the run is named after its record.
            Err(fault) => return run.blame(&head, fault.clone()).map_err(|_| fault),
        };
        head.size = Some(spool.len());
        next.put(Entry { head, body: Body::Spool(spool) })
    }
}

/// The fault does not quote the text, which may hold a password or a token.
fn parse_url(text: &str) -> Result<Url> {
    Url::parse(text).map_err(|error| {
        let cause = format!("the `url` is not valid ({error})");
        Fault::new(Code::BadData, cause, "write it in full, as in https://example.com/a.pdf")
    })
}

fn entry_path(path: &str, url: &Url) -> Result<RelPath> {
    let last_name = url.path().rsplit('/').next().unwrap_or_default();
    let last_name = percent_decode_str(last_name).decode_utf8_lossy();
    let mut path = path.trim().replace('\\', "/");
    if path.is_empty() || path.ends_with('/') {
        path += &last_name.replace(['/', '\\'], "_");
    }
    let path = path.replace(char::is_control, "_");
    let bad = |cause: &str| Fault::new(Code::BadPath, cause, "give the record a plain `path`");
    match RelPath::new(&path) {
        Ok(checked) if checked.is_empty() || path.ends_with('/') => {
            Err(bad("the URL ends in no file name"))
        }
        Ok(checked) => Ok(checked),
        Err(_) => Err(bad("the `path` climbs out of its folder with `..`")),
    }
}
