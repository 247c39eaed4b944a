//! `try`: runs a sample through a rule's pipeline, and shows what each step yields. Nothing is committed.

use std::{collections::HashMap, path::Path, sync::Arc};

use super::{Args, Exit, Failure, agent, args::Try, output, proposal, trial_report, unpack};
use crate::{
    commit::Attempt,
    config::{Config, Purpose},
    entry::Input,
    fault::{Code, Fault, OnPath, Result},
    fs,
    input::{Candidate, Finder, Ready},
    journal::Journal,
    meter::Meter,
    pattern::{InputGlob, RelPath},
    rule::{Disposition, Rule},
    run,
    services::Services,
    steps::{Commands, Trace, Yielded},
    store::{Contents, Style, names},
};

/// The file or folder to try, and the path that it stands for below the input folder.
struct Sample<'a> {
    file: &'a Path,
    path: RelPath,
    is_folder: bool,
}

/// What came of a sample.
pub struct Trial {
    pub attempt: Attempt,
    pub steps: Vec<Vec<Yielded>>,
    /// Holds the staged outputs.
    _scratch: tempfile::TempDir,
}

pub fn run(args: &Args, wanted: &Try) -> Exit {
    let commands = if wanted.run_commands { Commands::Run } else { Commands::Hold };
    let config = Config::load(&args.config_file()?, Purpose::Trial(commands))?;
    agent::check_rule_names(&config, wanted.rule.as_slice()).map_err(Failure::Usage)?;
    let file = &std::path::absolute(&wanted.file).on("read", &wanted.file)?;
    let path = match &wanted.path {
        Some(typed) => {
            RelPath::new(typed).map_err(|fault| Failure::Usage(format!("`--as`: {fault}")))?
        }
        None => RelPath::found(file.file_name().unwrap_or_default().as_ref()),
    };
    let sample = Sample { file, path, is_folder: file.metadata().on("read", file)?.is_dir() };
    let base = fs::parent(&config.file);
    let is_chosen = |rule: &Rule| match &wanted.rule {
        Some(name) => rule.name == *name,
        None => sample.glob_in(rule).is_some(),
    };
    let Some(rule) = config.rules.into_iter().find(is_chosen) else {
        propose_rule(args, &sample, base)?;
        return Err(Failure::Usage(format!(
            "no rule takes `{}`; choose one with `--rule`, or give its path below the input folder with `--as`",
            sample.path
        )));
    };
    let trial = sample.try_with(rule)?;
    match args.json {
        true => output::print(&format!("{}\n", trial_report::json(&trial))),
        false => output::print(&trial_report::text(&trial)),
    }
    if let Some(out) = &wanted.out {
        keep_outputs(&trial.attempt, out)?;
    }
    let is_good = trial.attempt.status.is_good();
    let steps = &trial.attempt.rule.pipeline.steps;
    if !is_good && !steps.iter().any(|placed| placed.ops.starts_with("decode-")) {
        propose_rule(args, &sample, base)?;
    }
    Ok(is_good)
}

/// If the sample is a table, shows a rule that checks and types it.
fn propose_rule(args: &Args, sample: &Sample<'_>, base: &Path) -> Result<(), Failure> {
    let Some(untyped) = proposal::rule(&sample.path, None).filter(|_| !args.json) else {
        return Ok(());
    };
    let trial = sample.try_with(Config::from_text(untyped, base)?.rules.remove(0))?;
    let rule =
        proposal::rule(&sample.path, trial_report::tables(&trial).next()).unwrap_or_default();
    let remark = trial
        .attempt
        .error
        .as_ref()
        .map(|error| format!("\n# It needs another key first: {error}\n"));
    output::print(&format!(
        "\nThis rule reads it as a table. Paste it above the other rules:\n\n{rule}"
    ));
    output::print(&fs::text::printable(&remark.unwrap_or_default()));
    Ok(())
}

