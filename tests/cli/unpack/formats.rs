//! Telling formats apart, and their odd corners.

use std::{fs, path::Path};

use serde_json::Value;
use tar::EntryType;

use super::{
    dropped,
    make::{self, COMPRESSIONS, Stored, compressed, containers, tar, tar_header, tar_member},
    refuses, unpacks,
};
use crate::support::{Site, zip};

const ONE: make::Files<'_> = &[("d/a.txt", "text")];

#[test]
fn cases() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases");
    let cases: Vec<Value> =
        serde_json::from_slice(&fs::read(folder.join("cases.json")).unwrap()).unwrap();
    let cases: Vec<_> = cases.iter().filter(|case| case["pipeline"][0]["op"] == "unpack").collect();
    assert_eq!(cases.len(), 18);
    for case in cases {
        let keys = case["pipeline"][0].as_object().unwrap().iter().filter(|(key, _)| *key != "op");
        let keys: String = keys.map(|(key, value)| format!("{key} = {value},")).collect();
        let name = case["file"].as_str().unwrap();
        let archive = fs::read(folder.join(name)).unwrap();
        if let Some(files) = case["files"].as_object() {
            let files: Vec<_> =
                files.iter().map(|(path, text)| (&**path, text.as_str().unwrap())).collect();
            unpacks(&keys, name, archive, &files);
        } else {
            let words = case["message"].as_str();
            refuses(&keys, name, archive, case["status"].as_str().unwrap(), words.as_slice());
        }
    }
}

#[test]
fn content_outweighs_the_name() {
    for (_, archive) in containers(ONE) {
        unpacks("", "a.gz", archive, ONE);
    }
    for format in COMPRESSIONS {
        unpacks("", "a.zip", compressed(format, &tar(ONE)), ONE);
        unpacks("", "a.csv.dat", compressed(format, b"text"), &[("a.csv", "text")]);
    }
    unpacks("", "a", tar(&[("BZh91AY", "1")]), &[("BZh91AY", "1")]);
    refuses("", "a.txt", "just some text", "failed", &["cannot detect archive format"]);
    refuses("", "a.ZIP", "just some text", "failed", &["not zip"]);
}

#[test]
fn a_given_format_is_obeyed() {
    let site = dropped("format = 'gz'", "a.tar.gz", compressed("gz", &tar(ONE)));
    site.once().succeeded();
    assert_eq!(site.files("out")["a.tar"], tar(ONE));
    refuses("format = '7z'", "a.zip", zip(ONE), "failed", &["not 7z"]);
}

#[test]
fn members_are_joined_and_trailing_bytes_ignored() {
    for format in &COMPRESSIONS[..5] {
        let (one, two) = (compressed(format, b"one"), compressed(format, b"two"));
        let archive = [&one[..], &two, &[0; 40], &one, b"trailing bytes"].concat();
        unpacks("", &format!("a.{format}"), archive, &[("a", "onetwoone")]);
    }
    let skippable = b"\x5a\x2a\x4d\x18\x02\0\0\0..";
    unpacks("", "a", [skippable, &compressed("zst", b"1")[..], skippable].concat(), &[("a", "1")]);
}

#[test]
fn self_extracting_programs_are_opened() {
    for (name, archive) in containers(ONE).into_iter().filter(|(name, _)| *name != "a.tar") {
        unpacks("", &format!("{name}.exe"), [b"MZ a program", &archive[..]].concat(), ONE);
    }
}

#[test]
fn a_zip_inside_a_cut_zip_is_not_taken_for_it() {
    let outer = make::zip(&[("inner.zip", zip(ONE))]);
    let cut = &outer[..outer.len() - 30];
    refuses("", "a.zip", cut, "incomplete", &[]);
    refuses("", "a.zip", [b"a prefix", cut].concat(), "incomplete", &[]);
}

#[test]
fn a_cut_archive_inside_a_whole_one_has_failed() {
    for (name, inner) in containers(ONE) {
        let outer = make::zip(&[(name, &inner[..inner.len() / 2])]);
        refuses("depth = 2", "outer.zip", &outer, "failed", &[name]);
        let site = Site::pipeline("{ op = 'unpack' }, { op = 'unpack' }");
        site.write("in/outer.zip", outer).once().failed(&[name]);
    }
}

