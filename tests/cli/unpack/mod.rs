//! `unpack` and `filter`.

mod containment;
mod corpus;
mod damage;
mod formats;
mod keys;
mod limits;
pub mod make;
mod names;
mod parts;
mod peers;
mod rar4;

use serde_json::Value;

use crate::support::Site;

/// A site that unpacks with these keys, and has this archive waiting.
fn dropped(keys: &str, name: &str, archive: impl AsRef<[u8]>) -> Site {
    let site = Site::pipeline(&format!("{{ op = 'unpack', {keys} }}"));
    site.write(format!("in/{name}"), archive);
    site
}

#[track_caller]
fn unpacks(
    keys: &str,
    name: &str,
    archive: impl AsRef<[u8]>,
    files: &[(&str, &str)],
) -> Vec<Value> {
    let site = dropped(keys, name, archive);
    let run = site.once().succeeded();
    site.assert_files("out", files);
    site.rows(&run)
}

#[track_caller]
fn refuses(keys: &str, name: &str, archive: impl AsRef<[u8]>, status: &str, words: &[&str]) {
    let site = dropped(keys, name, archive);
    site.once().ended(status, words);
    assert!(!site.exists("out") && site.exists(&format!("in/{name}")));
}

/// The `source_entry` of each row with this action.
fn with_action<'a>(rows: &'a [Value], action: &str) -> Vec<&'a str> {
    let rows = rows.iter().filter(|row| row["action"] == action);
    rows.map(|row| row["source_entry"].as_str().unwrap()).collect()
}

/// The file name of a run's first input.
fn input_name(run: &Value) -> &str {
    run["inputs"][0].as_str().unwrap().rsplit('/').next().unwrap()
}
