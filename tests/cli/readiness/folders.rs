//! A folder as one input.

use std::fs::File;

use super::{EVENTS_ONLY, GATE};
use crate::{
    pack::members,
    support::{Site, zip},
};

fn site(keys: &str) -> Site {
    let site = Site::rule(&format!("input = 'in/*/'\n{keys}"));
    site.write("in/run1/raw/a.dat", "1").write("in/run1/.hidden", "2").sh("mkdir in/run1/empty");
    site
}

#[test]
fn all_that_is_in_it_enters_the_pipeline_and_it_is_deleted_as_a_whole() {
    let site = site(
        "pipeline = [{ op = 'pack', manifest = 'SUMS', verify = true }]\non-success = 'delete'",
    );
    site.write("in/loose", "no input").sh("mkdir in/nothing-yet");
    let outcome = site.once();
    assert!(!outcome.stderr.contains("nothing-yet"), "{}", outcome.stderr);
    outcome.succeeded();
    assert!(site.run(&["why", "out/run1.zip"]).ok().stdout.contains("it came from the input "));
    let mut found = members(&site, "out/run1.zip");
    assert!(found.pop().unwrap().contains("  run1/raw/a.dat\n"));
    assert_eq!(found, ["run1/.hidden=2", "run1/empty/=", "run1/raw/a.dat=1"]);
    assert_eq!(site.sh("ls in"), "loose\nnothing-yet\n");
}

#[test]
fn a_kept_folder_runs_again_only_when_something_in_it_changes() {
    let site = site("");
    site.once().succeeded();
    site.sh("chmod 600 in/run1/.hidden");
    site.once().did_nothing();
    site.sh("mv in/run1/raw/a.dat in/run1/raw/b.dat");
    site.once().succeeded();
    assert_eq!(site.names("out"), ["run1/.hidden", "run1/raw/a.dat", "run1/raw/b.dat"]);
}

#[test]
fn it_is_moved_as_a_whole_and_retry_brings_it_back() {
    let site = site(
        "pipeline = [{ op = 'unpack', when = '*.zip' }]\non-success.move = 'done/'\non-failure.move = 'failed/'",
    );
    let run = site
        .write("in/run1/b.zip", "no archive")
        .write("done/run1/older", "")
        .once()
        .failed(&["b.zip"]);
    assert_eq!(
        site.names("failed"),
        ["run1.error.txt", "run1/.hidden", "run1/b.zip", "run1/raw/a.dat"]
    );
    site.write("failed/run1/b.zip", zip(&[("b", "3")]));
    site.run(&["retry", "--json", run["run_id"].as_str().unwrap()]).succeeded();
    assert!(
        site.exists("done/run1 (1)/empty")
            && !site.exists("in/run1")
            && site.names("failed").is_empty()
    );
    assert!(site.run(&["why", "done/run1 (1)"]).ok().stdout.contains("that run moved"));
}

#[test]
fn it_waits_for_writers_unfinished_names_its_marker_and_its_checksums() {
    let site = site("ready-marker = 'DONE'\nchecksum-file = '*.sfv'");
    let waits = |words: &str| {
        site.once().did_nothing().says(&[words]);
        assert!(site.run(&["why", "in/run1/raw/a.dat"]).stdout.contains(words));
    };
    let writer = File::create(site.path("in/run1/raw/b.dat.part")).unwrap();
    waits("b.dat.part open for writing");
    drop(writer);
    waits("unfinished upload");
    site.sh("mv in/run1/raw/{b.dat.part,.b.dat.ZaSDWA}; touch in/run1/.env.{sample,Test01,202401,3f9a2b}");
    waits(".b.dat.ZaSDWA is an unfinished upload");
    site.sh("mv in/run1/raw/{.b.dat.ZaSDWA,b.dat}");
    waits("ready-marker");
    site.write("in/run1/done", "");
    waits("checksum-file");
    site.write("in/run1/all.sfv", "; a comment\nraw\\a.dat 83DCEFB7\nraw/c.dat 1AD5BE0D\n");
    site.once().ended("incomplete", &["c.dat", "missing"]);
    site.write("in/run1/raw/c.dat", "2").once().succeeded();
}

#[test]
fn a_watching_rule_sees_changes_deep_inside_it() {
    let site = Site::rule(&format!(
        "input = 'in/*/'\nready-marker = 'a/b/DONE'\non-success = 'delete'\n{EVENTS_ONLY}"
    ));
    let agent = site.watch_closely();
    site.until_logged(&["watching"]);
    site.write("in/run1/a/b/data", "1").until_logged(&["run1", "ready-marker"]);
    site.write("in/run1/a/b/DONE", "").until("it leaves", || !site.exists("in/run1"));
    agent.stop();
    site.assert_files("out", &[("run1/a/b/DONE", ""), ("run1/a/b/data", "1")]);
}

