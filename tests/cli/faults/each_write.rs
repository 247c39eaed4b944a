//! A kill and an error at every write of runs that take a folder, use a counter, or load a table.

use super::tap::{self, Verdict};
use crate::{
    cluster::Server,
    pack::members,
    support::{BINARY, Site},
};

/// Calls `begin`, strikes `--once` at one write, and calls `check`; and so on for every write.
/// `strike` may do further harm at that moment. Both others get the number of the round.
fn at_every_write(
    site: &Site,
    begin: impl Fn(usize),
    strike: impl Fn() -> Verdict,
    check: impl Fn(usize),
    first_round: usize,
) -> usize {
    for at in 1.. {
        let (round, mut count) = (first_round + at, 0);
        begin(round);
        tap::run(site.program(BINARY).arg("--once"), &site.path(""), false, |call| {
            // Of the journal's many writes, those that make a transaction durable are enough.
            let counts = call.name == "flush" || !call.paths[0].starts_with(".dropwright");
            count += usize::from(counts);
            if counts && count == at { strike() } else { Verdict::Allow }
        });
        check(round);
        if count < at {
            assert!(at > 2, "only {at} writes");
            return round;
        }
    }
    unreachable!()
}

fn with_kills_and_errors(site: &Site, begin: impl Fn(usize), check: impl Fn(usize)) {
    let rounds = at_every_write(site, &begin, || Verdict::Kill, &check, 0);
    at_every_write(site, &begin, || Verdict::Fail(libc::EIO), &check, rounds);
}

fn drop_folder(site: &Site, round: usize) {
    site.sh(&format!("rm -rf out done/*; mkdir -p in/run/{{empty,raw}}; ln -s a in/run/link; printf {round} | tee in/run/a > in/run/raw/b"));
}

fn folder_input(disposal: &str, prepare: &str) {
    let site = Site::rule(&format!(
        "input = 'in/*/'\npipeline = [{{ op = 'pack' }}]\noverwrite = 'rename'\n{disposal}"
    ));
    site.sh(prepare);
    with_kills_and_errors(
        &site,
        |round| drop_folder(&site, round),
        |round| {
            site.once().ok();
            let text = round.to_string();
            assert_eq!(site.names("out"), ["run.zip"], "{round}");
            let expected = [
                format!("run/a={text}"),
                "run/empty/=".into(),
                "run/link=a".into(),
                format!("run/raw/b={text}"),
            ];
            assert_eq!(members(&site, "out/run.zip"), expected);
            if disposal.contains("done/") {
                site.assert_files(
                    "done",
                    &[("run/a", &text), ("run/link", "-> a"), ("run/raw/b", &text)],
                );
                assert!(site.exists("done/run/empty"));
            }
            assert!(!site.exists("in/run") && site.leftovers().is_empty(), "{round}");
        },
    );
}

#[test]
fn a_folder_that_is_deleted() {
    folder_input("on-success = 'delete'", "");
}

#[test]
fn a_folder_that_is_moved() {
    folder_input("on-success.move = 'done/'", "");
}

#[test]
#[ignore = "needs root"]
fn a_folder_that_is_moved_to_another_disk() {
    super::isolated(|| {
        folder_input("on-success.move = 'done/'", "mount --mkdir -t tmpfs tmpfs done")
    });
}

#[test]
fn a_file_that_arrives_in_a_folder_at_any_moment_is_never_deleted_with_it() {
    let site = Site::rule("input = 'in/*/'\non-success = 'delete'\noverwrite = 'always'");
    let begin =
        |round: usize| _ = site.write("in/run/raw/a", round.to_string()).sh("rm -rf out sent");
    let arrive = || {
        site.write("in/run/raw/late", "late").write("sent", "");
        Verdict::Allow
    };
    let check = |_| {
        site.once().ok();
        assert_eq!(site.exists("out/run/raw/late"), site.exists("sent"));
        assert!(site.exists("out/run/raw/a") && !site.exists("in/run"));
    };
    at_every_write(&site, begin, arrive, check, 0);
}

#[test]
fn the_counter_has_no_gap_and_no_repeat() {
    let site = Site::rule("target = 'out/PAY${counter:4}.xml'\ncounter-start = 41\non-success = 'delete'\non-failure.move = 'failed/'
        pipeline = [{ op = 'unpack', when = '*.zip' }]");
    site.write("in/bad.zip", "no archive").once().failed(&[]);
    with_kills_and_errors(
        &site,
        |round| _ = site.write("in/a", round.to_string()),
        |round| {
            site.once().ok();
            assert_eq!(
                (site.names("out").len(), site.text(&format!("out/PAY{:04}.xml", 40 + round))),
                (round, round.to_string())
            );
        },
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn each_row_is_loaded_once_also_if_the_database_crashes() {
    let server = Server::start();
    let site = Site::rule(&format!(
        "on-success = 'delete'\nresults = 'results/latest.csv'
        pipeline = [{{ op = 'decode-csv' }}, {{ op = 'load', url = '{}', table = 'rounds', create = true }}]",
        server.url()
    ));
    let begin = |round: usize| _ = site.write("in/a.csv", format!("round\n{round}\n"));
    let check = |round: usize| {
        site.once();
        site.once().ok();
        assert!(!site.exists("in/a.csv"));
        assert_eq!(
            server.sql("SELECT count(*), count(DISTINCT round) FROM rounds"),
            format!("{round}|{round}")
        );
    };
    let rounds = at_every_write(&site, begin, || Verdict::Kill, check, 0);
    let crash = || {
        server.down();
        server.up();
        Verdict::Allow
    };
    at_every_write(&site, begin, crash, check, rounds);
}
