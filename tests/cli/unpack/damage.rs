//! Archives of every format, cut at each offset or with one byte changed. Each gives the right
//! files or a refusal with nothing published.

use std::collections::BTreeMap;

use proptest::{
    prelude::Rng,
    test_runner::{RngAlgorithm, TestRng},
};
use serde_json::Value;

use super::{
    input_name,
    make::{self, COMPRESSIONS, compressed},
    with_action,
};
use crate::support::{Site, zip};

const FILES: make::Files<'_> = &[("d/a.txt", "one one one one one one"), ("b.txt", "two")];

pub type Tree = BTreeMap<String, Vec<u8>>;

pub struct Random(TestRng);

impl Random {
    pub fn seeded() -> Self {
        Self(TestRng::from_seed(RngAlgorithm::ChaCha, &[5; 32]))
    }

    pub fn below(&mut self, end: usize) -> usize {
        self.0.next_u32() as usize % end
    }

    pub fn change(&mut self, bytes: &[u8], at: usize) -> Vec<u8> {
        let mut changed = bytes.to_vec();
        changed[at] ^= 1 + self.below(255) as u8;
        changed
    }
}

/// Drops all mutants of an archive at once. Gives the site, and the run and the files of each.
pub fn unpack_all(keys: &str, name: &str, mutants: &[Vec<u8>]) -> (Site, Vec<(Value, Tree)>) {
    let site = Site::rule(&format!(
        "pipeline = [{{ op = 'unpack', {keys} }}]
         target = 'out/${{input_subdir}}/'
         durability = 'none'"
    ));
    for (index, mutant) in mutants.iter().enumerate() {
        site.write(format!("in/{index:05}/{name}"), mutant);
    }
    let mut runs = site.once().lines();
    runs.sort_by_key(|run| run["inputs"][0].to_string());
    assert_eq!(runs.len(), mutants.len());
    assert!(site.leftovers().is_empty());
    let outcome = |(index, run): (usize, Value)| {
        let files = site.files(&format!("out/{index:05}"));
        assert_eq!(input_name(&run), name);
        match run["status"].as_str().unwrap() {
            "succeeded" | "empty" => {}
            "failed" | "incomplete" => assert!(files.is_empty(), "{run}"),
            _ => panic!("{run}"),
        }
        (run, files)
    };
    let outcomes = runs.into_iter().enumerate().map(outcome).collect();
    (site, outcomes)
}

/// No checksum covers a zip's mode bits, so a file may have turned into a link that is skipped.
pub fn is_right_or_refused(site: &Site, run: &Value, files: &Tree, expected: &Tree) -> bool {
    let is_accounted = |path: &String| {
        files.contains_key(path) || with_action(&site.rows(run), "skipped").contains(&&**path)
    };
    !run["error"].is_null()
        || files.iter().all(|(path, bytes)| expected.get(path) == Some(bytes))
            && expected.keys().all(is_accounted)
}

fn samples() -> Vec<(String, Vec<u8>, Tree)> {
    let tree = |files: make::Files<'_>| -> Tree {
        files.iter().map(|(name, text)| (name.to_string(), text.as_bytes().to_vec())).collect()
    };
    let mut samples = vec![("deflated.zip".to_owned(), zip(FILES), tree(FILES))];
    samples
        .extend(make::containers(FILES).map(|(name, bytes)| (name.to_owned(), bytes, tree(FILES))));
    for format in COMPRESSIONS {
        samples.push((
            format!("a.tar.{format}"),
            compressed(format, &make::tar(FILES)),
            tree(FILES),
        ));
        samples.push((format!("a.{format}"), compressed(format, b"text"), tree(&[("a", "text")])));
    }
    samples
}

/// Every offset of a small archive. Of a plain tar, each block's edges and a sample of the rest.
fn offsets(length: usize) -> impl Iterator<Item = usize> {
    (0..length).filter(move |at| length < 1024 || (at + 1) % 512 < 3 || at % 13 == 0)
}

#[test]
fn a_cut_at_any_offset_is_incomplete() {
    for (name, bytes, _) in samples() {
        let cuts: Vec<_> = (0..bytes.len()).map(|at| bytes[..at].to_vec()).collect();
        for ((run, _), cut) in unpack_all("", &name, &cuts).1.iter().zip(&cuts) {
            assert_eq!(
                run["status"],
                "incomplete",
                "cut at {} of {}: {run}",
                cut.len(),
                bytes.len()
            );
        }
    }
}

#[test]
fn a_changed_byte_never_gives_wrong_files() {
    let mut random = Random::seeded();
    for (name, bytes, expected) in samples() {
        // The data of a plain tar and of an lzma stream has no checksum.
        let is_covered = |at: usize| match &*name {
            "a.tar" => !matches!(at, 512..535 | 1536..1539),
            name => !name.ends_with("lzma"),
        };
        let mutants: Vec<_> = offsets(bytes.len()).map(|at| random.change(&bytes, at)).collect();
        let (site, outcomes) = unpack_all("", &name, &mutants);
        for ((run, files), at) in outcomes.iter().zip(offsets(bytes.len())) {
            let is_good = is_right_or_refused(&site, run, files, &expected);
            assert!(is_good || !is_covered(at), "byte {at}: {run} {files:?}");
        }
    }
}

#[test]
fn a_damaged_second_member_does_not_pass_for_trailing_bytes() {
    for format in &COMPRESSIONS[..5] {
        let (first, second) = (compressed(format, b"one"), compressed(format, b"two"));
        let with = |second: &[u8]| [&first, second].concat();
        let changed = (0..3).flat_map(|at| {
            [0, 0x55].map(|byte| with(&[&second[..at], &[byte], &second[at + 1..]].concat()))
        });
        let mutants: Vec<_> =
            changed.chain((1..second.len()).map(|at| with(&second[..at]))).collect();
        for (run, _) in unpack_all("", &format!("a.{format}"), &mutants).1 {
            assert!(run["error"].is_string(), "{run}");
        }
    }
}
