//! How `decode-csv` finds the dialect, the start and the end of a table, or refuses to guess.

use serde_json::{Value, json};

use super::{
    decode_csv::{read, refused},
    to_json,
};
use crate::support::zip;

const TABLE: &str = "day;payee;amount\n01.03.2025;Bakery;-2,50\n02.03.2025;Acme;900,00\n";

fn clean() -> Value {
    json!([
        { "day": "01.03.2025", "payee": "Bakery", "amount": "-2,50" },
        { "day": "02.03.2025", "payee": "Acme", "amount": "900,00" },
    ])
}

#[track_caller]
fn incomplete(keys: &str, csv: impl AsRef<[u8]>, words: &[&str]) {
    let site = to_json("decode-csv", keys, csv);
    site.once().ended("incomplete", words);
    assert!(!site.exists("out"));
}

#[track_caller]
fn detail(keys: &str, csv: &str) -> String {
    let site = to_json("decode-csv", keys, csv);
    let run = site.once().succeeded();
    site.rows(&run)[0]["detail"].as_str().unwrap().to_owned()
}

/// Enough rows for several chunks, which other threads then read.
fn many_rows() -> String {
    let rows = (0..60_000).map(|number| format!("{number},a value of some length\n"));
    rows.fold("id,note\n".to_owned(), |all, row| all + &row)
}

#[test]
fn a_file_that_was_cut_off_is_incomplete() {
    incomplete("", "a,b,c\n1,2,3\n4,5", &["line 3", "missing-columns"]);
    incomplete("missing-columns = 'fail'", "a,b,c\n1,2,3\n4", &["line 3"]);
    incomplete("", "a;b;\n1;2;\n3;4", &["line 3"]);
    incomplete("", many_rows() + "7", &["line 60002"]);
    assert_eq!(read("missing-columns = 'null'", "a,b\n1"), json!([{ "a": "1", "b": null }]));
    for keys in ["", "missing-columns = 'null'", "skip-last-lines = 1"] {
        for start in ["a,b\n1,2\n", "a,b\n1,2\n3,4", "a,b\n1,\"2\"", "a,b", ""] {
            incomplete(keys, format!("{start}\0\0\0\0"), &["NUL"]);
        }
    }
}

#[test]
fn totals_and_notes_below_a_table_are_no_rows() {
    for (footer, count) in [
        ("Total;;897,50\n", 1),
        ("\n;Grand total: ;897,50", 1),
        ("SUMME;;897,50\nPage 1\n", 2),
        ("\n(2 rows affected)", 1),
        (";;\nErrors excepted;;\n\nThank you;;\n", 2),
    ] {
        let csv = format!("{TABLE}{footer}");
        refused("", &csv, &[&format!("`skip-last-lines` to {count}")]);
        assert_eq!(read(&format!("skip-last-lines = {count}"), &csv), clean());
        assert_eq!(read("skip-last-lines = 0", &csv).as_array().unwrap().len(), 2 + count);
    }
    refused("", many_rows() + "Total,5\n", &["line 60002", "skip-last-lines"]);
    assert_eq!(read("", "a,b\nTotal,1\n\nx\nTotal Oil,2\n")[2]["a"], "Total Oil");
    assert_eq!(read("headers = 'a,b'", "x,1\nTotal,1\n")[1]["a"], "Total");
}

#[test]
fn a_row_never_becomes_the_header() {
    for csv in [
        "id,,\n1,a,b\n2,c,d\n",
        "day;;\n01.03.2025;a;b\n02.03.2025;c;d\n",
        "Report\n\n1,a,b\n2,c,d\n",
        "a,b\n1,2\n3,4\n\nx,y,z\n5,6,7\n",
        "Staff, March\nname,town\nLi,Ulm\n",
    ] {
        refused("", csv, &["`skip-lines`"]);
    }
    let kept = json!([{ "id": "1", "column1": "a" }]);
    assert_eq!(read("skip-lines = 0", "id,\n1,a\n"), kept);
    assert_eq!(read("", "Sales\nRegion,2024,2025\nNorth,1,2\n")[0]["2025"], "2");
    assert_eq!(read("", "a,b\nkg,m\n1,2\n")[0]["a"], "kg");
    assert_eq!(read("", "#id,n\n1,2\n")[0]["#id"], "1");
    assert_eq!(read("", "#name,town\nLi,Ulm\nBo,Bonn\n")[0]["#name"], "Li");
}

