//! Folders on SFTP servers and in S3 buckets.

mod faults;
mod interference;
mod logins;
mod mistakes;
mod proxy;
mod servers;

pub use servers::Server;

use crate::{faults::isolated, support::zip};

/// What must work alike on every server.
fn whole_job(server: &Server) {
    takes_inputs(server);
    takes_one_fixed_name_and_nothing_too_large(server);
    publishes(server);
    moves_between_places(server);
    waits_for_markers_and_deletes_old_files(server);
    keeps_a_file_that_the_server_deletes_on_reading(server);
    assert_eq!(server.remove_uploads(), 0);
}

fn takes_inputs(server: &Server) {
    let site = server.site(
        "input = 'far:in/**'\npipeline = [{ op = 'unpack' }]\non-success.move = 'far:done/'\non-failure.move = 'far:failed/'",
    );
    server.put("in/acme/a b.zip", zip(&[("a", "1")]));
    server.put("in/b.zip.part", "still being written");
    site.run(&["check"]).ok();
    assert!(site.run(&["why", "far:in/acme/a b.zip"]).ok().stdout.contains("rule `r` takes it"));
    site.run(&["--dry-run", "--json"]).ended("retrying", &["a real run would download"]);
    let run = site.once().succeeded();
    let input = run["inputs"][0].as_str().unwrap();
    assert!(input.contains("://") && input.ends_with("/in/acme/a b.zip"), "{input}");
    site.assert_files("out", &[("a", "1")]);
    assert_eq!(Vec::from_iter(server.files("done").into_keys()), ["acme/a b.zip"]);

    server.put("in/bad.zip", "no archive");
    let run = site.once().failed(&["bad.zip"]);
    assert!(server.files("failed")["bad.zip.error.txt"].contains("status: failed"));
    server.put("failed/bad.zip", zip(&[("mended", "2")]));
    site.run(&["retry", "--json", run["run_id"].as_str().unwrap()]).succeeded();
    assert_eq!((site.text("out/mended").as_str(), server.files("failed").len()), ("2", 0));
    assert_eq!(Vec::from_iter(server.files("in").into_keys()), ["b.zip.part"]);
    assert_eq!(site.names(".dropwright/downloads"), [""; 0]);

    let site = server.site("input = 'far:kept/*'");
    server.put("kept/a", "1");
    site.once().succeeded();
    site.once().did_nothing();
    server.put("kept/a", "22");
    site.once().succeeded();
    site.assert_files("out", &[("a", "22")]);
    assert_eq!(site.names(".dropwright/downloads"), [""; 0]);
}

fn takes_one_fixed_name_and_nothing_too_large(server: &Server) {
    let site = server.site("input = 'far:fixed/a.csv'\non-success = 'delete'");
    server.put("fixed/other", "");
    server.put("fixed/a.csv", "1");
    site.run(&["check"]).ok();
    site.once().succeeded();
    site.once().did_nothing();
    server.site("input = 'far:fixed'").run(&["check"]).exits(1).says(&["is a folder", "`/*`"]);

    let site = server.site(
        "input = 'far:pair/*.csv'\ncompanions = 'a.bin'\nlimits.max-unpacked-size = 100\non-failure.move = 'failed/'",
    );
    server.put("pair/a.csv", "1");
    server.put("pair/a.bin", "x".repeat(101));
    site.once().failed(&["max-unpacked-size"]);
    assert_eq!(server.files("pair").len(), 2);

    for (name, failed) in [("a", "failed/"), ("b", "far:refused/")] {
        let site = server.site(&format!(
            "input = 'far:large-{name}/*'\nready-marker = '${{input_name}}.done'
            limits.max-unpacked-size = 100\non-failure.move = '{failed}'"
        ));
        server.put(&format!("large-{name}/a"), "x".repeat(101));
        server.put(&format!("large-{name}/a.done"), "1");
        site.once().failed(&["max-unpacked-size"]);
        site.once().did_nothing();
        let is_moved = server.files("refused").contains_key("a");
        assert_eq!(is_moved, name == "b" && !server.is_s3);
        assert_eq!(server.files(&format!("large-{name}")).contains_key("a"), !is_moved);
    }
}

