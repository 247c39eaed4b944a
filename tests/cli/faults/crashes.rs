//! An agent that ends: by a signal, by an input that takes it down, or because another runs.

use super::{Resumed, bindfs, isolated};
use crate::{readiness::GATE, support::Site};

#[test]
fn an_input_that_keeps_taking_the_process_down_fails_and_the_others_go_through() {
    let site = Site::rule(
        "pipeline = [{ op = 'exec', when = 'bomb', output = 'input', command = ['sh', '-c', 'echo >> crashes; kill -9 $PPID'] }]
        limits.max-crashes = 2\noverwrite = 'rename'\non-success = 'delete'\non-failure.move = 'failed/'",
    );
    let others: Vec<_> = (10..30).map(|number| number.to_string()).collect();
    others.iter().for_each(|name| _ = site.write(format!("in/{name}"), "1"));
    site.write("in/bomb", "1").date("in/bomb", 1);
    // Once in company, and twice alone.
    for _ in 0..3 {
        assert_eq!(site.once().code, None);
    }
    site.once().exits(1).says(&["bomb", "crashed 3 times", "max-crashes"]);
    assert_eq!(site.text("crashes").len(), 3);
    assert_eq!(site.names("out"), others);
    assert_eq!(site.names("failed"), ["bomb", "bomb.error.txt"]);
    assert!(site.leftovers().is_empty());
}

#[test]
fn a_stop_ends_a_run_that_would_go_on_and_is_no_crash() {
    let site = Site::rule(&format!("pipeline = [{GATE}]\nlimits.max-crashes = 1"));
    site.write("in/a", "1");
    for signal in [libc::SIGTERM, libc::SIGINT, libc::SIGTERM] {
        let mut agent = site.watch();
        site.until_exists("reached");
        agent.signal(signal);
        assert_eq!(agent.0.wait().unwrap().code(), Some(0));
        assert!(!site.exists("out") && site.leftovers().is_empty() && site.history().is_empty());
        site.sh("rm reached");
    }
    site.write("go", "").once().succeeded();
}

#[test]
fn stops_and_kills_during_a_burst_lose_and_repeat_nothing() {
    let site =
        Site::rule("overwrite = 'rename'\non-success.move = 'done/'\nlimits.max-crashes = 99");
    let mut names = Vec::new();
    for signal in [libc::SIGTERM, libc::SIGKILL].repeat(3) {
        let first = names.len();
        names.extend((first..first + 100).map(|number| format!("{number:03}")));
        names[first..].iter().for_each(|name| _ = site.write(format!("in/{name}"), name));
        let mut agent = site.watch();
        site.until_exists(&format!("out/{}", names[first]));
        agent.signal(signal);
        assert_eq!(agent.0.wait().unwrap().success(), signal == libc::SIGTERM);
    }
    site.once().ok();
    let files: Vec<_> = names.iter().map(|name| (&**name, &**name)).collect();
    site.assert_files("out", &files);
    site.assert_files("done", &files);
    assert!(site.names("in").is_empty() && site.leftovers().is_empty());
}

/// Quick runs are claimed several at a time, so some wait behind the slow one as `running`.
#[test]
fn a_stop_during_a_burst_leaves_no_run_open() {
    let gate = GATE.replace("{ op", "{ when = '100', op");
    let site = Site::rule(&format!("pipeline = [{gate}]\noverwrite = 'rename'"));
    site.set_at_top("workers = 1");
    let names: Vec<_> = (0..150).map(|number| format!("{number:03}")).collect();
    for (time, name) in (1..).zip(&names) {
        site.write(format!("in/{name}"), name).date(&format!("in/{name}"), time);
    }
    let agent = site.watch();
    site.until_exists("reached");
    site.until("all before it have ended", || site.times_logged(&["status=succeeded"]) == 100);
    agent.stop();
    assert_eq!(site.run(&["runs", "--status", "running", "--json"]).ok().stdout, "");
    assert!(site.leftovers().is_empty());
    site.write("go", "").once().ok();
    assert_eq!(site.names("out"), names);
}

#[test]
fn a_state_dir_has_one_agent_and_a_killed_one_lets_go() {
    let site = Site::rule("");
    let agent = site.watch();
    site.upload("in/a", "1").until_logged(&["published"]);
    site.once().exits(75).says(&["another agent holds", "state-dir"]);
    site.run(&[]).exits(75);
    assert_eq!(site.history_of_statuses(), ["succeeded"]);
    drop(agent);
    site.write("in/b", "2").once().succeeded();
}

#[test]
#[ignore = "needs root and bindfs"]
fn a_run_that_outlasts_the_stop_is_no_crash() {
    isolated(|| {
        let site = Site::rule(&format!(
            "pipeline = [{GATE}]\ntarget = 'share/out/'\nlimits.max-crashes = 0"
        ));
        let share = Resumed(bindfs(&site, &[], "server", "share"));
        let agent = site.write("in/a", "1").watch();
        site.until_exists("reached");
        share.0.signal(libc::SIGSTOP);
        agent.signal(libc::SIGTERM);
        site.until_logged(&["stopped"]);
        share.0.signal(libc::SIGCONT);
        agent.stop();
        site.write("go", "").once().succeeded();
    });
}
