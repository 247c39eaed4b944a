//! Answers and refusals.

use std::io::{self, BufWriter, Write};

use http_body_util::{
    Either, Full,
    channel::{Channel, Sender},
};
use hyper::{
    Response, StatusCode,
    body::Bytes,
    header::{self, HeaderName, HeaderValue},
};
use serde_json::{Value, json};
use tokio::{runtime::Handle, task::spawn_blocking};

use crate::fault::{self, Code, Fault};

pub type Reply = Response<Either<Full<Bytes>, Channel<Bytes, Fault>>>;

pub type Answer<T = Reply> = Result<T, Refusal>;

/// Sent as `{"error": message}`.
pub struct Refusal(pub StatusCode, pub String);

pub fn whole(media_type: &'static str, body: impl Into<Bytes>) -> Reply {
    Response::new(Either::Left(Full::new(body.into()))).with(header::CONTENT_TYPE, media_type)
}

pub fn json(value: &Value) -> Reply {
    whole("application/json", format!("{value}\n"))
}

/// A body of any length. If `write` fails the connection is cut, so no client takes a part for the whole.
pub fn streamed(
    media_type: &'static str,
    write: impl FnOnce(&mut (dyn Write + Send)) -> fault::Result<()> + Send + 'static,
) -> Reply {
    let (mut sender, body) = Channel::new(2);
    spawn_blocking(move || {
        let mut out = BufWriter::with_capacity(64 << 10, Pipe(&mut sender, Handle::current()));
        let written = fault::contained(|| write(&mut out).and_then(|()| Ok(out.flush()?)));
        drop(out);
        if let Err(fault) = written {
            sender.abort(fault);
        }
    });
    Response::new(Either::Right(body)).with(header::CONTENT_TYPE, media_type)
}

struct Pipe<'a>(&'a mut Sender<Bytes, Fault>, Handle);

impl Write for Pipe<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sent = self.1.block_on(self.0.send_data(Bytes::copy_from_slice(bytes)));
        sent.map(|()| bytes.len()).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Runs `work` where it may wait for a disk.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Answer<T> + Send + 'static,
) -> Answer<T> {
    spawn_blocking(work).await.unwrap_or_else(|_| {
        let message = "an internal check failed; report this as a bug in dropwright";
        Err(Refusal(StatusCode::INTERNAL_SERVER_ERROR, message.into()))
    })
}

pub trait Amend {
    fn with(self, name: HeaderName, value: &str) -> Self;
    fn coded(self, status: StatusCode) -> Self;
}

impl Amend for Reply {
    fn with(mut self, name: HeaderName, value: &str) -> Self {
        self.headers_mut().extend(HeaderValue::from_str(value).map(|value| (name, value)));
        self
    }

    fn coded(mut self, status: StatusCode) -> Self {
        *self.status_mut() = status;
        self
    }
}

impl Refusal {
    pub fn bad(message: impl Into<String>) -> Self {
        Self(StatusCode::BAD_REQUEST, message.into())
    }

    pub fn missing(message: impl Into<String>) -> Self {
        Self(StatusCode::NOT_FOUND, message.into())
    }

    pub fn reply(self) -> Reply {
        json(&json!({ "error": self.1 })).coded(self.0)
    }
}

impl From<Fault> for Refusal {
    fn from(fault: Fault) -> Self {
        let status = match fault.code() {
            Code::BadPath => StatusCode::BAD_REQUEST,
            Code::Clash => StatusCode::CONFLICT,
            Code::Limit => StatusCode::PAYLOAD_TOO_LARGE,
            Code::DiskFull => StatusCode::INSUFFICIENT_STORAGE,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self(status, fault.to_string())
    }
}
