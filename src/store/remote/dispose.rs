//! Moves and deletes inputs that lie on a server, or that go to one.
//!
//! Within an SFTP server a move is a rename. Any other is a copy, which is published like an output,
//! and then the deletion of the original. Each step can be replayed.

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    downloads,
    publish::Publication,
    spools,
    store::Remote,
    uploads::{Manner, State, Tracked},
};
use crate::{
    fault::{Code, Fault, OnPath, Result},
    fs::{self, Stamp, url},
    meter::Meter,
    store::{
        Disposal, Flush, FolderMode, How, Identity, Kind, Late, Spot, Store, can_rename, names,
    },
};

/// The name of the record of a moved input's upload. Its owner is the disposal's token.
const MOVED: &str = "moved input";

/// One [`Disposal`] that concerns a server.
pub struct Mover<'a> {
    pub remote: &'a Arc<Remote>,
    pub local: &'a dyn Store,
    pub disposal: &'a Disposal,
    pub meter: &'a Meter,
}

impl Mover<'_> {
    /// Gives where the file is now, if it was moved. A file that has changed stays, as a new input.
    pub fn dispose(&self, is_replay: bool) -> Result<Option<PathBuf>> {
        let Disposal { path, identity, token, to, .. } = self.disposal;
        if is_replay && to.is_some() && url::is_remote(path) {
            self.forget_published_copy()?;
        }
        let moved = match to {
            None => self.delete_original(is_replay).map(|()| None)?,
            Some(to) if !url::is_remote(&to.path) => self.move_here(to, is_replay)?,
            Some(to)
                if can_rename(path, &to.path)
                    && !self.has_copy_arrived()?
                    && self.is_on_server()? =>
            {
                Some(self.rename(to)?)
            }
            Some(to) => match self.remote.copy_to(token, to, &|| self.content(), self.meter)? {
                Some(used) => self.delete_original(is_replay).map(|()| Some(used))?,
                None => self.moved_before(to)?,
            },
        };
        if url::is_remote(path) {
            self.remote.forget_download(path, &identity.stamp)?;
        }
        self.remote.remove_uploads(token).map(|()| moved)
    }

    pub fn has_left(&self) -> Result<bool> {
        let Disposal { path, identity, .. } = self.disposal;
        if self.has_copy_arrived()? {
            return Ok(true);
        }
        if !url::is_remote(path) {
            return self.local.has_left(self.disposal, self.meter);
        }
        let state = self.remote.download_state(path, &identity.stamp)?;
        Ok(matches!(state, None | Some(downloads::State::Leaving)) && !self.is_on_server()?)
    }

    /// A rule that moved nothing may have published the downloaded copy itself, and been changed to
    /// move its inputs since. A consumer can edit that file, so the move then downloads another.
    fn forget_published_copy(&self) -> Result<()> {
        let Disposal { path, identity: Identity { stamp, hash, .. }, .. } = self.disposal;
        let copy = self.remote.copy_path(path, stamp);
        let Some(now) = Identity::of(&copy, self.meter)? else { return Ok(()) };
        let is_shared = copy.metadata().on("open", &copy)?.nlink() > 1;
        if now.hash != *hash || is_shared && self.is_on_server()? {
            self.remote.forget_download(path, stamp)?;
        }
        Ok(())
    }

    /// Whether an earlier attempt may have published a copy of the file.
    fn has_copy_arrived(&self) -> Result<bool> {
        let tracked = Tracked::load(&*self.remote.ledger, &self.disposal.token, MOVED)?;
        Ok(tracked
            .is_some_and(|at| matches!(at.record.state, State::Completing | State::Published)))
    }

    fn is_on_server(&self) -> Result<bool> {
        let Disposal { path, identity, .. } = self.disposal;
        Ok(self.remote.look_up(path)?.is_some_and(|found| found.stamp == identity.stamp))
    }

    /// A local file with the input's content. `None` if the input has changed or has left.
    fn content(&self) -> Result<Option<PathBuf>> {
        let Disposal { path, identity: Identity { stamp, .. }, .. } = self.disposal;
        if !url::is_remote(path) {
            return Ok((!self.local.has_left(self.disposal, self.meter)?).then(|| path.clone()));
        }
        if self.has_left()? && !self.has_copy_arrived()? {
            return Ok(None);
        }
        let copy = self.remote.fetch(path, stamp, self.meter)?;
        if copy.is_none()
            && self.remote.download_state(path, stamp)? == Some(downloads::State::Only)
        {
            let cause = format!("only the agent that read {} has a copy of it", path.display());
            return Err(Fault::new(Code::Unavailable, cause, "start that agent again"));
        }
        Ok(copy)
    }

    fn delete_original(&self, is_replay: bool) -> Result<()> {
        let Disposal { path, identity, .. } = self.disposal;
        if !url::is_remote(path) {
            let deletion = Disposal { to: None, ..self.disposal.clone() };
            return self.dispose_locally(&deletion, is_replay).map(drop);
        }
        match self.is_on_server()? {
            true => self.remote.location(path)?.server.delete(path, Some(&identity.stamp)),
            false => Ok(()),
        }
    }

    /// It is flushed at once, because what follows relies on it.
    fn dispose_locally(&self, disposal: &Disposal, is_replay: bool) -> Result<Option<PathBuf>> {
        let mut flush = Flush::default();
        let moved = self.local.dispose(disposal, is_replay, self.meter, &mut flush)?;
        self.local.flush(flush).map(|()| moved)
    }

    /// Notes that the file is about to leave, so that its copy is not taken for it afterwards.
    /// Gives the state that the copy had.
    fn note_leaving(&self) -> Result<downloads::State> {
        let Disposal { path, identity: Identity { stamp, .. }, .. } = self.disposal;
        let state = self.remote.download_state(path, stamp)?.unwrap_or(downloads::State::Cached);
        self.remote.note_download(path, stamp, state, downloads::State::Leaving).map(|()| state)
    }

    fn rename(&self, to: &Spot) -> Result<PathBuf> {
        let Disposal { path, identity: Identity { stamp, .. }, .. } = self.disposal;
        let server = &self.remote.location(path)?.server;
        manner(to).make_folders(&**server, fs::parent(&to.path))?;
        let free = names::same_or_numbered(&to.path, |path| Ok(server.look_up(path)?.is_some()))?;
        self.note_leaving()?;
        if let Err(refusal) = server.rename(path, &free)? {
            self.remote.note_download(
                path,
                stamp,
                downloads::State::Leaving,
                downloads::State::Cached,
            )?;
            return Err(refusal);
        }
        Ok(free)
    }

    /// Moves a remote input to a folder of this machine, by moving its copy there.
    fn move_here(&self, to: &Spot, is_replay: bool) -> Result<Option<PathBuf>> {
        let Disposal { path, identity, .. } = self.disposal;
        let copy = self.remote.copy_path(path, &identity.stamp);
        let has_begun = self.remote.download_state(path, &identity.stamp)?
            == Some(downloads::State::Leaving)
            && fs::exists(fs::parent(&copy)).on("open", &copy)?;
        if !has_begun && self.content()?.is_none() {
            return self.moved_before(to);
        }
        self.note_leaving()?;
        let identity = Identity { birth: None, ..identity.clone() };
        let of_copy = Disposal { path: copy, identity, ..self.disposal.clone() };
        let moved = self.dispose_locally(&of_copy, is_replay)?;
        if moved.is_some() || has_begun {
            self.delete_original(is_replay)?;
        }
        Ok(moved)
    }

    /// The file is gone. Gives its destination, if an earlier attempt has moved it there.
    fn moved_before(&self, to: &Spot) -> Result<Option<PathBuf>> {
        let found = match url::is_remote(&to.path) {
            true => self.remote.look_up(&to.path)?,
            false => self.local.look_up(&to.path)?,
        };
        let is_it =
            found.is_some_and(|found| found.stamp.size == self.disposal.identity.stamp.size);
        Ok(is_it.then(|| to.path.clone()))
    }
}

