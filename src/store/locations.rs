//! Named folders, and the paths that begin with such a name.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use crate::setting::Mistake;

pub type Locations = BTreeMap<String, PathBuf>;

/// Splits `NAME:path` into the path and the folder of that location. Any other path starts from `base`.
pub fn inside<'a>(
    typed: &str,
    base: &'a Path,
    locations: &'a Locations,
) -> Result<(String, &'a Path), Mistake> {
    let is_name = |name: &str| {
        !name.is_empty() && name.chars().all(|char| char.is_alphanumeric() || "_-".contains(char))
    };
    let is_login =
        |start: &str| start.contains('@') && !start.starts_with('@') && !start.contains(['/', '$']);
    if typed.split_once(':').is_some_and(|(start, _)| is_login(start)) {
        let hint = "give the server a name in `[locations]`, with `url = \"sftp://USER@HOST/path\"`; for a local name, begin with `./`";
        return Err(Mistake::new("`USER@HOST:path` does not lead to a server here").hint(hint));
    }
    // A URL is refused where the path is parsed.
    let split =
        typed.split_once(':').filter(|(name, rest)| is_name(name) && !rest.starts_with("//"));
    let Some((name, rest)) = split else { return Ok((typed.to_owned(), base)) };
    let folder = locations.get(name).ok_or_else(|| {
        let known = Mistake::unknown("location", name, locations.keys().map(String::as_str));
        let local = format!("for a local name, write `./{name}:`");
        let hint = known.hint.as_ref().map_or(local.clone(), |hint| format!("{hint}; {local}"));
        known.hint(hint)
    })?;
    Ok((format!("./{}", rest.trim_start_matches('/')), folder))
}
