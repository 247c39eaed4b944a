//! The token that clients must send, and the one that the agent makes if none is configured.

use std::{
    fs::DirBuilder,
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::Path,
};

use tempfile::NamedTempFile;

use crate::{
    fault::{Code, Fault, Result},
    fs,
};

#[derive(Clone)]
pub struct Token {
    pub secret: String,
    /// The configuration has no token, so this is the one in `state-dir`. The server then listens
    /// on loopback only, and the page's own files and the metrics need no token.
    pub is_generated: bool,
}

impl Token {
    /// The configured token, or else the one in `state_dir`, which is made if it is not there.
    pub fn new(configured: Option<&str>, state_dir: &Path) -> Result<Self> {
        if let Some(secret) = configured {
            return Ok(Self { secret: secret.to_owned(), is_generated: false });
        }
        let file = state_dir.join("token");
        let secret = read_or_create(&file).map_err(|error| {
            let cause = format!("cannot keep the token in {}: {error}", file.display());
            Fault::new(Code::Unavailable, cause, "check `state-dir`, or set `token` in `[http]`")
        })?;
        tracing::info!("the token for the status page and the API is in {}", file.display());
        Ok(Self { secret, is_generated: true })
    }
}

fn read_or_create(file: &Path) -> io::Result<String> {
    let stored = fs::optional(std::fs::read_to_string(file))?;
    if let Some(secret) = stored.as_deref().map(str::trim).filter(|secret| !secret.is_empty()) {
        return Ok(secret.to_owned());
    }
    let mut random = [0; 32];
    getrandom::fill(&mut random).map_err(io::Error::other)?;
    let secret = hex::encode(random);
    DirBuilder::new().recursive(true).mode(0o700).create(fs::parent(file))?;
    // A temporary file has the mode 0600 from the start, and keeps it when it is renamed.
    let mut new = NamedTempFile::new_in(fs::parent(file))?;
    writeln!(new, "{secret}")?;
    new.as_file().sync_all()?;
    new.persist(file)?;
    Ok(secret)
}
