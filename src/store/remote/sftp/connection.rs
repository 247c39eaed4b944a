//! One SFTP session, and the single requests that are made on it.

use std::{cell::Cell, path::Path, sync::LazyLock, time::Duration};

use russh::client::Handle;
use russh_sftp::{
    client::{RawSftpSession, error::Error},
    protocol::{self, FileAttributes, OpenFlags, Packet, Status, StatusCode},
};
use tokio::runtime::{Builder, Runtime};

use super::{host_keys::Checker, is_top, name};
use crate::{
    fault::{Code, Fault, Result},
    fs::{self, Stamp},
    setting::Span,
    store::{Found, Kind, remote::pool, style::OTHERS_READ},
};

pub const POSIX_RENAME: &str = "posix-rename@openssh.com";
/// A server that lists more than this is sending names without end.
const MOST_NAMES: usize = 5_000_000;

/// What the server has said to a request: a result, or why not. A [`Fault`] around it means that
/// there was no answer.
pub type Answer<T> = Result<T, Status>;

pub struct Connection {
    pub ssh: Handle<Checker>,
    pub sftp: RawSftpSession,
    /// `sftp://user@host`, for messages.
    pub server: String,
    pub timeout: Duration,
    pub replaces_by_rename: bool,
    pub can_flush: bool,
    /// OpenSSH lets a file be opened again and written anywhere. Many other servers do not.
    pub is_openssh: bool,
    /// The most bytes in one read or write.
    pub chunk: u64,
    pub state: State,
}

#[derive(Default)]
pub struct State {
    is_broken: Cell<bool>,
    has_timed_out: Cell<bool>,
    /// A transfer that is given up leaves its file open. Ending the session then closes it.
    open_handles: Cell<usize>,
}

/// The threads that encrypt and decrypt for all connections.
pub fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: LazyLock<Result<Runtime>> = LazyLock::new(|| {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(crate::pool::cores().min(4)).thread_name("sftp");
        builder.enable_all().build().map_err(Fault::no_thread)
    });
    RUNTIME.as_ref().map_err(Fault::clone)
}

impl pool::Connection for Connection {
    fn is_usable(&self) -> bool {
        !self.state.is_broken.get() && self.state.open_handles.get() == 0 && !self.ssh.is_closed()
    }
}

impl Connection {
    pub fn has_timed_out(&self) -> bool {
        self.state.has_timed_out.get()
    }

    /// Waits for the answer to a request.
    pub async fn ask<T>(
        &self,
        request: impl Future<Output = Result<T, Error>>,
    ) -> Result<Answer<T>> {
        let cause = match tokio::time::timeout(self.timeout, request).await {
            Ok(Ok(answer)) => return Ok(Ok(answer)),
            Ok(Err(Error::Status(status))) => return Ok(Err(status)),
            Ok(Err(_)) => format!("the connection to {} broke off", self.server),
            Err(_) => {
                self.state.has_timed_out.set(true);
                format!("{} was silent for {}", self.server, Span(self.timeout))
            }
        };
        self.state.is_broken.set(true);
        Err(Fault::new(Code::Unavailable, cause, "check the server and the network"))
    }

    /// Waits for the answer to a request that opens a file or folder, and gives its handle.
    pub async fn open(
        &self,
        request: impl Future<Output = Result<protocol::Handle, Error>>,
    ) -> Result<Answer<String>> {
        let answer = self.ask(request).await?.map(|opened| opened.handle);
        self.state.open_handles.update(|count| count + usize::from(answer.is_ok()));
        // The library decodes handles as UTF-8, and would send a changed one back.
        if answer.as_ref().is_ok_and(|handle| handle.contains(char::REPLACEMENT_CHARACTER)) {
            let cause =
                format!("{} uses binary file handles, which are not supported", self.server);
            return Err(Fault::new(Code::Unavailable, cause, "report it as a bug in dropwright"));
        }
        Ok(answer)
    }

    pub async fn close(&self, handle: &str) -> Result<Answer<Status>> {
        self.state.open_handles.update(|count| count - 1);
        self.ask(self.sftp.close(handle)).await
    }

    pub async fn list(&self, folder: &Path) -> Result<Option<Vec<(String, Found)>>> {
        let handle = match self.open(self.sftp.opendir(name(folder)?)).await? {
            Ok(handle) => handle,
            Err(status) if is_missing(&status) => return Ok(None),
            Err(status) => return Err(refusal("list", folder, &status)),
        };
        let mut names = Vec::new();
        while names.len() <= MOST_NAMES {
            match self.ask(self.sftp.readdir(&handle)).await? {
                Ok(page) if !page.files.is_empty() => {
                    let files = page.files.into_iter();
                    let files = files.filter(|file| !matches!(&*file.filename, "." | ".."));
                    names.extend(files.map(|file| (file.filename, describe(&file.attrs))));
                }
                Err(status) if status.status_code != StatusCode::Eof => {
                    return Err(refusal("list", folder, &status));
                }
                _ => return self.close(&handle).await.map(|_| Some(names)),
            }
        }
        let cause = format!("{} lists more than {MOST_NAMES} names", folder.display());
        Err(Fault::new(Code::Unavailable, cause, "move old files out of that folder"))
    }

