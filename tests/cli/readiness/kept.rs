//! Inputs that stay in their folder: kept ones, and those that lay there first.

use crate::support::Site;

#[test]
fn a_kept_input_runs_again_only_when_its_content_or_mtime_changes() {
    let site = Site::rule("");
    site.write("in/a", "one").date("in/a", 1).once().succeeded();
    for harmless in ["true", "chmod 600 in/a", "ln in/a link", "cp -p in/a b; mv b in/a"] {
        site.sh(harmless);
        site.once().did_nothing();
    }
    site.write("in/a", "two").date("in/a", 1).once().succeeded();
    site.assert_files("out", &[("a", "two")]);
    site.date("in/a", 2).once().succeeded();
    site.once().did_nothing();
}

#[test]
fn a_watching_agent_tells_a_chmod_from_a_rewrite() {
    let site = Site::rule("overwrite = 'rename'\nparallel = false");
    site.write("in/a", "one").date("in/a", 1);
    let agent = site.watch();
    site.until_exists("out/a");
    site.sh("chmod 600 in/a");
    site.upload("in/b", "between").until_exists("out/b");
    site.sh("printf two > c; touch -d @1 c; mv c in/a");
    site.until_exists("out/a (1)");
    agent.stop();
    site.assert_files("out", &[("a", "one"), ("a (1)", "two"), ("b", "between")]);
}

#[test]
fn absence_alone_forgets_nothing() {
    let site = Site::rule("");
    site.write("in/a", "1").once().succeeded();
    site.sh("mv in away");
    site.once().exits(1).says(&["cannot list"]);
    site.sh("mkdir in");
    site.once().did_nothing();
    site.sh("cp -p away/a in/");
    site.once().did_nothing();
}

#[test]
fn the_same_file_dropped_again_after_it_left_is_a_new_input() {
    for disposal in ["'delete'", "{ move = 'done/' }"] {
        let site = Site::rule(&format!("overwrite = 'rename'\non-success = {disposal}"));
        site.write("a", "1");
        for _ in 0..2 {
            site.sh("ln a in/a");
            site.once().succeeded();
        }
        assert_eq!(site.names("out"), ["a", "a (1)"]);
    }
}

#[test]
fn a_renamed_rule_keeps_its_history() {
    let site = Site::rule("");
    site.write("in/a", "1").once().succeeded();
    site.write("dropwright.toml", site.text("dropwright.toml").replace("'r'", "'new'"));
    site.once().did_nothing();
}

#[test]
fn existing_ignore_leaves_alone_only_what_lay_there_first() {
    let site = Site::rule("existing = 'ignore'\non-success = 'delete'");
    site.write("in/old", "1").write("in/sub/old", "1").once().did_nothing();
    site.sh("chmod 600 in/old");
    assert_eq!(site.write("in/new", "2").once().ends(), ["new succeeded"]);
    assert_eq!(site.write("in/sub/old", "changed").once().ends(), ["old succeeded"]);
    assert_eq!(site.names("in"), ["old"]);
}

#[test]
fn an_empty_mount_point_is_not_the_first_sight_of_a_required_share() {
    let site = Site::rule("existing = 'ignore'\nrequire = 'in/.mounted'");
    site.once().exits(1);
    site.write("in/old", "1").write("in/.mounted", "").once().did_nothing();
    assert_eq!(site.write("in/new", "2").once().ends(), ["new succeeded"]);
}

#[test]
fn old_runs_leave_the_journal_and_what_promises_need_stays() {
    let site = Site::new(
        "keep-history = '1s'\n[[rule]]\nname = 'r'\ninput = 'in/**'\nsettle = '0s'
        target = 'in/out/'\nduplicates = 'skip'",
    );
    site.write("in/a", "same").once().succeeded();
    let agent = site.watch();
    site.until("the run leaves the journal", || site.history().is_empty());
    agent.stop();
    site.once().did_nothing();
    site.write("in/b", "same").once().ended("duplicate", &[]);
}

#[test]
fn young_runs_stay_in_the_journal() {
    let site = Site::rule("");
    site.write("in/a", "1").once().succeeded();
    site.once().did_nothing();
    assert_eq!(site.history_of_statuses(), ["succeeded"]);
}
