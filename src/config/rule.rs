//! Compiles one rule from its keys.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use serde::{Deserialize, de::IntoDeserializer};

use super::{
    ConfigError, abilities, fixed_path,
    layers::Merged,
    path,
    settings::{
        Account, Duplicates, Durability, FileMode, OfInput, OnFailure, OnSuccess, Publish,
        RULE_PARTS, RuleIdentity, RuleSettings,
    },
};
use crate::{
    journal::RuleId,
    pattern::{EntryGlobs, InputGlob, Level, PathTemplate, Reach, Template, Variable},
    rule::{Collect, Companion, Disposition, Intake, Protected, ResultsFormat, Rule, Selector},
    setting::{AtKey, Mistake, Secrets, Span},
    steps::{Commands, Pipeline, Placed, Scope},
    store::{self, FromInput, Locations, Overwrite, Style, Target},
    table::Format,
};

/// What the whole configuration gives each rule.
pub struct Around<'a> {
    pub base: &'a Path,
    pub locations: &'a Locations,
    pub protected: &'a Arc<Protected>,
    pub secrets: &'a Secrets,
    pub commands: Commands,
}

/// The rule's `intake` still lacks the selectors of all rules.
pub fn compile(
    merged: &Merged<'_, '_>,
    around: &Around<'_>,
) -> Result<(Selector, Rule), ConfigError> {
    let located = |mistake: Mistake| merged.error(mistake);
    let mut table = merged.table.clone();
    let mut parts = table.split(&RULE_PARTS);
    let settings: RuleSettings = table.read(&RULE_PARTS).map_err(located)?;
    let identity: RuleIdentity = parts.read(&[]).map_err(located)?;
    let globs = input_globs(&identity, &settings, around).map_err(located)?;

    let input_groups = globs.iter().map(InputGlob::group_count).max().unwrap_or(0);
    let collects = settings.collect.is_some();
    let mut scope = Scope {
        base: around.base,
        case_sensitive: settings.case_sensitive,
        collect: collects,
        locations: around.locations,
        secrets: around.secrets,
        commands: around.commands,
        overwrite: settings.overwrite.unwrap_or(if collects {
            Overwrite::Rename
        } else {
            Overwrite::Unset
        }),
        target: settings.target.as_deref(),
        id: None,
        reach: Reach::new(Level::Entry, input_groups),
    };
    let pipeline =
        parts.take_tables("pipeline").and_then(|steps| Pipeline::compile(steps, &mut scope));
    let pipeline = pipeline.map_err(|mistake| merged.error_below("pipeline", mistake))?;
    let mut selector =
        selector(&identity.name, &settings, globs, &pipeline, &scope).map_err(located)?;
    let rule = rule(&selector, &settings, pipeline, &scope, around).map_err(located)?;
    abilities::check(&rule, &selector, &settings).map_err(located)?;
    selector.destinations = rule.fixed_folders().map(Path::to_owned).collect();
    Ok((selector, rule))
}

fn input_globs(
    identity: &RuleIdentity,
    settings: &RuleSettings,
    around: &Around<'_>,
) -> Result<Vec<InputGlob>, Mistake> {
    if identity.name.trim().is_empty()
        || identity.name.contains(|c: char| c == '/' || c.is_control())
    {
        let mistake =
            Mistake::new("a rule's name must not be empty, or hold a `/` or a control character");
        return Err(mistake.key("name"));
    }
    if identity.input.0.is_empty() {
        return Err(Mistake::new("`input` is empty")
            .hint("give a glob, such as \"inbox/*.zip\"")
            .key("input"));
    }
    let glob = |typed: &String| {
        let (typed, start) = store::inside(typed, around.base, around.locations)?;
        InputGlob::new(&fixed_path(&typed)?, start, settings.case_sensitive)
    };
    identity.input.0.iter().map(glob).collect::<Result<_, _>>().at("input")
}

