//! Mistakes that any path or glob of the configuration can have, whichever key it stands in.

use crate::setting::{self, Mistake};

/// Refuses a path that would lead somewhere else than its author meant.
pub fn check_typed_path(typed: &str) -> Result<(), Mistake> {
    let path = with_env(typed)?;
    let is_scheme = |word: &str| {
        word.starts_with(|char: char| char.is_ascii_alphabetic())
            && word.chars().all(|char| char.is_ascii_alphanumeric() || "+-.".contains(char))
    };
    match path.trim_start().split_once("://") {
        Some((scheme, _)) if is_scheme(scheme) => {
            let mistake = Mistake::new(format!(
                "this is a URL (`{scheme}://…`), and only a path can stand here"
            ));
            Err(mistake.hint(instead_of_url(&path)))
        }
        _ => Ok(()),
    }
}

/// The location to write, without the password that the URL may hold.
fn instead_of_url(typed: &str) -> String {
    match url::Url::parse(typed.trim_start()) {
        Ok(url) if matches!(url.scheme(), "sftp" | "s3") => {
            let login = if url.username().is_empty() || url.scheme() == "s3" { String::new() } else { format!("{}@", url.username()) };
            let (host, port) = (url.host_str().unwrap_or_default(), url.port().map(|port| format!(":{port}")));
            let server = format!("{}://{login}{host}{}", url.scheme(), port.unwrap_or_default());
            format!("add `remote = {{ url = \"{server}/\" }}` to `[locations]`, and begin this path with `remote:`")
        }
        _ => "give a folder of this machine, or one of `[locations]` with an `sftp://` or `s3://` URL".into(),
    }
}

/// Fills in each `${env:NAME}` of a path or glob.
pub(super) fn with_env(typed: &str) -> Result<String, Mistake> {
    setting::fill(typed, |kind, name| {
        if kind != "env" {
            return Ok(None);
        }
        // `${env:BASE}/out/` would be `/out/`, and `in/${env:WHO}/**` would take everyone's files.
        match setting::env(name)? {
            value if value.is_empty() => {
                Err(Mistake::new(format!("the environment variable `{name}` is empty"))
                    .hint("give it a value, or take it out of this path"))
            }
            value => Ok(Some(value)),
        }
    })
}
