//! The variables of templates, and which of them a setting may use.

use std::sync::{
    Arc, LazyLock,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use regex::Regex;

use crate::setting::{self, Mistake};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Variable {
    InputName,
    InputLogicalName,
    InputExtension,
    InputPath,
    InputSubdir,
    InputDir,
    InputSize,
    InputMediaType,
    InputMtime(String),
    InputGroup(usize),
    EntryGroup(usize),
    EntryPath,
    EntryDir,
    EntryName,
    EntryStem,
    EntryExtension,
    EntryMtime(String),
    ArchiveName(Option<String>),
    ArchiveLogicalName(Option<String>),
    Sheet,
    Column(String),
    RowNumber(usize),
    Part(usize),
    Rule,
    RunId,
    Uuid,
    Counter(usize),
    Now(String),
    Hostname,
}

/// How often a value changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Run,
    Input,
    Entry,
    Record,
}

/// What a template may refer to at its place in a rule.
#[derive(Clone, Debug)]
pub struct Reach {
    pub level: Level,
    pub input_groups: usize,
    pub entry_groups: usize,
    /// Whether a step so far reads workbooks.
    pub has_sheets: bool,
    /// The `id`s of the steps so far.
    pub step_ids: Vec<String>,
    has_counter: Arc<AtomicBool>,
}

const PLAIN: [(&str, Variable); 18] = [
    ("input_name", Variable::InputName),
    ("input_logical_name", Variable::InputLogicalName),
    ("input_extension", Variable::InputExtension),
    ("input_path", Variable::InputPath),
    ("input_subdir", Variable::InputSubdir),
    ("input_dir", Variable::InputDir),
    ("input_size", Variable::InputSize),
    ("input_media_type", Variable::InputMediaType),
    ("entry_path", Variable::EntryPath),
    ("entry_dir", Variable::EntryDir),
    ("entry_name", Variable::EntryName),
    ("entry_stem", Variable::EntryStem),
    ("entry_extension", Variable::EntryExtension),
    ("sheet", Variable::Sheet),
    ("rule", Variable::Rule),
    ("run_id", Variable::RunId),
    ("uuid", Variable::Uuid),
    ("hostname", Variable::Hostname),
];

type FromArgument = fn(Option<&str>) -> Result<Variable, Mistake>;

const WITH_ARGUMENT: [(&str, FromArgument); 9] = [
    ("input_mtime", |format| time_format(format).map(Variable::InputMtime)),
    ("entry_mtime", |format| time_format(format).map(Variable::EntryMtime)),
    ("now", |format| time_format(format).map(Variable::Now)),
    ("archive_name", |id| Ok(Variable::ArchiveName(id.map(str::to_owned)))),
    ("archive_logical_name", |id| Ok(Variable::ArchiveLogicalName(id.map(str::to_owned)))),
    ("row_number", |digits| width(digits).map(Variable::RowNumber)),
    ("counter", |digits| width(digits).map(Variable::Counter)),
    ("part", |digits| width(digits).map(Variable::Part)),
    ("column", |name| match name {
        Some(name) if !name.is_empty() => Ok(Variable::Column(name.to_owned())),
        _ => Err(Mistake::new("`${column}` needs a name").hint("write `${column:Region}`")),
    }),
];

impl Reach {
    /// That of a rule, before its first step.
    pub fn new(level: Level, input_groups: usize) -> Self {
        let (entry_groups, has_sheets, step_ids, has_counter) = Default::default();
        Self { level, input_groups, entry_groups, has_sheets, step_ids, has_counter }
    }

    /// Whether any template of the rule so far holds `${counter}`.
    pub fn has_counter(&self) -> bool {
        self.has_counter.load(Relaxed)
    }

    pub fn at(&self, level: Level) -> Self {
        Self { level, ..self.clone() }
    }

    fn allows(&self, variable: &Variable, text: &str) -> Result<(), Mistake> {
        let group = |index: usize, count: usize, of: &str| match index > count {
            true => Err(Mistake::new(format!(
                "`${{{text}}}` has no value: {of} {count} group{}",
                if count == 1 { "" } else { "s" }
            ))
            .hint("each `*`, `?`, `[…]`, `{…}` and `**` is one group, counted from 1")),
            false => Ok(()),
        };
        if variable.level() > self.level {
            let hint = match variable.level() {
                Level::Record => "record variables belong in `map` and `encode`",
                Level::Entry => "this key is filled in once for the input, not for each entry",
                _ => "this key is filled in once for the run",
            };
            return Err(Mistake::new(format!("`${{{text}}}` has no value here")).hint(hint));
        }
        self.has_counter.fetch_or(matches!(variable, Variable::Counter(_)), Relaxed);
        match variable {
            Variable::Sheet if !self.has_sheets => {
                Err(Mistake::new("`${sheet}` has no value here")
                    .hint("it needs a `decode-xlsx` step before it"))
            }
            Variable::InputGroup(index) => group(*index, self.input_groups, "`input` has"),
            Variable::EntryGroup(index) => {
                group(*index, self.entry_groups, "the selectors before it have")
            }
            Variable::ArchiveName(Some(id)) | Variable::ArchiveLogicalName(Some(id))
                if !self.step_ids.contains(id) =>
            {
                Err(Mistake::unknown("step id", id, self.step_ids.iter().map(String::as_str)))
            }
            _ => Ok(()),
        }
    }
}