fn selector(
    name: &str,
    settings: &RuleSettings,
    globs: Vec<InputGlob>,
    pipeline: &Pipeline,
    scope: &Scope<'_>,
) -> Result<Selector, Mistake> {
    let reach = scope.reach.at(Level::Input);
    let compile = |typed: &String| {
        if typed.split_once(':').is_some_and(|(start, _)| scope.locations.contains_key(start)) {
            let hint = "give a name beside the input, or use `require` for a file in a location";
            return Err(Mistake::new("this key takes no location").hint(hint));
        }
        Companion::compile(typed, name, &reach, settings.case_sensitive)
    };
    let companion = |typed: &Option<String>| typed.as_ref().map(compile).transpose();
    if !settings.companions.0.is_empty() && globs.iter().any(|glob| glob.takes_folders) {
        let mistake = Mistake::new("a folder input has no companions");
        return Err(mistake.hint("put those files into the folder").key("companions"));
    }
    let beside =
        |typed: &String| match compile(typed)? {
            companion if companion.is_beside() => Ok(companion),
            _ => Err(Mistake::new("a companion lies beside its input")
                .hint("give a name without a folder")),
        };
    // The first step that does something with every input decides what an input is.
    let decides = |placed: &&Placed| {
        placed.step.opens_archives()
            || placed.step.uses_entries() && placed.when.is_empty() && !placed.keep_input
    };
    Ok(Selector {
        rule: name.to_owned(),
        globs,
        exclude: EntryGlobs::excluding(&settings.exclude.0, settings.case_sensitive)
            .at("exclude")?,
        joins_volumes: pipeline
            .steps
            .iter()
            .find(decides)
            .is_some_and(|first| first.step.opens_archives()),
        marker: companion(&settings.ready_marker).at("ready-marker")?,
        checksum: companion(&settings.checksum_file).at("checksum-file")?,
        companions: settings
            .companions
            .0
            .iter()
            .map(beside)
            .collect::<Result<_, _>>()
            .at("companions")?,
        ..Selector::default()
    })
}

fn rule(
    selector: &Selector,
    settings: &RuleSettings,
    pipeline: Pipeline,
    scope: &Scope<'_>,
    around: &Around<'_>,
) -> Result<Rule, Mistake> {
    let per_input = scope.reach.at(Level::Input);
    let moving = |text: &str| moving(text, scope, &per_input);
    let marker = settings.done_marker.as_deref().map(|text| Template::parse_path(text, &per_input));
    let mut rule = Rule {
        name: selector.rule.clone(),
        id: RuleId::default(),
        intake: Arc::new(intake(settings, selector, scope)?),
        collect: settings.collect.as_deref().map(collect).transpose().at("collect")?,
        parallel: settings.parallel.unwrap_or(true)
            && !pipeline.steps.iter().any(|placed| placed.step.needs_order()),
        counter_start: None,
        skips_duplicates: settings.duplicates == Duplicates::Skip,
        target: target(settings, &pipeline, scope)?,
        pipeline,
        overwrite: scope.overwrite,
        publishes_what_worked: settings.publish == Publish::WhatWorked,
        style: Arc::new(style(settings, scope)?),
        done_marker: marker.transpose().at("done-marker")?,
        results: settings
            .results
            .as_deref()
            .map(|text| results(text, scope))
            .transpose()
            .at("results")?,
        results_sha256: settings.results_sha256,
        on_success: match &settings.on_success {
            OnSuccess::Keep => Disposition::Keep,
            OnSuccess::Delete => Disposition::Delete,
            OnSuccess::Move(text) => moving(text).at("on-success")?,
        },
        on_failure: match &settings.on_failure {
            OnFailure::Keep => Disposition::Keep,
            OnFailure::Move(text) => moving(text).at("on-failure")?,
        },
        expect_every: settings.expect_every.map(|span| span.0),
        deadlines: settings.expect.compile(scope.base, settings.case_sensitive).at("expect")?,
        delete_outputs_after: settings.delete_outputs_after.map(|span| span.0),
        delete_moved_after: settings.delete_moved_after.map(|span| span.0),
        keep_moved: settings.keep_moved,
        removes_empty_folders: settings.remove_empty_folders,
        shares_swapped_root: false,
        limits: settings.limits,
        protected: Arc::clone(around.protected),
    };
    // Only now have all templates been parsed.
    if scope.reach.has_counter() {
        (rule.counter_start, rule.parallel) =
            (Some(settings.counter_start.unwrap_or(1).into()), false);
    }
    check_nothing_is_lost(&rule)?;
    Ok(rule)
}

