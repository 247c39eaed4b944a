//! Paths on a server. They are spelled as URLs, `sftp://user@host/folder/a.csv` or
//! `s3://bucket/folder/a.csv`, with nothing percent-encoded behind the server.
//!
//! Every local path that dropwright works with is absolute, so the two kinds cannot be confused.

use std::path::{Path, PathBuf};

/// How many components of such a path name its server.
const SERVER_COMPONENTS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    Sftp,
    S3,
}

pub fn scheme(path: &Path) -> Option<Scheme> {
    match path.as_os_str().as_encoded_bytes() {
        [b's', b'f', b't', b'p', b':', ..] => Some(Scheme::Sftp),
        [b's', b'3', b':', ..] => Some(Scheme::S3),
        _ => None,
    }
}

pub fn is_remote(path: &Path) -> bool {
    scheme(path).is_some()
}

/// `sftp://user@host` or `s3://bucket`. It is `None` for a local path.
pub fn server(path: &Path) -> Option<&Path> {
    scheme(path).map(|_| super::leading(path, SERVER_COMPONENTS))
}

/// What follows the server.
pub fn on_server(path: &Path) -> PathBuf {
    path.components().skip(SERVER_COMPONENTS).collect()
}
