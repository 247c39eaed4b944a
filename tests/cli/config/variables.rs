//! The value of each template variable, and that no value leads out of the target root.

use crate::support::{BINARY, Site, zip};

#[test]
fn every_input_and_entry_variable() {
    let variables = [
        ("input_name", "Q1.tar.gz"),
        ("input_logical_name", "Q1"),
        ("input_extension", "tar.gz"),
        ("input_path", "acme/Q1.tar.gz"),
        ("input_subdir", "acme"),
        ("input_media_type", "application/gzip"),
        ("input_mtime", "2021-03-05"),
        ("input_mtime:%H:%M", "01:30"),
        ("input_1", "acme"),
        ("entry_0", "data/a.csv"),
        ("entry_1", "a"),
        ("entry_path", "data/a.csv"),
        ("entry_dir", "data"),
        ("entry_name", "a.csv"),
        ("entry_stem", "a"),
        ("entry_extension", "csv"),
        ("entry_mtime:%Y%m%d", "20200102"),
        ("archive_name", "Q1.tar.gz"),
        ("archive_logical_name", "Q1"),
        ("column:n", "x/y"),
        ("row_number:3", "001"),
        ("rule", "r"),
        ("env:TZ", "XXX-2"),
    ];
    let template: String = variables.iter().map(|(name, _)| format!("${{{name}}}|")).collect();
    let site = Site::rule(&format!(
        "input = 'in/*/*'\npipeline = [{{ op = 'unpack', entry-selector = 'data/*.csv' }}, {{ op = 'decode-csv' }},
        {{ op = 'encode', format = 'text', template = '{template}$$|${{input_size}}|${{input_dir}}|${{hostname}}' }}]"
    ));
    site.write("data/a.csv", "n\nx/y\n").sh(&format!(
        "mkdir in/acme; tar --mtime '2020-01-02 12:00' -czf in/acme/Q1.tar.gz data/a.csv
        touch -d '2021-03-04 23:30' in/acme/*; TZ=XXX-2 '{BINARY}' --once"
    ));
    let known: String = variables.iter().map(|(_, value)| format!("{value}|")).collect();
    let rest =
        site.sh(r#"printf '$|%s|%s|%s' $(stat -c%s in/acme/*) "$(realpath in/acme)" $(uname -n)"#);
    assert_eq!(site.text("out/data/a.txt"), known + &rest);
}

#[test]
fn run_variables_are_fixed_for_a_run() {
    let site = Site::rule(
        "pipeline = [{ op = 'unpack' }]\ntarget = 'out/${entry_name}/${run_id}/${uuid}/${now:%Y%f}'",
    );
    let run = site.write("in/a.zip", zip(&[("a", ""), ("b", "")])).once().succeeded();
    let names = site.names("out");
    assert_eq!(names[0][1..], names[1][1..]);
    let parts: Vec<&str> = names[0].split('/').collect();
    assert_eq!(run["run_id"], parts[1]);
    assert_eq!(parts[2].len(), 36);
    assert_eq!(parts[3][..4], run["started"].as_str().unwrap()[..4]);
}

#[test]
fn an_archive_is_named_by_nearness_or_by_its_step() {
    let site = Site::rule(
        "pipeline = [{ op = 'unpack', id = 'outer' }, { op = 'unpack' }]
        target = 'out/${archive_logical_name:outer}/${archive_name}/${entry_name}'",
    );
    site.write("b.zip", zip(&[("c", "")])).sh("tar -cf in/a.tar b.zip");
    site.once().succeeded();
    assert_eq!(site.names("out"), ["a/b.zip/c"]);
}

#[test]
fn extract_here_and_beside() {
    for (target, expected) in [("${input_dir}", "in/d/x"), ("${input_dir}/../up/", "in/up/x")] {
        let site = Site::rule(&format!("pipeline = [{{ op = 'unpack' }}]\ntarget = '{target}'"));
        site.write("in/d/a.zip", zip(&[("x", "1")])).once().succeeded();
        assert_eq!(site.text(expected), "1");
        assert_eq!(site.once().ok().stdout, "", "what a rule published is not its input");
    }
}

#[test]
fn empty_segments_vanish() {
    let site = Site::rule("target = 'out/${input_subdir}/${entry_extension}/${entry_name}'");
    site.write("in/a", "").once().succeeded();
    assert_eq!(site.names("out"), ["a"]);
}

#[test]
fn no_value_makes_a_dot_segment() {
    let site = Site::rule(
        "input = 'in/a*z'\npipeline = [{ op = 'unpack', entry-selector = 'x*y*z' }]
        target = 'out/${input_1}/${entry_1}/.${entry_2}/f'",
    );
    site.write("in/a..z", zip(&[("x..y.z", "")])).once().succeeded();
    assert_eq!(site.names("out"), ["_/_/_/f"]);
}

#[test]
fn a_value_cannot_make_a_relative_target_absolute() {
    let site = Site::rule("target = '${input_subdir}/out/'");
    site.write("in/a", "").once().succeeded();
    assert_eq!(site.names("out"), ["a"]);
}
