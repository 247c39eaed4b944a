//! `/metrics`.

use super::{Served, UNPACK};
use crate::support::{Site, zip};

/// The rule's name needs every escape that it can, and one input is left waiting.
fn metrics() -> (Served, String) {
    let site = Site::rule(&format!("{UNPACK}\nready-marker = '${{input_name}}.done'"));
    site.write("dropwright.toml", site.text("dropwright.toml").replace("'r'", r#"'a"b\é'"#));
    site.write("in/a.zip", zip(&[("a", "123"), ("b", "45")])).write("in/a.zip.done", "");
    site.write("in/b.zip", "this is no archive").write("in/b.zip.done", "").write("in/c.zip", "");
    let served = Served::start(site, "");
    let text = || served.get("/metrics").is(200, "").body;
    served.until("two have run", || value(&text(), "run_duration_seconds_count", "") == 2.0);
    served.until("one waits", || value(&text(), "waiting_inputs", "") == 1.0);
    let text = text();
    (served, text)
}

#[track_caller]
fn value(text: &str, name: &str, labels: &str) -> f64 {
    let series = format!(r#"dropwright_{name}{{rule="a\"b\\é"{labels}}} "#);
    let found = text.lines().find_map(|line| line.strip_prefix(&series));
    found.unwrap_or_else(|| panic!("no {series} in:\n{text}")).parse().unwrap()
}

#[test]
fn metrics_count_what_happened() {
    let (_served, text) = metrics();
    let expected = [
        ("runs_total", r#",status="succeeded""#, 1.0),
        ("runs_total", r#",status="failed""#, 1.0),
        ("runs_total", r#",status="retrying""#, 0.0),
        ("published_files_total", "", 2.0),
        ("published_bytes_total", "", 5.0),
        ("run_duration_seconds_bucket", r#",le="3600""#, 2.0),
        ("rule_available", "", 1.0),
        ("rule_overdue", "", 0.0),
    ];
    for (name, labels, wanted) in expected {
        assert_eq!(value(&text, name, labels), wanted, "{name}{labels}");
    }
    assert!(value(&text, "oldest_waiting_age_seconds", "") > 0.0);
    let now = jiff::Timestamp::now().as_second() as f64;
    assert!((now - 600.0..=now).contains(&value(&text, "last_success_timestamp_seconds", "")));
}

#[test]
#[ignore = "needs promtool"]
fn promtool_accepts_the_metrics_and_the_documented_alerts() {
    let (served, text) = metrics();
    served.write("metrics.txt", &text).sh("promtool check metrics < metrics.txt");

    let manual = include_str!("../../../docs/running.md");
    let alerts = manual.split_once("```yaml\n").unwrap().1.split_once("```").unwrap().0;
    served.write("alerts.yml", alerts).sh("promtool check rules alerts.yml");
    let words = alerts.split(|c: char| !c.is_ascii_alphabetic() && c != '_');
    for name in words.filter(|word| word.starts_with("dropwright_")) {
        assert!(text.contains(&format!("# TYPE {name} ")), "{name}");
    }
}
