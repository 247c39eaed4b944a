//! What `encode` writes, as other programs read it.

use super::with_csv;
use crate::support::Site;

const CSV: &str = "id,amount,day,at,paid,note\n1,1234.5,2025-03-01,2025-03-01T09:15:00,yes,=1+1\n2,-0.25,1.2.2024,,no,Köln\n";

fn encoded(keys: &str) -> Site {
    let columns = "id = 'integer', amount = { type = 'decimal', scale = 2 }, day = 'date', at = 'datetime', paid = 'boolean'";
    let site = with_csv(
        CSV,
        &format!("{{ op = 'validate', columns = {{ {columns} }} }}, {{ op = 'encode', {keys} }}"),
    );
    site.once().succeeded();
    site
}

fn python(site: &Site, script: &str) -> String {
    site.write("read.py", script).sh("python3 read.py").trim().to_owned()
}

#[test]
#[ignore = "needs duckdb and pyarrow"]
fn parquet_has_logical_types() {
    for compression in ["zstd", "snappy", "none"] {
        let site = encoded(&format!("format = 'parquet', compression = '{compression}'"));
        let duckdb = "import duckdb\nprint(*duckdb.sql(\"select sum(id), sum(amount), min(day), max(\\\"at\\\"), count_if(paid), max(note) from 'out/a.parquet'\").fetchall()[0])";
        assert_eq!(python(&site, duckdb), "3 1234.25 2024-02-01 2025-03-01 09:15:00 1 Köln");
        let arrow = "import pyarrow.parquet as p\nt = p.read_table('out/a.parquet')\nprint(*t.schema.types, t['at'].null_count)";
        assert_eq!(
            python(&site, arrow),
            "int64 decimal128(38, 2) date32[day] timestamp[us] bool string 1"
        );
    }
}

#[test]
#[ignore = "needs openpyxl and LibreOffice"]
fn a_workbook_can_be_summed_and_its_text_is_no_formula() {
    let site = encoded("format = 'xlsx'");
    let script = "import openpyxl\nbook = openpyxl.load_workbook('out/a.xlsx')\nsheet = book.active
print(sheet.freeze_panes, sheet['A1'].font.b, sheet['B2'].value, sheet['C2'].value, sheet['F2'].data_type)
sheet['B4'] = '=SUM(B2:B3)'\nbook.save('summed.xlsx')";
    assert_eq!(python(&site, script), "A2 True 1234.5 2025-03-01 00:00:00 s");
    site.sh("HOME=$PWD soffice --headless --convert-to 'csv:Text - txt - csv (StarCalc):44,34,76' out/a.xlsx summed.xlsx");
    assert!(
        site.text("a.csv").contains("1234.50,2025-03-01,2025-03-01 09:15:00,TRUE,=1+1"),
        "{}",
        site.text("a.csv")
    );
    assert!(site.text("summed.csv").contains("\n,1234.25,"));
}
