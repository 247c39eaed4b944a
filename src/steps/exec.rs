//! `exec`: runs another program on each entry.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    io::{self, BufRead, Write},
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use schemars::JsonSchema;
use serde::Deserialize;
use tempfile::TempDir;

use super::{Commands, Context, Op, Part, Scope, Stage, Step};
use crate::{
    entry::{Body, Entry, Head, Sink, Spool, Values},
    fault::{Code, Fault, OnPath, Result},
    fs::text::printable,
    pattern::{Exported, Template},
    process::{self, Environment, Exit, Invocation},
    setting::{AtKey, List, Mistake, Span, expand_env, misplaced_secret},
};

/// Runs a program on each entry. It may run more than once for one entry.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(rename = "Exec")]
pub struct Settings {
    /// The program and its arguments; no shell reads them. The entry is on standard input, or at
    /// the path `${file}` if an argument holds that. Other variables are in the environment, as
    /// `DROPWRIGHT_ENTRY_NAME` and so on.
    command: List,
    /// Further environment variables. This is the only way for a secret to reach the program.
    #[serde(default)]
    env: BTreeMap<String, String>,
    /// What flows on. If it is not set, that is what the program prints, and printing nothing fails the run.
    output: Option<Output>,
    /// The path of the new entry, with `output = "stdout"`.
    #[schemars(extend("default" = "${entry_path}"))]
    name: Option<String>,
    /// After this long on one entry, the program is killed and the run is tried again.
    #[schemars(extend("default" = "10m"))]
    timeout: Option<Span>,
    /// Exit codes that mean "try again later". Any other but 0 fails the run.
    #[serde(default = "temporary_failure")]
    retry_exit_codes: Vec<u8>,
}

/// `EX_TEMPFAIL` of `sysexits.h`.
fn temporary_failure() -> Vec<u8> {
    vec![75]
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "ExecOutput")]
enum Output {
    /// What the program prints.
    Stdout,
    /// The entry, unchanged.
    Input,
}

/// In one run, the log quotes what a program that succeeded has said for this many entries.
const MOST_LOGGED: usize = 10;

struct Exec {
    program: Word,
    arguments: Vec<Word>,
    folder: PathBuf,
    environment: Environment,
    variables: Exported,
    commands: Commands,
    /// `output` is set, so the author knows that the program's output replaces the entry.
    has_output_key: bool,
    has_name_key: bool,
    /// The path of what the program prints; `None` if the entry itself flows on.
    name: Option<Template>,
    timeout: Span,
    retry_exit_codes: Vec<u8>,
}

/// A word of the command, split at each `${file}`.
struct Word(Vec<String>);

impl Op for Settings {
    fn compile(self, scope: &mut Scope<'_>) -> Result<Part, Mistake> {
        let mut words = self.command.0.iter().map(|text| Word::parse(text).at("command"));
        let program = words.next().transpose()?.unwrap_or(Word(Vec::new()));
        let name = if let [name] = &program.0[..] { name.as_str() } else { "" };
        process::check_program(name, scope.base).at("command")?;
        let name = match (self.output.unwrap_or(Output::Stdout), self.name.as_deref()) {
            (Output::Input, None) => Ok(None),
            (Output::Input, Some(_)) => Err(Mistake::new("the entry is passed on unchanged")
                .hint("remove `name`, or `output = \"input\"`")),
            (Output::Stdout, name) => {
                Template::parse_name(name, "${entry_path}", &scope.reach).map(Some)
            }
        };
        let timeout = self.timeout.unwrap_or(Span::secs(600));
        if timeout.0.is_zero() {
            return Err(Mistake::new("no program can finish in no time").key("timeout"));
        }
        if self.retry_exit_codes.contains(&0) {
            return Err(Mistake::new("the exit code 0 means success").key("retry-exit-codes"));
        }
        Ok(Part::Files(Box::new(Exec {
            program,
            arguments: words.collect::<Result<_, _>>()?,
            folder: scope.base.to_owned(),
            environment: Environment::compile(self.env, scope.secrets)?,
            variables: Exported::new(&scope.reach),
            commands: scope.commands,
            has_output_key: self.output.is_some(),
            has_name_key: self.name.is_some(),
            name: name.at("name")?,
            timeout,
            retry_exit_codes: self.retry_exit_codes,
        })))
    }
}

