//! The command line: arguments, and one file per command. The only code that prints.

mod agent;
mod args;
mod call_results;
mod check;
mod history;
mod init;
mod journal;
mod layout;
mod log;
mod notify;
mod output;
mod probe;
mod progress;
mod proposal;
mod reaper;
mod reload;
mod retry;
mod summary;
mod trial;
mod trial_report;
mod unpack;
mod why;

use std::{path::PathBuf, process::ExitCode};

use clap::{CommandFactory, Parser};

use args::{Args, Command, JournalCommand, NotifyCommand};

use crate::{
    config::{Config, ConfigError, Purpose},
    fault::{Fault, OnPath},
    fs::text::printable,
    steps::Commands,
};

/// Why a command could not do its work.
enum Failure {
    Config(ConfigError),
    Usage(String),
    Fault(Fault),
    /// Another agent holds this `state-dir`.
    Locked(PathBuf),
}

/// Whether all went well.
type Exit = Result<bool, Failure>;

pub fn main() -> ExitCode {
    if let Some(code) = reaper::run_if_first() {
        return code;
    }
    let args = Args::parse();
    log::start(args.log_format, args.quiet, !output::Shape::of(&args).repeats_log());
    let (code, message) = match run(&args) {
        Ok(is_good) => match output::failure() {
            Some(message) => (1, message.to_owned()),
            None => return ExitCode::from(u8::from(!is_good)),
        },
        Err(Failure::Fault(fault)) => (1, fault.to_string()),
        Err(Failure::Config(error)) => (2, error.to_string()),
        Err(Failure::Usage(message)) => (2, message),
        Err(Failure::Locked(folder)) => {
            let remedy = "stop that one, or give this one a `state-dir` of its own";
            (75, format!("another agent holds {}; {remedy}", folder.display()))
        }
    };
    log::fatal(args.log_format, &printable(&message));
    ExitCode::from(code)
}

fn run(args: &Args) -> Exit {
    let Some(command) = &args.command else { return agent::run(args) };
    if args.once || args.dry_run || !args.rule.is_empty() || args.results.is_some() {
        return Err(Failure::Usage(
            "`--once`, `--dry-run`, `--rule` and `--results` do not go before a command".into(),
        ));
    }
    match command {
        Command::Init { dir } => init::run(dir),
        Command::Check => check::run(args),
        Command::Unpack(unpack) => unpack::run(args, unpack),
        Command::Try(wanted) => trial::run(args, wanted),
        Command::Runs(runs) => history::runs(args, runs),
        Command::Show { run } => history::show(args, run),
        Command::Why { file } => why::run(args, file),
        Command::Retry(retry) => retry::run(args, retry),
        Command::Journal(JournalCommand::Backup { file }) => journal::backup(args, file),
        Command::Notify(NotifyCommand::Test) => notify::test(args),
        Command::Journal(JournalCommand::Copy { url }) => journal::copy(args, url),
        Command::Reload { pid } => reload::run(*pid),
        Command::Schema => {
            output::print(&format!("{:#}\n", crate::config::schema()));
            Ok(true)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Args::command(), "dropwright", &mut script);
            output::print(&String::from_utf8_lossy(&script));
            Ok(true)
        }
        Command::Man { dir } => {
            std::fs::create_dir_all(dir).on("create", dir)?;
            clap_mangen::generate_to(Args::command(), dir).on("write to", dir)?;
            let page = dir.join("dropwright.toml.5");
            std::fs::write(&page, crate::config::manual_page()).on("write", &page)?;
            Ok(true)
        }
    }
}

impl Args {
    fn config_file(&self) -> Result<PathBuf, Failure> {
        let usual = ["dropwright.toml", "/etc/dropwright/dropwright.toml"].map(PathBuf::from);
        let file = self.config.clone().or_else(|| usual.into_iter().find(|file| file.exists()));
        file.ok_or_else(|| {
            Failure::Usage(
                "there is no dropwright.toml here or in /etc/dropwright; name one with `--config`, or write one with `dropwright init`"
                    .into(),
            )
        })
    }

    /// For the commands that only look back.
    fn load_leniently(&self) -> Result<Config, Failure> {
        Ok(Config::load(&self.config_file()?, Purpose::LookingBack)?)
    }

    fn load(&self) -> Result<Config, Failure> {
        let commands =
            if self.dry_run && !self.run_commands { Commands::Hold } else { Commands::Run };
        Ok(Config::load(&self.config_file()?, Purpose::Running(commands))?)
    }
}

impl From<ConfigError> for Failure {
    fn from(error: ConfigError) -> Self {
        Self::Config(error)
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}