impl Variable {
    /// `text` is what stands between `${` and `}`.
    pub(super) fn parse(text: &str, reach: &Reach) -> Result<Self, Mistake> {
        let (name, argument) = text.split_once(':').map_or((text, None), |(n, a)| (n, Some(a)));
        let group = |prefix: &str| name.strip_prefix(prefix)?.parse::<usize>().ok();
        let plain = (PLAIN.iter().find(|(known, _)| *known == name).map(|(_, v)| v.clone()))
            .or_else(|| group("input_").map(Self::InputGroup))
            .or_else(|| group("entry_").map(Self::EntryGroup));
        let variable = match (plain, WITH_ARGUMENT.iter().find(|(known, _)| *known == name)) {
            (Some(variable), _) if argument.is_none() => variable,
            (Some(_), _) => {
                return Err(Mistake::new(format!("`${{{name}}}` takes nothing after a `:`")));
            }
            (None, Some((_, make))) => make(argument)?,
            (None, None) if name == "secret" => return Err(setting::misplaced_secret()),
            (None, None) => {
                let names = PLAIN.iter().map(|v| v.0).chain(WITH_ARGUMENT.iter().map(|v| v.0));
                return Err(Mistake::unknown("variable", name, names.chain(["env", "var"])));
            }
        };
        reach.allows(&variable, text)?;
        Ok(variable)
    }

    /// Refuses a variable that lacks its `$` or its braces, and would become part of a file's name.
    pub(super) fn check_spelling(text: &str) -> Result<(), Mistake> {
        // The first two forms are right, and are matched only to pass over them.
        static FORMS: LazyLock<Regex> = LazyLock::new(|| {
            let forms = r"\$\$\{?|\$\{[^}]*\}|\{ *(?<braced>[^{}$]+?) *\}|\$(?<bare>[a-z_0-9]+)";
            Regex::new(forms).expect("the expression is valid")
        });
        let is_variable = |text: &str| {
            let name = text.split(':').next().unwrap_or_default();
            let number = name.strip_prefix("input_").or(name.strip_prefix("entry_"));
            number.is_some_and(|number| number.parse::<usize>().is_ok())
                || PLAIN.iter().any(|known| known.0 == name)
                || WITH_ARGUMENT.iter().any(|known| known.0 == name)
                || text.starts_with("env:")
                || text.starts_with("var:")
        };
        if !text.contains(['$', '{']) {
            return Ok(());
        }
        for found in FORMS.captures_iter(text) {
            let meant = found.name("braced").or(found.name("bare")).map(|name| name.as_str());
            if let Some(meant) = meant.filter(|meant| is_variable(meant)) {
                return Err(Mistake::new(format!("`{}` is not a variable", &found[0]))
                    .hint(format!("write `${{{meant}}}`")));
            }
        }
        Ok(())
    }

    pub fn level(&self) -> Level {
        match self {
            Self::Rule
            | Self::RunId
            | Self::Uuid
            | Self::Counter(_)
            | Self::Now(_)
            | Self::Hostname => Level::Run,
            Self::InputName
            | Self::InputLogicalName
            | Self::InputExtension
            | Self::InputPath
            | Self::InputSubdir
            | Self::InputDir
            | Self::InputSize
            | Self::InputMediaType
            | Self::InputMtime(_)
            | Self::InputGroup(_) => Level::Input,
            Self::EntryGroup(_)
            | Self::EntryPath
            | Self::EntryDir
            | Self::EntryName
            | Self::EntryStem
            | Self::EntryExtension
            | Self::EntryMtime(_)
            | Self::Sheet
            | Self::ArchiveName(_)
            | Self::ArchiveLogicalName(_) => Level::Entry,
            Self::Column(_) | Self::RowNumber(_) | Self::Part(_) => Level::Record,
        }
    }
}

fn time_format(format: Option<&str>) -> Result<String, Mistake> {
    let format = format.unwrap_or("%Y-%m-%d");
    let sample = jiff::Timestamp::UNIX_EPOCH.to_zoned_datetime(jiff::tz::TimeZone::UTC);
    match jiff::fmt::strtime::format(format, &sample) {
        Ok(_) => Ok(format.to_owned()),
        Err(error) => Err(Mistake::new(format!("bad time format `{format}`: {error}"))
            .hint("it is a strftime format, such as `%Y-%m-%d`")),
    }
}

fn width(digits: Option<&str>) -> Result<usize, Mistake> {
    let digits = digits.unwrap_or("0");
    digits.parse().ok().filter(|width| *width <= 20).ok_or_else(|| {
        Mistake::new(format!("`{digits}` is not a width")).hint("give a number from 0 to 20")
    })
}