fn publishes(server: &Server) {
    let site = server.site("target = 'far:newer/'\noverwrite = 'if-newer'");
    for (text, time, expected) in [("1", 2000, "1"), ("2", 3000, "2"), ("3", 2500, "2")] {
        site.write("in/a", text).date("in/a", time).once().ok();
        if server.keeps_times {
            server.assert_files("newer", &[("a", expected)]);
        }
    }
    for (overwrite, expected) in [
        ("always", &[("a", "new")][..]),
        ("never", &[("a", "old")]),
        ("if-changed", &[("a", "new")]),
        ("rename", &[("a", "old"), ("a (1)", "new")]),
    ] {
        let site = server.site(&format!("target = 'far:{overwrite}/'\noverwrite = '{overwrite}'"));
        server.put(&format!("{overwrite}/a"), "old");
        site.write("in/a", "new").once().ok();
        server.assert_files(overwrite, expected);
    }

    let site = server.site(
        "pipeline = [{ op = 'unpack' }, { op = 'write', when = '*.pdf', target = 'here/' }]\ntarget = 'far:out/'
        done-marker = 'DONE'\nresults = 'far:results/${input_name}.csv'\non-success = 'delete'",
    );
    let large = "0123456789".repeat(1_800_000);
    site.write(
        "in/a.zip",
        zip(&[("d/e/a", "1"), ("empty", ""), ("large", &large), ("b.pdf", "2")]),
    );
    site.once().succeeded();
    assert!(server.files("out").remove("large") == Some(large));
    server.remove("out/large");
    server.assert_files("out", &[("DONE", ""), ("d/e/a", "1"), ("empty", "")]);
    assert!(server.files("results")["a.zip.csv"].contains("/out/d/e/a,"));
    assert_eq!(site.text("here/b.pdf"), "2");

    // The first is a last copy by now.
    site.write("in/a.zip", zip(&[("d/e/a", "3")])).once().succeeded();
    let mut versions = Vec::from_iter(server.files("out/d").into_values());
    versions.sort();
    assert_eq!(versions, ["1", "3"]);
    assert_eq!(site.names(".dropwright/spools"), [""; 0]);
}

fn moves_between_places(server: &Server) {
    let site = server.site("on-success.move = 'far:archive/'");
    for content in ["1", "2"] {
        site.write("in/a", content).once().succeeded();
    }
    server.assert_files("archive", &[("a", "1"), ("a (1)", "2")]);
    assert!(site.names("in").is_empty());

    let site = server.site("input = 'far:archive/*'\ncollect = '1h'\non-success.move = 'done/'");
    site.once().succeeded();
    site.assert_files("done", &[("a", "1"), ("a (1)", "2")]);
    server.assert_files("archive", &[]);
}

fn waits_for_markers_and_deletes_old_files(server: &Server) {
    let site = server.site(
        "input = 'far:marked/*.csv'\nready-marker = '${input_name}.done'\nchecksum-file = '${input_name}.md5'
        target = 'far:brief/'\non-success = 'delete'",
    );
    server.put("marked/a.csv", "1");
    server.put("marked/a.csv.md5", "c4ca4238a0b923820dcc509a6f75849b  a.csv\n");
    site.once().did_nothing().says(&["ready-marker"]);
    server.put("marked/a.csv.done", "");
    site.once().succeeded();
    server.assert_files("marked", &[]);
    server.assert_files("brief", &[("a.csv", "1")]);

    let site = server.site("target = 'far:brief/'\ndelete-outputs-after = '1s'");
    site.write("in/b.csv", "2").once().succeeded();
    site.until("it has expired", || {
        site.once().code == Some(0) && server.files("brief").len() == 1
    });
    server.assert_files("brief", &[("a.csv", "1")]);
}

