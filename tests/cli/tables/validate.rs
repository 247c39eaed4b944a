//! `validate`: types, constraints, control totals and the rejects file.

use serde_json::{Value, json};

use super::with_csv;
use crate::support::{Site, zip};

const TO_JSON: &str = "{ op = 'encode', format = 'json' }";

fn validated(csv: impl AsRef<[u8]>, keys: &str) -> Site {
    with_csv(csv, &format!("{{ op = 'validate', {keys} }}, {TO_JSON}"))
}

fn rejects(site: &Site, path: &str) -> Vec<Vec<String>> {
    csv::Reader::from_path(site.path(path)).unwrap().deserialize().map(Result::unwrap).collect()
}

/// Each case is a text, with its one spelling or, after a `!`, words of the reason why it is bad.
#[track_caller]
fn assert_reads(step: &str, column: &str, cases: &[(&str, &str)]) {
    let quoted = |(text, _): &(&str, &str)| format!("x,\"{}\"\n", text.replace('"', "\"\""));
    let site = with_csv(
        format!("k,v\n{}", cases.iter().map(quoted).collect::<String>()),
        &format!(
            "{{ op = 'validate', rejects = 'bad.csv', columns = {{ v = {column} }}, {step} }},
            {{ op = 'encode', format = 'text', template = \"${{column:v}}\\n\" }}"
        ),
    );
    site.once().succeeded();
    let (good, bad) = (
        site.text("out/a.txt"),
        if site.exists("bad.csv") { rejects(&site, "bad.csv") } else { vec![] },
    );
    let mut good = good.lines();
    for (line, (text, expected)) in (2..).zip(cases) {
        let reason = bad.iter().find(|row| row[0] == line.to_string()).map(|row| &row[1]);
        match expected.strip_prefix('!') {
            Some(words) => {
                assert!(reason.is_some_and(|reason| reason.contains(words)), "{text}: {reason:?}")
            }
            None => assert_eq!((reason, good.next()), (None, Some(*expected)), "{text}"),
        }
    }
}

#[test]
fn numbers_are_read_as_people_write_them() {
    let longest = "9".repeat(38);
    assert_reads(
        "",
        "{ type = 'decimal', strip = ['€', '%'] }",
        &[
            ("1234.50", "1234.50"),
            (" 1,234.50 ", "1234.50"),
            ("1'234.50", "1234.50"),
            ("1\u{a0}234.5", "1234.5"),
            ("12,34,567", "1234567"),
            ("1,234,567", "1234567"),
            ("+5", "5"),
            ("5-", "-5"),
            ("−5", "-5"),
            ("(5.00)", "-5.00"),
            ("-€5", "-5"),
            ("€ -5", "-5"),
            ("(€5)", "-5"),
            ("5 %", "5"),
            (".5", "0.5"),
            ("007", "7"),
            ("-0.00", "0.00"),
            ("=\"007\"", "7"),
            (&longest, &longest),
            ("", ""),
            ("1,5", "!decimal-mark"),
            ("1,234", "!decimal-mark"),
            ("1.234,50", "!decimal-mark"),
            ("1,23,4", "!decimal-mark"),
            ("12 34", "!wrong length"),
            ("1.23E+11", "!float"),
            ("--5", "!not a number"),
            ("$5", "!strip"),
            ("-", "!not a number"),
            (&format!("{longest}9"), "!38 digits"),
            ("１", "!not a number"),
        ],
    );
    assert_reads(
        "decimal-mark = ','",
        "{ type = 'decimal', scale = 2 }",
        &[
            ("1 234,50", "1234.50"),
            ("1.234", "1234.00"),
            ("1.234,5", "1234.50"),
            ("2,5000", "2.50"),
            ("1.5", "!decimal-mark"),
            ("0.123", "!decimal-mark"),
            ("1,234", "!scale"),
        ],
    );
    assert_reads(
        "decimal-mark = ','",
        "{ type = 'integer', decimal-mark = '.' }",
        &[("1,234", "1234"), ("1,5", "!decimal-mark")],
    );
    assert_reads(
        "",
        "'integer'",
        &[
            ("-9223372036854775808", "-9223372036854775808"),
            ("5.0", "5"),
            ("5.5", "!whole"),
            ("1.000", "!decimal-mark"),
            ("9223372036854775808", "!too large"),
        ],
    );
    assert_reads(
        "",
        "'float'",
        &[
            ("1.23E+11", "123000000000.0"),
            ("-1,000.5", "-1000.5"),
            ("1e999", "!too large"),
            ("NaN", "!not a number"),
        ],
    );
    assert_reads(
        "",
        "'boolean'",
        &[("YES", "true"), ("y", "true"), ("0", "false"), ("False", "false"), ("2", "!truth")],
    );
}

#[test]
fn dates_are_read_as_people_write_them() {
    let day = "2025-03-01";
    let spellings = "2025-03-01|2025/3/1|20250301|1.3.2025|1 Mar 2025|01-MAR-2025|March 1, 2025|01MAR2025|\
        Saturday, March 1st, 2025|2025-03-01 00:00:00|2025-03-01T00:00:00.000Z|1.3.2025 0:00|1 Mar 2025 12:00 AM";
    assert_reads("", "'date'", &spellings.split('|').map(|text| (text, day)).collect::<Vec<_>>());
    assert_reads(
        "",
        "'date'",
        &[
            (day, day),
            ("03/01/2025", "!date-order"),
            ("25/03/2025", "!date-order"),
            ("03-01-2025", "!date-order"),
            ("1.3.25", "!date-order"),
            ("01-MAR-25", "!date-order"),
            ("2025-02-29", "!calendar"),
            ("2025-03-01 09:15", "!datetime"),
            ("45717", "!not a date"),
            ("2025-03", "!not a date"),
            ("0000-01-01", "!not a date"),
        ],
    );
    assert_reads(
        "date-order = 'mdy'",
        "'date'",
        &[("3/1/25", day), ("3/1/70", "1970-03-01"), ("25/03/2025", "!date-order")],
    );
    assert_reads(
        "date-order = 'mdy'",
        "{ type = 'date', date-order = 'dmy' }",
        &[("01-03-2025", day)],
    );
    assert_reads(
        "",
        "{ type = 'date', format = ['%d%m%y', '%d/%m/%Y'] }",
        &[("010325", day), ("01/03/2025", day), ("01/03/25", "!format"), (day, "!format")],
    );
    assert_reads(
        "",
        "'time'",
        &[
            ("9:15", "09:15:00"),
            ("9:15:07,25 pm", "21:15:07.25"),
            ("24:00", "!time of day"),
            ("915", "!format"),
        ],
    );
    assert_reads(
        "",
        "'datetime'",
        &[
            ("1.3.2025 9:15", "2025-03-01T09:15:00"),
            (day, "2025-03-01T00:00:00"),
            ("2025-03-01 09:15:00+0100", "2025-03-01T09:15:00+01:00"),
            ("2025-03-01T09:15:00 UTC", "2025-03-01T09:15:00Z"),
        ],
    );
    assert_reads(
        "timezone = 'Europe/Berlin'",
        "'datetime'",
        &[
            ("2025-07-01 09:15", "2025-07-01T09:15:00+02:00"),
            ("2025-07-01 09:15Z", "2025-07-01T09:15:00Z"),
            ("2025-03-30 02:30", "!does not exist"),
            ("2025-10-26 02:30", "!twice"),
        ],
    );
}

#[test]
fn a_format_is_never_read_by_a_guess() {
    let cases = [
        ("011125", "2025-11-01"),
        ("11125", "!format"),
        ("2025111", "!format"),
        ("1.3.25", "2025-03-01"),
    ];
    assert_reads("", "{ type = 'date', format = ['%d%m%y', '%Y%m%d', '%d.%m.%y'] }", &cases);
    assert_reads(
        "",
        "{ type = 'time', format = '%H%M%S' }",
        &[("013000", "01:30:00"), ("13000", "!format")],
    );
    assert_reads(
        "timezone = 'Europe/Berlin'",
        "{ type = 'datetime', unique = true, format = ['%Y%m%d %H:%MZ', '%Y%m%d %H:%M'] }",
        &[("20250301 9:15Z", "2025-03-01T09:15:00Z"), ("20250301 10:15", "!unique")],
    );
    assert_reads(
        "",
        "{ type = 'float', unique = true }",
        &[("1.5", "1.5"), ("0", "0.0"), ("-0", "!unique")],
    );
}

#[test]
fn constraints_hold() {
    assert_reads(
        "",
        "{ required = true, pattern = '[A-Z]\\d+|x', max-length = 4, min-length = 2 }",
        &[
            ("A1", "A1"),
            ("", "!required"),
            ("A1b", "!pattern"),
            ("A1234", "!max-length"),
            ("x", "!min-length"),
            (" A1", "!pattern"),
        ],
    );
    assert_reads(
        "null-values = ['', 'n/a']",
        "{ type = 'decimal', min = 0, max = 9.5, default = 1 }",
        &[("9.50", "9.50"), ("n/a", "1"), ("-0.01", "!`min` of 0"), ("9.51", "!`max` of 9.5")],
    );
    assert_reads(
        "",
        "{ type = 'date', min = 2025-01-01 }",
        &[("1.1.2025", "2025-01-01"), ("31.12.2024", "!min")],
    );
    assert_reads("", "{ type = 'integer', one-of = [1, 2] }", &[("02", "2"), ("3", "!one-of")]);
    assert_reads(
        "",
        "{ type = 'decimal', unique = true }",
        &[("1.5", "1.5"), ("10", "10"), ("1", "1"), ("", ""), ("", ""), ("1.50", "!line 2 has it")],
    );
}

#[test]
fn columns_are_found_renamed_and_ordered() {
    let csv = "note,Bestellnr,QTY\n x ,007,3\n";
    let columns = "columns = { qty = 'integer', id = { from = ['Order No', 'Bestellnr'] }, paid = { type = 'boolean', optional = true } }";
    let site = validated(csv, columns);
    site.once().succeeded();
    assert_eq!(
        site.text("out/a.json"),
        "[\n{\"qty\":3,\"id\":\"007\",\"paid\":null,\"note\":\" x \"}\n]\n"
    );
    assert_eq!(
        validated(csv, &format!("{columns}, other-columns = 'drop'")).records(),
        json!([{"qty": 3, "id": "007", "paid": null}])
    );
    validated(csv, &format!("{columns}, other-columns = 'fail'"))
        .refuses(&["`note`", "other-columns"]);
    validated("a\n1\n", columns).refuses(&["`qty`", "only `a`", "optional"]);
}

#[test]
fn typed_json_is_not_read_by_the_keys_for_text() {
    let site = Site::pipeline(&format!(
        "{{ op = 'decode-json' }}, {{ op = 'validate', decimal-mark = ',', columns = {{ a = 'decimal', b = 'text' }} }}, {TO_JSON}"
    ));
    site.write("in/a.json", r#"[{"a": 1.234, "b": 7}, {"a": "1.234"}]"#);
    assert_eq!(site.records(), json!([{"a": 1.234, "b": "7"}, {"a": 1234, "b": null}]));
}

#[test]
fn a_failed_run_names_ten_values_and_the_count() {
    let csv = format!("a,b\n1,2025-03-01\n{}", "x,y\n".repeat(7));
    let site = validated(csv, "columns = { a = 'integer', b = 'date' }");
    let words = [
        "14 bad values in 7 of 8 rows",
        "line 3, column `a`: `x` is not a number",
        "line 7, column `b`",
        "`rejects`",
    ];
    assert!(!site.once().failed(&words)["error"].as_str().unwrap().contains("line 8"));
    assert!(!site.exists("out"));
}

#[test]
fn bad_rows_go_to_a_file_that_replaces_no_other() {
    let site = Site::rule(&format!(
        "done-marker = '_OK'\non-success = 'delete'\npipeline = [{{ op = 'decode-csv' }},
        {{ op = 'map', where-not = {{ id = 'skip' }} }},
        {{ op = 'validate', rejects = 'rejects/${{entry_stem}}.csv', columns = {{ n = 'integer', id = {{ min-length = 2 }} }} }}, {TO_JSON}]
        [[notify]]\ncommand = ['sh', '-c', 'cat >> told']"
    ));
    let csv = "id,n\nok,1\nskip,x\n\"a\nb\",2\nz,=1+1\n";
    let outcome = site.write("in/a.csv", csv).once().says(&["WARN", "rejected 1 row"]);
    let run = outcome.succeeded();
    assert_eq!(run["rejected_rows"], 1);
    assert_eq!(site.run(&["runs", "--json"]).ok().lines()[0]["rejected_rows"], 1);
    assert_eq!(
        site.table(&run, "detail"),
        ["4 rows read, 1 dropped, 1 rejected, 2 written", "the rejects file, with 1 row"]
    );
    assert!(site.text("rejects/a.csv").starts_with("line,error,id,n\n"));
    let [line, error, id, n] = &rejects(&site, "rejects/a.csv")[0][..] else { panic!() };
    assert_eq!([line, id, n], ["6", "z", "'=1+1"]);
    assert!(error.contains("column `n`") && error.contains("column `id`"), "{error}");
    let told: Value = site.text("told").parse().unwrap();
    assert!(
        told["rejected_rows"] == 1 && told["text"].as_str().unwrap().contains("rejected 1 row")
    );

    site.write("in/a.csv", csv).once().succeeded();
    assert_eq!(site.write("in/b.csv", "id,n\nok,1\n").once().succeeded()["rejected_rows"], 0);
    assert_eq!(site.names("rejects"), ["a (1).csv", "a.csv"]);
    assert_eq!((site.text("told").lines().count(), site.names("in").len()), (2, 0));
}

#[test]
fn too_many_bad_rows_fail_the_run_and_leave_no_rejects() {
    let with = |most: &str, csv: &str| {
        validated(csv, &format!("columns = {{ a = 'integer' }}, rejects = 'out/bad.csv', {most}"))
    };
    for (enough, too_few) in [("1", "0"), ("'25%'", "'24.9%'")] {
        with(&format!("max-rejects = {enough}"), "a\n1\nx\n2\n3\n").once().succeeded();
        with(&format!("max-rejects = {too_few}"), "a\n1\nx\n2\n3\n")
            .refuses(&["line 3", "max-rejects"]);
    }
    with("", "a\nx\ny\n").refuses(&["every row is bad"]);
    assert_eq!(with("", "a\n").records(), json!([]));

    let site = Site::pipeline(&format!(
        "{{ op = 'unpack' }}, {{ op = 'decode-csv' }}, {{ op = 'validate', columns = {{ a = 'integer' }}, rejects = 'out/bad.csv' }}, {TO_JSON}"
    ));
    site.write("in/a.zip", zip(&[("a.csv", "a\n1\nx\n"), ("b.csv", "b\n1\n")])).refuses(&["b.csv"]);
}

#[test]
fn a_large_file_keeps_the_lines_of_its_bad_rows() {
    let row = |n: usize| {
        if n.is_multiple_of(997) {
            format!("{n},x,\n")
        } else {
            format!("{n},1.5,\"two\nlines\"\n")
        }
    };
    let csv: String =
        ["id,amount,note\n".to_owned()].into_iter().chain((1..=80_000).map(row)).collect();
    let site = validated(&csv, "columns = { amount = 'decimal' }, rejects = 'bad.csv'");
    assert_eq!(
        site.table(&site.once().succeeded(), "detail")[0],
        "80000 rows read, 80 rejected, 79920 written"
    );
    let lines: Vec<&str> = csv.lines().collect();
    for row in rejects(&site, "bad.csv") {
        assert_eq!(lines[row[0].parse::<usize>().unwrap() - 1], format!("{},x,", row[2]));
    }
}

#[test]
fn a_control_total_covers_dropped_and_rejected_rows() {
    let statement = |total: &str| {
        let site = Site::pipeline(&format!(
            "{{ op = 'decode-csv', ends-at = '^Total;(?<rows>\\d+);(?<amount>.+)' }}, {{ op = 'map', where-not = {{ kind = 'fee' }} }},
            {{ op = 'validate', decimal-mark = ',', rejects = 'out/bad.csv', columns = {{ day = 'date', amount = 'decimal' }} }}, {TO_JSON}"
        ));
        site.write("in/a.csv", format!("day;kind;amount\n1.3.2025;pay;1.000,10\n2.3.2025;fee;-0,3\nsoon;pay;0,20\nTotal;3;{total}\n"));
        site
    };
    assert_eq!(
        statement("\"1.000,00\"").records(),
        json!([{"day": "2025-03-01", "amount": 1000.1, "kind": "pay"}])
    );
    statement("1.000,10").refuses(&["1000.10", "`amount`", "1000.00"]);
    statement("much").refuses(&["`much`", "ends-at"]);
}

#[test]
fn keys_that_cannot_work_stop_the_start() {
    for (keys, words) in [
        ("", "needs `columns`"),
        ("columns = { a = 'int' }", "integer"),
        ("columns = { a = { typ = 'date' } }", "`type`"),
        ("columns = { a = { min = 1 } }", "means nothing"),
        ("columns = { a = { type = 'date', min = 'soon' } }", "`soon` in `min`"),
        ("columns = { a = { type = 'date', format = 'DD.MM.YYYY' } }", "strftime"),
        ("columns = { a = { type = 'integer', min = 2, max = 1 } }", "no value"),
        ("columns = { a = { pattern = '(' } }", "regular expression"),
        ("columns = { a = 'text' }, max-rejects = 1", "`rejects`"),
        ("columns = { a = 'text' }, rejects = 'bad/'", ".csv"),
        ("columns = { a = 'text' }, timezone = 'Berlin'", "IANA"),
    ] {
        validated("", keys).run(&["--once"]).exits(2).says(&[words]);
    }
    let unchecked =
        Site::pipeline(&format!("{{ op = 'decode-csv', ends-at = '(?<amount>.+)' }}, {TO_JSON}"));
    unchecked.run(&["--once"]).exits(2).says(&["`amount`", "`validate`"]);
}