impl Word {
    /// `${HOME}` and `${1}` stay as they are, for a shell that the command starts.
    fn parse(text: &str) -> Result<Self, Mistake> {
        let (mut parts, mut start, mut at) = (Vec::new(), 0, 0);
        while let Some(found) = text[at..].find('$') {
            at += found + 1;
            let name = text[at..].strip_prefix('{').and_then(|rest| rest.split_once('}'));
            match name.map(|(name, _)| name) {
                Some("file") => {
                    parts.push(expand_env(&text[start..at - 1])?);
                    start = at + "{file}".len();
                }
                Some(name) if name.starts_with("secret:") => return Err(misplaced_secret()),
                Some(name) if name.starts_with(char::is_lowercase) && !name.starts_with("env:") => {
                    return Err(Mistake::new(format!("`${{{name}}}` has no value in a command")).hint(
                        "only `${file}` and `${env:NAME}` do; the program finds the others in its \
                         environment, as `DROPWRIGHT_ENTRY_NAME` and so on. `$$` is a dollar sign",
                    ));
                }
                _ => at += usize::from(text[at..].starts_with('$')),
            }
        }
        parts.push(expand_env(&text[start..])?);
        Ok(Self(parts))
    }

    fn with(&self, file: &Path) -> OsString {
        self.0.iter().map(OsString::from).collect::<Vec<_>>().join(file.as_os_str())
    }
}

impl Step for Exec {
    fn start<'r>(&'r self, run: &'r dyn Context) -> Box<dyn Stage + 'r> {
        Box::new(Executing { step: self, run, talkative: 0 })
    }

    fn uses_entries(&self) -> bool {
        self.name.is_some()
    }

    /// A scanner prints "OK", which would replace the only copy of the file.
    fn unfit_for_deleting(&self) -> Option<Mistake> {
        let message = format!(
            "what `{}` prints would be published in place of each file, and the input deleted",
            self.program_name()
        );
        let hint = "give the `exec` step `output = \"input\"` if the program only checks the \
            file, or `output = \"stdout\"` if it prints the new content";
        (!self.has_output_key && !self.has_name_key).then(|| Mistake::new(message).hint(hint))
    }

    fn missing_program(&self) -> Option<String> {
        process::missing(self.program_name(), &self.folder, &self.environment)
    }
}

impl Exec {
    fn program_name(&self) -> &str {
        self.program.0.first().map_or("", String::as_str)
    }

    fn check_exit(&self, exit: &Exit) -> Result<()> {
        let retries = |code: i32| self.retry_exit_codes.iter().any(|c| i32::from(*c) == code);
        let (code, remedy) = match (exit.status.code(), exit.status.signal()) {
            (Some(0), _) => return Ok(()),
            (Some(code), _) if retries(code) => (Code::Unavailable, "it is tried again"),
            // These come from outside: a service that stops, or a lack of memory.
            (_, Some(libc::SIGHUP | libc::SIGINT | libc::SIGTERM | libc::SIGKILL)) => {
                (Code::Unavailable, "it is tried again")
            }
            _ => (
                Code::Rejected,
                "mend the file or the command, or list a passing trouble in `retry-exit-codes`",
            ),
        };
        Err(Fault::new(code, exit.describe(), remedy))
    }
}

struct Executing<'r> {
    step: &'r Exec,
    run: &'r dyn Context,
    /// For how many entries the program has succeeded and said something.
    talkative: usize,
}

