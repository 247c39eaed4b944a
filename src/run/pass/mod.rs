//! One pass of a run's inputs through its pipeline and into the staging folder.

mod context;
mod rest;

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use rest::Rest;

use super::{lessons::Lessons, remarks};
use crate::{
    commit::{Attempt, ResultRow, Staged, ToAppend},
    entry::{Body, Entry, Head, Kind, Origin, RunValues, Sink, Values},
    fault::{Blame, Code, Fault, Result},
    input::{Claimed, Member, verify},
    journal::{Journal, RunKey},
    meter::Meter,
    pattern::RelPath,
    rule::Rule,
    steps::{Context, Databases, Trace},
    store::{Abilities, Destination, Done, Overwrite, Staging, Style, Target, Writer},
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
            let put = input.for_each_member(self.rule, self.meter, &mut |member| match member {
                Member::Entry(entry) => pipeline.put(entry),
                Member::Skipped(head, why) => {
                    self.skip(&head, why);
                    Ok(())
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
        let style = &self.style_of_file(head, style)?;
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

    /// In a folder input, `"input"` as mode, owner or group means that of each file. What is made of
    /// them gets the folder's, and is closed to whoever could not read one of them.
    fn style_of_file(&self, head: &Head, of_input: &Arc<Style>) -> Result<Arc<Style>> {
        let file = self.inputs[head.origin.input_index()].member_file(head);
        let style =
            file.map_or_else(|| Ok(Arc::clone(of_input)), |file| self.rule.style.for_input(file))?;
        Ok(match head.mode.filter(|_| head.input.is_folder && style.from_input.mode) {
            Some(mode) => Arc::new(style.only_for_readers_of(mode)),
            None => style,
        })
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

/// The run names the input itself.
fn name(fault: Fault, origin: &Origin, path: &str) -> Fault {
    if origin.is_input() { fault } else { fault.about(path) }
}

/// A volume set is one entry only to `unpack`. To anything else it is its files.
fn each_volume(entry: Entry<'_>, mut put: impl FnMut(Entry<'_>) -> Result<()>) -> Result<()> {
    let Body::Source(source) = &entry.body else { return put(entry) };
    let Some(volumes) = source.volume_set() else {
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
