//! An agent's own lease: taking it, renewing it, and knowing when it may have run out.

use std::{
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    time::Duration,
};

use jiff::Timestamp;
use rustix::time::{ClockId, clock_gettime};

use super::{Member, eviction};
use crate::{
    fault::{Code, Fault, Result},
    fs::text::printable,
    journal::{
        db::{Db, Mode, Tx, params},
        postgres::CLOCK,
    },
};

/// The time from an agent's enrolment to its eviction. Each run belongs to one.
#[derive(Debug, Default)]
pub struct Term {
    pub agent: String,
    /// The [`uptime`] before which the lease cannot have expired.
    sure_until: AtomicI64,
    /// After an outage the others get some time to renew their leases too.
    lenient_until: AtomicI64,
    /// How far the database's clock is ahead of this machine's, in milliseconds.
    skew: AtomicI64,
}

impl Term {
    /// Fails if other agents may have taken over the runs of this term.
    pub fn check(&self) -> Result<()> {
        if uptime() < self.sure_until.load(Relaxed) {
            return Ok(());
        }
        let cause = "this agent could not renew its lease in time";
        Err(Fault::new(Code::Stopped, cause, "its runs go on here or elsewhere"))
    }

    /// The time on the database's clock.
    pub fn now(&self) -> Timestamp {
        let now = Timestamp::now();
        Timestamp::from_millisecond(now.as_millisecond() + self.skew.load(Relaxed)).unwrap_or(now)
    }

    pub(super) fn may_evict(&self) -> bool {
        self.check().is_ok() && uptime() >= self.lenient_until.load(Relaxed)
    }

    /// Notes that a request made at `asked` has moved the lease's end to `expires`.
    fn extend(&self, asked: i64, lease: i64, expires: i64) {
        self.sure_until.store(asked + lease, Relaxed);
        self.skew.store(expires - lease - Timestamp::now().as_millisecond(), Relaxed);
    }
}

impl Member {
    fn lease(&self) -> i64 {
        self.server.lease.as_millis() as i64
    }

    pub(super) fn enrol(&self, db: &mut dyn Db) -> Result<()> {
        let asked = uptime();
        let (agent, expires) = Tx::run(db, Mode::WriteAlone { durable: true }, |tx| {
            if self.has_left.load(Relaxed) {
                return Err(Fault::new(Code::Stopped, "the agent is stopping", "start it again"));
            }
            let taken: Vec<String> = tx.all("SELECT name FROM agents", &[], |row| row.get(0))?;
            let mut name = self.server.agent.clone();
            for number in 2.. {
                if !taken.contains(&name) {
                    break;
                }
                name = format!("{}-{number}", self.server.agent);
            }
            let (session, expires) = (self.session.as_str(), tx.now()? + self.lease());
            let sql = "INSERT INTO agents (session, name, expires, machine, pid)
                VALUES (?1, ?2, ?3, ?4, ?5)";
            let pid = i64::from(std::process::id());
            tx.send(sql, params![session, &*name, expires, eviction::machine(), pid])?;
            let sql = "INSERT INTO places (session, path) VALUES (?1, ?2) ON CONFLICT DO NOTHING";
            for place in self.places.lock().iter() {
                tx.send(sql, params![session, &**place])?;
            }
            Ok((name, expires))
        })?;
        let term = Term { agent, ..Term::default() };
        term.extend(asked, self.lease(), expires);
        *self.term.lock() = Arc::new(term);
        Ok(())
    }

    /// Renews the lease, and tells the log when the server goes away or comes back.
    pub(super) fn renew(&self, db: &mut dyn Db, is_away: &mut bool) {
        let had_lapsed = self.term().check().is_err();
        let failure = self.try_renew(db).err();
        if self.has_left.load(Relaxed) {
            return;
        }
        // The other connection may have met an outage that this one has missed.
        if let Some(fault) = failure.clone().or_else(|| self.reach.absence())
            && !std::mem::replace(is_away, true)
        {
            tracing::error!("work pauses: {}", printable(&fault.to_string()));
        }
        if had_lapsed || *is_away {
            self.term().lenient_until.store(uptime() + self.lease() / 2, Relaxed);
        }
        if failure.is_none() && std::mem::take(is_away) {
            self.reach.found();
            tracing::info!("the journal is back, and work goes on");
        }
    }

    fn try_renew(&self, db: &mut dyn Db) -> Result<()> {
        // One statement and no transaction, so that a freeze cannot leave the row locked.
        let sql = format!(
            "UPDATE agents SET expires = {CLOCK} + ?2 WHERE session = ?1 RETURNING expires"
        );
        let (asked, params) = (uptime(), params![&*self.session, self.lease()]);
        if let Some(expires) = Tx(db).one(&sql, params, |row| row.get(0))? {
            self.term().extend(asked, self.lease(), expires);
            return Ok(());
        }
        self.term().sure_until.store(0, Relaxed);
        self.enrol(db)?;
        tracing::warn!("this agent was silent past its lease, and the others took its runs over");
        Ok(())
    }
}

/// In milliseconds. Unlike [`std::time::Instant`], it goes on while the machine is suspended.
fn uptime() -> i64 {
    Duration::try_from(clock_gettime(ClockId::Boottime)).unwrap_or_default().as_millis() as i64
}
