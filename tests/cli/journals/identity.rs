//! Rules that are renamed, and configurations or agents that have something in common.

use crate::{
    readiness::GATE,
    support::{BINARY, Outcome, Site},
};

/// Each rule is given as its name and its glob below `in/`.
fn config(keys: &str, rules: &[(&str, &str)]) -> String {
    let rule =
        |(name, glob): &(&str, &str)| format!("[[rule]]\nname = '{name}'\ninput = 'in/{glob}'\n");
    let rules: String = rules.iter().map(rule).collect();
    format!("[defaults]\nsettle = '0s'\noverwrite = 'rename'\n{keys}\n{rules}")
}

const OUT: &str = "target = 'out/'";

fn with(site: &Site, file: &str, args: &[&str]) -> Outcome {
    site.run(&[&["--config", file, "--json"], args].concat())
}

#[test]
fn a_name_that_goes_to_another_rule_takes_no_history_along() {
    let site = Site::new(&config(OUT, &[("orders", "*.csv")]));
    site.write("in/a.csv", "1").write("in/b.xml", "2").once().succeeded();
    site.write("dropwright.toml", config(OUT, &[("orders", "*.xml"), ("old", "*.csv")]));
    assert_eq!(site.once().ends(), ["b.xml succeeded"]);

    site.write("dropwright.toml", config(OUT, &[("old", "*.xml"), ("orders", "*.csv")]));
    site.once().did_nothing();
    let rules: Vec<_> = site.history().iter().map(|run| run["rule"].clone()).collect();
    assert_eq!(rules, ["orders", "old"]);
    assert_eq!(site.names("out"), ["a.csv", "b.xml"]);
}

#[test]
fn an_edited_rule_does_not_turn_into_a_removed_one_that_had_its_glob() {
    let site = Site::new(&config(OUT, &[("csv", "*.csv"), ("rest", "*")]));
    site.write("in/a.csv", "1").once().succeeded();
    site.write("dropwright.toml", config(OUT, &[("csv", "*")])).once().did_nothing();
}

#[test]
fn an_unfinished_run_follows_its_input_to_a_rule_of_another_name_and_glob() {
    let keys = "target = 'out/'\non-success.move = 'done/'";
    let site = Site::new(&config(keys, &[("a", "*.csv")]));
    site.write("in/a.csv", "1").kill_after_decision();
    site.write("done", "a file is in the way").once().ended("retrying", &["done"]);
    assert!(site.exists("out/a.csv"));

    site.write("dropwright.toml", config(&keys.replace("done", "archive"), &[("b", "*")]));
    site.once().succeeded();
    site.once().did_nothing();
    site.assert_files("out", &[("a.csv", "1")]);
    site.assert_files("archive", &[("a.csv", "1")]);
    assert_eq!(site.history().len(), 1);
}

#[test]
fn a_run_under_way_follows_its_input_through_a_reload() {
    let keys = format!("{OUT}\npipeline = [{GATE}]");
    let site = Site::new(&config(&keys, &[("a", "*.csv")]));
    let agent = site.write("in/a.csv", "1").watch();
    site.until_exists("reached");
    site.write("dropwright.toml", config(&keys, &[("b", "*")]));
    agent.signal(libc::SIGHUP);
    site.until_logged(&["reloaded"]);
    site.write("go", "").until("it has ended", || site.history_of_statuses() == ["succeeded"]);
    agent.stop();
    site.once().did_nothing();
    site.assert_files("out", &[("a.csv", "1")]);
}

