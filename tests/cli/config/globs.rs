//! Which files and entries a glob takes, and its groups.

use crate::support::{Site, zip};

/// What a rule with these keys delivers of these inputs.
fn taken(keys: &str, inputs: &[&str]) -> Vec<String> {
    let site = Site::rule(keys);
    inputs.iter().for_each(|name| _ = site.write(format!("in/{name}"), ""));
    site.once().ok();
    site.names("out")
}

#[test]
fn input_globs() {
    let inputs = ["a.zip", "B.ZIP", "c.csv", "d/e.zip", "d/f/g.zip"];
    for (keys, expected) in [
        ("input = 'in/*.zip'", &["B.ZIP", "a.zip"][..]),
        ("input = 'in/*.zip'\ncase-sensitive = true", &["a.zip"]),
        ("input = 'in/*/*.zip'", &["d/e.zip"]),
        ("input = 'in/**/?.zip'", &["B.ZIP", "a.zip", "d/e.zip", "d/f/g.zip"]),
        ("input = 'in/[b-c].{zip,csv}'", &["B.ZIP", "c.csv"]),
        ("input = ['in/*.csv', 'in/d/*']", &["c.csv", "e.zip"]),
        ("input = 'in/'", &["B.ZIP", "a.zip", "c.csv"]),
        ("exclude = ['d/*', 'b.*']", &["a.zip", "c.csv"]),
    ] {
        assert_eq!(taken(keys, &inputs), expected, "{keys}");
    }
}

#[test]
fn an_excluded_folder_may_lie_at_any_depth_unless_a_slash_anchors_it() {
    let inputs = ["Film/Sample/a", "Film/Samples/b", "Film/c/Sample", "Sample/d"];
    assert_eq!(taken("exclude = 'Sample/'", &inputs), inputs[1..3]);
    assert_eq!(taken("exclude = '/Sample/'", &inputs), inputs[..3]);
}

#[test]
fn composed_and_decomposed_accents_match() {
    assert_eq!(taken("input = 'in/m\u{fc}?.csv'", &["Mu\u{308}e\u{301}.csv"]).len(), 1);
}

#[test]
fn each_wildcard_of_the_input_is_a_group() {
    let keys = "input = 'in/**/?[0-9]-*.{csv,txt}'
        target = 'out/${input_5}/${input_4}/${input_3}${input_2}/${input_1}/${input_0}'";
    assert_eq!(taken(keys, &["a/b/q1-x.TXT"]), ["TXT/x/1q/a/b/a/b/q1-x.TXT"]);
}

#[test]
fn three_ways_to_drop_the_top_folder() {
    for (keys, target) in [
        ("strip-components = 1", "out/"),
        ("entry-selector = 'archive-name/*'", "out/${entry_1}"),
        (r"entry-regex = '^(\w+)\.(txt)$'", "out/${entry_1}.${entry_2}"),
    ] {
        let site =
            Site::rule(&format!("pipeline = [{{ op = 'unpack', {keys} }}]\ntarget = '{target}'"));
        site.write("in/a.zip", zip(&[("archive-name/file.txt", "1")])).once().succeeded();
        site.assert_files("out", &[("file.txt", "1")]);
    }
}

#[test]
fn entry_globs_cross_folders_and_fall_back_on_the_name() {
    for (glob, expected) in [
        ("top/*", &["top/a.csv", "top/sub/b.csv"][..]),
        ("b.*", &["b.txt", "top/sub/b.csv"]),
        ("top/sub/", &["top/sub/b.csv"]),
        ("/b.*", &["b.txt"]),
    ] {
        let site = Site::pipeline(&format!("{{ op = 'unpack', entry-selector = '{glob}' }}"));
        let files = [("b.txt", ""), ("top/a.csv", ""), ("top/sub/b.csv", "")];
        site.write("in/a.zip", zip(&files)).once().succeeded();
        assert_eq!(site.names("out"), expected, "{glob}");
    }
}

#[test]
fn an_excluded_folder_is_left_out_at_any_depth_unless_it_begins_with_a_slash() {
    let paths = ["Film/Sample/a", "Film/Samples/a", "Film/b/Sample", "Sample/a"];
    for (glob, left) in [("Sample/", &paths[1..3]), ("/Sample/", &paths[..3])] {
        let site = Site::rule(&format!("exclude = '{glob}'"));
        paths.iter().for_each(|path| _ = site.write(format!("in/{path}"), "1"));
        site.once().ok();
        assert_eq!(site.names("out"), left, "{glob}");

        let site = Site::pipeline(&format!("{{ op = 'unpack', entry-exclude = '{glob}' }}"));
        site.write("in/a.zip", zip(&paths.map(|path| (path, "1")))).once().succeeded();
        assert_eq!(site.names("out"), left, "{glob}");
    }
}

#[test]
fn an_entry_glob_takes_a_variable_of_the_environment() {
    let site = Site::rule("exclude = '${env:PREFIX}*'");
    site.write("in/secret.txt", "1").write("in/open.txt", "2");
    site.sh(&format!("PREFIX=secret {} --once", crate::support::BINARY));
    assert_eq!(site.names("out"), ["open.txt"]);
}
