//! Temporary names, `settle`, open writers, and changes during the run.

use std::{
    fs::{self, File},
    io::Write,
    os::unix::fs::symlink,
    time::{Duration, Instant},
};

use super::{EVENTS_ONLY, GATE};
use crate::support::Site;

#[test]
fn only_regular_files_with_final_names_are_inputs() {
    let site = Site::rule("");
    let endings =
        ["part", "PARTIAL", "filepart", "tmp", "crdownload"].map(|e| format!("a.csv.{e}"));
    for name in [".a.csv", "~$a.xlsx", ".sync/a.csv", "sub/.sync/a.csv", "a.partner"] {
        site.write(format!("in/{name}"), "1");
    }
    endings.iter().for_each(|name| _ = site.write(format!("in/{name}"), "1"));
    site.write("elsewhere/b.csv", "1").sh("mkfifo in/pipe");
    symlink("../elsewhere/b.csv", site.path("in/link.csv")).unwrap();
    symlink("../elsewhere", site.path("in/folder")).unwrap();
    site.once().succeeded();
    assert_eq!(site.names("out"), ["a.partner"]);

    site.sh("mv in/a.csv.part in/a.csv");
    assert_eq!(site.once().ends(), ["a.csv succeeded"]);
}

#[test]
fn a_glob_that_spells_a_temporary_name_takes_it() {
    let site = Site::rule("input = ['in/*.tmp', 'in/.*.csv', 'in/.drop/*']");
    for name in ["a.tmp", ".b.csv", ".drop/c", ".d.tmp", ".drop/e.part"] {
        site.write(format!("in/{name}"), "1");
    }
    site.once().ok();
    assert_eq!(site.names("out"), [".b.csv", "a.tmp", "c"]);
}

#[test]
fn an_old_mtime_does_not_shorten_settle() {
    let site = Site::rule("settle = '1h'");
    site.write("in/a", "1").date("in/a", 1);
    site.once().did_nothing().says(&["left", "in/a", "to settle"]);
}

#[test]
fn a_change_that_only_ctime_shows_starts_settle_afresh() {
    let site = Site::rule(&format!("settle = '3s'\n{EVENTS_ONLY}"));
    site.write("in/a", "\0\0\0\0").date("in/a", 1);
    let agent = site.watch_closely();
    site.until_logged(&["to settle"]);
    // Stopped, it cannot see the mtime between the write and its reset.
    agent.signal(libc::SIGSTOP);
    let was_taken = site.exists("out/a");
    std::thread::sleep(Duration::from_secs(3));
    site.write("in/a", "full").date("in/a", 1);
    let changed = Instant::now();
    agent.signal(libc::SIGCONT);
    site.until("the last version", || fs::read(site.path("out/a")).is_ok_and(|a| a == b"full"));
    assert!(changed.elapsed() >= Duration::from_secs(3));
    agent.stop();
    assert_eq!(site.history().len(), 1 + usize::from(was_taken));
}

#[test]
fn once_remembers_how_long_a_file_has_been_unchanged() {
    let site = Site::rule("settle = '11s'");
    site.write("in/a", "1").write("in/b", "1").once().did_nothing();
    site.write("in/b", "2");
    site.until("a later call takes it", || site.once().ends().contains(&"a succeeded".into()));
    assert_eq!(site.text("out/a"), "1");
}

#[test]
fn files_that_settle_together_run_in_the_order_of_their_mtimes() {
    let site = Site::rule("settle = '300ms'\nparallel = false");
    for (name, time) in [("a", 3), ("b", 1), ("c", 4), ("d", 2)] {
        site.write(format!("in/{name}"), "1").date(&format!("in/{name}"), time);
    }
    assert_eq!(site.once().ends(), ["b", "d", "a", "c"].map(|name| format!("{name} succeeded")));
}

#[test]
fn a_file_waits_for_its_writer_however_long_that_pauses() {
    let site = Site::rule(&format!("on-success = 'delete'\n{EVENTS_ONLY}"));
    let mut writer = File::create(site.path("in/a")).unwrap();
    writer.write_all(b"first").unwrap();
    site.once().did_nothing().says(&["in/a", "open for writing"]);

    let agent = site.watch_closely();
    site.until_logged(&["open for writing"]);
    writer.write_all(b" and last").unwrap();
    let _reader = File::open(site.path("in/a")).unwrap();
    drop(writer);
    site.until_gone("in/a");
    agent.stop();
    site.assert_files("out", &[("a", "first and last")]);
    assert_eq!(site.history_of_statuses(), ["succeeded"]);
}

#[test]
fn an_input_that_changes_during_its_run_is_neither_published_nor_moved() {
    for change in [
        "printf new > in/a; touch -d @1 in/a",
        "printf new > b; touch -d @1 b; mv b in/a",
        "rm in/a; printf new > in/a",
    ] {
        let keys = format!("pipeline = [{GATE}]\noverwrite = 'rename'\non-success.move = 'done/'");
        let site = Site::rule(&keys);
        site.write("in/a", "old").date("in/a", 1);
        let agent = site.watch();
        site.until_exists("reached");
        site.sh(&format!("{change}; touch go"));
        site.until_exists("done/a");
        agent.stop();
        site.assert_files("out", &[("a", "new")]);
        site.assert_files("done", &[("a", "new")]);
        assert_eq!(site.history_of_statuses(), ["succeeded"]);
    }
}

#[test]
fn an_input_that_is_taken_away_or_reopened_during_its_run_is_not_published() {
    let site = Site::rule(&format!("pipeline = [{GATE}]\nparallel = false"));
    site.write("in/a", "old");
    let agent = site.watch_closely();
    site.until_exists("reached");
    let writer = File::options().append(true).open(site.path("in/a")).unwrap();
    site.write("go", "").until_logged(&["in/a", "open for writing"]);
    site.sh("rm go reached in/a");
    drop(writer);

    site.upload("in/b", "withdrawn").until_exists("reached");
    site.sh("rm in/b; touch go");
    site.upload("in/c", "last").until_exists("out/c");
    agent.stop();
    site.assert_files("out", &[("c", "last")]);
    assert_eq!(site.history_of_statuses(), ["succeeded"]);
}

#[test]
fn a_rule_waits_for_what_it_requires() {
    let site = Site::rule("require = 'share/mounted'\npoll-interval = '50ms'");
    site.write("in/a", "1");
    assert!(site.once().exits(1).says(&["requires", "share/mounted"]).stdout.is_empty());

    let agent = site.watch_closely();
    site.until_logged(&["waits", "requires"]);
    assert!(!site.exists("out"));
    site.write("share/mounted", "").until_exists("out/a");
    site.until_logged(&["available again"]);
    agent.stop();
}
