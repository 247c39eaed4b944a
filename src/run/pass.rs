//! One pass of a run's inputs through its pipeline and into the staging folder.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, BTreeSet},
    path::Path,
    sync::Arc,
};

use super::{lessons::Lessons, remarks};
use crate::{
    commit::{Attempt, ResultRow, Staged, ToAppend},
    entry::{Body, Entry, Head, Kind, Origin, RunValues, Scratch, Sink, Spool, Values},
    fault::{Blame, Code, Fault, Result},
    input::{Claimed, Member, verify},
    journal::{Action, Journal, RunKey},
    meter::Meter,
    pattern::RelPath,
    rule::Rule,
    steps::{Context, Databases, Loaded, Placed, Stage, Trace, Yielded},
    store::{Abilities, Destination, Done, Overwrite, Staging, Style, Target, Transaction, Writer},
};

/// Pushes entries from stage to stage, and stages what comes out of the last. It is also the
/// [`Context`] through which the stages reach their run.
struct Pass<'a> {
    journal: &'a Journal,
    trace: Option<&'a Trace>,
    key: &'a RunKey,
    rule: &'a Rule,
    values: &'a RunValues,
    meter: &'a Arc<Meter>,
    /// All inputs of the run, of which the pass may leave some out.
    inputs: &'a [Claimed],
    /// The input whose target root takes the spools.
    first: &'a Head,
    /// The path of each input of the pass, by its index. Its rows share it.
    input_paths: BTreeMap<usize, Arc<str>>,
    /// The style of what is made of each input, by its index.
    styles: BTreeMap<usize, Arc<Style>>,
    lessons: &'a RefCell<Lessons>,
    staging: RefCell<&'a mut dyn Staging>,
    writer: RefCell<Writer>,
    made: RefCell<Staged>,
    databases: Databases,
    /// Entries that a step has made something of.
    used: RefCell<BTreeSet<Origin>>,
    /// The rows of each origin, and how many rows are indexed so far. It is filled only when an
    /// archive holds a path twice.
    by_origin: RefCell<(BTreeMap<Origin, Vec<usize>>, usize)>,
    left_out: Cell<u64>,
    /// What steps have noted about entries, each as the `detail` of a row that lists the entry.
    remarks: RefCell<Vec<ResultRow>>,
    /// A step has asked to start afresh. The pass goes on, so that it can ask for other entries
    /// too, but no fault is held against an entry any more.
    is_void: Cell<bool>,
}

type Stages<'r> = [(&'r Placed, Box<dyn Stage + 'r>)];

/// The rest of the pipeline, as seen from one stage.
struct Rest<'s, 'r, 'a> {
    pass: &'r Pass<'a>,
    stages: &'s mut Stages<'r>,
    /// The stage makes files of the content of entries.
    is_after_conversion: bool,
}

/// Runs the inputs with these indexes through the pipeline, and leaves what it makes in the attempt.
pub fn run(
    journal: &Journal,
    attempt: &mut Attempt,
    batch: &[usize],
    lessons: &RefCell<Lessons>,
) -> Result<()> {
    let Attempt { rule, key, values, meter, inputs, staging, trace, .. } = attempt;
    trace.iter().for_each(|trace| trace.begin(rule.pipeline.steps.len()));
    let batch: Vec<&Claimed> = batch.iter().map(|index| &inputs[*index]).collect();
    let path = |input: &&Claimed| (input.index(), input.path().to_string_lossy().into());
    let style = |input: &&Claimed| Ok((input.index(), rule.style.for_input(input.path())?));
    let styles: BTreeMap<_, _> = batch.iter().map(style).collect::<Result<_>>()?;
    staging.use_style(&styles[&batch[0].index()]);
    let pass = Pass {
        styles,
        trace: trace.as_deref(),
        first: &batch[0].head,
        input_paths: batch.iter().map(path).collect(),
        writer: Writer::new(meter, rule.results_sha256).into(),
        staging: RefCell::new(&mut **staging),
        made: RefCell::default(),
        databases: Databases::default(),
        used: RefCell::default(),
        by_origin: RefCell::default(),
        left_out: Cell::new(0),
        remarks: RefCell::default(),
        is_void: Cell::new(false),
        journal,
        key,
        rule,
        values,
        meter,
        inputs,
        lessons,
    };
    attempt.staged = pass.run(&batch)?;
    Ok(())
}

