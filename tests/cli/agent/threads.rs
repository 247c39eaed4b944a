//! Threads and descriptors follow the work, and no rule can take them all.

use std::fs;

use crate::{
    readiness::GATE,
    support::{BINARY, Outcome, Site},
};

/// Rule `n` takes `in/n/*`, where one file lies.
fn site_of_many_rules(count: usize) -> Site {
    let rule = |n| format!("[[rule]]\nname = '{n}'\ninput = 'in/{n}/*'\ntarget = 'out/{n}/'\n");
    let rules: String = (0..count).map(rule).collect();
    let site = Site::new(&format!("workers = 8\n[defaults]\nsettle = '0s'\n{rules}"));
    (0..count).for_each(|n| _ = site.write(format!("in/{n}/a"), "1"));
    site
}

#[test]
fn four_hundred_rules_deliver_with_few_descriptors_and_rest_on_few_threads() {
    let site = site_of_many_rules(400);
    let agent = site.spawn(site.program("sh").args(["-c", "ulimit -n 1024; exec \"$0\"", BINARY]));
    site.until("every rule has delivered", || site.times_logged(&["status=succeeded"]) == 400);
    assert_eq!((site.names("out").len(), site.times_logged(&["retrying"])), (400, 0));

    let list = |what| fs::read_dir(format!("/proc/{}/{what}", agent.0.id())).unwrap().flatten();
    site.until("few threads are left", || list("task").count() <= 64);
    let links = list("fd").flat_map(|descriptor| descriptor.path().read_link());
    assert_eq!(links.filter(|to| to.as_os_str() == "anon_inode:inotify").count(), 1);
    site.upload("in/399/b", "2").until_exists("out/399/b");
    agent.stop();
}

#[test]
fn programs_that_hang_on_every_worker_hold_up_no_other_rule() {
    let gate = GATE.replace("touch reached", "echo >> reached");
    let site = Site::rule(&format!(
        "pipeline = [{gate}]\n[[rule]]\nname = 'other'\ninput = 'other/*'\ntarget = 'passed/'"
    ));
    site.set_at_top("workers = 2").write("reached", "").sh("mkdir other; touch in/{a,b,c,d}");
    let agent = site.watch();
    site.until("both workers hang", || site.text("reached").len() == 2);
    site.upload("other/x", "1").until_exists("passed/x");
    assert_eq!(site.text("reached").len(), 2, "the rule that hangs got a further worker");
    site.write("go", "").until("all are through", || site.times_logged(&["succeeded"]) == 5);
    agent.stop();
}

#[test]
#[ignore = "needs root, to run as a user who has no other process"]
fn with_too_few_threads_nothing_panics_and_no_input_fails() {
    let mut outcomes = Vec::new();
    for most in [1, 2, 3, 4, 6, 30] {
        let site = Site::rule("on-failure.move = 'failed/'");
        site.write("in/a", "1").sh(&format!("cp '{BINARY}' agent; chown -R 54321 ."));
        let script = format!(
            "prlimit --nproc={most} setpriv --reuid 54321 --regid 54321 --clear-groups ./agent --once"
        );
        let outcome = Outcome::of(site.program("timeout").arg("60").args(script.split(' ')));
        outcomes.push(site.exists("out/a"));
        match site.exists("out/a") {
            true => assert!(matches!(outcome.code, Some(0 | 1)), "{outcome:?}"),
            false => _ = outcome.exits(1).says(&["cannot start a thread", "ulimit -u"]),
        }
        assert!(site.exists("in/a") && !site.exists("failed"));
    }
    assert_eq!((outcomes[0], outcomes[5]), (false, true));
}
