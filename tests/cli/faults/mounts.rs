//! Shares that are not mounted: those that are declared, and those that have been seen.

use super::{isolated, tap};
use crate::support::{BINARY, Site, zip};

/// Declares `the share/` as a mount point, in files that only this test's mount namespace sees.
fn declare(site: &Site, in_unit: bool) -> &'static str {
    let point = site.path("the share").display().to_string();
    if in_unit {
        site.sh("mount -t tmpfs tmpfs /run");
        let unit = format!("[Mount]\nWhat=server:/export\nWhere = {point}\n");
        site.write("/run/systemd/system/share.mount", unit);
        return "share.mount";
    }
    let line = format!("server:/export\t{} nfs nofail 0 0\n", point.replace(' ', "\\040"));
    site.write("fstab", format!("#old {} nfs\n{line}", site.path("out").display()));
    site.sh("mount --bind fstab /etc/fstab");
    "/etc/fstab"
}

#[test]
#[ignore = "needs root"]
fn a_declared_share_is_missed_at_the_first_start() {
    isolated(|| {
        for (keys, in_unit) in [
            ("target = 'the share/out/'\non-success = 'delete'", false),
            ("target = 'link/${input_name}/'\non-success = 'delete'", true),
            ("on-success.move = 'the share/done/'", false),
        ] {
            let site = Site::rule(keys);
            site.write("in/a", "1").sh("mkdir 'the share' server; ln -s 'the share' link");
            let file = declare(&site, in_unit);
            site.run(&["check"]).exits(1).says(&["the share", file, "not mounted"]);
            site.once().ended("retrying", &["the share", file, "not mounted"]);
            assert_eq!(site.sh("ls -A 'the share' in"), "in:\na\n\nthe share:\n");

            site.sh("mount --bind server 'the share'");
            site.run(&["check"]).ok();
            site.once().succeeded();
            assert_eq!(site.files("server").into_values().collect::<Vec<_>>(), [b"1"]);
        }
    });
}

#[test]
#[ignore = "needs root"]
fn a_mount_point_that_the_sandbox_has_bound_onto_itself_is_still_bare() {
    isolated(|| {
        for folder in ["the share", "the share/out"] {
            let site = Site::rule("target = 'the share/out/'");
            declare(site.write("in/a", "1"), false);
            site.sh(&format!("mkdir -p 'the share/out'; mount --bind '{folder}' '{folder}'"));
            site.once().ended("retrying", &["the share", "not mounted"]);
            site.sh("mount -t tmpfs tmpfs 'the share'");
            site.once().succeeded();
        }
    });
}

#[test]
#[ignore = "needs root"]
fn a_file_in_the_bare_mount_point_of_a_declared_share_is_not_taken() {
    isolated(|| {
        let site = Site::rule("input = 'the share/*'");
        declare(site.write("the share/a", "1"), false);
        site.run(&["check"]).exits(1).says(&["not mounted"]);
        site.once().ended("retrying", &["not mounted"]);
        site.write("fstab", "").once().succeeded();
    });
}

#[test]
#[ignore = "needs root"]
fn a_share_that_came_and_went_while_the_agent_was_idle_is_missed() {
    isolated(|| {
        let site = Site::rule("on-success = 'delete'");
        let agent = site.watch();
        site.upload("in/first", "0").until_gone("in/first");
        site.sh("mkdir server; mount --mkdir --bind server out/acme");
        let journal = rusqlite::Connection::open(site.path(".dropwright/journal.sqlite")).unwrap();
        let is_noted = "SELECT 1 FROM mounts WHERE path LIKE '%acme'";
        site.until("the mount is seen", || journal.query_row(is_noted, [], |_| Ok(())).is_ok());
        site.sh("umount out/acme");
        site.upload("in/acme/a", "1").until_logged(&["out/acme", "not mounted"]);
        site.sh("mount --bind server out/acme");
        site.until_gone("in/acme/a");
        agent.stop();
        site.assert_files("server", &[("a", "1")]);
    });
}

#[test]
#[ignore = "needs root"]
fn force_gives_up_on_one_mount_and_not_on_those_with_a_similar_path() {
    isolated(|| {
        let site = Site::rule("target = 'mnt/${input_name}/'");
        site.sh("for share in data data2; do mount --mkdir -t tmpfs tmpfs mnt/$share; done");
        site.once().did_nothing();
        site.write("in/data", "1").write("in/data2", "2").sh("umount mnt/*");
        site.run(&["check"]).ok();
        let runs = site.once().exits(1).lines();
        let run = runs.iter().find(|run| run["error"].as_str().unwrap().contains("data2")).unwrap();
        site.run(&["retry", "--force", "--json", run["run_id"].as_str().unwrap()]).succeeded();
        site.once().ended("retrying", &["mnt/data was a mount"]);
        site.assert_files("mnt", &[("data2/data2", "2")]);
    });
}

#[test]
#[ignore = "needs root"]
fn many_files_are_flushed_one_by_one_where_syncfs_is_not_known_to_work() {
    isolated(|| {
        for (system, is_known) in [("tmpfs", true), ("ramfs", false)] {
            let site = Site::pipeline("{ op = 'unpack' }");
            let names: Vec<_> = (0..40).map(|number| format!("{number}.txt")).collect();
            let files: Vec<_> = names.iter().map(|name| (&**name, "1")).collect();
            site.write("in/a.zip", zip(&files)).sh(&format!("mount --mkdir -t {system} none out"));
            let (mut whole, mut single) = (0, 0);
            let outcome =
                tap::run(site.program(BINARY).arg("--once"), &site.path(""), false, |call| {
                    let is_output = call.paths[0].extension() == Some("txt".as_ref());
                    whole += usize::from(call.name == "flush-all");
                    single += usize::from(call.name == "flush" && is_output);
                    tap::Verdict::Allow
                });
            outcome.ok();
            assert_eq!((whole > 0, single), (is_known, if is_known { 0 } else { 40 }), "{system}");
        }
    });
}
