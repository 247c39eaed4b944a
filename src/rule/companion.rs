//! Files beside an input that vouch for it: `ready-marker` and `checksum-file`.

use std::{path::PathBuf, sync::Arc};

use crate::{
    entry::{Head, Input, RunValues, Values},
    fault::Result,
    fs,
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

    pub(super) fn is_shared(&self) -> bool {
        !self.template.variables().any(|variable| *variable == Variable::InputName)
    }
}
