//! One signed request to S3, and what its answer means.

use std::{
    fs::File,
    io::{self, Read},
    ops::Range,
    os::unix::fs::FileExt,
    path::Path,
    time::Duration,
};

use jiff::Timestamp;
use quick_xml::{Reader, events::Event};
use rusty_s3::{Credentials, Method, signing};
use ureq::{Body, SendBody, http::Response};

use crate::{
    fault::{Code, Fault, Result},
    http,
    meter::Meter,
    store::remote::pool::{self, Pool},
};

/// How long a signature is valid. The request must only begin within that time.
const VALID_SECS: u64 = 900;
/// S3 answers some requests in a thousand with an error of its own, and asks to have them repeated.
const PAUSES_BEFORE_REPEATS: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(1)];
const LARGEST_ANSWER: u64 = 32 << 20;

/// Signs and sends the requests of one location.
pub struct Client {
    pub bucket: rusty_s3::Bucket,
    pub credentials: Credentials,
    pub http: http::Session,
    pub pool: Pool<Slot>,
}

/// The right to make one request. The HTTP client keeps the connections themselves.
pub struct Slot;

impl pool::Connection for Slot {
    fn is_usable(&self) -> bool {
        true
    }
}

pub struct Request<'a> {
    pub method: Method,
    /// What is being done, and to what. They complete "cannot …".
    pub action: &'a str,
    pub path: &'a Path,
    /// Empty for a request about the bucket.
    pub key: &'a str,
    pub query: &'a [(&'a str, &'a str)],
    /// Their names are in lower case.
    pub headers: &'a [(&'a str, &'a str)],
    pub body: Payload<'a>,
    /// Making it twice does no harm.
    pub may_repeat: bool,
}

#[derive(Clone)]
pub enum Payload<'a> {
    None,
    Text(&'a str),
    Part(Part<'a>),
}

/// Reads a range of a file.
#[derive(Clone)]
pub struct Part<'a> {
    pub file: &'a File,
    pub range: Range<u64>,
    pub meter: &'a Meter,
}

/// What S3 has said instead of doing as it was asked.
pub struct Refusal {
    pub status: u16,
    /// Such as `NoSuchUpload`.
    pub code: String,
    pub fault: Fault,
}

/// A [`Fault`] around it means that there was no answer.
pub type Answer<T> = Result<T, Refusal>;

impl<'a> Request<'a> {
    pub fn new(method: Method, action: &'a str, path: &'a Path, key: &'a str) -> Self {
        let (query, headers, body) = (&[][..], &[][..], Payload::None);
        Self { method, action, path, key, query, headers, body, may_repeat: true }
    }

    pub fn fault(&self, why: impl std::fmt::Display, remedy: &str) -> Fault {
        let cause = format!("cannot {} {}: {why}", self.action, self.path.display());
        Fault::new(Code::Unavailable, cause, remedy)
    }

    /// The error in the body of an answer.
    pub fn refusal(&self, status: u16, body: &str) -> Refusal {
        let code = element(body, "Code").unwrap_or_else(|| format!("HTTP {status}"));
        let remedy = match (&*code, status) {
            ("InvalidAccessKeyId" | "SignatureDoesNotMatch" | "ExpiredToken", _) => {
                "check `access-key-id` and `secret-access-key`, and reload"
            }
            ("NoSuchBucket", _) => "check the location's `url`, or make the bucket",
            ("AuthorizationQueryParametersError", _) | (_, 301 | 307) => "check `region`",
            (_, 403) => "check the keys, what they may do in that bucket, and this machine's clock",
            _ => "check the server, its free space and the bucket's quota",
        };
        let message: String =
            element(body, "Message").unwrap_or_default().chars().take(200).collect();
        let fault = self.fault(format!("the server says {code}: {message:?}"), remedy);
        Refusal { status, code, fault }
    }

