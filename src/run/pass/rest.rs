//! Hands an entry to the next stage that wants it, and at the end to the rule's target.

use super::{Pass, each_volume, name};
use crate::{
    entry::{Body, Entry, Head, Kind, Sink},
    fault::Result,
    pattern::{EntryGlobs, whole_name},
    steps::{Context, Placed, Stage, Yielded},
};

type Stages<'r> = [(&'r Placed, Box<dyn Stage + 'r>)];

/// The rest of the pipeline, as seen from one stage.
pub(super) struct Rest<'s, 'r, 'a> {
    pub pass: &'r Pass<'a>,
    pub stages: &'s mut Stages<'r>,
    /// The stage makes files of the content of entries.
    pub is_after_conversion: bool,
}

impl Sink for Rest<'_, '_, '_> {
    fn put(&mut self, mut entry: Entry<'_>) -> Result<()> {
        let pass = self.pass;
        entry.head.is_converted |= self.is_after_conversion;
        if pass.excludes(&entry.head) {
            return Ok(());
        }
        if let Some((trace, step)) = pass.trace.zip(self.steps_behind().checked_sub(1)) {
            let head = &entry.head;
            if head.kind != Kind::Folder {
                trace.add(step, Yielded::Entry { path: head.path.to_string(), size: head.size });
            }
        }
        let (origin, path) = (entry.head.origin.clone(), entry.head.path.clone());
        let listed = pass.rule.publishes_what_worked.then(|| pass.listed(&entry.head));
        self.hand_on(entry)
            .or_else(|fault| pass.absorb(&origin, listed, name(fault, &origin, path.as_str())))
    }

    fn is_durable_target(&self) -> bool {
        self.stages.is_empty() && self.pass.rule.style.durable
    }
}

impl Rest<'_, '_, '_> {
    fn steps_behind(&self) -> usize {
        self.pass.rule.pipeline.steps.len() - self.stages.len()
    }

    fn hand_on(&mut self, entry: Entry<'_>) -> Result<()> {
        let pass = self.pass;
        pass.trace.iter().for_each(|trace| trace.enter(self.steps_behind()));
        let Some(((placed, stage), stages)) = self.stages.split_first_mut() else {
            // Without a target, a `write` step has taken every entry.
            return pass.rule.target.as_ref().map_or(Ok(()), |target| pass.deliver(target, entry));
        };
        let converts = placed.step.converts();
        let mut rest = Rest { pass, stages, is_after_conversion: converts };
        let Entry { head, body } = entry;
        let is_for_step = (head.kind == Kind::File || placed.step.takes_every_kind())
            && (placed.when.is_empty() || is_named(&placed.when, &head, &body));
        if !is_for_step {
            return rest.hand_on(Entry { head, body });
        }
        if placed.step.uses_entries() && !head.origin.is_input() {
            pass.used.borrow_mut().insert(head.origin.clone());
        }
        if converts && !head.is_only_for_packing {
            pass.made.borrow_mut().contributors.insert(head.origin.input_index());
        }
        let mut put = |entry: Entry<'_>| match converts {
            true => each_volume(entry, |entry| stage.put(entry, &mut rest)),
            false => stage.put(entry, &mut rest),
        };
        if !placed.keep_input {
            return put(Entry { head, body });
        }
        let (body, copy) = body.twice(|| pass.spool())?;
        put(Entry { head: head.clone(), body })?;
        rest.is_after_conversion = false;
        rest.put(Entry { head: Head { times_kept: head.times_kept + 1, ..head }, body: copy })
    }
}

/// A dropped set of numbered parts also goes by the name of the whole: `a.7z` for `a.7z.001`.
fn is_named(globs: &EntryGlobs, head: &Head, body: &Body<'_>) -> bool {
    let is_set = matches!(body, Body::Source(source) if source.volume_set().is_some());
    let whole = whole_name(head.path.as_str()).filter(|_| is_set);
    globs.is_match(head.path.as_str()) || whole.is_some_and(|whole| globs.is_match(whole))
}
