//! The arguments, as typed.

use std::path::PathBuf;

use clap::{
    Parser, Subcommand, ValueEnum,
    builder::{PossibleValuesParser, TypedValueParser},
};
use serde::Serialize;

use crate::journal::Status;

/// Watches folders, and unpacks, repacks or splits each file that arrives.
///
/// With no command it watches until it is stopped.
#[derive(Parser)]
#[command(name = "dropwright", version, after_long_help = EXIT_STATUS)]
pub struct Args {
    #[command(subcommand)]
    pub command: Option<Command>,
    /// The configuration [default: ./dropwright.toml, then /etc/dropwright/dropwright.toml]
    #[arg(short, long, global = true, env = "DROPWRIGHT_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Try each input once, and exit
    #[arg(long)]
    pub once: bool,
    /// Show the result tables and change nothing; implies --once
    #[arg(long)]
    pub dry_run: bool,
    /// With --dry-run also start the programs of `exec`, and download remote inputs and for `fetch`
    #[arg(long, requires = "dry_run")]
    pub run_commands: bool,
    /// With --once or --dry-run write one result table for all runs. Its extension picks the format
    #[arg(long, value_name = "FILE")]
    pub results: Option<PathBuf>,
    /// Run only this rule; may be repeated
    #[arg(long, value_name = "NAME")]
    pub rule: Vec<String>,
    /// Print a line of JSON for each run or row, instead of tables
    #[arg(long, global = true)]
    pub json: bool,
    /// Print no tables, and log only warnings and errors
    #[arg(short, long, global = true)]
    pub quiet: bool,
    /// The form of the log on standard error; RUST_LOG sets its level
    #[arg(long, global = true, value_enum, default_value_t, value_name = "FORMAT")]
    pub log_format: LogFormat,
}

const EXIT_STATUS: &str = "Exit status: 0 all well or nothing to do; 1 a run did not go well, or a rule is overdue or its \
folder unavailable; 2 bad configuration or usage; 75 another agent holds this state-dir.";

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

#[derive(Subcommand)]
pub enum Command {
    /// Write a working configuration with its folders
    Init {
        #[arg(default_value = ".")]
        dir: PathBuf,
    },
    /// Validate the configuration and its folders
    Check,
    /// Unpack archives, with no configuration and no lasting state
    Unpack(Box<Unpack>),
    /// Run a sample through a rule and show what each step yields, changing nothing
    Try(Try),
    /// List the latest runs
    Runs(Runs),
    /// Show the result table of a run
    Show {
        /// A run id, or the number at its end
        run: String,
    },
    /// Say which rule takes a file and what it waits for, or which run it came from
    Why { file: PathBuf },
    /// Run inputs again, taking them back from where they were moved
    Retry(Retry),
    /// Try the recipients of notifications
    #[command(subcommand)]
    Notify(NotifyCommand),
    /// Look after the journal
    #[command(subcommand)]
    Journal(JournalCommand),
    /// For systemd's ExecReload=: make the agent read its configuration again, and fail if it refuses
    Reload {
        /// The process id of the agent
        #[arg(value_parser = clap::value_parser!(i32).range(1..))]
        pid: i32,
    },
    /// Print the JSON Schema of the configuration, for editors
    Schema,
    /// Print a completion script
    Completions { shell: clap_complete::Shell },
    /// Write the manual pages into a folder
    Man { dir: PathBuf },
}

#[derive(Subcommand)]
pub enum NotifyCommand {
    /// Send each recipient a test message, and report the answers
    Test,
}

#[derive(Subcommand)]
pub enum JournalCommand {
    /// Write the SQLite journal to one file, also beside a running agent
    Backup { file: PathBuf },
    /// Copy the SQLite journal in `state-dir` to an empty PostgreSQL database
    Copy {
        /// postgres://USER@HOST/DATABASE, with the password in PGPASSWORD
        url: String,
    },
}

#[derive(clap::Args)]
pub struct Try {
    /// A file or folder, anywhere
    pub file: PathBuf,
    /// Use this rule [default: the first whose `input` matches the file's name]
    #[arg(long, value_name = "NAME")]
    pub rule: Option<String>,
    /// Give the file this path below the input folder
    #[arg(long = "as", value_name = "PATH")]
    pub path: Option<String>,
    /// Keep the outputs in this folder
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Also start the programs of `exec`, and download for `fetch`
    #[arg(long)]
    pub run_commands: bool,
}

