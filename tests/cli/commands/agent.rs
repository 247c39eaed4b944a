//! `dropwright` without a command: `--once`, `--dry-run`, output, and signals.

use serde_json::Value;

use crate::support::{BINARY, Outcome, Site, zip};

const TWO_RULES: &str = "[defaults]\nsettle = '0s'\ntarget = 'out/${rule}/'
    [[rule]]\nname = 'zips'\ninput = 'in/*.zip'
    [[rule]]\nname = 'rest'\ninput = 'in/*'";

#[test]
fn tables_go_to_standard_output_and_the_log_to_standard_error() {
    let site = Site::rule("");
    let outcome = site.write("in/a.txt", "12345").run(&["--once"]).ok().says(&["published 1 file"]);
    let lines: Vec<Vec<_>> =
        outcome.stdout.lines().map(|line| line.split_whitespace().collect()).collect();
    assert_eq!(
        lines[1],
        ["target_data_uri", "entry_path", "entry_media_type", "entry_size", "action"]
    );
    assert_eq!(lines[2][1..], ["a.txt", "text/plain", "5", "created"]);

    let quiet = site.write("in/b", "").run(&["--once", "--quiet"]).ok();
    assert_eq!(quiet.stdout, "");
    assert!(!quiet.stderr.contains("published") && site.exists("out/b"));
}

#[test]
fn json_has_a_line_for_each_run() {
    let site = Site::rule("");
    let run = site.write("in/a", "12345").once().succeeded();
    let keys: Vec<_> = run.as_object().unwrap().keys().map(String::as_str).collect();
    assert_eq!(
        keys.join(" "),
        "run_id rule inputs status error started duration_ms files bytes rejected_rows"
    );
    assert_eq!((&run["files"], &run["bytes"], &run["error"]), (&1.into(), &5.into(), &Value::Null));
    assert_eq!(run["inputs"][0], site.path("in/a").to_str().unwrap());
    run["started"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
}

#[test]
fn every_line_of_a_json_log_is_json() {
    let log = |site: &Site| -> Vec<Value> {
        let stderr = site.run(&["--once", "--log-format", "json"]).stderr;
        stderr.lines().map(|line| line.parse().unwrap()).collect()
    };
    let site = Site::pipeline("{ op = 'unpack' }");
    let line = log(site.write("in/a", "no archive")).pop().unwrap();
    assert_eq!([&line["level"], &line["rule"], &line["status"]], ["ERROR", "r", "failed"]);
    let line = log(&Site::rule("setle = 1")).remove(0);
    assert!(line["message"].as_str().unwrap().contains("`settle`?"));
}

#[test]
fn rust_log_sets_the_level_but_cannot_hide_why_the_start_failed() {
    let once = |site: &Site| {
        Outcome::of(
            site.program(BINARY).args(["--once", "--log-format", "json"]).env("RUST_LOG", "off"),
        )
    };
    assert_eq!(once(Site::rule("").write("in/a", "")).ok().stderr, "");
    once(&Site::rule("setle = 1")).exits(2).says(&["setle"]);
}

#[test]
fn a_dry_run_shows_what_would_happen_and_changes_nothing() {
    let site = Site::rule(
        "pipeline = [{ op = 'unpack' }]\non-success = 'delete'\non-failure = { move = 'failed/' }
        results = 'results/r.csv'\ndone-marker = 'DONE'\noverwrite = 'rename'",
    );
    site.write("out/a", "old")
        .write("in/a.zip", zip(&[("a", "1"), ("d/b", "2")]))
        .write("in/bad", "text");
    let state = || site.sh("find . -printf '%p %s %T@\\n' | sort");
    let before = state();
    let outcome = site.run(&["--dry-run"]).exits(1);
    outcome.prints(&["out/a (1)", "renamed", "out/d/b", "created", "cannot detect"]);
    assert_eq!(state(), before);
    assert_eq!(site.once().lines().len(), 2);
}

#[test]
fn a_dry_run_knows_the_history_and_works_beside_an_agent() {
    let site = Site::new(TWO_RULES);
    let agent = site.write("in/a.zip", "").spawn(site.program(BINARY).args(["--rule", "zips"]));
    site.until("the run has ended", || site.text("agent.log").contains("published"));
    let runs = site.write("in/b", "").run(&["--once", "--dry-run", "--json"]).ok().lines();
    assert_eq!(runs.iter().map(|run| &run["rule"]).collect::<Vec<_>>(), ["rest"]);
    site.once().exits(75).says(&["another agent"]);
    agent.stop();
    assert_eq!(site.names("out"), ["zips/a.zip"]);
}

#[test]
fn a_chosen_rule_leaves_the_files_of_the_others() {
    let site = Site::new(TWO_RULES);
    site.write("in/a.zip", "").write("in/b", "").run(&["--once", "--rule", "rest"]).ok();
    assert_eq!(site.names("out"), ["rest/b"]);
    site.run(&["--once", "--rule", "zip"]).exits(2).says(&["`zips`?"]);
}

#[test]
fn exit_statuses_without_a_run() {
    Site::rule("").once().ok();
    Site::rule("input = 'missing/*'").once().exits(1).says(&["missing"]);
    Site::rule("").run(&["--no-such-flag"]).exits(2);
    Site::rule("").run(&["--once", "check"]).exits(2);
}

#[test]
fn an_input_that_names_a_folder_is_not_silently_idle() {
    let site = Site::rule("input = 'in'");
    site.write("in/a", "").once().says(&["is a folder", "`/*`"]);
    site.run(&["check"]).says(&["is a folder", "`/*`"]);
}

#[test]
fn once_names_the_files_that_it_leaves() {
    let site = Site::rule("settle = '1h'");
    site.write("in/young", "").once().ok().says(&["left", "in/young", "settle"]);
    assert!(!site.exists("out"));
}

#[test]
fn closed_pipes_stop_no_run() {
    let site = Site::rule("");
    for args in [&["--once"][..], &["runs"], &["show", "1"], &["schema"], &["completions", "bash"]]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = site.write(format!("in/{}", args[0]), "").program(BINARY);
        command.args(args).stdout(writer.try_clone().unwrap()).stderr(writer);
        assert_eq!(command.status().unwrap().code(), Some(0), "{args:?}");
    }
    assert_eq!(site.names("out"), ["--once"]);
}

