//! `filter`: keeps the entries that pass its selectors.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    Context, Op, Part, Scope, Stage, Step,
    selection::{Keys, Selection},
};
use crate::{
    entry::{Entry, Sink},
    fault::Result,
    setting::{List, Mistake, Size},
};

/// Keeps the entries that pass all of its keys.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Settings {
    /// Globs on the entry's path. Only entries that match one are kept.
    entry_selector: List,
    /// Globs on the entry's path. Entries that match one are left out.
    entry_exclude: List,
    /// A regular expression that must be found in the file name.
    entry_regex: Option<String>,
    /// Larger entries are `skipped`.
    max_entry_size: Option<Size>,
}

impl Op for Settings {
    fn compile(self, scope: &mut Scope<'_>) -> Result<Part, Mistake> {
        let Self { entry_selector, entry_exclude, entry_regex, max_entry_size } = self;
        let keys = Keys { entry_selector, entry_exclude, entry_regex, max_entry_size };
        Ok(Part::Files(Box::new(Filter(Selection::compile(keys, scope)?))))
    }
}

struct Filter(Selection);

impl Step for Filter {
    fn start<'r>(&'r self, run: &'r dyn Context) -> Box<dyn Stage + 'r> {
        Box::new(Filtering { selection: &self.0, run })
    }

    fn takes_every_kind(&self) -> bool {
        true
    }

    fn uses_entries(&self) -> bool {
        false
    }
}

struct Filtering<'r> {
    selection: &'r Selection,
    run: &'r dyn Context,
}

impl Stage for Filtering<'_> {
    fn put(&mut self, mut entry: Entry<'_>, next: &mut dyn Sink) -> Result<()> {
        if !self.selection.takes(&entry.head.path) {
            if !entry.head.is_only_for_packing {
                self.run.leave_out();
            }
            return Ok(());
        }
        self.selection.set_groups(&mut entry.head);
        self.selection.pass(entry, self.run, next).map(drop)
    }
}
