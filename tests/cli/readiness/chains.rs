//! Rules that feed each other, or could feed themselves.

use super::EVENTS_ONLY;
use crate::support::{Site, zip};

#[test]
fn what_a_rule_published_or_moved_is_never_its_own_input() {
    let site = Site::rule(
        "target = 'in/out/'\noverwrite = 'backup'\ndone-marker = 'DONE'
        results = 'in/results/${run_id}.csv'\non-success.move = 'in/done/'",
    );
    for text in ["first", "second"] {
        site.write("in/a", text).once().succeeded();
        site.once().did_nothing();
    }
    site.assert_files("in/out", &[("DONE", ""), ("a", "second"), ("a.~1~", "first")]);
    assert_eq!(site.names("in/done"), ["a", "a (1)"]);
}

#[test]
fn a_watching_rule_that_extracts_in_place_does_not_feed_itself() {
    let keys = "pipeline = [{ op = 'unpack' }]\ntarget = '${input_dir}/'\nparallel = false";
    let site = Site::rule(&format!("{keys}\non-failure.move = 'in/failed/'"));
    let agent = site.watch();
    site.upload("in/a.zip", zip(&[("sub/x", "1")])).until_exists("in/sub/x");
    site.upload("in/text", "no archive").until_exists("in/failed/text");
    site.upload("in/b.zip", zip(&[("y", "2")])).until_exists("in/y");
    agent.stop();
    assert_eq!(site.history_of_statuses(), ["succeeded", "failed", "succeeded"]);
}

/// Rule `n` moves files from `n/` to `n + 1/`. Only the first is fed by a sender, so only it need settle.
fn chain(length: usize) -> Site {
    let rule = |n: usize| {
        let settle = if n == 0 { "0s" } else { "1h" };
        format!(
            "[[rule]]\nname = 'r{n}'\ninput = '{n}/*'\ntarget = '{}/'\nsettle = '{settle}'
            on-success = 'delete'\n{EVENTS_ONLY}\n",
            n + 1
        )
    };
    let site = Site::new(&(0..length).map(rule).collect::<String>());
    site.sh(&format!("mkdir $(seq 0 {length})"));
    site
}

#[test]
fn a_chain_of_sixteen_runs_goes_through_and_a_longer_one_fails() {
    let site = chain(16);
    assert_eq!(site.write("0/a", "1").once().ok().lines().len(), 16);
    site.assert_files("16", &[("a", "1")]);

    let site = chain(17);
    let runs = site.write("0/a", "1").once().exits(1).says(&["looks like a loop"]).ends();
    assert_eq!((runs.len(), &*runs[16]), (17, "a failed"));
    site.assert_files("16", &[("a", "1")]);
}

#[test]
fn a_watching_agent_hands_files_along_a_chain() {
    let site = chain(3);
    let agent = site.watch();
    for name in ["a", "b"] {
        site.upload(&format!("0/{name}"), "1").until_exists(&format!("3/{name}"));
    }
    agent.stop();
}

#[test]
fn rules_that_feed_each_other_stop() {
    for keys in [
        "on-success = 'delete'",
        "overwrite = 'rename'",
        "on-success = 'delete'\non-failure.move = 'OTHER/'",
    ] {
        let rule = |from: &str, to: &str| {
            let keys = keys.replace("OTHER", to);
            format!("[[rule]]\nname = '{from}'\ninput = '{from}/*.x'\ntarget = '{to}/'\n{keys}\n")
        };
        let rules = rule("in", "other") + &rule("other", "in");
        let site = Site::new(&format!("[defaults]\nsettle = '0s'\n{rules}"));
        site.write("in/a.x", "1").sh("mkdir other");
        let runs = site.once().exits(1).says(&["looks like a loop"]).ends();
        assert_eq!(runs.iter().filter(|run| run.ends_with("succeeded")).count(), 16, "{runs:?}");
        site.once().did_nothing();
    }
}

#[test]
fn a_rule_knows_its_own_output_through_a_link() {
    for (input, target) in [("link", "in"), ("in", "link")] {
        let site =
            Site::rule(&format!("input = '{input}/*.csv'\ntarget = '{target}/${{uuid}}.csv'"));
        site.write("in/a.csv", "1").sh("ln -s in link");
        site.once().succeeded();
        site.once().did_nothing();
        assert_eq!(site.names("in").len(), 2);
    }
}

#[test]
fn an_old_output_is_remembered_for_as_long_as_it_lies_there() {
    let site = Site::new(
        "keep-history = '0s'\n[[rule]]\nname = 'r'\ninput = 'in/**'\nsettle = '0s'\ntarget = 'in/out/'",
    );
    site.write("in/a", "1").write("in/b", "2").once().ok();
    site.sh("mv in/out/b b");
    site.once().did_nothing();
    site.sh("mv b in/out/b");
    assert_eq!(site.once().ends(), ["b succeeded"]);
}