#[test]
fn a_file_that_arrives_during_the_run_makes_it_start_again() {
    let site = site(&format!("pipeline = [{GATE}, {{ op = 'pack' }}]\non-success = 'delete'"));
    let agent = site.watch();
    site.until_exists("reached");
    site.upload("in/run1/raw/late", "3")
        .write("go", "")
        .until("it leaves", || !site.exists("in/run1"));
    agent.stop();
    assert_eq!(site.names("out"), ["run1.zip"]);
    assert!(members(&site, "out/run1.zip").contains(&"run1/raw/late=3".to_owned()));
}

#[test]
fn any_change_after_its_files_were_read_makes_the_run_start_again() {
    for (change, expected) in [
        ("mv raw/a.dat raw/b.dat", &["run1/.hidden=2", "run1/empty/=", "run1/raw/b.dat=1"][..]),
        ("echo -n 3 > raw/a.dat", &["run1/.hidden=2", "run1/empty/=", "run1/raw/a.dat=3"]),
        ("rmdir empty", &["run1/.hidden=2", "run1/raw/a.dat=1"]),
        ("mv empty other", &["run1/.hidden=2", "run1/other/=", "run1/raw/a.dat=1"]),
        ("rmdir empty; touch empty", &["run1/.hidden=2", "run1/empty=", "run1/raw/a.dat=1"]),
    ] {
        let site = site(&format!("pipeline = [{{ op = 'pack' }}, {GATE}]\non-success = 'delete'"));
        let agent = site.watch();
        site.until_exists("reached");
        site.sh(&format!("(cd in/run1; {change}); touch go"));
        site.until("it leaves", || !site.exists("in/run1"));
        agent.stop();
        assert_eq!(members(&site, "out/run1.zip"), expected, "{change}");
        assert_eq!(site.history_of_statuses(), ["succeeded"], "{change}");
    }
}

#[test]
fn the_mode_of_the_input_is_that_of_each_file_in_it() {
    for (steps, expected) in [
        ("", "600 run1/.hidden\n700 run1/closed/a\n755 run1/raw/a.dat\n"),
        ("{ op = 'pack' }", "600 run1.zip\n"),
    ] {
        let site = site(&format!("file-mode = 'input'\npipeline = [{steps}]"));
        site.write("in/run1/closed/a", "3")
            .sh("cd in/run1; chmod 755 . */*; chmod 600 .hidden; chmod 700 closed");
        site.once().succeeded();
        assert_eq!(site.sh("find out -type f -printf '%m %P\n' | sort"), expected);
    }
}

#[test]
fn when_takes_numbered_parts_by_the_name_of_their_set() {
    for input in ["in/*/", "in/*/*.zip"] {
        let site = Site::rule(&format!(
            "input = '{input}'\npipeline = [{{ op = 'unpack', when = '*.zip' }}]\ntarget = 'out/${{entry_name}}'"
        ));
        let archive = zip(&[("a", "1")]);
        site.write("in/d/f.zip.001", &archive[..50])
            .write("in/d/f.zip.002", &archive[50..])
            .once()
            .succeeded();
        site.assert_files("out", &[("a", "1")]);
    }
    let site = site("pipeline = [{ op = 'discard', when = '*.gz' }]");
    site.write("in/run1/b.gz.123", "3").once().succeeded();
    assert!(site.exists("out/run1/b.gz.123"));
}

#[test]
fn a_name_like_those_of_rsync_holds_it_back_only_until_the_incomplete_timeout() {
    let site = site("incomplete-timeout = '1s'");
    site.write("in/run1/.env.prodEU", "3");
    site.until("it is taken", || {
        site.once().code == Some(0) && site.exists("out/run1/.env.prodEU")
    });
}

#[test]
fn retention_deletes_a_moved_folder_whole() {
    let site = site("on-success.move = 'done/'\nkeep-moved = 1");
    site.once().succeeded();
    site.write("in/run2/a", "1").once().succeeded();
    assert_eq!(site.sh("ls done"), "run2\n");
}

#[test]
fn it_is_not_published_while_one_of_its_files_has_been_opened_again() {
    let site = site(&format!("pipeline = [{GATE}]"));
    let agent = site.watch_closely();
    site.until_exists("reached");
    let writer = File::options().append(true).open(site.path("in/run1/raw/a.dat")).unwrap();
    site.write("go", "").until_logged(&["in/run1", "open for writing"]);
    assert!(!site.exists("out"));
    drop(writer);
    site.until_exists("out/run1/raw/a.dat");
    agent.stop();
    assert_eq!(site.history_of_statuses(), ["succeeded"]);
}
