//! The work of one rule, a step at a time.

mod health;
mod other_agents;

use std::{
    collections::{BTreeSet, HashSet},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{
    Agent, TICK,
    board::Health,
    checker::{Checker, JournalFault},
    cluster::Role,
    inbox::{Inbox, Message, Post},
    launcher::Launcher,
    scanner::Scanner,
    scheduler::{End, Once, Policy, Scheduler},
    unmatched::Unmatched,
    watcher::Listener,
    window::Window,
};
use crate::{
    commit::{self, Ended, Outcome},
    fault::{Fault, Result},
    fs::text::printable,
    journal::Status,
    meter::Meter,
    pause::Pause,
    ready::{SETTLE_UNSEEN, Seen, UNSEEN_WRITERS},
    retention,
    rule::{Rule, Watch},
    run::most_open_runs,
    store::Share,
};

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);
/// How often the rule's shares are looked up and asked whether they answer.
const PING: Duration = Duration::from_secs(10);

/// Scans a rule's folders, checks its inputs, starts its runs, recovers them, and deletes its old files.
///
/// It has no thread of its own. The supervisor calls [`Self::step`] on a shared thread whenever a
/// message has come or a timer has run out. A step may block on the rule's shares or on the
/// journal, but it waits for nothing else.
pub struct RuleLoop {
    agent: Arc<Agent>,
    rule: Arc<Rule>,
    link: Link,
    once: Option<Once>,
    scanner: Scanner,
    scheduler: Scheduler,
    launcher: Launcher,
    window: Window,
    unmatched: Unmatched,
    role: Role,
    /// The mounts and servers that the rule's folders lie on.
    pub shares: Arc<[Share]>,
    next_ping: Instant,
    next_expiry: Instant,
    next_retries: Instant,
    /// The inputs that `retry` had asked for when the journal was last read.
    asked: HashSet<PathBuf>,
    /// Set while some run of the rule may need recovery.
    recovery: Option<Pause>,
    journal_fault: Option<JournalFault>,
    /// What the scanner from before a reload had seen, until the new one has scanned.
    inherited: Vec<Seen>,
    is_in_outage: bool,
    is_retired: bool,
    has_warned: bool,
}

/// What a loop shares with its supervisor.
#[derive(Clone)]
pub struct Link {
    pub post: Post,
    pub health: Arc<Mutex<Health>>,
    /// Its pulse shows that a long step is not hung.
    pub meter: Arc<Meter>,
}

/// When a loop wants its next step. A message always brings one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Next {
    At(Instant),
    /// It waits for its runs.
    OnMessage,
    /// With `--once`: it has nothing left to do.
    Idle,
    Ended,
}

impl RuleLoop {
    /// This makes no file calls.
    pub fn new(agent: &Arc<Agent>, rule: Arc<Rule>, link: Link, once: Option<Once>) -> Self {
        let (scanner, launcher) = parts(agent, &rule, &link, once.is_none());
        let now = Instant::now();
        // On a server, one call makes both of the listings that show a file to be whole.
        let settle = rule.intake.settle.unwrap_or(SETTLE_UNSEEN);
        let once = once.map(|once| {
            if rule.intake.selector().is_remote() { once.waiting_for(settle) } else { once }
        });
        Self {
            agent: Arc::clone(agent),
            scheduler: Scheduler::new(Policy::of(&rule, most_open_runs()), once.clone()),
            window: Window::Unknown,
            unmatched: Unmatched::default(),
            role: Role::default(),
            shares: Arc::default(),
            next_ping: now,
            next_expiry: now,
            next_retries: now,
            asked: HashSet::new(),
            recovery: None,
            journal_fault: None,
            inherited: Vec::new(),
            is_in_outage: false,
            is_retired: false,
            has_warned: false,
            rule,
            link,
            once,
            scanner,
            launcher,
        }
    }

    pub fn step(&mut self, inbox: Inbox) -> Next {
        self.receive(inbox);
        if self.is_retired {
            return self.retire();
        }
        // The supervisor must know the shares before any of them can hold up a step.
        if self.find_new_shares() {
            return Next::At(Instant::now());
        }
        if self.once.is_none() && self.sits_out_outage() {
            return Next::At(Instant::now() + TICK);
        }
        self.scan();
        self.do_timed_work();
        if self.takes_part() {
            self.check_inputs();
            self.start_runs();
        }
        self.update_health();
        self.next()
    }

    fn receive(&mut self, inbox: Inbox) {
        inbox.outcomes.into_iter().for_each(|outcome| self.note_outcome(outcome));
        inbox.new_rule.into_iter().for_each(|rule| self.reconfigure(rule));
        self.is_retired |= inbox.must_retire;
        if inbox.are_events_lost {
            self.scanner.ask_for_scan();
            self.scheduler.recheck_all();
        } else if inbox.is_folder_gone {
            self.scanner.note_folder_gone();
        }
        let now = Instant::now();
        for path in inbox.looks.iter().filter(|_| !self.is_retired) {
            self.scanner.look(path, now);
            self.scheduler.notice(path);
        }
    }

