//! Targets that cannot or must not be written. The run fails, and nothing has changed.

use super::unpacking;
use crate::support::{Site, zip};

#[track_caller]
fn assert_refused(site: &Site, entries: &[&str], words: &[&str]) {
    let entries: Vec<_> = entries.iter().map(|name| (*name, "new")).collect();
    let tree = || {
        site.sh("find . -path ./.dropwright -prune -o -type d -print -o -printf '%p %s\\n' | sort")
    };
    site.write("in/a.zip", zip(&entries));
    let before = tree();
    site.once().failed(words);
    assert_eq!(tree(), before);
}

#[test]
fn two_entries_with_one_target() {
    assert_refused(&unpacking("target = 'out/all'"), &["a", "b"], &["same target", "in a `/`"]);
}

#[test]
fn a_file_where_a_folder_is_needed_and_the_reverse() {
    assert_refused(&unpacking(""), &["a", "a/b"], &["out/a is a file"]);
    assert_refused(&unpacking(""), &["a/b", "a"], &["out/a is a folder"]);
    assert_refused(unpacking("").write("out/a", ""), &["ok", "a/b"], &["out/a is a file"]);
    assert_refused(unpacking("").write("out/a/b", ""), &["ok", "a"], &["out/a is a folder"]);
    assert_refused(unpacking("target = 'out'").write("out/b", ""), &["a"], &["in a `/`"]);
}

#[test]
fn a_path_that_climbs_out() {
    assert_refused(&unpacking("target = 'out/deep/'"), &["ok", "../x"], &["climbs out"]);
}

#[test]
fn inputs_the_journal_and_the_configuration_are_safe() {
    for (entry, what) in [
        ("in/a.zip", "an input"),
        ("in/waiting.zip", "an input"),
        ("dropwright.toml", "a configuration file"),
        (".dropwright/journal.db", "the journal"),
        (".dropwright/journal.db-journal", "the journal"),
    ] {
        let site = unpacking("target = './'\nready-marker = '${input_name}.go'");
        site.write("in/a.zip.go", "").write("in/waiting.zip", "");
        assert_refused(&site, &[entry], &[what]);
    }
}

#[test]
fn an_entry_cannot_become_an_included_configuration_file() {
    let site = unpacking("target = './'");
    site.set_at_top("include = 'conf.d/*.toml'");
    assert_refused(&site, &["conf.d/new.toml"], &["a configuration file"]);
}

#[test]
fn an_entry_cannot_be_the_run_s_marker_or_result_table() {
    assert_refused(&unpacking("done-marker = 'DONE'"), &["a", "DONE"], &["`done-marker`"]);
    let site = unpacking("results = 'out/list.csv'\non-success = 'delete'");
    site.write("in/a.zip", zip(&[("list.csv", "mine")])).once().failed(&["`results`"]);
    assert!(site.exists("in/a.zip"));
}

#[test]
fn links_are_followed_down_to_the_root_and_not_below() {
    let site = unpacking("");
    site.write("elsewhere/f", "old")
        .sh("mkdir real; ln -s real out; ln -s ../elsewhere{,/f} real/");
    assert_refused(&site, &["elsewhere/f"], &["link"]);
    site.write("in/b.zip", zip(&[("f", "new")])).once().succeeded();
    assert_eq!((site.text("real/f"), site.text("elsewhere/f")), ("new".into(), "old".into()));
}
