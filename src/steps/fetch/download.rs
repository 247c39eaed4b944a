//! One URL to one spooled file, through redirects and further attempts.

use std::{
    io::{Read, Write},
    sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender},
    thread,
    time::{Duration, Instant},
};

use flate2::read::MultiGzDecoder;
use url::Url;

use super::Fetch;
use crate::{
    entry::Spool,
    fault::{Code, Fault, Result},
    http, pool,
    setting::Span,
    steps::Context,
};

const MOST_REDIRECTS: usize = 10;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// How often the stop flag is looked at while waiting.
const PULSE: Duration = Duration::from_millis(100);
const PIECE: usize = 128 << 10;

pub struct Download<'a> {
    pub fetch: &'a Fetch,
    pub run: &'a dyn Context,
}

enum Failure {
    /// Another attempt may go better, after the pause that the server asked for.
    Passing {
        cause: String,
        pause: Option<Duration>,
    },
    Final(Fault),
}

/// What the thread that waits for the server reports.
enum Event {
    Answer(Answer),
    Bytes(Vec<u8>),
    End,
}

struct Answer {
    status: u16,
    location: Option<String>,
    length: Option<u64>,
    /// A `Content-Encoding` that cannot be undone.
    unread_coding: Option<String>,
    pause: Option<Duration>,
}

type Events = Receiver<Result<Event, ureq::Error>>;

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::Final(fault)
    }
}

impl Download<'_> {
    pub fn get(&self, url: &Url) -> Result<Spool> {
        let (mut retries, mut backoff) = (0, FIRST_PAUSE);
        loop {
            match self.attempt(url.clone()) {
                Ok(spool) => return Ok(spool),
                Err(Failure::Final(fault)) => return Err(fault),
                Err(Failure::Passing { cause, .. }) if retries == self.fetch.retries => {
                    let cause = format!("cannot download from {}: {cause}", http::server(url));
                    let remedy = "check the server, or raise `http-timeout` or `http-retry`";
                    return Err(Fault::new(Code::Unavailable, cause, remedy));
                }
                Err(Failure::Passing { pause, .. }) => self.wait(pause.unwrap_or(backoff))?,
            }
            (retries, backoff) = (retries + 1, LONGEST_PAUSE.min(2 * backoff));
        }
    }

    fn attempt(&self, mut url: Url) -> Result<Spool, Failure> {
        let deadline = Instant::now() + self.fetch.timeout;
        for _ in 0..=MOST_REDIRECTS {
            let events = request(&url, deadline)?;
            let Event::Answer(answer) = self.next(&events, deadline)? else { break };
            let said = format!("{} answers {}", http::server(&url), status_line(answer.status));
            match (answer.status, &answer.location) {
                (200 | 201 | 203, _) => {
                    if let Some(coding) = answer.unread_coding {
                        let cause = format!("{said} with `Content-Encoding: {coding}`");
                        let remedy = "have the server send the file as it is, or with gzip";
                        return Err(Fault::new(Code::Unsupported, cause, remedy).into());
                    }
                    self.within_size(answer.length.unwrap_or(0), &url)?;
                    return self.receive(&events, deadline, &url);
                }
                (301..=303 | 307 | 308, Some(location)) => {
                    url = url
                        .join(location)
                        .map_err(|_| rejected(format!("{said}, to no valid URL")))?;
                    self.fetch.hosts.check(&url, "a redirect")?;
                }
                // With 202 the file is still being made, and 407 asks for the proxy's password.
                (202 | 407 | 408 | 429 | 500..=599, _) => {
                    let cause = format!("it answers {}", status_line(answer.status));
                    return Err(Failure::Passing { cause, pause: answer.pause });
                }
                (200..=299, _) => return Err(rejected(format!("{said}, and not the file")).into()),
                _ => return Err(rejected(said).into()),
            }
        }
        Err(rejected(format!("{} redirects without end", http::server(&url))).into())
    }

    fn receive(&self, events: &Events, deadline: Instant, url: &Url) -> Result<Spool, Failure> {
        let mut spool = self.run.spool()?;
        while let Event::Bytes(bytes) = self.next(events, deadline)? {
            self.within_size(spool.len() + bytes.len() as u64, url)?;
            self.run.meter().read(bytes.len() as u64)?;
            spool.write_all(&bytes).map_err(Fault::from)?;
        }
        Ok(spool)
    }

    fn next(&self, events: &Events, deadline: Instant) -> Result<Event, Failure> {
        let cause = loop {
            self.run.meter().check()?;
            match events.recv_timeout(PULSE) {
                Ok(Ok(event)) => return Ok(event),
                Ok(Err(error)) if Instant::now() < deadline => break http::describe(&error),
                Err(RecvTimeoutError::Timeout) if Instant::now() < deadline => {}
                Err(RecvTimeoutError::Disconnected) => break "the download broke off".to_owned(),
                _ => break format!("it timed out after {}", Span(self.fetch.timeout)),
            }
        };
        Err(Failure::Passing { cause, pause: None })
    }

    fn within_size(&self, bytes: u64, url: &Url) -> Result<()> {
        let most = self.fetch.max_size;
        if bytes > most.0 {
            let cause = format!("the download from {} is larger than {most}", http::server(url));
            return Err(Fault::new(Code::Limit, cause, "if it is genuine, raise `max-size`"));
        }
        Ok(())
    }

    fn wait(&self, pause: Duration) -> Result<()> {
        let end = Instant::now() + pause.min(LONGEST_PAUSE);
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            self.run.meter().check()?;
            thread::sleep(left.min(PULSE));
        }
        Ok(())
    }
}