    /// Inputs keep their ages, their places and the time for which they have settled. Whatever
    /// has failed is tried again at once, since the new settings may have mended it.
    fn reconfigure(&mut self, rule: Arc<Rule>) {
        let now = Instant::now();
        self.inherited.extend(self.scanner.tracker.sightings(self.scheduler.paths(), now));
        (self.scanner, self.launcher) = parts(&self.agent, &rule, &self.link, true);
        self.scheduler.policy = Policy::of(&rule, most_open_runs());
        self.scheduler.resume(|_| true, now);
        self.scheduler.recheck_all();
        self.role.look_at_once();
        self.unmatched = Unmatched::default();
        self.link.health.lock().unmatched.clear();
        (self.rule, self.window, self.next_expiry) = (rule, Window::Unknown, now);
    }

    fn note_outcome(&mut self, Outcome { inputs, result }: Outcome) {
        let end = match result {
            Ended::Run(finished) => {
                self.journal_fault = None;
                let error = finished.run.error.filter(|_| finished.run.status == Status::Retrying);
                error.map_or(End::Finished, End::Retry)
            }
            Ended::Unrecorded(fault) => {
                let error = fault.to_string();
                self.journal_fault = Some(JournalFault { fault, input: inputs.first().cloned() });
                End::Retry(error)
            }
            Ended::NoRun => End::NotRun,
        };
        if matches!(end, End::Retry(_)) {
            self.recovery.get_or_insert(Pause::after(None));
        }
        self.scheduler.ended(&inputs, &end, Instant::now());
    }

    fn retire(&mut self) -> Next {
        self.launcher.close();
        if self.scheduler.has_runs() {
            return Next::OnMessage;
        }
        if self.once.as_ref().is_some_and(Once::is_of_all_inputs) && !self.agent.is_stopping() {
            self.report_inputs_left();
        }
        Next::Ended
    }

    /// True if the rule's shares are others than before. If they are the same, asks each whether
    /// it still answers, so that one which hangs is noticed while the rule is idle.
    fn find_new_shares(&mut self) -> bool {
        if Instant::now() < self.next_ping {
            return false;
        }
        let source = &self.agent.services.source;
        let shares: BTreeSet<Share> =
            self.rule.folders().into_iter().filter_map(|folder| source.share(folder)).collect();
        if !shares.iter().eq(self.shares.iter()) {
            self.shares = shares.into_iter().collect();
            return true;
        }
        let pinged = shares.iter().filter(|share| self.once.is_none() && !share.is_automounted);
        pinged.for_each(|share| source.ping(share));
        self.next_ping = Instant::now() + PING;
        false
    }

    fn scan(&mut self) {
        let services = Arc::clone(&self.agent.services);
        let is_first = self.scanner.first_scan.is_none();
        if is_first {
            // So that a share which goes away before the first run is missed too.
            self.warn_of(services.store.watch_shares(&self.rule.folders()));
            self.recover();
            if self.once.is_some() {
                // Without them the files merely settle afresh.
                self.inherited = services.journal.sightings(self.rule.id).unwrap_or_default();
            }
        }
        if self.scanner.keep_up(self.once.is_none()) {
            self.scanner.tracker.credit(std::mem::take(&mut self.inherited));
            self.forget_gone_inputs();
        }
    }

    /// A `retrying` run whose input someone has taken away would stay so for ever.
    fn forget_gone_inputs(&self) {
        let (journal, source) = (&self.agent.services.journal, &self.agent.services.source);
        if self.scanner.problems.is_empty() {
            // Another agent may have found a file that came after this one's scan.
            let is_there = |path: &Path| {
                self.scanner.tracker.has_file(path)
                    || journal.agent().is_some() && source.exists(path)
            };
            // All are tried again after the next scan.
            let _ = journal.drop_stale_retries(self.rule.id, &is_there);
            let _ = journal.drop_stale_turns(self.rule.id, &is_there);
            let _ = journal.drop_stale_approvals(self.rule.id, &is_there);
        }
    }

    fn do_timed_work(&mut self) {
        let now = Instant::now();
        if now >= self.next_expiry {
            let went_well = self.warn_of(retention::expire(&self.agent.services, &self.rule));
            let pause = if went_well && self.once.is_none() { SECOND } else { MINUTE };
            self.next_expiry = Instant::now() + pause;
        }
        if self.once.is_some() {
            return;
        }
        if now >= self.next_retries {
            self.next_retries = now + SECOND;
            self.take_up_retries(now);
        }
        if self.recovery.is_some_and(|pause| pause.until <= now) {
            self.recover();
        }
    }

