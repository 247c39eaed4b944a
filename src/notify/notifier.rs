//! Sends the queued notifications, apart from all runs.

use std::{
    collections::HashMap,
    sync::{Arc, atomic::AtomicBool},
    thread::JoinHandle,
    time::Instant,
};

use super::{
    channel::{Channel, Channels, recipients},
    recipient::Recipient,
};
use crate::{
    fault::{Fault, Result},
    fs::text::printable,
    journal::{Journal, Queued},
    meter::{Limits, Meter},
    pause::Pause,
    pool,
};

/// So many notices are read at a time, and so one mail holds no more.
const PAGE: u64 = 1000;

/// Works off the queues of notices in the journal. Each recipient gets a thread while it has
/// notices, so that one that hangs delays no other. All maps are by the recipient's key.
#[derive(Default)]
pub struct Notifier {
    /// Each gives whether all was delivered.
    senders: HashMap<String, JoinHandle<bool>>,
    /// For the recipients that have refused their last notice.
    pauses: HashMap<String, Pause>,
    last_deliveries: HashMap<String, Instant>,
}

impl Notifier {
    /// Starts a thread for each recipient that has notices waiting and may be sent one now.
    pub fn send(
        &mut self,
        journal: &Arc<Journal>,
        channels: &Channels,
        stop: &Arc<AtomicBool>,
    ) -> Result<()> {
        for (key, sender) in self.senders.extract_if(|_, sender| sender.is_finished()) {
            let earlier = self.pauses.remove(&key);
            match sender.join().unwrap_or(false) {
                true => _ = self.last_deliveries.insert(key, Instant::now()),
                false => _ = self.pauses.insert(key, Pause::after(earlier)),
            }
        }
        let (channels, mut waiting) = (channels.get(), journal.waiting_recipients()?);
        if waiting.is_empty() {
            return Ok(());
        }
        let known: HashMap<String, &Recipient> =
            recipients(&channels).into_iter().map(|known| (known.key(), known)).collect();
        for key in waiting.clone().iter().filter(|key| !known.contains_key(*key)) {
            forward(journal, key, &channels)?;
            waiting = journal.waiting_recipients()?;
        }
        for key in waiting {
            if let Some(&recipient) = known.get(&key).filter(|known| self.is_due(&key, known)) {
                let (journal, stop, recipient) =
                    (Arc::clone(journal), Arc::clone(stop), recipient.clone());
                let work = move || deliver(&journal, &recipient, stop).inspect_err(warn).is_ok();
                self.senders.insert(key, pool::spawn("notify", work)?);
            }
        }
        Ok(())
    }

    pub fn is_busy(&self) -> bool {
        self.senders.values().any(|sender| !sender.is_finished())
    }

    fn is_due(&self, key: &str, recipient: &Recipient) -> bool {
        let digest = self.last_deliveries.get(key).zip(recipient.digest());
        !self.senders.contains_key(key)
            && self.pauses.get(key).is_none_or(|pause| pause.until <= Instant::now())
            && digest.is_none_or(|(last, digest)| last.elapsed() >= digest)
    }
}

/// A recipient that is no longer configured, as after a mended URL, leaves its notices to others.
fn forward(journal: &Journal, key: &str, channels: &[Channel]) -> Result<()> {
    for Queued { id, notice, .. } in journal.notices(key, i64::MAX as u64)? {
        let next = channels.iter().find(|channel| channel.wants(&notice.rule, &notice.event));
        journal
            .forward_notice(id, &next.into_iter().flat_map(Channel::keys).collect::<Vec<_>>())?;
    }
    Ok(())
}

/// Sends the recipient's notices until one fails.
fn deliver(journal: &Journal, recipient: &Recipient, stop: Arc<AtomicBool>) -> Result<()> {
    let meter = Meter::new(Limits::default(), stop);
    let has_digest = recipient.digest().is_some();
    loop {
        let page = journal.notices(&recipient.key(), PAGE)?;
        // Notices that were refused often share no mail with others, which they might hold up.
        for message in page.chunk_by(|a, b| has_digest && a.round == b.round) {
            meter.check()?;
            let (ids, notices): (Vec<_>, Vec<_>) =
                message.iter().map(|queued| (queued.id, &queued.notice)).unzip();
            recipient.send(&notices, &meter).inspect_err(|_| _ = journal.notices_failed(&ids))?;
            journal.remove_notices(&ids)?;
        }
        // What has come meanwhile waits for the next digest.
        if page.is_empty() || has_digest && (page.len() as u64) < PAGE {
            return Ok(());
        }
    }
}

fn warn(fault: &Fault) {
    let fault = fault.to_string();
    tracing::warn!(
        "a notification was not delivered, and is sent again later: {}",
        printable(&fault)
    )
}
