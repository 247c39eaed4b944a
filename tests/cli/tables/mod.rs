//! The steps that work on records.

mod decode_csv;
mod decode_json;
mod encode;
mod escape;
pub mod fetch;
mod find_table;
mod fixed_and_xml;
mod load;
mod map;
mod proxy;
mod readers;
mod samples;
mod split;
mod typed;
mod validate;
mod workbooks;

use serde_json::Value;

use crate::support::Site;

/// A site that has `in/a.csv`, and these steps after `decode-csv`.
fn with_csv(csv: impl AsRef<[u8]>, steps: &str) -> Site {
    let site = Site::pipeline(&format!("{{ op = 'decode-csv' }}, {steps}"));
    site.write("in/a.csv", csv);
    site
}

/// A site that turns `in/a.txt` into `out/a.json`, by a decode step with these keys.
fn to_json(op: &str, keys: &str, content: impl AsRef<[u8]>) -> Site {
    let decode = format!("{{ op = '{op}', {keys} }}");
    let site = Site::pipeline(&format!("{decode}, {{ op = 'encode', format = 'json' }}"));
    site.write("in/a.txt", content);
    site
}

impl Site {
    #[track_caller]
    fn json(&self, path: &str) -> Value {
        serde_json::from_str(&self.text(path)).unwrap()
    }

    #[track_caller]
    fn records(&self) -> Value {
        self.once().succeeded();
        self.json("out/a.json")
    }

    /// The run fails with these words, and publishes nothing.
    #[track_caller]
    fn refuses(&self, words: &[&str]) {
        self.once().failed(words);
        assert!(!self.exists("out") && self.leftovers().is_empty());
    }
}

#[test]
fn steps_must_fit_together() {
    let (decode, encode) = ("{ op = 'decode-csv' }", "{ op = 'encode', format = 'csv' }");
    for (steps, words) in [
        (decode.to_owned(), "`decode-csv` yields records"),
        (format!("{decode}, {{ op = 'map' }}"), "add an `encode`"),
        (format!("{decode}, {{ op = 'pack' }}"), "`pack` takes files"),
        (format!("{decode}, {decode}, {encode}"), "`decode-csv` takes files"),
        (format!("{decode}, {encode}, {encode}"), "`encode` takes records"),
        (format!("{decode}, {{ op = 'map', when = '*.csv' }}, {encode}"), "move it to the"),
    ] {
        Site::pipeline(&steps).run(&["--once"]).exits(2).says(&[words, "dropwright.toml"]);
    }
}

#[test]
fn when_and_keep_input_of_the_decode_step_cover_the_whole_conversion() {
    let site = Site::pipeline(
        "{ op = 'unpack' }, { op = 'decode-csv', when = '*.csv', keep-input = true },
         { op = 'encode', format = 'jsonl' }",
    );
    site.write("in/a.zip", crate::support::zip(&[("d/a.csv", "a\n1\n"), ("b.pdf", "\"")]));
    site.once().succeeded();
    let made = ("d/a.jsonl", "{\"a\":\"1\"}\n");
    site.assert_files("out", &[("b.pdf", "\""), ("d/a.csv", "a\n1\n"), made]);
}

#[test]
fn what_two_steps_make_of_one_kept_file_fails_apart() {
    let site = Site::rule(
        "publish = 'what-worked'\npipeline = [
          { op = 'decode-csv', keep-input = true }, { op = 'encode', format = 'json' },
          { op = 'decode-csv', when = '*.csv' }, { op = 'encode', format = 'xml' },
          { op = 'exec', when = '*.xml', command = 'false' }]",
    );
    let run = site.write("in/a.csv", "a\n1\n").once().ended("partial", &["a.xml"]);
    assert_eq!(site.table(&run, "entry_path action"), ["a.json, created", "a.xml, failed"]);
}
