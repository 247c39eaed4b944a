//! `write`: sends entries to a target of its own, as part of the run's one commit.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Context, Op, Part, Scope, Stage, Step};
use crate::{
    entry::{Entry, Sink},
    fault::Result,
    setting::Mistake,
    store::{Overwrite, Target},
};

/// Sends the entries to a target of its own. With `when` it routes; with `keep-input` it copies.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Settings {
    /// A path template. Ending in `/` appends `${entry_path}`.
    target: Option<String>,
    /// Instead of `target`: a template inside a named location, as in `"${entry_path}@tmp"`.
    target_data_uri: Option<String>,
    /// What happens when the target exists. The default is the rule's.
    overwrite: Option<Overwrite>,
}

struct Write(Target);

struct Writing<'r> {
    target: &'r Target,
    run: &'r dyn Context,
}

impl Op for Settings {
    fn compile(self, scope: &mut Scope<'_>) -> Result<Part, Mistake> {
        let keys = (self.target.as_deref(), self.target_data_uri.as_deref());
        let overwrite = self.overwrite.unwrap_or(scope.overwrite);
        let target = Target::compile(keys, overwrite, scope.base, scope.locations, &scope.reach)?;
        let target = target
            .ok_or_else(|| Mistake::new("`write` needs a `target` or a `target-data-uri`"))?;
        Ok(Part::Files(Box::new(Write(target))))
    }
}

impl Step for Write {
    fn start<'r>(&'r self, run: &'r dyn Context) -> Box<dyn Stage + 'r> {
        Box::new(Writing { target: &self.0, run })
    }

    fn takes_every_kind(&self) -> bool {
        true
    }

    fn target(&self) -> Option<&Target> {
        Some(&self.0)
    }

    fn uses_entries(&self) -> bool {
        false
    }
}

impl Stage for Writing<'_> {
    fn put(&mut self, entry: Entry<'_>, _next: &mut dyn Sink) -> Result<()> {
        self.run.deliver(self.target, entry)
    }
}
