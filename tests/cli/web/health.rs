//! A rule that cannot work shows on the page, in the metrics and in `/healthz`.

use std::fs;

use super::Served;
use crate::{
    faults::{Resumed, bindfs, isolated},
    support::Site,
};

impl Served {
    #[track_caller]
    fn until_health_is(&self, status: u16) {
        self.until(&format!("/healthz gives {status}"), || self.get("/healthz").status == status);
    }
}

#[test]
fn an_input_keeps_its_age_across_a_reload() {
    let served = Served::rule("ready-marker = 'READY'");
    let age = || served.json("/api/status")["rules"][0]["waiting"][0]["seconds"].as_u64();
    served.drop_file("in/a", "1");
    served.until("it has waited", || age() >= Some(2));
    served.reload(&served.agent);
    served.drop_file("in/b", "2");
    served.until("both wait", || served.json("/api/status")["rules"][0]["waiting_count"] == 2);
    assert!(age() >= Some(2));
}

#[test]
#[ignore = "needs root and bindfs"]
fn idle_rules_on_a_hung_mount_are_unavailable_by_its_name_and_take_few_threads() {
    isolated(|| {
        let rule = |n| format!("[[rule]]\nname = '{n}'\ninput = 'share/*.{n}'\ntarget = 'out/'\n");
        let site = Site::rule(&(0..100).map(rule).collect::<String>());
        site.sh("ip link set lo up");
        let share = bindfs(&site, &[], "server", "share");
        let served = Served::start(site, "");
        let share = Resumed(share);
        served.upload("server/a.99", "1").until_logged(&["published"]);
        share.0.signal(libc::SIGSTOP);
        served.until("all say so", || served.times_logged(&["share has not answered"]) == 100);
        served.until_health_is(503);
        served.get("/metrics").is(200, "rule_available{rule=\"99\"} 0");
        let rules = &served.json("/api/status")["rules"];
        assert_eq!([&rules[0]["health"], &rules[1]["health"]], ["ok", "unavailable"]);
        assert!(rules[1]["problems"][0].as_str().unwrap().contains("/share has not answered"));
        assert!(fs::read_dir(format!("/proc/{}/task", served.agent.0.id())).unwrap().count() < 32);
        served.upload("in/b", "2").until_exists("out/b");

        share.0.signal(libc::SIGCONT);
        served.until_health_is(200);
        served.upload("server/c.0", "3").until_exists("out/c.0");
    });
}

#[test]
#[ignore = "needs root"]
fn a_full_disk_under_the_journal_is_unhealthy_and_logged_once() {
    isolated(|| {
        let site = Site::rule("poll-interval = '50ms'");
        site.sh("ip link set lo up; mount --mkdir -t tmpfs -o size=4M tmpfs .dropwright");
        let served = Served::start(site, "");
        served.upload("in/first", "1").until_logged(&["published"]);
        served.sh("cat /dev/zero > .dropwright/other || true; touch in/{1..50}");
        served.until_health_is(503);
        let rule = || served.json("/api/status")["rules"][0].clone();
        served.until("many tries", || rule()["waiting"][0]["seconds"].as_u64() >= Some(3));
        assert_eq!(rule()["health"], "unavailable");
        assert!(rule()["problems"][0].as_str().unwrap().contains("free some space"));
        assert_eq!(served.times_logged(&["free some space"]), 1, "{}", served.text("agent.log"));
        served.sh("rm .dropwright/other");
        served.until("all are delivered", || served.times_logged(&["published"]) == 51);
        served.until_health_is(200);
    });
}
