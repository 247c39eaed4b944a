//! What each key does, and what becomes of paths.

use std::os::unix::fs::PermissionsExt;

use tar::EntryType;

use super::{
    dropped,
    make::{self, compressed, containers, tar, tar_header, tar_member},
    refuses, unpacks, with_action,
};
use crate::support::{Site, zip};

const APPLE_DOUBLE: &str = "\0\x05\x16\x07\0\x02";
const TREE: make::Files<'_> = &[("top/a.csv", "a"), ("top/sub/b.CSV", "bb"), ("top/c.txt", "ccc")];

#[test]
fn selectors_match_before_stripping() {
    for (name, archive) in containers(TREE) {
        let keys = "entry-selector = 'top/*.csv', strip-components = 1";
        let rows = unpacks(keys, name, &archive, &[("a.csv", "a"), ("sub/b.CSV", "bb")]);
        assert_eq!(with_action(&rows, "created"), ["top/a.csv", "top/sub/b.CSV"]);
        assert_eq!(rows.len(), 2);
        unpacks("entry-exclude = 'top/sub/', entry-regex = '^[bc]'", name, &archive, &TREE[2..]);
    }
}

#[test]
fn groups_of_a_selector_or_regex_name_the_target() {
    for keys in ["entry-selector = 'top/*.txt'", "entry-regex = '(.+)\\.txt'"] {
        for steps in [
            format!("{{ op = 'unzip', {keys} }}"),
            format!("{{ op = 'unpack' }}, {{ op = 'filter', {keys} }}"),
        ] {
            let site = Site::rule(&format!("pipeline = [{steps}]\ntarget = 'out/${{entry_1}}.x'"));
            site.write("in/a.zip", zip(TREE)).once().succeeded();
            site.assert_files("out", &[("c.x", "ccc")]);
        }
    }
}

#[test]
fn a_file_that_stripping_leaves_nothing_of_is_skipped() {
    let archive = tar(&[("./", ""), ("./loose", "1"), ("./top/", ""), ("./top/a", "2")]);
    let rows = unpacks("strip-components = 1", "a.tar", archive, &[("a", "2")]);
    assert_eq!(with_action(&rows, "skipped"), ["loose"]);
}

#[test]
fn auto_strips_only_a_folder_that_all_share() {
    let keys = "strip-components = 'auto'";
    for (name, archive) in
        containers(&[("top/a", "1"), ("._top", APPLE_DOUBLE), ("top/sub/b", "2")])
    {
        unpacks(keys, name, archive, &[("a", "1"), ("sub/b", "2")]);
    }
    for odd_one in ["other/c", "c", "._c"] {
        let files = [("top/a", "1"), ("top/b", "2"), (odd_one, "3")];
        containers(&files)
            .into_iter()
            .for_each(|(name, archive)| drop(unpacks(keys, name, archive, &files)));
    }
}

#[test]
fn large_entries_are_skipped_whether_or_not_their_size_is_declared() {
    let rows = unpacks("max-entry-size = 2", "a.zip", zip(TREE), &TREE[..2]);
    assert_eq!(with_action(&rows, "skipped"), ["top/c.txt"]);
    unpacks("max-entry-size = 3", "a.gz", compressed("gz", b"123"), &[("a", "123")]);
    dropped("max-entry-size = 3", "a.gz", compressed("gz", b"1234")).once().ended("empty", &[]);

    let site = Site::pipeline("{ op = 'filter', max-entry-size = 2, entry-exclude = '*.log' }");
    site.write("in/a", "12").write("in/b", "123").write("in/c.log", "").once().ok();
    site.assert_files("out", &[("a", "12")]);
}

#[test]
fn the_later_of_two_entries_with_one_path_wins() {
    for (name, archive) in containers(&[("a", "first"), ("b", "b"), ("./a", "second")]) {
        let rows = unpacks("", name, archive, &[("a", "second"), ("b", "b")]);
        assert_eq!(with_action(&rows, "skipped"), ["a"], "{name}");
    }
    let site = Site::pipeline("{ op = 'unpack' }, { op = 'pack' }");
    site.write("in/a.tar", tar(&[("a", "first"), ("a", "second")])).once().failed(&["a"]);
}

#[test]
fn paths_stay_below_the_target() {
    for (name, archive) in containers(&[("/etc/a", "1"), ("C:/b", "2"), ("c:d..e", "3")]) {
        unpacks("", name, archive, &[("etc/a", "1"), ("b", "2"), ("c:d..e", "3")]);
    }
    for (name, archive) in containers(&[("fine", "1"), ("a/../../evil", "2")]) {
        refuses("", name, archive, "failed", &["evil", ".."]);
    }
    refuses("", "a.zip", make::zip(&[("..\\evil", "")]), "failed", &[".."]);
}

