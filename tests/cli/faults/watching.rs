//! Events are hints, and the folder is the truth.

use std::fs;

use super::{bindfs, isolated};
use crate::{
    readiness::EVENTS_ONLY,
    support::{BINARY, Site},
};

/// Drops a file into `folder`, and waits until the rule has delivered and deleted it.
#[track_caller]
fn goes_through(site: &Site, folder: &str, name: &str) {
    site.upload(&format!("{folder}/{name}"), name).until_gone(&format!("{folder}/{name}"));
    assert!(site.files("out").into_values().any(|text| text == name.as_bytes()));
}

#[test]
fn files_are_found_in_folders_that_appear_are_renamed_or_are_made_anew() {
    let site = Site::rule(&format!("on-success = 'delete'\n{EVENTS_ONLY}"));
    site.write("in/while-down", "1");
    let agent = site.watch();
    site.until_gone("in/while-down");
    goes_through(&site, "in/new/deep", "a");
    site.write("tree/sub/b", "b").sh("mv tree in/");
    site.until_gone("in/tree/sub/b");
    site.sh("mv in/new in/renamed");
    goes_through(&site, "in/renamed/deep", "c");
    // Unseen, and on ext4 with the inode numbers of the old folders.
    for (folder, name) in [("in/renamed/deep", "d"), ("in", "e")] {
        agent.signal(libc::SIGSTOP);
        site.sh(&format!("rm -r {folder}; mkdir {folder}"));
        site.write(format!("{folder}/early"), "1");
        agent.signal(libc::SIGCONT);
        site.until_gone(&format!("{folder}/early"));
        goes_through(&site, folder, name);
    }
    agent.stop();
}

#[test]
fn an_input_folder_may_be_missing_vanish_or_be_a_link_that_is_turned() {
    let site = Site::rule("input = 'box/in/*'\npoll-interval = '50ms'\non-success = 'delete'");
    let agent = site.watch();
    site.until_logged(&["cannot list", "box/in"]);
    goes_through(&site, "box/in", "a");
    site.sh("rm -r box");
    site.until("the loss is logged", || site.times_logged(&["cannot list"]) == 2);
    site.sh("mkdir -p one/in two/in; ln -s one box");
    goes_through(&site, "one/in", "b");
    site.sh("ln -sfn two box");
    goes_through(&site, "two/in", "c");
    agent.stop();
}

#[test]
#[ignore = "needs root"]
fn a_folder_that_is_mounted_over_and_uncovered_is_followed() {
    isolated(|| {
        let site = Site::rule("poll-interval = '50ms'\non-success = 'delete'");
        let agent = site.watch();
        goes_through(&site, "in/sub", "a");
        for folder in ["in/sub", "in"] {
            site.write("disk/lay-there", "1").sh(&format!("mount --bind disk {folder}"));
            site.until_gone("disk/lay-there");
            goes_through(&site, folder, "over");
            site.sh(&format!("umount --lazy {folder}"));
            goes_through(&site, folder, "under");
        }
        agent.stop();
    });
}

#[test]
#[ignore = "needs root"]
fn a_disk_that_is_unmounted_and_mounted_again_unseen_is_watched_again() {
    isolated(|| {
        let site = Site::rule(&format!("on-success = 'delete'\n{EVENTS_ONLY}"));
        let device =
            site.sh("mkfs.ext4 -q image 16M >&2; mount -o loop image in; findmnt -no SOURCE in");
        // Holds the device, which would be freed with its last mount.
        let _device = fs::File::open(device.trim()).unwrap();
        let agent = site.watch();
        site.upload("in/a", "1").until_logged(&["published"]);
        site.until("nothing is open on the disk", || {
            agent.signal(libc::SIGSTOP);
            let is_unmounted = site.program("umount").arg("in").status().unwrap().success();
            if is_unmounted {
                site.sh(&format!("mount {} in; echo 2 > in/early", device.trim()));
            }
            agent.signal(libc::SIGCONT);
            is_unmounted
        });
        site.until_gone("in/early");
        goes_through(&site, "in", "b");
        agent.stop();
    });
}

#[test]
#[ignore = "needs root and bindfs"]
fn a_share_without_events_is_polled() {
    isolated(|| {
        let site = Site::rule(
            "input = 'share/in/**'\ntarget = 'share/out/'\noverwrite = 'rename'
            on-success.move = 'share/done/'\npoll-interval = '50ms'",
        );
        site.sh("mkdir -p server/in");
        let _share = bindfs(&site, &[], "server", "share");
        let agent = site.watch();
        for (name, text) in [("a", "1"), ("a", "22"), ("sub/b", "3")] {
            let path = format!("server/in/{name}");
            site.upload(&path, text).until_gone(&path);
        }
        agent.stop();
        site.once().ok();
        let files = [("a", "1"), ("a (1)", "22"), ("sub/b", "3")];
        site.assert_files("server/out", &files);
        site.assert_files("server/done", &files);
        assert!(site.leftovers().is_empty());
    });
}

#[test]
#[ignore = "needs root"]
fn twenty_thousand_files_dropped_while_the_agent_is_suspended_all_arrive() {
    isolated(|| {
        let site =
            Site::rule(&format!("overwrite = 'rename'\non-success = 'delete'\n{EVENTS_ONLY}"));
        site.sh("for folder in in out .dropwright; do mount --mkdir -t tmpfs tmpfs $folder; done");
        let agent = site.watch_closely();
        site.upload("in/0", "0").until_gone("in/0");
        agent.signal(libc::SIGSTOP);
        (1..=20_000).for_each(|number| _ = site.write(format!("in/{number}"), number.to_string()));
        agent.signal(libc::SIGCONT);
        for number in (0..=20_000).step_by(500) {
            site.until_gone(&format!("in/{number}"));
        }
        site.until("all have left", || fs::read_dir(site.path("in")).unwrap().next().is_none());
        agent.stop();
        assert!(site.times_logged(&["events were lost"]) > 0, "the queue did not overflow");
        let files = site.files("out");
        assert_eq!(files.len(), 20_001);
        assert!(files.iter().all(|(name, text)| name.as_bytes() == text));
    });
}

#[test]
#[ignore = "needs root"]
fn past_the_watch_limit_the_agent_names_the_sysctl_and_polls() {
    for (limit, most) in [("watches", 2), ("instances", 0)] {
        let site = Site::rule("poll-interval = '50ms'\non-success = 'delete'");
        site.sh("mkdir in/a in/b in/c");
        // This limit belongs to the new user namespace alone.
        let script = format!("echo {most} > /proc/sys/user/max_inotify_{limit} && exec \"$0\"");
        let mut unshare = site.program("unshare");
        let agent = site.spawn(unshare.args(["--map-root-user", "sh", "-c", &script, BINARY]));
        site.until_logged(&[&format!("fs.inotify.max_user_{limit}"), "polling"]);
        ["in/a", "in/b", "in/c", "in/c/d"]
            .iter()
            .for_each(|folder| goes_through(&site, folder, "x"));
        agent.stop();
        assert_eq!(site.times_logged(&["fs.inotify"]), 1);
    }
}
