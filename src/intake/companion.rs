//! Files beside an input that vouch for it: `ready-marker` and `checksum-file`.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::Intake;
use crate::{
    entry::{Head, Input, RunValues, Values},
    fault::{OnPath, Result},
    fs::{self, Stamp},
    pattern::{EntryGlobs, Reach, Template, Variable},
    setting::Mistake,
};

pub struct Companion {
    template: Template,
    /// Matches its names, so that one is not taken for an input while its own input is still to come.
    names: EntryGlobs,
    values: RunValues,
}

impl Companion {
    pub fn compile(text: &str, rule: &str, reach: &Reach) -> Result<Self, Mistake> {
        let text = text.strip_prefix("${input_dir}/").unwrap_or(text);
        let template = Template::parse_path(text, reach)?;
        let example = "write it like \"${input_name}.done\"";
        if template
            .variables()
            .any(|v| matches!(v, Variable::RunId | Variable::Uuid | Variable::Now(_)))
        {
            return Err(Mistake::new("a sender cannot know this name before the run").hint(example));
        }
        let glob = template.as_glob().ok_or_else(|| {
            Mistake::new("this name cannot be told from that of an input").hint(example)
        })?;
        let names = EntryGlobs::on_values(&[glob], true)?;
        Ok(Self { template, names, values: RunValues::new(rule, "") })
    }

    pub fn path(&self, input: &Arc<Input>) -> Result<PathBuf> {
        let head = Head::of_input(0, Arc::clone(input));
        Ok(fs::parent(&input.file).join(self.template.path(&Values::new(&self.values, &head))?))
    }

    pub(super) fn could_be(&self, name: &str) -> bool {
        self.names.is_match(name)
    }

    fn is_shared(&self) -> bool {
        !self.template.variables().any(|variable| *variable == Variable::InputName)
    }
}

impl Intake {
    /// The markers and checksum files, of those that inputs can share, that the inputs in `folder` name.
    pub fn named_in(&self, folder: &Path) -> Result<HashSet<PathBuf>> {
        let mut named = HashSet::new();
        let shared: Vec<&Companion> =
            self.selector().companions().filter(|c| c.is_shared()).collect();
        if shared.is_empty() {
            return Ok(named);
        }
        for entry in fs::optional(folder.read_dir()).on("list", folder)?.into_iter().flatten() {
            let file = entry.on("list", folder)?.path();
            let Ok((glob, path)) = self.takes(&file) else { continue };
            let Some(stamp) = Stamp::at(&file).on("open", &file)? else { continue };
            let groups = glob.groups(&path).unwrap_or_default();
            let input =
                Arc::new(Input { file, path, size: stamp.size, mtime: stamp.modified(), groups });
            named.extend(shared.iter().flat_map(|shared| shared.path(&input)));
        }
        Ok(named)
    }
}
