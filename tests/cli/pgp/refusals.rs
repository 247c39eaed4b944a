//! Messages that must not get through.

use std::fs;

use super::{DECRYPT, Gpg, long_text};
use crate::support::Site;

/// A site whose rule would show if a byte got past `decrypt`.
fn guarded() -> Site {
    let site = Site::pipeline(&format!("{DECRYPT}, {{ op = 'exec', command = ['tee', 'ran'] }}"));
    site.write("long", long_text()).write("short", "pay 100\n");
    site
}

/// Every input ends in this status, with these words.
#[track_caller]
fn refuses(site: &Site, status: &str, words: &[&str]) {
    let runs = site.once().exits(1).lines();
    assert_eq!(runs.len(), site.names("in").len());
    for run in runs {
        let error = run["error"].as_str().unwrap_or_default();
        assert!(run["status"] == status && words.iter().all(|word| error.contains(word)), "{run}");
    }
    assert!(!site.exists("ran") && site.names("out").is_empty() && site.leftovers().is_empty());
    site.sh("rm in/*");
}

#[test]
#[ignore = "needs GnuPG"]
fn a_message_that_is_cut_anywhere_is_incomplete() {
    let site = guarded();
    let gpg = Gpg::with_keys(&site, "gpg", "ed25519", "cv25519");
    for (number, form) in [
        "-r acme -se long",
        "-r acme -z0 -se long",
        "-r acme -sea short",
        "-s long",
        "-z0 -s short",
        "--clearsign short",
    ]
    .iter()
    .enumerate()
    {
        gpg.sh(&format!("g -u bank -o whole {form}"));
        let whole = fs::read(site.path("whole")).unwrap();
        for length in [40, 96, 97, 110, whole.len() / 2, whole.len() - 30, whole.len() - 8] {
            site.write(format!("in/{number}-{length}.pgp"), &whole[..length]);
        }
    }
    refuses(&site, "incomplete", &["cut off"]);
}

#[test]
#[ignore = "needs GnuPG"]
fn a_message_that_was_changed_or_has_more_behind_it_fails() {
    let site = guarded();
    let gpg = Gpg::with_keys(&site, "gpg", "ed25519", "cv25519");
    for (number, form) in
        ["-r acme -se long", "-r acme -z0 -se long", "-z0 -s long"].iter().enumerate()
    {
        gpg.sh(&format!("g -u bank -o whole {form}"));
        let whole = fs::read(site.path("whole")).unwrap();
        for at in [130, whole.len() / 2, whole.len() - 1] {
            let mut changed = whole.clone();
            changed[at] ^= 1;
            site.write(format!("in/{number}-{at}.pgp"), changed);
        }
    }
    gpg.sh("g -u bank -o - --clearsign short | sed 's/pay 100/pay 900/' > in/clear.asc");
    refuses(&site, "failed", &["was changed"]);

    gpg.sh("g -u bank -r acme -o whole -se short; cat whole whole > in/two.pgp");
    refuses(&site, "failed", &["more behind the end"]);
    gpg.sh("g -u bank -z0 -o whole -s short; cat whole whole > in/a.pgp; g -u bank -o whole -s short; cat whole whole > in/b.pgp");
    refuses(&site, "failed", &[]);
}

#[test]
#[ignore = "needs GnuPG"]
fn only_a_good_signature_by_a_current_key_of_the_sender_counts() {
    let site = guarded();
    let gpg = Gpg::with_keys(&site, "gpg", "ed25519", "cv25519");
    gpg.sh("g -r acme -o in/a.pgp -e short; g -o in/b.pgp --store short");
    refuses(&site, "failed", &["not signed"]);
    gpg.sh("g -u acme -r acme -o in/c.pgp -se short");
    refuses(&site, "failed", &["stranger", "signed-by"]);
    gpg.sh("g -u bank -a -o in/d.asc --detach-sign short");
    refuses(&site, "failed", &["detached"]);

    gpg.generate("former", "ed25519", "cv25519", "Creation-Date: 2020-01-01\nExpire-Date: 1y");
    gpg.sh("g --faked-system-time 20200601T000000 -u former -o in/e.pgp -s short; g -a --export former >> keys/bank.asc");
    refuses(&site, "failed", &["former", "expired on 2020-12-31"]);

    gpg.sh("g -u bank -r acme -o f.pgp -se short; cp keys/bank.asc older");
    gpg.revoke("bank");
    for exports in ["newer", "newer older", "older newer"] {
        gpg.sh(&format!("g -a --export bank > newer; cat {exports} > keys/bank.asc; cp f.pgp in"));
        refuses(&site, "failed", &["bank", "is revoked"]);
    }
}

#[test]
#[ignore = "needs GnuPG 1.4"]
fn a_signature_of_version_3_is_checked_like_any_other() {
    let site = Site::pipeline(DECRYPT);
    let gpg = Gpg::with_keys(&site, "gpg1", "RSA", "RSA");
    site.write("text", "pay 100\nto me\n");
    for (name, form) in [("a", "-r acme -se"), ("b", "-s -z0"), ("c", "-s --textmode")] {
        gpg.sh(&format!("g --force-v3-sigs -u bank -o in/{name}.gpg {form} text"));
    }
    site.once().ok();
    site.assert_files("out", &["a", "b", "c"].map(|name| (name, "pay 100\nto me\n")));
    site.sh("sed 's/pay 100/pay 900/' in/b.gpg > changed; rm -r in/* out; mv changed in/d.gpg");
    refuses(&site, "failed", &["was changed"]);
}

#[test]
#[ignore = "needs GnuPG"]
fn a_message_for_another_key_names_that_key() {
    let site = guarded();
    let gpg = Gpg::with_keys(&site, "gpg", "ed25519", "cv25519");
    let id = gpg.sh("g -u bank -r bank -o in/a.pgp -se short; g --with-colons -k bank | grep ^sub | cut -d: -f5");
    refuses(&site, "failed", &["no key in `key-file`", id.trim()]);
    gpg.sh("g -o in/b.pgp -c short");
    refuses(&site, "failed", &["encrypted with a passphrase"]);

    gpg.use_pipeline("{ op = 'decrypt', key-file = 'keys/acme.asc', passphrase = 'pw' }");
    gpg.sh("g -u bank -o in/c.pgp -s short; g -u bank -o in/d.asc --clearsign short");
    refuses(&site, "failed", &["not encrypted"]);
}

#[test]
#[ignore = "needs GnuPG 1.4"]
fn a_message_without_an_integrity_check_needs_the_key_that_allows_it() {
    let site = Site::pipeline("{ op = 'decrypt', passphrase = 'pw' }");
    let gpg = Gpg::new(&site, "gpg1");
    let send = "echo text | g --disable-mdc --cipher-algo CAST5 -c > in/a.gpg";
    gpg.sh(send);
    refuses(&site, "failed", &["no integrity check", "allow-unprotected"]);
    gpg.use_pipeline("{ op = 'decrypt', passphrase = 'pw', allow-unprotected = true }");
    gpg.sh(send);
    site.once().succeeded();
    site.assert_files("out", &[("a", "text\n")]);
}
