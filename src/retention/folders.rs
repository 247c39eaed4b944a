//! `remove-empty-folders`. Without that key all folders stay, since they may carry someone's ACL.

use std::path::{Path, PathBuf};

use crate::{
    fault::Result,
    fs::{self, RealPaths},
    meter::Meter,
    rule::Rule,
    services::Services,
    store::{Contents, Item},
};

/// Removes `folder`, which a file has just left, if it is empty now, and likewise the folders above
/// it. That ends below the nearest folder that the rule names, or at the input folder of any rule.
pub fn remove_emptied(services: &Services, rule: &Rule, real: &RealPaths, folder: &Path) {
    if !rule.removes_empty_folders {
        return;
    }
    let own: Vec<PathBuf> = rule.folders().into_iter().map(|own| real.folder(own)).collect();
    let is_below_own = |folder: &Path| own.iter().any(|own| folder.starts_with(own));
    let is_named = |folder: &Path| {
        let spelled = rule.as_spelled(real, folder);
        let mut globs = rule.intake.selectors.iter().flat_map(|selector| &selector.globs);
        own.iter().any(|own| own == folder) || globs.any(|glob| glob.folder == spelled)
    };
    for folder in real.folder(folder).ancestors().take_while(|up| is_below_own(up) && !is_named(up))
    {
        match services.store.remove_empty_folder(folder) {
            Ok(true) => {}
            Ok(false) => return,
            Err(fault) => return tracing::warn!(rule = rule.name, "{fault}"),
        }
    }
}

/// Removes the subfolders and links of a moved folder input, and itself, once its files are all deleted.
pub(super) fn remove_remains(
    services: &Services,
    rule: &Rule,
    real: &RealPaths,
    top: &Path,
) -> Result<()> {
    let contents = Contents::read(&*services.source, top, &Meter::default(), &mut |_| {})?;
    if contents.files().next().is_some() {
        return Ok(());
    }
    for (path, item) in contents.iter().rev().chain([(top, Item::Folder)]) {
        match item {
            Item::Folder => _ = services.store.remove_empty_folder(path)?,
            _ => services.store.delete(path)?,
        }
    }
    remove_emptied(services, rule, real, fs::parent(top));
    Ok(())
}
