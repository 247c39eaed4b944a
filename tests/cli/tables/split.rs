//! Which records go into which file.

use std::fmt::Write;

use super::with_csv;
use crate::support::{BINARY, Site, zip};

const SALES: &str = "k,v\nn,1\ns,2\nn,3\nn,4\n";

fn from_zip(rule: &str, keys: &str, files: &[(&str, &str)]) -> Site {
    let steps =
        format!("{{ op = 'unpack' }}, {{ op = 'decode-csv' }}, {{ op = 'encode', {keys} }}");
    let site = Site::rule(&format!("{rule}\npipeline = [{steps}]"));
    site.write("in/a.zip", zip(files));
    site
}

#[track_caller]
fn assert_split(keys: &str, expected: &[(&str, &str)]) {
    let text = "op = 'encode', format = 'text', template = '${column:v}'";
    let site = with_csv(SALES, &format!("{{ {text}, {keys} }}"));
    site.once().succeeded();
    site.assert_files("out", expected);
}

#[test]
fn by_value_by_row_and_by_count() {
    assert_split("name = '${column:K}/x'", &[("n/x", "134"), ("s/x", "2")]);
    assert_split("name = '${row_number:2}'", &[("01", "1"), ("02", "2"), ("03", "3"), ("04", "4")]);
    assert_split("rows-per-file = 3", &[("a-1.txt", "123"), ("a-2.txt", "4")]);
    let keys = "rows-per-file = 2, name = '${column:k}${part}'";
    assert_split(keys, &[("n1", "13"), ("n2", "4"), ("s1", "2")]);
}

#[test]
fn values_cannot_steer_a_path() {
    let csv = "k,v\n../../x,1\n/etc/y,2\n..,3\n\"a\\\n\",4\n,5\n..,6\n";
    let keys = "format = 'text', template = '${column:v}', name = '${column:k}/f'";
    let site = with_csv(csv, &format!("{{ op = 'encode', {keys} }}"));
    site.once().succeeded();
    let names = [".._.._x/f", "_etc_y/f", "_/f", "a__/f", "_empty/f"];
    site.assert_files(
        "out",
        &names.into_iter().zip(["1", "2", "36", "4", "5"]).collect::<Vec<_>>(),
    );
}

#[test]
fn a_table_without_rows_gives_no_file_if_the_name_needs_one() {
    let site = with_csv("k,v\n", "{ op = 'encode', format = 'csv', name = '${column:k}' }");
    site.once().ended("empty", &[]);
}

#[test]
fn entries_share_a_file_and_their_columns_are_matched_by_name() {
    let files = [("1.csv", "k,v\nn,1\n"), ("2.csv", "V;K\n2;n\n3;s\n"), ("3.csv", "k\nn\n")];
    let site = from_zip("", "format = 'csv', name = '${column:k}.csv'", &files);
    site.once().succeeded();
    site.assert_files("out", &[("n.csv", "k,v\nn,1\nn,2\nn,\n"), ("s.csv", "V,K\n3,s\n")]);
}

#[test]
fn a_column_that_a_shared_file_lacks_is_not_dropped() {
    let files = [("1.csv", "a\n1\n"), ("2.csv", "a,b\n2,3\n")];
    from_zip("", "format = 'csv', name = 'all'", &files).refuses(&["2.csv", "`b`", "1.csv"]);
    let site = from_zip("", "format = 'json', name = 'all'", &files);
    site.once().succeeded();
    assert_eq!(site.json("out/all"), serde_json::json!([{ "a": "1" }, { "a": "2", "b": "3" }]));
}

#[test]
fn names_that_meet_by_chance_share_a_file_too() {
    let files = [("a.csv", "v\n1\n2\n"), ("b.csv", "v\n3\n"), ("a.txt", "v\n4\n")];
    let site = from_zip("", "format = 'csv'", &files);
    site.once().succeeded();
    site.assert_files("out", &[("a.csv", "v\n1\n2\n4\n"), ("b.csv", "v\n3\n")]);
    let site = from_zip("", "format = 'csv', name = '${row_number}'", &files);
    site.once().succeeded();
    site.assert_files("out", &[("1", "v\n1\n3\n4\n"), ("2", "v\n2\n")]);
}