    pub async fn look_up(&self, path: &Path) -> Result<Option<Found>> {
        match self.ask(self.sftp.lstat(name(path)?)).await? {
            Ok(found) => Ok(Some(describe(&found.attrs))),
            Err(status) if is_missing(&status) => Ok(None),
            Err(status) if is_top(path) => Err(refusal("look at", path, &status)),
            // Some servers allow only listings, and some have no proper answer for a missing file.
            Err(_) => {
                let mut names = self.list(fs::parent(path)).await?.into_iter().flatten();
                let is_it = |(name, _): &(String, Found)| path.file_name() == Some(name.as_ref());
                Ok(names.find(is_it).map(|(_, found)| found))
            }
        }
    }

    /// Renames to a name that was found free.
    pub async fn rename(&self, from: &Path, to: &Path) -> Result<Answer<()>> {
        match self.ask(self.sftp.rename(name(from)?, name(to)?)).await? {
            Err(status) if is_denied(&status) && self.replaces_by_rename => {
                self.posix_rename(from, to).await
            }
            answer => Ok(answer.map(drop)),
        }
    }

    /// Renames, and replaces what has that name.
    pub async fn posix_rename(&self, from: &Path, to: &Path) -> Result<Answer<()>> {
        let mut names = Vec::new();
        for name in [name(from)?, name(to)?] {
            names.extend((name.len() as u32).to_be_bytes());
            names.extend(name.into_bytes());
        }
        self.ask(async {
            match self.sftp.extended(POSIX_RENAME, names).await? {
                Packet::Status(status) if status.status_code == StatusCode::Ok => Ok(()),
                Packet::Status(status) => Err(Error::Status(status)),
                _ => Err(Error::UnexpectedPacket),
            }
        })
        .await
    }

    /// Removes a file, unless it is gone already.
    pub async fn remove(&self, path: &Path) -> Result<()> {
        match self.ask(self.sftp.remove(name(path)?)).await? {
            Err(status) if !is_missing(&status) && self.look_up(path).await?.is_some() => {
                Err(refusal("delete", path, &status))
            }
            _ => Ok(()),
        }
    }

    /// Has the server store an open file or folder durably. OpenSSH can do that; on a server that
    /// cannot, nothing can.
    pub async fn flush(&self, handle: &str) -> Result<Answer<()>> {
        match self.can_flush {
            true => Ok(self.ask(self.sftp.fsync(handle)).await?.map(drop)),
            false => Ok(Ok(())),
        }
    }

    /// Opens a folder for [`Self::flush`], which makes the renames in it survive a power cut.
    /// Gives `None` if the server has no use for that.
    pub async fn open_to_flush(&self, folder: &Path) -> Result<Option<String>> {
        if !self.can_flush {
            return Ok(None);
        }
        let open = self.sftp.open(name(folder)?, OpenFlags::READ, FileAttributes::default());
        Ok(self.open(open).await?.ok())
    }
}

pub fn describe(attributes: &FileAttributes) -> Found {
    let kind = match attributes.permissions.map(|mode| mode & libc::S_IFMT) {
        None | Some(0 | libc::S_IFREG) => Kind::File,
        Some(libc::S_IFDIR) => Kind::Folder,
        Some(_) => Kind::Other,
    };
    let mtime = i64::from(attributes.mtime.unwrap_or(0)) * 1_000_000_000;
    let stamp = Stamp { size: attributes.size.unwrap_or(0), mtime, ..Stamp::default() };
    let is_private = attributes.permissions.is_some_and(|mode| mode & OTHERS_READ == 0);
    Found { kind, stamp, is_private }
}

pub fn is_missing(status: &Status) -> bool {
    status.status_code == StatusCode::NoSuchFile
}

pub fn is_denied(status: &Status) -> bool {
    matches!(status.status_code, StatusCode::PermissionDenied | StatusCode::OpUnsupported)
}

/// `action` completes "cannot …".
pub fn refusal(action: &str, path: &Path, status: &Status) -> Fault {
    let said: String = match status.error_message.trim() {
        "" => status.status_code.to_string(),
        message => message.chars().take(200).collect(),
    };
    let remedy = match status.status_code {
        _ if is_denied(status) => "ask the server's operator to allow that",
        StatusCode::NoSuchFile => "check the path, and whether another program removes files there",
        _ => "check the server: its disk or the account's quota may be full",
    };
    let cause = format!("cannot {action} {}: the server says {said:?}", path.display());
    Fault::new(Code::Unavailable, cause, remedy)
}
