//! `when`, `keep-input` and `id` on every step, and the steps that only route: `filter` and `write`.

use crate::support::{Site, zip};

#[test]
fn when_and_keep_input_work_on_every_step() {
    let archive = zip(&[("made", "")]);
    for (op, then, content, made) in [
        ("op = 'unpack'", "", &archive[..], "made"),
        ("op = 'pack', name = 'made'", "", b"1", "made"),
        ("op = 'exec', command = 'cat', name = 'made'", "", b"1", "made"),
        ("op = 'write', target = 'out/made'", "", b"1", "made"),
        ("op = 'decode-csv'", "{ op = 'encode', format = 'xml', id = 'b' }", b"n\n1", "x.xml"),
        ("op = 'decode-json'", "{ op = 'encode', format = 'csv' }", b"{\"n\":1}", "x.csv"),
    ] {
        for keeps in [false, true] {
            let keys = format!("id = 'a', when = '*.IN', keep-input = {keeps}");
            let site = Site::pipeline(&format!("{{ {op}, {keys} }}, {then}"));
            site.write("in/x.in", content).write("in/other", "passes").once().ok();
            let mut files = site.files("out");
            assert_eq!(files.remove("x.in").as_deref(), keeps.then_some(content), "{op}");
            assert_eq!(files.remove("other").unwrap(), b"passes", "{op}");
            assert_eq!(files.into_keys().collect::<Vec<_>>(), [made], "{op}");
        }
    }
}

#[test]
fn a_kept_file_follows_what_was_made_of_it() {
    let site = Site::pipeline("{ op = 'unpack', keep-input = true }");
    let run = site.write("in/a.zip", zip(&[("z", ""), ("b", "")])).once().succeeded();
    assert_eq!(site.table(&run, "entry_path"), ["z", "b", "a.zip"]);
}

#[test]
fn filter_judges_only_what_when_gives_it() {
    let site = Site::pipeline(
        "{ op = 'unpack' }, { op = 'filter', when = '*.log', entry-exclude = 'debug*', max-entry-size = 2 }",
    );
    let files = [("debug.txt", "333"), ("debug.log", "1"), ("big.log", "333"), ("a.log", "1")];
    let run = site.write("in/a.zip", zip(&files)).once().succeeded();
    let rows = ["debug.txt, created", "big.log, skipped", "a.log, created"];
    assert_eq!(site.table(&run, "entry_path action"), rows);
}

#[test]
fn write_routes_and_copies_with_its_own_policy() {
    let site = Site::rule(
        "pipeline = [{ op = 'unpack' },
        { op = 'write', target-data-uri = '@copies', keep-input = true, overwrite = 'rename' },
        { op = 'write', when = '*.pdf', target = 'pdf/' }]\ntarget = 'out/'\n[locations]\ncopies = 'copy'",
    );
    site.write("copy/a.csv", "old").write("out/a.csv", "old");
    site.write("a.csv", "1").write("b.pdf", "2").sh("tar -czf in/a.tgz a.csv b.pdf");
    let run = site.once().succeeded();
    site.assert_files("copy", &[("a.csv", "old"), ("a (1).csv", "1"), ("b.pdf", "2")]);
    site.assert_files("out", &[("a.csv", "1")]);
    site.assert_files("pdf", &[("b.pdf", "2")]);
    assert_eq!(site.table(&run, "target_data_uri")[0], "a (1).csv@copies");
}

#[test]
fn write_is_part_of_the_one_commit() {
    let site = Site::pipeline(
        "{ op = 'write', target = 'copy/', keep-input = true }, { op = 'exec', command = 'false' }",
    );
    site.write("in/a", "").once().failed(&[]);
    assert!(!site.exists("copy") && site.leftovers().is_empty());
}

#[test]
fn a_write_that_takes_everything_needs_no_target() {
    let rule = "[[rule]]\nname = 'r'\ninput = 'in/*'\nsettle = '0s'\n";
    let site = Site::new(&format!("{rule}pipeline = [{{ op = 'write', target = 'w/' }}]"));
    site.write("in/a", "1").once().succeeded();
    site.assert_files("w", &[("a", "1")]);
    let site =
        Site::new(&format!("{rule}pipeline = [{{ op = 'write', target = 'w/', when = 'a' }}]"));
    site.once().exits(2).says(&["`target` is missing"]);
}
