//! `/api/…`.

use serde_json::{Value, json};

use super::{Served, TOKEN, UNPACK};
use crate::support::{Site, zip};

fn inputs(runs: &[Value]) -> Vec<&str> {
    runs.iter().map(|run| run["inputs"][0].as_str().unwrap().rsplit('/').next().unwrap()).collect()
}

/// Three runs of `r`, of which the second failed, and then one of `other`.
fn history() -> Served {
    let site = Site::rule(&format!(
        "{UNPACK}\n[[rule]]\nname = 'other'\ninput = 'in/*.txt'\ntarget = 'copies/'"
    ));
    site.write("in/a.zip", zip(&[("100%.csv", "1"), ("x.csv", "22")])).once().succeeded();
    site.write("in/b.zip", "this is no archive").once().failed(&[]);
    site.write("in/c.zip", zip(&[("Invoice.pdf", "333")])).once().succeeded();
    site.write("in/d.txt", "4444").once().succeeded();
    Served::start(site, &format!("token = '{TOKEN}'"))
}

#[test]
fn runs_are_filtered_searched_and_paged() {
    let served = history();
    let cases: [(&str, &[&str]); 10] = [
        ("", &["d.txt", "c.zip", "b.zip", "a.zip"]),
        ("rule=r", &["c.zip", "b.zip", "a.zip"]),
        ("rule=gone", &[]),
        ("status=failed", &["b.zip"]),
        ("rule=r&status=succeeded", &["c.zip", "a.zip"]),
        ("search=B.ZIP", &["b.zip"]),
        ("search=out/invoice", &["c.zip"]),
        ("search=%25", &["a.zip"]),
        ("search=.zip&status=succeeded", &["c.zip", "a.zip"]),
        ("search=.zip&rule=other", &[]),
    ];
    for (query, expected) in cases {
        assert_eq!(inputs(&served.runs(query)), expected, "{query}");
    }
    for query in ["rule=r", "search=.zip"] {
        let first = served.json(&format!("/api/runs?{query}&limit=2"));
        let rest = served.json(&format!("/api/runs?{query}&limit=2&before={}", first["next"]));
        assert_eq!(inputs(first["runs"].as_array().unwrap()), ["c.zip", "b.zip"]);
        assert_eq!(inputs(rest["runs"].as_array().unwrap()), ["a.zip"]);
        assert_eq!(rest["next"], Value::Null);
    }
}

#[test]
fn a_search_folds_letter_case_and_accents_as_globs_do() {
    let site = Site::rule(UNPACK);
    site.write("in/Cafe\u{301} mac.zip", zip(&[("Отчёт.txt", ""), ("Счёт.txt", "")])).once();
    site.write("in/\u{c9}t\u{e9}.zip", zip(&[("x", "")])).once();
    let served = Served::start(site, &format!("token = '{TOKEN}'"));
    let escaped = |text: &str| url::form_urlencoded::byte_serialize(text.as_bytes()).collect();
    let cases: [(&str, &[&str]); 5] = [
        ("caf\u{e9} M", &["Cafe\u{301} mac.zip"]),
        ("\u{e9}t\u{e9}", &["\u{c9}t\u{e9}.zip"]),
        ("e\u{301}TE\u{301}", &["\u{c9}t\u{e9}.zip"]),
        ("счёт", &["Cafe\u{301} mac.zip"]),
        ("caf\u{e8}", &[]),
    ];
    for (text, expected) in cases {
        let search: String = escaped(text);
        assert_eq!(inputs(&served.runs(&format!("search={search}"))), expected, "{text}");
    }
    let page = served.json(&format!("/api/runs/1/rows?limit=1&search={}", escaped("счёт")));
    assert_eq!((&page["rows"][0]["entry_path"], &page["next"]), (&json!("Счёт.txt"), &Value::Null));
}

