//! Gives each rule's loop its steps, and notices a loop that has died or stands still.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        mpsc::{self, Receiver, Sender},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{
    Agent, TICK,
    board::Health,
    executor::{Executor, Gauge, Task},
    inbox::{Inbox, Message},
    rule_loop::{Link, Next, RuleLoop},
    scheduler::Once,
};
use crate::{
    fault::{Fault, contained},
    fs::text::printable,
    meter::{Limits, Meter},
    pause::Pause,
    pool,
    rule::Rule,
    setting::Span,
    store::Share,
};

/// How many loops may be in a step at one time, not counting those that hang.
const THREADS: usize = 4;
/// A loop whose step has shown no sign of life for this long is reported.
const PATIENCE: Span = Span::secs(20);
/// How long runs get to end after SIGTERM. What is not done by then is redone at the next start.
const GRACE: Duration = Duration::from_secs(4);

/// Owns the loops of all rules, on the main thread. It makes no file calls, so nothing can hold it up.
///
/// Messages for a loop are gathered here. When a loop has news or its timer has run out, it moves
/// to a thread of the executor for one step, and then comes back. A loop that panics is made anew.
/// One that stands still is only reported, since it may wake up and still owns its inputs.
pub struct Supervisor {
    agent: Arc<Agent>,
    once: Option<Once>,
    executor: Arc<Executor<()>>,
    /// Of the present rules, and of earlier ones whose last runs have not ended.
    slots: BTreeMap<usize, Slot>,
    next_id: usize,
    sender: Sender<(usize, Event)>,
    events: Receiver<(usize, Event)>,
    next_tick: Instant,
}

struct Slot {
    rule: Arc<Rule>,
    link: Link,
    inbox: Inbox,
    shares: Arc<[Share]>,
    phase: Phase,
    is_retired: bool,
    /// The pause before its last restart.
    restart: Option<Pause>,
}

enum Phase {
    Resting(Box<RuleLoop>, Next),
    /// The gauge is on the pulse of its meter.
    Stepping(Gauge),
    /// It is made anew at this time.
    Dead(Instant),
}

enum Event {
    Message(Message),
    /// `None` if the step has panicked.
    Stepped(Option<(Box<RuleLoop>, Next)>),
}

impl Supervisor {
    pub fn new(agent: &Arc<Agent>, once: Option<Once>) -> Self {
        let (sender, events) = mpsc::channel();
        let (agent, executor, slots) = (Arc::clone(agent), Executor::new(THREADS), BTreeMap::new());
        let next_tick = Instant::now();
        let mut supervisor =
            Self { agent, once, executor, slots, next_id: 0, sender, events, next_tick };
        supervisor.follow_board();
        supervisor
    }

    /// Makes the loops those of the rules on the board: it starts, reconfigures and retires them.
    pub fn follow_board(&mut self) {
        let mut rules = self.agent.board.rules();
        for slot in self.slots.values_mut() {
            match rules.iter().position(|(_, health)| Arc::ptr_eq(health, &slot.link.health)) {
                Some(index) => {
                    slot.rule = rules.remove(index).0;
                    slot.inbox.put(Message::Reconfigure(Arc::clone(&slot.rule)));
                }
                None => slot.retire(),
            }
        }
        rules.into_iter().for_each(|(rule, health)| self.add(rule, health));
    }

    fn add(&mut self, rule: Arc<Rule>, health: Arc<Mutex<Health>>) {
        let (id, sender) = (self.next_id, self.sender.clone());
        self.next_id += 1;
        let link = Link {
            // Once the supervisor is gone, the process is about to end.
            post: Arc::new(move |message| _ = sender.send((id, Event::Message(message)))),
            health,
            meter: Arc::new(Meter::new(Limits::default(), Arc::clone(&self.agent.services.stop))),
        };
        let slot = Slot {
            rule,
            link,
            inbox: Inbox::default(),
            shares: Arc::default(),
            phase: Phase::Dead(Instant::now()),
            is_retired: false,
            restart: None,
        };
        self.slots.insert(id, slot);
    }

    pub fn tell_all(&mut self, message: impl Fn() -> Message) {
        self.slots.values_mut().for_each(|slot| slot.inbox.put(message()));
    }

