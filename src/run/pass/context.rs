//! What the stages of a pipeline may ask of their run.

use std::{path::Path, sync::Arc};

use super::{Pass, each_volume, name};
use crate::{
    commit::Staged,
    entry::{Entry, Head, Origin, RunValues, Scratch, Spool, Values},
    fault::{Code, Fault, Result},
    journal::Action,
    meter::Meter,
    steps::{Context, Databases, Loaded, Trace},
    store::{Overwrite, Target, Transaction},
};

impl Context for Pass<'_> {
    fn values(&self) -> &RunValues {
        self.values
    }

    fn meter(&self) -> &Arc<Meter> {
        self.meter
    }

    fn spool(&self) -> Result<Spool> {
        let target = self.rule.targets().next();
        let values = Values::new(self.values, self.first);
        let root = target.map(|target| target.root(&values, self.rule.style.names));
        let root = root.transpose()?.unwrap_or_else(std::env::temp_dir);
        // A root that is swapped takes everything in it along.
        let is_swapped = target.is_some_and(|target| target.overwrite == Overwrite::ReplaceFolder);
        self.staging.borrow_mut().spool(if is_swapped { crate::fs::parent(&root) } else { &root })
    }

    fn scratch(&self) -> Result<Scratch> {
        // A rehearsal, or an agent whose journal is on a server, may have no `state-dir`.
        let state_dir = self.rule.protected.state_dir.clone().filter(|folder| folder.is_dir());
        Scratch::create(&state_dir.unwrap_or_else(std::env::temp_dir), self.meter)
    }

    fn deliver(&self, target: &Target, entry: Entry<'_>) -> Result<()> {
        if entry.head.is_only_for_packing {
            return Ok(());
        }
        each_volume(entry, |entry| self.stage(target, entry))
    }

    fn deliver_rejects(&self, target: &Target, entry: Entry<'_>, rows: u64) -> Result<()> {
        // The roots are what gets a done-marker.
        let roots = std::mem::take(&mut self.made.borrow_mut().roots);
        let staged = self.stage(target, entry);
        let mut made = self.made.borrow_mut();
        made.roots = roots;
        made.rejected_rows += rows;
        staged
    }

    fn enlist(&self, transaction: Box<dyn Transaction>) {
        self.made.borrow_mut().transactions.push(transaction);
    }

    fn delivery_key(&self, head: &Head) -> String {
        self.inputs[head.origin.input_index()].delivery_key(self.values)
    }

    fn is_remade(&self, head: &Head) -> bool {
        self.inputs[head.origin.input_index()].remake_of().is_some()
    }

    fn is_dry_run(&self) -> bool {
        self.journal.is_read_only() || self.trace.is_some()
    }

    fn trace(&self) -> Option<&Trace> {
        self.trace
    }

    fn databases(&self) -> &Databases {
        &self.databases
    }

    fn list_loaded(&self, head: &Head, loaded: Loaded, note: &str) {
        let mut listed = self.listed(head);
        let row = &mut listed.row;
        (row.action, row.target) = match loaded {
            Loaded::Appended(table) => (Action::Loaded, Some(table)),
            Loaded::Updated(table) => (Action::Updated, Some(table)),
            Loaded::NoRows => (Action::Unchanged, None),
        };
        row.detail =
            Some(row.detail.take().map_or_else(|| note.to_owned(), |own| format!("{own}; {note}")));
        self.made.borrow_mut().rows.push(listed);
    }

    fn is_superseded(&self, target: &Path) -> Result<bool> {
        self.journal.is_superseded(self.key.rule, self.key.rank, target)
    }

    fn skip(&self, head: &Head, why: &str) {
        self.made.borrow_mut().rows.push(self.listed(head).marked(Action::Skipped, why));
    }

    fn discard(&self, head: &Head) {
        let (mut made, mut listed) = (self.made.borrow_mut(), self.listed(head));
        listed.row.action = Action::Discarded;
        made.contributors.insert(head.origin.input_index());
        made.rows.push(listed);
    }

    fn note(&self, head: &Head, note: &str) {
        let mut listed = self.listed(head);
        listed.row.detail = Some(note.to_owned());
        self.remarks.borrow_mut().push(listed);
    }

    fn blame(&self, head: &Head, fault: Fault) -> Result<()> {
        let fault = name(fault, &head.origin, head.path.as_str());
        self.absorb(&head.origin, Some(self.listed(head)), fault)
    }

    fn excludes(&self, head: &Head) -> bool {
        self.lessons.borrow().excludes(&head.origin)
    }

    fn leave_out(&self) {
        self.left_out.update(|count| count + 1);
    }

    fn withdraw(&self, earlier: &Origin, later: &Head) -> Result<()> {
        if self
            .used
            .borrow()
            .range(earlier..)
            .next()
            .is_some_and(|used| used.descends_from(earlier))
        {
            return Err(Fault::new(
                Code::Clash,
                "the archive holds this path twice, and a later step has used the first",
                "ask the sender to pack it afresh",
            )
            .about(&later.path));
        }
        self.drain()?;
        let Staged { outputs, rows, .. } = &mut *self.made.borrow_mut();
        let (index, indexed) = &mut *self.by_origin.borrow_mut();
        for (number, listed) in rows.iter().enumerate().skip(*indexed) {
            index.entry(listed.origin.clone()).or_default().push(number);
        }
        *indexed = rows.len();
        let made_of_it =
            index.range(earlier..).take_while(|(origin, _)| origin.descends_from(earlier));
        for number in made_of_it.flat_map(|(_, numbers)| numbers) {
            if let Some(output) = rows[*number].output {
                outputs.withdraw(output)?;
                rows[*number].mark(Action::Skipped, "a later entry has the same path");
            }
        }
        Ok(())
    }

    fn was_hinted(&self, origin: &Origin) -> bool {
        self.lessons.borrow().hinted.contains(origin)
    }

    fn again(&self, origin: &Origin) -> Fault {
        if self.lessons.borrow_mut().hinted.insert(origin.clone()) {
            self.is_void.set(true);
        }
        Fault::new(Code::Again, "a step asked to start afresh", "it is tried again")
    }
}
