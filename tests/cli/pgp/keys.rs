//! Key files as people save them, and keys that cannot be used.

use super::{DECRYPT, ENCRYPT, Gpg};
use crate::support::Site;

impl Gpg<'_> {
    /// Revokes a key, and exports it again.
    pub(super) fn revoke(&self, name: &str) {
        self.sh(&format!(
            "sed 's/^:-/-/' $(grep -l '^uid .* {name}$' gnupg/openpgp-revocs.d/*) | g --import
            g -a --export {name} > keys/{name}.asc"
        ));
    }
}

#[test]
#[ignore = "needs GnuPG"]
fn key_files_may_be_binary_joined_or_saved_on_windows() {
    let site = Site::pipeline(DECRYPT);
    let gpg = Gpg::with_keys(&site, "gpg", "ed25519", "cv25519");
    // The bank signs with a subkey from now on.
    gpg.sh(
        "g --quick-add-key $(g --with-colons -k bank | grep -m1 ^fpr | cut -d: -f10) ed25519 sign",
    );
    for (number, export) in [
        "g --export bank > keys/bank.asc; g --export-secret-keys > keys/acme.asc",
        "(g -a --export acme; g -a --export bank) > keys/bank.asc; g -a --export-secret-subkeys acme > keys/acme.asc",
        "g -a --export bank | sed 's/^/  /; s/$/\\r/' | iconv -t UTF-16 > keys/bank.asc",
    ].iter().enumerate() {
        gpg.sh(&format!("{export}; echo {number} | g -u bank -r acme -se > in/{number}.pgp"));
        site.once().succeeded();
        assert_eq!(site.text(&format!("out/{number}")), format!("{number}\n"));
        site.run(&["check"]).ok();
    }
}

#[test]
#[ignore = "needs GnuPG"]
fn trouble_with_our_own_key_never_fails_the_input() {
    let site = Site::pipeline(DECRYPT);
    let gpg = Gpg::with_keys(&site, "gpg", "ed25519", "cv25519");
    gpg.sh("g --export acme > keys/public.asc");
    for (number, (from, to, words)) in [
        ("'pw'", "'other'", "does not unlock"),
        ("passphrase = 'pw',", "", "is locked"),
        ("keys/acme.asc", "keys/public.asc", "only the public half"),
    ]
    .into_iter()
    .enumerate()
    {
        gpg.use_pipeline(&DECRYPT.replace(from, to));
        gpg.sh(&format!("echo 1 | g -u bank -r acme -se > in/{number}.pgp"));
        site.once().ended("retrying", &[words]);
        assert_ne!(site.run(&["check"]).says(&[words]).code, Some(0));
    }
}

#[test]
#[ignore = "needs GnuPG"]
fn a_recipient_s_key_must_be_good_today() {
    let site = Site::pipeline(ENCRYPT);
    let gpg = Gpg::with_keys(&site, "gpg", "ed25519", "cv25519");
    assert!(!site.run(&["check"]).ok().stderr.contains("expires"));
    let waits = |name: &str, words: &str| {
        gpg.use_pipeline(&ENCRYPT.replace("bank", name)).write(format!("in/{name}"), "1");
        gpg.sh(&format!("g -a --export {name} > keys/{name}.asc"));
        site.once().ended("retrying", &[name, words]);
        assert_ne!(site.run(&["check"]).says(&[words]).code, Some(0));
        assert!(site.names("out").is_empty());
    };
    gpg.revoke("bank");
    waits("bank", "is revoked");
    gpg.generate("former", "ed25519", "cv25519", "Creation-Date: 2020-01-01\nExpire-Date: 1y");
    waits("former", "expired on 2020-12-31");

    // Its owner renews it, for a short while.
    gpg.sh("key=$(g --with-colons -k former | grep -m1 ^fpr | cut -d: -f10); sub=$(g --with-colons -k former | grep ^fpr | tail -1 | cut -d: -f10)
        g --quick-set-expire $key 20d; g --quick-set-expire $key 20d $sub; g -a --export former > keys/former.asc");
    site.run(&["check"]).ok().says(&["former", "expires on"]);
    let run = site.once().succeeded();
    assert!(site.table(&run, "detail")[0].contains("expires on"));
    assert_eq!(gpg.read_signed_by_acme("out/former.pgp"), "1");
}

#[test]
#[ignore = "needs GnuPG"]
fn a_key_of_another_kind_is_named() {
    for (primary, subkey, words) in
        [("DSA", "ELG-E", "ElGamal"), ("brainpoolP256r1", "brainpoolP256r1", "Brainpool")]
    {
        let site = Site::pipeline("{ op = 'encrypt', recipients = 'keys/bank.asc' }");
        let gpg = Gpg::with_keys(&site, "gpg", primary, subkey);
        site.write("in/a", "1").once().ended("retrying", &[words]);
        gpg.use_pipeline(DECRYPT);
        gpg.sh("echo 1 | g -u bank -r acme -se > in/b.pgp");
        site.once().ended("retrying", &[words]);
    }
}
