//! `init`, `check`, `schema`, `completions` and `man`.

use crate::support::{BINARY, Outcome, Site, zip};

fn rules(rules: &[(&str, &str)]) -> Site {
    let rule = |(name, (input, target)): (char, &(&str, &str))| {
        format!("[[rule]]\nname = '{name}'\ninput = '{input}'\ntarget = '{target}'\n")
    };
    Site::new(&('a'..).zip(rules).map(rule).collect::<String>())
}

#[test]
fn init_writes_a_configuration_that_works_and_replaces_none() {
    let site = Site::empty();
    site.run(&["init", "new"]).ok().prints(&["new/inbox"]);
    let check = site.run(&["check", "-c", "new/dropwright.toml"]).ok().prints(&["ok, 1 rule"]);
    assert!(!check.stderr.contains("rule `"), "{}", check.stderr);
    site.write("new/inbox/a.zip", zip(&[("x", "1")]));
    site.run(&["-c", "new/dropwright.toml", "--once"]).ok();
    site.assert_files("new/out", &[("a/x", "1")]);
    assert_eq!(site.names("new/done"), ["a.zip"]);
    site.run(&["init", "new"]).exits(2).says(&["exists already"]);
}

#[test]
fn check_tells_a_bad_file_from_bad_folders_and_touches_nothing() {
    Site::rule("setle = 1").run(&["check"]).exits(2);
    Site::rule("input = 'missing/*'").run(&["check"]).exits(1).says(&["missing"]);
    Site::rule("").write("out", "").run(&["check"]).exits(1).says(&["out is a file"]);
    let site = Site::rule("require = 'mounted'");
    site.run(&["check"]).ok().says(&["waits for", "mounted"]);
    assert_eq!(site.sh("ls -A"), "dropwright.toml\nin\n");
}

#[test]
fn check_warns_of_a_target_that_is_one_file_by_mistake() {
    let site = Site::rule("target = 'out'");
    site.write("out/a", "").run(&["check"]).exits(1).says(&["is a folder", "in a `/`"]);
}

#[test]
fn check_warns_of_rules_that_hide_each_other() {
    for (earlier, later, hides) in [
        ("in/*", "in/*.zip", true),
        ("in/**", "in/d/*.{zip,tar}", true),
        ("in/*.zip", "in/*.ZIP", true),
        ("in/*.zip", "in/*", false),
        ("in/x*", "in/*", false),
        ("in/*/*", "in/**", false),
        ("in/*.zip", "in/*.{zip,tar}", false),
    ] {
        let site = rules(&[(earlier, "out/"), (later, "out/")]);
        let log = site.write("in/d/f", "").run(&["check"]).ok().stderr;
        assert_eq!(log.contains("`a` hides it"), hides, "{earlier} {later}");
    }
}

#[test]
fn check_warns_of_rules_that_feed_each_other() {
    for (target, input, feeds) in [
        ("mid/", "mid/*", true),
        ("mid/${input_1}/", "mid/d/*", true),
        ("mid/d/", "mid/**", true),
        ("mid/d/", "mid/*", false),
        ("out/", "mid/*", false),
        ("all.csv", "mid/*", false),
    ] {
        let site = rules(&[("in/*", target), (input, "end/")]);
        let log = site.write("mid/d/f", "").run(&["check"]).ok().stderr;
        assert_eq!(log.contains("may feed rule `b`"), feeds, "{target} {input}");
    }
}

#[test]
fn completions_need_no_configuration() {
    let site = Site::empty();
    let script = format!(
        "source <('{BINARY}' completions bash); COMP_WORDS=(dropwright unp); COMP_CWORD=1
        _dropwright dropwright unp dropwright; echo $COMPREPLY"
    );
    assert_eq!(site.sh(&script), "unpack\n");
    for shell in ["zsh", "fish"] {
        site.run(&["completions", shell]).ok().prints(&["strip-components"]);
    }
}

#[test]
fn each_command_has_a_manual_page() {
    let site = Site::empty();
    site.run(&["man", "man/man1"]).ok();
    assert!(site.text("man/man1/dropwright.1").contains(r"\-\-once"));
    assert!(site.text("man/man1/dropwright-unpack.1").contains(r"\-\-strip\-components"));
    site.run(&["man", "man/man1/dropwright.1"]).exits(1).says(&["dropwright.1"]);
}

#[test]
fn check_says_that_once_ignores_a_collect_time() {
    Site::rule("collect = '02:00'").run(&["check"]).ok().says(&["until 02:00", "`--once`"]);
    assert!(!Site::rule("collect = '1h'").run(&["check"]).ok().stderr.contains("`--once`"));
}

#[test]
fn check_warns_of_a_marker_whose_content_would_be_deleted() {
    for (ending, content, on_success, warns) in [
        ("xml", None, "delete", true),
        ("xml", None, "keep", false),
        ("done", Some("order 7"), "delete", true),
        ("done", Some(""), "delete", false),
    ] {
        let site = Site::rule(&format!(
            "ready-marker = '${{input_logical_name}}.{ending}'\non-success = '{on_success}'"
        ));
        if let Some(content) = content {
            site.write("in/a.pdf", "1").write(format!("in/a.{ending}"), content);
        }
        let log = site.run(&["check"]).ok().stderr;
        assert_eq!(log.contains("`companions`"), warns, "{ending} {content:?} {on_success}");
    }
}

#[test]
#[ignore = "needs strace, and waits for 10 s"]
fn check_gives_up_on_a_folder_that_hangs_and_checks_the_other_rules() {
    let site = rules(&[("share/*", "out/"), ("missing/*", "out/")]);
    site.write("share/a", "");
    let mut strace = site.program("strace");
    strace.args(["-f", "-o", "/dev/null", "-e", "inject=statfs:delay_enter=20s", "-P"]);
    strace.arg(site.path("share")).args([BINARY, "check"]);
    Outcome::of(&mut strace).exits(1).says(&["share, which did not answer within 10s", "missing"]);
}