#[test]
fn a_table_is_paged_searched_and_downloaded() {
    let served = history();
    let run = served.json("/api/runs/1");
    assert_eq!((&run["row_count"], &run["input_fates"][0]["fate"]), (&json!(2), &json!("kept")));
    let (path, rows) =
        (format!("/api/runs/{}", run["run_id"].as_str().unwrap()), served.rows(&run));
    let page = |query: &str| served.json(&format!("{path}/rows?{query}"));
    assert_eq!(page("limit=1"), json!({ "rows": [rows[0]], "next": 1 }));
    assert_eq!(page("from=1"), json!({ "rows": [rows[1]], "next": null }));
    assert_eq!(page("search=X.csv"), json!({ "rows": [rows[1]], "next": null }));
    assert_eq!(served.json(&format!("{path}/table.json")), json!(rows));
    let csv = served.get(&format!("{path}/table.csv")).is(200, "/out/x.csv,x.csv,text/csv,2,");
    assert!(csv.head.contains("content-disposition: attachment"), "{csv:?}");
}

#[test]
fn activity_counts_runs_and_failures() {
    let served = history();
    for (query, length, sums) in [("", 24, [3, 1]), ("by=day&rule=other", 30, [1, 0])] {
        let periods = served.json(&format!("/api/activity?{query}"))["periods"].clone();
        let periods = periods.as_array().unwrap();
        let sum = |key| periods.iter().map(|period| period[key].as_u64().unwrap()).sum::<u64>();
        assert_eq!((periods.len(), ["good", "failed"].map(sum)), (length, sums));
    }
}

#[test]
fn bad_requests_say_what_is_wrong() {
    let served = history();
    let cases = [
        ("/api/runs?status=faild", 400, "did you mean `failed`"),
        ("/api/runs?rul=r", 400, "did you mean `rule`"),
        ("/api/runs?limit=0", 400, "from 1 to 500"),
        ("/api/runs?before=x", 400, "`before`"),
        ("/api/runs?search=%00", 400, "NUL"),
        ("/api/runs/99", 404, "there is no run"),
        ("/api/runs/%ff", 400, "UTF-8"),
        ("/api/runs/1/table.pdf", 400, "unknown format"),
        ("/api/activity?by=week", 400, "`hour`"),
        ("/api", 404, "nothing at this path"),
    ];
    for (path, status, words) in cases {
        served.get(path).is(status, words);
    }
}

#[test]
fn status_says_what_waits_what_runs_and_what_is_wrong() {
    let served = Served::rule(
        "ready-marker = '${input_name}.done'
        pipeline = [{ op = 'exec', command = ['sh', '-c', 'cat; cat gate'] }]
        [[rule]]\nname = 'away'\ninput = 'share/*'\ntarget = 'out/'
        [[rule]]\nname = 'late'\ninput = 'out/*.none'\ntarget = 'late/'\nexpect-every = '1ms'",
    );
    served.sh("mkfifo gate; mkdir -p out");
    let rule = |index: usize| served.json("/api/status")["rules"][index].clone();
    served.drop_file("in/a.txt", "12345");
    served.until("it waits for its marker", || {
        rule(0)["waiting"][0]["reason"].as_str().is_some_and(|why| why.contains("a.txt.done"))
    });
    assert_eq!(
        (&rule(0)["waiting"][0]["input"], &rule(0)["waiting_count"]),
        (&json!("a.txt"), &json!(1))
    );

    served.write("in/a.txt.done", "");
    served.until("it has been read", || rule(0)["running"][0]["bytes_read"] == 5);
    assert_eq!(rule(0)["last_success"], Value::Null);
    served.write("gate", "");
    served.await_runs("succeeded", 1);
    assert!(rule(0)["last_success"].is_string() && rule(0)["last_run"]["status"] == "succeeded");

    let healths = || [0, 1, 2].map(|index| rule(index)["health"].clone());
    served.until("each has its health", || healths() == ["ok", "unavailable", "overdue"]);
    assert!(rule(1)["problems"][0].as_str().unwrap().contains("share"));
}