#[test]
fn files_that_share_a_state_dir_have_their_own_rules() {
    for (first, second) in
        [(("r", "*"), ("r", "*")), (("a", "*"), ("b", "*")), (("r", "*"), ("r", "a*"))]
    {
        let site = Site::empty();
        site.write("1.toml", config("target = 'one/'", &[first]));
        site.write("2.toml", config("target = 'two/'", &[second])).write("in/a", "1");
        for file in ["1.toml", "2.toml"] {
            with(&site, file, &["--once"]).succeeded();
        }
        for (file, (name, _)) in [("1.toml", first), ("2.toml", second)] {
            with(&site, file, &["--once"]).did_nothing();
            assert_eq!(with(&site, file, &["runs"]).lines().len(), 1);
            assert_eq!(with(&site, file, &["runs", "--rule", name]).lines().len(), 1);
        }
        site.sh("rm 1.toml");
        site.write("3.toml", config("target = 'one/'", &[("renamed", first.1)]));
        with(&site, "3.toml", &["--once"]).did_nothing();
        with(&site, "2.toml", &["--once"]).did_nothing();
    }
}

#[test]
fn a_file_leaves_the_runs_and_notifications_of_another_alone() {
    let site = Site::empty();
    let notify =
        |script: &str| format!("[[notify]]\non = 'succeeded'\ncommand = ['sh', '-c', '{script}']");
    site.write("1.toml", config(OUT, &[("a", "a")]) + &notify("test -e mended && touch one"));
    let second = config(OUT, &[("b", "b")]) + &notify("touch two");
    site.write("2.toml", format!("keep-history = '1ms'\n{second}")).write("in/a", "1");
    with(&site, "1.toml", &["--once"]).succeeded();
    with(site.write("mended", ""), "2.toml", &["--once"]).did_nothing();
    with(&site, "1.toml", &["--once"]).did_nothing();
    assert!(site.exists("one") && !site.exists("two"));
    assert_eq!(with(&site, "1.toml", &["runs"]).lines().len(), 1);
}

#[test]
fn the_same_rule_in_a_file_elsewhere_delivers_nothing_again() {
    let site = Site::empty();
    let rules = config("target = '../out/'", &[("r", "*")]).replace("in/", "../in/");
    for release in ["v1", "v2"] {
        site.write(format!("{release}/d.toml"), format!("state-dir = '../state'\n{rules}"));
    }
    with(site.write("in/a", "1"), "v1/d.toml", &["--once"]).succeeded();
    with(&site, "v2/d.toml", &["--once"]).did_nothing();
    with(&site, "v1/d.toml", &["--once"]).did_nothing();
}

#[test]
fn an_agent_leaves_an_input_to_one_with_another_journal_that_has_begun_it() {
    for keys in ["", "collect = '0s'"] {
        let keys = format!("{OUT}\non-success = 'delete'\n{keys}");
        let site = Site::new(&config(&format!("{keys}\npipeline = [{GATE}]"), &[("r", "a*")]));
        site.edit("output = 'stdout'", "output = 'stdout', name = 'a'");
        let other = |glob| format!("state-dir = 'other'\n{}", config(&keys, &[("r", glob)]));
        site.write("same.toml", other("a*")).write("apart.toml", other("b*"));
        let agent = site.write("in/a", "1").write("in/b", "2").watch();
        site.until_exists("reached");
        let process = format!("process {}", agent.0.id());
        with(&site, "same.toml", &["--once"]).exits(1).says(&[&process, "in/a", "same `journal`"]);
        with(&site, "apart.toml", &["--once"]).succeeded();
        site.write("go", "").until_gone("in/a");
        agent.stop();
        site.assert_files("out", &[("a", "1"), ("b", "2")]);
    }
}

#[test]
fn agents_with_journals_of_their_own_deliver_each_input_of_a_burst_once() {
    let rules = config("target = 'out/'\non-success = 'delete'", &[("r", "*")]);
    let site = Site::new(&rules);
    site.write("2.toml", format!("state-dir = 'other'\n{rules}"));
    let names: Vec<String> = (100..200).map(|number| number.to_string()).collect();
    let agents = [site.watch(), site.spawn(site.program(BINARY).args(["--config", "2.toml"]))];
    site.until("both watch", || site.times_logged(&["watching"]) == 2);
    names.iter().for_each(|name| _ = site.upload(&format!("in/{name}"), name));
    site.until("all have left", || site.names("in").is_empty() && site.leftovers().is_empty());
    agents.into_iter().for_each(|agent| agent.stop());
    assert_eq!(site.names("out"), names);
}
