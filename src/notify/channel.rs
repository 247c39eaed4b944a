//! `[[notify]]`: which events go to which recipients.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use parking_lot::RwLock;

use super::{
    event::{Event, REJECTS},
    recipient::Recipient,
};
use crate::journal::{Facts, Notice, Run};

/// One `[[notify]]` table.
#[derive(Clone)]
pub struct Channel {
    /// The words of `on`.
    pub events: Vec<String>,
    /// Empty for all.
    pub rules: Vec<String>,
    pub recipients: Vec<Recipient>,
    pub stuck_after: Duration,
}

impl Channel {
    pub fn wants(&self, rule: &str, event: &str) -> bool {
        self.events.iter().any(|wanted| wanted == event) && self.covers(rule)
    }

    pub fn covers(&self, rule: &str) -> bool {
        self.rules.is_empty() || self.rules.iter().any(|wanted| wanted == rule)
    }

    pub fn keys(&self) -> impl Iterator<Item = String> {
        self.recipients.iter().map(Recipient::key)
    }
}

/// The channels of the present configuration. A reload replaces them.
#[derive(Default)]
pub struct Channels(RwLock<Arc<[Channel]>>);

impl Channels {
    pub fn set(&self, channels: Arc<[Channel]>) {
        *self.0.write() = channels;
    }

    pub fn get(&self) -> Arc<[Channel]> {
        Arc::clone(&self.0.read())
    }

    pub fn notices(&self, event: &Event) -> Vec<Notice> {
        notices(self.get().iter(), event)
    }

    /// One notice for each recipient that wants to hear of this run.
    pub fn notices_of(&self, run: &Run, facts: &Facts) -> Vec<Notice> {
        let channels = self.get();
        let names = [Some(run.status.name()), (run.rejected_rows > 0).then_some(REJECTS)];
        let is_wanted = |name: &&str| channels.iter().any(|channel| channel.wants(&run.rule, name));
        let events =
            names.into_iter().flatten().filter(is_wanted).map(|name| Event::run(name, run, facts));
        let mut told = BTreeSet::new();
        let all = events.flat_map(|event| notices(channels.iter(), &event));
        all.filter(|notice| told.insert(notice.recipient.clone())).collect()
    }
}

/// One notice for each recipient of those channels that want the event.
pub fn notices<'a>(channels: impl Iterator<Item = &'a Channel>, event: &Event) -> Vec<Notice> {
    let wanting = channels.filter(|channel| channel.wants(&event.rule, event.name));
    let keys: BTreeSet<String> = wanting.flat_map(Channel::keys).collect();
    keys.into_iter().map(|key| event.notice(key)).collect()
}

/// Each recipient once, in the order of the configuration.
pub fn recipients(channels: &[Channel]) -> Vec<&Recipient> {
    let mut seen = BTreeSet::new();
    let all = channels.iter().flat_map(|channel| &channel.recipients);
    all.filter(|recipient| seen.insert(recipient.key())).collect()
}
