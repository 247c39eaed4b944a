//! The `discard` step.

use crate::support::{Site, zip};

#[test]
fn discarded_entries_are_listed_and_do_not_keep_their_input() {
    let site = Site::rule(
        "on-success = 'delete'
        pipeline = [{ op = 'unpack' }, { op = 'discard', when = ['*.nfo', 'Sample/'] }]",
    );
    site.write("in/a.zip", zip(&[("a.mkv", "1"), ("a.nfo", "2"), ("Sample/s.mkv", "3")]));
    let rows = site.table(&site.once().succeeded(), "entry_path action");
    assert_eq!(rows, ["a.mkv, created", "a.nfo, discarded", "Sample/s.mkv, discarded"]);
    site.assert_files("out", &[("a.mkv", "1")]);
    assert!(site.names("in").is_empty());
}

#[test]
fn a_rule_that_discards_everything_needs_no_target() {
    let rule = "[[rule]]\nname = 'r'\ninput = 'in/*.bak'\nsettle = '0s'\non-success = 'delete'";
    let site = Site::new(&format!("{rule}\npipeline = [{{ op = 'discard' }}]"));
    let run = site.write("in/a.bak", "1").write("in/b.txt", "2").once().succeeded();
    assert_eq!(site.table(&run, "entry_path action"), ["a.bak, discarded"]);
    assert_eq!(site.names("in"), ["b.txt"]);

    let some = Site::new(&format!("{rule}\npipeline = [{{ op = 'discard', when = 'x*' }}]"));
    some.once().exits(2).says(&["`target` is missing"]);
    Site::pipeline("{ op = 'discard' }, { op = 'pack' }")
        .once()
        .exits(2)
        .says(&["no entry reaches"]);
}
