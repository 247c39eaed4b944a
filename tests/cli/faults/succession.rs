//! Runs that follow each other and want the same names.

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

/// A large run has a queue of its own, so it commits while small ones do.
#[test]
fn a_kill_loses_and_repeats_nothing_of_a_large_run_beside_small_ones() {
    const LARGE: usize = 300;
    let names: Vec<String> = (0..LARGE).map(|number| format!("large{number}")).collect();
    let large =
        zip(&names.iter().map(|name| (&**name, "large")).chain([("a", "0")]).collect::<Vec<_>>());
    let is_step = |call: &Call| {
        let is_one_of_many = call.paths[0].to_string_lossy().contains("large");
        let is_sample = call.paths[0].ends_with("large150");
        call.name != "write"
            && !call.paths[0].starts_with(".dropwright")
            && (is_sample || !is_one_of_many)
    };
    for at in 1.. {
        let site = three_in_a_row("rename");
        site.write("dropwright.toml", site.text("dropwright.toml").replace("parallel = false", ""));
        site.write("in/0.zip", &large);
        let mut seen = 0;
        let outcome = tapped(&site, false, |call| {
            seen += usize::from(is_step(call));
            // A step of two is enough, since the runs interleave differently each time.
            if is_step(call) && seen == 2 * at { Verdict::Kill } else { Verdict::Allow }
        });
        site.once().ok();
        let mut contents: Vec<Vec<u8>> = site.files("out").into_values().collect();
        contents.sort();
        let small = ["0", "1", "1", "2", "2", "3", "3"];
        let expected: Vec<&[u8]> =
            small.iter().chain(&["large"; LARGE]).map(|text| text.as_bytes()).collect();
        assert_eq!(contents, expected, "killed at step {}", 2 * at);
        assert!(site.names("in").is_empty() && site.leftovers().is_empty());
        if outcome.code.is_some() {
            return assert!(at > 15, "only {at} kills");
        }
    }
}
