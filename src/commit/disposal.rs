//! Plans what becomes of a run's inputs: `on-success` and `on-failure`.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use jiff::{Timestamp, tz::TimeZone};

use super::{
    attempt::Attempt, decided::Decided, files::Files, notes::Notes, plan::PlannedInput,
    undone::or_leave_undone,
};
use crate::{
    entry::{Head, Input, RunValues, Values},
    fault::{Code, Fault, Result},
    fs::{self, RealPaths, Stamp, text::printable, url},
    input::Claimed,
    journal::{Action, Status},
    last_copy::LastCopy,
    pattern::{PathTemplate, RelPath},
    rule::{Disposition, Rule},
    services::Services,
    store::{Destination, Disposal, Identity, Item, Overwrite, Part, Spot, can_rename, names},
};

/// Chooses, for the inputs of one run, whether each is kept, deleted or moved, and where to.
struct Planner<'a> {
    services: &'a Services,
    rule: &'a Rule,
    values: &'a RunValues,
    status: Status,
    real: &'a RealPaths,
    /// The run's outputs, whose names no input may be moved to.
    outputs: &'a Files,
    /// The names that this plan has given to moved files.
    given: HashSet<PathBuf>,
}

/// For each input, whether all that the rule selected of it is delivered, and that is something.
pub fn delivered_inputs(attempt: &Attempt) -> Vec<bool> {
    let rows = attempt.staged.rows.iter();
    let skipped: Vec<_> = rows.filter(|listed| listed.row.action == Action::Skipped).collect();
    // A file that was made of several inputs is listed under only one of them, so it counts for all.
    let is_any_converted = skipped.iter().any(|listed| listed.is_converted);
    let skipped: HashSet<usize> = skipped.iter().map(|row| row.origin.input_index()).collect();
    let is_delivered = |input: &Claimed| match attempt.status {
        Status::Duplicate => !input.is_partly_delivered,
        Status::Succeeded => {
            !is_any_converted
                && !skipped.contains(&input.index())
                && attempt.staged.contributors.contains(&input.index())
        }
        _ => false,
    };
    attempt.inputs.iter().map(is_delivered).collect()
}

pub fn plan(
    services: &Services,
    attempt: &Attempt,
    delivered: &[bool],
    notes: &mut Notes,
) -> Result<Vec<PlannedInput>> {
    let Attempt { rule, values, status, real_paths: real, staged, .. } = attempt;
    let (status, outputs, given) = (*status, &staged.outputs, HashSet::new());
    let mut planner = Planner { services, rule, values, status, real, outputs, given };
    let mut planned = Vec::new();
    for (number, (claimed, is_delivered)) in attempt.inputs.iter().zip(delivered).enumerate() {
        let mut input = PlannedInput {
            path: claimed.path().to_owned(),
            hash: claimed.hash(),
            marker: claimed.ready.marker(),
            is_delivered: *is_delivered,
            volumes: Vec::new(),
            companions: Vec::new(),
            copies: claimed
                .ready
                .candidate
                .files
                .iter()
                .chain(claimed.ready.files_beside())
                .filter(|file| services.source.keeps_copy_of(&file.0))
                .cloned()
                .collect(),
        };
        if !matches!(planner.disposition(), Disposition::Keep) && !claimed.is_looping() {
            let token = format!("{}-{}-{number}", services.journal.session(), attempt.key.id);
            (input.volumes, input.companions) = parts_of(services, attempt, claimed, &token)?;
            planner.route(&mut input, &claimed.head, notes)?;
            if may_still_grow(rule, claimed) && notes.delay_deletion(real, &input) {
                input.keep();
            }
        }
        planned.push(input);
    }
    Ok(planned)
}

