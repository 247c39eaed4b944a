//! Archives that are made to exhaust something.

use tar::EntryType;

use super::make::{self, compressed, containers, tar_header, tar_member};
use crate::support::{BINARY, Outcome, Site};

/// Runs with 2 GiB of address space and a minute of processor time, far less than a bomb would take.
#[track_caller]
fn refuses(limits: &str, archive: impl AsRef<[u8]>, words: &str) {
    let site = Site::rule(&format!("pipeline = [{{ op = 'unpack' }}]\nlimits = {{ {limits} }}"));
    site.write("in/a", archive);
    let capped = "ulimit -v 2097152 -t 60; MALLOC_ARENA_MAX=2 exec \"$0\" --once --json";
    Outcome::of(site.program("bash").args(["-c", capped, BINARY])).failed(&[words]);
    assert!(!site.exists("out") && site.leftovers().is_empty());
}

#[test]
fn declared_sizes_are_refused_before_any_work() {
    refuses("", make::zip_of_zeros(1, 1 << 50).finish(), "max-unpacked-size");
    refuses("", make::zip_of_zeros(2000, 2000 << 20).finish(), "max-ratio");
    refuses("", tar_member(tar_header("a", EntryType::Regular, 1 << 50), b""), "max-unpacked-size");
    for (_, archive) in containers(&[("a", "12345"), ("b", "12345")]) {
        refuses("max-unpacked-size = 9", &archive, "max-unpacked-size");
        refuses("max-entries = 1", &archive, "max-entries");
    }
}

#[test]
fn real_bytes_are_counted_as_they_flow() {
    let zeros = compressed("zst", &vec![0; 1 << 20]).repeat(100_000);
    refuses("max-unpacked-size = '5MB'", &zeros, "max-unpacked-size");
    // Nothing of this is written: it follows the end of a tar.
    refuses("", [compressed("zst", &make::tar(&[("a", "")])), zeros].concat(), "max-ratio");
    refuses("", make::zip_of_zeros(2000, 10).finish(), "size");
    refuses("", make::zip_of_zeros(2000, 3 << 20).finish(), "checksum");
}

#[test]
fn holes_and_hard_links_count_too() {
    let mut sparse = tar_header("a", EntryType::GNUSparse, 0);
    sparse.as_gnu_mut().unwrap().set_real_size(8 << 30);
    refuses("", [tar_member(sparse, b""), vec![0; 1024]].concat(), "max-ratio");
    let links = make::tar(&[("a", "12345"), ("b", "=> a"), ("c", "=> a")]);
    refuses("max-unpacked-size = 14", links, "max-unpacked-size");
}

#[test]
fn overlapping_zip_entries_are_refused() {
    let mut zip = make::zip_of_zeros(1, 1 << 20);
    zip.directory.push(make::replaced(zip.directory[0].clone(), b"zeros", b"other"));
    refuses("", zip.finish(), "overlap");
}

#[test]
fn dictionaries_are_bounded() {
    let text = "x".repeat(100_000);
    for format in ["xz", "zst", "lz", "lzma"] {
        refuses(
            "max-decoder-memory = '50kB'",
            compressed(format, text.as_bytes()),
            "max-decoder-memory",
        );
    }
    refuses("max-decoder-memory = '50kB'", make::seven_z(&[("a", &text)]), "max-decoder-memory");
    let mut lzma = compressed("lzma", b"text");
    lzma[1..5].copy_from_slice(&(3u32 << 30).to_le_bytes());
    refuses("", lzma, "max-decoder-memory");
}

#[test]
fn headers_are_bounded() {
    for kind in [EntryType::XHeader, EntryType::GNULongName] {
        refuses("", tar_member(tar_header("a", kind, 1 << 40), b""), "16");
    }
    // A 7z header of ten bytes that announces 2^31 files.
    let header = [1, 5, 0xf0, 0, 0, 0, 0x80, 0, 0, 0];
    let start =
        [&0u64.to_le_bytes()[..], &10u64.to_le_bytes(), &crc32fast::hash(&header).to_le_bytes()]
            .concat();
    let crc = crc32fast::hash(&start).to_le_bytes();
    refuses("", [b"7z\xbc\xaf\x27\x1c\0\x04", &crc[..], &start, &header].concat(), "max-entries");
}
