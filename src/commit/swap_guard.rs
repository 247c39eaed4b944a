//! Keeps `replace-folder` from erasing the files of other rules.

use std::path::Path;

use super::attempt::Attempt;
use crate::{
    fault::{Code, Fault, OnPath, Result},
    fs,
    last_copy::LastCopy,
    services::Services,
};

/// Fails, so that the run waits, while `root` holds a file that another rule has published or has
/// yet to take. The configuration refuses the rules of which that is certain beforehand.
pub fn check(services: &Services, attempt: &Attempt, root: &Path) -> Result<()> {
    let Attempt { rule, real_paths, .. } = attempt;
    let last_copy = LastCopy::new(services, rule, real_paths);
    if !rule.shares_swapped_root && !last_copy.is_watched_near(root) {
        return Ok(());
    }
    for entry in walkdir::WalkDir::new(root) {
        let Some(entry) = fs::optional(entry).on("list", root)? else { continue };
        let path = entry.path();
        if entry.file_type().is_dir() {
            continue;
        }
        let (whose, remedy) = if let Some(other) = last_copy.awaited_by(path)? {
            (format!("rule `{other}` has yet to take"), "the swap follows once that rule has run")
        } else if let Some(other) = services.journal.other_publisher(rule.id, path)? {
            (format!("rule `{other}` has published"), "move it out of that folder")
        } else {
            continue;
        };
        let cause = format!("`replace-folder` would erase {}, which {whose}", path.display());
        return Err(Fault::new(Code::Unavailable, cause, remedy));
    }
    Ok(())
}
