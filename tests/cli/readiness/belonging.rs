//! Files that belong to an input, files that belong to no rule, and inputs that must be old.

use super::EVENTS_ONLY;
use crate::{pack::members, support::Site};

const INVOICES: &str =
    "input = 'in/*'\ncompanions = '${input_logical_name}.xml'\npipeline = [{ op = 'pack' }]
    on-success = 'delete'\non-failure.move = 'failed/'";

#[test]
fn a_companion_is_awaited_delivered_and_deleted_whatever_its_letter_case() {
    let site = Site::rule(INVOICES);
    site.write("in/a.pdf", "1")
        .write("in/b.xml", "alone")
        .once()
        .did_nothing()
        .says(&["companion", "a.xml"]);
    site.write("in/A.XML", "2").once().succeeded();
    assert_eq!(members(&site, "out/a.zip"), ["a.pdf=1", "A.XML=2"]);
    assert_eq!(site.names("in"), ["b.xml"]);
}

#[test]
fn a_companion_that_is_still_being_written_holds_its_input_back() {
    let site = Site::rule(&format!("{INVOICES}\n{EVENTS_ONLY}"));
    let agent = site.write("in/a.pdf", "1").watch_closely();
    site.until_logged(&["a.pdf", "companion"]);
    let writer = std::fs::File::create(site.path("in/a.xml")).unwrap();
    site.until_logged(&["a.pdf", "open for writing"]);
    std::io::Write::write_all(&mut &writer, b"2").unwrap();
    drop(writer);
    site.until_gone("in/a.xml");
    agent.stop();
    assert_eq!(members(&site, "out/a.zip"), ["a.pdf=1", "a.xml=2"]);
}

#[test]
fn without_its_companion_an_input_fails_in_the_end() {
    let site = Site::rule(&format!("{INVOICES}\nincomplete-timeout = '0s'"));
    site.write("in/a.pdf", "1").once().failed(&["companion", "a.xml"]);
    assert_eq!(site.names("failed"), ["a.pdf", "a.pdf.error.txt"]);
}

#[test]
fn a_marker_approves_one_upload_also_if_the_next_begins_at_once() {
    use crate::{faults::tap, support::BINARY};
    let site = Site::rule(
        "input = 'in/*.csv'\nready-marker = '${input_logical_name}.done'\non-success = 'delete'",
    );
    site.write("in/a.csv", "whole").write("in/a.done", "");
    let mut is_sent = false;
    let outcome = tap::run(site.program(BINARY).arg("--once"), &site.path(""), false, |call| {
        if call.name == "remove"
            && call.paths[0].starts_with("in")
            && !std::mem::replace(&mut is_sent, true)
        {
            site.write("in/a.csv", "ha");
        }
        tap::Verdict::Allow
    });
    outcome.ok();
    site.once().did_nothing();
    assert_eq!(
        (site.names("in"), site.text("out/a.csv")),
        (vec!["a.csv".to_owned()], "whole".to_owned())
    );
}

#[test]
fn thousands_of_markers_and_one_for_a_name_that_is_not_utf8() {
    let site = Site::rule(&format!(
        "ready-marker = '${{input_name}}.done'\ndurability = 'none'\n{EVENTS_ONLY}"
    ));
    let agent = site.watch();
    site.until_logged(&["watching"]);
    site.sh("cd in; for name in {1..3000} $'caf\\xe9'; do echo 1 > $name; : > $name.done; done");
    site.until("all are delivered", || site.times_logged(&["status=succeeded"]) == 3001);
    agent.stop();
}

#[test]
fn checksums_of_other_programs() {
    let sha1 = "356a192b7913b04c54574d18c28d46e6395428ab";
    let site = Site::rule("input = 'in/*.csv'\nchecksum-file = '${input_name}.sum'");
    let sha512 = site.sh("printf 1 | sha512sum | cut -c1-128");
    for (number, list) in [
        format!("{sha1} *NAME"),
        format!("{}  NAME", sha512.trim()),
        format!("SHA1 hash of NAME:\r\n{sha1}\r\nCertUtil: -hashfile command completed successfully.\r\n"),
        format!("\r\nAlgorithm       Hash        Path\r\n---------       ----        ----\r\nSHA1            {}        C:\\out\\NAME\r\n", sha1.to_uppercase()),
        "NAME 83dcefb7".to_owned(),
    ].iter().enumerate() {
        for (content, status) in [("1", "succeeded"), ("2", "incomplete")] {
            let name = format!("{number}-{content}.csv");
            site.write(format!("in/{name}"), content).write(format!("in/{name}.sum"), list.replace("NAME", &name));
            site.once().ended(status, &[]);
        }
    }
}

