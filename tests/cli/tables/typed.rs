//! Typed values in each format that `encode` writes.

use std::fs::File;

use calamine::{Data, Reader, Xlsx};
use jiff::civil::{Date, date};
use parquet::{
    file::reader::{FileReader, SerializedFileReader},
    record::Field,
};
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

use super::with_csv;
use crate::support::{Site, zip};

const COLUMNS: &str = "columns = { n = 'integer', d = { type = 'decimal', scale = 2 }, f = 'float', b = 'boolean', \
    day = 'date', t = 'time', at = 'datetime', s = 'text' }";
const CSV: &str =
    "n,d,f,b,day,t,at,s\n1,\"1,234.5\",1e21,yes,1.3.2025,9:15,1.3.2025 9:15,=1+1\n,,,,,,,x\n";

fn typed(csv: &str, keys: &str) -> Site {
    let site = with_csv(
        csv,
        &format!("{{ op = 'validate', {COLUMNS} }}, {{ op = 'encode', name = 'x', {keys} }}"),
    );
    site.once().succeeded();
    site
}

fn workbook(site: &Site, path: &str) -> Xlsx<std::io::BufReader<File>> {
    calamine::open_workbook(site.path(path)).unwrap()
}

fn sheet(site: &Site, path: &str, name: &str) -> Vec<Vec<Data>> {
    workbook(site, path).worksheet_range(name).unwrap().rows().map(<[Data]>::to_vec).collect()
}

fn parquet(site: &Site, path: &str) -> SerializedFileReader<File> {
    SerializedFileReader::new(File::open(site.path(path)).unwrap()).unwrap()
}

fn parquet_rows(site: &Site, path: &str) -> Vec<Vec<Field>> {
    let rows = parquet(site, path).into_iter();
    rows.map(|row| row.unwrap().into_columns().into_iter().map(|(_, field)| field).collect())
        .collect()
}

#[test]
fn json_and_csv_spell_typed_values() {
    assert_eq!(
        typed(CSV, "format = 'jsonl'").text("out/x"),
        r#"{"n":1,"d":1234.50,"f":1e21,"b":true,"day":"2025-03-01","t":"09:15:00","at":"2025-03-01T09:15:00","s":"=1+1"}
{"n":null,"d":null,"f":null,"b":null,"day":null,"t":null,"at":null,"s":"x"}
"#
    );
    let row = |keys: &str| {
        typed(CSV, &format!("format = 'csv', {keys}"))
            .text("out/x")
            .lines()
            .nth(1)
            .unwrap()
            .to_owned()
    };
    assert_eq!(row(""), "1,1234.50,1e21,true,2025-03-01,09:15:00,2025-03-01T09:15:00,'=1+1");
    assert_eq!(
        row("decimal-mark = ',', date-format = '%d.%m.%Y'"),
        "1,\"1234,50\",1e21,true,01.03.2025,09:15:00,01.03.2025 09:15:00,'=1+1"
    );
}

#[test]
fn a_workbook_keeps_as_text_what_excel_would_change() {
    let csv = "n,d,f,b,day,t,at,s\n1234567890123456,0,0,n,1900-02-28,0:00,1900-03-01,a\x01b\n";
    let row = &sheet(&typed(csv, "format = 'xlsx'"), "out/x", "Sheet1")[1];
    let text = |text: &str| Data::String(text.into());
    assert_eq!(
        [&row[0], &row[4], &row[7]],
        [&text("1234567890123456"), &text("1900-02-28"), &text("a\x01b")]
    );
    assert!(matches!(row[6], Data::DateTime(day) if day.as_f64() == 61.0));
    assert_eq!(
        typed(csv, "format = 'xlsx'").files("out"),
        typed(csv, "format = 'xlsx'").files("out")
    );
}

