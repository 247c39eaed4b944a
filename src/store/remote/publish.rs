//! Completes one upload exactly once, whatever an earlier attempt has done with it.
//!
//! An upload that is missing from the server was either completed or removed by a cleaner. Two
//! things tell which. Its record says whether anyone has tried to complete it. And its sentinel is
//! missing too if a cleaner has been there. Where both leave it open, the file is sent again
//! rather than lost.

use std::{
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use super::{
    ledger::Ledger,
    sentinels::SENTINEL,
    server::{Completion, Server},
    uploads::{Record, State, Tracked},
};
use crate::{
    fault::{Code, Fault, OnPath, Result},
    fs,
    meter::Meter,
    store::{Abilities, How, Kind, Late, names},
};

/// How often a name may turn out to be taken, or the upload to be removed, before the run waits.
const MOST_TRIES: usize = 20;

/// One file that is to get its name on a server.
pub struct Publication<'a> {
    pub server: &'a dyn Server,
    pub ledger: &'a dyn Ledger,
    /// The local file with the content. Another agent than the one that made it does not have it.
    pub local: &'a Path,
    pub to: &'a Path,
    pub how: &'a How,
    /// A later input of the rule has published at `to`.
    pub is_superseded: bool,
    pub meter: &'a Meter,
}

impl Publication<'_> {
    /// Gives the name that the file has got, or `None` if it is left out as superseded.
    pub fn finish(&self, tracked: &mut Tracked<'_>) -> Result<Option<PathBuf>> {
        if tracked.record.state == State::Published {
            return Ok(Some(tracked.record.upload.target.clone()));
        }
        // The server sets the mtime, and a scan may see the file before that is known here.
        let keeps_stamp = self.ledger.keeps_stamp_of(self.to)?;
        if keeps_stamp && !self.is_superseded {
            self.ledger.set_mtime_of(self.to, None)?;
        }
        if !self.complete(tracked)? {
            return Ok(None);
        }
        let used = tracked.record.upload.target.clone();
        if keeps_stamp && !self.is_superseded {
            let found = self.server.look_up(&used)?;
            self.ledger.set_mtime_of(self.to, Some(found.map_or(0, |found| found.stamp.mtime)))?;
        }
        tracked.note(State::Published)?;
        Ok(Some(used))
    }

    /// Gives false if the file is left out.
    fn complete(&self, tracked: &mut Tracked<'_>) -> Result<bool> {
        for _ in 0..MOST_TRIES {
            let (upload, state) = (&tracked.record.upload, tracked.record.state);
            let mut was_tried = state == State::Completing;
            // The look costs a round trip. Without it, an upload that was removed while its sentinel
            // stayed would pass for published, if the answer to its completion were then lost.
            if state == State::Sending || !self.server.is_pending(upload)? {
                if was_tried && self.has_arrived(&tracked.record)? {
                    return self.server.abort(upload).map(|()| true);
                }
                let target = upload.target.clone();
                self.send_again(tracked, &target)?;
                was_tried = false;
            }
            if self.is_superseded && !matches!(self.how, How::Create(_)) {
                return Ok(false);
            }
            let has_planned_name = tracked.record.upload.target == self.to;
            if let How::Backup { to: backup } = self.how
                && has_planned_name
            {
                self.set_aside(backup)?;
            }
            let replaces = matches!(self.how, How::Replace | How::Create(Late::Replace));
            tracked.note(State::Completing)?;
            let upload = &tracked.record.upload;
            let refusal = match self.server.complete(upload, replaces && has_planned_name)? {
                Completion::Done => return Ok(true),
                Completion::Damaged => {
                    let target = upload.target.clone();
                    if was_tried && has_same_content(self.server, self.local, &target, self.meter)?
                    {
                        return self.server.abort(upload).map(|()| true);
                    }
                    self.send_again(tracked, &target)?;
                    continue;
                }
                Completion::Taken => None,
                Completion::Refused(fault) => Some(fault),
            };
            // An earlier request that had no answer may have reached the server only now.
            if was_tried && !self.server.is_pending(upload)? {
                continue;
            }
            tracked.note(State::Sent)?;
            refusal.map_or(Ok(()), Err)?;
            if self.is_superseded && !matches!(self.how, How::Create(Late::Number)) {
                return Ok(false);
            }
            let free = self.free_name(|number| names::numbered(self.to, number))?;
            match Abilities::of(self.to).renames {
                true => tracked.record.upload.target = free,
                false => self.send_again(tracked, &free)?,
            }
        }
        let cause = format!("cannot publish {}: every name is taken", self.to.display());
        Err(Fault::new(Code::Unavailable, cause, "see what else writes to that folder"))
    }

    /// Whether an upload that is missing, and that someone has tried to complete, was completed.
    fn has_arrived(&self, record: &Record) -> Result<bool> {
        if let Some(owner) = &record.manner.sentinel
            && let Some(sentinel) = Tracked::load(self.ledger, owner, SENTINEL)?
            && self.server.is_pending(&sentinel.record.upload)?
        {
            return Ok(true);
        }
        has_same_content(self.server, self.local, &record.upload.target, self.meter)
    }

    fn send_again(&self, tracked: &mut Tracked<'_>, target: &Path) -> Result<()> {
        if !fs::exists(self.local).on("open", self.local)? {
            let (to, local) = (self.to.display(), self.local.display());
            return Err(Fault::new(
                Code::Unavailable,
                format!(
                    "{to} must be sent again, and its content, {local}, is not on this machine"
                ),
                "start the agent that began the run, or start it afresh with `dropwright retry --force`",
            ));
        }
        tracked.send_again(self.server, (self.local, target), self.meter)
    }

    /// Renames the file that has the name, if there is one.
    fn set_aside(&self, backup: &Path) -> Result<()> {
        if self.server.look_up(self.to)?.is_none() {
            return Ok(());
        }
        let free = match self.server.look_up(backup)? {
            None => backup.to_owned(),
            Some(_) => self.free_name(|number| names::backup(self.to, number))?,
        };
        self.server.rename(self.to, &free)?
    }

    fn free_name(&self, name: impl Fn(u64) -> PathBuf) -> Result<PathBuf> {
        names::first_free(name, |path| Ok(self.server.look_up(path)?.is_some()))
    }
}

/// Whether a local file and one on the server both exist and are equal. It downloads the remote one
/// if their sizes are.
pub fn has_same_content(
    server: &dyn Server,
    local: &Path,
    remote: &Path,
    meter: &Meter,
) -> Result<bool> {
    let Some(file) = fs::optional(fs::open_plain(local)).on("read", local)? else {
        return Ok(false);
    };
    let size = file.metadata().on("read", local)?.len();
    let found = server.look_up(remote)?;
    let Some(found) = found.filter(|found| found.kind == Kind::File && found.stamp.size == size)
    else {
        return Ok(false);
    };
    let mut comparison = Comparison { file, is_same: true };
    Ok(server.download(remote, &found.stamp, &mut comparison, meter)? && comparison.is_same)
}

/// Compares what is written to it with a file.
struct Comparison {
    file: std::fs::File,
    is_same: bool,
}

impl Write for Comparison {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut own = Vec::with_capacity(bytes.len());
        (&self.file).take(bytes.len() as u64).read_to_end(&mut own)?;
        self.is_same &= own == bytes;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
