//! The log, on standard error.

use std::io::{self, IsTerminal, Write};

use serde_json::json;
use tracing_subscriber::{EnvFilter, fmt::time::FormatTime};

use super::{args::LogFormat, progress};

struct LocalTime;

/// Writes between the progress bars. A log that cannot be written stops no run.
struct Stderr;

pub fn start(format: LogFormat, quiet: bool) {
    let usual = if quiet { "warn" } else { "warn,dropwright=info" };
    let chosen = std::env::var("RUST_LOG").ok().filter(|text| !text.is_empty());
    // A value that is mistyped, or meant for another program, must not hide errors.
    let chosen = chosen.and_then(|text| format!("warn,{text}").parse().ok());
    let filter = chosen.unwrap_or_else(|| EnvFilter::new(usual));
    let log =
        tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_writer(|| Stderr);
    let is_coloured = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    match format {
        LogFormat::Json => log.json().flatten_event(true).init(),
        // The system journal stamps each line itself.
        LogFormat::Text if std::env::var_os("JOURNAL_STREAM").is_some() && !is_coloured => {
            log.with_ansi(false).without_time().init();
        }
        LogFormat::Text => log.with_ansi(is_coloured).with_timer(LocalTime).init(),
    }
}

/// The last word of a command that could not do its work. No log level hides it.
pub fn fatal(format: LogFormat, message: &str) {
    let now = jiff::Timestamp::now();
    let line = match format {
        LogFormat::Json => {
            json!({ "timestamp": now, "level": "ERROR", "message": message }).to_string()
        }
        LogFormat::Text => format!("error: {message}"),
    };
    let _ = Stderr.write_all((line + "\n").as_bytes());
}

impl FormatTime for LocalTime {
    fn format_time(
        &self,
        out: &mut tracing_subscriber::fmt::format::Writer<'_>,
    ) -> std::fmt::Result {
        write!(out, "{}", jiff::ZonedDateTime::now().strftime("%Y-%m-%d %H:%M:%S"))
    }
}

impl Write for Stderr {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let _ = progress::suspend(|| io::stderr().write_all(bytes));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