    /// With `--once`: no loop has anything left to do.
    pub fn is_idle(&self) -> bool {
        let is_idle = |slot: &Slot| match slot.phase {
            Phase::Resting(_, next) => next == Next::Idle && !slot.inbox.has_news,
            Phase::Stepping(_) => false,
            Phase::Dead(_) => slot.restart.is_some(),
        };
        self.slots.values().all(is_idle)
    }

    /// Set while work waits, and the system allows no thread for it.
    pub fn refusal(&self) -> Option<Fault> {
        self.executor.refusal().or_else(|| self.agent.workers.refusal())
    }

    /// Starts the steps that are due, and waits until something happens, but no longer than `longest`.
    pub fn turn(&mut self, longest: Duration) {
        let now = Instant::now();
        if now >= self.next_tick {
            self.next_tick = now + TICK;
            self.executor.tick();
            self.agent.workers.tick();
            let refusal = self.executor.refusal();
            self.slots.values_mut().for_each(|slot| slot.check(refusal.as_ref()));
        }
        let until = self.start_steps(now).min(now + longest);
        let first = self.events.recv_timeout(until.saturating_duration_since(Instant::now())).ok();
        for (id, event) in first.into_iter().chain(self.events.try_iter().take(100_000)) {
            let Some(slot) = self.slots.get_mut(&id) else { continue };
            match event {
                Event::Message(message) => slot.inbox.put(message),
                Event::Stepped(Some((_, Next::Ended))) => _ = self.slots.remove(&id),
                Event::Stepped(Some((rule_loop, next))) => {
                    slot.shares = Arc::clone(&rule_loop.shares);
                    slot.phase = Phase::Resting(rule_loop, next);
                }
                Event::Stepped(None) => slot.note_death(),
            }
        }
    }

    /// Ends all loops. After SIGTERM it does not wait long for their runs.
    pub fn stop(mut self) {
        self.slots.values_mut().for_each(Slot::retire);
        let mut deadline = None;
        while !self.slots.is_empty() && self.refusal().is_none() {
            if self.agent.is_stopping()
                && *deadline.get_or_insert(Instant::now() + GRACE) < Instant::now()
            {
                return self.abandon_runs();
            }
            self.turn(TICK / 10);
        }
    }

    /// The journal may be what hangs, so this waits for it only briefly.
    fn abandon_runs(&self) {
        let (journal, (done, result)) = (Arc::clone(&self.agent.services.journal), mpsc::channel());
        if pool::spawn("stop", move || done.send(journal.abandon_runs())).is_ok() {
            let _ = result.recv_timeout(2 * TICK);
        }
    }

    /// Gives the time at which the next one is due.
    fn start_steps(&mut self, now: Instant) -> Instant {
        let mut earliest = self.next_tick;
        self.slots.retain(|_, slot| !(slot.is_retired && matches!(slot.phase, Phase::Dead(_))));
        for (id, slot) in &mut self.slots {
            let due = match slot.phase {
                Phase::Resting(..) if slot.inbox.has_news => now,
                Phase::Resting(_, Next::At(time)) | Phase::Dead(time) => time,
                Phase::Resting(..) | Phase::Stepping(_) => continue,
            };
            if due > now {
                earliest = earliest.min(due);
                continue;
            }
            let meter = Arc::clone(&slot.link.meter);
            let mut rule_loop = match std::mem::replace(
                &mut slot.phase,
                Phase::Stepping(Gauge::new(meter.pulse())),
            ) {
                Phase::Resting(rule_loop, _) => rule_loop,
                _ => {
                    let (rule, link) = (Arc::clone(&slot.rule), slot.link.clone());
                    Box::new(RuleLoop::new(&self.agent, rule, link, self.once.clone()))
                }
            };
            let (id, inbox, sender) = (*id, std::mem::take(&mut slot.inbox), self.sender.clone());
            let (rule, shares) = (slot.rule.id, Arc::clone(&slot.shares));
            self.executor.submit(
                Task { about: (), rule, shares, meter, is_alone: false },
                move || {
                    let next = contained(|| Ok(rule_loop.step(inbox))).ok();
                    _ = sender.send((id, Event::Stepped(next.map(|next| (rule_loop, next)))));
                },
            );
        }
        earliest
    }
}

impl Slot {
    fn retire(&mut self) {
        self.is_retired = true;
        self.inbox.put(Message::Retire);
    }