/// The filters that `runs` and `retry` share.
#[derive(clap::Args)]
#[group(id = "filter")]
pub struct RunFilter {
    /// Only the runs of this rule
    #[arg(long, value_name = "NAME")]
    pub rule: Option<String>,
    /// Only the runs with this status
    #[arg(long, value_parser = PossibleValuesParser::new(Status::ALL.map(Status::name))
        .try_map(|name| Status::parse(&name).ok_or("unknown status")))]
    pub status: Option<Status>,
    /// Only runs that started at or after this date, time or age: 2025-03-07, 09:30, 2d
    #[arg(long, value_name = "WHEN")]
    pub since: Option<String>,
    /// Only runs that started before this time or age, or up to the end of this date
    #[arg(long, value_name = "WHEN")]
    pub until: Option<String>,
    /// Only runs with an input whose name, or the end of whose path, matches this glob
    #[arg(long, value_name = "GLOB")]
    pub input: Option<String>,
}

#[derive(clap::Args)]
pub struct Runs {
    #[command(flatten)]
    pub filter: RunFilter,
    /// At most this many [default: 30 on a terminal, else all]
    #[arg(long, value_name = "COUNT")]
    pub limit: Option<u64>,
}

#[derive(clap::Args)]
pub struct Retry {
    /// Run ids, or the numbers at their ends
    #[arg(value_name = "RUN", required_unless_present_any = ["failed", "filter"], conflicts_with = "filter")]
    pub runs: Vec<String>,
    #[command(flatten)]
    pub filter: RunFilter,
    /// With a filter: do not ask before retrying the runs that it chooses
    #[arg(short, long)]
    pub yes: bool,
    /// Every failed or partial run that has not been retried
    #[arg(long)]
    pub failed: bool,
    /// Stop waiting for a mount, or for staged files, that are gone for good
    #[arg(long)]
    pub force: bool,
    /// Count the inputs as their rule's newest, so that they replace what later ones have published
    #[arg(long)]
    pub as_new: bool,
}

#[derive(clap::Args)]
pub struct Unpack {
    #[arg(value_name = "ARCHIVE", required = true)]
    pub archives: Vec<PathBuf>,
    /// A path template. One without entry variables is a folder
    #[arg(short, long, default_value = "./${input_logical_name}/")]
    pub target: String,
    /// always, never, if-newer, if-changed, rename, backup, fail or replace-folder
    #[arg(long, value_name = "POLICY", default_value = "always")]
    pub overwrite: String,
    /// Show the result tables and change nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub step: UnpackStep,
}

/// The keys of the `unpack` step, which checks their values.
#[derive(clap::Args, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct UnpackStep {
    /// zip, tar, 7z, rar, gz, tar.gz and so on [default: auto]
    #[arg(long)]
    format: Option<String>,
    /// Only entries that match this glob; may be repeated
    #[arg(long, value_name = "GLOB")]
    entry_selector: Option<Vec<String>>,
    /// No entries that match this glob; may be repeated
    #[arg(long, value_name = "GLOB")]
    entry_exclude: Option<Vec<String>>,
    /// Fail unless an entry matches this glob; may be repeated
    #[arg(long, value_name = "GLOB")]
    require_entries: Option<Vec<String>>,
    /// Only entries whose file name holds this regular expression
    #[arg(long, value_name = "REGEX")]
    entry_regex: Option<String>,
    /// Drop this many leading folders, or `auto` for one that all entries share
    #[arg(long, value_name = "COUNT")]
    strip_components: Option<String>,
    /// Skip larger entries
    #[arg(long, value_name = "SIZE")]
    max_entry_size: Option<String>,
    /// A password to try; may be repeated. Other users can see it in the process list
    #[arg(long, value_parser = |typed: &str| Ok::<_, String>(typed.replace('$', "$$")))]
    password: Option<Vec<String>>,
    /// A file with one password on each line
    #[arg(long, value_name = "FILE")]
    password_file: Option<String>,
    /// Above 1, archives inside are unpacked too
    #[arg(long)]
    depth: Option<u8>,
    /// The code page of names that are not UTF-8 [default: cp437]
    #[arg(long, value_name = "LABEL")]
    name_encoding: Option<String>,
    /// skip or keep symbolic links [default: skip]
    #[arg(long, value_name = "WHAT")]
    links: Option<String>,
    /// Recreate empty folders
    #[arg(long)]
    empty_folders: bool,
    /// skip or keep __MACOSX, .DS_Store and the like [default: skip]
    #[arg(long, value_name = "WHAT")]
    system_files: Option<String>,
}

impl RunFilter {
    pub fn is_empty(&self) -> bool {
        self.status.is_none()
            && [&self.rule, &self.since, &self.until, &self.input].iter().all(|text| text.is_none())
    }
}