/// Plans the inputs of a postponed run afresh, since someone may have mended its rule's `move`.
/// An input that has begun to leave goes on as planned.
pub fn plan_again(services: &Services, run: &mut Decided) -> Result<()> {
    let Some(rule) = run.rule.clone() else { return Ok(()) };
    let started = Timestamp::from_millisecond(run.key.started).unwrap_or_default();
    let now = started.to_zoned_datetime(TimeZone::system());
    let values =
        &RunValues { now, counter: run.plan.counter, ..RunValues::new(&rule.name, &run.key.label) };
    let (real, outputs, given) = (&RealPaths::default(), &Files::default(), HashSet::new());
    let status = run.plan.status;
    let mut planner = Planner { services, rule: &rule, values, status, real, outputs, given };
    let mut notes = Notes::new(services, &rule, std::iter::empty())?;
    let mut is_replanned = false;
    for input in &mut run.plan.inputs {
        let Some(first) = input.first_file() else { continue };
        let Some(head) = head_of(&rule, input) else { continue };
        // On another file system, a folder is made before the first of its files follows.
        let made = input.volumes[0].to.as_ref().filter(|_| input.is_folder());
        let is_made = made
            .is_some_and(|to| services.store.look_up(&to.path).is_ok_and(|found| found.is_some()));
        if !is_made && !services.store.has_left(first, &run.meter)? {
            planner.route(input, &head, &mut notes)?;
            is_replanned = true;
        }
    }
    if is_replanned { run.store_plan(services, &notes.records) } else { Ok(()) }
}

/// A file that was too large to download can only be renamed on its server.
fn can_move(input: &PlannedInput) -> bool {
    let is_stuck = |file: &Disposal| {
        url::is_remote(&file.path)
            && file.identity.hash.is_empty()
            && file.to.as_ref().is_some_and(|to| !can_rename(&file.path, &to.path))
    };
    let stays = input.volumes.iter().chain(&input.companions).any(is_stuck);
    if stays {
        let path = printable(&input.path.to_string_lossy()).into_owned();
        tracing::warn!("{path} is not moved, since it is too large to download");
    }
    !stays
}

/// Whether nothing but time says that the upload of this file is over. An archive's own format does.
fn may_still_grow(rule: &Rule, input: &Claimed) -> bool {
    input.ready.is_unchecked && rule.delays_deletion() && !input.head.input.is_folder
}

/// The parts of the input itself, and the files that go with it, each still without a destination.
/// A folder comes before what is in it.
fn parts_of(
    services: &Services,
    attempt: &Attempt,
    input: &Claimed,
    token: &str,
) -> Result<(Vec<Disposal>, Vec<Disposal>)> {
    let candidate = &input.ready.candidate;
    let files = candidate.files.iter().zip(input.hashes.identities());
    let mut parts: Vec<_> =
        files.map(|(file, identity)| (&*file.0, identity.clone(), Part::File)).collect();
    if let Some(contents) = &candidate.contents {
        let whole = Identity { stamp: candidate.stamp, ..Identity::default() };
        parts.push((input.path(), whole, Part::WholeFolder));
        parts.extend(contents.iter().filter_map(|(path, item)| match item {
            Item::File(_) => None,
            Item::Folder => Some((path, Identity::default(), Part::Subfolder)),
            Item::Other => Some((path, Identity::default(), Part::Link)),
        }));
        parts.sort_by_key(|part| part.0);
    }
    let own = parts.len();
    for (path, stamp) in input.ready.files_beside() {
        if !path.starts_with(input.path()) && parts[own..].iter().all(|part| part.0 != path) {
            let identity = match services.store.identify(path, &attempt.meter) {
                Err(fault) if fault.code() == Code::Limit && attempt.status == Status::Failed => {
                    Some(Identity { stamp: *stamp, ..Identity::default() })
                }
                identified => identified?,
            };
            // A marker that has been written again is for the next upload.
            let identity = identity.filter(|identity| identity.stamp.looks_like(stamp));
            parts.extend(identity.map(|identity| (&**path, identity, Part::File)));
        }
    }
    let disposal = |(number, (path, identity, part)): (usize, (&Path, _, _))| Disposal {
        path: path.to_owned(),
        identity,
        token: format!("{token}-{number}"),
        to: None,
        part,
        ignores_mtime: number < own,
    };
    let mut volumes: Vec<Disposal> = parts.into_iter().enumerate().map(disposal).collect();
    let companions = volumes.split_off(own);
    Ok((volumes, companions))
}

