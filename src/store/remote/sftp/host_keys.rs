//! Which host keys a location trusts. No key is ever learned.

use std::{path::PathBuf, sync::Arc};

use parking_lot::Mutex;
use russh::keys::{HashAlg, PublicKey, PublicKeyOrCertificate, known_hosts::known_host_keys_path};

use crate::fault::{Code, Fault};

#[derive(Clone)]
pub enum HostKeys {
    /// Each is `SHA256:` and the hash, as `ssh-keygen -l` prints it.
    Fingerprints(Vec<String>),
    /// A `known_hosts` file. It is read at each login.
    File(PathBuf),
}

/// Answers the SSH library's question about the key that one connection is offered.
pub struct Checker {
    pub trusted: Vec<String>,
    pub rejected: Arc<Mutex<Vec<PublicKey>>>,
}

impl HostKeys {
    /// The fingerprints that this server may have.
    pub fn of(&self, host: &str, port: u16) -> Result<Vec<String>, Fault> {
        let file = match self {
            Self::Fingerprints(fingerprints) => return Ok(fingerprints.clone()),
            Self::File(file) => file,
        };
        let unreadable = |why: String| {
            let cause = format!("cannot read the host keys in {}: {why}", file.display());
            Fault::new(Code::Unavailable, cause, "mend that file, or set `host-key`")
        };
        let text = crate::fs::optional(std::fs::read_to_string(file));
        let text = text.map_err(|error| unreadable(error.to_string()))?.unwrap_or_default();
        // The library passes over lines with a marker.
        let revoked = text.lines().filter(|line| line.trim_start().starts_with("@revoked"));
        let revoked = revoked.filter_map(|line| line.split_whitespace().nth(3));
        let revoked: Vec<_> = revoked.flat_map(russh::keys::parse_public_key_base64).collect();
        let known = known_host_keys_path(host, port, file);
        let known = known.map_err(|error| unreadable(error.to_string()))?.into_iter();
        let is_revoked = |key: &PublicKey| revoked.iter().any(|r| r.key_data() == key.key_data());
        Ok(known.filter(|(_, key)| !is_revoked(key)).map(|(_, key)| fingerprint(&key)).collect())
    }

    /// Why none of the `offered` keys will do. `has_any` says whether some key is on record.
    pub fn refusal(&self, server: &str, offered: &[PublicKey], has_any: bool) -> Fault {
        let describe = |key: &PublicKey| format!("{} ({})", fingerprint(key), key.algorithm());
        let offered = offered.iter().map(describe).collect::<Vec<_>>().join(", ");
        let (what, record) = match self {
            Self::Fingerprints(_) => ("is not that of `host-key`", "`host-key`".to_owned()),
            Self::File(file) if has_any => ("has changed", file.display().to_string()),
            Self::File(file) => ("is unknown", format!("`host-key` or {}", file.display())),
        };
        Fault::new(
            Code::Unavailable,
            format!("the host key of {server} {what}: it offers {offered}"),
            format!("if the server's operator confirms that key, put it into {record}, and reload"),
        )
    }
}

fn fingerprint(key: &PublicKey) -> String {
    key.fingerprint(HashAlg::Sha256).to_string()
}

impl russh::client::Handler for Checker {
    type Error = russh::Error;

    async fn check_server_key(
        &mut self,
        offered: &PublicKeyOrCertificate,
    ) -> Result<bool, Self::Error> {
        let key = offered.public_key();
        let is_trusted = self.trusted.contains(&fingerprint(&key));
        self.rejected.lock().extend((!is_trusted).then_some(key));
        Ok(is_trusted)
    }
}
