//! A run's status, and where it sends the input.

use super::unpacking;
use crate::{
    faults::tap,
    pack::with_bad_crc,
    support::{BINARY, Site, zip},
};

const MOVES: &str = "on-success = { move = 'done/' }\non-failure = { move = 'failed/' }";

#[test]
fn a_kept_input_runs_once_whatever_came_of_it() {
    let site = unpacking("");
    site.write("in/bad.zip", "not an archive at all").write("in/good.zip", zip(&[("a", "1")]));
    assert_eq!(site.once().exits(1).lines().len(), 2);
    site.sh("rm out/a; chmod 600 in/*");
    assert_eq!(site.once().ok().stdout, "");
    site.write("in/bad.zip", zip(&[("b", "2")])).once().succeeded();
    site.assert_files("out", &[("b", "2")]);
}

#[test]
fn a_move_keeps_the_subfolder_and_never_replaces() {
    let site = Site::rule(MOVES);
    site.write("in/d/a.csv", "1").once().succeeded();
    site.write("in/d/a.csv", "2").once().succeeded();
    site.assert_files("done", &[("d/a.csv", "1"), ("d/a (1).csv", "2")]);
    assert!(site.names("in").is_empty() && site.exists("in/d") && site.leftovers().is_empty());
}

#[test]
fn a_move_may_rename_within_the_input_folder() {
    let site = Site::rule("on-success = { move = '${input_dir}/${input_name}.sent' }");
    site.write("in/d/a", "1").once().succeeded();
    assert_eq!(site.once().ok().stdout, "");
    site.assert_files("in", &[("d/a.sent", "1")]);
}

#[test]
fn a_failed_input_is_moved_with_its_reason() {
    let site = unpacking(MOVES);
    site.write("in/a.txt", "no archive").once().failed(&["a.txt", "cannot detect archive format"]);
    let run = site.write("in/a.txt", "nor this").once().failed(&[]);
    let names = ["a (1).txt", "a (1).txt.error.txt", "a.txt", "a.txt.error.txt"];
    assert_eq!(site.names("failed"), names);
    let text = site.text("failed/a (1).txt.error.txt");
    assert!(text.starts_with(run["error"].as_str().unwrap()), "{text}");
    assert!(text.contains(run["run_id"].as_str().unwrap()), "{text}");
    assert!(!site.exists("out") && site.names("in").is_empty());
}

#[test]
fn an_error_file_never_replaces_a_moved_input() {
    let site = unpacking(MOVES);
    site.write("in/a.error.txt", "an input").once().failed(&[]);
    site.write("in/a", "another").once().failed(&[]);
    assert_eq!(site.text("failed/a.error.txt"), "an input");
    assert_eq!(site.names("failed").len(), 4);
}

#[test]
fn incomplete_and_retrying_inputs_stay_and_get_no_table() {
    let keys = format!("{MOVES}\nresults = 'results/r.csv'");
    let site = unpacking(&keys);
    site.write("in/a.zip", &zip(&[("a", "1")])[..40]).once().ended("incomplete", &[]);
    assert_eq!(site.names("in"), ["a.zip"]);
    assert!(!site.exists("results"));

    let site = Site::rule(&format!("{keys}\npipeline = [{{ op = 'exec', command = './none' }}]"));
    site.write("in/a", "").once().ended("retrying", &[]);
    site.once().ended("retrying", &[]);
    assert!(site.exists("in/a") && !site.exists("results"));
}

#[test]
fn an_empty_run_warns_and_counts_as_good() {
    let site = unpacking(MOVES);
    site.write("in/a.zip", zip(&[]))
        .once()
        .says(&["WARN", "nothing to publish"])
        .ended("empty", &[]);
    assert!(site.exists("done/a.zip") && !site.exists("out"));
}

#[test]
fn delete_never_destroys_what_was_not_delivered() {
    for (keys, step, is_deleted) in [
        ("", "", true),
        ("overwrite = 'if-changed'", "", true),
        ("", "entry-selector = 'small'", true),
        ("", "entry-selector = 'none'", false),
        ("", "max-entry-size = 2", false),
        ("", "strip-components = 1", false),
        ("overwrite = 'never'", "", false),
    ] {
        let site = Site::rule(&format!(
            "on-success = 'delete'\n{keys}\npipeline = [{{ op = 'unpack', {step} }}]"
        ));
        site.write("out/small", "1").write("in/a.zip", zip(&[("small", "1"), ("d/large", "333")]));
        let outcome = site.once().ok();
        assert_eq!(!site.exists("in/a.zip"), is_deleted, "{keys} {step}");
        assert_eq!(!outcome.stderr.contains("kept, not deleted"), is_deleted, "{keys} {step}");
        assert_eq!(site.once().ok().stdout, "");
    }
}

#[test]
fn duplicates_are_told_by_content_within_a_subfolder() {
    let site = Site::rule("duplicates = 'skip'\non-success = 'delete'");
    let first = site.write("in/acme/a", "same").once().succeeded();
    let again = site.write("in/acme/b", "same").once().ended("duplicate", &[]);
    assert!(site.table(&again, "detail")[0].ends_with(first["run_id"].as_str().unwrap()));
    site.write("in/beta/a", "same").once().succeeded();
    site.write("in/acme/c", "twin").write("in/acme/d", "twin").once().ok();
    assert_eq!(site.names("out"), ["acme/a", "acme/c", "beta/a"]);
    assert!(site.names("in").is_empty());
}

#[test]
fn content_that_was_not_delivered_is_no_duplicate() {
    let site = Site::rule("duplicates = 'skip'\noverwrite = 'never'\non-success = 'delete'");
    site.write("out/a", "other").write("in/a", "new").once().succeeded();
    site.write("in/b", "new").once().succeeded();
    site.assert_files("out", &[("a", "other"), ("b", "new")]);
}

