//! From TOML as typed to compiled rules. Loading touches nothing.

mod abilities;
mod across_rules;
mod document;
mod expect;
mod homes;
mod http;
mod journal;
mod layers;
mod locations;
mod manual;
mod notify;
mod rule;
mod settings;
mod smtp;
mod sources;
mod vars;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

pub use document::ConfigError;
use document::Document;
pub use http::Http;
use layers::{Layer, Shared};
pub use manual::manual_page;
pub use settings::schema;
use settings::{TOP_PARTS, TopSettings};
pub use sources::Sources;

use crate::{
    fs,
    journal::Home,
    notify::Channel,
    pattern::{self, InputGlob, RelPath},
    pool,
    rule::{Intake, Protected, Rule, Selector},
    setting::{self, AtKey, Mistake, Secrets, Table},
    steps::Commands,
    store::{Locations, remote::Servers},
};

pub struct Config {
    pub file: PathBuf,
    pub state_dir: PathBuf,
    pub journal: Home,
    pub workers: usize,
    pub keep_history: Duration,
    pub rules: Vec<Rule>,
    pub channels: Vec<Channel>,
    pub http: Option<Http>,
    pub sources: Arc<Sources>,
    pub locations: Locations,
    pub servers: Arc<Servers>,
}

/// What a configuration is loaded for, which decides how much of it must work.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Running(Commands),
    /// `try` needs the rules, and no server or recipient.
    Trial(Commands),
    /// `runs`, `show` and `why` need no secret, and pass over a rule that has a mistake.
    LookingBack,
}

impl Purpose {
    fn commands(self) -> Commands {
        match self {
            Self::Running(commands) | Self::Trial(commands) => commands,
            Self::LookingBack => Commands::Hold,
        }
    }

    /// `None` for a part with a mistake that this purpose can do without.
    fn tolerate<T>(self, part: Result<T, ConfigError>) -> Result<Option<T>, ConfigError> {
        match part {
            Err(error) if self == Self::LookingBack => {
                let message = error.to_string();
                tracing::warn!(
                    "passing over a mistake: {}",
                    fs::text::printable(message.lines().next().unwrap_or_default())
                );
                Ok(None)
            }
            other => other.map(Some),
        }
    }
}

impl Config {
    pub fn load(file: &Path, purpose: Purpose) -> Result<Self, ConfigError> {
        Self::compile(&Document::read(file)?, true, purpose)
    }

    /// A configuration that lies in no file. Its paths start from `base`.
    pub fn from_text(text: String, base: &Path) -> Result<Self, ConfigError> {
        Self::compile(&Document::unnamed(text, base), false, Purpose::Running(Commands::Run))
    }

    fn compile(main: &Document, is_stored: bool, purpose: Purpose) -> Result<Self, ConfigError> {
        let mut top = main.parse()?;
        let whole = top.clone();
        let located = |mistake: Mistake| main.error(whole.locate(mistake));
        let mut parts = top.split(&TOP_PARTS);
        let settings: TopSettings = top.read(&TOP_PARTS).map_err(located)?;
        let base = main.folder();
        let shared = purpose.tolerate(Shared::take(main, &mut parts).map_err(located))?;
        let locations = locations::folders(&settings.locations, &top, base).map_err(located)?;
        let state_dir = match &settings.state_dir {
            Some(typed) => path(typed, base).at("state-dir").map_err(located)?,
            None if base.starts_with("/etc") => "/var/lib/dropwright".into(),
            None => base.join(".dropwright"),
        };
        let secrets_dir = path(settings.secrets_dir.as_deref().unwrap_or("secrets"), base);
        let secrets = Secrets::new(secrets_dir.at("secrets-dir").map_err(located)?);
        let glob = |typed: &String| InputGlob::new(&fixed_path(typed)?, base, true);
        let includes: Result<Vec<_>, _> = settings.include.0.iter().map(glob).collect();
        let includes = includes.at("include").map_err(located)?;
        let mut files = included(&includes).at("include").map_err(located)?;
        let is_running = matches!(purpose, Purpose::Running(_));
        let mut servers = Servers {
            state_dir: state_dir.clone(),
            may_download: purpose.commands() == Commands::Run,
            ..Servers::default()
        };
        for server in locations::servers(&settings.locations, &top, base, &secrets) {
            // Without it, a path on that server cannot be looked at, and says so.
            if is_running || server.is_ok() {
                servers.locations.push(server.map_err(located)?);
            }
        }
        let http = settings
            .http
            .as_ref()
            .filter(|_| is_running)
            .map(|http| http.compile(&top, base, &secrets));
        let http = http.transpose().map_err(located)?;
        let smtp = settings
            .smtp
            .as_ref()
            .filter(|_| is_running)
            .map(|smtp| smtp.compile(&top, &secrets).map(Arc::new));
        let smtp = smtp.transpose().map_err(located)?;
        files.retain(|file| file != main.path());
        let mut documents = Vec::new();
        for file in &files {
            documents.extend(purpose.tolerate(Document::read(file))?);
        }
        let notify = parts.take_tables("notify").map_err(located)?;
        let mut tables = rule_tables(main, parts)?;
        for document in &documents {
            tables.extend(purpose.tolerate(included_rules(document))?.into_iter().flatten());
        }
        if tables.is_empty() && settings.include.0.is_empty() {
            return Err(located(Mistake::new("there is no rule").hint("add a `[[rule]]` table")));
        }

        files.push(main.path().to_owned());
        let protected =
            Protected { config_files: files, includes, state_dir: Some(state_dir.clone()) };
        let protected = Arc::new(if is_stored { protected } else { Protected::default() });
        let (mut selectors, mut rules) = (Vec::<Selector>::new(), Vec::new());
        let mut keys = Vec::new();
        let rules_secrets =
            if purpose == Purpose::LookingBack { secrets.optional() } else { secrets.clone() };
        for (own, shared) in tables.iter().filter_map(|own| Some((own, shared.as_ref()?))) {
            let around = rule::Around {
                base,
                locations: &locations,
                protected: &protected,
                secrets: &rules_secrets,
                commands: purpose.commands(),
            };
            let compiled = shared.merge(own).and_then(|merged| {
                let (selector, rule) = rule::compile(&merged, &around)?;
                if selectors.iter().any(|earlier| earlier.rule == rule.name) {
                    let mistake = Mistake::new(format!("two rules have the name `{}`", rule.name));
                    return Err(own.document.error(own.table.locate(mistake.key("name"))));
                }
                Ok((selector, rule, merged))
            });
            let Some((selector, rule, merged)) = purpose.tolerate(compiled)? else { continue };
            selectors.push(selector);
            rules.push(rule);
            keys.push(merged);
        }
        purpose.tolerate(across_rules::check(&mut rules, &keys))?;
        let selectors: Arc<[Selector]> = selectors.into();
        for (index, rule) in rules.iter_mut().enumerate() {
            let intake = Arc::into_inner(std::mem::take(&mut rule.intake)).unwrap_or_default();
            rule.intake = Arc::new(Intake { selectors: Arc::clone(&selectors), index, ..intake });
        }
        let around = notify::Around { rules: &rules, smtp: smtp.as_ref(), base, secrets: &secrets };
        let channel = |table: &Table<'_>| {
            notify::compile(table, &around).map_err(|mistake| main.error(table.locate(mistake)))
        };
        let channels =
            notify.iter().filter(|_| is_running).map(channel).collect::<Result<_, _>>()?;
        let journal =
            journal::compile(&settings, &state_dir, main.path(), &secrets).map_err(located)?;
        let read = secrets.files().into_iter().chain([main.path().to_owned()]);
        Ok(Self {
            sources: Arc::new(Sources::new(read.collect(), protected.includes.clone())),
            channels,
            file: main.path().to_owned(),
            journal,
            state_dir,
            workers: settings.workers.map_or_else(pool::cores, |workers| workers.get().into()),
            keep_history: settings.keep_history.0,
            rules,
            http,
            locations,
            servers: Arc::new(servers),
        })
    }
}

