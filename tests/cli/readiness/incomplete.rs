//! Closed is not complete.

use super::EVENTS_ONLY;
use crate::{
    support::{Site, zip},
    unpack::make::{compressed, containers, tar},
};

const FILES: &[(&str, &str)] = &[("a", "first"), ("b", "second")];
const UNPACK: &str = "pipeline = [{ op = 'unpack' }]\non-failure.move = 'failed/'";

#[test]
fn an_archive_that_ends_early_stays_until_it_has_grown() {
    let streams = ["gz", "zst"].map(|format| compressed(format, &tar(FILES)));
    let streams = ["a.tar.gz", "a.tar.zst"].into_iter().zip(streams);
    for (name, archive) in containers(FILES).into_iter().chain(streams) {
        let (site, path) = (Site::rule(UNPACK), format!("in/{name}"));
        for length in [0, 3, archive.len() / 2] {
            site.write(&path, &archive[..length]).once().ended("incomplete", &[name]);
        }
        site.once().did_nothing().says(&[name, "incomplete"]);
        assert!(!site.exists("out") && !site.exists("failed"));
        site.write(&path, archive).once().succeeded();
        site.assert_files("out", FILES);
        assert_eq!(site.history_of_statuses(), ["succeeded"]);
    }
}

#[test]
fn an_archive_that_stays_incomplete_fails_after_the_timeout() {
    let keys = "incomplete-timeout = '1s'\nresults = 'results/${run_id}.csv'";
    let site = Site::rule(&format!("{UNPACK}\n{keys}\n{EVENTS_ONLY}"));
    site.write("in/a.zip", &zip(FILES)[..60]).once().ended("incomplete", &[]);
    assert!(!site.exists("results"));
    let agent = site.watch();
    site.until_exists("failed/a.zip");
    agent.stop();
    assert_eq!(site.names("failed"), ["a.zip", "a.zip.error.txt"]);
    assert_eq!(site.names("results").len(), 1);
    assert_eq!(site.history_of_statuses(), ["failed"]);
}

#[test]
fn a_kept_input_that_timed_out_is_taken_when_its_rest_comes() {
    let site = Site::rule("pipeline = [{ op = 'unpack' }]\nincomplete-timeout = '0s'");
    site.write("in/a.zip", &zip(FILES)[..60]).once().failed(&["a.zip"]);
    site.once().did_nothing();
    site.write("in/a.zip", zip(FILES)).once().succeeded();
}

#[test]
fn an_incomplete_or_damaged_input_leaves_its_batch_and_the_rest_go_on() {
    let site = Site::rule(&format!("{UNPACK}\ncollect = '1h'\non-success = 'delete'"));
    site.write("in/good.zip", zip(FILES)).write("in/cut.zip", &zip(&[("c", "third")])[..40]);
    let mut ends = site.write("in/text", "no archive").once().exits(1).ends();
    ends.sort();
    assert_eq!(ends, ["cut.zip incomplete", "good.zip succeeded", "text failed"]);
    site.assert_files("out", FILES);
    assert_eq!(site.names("in"), ["cut.zip"]);
}
