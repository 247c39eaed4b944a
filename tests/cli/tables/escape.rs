//! Values stay text in whatever opens the file.

use super::with_csv;

const FORMULAS: [&str; 10] = [
    "=1+1",
    "@SUM(A1)",
    "-2+3+cmd|x!A1",
    " =A1",
    "\t=A1",
    "+SUM (1)",
    "-A1",
    "+1+1",
    "=\"a\"&A1&\"b\"",
    "+1-WEBSERVICE(B2)",
];
const HARMLESS: [&str; 11] = [
    "+49 (30) 1234",
    "+1-555-0100",
    "-",
    "@home",
    "=\"007\"",
    "-5",
    "-1.5e+3",
    "-5 EUR",
    "- see below (page 2)!",
    "===",
    "a=SUM(A1)",
];

/// The values as written, and the `detail`.
fn written(keys: &str, separator: u8) -> (Vec<String>, String) {
    let rows: String =
        FORMULAS.iter().chain(&HARMLESS).map(|value| format!("{value},x\n")).collect();
    let site =
        with_csv(format!("a,b\n{rows}"), &format!("{{ op = 'encode', name = 'x', {keys} }}"));
    let detail = site.table(&site.once().succeeded(), "detail").remove(0);
    let file = csv::ReaderBuilder::new().delimiter(separator).from_path(site.path("out/x"));
    (file.unwrap().records().map(|row| row.unwrap()[0].to_owned()).collect(), detail)
}

#[test]
fn what_a_spreadsheet_would_run_is_escaped_and_counted() {
    let escaped = FORMULAS.map(|formula| format!("'{formula}"));
    for (keys, separator) in [("format = 'csv'", b','), ("format = 'tsv'", b'\t')] {
        let (values, detail) = written(keys, separator);
        assert_eq!(values, [&escaped[..], &HARMLESS.map(str::to_owned)].concat());
        assert_eq!(detail, "21 rows read, 21 written; 10 formulas escaped");
    }
    let (values, detail) = written("format = 'csv', escape-formulas = false", b',');
    assert_eq!(values, [&FORMULAS[..], &HARMLESS].concat());
    assert_eq!(detail, "21 rows read, 21 written");
    assert!(written("format = 'csv', escape-formulas = true", b',').0.contains(&"'@home".into()));
}

#[test]
fn text_is_escaped_for_the_extension_of_its_file() {
    let (plain, markup) = ("[<a>&'\"\\]", "[&lt;a&gt;&amp;&#39;&quot;\\]");
    let around = "template = '[${column:v}]'";
    for (name, keys, expected) in [
        ("x.html", around, markup),
        ("x.XML", around, markup),
        ("x.${column:e}", around, markup),
        ("x.json", around, r#"[<a>&'\"\\]"#),
        ("x.sql", around, "[<a>&''\"\\]"),
        ("x.txt", around, plain),
        ("x.html", "template = '[${column:v}]', escape = false", plain),
        ("x.html", "template = '${column:v}'", "<a>&'\"\\"),
    ] {
        let encode = format!("{{ op = 'encode', format = 'text', name = '{name}', {keys} }}");
        let site = with_csv("v,e\n<a>&'\"\\,svg\n", &encode);
        site.once().succeeded();
        assert_eq!(site.text(&format!("out/{}", site.names("out")[0])), expected, "{name}");
    }
}

#[test]
fn text_is_escaped_for_the_extension_that_the_target_gives_it() {
    let site = crate::support::Site::rule(
        "target = 'out/${entry_stem}.html'
        pipeline = [{ op = 'decode-csv' }, { op = 'encode', format = 'text', template = '<p>${column:v}</p>' }]",
    );
    site.write("in/a.csv", "k,v\n1,<b>\n").once().succeeded();
    site.assert_files("out", &[("a.html", "<p>&lt;b&gt;</p>")]);
}