/// A path that takes no variable but `${env:NAME}`.
fn path(typed: &str, base: &Path) -> Result<PathBuf, Mistake> {
    Ok(pattern::absolute(base, fixed_path(typed)?.as_ref()))
}

/// The text of such a path, or of a glob.
fn fixed_path(typed: &str) -> Result<String, Mistake> {
    pattern::check_typed_path(typed)?;
    fixed_text(typed)
}

fn fixed_text(typed: &str) -> Result<String, Mistake> {
    let text = setting::expand_env(typed)?;
    let unescaped = typed.replace("$$", "");
    if unescaped.split("${").skip(1).any(|variable| !variable.starts_with("env:")) {
        return Err(Mistake::new("the only variable allowed here is `${env:NAME}`"));
    }
    Ok(text)
}

/// The files that these globs match, each glob's in the order of their names.
fn included(globs: &[InputGlob]) -> Result<Vec<PathBuf>, Mistake> {
    let mut files = Vec::new();
    for glob in globs {
        let whole = glob.folder.join(&glob.pattern);
        let typed = whole.display();
        let below = |path: &Path| RelPath::found(path.strip_prefix(&glob.folder).unwrap_or(path));
        let is_reached = |entry: &walkdir::DirEntry| {
            let path = below(entry.path());
            !path.name().starts_with('.')
                && (!entry.file_type().is_dir() || glob.reaches_into(&path))
        };
        let mut matches = 0;
        for entry in walkdir::WalkDir::new(&glob.folder)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(is_reached)
        {
            let entry = fs::optional(entry)
                .map_err(|error| Mistake::new(format!("cannot list `{typed}`: {error}")))?;
            let file = entry.map(walkdir::DirEntry::into_path);
            if let Some(file) = file.filter(|file| glob.is_match(&below(file)) && !file.is_dir()) {
                matches += 1;
                files.extend((!files.contains(&file)).then_some(file));
            }
        }
        if matches == 0 && glob.group_count() == 0 {
            return Err(Mistake::new(format!("the included file `{typed}` does not exist")));
        }
    }
    Ok(files)
}

fn included_rules(document: &Document) -> Result<Vec<Layer<'_>>, ConfigError> {
    let mut top = document.parse()?;
    let rules = top.split(&["rule"]);
    if let Some(key) = top.keys.keys().next() {
        let mistake = Mistake::unknown("key", key.get_ref(), ["rule"]).bytes(key.span());
        return Err(document.error(mistake.hint("an included file holds only `[[rule]]` tables")));
    }
    rule_tables(document, rules)
}

fn rule_tables<'d>(
    document: &'d Document,
    mut parts: Table<'d>,
) -> Result<Vec<Layer<'d>>, ConfigError> {
    let tables = parts.take_tables("rule").map_err(|mistake| document.error(mistake))?;
    Ok(tables.into_iter().map(|table| Layer { document, table }).collect())
}
