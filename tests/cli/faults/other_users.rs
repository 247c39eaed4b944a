//! What other users of the machine can read, and where they can send a run's files.

use super::{bindfs, isolated, tap};
use crate::support::{BINARY, Outcome, Site, zip};

const UNPACK: &str = "pipeline = [{ op = 'unpack' }]";

/// `--once` under the usual umask, whatever that of the tests is.
fn once(site: &Site) -> Outcome {
    Outcome::of(site.program("sh").args(["-c", "umask 022; exec \"$0\" --once --json", BINARY]))
}

fn modes(site: &Site, paths: &str) -> String {
    site.sh(&format!("stat -c %a {paths} | xargs")).trim_end().to_owned()
}

#[test]
fn no_other_user_can_enter_a_staging_folder() {
    for (keys, flag) in [("", "--once"), ("staging-dir = 'work'", "--once"), ("", "--dry-run")] {
        let site = Site::rule(&format!("{UNPACK}\n{keys}"));
        site.write("in/a.zip", zip(&[("sub/secret", "1")])).sh("mkdir -m 2775 out; mkdir tmp");
        let mut closed = Vec::new();
        let mut command = site.program(BINARY);
        command.arg(flag).env("TMPDIR", site.path("tmp"));
        let outcome = tap::run(&mut command, &site.path(""), false, |call| {
            if call.name == "create" && call.paths[0].ends_with("secret") {
                let top: std::path::PathBuf = call.paths[0].iter().take(2).collect();
                closed.push(modes(&site, top.to_str().unwrap()).ends_with("700"));
            }
            tap::Verdict::Allow
        });
        outcome.ok();
        assert_eq!(closed, [true], "{keys} {flag}");
    }
}