impl Pass<'_> {
    fn run(self, inputs: &[&Claimed]) -> Result<Staged> {
        let steps = self.rule.pipeline.steps.iter();
        let mut stages: Vec<_> = steps.map(|placed| (placed, placed.step.start(&self))).collect();
        let mut pipeline = Rest { pass: &self, stages: &mut stages, is_after_conversion: false };
        for input in inputs {
            let put =
                input.for_each_member(self.rule.intake.selector(), self.meter, &mut |member| {
                    match member {
                        Member::Entry(entry) => pipeline.put(entry),
                        Member::Skipped(head, why) => {
                            self.skip(&head, why);
                            Ok(())
                        }
                    }
                });
            let put = put.or_else(|fault| self.absorb(&input.head.origin, None, fault));
            // The commit verifies every input. In a batch, one that has changed must leave before that.
            let is_alone = self.inputs.len() == 1;
            match put.and_then(|()| if is_alone { Ok(()) } else { verify(&input.ready) }) {
                Err(fault) if fault.code() == Code::Changed => {
                    self.lessons.borrow_mut().failed_inputs.insert(input.index(), fault);
                }
                other => other?,
            }
        }
        while !stages.is_empty() && !self.is_void.get() {
            let (placed, stage) = stages.remove(0);
            let is_after_conversion = placed.step.converts();
            stage.finish(&mut Rest { pass: &self, stages: &mut stages, is_after_conversion })?;
        }
        drop(stages);
        self.drain()?;
        remarks::attach(self.remarks.take(), &mut self.made.borrow_mut().rows);
        Ok(Staged { left_out: self.left_out.get(), ..self.made.into_inner() })
    }

    fn listed(&self, head: &Head) -> ResultRow {
        let input_path = Arc::clone(&self.input_paths[&head.origin.input_index()]);
        ResultRow::of(head, self.rule, self.values, input_path)
    }

    /// Puts a fault down to an entry or its input, if the rule goes on without those.
    fn absorb(&self, origin: &Origin, listed: Option<ResultRow>, fault: Fault) -> Result<()> {
        let blame = fault.blame();
        let is_the_inputs = matches!(blame, Blame::Input | Blame::Incomplete)
            || fault.code() == Code::Changed
            || fault.code() == Code::Again && self.is_void.get();
        if !is_the_inputs || self.meter.is_exhausted() {
            return Err(fault);
        }
        if self.is_void.get() {
            return Ok(());
        }
        let mut lessons = self.lessons.borrow_mut();
        match listed.filter(|_| self.rule.publishes_what_worked && !origin.is_input()) {
            Some(listed) if blame == Blame::Input => {
                let failed = (listed.failed(&fault), fault);
                lessons.failed_entries.entry(origin.clone()).or_insert(failed);
            }
            _ if self.rule.collect.is_some() => {
                lessons.failed_inputs.entry(origin.input_index()).or_insert(fault);
            }
            _ => return Err(fault),
        }
        Ok(())
    }

    fn stage(&self, target: &Target, entry: Entry<'_>) -> Result<()> {
        let head = &entry.head;
        let values = Values::new(self.values, head);
        let root = target.root(&values, self.rule.style.names)?;
        let to = Destination { root, below: target.template.below_root(&values)? };
        if let Kind::Link(leads_to) = &head.kind
            && !to.below.holds_link_to(leads_to)
        {
            self.skip(head, "the link may lead out of the target root");
            return Ok(());
        }
        if matches!(head.kind, Kind::Link(_)) && !Abilities::of(&to.root).links {
            self.skip(head, &format!("no link can be made on {}", Abilities::of(&to.root).name));
            return Ok(());
        }
        let (mut made, mut staging) = (self.made.borrow_mut(), self.staging.borrow_mut());
        made.contributors.insert(head.origin.input_index());
        if !made.roots.contains_key(&to.root) {
            made.roots.insert(to.root.clone(), head.clone());
        }
        let style = &self.styles[&head.origin.input_index()];
        let appends = head.append.is_some() && target.overwrite != Overwrite::ReplaceFolder;
        let overwrite = if appends { Overwrite::Append } else { target.overwrite };
        staging.use_style(style);
        if head.kind == Kind::Folder {
            return made.outputs.add_folder(&mut **staging, style, &to, overwrite);
        }
        self.meter.within_entries(made.outputs.len() as u64 + 1)?;
        let (output, staged) =
            made.outputs.add(&mut **staging, style, &to, overwrite, head.mtime)?;
        if appends {
            let (head, style) = (head.clone(), Arc::clone(style));
            made.to_append.push(ToAppend { output, head, root: to.root.clone(), style });
        }
        let number = made.rows.len();
        let (output, location) = (Some(output), target.location.clone());
        made.rows.push(ResultRow { output, location, ..self.listed(head) });
        drop((made, staging));
        let done = self.writer.borrow_mut().write(number, (staged, &to.root), entry, style)?;
        self.note_written(done)
    }

    fn note_written(&self, done: Vec<Done>) -> Result<()> {
        for (number, result) in done {
            let mut made = self.made.borrow_mut();
            let listed = &mut made.rows[number];
            match result {
                Ok(written) => {
                    (listed.row.size, listed.row.sha256) = (Some(written.size), written.sha256)
                }
                Err(fault) => {
                    let fault = name(fault, &listed.origin, &listed.row.entry_path);
                    self.absorb(&listed.origin, Some(listed.clone()), fault)?;
                }
            }
        }
        Ok(())
    }

    fn drain(&self) -> Result<()> {
        let done = self.writer.borrow_mut().drain()?;
        self.note_written(done)
    }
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
            && (placed.when.is_empty() || placed.when.is_match(head.path.as_str()));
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

/// The run names the input itself.
fn name(fault: Fault, origin: &Origin, path: &str) -> Fault {
    if origin.is_input() { fault } else { fault.about(path) }
}

/// A volume set is one entry only to `unpack`. To anything else it is its files.
fn each_volume(entry: Entry<'_>, mut put: impl FnMut(Entry<'_>) -> Result<()>) -> Result<()> {
    let Body::Source(source) = &entry.body else { return put(entry) };
    let Some(volumes) = source.volumes().filter(|volumes| volumes.len() > 1) else {
        return put(entry);
    };
    for (file, range) in volumes {
        let name = RelPath::found(file.file_name().unwrap_or_default().as_ref());
        let (path, size) = (entry.head.path.parent().join(&name), range.end - range.start);
        let head =
            Head { source_entry: path.to_string(), path, size: Some(size), ..entry.head.clone() };
        put(Entry {
            head,
            body: source.slice(range.start, size).map_or_else(Body::empty, Body::Source),
        })?;
    }
    Ok(())
}
