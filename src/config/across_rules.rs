//! The checks that need all rules.

use super::{ConfigError, layers::Merged};
use crate::{
    pattern::PathTemplate,
    rule::{Disposition, Rule},
    setting::Mistake,
    store::Overwrite,
};

/// `keys` holds each rule's keys as typed, so that a mistake is shown in its place.
pub fn check(rules: &mut [Rule], keys: &[Merged<'_, '_>]) -> Result<(), ConfigError> {
    for (index, own) in keys.iter().enumerate() {
        check_moved_keys(&rules[index], own, rules).map_err(|mistake| own.error(mistake))?;
        let shares = shares_swapped_root(&rules[index], rules);
        rules[index].shares_swapped_root = shares.map_err(|mistake| own.error(mistake))?;
    }
    Ok(())
}

/// A rule that moves nothing may still inherit these keys, if they serve another rule.
fn check_moved_keys(rule: &Rule, keys: &Merged<'_, '_>, all: &[Rule]) -> Result<(), Mistake> {
    let moves = |rule: &Rule| matches!(rule.on_success, Disposition::Move(_));
    for key in ["delete-moved-after", "keep-moved"] {
        if keys.table.keys.contains_key(key)
            && !moves(rule)
            && (keys.is_own(key) || !all.iter().any(moves))
        {
            let mistake = Mistake::new(format!("`{key}` does nothing, since no input is moved"));
            let hint = "add `on-success = { move = \"done/\" }`, or remove the key";
            return Err(mistake.hint(hint).key(key));
        }
    }
    Ok(())
}

/// Whether another rule may put a file into a root that this one swaps. Fails if that is certain.
fn shares_swapped_root(rule: &Rule, all: &[Rule]) -> Result<bool, Mistake> {
    let mut shares = false;
    for target in rule.targets().filter(|target| target.overwrite == Overwrite::ReplaceFolder) {
        for other in all.iter().filter(|other| other.name != rule.name) {
            if other.destinations().any(|place| place.lies_in_root_of(&target.template)) {
                let mistake = Mistake::new(format!(
                    "`replace-folder` in rule `{}` would erase the files that rule `{}` puts into its folder",
                    rule.name, other.name
                ));
                let hint = "give the other rule a folder outside that, or join the two rules";
                return Err(mistake.hint(hint).key("overwrite"));
            }
            shares |= other.destinations().any(|place| may_meet(place, &target.template));
        }
    }
    Ok(shares)
}

fn may_meet(a: &PathTemplate, b: &PathTemplate) -> bool {
    a.fixed().zip(b.fixed()).is_none_or(|(a, b)| a.starts_with(b) || b.starts_with(a))
}