/// The values of the input's variables, if the rule still takes it.
fn head_of(rule: &Rule, input: &PlannedInput) -> Option<Head> {
    let files = input.volumes.iter().filter(|volume| volume.part == Part::File);
    let stamp = files.map(|file| file.identity.stamp).reduce(Stamp::and)?;
    Some(Head::of_input(0, rule.intake.input(&input.path, input.is_folder(), stamp)?))
}

impl<'a> Planner<'a> {
    fn disposition(&self) -> &'a Disposition {
        if self.status.is_failure() { &self.rule.on_failure } else { &self.rule.on_success }
    }

    /// Gives each file of the input its destination, or keeps the input.
    fn route(&mut self, input: &mut PlannedInput, head: &Head, notes: &mut Notes) -> Result<()> {
        let may_delete = !self.status.is_failure()
            && LastCopy::new(self.services, self.rule, self.real)
                .may_delete_input(input.is_delivered, head.path.as_str());
        let mut files = input.volumes.iter_mut().chain(&mut input.companions);
        let leaves = match self.disposition() {
            Disposition::Keep => false,
            Disposition::Delete => {
                files.for_each(|file| file.to = None);
                may_delete
            }
            Disposition::Move(template) => {
                let mut folder: Option<Spot> = None;
                let routed = files.try_for_each(|file| {
                    let to = match folder.as_ref().zip(file.path.strip_prefix(&input.path).ok()) {
                        Some((folder, inside)) => {
                            Spot { path: folder.path.join(inside), ..*folder }
                        }
                        None => self.destination(template, head, &file.path)?,
                    };
                    if file.part == Part::WholeFolder {
                        folder = Some(to.clone());
                    }
                    file.to = Some(to);
                    Ok(())
                });
                or_leave_undone(input.path.display(), routed)?.is_some() && can_move(input)
            }
        };
        if !leaves {
            input.keep();
        }
        notes.add_moves(self.real, input, may_delete)
    }

    /// Each file of an input is moved as if it were the input. A move never replaces a file.
    fn destination(&mut self, template: &PathTemplate, lead: &Head, file: &Path) -> Result<Spot> {
        let Input { file: lead_file, path, size, mtime, groups, is_folder } = &*lead.input;
        let name = RelPath::found(file.file_name().unwrap_or_default().as_ref());
        let (file, path, groups) = (lead_file.clone(), path.parent().join(&name), groups.clone());
        let input = Arc::new(Input {
            file,
            path,
            size: *size,
            mtime: *mtime,
            groups,
            is_folder: *is_folder,
        });
        let head = Head::of_input(0, input);
        let to = Destination::of(template, &Values::new(self.values, &head))?;
        let wanted = to.path();
        self.check_outside_replaced_roots(lead, &wanted)?;
        names::check_length(&wanted)?;
        let style = self.rule.style.for_input(&lead.input.file)?;
        self.services.store.check_folder(fs::parent(&wanted), to.trusted(), &style)?;
        let is_taken = |path: &Path| {
            Ok(self.given.contains(path)
                || self.outputs.has_file(path)
                || self.services.store.look_up(path)?.is_some())
        };
        let path = names::same_or_numbered(&wanted, is_taken)?;
        self.given.insert(path.clone());
        let input_folders =
            lead.input.file.ancestors().skip(1).take(lead.input.path.names().count());
        Ok(Spot { path, trusted: to.trusted(), folder_mode: style.mode_for_move(input_folders)? })
    }

    /// The next run would erase an input that lies in a folder which the rule replaces.
    fn check_outside_replaced_roots(&self, head: &Head, to: &Path) -> Result<()> {
        let values = Values::new(self.values, head);
        for target in self.rule.targets().filter(|t| t.overwrite == Overwrite::ReplaceFolder) {
            let root = target.root(&values, self.rule.style.names)?;
            if self.real.file(to).starts_with(self.real.folder(&root)) {
                let cause = format!("`replace-folder` would erase it in {}", root.display());
                return Err(Fault::new(Code::Clash, cause, "move inputs to a folder outside that"));
            }
        }
        Ok(())
    }
}
