//! Ends the terms of agents that have died or fallen silent.

use std::sync::atomic::Ordering::Relaxed;

use rustix::{
    io::Errno,
    process::{Pid, test_kill_process},
};

use super::Member;
use crate::{
    fault::Result,
    fs::text::printable,
    journal::{Journal, Tx, db::params, postgres::Postgres},
};

impl Journal {
    /// Evicts the agents whose leases have expired, and takes on deserted notices. An agent that
    /// `is_starting` also looks for those of its machine that have ended, as its predecessor may have.
    pub(super) fn evict(&self, member: &Member, is_starting: bool) -> Result<()> {
        const DESERTED: &str = "session NOT IN (SELECT session FROM agents)";
        let here = is_starting.then(machine).flatten();
        let gone = |tx: &mut Tx<'_>, locking: &str| -> Result<_> {
            let sql = format!(
                "SELECT session, name, expires < ?2, pid FROM agents
                WHERE session <> ?1 AND (expires < ?2 OR machine = ?3) {locking}"
            );
            let now = tx.now()?;
            let mut agents: Vec<(String, String, bool, i64)> =
                tx.all(&sql, params![self.session(), now, here.as_deref()], |row| {
                    Ok((row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?))
                })?;
            agents.retain(|(_, _, is_expired, pid)| *is_expired || has_ended(*pid));
            Ok(agents)
        };
        let has_notices = format!("SELECT 1 FROM notices WHERE {DESERTED} LIMIT 1");
        let (suspects, has_notices) =
            self.read(|tx| Ok((gone(tx, "")?, tx.any(&has_notices, &[])?)))?;
        if suspects.is_empty() && !has_notices {
            return Ok(());
        }
        // One that froze in the middle of a statement still holds its locks. An agent that
        // runs as another user may not end it, and waits for the server to.
        let sql = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
            WHERE application_name = ?1 AND xact_start IS NOT NULL AND wait_event_type = 'Client'";
        for (session, ..) in &suspects {
            let _ = self.look_up(|tx| tx.any(sql, params![Postgres::name_of(session)]));
        }
        let evicted = self.write_alone(true, |tx| {
            // A renewal does not wait for this transaction to begin, so the rows are locked against it.
            let agents = gone(tx, "FOR UPDATE")?;
            agents.iter().try_for_each(|(session, ..)| remove(tx, session))?;
            tx.send(
                &format!("UPDATE notices SET session = ?1 WHERE {DESERTED}"),
                params![self.session()],
            )?;
            Ok(agents)
        })?;
        for (_, name, ..) in evicted {
            tracing::warn!("agent {} is gone, and its runs are taken over", printable(&name));
            member.evictions.fetch_add(1, Relaxed);
        }
        Ok(())
    }
}

/// A decided run keeps its names reserved until someone has finished it. The runs get a session
/// that no agent has, and that is not the empty one, so each counts as interrupted by a crash.
pub(super) fn remove(tx: &mut Tx<'_>, session: &str) -> Result<()> {
    [
        "DELETE FROM agents WHERE session = ?1",
        "UPDATE rules SET holder = NULL WHERE holder = ?1",
        "DELETE FROM reservations WHERE session = ?1 AND run_id NOT IN (SELECT run_id FROM plans)",
        "UPDATE runs SET attempt = attempt + 1, session = 'gone' WHERE session = ?1
            AND id IN (SELECT id FROM runs WHERE status = 'running' UNION SELECT run_id FROM plans)",
    ]
    .into_iter()
    .try_for_each(|sql| tx.send(sql, params![session]))
}

/// Names the set of processes among which a process id means something.
pub(super) fn machine() -> Option<String> {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    let namespace = std::fs::read_link("/proc/self/ns/pid").ok()?;
    Some(format!("{} {}", boot.trim(), namespace.display()))
}

fn has_ended(pid: i64) -> bool {
    let pid = i32::try_from(pid).ok().and_then(Pid::from_raw);
    pid.is_some_and(|pid| test_kill_process(pid) == Err(Errno::SRCH))
}
