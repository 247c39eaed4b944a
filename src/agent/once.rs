//! `--once`: try each input once, also those that the runs feed to other rules, and end.

use std::{
    collections::HashSet,
    path::PathBuf,
    sync::{Arc, atomic::Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use super::{
    Agent, Setup, TICK, inbox::Message, scheduler::Once, supervisor::Supervisor, watcher::Hint,
};
use crate::notify::{Monitor, Notifier};

impl Agent {
    /// Gives whether all went well. `only` limits it to these inputs.
    pub fn once(self: &Arc<Self>, setup: &Setup, only: Option<HashSet<PathBuf>>) -> bool {
        self.adopt(setup);
        self.do_chores(setup);
        let once = Once::new(only, Instant::now());
        let is_of_all = once.is_of_all_inputs();
        let mut supervisor = Supervisor::new(self, Some(once));
        while !self.is_stopping() {
            supervisor.turn(TICK);
            if let Some(fault) = supervisor.refusal() {
                self.report_fault(fault);
                return false;
            }
            if supervisor.is_idle() {
                if !self.was_fed.swap(false, Relaxed) {
                    break;
                }
                supervisor.tell_all(|| Message::Hint(Hint::EventsLost));
            }
        }
        supervisor.stop();
        if self.is_stopping() {
            return true;
        }
        self.do_chores(setup);
        let has_problems = self.board.rules().iter().any(|rule| !rule.1.lock().problems.is_empty());
        let is_overdue = is_of_all && self.monitor(&mut Monitor::default()).unwrap_or(false);
        self.notify_once();
        !has_problems && !is_overdue && !self.saw_trouble.load(Relaxed)
    }

    fn notify_once(self: &Arc<Self>) {
        let mut notifier = Notifier::default();
        if !self.services.journal.is_read_only()
            && let Err(fault) =
                notifier.send(&self.services.journal, &self.services.channels, &self.services.stop)
        {
            self.report_fault(fault);
        }
        while notifier.is_busy() && !self.is_stopping() {
            thread::sleep(Duration::from_millis(5));
        }
    }
}
