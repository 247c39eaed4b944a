//! SFTP servers that are strict, old or not what they seem.

use super::servers::{PASSWORD, Server};
use crate::{
    faults::isolated,
    support::{BINARY, Outcome, Site},
};

const UPLOAD: &str = "target = 'far:'\non-success = 'delete'";

fn edit(site: &Site, from: &str, to: &str) {
    let text = site.text("dropwright.toml");
    assert!(text.contains(from), "{text}");
    site.write("dropwright.toml", text.replace(from, to));
}

#[test]
#[ignore = "needs root and servers"]
fn an_unknown_or_changed_host_key_is_never_accepted() {
    isolated(|| {
        let server = Server::openssh("", "");
        let site = server.site(UPLOAD);
        let offered = server.home.sh("ssh-keygen -l -f host.pub | cut -d' ' -f2");
        edit(&site, "SHA256:", "SHA256:A");
        site.write("in/a", "1").once().ended("retrying", &["host key", offered.trim()]);

        let text = site.text("dropwright.toml");
        edit(
            &site,
            &text[text.find("host-key").unwrap()..=text.find(']').unwrap()],
            "known-hosts = 'known'",
        );
        let line = |key: &str| format!("[127.0.0.1]:2222 {}", server.home.text(key));
        site.write("known", "").once().ended("retrying", &["is unknown"]);
        site.write("known", line("id.pub")).once().ended("retrying", &["has changed"]);
        server.assert_files("", &[]);
        site.write("known", line("host-rsa.pub")).once().succeeded();
        server.assert_files("", &[("a", "1")]);
    });
}

#[test]
#[ignore = "needs root and servers"]
fn a_wrong_password_is_sent_once_and_no_password_is_shown() {
    isolated(|| {
        let server = Server::proftpd();
        let site = server.site(UPLOAD);
        edit(&site, PASSWORD, "${secret:bank}");
        (0..10).for_each(|number| _ = site.write(format!("in/{number}"), "1"));
        let agent = site
            .write("secrets/bank", "wrong-Password")
            .spawn(site.program(BINARY).env("RUST_LOG", "trace"));
        site.until("all have been tried twice", || {
            site.times_logged(&["refuses the login", "status=retrying"]) >= 10
        });
        assert_eq!(server.home.times_logged(&["Login failed"]), 1);
        site.write("secrets/bank", PASSWORD).reload(&agent);
        site.until("all are delivered", || site.names("in").is_empty());
        agent.stop();
        assert_eq!(server.files("").len(), 10);
        let found = Outcome::of(site.program("grep").args([
            "-rl",
            "-e",
            "-Password",
            "agent.log",
            ".dropwright",
        ]));
        assert_eq!(found.exits(1).stdout, "");
    });
}

#[test]
#[ignore = "needs root and servers"]
fn old_algorithms_need_the_key_that_allows_them() {
    isolated(|| {
        let old = "KexAlgorithms diffie-hellman-group14-sha1\nHostKeyAlgorithms ssh-rsa\nCiphers aes128-cbc\nMACs hmac-sha1";
        let server = Server::openssh("", old);
        server.site(UPLOAD).write("in/a", "1").once().ended("retrying", &["legacy-algorithms"]);
        server
            .site_through(server.port, ", legacy-algorithms = true", UPLOAD)
            .write("in/a", "1")
            .once()
            .succeeded();
        server.assert_files("", &[("a", "1")]);
    });
}

#[test]
#[ignore = "needs root and servers"]
fn a_server_without_rename_or_mkdir_gets_no_half_file() {
    isolated(|| {
        let server = Server::openssh("-P rename,posix-rename,mkdir", "");
        let site = server.site(UPLOAD);
        site.write("in/a", "1").once().ended("retrying", &["without a rename"]);
        site.write("in/d/b", "2").once().exits(1).says(&["cannot make the folder"]);
        assert_eq!(site.names("in"), ["a", "d/b"]);
        assert!(server.files("").keys().all(|name| name.starts_with(".dropwright-")));
    });
}

#[test]
#[ignore = "needs root and servers"]
fn a_full_disk_on_the_server_leaves_nothing_there() {
    isolated(|| {
        let server = Server::openssh("", "");
        server.home.sh("mount -t tmpfs -o size=1m tmpfs root");
        let site = server.site(UPLOAD);
        site.write("in/a", "x".repeat(2 << 20)).once().ended("retrying", &["quota"]);
        server.assert_files("", &[]);
        server.home.sh("mount -o remount,size=8m root");
        site.once().succeeded();
        assert_eq!(server.files("")["a"].len(), 2 << 20);
        server.home.sh("umount root");
    });
}

#[test]
#[ignore = "needs root and servers"]
fn a_long_listing_with_odd_names() {
    isolated(|| {
        let server = Server::openssh("", "");
        server.home.sh("mount -t tmpfs tmpfs root; cd root; seq -f %g.old 100000 | xargs touch; echo 1 > $'caf\\xe9.csv'; echo 2 > '..\\a.csv'; echo 3 > b.csv");
        let site = server.site("input = 'far:*.csv'\nexclude = '*.old'");
        site.once().says(&["not UTF-8"]).succeeded();
        site.assert_files("out", &[("b.csv", "3\n")]);
        server.home.sh("umount root");
    });
}

#[test]
#[ignore = "needs root and servers"]
fn a_file_that_is_growing_or_replaced_during_its_run_is_neither_cut_nor_lost() {
    isolated(|| {
        let server = Server::openssh("", "");
        let file = server.home.path("root/a").display().to_string();
        let site = server.site(&format!(
            "input = 'far:*'\nsettle = '1s'\non-success = 'delete'\noverwrite = 'rename'
            pipeline = [{{ op = 'exec', output = 'input', command = ['sh', '-c', 'if rm replace; then echo newer > {file}; fi'] }}]"
        ));
        server.put("a", "");
        std::thread::scope(|scope| {
            scope.spawn(|| {
                server.home.sh("for i in $(seq 20); do printf x >> root/a; sleep 0.1; done")
            });
            site.once().succeeded();
        });
        server.put("a", "old");
        site.write("replace", "").once().ok();
        server.assert_files("", &[]);
        assert_eq!(site.text("out/a"), "x".repeat(20));
        assert_eq!(site.files("out").into_values().next_back().unwrap(), b"newer\n");
    });
}
