//! Archives that are made to exhaust something.

use tar::EntryType;

use super::make::{self, compressed, containers, tar_header, tar_member};
use crate::support::{BINARY, Outcome, Site};

/// Runs with 2 GiB of address space and a minute of processor time, far less than a bomb would take.
fn capped(site: &Site) -> Outcome {
    let script = "ulimit -v 2097152 -t 60; MALLOC_ARENA_MAX=2 exec \"$0\" --once --json";
    Outcome::of(site.program("bash").args(["-c", script, BINARY]))
}

fn limited(steps: &str, limits: &str, input: impl AsRef<[u8]>) -> Site {
    let site = Site::rule(&format!("pipeline = [{steps}]\nlimits = {{ {limits} }}"));
    site.write("in/a", input);
    site
}

#[track_caller]
fn pipeline_refuses(steps: &str, limits: &str, input: impl AsRef<[u8]>, words: &str) {
    let site = limited(steps, limits, input);
    let run = capped(&site).failed(&[words]);
    assert!(run["error"].as_str().unwrap().len() < 5000);
    assert!(!site.exists("out") && site.leftovers().is_empty());
}

#[track_caller]
fn refuses(limits: &str, archive: impl AsRef<[u8]>, words: &str) {
    pipeline_refuses("{ op = 'unpack' }", limits, archive, words);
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

#[test]
fn names_and_the_folders_they_imply_are_bounded() {
    let keeping = "{ op = 'unpack', empty-folders = true }";
    pipeline_refuses(keeping, "", make::tar_of_names(["d/".repeat(4 << 20) + "a"]), "too long");
    let deep = make::tar_of_names((0..2000).map(|top| format!("{top}/{}a", "d/".repeat(1900))));
    refuses("max-decoder-memory = '50MB'", deep, "max-decoder-memory");
    let long = make::tar_of_names((0..2000).map(|index| format!("{index:01000}")));
    let none = "{ op = 'unpack', entry-selector = 'none' }";
    pipeline_refuses(none, "max-decoder-memory = '1MB'", long, "max-decoder-memory");
}

#[test]
fn archives_inside_archives_share_the_limits() {
    let wrap = |inner: Vec<u8>| make::zip(&["0.zip", "1.zip", "2.zip"].map(|name| (name, &inner)));
    let bomb = (0..4).fold(make::zip(&[("a", "0")]), |inner, _| wrap(inner));
    let steps = "{ op = 'unpack', depth = 8 }";
    pipeline_refuses(steps, "max-entries = 50", &bomb, "max-entries");
    pipeline_refuses(
        steps,
        &format!("max-unpacked-size = {}", bomb.len()),
        &bomb,
        "max-unpacked-size",
    );
}

#[test]
fn a_record_without_end_is_refused() {
    for (decode, start) in [("csv", "a,b\n1,\""), ("csv", "a"), ("json", "[{\"a\":\"")] {
        let endless = compressed("zst", &vec![b'x'; 1 << 20]).repeat(200);
        let input = [compressed("zst", start.as_bytes()), endless].concat();
        let steps = format!(
            "{{ op = 'unpack' }}, {{ op = 'decode-{decode}' }}, {{ op = 'encode', format = 'csv' }}"
        );
        pipeline_refuses(&steps, "max-record-size = '1MB'", input, "max-record-size");
    }
}

#[test]
fn a_run_waits_for_free_space() {
    let site = limited("{ op = 'unpack' }", "min-free-space = '1000TB'", make::zip(&[("a", "1")]));
    capped(&site).ended("retrying", &["min-free-space"]);
    assert!(!site.exists("out") && site.leftovers().is_empty());
}

#[test]
fn an_input_that_keeps_taking_the_process_down_has_failed() {
    let site =
        limited("{ op = 'exec', command = ['sh', '-c', 'kill -9 $PPID'] }", "max-crashes = 2", "1");
    let survivor = (0..5).map(|_| capped(&site)).enumerate().find(|(_, run)| run.code.is_some());
    let (crashes, outcome) = survivor.unwrap();
    assert!(crashes >= 2);
    outcome.failed(&["max-crashes"]);
}
