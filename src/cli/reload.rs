//! `reload`: sends the agent SIGHUP, and reports whether it took the configuration.
//!
//! A signal has no answer, so this command listens on a socket in the service's runtime folder,
//! and the agent sends the result there.

use std::{os::unix::net::UnixDatagram, path::PathBuf, time::Duration};

use rustix::process::{Pid, Signal};

use super::{Exit, Failure};
use crate::{
    fault::{Code, Fault, OnPath},
    fs,
    setting::Span,
};

/// With the time that `check` may take, this stays below the 90 s after which systemd gives up.
const PATIENCE: Span = Span::secs(60);

/// The agent's end of the socket. It is connected before the configuration is read, so the answer
/// is never about a file that is older than the request.
pub struct Asker(Option<UnixDatagram>);

/// systemd sets the variable for all commands of a unit with `RuntimeDirectory=`.
fn socket_path() -> Option<PathBuf> {
    let folders = std::env::var_os("RUNTIME_DIRECTORY").filter(|folders| !folders.is_empty())?;
    Some(std::env::split_paths(&folders).next()?.join("reload"))
}

pub fn run(pid: i32) -> Exit {
    let usage = |message: &str| Failure::Usage(message.to_owned());
    let agent = Pid::from_raw(pid).ok_or_else(|| usage("give the process id of the agent"))?;
    let path = socket_path().ok_or_else(|| {
        usage("`RUNTIME_DIRECTORY` is not set; use `systemctl reload`, or send the agent SIGHUP")
    })?;
    fs::optional(std::fs::remove_file(&path)).on("remove", &path)?;
    let socket = UnixDatagram::bind(&path).on("listen at", &path)?;
    socket.set_read_timeout(Some(PATIENCE.0)).on("listen at", &path)?;
    let unavailable = |cause: String, remedy| Fault::new(Code::Unavailable, cause, remedy);
    rustix::process::kill_process(agent, Signal::HUP).map_err(|error| {
        unavailable(format!("cannot signal process {pid}: {error}"), "see that the agent runs")
    })?;
    let mut answer = vec![0; 64 << 10];
    let length = socket.recv(&mut answer).map_err(|_| {
        unavailable(format!("the agent has not answered within {PATIENCE}"), "see its log")
    })?;
    match String::from_utf8_lossy(&answer[..length]) {
        reason if reason.is_empty() => Ok(true),
        reason => {
            let cause = format!("the agent has refused the reload: {reason}");
            Err(unavailable(cause, "the old rules keep running").into())
        }
    }
}

impl Asker {
    /// Nobody listens after a plain SIGHUP, and then the answer goes nowhere.
    pub fn connect() -> Self {
        let connect = |path: PathBuf| {
            let socket = UnixDatagram::unbound().ok()?;
            socket.set_write_timeout(Some(Duration::from_secs(1))).ok()?;
            socket.connect(path).ok().map(|()| socket)
        };
        Self(socket_path().and_then(connect))
    }

    /// `refusal` is why the configuration was not taken.
    pub fn answer(self, refusal: Option<&String>) {
        if let Some(socket) = self.0 {
            // The command may have given up, and the log has the result anyway.
            let _ = socket.send(refusal.map_or(&[][..], String::as_bytes));
        }
    }
}