fn keeps_a_file_that_the_server_deletes_on_reading(server: &Server) {
    let site = server.site(
        "input = 'far:once/*'\npipeline = [{ op = 'exec', output = 'input', command = ['sh', '-c', \
        'touch read; until [ -e deleted ]; do sleep 0.02; done; test -e mended'] }]",
    );
    server.put("once/a", "precious");
    let run = std::thread::scope(|scope| {
        let once = scope.spawn(|| site.once());
        site.until_exists("read");
        server.remove("once/a");
        site.write("deleted", "");
        once.join().unwrap().failed(&["no longer has the file", "downloads"])
    });
    site.once().did_nothing();
    site.write("mended", "").run(&["retry", "--json", run["run_id"].as_str().unwrap()]).succeeded();
    site.assert_files("out", &[("a", "precious")]);
    assert_eq!(site.names(".dropwright/downloads"), [""; 0]);
}

#[test]
#[ignore = "needs root and servers"]
fn a_large_file_arrives_whole_whether_or_not_it_can_go_in_parts() {
    isolated(|| {
        let large: String = (0..15_000_000).map(|number| format!("{number:07x}\n")).collect();
        // The second umask takes the right to write away, so the file must go in one part.
        for options in ["", "-u 0222"] {
            let server = Server::openssh(options, "");
            server.put("out/other", "");
            server.site("target = 'far:out/'").write("in/large", &large).once().succeeded();
            let mut files = server.files("out");
            assert!(files.remove("large").as_ref() == Some(&large));
            assert_eq!(Vec::from_iter(files.into_keys()), ["other"]);
        }
    });
}

/// A large download may become the output itself, which must not show.
#[test]
#[ignore = "needs root and servers"]
fn a_large_download_arrives_like_any_other_file() {
    isolated(|| {
        let (server, large) = (Server::openssh("", ""), "0123456789".repeat(900_000));
        for (keys, folder, mode) in [
            ("", "true", "644"),
            ("", "chmod 600 ROOT/in/*", "640"),
            ("file-mode = '0664'\nmtime = 'now'", "true", "664"),
            ("owner = '4242'", "true", "644"),
            ("on-success.move = 'done/'", "true", "644"),
            ("", "chgrp 4242 out; chmod g+s out", "644"),
            ("", "setfacl -d -m u:4242:rw,o::- out", "660"),
        ] {
            let site = server.site(&format!("input = 'far:in/*'\n{keys}"));
            server.put("in/large", &large);
            server.put("in/small", "1");
            let script = format!("touch -d 2001-02-03 ROOT/in/*; mkdir out; {folder}");
            site.sh(&script.replace("ROOT", server.home.path("root").to_str().unwrap()));
            site.once().ok();
            assert!(site.text("out/large") == large);
            let describe = |name| {
                site.sh(&format!(
                    "cd out; stat -c '%a %h %u %g' {name}; date -r {name} +%Y; getfacl -c {name}"
                ))
            };
            assert_eq!(describe("large"), describe("small"), "{keys} {folder}");
            assert!(describe("large").starts_with(&format!("{mode} 1 ")), "{keys} {folder}");
            assert_eq!(site.names(".dropwright/downloads"), [""; 0]);
            server.home.sh("rm -f root/in/*");
        }
    });
}

macro_rules! servers {
    ($($name:ident: $server:expr;)*) => {$(
        #[test]
        #[ignore = "needs root and servers"]
        fn $name() {
            isolated(|| whole_job(&$server));
        }
    )*};
}

servers! {
    on_openssh: Server::openssh("", "");
    on_openssh_without_extensions: Server::openssh("-P posix-rename,fsetstat,setstat,fsync", "");
    on_proftpd: Server::proftpd();
    on_minio: Server::minio();
    on_seaweedfs: Server::seaweedfs();
}