#[test]
fn what_worked_leaves_out_every_row_of_a_bad_entry() {
    let files = [("1.csv", "x\n1\n\"\n"), ("2.csv", "a\n2\n"), ("3.csv", "a\n3\n\"\n")];
    let site = from_zip("publish = 'what-worked'", "format = 'csv', name = 'all'", &files);
    site.once().ended("partial", &[]);
    site.assert_files("out", &[("all", "a\n2\n")]);
}

#[test]
fn files_count_towards_max_entries() {
    let site = Site::rule(
        "limits = { max-entries = 3 }
         pipeline = [{ op = 'decode-csv' }, { op = 'encode', format = 'csv', name = '${column:v}' }]",
    );
    site.write("in/a.csv", SALES).refuses(&["line 5", "max-entries"]);
}

#[test]
fn a_large_file_keeps_its_order() {
    let mut expected = [const { String::new() }; 3].map(|empty| empty + "k,v\n");
    let mut csv = String::from("k,v\n");
    for row in 0..150_000 {
        let line = format!("{},\"{row}\n\"\"{row}\"\"\"\n", row % 3);
        csv += &line;
        expected[row % 3] += &line;
    }
    let site = with_csv(csv, "{ op = 'encode', format = 'csv', name = '${column:k}' }");
    site.once().succeeded();
    assert!(site.files("out").into_values().eq(expected.map(String::into_bytes)));
}

#[test]
#[ignore = "needs a minute and 1 GB of disk"]
fn a_hundred_thousand_values_split_with_few_descriptors() {
    let padding = "x".repeat(100);
    let mut csv = String::from("k,v\n");
    (0..200_000).for_each(|row| writeln!(csv, "{},{row}{padding}", row % 100_000).unwrap());
    let site = with_csv(csv, "{ op = 'encode', format = 'csv', name = '${column:k}' }");
    site.sh(&format!("ulimit -n 256; {BINARY} --once --quiet"));
    let files = site.files("out");
    assert_eq!(files.len(), 100_000);
    for (name, bytes) in files {
        let second = name.parse::<u32>().unwrap() + 100_000;
        assert_eq!(
            bytes,
            format!("k,v\n{name},{name}{padding}\n{name},{second}{padding}\n").as_bytes()
        );
    }
}

#[test]
fn values_that_differ_only_in_a_replaced_character_do_not_share_a_file() {
    let far_apart = "x\n".repeat(600_000);
    for (rows, first, second) in [
        ("A/B\nA_B\n".to_owned(), "`A/B`", "`A_B`"),
        ("A_B\nA\\B\n".to_owned(), "`A_B`", "`A\\B`"),
        ("A/B\nA\\B\n".to_owned(), "`A/B`", "`A\\B`"),
        (format!("A/B\n{far_apart}A_B\n"), "`A/B`", "`A_B`"),
    ] {
        let encode = "{ op = 'encode', format = 'csv', name = '${column:k}.csv' }";
        with_csv(format!("k\n{rows}"), encode).refuses(&[first, second, "A_B.csv"]);
    }
    let files = [("1.csv", "k\nA/B\n"), ("2.csv", "k\nA_B\n")];
    let keys = "format = 'csv', name = '${column:k}${part}', rows-per-file = 1";
    from_zip("", keys, &files).refuses(&["2.csv", "`A/B`", "`A_B`"]);
}

#[test]
fn each_entry_has_its_counts_also_in_a_shared_file() {
    let files = [("1.csv", "a\n1\n2\n"), ("2.csv", "a\n3\n")];
    let site = from_zip("", "format = 'csv', name = 'all'", &files);
    let counts = "2 rows read, 2 written; 2.csv: 1 row read, 1 written";
    assert_eq!(site.table(&site.once().succeeded(), "detail"), [counts]);
    let steps =
        "{ op = 'map', where = { k = 'n' } }, { op = 'encode', format = 'csv', rows-per-file = 2 }";
    let site = with_csv(SALES, steps);
    let counts = "4 rows read, 1 dropped, 3 written";
    assert_eq!(site.table(&site.once().succeeded(), "detail"), [counts, ""]);
}
