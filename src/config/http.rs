//! The `[http]` table.

use std::{net::SocketAddr, path::Path};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{fixed_text, path};
use crate::setting::{AtKey, Mistake, Secrets, Size, Table, read_text};

/// Serves a status page, an API, metrics and uploads while the agent watches.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct HttpSettings {
    /// An IP address and a port. Any but a loopback address needs `token` or `token-file`.
    #[serde(default = "listen")]
    listen: String,
    /// What clients must send as `Authorization: Bearer`. By default the agent makes one, and keeps it as `token` in `state-dir`.
    token: Option<String>,
    /// Instead of `token`: a file that holds it.
    token_file: Option<String>,
    /// The largest file that `PUT /drop` takes. The default is `"1GB"`.
    max_upload: Option<Size>,
}

#[derive(Clone)]
pub struct Http {
    pub listen: SocketAddr,
    pub token: Option<String>,
    pub max_upload: Size,
}

fn listen() -> String {
    "127.0.0.1:8383".into()
}

impl HttpSettings {
    /// `top` is the table that holds `[http]`.
    pub fn compile(
        &self,
        top: &Table<'_>,
        base: &Path,
        secrets: &Secrets,
    ) -> Result<Http, Mistake> {
        let own = top.clone().take_tables("http")?;
        self.http(base, secrets).map_err(|mistake| own.first().unwrap_or(top).locate(mistake))
    }

    fn http(&self, base: &Path, secrets: &Secrets) -> Result<Http, Mistake> {
        let listen = address(&self.listen).at("listen")?;
        let token = match (&self.token, &self.token_file) {
            (None, None) => None,
            (Some(typed), None) => Some(secrets.expand(typed).and_then(checked).at("token")?),
            (None, Some(file)) => Some(read(file, base).and_then(checked).at("token-file")?),
            (Some(_), Some(_)) => {
                let mistake = Mistake::new("`token` and `token-file` exclude each other");
                return Err(mistake.hint("remove one of them").key("token-file"));
            }
        };
        if token.is_none() && !listen.ip().to_canonical().is_loopback() {
            let mistake = Mistake::new(format!("other machines can reach {listen}"));
            return Err(mistake.hint("set `token` or `token-file`").key("listen"));
        }
        Ok(Http { listen, token, max_upload: self.max_upload.unwrap_or(Size(1_000_000_000)) })
    }
}

fn address(typed: &str) -> Result<SocketAddr, Mistake> {
    let text = fixed_text(typed)?;
    text.trim().to_lowercase().replace("localhost:", "127.0.0.1:").parse().map_err(|_| {
        Mistake::new(format!("\"{text}\" is not an IP address with a port"))
            .hint("write it like \"127.0.0.1:8383\", \"0.0.0.0:8383\" or \"[::]:8383\"")
    })
}

fn read(typed: &str, base: &Path) -> Result<String, Mistake> {
    let file = path(typed, base)?;
    read_text(&file).map_err(|error| {
        Mistake::new(format!("cannot read {}: {error}", file.display()))
            .hint("put the token there, for the user that runs dropwright to read")
    })
}

/// A header can carry nothing else, so no client could send another token.
fn checked(token: String) -> Result<String, Mistake> {
    let token = token.trim();
    if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ') {
        let mistake = Mistake::new("the token must be one line of printable ASCII, and not empty");
        return Err(mistake.hint("`openssl rand -hex 32` makes a good one"));
    }
    Ok(token.to_owned())
}
