//! Result tables: their columns, their formats, and how they split.

use std::{fs::File, io::read_to_string};

use serde_json::{Value, json};

use crate::support::{Site, zip};

const AWKWARD: &str = "=a,\"b\"\t<&\n\u{1b}é.txt";

fn unpacked(keys: &str, files: &[(&str, &str)]) -> (Site, Value) {
    let site = Site::rule(&format!("pipeline = [{{ op = 'unpack' }}]\n{keys}"));
    let run = site.write("in/a.zip", zip(files)).once().succeeded();
    (site, run)
}

/// The `entry_path` column of a table, read by a parser of its format.
fn entry_paths(site: &Site, format: &str) -> Vec<String> {
    let path = format!("results/r.{format}");
    let of_json = |row: Value| row["entry_path"].as_str().unwrap().to_owned();
    let texts = |xml: &str, is_wanted: fn(&roxmltree::Node) -> bool| {
        let document = roxmltree::Document::parse(xml).unwrap();
        let text = |node: roxmltree::Node| {
            node.descendants().filter(|n| n.is_text()).filter_map(|n| n.text()).collect()
        };
        document.descendants().filter(is_wanted).map(text).collect::<Vec<String>>()
    };
    match format {
        "csv" | "tsv" => {
            let separator = if format == "csv" { b',' } else { b'\t' };
            let reader = csv::ReaderBuilder::new().delimiter(separator).from_path(site.path(path));
            reader.unwrap().records().map(|row| row.unwrap()[1].to_owned()).collect()
        }
        "json" => serde_json::from_str::<Vec<_>>(&site.text(&path))
            .unwrap()
            .into_iter()
            .map(of_json)
            .collect(),
        "jsonl" => site.text(&path).lines().map(|line| of_json(line.parse().unwrap())).collect(),
        "xml" => texts(&site.text(&path), |node| node.has_tag_name("entry_path")),
        _ => {
            let mut book = zip::ZipArchive::new(File::open(site.path(path)).unwrap()).unwrap();
            let sheet = read_to_string(book.by_name("xl/worksheets/sheet1.xml").unwrap()).unwrap();
            texts(&sheet, |node| node.has_tag_name("c") && node.prev_siblings().count() == 2)
                .split_off(1)
        }
    }
}

#[test]
fn every_format_holds_any_name_in_the_archive_s_order() {
    for format in ["csv", "tsv", "json", "jsonl", "xml", "xlsx"] {
        let keys = format!("results = 'results/r.{format}'");
        let (site, _) = unpacked(&keys, &[("z", ""), (AWKWARD, ""), ("b", "")]);
        let expected = match format {
            "csv" | "tsv" => format!("'{AWKWARD}"),
            "xml" | "xlsx" => AWKWARD.replace('\u{1b}', "\u{fffd}"),
            _ => AWKWARD.to_owned(),
        };
        assert_eq!(entry_paths(&site, format), ["z", &expected, "b"], "{format}");
    }
}

#[test]
fn every_column() {
    let site = Site::rule(
        "pipeline = [{ op = 'unpack', strip-components = 1 }]
        results = 'results/${rule}.json'\nresults-sha256 = true",
    );
    let run = site.write("in/a.zip", zip(&[("top/foo.txt", "hello")])).once().succeeded();
    let row = json!({
        "target_data_uri": site.path("out/foo.txt"),
        "entry_path": "foo.txt",
        "entry_media_type": "text/plain",
        "entry_size": 5,
        "entry_update_time": "2024-05-06T07:08:10Z",
        "action": "created",
        "detail": "",
        "source_entry": "top/foo.txt",
        "sha256": site.sh("printf hello | sha256sum")[..64],
        "input_path": site.path("in/a.zip"),
        "rule": "r",
        "run_id": run["run_id"],
    });
    assert_eq!(
        site.text("results/r.json").parse::<Value>().unwrap().to_string(),
        json!([row]).to_string()
    );
    assert_eq!(site.rows(&run), [row]);
}

#[test]
fn sha256_is_of_what_was_published_and_only_on_request() {
    for step in ["", "{ op = 'pack' }", "{ op = 'exec', command = 'rev' }"] {
        let site = Site::rule(&format!("results-sha256 = true\npipeline = [{step}]"));
        let run = site.write("in/a", "some text\n".repeat(300_000)).once().succeeded();
        assert_eq!(site.table(&run, "sha256"), [&site.sh("sha256sum out/*")[..64]], "{step}");
    }
    let (site, run) = unpacked("", &[("a", "1")]);
    assert_eq!(site.table(&run, "sha256"), [""]);
}

#[test]
fn entry_variables_split_the_table() {
    let files = [("d/a.csv", ""), ("b.txt", ""), ("c.csv", "")];
    let (site, _) = unpacked("results = 'results/${entry_extension}.jsonl'", &files);
    assert_eq!(site.sh("cd results; grep -c . *"), "csv.jsonl:2\ntxt.jsonl:1\n");
    let (site, _) = unpacked("results = 'out/${entry_path}.xml'", &files[..2]);
    assert_eq!(site.names("out"), ["b.txt", "b.txt.xml", "d/a.csv", "d/a.csv.xml"]);
}

