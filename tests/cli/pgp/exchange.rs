//! What GnuPG writes is read, and the other way round.

use super::{DECRYPT, ENCRYPT, Gpg, long_text};
use crate::support::{BINARY, Outcome, Site, zip};

fn both_ways(program: &str, primary: &str, subkey: &str, forms: &[&str]) {
    let (site, text) = (Site::pipeline(DECRYPT), long_text());
    let gpg = Gpg::with_keys(&site, program, primary, subkey);
    site.write("long", &text).write("empty", "");
    for (number, form) in forms.iter().enumerate() {
        // From a pipe, GnuPG writes a packet in chunks.
        gpg.sh(&format!("cat long | g -u bank {form} > in/{number}.gpg"));
    }
    gpg.sh("g -u bank -r acme -o in/empty.pgp -se empty; g -u bank -r acme -z0 -o in/long.pgp -se long");
    site.once().ok();
    let files = site.files("out");
    assert_eq!(files.len(), forms.len() + 2);
    for (name, content) in files {
        assert!(
            content == if name == "empty" { "" } else { &text }.as_bytes(),
            "{primary}: {name}"
        );
    }

    let armored = ENCRYPT.replace(" }", ", armor = true }");
    let signed = ENCRYPT.replace("recipients = 'keys/bank.asc',", "");
    for (step, ending) in [(ENCRYPT, "pgp"), (&armored, "asc"), (&signed, "pgp")] {
        gpg.use_pipeline(step).write("in/long", &text).write("in/empty", "").once().ok();
        assert!(
            gpg.read_signed_by_acme(&format!("out/long.{ending}")) == text,
            "{primary}: {step}"
        );
        assert_eq!(site.text("status").contains("DECRYPTION_OKAY"), step != signed);
        assert_eq!(gpg.read_signed_by_acme(&format!("out/empty.{ending}")), "");
    }
}

const FORMS: [&str; 10] = [
    "-r acme -se",
    "-r acme -sea",
    "-r acme -se --textmode",
    "-r acme -se --compress-algo bzip2 --cipher-algo 3DES",
    "-r acme -se --compress-algo zip --digest-algo SHA512",
    "-r bank -R acme -u acme -se",
    "-s",
    "-sa",
    "-s -z0",
    "--clearsign",
];

#[test]
#[ignore = "needs GnuPG 1.4"]
fn gnupg_1() {
    both_ways("gpg1", "RSA", "RSA", &FORMS);
}

#[test]
#[ignore = "needs GnuPG"]
fn gnupg_2() {
    both_ways("gpg", "ed25519", "cv25519", &FORMS);
    for kind in ["RSA", "nistp256", "nistp384", "nistp521"] {
        both_ways("gpg", kind, kind, &FORMS[..1]);
    }
}

#[test]
#[ignore = "needs GnuPG 2.4 or later as gpg-new"]
fn a_gnupg_whose_keys_ask_for_its_own_ocb_format() {
    let forms: Vec<_> = FORMS.into_iter().filter(|form| !form.contains("3DES")).collect();
    both_ways("gpg-new", "ed25519", "cv25519", &forms);
}

#[test]
#[ignore = "needs GnuPG"]
fn a_passphrase_alone_opens_a_symmetric_message_and_stays_secret() {
    let site = Site::pipeline(
        "{ op = 'decrypt', passphrase = '${secret:pgp}', name = 'in-${entry_stem}' }, { op = 'unpack' }",
    );
    let gpg = Gpg::new(&site, "gpg");
    site.write("a.zip", zip(&[("b", "2")])).write("secrets/pgp", "sesame-42\n");
    gpg.sh("g --passphrase sesame-42 --set-filename ../../evil -o in/a.zip.gpg -c a.zip; g -o in/b.gpg -c a.zip");
    let outcome =
        Outcome::of(site.program(BINARY).args(["--once", "--json"]).env("RUST_LOG", "trace"))
            .exits(1);
    assert!(outcome.stdout.contains("passphrase is wrong"), "{outcome:?}");
    assert!(!format!("{outcome:?}").contains("sesame"));
    site.assert_files("out", &[("b", "2")]);
}

/// Large content may become an output without being copied, which must not show.
#[test]
#[ignore = "needs GnuPG"]
fn large_content_arrives_as_files_of_their_own_with_the_mode_and_time_of_the_message() {
    let site = Site::empty();
    let (gpg, large) = (Gpg::new(&site, "gpg"), "0123456789".repeat(900_000));
    let decrypt = "{ op = 'decrypt', passphrase = 'pw' }";
    let twice = format!("{decrypt}, {{ op = 'write', target = 'out/copy/', keep-input = true }}");
    for (steps, mode, expected) in [
        (decrypt, "644", "644 1 2001 a\n"),
        (decrypt, "600", "640 1 2001 a\n"),
        (&twice, "644", "644 1 2001 a\n644 1 2001 copy/a\n"),
    ] {
        gpg.use_pipeline(steps).write("large", &large);
        gpg.sh(&format!(
            "mkdir -p in; g -o in/a.gpg -c large; chmod {mode} in/*; touch -d 2001-02-03 in/*"
        ));
        site.once().succeeded();
        assert_eq!(site.sh("find out -type f -printf '%m %n %TY %P\n' | sort"), expected);
        assert!(site.files("out").values().all(|content| *content == large.as_bytes()));
    }
}