#[test]
fn system_files_are_dropped_unless_kept() {
    let names = ["__MACOSX/a", "d/.DS_Store", "Thumbs.db", "d/Desktop.ini", "~$a.docx", "Icon\r"];
    let mut files = vec![("a", "1"), ("d/._notes", "no AppleDouble"), ("d/._a", APPLE_DOUBLE)];
    files.extend(names.map(|name| (name, "2")));
    for (name, archive) in containers(&files) {
        assert_eq!(unpacks("", name, &archive, &files[..2]).len(), 2);
        unpacks("system-files = 'keep'", name, &archive, &files);
    }
}

#[test]
fn each_required_glob_must_match_an_entry_after_stripping() {
    let keys = "strip-components = 'auto', require-entries = ['./index.html', 'assets/']";
    let whole = [("dist/index.html", "1"), ("dist/assets/a.css", "2")];
    for (name, archive) in containers(&whole) {
        unpacks(keys, name, archive, &[("index.html", "1"), ("assets/a.css", "2")]);
    }
    for (name, archive) in containers(&[("dist/README", ""), ("dist/assets/index.html", "")]) {
        refuses(keys, name, archive, "failed", &["matches \"./index.html\";", "require-entries"]);
    }
}

#[test]
fn symbolic_links_are_skipped_unless_kept() {
    let files = [("d/a", "1"), ("link", "-> d/a")];
    assert_eq!(with_action(&unpacks("", "a.tar", tar(&files), &files[..1]), "skipped"), ["link"]);
    unpacks("links = 'keep'", "a.tar", tar(&files), &files);
}

#[test]
fn hard_links_become_files() {
    let files = [
        ("a", "old"),
        ("b", "=> a"),
        ("c", "=> b"),
        ("d", "=> a"),
        ("a", "new"),
        ("d", "own"),
        ("e", "=> a"),
    ];
    let archive = compressed("gz", &tar(&files));
    unpacks(
        "",
        "a.tgz",
        &archive,
        &[("a", "new"), ("b", "old"), ("c", "old"), ("d", "own"), ("e", "new")],
    );
    unpacks("entry-selector = 'c'", "a.tgz", &archive, &[("c", "old")]);
    unpacks("", "twice.tar", tar(&[("a", "1"), ("a", "=> a")]), &[("a", "1")]);
    refuses("", "a.tar", tar(&[("b", "=> gone")]), "failed", &["hard link", "gone"]);
}

#[test]
fn empty_folders_are_recreated_on_request() {
    let archive = tar(&[("full/", ""), ("full/a", "1"), ("full/empty/", "")]);
    for wanted in [false, true] {
        let site = dropped(&format!("empty-folders = {wanted}"), "a.tar", &archive);
        site.once().succeeded();
        assert_eq!(site.path("out/full/empty").is_dir(), wanted);
    }
}

#[test]
fn of_the_mode_only_executable_is_kept_and_devices_are_skipped() {
    let mut script = tar_header("run", EntryType::Regular, 0);
    script.set_mode(0o6700);
    let pipe = tar_header("pipe", EntryType::Fifo, 0);
    let site = dropped(
        "",
        "a.tar",
        [tar_member(script, b""), tar_member(pipe, b""), tar(&[("a", "")])].concat(),
    );
    let run = site.once().succeeded();
    let mode = |path| site.path(path).metadata().unwrap().permissions().mode();
    assert_eq!((mode("out/run") & 0o7100, mode("out/a") & 0o7111), (0o100, 0));
    assert_eq!(with_action(&site.rows(&run), "skipped"), ["pipe"]);
}

#[test]
fn entries_keep_their_time() {
    let rows = unpacks("", "a.zip", zip(&[("a", "")]), &[("a", "")]);
    assert!(rows[0]["entry_update_time"].as_str().unwrap().starts_with("2024-05-06T07:08:10"));
}

#[test]
fn depth_opens_archives_inside() {
    let deepest = zip(&[("z.csv", "z")]);
    let inner = make::zip(&[("y.csv", &b"y"[..]), ("y.txt", b""), ("deepest.zip", &deepest)]);
    let document = zip(&[("[Content_Types].xml", ""), ("sheet.csv", "")]);
    let outer = make::zip(&[
        ("d/inner.ZIP", inner),
        ("d/x.csv.gz", compressed("gz", b"x")),
        ("t.tar.xz", compressed("xz", &tar(&[("t.csv", "t")]))),
        ("nameless", zip(&[("n.csv", "n")])),
        ("book.xlsx", document.clone()),
        ("book", document),
    ]);
    let two = [("d/inner/y.csv", "y"), ("d/x.csv", "x"), ("t/t.csv", "t"), ("nameless/n.csv", "n")];
    unpacks("depth = 2, entry-selector = '*.csv'", "a.zip", &outer, &two);
    let three = [&two[..], &[("d/inner/deepest/z.csv", "z")]].concat();
    unpacks("depth = 3, entry-selector = '*.csv'", "a.zip", &outer, &three);
    let site = dropped("depth = 8, entry-selector = 'book*'", "a.zip", &outer);
    site.once().succeeded();
    assert_eq!(site.names("out"), ["book", "book.xlsx"]);
}

