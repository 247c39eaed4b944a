//! No link, in an archive or at the target, leads a write out of the target root.

use std::os::unix::fs::symlink;

use super::{
    make::{self, Files},
    with_action,
};
use crate::support::Site;

/// The target root is `out/`, and `beside/file` is what must not change.
fn site(overwrite: &str) -> Site {
    let site = Site::rule(&format!(
        "pipeline = [{{ op = 'unpack', links = 'keep', empty-folders = true }}]
         overwrite = '{overwrite}'"
    ));
    site.write("beside/file", "mine").write("out/old", "old");
    site
}

#[track_caller]
fn assert_contained(site: &Site) {
    site.assert_files("beside", &[("file", "mine")]);
    assert_eq!(site.path("beside").read_dir().unwrap().count(), 1);
    assert!(site.leftovers().is_empty());
}

fn both(files: Files<'_>) -> [Vec<u8>; 2] {
    [make::tar(files), make::zip(files)]
}

#[test]
fn a_link_that_may_lead_out_is_skipped() {
    for to in ["/etc", "..", "../beside", "d/../../beside", "d/up/..", "./../out/old"] {
        for archive in both(&[("d/up", "-> .."), ("link", &format!("-> {to}"))]) {
            let site = site("always");
            let run = site.write("in/a", archive).once().succeeded();
            assert_eq!(with_action(&site.rows(&run), "skipped"), ["link"], "{to}");
            site.assert_files("out", &[("d/up", "-> .."), ("old", "old")]);
        }
    }
}

#[test]
fn nothing_is_written_through_a_link_of_the_archive() {
    for (files, status) in [
        (&[("link", "-> ../beside"), ("link/file", "theirs")][..], "succeeded"),
        (&[("link", "-> ../beside/file"), ("link", "theirs")], "succeeded"),
        (&[("link", "-> old"), ("link", "theirs")], "succeeded"),
        (&[("d/up", "-> .."), ("d/up/out", "-> .."), ("d/up/out/beside/file", "theirs")], "failed"),
        (&[("a", "-> b"), ("b", "-> ."), ("a/c", "-> ../beside"), ("c/file", "theirs")], "failed"),
        (&[("link/file", "theirs"), ("link", "-> .")], "failed"),
        (&[("link", "-> ."), ("link/folder/", "")], "failed"),
    ] {
        for archive in both(files) {
            let site = site("always");
            site.write("in/a", archive).once().ended(status, &[]);
            assert_contained(&site);
            assert_eq!(site.text("out/old"), "old");
        }
    }
}

#[test]
fn a_hard_link_reaches_only_into_its_archive() {
    for to in ["../beside/file", "/etc/hostname", "old"] {
        let site = site("always");
        site.write("in/a", make::tar(&[("link", &format!("=> {to}"))])).once().failed(&[]);
        site.assert_files("out", &[("old", "old")]);
    }
}

#[test]
fn a_link_at_the_target_is_never_followed() {
    for overwrite in ["always", "never", "if-newer", "if-changed", "rename", "backup", "fail"] {
        for (to, entry) in [
            ("../beside", "link/file"),
            ("../beside", "link/new/file"),
            ("../beside", "link/folder/"),
            ("../beside/file", "link"),
            ("../beside/absent", "link"),
        ] {
            let site = site(overwrite);
            symlink(to, site.path("out/link")).unwrap();
            let outcome = site.write("in/a", make::tar(&[(entry, "theirs")])).once();
            if entry == "link" && overwrite != "fail" {
                outcome.ok();
            } else {
                outcome.failed(&["link"]);
            }
            assert_contained(&site);
        }
    }
}

#[test]
fn links_of_earlier_runs_do_not_add_up_to_a_way_out() {
    let site = site("always");
    site.write("in/1", make::tar(&[("d/up", "-> ..")])).once().succeeded();
    site.write("in/2", make::tar(&[("d/up/out", "-> ../beside")])).once().failed(&["link"]);
    site.write("in/3", make::tar(&[("d/up/out/file", "theirs")])).once().failed(&["link"]);
    assert_contained(&site);
}
