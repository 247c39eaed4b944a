//! Repacking loses nothing, and writes what common readers take whole.

use std::{
    fs::File,
    io::{Read, read_to_string},
    os::unix::fs::PermissionsExt,
};

use tar::EntryType;

use super::members;
use crate::{
    support::{Site, zip},
    unpack::make::{compressed, seven_z, tar, tar_header, tar_member},
};

fn tar_with_modes(files: &[(&str, u32)]) -> Vec<u8> {
    let member = |(name, mode): &(&str, u32)| {
        let mut header = tar_header(name, EntryType::Regular, 0);
        header.set_mode(*mode);
        tar_member(header, b"")
    };
    files.iter().flat_map(member).chain([0; 1024]).collect()
}

fn mode(site: &Site, path: &str) -> u32 {
    site.path(path).metadata().unwrap().permissions().mode() & 0o777
}

#[test]
fn empty_folders_reach_pack_and_no_target() {
    let archive = tar(&[("a.txt", "1"), ("empty/", "")]);
    for (unpack, pack, name, expected) in [
        ("", "", "a.zip", &["a.txt=1", "empty/="][..]),
        ("empty-folders = false", "", "a.zip", &["a.txt=1"]),
        ("", "when = '*.txt'", "a.zip", &["a.txt=1"]),
        ("", "name = '${entry_extension}.zip'", "txt.zip", &["a.txt=1"]),
    ] {
        let site =
            Site::pipeline(&format!("{{ op = 'unpack', {unpack} }}, {{ op = 'pack', {pack} }}"));
        site.write("in/a.tar", &archive).once().succeeded();
        assert_eq!(members(&site, &format!("out/{name}")), expected);
        assert_eq!(site.path("out").read_dir().unwrap().count(), 1, "{pack}");
    }
}

#[test]
fn each_entry_keeps_its_permission_bits() {
    let modes = [("secret", 0o600), ("script", 0o750), ("shared", 0o664)];
    let site = Site::pipeline("{ op = 'unpack' }, { op = 'pack' }");
    site.write("in/a.tar", tar_with_modes(&modes)).once().succeeded();
    let mut archive = zip::ZipArchive::new(File::open(site.path("out/a.zip")).unwrap()).unwrap();
    for (name, mode) in modes {
        assert_eq!(archive.by_name(name).unwrap().unix_mode().unwrap() & 0o777, mode);
    }
    assert_eq!(mode(&site, "out/a.zip") & 0o007, 0);
}

#[test]
fn an_entry_that_others_could_not_read_stays_closed_to_them() {
    let site = Site::pipeline("{ op = 'unpack' }");
    site.write("in/a.tar", tar_with_modes(&[("secret", 0o600), ("open", 0o644)]));
    site.sh(&format!("chmod 644 in/a.tar; umask 022; '{}' --once", crate::support::BINARY));
    assert_eq!((mode(&site, "out/secret"), mode(&site, "out/open")), (0o640, 0o644));
}

#[test]
fn a_time_before_1970_survives() {
    for format in ["zip", "tar", "7z"] {
        let site =
            Site::pipeline(&format!("{{ op = 'pack', format = '{format}' }}, {{ op = 'unpack' }}"));
        site.sh("touch -d 1965-03-04T05:06:07 in/a");
        site.once().succeeded();
        assert_eq!(site.sh("date -r out/a +%FT%T"), "1965-03-04T05:06:07\n", "{format}");
    }
}

#[test]
fn archives_that_share_a_logical_name_do_not_merge() {
    let repack = |name: &str| {
        let site = Site::rule(&format!(
            "collect = '1h'\non-success = 'delete'
            pipeline = [{{ op = 'unpack' }}, {{ op = 'pack', name = '{name}' }}]"
        ));
        site.write("in/twin.7z", seven_z(&[("a", "1")]));
        site.write("in/twin.tar.gz", compressed("gz", &tar(&[("b", "2")]))).once().succeeded();
        let archives = site.names("out").into_iter();
        let mut found: Vec<_> =
            archives.map(|name| members(&site, &format!("out/{name}"))).collect();
        found.iter_mut().for_each(|members| members.sort());
        found.sort();
        found
    };
    assert_eq!(repack("${input_logical_name}.zip"), [["a=1"], ["b=2"]]);
    assert_eq!(repack("all.zip"), [["a=1", "b=2"]]);
}

#[test]
fn under_collect_only_the_input_with_a_skipped_link_is_kept() {
    for pack in ["", "{ op = 'pack' }"] {
        let site = Site::rule(&format!(
            "collect = '1h'\non-success = 'delete'\npipeline = [{{ op = 'unpack' }}, {pack}]"
        ));
        site.write("in/a.tar", tar(&[("a", "1"), ("link", "-> a")]));
        site.write("in/b.zip", zip(&[("b", "2")])).write("in/c.zip", zip(&[("c", "3")]));
        site.once().succeeded();
        assert_eq!(site.names("in"), ["a.tar"]);
    }
}

/// What a reader gets that stops after the first stream or frame.
fn first_stream(site: &Site, path: &str) -> Box<dyn Read> {
    let file = File::open(site.path(path)).unwrap();
    match path.ends_with("bz2") {
        true => Box::new(bzip2::read::BzDecoder::new(file)),
        false => Box::new(zstd::Decoder::new(file).unwrap().single_frame()),
    }
}

#[test]
fn bz2_is_one_stream_and_zst_one_frame() {
    // Runs of four are what makes a block of bzip2 grow the most.
    let runs = "aaaabbbb".repeat(40_000);
    let numbers = |count: u64| (0..count).map(|n| format!("{}\n", n * n)).collect::<String>();
    for (format, text) in [("bz2", runs + &numbers(80_000)), ("zst", numbers(800_000))] {
        let site = Site::pipeline(&format!("{{ op = 'pack', format = '{format}', level = 1 }}"));
        site.write("in/a", &text).write("in/empty", "").once().ok();
        let read =
            |name| read_to_string(first_stream(&site, &format!("out/{name}.{format}"))).unwrap();
        assert!(read("a") == text && read("empty").is_empty(), "{format}");
    }
}

#[test]
fn archives_that_are_filled_in_turns_are_one_stream_each() {
    let text = |n: usize| format!("{n:08}").repeat(90_000);
    let files: Vec<_> = (0..9).map(|n| (format!("{}/{n}", n % 3), text(n))).collect();
    let files: Vec<_> = files.iter().map(|(name, text)| (&**name, &**text)).collect();
    for format in ["tar.bz2", "tar.zst"] {
        let site = Site::pipeline(&format!(
            "{{ op = 'unpack' }}, {{ op = 'pack', format = '{format}', level = 1, name = '${{entry_dir}}.{format}' }}"
        ));
        site.write("in/a.tar", tar(&files)).once().succeeded();
        for folder in 0..3 {
            let mut archive =
                tar::Archive::new(first_stream(&site, &format!("out/{folder}.{format}")));
            let found =
                archive.entries().unwrap().map(|entry| read_to_string(entry.unwrap()).unwrap());
            assert!(found.eq([0, 3, 6].map(|n| text(folder + n))), "{format}");
        }
    }
}
