//! `PUT /drop/RULE/NAME`.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use http_body_util::BodyExt;
use hyper::{
    StatusCode,
    body::{Body, Bytes, Incoming},
};
use serde_json::json;
use tokio::{
    sync::{mpsc, oneshot},
    time::timeout,
};

use super::{
    Site,
    query::unknown,
    reply::{self, Amend, Answer, Refusal, blocking},
    server::STALL_TIMEOUT,
};
use crate::{
    fs::Stamp,
    journal::State,
    meter::{Limits, Meter},
    pattern::RelPath,
    ready::Wait,
    rule::{self, Intake, Rule},
    services::Services,
    setting::Size,
    store::Upload,
};

/// If the channel closes without `End`, the upload was broken off.
enum Piece {
    Data(Bytes),
    End,
}

pub async fn receive(site: &Site, rule: &str, name: &str, body: Incoming) -> Answer {
    let rule = find(site, rule)?;
    let (folder, name) = destination(&rule.intake, name)?;
    let most = site.settings().max_upload;
    within(body.size_hint().lower(), most)?;
    let _place = site.uploads.try_acquire().map_err(|_| {
        let message = "too many uploads are under way; try again later";
        Refusal(StatusCode::SERVICE_UNAVAILABLE, message.into())
    })?;
    let (sender, pieces) = mpsc::channel(4);
    let (ready, is_ready) = oneshot::channel();
    let agent = Arc::clone(&site.agent);
    let stored = tokio::spawn(blocking(move || {
        store(&agent.services, &rule, &folder, &name, ready, pieces)
    }));
    // The first read answers `Expect: 100-continue`, so it waits until the name is known to be free.
    let sent = if is_ready.await.is_ok() { forward(body, sender, most).await } else { Ok(0) };
    // Even a refusal waits for this, so that nothing is left when the client hears of it.
    let stored = stored.await.unwrap_or_else(|_| Err(broken_off()));
    let (size, path) = (sent?, stored?);
    let created = json!({ "path": path.to_string_lossy(), "size": size });
    Ok(reply::json(&created).coded(StatusCode::CREATED))
}

fn find(site: &Site, name: &str) -> Answer<Arc<Rule>> {
    let rules: Vec<Arc<Rule>> = site.agent.board.rules().into_iter().map(|shown| shown.0).collect();
    let names = rules.iter().map(|rule| rule.name.as_str());
    let found = rules.iter().find(|rule| rule.name == name).cloned();
    found.ok_or_else(|| Refusal::missing(unknown("rule", name, names).1))
}

/// The first of the rule's input folders in which it would take this name.
fn destination(intake: &Intake, typed: &str) -> Answer<(PathBuf, RelPath)> {
    let name = RelPath::new(typed).ok().filter(|name| !name.is_empty() && name.as_str() == typed);
    let name = name.ok_or_else(|| {
        Refusal::bad("the name must be a plain path below the input folder, without `.` or `..`")
    })?;
    let mut why = rule::Refusal::NoMatch;
    for glob in &intake.selector().globs {
        match intake.welcomes(&glob.folder.join(&name)) {
            Ok(()) if crate::fs::url::is_remote(&glob.folder) => {
                return Err(Refusal::bad(format!(
                    "that file belongs on a server; put it into {}",
                    glob.folder.display()
                )));
            }
            Ok(()) => return Ok((glob.folder.clone(), name)),
            Err(rule::Refusal::NoMatch | rule::Refusal::Elsewhere) => {}
            Err(refusal) => why = refusal,
        }
    }
    let globs: Vec<&str> = intake.selector().globs.iter().map(|glob| &*glob.pattern).collect();
    let (rule, globs) = (&intake.selector().rule, globs.join("`, `"));
    Err(Refusal::bad(format!("rule `{rule}` would not take {name}: {why}; it takes `{globs}`")))
}

fn within(size: u64, most: Size) -> Answer<()> {
    if size <= most.0 {
        return Ok(());
    }
    let message = format!("the file is larger than {most}; raise `max-upload` in `[http]`");
    Err(Refusal(StatusCode::PAYLOAD_TOO_LARGE, message))
}

fn broken_off() -> Refusal {
    Refusal::bad("the upload broke off; send the file again")
}

/// Gives the size. If the other side has given up, the reason is its to tell.
async fn forward(mut body: Incoming, sender: mpsc::Sender<Piece>, most: Size) -> Answer<u64> {
    let stalled = |_| {
        let message = format!("nothing arrived for {STALL_TIMEOUT:?}; send the file again");
        Refusal(StatusCode::REQUEST_TIMEOUT, message)
    };
    let mut size = 0u64;
    while let Some(frame) = timeout(STALL_TIMEOUT, body.frame()).await.map_err(stalled)? {
        let Ok(data) = frame.map_err(|_| broken_off())?.into_data() else { continue };
        size = size.saturating_add(data.len() as u64);
        within(size, most)?;
        if sender.send(Piece::Data(data)).await.is_err() {
            return Ok(size);
        }
    }
    let _ = sender.send(Piece::End).await;
    Ok(size)
}

fn store(
    services: &Services,
    rule: &Rule,
    folder: &Path,
    name: &RelPath,
    ready: oneshot::Sender<()>,
    mut pieces: mpsc::Receiver<Piece>,
) -> Answer<PathBuf> {
    if let Some(path) = rule.intake.missing_requirement(&*services.source) {
        let message = format!("{}; try again later", Wait::Required(path.clone()));
        return Err(Refusal(StatusCode::SERVICE_UNAVAILABLE, message));
    }
    // `max-upload` bounds the size. The rule's `min-free-space` holds here too.
    let limits = Limits { max_unpacked_size: Size(u64::MAX), ..rule.limits };
    let meter = Arc::new(Meter::new(limits, Arc::clone(&services.stop)));
    let replaces = incomplete_input(services, rule, &folder.join(name));
    let mut upload = Upload::begin(folder, name, replaces, &*services.store, meter)?;
    ready.send(()).map_err(|()| broken_off())?;
    while let Piece::Data(data) = pieces.blocking_recv().ok_or_else(broken_off)? {
        upload.write(&data)?;
    }
    let path = upload.finish()?;
    tracing::info!(rule = rule.name, "received {path:?} over HTTP");
    Ok(path)
}

/// The file at `path`, if the rule has found it `incomplete`. Its message asks for the file to be
/// sent again, so an upload replaces it.
fn incomplete_input(services: &Services, rule: &Rule, path: &Path) -> Option<Stamp> {
    let stamp = Stamp::at(path).ok()??;
    let known = services.journal.known(rule.id, &[path]).ok()?.pop()?.0?;
    (known.state == State::Incomplete && known.has_stamp(&stamp)).then_some(stamp)
}
