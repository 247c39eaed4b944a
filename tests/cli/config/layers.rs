//! Where settings come from: the file, `[defaults]`, `include` and `[locations]`.

use crate::support::{BINARY, Outcome, Site, zip};

#[test]
fn a_rule_s_own_keys_win_over_the_defaults() {
    let site = Site::new(
        "[defaults]
        settle = '0s'
        target = 'out/${rule}/'
        pipeline = [{ op = 'unpack' }]
        limits = { max-entries = 1 }
        [locations]
        far = 'far'
        [[rule]]
        name = 'a'
        input = 'in/a*'
        [[rule]]
        name = 'b'
        input = 'in/b*'
        pipeline = []
        target-data-uri = '@far'
        [[rule]]
        name = 'c'
        input = 'in/c*'
        limits = { max-ratio = 9 }",
    );
    site.write("in/a.zip", zip(&[("x", "1")])).write("in/b.zip", "as it is").once().ok();
    site.assert_files("out", &[("a/x", "1")]);
    site.assert_files("far", &[("b.zip", "as it is")]);
    site.write("in/c.zip", zip(&[("x", ""), ("y", "")])).once().failed(&["max-entries"]);
}

#[test]
fn included_rules_follow_the_main_file_s_in_name_order() {
    let rule = |name: &str, glob: &str| format!("[[rule]]\nname = '{name}'\ninput = '{glob}'\n");
    let top = "include = 'conf.d/*.toml'\n[defaults]\nsettle = '0s'\ntarget = 'out/${rule}/'\n";
    let site = Site::new(&(top.to_owned() + &rule("main", "in/1")));
    site.write("conf.d/b.toml", rule("b", "in/*")).write("conf.d/a.toml", rule("a", "in/[12]"));
    site.write("conf.d/a.toml.bak", "broken").write("conf.d/.hidden.toml", "broken");
    site.write("in/1", "").write("in/2", "").write("in/3", "").once().ok();
    assert_eq!(site.names("out"), ["a/2", "b/3", "main/1"]);
}

#[test]
fn steps_may_be_tables() {
    let site = Site::rule(
        "[[rule.pipeline]]\nop = 'unzip'\nentry-selector = '*.csv'
        [[rule.pipeline]]\nop = 'decode-csv'
        [[rule.pipeline]]\nop = 'encode'\nformat = 'jsonl'",
    );
    site.write("in/a.zip", zip(&[("a.csv", "n\n1\n"), ("b.txt", "")])).once().succeeded();
    site.assert_files("out", &[("a.jsonl", "{\"n\":\"1\"}\n")]);
}

#[test]
fn paths_start_from_the_file_however_it_is_named() {
    let site = Site::rule("");
    site.write("in/a", "").sh(&format!("cd /; '{BINARY}' --once -c \"$OLDPWD/dropwright.toml\""));
    let by_variable =
        format!("cd in; DROPWRIGHT_CONFIG=../dropwright.toml '{BINARY}' --once --json");
    assert_eq!(site.write("in/b", "").sh(&by_variable).lines().count(), 1);
    assert_eq!(site.names("out"), ["a", "b"]);
    assert!(site.exists(".dropwright"));
    site.run(&["--once", "-c", "other.toml"]).exits(2).says(&["other.toml", "--config"]);
}

#[test]
fn a_tilde_is_the_home_folder() {
    let site = Site::rule("input = '~/in/*'\ntarget = '~/out/'");
    site.write("home/in/a", "").sh(&format!("HOME=$PWD/home '{BINARY}' --once"));
    assert_eq!(site.names("home"), ["in/a", "out/a"]);
}

#[test]
fn a_file_from_a_windows_editor_is_read() {
    let site = Site::rule("");
    let text = format!("\u{feff}state-dir = 'state'\n{}", site.text("dropwright.toml"));
    site.write("dropwright.toml", text.replace('\n', "\r\n")).write("in/a", "").once().succeeded();
    assert!(site.exists("state") && !site.exists(".dropwright"));
}

#[test]
fn a_data_uri_names_its_location_in_the_rows() {
    let site = Site::rule("pipeline = [{ op = 'unzip' }]\ntarget-data-uri = '${entry_path}@tmp'");
    site.write("in/a.zip", zip(&[("world/empty.txt", ""), ("world/foo.txt", "hello")]));
    let mut once = site.program(BINARY);
    let run = Outcome::of(once.args(["--once", "--json"]).env("TMPDIR", site.path("tmp")));
    assert_eq!(
        site.table(&run.succeeded(), "target_data_uri entry_path entry_media_type entry_size"),
        [
            "world/empty.txt@tmp, world/empty.txt, text/plain, 0",
            "world/foo.txt@tmp, world/foo.txt, text/plain, 5"
        ]
    );
    site.assert_files("tmp", &[("world/empty.txt", ""), ("world/foo.txt", "hello")]);
}

#[test]
fn a_data_uri_without_entry_variables_is_a_folder() {
    let site = Site::rule("target-data-uri = '${rule}@share'\n[locations]\nshare = 'mnt'");
    let run = site.write("in/d/a", "").once().succeeded();
    assert_eq!(site.table(&run, "target_data_uri"), ["r/d/a@share"]);
    assert_eq!(site.names("mnt"), ["r/d/a"]);
}

#[test]
fn a_renamed_rule_keeps_its_history() {
    let site = Site::rule("");
    site.write("in/a", "").once().succeeded();
    site.write("dropwright.toml", site.text("dropwright.toml").replace("'r'", "'new'"));
    assert_eq!(site.once().ok().stdout, "");
    assert_eq!(site.run(&["runs", "--rule", "new", "--json"]).ok().lines().len(), 1);
    assert_eq!(site.run(&["runs", "--json"]).lines()[0]["rule"], "new");
}
