//! The agent as a service: watch until stopped, reload on SIGHUP, and keep systemd informed.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use sd_notify::NotifyState;

use super::{Agent, Setup, TICK, supervisor::Supervisor};
use crate::{
    notify::{Monitor, Notifier},
    pool,
};

const SECOND: Duration = Duration::from_secs(1);
const CHORES: Duration = Duration::from_secs(60);

/// Reads the configuration again. An error is a message for the log.
pub type Reload = Arc<dyn Fn() -> Result<Setup, String> + Send + Sync>;

/// What the main thread looks after while the agent watches.
struct Service {
    agent: Arc<Agent>,
    setup: Arc<Setup>,
    supervisor: Supervisor,
    notifier: Option<JoinHandle<()>>,
    reloading: Option<JoinHandle<Result<Setup, String>>>,
    chores: Option<JoinHandle<()>>,
    next_chores: Instant,
    /// How many other agents had been evicted when the chores last began.
    evictions: u64,
    status: String,
}

impl Agent {
    /// Runs the rules of `setup`, which has been adopted. Returns once the stop flag is set and the
    /// runs have ended. `hangup` is set by SIGHUP.
    pub fn watch(self: &Arc<Self>, setup: Setup, hangup: &AtomicBool, reload: &Reload) {
        let mut service = Service {
            agent: Arc::clone(self),
            setup: Arc::new(setup),
            supervisor: Supervisor::new(self, None),
            notifier: None,
            reloading: None,
            chores: None,
            next_chores: Instant::now(),
            evictions: 0,
            status: String::new(),
        };
        service.log_rules();
        tell_systemd(&[NotifyState::Ready]);
        let watchdog = sd_notify::watchdog_enabled().map(|timeout| timeout / 3);
        let (mut last_ping, mut last_status) = (None::<Instant>, None::<Instant>);
        while !self.is_stopping() {
            service.keep_notifying();
            service.reload(hangup, reload);
            service.do_chores();
            if last_status.is_none_or(|last| last.elapsed() >= SECOND) {
                service.update_status();
                last_status = Some(Instant::now());
            }
            if watchdog.is_some_and(|every| last_ping.is_none_or(|last| last.elapsed() >= every)) {
                tell_systemd(&[NotifyState::Watchdog]);
                last_ping = Some(Instant::now());
            }
            service.supervisor.turn(watchdog.map_or(TICK, |every| every.min(TICK)));
        }
        tell_systemd(&[NotifyState::Stopping]);
        service.supervisor.stop();
        tracing::info!("stopped");
    }

    fn send_notices(self: &Arc<Self>) {
        let (mut monitor, mut notifier) = (Monitor::default(), Notifier::default());
        while !self.is_stopping() {
            // A journal that is out of reach is reported by whatever needs it more.
            let _ = self.monitor(&mut monitor).and_then(|_| {
                notifier.send(&self.services.journal, &self.services.channels, &self.services.stop)
            });
            thread::sleep(SECOND / 2);
        }
    }
}

impl Service {
    fn log_rules(&self) {
        for (rule, _) in self.agent.board.rules() {
            let folders = rule.intake.selector().folders();
            tracing::info!(
                rule = rule.name,
                "watching {}",
                folders.iter().map(|f| format!("{f:?}")).collect::<Vec<_>>().join(", ")
            );
        }
    }

    fn reload(&mut self, hangup: &AtomicBool, reload: &Reload) {
        if self.reloading.is_none() && hangup.swap(false, Relaxed) {
            let now = NotifyState::monotonic_usec_now().ok();
            tell_systemd(&[NotifyState::Reloading].into_iter().chain(now).collect::<Vec<_>>());
            let reload = Arc::clone(reload);
            self.reloading = self.spawn("reload", move || reload());
            if self.reloading.is_none() {
                tell_systemd(&[NotifyState::Ready]);
            }
        }
        let Some(thread) = self.reloading.take_if(|thread| thread.is_finished()) else { return };
        match thread.join().unwrap_or_else(|_| Err("reading it failed".into())) {
            Ok(setup) => {
                self.setup = Arc::new(setup);
                self.agent.adopt(&self.setup);
                self.supervisor.follow_board();
                self.log_rules();
                tracing::info!("reloaded the configuration");
            }
            Err(message) => tracing::error!("not reloaded, the old rules keep running: {message}"),
        }
        tell_systemd(&[NotifyState::Ready]);
    }

    /// Starts the thread for notifications, and starts it again if it has died.
    fn keep_notifying(&mut self) {
        if self.notifier.as_ref().is_none_or(JoinHandle::is_finished) {
            let agent = Arc::clone(&self.agent);
            self.notifier = self.spawn("notifier", move || agent.send_notices());
        }
    }

    fn spawn<T: Send + 'static>(
        &self,
        name: &str,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Option<JoinHandle<T>> {
        pool::spawn(name, work).map_err(|fault| self.agent.report_fault(fault)).ok()
    }

    fn do_chores(&mut self) {
        let evictions = self.agent.services.journal.evictions();
        if (Instant::now() >= self.next_chores || evictions != self.evictions)
            && self.chores.as_ref().is_none_or(JoinHandle::is_finished)
        {
            self.evictions = evictions;
            self.next_chores = Instant::now() + self.setup.keep_history.clamp(SECOND, CHORES);
            let (agent, setup) = (Arc::clone(&self.agent), Arc::clone(&self.setup));
            self.chores = self.spawn("chores", move || agent.do_chores(&setup));
        }
    }

    fn update_status(&mut self) {
        let rules = self.agent.board.rules();
        let waiting: usize = rules.iter().map(|(_, health)| health.lock().waiting.len()).sum();
        let running = self.agent.workers.running().len();
        let (count, plural) = (rules.len(), if rules.len() == 1 { "" } else { "s" });
        let mut status = format!("{count} rule{plural}, {running} running, {waiting} waiting");
        for (rule, _) in rules.iter().filter(|(_, health)| !health.lock().problems.is_empty()) {
            status += &format!("; {} is unavailable", rule.name);
        }
        if status != self.status {
            tell_systemd(&[NotifyState::Status(&status)]);
            self.status = status;
        }
    }
}

/// Does nothing without systemd, and the agent works whether systemd listens or not.
fn tell_systemd(state: &[NotifyState<'_>]) {
    let _ = sd_notify::notify(state);
}
