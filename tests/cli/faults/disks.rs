//! Disks that fill up, and mounts that go away, come back or hang.

use super::{Resumed, bindfs, isolated};
use crate::{
    readiness::GATE,
    support::{Site, zip},
};

#[test]
#[ignore = "needs root"]
fn a_run_that_filled_the_disk_waits_for_more_space_and_then_goes_through() {
    isolated(|| {
        let site = Site::rule(
            "pipeline = [{ op = 'unpack' }]\nlimits.min-free-space = 0\ntarget = 'disk/out/'
            on-success = 'delete'\non-failure.move = 'failed/'",
        );
        site.sh("mount --mkdir -t tmpfs -o size=4M tmpfs disk; head -c 3M /dev/zero > disk/other");
        let large = "x".repeat(2 << 20);
        site.write("in/a.zip", zip(&[("small", "1"), ("large", &large)]));
        site.once().ended("retrying", &["No space left", "free some space"]);
        site.once().ended("retrying", &["was full after"]);
        assert_eq!(site.names("disk"), ["other"]);

        let agent = site.watch();
        site.upload("in/b.zip", zip(&[("fits", "2")])).until_gone("in/b.zip");
        site.sh("rm disk/other");
        site.until_gone("in/a.zip");
        agent.stop();
        site.assert_files("disk/out", &[("fits", "2"), ("large", &large), ("small", "1")]);
        assert_eq!(site.history_of_statuses(), ["succeeded"; 2]);
    });
}

#[test]
#[ignore = "needs root"]
fn a_full_disk_under_the_journal_loses_nothing() {
    isolated(|| {
        let site = Site::rule("on-success = 'delete'\noverwrite = 'rename'");
        site.sh("mount --mkdir -t tmpfs -o size=4M tmpfs .dropwright");
        let agent = site.watch();
        site.upload("in/a", "1").until_logged(&["published"]);
        site.sh("cat /dev/zero > .dropwright/other || true");
        site.upload("in/b", "2").until_logged(&["journal", "free some space"]);
        assert!(site.exists("in/b") && !site.exists("out/b"));
        site.sh("rm .dropwright/other");
        site.until_gone("in/b");
        agent.stop();
        site.assert_files("out", &[("a", "1"), ("b", "2")]);
    });
}

#[test]
#[ignore = "needs root"]
fn an_input_that_cannot_be_moved_stays_and_is_not_delivered_again() {
    isolated(|| {
        let site = Site::rule("on-success.move = 'disk/done/'\noverwrite = 'rename'");
        site.sh("mount --mkdir -t tmpfs -o size=1M tmpfs disk; head -c 1M /dev/zero > disk/other");
        site.write("in/a", "1").date("in/a", 1);
        for _ in 0..2 {
            site.once().ended("retrying", &["No space left"]);
            assert_eq!((site.names("in"), site.names("disk").len()), (vec!["a".into()], 1));
        }
        site.sh("rm disk/other");
        site.once().succeeded();
        site.assert_files("out", &[("a", "1")]);
        assert_eq!(site.sh("stat -c '%n %Y' disk/done/*"), "disk/done/a 1\n");
        assert!(site.names("in").is_empty() && site.leftovers().is_empty());
    });
}

#[test]
fn below_min_free_space_runs_are_retrying() {
    let site = Site::rule("limits.min-free-space = '1000000GB'");
    site.write("in/a", "1").once().ended("retrying", &["are free at", "min-free-space"]);
    assert!(!site.exists("out") && site.leftovers().is_empty());
    site.write("dropwright.toml", site.text("dropwright.toml").replace("1000000GB", "1kB"));
    site.once().succeeded();
    assert_eq!(site.history_of_statuses(), ["succeeded"]);
}

#[test]
#[ignore = "needs root"]
fn nothing_is_put_under_a_mount_point_while_its_share_is_away() {
    isolated(|| {
        for keys in [
            "target = 'mnt/share/'\non-success = 'delete'",
            "target = 'mnt/share/${input_name}/deep/'\non-success = 'delete'",
            "on-success.move = 'mnt/share/done/'",
        ] {
            let site = Site::rule(keys);
            let mount = "mkdir -p server; mount --mkdir --bind server mnt/share";
            site.sh(mount);
            site.write("in/a", "1").once().succeeded();
            site.write("in/b", "2");
            // Automounters also remove the mount point.
            for (away, left) in
                [("umount mnt/share", "mnt\nmnt/share\n"), ("rmdir mnt/share", "mnt\n")]
            {
                site.sh(away);
                let changed = site.sh("stat -c %z in/b");
                site.once().ended("retrying", &["mnt/share", "not mounted"]);
                assert_eq!(site.sh("stat -c %z in/b"), changed, "it was renamed and put back");
                assert_eq!(site.sh("find mnt"), left);
                assert_eq!(site.names("in"), ["b"]);
            }
            let agent = site.watch();
            site.until_logged(&["not mounted"]);
            site.sh(mount);
            site.until_gone("in/b");
            agent.stop();
            assert_eq!(site.files("server").into_values().collect::<Vec<_>>(), [b"1", b"2"]);
            assert_eq!(site.history_of_statuses(), ["succeeded"; 2]);
        }
    });
}

