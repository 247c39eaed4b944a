//! [`Server`] for SFTP. An upload is a file with a hidden name, and a rename completes it.

mod connection;
mod download;
mod host_keys;
mod login;
mod upload;
mod window;

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use futures_util::{StreamExt, TryStreamExt, future::join, stream};
pub use host_keys::HostKeys;
use jiff::Timestamp;
pub use login::Account;
use russh_sftp::protocol::{FileAttributes, StatusCode};

use self::{
    connection::{Connection, describe, is_denied, is_missing, refusal},
    upload::Sending,
    window::MOST_REQUESTS,
};
use super::{
    pool::Pool,
    server::{Completion, Content, Server, Upload, text_on_server},
};
use crate::{
    fault::{Fault, OnPath, Result},
    fs::{self, HIDDEN, Stamp, url},
    meter::Meter,
    parallel,
    store::{Found, Kind, Seen},
};

pub struct Sftp {
    account: Account,
    connections: usize,
    pool: Pool<Connection>,
}

impl Sftp {
    pub fn new(account: Account, connections: usize) -> Self {
        Self { account, connections, pool: Pool::new(connections) }
    }

    fn with<T>(&self, work: impl AsyncFnOnce(&Connection) -> Result<T>) -> Result<T> {
        let runtime = connection::runtime()?;
        self.pool.with(
            || runtime.block_on(login::connect(&self.account)),
            |connection| {
                let result = runtime.block_on(work(connection));
                if let Some(fault) = result.as_ref().err().filter(|_| connection.has_timed_out()) {
                    self.pool.note_away(fault);
                }
                result
            },
        )
    }
}

impl Server for Sftp {
    fn list(&self, folder: &Path) -> Result<Option<Vec<(String, Found)>>> {
        self.with(async |connection| connection.list(folder).await)
    }

    fn look_up(&self, path: &Path) -> Result<Option<Found>> {
        self.with(async |connection| connection.look_up(path).await)
    }

    fn look_up_many(&self, paths: &[&Path]) -> Result<Seen> {
        self.with(async |connection| {
            let look = async |path: &&Path| {
                Ok(match connection.ask(connection.sftp.lstat(name(path)?)).await? {
                    Ok(found) => Some((path.into(), Some(describe(&found.attrs)))),
                    Err(status) => is_missing(&status).then(|| (path.into(), None)),
                })
            };
            let answers = stream::iter(paths).map(look).buffered(MOST_REQUESTS as usize);
            answers.try_filter_map(async |seen| Ok(seen)).try_collect().await
        })
    }

    fn trouble(&self) -> Option<Fault> {
        self.pool.trouble()
    }

    fn make_folder(&self, folder: &Path, mode: Option<u32>) -> Result<()> {
        self.with(async |connection| {
            let mut missing = Vec::new();
            for above in folder.ancestors().take_while(|above| !is_top(above)) {
                if connection.look_up(above).await?.is_some() {
                    break;
                }
                missing.push(above);
            }
            for folder in missing.into_iter().rev() {
                let mode = FileAttributes { permissions: mode, ..FileAttributes::default() };
                let made = connection.sftp.mkdir(name(folder)?, mode.clone());
                match connection.ask(made).await? {
                    // The server's umask has taken bits away. Without them the folder is only more closed.
                    Ok(_) if mode.permissions.is_some() => {
                        _ = connection.ask(connection.sftp.setstat(name(folder)?, mode)).await?;
                    }
                    Err(status) if connection.look_up(folder).await?.is_none() => {
                        return Err(refusal("make the folder", folder, &status));
                    }
                    _ => {}
                }
            }
            Ok(())
        })
    }

    fn download(
        &self,
        path: &Path,
        stamp: &Stamp,
        out: &mut dyn Write,
        meter: &Meter,
    ) -> Result<bool> {
        self.with(async |connection| download::download(connection, path, stamp, out, meter).await)
    }

    fn begin(&self, target: &Path, staging: &Path, _: Timestamp) -> Result<Upload> {
        let temporary = staging.join(format!("{HIDDEN}{}.tmp", uuid::Uuid::new_v4().simple()));
        let handle = fs::text::of(&temporary).into_owned();
        Ok(Upload { target: target.to_owned(), handle, parts: Vec::new() })
    }

