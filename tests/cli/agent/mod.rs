//! The watching agent: its threads, its `collect` windows, and what a reload keeps.

mod reload;
mod threads;
mod windows;

use crate::support::{Agent, Site};

impl Site {
    /// Sends SIGHUP, and waits until the agent has read its configuration again.
    pub fn reload(&self, agent: &Agent) {
        let reloads = || self.times_logged(&["reloaded the configuration"]);
        let before = reloads();
        agent.signal(libc::SIGHUP);
        self.until("a reload", || reloads() > before);
    }
}
