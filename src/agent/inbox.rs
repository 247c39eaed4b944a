//! What a rule's loop is told between two of its steps.

use std::{collections::HashSet, path::PathBuf, sync::Arc};

use super::watcher::Hint;
use crate::{commit::Outcome, rule::Rule};

/// Past this many paths, one scan takes the place of the looks.
const MOST_LOOKS: usize = 100_000;

pub enum Message {
    Hint(Hint),
    Ended(Vec<Outcome>),
    /// A reload has given the rule new settings, and left its folders as they were.
    Reconfigure(Arc<Rule>),
    /// Start nothing more, and end when the last run has.
    Retire,
}

/// Sends a message to one rule's loop. It never blocks.
pub type Post = Arc<dyn Fn(Message) + Send + Sync>;

/// The messages for a loop's next step, merged so that they do not pile up while a loop hangs.
#[derive(Default)]
pub struct Inbox {
    pub has_news: bool,
    pub looks: HashSet<PathBuf>,
    pub is_folder_gone: bool,
    pub are_events_lost: bool,
    pub outcomes: Vec<Outcome>,
    pub new_rule: Option<Arc<Rule>>,
    pub must_retire: bool,
}

impl Inbox {
    pub fn put(&mut self, message: Message) {
        self.has_news = true;
        match message {
            Message::Hint(Hint::Look(path)) if self.looks.len() < MOST_LOOKS => {
                self.looks.insert(path);
            }
            Message::Hint(Hint::Look(_) | Hint::EventsLost) => self.are_events_lost = true,
            Message::Hint(Hint::FolderGone) => self.is_folder_gone = true,
            Message::Ended(outcomes) => self.outcomes.extend(outcomes),
            Message::Reconfigure(rule) => self.new_rule = Some(rule),
            Message::Retire => self.must_retire = true,
        }
    }
}
