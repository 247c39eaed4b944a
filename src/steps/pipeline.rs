//! Compiles the steps of a rule, and checks that they fit together.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    Part, Scope, Step, ops,
    records::{Reading, Records},
};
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
    when: Option<List>,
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
    /// Its `op`, or those of all its parts, for people.
    pub ops: String,
    /// Empty for every entry.
    pub when: EntryGlobs,
    pub keep_input: bool,
}

pub struct Pipeline {
    pub steps: Vec<Placed>,
}

/// A `decode-*` step whose records nothing has taken yet.
struct Open<'i> {
    reading: Reading,
    routing: Routing,
    op: String,
    /// Those of the parts so far.
    ops: String,
    table: Table<'i>,
}

/// Which entries a step takes, and whether they also flow on.
struct Routing {
    when: EntryGlobs,
    keep_input: bool,
}

impl Placed {
    /// Whether it publishes or discards every entry, so that none goes on.
    pub fn takes_all(&self) -> bool {
        self.step.ends_entries() && self.when.is_empty() && !self.keep_input
    }
}

impl Pipeline {
    pub fn compile(tables: Vec<Table<'_>>, scope: &mut Scope<'_>) -> Result<Self, Mistake> {
        let (mut steps, mut open) = (Vec::new(), None);
        for table in tables {
            if steps.last().is_some_and(Placed::takes_all) {
                let mistake =
                    Mistake::new("no entry reaches this step, as the one before takes them all");
                let hint = "give that step a `when`, or `keep-input = true`";
                return Err(table.locate(mistake.hint(hint)));
            }
            let placed =
                place(&table, &mut open, scope).map_err(|mistake| table.locate(mistake))?;
            if placed
                .as_ref()
                .is_some_and(|placed| placed.step.uses_entries() && !placed.keep_input)
                && steps.iter().any(|earlier: &Placed| earlier.step.appends())
            {
                let mistake =
                    Mistake::new("an archive with `append` must reach its target unchanged");
                return Err(table.locate(mistake.hint("move this step before `pack`")));
            }
            steps.extend(placed);
        }
        match open {
            Some(Open { op, table, .. }) => {
                let mistake =
                    Mistake::new(format!("`{op}` yields records, and a target takes files"));
                Err(table.locate(
                    mistake.hint("add an `encode`, `load` or `fetch` step after it").key("op"),
                ))
            }
            None => Ok(Self { steps }),
        }
    }
}

/// Gives a step from files to files, once one is whole.
fn place<'i>(
    whole: &Table<'i>,
    open: &mut Option<Open<'i>>,
    scope: &mut Scope<'_>,
) -> Result<Option<Placed>, Mistake> {
    let (common, part) = compile(whole.clone(), scope)?;
    if common.when.as_ref().is_some_and(|globs| globs.0.is_empty()) {
        let hint = "name the entries that the step takes, or remove `when` to give it all";
        return Err(Mistake::new("the list is empty").hint(hint).key("when"));
    }
    let when = EntryGlobs::configured(&common.when.unwrap_or_default().0, scope.case_sensitive)
        .at("when")?;
    let (op, routing) = (common.op, Routing { when, keep_input: common.keep_input });
    let misfit = |what: &str, hint: String| Mistake::new(format!("`{op}` {what}")).hint(hint);
    match (part, open.take()) {
        (Part::Files(step), None) => Ok(Some(routing.place(step, op))),
        (Part::Decode(decoder), None) => {
            let reading = Reading { decoder, transforms: Vec::new() };
            *open = Some(Open { reading, routing, ops: op.clone(), op, table: whole.clone() });
            Ok(None)
        }
        (Part::Files(_) | Part::Decode(_), Some(before)) => {
            let what = format!("takes files, but gets the records of `{}`", before.op);
            Err(misfit(&what, "put an `encode` or `fetch` step before it".into()).key("op"))
        }
        (Part::Transform(_) | Part::End(_), None) => {
            let hint = "put a step such as `decode-csv` or `decode-xlsx` before it";
            Err(misfit("takes records, but gets files", hint.into()).key("op"))
        }
        (_, Some(before)) if !routing.when.is_empty() || routing.keep_input => {
            let key = if routing.keep_input { "keep-input" } else { "when" };
            let what = format!("takes records, and `{key}` is about files");
            Err(misfit(&what, format!("move it to the `{}` step", before.op)).key(key))
        }
        (Part::Transform(transform), Some(mut before)) => {
            before.reading.transforms.push(transform);
            before.ops += &format!(", {op}");
            *open = Some(before);
            Ok(None)
        }
        (Part::End(ending), Some(Open { reading, routing, table, ops, .. })) => {
            reading.check_sums().map_err(|mistake| table.locate(mistake))?;
            Ok(Some(routing.place(Box::new(Records { reading, ending }), format!("{ops}, {op}"))))
        }
    }
}

fn compile(mut table: Table<'_>, scope: &mut Scope<'_>) -> Result<(Common, Part), Mistake> {
    let common: Common = table.split(&Common::KEYS).read(&[])?;
    let op = ops::find(&common.op)?;
    if let Some(id) = common.id.as_ref().filter(|id| scope.reach.step_ids.contains(id)) {
        return Err(Mistake::new(format!("two steps have the id `{id}`")).key("id"));
    }
    scope.id.clone_from(&common.id);
    let part = (op.compile)(&table, scope)?;
    scope.reach.step_ids.extend(common.id.clone());
    Ok((common, part))
}

impl Routing {
    fn place(self, step: Box<dyn Step>, ops: String) -> Placed {
        Placed { step, ops, when: self.when, keep_input: self.keep_input }
    }
}
