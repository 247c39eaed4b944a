//! `journal copy`.

use super::Server;
use crate::support::{Site, zip};

#[test]
#[ignore = "needs PostgreSQL"]
fn a_copied_journal_keeps_its_history_and_delivers_nothing_again() {
    let server = Server::start();
    let site = Site::rule("pipeline = [{ op = 'unpack' }]\nduplicates = 'skip'");
    let archive = zip(&[("a.txt", "1"), ("é/b'; --.txt", "2")]);
    let good = site.write("in/good.zip", &archive).once().succeeded();
    site.write("in/bad.zip", "not a zip, and no start of one").once().exits(1);
    let (history, rows) = (site.history(), site.rows(&good));

    let running = site.watch();
    site.until_logged(&["watching"]);
    site.run(&["journal", "copy", &server.url()]).exits(75);
    running.stop();
    site.run(&["journal", "copy", &server.url()]).ok().prints(&["2 runs"]);
    site.run(&["journal", "copy", &server.url()]).exits(1).says(&["new, empty database"]);

    let site = site.on(&server.url());
    site.sh("rm -r .dropwright out");
    assert_eq!((site.history(), site.rows(&good)), (history, rows));
    site.once().did_nothing();
    let twin = site.write("in/twin.zip", &archive).once().ended("duplicate", &[]);
    assert!(twin["run_id"].as_str().unwrap().ends_with("-3"), "{twin}");
    assert!(!site.exists("out") && !site.exists(".dropwright"));
}

#[test]
fn there_must_be_a_url_and_a_journal_to_copy() {
    let site = Site::rule("");
    site.run(&["journal", "copy", "mysql://db/x"]).exits(2).says(&["postgres://USER@HOST"]);
    let url = "postgres:///x?host=/nonexistent";
    site.run(&["journal", "copy", url]).exits(1).says(&["no SQLite journal", "state-dir"]);
}