impl Sample<'_> {
    fn glob_in<'r>(&self, rule: &'r Rule) -> Option<&'r InputGlob> {
        let takes = |glob: &&InputGlob| {
            rule.intake
                .input(&glob.folder.join(&self.path), self.is_folder, Default::default())
                .is_some()
        };
        rule.intake.selector().globs.iter().find(takes)
    }

    fn try_with(&self, rule: Rule) -> Result<Trial> {
        let style =
            Style { names: rule.style.names, base: rule.style.base.clone(), ..Style::default() };
        let (style, protected) = (Arc::new(style), Arc::default());
        let rule = Rule {
            style,
            protected,
            on_success: Disposition::Keep,
            skips_duplicates: false,
            ..rule
        };
        let (scratch, trace) = (agent::scratch()?, Arc::new(Trace::default()));
        let journal = Arc::new(Journal::in_memory()?);
        let services = Services::new(journal, agent::stop_flag()?, Some(scratch.path().to_owned()));
        let meter = Arc::new(Meter::new(rule.limits, Arc::clone(&services.stop)));
        let ready = self.ready(&services, &rule, &meter)?;
        let attempt = run::rehearse(&services, &Arc::new(rule), ready, &meter, &trace)?;
        Ok(Trial { attempt, steps: trace.take(), _scratch: scratch })
    }

    /// The sample as an input of the rule, with the companions that lie beside it.
    fn ready(&self, services: &Services, rule: &Rule, meter: &Meter) -> Result<Ready> {
        let (source, selector) = (&services.source, rule.intake.selector());
        let glob = self.glob_in(rule).unwrap_or(&selector.globs[0]);
        let groups = glob.groups(&self.path).unwrap_or_else(|| vec![self.path.to_string()]);
        let input = |file: &Path, stamp: fs::Stamp| {
            let (file, path, groups) = (file.to_owned(), self.path.clone(), groups.clone());
            Arc::new(Input {
                file,
                path,
                size: stamp.size,
                mtime: stamp.modified(),
                groups,
                is_folder: self.is_folder,
            })
        };
        if self.is_folder {
            let contents = Arc::new(Contents::read(&**source, self.file, meter, &mut |_| {})?);
            let stamp = contents.stamp(self.file);
            let candidate = Candidate::of_folder(source, input(self.file, stamp), &contents, stamp);
            let empty = || {
                Fault::new(
                    Code::BadPath,
                    format!("{} holds no file", self.file.display()),
                    "try another",
                )
            };
            return candidate.map(Ready::new).ok_or_else(empty);
        }
        let found = unpack::candidate(source, self.file, &mut HashMap::new())?;
        let (beside, placed) =
            (input(self.file, found.stamp), input(&glob.folder.join(&self.path), found.stamp));
        let mut ready =
            Ready { is_final: true, ..Ready::new(Candidate { input: placed, ..found }) };
        let mut finder = Finder::new(&**source, &rule.intake, meter);
        for companion in &selector.companions {
            match finder.find(companion, &beside)? {
                files if files.is_empty() => {
                    ready.missing_companion = Some(companion.path(&beside)?)
                }
                files => ready.companions.extend(files),
            }
        }
        Ok(ready)
    }
}

/// Copies each output to its path below the folder that its template starts from. No file is replaced.
fn keep_outputs(attempt: &Attempt, out: &Path) -> Result<()> {
    let input_folder = attempt.inputs.iter().map(|input| fs::parent(input.path()));
    let mut starts: Vec<&Path> = attempt.rule.fixed_folders().chain(input_folder).collect();
    starts.sort_by_key(|start| std::cmp::Reverse(start.as_os_str().len()));
    for (target, staged) in
        attempt.staged.outputs.written().filter(|(_, staged)| !staged.is_symlink())
    {
        let below = starts.iter().find_map(|start| target.strip_prefix(start).ok());
        let to = out.join(below.unwrap_or(target.file_name().unwrap_or_default().as_ref()));
        std::fs::create_dir_all(fs::parent(&to)).on("create", fs::parent(&to))?;
        let to = names::same_or_numbered(&to, |path| fs::exists(path).on("open", path))?;
        std::fs::copy(&staged, &to).on("write", &to)?;
    }
    Ok(())
}
