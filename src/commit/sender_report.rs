//! `results` as `.txt`: a short report for whoever sent the input. It holds no path of the server
//! and no key of its configuration, since the sender may be a stranger and could use neither.

use std::fmt::Write;

use super::rows::ResultRow;
use crate::{
    entry::RunValues,
    fault::{Code, Fault},
    fs::text::printable,
    journal::{Action, Status},
    setting::Size,
};

/// Each list names at most this many files, and counts the others.
const LISTED: usize = 50;

/// `inputs` are the names of the files that arrived.
pub fn text(inputs: &[&str], status: Status, run: &RunValues, rows: &[&ResultRow]) -> String {
    let outcome = match status {
        Status::Duplicate => "It had been delivered before, so nothing was done.",
        Status::Empty => "It was read, but nothing in it was delivered.",
        Status::Partial => "Only part of it was delivered.",
        Status::Succeeded if rows.iter().all(|listed| listed.row.action == Action::Discarded) => {
            "It was read, and all of it was discarded."
        }
        Status::Succeeded => "It was delivered.",
        _ => "It was not accepted, and nothing of it was delivered.",
    };
    let mut text = format!(
        "Received: {}\nTime: {}\nReference: {}\n\n{outcome}\n",
        printable(&inputs.join(", ")),
        run.now.strftime("%Y-%m-%d %H:%M %:z"),
        run.run_id,
    );
    for title in ["Not delivered", "Discarded", "Delivered"] {
        let rows: Vec<_> =
            rows.iter().filter(|listed| heading(listed.row.action) == title).collect();
        if !rows.is_empty() {
            let _ = write!(text, "\n{title}:\n");
        }
        for listed in rows.iter().take(LISTED) {
            let _ = writeln!(text, "- {}", printable(&line(listed)));
        }
        if rows.len() > LISTED {
            let _ = writeln!(text, "- and {} more", rows.len() - LISTED);
        }
    }
    text
}

fn heading(action: Action) -> &'static str {
    match action {
        Action::Skipped | Action::Failed => "Not delivered",
        Action::Discarded => "Discarded",
        _ => "Delivered",
    }
}

fn line(listed: &ResultRow) -> String {
    let name = &listed.row.entry_path;
    if let Some(fault) = &listed.fault {
        let entry = fault.subject().filter(|entry| entry != name);
        let entry = entry.map(|entry| format!(", {entry}")).unwrap_or_default();
        return format!("{name}{entry}: {}", advice(fault));
    }
    let size = listed.row.size.map(|size| format!(" ({})", Size(size))).unwrap_or_default();
    match without_server_details(listed.row.detail.as_deref().unwrap_or_default()) {
        "" => format!("{name}{size}"),
        detail => format!("{name}{size}: {detail}"),
    }
}

/// What is wrong, and what to send instead.
fn advice(fault: &Fault) -> String {
    let (trouble, request) = match fault.code() {
        Code::Damaged => ("it is damaged", "make the file afresh and send it again"),
        Code::Truncated => ("it is not complete", "send all of it again"),
        Code::UnknownFormat | Code::Unsupported => {
            ("its format cannot be read here", "send it in the agreed format")
        }
        Code::Password => ("it could not be decrypted", "use the agreed password or key"),
        Code::BadPath => ("a name in it cannot be used", "send it with short, plain names"),
        Code::Limit => ("it is too large", "send it in smaller parts"),
        Code::BadData => ("its content is not as agreed", "correct it and send it again"),
        Code::Clash => ("a name is taken already", "send it with other names"),
        _ => ("it was refused by a check", "ask the recipient, and give the reference above"),
    };
    // Other causes may quote a program or a server.
    let is_about_content =
        matches!(fault.code(), Code::Damaged | Code::Truncated | Code::Unsupported | Code::BadData);
    match without_server_details(if is_about_content { fault.cause() } else { "" }) {
        "" => format!("{trouble}. Please {request}."),
        cause => format!("{trouble} ({cause}). Please {request}."),
    }
}

/// The clauses of a message, up to the first that holds an absolute path, a URL, or a key in backticks.
fn without_server_details(message: &str) -> &str {
    let is_detail = |word: &&str| {
        let word = word.trim_start_matches(['"', '(']);
        word.starts_with(['/', '`']) || word.contains("://")
    };
    let words = message.split_inclusive(' ');
    let clean: usize = words.take_while(|word| !is_detail(word)).map(str::len).sum();
    if clean == message.len() {
        return message;
    }
    let clause_ends = [": ", "; ", ", "].map(|separator| message[..clean].rfind(separator));
    &message[..clause_ends.into_iter().flatten().max().unwrap_or(0)]
}
