//! Compiles the steps of a rule, and checks that they fit together.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Part, Scope, Step, ops};
use crate::{
    pattern::EntryGlobs,
    setting::{AtKey, List, Mistake, Table},
};

/// The keys that every step takes.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Common {
    op: String,
    /// A name for the step, as in `${archive_name:ID}`.
    id: Option<String>,
    /// Entry globs. Other entries pass by unchanged.
    #[serde(default)]
    when: List,
    /// The file itself also flows on, after what was made of it.
    #[serde(default)]
    keep_input: bool,
}

impl Common {
    pub const KEYS: [&str; 4] = ["op", "id", "when", "keep-input"];
}

/// A step at its place in a pipeline.
pub struct Placed {
    pub step: Box<dyn Step>,
    /// Empty for every entry.
    pub when: EntryGlobs,
    pub keep_input: bool,
}

pub struct Pipeline {
    pub steps: Vec<Placed>,
}

impl Pipeline {
    pub fn compile(tables: Vec<Table<'_>>, scope: &mut Scope<'_>) -> Result<Self, Mistake> {
        let mut steps = Vec::new();
        for whole in tables {
            steps.push(place(whole.clone(), scope).map_err(|mistake| whole.locate(mistake))?);
        }
        Ok(Self { steps })
    }
}

fn place(mut table: Table<'_>, scope: &mut Scope<'_>) -> Result<Placed, Mistake> {
    let common: Common = table.split(&Common::KEYS).read(&[])?;
    let op = ops::find(&common.op)?;
    if let Some(id) = common.id.as_ref().filter(|id| scope.reach.step_ids.contains(id)) {
        return Err(Mistake::new(format!("two steps have the id `{id}`")).key("id"));
    }
    scope.id.clone_from(&common.id);
    let Part::Files(step) = (op.compile)(&table, scope)?;
    scope.reach.step_ids.extend(common.id);
    let when = EntryGlobs::new(&common.when.0, scope.case_sensitive).at("when")?;
    Ok(Placed { step, when, keep_input: common.keep_input })
}
