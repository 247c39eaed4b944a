//! `decrypt` and `encrypt`, with GnuPG at the other end.

mod exchange;
mod keys;
mod refusals;

use crate::support::Site;

const DECRYPT: &str = "{ op = 'decrypt', key-file = 'keys/acme.asc', passphrase = 'pw', signed-by = 'keys/bank.asc' }";
const ENCRYPT: &str = "{ op = 'encrypt', recipients = 'keys/bank.asc', sign-with = 'keys/acme.asc', passphrase = 'pw' }";

/// A GnuPG with a home of its own in a site. Every key has the passphrase `pw`.
pub struct Gpg<'a> {
    site: &'a Site,
    program: String,
}

impl<'a> Gpg<'a> {
    pub fn new(site: &'a Site, program: &str) -> Self {
        site.sh("mkdir -p keys inbox; mkdir -m 700 gnupg; echo 's2k-count 65536' > gnupg/gpg-agent.conf");
        // GnuPG 1.4 makes no database of trust while it is told to trust all, and then misses it.
        site.sh(&format!("'{program}' --homedir gnupg --batch --list-keys"));
        Self { site, program: program.to_owned() }
    }

    /// With the keys `acme` and `bank`. `keys/` gets the secret half of the first, and the public
    /// half of the second.
    pub fn with_keys(site: &'a Site, program: &str, primary: &str, subkey: &str) -> Self {
        let gpg = Self::new(site, program);
        for name in ["acme", "bank"] {
            gpg.generate(name, primary, subkey, "");
        }
        gpg.sh(
            "g -a --export-secret-keys acme > keys/acme.asc; g -a --export bank > keys/bank.asc",
        );
        gpg
    }

    /// Makes a key that signs, with a subkey that encrypts. `more` are further lines of parameters.
    fn generate(&self, name: &str, primary: &str, subkey: &str, more: &str) {
        let kind = |prefix: &str, name: &str, on_curve: &str| match name {
            "RSA" | "DSA" | "ELG-E" => format!("{prefix}-Type: {name}\n{prefix}-Length: 2048"),
            "ed25519" => format!("{prefix}-Type: EDDSA\n{prefix}-Curve: {name}"),
            _ => format!("{prefix}-Type: {on_curve}\n{prefix}-Curve: {name}"),
        };
        let (primary, subkey) = (kind("Key", primary, "ECDSA"), kind("Subkey", subkey, "ECDH"));
        self.site.write(
            "parameters",
            format!("{primary}\nKey-Usage: sign\n{subkey}\nSubkey-Usage: encrypt\nName-Real: {name}\nPassphrase: pw\n{more}\n"),
        );
        self.sh("g --gen-key parameters");
    }

    /// Runs a script in which `g` is this GnuPG.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let loopback = if self.program == "gpg1" { "" } else { "--pinentry-mode loopback" };
        let options = format!(
            "--homedir gnupg --batch --yes --passphrase pw --trust-model always {loopback}"
        );
        self.site.sh(&format!("g() {{ '{}' {options} \"$@\"; }}\n{script}", self.program))
    }

    #[track_caller]
    pub fn read_signed_by_acme(&self, message: &str) -> String {
        self.sh(&format!("g --status-file status -d {message}; grep -q 'GOODSIG .* acme' status"))
    }

    /// Gives the rule these steps, and empties its folders.
    fn use_pipeline(&self, steps: &str) -> &Site {
        self.site.sh("rm -rf in/* out");
        self.site.write("dropwright.toml", Site::pipeline(steps).text("dropwright.toml"))
    }
}

impl Drop for Gpg<'_> {
    fn drop(&mut self) {
        // The agent also ends by itself once its home is gone.
        let _ = self
            .site
            .program("gpgconf")
            .args(["--homedir", "gnupg", "--kill", "gpg-agent"])
            .output();
    }
}

/// Text that compresses, and is long enough for several chunks of a packet.
fn long_text() -> String {
    (0..60_000u64).map(|n| format!("{}\n", n * n)).collect()
}

/// GnuPG 2.5 wrote this with `--force-ocb --symmetric`.
#[test]
fn a_message_with_ocb_opens_with_its_passphrase_alone() {
    let message = include_str!("../../cases/ocb.csv.asc");
    let with = |passphrase: &str, message: &str| {
        let site = Site::pipeline(&format!("{{ op = 'decrypt', passphrase = '{passphrase}' }}"));
        site.write("in/d/a.csv.ASC", message);
        site
    };
    let mailed = format!("\u{feff}Dear all,\r\n\r\n{}Regards\r\n", message.replace('\n', "\r\n"));
    for text in [message, &mailed] {
        let site = with("pw", text);
        site.once().succeeded();
        site.assert_files("out", &[("d/a.csv", "a,b\n1,2\n")]);
    }
    with("other", message).once().failed(&["passphrase is wrong"]);
    with("pw", &message[..message.len() - 9]).once().ended("incomplete", &["cut off"]);
    with("pw", &message.repeat(2)).once().failed(&["more behind the end"]);
    let run = with("pw", &message.replacen("\n\n", "\n", 1)).once().failed(&["not valid"]);
    assert!(!run["error"].as_str().unwrap().contains(['{', '[', '(']), "{run}");
    with("pw", "a,b\n").once().failed(&["not an OpenPGP message", "`when`"]);
}

#[test]
fn steps_without_a_usable_key_are_refused_and_the_input_waits() {
    for (step, words) in [
        ("op = 'decrypt'", "has no key"),
        ("op = 'decrypt', key-file = 'a', signed-by = []", "list of key files is empty"),
        ("op = 'encrypt', sign-with = 'a', recipients = []", "list of key files is empty"),
        ("op = 'encrypt', armor = true", "has no key"),
        ("op = 'encrypt', recipients = 'a', passphrase = 'b'", "no key for it to unlock"),
        ("op = 'decrypt', key-file = '${input_name}.asc'", "no template"),
    ] {
        Site::pipeline(&format!("{{ {step} }}")).once().exits(2).says(&[words]);
    }
    for (key, words) in
        [(None, "cannot read the key file"), (Some("text"), "not a file of OpenPGP keys")]
    {
        let site = Site::pipeline("{ op = 'encrypt', recipients = 'bank.asc' }");
        key.inspect(|key| _ = site.write("bank.asc", key));
        site.write("in/a", "1").once().ended("retrying", &[words, "bank.asc"]);
        assert_ne!(site.run(&["check"]).says(&[words]).code, Some(0));
    }
}
