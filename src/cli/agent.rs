//! `dropwright` with no command: watching, `--once` and `--dry-run`.

use std::{
    collections::HashSet,
    path::PathBuf,
    sync::{Arc, atomic::AtomicBool},
};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

use super::{
    Args, Exit, Failure,
    call_results::CallResults,
    journal,
    output::{self, Shape},
    progress,
    reload::Asker,
    summary::Summary,
};
use crate::{
    agent::{Agent, Reload, Setup},
    commit::Finished,
    config::{Config, Purpose},
    fault::{Code, Fault, OnPath},
    journal::Journal,
    services::Services,
    setting::Mistake,
    stdio,
    steps::Commands,
    web::{self, Web},
};

pub fn run(args: &Args) -> Exit {
    // Before anything slow: by default these signals would kill.
    let stop = stop_flag()?;
    let hangup = flag(&[SIGHUP])?;
    if args.results.is_some() && !args.once && !args.dry_run {
        return Err(Failure::Usage("`--results` needs `--once` or `--dry-run`".into()));
    }
    let config = args.load()?;
    check_rule_names(&config, &args.rule).map_err(Failure::Usage)?;
    if args.dry_run {
        let scratch = scratch()?;
        let journal = Arc::new(Journal::read_only(&config.journal)?);
        return once(
            args,
            config,
            Services::new(journal, stop, Some(scratch.path().to_owned())),
            None,
        );
    }
    let lock = journal::lock(&config.journal)?;
    if !args.once && !journal::wait_for(&config.journal, &stop) {
        return Ok(true);
    }
    let services = Services::new(Arc::new(Journal::open(&config.journal)?), stop, None);
    journal::as_agent(&services, lock.as_ref(), || match args.once {
        true => once(args, config, Arc::clone(&services), None),
        false => watch(args, config, Arc::clone(&services), &hangup),
    })
}

fn watch(args: &Args, config: Config, services: Arc<Services>, hangup: &AtomicBool) -> Exit {
    // The journal has every run, so a service goes on delivering while its log is stuck.
    stdio::ERR.make_lossy();
    let web = config.http.as_ref().map(|http| Web::new(http, &config)).transpose()?;
    let reader = web.as_ref().map(|_| Journal::read_only(&config.journal)).transpose()?;
    let reload = reloader(&config, &services, &args.rule, web.clone());
    let setup = Setup::new(config, &services.journal, &args.rule)?;
    // A service's standard output is its log, which has a line for each run already.
    let shape = if args.json || output::is_terminal() { Shape::of(args) } else { Shape::Nothing };
    let counter = web.clone();
    let (agent, _bars) = start(args, services, None, move |services, finished| {
        counter.iter().for_each(|web| web.count(&finished.run));
        shape.show(&services.journal, finished);
    });
    agent.adopt(&setup);
    let _server =
        web.zip(reader).map(|(web, reader)| web.serve(Arc::clone(&agent), reader)).transpose()?;
    agent.watch(setup, hangup, &reload);
    Ok(true)
}

/// The caller holds the lock.
pub fn once(
    args: &Args,
    config: Config,
    services: Arc<Services>,
    only: Option<HashSet<PathBuf>>,
) -> Exit {
    let setup = Setup::new(config, &services.journal, &args.rule)?;
    let results = args.results.as_deref().map(CallResults::begin).transpose()?;
    let (shape, pages) = (Shape::of(args), results.as_ref().map(CallResults::pages));
    let is_summed_up = matches!(shape, Shape::Table { is_kept: true }) && output::is_terminal();
    let summary = is_summed_up.then(Arc::<Summary>::default);
    let counter = summary.clone();
    let (agent, bars) = start(args, services, summary.clone(), move |services, finished| {
        pages.iter().for_each(|pages| pages.add(&services.journal, finished));
        if !counter.as_ref().is_some_and(|counter| counter.add(&finished.run)) {
            shape.show(&services.journal, finished);
        }
    });
    let is_good = agent.once(&setup, only);
    drop(bars);
    summary.and_then(|summary| summary.last_line()).iter().for_each(|line| output::print(line));
    results.map(CallResults::finish).transpose()?;
    Ok(is_good)
}

fn start(
    args: &Args,
    services: Arc<Services>,
    summary: Option<Arc<Summary>>,
    observer: impl Fn(&Services, &Finished) + Send + Sync + 'static,
) -> (Arc<Agent>, progress::Shown) {
    let agent = Agent::new(services, Box::new(observer));
    let workers = Arc::clone(&agent.workers);
    summary.iter().for_each(|summary| summary.follow(&agent));
    (
        agent,
        progress::show(args.quiet, move || workers.running(), move || summary.as_ref()?.progress()),
    )
}

fn reloader(
    config: &Config,
    services: &Services,
    only: &[String],
    web: Option<Arc<Web>>,
) -> Reload {
    let (file, home) = (config.file.clone(), config.journal.clone());
    let (journal, only) = (Arc::clone(&services.journal), only.to_vec());
    let listen = config.http.as_ref().map(|http| http.listen);
    let reload = move || -> Result<Setup, String> {
        let config = Config::load(&file, Purpose::Running(Commands::Run))
            .map_err(|error| error.to_string())?;
        check_rule_names(&config, &only)?;
        if config.journal != home {
            let keys = "`state-dir`, `journal`, `agent-name` or `lease`";
            return Err(format!("{keys} has changed, which takes a restart"));
        }
        let http = config.http.as_ref();
        if http.map(|http| http.listen) != listen {
            return Err(
                "adding or removing `[http]`, or changing its `listen`, takes a restart".into()
            );
        }
        let http = http.map(|http| web::Settings::new(http, &config));
        let http = http.transpose().map_err(|fault| fault.to_string())?;
        let setup = Setup::new(config, &journal, &only).map_err(|fault| fault.to_string())?;
        if let Some((web, http)) = web.as_ref().zip(http) {
            web.change(http);
        }
        Ok(setup)
    };
    Arc::new(move || {
        let asker = Asker::connect();
        let result = reload();
        asker.answer(result.as_ref().err());
        result
    })
}

pub fn check_rule_names(config: &Config, names: &[String]) -> Result<(), String> {
    let known = || config.rules.iter().map(|rule| rule.name.as_str());
    let Some(name) = names.iter().find(|name| known().all(|known| known != *name)) else {
        return Ok(());
    };
    Err(Mistake::unknown("rule", name, known()).to_string())
}

/// The temporary folder in which a dry run stages.
pub fn scratch() -> Result<tempfile::TempDir, Fault> {
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    tempfile::Builder::new()
        .prefix("dropwright-")
        .permissions(private)
        .tempdir()
        .on("write to", &std::env::temp_dir())
}

pub fn stop_flag() -> Result<Arc<AtomicBool>, Fault> {
    // Caught, a write past `ulimit -f` is an error like any other.
    flag(&[SIGXFSZ])?;
    flag(&[SIGTERM, SIGINT]).inspect(stdio::give_up_when)
}

fn flag(signals: &[i32]) -> Result<Arc<AtomicBool>, Fault> {
    let flag = Arc::<AtomicBool>::default();
    for signal in signals {
        signal_hook::flag::register(*signal, Arc::clone(&flag)).map_err(|error| {
            Fault::new(
                Code::Unavailable,
                format!("cannot handle signals: {error}"),
                "check the sandbox",
            )
        })?;
    }
    Ok(flag)
}
