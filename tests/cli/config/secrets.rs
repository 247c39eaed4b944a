//! `${secret:NAME}`, and keeping passwords, tokens and URLs from programs.

use crate::support::{BINARY, Outcome, Site};

/// Packs with the password `typed`, which `unpack` must then find in `out/a.zip`.
#[track_caller]
fn assert_password(site: &Site, environment: &str, password: &str) {
    site.write("in/a", password).sh(&format!("{environment} '{BINARY}' --once"));
    site.run(&["unpack", "out/a.zip", "--dry-run"]).exits(1);
    site.run(&["unpack", "out/a.zip", "--dry-run", "--password", password]).ok();
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn a_secret_is_a_credential_or_else_a_file_in_the_secrets_folder() {
    let site = Site::pipeline("{ op = 'pack', password = '${secret:zip}' }");
    site.once().exits(2).says(&["dropwright.toml:", "the secret `zip`", "secrets/zip"]);
    assert_password(site.write("secrets/zip", " one $$ \n"), "", " one $$ ");
    assert_password(site.write("secrets/zip", utf16("zwö\r\n")), "CREDENTIALS_DIRECTORY=in", "zwö");
    assert_password(site.write("given/zip", "three"), "CREDENTIALS_DIRECTORY=given", "three");
    assert_password(site.write("keys/zip", "four").set_at_top("secrets-dir = 'keys'"), "", "four");
}

#[test]
fn a_secret_is_read_again_on_a_reload() {
    let site = Site::pipeline(
        "{ op = 'exec', command = ['printenv', 'KEY'], env = { KEY = '${secret:key}' } }",
    );
    let agent = site.write("secrets/key", "old").write("in/a", "").watch();
    site.until_exists("out/a");
    site.write("secrets/key", "new");
    agent.signal(libc::SIGHUP);
    site.until_logged(&["reloaded"]);
    site.write("in/b", "").until_exists("out/b");
    agent.stop();
    site.assert_files("out", &[("a", "old\n"), ("b", "new\n")]);
}

#[test]
fn a_secret_is_refused_where_it_would_be_shown() {
    for keys in [
        "target = 'out/${secret:key}/'",
        "input = 'in/${secret:key}/*'",
        "pipeline = [{ op = 'exec', command = ['echo', '${secret:key}'] }]",
        "[[notify]]\ncommand = ['echo', '${secret:key}']",
    ] {
        Site::rule(keys).write("secrets/key", "x").once().exits(2).says(&["would be shown"]);
    }
    let site = Site::pipeline("{ op = 'pack', password = '${secret:../dropwright.toml}' }");
    site.once().exits(2).says(&["without a folder"]);
}

#[test]
fn a_password_file_may_be_utf16() {
    let site = Site::pipeline("{ op = 'pack', password-file = 'password.txt' }");
    assert_password(site.write("password.txt", utf16("größe\r\n")), "", "größe");
    site.write("password.txt", b"gr\xf6\xdfe").write("in/b", "");
    site.once().ended("retrying", &["password.txt", "save it as UTF-8"]);
}

/// A rule whose program and notification run `script`, in a configuration that reads three secrets.
fn run_with_secrets(script: &str, env: &str) -> (Site, Outcome) {
    let command = format!("command = ['sh', '-c', '''{script}''']\nenv = {{ {env} }}");
    let site = Site::rule(&format!(
        "[[rule.pipeline]]\nop = 'unpack'\nwhen = '*.zip'\npassword = '${{env:ZIP}}'
        [[rule.pipeline]]\nop = 'exec'\noutput = 'input'\n{command}
        [[notify]]\non = ['succeeded', 'failed']\n{command}
        [[notify]]\non = 'partial'\nurl = '${{env:HOOK}}'
        [http]\ntoken = '${{env:TOKEN}}'"
    ));
    site.write("in/a", "1").write("secrets/key", "SECRET-first line\nSECRET-second line\n");
    let variables = [
        ("ZIP", "SECRET-zip"),
        ("HOOK", "http://me:SECRET-hook@127.0.0.1/"),
        ("TOKEN", "SECRET-token"),
        ("PGPASSWORD", "SECRET-pg"),
        ("PLAIN", "visible"),
    ];
    let outcome = Outcome::of(site.program(BINARY).args(["--once", "--json"]).envs(variables));
    (site, outcome)
}

#[test]
fn a_program_gets_only_the_secrets_of_its_env() {
    let (site, outcome) = run_with_secrets("env >> seen", "GIVEN = '${env:ZIP}'");
    outcome.succeeded();
    let seen = site.text("seen");
    let secrets: Vec<_> = seen.lines().filter(|line| line.contains("SECRET-")).collect();
    assert_eq!(secrets, ["GIVEN=SECRET-zip"; 2]);
    assert_eq!(seen.matches("PLAIN=visible").count(), 2);
}

#[test]
fn what_a_program_prints_is_quoted_without_secrets() {
    let env = "A = '${env:TOKEN} ${env:PGPASSWORD} ${env:HOOK} ${secret:key}', B = '${env:ZIP}'";
    for code in [0, 1] {
        let script = format!("echo \"got $A and\" SECRET-hook $PLAIN >&2; exit {code}");
        let (_, outcome) = run_with_secrets(&script, env);
        assert!(!format!("{outcome:?}").contains("SECRET"), "{outcome:?}");
        let quotes = outcome.stderr.matches("got *** *** *** *** *** and *** visible");
        assert!(quotes.count() >= 2, "{outcome:?}");
    }
    // The quote is the last 1,000 bytes, which begin inside this secret.
    let (_, outcome) = run_with_secrets("printf '%s%0996d' $B 0 >&2; exit 1", env);
    assert!(!outcome.stderr.contains("-zip"), "{outcome:?}");
    outcome.failed(&["status 1: ***000"]);
}
