//! An attempt at a run, from its claim until everything is staged.

use std::{cell::RefCell, collections::HashMap, path::PathBuf, sync::Arc, thread};

use super::{
    Live, Outcome, Rule, Runner,
    ledger::{Lessons, Listed},
    pass::{Made, Pass},
    taken::{Taken, changed, identify, verify},
};
use crate::{
    entry::RunValues,
    fault::{Blame, Code, Fault, Result, contained},
    fs::RealPaths,
    journal::{Action, RunKey, Status},
    meter::Meter,
    publish::{Spares, Staging},
};

/// A larger input is hashed on a thread of its own while the pipeline runs.
const HASH_ASIDE: u64 = 4 << 20;

/// A run that is ready to be committed, as a success or as a failure.
pub struct Attempt {
    pub(super) rule: Arc<Rule>,
    pub(super) key: RunKey,
    pub(super) live: Option<Live>,
    pub(super) values: RunValues,
    pub(super) meter: Arc<Meter>,
    pub(super) inputs: Vec<Taken>,
    pub(super) staging: Staging,
    pub(super) made: Made,
    pub(super) real: RealPaths,
    pub(super) status: Status,
    pub(super) error: Option<String>,
}

/// Why an input goes no further. A duplicate names the run that delivered it.
enum Halt {
    Fault(Fault),
    Duplicate(String),
}

impl Runner {
    /// Stages a run that has been claimed. Under `collect`, inputs that fail get runs of their own.
    pub fn stage(&self, mut attempt: Attempt, ended: &mut Vec<Outcome>) -> Vec<Attempt> {
        let (rule, meter) = (&Arc::clone(&attempt.rule), &Arc::clone(&attempt.meter));
        // It may have been claimed early, and have waited behind a slow run since.
        attempt.values.now = jiff::ZonedDateTime::now();
        let mut halted = Vec::new();
        let result = contained(|| attempt.stage(self, &mut halted));
        let mut attempts = Vec::new();
        let mut conclude = |mut attempt: Attempt, halt: Option<Halt>| match attempt.conclude(halt) {
            Ok(()) => attempts.push(attempt),
            Err(fault) => ended.push(self.give_up(attempt, &fault)),
        };
        let mut last = result.err().map(Halt::Fault);
        let mut lost = Vec::new();
        // From the end, so that the indexes stay valid.
        halted.sort_by_key(|(index, _)| std::cmp::Reverse(*index));
        for (index, halt) in halted {
            if attempt.inputs.len() == 1 {
                last = Some(halt);
                break;
            }
            let taken = attempt.inputs.remove(index);
            let mut live = None;
            match self.journal.split(&attempt.key, taken.ready.path(), |id| live = self.enliven(id))
            {
                Ok(key) => conclude(self.begin(rule, (key, live), vec![taken], meter), Some(halt)),
                Err(fault) => {
                    last = Some(Halt::Fault(fault));
                    lost.push(taken);
                }
            }
        }
        attempt.inputs.extend(lost);
        conclude(attempt, last);
        attempts
    }

    pub(super) fn begin(
        &self,
        rule: &Arc<Rule>,
        (key, live): (RunKey, Option<Live>),
        inputs: Vec<Taken>,
        meter: &Arc<Meter>,
    ) -> Attempt {
        let (places, style) = (Arc::clone(&self.places), Arc::clone(&rule.style));
        Attempt {
            rule: Arc::clone(rule),
            values: RunValues::new(&rule.name, &key.label),
            staging: Staging::new(places, style, Arc::clone(meter), self.rehearsal.clone()),
            meter: Arc::clone(meter),
            made: Made::default(),
            real: RealPaths::default(),
            status: Status::Running,
            error: None,
            key,
            live,
            inputs,
        }
    }
}

impl Attempt {
    /// Whether its flush would hold up the small runs that it would be grouped with.
    pub fn is_large(&self) -> bool {
        self.meter.bytes_stored() > 8 << 20 || self.made.outputs.len() > 256
    }

    pub fn use_spares(&mut self, spares: &Arc<Spares>) {
        self.staging.spares = Some(Arc::clone(spares));
    }

    pub fn input_paths(&self) -> Vec<PathBuf> {
        self.inputs.iter().map(|taken| taken.ready.path().to_owned()).collect()
    }

