//! The steps of a pipeline. Each op has one file with its settings and its work, and one line in `ops`.

mod chain;
mod decode;
mod decode_csv;
mod decode_fixed;
mod decode_json;
mod decode_xlsx;
mod decode_xml;
mod decrypt;
mod discard;
mod encode;
mod encrypt;
mod exec;
mod fetch;
mod file_kind;
mod filter;
mod layout_keys;
mod load;
mod map;
mod ops;
mod pack;
mod password;
mod pipeline;
mod records;
mod selection;
mod trace;
mod unpack;
mod validate;
mod write;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

pub use load::{Databases, Loaded};
pub use ops::schema;
pub use pipeline::{Pipeline, Placed};
pub use trace::{TableSample, Trace, Yielded};

use crate::{
    entry::{Entry, Head, Origin, RunValues, Scratch, Sink, Spool},
    fault::{Fault, Result},
    meter::Meter,
    pattern::{Reach, Template, absolute},
    setting::{List, Mistake, Secrets, expand_env},
    store::{Locations, Overwrite, Target, Transaction},
    table::write::Language,
};

/// The settings of an op, as typed. `op`, `id`, `when` and `keep-input` are not among them.
pub trait Op: DeserializeOwned + JsonSchema {
    fn compile(self, scope: &mut Scope<'_>) -> Result<Part, Mistake>;
}

/// What an op compiles to.
pub enum Part {
    /// A step from files to files.
    Files(Box<dyn Step>),
    /// From files to records. With the parts that follow it, it makes one step.
    Decode(decode::Decoder),
    /// From records to records.
    Transform(chain::Transform),
    /// From records to files.
    End(Box<dyn records::Ending>),
}

/// The rule around a step, as far as the step may know it.
pub struct Scope<'a> {
    /// The folder of the configuration file.
    pub base: &'a Path,
    pub case_sensitive: bool,
    pub collect: bool,
    pub locations: &'a Locations,
    /// Reads every password, token and URL.
    pub secrets: &'a Secrets,
    pub commands: Commands,
    /// The rule's.
    pub overwrite: Overwrite,
    /// The rule's `target`, as typed.
    pub target: Option<&'a str>,
    /// This step's `id`.
    pub id: Option<String>,
    /// At [`crate::pattern::Level::Entry`]. A step with selectors raises `entry_groups`.
    pub reach: Reach,
}

impl Scope<'_> {
    /// A name with the extension that a step's file of this `name` is published with.
    fn final_name(&self, name: &Template) -> Result<Template, Mistake> {
        let ending =
            self.target.and_then(|target| target.rsplit_once('.')).map(|(_, ending)| ending);
        match ending.filter(|ending| Language::of_extension(ending) != Language::Plain) {
            Some(ending) => Template::parse(&format!("file.{ending}"), &self.reach),
            None => Ok(name.clone()),
        }
    }

    /// The files that a setting names. They are the same for every run.
    fn key_files(&self, typed: Option<List>) -> Result<Vec<PathBuf>, Mistake> {
        let Some(typed) = typed else { return Ok(Vec::new()) };
        // Treating it as a missing setting would turn a check or the encryption off.
        if typed.0.is_empty() {
            return Err(Mistake::new("the list of key files is empty").hint("name at least one"));
        }
        let file = |typed: &String| match expand_env(typed)? {
            path if path.is_empty() => Err(Mistake::new("the path is empty")),
            path if path.contains("${") => Err(Mistake::new("this path is no template")
                .hint("list all files, or write a rule for each sender with `vars`")),
            path => Ok(absolute(self.base, path.as_ref())),
        };
        typed.0.iter().map(file).collect()
    }
}

/// Whether steps may do what a rehearsal cannot take back: start a program, or download.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Commands {
    Run,
    /// Such a step lists each entry that reaches it as `skipped`, and passes nothing on.
    Hold,
}

impl Commands {
    /// The `detail` of an entry that was held. `action` completes "this would …".
    fn held(action: &str) -> String {
        format!("a real run would {action}; `--run-commands` does that here too")
    }
}

/// A compiled step, shared by all runs of its rule.
pub trait Step: Send + Sync {
    fn start<'r>(&'r self, run: &'r dyn Context) -> Box<dyn Stage + 'r>;

    /// Whether folders and links are handed to the step. Otherwise they pass it by.
    fn takes_every_kind(&self) -> bool {
        false
    }

    /// Whether a volume set is one input to the step.
    fn opens_archives(&self) -> bool {
        false
    }

    /// Where the step publishes entries itself.
    fn target(&self) -> Option<&Target> {
        None
    }

