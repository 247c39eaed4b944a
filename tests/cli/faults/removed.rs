//! Another program removes a staged file, as a virus scanner would.

use std::fs;

use super::tap::{self, Verdict};
use crate::{
    readiness::GATE,
    support::{BINARY, Site, zip},
};

#[test]
fn a_run_that_has_lost_a_staged_file_is_no_success() {
    // Few files are flushed one by one, and many with their whole file system.
    for count in [2, 30] {
        let gate = GATE.replace("{ op", "{ when = 'last', name = 'last', op");
        let site =
            Site::rule(&format!("pipeline = [{{ op = 'unpack' }}, {gate}]\non-success = 'delete'"));
        fs::create_dir(site.path("out")).unwrap();
        let names: Vec<_> = (0..count).map(|number| format!("file{number}")).collect();
        let files: Vec<_> =
            names.iter().map(|name| (&**name, "1")).chain([("last", "2")]).collect();
        site.write("in/a.zip", zip(&files));
        let mut agent = site.spawn(site.program(BINARY).arg("--once"));
        site.until_exists("reached");
        let staged = || site.names("out").into_iter().find(|name| name.ends_with("/file0"));
        site.until("the first file is staged", || staged().is_some());
        fs::remove_file(site.path("out").join(staged().unwrap())).unwrap();
        site.write("go", "");

        assert_eq!(agent.0.wait().unwrap().code(), Some(1));
        assert_eq!(site.history_of_statuses(), ["retrying"]);
        site.until_logged(&["removed the staged file", "file0"]);
        assert!(site.exists("in/a.zip") && site.names("out").is_empty());
        site.once().succeeded();
        assert_eq!(site.names("out").len(), count + 1);
    }
}

#[test]
fn a_file_that_is_removed_while_its_run_is_postponed_is_made_again() {
    // The files are staged one by one for a folder that exists, and as a tree for one that does not.
    for target in ["out/", "out/new/"] {
        let site = Site::rule(&format!(
            "pipeline = [{{ op = 'unpack' }}]\non-success = 'delete'\ntarget = '{target}'"
        ));
        fs::create_dir(site.path("out")).unwrap();
        site.write("in/a.zip", zip(&[("a", "1"), ("b", "2")]));
        let mut once = site.program(BINARY);
        let outcome = tap::run(once.args(["--once", "--json"]), &site.path(""), false, |call| {
            let is_publishing = call.name == "rename" && call.paths[0].starts_with("out");
            if is_publishing { Verdict::Fail(libc::EIO) } else { Verdict::Allow }
        });
        outcome.ended("retrying", &[]);
        let staged = site.names("out").into_iter().find(|name| name.ends_with("/b")).unwrap();
        fs::remove_file(site.path("out").join(staged)).unwrap();
        site.once();
        site.once().ok();
        site.assert_files(target, &[("a", "1"), ("b", "2")]);
        assert!(site.names("in").is_empty() && site.leftovers().is_empty());
    }
}
