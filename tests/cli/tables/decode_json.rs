use serde_json::{Value, json};

use super::to_json;
use crate::support::Site;

#[test]
fn arrays_objects_and_lines_are_records() {
    let both = json!([{ "a": 1 }, { "a": 2 }]);
    for text in ["[{\"a\":1},\n {\"a\" : 2}]", "\u{feff}{\"a\":1}\r\n\r\n{\"a\":2}"] {
        assert_eq!(to_json("decode-json", "", text).records(), both);
    }
    let wrapped = r#"{"n": 2, "x": {"files": []}, "files": [{"a":1}, {"a":2}], "z": "]"}"#;
    assert_eq!(to_json("decode-json", "records = 'files'", wrapped).records(), both);
}

#[test]
fn values_keep_their_spelling_and_late_keys_get_columns() {
    let text = "[{\"n\": 1.10, \"t\": \"\\u00e9\\\"\"}, {},\n{\"o\": {\"k\": [1, \"a \\\" b\"]\n}, \"n\": null}]";
    for (format, expected) in [
        ("csv", "n,t,o\n1.10,\"é\"\"\",\n,,\n,,\"{\"\"k\"\":[1,\"\"a \\\"\" b\"\"]}\"\n"),
        (
            "jsonl",
            "{\"n\":1.10,\"t\":\"é\\\"\"}\n{}\n{\"n\":null,\"o\":{\"k\":[1,\"a \\\" b\"]}}\n",
        ),
    ] {
        let encode = format!("{{ op = 'encode', format = '{format}', name = 'x' }}");
        let site = Site::pipeline(&format!("{{ op = 'decode-json' }}, {encode}"));
        site.write("in/a.json", text).once().succeeded();
        site.assert_files("out", &[("x", expected)]);
    }
}

#[test]
fn a_large_file_is_read_across_buffers() {
    let record =
        |n: i32| json!({ "n": -f64::from(n) * 1.5e-30, "t": "é\n".repeat(n as usize % 5) });
    let records: Value = (0..40_000).map(record).collect();
    let text = records.to_string();
    let expected: Value = serde_json::from_str(&text).unwrap();
    assert!(to_json("decode-json", "", text).records() == expected);
}

#[test]
fn faults_name_their_line() {
    for (keys, text, words) in [
        ("", &b"[{\"a\":1},\n{\"a\":\n?}]"[..], ["line 3", "not JSON"]),
        ("", b"[{\"a\":1},\n{\"a\":2}", ["line 2", "ends early"]),
        ("", b"[{\"a\":1}\n{\"a\":2}]", ["line 2", "lacks a `,`"]),
        ("", b"{\"a\":1}\n5\n", ["line 2", "must be an object"]),
        ("", b"{\"a\":1,\"a\":2}", ["line 1", "twice"]),
        ("", b"{\"a\":\n\"\xe9\"}", ["line 2", "UTF-8"]),
        ("records = 'files'", b"{\"file\":[]}", ["no key `files`", "`records`"]),
    ] {
        to_json("decode-json", keys, text).refuses(&words);
    }
}

#[test]
fn the_limit_is_on_a_record_and_not_on_the_file() {
    let text = format!("{{\"files\":[{}{{}}]}}", "{\"a\":1},".repeat(20_000));
    let site = |keys: &str| {
        let steps =
            format!("{{ op = 'decode-json', {keys} }}, {{ op = 'encode', format = 'csv' }}");
        let site =
            Site::rule(&format!("limits = {{ max-record-size = 99 }}\npipeline = [{steps}]"));
        site.write("in/a.json", &text);
        site
    };
    site("").refuses(&["max-record-size", "`records`"]);
    site("records = 'files'").once().succeeded();
}

#[test]
fn a_value_that_json_lacks_is_named() {
    for word in ["NaN", "nan", "-Infinity", "None", "True"] {
        let json = format!("[{{\"a\": 1}},\n{{\"a\":\n{word}}}]");
        to_json("decode-json", "", json).refuses(&["line 3", &format!("`{word}`"), "`null`"]);
    }
}
