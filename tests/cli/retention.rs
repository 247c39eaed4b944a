//! `delete-outputs-after` and `delete-moved-after`.

use crate::support::{Site, zip};

const UNPACK: &str = "pipeline = [{ op = 'unpack' }]";

/// Everything that was kept for an hour is due now.
fn age(site: &Site) -> &Site {
    site.write("dropwright.toml", site.text("dropwright.toml").replace("'1h'", "'0s'"))
}

#[test]
fn old_outputs_go_and_changed_or_foreign_files_stay() {
    let site = Site::rule(&format!("{UNPACK}\ndelete-outputs-after = '1h'"));
    let names = ["sub/old", "edited", "grown", "taken", "linked"];
    site.write("in/a.zip", zip(&names.map(|name| (name, "1")))).once().succeeded();
    site.once().ok();
    assert_eq!(site.names("out").len(), 5);

    site.write("out/edited", "2").write("out/foreign", "1");
    site.sh("cd out; cp -p grown ../was; echo -n 2 >> grown; touch -r ../was grown; rm taken");
    site.sh("ln -sf ../was out/linked");
    age(&site).run(&["--once", "--dry-run"]).ok();
    assert!(site.exists("out/sub/old"));
    assert!(site.once().ok().lines().is_empty());
    let left = [("edited", "2"), ("foreign", "1"), ("grown", "12"), ("linked", "-> ../was")];
    site.assert_files("out", &left);
    assert!(site.exists("out/sub") && site.exists("in/a.zip") && site.exists("was"));
}

#[test]
fn a_watching_agent_deletes_in_time_even_after_the_history_is_gone() {
    let site = Site::rule(
        "on-success = { move = 'done/' }\ndelete-outputs-after = '1h'\ndelete-moved-after = '1h'",
    );
    site.set_at_top("keep-history = '0s'");
    site.write("in/a", "a").once().succeeded();
    site.until("the run is forgotten", || {
        site.once().ok().code == Some(0) && site.run(&["runs", "--json"]).lines().is_empty()
    });
    assert!(site.exists("out/a") && site.exists("done/a"));
    site.write("dropwright.toml", site.text("dropwright.toml").replace("'1h'", "'1s'"));
    let _agent = site.write("in/b", "b").watch();
    site.until("all are deleted", || {
        ["in", "out", "done"].iter().all(|folder| site.names(folder).is_empty())
    });
}

#[test]
fn the_age_counts_from_the_latest_run_that_wrote_it() {
    for overwrite in ["always", "if-changed"] {
        let site = Site::rule(&format!(
            "{UNPACK}\noverwrite = '{overwrite}'\ndelete-outputs-after = '1h'"
        ));
        site.write("in/a.zip", zip(&[("once", "1"), ("twice", "2")])).once().succeeded();
        let journal = rusqlite::Connection::open(site.path(".dropwright/journal.sqlite")).unwrap();
        let backdate = |minutes: i64| {
            let sql = format!("UPDATE expiries SET written = written - {minutes} * 60000");
            journal.execute_batch(&sql).unwrap();
        };
        backdate(40);
        site.write("in/b.zip", zip(&[("twice", "2")])).once().succeeded();
        backdate(40);
        site.once().ok();
        assert_eq!(site.names("out"), ["twice"], "{overwrite}");
        backdate(40);
        site.once().ok();
        site.assert_files("out", &[]);
    }
}

#[test]
fn what_the_rule_did_not_write_is_not_its_to_delete() {
    let site = Site::rule(&format!(
        "input = 'in/*.zip'\n{UNPACK}\noverwrite = 'if-changed'\ndelete-outputs-after = '1h'
        [[rule]]\nname = 'keeps'\ninput = 'in/*.jar'\n{UNPACK}\ntarget = 'out/'"
    ));
    site.write("out/foreign", "1");
    site.write("in/a.zip", zip(&[("foreign", "1"), ("shared", "2"), ("own", "3")]))
        .once()
        .succeeded();
    // The same size and mtime.
    site.write("in/b.jar", zip(&[("shared", "4")])).once().succeeded();
    age(&site).once().ok();
    site.assert_files("out", &[("foreign", "1"), ("shared", "4")]);
}

#[test]
fn a_file_that_is_open_for_writing_waits() {
    let site = Site::rule("delete-outputs-after = '1h'");
    site.write("in/a", "a").once().succeeded();
    let writer = std::fs::File::options().append(true).open(site.path("out/a")).unwrap();
    age(&site).once().ok();
    assert!(site.exists("out/a"));
    drop(writer);
    site.until("it is deleted", || site.once().code == Some(0) && !site.exists("out/a"));
}

#[test]
fn only_inputs_that_were_delivered_whole_are_deleted() {
    let site = Site::rule(
        "pipeline = [{ op = 'unpack', entry-selector = '*.txt', max-entry-size = 3 }]
        on-success = { move = 'done/' }\non-failure = { move = 'done/' }
        ready-marker = '${input_name}.ok'\ndelete-moved-after = '1h'",
    );
    let inputs = [
        ("good", zip(&[("a.txt", "a")])),
        ("edited", zip(&[("b.txt", "b")])),
        ("empty", zip(&[("c.csv", "c")])),
        ("skipped", zip(&[("d.txt", "d"), ("e.txt", "too long")])),
        ("failed", b"this is no archive".to_vec()),
    ];
    for (name, bytes) in inputs {
        site.write(format!("in/{name}"), bytes).write(format!("in/{name}.ok"), "");
    }
    site.once().exits(1);
    site.write("done/edited", "now something else");
    age(&site).once().ok();
    let left = [
        "edited",
        "empty",
        "empty.ok",
        "failed",
        "failed.error.txt",
        "failed.ok",
        "skipped",
        "skipped.ok",
    ];
    assert_eq!(site.names("done"), left);
    assert_eq!(site.names("out"), ["a.txt", "b.txt", "d.txt"]);
}

