//! Each `overwrite` policy.

use super::unpacking;
use crate::support::{Site, zip};

/// The target has a file that is older than its entry, one that is newer, an equal one, and a stranger.
fn occupied(keys: &str) -> Site {
    let site = unpacking(keys);
    site.write("out/older.csv", "old").write("out/newer.csv", "old").write("out/same", "new");
    site.write("out/other", "old")
        .sh("touch -d 2020-01-01 out/*; touch -d 2025-01-01 out/newer.csv");
    let files = ["older.csv", "newer.csv", "same", "fresh"].map(|name| (name, "new"));
    site.write("in/a.zip", zip(&files));
    site
}

#[test]
fn policies_that_replace_or_keep() {
    for (keys, actions, older, newer) in [
        ("", "replaced replaced replaced created", "new", "new"),
        ("overwrite = 'never'", "skipped skipped skipped created", "old", "old"),
        ("overwrite = 'if-newer'", "replaced skipped replaced created", "new", "old"),
        (
            "overwrite = 'if-newer'\nmtime = 'now'",
            "replaced skipped replaced created",
            "new",
            "old",
        ),
        ("overwrite = 'if-changed'", "replaced replaced unchanged created", "new", "new"),
    ] {
        let site = occupied(keys);
        let run = site.once().succeeded();
        assert_eq!(site.table(&run, "action").join(" "), actions, "{keys}");
        let rest = [("same", "new"), ("fresh", "new"), ("other", "old")];
        site.assert_files(
            "out",
            &[&[("older.csv", older), ("newer.csv", newer)], &rest[..]].concat(),
        );
        for row in site.rows(&run) {
            let was_written = row["action"] == "created" || row["action"] == "replaced";
            assert_eq!(row["target_data_uri"] != "", was_written, "{row}");
        }
    }
}

#[test]
fn rename_and_backup_count_up() {
    for (policy, files) in [
        ("rename", [("a.tar.gz", "1"), ("a (1).tar.gz", "22"), ("a (2).tar.gz", "333")]),
        ("backup", [("a.tar.gz.~1~", "1"), ("a.tar.gz.~2~", "22"), ("a.tar.gz", "333")]),
    ] {
        let site = Site::rule(&format!("overwrite = '{policy}'"));
        files.iter().for_each(|(_, text)| _ = site.write("in/a.tar.gz", text).once().succeeded());
        site.assert_files("out", &files);
    }
}

#[test]
fn rename_numbers_namesakes_in_the_archive_s_order() {
    let site = unpacking("overwrite = 'rename'\ntarget = 'out/${entry_name}'");
    site.write("out/x", "0").write("in/a.zip", zip(&[("c/x", "1"), ("b/x", "2"), ("a/x", "3")]));
    assert_eq!(site.table(&site.once().succeeded(), "action"), ["renamed"; 3]);
    site.assert_files("out", &[("x", "0"), ("x (1)", "1"), ("x (2)", "2"), ("x (3)", "3")]);
}

#[test]
fn fail_publishes_nothing() {
    let site = occupied("overwrite = 'fail'");
    let before = site.files("out");
    site.once().failed(&["older.csv exists already", "`overwrite`"]);
    assert_eq!(site.files("out"), before);
}

#[test]
fn replace_folder_swaps_only_its_own_root_and_never_for_nothing() {
    let site = occupied("overwrite = 'replace-folder'");
    site.once().failed(&["this rule did not make it"]);
    site.sh("rm out/*");
    site.write("in/b.zip", zip(&[("old/x", "1"), ("both", "1")])).once().succeeded();
    site.write("in/c.zip", zip(&[("both", "2")])).once().succeeded();
    site.write("in/d.zip", zip(&[])).once().ended("empty", &[]);
    site.assert_files("out", &[("both", "2")]);
    assert!(!site.exists("out/old") && site.leftovers().is_empty());
}

#[test]
fn a_run_never_replaces_what_a_later_input_published() {
    let site = Site::rule(
        "target = 'out/latest'\npipeline = [{ op = 'exec', when = 'first', command = './gate' }]",
    );
    site.write("in/first", "1").once().ended("retrying", &[]);
    site.write("in/second", "2").once().exits(1);
    site.write("gate", "#!/bin/sh\ncat").sh("chmod +x gate");
    let run = site.once().succeeded();
    assert!(site.table(&run, "action detail")[0].starts_with("skipped, superseded"));
    site.assert_files("out", &[("latest", "2")]);
}
