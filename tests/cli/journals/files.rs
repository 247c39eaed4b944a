//! The journal's file: who may read it, its backups, and its loss.

use std::fs;

use crate::support::Site;

const JOURNAL: &str = ".dropwright/journal.sqlite";

#[test]
fn state_dir_is_closed_to_other_users() {
    let site = Site::rule("");
    site.once().did_nothing();
    assert_eq!(site.sh("stat -c %a .dropwright"), "700\n");
    site.sh("chmod 755 .dropwright; chmod 644 .dropwright/*");
    site.once().did_nothing();
    assert_eq!(site.sh("stat -c %a .dropwright"), "700\n");
}

#[test]
fn a_state_dir_that_holds_other_things_stays_open_and_its_journal_is_closed() {
    let site = Site::rule("");
    site.set_at_top("state-dir = 'state'").write("state/theirs", "").once().did_nothing();
    site.sh("chmod 755 state; chmod 644 state/*");
    site.once().did_nothing();
    assert_eq!(site.sh("stat -c %a state state/theirs state/journal.sqlite"), "755\n644\n600\n");
}

#[test]
fn after_a_clean_stop_the_journal_is_one_file_that_can_be_restored() {
    for http in ["", "[http]\nlisten = '127.0.0.1:0'"] {
        let site = Site::rule(&format!("overwrite = 'rename'\n{http}"));
        let agent = site.write("in/a", "1").watch();
        site.until_logged(&["published"]);
        agent.stop();
        assert!(!site.exists(&format!("{JOURNAL}-wal")), "{:?}", site.names(".dropwright"));
        site.sh(&format!("cp {JOURNAL} copy; rm -r .dropwright/*; cp copy {JOURNAL}"));
        site.once().did_nothing();
        site.assert_files("out", &[("a", "1")]);
    }
}

#[test]
fn a_backup_beside_a_running_agent_can_be_restored() {
    let site = Site::rule("overwrite = 'rename'");
    site.run(&["journal", "backup", "copy"]).exits(1).says(&["no SQLite journal"]);
    let agent = site.watch();
    for (count, name) in (1..).zip(["in/a", "in/b"]) {
        site.upload(name, "1");
        site.until("it is delivered", || site.history_of_statuses() == vec!["succeeded"; count]);
        site.run(&["journal", "backup", "copy"]).ok().prints(&["copy"]);
    }
    for (file, words) in
        [(JOURNAL, "itself"), ("dropwright.toml", "no backup"), ("in", "no backup")]
    {
        site.run(&["journal", "backup", file]).exits(1).says(&[words, "another name"]);
    }
    site.run(&["journal", "backup", "missing/copy"]).exits(1).says(&["missing"]);
    drop(agent);
    assert_eq!(site.sh(&format!("stat -c %a copy; rm {JOURNAL}*; cp copy {JOURNAL}")), "600\n");
    site.once().did_nothing();
    assert_eq!(site.history().len(), 2);
}

#[test]
fn an_agent_stops_when_its_state_dir_is_lost() {
    for (loss, words) in [
        ("rm -r .dropwright", "deleted or moved"),
        ("rm .dropwright/agent.lock", "deleted or moved"),
        ("cd .dropwright; cp journal.sqlite new; mv new journal.sqlite", "replaced"),
        (": > .dropwright/journal.sqlite", "emptied"),
    ] {
        let site = Site::rule("");
        let mut agent = site.write("in/a", "1").watch();
        site.until_logged(&["published"]);
        site.sh(loss);
        site.until("the agent has stopped", || agent.0.try_wait().unwrap().is_some());
        assert_eq!(agent.0.wait().unwrap().code(), Some(1), "{loss}: {}", site.text("agent.log"));
        assert!(
            site.times_logged(&[words, "restore the journal"]) > 0,
            "{}",
            site.text("agent.log")
        );
    }
}

#[test]
fn a_journal_that_has_lost_its_content_stops_the_start() {
    let losses: [fn(&Site); 3] = [
        |site| _ = site.write(JOURNAL, ""),
        |site| _ = site.sh(&format!("mv {JOURNAL} {JOURNAL}-wal")),
        // A copy of the file alone, made while all was still in the log.
        |site| {
            fs::remove_file(site.path(JOURNAL)).unwrap();
            site.in_journal("PRAGMA journal_mode = wal");
        },
    ];
    for lose in losses {
        let site = Site::rule("overwrite = 'rename'");
        site.write("in/a", "1").once().succeeded();
        lose(&site);
        for command in ["--once", "check", "runs"] {
            site.run(&[command]).exits(1).says(&["restore it from a backup", "journal.sqlite*"]);
        }
        assert_eq!(site.names("out"), ["a"]);
        site.sh(&format!("rm {JOURNAL}*"));
        site.once().succeeded();
    }
}