#[test]
fn failed_and_empty_runs_have_a_table_too() {
    let site = Site::rule("pipeline = [{ op = 'unpack' }]\nresults = 'results/${input_name}.csv'");
    let run = site.write("in/bad", "no archive").once().failed(&[]);
    assert_eq!(site.table(&run, "target_data_uri entry_path action"), [", bad, failed"]);
    assert!(site.text("results/bad.csv").contains("cannot detect archive format"));
    site.write("in/none", zip(&[])).once().ended("empty", &[]);
    assert_eq!(site.text("results/none.csv").lines().count(), 1);
}

#[test]
fn what_a_selector_leaves_out_is_counted_not_listed() {
    let site = Site::pipeline("{ op = 'unpack', entry-selector = 'a' }");
    site.write("in/x.zip", zip(&[("a", ""), ("hidden-1", ""), ("hidden-2", "")]));
    let table = site.run(&["--once"]).ok().stdout;
    assert!(table.contains("2 left out") && !table.contains("hidden"), "{table}");
}

#[test]
fn control_characters_reach_neither_the_terminal_nor_the_log() {
    let name = "a\u{1b}[2J\nb\u{9b}";
    let site = Site::rule("pipeline = [{ op = 'unpack' }]\non-failure = { move = 'failed/' }");
    site.write(format!("in/{name}.zip"), zip(&[(name, "")]));
    site.write(format!("in/{name}.bad"), zip(&[(&format!("../{name}"), "")]));
    let output = format!("out/{name}");
    for args in [
        &["--dry-run"][..],
        &["--once"],
        &["runs"],
        &["show", "1"],
        &["show", "2"],
        &["why", &output],
    ] {
        let outcome = site.run(args);
        let text = outcome.stdout + &outcome.stderr;
        assert!(
            text.contains("[2J") && !text.contains(['\u{1b}', '\u{9b}']) && !text.contains("\nb"),
            "{text}"
        );
    }
    assert!(!site.text(&format!("failed/{name}.bad.error.txt")).contains('\u{1b}'));
}

#[test]
fn a_text_report_tells_the_sender_what_happened_and_nothing_of_the_server() {
    let site = Site::rule(
        "pipeline = [{ op = 'unpack' }]\nresults = 'reports/${input_name}.txt'
        limits = { max-entries = 2 }",
    );
    site.write("in/good.zip", zip(&[("a.pdf", "1"), ("b.pdf", "22")]));
    site.write("in/many.zip", zip(&[("1", ""), ("2", ""), ("3", "")]));
    site.write("in/text.zip", "no archive").once().exits(1);
    let expected = [
        ("good", &["It was delivered", "- a.pdf", "- b.pdf"][..]),
        ("many", &["not accepted", "too large", "smaller parts"]),
        ("text", &["not accepted", "agreed format"]),
    ];
    for (name, words) in expected {
        let report = site.text(&format!("reports/{name}.zip.txt"));
        assert!(report.starts_with(&format!("Received: {name}.zip\n")), "{report}");
        assert!(words.iter().all(|word| report.contains(word)), "{report}");
        let server = site.path("").display().to_string();
        assert!(!report.contains(&server) && !report.contains("max-entries"), "{report}");
    }
}

#[test]
fn a_text_report_names_what_was_discarded_and_what_is_missing() {
    let site = Site::rule(
        "pipeline = [{ op = 'unpack', require-entries = '*.nfo' }, { op = 'discard', when = '*.nfo' }]
        results = 'reports/${input_name}.txt'\nchecksum-file = '*.md5'",
    );
    site.write("in/some.zip", zip(&[("a.nfo", "1"), ("b", "2")]));
    site.write("in/all.zip", zip(&[("a.nfo", "1")])).write("in/lacks.zip", zip(&[("c", "")]));
    site.sh("cd in; md5sum *.zip > sums.md5; echo > unlisted.zip");
    site.once().exits(1).says(&["unlisted.zip", "has a sum for it yet"]);
    for (name, words) in [
        ("some", "It was delivered.\n\nDiscarded:\n- a.nfo"),
        ("all", "all of it was discarded"),
        ("lacks", "no entry that matches \"*.nfo\""),
    ] {
        let report = site.text(&format!("reports/{name}.zip.txt"));
        assert!(report.contains(words), "{report}");
    }
}

#[test]
fn one_table_holds_all_runs_of_a_call() {
    let site = Site::pipeline("{ op = 'unpack' }");
    site.write("in/a.zip", zip(&[("a1", ""), ("a2", "")])).write("in/b.zip", zip(&[("b1", "")]));
    site.write("in/c.zip", "no archive");
    site.run(&["--once", "--results", "all.doc"]).exits(2).says(&[".xlsx"]);
    site.run(&["--once", "--results", "missing/all.csv"]).exits(1).says(&["missing/all.csv"]);
    site.run(&["--results", "all.csv"]).exits(2).says(&["--once"]);
    assert!(!site.exists("out"));

    site.run(&["--once", "--results", "all.jsonl"]).exits(1);
    let row = |line: &str| {
        let row: Value = serde_json::from_str(line).unwrap();
        format!("{} {}", row["entry_path"].as_str().unwrap(), row["action"].as_str().unwrap())
    };
    let mut rows: Vec<String> = site.text("all.jsonl").lines().map(row).collect();
    rows.sort();
    assert_eq!(rows, ["a1 created", "a2 created", "b1 created", "c.zip failed"]);
    assert!(site.leftovers().is_empty());
}
