//! The `exec` step, with programs that every Linux has.

use crate::{
    pack::with_bad_crc,
    support::{BINARY, Site, zip},
};

/// A step that runs a shell script, with further keys.
fn script(text: &str, keys: &str) -> String {
    format!("{{ op = 'exec', command = ['sh', '-c', '''{text} ''', 'sh'], {keys} }}")
}

fn site_with(text: &str, keys: &str) -> Site {
    let site = Site::pipeline(&script(text, keys));
    site.write("in/a.txt", "one\n");
    site
}

/// Waits for the end of the process whose id a script wrote to `pid`.
fn until_gone(site: &Site) {
    let stat = format!("/proc/{}/stat", site.text("pid").trim());
    let is_gone = || std::fs::read_to_string(&stat).map_or(true, |stat| stat.contains(") Z "));
    site.until("the process ends", is_gone);
}

#[test]
fn output_becomes_the_renamed_entry() {
    let site = Site::pipeline(
        "{ op = 'exec', command = ['tr', 'a-z', 'A-Z'], name = '${entry_stem}.up' }",
    );
    site.write("in/a.txt", "one\n").once().succeeded();
    site.assert_files("out", &[("a.up", "ONE\n")]);
}

#[test]
fn full_pipes_do_not_deadlock() {
    let site = site_with("head -c 300000 /dev/zero; tee /dev/stderr", "");
    site.write("in/a.txt", "x".repeat(3_000_000)).once().succeeded();
    assert_eq!(site.text("out/a.txt"), "\0".repeat(300_000) + &"x".repeat(3_000_000));
}

#[test]
fn a_program_need_not_read_all_of_its_input() {
    let site = site_with("head -c 2", "");
    site.write("in/a.txt", "x".repeat(3_000_000)).once().succeeded();
    site.assert_files("out", &[("a.txt", "xx")]);
}

#[test]
fn damage_behind_what_the_program_read_is_found() {
    let text: String = (0..400_000).map(|number| format!("{number}\n")).collect();
    let archive = with_bad_crc(zip(&[("a.txt", &text)]), &text);
    let site = Site::pipeline(&format!("{{ op = 'unpack' }}, {}", script("head -c 2", "")));
    site.write("in/a.zip", archive).once().failed(&["a.txt", "damaged"]);
}

#[test]
fn file_is_a_copy_with_a_plain_name() {
    let check = r#"test -z "$(cat)" && cat "$1" > seen && echo "$1" >> seen && mv "$1" "$1.left""#;
    let site = Site::pipeline(&format!(
        "{{ op = 'exec', command = ['sh', '-c', '{check}', 'sh', '${{file}}'], output = 'input' }}"
    ));
    site.write("in/a $(b).txt", "one\n").once().succeeded();
    let seen = site.text("seen");
    assert!(seen.starts_with("one\n/") && seen.ends_with("/a___b_.txt\n"), "{seen}");
    site.assert_files("in", &[("a $(b).txt", "one\n")]);
    site.assert_files("out", &[("a $(b).txt", "one\n")]);
    assert!(site.leftovers().is_empty());
}

#[test]
fn variables_are_in_the_environment() {
    let print = r#"echo "$DROPWRIGHT_RULE ${DROPWRIGHT_INPUT_1} $DROPWRIGHT_ARCHIVE_NAME $DROPWRIGHT_ENTRY_1 $DROPWRIGHT_ENTRY_MTIME""#;
    let unpack = "{ op = 'unpack', entry-selector = 'd/*.txt' }";
    let site =
        Site::rule(&format!("input = 'in/*.zip'\npipeline = [{unpack}, {}]", script(print, "")));
    site.write("in/q1.zip", zip(&[("d/`x`; y.txt", "")])).once().succeeded();
    site.assert_files("out", &[("d/`x`; y.txt", "r q1 q1.zip `x`; y 2024-05-06T07:08:10+00:00\n")]);
}

#[test]
fn arguments_stay_as_typed() {
    let site = Site::pipeline(
        "{ op = 'exec', command = ['printf', '%s|', '*', '$HOME; a b', '$${file}', '${env:TZ}'] }",
    );
    site.write("in/a", "").once().succeeded();
    site.assert_files("out", &[("a", "*|$HOME; a b|${file}|UTC|")]);
}

#[test]
fn paths_follow_the_configuration_file() {
    let site = Site::pipeline("{ op = 'exec', command = 'my tools/show' }");
    site.write("my tools/show", "#!/bin/sh\ncat beside\n")
        .write("beside", "here")
        .write("in/a", "");
    site.sh(&format!("chmod +x my*/show; cd in; '{BINARY}' --once -c ../dropwright.toml"));
    site.assert_files("out", &[("a", "here")]);
}