fn manner(to: &Spot) -> Manner {
    let folder_mode =
        if let FolderMode::Exactly(mode) = to.folder_mode { Some(mode) } else { None };
    Manner { folder_mode, ..Manner::default() }
}

impl Remote {
    /// Downloads the file at `path`, if there is one, so that a [`Disposal`] knows it again.
    pub fn identify(&self, path: &Path, meter: &Meter) -> Result<Option<Identity>> {
        let Some(stamp) = crate::store::Source::stamp(self, path)? else { return Ok(None) };
        let Some(copy) = self.fetch(path, &stamp, meter)? else { return Ok(None) };
        Ok(Identity::of(&copy, meter)?.map(|of_copy| Identity { stamp, ..of_copy }))
    }

    /// Publishes a copy of a file, once for each `owner`, and never over another file. `content`
    /// gives the file if it is still the right one. Gives the name that the copy has got.
    fn copy_to(
        self: &Arc<Self>,
        owner: &str,
        to: &Spot,
        content: &dyn Fn() -> Result<Option<PathBuf>>,
        meter: &Meter,
    ) -> Result<Option<PathBuf>> {
        let (ledger, server) = (&*self.ledger, &*self.location(&to.path)?.server);
        let earlier = Tracked::load(ledger, owner, MOVED)?;
        let mut sentinel = None;
        let (mut tracked, local) = match earlier {
            Some(earlier) if earlier.record.state == State::Published => (earlier, None),
            Some(earlier) if earlier.record.state == State::Completing => (earlier, content()?),
            _ => {
                self.remove_uploads(owner)?;
                let Some(local) = content()? else { return Ok(None) };
                manner(to).make_folders(server, fs::parent(&to.path))?;
                let sentinel = sentinel.insert(self.sentinel_for(&to.path, &manner(to))?);
                let manner = Manner { sentinel: Some(sentinel.owner.clone()), ..manner(to) };
                let tracked = Tracked::send(
                    ledger,
                    (owner, MOVED),
                    server,
                    (&local, &to.path),
                    manner,
                    meter,
                )?;
                // It may have changed while it was sent.
                let Some(local) = content()? else { return Ok(None) };
                (tracked, Some(local))
            }
        };
        let (local, to, how) = (&*local.unwrap_or_default(), &*to.path, &How::Create(Late::Number));
        Publication { server, ledger, local, to, how, is_superseded: false, meter }
            .finish(&mut tracked)
            .inspect_err(|_| sentinel.iter().for_each(|sentinel| sentinel.keep()))
    }