#[test]
fn archive_variables_name_the_archives_around_an_entry() {
    let site = Site::rule(
        "pipeline = [{ op = 'unpack', id = 'first' }, { op = 'unpack', when = '*.tar' }]
         target = 'out/${archive_logical_name:first}/${archive_name}/'",
    );
    site.write("in/a.zip", make::zip(&[("b.tar", tar(&[("c", "1")]))])).once().succeeded();
    site.assert_files("out", &[("a/b.tar/c", "1")]);
}

#[test]
fn a_name_outside_its_encoding_is_refused() {
    let archive = make::replaced(
        make::replaced(make::zip(&[("X.txt", "1")]), b"X.", b"\x9b"),
        b"X.",
        b"\x9b",
    );
    unpacks("name-encoding = 'cp850'", "a.zip", &archive, &[("ø.txt", "1")]);
    refuses("name-encoding = 'shift_jis'", "a.zip", &archive, "failed", &["name-encoding"]);
}

#[test]
fn passwords_are_tried_in_order_and_never_shown() {
    for format in ["zip", "7z"] {
        let sender =
            Site::pipeline(&format!("{{ op = 'pack', format = '{format}', password = 's3cret' }}"));
        sender.write("in/a.txt", "text").once().succeeded();
        let (name, archive) = sender.files("out").pop_first().unwrap();
        refuses("", &name, &archive, "failed", &["no password"]);
        let outcome = dropped("password = 'guess1'", &name, &archive).once();
        assert!(!format!("{outcome:?}").contains("guess1"));
        outcome.failed(&["password"]);

        let site = dropped(
            "password = 'guess1', password-file = 'pw/${input_logical_name}'",
            &name,
            &archive,
        );
        site.write("pw/a", "\u{feff}guess2\r\ns3cret\r\n").once().succeeded();
        site.assert_files("out", &[("a.txt", "text")]);
    }
    // The file is needed only for an archive that is encrypted.
    unpacks("password-file = 'absent'", "a.zip", zip(TREE), TREE);
}

#[test]
fn bad_settings_stop_the_start() {
    for (keys, words) in [
        ("format = 'tar.gzz'", "`tar.gz`"),
        ("depth = 9", "from 1 to 8"),
        ("name-encoding = 'shiftjis'", "`shift_jis`"),
        ("entry-regex = '*.csv'", "entry-selector"),
    ] {
        dropped(keys, "a.zip", "").once().exits(2).says(&[words]);
    }
}

#[test]
fn what_worked_leaves_out_a_damaged_inner_archive() {
    let site = Site::rule("publish = 'what-worked'\npipeline = [{ op = 'unpack', depth = 2 }]");
    let cut = &super::make::zip(&[("x", "1")])[..40];
    site.write("in/a.zip", super::make::zip(&[("bad.zip", cut), ("ok.txt", b"1")]));
    let run = site.once().ended("partial", &["bad.zip"]);
    assert_eq!(site.table(&run, "entry_path action"), ["bad.zip, failed", "ok.txt, created"]);
}

#[test]
fn a_selector_without_groups_keeps_the_earlier_ones() {
    let site = Site::rule(
        "target = 'out/${entry_1}.csv'\npipeline = [{ op = 'unpack', entry-selector = '*/a.csv' },
          { op = 'filter', entry-regex = 'csv$' }]",
    );
    site.write("in/a.zip", super::make::zip(&[("eu/a.csv", "1"), ("us/a.csv", "2")]));
    site.once().succeeded();
    site.assert_files("out", &[("eu.csv", "1"), ("us.csv", "2")]);
}

#[test]
fn a_skipped_entry_of_unknown_size_is_listed_with_none() {
    let archive = super::make::compressed("gz", &[b'x'; 5000]);
    let site = super::dropped("max-entry-size = 100", "a.gz", archive);
    let rows = site.rows(&site.once().lines()[0]);
    assert!(rows[0]["action"] == "skipped" && rows[0]["entry_size"].is_null(), "{rows:?}");
}
