//! `retry` of several runs, and `retry --as-new`.

use crate::support::Site;

/// Three inputs of one name have failed and were moved. The cause is mended since.
fn three_failures(on_success: &str) -> Site {
    let site = Site::rule(&format!(
        "pipeline = [{{ op = 'exec', command = ['test', '-e', 'mended'], output = 'input' }}]
        overwrite = 'rename'\non-failure.move = 'failed/'\non-success = {on_success}"
    ));
    for text in ["1", "2", "3"] {
        site.write("in/a", text).date("in/a", 1).once().failed(&[]);
    }
    site.write("mended", "");
    site
}

const IN_ORDER: [(&str, &str); 3] = [("a", "1"), ("a (1)", "2"), ("a (2)", "3")];

#[test]
fn inputs_that_had_one_name_all_run_in_their_order() {
    for runs in [&["3", "1", "2", "1"][..], &["--failed"]] {
        let site = three_failures("'delete'");
        let outcome = site.run(&[&["retry", "--json"], runs].concat()).ok();
        assert_eq!(outcome.ends(), ["a succeeded"; 3]);
        site.assert_files("out", &IN_ORDER);
        assert!(site.names("in").is_empty() && site.names("failed").is_empty());
    }
}

#[test]
fn a_kept_input_makes_way_for_the_next_of_its_name() {
    let site = three_failures("'keep'");
    site.run(&["retry", "1", "2", "3"]).ok();
    site.assert_files("out", &IN_ORDER);
    site.assert_files("in", &[("a", "3")]);
    site.assert_files("failed", &IN_ORDER[..2]);
    site.once().did_nothing();
}

#[test]
fn a_running_agent_gets_inputs_of_one_name_one_after_the_other() {
    let site = three_failures("{ move = 'done/' }");
    let agent = site.watch();
    site.upload("in/b", "4").until_gone("in/b");
    site.run(&["retry", "1", "2", "3"]).ok();
    site.until_exists("done/a (2)");
    agent.stop();
    site.assert_files("out", &[&IN_ORDER[..], &[("b", "4")]].concat());
}

#[test]
fn as_new_puts_an_earlier_input_back_in_place() {
    for overwrite in ["always", "replace-folder"] {
        let site = Site::rule(&format!(
            "target = 'out/live.txt'\noverwrite = '{overwrite}'\non-success.move = 'done/'"
        ));
        site.write("in/v1", "1").once().succeeded();
        site.write("in/v2", "2").once().succeeded();
        site.run(&["retry", "1"]).ok().says(&["superseded", "--as-new"]);
        site.assert_files("out", &[("live.txt", "2")]);
        let outcome = site.run(&["retry", "--as-new", "3"]).ok();
        assert!(!outcome.stderr.contains("superseded"), "{}", outcome.stderr);
        site.assert_files("out", &[("live.txt", "1")]);
    }
}

#[test]
fn another_input_of_the_same_name_is_not_taken_for_the_retry() {
    let site = Site::rule("overwrite = 'always'\non-success.move = 'done/'");
    site.write("in/build", "1").once().succeeded();
    // The retry is noted, and its input does not come back.
    let journal = rusqlite::Connection::open(site.path(".dropwright/journal.sqlite")).unwrap();
    journal.execute("UPDATE runs SET retried = 1", []).unwrap();
    drop(journal);
    site.write("in/build", "22").once().succeeded();
    site.run(&["retry", "--as-new", "1"]).ok();
    site.assert_files("out", &[("build", "1")]);
}

#[test]
fn as_new_follows_an_input_through_its_earlier_retries() {
    let site = Site::rule("overwrite = 'always'\non-success.move = 'done/'");
    for text in ["1", "2"] {
        site.write("in/build", text).once().succeeded();
    }
    site.run(&["retry", "1"]).ok().says(&["--as-new"]);
    site.run(&["retry", "1"]).exits(1).says(&["retried as run", "-3, which has its input"]);
    for text in ["1", "2", "1", "2"] {
        site.run(&["retry", "--as-new", text]).ok();
        site.assert_files("out", &[("build", text)]);
    }
}