#[test]
#[ignore = "needs root"]
fn a_share_is_missed_even_before_its_first_run() {
    isolated(|| {
        let site = Site::rule("target = 'share/out/${input_name}/'");
        site.sh("mount --mkdir -t tmpfs tmpfs share");
        site.once().did_nothing();
        site.write("in/a", "1").sh("umount share");
        site.once().ended("retrying", &["not mounted"]);
    });
}

#[test]
#[ignore = "needs root"]
fn a_target_that_is_unmounted_during_the_run_gets_its_file_when_it_is_back() {
    isolated(|| {
        let site = Site::rule(&format!("pipeline = [{GATE}]\non-success = 'delete'"));
        // A short history makes the agent tidy up each second.
        site.set_at_top("keep-history = '1s'");
        site.write("in/a", "1").sh("mkdir server; mount --mkdir --bind server out");
        let agent = site.watch();
        site.until_exists("reached");
        site.sh("umount --lazy out; touch go");
        site.until_logged(&["status=retrying"]);
        assert!(site.names("out").is_empty() && site.exists("in/a"));
        site.sh("mount --bind server out");
        site.until_gone("in/a");
        site.until("the first attempt's staging is gone", || site.leftovers().is_empty());
        agent.stop();
        site.once().did_nothing();
        site.assert_files("server", &[("a", "1")]);
    });
}

#[test]
#[ignore = "needs root"]
fn kept_inputs_do_not_run_again_after_a_remount() {
    isolated(|| {
        let site = Site::rule("");
        site.sh("mount -t tmpfs tmpfs in");
        site.write("in/a", "1").once().succeeded();
        site.sh("cp -a in server; umount in");
        site.once().did_nothing();
        let _share = bindfs(&site, &[], "server", "in");
        site.once().did_nothing();
    });
}

#[test]
#[ignore = "needs root"]
fn a_hung_mount_holds_up_only_the_rules_that_use_it() {
    isolated(|| {
        let rule = |name: &str, from: &str, to: &str| {
            format!("[[rule]]\nname = '{name}'\ninput = '{from}/*'\ntarget = '{to}/'\n")
        };
        let site = Site::new(&format!(
            "workers = 1\n[defaults]\nsettle = '0s'\npoll-interval = '50ms'\non-success = 'delete'\n{}{}{}",
            rule("to", "outbound", "share/out"),
            rule("from", "share/in", "fetched"),
            rule("apart", "in", "out"),
        ));
        site.sh("mkdir -p outbound server/in");
        let share = bindfs(&site, &[], "server", "share");
        let first = site.watch();
        let share = Resumed(share);
        site.upload("outbound/first", "0").until_gone("outbound/first");
        share.0.signal(libc::SIGSTOP);
        site.upload("server/in/a", "1").upload("outbound/b", "2").upload("outbound/c", "3");
        site.until("a run hangs", || site.history_of_statuses().contains(&"running".into()));
        site.upload("in/d", "4").until_gone("in/d");

        // It also stops and starts while the mount hangs.
        // The kernel may keep a thread of the first until the mount answers.
        first.signal(libc::SIGTERM);
        let state = || site.text(&format!("/proc/{}/status", first.0.id()));
        site.until("its main thread ends", || state().contains("zombie"));
        let agent = site.watch();
        site.upload("in/e", "5").until_gone("in/e");
        assert!(site.exists("server/in/a") && site.exists("outbound/b"));

        share.0.signal(libc::SIGCONT);
        first.stop();
        ["server/in/a", "outbound/b", "outbound/c"].iter().for_each(|path| site.until_gone(path));
        agent.stop();
        site.once().ok();
        site.assert_files("server/out", &[("b", "2"), ("c", "3"), ("first", "0")]);
        site.assert_files("fetched", &[("a", "1")]);
        assert!(site.leftovers().is_empty());
    });
}