#[test]
fn what_browsers_and_file_servers_leave_is_no_input() {
    let site = Site::rule("");
    for name in ["a.csv", "b.csv"] {
        site.write(format!("in/{name}"), "");
    }
    let others = "a.csv.part b.Xy_1.csv.part c.csv.download/c.csv d.opdownload e.!qB @eaDir/f #recycle/g $RECYCLE.BIN/h \
        lost+found/i Thumbs.db sub/desktop.ini";
    others.split_whitespace().for_each(|name| _ = site.write(format!("in/{name}"), "1"));
    site.once().did_nothing().says(&["a.csv.part is an unfinished upload"]);
    site.sh("mv in/a.csv.part in/a.csv");
    site.once().succeeded();
    site.assert_files("out", &[("a.csv", "1")]);
    Site::rule("input = 'in/#recycle/*'").write("in/#recycle/a", "1").once().succeeded();
}

#[test]
fn a_young_input_waits_for_min_age_without_a_word() {
    let site = Site::rule("min-age = '7d'");
    site.write("in/new", "1").write("in/old", "2").date("in/old", 1);
    assert_eq!(site.run(&["--once", "--quiet"]).ok().stderr, "");
    assert_eq!(site.names("out"), ["old"]);
    assert!(site.run(&["why", "in/new"]).stdout.contains("younger than `min-age` until 20"));
}

#[test]
fn a_file_that_no_rule_takes_is_reported_once() {
    let site = Site::rule(
        "input = 'in/*.csv'\nexclude = '*.txt'\nready-marker = '${input_name}.done'\ntarget = 'in/${input_name}.out'
        [[rule]]\nname = 'zips'\ninput = 'in/*.zip'\ntarget = 'out/'
        [[notify]]\non = 'unmatched'\ncommand = ['sh', '-c', 'cat >> told']",
    );
    ["a.csv", "a.csv.done", "b.zip", "c.txt", ".d", "orders.xlsx"]
        .iter()
        .for_each(|name| _ = site.write(format!("in/{name}"), "1"));
    site.once().ok().says(&["orders.xlsx: no rule takes it"]);
    assert!(!site.once().ok().stderr.contains("no rule takes it"));
    let told = site.text("told");
    assert!(told.lines().count() == 1 && told.contains("orders.xlsx"), "{told}");
}

#[test]
fn two_rules_that_reach_one_folder_through_a_link_deliver_once() {
    let site = Site::rule("[[rule]]\nname = 'again'\ninput = 'link/*'\ntarget = 'other/'");
    site.write("in/a", "1").sh("ln -s in link");
    site.once().succeeded();
    assert!(!site.exists("other"));
}

#[test]
#[ignore = "needs root and bindfs"]
fn where_writers_cannot_be_seen_a_file_settles_long_and_is_deleted_late() {
    crate::faults::isolated(|| {
        let site = Site::new(
            "[[rule]]\nname = 'r'\ninput = 'share/*'\ntarget = 'out/'\non-success = 'delete'",
        );
        let _share = crate::faults::bindfs(&site, &[], "behind", "share");
        site.write("share/a", "half").write("share/b", "whole");
        site.once_at("2030-01-01 00:00:00").did_nothing().says(&["settle"]);
        assert_eq!(site.once_at("2030-01-01 00:01:10").ok().lines().len(), 2);
        assert_eq!(site.names("share"), ["a", "b"]);
        site.sh("printf ' and the rest' >> share/a");
        site.once_at("2030-01-01 00:12:00").did_nothing();
        assert_eq!(site.names("share"), ["a"]);
        site.once_at("2030-01-01 00:13:10").succeeded();
        assert_eq!(site.text("out/a"), "half and the rest");
        site.sh("umount share");
    });
}