#[test]
fn tars_joined_with_cat_are_read_on() {
    for size in [2048, 4096, 10240] {
        let mut first = tar(&[("a", "1")]);
        first.resize(size, 0);
        unpacks("", "a.tar", [first, tar(&[("b", "2")])].concat(), &[("a", "1"), ("b", "2")]);
    }
}

#[test]
fn a_preallocated_tar_whose_upload_broke_off_is_incomplete() {
    let data = "x".repeat(100_000);
    let mut archive = tar(&[("a", &data), ("b", &data)]);
    archive[50_000..].fill(0);
    refuses("", "a.tar", archive, "incomplete", &["of zeros"]);
    for record in [10_240, 64_512, 1 << 20] {
        let mut whole = tar(ONE);
        whole.resize(record, 0);
        unpacks("", "a.tar", whole, ONE);
    }
}

#[test]
fn a_zip_whose_count_has_wrapped_is_read_to_its_end() {
    let mut archive = make::Zip::default();
    (0..0x10002).for_each(|index| archive.add(format!("n{index}"), Stored, b"", 0, 0));
    unpacks(
        "entry-selector = ['n0', 'n65537']",
        "a.zip",
        archive.finish(),
        &[("n0", ""), ("n65537", "")],
    );
}

#[test]
fn entries_above_4_gib() {
    const MEBIBYTES: usize = 4097;
    let size = (MEBIBYTES as u64) << 20;
    let mut zip = make::zip_of_zeros(MEBIBYTES, size);
    zip.add("after", Stored, b"1", 1, crc32fast::hash(b"1"));
    let tar = [
        compressed("zst", &tar_member(tar_header("zeros", EntryType::Regular, size), b"")),
        compressed("zst", &vec![0; 1 << 20]).repeat(MEBIBYTES),
        compressed("zst", &tar(&[("after", "1")])),
    ];
    for archive in [zip.finish(), tar.concat()] {
        let site = Site::rule(
            "pipeline = [{ op = 'unpack' }, { op = 'exec', command = ['wc', '-c'] }]
             limits = { max-ratio = 100000 }",
        );
        site.write("in/a", archive).once().succeeded();
        site.assert_files("out", &[("zeros", &format!("{size}\n")), ("after", "1\n")]);
    }
}

#[test]
fn what_worked_goes_on_behind_a_damaged_entry() {
    let files = [("a", "first"), ("b", "second"), ("c", "third")];
    for (name, archive) in [("a.zip", make::zip(&files)), ("a.rar", make::rar(&files))] {
        let site = Site::rule("pipeline = [{ op = 'unpack' }]\npublish = 'what-worked'");
        site.write(format!("in/{name}"), make::replaced(archive, b"second", b"S"));
        site.once().ended("partial", &[]);
        site.assert_files("out", &[files[0], files[2]]);
    }
    let site = Site::rule("pipeline = [{ op = 'unpack' }]\npublish = 'what-worked'");
    site.write("in/a.tar", &tar(&files)[..1024 + 512 + 3]).once().ended("incomplete", &[]);
    assert!(!site.exists("out"));
}

#[test]
fn files_that_are_only_named_like_volumes_are_refused() {
    for files in [
        [("a.part1.rar", make::rar(ONE)), ("a.part2.rar", make::rar(&[("b", "")]))],
        [("a.z01", b"stale".to_vec()), ("a.zip", zip(ONE))],
        [("a.zip.001", zip(ONE)), ("a.zip.002", b"stale".to_vec())],
        [("a.7z.001", make::seven_z(ONE)), ("a.7z.002", b"stale".to_vec())],
        [("a.7z.001", tar(ONE)), ("a.7z.002", b"stale".to_vec())],
    ] {
        let [(first, one), (second, other)] = files;
        dropped("", first, one).write(format!("in/{second}"), other).once().failed(&["volumes"]);
    }
}
