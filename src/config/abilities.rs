//! Refuses the keys of a rule that ask more of a place than it can do.

use std::path::Path;

use super::settings::{FileMode, RuleSettings};
use crate::{
    fs::url,
    rule::{Rule, Selector, Watch},
    setting::Mistake,
    store::{Abilities, Overwrite},
};

pub fn check(rule: &Rule, selector: &Selector, settings: &RuleSettings) -> Result<(), Mistake> {
    let refuse = |key: &'static str, what: &str, place: &Path| {
        let mistake =
            Mistake::new(format!("{what} cannot be done on {}", Abilities::of(place).name));
        Err(mistake.hint(format!("change `{key}`, or use a folder of this machine")).key(key))
    };
    let from_input = rule.style.from_input;
    for glob in selector.globs.iter().filter(|glob| !Abilities::of(&glob.folder).swaps_folders) {
        let asked = [
            ("input", "taking whole folders", glob.takes_folders),
            ("watch", "watching for events", settings.watch == Watch::Events),
            (
                "file-mode",
                "reading the input's mode",
                matches!(settings.file_mode, Some(FileMode::Of(_))),
            ),
            ("owner", "reading the input's owner", from_input.owner),
            ("group", "reading the input's group", from_input.group),
            ("remove-empty-folders", "removing folders", settings.remove_empty_folders),
        ];
        if let Some((key, what, _)) = asked.into_iter().find(|asked| asked.2) {
            return refuse(key, what, &glob.folder);
        }
    }
    let inputs: Vec<&Path> = selector.globs.iter().map(|glob| &*glob.folder).collect();
    let mut roots = Vec::new();
    for target in rule.targets() {
        for root in target.template.fixed().map_or(inputs.clone(), |root| vec![root]) {
            let can = Abilities::of(root);
            match target.overwrite {
                Overwrite::ReplaceFolder if !can.swaps_folders => {
                    return refuse("overwrite", "`replace-folder`", root);
                }
                Overwrite::Backup if !can.renames => return refuse("overwrite", "`backup`", root),
                _ if !can.swaps_folders
                    && rule.pipeline.steps.iter().any(|placed| placed.step.appends()) =>
                {
                    return refuse("pipeline", "`append`", root);
                }
                _ => roots.push(root),
            }
        }
    }
    // In a rule with several targets, these keys hold where they can.
    let none_can = |can: fn(Abilities) -> bool| !roots.iter().any(|root| can(Abilities::of(root)));
    let asked = [
        ("file-mode", "setting a mode", settings.file_mode.is_some() && none_can(|can| can.modes)),
        ("dir-mode", "setting a mode", settings.dir_mode.is_some() && none_can(|can| can.modes)),
        ("owner", "setting an owner", settings.owner.is_some() && none_can(|can| can.owners)),
        ("group", "setting a group", settings.group.is_some() && none_can(|can| can.owners)),
        (
            "staging-dir",
            "staging in a folder",
            settings.staging_dir.is_some() && none_can(|can| can.renames),
        ),
    ];
    if let Some(((key, what, _), root)) = asked.into_iter().find(|asked| asked.2).zip(roots.first())
    {
        return refuse(key, what, root);
    }
    let staging = rule.style.staging_dir.as_deref().filter(|_| !roots.is_empty());
    if staging
        .is_some_and(|staging| roots.iter().all(|root| url::server(root) != url::server(staging)))
    {
        let mistake = Mistake::new("`staging-dir` is not on the machine of any target");
        return Err(mistake
            .hint("files are published by a rename, so put it beside the target")
            .key("staging-dir"));
    }
    Ok(())
}
