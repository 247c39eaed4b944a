//! Locations and remote paths that stop the start. No server is needed.

use crate::support::Site;

const SFTP: &str = "url = 'sftp://me@127.0.0.1:1/x', password = 'SECRET'";
const S3: &str = "url = 's3://b/x', endpoint = 'http://127.0.0.1:1', access-key-id = 'a', secret-access-key = 'SECRET'";

#[track_caller]
fn refused(location: &str, keys: &str, words: &[&str]) {
    let site = Site::rule(keys);
    let outcome = site.set_at_top(&format!("locations.far = {{ {location} }}")).once();
    assert!(!outcome.exits(2).says(words).stderr.contains("SECRET"));
}

#[test]
fn a_location_with_a_mistake() {
    for (location, words) in [
        ("url = 'ftp://me@host/'", "`ftp://` is not supported"),
        ("url = 'sftp://me:SECRET@host/'", "move it to the key `password`"),
        ("url = 'sftp://host/'", "names no user"),
        ("url = 'sftp://me@host/'", "no way to log in"),
        ("url = 'sftp://me@host/', key-file = 'absent'", "cannot read the key"),
        (&format!("{SFTP}, region = 'x'"), "`region` means nothing"),
        (&format!("{SFTP}, host-key = 'ab:cd'"), "SHA256:"),
        (&format!("{SFTP}, hostkey = 'x'"), "`host-key`?"),
        (&format!("{S3}, key-file = 'x'"), "`key-file` means nothing"),
    ] {
        refused(location, "", &[words, "dropwright.toml:1:"]);
    }
}

#[test]
fn a_key_that_the_place_cannot_serve() {
    for (location, keys, words) in [
        (SFTP, "target = 'far:out/'\noverwrite = 'replace-folder'", "on an SFTP server"),
        (SFTP, "target = 'far:out/'\nowner = 0", "setting an owner"),
        (SFTP, "target = 'far:out/'\nstaging-dir = 'here'", "`staging-dir`"),
        (SFTP, "input = 'far:in/*/'", "whole folders"),
        (S3, "target = 'far:out/'\noverwrite = 'backup'", "on S3"),
        (S3, "target = 'far:out/'\nfile-mode = '0600'", "setting a mode"),
        (SFTP, "target = 'me@host:out/'", "does not lead to a server"),
        (SFTP, "ready-marker = 'far:go'", "takes no location"),
        (S3, "target = 'fra:out/'", "`./fra:`"),
        (S3, "target = 'sftp://me:SECRET@host/in/'", "url = \"sftp://me@host/\""),
    ] {
        refused(location, keys, &[words]);
    }
}

#[test]
fn a_name_with_a_colon_can_be_local_and_a_location_can_be_a_folder() {
    let site = Site::rule("target = './far:out/'\non-success.move = 'share:done/'");
    site.set_at_top("locations.share = 'mnt'").write("in/a", "1").once().succeeded();
    assert_eq!((site.text("far:out/a"), site.text("mnt/done/a")), ("1".into(), "1".into()));
}

#[test]
fn a_server_that_is_away_holds_up_no_other_rule() {
    for location in [SFTP, S3] {
        let site = Site::rule(
            "input = 'in/a'\ntarget = 'far:'\non-success = 'delete'\n[[rule]]\nname = 'near'\ninput = 'in/b'\ntarget = 'out/'",
        );
        site.set_at_top(&format!("locations.far = {{ {location} }}"))
            .write("in/a", "1")
            .write("in/b", "2");
        let mut ends = site.once().exits(1).ends();
        ends.sort();
        assert_eq!(ends, ["a retrying", "b succeeded"]);
        assert!(site.exists("in/a"));
        site.run(&["check"]).exits(1);
    }
}
