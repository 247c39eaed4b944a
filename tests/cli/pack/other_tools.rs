//! What `pack` writes, read by the formats' own programs.

use super::{MANY_FILES, ONE_FILE, members, repack};
use crate::support::Site;

/// Each kind of entry, out of alphabetical order, with one that takes several pieces.
const MAKE_TREE: &str = r#"
    mkdir -p tree/hollow "tree/$(printf 'long%.0s' {1..40})"; cd tree
    seq 400000 > numbers; echo hi > é.sh; chmod +x é.sh; : > empty; echo deep > a
    mv a long*/; ln -s numbers link
    find . -exec touch -hd '2021-03-04 05:06:07' {} +
    tar -cf ../in/t.tar numbers é.sh hollow empty long*/a link"#;

const SAME_TREE: &str = r#"
    diff -r --no-dereference tree got
    list() { (cd $1; find . -type f -printf '%p %T@ %M\n' | sed 's/ \(-r..\)......$/ \1/' | sort); }
    diff <(list tree) <(list got)"#;

fn packed_tree(keys: &str) -> Site {
    let unpack = "{ op = 'unpack', links = 'keep', empty-folders = true }";
    let site = Site::pipeline(&format!("{unpack}, {{ op = 'pack', {keys} }}"));
    site.sh(MAKE_TREE);
    site.once().succeeded();
    site
}

fn assert_extracts(site: &Site, command: &str) {
    site.sh(&format!(
        "export LC_ALL=C.UTF-8; rm -rf got; mkdir got; (cd got; {command}); {SAME_TREE}"
    ));
}

#[test]
#[ignore = "needs unzip, 7zz, bsdtar, GNU tar, bzip2, xz, zstd and lzip"]
fn archives_are_extracted_with_times_modes_folders_and_links() {
    for format in MANY_FILES {
        let level = if format == "tar" { "" } else { "level = 1" };
        let site = packed_tree(&format!("format = '{format}', {level}"));
        let own_tool = match format {
            "zip" => "unzip -q ../out/*",
            "7z" => "7zz x ../out/*",
            _ => "tar -xf ../out/*",
        };
        assert_extracts(&site, own_tool);
        assert_extracts(&site, "bsdtar -xf ../out/*");
        if format != "7z" {
            let names = site.sh("LC_ALL=C.UTF-8 bsdtar -tf out/* | cut -c1-8 | xargs");
            assert_eq!(names, "numbers é.sh empty longlong link hollow/\n", "{format}");
        }
    }
}

#[test]
#[ignore = "needs 7zz"]
fn encrypted_archives_open_only_with_their_password() {
    for keys in ["format = 'zip'", "format = '7z'"] {
        for level in [0, 1] {
            let site = packed_tree(&format!("{keys}, level = {level}, password = 'a secret'"));
            assert_extracts(&site, "7zz x '-pa secret' ../out/*");
            site.sh("! 7zz t -pwrong out/* && ! grep -q 399999 out/*");
            site.sh("7zz l -slt '-pa secret' out/* | grep -E 'AES-256|7zAES:19'");
        }
    }
}

#[test]
#[ignore = "needs gzip, bzip2, xz, zstd and lzip"]
fn single_files_are_decompressed() {
    let text: String = (0..700_000).map(|number| format!("{number}\n")).collect();
    for (format, tool) in ONE_FILE.into_iter().zip(["gzip", "bzip2", "xz", "zstd", "lzip"]) {
        let files = [("empty", ""), ("large", text.as_str()), ("small", "x")];
        let site = repack(&format!("format = '{format}', level = 1"), &files);
        site.once().succeeded();
        site.sh(&format!("{tool} -d out/*; rm -f out/*.{format}"));
        site.assert_files("out", &files);
    }
}

#[test]
#[ignore = "needs gzip and GNU tar"]
fn a_tar_takes_an_entry_of_unknown_size() {
    let site = Site::pipeline("{ op = 'unpack' }, { op = 'pack', format = 'tar' }");
    site.sh("seq 300000 > n; gzip < n > in/n.gz");
    site.once().succeeded();
    site.sh("tar -xOf out/n.tar n | cmp - n");
}

#[test]
#[ignore = "needs unzip and 7zz"]
fn more_than_65535_entries_make_a_zip64() {
    let names: Vec<_> = (0..66_000).map(|number| number.to_string()).collect();
    let site = repack("", &names.iter().map(|name| (name.as_str(), "")).collect::<Vec<_>>());
    site.once().succeeded();
    assert_eq!(members(&site, "out/a.zip").len(), 66_000);
    site.sh("unzip -tq out/a.zip; 7zz t out/a.zip | grep 'Files: 66000'");
}

#[test]
#[ignore = "needs unzip, 7zz and 5 GB of disk space"]
fn sizes_and_offsets_past_4_gib_make_a_zip64() {
    let site =
        Site::rule("collect = '1h'\npipeline = [{ op = 'pack', level = 0, name = 'a.zip' }]");
    site.sh("truncate -s 4100M in/a; touch -d yesterday in/a; echo behind > in/b");
    site.once().succeeded();
    assert_eq!(site.sh("unzip -Z1 out/a.zip; unzip -p out/a.zip b"), "a\nb\nbehind\n");
    site.sh("7zz t out/a.zip | grep 'Size: *4299161607'");
}