    /// Checks the inputs that `retry` has asked for, and ends the pause of those that are new.
    fn take_up_retries(&mut self, now: Instant) {
        // A journal that is out of reach is reported by whatever needs it more.
        let asked = self.agent.services.journal.asked(self.rule.id).unwrap_or_default();
        let asked: HashSet<PathBuf> = asked.into_iter().collect();
        if !asked.is_subset(&self.asked) {
            self.scheduler.resume(|path| asked.contains(path) && !self.asked.contains(path), now);
            self.recovery.iter_mut().for_each(|pause| pause.until = now);
        }
        self.scheduler.recheck(asked.iter().cloned());
        self.asked = asked;
    }

    /// Finishes or erases the runs of this rule that a crash or a fault has left open.
    fn recover(&mut self) {
        let (services, rule) = (&self.agent.services, &self.rule);
        let mut ended = Vec::new();
        let open = services.journal.open_runs(|id| id == rule.id);
        if let Err(fault) =
            open.and_then(|open| commit::recover(services, Some(rule), &open, &mut ended))
        {
            ended.push(Outcome { inputs: Vec::new(), result: Ended::Unrecorded(fault) });
        }
        self.agent.observe(&ended);
        let earlier = self.recovery.take();
        ended.into_iter().for_each(|outcome| self.note_outcome(outcome));
        self.recovery = self.recovery.map(|_| Pause::after(earlier));
        self.scheduler.recheck_held();
    }

    fn check_inputs(&mut self) {
        let checker = Checker {
            services: &self.agent.services,
            rule: &self.rule,
            meter: &self.link.meter,
            scanner: &mut self.scanner,
            scheduler: &mut self.scheduler,
            window: &mut self.window,
            unmatched: &mut self.unmatched,
            now: Instant::now(),
        };
        let findings = checker.run();
        // A journal that is out of reach is reported by whatever needs it more.
        let _ = self.unmatched.report(&self.agent.services, &self.rule);
        if findings.has_unchecked && !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!(rule = self.rule.name, "{UNSEEN_WRITERS}");
        }
        let is_lasting = |known: &JournalFault| match &known.input {
            Some(input) => self.scheduler.has(input),
            None => self.recovery.is_some(),
        };
        self.journal_fault =
            findings.journal_fault.or(self.journal_fault.take().filter(is_lasting));
    }

    fn start_runs(&mut self) {
        let is_batch_due = match self.once {
            Some(_) => self.scheduler.next_timer().is_none(),
            None => self.window.left().is_some_and(|left| left.is_zero()),
        };
        let mut has_started = false;
        while !self.agent.is_stopping()
            && (is_batch_due || self.once.is_none() || self.rule.collect.is_none())
            && let Some(inputs) = self.scheduler.next_run(is_batch_due, Instant::now())
        {
            self.launcher.start(inputs, &self.shares);
            has_started = true;
        }
        let is_nothing_there = self.scheduler.is_empty() && self.scanner.problems.is_empty();
        if has_started && !self.scheduler.has_queued() || is_nothing_there {
            // If the journal keeps the window, the worst is that one run comes early.
            let _ = self.window.close(&self.agent.services.journal, &self.rule);
        }
    }

    fn next(&self) -> Next {
        let timer = self.scheduler.next_timer();
        if self.agent.is_stopping() {
            return Next::OnMessage;
        }
        if self.once.is_some() {
            let without = if self.scheduler.has_runs() { Next::OnMessage } else { Next::Idle };
            return timer.map_or(without, Next::At);
        }
        let batch = self.window.left().filter(|_| self.scheduler.may_start());
        let timers = [
            timer,
            batch.map(|left| Instant::now() + left),
            Some(self.scanner.next_poll()),
            self.scanner.tracker.next_read(),
        ];
        Next::At(timers.into_iter().flatten().fold(self.next_retries, Instant::min))
    }

    /// Gives whether it went well.
    fn warn_of(&self, result: Result<()>) -> bool {
        let warn = |fault: &Fault| {
            tracing::warn!(rule = self.rule.name, "{}", printable(&fault.to_string()));
        };
        result.inspect_err(warn).is_ok()
    }
}

/// The parts of a loop that are made anew when its rule changes.
fn parts(agent: &Arc<Agent>, rule: &Arc<Rule>, link: &Link, watches: bool) -> (Scanner, Launcher) {
    let (post, observer) = (Arc::clone(&link.post), Arc::clone(agent));
    let listener: Listener = Arc::new(move |hint| post(Message::Hint(hint)));
    let watcher = (watches && rule.intake.watch != Watch::Poll).then(|| agent.watcher()).flatten();
    let observe = move |ended: &[Outcome]| observer.observe(ended);
    (
        Scanner::new(
            &agent.services,
            rule,
            &link.meter,
            watcher.map(|watcher| (watcher, listener)),
        ),
        Launcher::new(&agent.services, &agent.workers, rule, observe, Arc::clone(&link.post)),
    )
}
