//! `journal backup` and `journal copy`, and how an agent comes by its journal and leaves it.

use std::{
    path::Path,
    sync::{
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::Duration,
};

use sd_notify::NotifyState;

use super::{Args, Exit, Failure, output};
use crate::{
    config::Config,
    fault::OnPath,
    fs::text::printable,
    journal::{Folder, Home, Journal, Lock, Server},
    pool,
    postgres::Address,
    rule::Rule,
    services::Services,
};

/// How often an agent looks whether its `state-dir` is still there.
const LOOK_EVERY: Duration = Duration::from_millis(250);

pub fn backup(args: &Args, file: &Path) -> Exit {
    let config = args.load()?;
    if let Home::Server(_) = config.journal {
        return Err(Failure::Usage(
            "this journal is in PostgreSQL; back it up with `pg_dump`".into(),
        ));
    }
    let file = std::path::absolute(file).on("create", file)?;
    Journal::back_up(&config.state_dir, &file)?;
    if !args.quiet {
        output::print(&format!("wrote the journal to {}\n", printable(&file.to_string_lossy())));
    }
    Ok(true)
}

pub fn copy(args: &Args, url: &str) -> Exit {
    let config = args.load()?;
    let address = Address::parse(url, Path::new("."))
        .map_err(|mistake| Failure::Usage(mistake.to_string()))?;
    let Config { state_dir, file: config_file, rules, .. } = config;
    Journal::check_exists(&state_dir)?;
    let folder = Home::Folder(Folder { state_dir, config_file });
    let _lock = lock(&folder)?;
    let source = Journal::read_only(&folder)?;
    // If the site has been moved, this makes the journal's paths follow it.
    source.rules(&rules.iter().map(Rule::key).collect::<Vec<_>>())?;
    let (place, lease) = (address.to_string(), Server::USUAL_LEASE);
    let server = Home::Server(Box::new(Server { address, agent: String::new(), lease }));
    let runs = Journal::open(&server)?.copy_from(&source)?;
    if !args.quiet {
        let plural = if runs == 1 { "" } else { "s" };
        output::print(&format!("copied the journal, with {runs} run{plural}, to {place}\n"));
    }
    Ok(true)
}

/// A SQLite journal is for one agent. A server's needs no lock.
pub fn lock(home: &Home) -> Result<Option<Lock>, Failure> {
    let Home::Folder(Folder { state_dir, .. }) = home else { return Ok(None) };
    Lock::take(state_dir)?.map(Some).ok_or_else(|| Failure::Locked(state_dir.clone()))
}

/// Does `work` as an agent of the journal, and then closes that. If the journal or its lock is
/// deleted meanwhile, the work is stopped as by SIGTERM, and the command fails.
pub fn as_agent(services: &Services, lock: Option<&Lock>, work: impl FnOnce() -> Exit) -> Exit {
    let check = || services.journal.check_file().and(lock.map_or(Ok(()), Lock::check));
    let membership = services.journal.join()?;
    let (working, ended) = mpsc::channel::<()>();
    let watch = move || {
        while ended.recv_timeout(LOOK_EVERY) == Err(RecvTimeoutError::Timeout) {
            services.stop.fetch_or(check().is_err(), Relaxed);
        }
    };
    let result = thread::scope(|scope| {
        let _working = working;
        // Without this thread, the journal still refuses every write once its file is gone.
        let _ = thread::Builder::new().spawn_scoped(scope, watch);
        work()
    });
    drop(membership);
    services.journal.close();
    check()?;
    result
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
