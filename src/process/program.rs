//! A program of the configuration: where it is found, and the environment that it gets.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    path::{Path, PathBuf},
    process::Command,
};

use rustix::fs::{Access, AtFlags, CWD};

use crate::{
    pattern::absolute,
    setting::{self, AtKey, Mistake, Secrets, secret},
};

/// What systemd tells the agent is not for its children.
const FOR_THE_AGENT: [&str; 3] = ["NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID"];

/// The `env` key: variables that a program gets besides the agent's own. It is the only way for a
/// secret to reach a program.
#[derive(Clone, Default)]
pub struct Environment(BTreeMap<String, String>);

/// A command whose words are all fixed, as that of a `[[notify]]` table.
#[derive(Clone, Debug)]
pub struct Program {
    /// The program and its arguments. Never empty.
    pub words: Vec<String>,
    pub folder: PathBuf,
    environment: Environment,
}

impl Environment {
    pub fn compile(typed: BTreeMap<String, String>, secrets: &Secrets) -> Result<Self, Mistake> {
        let variable = |(name, typed): (String, String)| {
            // `${env:NAME}` is no secret merely for standing here: `PATH` often does.
            let value = setting::fill(&typed, |kind, argument| match kind {
                "env" => setting::env(argument).map(Some),
                "secret" => secrets.read(argument).map(Some),
                _ => Err(Mistake::new(format!(
                    "`{name}` holds a variable that has no value in `env`"
                ))
                .hint("only `${env:NAME}` and `${secret:NAME}` do. `$$` is a dollar sign")),
            })?;
            if name.is_empty() || name.contains(['=', '\0']) || value.contains('\0') {
                return Err(Mistake::new(format!("`{name}` cannot be an environment variable"))
                    .hint("a name holds no `=`, and neither name nor value a NUL character"));
            }
            Ok((name, value))
        };
        typed.into_iter().map(variable).collect::<Result<_, _>>().map(Self).at("env")
    }
}

/// Shows the names alone, since the values may be secret.
impl std::fmt::Debug for Environment {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.0.keys()).finish()
    }
}

impl Program {
    /// `base` is the folder of the configuration.
    pub fn new(words: Vec<String>, environment: Environment, base: &Path) -> Result<Self, Mistake> {
        check_program(words.first().map_or("", String::as_str), base).at("command")?;
        if words.iter().any(|word| word.contains("${secret:")) {
            return Err(setting::misplaced_secret().key("command"));
        }
        Ok(Self { words, folder: base.to_owned(), environment })
    }

    pub fn command(&self) -> Command {
        let mut command = command(self.words[0].as_ref(), &self.folder, &self.environment);
        command.args(&self.words[1..]);
        command
    }

    /// Why it could not be started now.
    pub fn missing(&self) -> Option<String> {
        missing(&self.words[0], &self.folder, &self.environment)
    }
}

/// A program that runs in `folder`, from which a relative path with a `/` in it counts too.
pub fn command(program: &OsStr, folder: &Path, environment: &Environment) -> Command {
    let mut command = match program.as_encoded_bytes().contains(&b'/') {
        true => Command::new(absolute(folder, Path::new(program))),
        false => Command::new(program),
    };
    for name in secret::hidden_variables().iter().map(String::as_str).chain(FOR_THE_AGENT) {
        command.env_remove(name);
    }
    command.envs(&environment.0).current_dir(folder);
    command
}

/// Why [`command`] would not find this program, or could not execute it.
pub fn missing(program: &str, folder: &Path, environment: &Environment) -> Option<String> {
    let is_executable = |file: &Path| {
        file.is_file() && rustix::fs::accessat(CWD, file, Access::EXEC_OK, AtFlags::EACCESS).is_ok()
    };
    if program.contains('/') {
        let file = absolute(folder, Path::new(program));
        let why = match file.exists() {
            true => "is not executable; allow that with `chmod +x`",
            false => "does not exist; install it, or correct `command`",
        };
        return (!is_executable(&file)).then(|| format!("the program {} {why}", file.display()));
    }
    let path = environment.0.get("PATH").map(Into::into).or_else(|| std::env::var_os("PATH"));
    // The C library looks in these folders when `PATH` is not set.
    let path = path.unwrap_or_else(|| "/bin:/usr/bin".into());
    let is_found =
        std::env::split_paths(&path).any(|place| is_executable(&folder.join(place).join(program)));
    (!is_found).then(|| {
        format!("the program `{program}` is not on the `PATH`; install it, or give its whole path")
    })
}

/// Checks the first word of a command in the configuration, whose folder is `base`.
pub fn check_program(word: &str, base: &Path) -> Result<(), Mistake> {
    let first = word.split_once(' ').map(|(first, _)| first);
    let is_line = first.is_some_and(|first| !first.contains('/') || base.join(first).is_file())
        && !base.join(word).exists();
    let mistake = match word {
        _ if is_line => "no shell splits the command into words",
        "" => "the command must begin with a program",
        _ => return Ok(()),
    };
    Err(Mistake::new(mistake).hint("write it as a list: `[\"gpg\", \"--decrypt\"]`"))
}