    /// Whether what the step makes is added to the file at its target.
    fn appends(&self) -> bool {
        false
    }

    /// Whether nothing that the step takes goes on to the next.
    fn ends_entries(&self) -> bool {
        self.target().is_some()
    }

    /// Whether the rule's runs must follow each other in the order of their inputs.
    fn needs_order(&self) -> bool {
        false
    }

    /// Where the step publishes the rows that it rejects.
    fn rejects(&self) -> Vec<&Target> {
        Vec::new()
    }

    /// Whether the step makes something of an entry that cannot be taken back.
    fn uses_entries(&self) -> bool {
        true
    }

    /// What is wrong with the step in a rule that deletes its inputs.
    fn unfit_for_deleting(&self) -> Option<Mistake> {
        None
    }

    /// The program that the step needs and this machine lacks, as a sentence for `check`.
    fn missing_program(&self) -> Option<String> {
        None
    }

    /// For `check`: fails if the step's keys cannot be used, and otherwise gives warnings about them.
    fn check_keys(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Whether it makes files of the content of entries, and perhaps one of several.
    fn converts(&self) -> bool {
        self.uses_entries() && !self.opens_archives()
    }
}

/// A step at work in one run.
///
/// A fault out of `put` is put down to that entry: the run adds its name to the message and, under
/// `what-worked` or `collect`, goes on calling `put`, then starts afresh without it.
pub trait Stage {
    fn put(&mut self, entry: Entry<'_>, next: &mut dyn Sink) -> Result<()>;

    fn finish(self: Box<Self>, _next: &mut dyn Sink) -> Result<()> {
        Ok(())
    }
}

/// The run around a stage.
pub trait Context {
    fn values(&self) -> &RunValues;

    fn meter(&self) -> &Arc<Meter>;

    /// A new, empty file in the run's staging folder.
    fn spool(&self) -> Result<Spool>;

    /// A new, empty file in `state-dir`, for bytes that are not known to be good yet.
    fn scratch(&self) -> Result<Scratch>;

    /// Stages an entry for `target`, as part of the run's one commit.
    fn deliver(&self, target: &Target, entry: Entry<'_>) -> Result<()>;

    /// The same for a file with so many rejected rows. Its folder gets no done-marker.
    fn deliver_rejects(&self, target: &Target, entry: Entry<'_>, rows: u64) -> Result<()>;

    /// Adds prepared work that is no file to the run's one commit.
    fn enlist(&self, transaction: Box<dyn Transaction>);

    /// Names this delivery of the entry's input. It stays the same if the run has to be made again
    /// after its decision, and is another if the file is dropped again or someone asks for `retry`.
    fn delivery_key(&self, head: &Head) -> String;

    /// Whether a run was decided for the entry's input before, and has to be made again.
    fn is_remade(&self, head: &Head) -> bool;

    fn is_dry_run(&self) -> bool;

    /// Set under `dropwright try`.
    fn trace(&self) -> Option<&Trace> {
        None
    }

    /// The transactions that the run's `load` steps share.
    fn databases(&self) -> &Databases;

    /// Lists an entry whose records `load` has taken.
    fn list_loaded(&self, head: &Head, loaded: Loaded, note: &str);

    /// Whether a run of a later input has listed this target.
    fn is_superseded(&self, target: &Path) -> Result<bool>;

    /// Lists an entry as `skipped`. The input is then not deleted.
    fn skip(&self, head: &Head, why: &str);

    /// Lists an entry as `discarded`. It counts as dealt with, so the input can be deleted.
    fn discard(&self, head: &Head);

    /// Adds to the `detail` of what was made of an entry, even if that has gone on already.
    fn note(&self, head: &Head, note: &str);

    /// Puts a fault down to an entry that this stage could not make or open, as if it had come out
    /// of the next stage's `put`. Gives it back unless the rule goes on without that entry.
    fn blame(&self, head: &Head, fault: Fault) -> Result<()>;

    /// Whether the entry has been blamed in an earlier pass, and is left out.
    fn excludes(&self, head: &Head) -> bool;

    /// Counts an entry that a selector left out.
    fn leave_out(&self);

    /// Takes back an entry that went on, because its path came again, and lists it as `skipped`.
    /// Fails if a later step has used it.
    fn withdraw(&self, earlier: &Origin, later: &Head) -> Result<()>;

    /// Whether this stage called [`Self::again`] for the entry in an earlier pass.
    fn was_hinted(&self, origin: &Origin) -> bool;

    /// The fault that discards what was staged and starts the pipeline afresh, with a hint.
    fn again(&self, origin: &Origin) -> Fault;
}
