//! An archive with `append` loses no entry and doubles none, whatever happens to a run.

use std::{fs, path::Path};

use super::tap::{self, Call, Verdict};
use crate::{
    pack::members,
    support::{BINARY, Site, zip},
};

const RULE: &str = "settle = '0s'\ntarget = 'out/'\non-success = 'delete'
    pipeline = [{ op = 'pack', name = 'all.zip', append = true }]";

/// Puts back an archive of one entry, and drops an input that is new to the journal.
fn begin(site: &Site, round: usize) -> String {
    site.write("out/all.zip", zip(&[("old", "0")])).write("in/new", round.to_string());
    format!("new={round}")
}

fn site() -> Site {
    Site::new(&format!("[[rule]]\nname = 'r'\ninput = 'in/*'\n{RULE}"))
}

fn is_in_journal(call: &Call) -> bool {
    call.paths.iter().any(|path| path.starts_with(".dropwright"))
}

/// Runs `--once`, and lets `meddle` decide each call that writes.
fn run(site: &Site, meddle: impl FnMut(&Call) -> Verdict) {
    tap::run(site.program(BINARY).args(["--once", "--json"]), &site.path(""), false, meddle);
}

#[test]
fn a_kill_or_an_error_at_every_write() {
    let (site, mut round) = (site(), 0);
    for is_kill in [true, false] {
        let mut struck = Vec::new();
        for at in 0.. {
            round += 1;
            let (new, mut count, mut is_hit) = (begin(&site, round), 0, false);
            run(&site, |call| {
                // Of the journal's many writes, those that make a transaction durable are enough.
                if is_in_journal(call) && call.name != "flush" {
                    return Verdict::Allow;
                }
                count += 1;
                if count != at + 1 {
                    return Verdict::Allow;
                }
                is_hit = true;
                struck.push(call.name);
                if is_kill { Verdict::Kill } else { Verdict::Fail(libc::EIO) }
            });
            let found = members(&site, "out/all.zip");
            assert!(
                found == ["old=0", &new] || found == ["old=0"] && site.exists("in/new"),
                "{at}: {found:?}"
            );
            site.once().ok();
            assert_eq!(members(&site, "out/all.zip"), ["old=0", &new], "{at}");
            assert_eq!((site.names("in").len(), site.names("out").len()), (0, 1), "{at}");
            if !is_hit {
                break;
            }
        }
        assert!(["write", "truncate", "flush", "rename"].iter().all(|name| struck.contains(name)));
    }
}

#[test]
fn what_is_added_between_a_crash_and_its_replay_is_kept() {
    let site = site();
    let new = begin(&site, 1);
    let publishes =
        |call: &Call| call.paths.last().is_some_and(|to| to == Path::new("out/all.zip"));
    run(&site, |call| {
        if call.name == "rename" && publishes(call) { Verdict::Kill } else { Verdict::Allow }
    });
    assert_eq!(members(&site, "out/all.zip"), ["old=0"]);
    site.write("out/all.zip", zip(&[("old", "0"), ("other", "2")]));
    site.once().ok().says(&["it is made again"]);
    site.once().ok();
    assert_eq!(members(&site, "out/all.zip"), ["old=0", "other=2", &new]);
    assert!(site.names("in").is_empty());
}

#[test]
fn verify_notices_an_archive_that_was_damaged_on_the_disk() {
    let site =
        Site::rule("on-success = 'delete'\npipeline = [{ op = 'pack', level = 0, verify = true }]");
    site.write("in/a", "precious");
    let mut command = site.program(BINARY);
    let outcome = tap::run(command.args(["--once", "--json"]), &site.path(""), false, |call| {
        // When the directory is about to be written, the data is in the file.
        let path = site.path(&call.paths[0]);
        let bytes =
            if call.name == "write" && !is_in_journal(call) { fs::read(&path).ok() } else { None };
        if let Some(bytes) = bytes.filter(|bytes| bytes.ends_with(b"precious")) {
            fs::write(path, crate::unpack::make::replaced(bytes, b"precious", b"P")).unwrap();
        }
        Verdict::Allow
    });
    outcome.ended("retrying", &["does not read back"]);
    assert!(site.exists("in/a") && !site.exists("out/a.zip"));
}
