//! What `pack` writes, `unpack` gives back.

use proptest::{
    collection::{btree_map, vec},
    prelude::*,
    test_runner::{RngSeed, TestRunner},
};

use super::{MANY_FILES, ONE_FILE};
use crate::support::{Site, zip};

/// Empty, short, or about the 1 MiB at which the fastest levels start a new piece.
fn text() -> impl Strategy<Value = String> {
    let size = prop_oneof![2 => Just(0), 6 => 1..2000usize, 1 => (1usize << 20) - 1..(1 << 20) + 2];
    (vec("[ -~]{1,300}", 1..5), size).prop_map(|(words, size)| {
        let words = words.concat();
        words.repeat(size / words.len() + 1)[..size].to_owned()
    })
}

#[test]
fn every_format_round_trips() {
    let config = ProptestConfig {
        cases: 4,
        failure_persistence: None,
        max_shrink_iters: 20,
        ..ProptestConfig::default()
    };
    for (seed, format) in (0..).zip(MANY_FILES.into_iter().chain(ONE_FILE)) {
        let mut runner =
            TestRunner::new(ProptestConfig { rng_seed: RngSeed::Fixed(seed), ..config.clone() });
        // A single compressed file holds a name and no folder.
        let depth = if ONE_FILE.contains(&format) { 0 } else { 3 };
        let names = format!("([a-zé名 ]{{1,60}}/){{0,{depth}}}[a-z😀]{{1,40}}\\.txt");
        let files = btree_map(proptest::string::string_regex(&names).unwrap(), text(), 1..6);
        let outcome = runner.run(&(files, 0..7u32, any::<bool>()), |(files, level, secret)| {
            let files: Vec<_> = files.iter().map(|(name, text)| (&**name, &**text)).collect();
            round_trip(format, level, secret, &files);
            Ok(())
        });
        outcome.unwrap_or_else(|error| panic!("{format}: {error:.2000}"));
    }
}

fn round_trip(format: &str, level: u32, secret: bool, files: &[(&str, &str)]) {
    let password =
        if secret && matches!(format, "zip" | "7z") { "password = 'pä ss'," } else { "" };
    let level = match format {
        "tar" => String::new(),
        _ if format.ends_with("bz2") || format.ends_with("zst") => format!("level = {}", level + 1),
        _ => format!("level = {level}"),
    };
    let site = Site::pipeline(&format!(
        "{{ op = 'unpack' }}, {{ op = 'pack', format = '{format}', {password} {level} }}, \
         {{ op = 'unpack', {password} format = '{format}' }}"
    ));
    site.write("in/a.zip", zip(files)).once().succeeded();
    site.assert_files("out", files);
}

#[test]
fn alternating_archives_round_trip_when_their_pieces_are_cut_short() {
    let file = |n: usize| (format!("{}/{n}", n % 20), format!("{n:08}").repeat(32_000));
    let files: Vec<_> = (0..60).map(file).collect();
    let files: Vec<_> = files.iter().map(|(name, text)| (&**name, &**text)).collect();
    for format in ["tar.gz", "tar.xz", "7z"] {
        let site = Site::pipeline(&format!(
            "{{ op = 'unpack' }}, {{ op = 'pack', format = '{format}', level = 1, name = '${{entry_dir}}.{format}' }}, {{ op = 'unpack' }}"
        ));
        site.write("in/a.zip", zip(&files)).once().succeeded();
        site.assert_files("out", &files);
    }
}
