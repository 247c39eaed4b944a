//! `expect`. Each call of `--once` is a new process, so each is also a restart.

use super::{RECORD, field, told};
use crate::support::Site;

/// A rule with these deadlines, which the journal first sees at `start`.
fn expecting(deadlines: &str, start: &str) -> Site {
    let site = Site::rule(&format!("expect = {deadlines}\n[[notify]]\n{RECORD}"));
    site.once_at(start).ok();
    site
}

/// A rule whose deadline is missed at `due`, and no earlier.
#[track_caller]
fn assert_first_deadline(deadlines: &str, start: &str, due: &str) {
    let site = expecting(deadlines, start);
    site.once_at("2027-01-01 00:00:00").exits(1);
    assert_eq!(field(&told(&site), "since"), [format!("{due}.000+00:00")], "{deadlines}");
}

#[test]
#[ignore = "needs faketime"]
fn a_rule_is_overdue_from_its_deadline_until_a_run_succeeds() {
    // 2025-03-06 is a Thursday. Its deadline has passed before the rule is first seen.
    let site = expecting("{ by = '07:30', on = 'mon-fri' }", "2025-03-06 09:00:00");
    site.once_at("2025-03-07 07:28:00").ok();
    site.once_at("2025-03-07 07:30:00").exits(1).says(&["due by 07:30 UTC on Fri 2025-03-07"]);
    site.once_at("2025-03-08 12:00:00").exits(1);
    assert_eq!(field(&told(&site), "status"), ["overdue"]);

    // A success on Sunday ends the lapse, but it is not Monday's file.
    site.write("in/a", "a").once_at("2025-03-09 23:50:00").succeeded();
    site.once_at("2025-03-10 07:31:00").exits(1);
    site.once_at("2025-03-11 07:31:00").exits(1);
    let notices = told(&site);
    let since: Vec<&str> = field(&notices, "since").iter().map(|time| &time[..16]).collect();
    assert_eq!(since, ["2025-03-07T07:30", "2025-03-10T07:30", "2025-03-10T07:30"]);

    site.write("in/b", "b").once_at("2025-03-12 00:01:00").succeeded();
    site.once_at("2025-03-12 23:00:00").ok();
    assert_eq!(told(&site).len(), 3);
}

#[test]
#[ignore = "needs faketime"]
fn deadlines_follow_summer_time() {
    let site = expecting("{ by = '07:30', timezone = 'Europe/Berlin' }", "2025-03-29 12:00:00");
    site.once_at("2025-03-30 05:28:00").ok();
    site.once_at("2025-03-30 05:30:00").exits(1).says(&["07:30 CEST on Sun 2025-03-30"]);
    // In Berlin this is already the 31st.
    site.write("in/a", "a").once_at("2025-03-30 22:10:00").succeeded();
    site.once_at("2025-03-31 12:00:00").ok();

    let night = "{ by = '02:30', timezone = 'Europe/Berlin' }";
    assert_first_deadline(night, "2025-03-29 12:00:00", "2025-03-30T01:30:00");
    // In autumn it is 02:30 twice, and only the first counts.
    let site = expecting(night, "2025-10-25 12:00:00");
    site.once_at("2025-10-26 00:28:00").ok();
    site.once_at("2025-10-26 00:31:00").exits(1);
    site.once_at("2025-10-26 01:31:00").exits(1);
    assert_eq!(told(&site).len(), 1);
}

#[test]
#[ignore = "needs faketime"]
fn on_and_holidays_choose_the_days() {
    // 2025-02-01 is a Saturday.
    for (keys, day) in [
        ("on = 'daily'", "02-01"),
        ("on = ['Thursday', 'tue']", "02-04"),
        ("on = 'fri-mon', holidays = ['2025-02-01', 2025-02-02]", "02-03"),
        ("on = 'wed, fri'", "02-05"),
        ("on = 15", "02-15"),
        ("on = [31]", "02-28"),
        ("on = 1, holidays = 2025-02-01", "03-01"),
        ("on = 'first-working-day'", "02-03"),
        ("on = 'first-working-day', holidays = '2025-02-03'", "02-04"),
        ("on = 'last-working-day', holidays = ['2025-02-28']", "02-27"),
    ] {
        let deadline = format!("{{ by = '7:30:15', {keys} }}");
        assert_first_deadline(&deadline, "2025-02-01 00:00:00", &format!("2025-{day}T07:30:15"));
    }
}

