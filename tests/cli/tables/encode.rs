use std::{fs, io};

use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};
use serde_json::Value;

use super::with_csv;
use crate::support::Site;

type Rows = Vec<Vec<String>>;

fn site(csv: &str, keys: &str) -> Site {
    with_csv(csv, &format!("{{ op = 'encode', name = 'x', {keys} }}"))
}

#[track_caller]
fn bytes(csv: &str, keys: &str) -> Vec<u8> {
    let site = site(csv, keys);
    site.once().succeeded();
    fs::read(site.path("out/x")).unwrap()
}

#[track_caller]
fn text(csv: &str, keys: &str) -> String {
    String::from_utf8(bytes(csv, keys)).unwrap()
}

/// Without the XML declaration.
#[track_caller]
fn xml(csv: &str, keys: &str) -> String {
    text(csv, &format!("format = 'xml', {keys}")).lines().skip(1).collect()
}

fn read_csv(bytes: &[u8], separator: u8) -> Rows {
    csv::ReaderBuilder::new()
        .delimiter(separator)
        .from_reader(bytes)
        .deserialize()
        .map(Result::unwrap)
        .collect()
}

fn read_json(bytes: &[u8]) -> Rows {
    let values =
        serde_json::Deserializer::from_slice(bytes).into_iter::<Value>().map(Result::unwrap);
    let records = values.flat_map(|value| value.as_array().cloned().unwrap_or(vec![value]));
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    records.map(|record| record.as_object().unwrap().values().map(text).collect()).collect()
}

fn read_xml(text: &str) -> Rows {
    let document = roxmltree::Document::parse(text).unwrap();
    let cell = |cell: roxmltree::Node<'_, '_>| {
        cell.descendants().filter(|node| node.is_text()).filter_map(|node| node.text()).collect()
    };
    let rows = document.descendants().filter(|node| node.has_tag_name("row"));
    rows.map(|row| row.children().map(cell).collect()).collect()
}

fn read_xlsx(bytes: &[u8]) -> Rows {
    let mut workbook = zip::ZipArchive::new(io::Cursor::new(bytes)).unwrap();
    let sheet = workbook.by_name("xl/worksheets/sheet1.xml").unwrap();
    read_xml(&io::read_to_string(sheet).unwrap()).split_off(1)
}

fn write_csv(rows: &Rows) -> String {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(["a", "b <&>", "1\"é"]).unwrap();
    rows.iter().for_each(|row| writer.write_record(row).unwrap());
    String::from_utf8(writer.into_inner().unwrap()).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 5,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 50,
        ..ProptestConfig::default()
    })]

    #[test]
    fn other_parsers_read_back_every_format(
        rows in vec(vec(
            vec(select(",;\t\r\n \"'\\<>&]=-0xé中😀\u{2028}\u{fffd}".chars().collect::<Vec<_>>()), 0..9)
                .prop_map(String::from_iter),
            3,
        ).prop_filter("an empty row", |row| !row.concat().is_empty()), 200),
    ) {
        let csv = write_csv(&rows);
        let made = |format: &str| bytes(&csv, &format!("format = '{format}', escape-formulas = false"));
        prop_assert_eq!(&read_csv(&made("csv"), b','), &rows);
        prop_assert_eq!(&read_csv(&made("tsv"), b'\t'), &rows);
        prop_assert_eq!(&read_json(&made("json")), &rows);
        prop_assert_eq!(&read_json(&made("jsonl")), &rows);
        prop_assert_eq!(&read_xml(str::from_utf8(&made("xml")).unwrap()), &rows);
        let as_excel = |row: &Vec<String>| row.iter().map(|value| value.replace('\r', "_x000D_")).collect();
        prop_assert_eq!(read_xlsx(&made("xlsx")), rows.iter().map(as_excel).collect::<Rows>());
    }
}

#[test]
#[ignore = "needs openpyxl"]
fn openpyxl_finds_only_text_in_a_workbook() {
    let site =
        with_csv("a,b,c\n=1+1,,007\n\" x\ny\",<&>,é\n", "{ op = 'encode', format = 'xlsx' }");
    site.once().succeeded();
    let script = "import openpyxl
rows = list(openpyxl.load_workbook('out/a.xlsx').active.rows)
assert all(cell.data_type != 'f' and cell.number_format == '@' for row in rows for cell in row)
print(ascii([[cell.value for cell in row] for row in rows]))";
    let printed = site.write("read.py", script).sh("python3 read.py");
    assert_eq!(
        printed.trim(),
        r"[['a', 'b', 'c'], ['=1+1', None, '007'], [' x\ny', '<&>', '\xe9']]"
    );
}