#[test]
fn a_repeated_header_is_skipped_and_noted() {
    let joined = "\"a\",\"b\"\n1,2\n\u{feff}\"a\",\"b\"\n3,4\n a , b\n";
    assert_eq!(read("", joined), json!([{ "a": "1", "b": "2" }, { "a": "3", "b": "4" }]));
    assert!(detail("", joined).contains("skipped 2 rows that repeat the header"));
    assert_eq!(read("headers = 'a,b'", "a,b\n1,2\n"), json!([{ "a": "1", "b": "2" }]));
    assert!(detail("", "#TYPE Report\na,b\n1,2\n").contains("#TYPE"));
    assert!(detail("", &many_rows().repeat(2)).contains("120000 rows read"));
}

#[test]
fn headers_drop_no_value_that_the_first_record_lacks() {
    refused("headers = 'a,b'", "1,2,3\n4,5,6,7\n", &["line 2", "extra-columns"]);
    refused("headers = 'a,b', extra-columns = 'fail'", "1,2,3\n", &["line 1", "extra-columns"]);
    assert_eq!(read("headers = 'a,b', extra-columns = 'ignore'", "1,2\n4,5,6\n")[1]["b"], "5");
}

#[test]
fn what_lies_above_the_header_is_skipped() {
    for above in [
        "Account;000111\nPeriod;March\n",
        "Account:;Giro;\nOwner:;Li;\n;;\n",
        "Statement, March, 2025\n",
        "Bank;Branch;Page 1;of;01.03.2025\n\n",
        ";Statement;\n;;\n",
        "# made by the night job; version 2; final\n#units: EUR\n",
        "Statement\n\nAccount;1\n\n",
    ] {
        assert_eq!(read("", format!("{above}{TABLE}")), clean(), "{above:?}");
    }
    for above in ["Prices, March\n", "Prices, March, final\n\n", "# a,b\n", "Shop,17\n\n"] {
        let records = read("", format!("{above}item,price\nTea,2\n"));
        assert_eq!(records, json!([{ "item": "Tea", "price": "2" }]), "{above:?}");
    }
    assert_eq!(read("", "# one\n# two\nname\nLi\n"), json!([{ "name": "Li" }]));
    assert_eq!(read("", "# of items\n1\n"), json!([{ "# of items": "1" }]));
}

#[test]
fn a_table_of_two_columns_is_not_skipped_as_titles() {
    for csv in [
        "sku,qty\nA,1\nB,2\n\nExported by,Li,today\n",
        "name,city\nLi,Rom\nBo,Bern\n\nDoe, Jo,Wien\n",
        "id,name\nA1,Li\nA2,Bo\nid,name,qty\nA3,Al,1\nA4,Cy,2\n",
        "sku,qty\nA,1\nB,2\nC,3\nD,4\n\nday,who,sum\nMo,Li,5\n",
        "Account;0111\nPeriod;March\nday;amount\n1.3.2025;2,50\n2.3.2025;3,50\n",
    ] {
        to_json("decode-csv", "", csv).refuses(&["skip-lines"]);
    }
}

#[test]
fn no_row_behind_a_trailer_and_no_backslash_of_a_path_is_dropped() {
    to_json("decode-csv", "ends-at = '^Total'", "a;b\n1;2\nTotal;1\n3;4;\n")
        .refuses(&["a row follows"]);
    to_json("decode-csv", "", "id,path,size\n1,C:\\new,5\n2,\"my \\\"x\\\"\",6\n")
        .refuses(&["escape-character"]);
}

#[test]
fn a_preamble_gets_no_advice_that_loses_data() {
    let site = to_json("decode-csv", "", "Owner,Li\nname,town,land\nLi,Ulm,DE\nBo,Bonn,DE\n");
    let run = site.once().failed(&["line 2", "`skip-lines`"]);
    assert!(!run.to_string().contains("extra-columns"));
}

#[test]
fn starts_at_and_ends_at_bound_the_table() {
    let keys = r"starts-at = '^day;', ends-at = '^Total;(?<rows>\d+)'";
    let above = "An \"open quote;1;2\n";
    assert_eq!(read(keys, format!("{above}{TABLE}Total;2;897,50\n\nThanks; \"bye\n")), clean());
    refused(keys, "a;b\n", &["`starts-at`"]);
    incomplete(keys, TABLE, &["`ends-at`"]);
    refused(keys, format!("{TABLE}Total;3\n"), &["`3`", "2 rows"]);
    refused(keys, format!("{TABLE}Total;2\n\n03.03.2025;Late;1\n"), &["line 6", "a row follows"]);
    assert_eq!(
        read("ends-at = '^End'", "a,b\n1,\"x\nEnd\"\nEnd"),
        json!([{ "a": "1", "b": "x\nEnd" }])
    );

    let counted = r"ends-at = '^End (?<rows>\d+)'";
    let small_print = "small print\n".repeat(100_000);
    assert!(
        detail(counted, &format!("{}End 60000\n{small_print}", many_rows())).contains("60000 rows")
    );
}