#[test]
fn what_others_could_not_read_gives_an_output_that_they_cannot_read() {
    let site = Site::pipeline(
        "{ op = 'unpack', when = '*.tar' }, \
        { op = 'exec', when = '*.txt', command = ['cat'], name = '${entry_name}.out' }",
    );
    site.sh("umask 022; touch open closed closed.txt in/plain in/input; echo > script
        chmod 600 closed closed.txt in/input; chmod 700 script
        mkdir -m 700 own; touch own/file; tar -cf in/a.tar open closed closed.txt script own
        mv open inner; tar -cf in/b.tar inner; chmod 640 in/b.tar");
    once(&site).ok();
    assert_eq!(modes(&site, "out/{plain,open}"), "644 644");
    assert_eq!(
        modes(&site, "out/{input,closed,closed.txt.out,inner,script,own/file}"),
        "640 640 640 640 750 640"
    );
}

#[test]
fn a_file_made_of_several_inputs_is_as_closed_as_the_most_closed() {
    for steps in [
        "{ op = 'pack', name = 'all.zip' }",
        "{ op = 'decode-csv' }, { op = 'encode', format = 'json', name = 'all.json' }",
    ] {
        let site = Site::rule(&format!("collect = '1h'\npipeline = [{steps}]"));
        for (time, name) in (1..).zip(["in/a.csv", "in/b.csv", "in/c.csv"]) {
            site.write(name, "n\n1\n").date(name, time);
        }
        site.sh("chmod 644 in/*; chmod 600 in/b.csv");
        once(&site).succeeded();
        assert_eq!(modes(&site, "out/all.*"), "640", "{steps}");
    }
}

#[test]
fn a_replaced_file_or_folder_stays_closed_unless_a_mode_is_set() {
    for (keys, expected) in [
        ("", "750 640 644"),
        ("overwrite = 'backup'", "750 640 644"),
        ("overwrite = 'replace-folder'", "750 640 644"),
        ("overwrite = 'replace-folder'\nfile-mode = '0664'\ndir-mode = '0775'", "775 664 664"),
    ] {
        let site = Site::rule(&format!("{UNPACK}\n{keys}"));
        let archive = zip(&[("a", "1"), ("b", "1")]);
        site.write("in/1.zip", archive).sh("chmod 644 in/*");
        once(&site).succeeded();
        site.write("in/2.zip", zip(&[("a", "2"), ("b", "2")]));
        site.sh("chmod 644 in/2.zip; chmod 600 out/a; chmod 750 out");
        once(&site).succeeded();
        assert_eq!(modes(&site, "out out/a out/b"), expected, "{keys}");
    }
}

#[test]
fn a_folder_that_a_move_makes_is_no_more_open_than_the_input_folder() {
    for (keys, expected) in [("", "750 750 750 750"), ("dir-mode = '0770'", "770 770 770 770")] {
        let site = Site::rule(&format!(
            "{UNPACK}\n{keys}\non-success.move = 'done/'\non-failure.move = 'failed/'"
        ));
        site.write("in/sub/a.zip", zip(&[("a", "1")])).write("in/sub/b.zip", "no archive");
        site.sh("chmod 750 in; chmod 755 in/sub");
        once(&site).exits(1);
        assert_eq!(site.names("failed"), ["sub/b.zip", "sub/b.zip.error.txt"]);
        assert_eq!(modes(&site, "{done,failed}{,/sub}"), expected);
    }
}

#[test]
#[ignore = "needs root and bindfs"]
fn a_share_that_leaves_a_file_more_open_than_asked_gets_no_file() {
    isolated(|| {
        for refusal in ["--chmod-deny", "--chmod-ignore"] {
            let site = Site::rule("file-mode = '0600'\non-success = 'delete'");
            let _share = bindfs(&site, &[refusal, "--create-with-perms=a+r"], "server", "out");
            site.write("in/a", "1").once().ended("retrying", &["0600", "0644", "`file-mode`"]);
            assert!(site.names("server").is_empty() && site.exists("in/a"));
        }
    });
}

#[test]
#[ignore = "needs root"]
fn below_a_folder_like_tmp_no_file_goes_into_what_another_user_has_made() {
    for trap in [
        "mkdir -p shared/x/y; chown 4242 shared/x",
        "mkdir -p shared/x/y; chown 4242 shared/x/y",
        "ln -s ../theirs shared/x; chown -h 4242 shared/x",
        "mkdir shared/z; chown 4242 shared/z; ln -s z shared/x",
    ] {
        let site = Site::rule("target = 'shared/x/y/'\non-success = 'delete'");
        site.write("in/a", "1").sh(&format!("mkdir -m 1777 shared; mkdir theirs; {trap}"));
        site.once().failed(&["belongs to another user", "shared"]);
        assert!(site.names("theirs").is_empty() && !site.exists("shared/x/y/a"));

        // Where not everyone can write, the administrator has laid that way.
        site.sh("chmod 755 shared");
        site.run(&["retry", "--failed", "--json"]).succeeded();
    }
}

#[test]
#[ignore = "needs root"]
fn a_folder_that_another_user_makes_at_the_last_moment_gets_no_file() {
    let site = Site::rule("target = 'shared/x/'");
    site.write("in/a", "1").sh("mkdir -m 1777 shared");
    let mut command = site.program(BINARY);
    let outcome = tap::run(command.args(["--once", "--json"]), &site.path(""), false, |call| {
        if call.name == "rename" && call.paths[1].starts_with("shared") {
            site.sh("install -d -o 4242 shared/x");
        }
        tap::Verdict::Allow
    });
    outcome.ended("retrying", &["belongs to another user"]);
    site.sh("rmdir shared/x");
    site.once().succeeded();
    site.assert_files("shared", &[("x/a", "1")]);
}

#[test]
#[ignore = "needs root"]
fn owner_group_and_mode_can_be_those_of_each_input() {
    let keys = "owner = 'input'\ngroup = 'input'\nfile-mode = 'input'\ncollect = '1h'";
    let site = Site::rule(&format!("{UNPACK}\n{keys}\ntarget = 'out/${{input_logical_name}}/'"));
    site.write("in/a.zip", zip(&[("x", "1")])).write("in/b.zip", zip(&[("y", "2")]));
    site.sh("mkdir out; chown 4001:4002 in/a.zip; chown 4003:4004 in/b.zip
        chmod 600 in/a.zip; chmod 664 in/b.zip");
    once(&site).succeeded();
    assert_eq!(
        site.sh("stat -c '%u:%g %a' out/{a,a/x,b,b/y}"),
        "4001:4002 755\n4001:4002 600\n4003:4004 755\n4003:4004 664\n"
    );
}
