//! Other projects' test archives, found through `DROPWRIGHT_CORPUS`.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::damage::{Random, Tree, is_right_or_refused, unpack_all};
use crate::support::Site;

struct Case {
    manifest: Value,
    /// The file to drop, then its other volumes.
    files: Vec<PathBuf>,
}

fn cases() -> Vec<Case> {
    let root = PathBuf::from(std::env::var_os("DROPWRIGHT_CORPUS").expect("DROPWRIGHT_CORPUS"));
    let manifest: Value =
        serde_json::from_slice(&fs::read(root.join("manifest.json")).unwrap()).unwrap();
    let case = |manifest: &Value| {
        let names = [&manifest["file"]]
            .into_iter()
            .chain(manifest["volumes"].as_array().into_iter().flatten());
        let files = names.map(|name| root.join(name.as_str().unwrap())).collect();
        Case { manifest: manifest.clone(), files }
    };
    let cases: Vec<_> = manifest["archives"].as_array().unwrap().iter().map(case).collect();
    assert_eq!(cases.len(), 120);
    cases
}

fn name(file: &Path) -> &str {
    file.file_name().unwrap().to_str().unwrap()
}

impl Case {
    fn has(&self, feature: &str) -> bool {
        self.manifest["features"].as_array().unwrap().iter().any(|has| has == feature)
    }

    /// `wrong` are passwords to try first, each with a comma behind it.
    fn keys(&self, wrong: &str) -> String {
        let encoding = self.manifest["name_encoding"].as_str().unwrap_or("cp437");
        let password = self.manifest["password"].as_str().unwrap_or("unused");
        format!(
            "system-files = 'keep', name-encoding = '{encoding}', password = [{wrong} '{password}']"
        )
    }

    fn site(&self, keys: &str, files: &[PathBuf]) -> Site {
        let site = Site::pipeline(&format!("{{ op = 'unpack', {keys} }}"));
        for file in files {
            site.write(format!("in/{}", name(file)), fs::read(file).unwrap());
        }
        println!("{}", self.manifest["file"]);
        site
    }

    /// Unpacks it, and holds the result against the manifest.
    fn unpack(&self, wrong: &str) -> Tree {
        let site = self.site(&self.keys(wrong), &self.files);
        let expected = self.manifest["files"].as_object().unwrap();
        site.once().ended(if expected.is_empty() { "empty" } else { "succeeded" }, &[]);
        let files = site.files("out");
        let found: BTreeMap<_, _> = files
            .iter()
            .map(|(path, bytes)| (path, hex::encode(Sha256::digest(bytes)).into()))
            .collect();
        assert_eq!(
            found,
            expected.iter().map(|(path, file)| (path, file["sha256"].clone())).collect()
        );
        files
    }
}

#[test]
#[ignore = "needs the corpus"]
fn every_archive_comes_out_byte_for_byte() {
    cases().iter().for_each(|case| drop(case.unpack("")));
}

#[test]
#[ignore = "needs the corpus"]
fn wrong_passwords_are_named_and_passed_over() {
    for case in cases().iter().filter(|case| case.manifest["password"].is_string()) {
        case.unpack("'wrong',");
        for keys in ["", "password = 'wrong'", "password = ['wrong', 'worse']"] {
            case.site(keys, &case.files).once().failed(&["password"]);
        }
    }
}

#[test]
#[ignore = "needs the corpus"]
fn a_set_without_one_of_its_volumes_is_incomplete() {
    for case in cases().iter().filter(|case| case.files.len() > 1) {
        for missing in 0..case.files.len() {
            let mut files = case.files.clone();
            files.remove(missing);
            case.site(&case.keys(""), &files).once().ended("incomplete", &["volume"]);
        }
    }
}

#[test]
#[ignore = "needs the corpus"]
fn damaged_archives_never_give_wrong_files() {
    let mut random = Random::seeded();
    for case in cases().iter().filter(|case| case.files.len() == 1) {
        let (bytes, expected) = (fs::read(&case.files[0]).unwrap(), case.unpack(""));
        let each = if case.manifest["password"].is_string() { 3 } else { 12 };
        let mut mutants: Vec<_> =
            (0..each).map(|_| bytes[..random.below(bytes.len())].to_vec()).collect();
        for _ in 0..each {
            let at = random.below(bytes.len());
            mutants.push(random.change(&bytes, at));
        }
        let (site, outcomes) = unpack_all(&case.keys(""), name(&case.files[0]), &mutants);
        for (index, (run, files)) in outcomes.iter().enumerate() {
            let is_cut = index < each;
            // What docs/formats.md lists as beyond any checksum or end marker.
            let is_covered = match is_cut {
                true => !["multi-member", "rar1.5"].iter().any(|feature| case.has(feature)),
                false => !case.has("uncompressed"),
            };
            assert!(
                !is_covered || is_right_or_refused(&site, run, files, &expected),
                "{index}: {run}"
            );
            let can_tell = !case.has("prefix") && !case.has("encrypted-header");
            assert!(!(is_cut && can_tell) || run["status"] != "failed", "{index}: {run}");
        }
    }
}
