use serde_json::{Value, json};

use super::to_json;
use crate::support::Site;

#[track_caller]
pub fn read(keys: &str, csv: impl AsRef<[u8]>) -> Value {
    to_json("decode-csv", keys, csv).records()
}

#[track_caller]
pub fn refused(keys: &str, csv: impl AsRef<[u8]>, words: &[&str]) {
    to_json("decode-csv", keys, csv).refuses(words);
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    for csv in [
        "id,price\n1,\"2,50\"\n2,\"3,10\"",
        "\u{feff}id;price\r\n1;2,50\r\n2;3,10\r\n\x1a",
        "id\tprice\r1\t2,50\r2\t3,10\r",
        "\n \n id | price \n\n1|2,50\n|\n2|3,10||\n  \n",
        "\"id\";\"price\"\n\"1\";\"2,50\"\n\"\";\"\"\n\"2\" ;\"3,10\"\n",
        "sep=:\nid:price\n1:2,50\n2:3,10\n",
        "\"sep=;\"\nPrices\nid;price\n1;2,50\n2;3,10\n",
        "Prices;\n;\nMarch;\nid;price\n1;2,50\n2;3,10\n",
        "Prices, March\nid;price\n1;2,50\n2;3,10\n",
    ] {
        let expected = json!([{ "id": "1", "price": "2,50" }, { "id": "2", "price": "3,10" }]);
        assert_eq!(read("", csv), expected, "{csv:?}");
    }
}

#[test]
fn skipped_titles_are_noted_in_the_results() {
    let site = to_json("decode-csv", "", "Statement\n\na,b\n1,2\n");
    let run = site.once().succeeded();
    assert_eq!(
        site.rows(&run)[0]["detail"],
        "skipped 1 title line: Statement; 1 row read, 1 written"
    );
}

#[test]
fn one_column_keeps_its_commas_and_its_first_line() {
    let values =
        |csv| read("", csv).as_array().unwrap().iter().map(|r| r["v"].clone()).collect::<Value>();
    assert_eq!(values("v\n2,50\n3,10\n"), json!(["2,50", "3,10"]));
    assert_eq!(values("v\nAl\nLi, Bo\nCy\n\n\"\"\nDi\n"), json!(["Al", "Li, Bo", "Cy", "", "Di"]));
    assert_eq!(values("v,\nAl,\nBo,x\nCy,\n"), json!(["Al", "Bo", "Cy"]));
}

#[test]
fn what_cannot_be_told_is_not_guessed() {
    refused("", "a,b;c\n1,2;3\n", &["a.txt, line 1", "`column-separator`"]);
    let names = "name\nLi, Bo\nDoe, Jo\n";
    refused("", names, &["`column-separator`", "`skip-lines = 0`"]);
    for list in [
        "Company\n\nAcme\nGlobex\nInitech, Inc.\n",
        "Company\n\nAcme\nInitech, Inc.\nHooli, LLC\n",
        "name,\nAl,\nBo,\nDi,left\n",
    ] {
        refused("", list, &["`skip-lines = 0`"]);
    }
    assert_eq!(read("skip-lines = 0", names)[0], json!({ "name": "Li, Bo" }));
}

#[test]
fn headers_can_be_given_replaced_or_missing() {
    assert_eq!(read("headers = 'a, b'", "1;2;3\n"), json!([{ "a": "1", "b": "2" }]));
    let replaced = "headers = ['a,x', 'b'], first-line-is-headers = true";
    assert_eq!(read(replaced, "c,d\n1,2\n"), json!([{ "a,x": "1", "b": "2" }]));
    let none = "first-line-is-headers = false";
    assert_eq!(read(none, "1,2\n"), json!([{ "column0": "1", "column1": "2" }]));
    let odd = json!([{ "a": "1", "column1": "2", "a_3": "3", "a_2": "4" }]);
    assert_eq!(read("", "a,,a,a_2\n1,2,3,4\n"), odd);
}

#[test]
fn separators_and_quotes_can_be_any() {
    let keys = r#"column-separator = '||', line-separator = '~\n', quote-character = "'""#;
    assert_eq!(read(keys, "a||b~\n'x||''y'||1|\n2~\n"), json!([{ "a": "x||'y", "b": "1|\n2" }]));
    assert_eq!(read("use-quotes = false", "a,b\n\"x,y\"\n"), json!([{ "a": "\"x", "b": "y\"" }]));
    assert_eq!(read("", "a,b\n5\" disk,x\n"), json!([{ "a": "5\" disk", "b": "x" }]));
}

#[test]
fn trim_takes_off_spaces_and_tabs() {
    for (trim, a) in [("none", " x\t"), ("start", "x\t"), ("end", " x"), ("both", "x")] {
        assert_eq!(read(&format!("trim = '{trim}'"), "a,b\n x\t,1\n")[0]["a"], a);
    }
    assert_eq!(read("trim = 'both'", "a,b\n1, \"x,y\" \n")[0]["b"], "x,y");
    assert_eq!(read("", "a, b\n1, \"x,y\"\n")[0]["b"], "x,y");
    assert_eq!(read("", "a,b\n1, \"x\" y\n")[0]["b"], " \"x\" y");
}