#[test]
fn an_input_that_was_retried_and_failed_stays() {
    let site = Site::rule(
        "pipeline = [{ op = 'exec', command = ['test', '!', '-e', 'broken'], output = 'input' }]
        on-success = { move = 'done/' }\non-failure = { move = 'done/' }\ndelete-moved-after = '1h'",
    );
    site.write("in/a", "a").once().succeeded();
    site.write("broken", "").run(&["retry", "1", "--json"]).failed(&[]);
    age(&site).once().ok();
    assert_eq!(site.names("done"), ["a", "a.error.txt"]);
}

#[test]
fn a_file_that_another_rule_has_yet_to_take_waits_for_it() {
    for folder in ["out", "link"] {
        let site = Site::rule(&format!(
            "delete-outputs-after = '1h'\n[[rule]]\nname = 'next'\ninput = '{folder}/*.csv'
            target = 'final/'\nready-marker = '${{input_name}}.ok'"
        ));
        let only = |rule| site.run(&["--once", "--json", "--rule", rule]).ok();
        site.write("in/a.csv", "1").write("in/a.csv.ok", "").write("in/b.txt", "2");
        site.sh("ln -s out link");
        only("r");
        age(&site);
        only("r").says(&["INFO", "deleted", "b.txt"]);
        assert_eq!(site.names("out"), ["a.csv", "a.csv.ok"]);
        only("next").succeeded();
        only("r");
        site.assert_files("out", &[]);
        site.assert_files("final", &[("a.csv", "1")]);
    }
}

#[test]
fn a_file_on_which_the_next_rule_has_failed_waits_for_its_retry() {
    let site = Site::rule(
        "delete-outputs-after = '1h'\n[[rule]]\nname = 'next'\ninput = 'out/*'\ntarget = 'final/'
        pipeline = [{ op = 'exec', command = ['test', '-e', 'mended'], output = 'input' }]",
    );
    site.write("in/a", "1").sh("mkdir out");
    site.once().exits(1);
    age(&site).once();
    site.write("mended", "").run(&["retry", "--failed"]).ok();
    site.once().ok();
    site.assert_files("final", &[("a", "1")]);
    site.assert_files("out", &[]);
}

#[test]
fn a_file_that_another_rule_delivered_or_found_unchanged_stays_when_the_history_is_gone() {
    for (overwrite, target) in [("always", "out"), ("if-changed", "out"), ("if-changed", "link")] {
        let site = Site::rule(&format!(
            "input = 'in/*.zip'\n{UNPACK}\ndelete-outputs-after = '1h'
            [[rule]]\nname = 'keeps'\ninput = 'in/*.jar'\n{UNPACK}\ntarget = '{target}/'
            overwrite = '{overwrite}'"
        ));
        site.set_at_top("keep-history = '0s'").sh("ln -s out link");
        site.write("in/a.zip", zip(&[("shared", "1"), ("own", "2")])).once().succeeded();
        site.write("in/b.jar", zip(&[("shared", "1")])).once().succeeded();
        site.until("the runs are forgotten", || {
            site.once().code == Some(0) && site.history().is_empty()
        });
        age(&site).once().ok();
        site.assert_files("out", &[("shared", "1")]);
    }
}

#[test]
fn keys_for_moved_inputs_need_a_move() {
    for key in ["delete-moved-after = '1d'", "keep-moved = 3"] {
        let name = key.split(' ').next().unwrap();
        let site = Site::rule(&format!("{key}\non-failure.move = 'failed/'"));
        site.once().exits(2).says(&[name, "on-success"]);
    }
}

#[test]
fn keep_moved_keeps_the_newest_inputs_with_their_markers() {
    let site = Site::rule(
        "pipeline = [{ op = 'unpack', max-entry-size = 3 }]\non-success.move = 'done/'
        ready-marker = '${input_name}.ok'\nkeep-moved = 2",
    );
    for (name, text) in [("skipped", "too long"), ("c", "1"), ("b", "2"), ("a", "3")] {
        site.write(format!("in/{name}"), zip(&[(name, text), ("x", "0")]));
        site.write(format!("in/{name}.ok"), "").once().succeeded();
    }
    assert_eq!(site.names("done"), ["a", "a.ok", "b", "b.ok", "skipped", "skipped.ok"]);
}

#[test]
fn remove_empty_folders_removes_only_those_that_were_emptied() {
    let site = Site::rule(
        "on-success.move = 'done/'\nremove-empty-folders = true\nexclude = '*.keep'
        delete-outputs-after = '1h'\ndelete-moved-after = '1h'",
    );
    let folders = |top: &str| site.sh(&format!("find {top} -type d | sort | xargs"));
    site.write("in/a/b/1", "1").write("in/c/2", "2").write("in/c/x.keep", "").write("in/d/3", "3");
    site.sh("mkdir -p in/d/empty in/empty out/empty");
    site.once().ok();
    assert_eq!(folders("in"), "in in/c in/d in/d/empty in/empty\n");
    age(&site).once().ok();
    assert_eq!(folders("done out"), "done out out/empty\n");
}