#[test]
#[ignore = "needs python3"]
fn expat_takes_the_element_name_of_any_column() {
    let characters =
        || ('!'..='\u{d7ff}').filter(|char| !char.is_whitespace() && !"\",".contains(*char));
    for name in [|char| format!("{char}a"), |char| format!("a{char}")] {
        let header: Vec<String> = characters().map(name).collect();
        let site = site(&format!("{}\n1,1\n", header.join(",")), "format = 'xml'");
        site.once().succeeded();
        let script = "import xml.etree.ElementTree as t; print(len({e.tag for e in t.parse('out/x').getroot()[0]}))";
        assert_eq!(
            site.write("read.py", script).sh("python3 read.py").trim(),
            header.len().to_string()
        );
    }
}

#[test]
fn csv_obeys_its_keys() {
    let csv = "a,b\n=x,-5\né|,\n";
    let keys = r"format = 'csv', column-separator = '||', line-separator = '\r\n', bom = true";
    assert_eq!(text(csv, keys), "\u{feff}a||b\r\n'=x||-5\r\n\"é|\"||\r\n");
    let keys = "format = 'tsv', write-header = false, quote-all = true, escape-formulas = true";
    assert_eq!(text(csv, keys), "\"'=x\"\t\"-5\"\n\"é|\"\t\"\"\n");
    assert_eq!(bytes("a\né\n", "format = 'csv', encoding = 'windows-1252'"), b"a\n\xe9\n");
    let keys = "format = 'csv', encoding = 'utf-16le', bom = true";
    assert_eq!(bytes("a\né\n", keys), b"\xff\xfea\0\n\0\xe9\0\n\0");
    assert_eq!(text("a\n\"\"\n", "format = 'csv'"), "a\n\"\"\n");
}

#[test]
fn json_and_xml_take_names_and_single() {
    let csv = "Order No,1st,Order_No\n1,,x\n";
    let record = r#"{"Order No":"1","1st":"","Order_No":"x"}"#;
    assert_eq!(
        text(csv, "format = 'json', root-name = 'all'"),
        format!("{{\"all\":[\n{record}\n]}}\n")
    );
    assert_eq!(text(csv, "format = 'json', single = true"), format!("{record}\n"));
    let cells = "<Order_No>1</Order_No><_1st/><Order_No_2>x</Order_No_2>";
    assert_eq!(xml(csv, ""), format!("<table><row>{cells}</row></table>"));
    assert_eq!(xml(csv, "single = true, record-name = 'o'"), format!("<o>{cells}</o>"));
    assert_eq!(xml(csv, "root-name = 'r', record-name = ''"), format!("<r>{cells}</r>"));
    site("a\n1\n2\n", "format = 'xml', single = true").refuses(&["line 3", "`single`"]);
}

#[test]
fn text_adds_nothing() {
    let keys = "format = 'text', template = '${row_number}:${column:A}$$'";
    assert_eq!(text("a\n../x\n\"<\"\"\"\n", keys), "1:../x$2:<\"$");
}

#[test]
fn excel_does_not_take_text_for_one_of_its_escapes() {
    assert_eq!(read_xlsx(&bytes("a\n_x0041_\n", "format = 'xlsx'")), [["_x005F_x0041_"]]);
}

#[test]
fn what_a_format_cannot_hold_is_refused() {
    site("a,b\n1,2\n3,\x01\n", "format = 'xml'").refuses(&["line 3", "U+0001", "`b`"]);
    for encoding in ["ascii", "iso-8859-1", "koi8-r"] {
        let keys = format!("format = 'csv', encoding = '{encoding}'");
        site("a,b\n1,€\n", &keys).refuses(&["line 2", "`€`", "`b`", "`encoding`"]);
    }
    let xlsx = |csv: String| site(&csv, "format = 'xlsx'");
    xlsx(format!("a\n{}\n", "😀".repeat(16_384))).refuses(&["line 2", "32767"]);
    xlsx("a,".repeat(16_384) + "a\n").refuses(&["16384 columns"]);
    xlsx(format!("a\n{}", "b\n".repeat(1_048_576))).refuses(&["line 1048577", "rows-per-file"]);
}

#[test]
fn keys_that_would_not_be_obeyed_stop_the_start() {
    for (keys, words) in [
        ("format = 'jsonl', single = true", "means nothing"),
        ("format = 'json', encoding = 'ascii'", "`csv` and `tsv`"),
        ("format = 'csv', date-format = '%Q'", "strftime"),
        ("format = 'csv', sheet = 'a'", "`xlsx`"),
        ("format = 'text'", "needs a `template`"),
        ("format = 'csv', rows-per-file = 5", "${part}"),
        ("format = 'csv', encoding = 'ascii', bom = true", "byte order mark"),
        ("format = 'xml', root-name = 'a b'", "`a_b`"),
    ] {
        site("", keys).run(&["--once"]).exits(2).says(&[words]);
    }
}
