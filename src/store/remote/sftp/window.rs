//! Keeps many reads or writes of one file under way at once, or the distance to the server would set the speed.

use std::ops::Range;

use futures_util::{Stream, StreamExt, stream};
use russh_sftp::client::error::Error;

/// The most bytes, and the most requests, that one transfer has under way.
pub const WINDOW: u64 = 8 << 20;
pub const MOST_REQUESTS: u64 = 64;

/// Cuts `bytes` into ranges of at most `length`.
pub fn cut(bytes: Range<u64>, length: u64) -> impl Iterator<Item = Range<u64>> {
    let end = bytes.end;
    bytes.step_by(length as usize).map(move |start| start..start.saturating_add(length).min(end))
}

/// Makes one request for each `chunk` of `bytes`, and gives the answers in order.
pub fn requests<F: Future>(
    bytes: Range<u64>,
    chunk: u64,
    window: u64,
    request: impl FnMut(Range<u64>) -> F,
) -> impl Stream<Item = F::Output> + Unpin {
    let at_once = (window / chunk).min(MOST_REQUESTS) as usize;
    stream::iter(cut(bytes, chunk)).map(request).buffered(at_once)
}

/// Waits for the next of several requests. Each may take long, as long as answers keep coming.
pub async fn next<T>(
    answers: &mut (impl Stream<Item = Result<T, Error>> + Unpin),
) -> Result<Option<T>, Error> {
    answers.next().await.transpose()
}