#[test]
fn records_that_yield_one_sheet_name_share_a_sheet() {
    let by_column = "{ op = 'encode', format = 'xlsx', sheet = '${column:k}' }";
    let site = with_csv("k,v\nb,1\na/x,2\nb,3\n", by_column);
    site.once().succeeded();
    assert_eq!(workbook(&site, "out/a.xlsx").sheet_names(), ["b", "a_x"]);
    assert_eq!(sheet(&site, "out/a.xlsx", "b").concat(), ["k", "v", "b", "1", "b", "3"]);
    with_csv("k,v\nb,1\nB,2\n", by_column).refuses(&["line 3", "`b`", "`B`"]);
    with_csv(
        (0..502).map(|n| format!("k{n},v\n")).collect::<String>().replace("k0,", "k,"),
        by_column,
    )
    .refuses(&["500 sheets"]);

    let site = Site::pipeline(
        "{ op = 'unpack' }, { op = 'decode-csv' }, { op = 'encode', format = 'xlsx', name = 'all.xlsx', sheet = '${entry_stem}' }",
    );
    site.write("in/a.zip", zip(&[("x.csv", "a\n1\n"), ("y.csv", "b,c\n2,3\n")])).once().succeeded();
    assert_eq!(sheet(&site, "out/all.xlsx", "y").concat(), ["b", "c", "2", "3"]);
}

#[test]
fn parquet_rounds_nothing() {
    let site = |column: &str, values: &str| {
        with_csv(
            format!("a\n{values}\n"),
            &format!(
                "{{ op = 'validate', columns = {{ a = '{column}' }} }}, {{ op = 'encode', format = 'parquet' }}"
            ),
        )
    };
    site("decimal", "0.123456789\n0.1234567891").refuses(&["line 3", "`scale`"]);
    site("time", "1:00:00.1234567").refuses(&["line 2", "microseconds"]);
    site("datetime", "2025-03-01 09:15\n2025-03-01 09:15Z").refuses(&["`timezone`"]);
    let instants = site("datetime", "\"\"\n1970-01-01 01:00:01+01:00");
    instants.once().succeeded();
    assert_eq!(
        parquet_rows(&instants, "out/a.parquet").concat(),
        [Field::Null, Field::TimestampMicros(1_000_000)]
    );
}

