//! `ready-marker` and `checksum-file`.

use super::EVENTS_ONLY;
use crate::support::Site;

const MARKER: &str = "ready-marker = '${input_name}.done'";
const CHECKSUM: &str = "checksum-file = '${input_name}.sum'";
/// Of `abc`.
const SHA256: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
const MD5: &str = "900150983cd24fb0d6963f7d28e17f72";

#[test]
fn a_marker_is_no_input_and_leaves_with_its_input() {
    let site = Site::rule(&format!("{MARKER}\non-success.move = 'done/'"));
    site.write("in/a", "1").write("in/b.done", "");
    site.once().did_nothing().says(&["in/a.done", "does not exist"]);
    site.write("in/a.done", "").once().succeeded();
    assert_eq!(site.names("out"), ["a"]);
    assert_eq!(site.names("done"), ["a", "a.done"]);
    assert_eq!(site.names("in"), ["b.done"]);

    site.write("in/a", "2").once().did_nothing();
}

#[test]
fn a_marker_approves_one_version() {
    let site = Site::rule(MARKER);
    site.write("in/a", "1").write("in/a.done", "").date("in/a.done", 1).once().succeeded();
    site.write("in/a", "half").once().did_nothing().says(&["earlier version"]);
    site.sh("chmod 600 in/a.done; touch mark; until [ in/a -nt mark ]; do echo more >> in/a; done");
    site.once().did_nothing().says(&["earlier version"]);
    site.write("in/a", "2").upload("in/a.done", "").date("in/a.done", 1).once().succeeded();
    site.write("in/a", "3").write("in/a.done", "").once().succeeded();
    site.assert_files("out", &[("a", "3")]);
}

#[test]
fn a_shared_marker_leaves_with_the_last_input_that_names_it() {
    let site = Site::rule("ready-marker = '${input_logical_name}.ok'\non-success = 'delete'");
    site.write("in/a.csv", "1").write("in/a.pdf", "2").write("in/a.ok", "");
    let writer = std::fs::File::options().append(true).open(site.path("in/a.pdf")).unwrap();
    site.once().succeeded();
    assert_eq!(site.names("in"), ["a.ok", "a.pdf"]);
    drop(writer);
    site.once().succeeded();
    assert!(site.names("in").is_empty());

    let site = Site::rule("ready-marker = 'READY'\non-success = 'delete'");
    (0..40).for_each(|number| _ = site.write(format!("in/{number}"), "1"));
    assert_eq!(site.write("in/READY", "").once().ok().lines().len(), 40);
    assert!(site.names("in").is_empty());
}

#[test]
fn the_event_of_a_marker_or_checksum_ends_the_wait() {
    let site = Site::rule(&format!("{MARKER}\n{CHECKSUM}\n{EVENTS_ONLY}\non-success = 'delete'"));
    let agent = site.watch_closely();
    site.upload("in/a", "abc").until_logged(&["a.done does not exist"]);
    site.upload("in/a.done", "").until_logged(&["a.sum does not exist"]);
    site.upload("in/a.sum", &SHA256[..40]).until_logged(&["waits", "it is incomplete"]);
    site.upload("in/a.sum", SHA256).until("all three leave", || site.names("in").is_empty());
    agent.stop();
    site.assert_files("out", &[("a", "abc")]);
    assert_eq!(site.history_of_statuses(), ["succeeded"]);
}

#[test]
fn checksums_are_read_as_the_usual_tools_write_them() {
    let site = Site::rule(&format!("{CHECKSUM}\non-success = 'delete'"));
    for list in [
        format!("{SHA256}  a b\n"),
        format!("\u{feff}{} *C:\\out\\a b\r\n", SHA256.to_uppercase()),
        format!("{}  other\n{MD5}  ./a b\n", "0".repeat(32)),
        format!("SHA256 (other) = {}\nSHA256 (a b) = {SHA256}\n", "0".repeat(64)),
        MD5.to_owned(),
    ] {
        site.write("in/a b", "abc").write("in/a b.sum", list).once().succeeded();
        assert!(site.names("in").is_empty());
    }
}

#[test]
fn a_file_that_its_checksum_contradicts_is_incomplete() {
    let site = Site::rule(&format!("{CHECKSUM}\non-failure.move = 'failed/'"));
    site.write("in/a", "ab").once().did_nothing().says(&["in/a.sum"]);
    site.write("in/a.sum", SHA256).once().ended("incomplete", &["a.sum", "does not agree"]);
    site.once().did_nothing().says(&["incomplete"]);
    assert!(!site.exists("out") && !site.exists("failed"));
    site.write("in/a", "abc").once().succeeded();
    site.write("in/a", "abcd").once().ended("incomplete", &["does not agree"]);
    site.assert_files("out", &[("a", "abc")]);
}

#[test]
fn a_checksum_file_fails_with_its_input() {
    let site =
        Site::rule(&format!("{CHECKSUM}\nincomplete-timeout = '0s'\non-failure.move = 'f/'"));
    site.write("in/a", "ab").write("in/a.sum", "none").once().failed(&["no SHA-256 or MD5"]);
    assert_eq!(site.names("f"), ["a", "a.error.txt", "a.sum"]);
}

#[test]
fn a_marker_does_not_approve_what_replaces_an_input_that_waits() {
    let away =
        "pipeline = [{ op = 'exec', command = ['sh', '-c', '[ -e go ] && cat || exit 75'] }]";
    let site = Site::rule(&format!("{MARKER}\n{away}"));
    site.write("in/a", "whole").write("in/a.done", "").date("in/a.done", 1);
    site.once().ended("retrying", &[]);
    site.write("go", "").write("in/a", "ha").once().did_nothing().says(&["earlier version"]);
    site.write("in/a", "half no more").write("in/a.done", "").once().succeeded();

    let site = Site::rule(&format!("{MARKER}\ncollect = '1h'"));
    let agent = site.write("in/a", "whole").write("in/a.done", "").watch_closely();
    site.until_logged(&["collected"]);
    agent.stop();
    site.write("in/a", "ha").once().did_nothing().says(&["earlier version"]);
}

#[test]
fn a_marker_is_found_under_the_accents_of_its_input() {
    let site = Site::rule("input = 'in/*.csv'\nready-marker = '${input_1}.done'");
    site.write("in/Mu\u{308}ller.csv", "1").write("in/Mu\u{308}ller.done", "").once().succeeded();
}
