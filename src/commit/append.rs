//! Adds a run's archives to those at their targets. This happens while the run holds their names,
//! so runs that want one archive take turns.

use std::{
    cell::RefCell,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::attempt::Attempt;
use crate::{
    entry::{Body, Entry, Head, Source},
    fault::{OnPath, Result},
    fs::{self, Stamp},
    services::Services,
    store::{Kind, Phase, Style, Writer, names},
};

/// A staged archive whose head asks for it to be appended.
pub struct ToAppend {
    /// Its number among the outputs.
    pub output: usize,
    pub head: Head,
    pub root: PathBuf,
    pub style: Arc<Style>,
}

/// What a staged archive was made from. It may replace only that.
#[derive(Serialize, Deserialize)]
pub struct Appended {
    #[serde(with = "fs::text")]
    staged: PathBuf,
    #[serde(with = "fs::text")]
    pub target: PathBuf,
    /// `None` if there was no archive yet.
    old: Option<Stamp>,
}

impl Appended {
    /// Whether the archive is still to be published, and the one at the target has changed. After
    /// a crash, another run may have added to that in the meantime.
    pub fn is_outdated(&self, services: &Services) -> Result<bool> {
        let now = services.store.look_up(&self.target)?.map(|found| found.stamp);
        let is_same = match (now, self.old) {
            (Some(now), Some(old)) => now.looks_like(&old),
            (now, old) => now == old,
        };
        Ok(!is_same && services.store.look_up(&self.staged)?.is_some())
    }
}

/// Replaces each such staged archive by one that also holds the entries of the one at its target.
pub fn append_all(attempt: &mut Attempt) -> Result<Vec<Appended>> {
    let mut appended = Vec::new();
    for archive in std::mem::take(&mut attempt.staged.to_append) {
        let file = &attempt.staged.outputs.list[archive.output];
        if file.is_withdrawn {
            continue;
        }
        let (target, old) = {
            let mut survey = attempt.staging.survey(Phase::Outputs);
            let target = survey.respell(&file.path, file.trusted)?;
            let old = survey.look_up(&target, file.trusted)?;
            (target, old)
        };
        let staged = attempt.staged.outputs.staged_path(archive.output);
        match old.map(|old| old.kind) {
            None => {}
            Some(Kind::File) => append(attempt, archive, &staged, &target)
                .map_err(|fault| fault.about(target.display()))?,
            Some(Kind::Folder) => return Err(names::in_the_way(&target, "folder", "file")),
            Some(Kind::Other) => return Err(names::in_the_way(&target, "link", "file")),
        }
        appended.push(Appended { staged, target, old: old.map(|old| old.stamp) });
    }
    Ok(appended)
}

fn append(attempt: &mut Attempt, archive: ToAppend, staged: &Path, target: &Path) -> Result<()> {
    let ToAppend { output, head, root, style } = archive;
    let Some(how) = head.append.clone() else { return Ok(()) };
    let staging = RefCell::new(&mut attempt.staging);
    let spool = || staging.borrow_mut().spool(&root);

    let open = |path| Source::of_file(path, &attempt.meter);
    let merged = how.append(&open(target)?, &open(staged)?, &spool)?;

    std::fs::remove_file(staged).on("remove", staged)?;
    let mut writer = Writer::new(&attempt.meter, attempt.rule.results_sha256);
    let entry = Entry { head, body: Body::Spool(merged) };
    let mut done = writer.write(output, (staged.to_owned(), &root), entry, &style)?;
    done.extend(writer.drain()?);
    for (_, written) in done {
        let written = written?;
        if let Some(listed) = attempt.staged.rows.iter_mut().find(|row| row.output == Some(output))
        {
            (listed.row.size, listed.row.sha256) = (Some(written.size), written.sha256);
        }
    }
    Ok(())
}
