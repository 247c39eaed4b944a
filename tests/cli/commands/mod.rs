//! The command line: each command, what it prints, and its exit status.

mod agent;
mod history;
mod process;
mod retry;
mod setup;
mod terminal;
mod trial;
mod unpack;

use crate::support::Outcome;

impl Outcome {
    /// Standard output holds all these words.
    #[track_caller]
    pub fn prints(self, words: &[&str]) -> Self {
        for word in words {
            assert!(self.stdout.contains(word), "no `{word}` in:\n{}", self.stdout);
        }
        self
    }
}
