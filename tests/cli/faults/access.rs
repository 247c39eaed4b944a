//! Where files are staged, and the owner, group, mode and ACL that they arrive with.

use super::{bindfs, isolated, open_to_all};
use crate::{
    readiness::GATE,
    support::{BINARY, Outcome, Site, zip},
};

const UNPACK: &str = "pipeline = [{ op = 'unpack' }]";

fn archive() -> Vec<u8> {
    zip(&[("a", "1"), ("sub/b", "2")])
}

/// `--once` as the user 4242, who has no capabilities.
fn once_as_user(site: &Site) -> Outcome {
    open_to_all(&site.path(""));
    site.sh(&format!("cp -n {BINARY} dropwright || true; chown 4242 ."));
    let user = ["--reuid=4242", "--regid=4242", "--clear-groups"];
    Outcome::of(site.program("setpriv").args(user).args(["./dropwright", "--once", "--json"]))
}

#[test]
fn with_a_staging_dir_nothing_hidden_lies_at_the_target() {
    let site =
        Site::rule(&format!("pipeline = [{{ op = 'unpack' }}, {GATE}]\nstaging-dir = 'work'"));
    site.write("in/a.zip", archive()).write("out/other", "0");
    let agent = site.watch();
    site.until("something is staged", || site.exists("reached") && !site.leftovers().is_empty());
    assert!(site.leftovers().iter().all(|path| path.starts_with(site.path("work"))));
    site.write("go", "").until_logged(&["published"]);
    agent.stop();
    site.assert_files("out", &[("a", "1"), ("other", "0"), ("sub/b", "2")]);
    assert!(site.leftovers().is_empty());
}

#[test]
#[ignore = "needs root"]
fn a_staging_dir_on_another_mount_is_named_as_the_fault() {
    isolated(|| {
        let site = Site::rule("staging-dir = 'work'");
        site.write("in/a", "1").sh("mount --mkdir -t tmpfs tmpfs work");
        site.run(&["check"]).says(&["`staging-dir` must be on the mount"]);
        site.once().ended("retrying", &["another mount", "staging-dir"]);
        assert!(!site.exists("out") && site.leftovers().is_empty());
    });
}

#[test]
fn modes_are_set_on_what_the_run_makes_and_on_nothing_else() {
    let keys = "file-mode = '0604'\ndir-mode = '0705'\ndone-marker = 'DONE'\ntarget = 'out/new/'";
    let site = Site::rule(&format!("{UNPACK}\n{keys}"));
    site.write("in/a.zip", archive()).sh("mkdir -m 770 out");
    site.once().succeeded();
    assert_eq!(
        site.sh("find out -printf '%p %m\n' | LC_ALL=C sort"),
        "out 770\nout/new 705\nout/new/DONE 604\nout/new/a 604\nout/new/sub 705\nout/new/sub/b 604\n"
    );
}

#[test]
#[ignore = "needs root"]
fn owner_and_group_are_set_and_the_setgid_bit_is_passed_on() {
    let site =
        Site::rule(&format!("{UNPACK}\nowner = 'nobody'\ngroup = 'daemon'\ndir-mode = '0750'"));
    site.write("in/a.zip", archive()).sh("mkdir -m 2775 out");
    site.once().succeeded();
    assert_eq!(site.sh("stat -c '%U %G' out/a out/sub out/sub/b"), "nobody daemon\n".repeat(3));
    assert_eq!(site.sh("stat -c '%U %a' out out/sub"), "root 2775\nnobody 2750\n");
}

#[test]
#[ignore = "needs root and setfacl"]
fn files_arrive_as_if_they_had_been_created_in_place() {
    let shared = |folder: &str, id: u32| {
        format!("chgrp {id} {folder}; chmod 2770 {folder}; setfacl -d -m u:{id}:rwx,o::- {folder};")
    };
    for (keys, folders) in [
        ("", shared("out", 4001)),
        ("", shared("out", 4001) + &shared("out/old", 4002)),
        ("staging-dir = 'work'", shared("out", 4001) + &shared("work", 4003)),
        ("staging-dir = 'work'", shared("out/old", 4002) + &shared("work", 4003)),
    ] {
        // `exec` makes its output as a scratch file, which is then renamed.
        let steps = "{ op = 'unpack' }, { op = 'exec', when = 'b', command = ['cat'] }";
        let site = Site::rule(&format!("pipeline = [{steps}]\n{keys}"));
        let names = ["a", "b", "old/a", "old/b", "new/a", "new/b", "old/new/a"];
        site.write("in/a.zip", zip(&names.map(|name| (name, "1"))));
        site.sh(&format!("mkdir -p out/old work; {folders} cp -a out expected"));
        site.sh(&format!("cd expected; mkdir new old/new; touch {}", names.join(" ")));
        site.once().succeeded();
        let access = |top| site.sh(&format!("cd {top}; find . | sort | xargs getfacl -n"));
        assert_eq!(access("out"), access("expected"), "{keys} {folders}");
    }
}

#[test]
#[ignore = "needs root and bindfs"]
fn a_share_that_refuses_modes_and_owners_gets_its_files_with_a_warning() {
    isolated(|| {
        let site = Site::rule(&format!("{UNPACK}\nfile-mode = '0600'\nowner = 'nobody'"));
        let _share = bindfs(&site, &["--chmod-deny", "--chown-deny"], "server", "out");
        site.write("in/a.zip", archive()).once().says(&["publishing all the same"]).succeeded();
        site.assert_files("server", &[("a", "1"), ("sub/b", "2")]);
    });
}

#[test]
#[ignore = "needs root"]
fn without_permission_a_run_is_retrying_until_it_is_given() {
    isolated(|| {
        let site =
            Site::rule("on-success = 'delete'\non-failure.move = 'failed/'\noverwrite = 'rename'");
        site.write("in/a", "1").sh("mkdir -m 755 out; chmod 600 in/a; chmod 755 in");
        for (denied, remedy) in
            [("in/a", "chmod 644 in/a"), ("out", "chmod 733 out"), ("in/a", "chmod 777 in")]
        {
            once_as_user(&site).ended("retrying", &[denied, "Permission denied"]);
            site.sh(remedy);
        }
        once_as_user(&site).succeeded();
        site.assert_files("out", &[("a", "1")]);
        assert!(site.names("in").is_empty() && site.leftovers().is_empty());

        site.write("in/b", "2").sh("chmod 644 in/b");
        once_as_user(&site).says(&["cannot tell", "CAP_LEASE"]).succeeded();
    });
}

#[test]
#[ignore = "needs root"]
fn a_folder_that_this_user_could_not_move_stops_the_run_before_anything_is_visible() {
    let site = Site::rule(&format!("{UNPACK}\ndir-mode = '0555'"));
    site.write("in/a.zip", archive()).write("out/other", "0").sh("chown 4242 out");
    once_as_user(&site).ended("retrying", &["`dir-mode`", "CAP_DAC_OVERRIDE"]);
    assert_eq!((site.names("out"), site.leftovers()), (vec!["other".into()], vec![]));
}