    /// Brings a moved input back to where it was dropped. One of the two paths is on a server.
    pub fn move_back(self: &Arc<Self>, local: &dyn Store, from: &Path, to: &Path) -> Result<()> {
        if can_rename(from, to) {
            let server = &self.location(to)?.server;
            server.make_folder(fs::parent(to), None)?;
            return server.rename(from, to)?;
        }
        let spool = self.spools.make(&self.spool_home())?;
        let copied = self.copy_back(local, from, to, &spool);
        let removed = self.remove_spool(&spool);
        self.spools.release(&spools::owner(&spool));
        copied.and(removed)?;
        if url::is_remote(from) { self.delete(from) } else { local.delete(from) }
    }

    fn copy_back(
        self: &Arc<Self>,
        local: &dyn Store,
        from: &Path,
        to: &Path,
        spool: &Path,
    ) -> Result<()> {
        let mut content = from.to_owned();
        if url::is_remote(from) {
            content = spool.join("input");
            let file = std::fs::File::create_new(&content).on("create", &content)?;
            self.download_to(from, &file)?;
            file.sync_all().on("flush", &content)?;
        }
        if !url::is_remote(to) {
            return local.move_back(&content, to);
        }
        let to = Spot { path: to.to_owned(), trusted: 0, folder_mode: FolderMode::default() };
        let content = || Ok(Some(content.clone()));
        self.copy_to(&spools::owner(spool), &to, &content, &Meter::default()).map(drop)
    }

    /// Downloads whatever version of a file the server has.
    pub(super) fn download_to(&self, path: &Path, mut out: &std::fs::File) -> Result<Stamp> {
        let server = &self.location(path)?.server;
        match server.look_up(path)?.filter(|found| found.kind == Kind::File) {
            Some(found) if server.download(path, &found.stamp, &mut out, &Meter::default())? => {
                Ok(found.stamp)
            }
            _ => Err(std::io::Error::from(std::io::ErrorKind::NotFound)).on("read", path),
        }
    }
}
