//! `discard`: drops entries on purpose.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Context, Op, Part, Scope, Stage, Step};
use crate::{
    entry::{Entry, Sink},
    fault::Result,
    setting::Mistake,
};

/// Drops the entries that `when` names, or all. They count as dealt with, so the input can be deleted.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Discard")]
pub struct Settings {}

impl Op for Settings {
    fn compile(self, _: &mut Scope<'_>) -> Result<Part, Mistake> {
        Ok(Part::Files(Box::new(Discard)))
    }
}

struct Discard;

impl Step for Discard {
    fn start<'r>(&'r self, run: &'r dyn Context) -> Box<dyn Stage + 'r> {
        Box::new(Discarding { run })
    }

    fn takes_every_kind(&self) -> bool {
        true
    }

    fn ends_entries(&self) -> bool {
        true
    }

    fn uses_entries(&self) -> bool {
        false
    }
}

struct Discarding<'r> {
    run: &'r dyn Context,
}

impl Stage for Discarding<'_> {
    fn put(&mut self, entry: Entry<'_>, _next: &mut dyn Sink) -> Result<()> {
        if !entry.head.is_only_for_packing {
            self.run.discard(&entry.head);
        }
        Ok(())
    }
}
