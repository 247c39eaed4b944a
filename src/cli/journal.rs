//! `journal copy`, and how the other commands come by their journal.

use std::{
    path::Path,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::Duration,
};

use sd_notify::NotifyState;

use super::{Args, Exit, Failure, output};
use crate::{
    fault::{Code, Fault},
    fs::text::printable,
    journal::{Home, Journal, Lock, Server},
    pool,
    postgres::Address,
};

pub fn copy(args: &Args, url: &str) -> Exit {
    let config = args.load()?;
    let address = Address::parse(url, Path::new("."))
        .map_err(|mistake| Failure::Usage(mistake.to_string()))?;
    if !Journal::is_in(&config.state_dir) {
        let cause = format!("there is no SQLite journal in {}", config.state_dir.display());
        return Err(Fault::new(Code::Unavailable, cause, "check `state-dir`").into());
    }
    let folder = Home::Folder(config.state_dir);
    let _lock = lock(&folder)?;
    let (place, lease) = (address.to_string(), Server::USUAL_LEASE);
    let server = Home::Server(Box::new(Server { address, agent: String::new(), lease }));
    let runs = Journal::open(&server)?.copy_from(&Journal::read_only(&folder)?)?;
    if !args.quiet {
        let plural = if runs == 1 { "" } else { "s" };
        output::print(&format!("copied the journal, with {runs} run{plural}, to {place}\n"));
    }
    Ok(true)
}

/// A SQLite journal is for one agent. A server's needs no lock.
pub fn lock(home: &Home) -> Result<Option<Lock>, Failure> {
    let Home::Folder(state_dir) = home else { return Ok(None) };
    Lock::take(state_dir)?.map(Some).ok_or_else(|| Failure::Locked(state_dir.clone()))
}

/// Waits while the journal's server is out of reach. False if the agent was stopped meanwhile.
pub fn wait_for(home: &Home, stop: &AtomicBool) -> bool {
    let mut told = String::new();
    loop {
        // On a thread, since a server that is silent must not delay a stop.
        let probe = pool::spawn("probe", {
            let home = home.clone();
            move || home.absence()
        });
        // Opening the journal then reports what is wrong, if anything is.
        let Ok(probe) = probe else { return true };
        while !probe.is_finished() {
            if stop.load(Relaxed) {
                return false;
            }
            thread::sleep(Duration::from_millis(2));
        }
        let Ok(Some(fault)) = probe.join() else { return true };
        let message = format!("waiting to start: {}", printable(&fault.to_string()));
        if message != told {
            tracing::error!("{message}");
        }
        let _ = sd_notify::notify(&[
            NotifyState::Status(&message),
            NotifyState::ExtendTimeoutUsec(60_000_000),
        ]);
        told = message;
        thread::sleep(Duration::from_millis(500));
    }
}