#[test]
#[ignore = "needs faketime"]
fn a_list_has_several_deadlines_and_holidays_may_be_a_file() {
    let site = Site::rule(
        "expect = [{ by = 08:00:00, on = 'mon-fri', holidays = 'free.txt' }, { by = '12:00', on = 'sat' }]",
    );
    site.write(
        "free.txt",
        "\u{feff}# Closed\r\n2025-12-25 Christmas\r\n\r\n2025-12-26;Boxing Day\r\n",
    );
    site.once_at("2025-12-25 00:00:00").ok();
    site.once_at("2025-12-27 11:00:00").ok();
    site.once_at("2025-12-27 12:00:00").exits(1).says(&["12:00 UTC on Sat"]);
}

#[test]
#[ignore = "needs faketime"]
fn each_glob_of_files_needs_a_success_that_outlasts_the_history() {
    let site = expecting(
        "{ by = '07:30', on = 3, files = ['acme/*', 'globex/*', 'initech/*'] }",
        "2025-03-01 00:00:00",
    );
    site.set_at_top("keep-history = '1h'");
    site.write("in/acme/a.csv", "a").once_at("2025-03-03 01:00:00").succeeded();
    site.once_at("2025-03-03 08:00:00").exits(1).says(&["of `globex/*`, `initech/*` was due"]);
    assert_eq!(site.run(&["runs", "--json"]).ok().stdout, "");
    site.write("in/GLOBEX/a.csv", "a")
        .once_at("2025-03-03 09:00:00")
        .exits(1)
        .says(&["of `initech/*` was"]);
    site.write("in/initech/a.csv", "a").once_at("2025-03-04 09:00:00").succeeded();
    site.once_at("2025-03-20 09:00:00").ok();
    let missing: Vec<_> = told(&site).iter().map(|body| body["missing"].to_string()).collect();
    assert_eq!(missing, [r#"["globex/*","initech/*"]"#]);
}

#[test]
#[ignore = "needs faketime"]
fn a_glob_that_is_added_later_counts_what_has_come_already() {
    let site = Site::rule("");
    site.write("in/acme/a.csv", "a").once_at("2025-03-03 01:00:00").succeeded();
    let config = site.text("dropwright.toml");
    site.write(
        "dropwright.toml",
        config + "expect = { by = '07:30', files = ['acme/*', 'beta/*'] }",
    );
    site.once_at("2025-03-03 08:00:00").exits(1).says(&["run of `beta/*` was due"]);
}

#[test]
fn a_watching_agent_tells_of_a_deadline_when_it_passes() {
    let site = Site::rule("");
    site.once().ok();
    let by = (jiff::Timestamp::now() + jiff::SignedDuration::from_secs(2)).strftime("%H:%M:%S");
    let config = site.text("dropwright.toml");
    site.write(
        "dropwright.toml",
        format!("{config}expect = {{ by = '{by}' }}\n[[notify]]\n{RECORD}"),
    );
    let agent = site.watch();
    site.until("it is overdue", || told(&site).len() == 1);
    agent.stop();
    site.once().exits(1).says(&["overdue"]);
}

#[test]
fn mistakes_in_a_deadline_stop_the_start() {
    for (deadline, words) in [
        ("'07:30'", "a table such as"),
        ("{ on = 'daily' }", "`by` is missing"),
        ("{ by = '7.30' }", "not a time of day"),
        ("{ by = '07:30', days = 1 }", "unknown key `days`"),
        ("{ by = '07:30', on = 'weekdays' }", "does not know \"weekdays\""),
        ("{ by = '07:30', on = 32 }", "from 1 to 31"),
        ("{ by = '07:30', on = [] }", "names no day"),
        ("{ by = '07:30', timezone = 'Berlin' }", "no time zone `Berlin`"),
        ("{ by = '07:30', holidays = '25.12.2025' }", "a date like \"2025-12-25\""),
        ("{ by = '07:30', holidays = 'free.txt' }", "line 2 of"),
    ] {
        let site = Site::rule(&format!("expect = {deadline}"));
        site.write("free.txt", "2025-12-25\n26-12-25\n");
        site.run(&["check"]).exits(2).says(&["dropwright.toml:", words]);
    }
}