#[test]
fn output_that_cannot_be_written_is_an_error() {
    let site = Site::rule("");
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    let outcome = Outcome::of(site.write("in/a", "").program(BINARY).arg("--once").stdout(full));
    outcome.exits(1).says(&["standard output"]);
    assert!(site.exists("out/a"));
}

#[test]
fn sighup_reloads_and_a_bad_file_leaves_the_old_rules_running() {
    let site = Site::rule("");
    let (good, agent) = (site.text("dropwright.toml"), site.watch());
    let logged = |words: &str| site.until(words, || site.text("agent.log").contains(words));
    let delivered = |name: &str, folder: &str| {
        site.write(format!("in/{name}"), "")
            .until(name, || site.exists(&format!("{folder}/{name}")));
    };
    delivered("a", "out");

    site.write("dropwright.toml", good.replace("target", "targt"));
    agent.signal(libc::SIGHUP);
    logged("unknown key `targt`");
    delivered("b", "out");

    site.write("dropwright.toml", format!("state-dir = 'other'\n{good}"));
    agent.signal(libc::SIGHUP);
    logged("takes a restart");

    site.write("dropwright.toml", good.replace("out/", "new/").replace("'r'", "'renamed'"));
    agent.signal(libc::SIGHUP);
    logged("reloaded the configuration");
    delivered("c", "new");
    agent.stop();
    assert_eq!((site.names("out").len(), site.names("new").len()), (2, 1));
}

#[test]
fn a_dry_run_shows_what_a_duplicate_would_have_made() {
    let site = Site::rule("pipeline = [{ op = 'unpack' }]\nduplicates = 'skip'");
    site.write("in/a.zip", zip(&[("x.csv", "1")])).once().succeeded();
    site.write("in/b.zip", zip(&[("x.csv", "1")]));
    let words = ["duplicate", "the same content was delivered", "would make", "out/x.csv"];
    site.run(&["--dry-run"]).ok().prints(&words);
    assert_eq!(site.rows(&site.once().ended("duplicate", &[])).len(), 1);
}
