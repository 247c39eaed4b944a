//! `notify test`: sends each recipient a test message, and reports the answers.

use serde_json::json;

use super::{Args, Exit, Failure, agent::stop_flag, output};
use crate::{
    fs::text::printable,
    meter::{Limits, Meter},
    notify::{self, Event},
};

pub fn test(args: &Args) -> Exit {
    let meter = Meter::new(Limits::default(), stop_flag()?);
    let config = args.load()?;
    if config.channels.is_empty() {
        let message = "the configuration has no recipient; add a `[[notify]]` table";
        return Err(Failure::Usage(message.into()));
    }
    let mut all_delivered = true;
    for recipient in notify::recipients(&config.channels) {
        meter.check()?;
        let sent = recipient.send(&[&Event::test().notice(recipient.key())], &meter);
        let (name, delivered) = (recipient.name(), sent.is_ok());
        let answer = sent.unwrap_or_else(|fault| fault.to_string());
        let line = match (args.json, delivered) {
            (true, _) => {
                json!({ "recipient": name, "delivered": delivered, "answer": answer }).to_string()
            }
            (false, true) => format!("{name}: delivered: {}", printable(&answer)),
            (false, false) => format!("{name}: not delivered: {}", printable(&answer)),
        };
        output::print(&format!("{line}\n"));
        all_delivered &= delivered;
    }
    Ok(all_delivered)
}