#[test]
fn retry_takes_a_failed_input_back() {
    let served = Served::rule(
        "pipeline = [{ op = 'exec', command = ['test', '-e', 'mended'], output = 'input' }]
        on-failure = { move = 'failed/' }\non-success = 'delete'",
    );
    served.drop_file("in/a.txt", "a");
    served.await_runs("failed", 1);
    assert_eq!(served.json("/api/runs/1")["input_fates"][0]["fate"], "moved");
    served.write("mended", "");
    served.send("POST /api/runs/1/retry", b"").is(202, "in/a.txt");
    let second = served.await_runs("succeeded", 1).remove(0);
    served.assert_files("out", &[("a.txt", "a")]);
    served.assert_files("failed", &[]);
    let later = json!({ "run_id": second["run_id"], "status": "succeeded" });
    assert_eq!(served.json("/api/runs/1")["later_run"], later);
    let again = format!("POST /api/runs/{}/retry", second["run_id"].as_str().unwrap());
    served.send(&again, b"").is(409, "cannot retry");
}

#[test]
fn runs_are_filtered_by_time_and_input() {
    let served = Served::rule("");
    served.sh("mkdir in/acme");
    ["in/acme/a.csv", "in/b.csv"].iter().for_each(|path| served.drop_file(path, "1"));
    served.await_runs("succeeded", 2);
    for (query, count) in [
        ("since=1h", 2),
        ("until=1h", 0),
        ("since=2020-01-01&until=2020-01-31", 0),
        ("input=acme/*", 1),
    ] {
        assert_eq!(served.runs(query).len(), count, "{query}");
    }
    served.get("/api/runs?since=Friday").is(400, "`since`: `Friday` is not a date");
}

#[test]
fn any_waiting_file_is_found_by_its_name() {
    let site = Site::rule("ready-marker = '${input_name}.done'");
    (0..30).for_each(|number| _ = site.write(format!("in/{number}.csv"), "1"));
    let served = Served::start(site, "");
    served.until("all wait", || served.json("/api/waiting")["count"] == 30);
    served.drop_file("in/Été.csv", "1");
    let found = || served.json("/api/waiting?search=%C3%A9t%C3%A9&rule=r");
    let reason = || found()["inputs"][0]["reason"].to_string();
    served.until("it is found", || reason().contains("Été.csv.done"));
    assert_eq!((&found()["count"], &found()["inputs"][0]["input"]), (&json!(1), &json!("Été.csv")));
    assert_eq!(served.json("/api/waiting?rule=other")["count"], 0);
}

#[test]
fn status_and_metrics_say_who_is_late_and_when_the_next_deadline_is() {
    let site = Site::rule("");
    site.write("in/acme/a", "1").once().succeeded();
    let due = jiff::Timestamp::now() + jiff::SignedDuration::from_secs(1);
    let expect =
        format!("expect = {{ by = '{}', files = ['acme/*', 'beta/*'] }}", due.strftime("%T"));
    site.write("dropwright.toml", site.text("dropwright.toml") + &expect);
    let served = Served::start(site, "");
    let rule = || served.json("/api/status")["rules"][0].clone();
    served.until("one is late", || rule()["overdue"][0]["missing"] == json!(["beta/*"]));
    let second =
        |time: &Value| time.as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_second();
    assert_eq!(rule()["health"], "overdue");
    assert_eq!(second(&rule()["overdue"][0]["since"]), due.as_second());
    let next = due.as_second() + 86_400;
    assert_eq!(second(&rule()["next_deadline"]), next);
    for line in [
        r#"expected_file_overdue{rule="r",glob="acme/*"} 0"#,
        r#"expected_file_overdue{rule="r",glob="beta/*"} 1"#,
        &format!(r#"next_deadline_timestamp_seconds{{rule="r"}} {next}"#),
    ] {
        served.get("/metrics").is(200, line);
    }
}

#[test]
fn status_says_when_a_file_of_the_configuration_has_changed() {
    let site = Site::rule("pipeline = [{ op = 'unpack', password = '${secret:zip}' }]");
    site.write("secrets/zip", "old one").set_at_top("include = 'rules/*.toml'");
    let served = Served::start(site, "");
    let has_changed = || served.json("/api/status")["configuration_changed"] == true;
    let edited = served.text("dropwright.toml") + "# edited";
    for (file, text) in
        [("secrets/zip", "new one"), ("rules/a.toml", ""), ("dropwright.toml", &edited)]
    {
        assert!(!has_changed(), "{file}");
        served.write(file, text);
        assert!(has_changed(), "{file}");
        served.agent.signal(libc::SIGHUP);
        served.until("it is loaded", || !has_changed());
    }
}
