//! Fills in what is known when the configuration is loaded, such as `${env:NAME}`.

use super::Mistake;

/// Replaces each `${KIND:NAME}` for which `value` gives a text, and each `$$` with a `$`. Any
/// other `$` is text. No mistake quotes the setting, which may be a password.
pub fn fill(
    text: &str,
    mut value: impl FnMut(&str, &str) -> Result<Option<String>, Mistake>,
) -> Result<String, Mistake> {
    let mut out = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('$') {
        out.push_str(before);
        let mut found = None;
        if let Some((inner, after)) = after.strip_prefix('{').and_then(|rest| rest.split_once('}'))
        {
            let (kind, name) = inner.split_once(':').unwrap_or((inner, ""));
            found = value(kind, name)?.map(|value| (value, after));
        }
        let (text, after) =
            found.unwrap_or_else(|| ("$".into(), after.strip_prefix('$').unwrap_or(after)));
        out.push_str(&text);
        rest = after;
    }
    Ok(out + rest)
}

/// Fills in `${env:NAME}`, for a setting that is no secret. For a password, a token or a URL use
/// [`super::Secrets::expand`] instead.
pub fn expand_env(text: &str) -> Result<String, Mistake> {
    fill(text, |kind, name| match kind {
        "env" => env(name).map(Some),
        "secret" => Err(misplaced_secret()),
        _ => Ok(None),
    })
}

pub fn env(name: &str) -> Result<String, Mistake> {
    std::env::var(name).map_err(|_| {
        Mistake::new(format!("the environment variable `{name}` is not set"))
            .hint("set it where dropwright starts; under systemd, with `EnvironmentFile=`")
    })
}

pub fn misplaced_secret() -> Mistake {
    Mistake::new(
        "`${secret:NAME}` would be shown here, so it is only for passwords, tokens and the URLs that may hold one",
    )
    .hint("give it to a program with `env = { NAME = \"${secret:NAME}\" }`")
}