#[test]
fn lines_above_between_and_below_can_be_skipped_or_kept() {
    let keys = "skip-lines = 2, skip-last-lines = 2";
    let csv = "a \"title,x\n\na,b\n1,2\nTotal,2,EUR\n\n\"the\nend\"\n,\n\n";
    assert_eq!(read(keys, csv), json!([{ "a": "1", "b": "2" }]));
    let empty = json!({ "a": "", "b": "" });
    assert_eq!(read("skip-empty-lines = false", "a,b\n\n,\n"), json!([empty, empty]));
}

#[test]
fn ragged_rows_follow_their_keys() {
    assert_eq!(read("", "a,b\n1\n"), json!([{ "a": "1", "b": null }]));
    assert_eq!(read("extra-columns = 'ignore'", "a,b\n1,2,3\n"), json!([{ "a": "1", "b": "2" }]));
    refused("missing-columns = 'fail'", "a,b\n1,2\n1\n", &["line 3", "missing-columns"]);
    refused("", "a,b\r\n\"1\r\n\",2\r\n1,2,3\r\n", &["a.txt, line 4", "extra-columns"]);
}

#[test]
fn a_stray_quote_swallows_nothing() {
    refused("", "a,b\n1,2\n1,\"x\n2,y\n", &["line 3", "use-quotes"]);
    refused("", "a,b\n1,\"x\n2,y\n3,\"z\"\n", &["line 2", "use-quotes"]);
}

#[test]
fn every_encoding_is_read() {
    let utf32 = |text: &str| text.chars().flat_map(|c| u32::from(c).to_be_bytes()).collect();
    for (encoding, bytes) in [
        ("windows-1252", b"a\n\xe9\x80".to_vec()),
        ("latin1", b"a\n\xe9\x80".to_vec()),
        ("utf-16le", utf16("a\né€")),
        ("utf-7", b"+/v8-a\n+AOkgrA".to_vec()),
        ("ascii", "\u{feff}a\né€".into()),
        ("shift_jis", utf16("\u{feff}a\né€")),
        ("utf-8", utf32("\u{feff}a\né€")),
    ] {
        assert_eq!(read(&format!("encoding = '{encoding}'"), bytes), json!([{ "a": "é€" }]));
    }
}

#[test]
fn bytes_outside_the_encoding_are_found_on_their_line() {
    let late = ["a,b\n".repeat(200_000).as_bytes(), b"\xe9,1\n"].concat();
    refused("", late, &["line 200001", "UTF-8", "`encoding`"]);
    refused("encoding = 'ascii'", "a\nb\né\n", &["line 3", "ASCII"]);
    refused("", [utf16("\u{feff}a\nb"), vec![0]].concat(), &["line 2", "UTF-16"]);
    refused("", utf16("a,b\n1,2\n"), &["line 1", "utf-16le"]);
}

#[test]
fn a_header_alone_gives_a_file_and_nothing_gives_none() {
    assert_eq!(read("", "a,b"), json!([]));
    to_json("decode-csv", "", "\n").once().ended("empty", &[]);
}

#[test]
fn long_and_wide_records_meet_their_limits() {
    let site = Site::rule(
        "limits = { max-record-size = 1000 }
         pipeline = [{ op = 'decode-csv' }, { op = 'encode', format = 'csv' }]",
    );
    site.write("in/a.csv", format!("a,b\n1,2\n1,\"{}", "x\n".repeat(100_000)));
    site.refuses(&["line 3", "max-record-size", "quote"]);
    refused("", format!("a,b\n{}\n", ",".repeat(100_000)), &["line 2", "100000 values"]);
    let wide = read("", format!("a{0}\n1{0}\n", ",a".repeat(9_999)));
    assert_eq!(wide[0]["a_10000"], "a");
}

#[test]
fn settings_that_cannot_work_stop_the_start() {
    for (keys, words) in [
        ("encoding = 'utf-9'", "did you mean"),
        ("column-separator = ''", "cannot be empty"),
        ("column-separator = ';', line-separator = ';;'", "cannot be told"),
        ("quote-character = 'ab'", "one visible character"),
        ("encoding = 'ansi'", "windows-1252"),
        ("escape-character = 'ab'", "one visible character"),
        ("header-rows = 0", "first-line-is-headers"),
        ("ends-at = '('", "regular expression"),
        ("ends-at = 'x', skip-last-lines = 1", "already says"),
        ("headers = []", "no names"),
    ] {
        to_json("decode-csv", keys, "").run(&["--once"]).exits(2).says(&[words]);
    }
}
