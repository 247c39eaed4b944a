//! The agent as a service: watch until stopped, reload on SIGHUP, and keep systemd informed.

use std::{
    collections::HashSet,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc::Sender,
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use sd_notify::NotifyState;

use super::{
    Agent, GRACE, Setup, TICK,
    keeper::{Keeper, Message},
};
use crate::notify::Notifier;

const SECOND: Duration = Duration::from_secs(1);
const CHORES: Duration = Duration::from_secs(60);

/// Reads the configuration again. An error is a message for the log.
pub type Reload = Arc<dyn Fn() -> Result<Setup, String> + Send + Sync>;

struct Service {
    agent: Arc<Agent>,
    setup: Arc<Setup>,
    /// Of the present rules, and of earlier ones whose last runs have not ended.
    keepers: Vec<(Sender<Message>, JoinHandle<()>)>,
    reloading: Option<JoinHandle<Result<Setup, String>>>,
    chores: Option<JoinHandle<()>>,
    next_chores: Instant,
    /// How many other agents had been evicted when the chores last began.
    evictions: u64,
    status: String,
}

impl Agent {
    /// Returns once the stop flag is set and the runs have ended. `hangup` is set by SIGHUP.
    pub fn watch(self: &Arc<Self>, setup: Setup, hangup: &AtomicBool, reload: &Reload) {
        let mut service = Service {
            agent: Arc::clone(self),
            setup: Arc::new(setup),
            keepers: Vec::new(),
            reloading: None,
            chores: None,
            next_chores: Instant::now(),
            evictions: 0,
            status: String::new(),
        };
        service.start_rules();
        let agent = Arc::clone(self);
        thread::spawn(move || agent.tell_the_world());
        tell_systemd(&[NotifyState::Ready]);
        let watchdog = sd_notify::watchdog_enabled().map(|timeout| timeout / 3);
        let (mut last_ping, mut last_status) = (None::<Instant>, None::<Instant>);
        while !self.is_stopping() {
            self.dispatcher.tick();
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
            thread::sleep(watchdog.map_or(TICK, |every| every.min(TICK)));
        }
        service.stop();
    }

    fn tell_the_world(self: &Arc<Self>) {
        let mut notifier = Notifier::default();
        while !self.is_stopping() {
            // A journal that is out of reach is reported by whatever needs it more.
            let _ = self.check_overdue().and_then(|_| {
                notifier.send(&self.services.journal, &self.services.channels, &self.services.stop)
            });
            thread::sleep(SECOND / 2);
        }
    }
}

impl Service {
    fn start_rules(&mut self) {
        self.retire();
        self.agent.adopt(&self.setup);
        for (rule, health) in self.agent.board.rules() {
            let folders = rule.intake.selector().folders();
            tracing::info!(
                rule = rule.name,
                "watching {}",
                folders.iter().map(|f| format!("{f:?}")).collect::<Vec<_>>().join(", ")
            );
            let keeper = Keeper::new(&self.agent, rule.clone(), health, None);
            self.keepers.push((keeper.post.clone(), thread::spawn(|| keeper.watch())));
        }
    }

    fn retire(&mut self) {
        self.keepers
            .retain(|(post, thread)| post.send(Message::Retire).is_ok() && !thread.is_finished());
    }

    fn reload(&mut self, hangup: &AtomicBool, reload: &Reload) {
        if self.reloading.is_none() && hangup.swap(false, Relaxed) {
            let now = NotifyState::monotonic_usec_now().ok();
            tell_systemd(&[NotifyState::Reloading].into_iter().chain(now).collect::<Vec<_>>());
            let reload = Arc::clone(reload);
            self.reloading = Some(thread::spawn(move || reload()));
        }
        let Some(thread) = self.reloading.take_if(|thread| thread.is_finished()) else { return };
        match thread.join().unwrap_or_else(|_| Err("reading it failed".into())) {
            Ok(setup) => {
                self.setup = Arc::new(setup);
                self.start_rules();
                tracing::info!("reloaded the configuration");
            }
            Err(message) => tracing::error!("not reloaded, the old rules keep running: {message}"),
        }
        tell_systemd(&[NotifyState::Ready]);
    }

    fn do_chores(&mut self) {
        let evictions = self.agent.services.journal.evictions();
        if (Instant::now() >= self.next_chores || evictions != self.evictions)
            && self.chores.as_ref().is_none_or(JoinHandle::is_finished)
        {
            self.evictions = evictions;
            self.next_chores = Instant::now() + self.setup.keep_history.clamp(SECOND, CHORES);
            let (agent, setup) = (Arc::clone(&self.agent), Arc::clone(&self.setup));
            self.chores = Some(thread::spawn(move || agent.do_chores(&setup)));
        }
    }

    fn update_status(&mut self) {
        let rules = self.agent.board.rules();
        let waiting: usize = rules.iter().map(|(_, health)| health.lock().waiting.len()).sum();
        let running = self.agent.dispatcher.running().len();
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

    fn stop(mut self) {
        tell_systemd(&[NotifyState::Stopping]);
        self.retire();
        let deadline = Instant::now() + GRACE;
        while self.keepers.iter().any(|(_, thread)| !thread.is_finished())
            && Instant::now() < deadline
        {
            self.agent.dispatcher.tick();
            thread::sleep(Duration::from_millis(10));
        }
        tracing::info!("stopped");
    }
}

impl Keeper {
    fn watch(mut self) {
        let journal = Arc::clone(&self.agent.services.journal);
        let mut asked = HashSet::new();
        let mut next_ask = Instant::now();
        let mut next_expiry = Instant::now();
        self.note_mounts();
        self.recover();
        while !self.is_retired {
            self.sit_out_outage();
            if Instant::now() >= next_expiry {
                next_expiry = Instant::now() + if self.expire() { SECOND } else { CHORES };
            }
            if Instant::now() >= next_ask {
                next_ask = Instant::now() + SECOND;
                // A journal that is out of reach is reported by whatever needs it more.
                self.heed(journal.asked(self.rule.id).unwrap_or_default(), &mut asked);
            }
            if self.recovery.is_some_and(|pause| pause.until <= Instant::now()) {
                self.recover();
            }
            if self.scout.keep_up(&journal) {
                self.drop_stale_retries();
            }
            self.work();
            self.listen(next_ask.min(self.scout.next()));
        }
        while !self.busy.is_empty() {
            self.agenda = Default::default();
            self.listen(Instant::now() + SECOND);
        }
    }

    /// Takes up the inputs that `retry` has newly asked for.
    fn heed(&mut self, now_asked: Vec<PathBuf>, asked: &mut HashSet<PathBuf>) {
        for path in now_asked.iter().filter(|path| !asked.contains(*path)) {
            if let Some(paused) = self.paused.get_mut(path) {
                paused.pause.until = Instant::now();
            }
            if let Some(recovery) = &mut self.recovery {
                recovery.until = Instant::now();
            }
        }
        self.stale.extend(now_asked.iter().cloned());
        *asked = now_asked.into_iter().collect();
    }
}

/// Does nothing without systemd, and the agent works whether systemd listens or not.
fn tell_systemd(state: &[NotifyState<'_>]) {
    let _ = sd_notify::notify(state);
}