fn check_nothing_is_lost(rule: &Rule) -> Result<(), Mistake> {
    let unfit = rule.pipeline.steps.iter().find_map(|placed| placed.step.unfit_for_deleting());
    if let Some(mistake) = unfit.filter(|_| rule.deletes_inputs()) {
        return Err(mistake.key("pipeline"));
    }
    let replaces_one_file = |target: &Target| {
        matches!(
            target.overwrite,
            Overwrite::Unset | Overwrite::Always | Overwrite::IfNewer | Overwrite::IfChanged
        ) && looks_like_a_folder(&target.template)
    };
    if matches!(rule.on_success, Disposition::Delete) && rule.targets().any(replaces_one_file) {
        let mistake = Mistake::new("each input would replace the last in one file, and be deleted");
        let hint = "end `target` in a `/` for a folder, or in an extension for a file";
        return Err(mistake.hint(hint).key("on-success"));
    }
    Ok(())
}

fn moving(text: &str, scope: &Scope<'_>, reach: &Reach) -> Result<Disposition, Mistake> {
    let (inside, start) = store::inside(text, scope.base, scope.locations)?;
    let template = PathTemplate::parse(&inside, start, reach, Some(Variable::InputPath))?;
    let name = text.rsplit('/').next().unwrap_or_default();
    let is_a_date = name.contains("${now") && !name.contains('.');
    let varies = ["${input_", "${run_id", "${uuid", "${counter"]
        .iter()
        .any(|variable| name.contains(variable));
    if looks_like_a_folder(&template) || is_a_date && !varies {
        let mistake = Mistake::new(format!("every input would be renamed to `{text}`"));
        return Err(mistake.hint(format!("for a folder, write \"{text}/\"")));
    }
    Ok(Disposition::Move(template))
}

/// It names one file, and without an extension: most likely its `/` was forgotten.
fn looks_like_a_folder(template: &PathTemplate) -> bool {
    template.as_file().is_some_and(|file| file.extension().is_none())
}

/// A path without variables, which may begin with the name of a location.
fn place(typed: &str, scope: &Scope<'_>) -> Result<PathBuf, Mistake> {
    let (typed, start) = store::inside(typed, scope.base, scope.locations)?;
    path(&typed, start)
}

fn intake(
    settings: &RuleSettings,
    selector: &Selector,
    scope: &Scope<'_>,
) -> Result<Intake, Mistake> {
    let poll_interval =
        settings.poll_interval.unwrap_or(Span::secs(if selector.is_remote() { 60 } else { 5 })).0;
    if poll_interval < Duration::from_millis(10) {
        return Err(Mistake::new("`poll-interval` must be at least \"10ms\"").key("poll-interval"));
    }
    let require = settings.require.0.iter().map(|typed| match typed.is_empty() {
        true => Err(Mistake::new("the path is empty")),
        false => place(typed, scope),
    });
    Ok(Intake {
        existing: settings.existing,
        settle: settings.settle.map(|span| span.0),
        min_age: settings.min_age.map(|span| span.0).unwrap_or_default(),
        incomplete_timeout: settings.incomplete_timeout.unwrap_or(Span::secs(600)).0,
        require: require.collect::<Result<_, _>>().at("require")?,
        watch: settings.watch,
        poll_interval,
        ..Intake::default()
    })
}

