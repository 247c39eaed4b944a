//! The `pack` step: what goes into which archive, and what is refused.

mod append;
mod other_tools;
mod repacking;
mod round_trip;

use std::{fs::File, io::read_to_string};

use crate::support::{BINARY, Site, zip};

const MANY_FILES: [&str; 8] =
    ["zip", "7z", "tar", "tar.gz", "tar.bz2", "tar.xz", "tar.zst", "tar.lz"];
const ONE_FILE: [&str; 5] = ["gz", "bz2", "xz", "zst", "lz"];

/// A site that unpacks `in/a.zip` with these files, and packs them with these keys.
fn repack(keys: &str, files: &[(&str, &str)]) -> Site {
    let site = Site::pipeline(&format!("{{ op = 'unpack' }}, {{ op = 'pack', {keys} }}"));
    site.write("in/a.zip", zip(files));
    site
}

/// The members of a zip in order, each as `name=content`, read by the `zip` crate.
pub fn members(site: &Site, path: &str) -> Vec<String> {
    let mut archive = zip::ZipArchive::new(File::open(site.path(path)).unwrap()).unwrap();
    let count = archive.len();
    let member = |index| {
        let file = archive.by_index(index).unwrap();
        let name = String::from_utf8_lossy(file.name_raw()).into_owned();
        format!("{name}={}", read_to_string(file).unwrap())
    };
    (0..count).map(member).collect()
}

/// The zip, with a wrong checksum for the member that holds this text.
pub fn with_bad_crc(mut archive: Vec<u8>, text: &str) -> Vec<u8> {
    let crc = crc32fast::hash(text.as_bytes()).to_le_bytes();
    while let Some(at) = archive.windows(4).position(|bytes| bytes == crc) {
        archive[at] ^= 1;
    }
    archive
}

#[test]
fn entries_with_one_name_share_an_archive_in_order() {
    let keys = "name = '${entry_extension}.zip', entry-name = 'top/'";
    let site = repack(keys, &[("z.csv", "1"), ("b.txt", "2"), ("d/a.csv", "3")]);
    site.once().succeeded();
    assert_eq!(site.names("out"), ["csv.zip", "txt.zip"]);
    assert_eq!(members(&site, "out/csv.zip"), ["top/z.csv=1", "top/d/a.csv=3"]);
    assert_eq!(members(&site, "out/txt.zip"), ["top/b.txt=2"]);
}

#[test]
fn default_names() {
    for (keys, names) in [
        ("", &["a.zip"][..]),
        ("format = 'tar.zst', name = 'sub/'", &["sub/a.tar.zst"]),
        ("format = 'gz'", &["d/x.csv.gz", "y.gz"]),
    ] {
        let site = repack(keys, &[("d/x.csv", "1"), ("y", "2")]);
        site.once().succeeded();
        assert_eq!(site.names("out"), names);
    }
}

#[test]
fn collected_inputs_share_an_archive_named_after_the_run() {
    let site = Site::rule("collect = '1h'\npipeline = [{ op = 'pack' }]");
    let run = site.write("in/a.log", "1").write("in/d/b.log", "2").once().succeeded();
    let mut found = members(&site, &format!("out/r-{}.zip", run["run_id"].as_str().unwrap()));
    found.sort();
    assert_eq!(found, ["a.log=1", "d/b.log=2"]);
}

#[test]
fn no_entries_no_archive() {
    let site = Site::pipeline("{ op = 'unpack', entry-selector = '*.csv' }, { op = 'pack' }");
    site.write("in/a.zip", zip(&[("a.txt", "1")])).once().ended("empty", &[]);
    assert!(site.names("out").is_empty());
}

#[test]
fn no_path_in_an_archive_is_both_a_file_and_a_folder() {
    let flatten = "entry-name = '${entry_dir}'";
    let (file, near, below) = (("a/1", ""), ("a.b/2", ""), ("a/b/c/3", ""));
    for entries in [[file, near, below], [below, near, file]] {
        repack(flatten, &entries).once().failed(&["both a file and a folder a", "entry-name"]);
    }
    repack(flatten, &[file, near, ("ab/c/3", "")]).once().succeeded();
}

#[test]
fn clashes_fail_the_run() {
    for (keys, words) in [
        ("entry-name = '${entry_name}'", ["b/x", "a.zip already has an entry x"]),
        ("format = 'gz', name = 'all.gz'", ["only one file", "tar.gz"]),
        ("password-file = '${entry_dir}.pw'", ["b/x", "its password is not"]),
    ] {
        let site = repack(keys, &[("a/x", "1"), ("b/x", "2")]);
        site.write("a.pw", "one").write("b.pw", "two").once().failed(&words);
        assert!(!site.exists("out") && site.leftovers().is_empty());
    }
}

#[test]
fn a_damaged_entry_is_left_out_of_what_worked() {
    let site =
        Site::rule("publish = 'what-worked'\npipeline = [{ op = 'unpack' }, { op = 'pack' }]");
    let archive = with_bad_crc(zip(&[("a", "first"), ("b", "second"), ("c", "third")]), "second");
    site.write("in/a.zip", archive).once().ended("partial", &[]);
    assert_eq!(members(&site, "out/a.zip"), ["a=first", "c=third"]);
}

#[test]
fn an_empty_password_file_never_gives_a_plain_archive() {
    let site = repack("password-file = 'pw'", &[("a", "1")]);
    site.write("pw", "\n").once().ended("retrying", &["`password-file` is empty"]);
    assert!(!site.exists("out"));
}

#[test]
fn many_archives_need_few_descriptors() {
    let names: Vec<_> = (0..900).map(|n| format!("{}/{}", n % 300, n / 300)).collect();
    let files: Vec<_> = names.iter().map(|name| (name.as_str(), name.as_str())).collect();
    let site = repack("name = '${entry_dir}.zip', entry-name = '${entry_name}'", &files);
    site.sh(&format!("ulimit -n 128; '{BINARY}' --once --quiet"));
    assert_eq!(site.names("out").len(), 300);
    assert_eq!(members(&site, "out/7.zip"), ["0=7/0", "1=7/1", "2=7/2"]);
}

#[test]
fn mistakes_stop_the_start() {
    for (keys, words) in [
        ("format = 'tar.gzip'", "tar.gz"),
        ("format = 'tar.gz', password = 'x'", "cannot be encrypted"),
        ("password = ''", "password is empty"),
        ("password = 'x', password-file = 'y'", "one password"),
        ("format = 'bz2', level = 0", "from 1 to 9"),
        ("format = 'tar', level = 1", "does not compress"),
        ("format = 'gz', entry-name = 'x'", "holds no path"),
        ("name = '../x.zip'", "leave its folder"),
    ] {
        repack(keys, &[]).once().exits(2).says(&[words]);
    }
}

#[test]
fn nothing_that_is_packed_leads_out_of_the_archive() {
    use crate::unpack::make::{tar, tar_header, tar_member};
    let site =
        Site::pipeline("{ op = 'unpack', links = 'keep' }, { op = 'pack' }, { op = 'unpack' }");
    let mut link = tar_header("link", tar::EntryType::Symlink, 0);
    link.set_link_name("/etc").unwrap();
    site.write("in/a.tar", [tar_member(link, b""), tar(&[(r"..\w.txt", "1")])].concat());
    let rows = site.table(&site.once().succeeded(), "entry_path action detail").join("\n");
    assert!(rows.contains("link, skipped, the link may lead out of the archive"), "{rows}");
    site.assert_files("out", &[(".._w.txt", "1")]);
}
