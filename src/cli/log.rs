//! The log, on standard error.

use std::{
    io::{self, ErrorKind, IsTerminal, Write},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use serde_json::json;
use tracing::{Level, Metadata};
use tracing_subscriber::{
    EnvFilter,
    fmt::{MakeWriter, time::FormatTime},
};

use super::{args::LogFormat, progress};
use crate::{report::RUN_LOG, stdio};

struct LocalTime;

/// Where the lines go, and in which form.
#[derive(Clone, Copy)]
struct Log {
    format: LogFormat,
    /// Standard error leads to the system journal, which reads a priority in front of each line.
    is_journald: bool,
}

/// Takes one whole line. A log that cannot be written stops no run.
struct Line {
    log: Log,
    level: Level,
}

/// How many lines have been given up since the last one that was written.
static LOST: AtomicU64 = AtomicU64::new(0);

pub fn start(format: LogFormat, quiet: bool, with_runs: bool) {
    let usual = match (quiet, with_runs) {
        (true, _) => "warn".to_owned(),
        (false, true) => "warn,dropwright=info".to_owned(),
        (false, false) => format!("warn,dropwright=info,{RUN_LOG}=off"),
    };
    let chosen = std::env::var("RUST_LOG").ok().filter(|text| !text.is_empty());
    // A value that is mistyped, or meant for another program, must not hide errors.
    let chosen = chosen.and_then(|text| format!("warn,{text}").parse().ok());
    let filter = chosen.unwrap_or_else(|| EnvFilter::new(usual));
    let log = Log::new(format);
    let lines =
        tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_writer(log);
    let is_coloured = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    match format {
        LogFormat::Json => lines.json().flatten_event(true).init(),
        // The system journal stamps each line itself.
        LogFormat::Text if log.is_journald => lines.with_ansi(false).without_time().init(),
        LogFormat::Text => lines.with_ansi(is_coloured).with_timer(LocalTime).init(),
    }
}

/// The last word of a command that could not do its work. No log level hides it.
pub fn fatal(format: LogFormat, message: &str) {
    let log = Log::new(format);
    log.write(Level::ERROR, log.error_line(message).as_bytes());
}

impl Log {
    fn new(format: LogFormat) -> Self {
        // A child of a service inherits the variable, even if its standard error leads elsewhere.
        let stream = rustix::fs::fstat(io::stderr()).ok();
        let stream = stream.map(|stream| format!("{}:{}", stream.st_dev, stream.st_ino));
        let is_journald = stream.is_some() && stream == std::env::var("JOURNAL_STREAM").ok();
        Self { format, is_journald }
    }

    fn error_line(self, message: &str) -> String {
        let now = jiff::Timestamp::now();
        match self.format {
            LogFormat::Json => {
                format!("{}\n", json!({ "timestamp": now, "level": "ERROR", "message": message }))
            }
            LogFormat::Text => format!("error: {message}\n"),
        }
    }

    fn write(self, level: Level, line: &[u8]) {
        let lost = LOST.swap(0, Relaxed);
        let mut text = Vec::new();
        if lost > 0 {
            let notice = format!("nobody read standard error for a while; lines lost: {lost}");
            text.extend(
                self.priority(Level::ERROR).bytes().chain(self.error_line(&notice).bytes()),
            );
        }
        text.extend(self.priority(level).as_bytes().iter().chain(line));
        let written = progress::suspend(|| stdio::ERR.write(&text));
        if written.is_err_and(|error| error.kind() == ErrorKind::TimedOut) {
            LOST.fetch_add(lost + 1, Relaxed);
        }
    }

    /// The prefixes of `sd-daemon(3)`.
    fn priority(self, level: Level) -> &'static str {
        match level {
            _ if !self.is_journald => "",
            Level::ERROR => "<3>",
            Level::WARN => "<4>",
            Level::INFO => "<6>",
            _ => "<7>",
        }
    }
}

impl MakeWriter<'_> for Log {
    type Writer = Line;

    fn make_writer(&self) -> Line {
        Line { log: *self, level: Level::INFO }
    }

    fn make_writer_for(&self, event: &Metadata<'_>) -> Line {
        Line { log: *self, level: *event.level() }
    }
}

impl FormatTime for LocalTime {
    fn format_time(
        &self,
        out: &mut tracing_subscriber::fmt::format::Writer<'_>,
    ) -> std::fmt::Result {
        write!(out, "{}", jiff::ZonedDateTime::now().strftime("%Y-%m-%d %H:%M:%S"))
    }
}

impl Write for Line {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.log.write(self.level, bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