#[test]
fn the_program_inherits_neither_systemd_nor_ignored_signals() {
    let site = site_with(r#"echo "${NOTIFY_SOCKET-none}"; grep SigIgn /proc/self/status"#, "");
    site.sh(&format!("trap '' USR1 QUIT; NOTIFY_SOCKET=$PWD/socket '{BINARY}' --once"));
    let text = site.text("out/a.txt");
    // Signals from 32 on are left out: the C library keeps some for itself.
    assert!(text.starts_with("none\n") && text.ends_with("0000000\n"), "{text}");
}

#[test]
fn a_failure_quotes_the_end_of_standard_error_and_no_argument() {
    let site = site_with(": secret; seq 200000 >&2; echo bad key >&2; exit 2", "");
    let run = site.once().failed(&["a.txt", "`sh` exited with status 2", "200000 bad key"]);
    let error = run["error"].as_str().unwrap();
    assert!(error.len() < 1500 && !error.contains("secret"), "{error}");
    assert!(!site.exists("out"));
}

#[test]
fn a_scanner_s_finding_is_quoted() {
    site_with("echo Eicar FOUND; exit 1", "output = 'input'").once().failed(&["Eicar FOUND"]);
}

#[test]
fn passing_troubles_are_tried_again() {
    site_with("exit 75", "").once().ended("retrying", &["status 75"]);
    site_with("exit 3", "retry-exit-codes = [3]").once().ended("retrying", &["status 3"]);
    site_with("exit 75", "retry-exit-codes = []").once().failed(&["status 75"]);
    site_with("kill $$$$", "").once().ended("retrying", &["signal 15"]);
    let missing = Site::pipeline("{ op = 'exec', command = './missing' }");
    missing.write("in/a", "").once().ended("retrying", &["cannot run", "missing"]);
}

#[test]
fn a_timeout_kills_the_process_group() {
    let site = site_with("sleep 1000 & echo $! > pid; wait", "timeout = '2s'");
    site.once().ended("retrying", &["did not finish within 2s", "`timeout`"]);
    until_gone(&site);
}

#[test]
fn a_stop_kills_the_process_group() {
    let site = site_with("sleep 1000 & echo $! > new; mv new pid; wait", "");
    let agent = site.watch();
    site.until("the program runs", || site.exists("pid"));
    agent.stop();
    until_gone(&site);
    assert!(!site.exists("out"));
}

#[test]
fn a_daemon_that_keeps_standard_error_does_not_hold_the_run() {
    let site = site_with("(while test -e in; do sleep 0.1; done) >/dev/null & echo done", "");
    site.once().succeeded();
    site.assert_files("out", &[("a.txt", "done\n")]);
}

#[test]
fn mistakes_stop_the_start() {
    for (keys, words) in [
        ("command = []", "must begin with a program"),
        ("command = '${file}'", "must begin with a program"),
        ("command = 'gpg --decrypt'", "no shell splits"),
        ("command = ['cat', '${entry_name}']", "DROPWRIGHT_ENTRY_NAME"),
        ("command = 'cat', output = 'input', name = 'x'", "unchanged"),
        ("command = 'cat', timeout = '0s'", "no time"),
        ("command = 'cat', retry-exit-codes = [0]", "success"),
    ] {
        let site = Site::pipeline(&format!("{{ op = 'exec', {keys} }}"));
        site.once().exits(2).says(&[words]);
    }
}

#[test]
fn a_rule_that_deletes_inputs_must_say_what_flows_on() {
    for deletes in ["on-success = 'delete'", "on-success.move = 'done/'\ndelete-moved-after = '1d'"]
    {
        let site =
            |keys| Site::rule(&format!("{deletes}\npipeline = [{}]", script("echo OK", keys)));
        site("").once().exits(2).says(&["`sh` prints", "`output = \"input\"`"]);
        for keys in ["output = 'input'", "output = 'stdout'", "name = 'report'"] {
            site(keys).write("in/a", "1").once().succeeded();
        }
    }
}

#[test]
fn printing_nothing_for_a_file_with_content_fails_unless_output_is_set() {
    site_with("true", "").once().failed(&["printed nothing", "`output = "]);
    let by_path = Site::pipeline("{ op = 'exec', command = ['test', '-s', '${file}'] }");
    by_path.write("in/a", "1").once().failed(&["printed nothing"]);
    site_with("true", "").write("in/a.txt", "").once().succeeded();
    let site = site_with("true", "output = 'stdout'");
    site.once().succeeded();
    site.assert_files("out", &[("a.txt", "")]);
}

#[test]
fn a_dry_run_starts_no_program_unless_it_is_asked_to() {
    let site =
        Site::pipeline(&format!("{{ op = 'unpack' }}, {}", script("tee ran", "when = 'b*'")));
    site.write("in/a.zip", zip(&[("a.txt", "1"), ("b.txt", "2")]));
    site.run(&["--dry-run"]).ok().prints(&["out/a.txt", "b.txt", "start `sh`", "--run-commands"]);
    assert!(!site.exists("ran"));
    site.run(&["--dry-run", "--run-commands"]).ok().prints(&["out/b.txt"]);
    assert!(site.exists("ran") && !site.exists("out"));
    site.run(&["--once", "--run-commands"]).exits(2).says(&["--dry-run"]);
}

#[test]
fn what_a_program_that_succeeds_says_is_logged_within_bounds() {
    let step = script("seq 100000 >&2; echo careful >&2; cat", "");
    let site = Site::pipeline(&format!("{{ op = 'unpack' }}, {step}"));
    let names: Vec<_> = (0..30).map(|number| format!("file-{number}")).collect();
    site.write("in/a.zip", zip(&names.iter().map(|name| (&**name, "1")).collect::<Vec<_>>()));
    let log =
        site.once().ok().says(&["file-0: `sh` said: ", "100000 careful", "not logged"]).stderr;
    assert!(log.matches("careful").count() == 10 && log.len() < 15_000, "{log}");
}

#[test]
fn check_names_each_program_that_is_missing() {
    let site = Site::rule(
        "pipeline = [{ op = 'exec', command = 'cat' }, { op = 'exec', command = 'no-such-program' },
          { op = 'exec', command = './plain' }, { op = 'exec', command = 'own', env.PATH = 'bin' }]
        [[notify]]\ncommand = './absent'",
    );
    site.write("plain", "").write("bin/own", "").sh("chmod +x bin/own");
    let words = ["`no-such-program` is not on", "plain is not executable", "absent does not exist"];
    site.run(&["check"]).exits(1).says(&words).prints(&["problems: 3"]);
}
