//! The CSV files among the small cases and in the corpus.

use std::{env, fs, path::Path};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::to_json;
use crate::support::Site;

fn manifest(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

#[test]
fn the_csv_cases_give_their_results() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases");
    let mut cases = manifest(&folder.join("cases.json")).as_array().unwrap().clone();
    cases.retain(|case| case["pipeline"][0]["op"] == "decode-csv");
    assert_eq!(cases.len(), 26);
    for case in cases {
        let steps = toml::Value::try_from(&case["pipeline"]).unwrap();
        let site = Site::rule(&format!("pipeline = {steps}"));
        site.write("in/a.csv", fs::read(folder.join(case["file"].as_str().unwrap())).unwrap());
        if let Some(status) = case["status"].as_str() {
            site.once().ended(status, case["message"].as_str().as_slice());
            assert!(!site.exists("out") && site.leftovers().is_empty());
        } else if let Some(files) = case["files"].as_object() {
            site.once().succeeded();
            let files = files.iter().map(|(name, text)| (name.as_str(), text.as_str().unwrap()));
            site.assert_files("out", &files.collect::<Vec<_>>());
        } else {
            assert_eq!(site.records(), case["records"], "{case}");
        }
    }
}

/// The separator is never given: it must be detected.
#[test]
#[ignore = "needs the corpus"]
fn the_csv_corpus_gives_its_records() {
    let folder = env::var("DROPWRIGHT_CORPUS").expect("DROPWRIGHT_CORPUS is not set");
    let folder = Path::new(&folder);
    let cases = manifest(&folder.join("manifest.json"))["csv"].as_array().unwrap().clone();
    assert_eq!(cases.len(), 21);
    for case in cases {
        let bytes = fs::read(folder.join(case["file"].as_str().unwrap())).unwrap();
        let encoding = case["options"]["encoding"].as_str().unwrap_or("utf-8");
        let has_header = case["options"]["header"] != false;
        let read = |has_header: bool| {
            let keys = format!("encoding = '{encoding}', first-line-is-headers = {has_header}");
            let records = to_json("decode-csv", &keys, &bytes).records();
            let values = |record: &Value| record.as_object().unwrap().values().cloned().collect();
            records.as_array().unwrap().iter().map(values).collect::<Vec<Value>>()
        };
        let (records, all) = (read(has_header), read(false));
        assert_eq!(json!(records.len()), case["rows"], "{}", case["id"]);
        assert_eq!(records, all[usize::from(has_header)..], "{}", case["id"]);
        let digest = hex::encode(Sha256::digest(json!(all).to_string()));
        assert_eq!(digest, case["records_sha256"], "{}", case["id"]);
    }
}