fn target(
    settings: &RuleSettings,
    pipeline: &Pipeline,
    scope: &Scope<'_>,
) -> Result<Option<Target>, Mistake> {
    let keys = (settings.target.as_deref(), settings.target_data_uri.as_deref());
    let target = Target::compile(keys, scope.overwrite, scope.base, scope.locations, &scope.reach)?;
    if target.is_none() && !pipeline.steps.iter().any(Placed::takes_all) {
        let hint =
            "give one, or end the pipeline with a `write` or `discard` step that takes every entry";
        return Err(Mistake::new("the key `target` is missing").hint(hint));
    }
    Ok(target)
}

fn style(settings: &RuleSettings, scope: &Scope<'_>) -> Result<Style, Mistake> {
    let account = |typed: &Option<Account>, kind: &str, find: fn(&str) -> Option<u32>| match typed {
        None | Some(Account::Of(OfInput::Input)) => Ok(None),
        Some(Account::Number(number)) => Ok(Some(*number)),
        Some(Account::Name(name)) => match find(name).or_else(|| name.parse().ok()) {
            None => Err(Mistake::new(format!("this machine has no {kind} `{name}`"))),
            found => Ok(found),
        },
    };
    let staging_dir = settings.staging_dir.as_deref().map(|typed| place(typed, scope));
    Ok(Style {
        file_mode: match &settings.file_mode {
            Some(FileMode::Fixed(mode)) => Some(mode.0),
            None | Some(FileMode::Of(OfInput::Input)) => None,
        },
        from_input: FromInput {
            mode: matches!(settings.file_mode, Some(FileMode::Of(_))),
            owner: matches!(settings.owner, Some(Account::Of(_))),
            group: matches!(settings.group, Some(Account::Of(_))),
        },
        dir_mode: settings.dir_mode.map(|mode| mode.0),
        owner: account(&settings.owner, "user", |name| Some(uzers::get_user_by_name(name)?.uid()))
            .at("owner")?,
        group: account(&settings.group, "group", |name| {
            Some(uzers::get_group_by_name(name)?.gid())
        })
        .at("group")?,
        mtime: settings.mtime,
        names: settings.target_names,
        staging_dir: staging_dir.transpose().at("staging-dir")?,
        durable: settings.durability == Durability::Full,
        base: scope.base.to_owned(),
        ..Style::default()
    })
}

fn collect(typed: &str) -> Result<Collect, Mistake> {
    let time =
        ["%H:%M", "%H:%M:%S"].iter().find_map(|form| jiff::civil::Time::strptime(form, typed).ok());
    let span: Result<Span, serde::de::value::Error> = Span::deserialize(typed.into_deserializer());
    time.map(Collect::At).or(span.ok().map(|span| Collect::After(span.0))).ok_or_else(|| {
        Mistake::new(format!("\"{typed}\" is neither a duration nor a time"))
            .hint("write it like \"10m\" or \"02:00\"")
    })
}

fn results(typed: &str, scope: &Scope<'_>) -> Result<(PathTemplate, ResultsFormat), Mistake> {
    let (inside, start) = store::inside(typed, scope.base, scope.locations)?;
    let template = PathTemplate::parse(&inside, start, &scope.reach, None)?;
    let extension = typed.rsplit_once('.').unwrap_or_default().1.to_lowercase();
    let table = Format::from_extension(&extension).map(ResultsFormat::Table);
    let format =
        table.or((extension == "txt").then_some(ResultsFormat::Text)).ok_or_else(|| {
            Mistake::new("the name of a result table must end in its format").hint(
                "use .csv, .tsv, .json, .jsonl, .xml or .xlsx, or .txt for a report to the sender",
            )
        })?;
    Ok((template, format))
}