    /// `refusal` is why no thread can be had.
    fn check(&mut self, refusal: Option<&Fault>) {
        if let Some(fault) = refusal {
            return self.fail(fault.to_string());
        }
        let Phase::Stepping(pulse) = &mut self.phase else { return };
        pulse.read(self.link.meter.pulse());
        if pulse.still_for > PATIENCE.0 {
            let shares: Vec<_> =
                self.shares.iter().map(|share| share.name.to_string_lossy()).collect();
            let suspect = match shares.is_empty() {
                true => "a disk or the journal".to_owned(),
                false => shares.join(" or "),
            };
            self.fail(format!(
                "{suspect} has not answered for {PATIENCE}, so the rule stands still; it goes on when that answers again"
            ));
        }
    }

    fn note_death(&mut self) {
        let pause = Pause::after(self.restart);
        (self.phase, self.restart) = (Phase::Dead(pause.until), Some(pause));
        self.link.health.lock().waiting.clear();
        self.fail("an internal check failed, so the rule is started again; report it as a bug in dropwright".into());
    }

    /// The loop's next whole step clears it.
    fn fail(&self, message: String) {
        let mut health = self.link.health.lock();
        if health.failure.as_ref() != Some(&message) {
            tracing::error!(rule = self.rule.name, "{}", printable(&message));
            health.set_problems(Vec::new(), Some(message));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{
        path::{Path, PathBuf},
        sync::atomic::{AtomicBool, Ordering::Relaxed},
    };

    use super::*;
    use crate::{
        agent::Setup,
        config::Config,
        fault::Result,
        fs::{Opener, Stamp, Writers},
        journal::Journal,
        services::Services,
        store::{Attributes, Events, Features, FolderId, Item, Opened, Source},
    };

    /// An empty folder whose listing panics while the flag is set.
    #[derive(Debug)]
    struct Broken(Arc<AtomicBool>);

    impl Source for Broken {
        fn features(&self, _: &Path) -> Features {
            Features { events: Events::None, is_whole_when_listed: false }
        }
        fn share(&self, _: &Path) -> Option<Share> {
            None
        }
        fn folder_id(&self, _: &Path) -> Result<FolderId> {
            Ok(FolderId::default())
        }
        fn list(&self, _: &Path, _: &mut dyn FnMut(&Path) -> bool) -> Result<Vec<(PathBuf, Item)>> {
            assert!(!self.0.load(Relaxed), "the test has broken this source");
            Ok(Vec::new())
        }
        fn look(&self, _: &Path) -> Result<Option<Item>> {
            Ok(None)
        }
        fn attributes(&self, _: &Path) -> Result<Attributes> {
            Ok(Attributes::default())
        }
        fn writers(&self, _: &[&Path]) -> Writers {
            Writers::None
        }
        fn verify(&self, files: &[(PathBuf, Stamp)]) -> Result<()> {
            Err(crate::store::changed(&files[0].0))
        }
        fn open_with(&self, _: &mut Opener, file: &Path, _: &Stamp, _: &Meter) -> Result<Opened> {
            Err(crate::store::changed(file))
        }
    }

    #[test]
    fn a_loop_that_has_died_is_unhealthy_until_its_restart_works() {
        let (folder, is_broken) = (tempfile::tempdir().unwrap(), Arc::new(AtomicBool::new(true)));
        let mut services =
            Services::new(Arc::new(Journal::in_memory().unwrap()), Arc::default(), None);
        Arc::get_mut(&mut services).unwrap().source = Arc::new(Broken(Arc::clone(&is_broken)));
        let text = "[[rule]]\nname = 'r'\ninput = 'in/*'\ntarget = 'out/'\nwatch = 'poll'";
        let config = Config::from_text(text.into(), folder.path()).unwrap();
        let setup = Setup::new(config, &services.journal, &[]).unwrap();
        let agent = Agent::new(services, Box::new(|_, _| {}));
        agent.adopt(&setup);
        let mut supervisor = Supervisor::new(&agent, None);
        let start = Instant::now();
        for is_unhealthy in [true, false] {
            while agent.board.has_failure() != is_unhealthy {
                assert!(start.elapsed() < Duration::from_secs(60));
                supervisor.turn(TICK);
            }
            assert_eq!(agent.board.rules()[0].1.lock().problems.len(), usize::from(is_unhealthy));
            is_broken.store(false, Relaxed);
        }
    }
}
