//! Several agents on one journal.
//!
//! Each agent has a row in `agents`, with a lease on the database's clock. Whoever finds a lease
//! expired evicts its agent, in one transaction: the row goes, and each of its open runs gets a new
//! attempt and no owner. From then on nothing that the agent does for those runs is stored. If it
//! wakes, it enrols again and starts with nothing.
//!
//! So what belongs to a session that is not in `agents` is deserted, and anyone's to take. The same
//! queries serve SQLite, where that table is empty.

mod eviction;
mod holds;
mod lease;
mod reservations;
mod turns;

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
        mpsc,
    },
    thread,
    time::Duration,
};

use parking_lot::Mutex;

pub use holds::Hold;
pub use lease::Term;
pub(super) use reservations::release as release_names;
pub(super) use turns::{Turn, use_turn};

use super::{
    Journal, RuleId, Server,
    db::params,
    postgres::{Postgres, Reach},
};
use crate::fault::{Code, Fault, Result};

/// An entry of a PostgreSQL index holds about 2,700 bytes.
const LONGEST_PATH: usize = 2600;

/// This process as one of the agents.
pub(super) struct Member {
    server: Server,
    session: String,
    reach: Arc<Reach>,
    term: Mutex<Arc<Term>>,
    /// The places that it has noted. Others forget them once it is evicted.
    pub places: Mutex<HashSet<PathBuf>>,
    holds: Mutex<HashMap<RuleId, Weak<()>>>,
    /// How often it has evicted agents.
    evictions: AtomicU64,
    has_left: AtomicBool,
}

/// Ends the membership when it is dropped, so that no other agent waits for the lease.
pub struct Membership(Arc<Journal>);

impl Journal {
    pub fn is_shared(&self) -> bool {
        self.server.is_some()
    }

    /// Becomes one of the agents of a shared journal, which only they may claim inputs in.
    pub fn join(self: &Arc<Self>) -> Result<Membership> {
        let Some((server, reach)) = &self.server else { return Ok(Membership(Arc::clone(self))) };
        let member = self.member.get_or_init(|| Member {
            server: server.clone(),
            session: self.session.clone(),
            reach: Arc::clone(reach),
            term: Mutex::default(),
            places: Mutex::default(),
            holds: Mutex::default(),
            evictions: AtomicU64::new(0),
            has_left: AtomicBool::new(false),
        });
        self.evict(member, true)?;
        member.enrol(&mut **self.db.lock())?;
        // On a connection of its own: the lease must not wait for other transactions.
        let mut own = Postgres::new(&server.address, &self.session, server.lease, reach)
            .impatient(server.lease / 2);
        let mut is_away = false;
        self.repeat(move |_, member| member.renew(&mut own, &mut is_away))?;
        // Whatever fails here is reported by the renewal, and tried again.
        self.repeat(|journal, member| _ = journal.tend(member))?;
        Ok(Membership(Arc::clone(self)))
    }

    fn repeat(
        self: &Arc<Self>,
        mut job: impl FnMut(&Self, &Member) + Send + 'static,
    ) -> Result<()> {
        let journal = Arc::clone(self);
        let spawned = thread::Builder::new().spawn(move || {
            let Some(member) = journal.member.get() else { return };
            loop {
                thread::sleep((member.server.lease / 10).min(Duration::from_secs(1)));
                if member.has_left.load(Relaxed) {
                    return;
                }
                job(&journal, member);
            }
        });
        spawned.map(drop).map_err(|error| {
            let cause = format!("cannot start a thread: {error}");
            Fault::new(Code::Unavailable, cause, "raise the limit on processes")
        })
    }

    fn tend(&self, member: &Member) -> Result<()> {
        self.release_holds(member)?;
        if member.term().may_evict() {
            self.evict(member, false)?;
        }
        Ok(())
    }

    /// Why this agent can begin nothing for now. The log has said so already.
    pub fn outage(&self) -> Option<Fault> {
        let member = self.member.get()?;
        member.reach.absence().or_else(|| member.term().check().err())
    }

    /// The names of the agents that are alive. Empty unless the journal is shared.
    pub fn agents(&self) -> Result<Vec<String>> {
        self.read(|tx| {
            let (sql, now) =
                ("SELECT name FROM agents WHERE expires >= ?1 ORDER BY name", tx.now()?);
            tx.all(sql, params![now], |row| row.get(0))
        })
    }

    /// What this agent is called among the others.
    pub fn agent(&self) -> Option<String> {
        self.term().map(|term| term.agent.clone())
    }

    /// Rises when an agent has been evicted, and may have left staging folders behind.
    pub fn evictions(&self) -> u64 {
        self.member.get().map_or(0, |member| member.evictions.load(Relaxed))
    }

    /// Fails for a path that the journal could not store.
    pub fn check_path(&self, path: &Path) -> Result<()> {
        if !self.is_shared() || crate::fs::text::of(path).len() <= LONGEST_PATH {
            return Ok(());
        }
        let cause = format!(
            "{} is longer than the {LONGEST_PATH} bytes that a PostgreSQL journal takes",
            path.display()
        );
        Err(Fault::new(Code::BadPath, cause, "send it with a shorter name"))
    }

    pub(super) fn term(&self) -> Option<Arc<Term>> {
        self.member.get().map(Member::term)
    }
}

impl Member {
    fn term(&self) -> Arc<Term> {
        Arc::clone(&self.term.lock())
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        let Some(member) = self.0.member.get() else { return };
        member.has_left.store(true, Relaxed);
        let (journal, (done, wait)) = (Arc::clone(&self.0), mpsc::channel());
        let leave = move || {
            done.send(journal.write_alone(true, |tx| eviction::remove(tx, journal.session())))
        };
        // A stop must not wait for a server that is away. The lease ends by itself.
        if thread::Builder::new().spawn(leave).is_ok() {
            let _ = wait.recv_timeout(Duration::from_millis(600));
        }
    }
}
