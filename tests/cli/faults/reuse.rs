//! Runs that follow each other in one staging folder.

use std::fs;

use super::tap::{self, Call, Verdict};
use crate::support::{BINARY, Outcome, Site, zip};

/// Three inputs wait, and all hold the same names.
fn three_in_a_row(overwrite: &str) -> Site {
    let site = Site::rule(&format!(
        "pipeline = [{{ op = 'unpack' }}]\nparallel = false\non-success = 'delete'
        overwrite = '{overwrite}'"
    ));
    fs::create_dir(site.path("out")).unwrap();
    for number in 1..=3 {
        let (input, text) = (format!("in/{number}.zip"), number.to_string());
        site.write(&input, zip(&[("a", &text), ("b", &text)])).date(&input, number);
    }
    site
}

fn tapped(site: &Site, with_reads: bool, judge: impl FnMut(&Call) -> Verdict) -> Outcome {
    tap::run(site.program(BINARY).args(["--once", "--json"]), &site.path(""), with_reads, judge)
}

#[track_caller]
fn assert_all_arrived_once(site: &Site) {
    let first = [("a", "1"), ("a (1)", "2"), ("a (2)", "3")];
    site.assert_files("out", &[first, [("b", "1"), ("b (1)", "2"), ("b (2)", "3")]].concat());
    assert!(site.names("in").is_empty() && site.leftovers().is_empty());
}

#[test]
fn a_kill_or_an_error_at_any_step_loses_and_repeats_nothing() {
    let is_step = |call: &Call| call.paths[0].starts_with("in") || call.paths[0].starts_with("out");
    let (site, mut steps) = (three_in_a_row("rename"), Vec::new());
    let note = |call: &Call| {
        steps.extend(is_step(call).then_some(call.name));
        Verdict::Allow
    };
    tapped(&site, false, note).ok();
    assert_all_arrived_once(&site);
    assert_eq!(steps.iter().filter(|name| **name == "mkdir").count(), 1);

    for (at, is_kill) in (1..=steps.len()).flat_map(|at| [(at, true), (at, false)]) {
        eprintln!("step {at}, {}; a kill: {is_kill}", steps[at - 1]);
        let (site, mut seen) = (three_in_a_row("rename"), 0);
        tapped(&site, false, |call| {
            seen += usize::from(is_step(call));
            match is_step(call) && seen == at {
                true if is_kill => Verdict::Kill,
                true => Verdict::Fail(libc::EIO),
                false => Verdict::Allow,
            }
        });
        assert!(seen >= at);
        site.once().ok();
        assert_all_arrived_once(&site);
    }
}

#[test]
fn a_file_that_one_run_did_not_publish_is_not_in_the_way_of_the_next() {
    let site = three_in_a_row("never");
    assert_eq!(site.once().ok().ends(), ["1.zip succeeded", "2.zip succeeded", "3.zip succeeded"]);
    site.assert_files("out", &[("a", "1"), ("b", "1")]);
    assert!(site.leftovers().is_empty());
}

#[test]
fn a_folder_that_someone_removes_between_two_runs_is_made_again() {
    let (site, mut removed) = (three_in_a_row("rename"), 0);
    let outcome = tapped(&site, true, |call| {
        if call.name == "open" && call.paths[0] == *"in/2.zip" && !site.exists("in/1.zip") {
            let is_staging = |path: &&std::path::PathBuf| path.is_dir();
            for folder in site.leftovers().iter().filter(is_staging).take(1 - removed) {
                fs::remove_dir_all(folder).unwrap();
                removed += 1;
            }
        }
        Verdict::Allow
    });
    assert_eq!((outcome.ok().lines().len(), removed), (3, 1));
    assert_all_arrived_once(&site);
}

#[test]
fn no_folder_is_kept_in_a_target_that_a_consumer_may_take_away() {
    let site = Site::rule("target = 'out/${input_name}/x'\nparallel = false");
    for name in ["a", "b"] {
        site.write(format!("in/{name}"), name).write(format!("out/{name}/old"), "");
    }
    let mut most = 0;
    let count = |call: &Call| {
        if call.name == "rename" {
            most = most.max(site.leftovers().iter().filter(|path| path.is_dir()).count());
        }
        Verdict::Allow
    };
    tapped(&site, false, count).ok();
    assert_eq!(most, 1);
}
