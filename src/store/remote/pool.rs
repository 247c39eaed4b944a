//! The connections of one location, and the pauses that spare its server and its account.

use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::fault::{Fault, Result};

/// Servers and firewalls drop idle connections without a word, so an older one is not used again.
pub const LONGEST_IDLE: Duration = Duration::from_secs(20);
/// For this long after a server was found away, requests fail at once instead of each waiting for it.
const AWAY_PAUSE: Duration = Duration::from_secs(2);
const FIRST_LOGIN_PAUSE: Duration = Duration::from_secs(60);
const LAST_LOGIN_PAUSE: Duration = Duration::from_secs(3600);

pub trait Connection {
    fn is_usable(&self) -> bool;
}

pub enum NoConnection {
    Away(Fault),
    /// Trying again soon could get the account locked.
    Refused(Fault),
}

/// Lends out at most `most` connections. Only one login is tried at a time, so a wrong password is
/// sent once however many runs wait. A server that allows fewer connections gets fewer.
pub struct Pool<C> {
    most: usize,
    state: Mutex<State<C>>,
    changed: Condvar,
}

struct State<C> {
    idle: Vec<(C, Instant)>,
    lent: usize,
    is_connecting: bool,
    /// How many connections were open when the server refused one more.
    allowed: Option<usize>,
    /// Until when no connection is tried, and why.
    pause: Option<(Instant, Fault)>,
    refusals: u32,
}

/// Counts a connection as lent until it is dropped, also by a panic.
struct Loan<'a, C>(&'a Pool<C>);

impl<C: Connection> Pool<C> {
    pub fn new(most: usize) -> Self {
        let (idle, lent, is_connecting, allowed, pause, refusals) = Default::default();
        let state = State { idle, lent, is_connecting, allowed, pause, refusals };
        Self { most, state: Mutex::new(state), changed: Condvar::new() }
    }

    /// Waits for a connection, and runs `work` with it.
    pub fn with<T>(
        &self,
        connect: impl Fn() -> Result<C, NoConnection>,
        work: impl FnOnce(&C) -> Result<T>,
    ) -> Result<T> {
        let connection = self.take(connect)?;
        let _loan = Loan(self);
        let result = work(&connection);
        if result.is_ok() {
            self.state.lock().pause = None;
        }
        if connection.is_usable() {
            self.state.lock().idle.push((connection, Instant::now()));
        }
        result
    }

    /// Why the last connection failed, unless a request has worked since.
    pub fn trouble(&self) -> Option<Fault> {
        self.state.lock().pause.as_ref().map(|(_, fault)| fault.clone())
    }

    /// Says that the server has not answered.
    pub fn note_away(&self, fault: &Fault) {
        let mut state = self.state.lock();
        state.idle.clear();
        state.pause = Some((Instant::now() + AWAY_PAUSE, fault.clone()));
    }

    fn take(&self, connect: impl Fn() -> Result<C, NoConnection>) -> Result<C> {
        let mut state = self.state.lock();
        loop {
            state.idle.retain(|(idle, since)| idle.is_usable() && since.elapsed() < LONGEST_IDLE);
            if let Some((connection, _)) = state.idle.pop() {
                state.lent += 1;
                return Ok(connection);
            }
            if let Some((until, fault)) = &state.pause
                && Instant::now() < *until
            {
                return Err(fault.clone());
            }
            if state.lent == 0 {
                state.allowed = None;
            }
            if state.is_connecting || state.lent >= state.allowed.unwrap_or(self.most) {
                self.changed.wait(&mut state);
                continue;
            }
            let open_before = state.lent;
            state.is_connecting = true;
            let connected = MutexGuard::unlocked(&mut state, &connect);
            state.is_connecting = false;
            self.changed.notify_all();
            match connected {
                Ok(connection) => {
                    (state.lent, state.refusals, state.pause) = (state.lent + 1, 0, None);
                    return Ok(connection);
                }
                Err(_) if open_before > 0 => state.allowed = Some(open_before),
                Err(failure) => return Err(state.begin_pause(failure)),
            }
        }
    }
}

impl<C> State<C> {
    fn begin_pause(&mut self, failure: NoConnection) -> Fault {
        let (length, fault) = match failure {
            NoConnection::Away(fault) => (AWAY_PAUSE, fault),
            NoConnection::Refused(fault) => {
                self.refusals += 1;
                (login_pause(self.refusals), fault)
            }
        };
        self.pause = Some((Instant::now() + length, fault.clone()));
        fault
    }
}

fn login_pause(refusals: u32) -> Duration {
    FIRST_LOGIN_PAUSE.saturating_mul(4u32.saturating_pow(refusals - 1)).min(LAST_LOGIN_PAUSE)
}

impl<C> Drop for Loan<'_, C> {
    fn drop(&mut self) {
        self.0.state.lock().lent -= 1;
        self.0.changed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pause_after_refused_logins_grows_to_an_hour() {
        let minutes = [1, 2, 3, 4, 1000].map(|refusals| login_pause(refusals).as_secs() / 60);
        assert_eq!(minutes, [1, 4, 16, 60, 60]);
    }
}