    fn stage(&mut self, runner: &Runner, halted: &mut Vec<(usize, Halt)>) -> Result<()> {
        let aside = self.rule.collect.is_none() && !self.rule.skips_duplicates;
        let aside = aside && self.inputs[0].ready.candidate.stamp.size > HASH_ASIDE;
        let mut lessons = Lessons::default();
        let (mut contents, mut twins) = (HashMap::new(), HashMap::new());
        for (index, taken) in self.inputs.iter_mut().enumerate() {
            let halt = match taken.admit(&self.rule, &self.meter, !aside) {
                Err(fault) => Some(Halt::Fault(fault)),
                Ok(()) if !self.rule.skips_duplicates || taken.ready.was_asked_for() => None,
                Ok(()) => {
                    let (subdir, hash) = taken.content();
                    let earlier = runner.journal.delivery(self.rule.id, &subdir, &hash)?;
                    let first = *contents.entry((subdir, hash)).or_insert(index);
                    match earlier {
                        Some((run, is_whole)) => {
                            taken.is_partly_delivered = !is_whole;
                            Some(Halt::Duplicate(run))
                        }
                        None => (first != index).then(|| {
                            twins.insert(index, first);
                            Halt::Duplicate(self.key.label.clone())
                        }),
                    }
                }
            };
            if let Some(halt) = halt {
                lessons.failed_inputs.insert(index, changed(taken.ready.path()));
                halted.push((index, halt));
            }
        }
        if halted.len() == self.inputs.len() {
            return Ok(());
        }
        let (candidate, meter) = (self.inputs[0].ready.clone(), Arc::clone(&self.meter));
        let lessons = RefCell::new(lessons);
        let (result, identities) = thread::scope(|scope| {
            let hashing = aside.then(|| scope.spawn(|| identify(&candidate, &meter)));
            (self.passes(&lessons), hashing.and_then(|hashing| hashing.join().ok()?.ok()))
        });
        if let Some(identities) = identities {
            self.inputs[0].identities = identities;
        }
        let Lessons { failed_entries, mut failed_inputs, .. } = lessons.into_inner();
        let stays = |index: usize| !failed_inputs.contains_key(&index);
        for (listed, fault) in
            failed_entries.into_values().filter(|f| stays(f.0.origin.input_index()))
        {
            let input = &self.inputs[listed.origin.input_index()].head.path;
            self.error.get_or_insert_with(|| format!("{input}: {fault}"));
            self.made.rows.push(listed);
        }
        for (index, halt) in halted.iter_mut() {
            failed_inputs.remove(index);
            // The twin of an input that goes no further is a duplicate of nothing.
            let of_first = |first| failed_inputs.get(first).or(result.as_ref().err());
            if let Some(fault) = twins.get(index).and_then(of_first) {
                *halt = Halt::Fault(fault.clone());
            }
        }
        halted.extend(failed_inputs.into_iter().map(|(index, fault)| (index, Halt::Fault(fault))));
        result
    }

    /// Runs the pipeline until a pass learns nothing new.
    fn passes(&mut self, lessons: &RefCell<Lessons>) -> Result<()> {
        let Self { rule, values, meter, inputs, staging, .. } = self;
        let paths: Vec<Arc<str>> =
            inputs.iter().map(|t| t.ready.path().to_string_lossy().into()).collect();
        loop {
            let learned = lessons.borrow().count();
            let is_in = |taken: &&Taken| !lessons.borrow().excludes(&taken.head.origin);
            let Some(first) = inputs.iter().find(is_in) else { return Ok(()) };
            let pass = Pass::new((rule, values, meter), &first.head, &paths, lessons, staging);
            let result = pass.run(|pipeline| {
                for taken in inputs.iter().filter(is_in) {
                    let put = taken.entry(meter).and_then(|entry| pipeline.put(entry));
                    match put.and_then(|()| verify(&taken.ready)) {
                        Err(fault) if fault.code() == Code::Changed => {
                            let index = taken.head.origin.input_index();
                            lessons.borrow_mut().failed_inputs.insert(index, fault);
                        }
                        other => other?,
                    }
                }
                Ok(())
            });
            let is_final = |fault: &Fault| {
                fault.blame() == Blame::Surroundings || fault.code() == Code::Stopped
            };
            if lessons.borrow().count() == learned || result.as_ref().is_err_and(is_final) {
                self.made = result?;
                return Ok(());
            }
            staging.discard();
            meter.reset();
        }
    }

    /// Settles the status. Fails with a fault that leaves the run undecided.
    fn conclude(&mut self, halt: Option<Halt>) -> Result<()> {
        match halt {
            Some(Halt::Fault(fault)) => self.fail(fault)?,
            Some(Halt::Duplicate(run)) => {
                self.list_inputs(
                    Action::Skipped,
                    &format!("the same content was delivered in run {run}"),
                );
                self.status = Status::Duplicate;
            }
            None => {
                self.made.rows.sort_by(|a, b| a.origin.listing_order(&b.origin));
                self.made.outputs.finish(&self.staging)?;
                self.status = match (self.error.is_some(), self.made.outputs.is_empty()) {
                    (false, false) => Status::Succeeded,
                    (false, true) => Status::Empty,
                    (true, false) => Status::Partial,
                    (true, true) => Status::Failed,
                };
            }
        }
        for taken in self.inputs.iter_mut().filter(|taken| taken.identities.is_empty()) {
            taken.identities = identify(&taken.ready, &self.meter)?;
        }
        Ok(())
    }

    /// Makes this a failed run with no outputs, if the fault is the input's for good.
    pub(super) fn fail(&mut self, fault: Fault) -> Result<()> {
        let is_final = self.inputs.iter().all(|taken| taken.ready.is_final);
        if fault.blame() != Blame::Input && !(fault.blame() == Blame::Incomplete && is_final) {
            return Err(fault);
        }
        self.list_inputs(Action::Failed, &fault.to_string());
        (self.status, self.error) = (Status::Failed, Some(self.describe(&fault)));
        Ok(())
    }

    /// Drops what was staged, and lists the inputs themselves.
    pub(super) fn list_inputs(&mut self, action: Action, why: &str) {
        self.staging.discard();
        let list = |taken: &Taken| {
            let path = taken.ready.path().to_string_lossy().into();
            Listed::of(&taken.head, &self.rule, &self.values, path).marked(action, why)
        };
        self.made = Made { rows: self.inputs.iter().map(list).collect(), ..Made::default() };
    }

    pub(super) fn describe(&self, fault: &Fault) -> String {
        match &self.inputs[..] {
            [only] => format!("{}: {fault}", only.head.path),
            _ => fault.to_string(),
        }
    }

    /// Fails if an input has changed since it was found ready, or is about to.
    pub(super) fn verify_inputs(&self) -> Result<()> {
        self.inputs.iter().try_for_each(|taken| verify(&taken.ready))
    }
}
