//! Mistakes that any path or glob of the configuration can have, whichever key it stands in.

use crate::setting::{self, Mistake};

/// Refuses a path that would lead somewhere else than its author meant.
pub fn check_typed_path(typed: &str) -> Result<(), Mistake> {
    let path = setting::fill(typed, |kind, name| {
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
    })?;
    let is_scheme = |word: &str| {
        word.starts_with(|char: char| char.is_ascii_alphabetic())
            && word.chars().all(|char| char.is_ascii_alphanumeric() || "+-.".contains(char))
    };
    match path.trim_start().split_once("://") {
        // Only the scheme is shown, since the rest may hold a password.
        Some((scheme, _)) if is_scheme(scheme) => Err(Mistake::new(format!(
            "this is a URL (`{scheme}://…`), and only a path can stand here"
        ))
        .hint("give a folder of this machine, such as one where that share is mounted")),
        _ => Ok(()),
    }
}