#[test]
fn a_header_can_have_several_rows() {
    let table = "id,Sales,,Costs,\n,Q1,Q2,Q1,Q2\n7,1,2,3,4\n";
    let expected =
        json!([{ "id": "7", "Sales Q1": "1", "Sales Q2": "2", "Costs Q1": "3", "Costs Q2": "4" }]);
    assert_eq!(read("header-rows = 2", table), expected);
    assert_eq!(read("header-rows = 2", format!("Report\n\n{table}")), expected);
    assert_eq!(read("header-rows = 2", "Sales,\nQ1,Q2\n1,2\n")[0]["Sales Q2"], "2");
    refused("", "Sales,,Costs,\nQ1,Q2,Q1,Q2\n1,2,3,4\n", &["`header-rows = 2`"]);
}

#[test]
fn comments_are_skipped_outside_quotes() {
    let csv = "// \"top\na,b\n// x,y,z\n1,\"2\n// 3\"\n//";
    let keys = "comment = '//', skip-empty-lines = false";
    assert_eq!(read(keys, csv), json!([{ "a": "1", "b": "2\n// 3" }]));
    refused("", "a,b\n1,2\n# checked\n3,4\n", &["line 3", "`comment"]);
}

#[test]
fn escapes_are_taken_where_the_file_needs_them() {
    let escaped = "a,b\n\"x \\\"y\\\", z\",1\\,5\\\n\\\\\n";
    let expected = json!([{ "a": "x \"y\", z", "b": "1,5\n\\" }]);
    assert_eq!(read(r"escape-character = '\'", escaped), expected);
    assert_eq!(read("", escaped), expected);
    refused("escape-character = ''", escaped, &["line 2", "escape-character"]);
    assert_eq!(read("", "a,b\n\"C:\\\",D:\\x\\\n"), json!([{ "a": "C:\\", "b": "D:\\x\\" }]));
    refused("", many_rows() + "1,\"a \\\"b\\\"\"\n", &["line 60002", "escape-character"]);
}

#[test]
fn loose_quotes_keep_quotes_that_were_not_doubled() {
    let csv = "a,b\n\"Cafe \"Sun\"\",\"a \"\"b\"\" c\"\n";
    assert_eq!(
        read("loose-quotes = true", csv),
        json!([{ "a": "Cafe \"Sun\"", "b": "a \"b\" c" }])
    );
    refused("", "a,b\n1,\"Cafe \"Sun\" Ltd\"\n", &["loose-quotes"]);
}

#[test]
fn single_quotes_are_taken_or_asked_about() {
    assert_eq!(read("", "'a','b'\n'1','x'\n"), json!([{ "a": "1", "b": "x" }]));
    assert_eq!(read("", "a,b\n1,'it''s, x'\n"), json!([{ "a": "1", "b": "it's, x" }]));
    refused("", "a,b\n1,'x'\n2,'y'\n", &["`quote-character`"]);
    assert_eq!(read("quote-character = '\"'", "a,b\n1,'x'\n")[0]["b"], "'x'");
    assert_eq!(read("", "a,b\n'007,O'Brien\n")[0], json!({ "a": "'007", "b": "O'Brien" }));
}

#[test]
fn rare_separators_are_taken_or_asked_about() {
    for separator in ["#", "^", "~", "\x01"] {
        assert_eq!(read("", TABLE.replace(';', separator)), clean(), "{separator:?}");
    }
    for csv in ["user:uid\nli:7\n", "x y\n1 2\n3 4\n"] {
        refused("", csv, &["`column-separator`"]);
    }
    assert_eq!(read("", "Full name\nLi Bo\nAl Cy\n")[0]["Full name"], "Li Bo");
    assert_eq!(read("", "sku\nA#x\nB#y\n")[1]["sku"], "B#y");
}

#[test]
fn a_lone_line_feed_does_not_split_a_row_in_silence() {
    let csv = "a,b\r\n1,first\nsecond\r\n2,x\r\n";
    refused("", csv, &["line 3", "line-separator"]);
    assert_eq!(read(r"line-separator = '\r\n'", csv)[0]["b"], "first\nsecond");
    assert_eq!(read("", "a,b\r\n1,2\n3,4\r\n")[1]["b"], "4");
}

#[test]
fn a_file_for_another_step_is_named() {
    refused("", zip(&[("a.csv", "a\n1\n")]), &["archive", "`unpack`"]);
    refused("", zip(&[("[Content_Types].xml", "")]), &["workbook", "`decode-xlsx`"]);
    refused("", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\0\0", &["`decode-xlsx`"]);
    refused("", "-----BEGIN PGP MESSAGE-----\n\nhQ\n", &["OpenPGP", "`decrypt`"]);
    refused("", b"\x85\x01\x0c\x03\x12\x34", &["OpenPGP"]);
}