    fn send(&self, upload: &mut Upload, content: &Content<'_>, meter: &Meter) -> Result<()> {
        let (temporary, target) = (&temporary(upload), &upload.target);
        let local = content.file.metadata().on("read", content.path)?;
        let file = Sending { temporary, target, content, local, meter };
        let parts = self.with(async |connection| file.begin(connection).await)?;
        let send = |part: &std::ops::Range<u64>| {
            self.with(async |connection| file.send(connection, part.clone()).await)
        };
        let Some((last, between)) = parts.split_last() else { return Ok(()) };
        parallel::map(self.connections, between, send)?;
        send(last)
    }

    fn is_pending(&self, upload: &Upload) -> Result<bool> {
        Ok(self.look_up(&temporary(upload))?.is_some())
    }

    fn complete(&self, upload: &Upload, replaces: bool) -> Result<Completion> {
        self.with(async |connection| {
            let opening = connection.open_to_flush(fs::parent(&upload.target));
            let (folder, completion) = join(opening, complete(connection, upload, replaces)).await;
            if let Some(folder) = folder? {
                let (flushed, closed) =
                    join(connection.flush(&folder), connection.close(&folder)).await;
                _ = (flushed?, closed?);
            }
            completion
        })
    }

    fn abort(&self, upload: &Upload) -> Result<()> {
        self.with(async |connection| {
            if !connection.replaces_by_rename {
                connection.remove(&set_aside(upload)).await?;
            }
            connection.remove(&temporary(upload)).await
        })
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<Result<()>> {
        self.with(async |connection| {
            let renamed = connection.rename(from, to).await?;
            Ok(renamed.map_err(|status| refusal("rename", from, &status)))
        })
    }

    fn delete(&self, path: &Path, _: Option<&Stamp>) -> Result<()> {
        self.with(async |connection| connection.remove(path).await)
    }
}

async fn complete(connection: &Connection, upload: &Upload, replaces: bool) -> Result<Completion> {
    let (from, to) = (&temporary(upload), &upload.target);
    // A plain rename fails on some servers if the name is taken, and overwrites on others.
    let renamed = match connection.look_up(to).await? {
        None => connection.rename(from, to).await?,
        Some(old) if !replaces || old.kind == Kind::Folder => return Ok(Completion::Taken),
        Some(_) if connection.replaces_by_rename => connection.posix_rename(from, to).await?,
        // The old file is renamed rather than removed, so it survives a server that refuses renames.
        Some(_) => match connection.rename(to, &set_aside(upload)).await? {
            Ok(()) => match connection.rename(from, to).await? {
                Ok(()) => Ok(()),
                Err(status) => connection.rename(&set_aside(upload), to).await?.and(Err(status)),
            },
            refused => refused,
        },
    };
    let Err(status) = renamed else {
        if replaces && !connection.replaces_by_rename {
            connection.remove(&set_aside(upload)).await?;
        }
        return Ok(Completion::Done);
    };
    if !replaces
        && status.status_code == StatusCode::Failure
        && connection.look_up(to).await?.is_some()
    {
        return Ok(Completion::Taken);
    }
    let fault = refusal("rename a file to", to, &status);
    Ok(Completion::Refused(match is_denied(&status) {
        true => fault.with_remedy(
            "without a rename others could see half a file, so ask the server's operator to allow it",
        ),
        false => fault,
    }))
}

fn temporary(upload: &Upload) -> PathBuf {
    fs::text::to_path(&upload.handle)
}

/// Where the file that an upload replaces lies for a moment, on a server that cannot rename over it.
fn set_aside(upload: &Upload) -> PathBuf {
    temporary(upload).with_extension("old.tmp")
}

/// Whether this is the server's root folder or the user's home folder.
fn is_top(folder: &Path) -> bool {
    matches!(url::on_server(folder).to_str(), Some("" | "~"))
}

/// The path as the server wants it. A relative one starts from the home folder.
fn name(path: &Path) -> Result<String> {
    let text = text_on_server(path)?;
    Ok(match text.strip_prefix('~') {
        Some(rest) if rest.is_empty() || rest.starts_with('/') => format!(".{rest}"),
        _ => format!("/{text}"),
    })
}
