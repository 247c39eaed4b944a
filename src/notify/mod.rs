//! Tells people and programs what has happened. A notice is queued in the journal with the end of
//! its run, and sent from there until its recipient has taken it.

mod channel;
mod notifier;

pub use channel::{Channel, Channels, OVERDUE, Recipient, overdue_message};
pub use notifier::Notifier;