    /// The body of an answer, which is XML.
    pub fn text(&self, response: &mut Response<Body>) -> Result<String> {
        let text = response.body_mut().with_config().limit(LARGEST_ANSWER).read_to_string();
        text.map_err(|error| self.broke_off(http::describe(&error)))
    }

    pub fn broke_off(&self, why: impl std::fmt::Display) -> Fault {
        self.fault(why, "check `endpoint`, the server and the network")
    }
}

impl Client {
    /// Makes the request, and gives a successful answer to `read`.
    pub fn ask<T>(
        &self,
        request: &Request<'_>,
        mut read: impl FnMut(&mut Response<Body>) -> Result<T>,
    ) -> Result<Answer<T>> {
        let mut pauses = PAUSES_BEFORE_REPEATS.iter().filter(|_| request.may_repeat);
        loop {
            let once = |_: &Slot| {
                let mut response = self.send(request)?;
                if response.status().is_success() {
                    return read(&mut response).map(Ok);
                }
                let body = request.text(&mut response).unwrap_or_default();
                Ok(Err(request.refusal(response.status().as_u16(), &body)))
            };
            match (self.pool.with(|| Ok(Slot), once)?, pauses.next()) {
                (Err(Refusal { status: 500 | 502..=504, .. }), Some(pause)) => {
                    std::thread::sleep(*pause);
                }
                (answer, _) => return Ok(answer),
            }
        }
    }

    /// Makes a request whose answer is XML.
    pub fn ask_for_text(&self, request: &Request<'_>) -> Result<Answer<String>> {
        self.ask(request, |response| request.text(response))
    }

    fn send(&self, request: &Request<'_>) -> Result<Response<Body>> {
        let mut query = request.query.to_vec();
        query.sort_unstable();
        let mut headers = request.headers.to_vec();
        headers.sort_unstable();
        let url = signing::sign(
            &Timestamp::now(),
            request.method,
            self.bucket.object_url(request.key),
            self.credentials.key(),
            self.credentials.secret(),
            self.credentials.token(),
            self.bucket.region(),
            VALID_SECS,
            query.iter().copied(),
            headers.iter().copied(),
        );
        let exchange = |body: SendBody<'_>, length: Option<u64>| {
            let length = length.map(|length| length.to_string());
            let mut headers = headers.clone();
            headers.extend(length.as_deref().map(|length| ("content-length", length)));
            self.http.exchange(request.method.to_str(), &url, &headers, body)
        };
        let response = match request.body.clone() {
            Payload::None => exchange(SendBody::none(), None),
            Payload::Text(text) => {
                exchange(SendBody::from_reader(&mut text.as_bytes()), Some(text.len() as u64))
            }
            Payload::Part(mut part) => {
                let length = part.range.end - part.range.start;
                exchange(SendBody::from_reader(&mut part), Some(length))
            }
        };
        response.map_err(|error| {
            // A stop, or a local file that cannot be read, arrives inside an error of the body.
            if let ureq::Error::Io(error) = &error
                && let Some(own) = Fault::inside(error)
            {
                return own;
            }
            let fault = request.broke_off(http::describe(&error));
            self.pool.note_away(&fault);
            fault
        })
    }
}

impl Read for Part<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.meter.check()?;
        let length = (self.range.end - self.range.start).min(buffer.len() as u64) as usize;
        self.file.read_exact_at(&mut buffer[..length], self.range.start)?;
        self.range.start += length as u64;
        Ok(length)
    }
}

/// The text of the first element with this name.
pub fn element(xml: &str, name: &str) -> Option<String> {
    let mut reader = Reader::from_str(xml);
    loop {
        match reader.read_event().ok()? {
            Event::Start(start) if start.local_name().as_ref() == name => {
                let span = reader.read_to_end(start.name()).ok()?;
                let escaped = xml.get(span.start as usize..span.end as usize)?;
                return Some(quick_xml::escape::unescape(escaped).ok()?.into_owned());
            }
            Event::Eof => return None,
            _ => {}
        }
    }
}