/// The client's calls cannot be interrupted, so a thread of their own makes them. It ends at the
/// deadline, or when it has something to report and nobody listens.
fn request(url: &Url, deadline: Instant) -> Result<Events, Failure> {
    let (sender, events) = mpsc::sync_channel(4);
    let url = url.clone();
    pool::spawn("download", move || {
        let end = transfer(&url, deadline, &sender).map(|()| Event::End);
        let _ = sender.send(end);
    })?;
    Ok(events)
}

fn transfer(
    url: &Url,
    deadline: Instant,
    sender: &SyncSender<Result<Event, ureq::Error>>,
) -> Result<(), ureq::Error> {
    let response = http::get(url, deadline.saturating_duration_since(Instant::now())).call()?;
    let header = |name| Some(String::from_utf8_lossy(response.headers().get(name)?.as_bytes()));
    let coding = header("content-encoding").unwrap_or_default().trim().to_lowercase();
    // Some servers give this header to a file that is itself a gzip file, which is wanted as it is.
    let is_gzip_file = [".gz", ".tgz"].iter().any(|end| url.path().to_lowercase().ends_with(end));
    let is_gzipped = matches!(&*coding, "gzip" | "x-gzip") && !is_gzip_file;
    // Any other word there, such as `utf-8`, is a mistake of the server and changes no byte.
    let is_unread =
        matches!(&*coding, "br" | "compress" | "deflate" | "zstd") || coding.contains(',');
    let mut event = Event::Answer(Answer {
        status: response.status().as_u16(),
        location: header("location").map(String::from),
        length: response.body().content_length(),
        unread_coding: is_unread.then_some(coding),
        pause: header("retry-after").and_then(|text| text.parse().ok()).map(Duration::from_secs),
    });
    let body = response.into_body().into_reader();
    let mut body: Box<dyn Read> =
        if is_gzipped { Box::new(MultiGzDecoder::new(body)) } else { Box::new(body) };
    while sender.send(Ok(event)).is_ok() {
        let mut bytes = vec![0; PIECE];
        match body.read(&mut bytes)? {
            0 => break,
            length => bytes.truncate(length),
        }
        event = Event::Bytes(bytes);
    }
    Ok(())
}

fn status_line(status: u16) -> String {
    ureq::http::StatusCode::from_u16(status).map_or(status.to_string(), |status| status.to_string())
}

fn rejected(cause: String) -> Fault {
    Fault::new(Code::Rejected, cause, "correct the `url` of this record")
}
