//! `dropwright unpack`.

use crate::support::{Site, zip};

fn site() -> Site {
    let site = Site::empty();
    site.write("d/a.zip", zip(&[("top/x.csv", "1"), ("top/y.txt", "2")]));
    site
}

#[test]
fn it_needs_no_configuration_and_keeps_no_state() {
    let site = site();
    site.run(&["unpack", "d/a.zip"]).ok().prints(&["top/x.csv", "text/csv", "created"]);
    assert_eq!(site.names(""), ["a/top/x.csv", "a/top/y.txt", "d/a.zip"]);
    site.run(&["unpack", "d/a.zip"]).ok().prints(&["replaced"]);
}

#[test]
fn the_step_s_keys_are_flags() {
    for (flags, names) in [
        ("--target out --strip-components 1", &["x.csv", "y.txt"][..]),
        ("--target out/ --strip-components auto --entry-exclude *.csv", &["y.txt"]),
        ("--target out/${entry_1} --entry-selector top/*.csv", &["x"]),
        ("--target out/${archive_logical_name} --entry-regex ^y", &["a/top/y.txt"]),
        ("--target out --max-entry-size 0", &[]),
        ("--target out --dry-run", &[]),
    ] {
        let site = site();
        site.run(&["unpack", "d/a.zip"].into_iter().chain(flags.split(' ')).collect::<Vec<_>>())
            .ok();
        assert_eq!(site.names("out"), names, "{flags}");
    }
}

#[test]
fn every_key_of_the_step_has_a_flag() {
    let site = Site::empty();
    let (schema, help) = (site.run(&["schema"]).stdout, site.run(&["unpack", "--help"]).stdout);
    let keys = crate::reference::step_keys(&schema.parse().unwrap()).remove("unpack").unwrap();
    let lacking: Vec<_> = keys.iter().filter(|key| !help.contains(&format!("--{key}"))).collect();
    assert_eq!(lacking, ["id", "keep-input", "op", "when"]);
}

#[test]
fn bad_flags_are_usage_errors() {
    let site = site();
    site.run(&["unpack", "d/a.zip", "--overwrite", "nevr"]).exits(2).says(&["`never`?"]);
    site.run(&["unpack", "d/a.zip", "--target", "${entry}"]).exits(2).says(&["unknown variable"]);
    site.run(&["unpack", "d/a.zip", "--dry-run", "--target", ""]).exits(2).says(&["empty"]);
    assert_eq!(site.names(""), ["d/a.zip"]);
}

#[test]
fn a_bad_archive_does_not_stop_the_others() {
    let site = site();
    site.write("cut.zip", &zip(&[("x", "1")])[..40]).write("text", "no archive");
    let outcome = site.run(&["unpack", "cut.zip", "text", "none.zip", "d", "d/a.zip", "-t", "out"]);
    outcome.exits(1).says(&["cut.zip", "cannot detect", "none.zip", "not a regular file"]);
    assert_eq!(site.names("out"), ["top/x.csv", "top/y.txt"]);
}

#[test]
fn an_archive_never_overwrites_itself() {
    let site = Site::empty();
    let archive = zip(&[("a.zip", "inner")]);
    site.write("a.zip", &archive).run(&["unpack", "a.zip", "--target", "."]).exits(1);
    assert_eq!(site.files("")["a.zip"], archive);
}

#[test]
fn a_password_is_taken_as_typed() {
    let site = Site::pipeline("{ op = 'pack', password = 'a$$$${env:X}' }");
    site.write("in/a", "1").once().succeeded();
    site.run(&["unpack", "out/a.zip", "--password", "wrong"]).exits(1).says(&["password"]);
    site.run(&["unpack", "out/a.zip", "--password", "wrong", "--password", "a$${env:X}"]).ok();
    site.assert_files("a", &[("a", "1")]);
}

#[test]
fn a_log_filter_for_another_program_hides_no_error() {
    let site = Site::empty();
    let mut command = site.program(crate::support::BINARY);
    command.env("RUST_LOG", "other=debug").args(["unpack", "missing.zip"]);
    crate::support::Outcome::of(&mut command).exits(1).says(&["missing.zip"]);
}

#[test]
fn archives_of_one_name_get_numbered_folders() {
    let site = Site::empty();
    site.write("a/x.zip", zip(&[("f", "1")])).write("b/x.zip", zip(&[("f", "2")]));
    site.write("f", "3").sh("tar -czf x.tar.gz f");
    let all = ["unpack", "a/x.zip", "b/x.zip", "a/x.zip", "x.tar.gz", "--target"];
    site.run(&[&all[..], &["out/${input_logical_name}"]].concat()).ok();
    site.assert_files("out", &[("x/f", "1"), ("x (1)/f", "2"), ("x (2)/f", "3")]);
    site.run(&all[..3]).ok();
    assert_eq!([site.text("x/f"), site.text("x (1)/f")], ["1", "2"]);
    site.run(&[&all[..], &["${input_dir}/${input_logical_name}"]].concat()).ok();
    assert_eq!([site.text("a/x/f"), site.text("b/x/f")], ["1", "2"]);
}
