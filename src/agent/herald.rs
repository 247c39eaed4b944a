//! Sends queued notifications and watches for overdue rules, apart from all runs.

use std::{
    collections::HashMap,
    sync::Arc,
    thread::{self, JoinHandle},
    time::Instant,
};

use super::{Agent, agenda::Pause};
use crate::{
    fault::Result,
    fs::text::printable,
    meter::{Limits, Meter},
    run::notify::{Channel, overdue_message},
};

const PAGE: u64 = 100;

/// One courier at a time for each channel, so that a recipient that hangs delays no other.
#[derive(Default)]
pub struct Herald {
    couriers: HashMap<String, JoinHandle<bool>>,
    pauses: HashMap<String, Pause>,
}

impl Herald {
    /// Starts a courier for each channel that has something to send and is not pausing.
    pub fn send(&mut self, agent: &Arc<Agent>) -> Result<()> {
        for (key, courier) in self.couriers.extract_if(|_, courier| courier.is_finished()) {
            let earlier = self.pauses.remove(&key);
            if !courier.join().unwrap_or(false) {
                self.pauses.insert(key, Pause::after(earlier));
            }
        }
        let channels = Arc::clone(&agent.runner.channels.read());
        let journal = &agent.runner.journal;
        for key in journal.notice_channels()? {
            if channels.iter().all(|channel| channel.key() != key) {
                forward(agent, &key, &channels)?;
            }
        }
        for key in journal.notice_channels()? {
            let is_pausing =
                self.pauses.get(&key).is_some_and(|pause| pause.until > Instant::now());
            if let Some(channel) =
                channels.iter().find(|channel| channel.key() == key && !is_pausing)
            {
                let (agent, channel) = (Arc::clone(agent), channel.clone());
                self.couriers
                    .entry(key)
                    .or_insert_with(|| thread::spawn(move || deliver(&agent, &channel)));
            }
        }
        Ok(())
    }

    pub fn is_busy(&self) -> bool {
        self.couriers.values().any(|courier| !courier.is_finished())
    }
}

impl Agent {
    /// Whether any rule is overdue.
    pub(super) fn check_overdue(&self) -> Result<bool> {
        let mut any = false;
        for (rule, health) in self.board.rules() {
            let Some(every) = rule.expect_every else { continue };
            let notices = || self.runner.overdue_notices(&rule.name, every);
            let is_overdue = self.runner.journal.is_overdue(rule.id, every, notices)?;
            if !std::mem::replace(&mut health.lock().is_overdue, is_overdue) && is_overdue {
                tracing::warn!(rule = rule.name, "{}", overdue_message(every));
            }
            any |= is_overdue;
        }
        Ok(any)
    }
}

/// A recipient that is no longer configured, as after a mended URL, leaves its notices to another.
fn forward(agent: &Agent, key: &str, channels: &[Channel]) -> Result<()> {
    let journal = &agent.runner.journal;
    for (id, notice) in journal.notices(key, i64::MAX as u64)? {
        let heir = channels.iter().find(|channel| channel.wants(&notice.rule, &notice.event));
        journal.pass_notice(id, heir.map(Channel::key).as_deref())?;
    }
    Ok(())
}

/// Sends until nothing is left, or one fails. Gives whether all went.
fn deliver(agent: &Agent, channel: &Channel) -> bool {
    let journal = &agent.runner.journal;
    let meter = Meter::new(Limits::default(), Arc::clone(&agent.runner.stop));
    let send_all = || -> Result<()> {
        loop {
            let notices = journal.notices(&channel.key(), PAGE)?;
            if notices.is_empty() {
                return Ok(());
            }
            for (id, notice) in notices {
                meter.check()?;
                channel
                    .send(&notice.body, &meter)
                    .inspect_err(|_| _ = journal.notice_failed(id))?;
                journal.pass_notice(id, None)?;
            }
        }
    };
    let warn = |fault: &_| {
        tracing::warn!(
            "a notification was not delivered: {}",
            printable(&ToString::to_string(fault))
        )
    };
    send_all().inspect_err(warn).is_ok()
}
