//! Tells people and programs what has happened. A notice is queued in the journal with the end of
//! its run, or by the [`Monitor`] when something fails to happen. The [`Notifier`] sends it from
//! there until its recipient has taken it.

mod channel;
mod event;
mod mail;
mod monitor;
mod notifier;
mod overdue;
mod recipient;
mod smtp;

pub use channel::{Channel, Channels, recipients};
pub use event::{Event, OVERDUE, REJECTS, UNMATCHED};
pub use monitor::{Monitor, RuleHealth};
pub use notifier::Notifier;
pub use overdue::Timeliness;
pub use recipient::Recipient;
pub use smtp::{Encryption, Smtp};
