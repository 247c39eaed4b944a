//! `decode-xlsx`.

use std::path::PathBuf;

use rust_xlsxwriter::{ExcelDateTime, Format, Workbook};
use serde_json::{Value, json};

use super::to_json;
use crate::support::{Site, zip};

/// A hidden sheet, then `March` with a title and an empty column at the left, then `April`.
fn workbook() -> Vec<u8> {
    let mut book = Workbook::new();
    book.add_worksheet()
        .set_name("Notes")
        .unwrap()
        .set_hidden(true)
        .write(0, 0, "private")
        .unwrap();
    for name in ["March", "April"] {
        let sheet = book.add_worksheet().set_name(name).unwrap().set_active(name == "March");
        sheet
            .write(0, 1, "Sales report")
            .unwrap()
            .write_row(2, 1, ["id", "day", "amount", "paid"])
            .unwrap();
        let day = ExcelDateTime::from_ymd(2025, 3, 1).unwrap();
        sheet
            .write(3, 1, 120_000_000_000_i64)
            .unwrap()
            .write(3, 3, 0.1 + 0.2)
            .unwrap()
            .write(3, 4, true)
            .unwrap();
        sheet.write_with_format(3, 2, &day, &Format::new().set_num_format("dd.mm.yy")).unwrap();
    }
    book.save_to_buffer().unwrap()
}

#[test]
fn cells_keep_their_types_below_a_title() {
    let row =
        json!([{ "id": 120_000_000_000_i64, "day": "2025-03-01", "amount": 0.3, "paid": true }]);
    assert_eq!(to_json("decode-xlsx", "", workbook()).records(), row);
    assert_eq!(
        to_json("decode-xlsx", "sheet = 3, range = 'D3:D'", workbook()).records(),
        json!([{ "amount": 0.3 }])
    );
}

#[test]
fn a_formula_that_was_never_calculated_is_noted() {
    let mut book = zip::ZipArchive::new(std::io::Cursor::new(workbook())).unwrap();
    let count = book.len();
    let text = |index| {
        let part = book.by_index(index).unwrap();
        let name = String::from_utf8_lossy(part.name_raw()).into_owned();
        (name, std::io::read_to_string(part).unwrap())
    };
    let parts: Vec<_> = (0..count).map(text).collect();
    let with = |cell: &str| {
        let changed: Vec<_> =
            parts.iter().map(|(_, xml)| xml.replace("><v>120000000000</v>", cell)).collect();
        let files: Vec<_> =
            parts.iter().zip(&changed).map(|((name, _), xml)| (&**name, &**xml)).collect();
        to_json("decode-xlsx", "", zip(&files))
    };
    for (cell, is_noted) in [
        ("><f>1+1</f><v/>", true),
        ("><f>1+1</f><v>2</v>", false),
        (r#" t="str"><f>""</f><v/>"#, false),
    ] {
        let site = with(cell);
        let detail = site.rows(&site.once().succeeded())[0]["detail"].to_string();
        assert_eq!(detail.contains("1 formula never calculated"), is_noted, "{detail}");
    }
}

#[test]
fn each_sheet_is_a_table() {
    let site = Site::pipeline(
        "{ op = 'decode-xlsx', sheet = ['ma*', 'April'] }, { op = 'encode', format = 'csv', name = '${sheet}.csv' }",
    );
    site.write("in/a.xlsx", workbook()).once().succeeded();
    assert_eq!(site.names("out"), ["April.csv", "March.csv"]);
    to_json("decode-xlsx", "sheet = 'May'", workbook()).refuses(&["March", "April"]);
}

#[test]
fn what_is_no_workbook_is_named() {
    to_json("decode-xlsx", "", "<html><table><tr><td>1</td></tr></table></html>")
        .refuses(&["HTML"]);
    to_json("decode-xlsx", "", "a;b\n1;2\n").refuses(&["decode-csv"]);
    to_json("decode-xlsx", "", zip(&[("a.csv", "1")])).refuses(&["unpack"]);
    to_json("decode-csv", "", workbook()).refuses(&["decode-xlsx"]);
    let whole = workbook();
    to_json("decode-xlsx", "", &whole[..whole.len() / 2]).once().ended("incomplete", &[]);
}

#[test]
fn shared_strings_count_against_the_limit_on_memory() {
    let mut book = Workbook::new();
    book.add_worksheet()
        .write_column(0, 0, (0..3000).map(|number| format!("{number:1000}")))
        .unwrap();
    let site = Site::rule(
        "limits.max-decoder-memory = '2MB'\npipeline = [{ op = 'decode-xlsx' }, { op = 'encode', format = 'csv' }]",
    );
    site.write("in/a.xlsx", book.save_to_buffer().unwrap()).refuses(&["max-decoder-memory"]);
}

#[test]
#[ignore = "needs the corpus"]
fn other_projects_workbooks_give_their_cells() {
    let root = PathBuf::from(std::env::var_os("DROPWRIGHT_CORPUS").expect("DROPWRIGHT_CORPUS"))
        .join("workbooks");
    let cases: Vec<Value> =
        serde_json::from_slice(&std::fs::read(root.join("manifest.json")).unwrap()).unwrap();
    let filled = |cells: &mut dyn Iterator<Item = &Value>| -> Vec<Value> {
        let cells = cells.filter(|cell| !cell.is_null() && *cell != "");
        cells.map(|cell| cell.as_f64().map_or(cell.clone(), Value::from)).collect()
    };
    let is_right = |case: &&Value| {
        let names: Vec<String> =
            (0..case["width"].as_u64().unwrap().max(1)).map(|index| format!("c{index}")).collect();
        let keys = format!(
            "headers = {names:?}, first-line-is-headers = false, skip-lines = 0, skip-last-lines = 0"
        );
        let site = to_json(
            "decode-xlsx",
            &keys,
            std::fs::read(root.join(case["file"].as_str().unwrap())).unwrap(),
        );
        let (outcome, expected) = (site.once(), case["cells"].as_array().unwrap());
        let records = if site.exists("out/a.json") { site.json("out/a.json") } else { json!([]) };
        let rows = records
            .as_array()
            .unwrap()
            .iter()
            .map(|row| filled(&mut row.as_object().unwrap().values()));
        let rows: Vec<_> = rows.filter(|row| !row.is_empty()).collect();
        let expected: Vec<_> =
            expected.iter().map(|row| filled(&mut row.as_array().unwrap().iter())).collect();
        if rows != expected {
            let difference = rows.iter().zip(&expected).find(|(found, expected)| found != expected);
            eprintln!("{}: {difference:?} {}", case["file"], outcome.stderr.trim());
        }
        rows == expected
    };
    assert_eq!(cases.iter().filter(is_right).count(), cases.len());
}
