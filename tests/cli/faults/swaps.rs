//! `replace-folder` erases no file of another rule, and its replay swaps exactly once.

use super::tap::{self, Verdict};
use crate::support::{BINARY, Site};

const SWAP: &str = "overwrite = 'replace-folder'\non-success = 'delete'";

fn with_other_rule(root: &str, keys: &str) -> Site {
    Site::rule(&format!("{SWAP}\ntarget = '{root}'\n[[rule]]\nname = 'other'\n{keys}"))
}

#[test]
fn a_rule_that_puts_files_inside_the_root_stops_the_start() {
    for (root, keys) in [
        ("www/", "target = 'www/'"),
        ("www/", "target = 'www/uploads/${input_name}/'"),
        ("www/", "target = 'out/'\nresults = 'www/report.csv'"),
        ("www/", "target = 'out/'\non-success.move = 'www/done/'"),
        ("www/", "target = 'out/'\non-failure.move = 'www/failed/'"),
        ("www/", "pipeline = [{ op = 'write', target = 'www/x/' }]"),
        ("www/${input_1}/", "target = 'www/${input_1}/uploads/'"),
    ] {
        let site = with_other_rule(root, &format!("input = 'drop/*'\n{keys}"));
        site.once().exits(2).says(&["replace-folder", "`other`", "`r`"]);
    }
    for (root, target) in [("www/", "www2/"), ("www/site/", "www/"), ("www/${input_1}/", "www/a/")]
    {
        let site = with_other_rule(root, &format!("input = 'drop/*'\ntarget = '{target}'"));
        site.write("drop/.keep", "").once().did_nothing();
    }
}

#[test]
fn the_swap_waits_while_a_file_that_another_rule_published_lies_in_the_root() {
    let site = with_other_rule("www/site/", "input = 'drop/**'\ntarget = 'www/'");
    site.write("in/1", "1").write("drop/.keep", "").once().succeeded();
    site.write("drop/site/upload", "theirs").once().succeeded();
    site.write("in/2", "2").once().ended("retrying", &["www/site/upload", "`other`"]);
    site.sh("mv www/site/upload www/");
    site.once().succeeded();
    site.assert_files("www", &[("site/2", "2"), ("upload", "theirs")]);
}

#[test]
fn the_swap_waits_for_the_inputs_of_another_rule() {
    for folder in ["www", "link"] {
        let site = with_other_rule("www/", &format!("input = '{folder}/**'\ntarget = 'out/'"));
        let only = |rule| site.run(&["--once", "--json", "--rule", rule]);
        site.write("in/sub/1", "1").sh("ln -s www link");
        only("r").succeeded();
        site.write("in/2", "2");
        only("r").ended("retrying", &["sub/1", "`other`"]);
        only("other").succeeded();
        only("r").succeeded();
        site.assert_files("www", &[("2", "2")]);
        site.assert_files("out", &[("sub/1", "1")]);
    }
}

/// A site whose second run was killed just before its swap, or just after it.
fn killed(is_swapped: bool) -> Site {
    let site = Site::rule(SWAP);
    site.write("in/old", "1").once().succeeded();
    site.write("in/new", "2");
    let outcome = tap::run(site.program(BINARY).arg("--once"), &site.path(""), false, |call| {
        match call.name == "rename" && site.exists("out/new") == is_swapped {
            true => Verdict::Kill,
            false => Verdict::Allow,
        }
    });
    assert_eq!(outcome.code, None);
    site
}

#[track_caller]
fn assert_finishes(site: &Site) {
    site.once().succeeded();
    site.assert_files("out", &[("new", "2")]);
    assert!(site.names("in").is_empty() && site.leftovers().is_empty());
}

#[test]
fn a_replay_swaps_once_whatever_the_times_of_the_folders_are() {
    for is_swapped in [false, true] {
        let site = killed(is_swapped);
        site.sh("find . -type d -exec touch -d 2001-01-01 {} +");
        assert_finishes(&site);
    }
}

#[test]
fn a_swap_of_journal_format_1_is_finished() {
    for (is_swapped, is_touched) in [(false, false), (false, true), (true, false), (true, true)] {
        let site = killed(is_swapped);
        // Format 1 knew the new folder by its mtime, and left nothing in the old one.
        let new = site.sh("dirname $(find . -name new -not -path './in/*')");
        site.sh(&format!("find . -name '*.replaced' -delete; touch -d @7 {new}"));
        let journal = rusqlite::Connection::open(site.path(".dropwright/journal.sqlite")).unwrap();
        let sql = r#"UPDATE plans SET plan = replace(plan, '"mtime":null', '"mtime":7000000000')
            WHERE plan LIKE '%"swap":{"mtime":null}%'"#;
        assert_eq!(journal.execute(sql, []).unwrap(), 1);
        drop(journal);
        if is_touched {
            site.sh(&format!("touch {new}"));
        }
        assert_finishes(&site);
    }
}
