//! `delete-outputs-after` and `delete-moved-after`. Folders stay: they may carry someone's ACL.

use std::{path::Path, time::Duration};

use crate::{
    fault::{OnPath, Result},
    fs::{self, Stamp, Writers},
    rule::Rule,
    services::Services,
};

const PAGE: u64 = 500;

/// Deletes the rule's files that are due. Goes on past a fault, and gives the last.
pub fn expire(services: &Services, rule: &Rule) -> Result<()> {
    let mut result = Ok(());
    for (is_moved, age) in [(false, rule.delete_outputs_after), (true, rule.delete_moved_after)] {
        let Some(age) = age else { continue };
        let mut passed = 0;
        loop {
            let due = services.journal.expired(rule.id, is_moved, age, passed, PAGE)?;
            for path in &due {
                let is_dealt_with =
                    delete(services, rule, is_moved, age, path).unwrap_or_else(|fault| {
                        result = Err(fault);
                        false
                    });
                passed += u64::from(!is_dealt_with);
            }
            if (due.len() as u64) < PAGE || services.is_stopping() {
                break;
            }
        }
    }
    result
}

/// False if the file must wait for a later round.
fn delete(
    services: &Services,
    rule: &Rule,
    is_moved: bool,
    age: Duration,
    path: &Path,
) -> Result<bool> {
    // No run may replace it between the look and the deletion.
    let delete = || delete_reserved(services, rule, is_moved, age, path);
    Ok(services.journal.while_reserved(path, delete)? == Some(true))
}

fn delete_reserved(
    services: &Services,
    rule: &Rule,
    is_moved: bool,
    age: Duration,
    path: &Path,
) -> Result<bool> {
    let Some(version) = services.journal.expired_version(rule.id, is_moved, age, path)? else {
        return Ok(true);
    };
    match fs::optional(path.symlink_metadata()).on("open", path)?.map(|found| Stamp::of(&found)) {
        None => services.store.check_available(fs::parent(path))?,
        Some(found) if version == Some((found.size, found.mtime)) => {
            if fs::open_plain(path).is_ok_and(|file| fs::writers(&file) == Writers::Some) {
                return Ok(false);
            }
            services.store.delete(path)?;
            tracing::debug!(rule = rule.name, "deleted {path:?}, which had reached its age");
        }
        Some(_) => {}
    }
    services.journal.forget_expiry(path).map(|()| true)
}
