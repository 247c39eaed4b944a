//! Sends the queued notifications, apart from all runs.

use std::{
    collections::HashMap,
    sync::{Arc, atomic::AtomicBool},
    thread::{self, JoinHandle},
    time::Instant,
};

use super::channel::{Channel, Channels};
use crate::{
    fault::Result,
    fs::text::printable,
    journal::Journal,
    meter::{Limits, Meter},
    pause::Pause,
};

const PAGE: u64 = 100;

/// One courier at a time for each channel, so that a recipient that hangs delays no other.
#[derive(Default)]
pub struct Notifier {
    couriers: HashMap<String, JoinHandle<bool>>,
    pauses: HashMap<String, Pause>,
}

impl Notifier {
    /// Starts a courier for each channel that has something to send and is not pausing.
    pub fn send(
        &mut self,
        journal: &Arc<Journal>,
        channels: &Channels,
        stop: &Arc<AtomicBool>,
    ) -> Result<()> {
        for (key, courier) in self.couriers.extract_if(|_, courier| courier.is_finished()) {
            let earlier = self.pauses.remove(&key);
            if !courier.join().unwrap_or(false) {
                self.pauses.insert(key, Pause::after(earlier));
            }
        }
        let channels = channels.get();
        for key in journal.notice_channels()? {
            if channels.iter().all(|channel| channel.key() != key) {
                forward(journal, &key, &channels)?;
            }
        }
        for key in journal.notice_channels()? {
            let is_pausing =
                self.pauses.get(&key).is_some_and(|pause| pause.until > Instant::now());
            if let Some(channel) =
                channels.iter().find(|channel| channel.key() == key && !is_pausing)
            {
                let (journal, stop, channel) =
                    (Arc::clone(journal), Arc::clone(stop), channel.clone());
                self.couriers
                    .entry(key)
                    .or_insert_with(|| thread::spawn(move || deliver(&journal, &channel, stop)));
            }
        }
        Ok(())
    }

    pub fn is_busy(&self) -> bool {
        self.couriers.values().any(|courier| !courier.is_finished())
    }
}

/// A recipient that is no longer configured, as after a mended URL, leaves its notices to another.
fn forward(journal: &Journal, key: &str, channels: &[Channel]) -> Result<()> {
    for (id, notice) in journal.notices(key, i64::MAX as u64)? {
        let heir = channels.iter().find(|channel| channel.wants(&notice.rule, &notice.event));
        journal.pass_notice(id, heir.map(Channel::key).as_deref())?;
    }
    Ok(())
}

/// Sends until nothing is left, or one fails. Gives whether all went.
fn deliver(journal: &Journal, channel: &Channel, stop: Arc<AtomicBool>) -> bool {
    let meter = Meter::new(Limits::default(), stop);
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