#[test]
fn what_worked_leaves_out_a_failed_entry_with_all_made_from_it() {
    let site = Site::rule(&format!(
        "publish = 'what-worked'\n{MOVES}\npipeline = [{{ op = 'unpack' }}, {{ op = 'decode-csv' }},
        {{ op = 'encode', format = 'csv', name = '${{column:k}}.csv', write-header = false }}]"
    ));
    let files = [("a", "k,v\nx,1\n"), ("b", "k,v\nx,2\ny,2\n\"open"), ("c", "k,v\nx,3\n")];
    let run = site.write("in/a.zip", zip(&files)).once().ended("partial", &["b, line 4"]);
    site.assert_files("out", &[("x.csv", "x,1\nx,3\n")]);
    assert_eq!(site.table(&run, "entry_path action"), ["x.csv, created", "b, failed"]);
    assert!(site.text("failed/a.zip.error.txt").contains("status: partial"));
}

#[test]
fn what_worked_fails_if_nothing_did() {
    let site = unpacking("publish = 'what-worked'");
    site.write("in/a.zip", with_bad_crc(zip(&[("a", "text")]), "text")).once().failed(&["damaged"]);
    assert!(!site.exists("out"));
}

#[test]
fn a_duplicate_of_what_was_partly_skipped_is_not_deleted() {
    let site = Site::rule(
        "pipeline = [{ op = 'unpack', max-entry-size = 1 }]\nduplicates = 'skip'\non-success = 'delete'",
    );
    site.write("in/a.zip", zip(&[("a", "1"), ("big", "22")])).once().succeeded();
    assert_eq!(site.date("in/a.zip", 1).once().says(&["is kept"]).ends(), ["a.zip duplicate"]);
    assert!(site.exists("in/a.zip"));
}

#[test]
fn an_input_is_kept_rather_than_moved_to_where_it_cannot_stay() {
    let site = Site::rule("overwrite = 'replace-folder'\non-success.move = 'out/done/'");
    site.write("in/a", "1").once().says(&["would erase"]).succeeded();
    assert_eq!(site.names("in"), ["a"]);

    let site = Site::rule(MOVES);
    site.write("done/d", "a file").write("in/d/a", "1");
    site.once().says(&["done/d is a file"]).succeeded();
    assert!(site.exists("in/d/a") && site.leftovers().is_empty());
}

#[test]
fn a_retry_takes_nothing_of_another_input() {
    let site = Site::rule("on-success.move = 'done/${input_name}'");
    site.write("in/acme/x.csv", "acme").once().succeeded();
    site.sh("rm done/x.csv; sleep 0.05");
    site.write("in/beta/x.csv", "beta").once().succeeded();
    site.run(&["retry", "1"]).exits(1).says(&["a later run"]);
    assert_eq!(site.text("out/acme/x.csv") + &site.text("done/x.csv"), "acmebeta");

    let site = unpacking(MOVES);
    site.write("in/a.error.txt", "the first input").once().exits(1);
    site.write("in/a", "the second input").once().exits(1);
    site.write("failed/a", zip(&[("mended", "1")])).run(&["retry", "2"]).ok();
    assert_eq!(site.text("failed/a.error.txt") + &site.text("out/mended"), "the first input1");
}

#[test]
fn a_move_that_is_mended_while_its_run_is_retrying_is_used() {
    let site = Site::rule("on-success = { move = 'away/done/' }");
    site.write("share/.keep", "");
    std::os::unix::fs::symlink("share", site.path("away")).unwrap();
    // The share goes away after the decision, so the run has published and cannot move its input.
    let take_share = |call: &tap::Call| {
        if call.name == "rename" && site.exists("share") {
            std::fs::remove_dir_all(site.path("share")).unwrap();
        }
        tap::Verdict::Allow
    };
    site.write("in/a", "1");
    let mut once = site.program(BINARY);
    tap::run(once.args(["--once", "--json"]), &site.path(""), false, take_share)
        .ended("retrying", &["away"]);
    std::fs::remove_file(site.path("out/a")).unwrap();

    site.write("dropwright.toml", site.text("dropwright.toml").replace("away/done/", "done/"));
    site.once().succeeded();
    site.assert_files("done", &[("a", "1")]);
    assert!(site.names("in").is_empty() && site.names("out").is_empty());
}

#[test]
fn a_failed_input_with_a_very_long_name_gets_an_error_file() {
    let site = unpacking("on-failure = { move = 'failed/' }");
    let name = format!("{}.zip", "é".repeat(123));
    site.write(format!("in/{name}"), "no archive").once().failed(&[]);
    let error_file = format!("{}.error.txt", "é".repeat(122));
    assert_eq!(site.names("failed"), [error_file.clone(), name]);
    assert!(site.text(&format!("failed/{error_file}")).contains("status: failed"));
}

#[test]
fn an_input_whose_mtime_alone_shifts_as_it_leaves_is_delivered_once() {
    for (at, watched) in [("its output", "out"), ("itself", "in")] {
        let site = Site::rule("on-success = 'delete'\noverwrite = 'rename'");
        site.write("in/a", "1").write("out/other", "2");
        let shift = |call: &tap::Call| {
            if call.name == "rename" && call.paths[0].starts_with(watched) && site.exists("in/a") {
                site.date("in/a", 1000);
            }
            tap::Verdict::Allow
        };
        let mut once = site.program(BINARY);
        tap::run(once.args(["--once", "--json"]), &site.path(""), false, shift).succeeded();
        site.once().did_nothing();
        site.assert_files("out", &[("a", "1"), ("other", "2")]);
        assert!(site.names("in").is_empty(), "at the rename of {at}");
    }
}
