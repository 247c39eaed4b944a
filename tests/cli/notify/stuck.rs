//! `stuck-after`: runs that keep retrying, and folders that stay away.

use super::{RECORD, field, told};
use crate::support::Site;

const RETRYING: &str =
    "pipeline = [{ op = 'exec', command = ['sh', '-c', 'cat mended || exit 75'] }]";

#[test]
fn a_run_that_keeps_retrying_is_told_to_those_who_want_failures() {
    let site = Site::rule(&format!(
        "{RETRYING}
        [[notify]]\nstuck-after = '1500ms'\ncommand = ['sh', '-c', 'echo $DROPWRIGHT_INPUT_NAME > name; cat >> told']
        [[notify]]\ncommand = ['touch', 'patient']
        [[notify]]\non = 'succeeded'\ncommand = ['touch', 'succeeded']"
    ));
    site.write("in/a", "a");
    let agent = site.watch();
    site.until("it is told", || told(&site).len() == 1);
    let body = &told(&site)[0];
    assert!(body["status"] == "retrying" && body["stuck"] == true, "{body}");
    assert!(field(&told(&site), "text")[0].contains("has been retrying for 1s"), "{body}");
    assert_eq!(site.text("name"), "a\n");
    agent.stop();
    assert!(!site.exists("patient") && !site.exists("succeeded"));
}

#[test]
#[ignore = "needs faketime"]
fn the_time_of_retrying_adds_up_across_attempts_and_is_told_once() {
    let site = Site::rule(&format!("{RETRYING}\n[[notify]]\n{RECORD}"));
    site.write("in/a", "a");
    for (time, notices) in [("09:00", 0), ("09:13", 0), ("09:17", 1), ("11:00", 1)] {
        site.once_at(&format!("2025-03-03 {time}:00")).ended("retrying", &[]);
        assert_eq!(told(&site).len(), notices, "{time}");
    }
}

#[test]
#[ignore = "needs faketime"]
fn a_folder_that_stays_away_is_told_once_for_each_outage() {
    let site = Site::rule(&format!("require = 'mounted'\n[[notify]]\n{RECORD}"));
    let away = |time: &str| {
        site.once_at(&format!("2025-03-03 {time}:00")).exits(1);
        told(&site).len()
    };
    assert_eq!(["09:00", "09:13", "09:17", "10:00"].map(away), [0, 0, 1, 1]);
    assert_eq!(field(&told(&site), "status"), ["unavailable"]);
    assert!(field(&told(&site), "error")[0].contains("mounted, which does not exist"));

    site.write("mounted", "").once_at("2025-03-03 10:05:00").ok();
    site.sh("rm mounted");
    assert_eq!(["10:10", "10:30"].map(away), [1, 2]);
}

#[test]
fn a_watching_agent_tells_of_a_missing_input_folder() {
    let site =
        Site::rule(&format!("input = 'share/*'\n[[notify]]\nstuck-after = '300ms'\n{RECORD}"));
    let _agent = site.watch();
    site.until("it is told", || told(&site).len() == 1);
    assert!(field(&told(&site), "text")[0].contains("rule r has been unavailable for 300ms"));
}