#[test]
fn parquet_has_bounded_row_groups_in_any_number_of_files() {
    let rows: String =
        (0..3000).map(|n| format!("{},{n},{}\n", n % 100 / 99, "x".repeat(5000 + n % 7))).collect();
    let site = with_csv(
        format!("k,n,long\n{rows}"),
        "{ op = 'encode', format = 'parquet', compression = 'snappy', name = '${column:k}' }",
    );
    site.once().succeeded();
    assert_eq!(
        [parquet(&site, "out/0").num_row_groups(), parquet(&site, "out/1").num_row_groups()],
        [2, 1]
    );
    let numbers = parquet_rows(&site, "out/0").into_iter().map(|mut row| row.swap_remove(1));
    assert!(numbers.eq((0..3000).filter(|n| n % 100 != 99).map(|n| Field::Str(n.to_string()))));
    assert_eq!(
        parquet(&typed("n,d,f,b,day,t,at,s\n", "format = 'parquet'"), "out/x")
            .metadata()
            .file_metadata()
            .num_rows(),
        0
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 3,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 50,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_typed_value_survives_each_format(
        rows in vec((any::<i64>(), 0..64u32, -999_999_999_999_999i64..999_999_999_999_999, prop::num::f64::NORMAL, -25_000..2_900_000i32, 0..86_400i64), 200),
    ) {
        let day = |days: i32| -> Date { date(1970, 1, 1).checked_add(jiff::Span::new().days(days)).unwrap() };
        let spelled = |&(n, shift, cents, f, days, second): &(i64, u32, i64, f64, i32, i64)| {
            let d = format!("{}{}.{:02}", if cents < 0 { "-" } else { "" }, cents.abs() / 100, cents.abs() % 100);
            let (day, t) = (day(days), format!("{:02}:{:02}:{:02}", second / 3600, second / 60 % 60, second % 60));
            [(n >> shift).to_string(), d, format!("{f:?}"), (n > 0).to_string(), day.to_string(), t.clone(), format!("{day}T{t}"), "x".into()]
        };
        let csv: String = ["n,d,f,b,day,t,at,s\n".to_owned()].into_iter().chain(rows.iter().map(|row| spelled(row).join(",") + "\n")).collect();
        prop_assert_eq!(&typed(&csv, "format = 'csv'").text("out/x"), &csv);
        let json = typed(&csv, "format = 'jsonl'").text("out/x");
        let cells = sheet(&typed(&csv, "format = 'xlsx'"), "out/x", "Sheet1");
        let fields = parquet_rows(&typed(&csv, "format = 'parquet'"), "out/x");
        prop_assert_eq!([json.lines().count(), cells.len() - 1, fields.len()], [rows.len(); 3]);
        for (((row, json), cells), fields) in rows.iter().zip(json.lines()).zip(&cells[1..]).zip(fields) {
            let (n, (_, _, cents, f, days, second)) = (row.0 >> row.1, *row);
            let [n_text, d, f_text, b, day, t, at, _] = spelled(row);
            prop_assert_eq!(json, format!(r#"{{"n":{n_text},"d":{d},"f":{f_text},"b":{b},"day":"{day}","t":"{t}","at":"{at}","s":"x"}}"#));

            let micros = (i64::from(days) * 86_400 + second) * 1_000_000;
            prop_assert!(matches!(&fields[1], Field::Decimal(d) if d.scale() == 2 && d.data() == i128::from(cents).to_be_bytes()));
            let expected = [Field::Double(f), Field::Bool(row.0 > 0), Field::Date(days), Field::TimeMicros(second * 1_000_000), Field::TimestampMicros(micros)];
            prop_assert_eq!((&fields[0], &fields[2..7]), (&Field::Long(n), &expected[..]));

            let seconds = |cell: &Data| if let Data::DateTime(serial) = cell { (serial.as_f64() * 86_400.0).round() as i64 } else { -1 };
            let midnight = (i64::from(days) + 25_569) * 86_400;
            prop_assert_eq!(cells[0].to_string(), n_text);
            prop_assert_eq!(&cells[1..4], [Data::Float(d.parse().unwrap()), Data::Float(f), Data::Bool(row.0 > 0)]);
            prop_assert_eq!([&cells[4], &cells[5], &cells[6]].map(seconds), [midnight, second, midnight + second]);
        }
    }

    #[test]
    fn rows_read_are_those_written_dropped_and_rejected(rows in vec((0..10u8, 0..4000u32), 1000..3000), padding in 0..600usize) {
        let value = |kind: u8, n: u32| if kind == 0 { "bad".to_owned() } else { n.to_string() };
        let lines = rows.iter().map(|(kind, n)| format!("{kind},{},{}\n", value(*kind, *n), "p".repeat(padding)));
        let csv = format!("kind,n,padding\n{}", lines.collect::<String>());
        for is_unique in [false, true] {
            let site = with_csv(&csv, &format!(
                "{{ op = 'map', where-not = {{ kind = '1' }} }}, {{ op = 'validate', rejects = 'bad.csv', columns = {{ n = {{ type = 'integer', unique = {is_unique} }} }} }},
                {{ op = 'map', where-not = {{ kind = '2' }} }}, {{ op = 'encode', format = 'jsonl' }}"
            ));
            let (mut seen, mut dropped, mut rejected, mut written) = (std::collections::HashSet::new(), 0, 0, 0);
            for (kind, n) in &rows {
                match kind {
                    1 => dropped += 1,
                    _ if *kind == 0 || is_unique && !seen.insert(n) => rejected += 1,
                    2 => dropped += 1,
                    _ => written += 1,
                }
            }
            let detail = site.table(&site.once().succeeded(), "detail").remove(0);
            prop_assert_eq!(detail, format!("{} rows read, {dropped} dropped, {rejected} rejected, {written} written", rows.len()));
            prop_assert_eq!([site.text("bad.csv").lines().count() - 1, site.text("out/a.jsonl").lines().count()], [rejected, written]);
        }
    }
}