impl Stage for Executing<'_> {
    fn put(&mut self, Entry { head, body }: Entry<'_>, next: &mut dyn Sink) -> Result<()> {
        let step = self.step;
        if step.commands == Commands::Hold {
            self.run
                .skip(&head, &Commands::held(&format!("start `{}` on it", step.program_name())));
            return Ok(());
        }
        let Some(name) = &step.name else {
            let (shown, body) = body.twice(|| self.run.spool())?;
            self.execute(&head, shown, None)?;
            return next.put(Entry { head, body });
        };
        let mut made = head.child(0, name.path(&Values::new(self.run.values(), &head))?);
        let mut spool = self.run.spool()?;
        let had_content = self.execute(&head, body, Some(&mut spool))?;
        if had_content && spool.len() == 0 && !step.has_output_key {
            return Err(Fault::new(
                Code::Rejected,
                format!(
                    "`{}` printed nothing, which would be published as an empty file",
                    step.program_name()
                ),
                "set `output = \"input\"` to pass the file on unchanged, or `output = \"stdout\"` \
                 if an empty file is right",
            ));
        }
        made.size = Some(spool.len());
        next.put(Entry { head: made, body: Body::Spool(spool) })
    }
}

impl Executing<'_> {
    /// Gives whether the entry had any content.
    fn execute(&mut self, head: &Head, body: Body<'_>, output: Option<&mut Spool>) -> Result<bool> {
        let step = self.step;
        let (copy, mut input): (_, Box<dyn BufRead>) =
            match step.arguments.iter().any(|word| word.0.len() > 1) {
                true => (Some(self.copy(head, body)?), Box::new(io::empty())),
                false => (None, body.reader()?),
            };
        let file = copy.as_ref().map_or(Path::new(""), |(file, _)| file.path());
        let mut command =
            process::command(&step.program.with(file), &step.folder, &step.environment);
        command.args(step.arguments.iter().map(|word| word.with(file)));
        for variable in step.variables.values(&Values::new(self.run.values(), head)) {
            let (name, value) = variable?;
            command.env(&name, passable(&name, value)?);
        }
        let check = &|| self.run.meter().check();
        let output = output.map(|spool| spool as &mut dyn Write);
        let invocation = Invocation { input: &mut input, output, timeout: step.timeout, check };
        let exit = process::run(command, invocation)?;
        step.check_exit(&exit)?;
        self.log(head, &exit);
        Ok(exit.had_input || copy.is_some_and(|(file, _)| file.len() > 0))
    }

    fn log(&mut self, head: &Head, exit: &Exit) {
        if exit.said.is_empty() {
            return;
        }
        self.talkative += 1;
        let message = match self.talkative {
            ..=MOST_LOGGED => format!("{}: `{}` said: {}", head.path, exit.program, exit.said),
            count if count == MOST_LOGGED + 1 => {
                format!(
                    "what `{}` says about further entries of this run is not logged",
                    exit.program
                )
            }
            _ => return,
        };
        let run = self.run.values();
        tracing::info!(rule = run.rule, run_id = run.run_id, "{}", printable(&message));
    }

    /// A copy of the entry in a folder of its own, so that the program cannot harm the input, and
    /// whatever it leaves beside the copy goes with the folder.
    fn copy(&self, head: &Head, body: Body<'_>) -> Result<(Spool, TempDir)> {
        let staging = self.run.spool()?.path().with_file_name("");
        let folder =
            TempDir::with_prefix_in("exec-", &staging).on("create a folder in", &staging)?;
        let path = folder.path().join(plain_name(head.path.name()));
        let mut file = Spool::create(path, 0o666, false, Arc::clone(self.run.meter()))?;
        body.write_to(&mut file)?;
        file.close()?;
        Ok((file, folder))
    }
}

/// Refuses what Linux would, so that it counts as the input's fault and is not tried for ever.
fn passable(name: &str, value: String) -> Result<String> {
    if value.len() > 32 << 10 || value.contains('\0') {
        let cause = format!("`{name}` would be longer than 32 KiB, or hold a NUL character");
        return Err(Fault::new(Code::BadPath, cause, "send the file with a plainer name"));
    }
    Ok(value)
}

/// The end of a name, with the extension that many programs go by, and nothing that a shell would act on.
fn plain_name(name: &str) -> String {
    let is_plain = |char: char| char.is_ascii_alphanumeric() || matches!(char, '.' | '-');
    let plain = name.replace(|char| !is_plain(char), "_");
    plain[plain.len().saturating_sub(200)..].to_owned()
}
