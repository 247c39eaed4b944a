//! What holds for one agent holds for several.

use std::{fs, thread};

use super::Server;
use crate::{readiness::GATE, support::Site};

#[test]
#[ignore = "needs PostgreSQL"]
fn agents_that_start_together_make_the_tables_once_and_share_the_inputs() {
    let server = Server::start();
    let site = Site::rule("overwrite = 'rename'").on(&server.url());
    let names: Vec<String> = (100..300).map(|number| number.to_string()).collect();
    names.iter().for_each(|name| _ = site.write(format!("in/{name}"), name));
    let runs: usize = thread::scope(|scope| {
        let calls = [(); 6].map(|()| scope.spawn(|| site.once_as("twin").ok().lines().len()));
        calls.into_iter().map(|call| call.join().unwrap()).sum()
    });
    assert_eq!((runs, site.names("out")), (names.len(), names));
    site.once().did_nothing();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn history_names_the_agent_and_any_agent_retries() {
    let server = Server::start();
    let steps = "{ op = 'exec', command = ['cat', 'mended', '-'] }";
    let site = Site::pipeline(steps).on(&server.url());
    assert_eq!(site.write("in/a", "1").once_as("oslo").failed(&[])["agent"], "oslo");
    let lima = site.write("mended", "").join(&server, "lima");
    site.run(&["retry", "--failed"]).ok().prints(&["queued 1 input"]);
    site.until("it is delivered", || site.history_of_statuses() == ["failed", "succeeded"]);
    lima.stop();
    site.run(&["runs"]).prints(&["agent", "oslo", "lima"]);
    site.run(&["show", "1"]).prints(&["on oslo"]);
    site.run(&["why", "out/a"]).prints(&["on lima"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_rule_that_runs_in_order_has_one_holder_until_that_dies() {
    let server = Server::start();
    let steps = "{ op = 'exec', command = ['tee', '-a', 'order'] }";
    let site = Site::rule(&format!("parallel = false\npipeline = [{steps}]")).on(&server.url());
    let send = |numbers: std::ops::Range<u64>| {
        numbers.clone().for_each(|n| _ = site.upload(&format!("in/{n}"), format!("{n} ")));
        let all = vec!["succeeded"; numbers.end as usize];
        site.until("they are delivered", || site.history_of_statuses() == all);
    };
    let first = site.join(&server, "oslo");
    send(0..1);
    let second = site.join(&server, "lima");
    site.until_logged(&["agent oslo holds this rule"]);
    send(1..5);
    drop(first);
    send(5..9);
    second.stop();
    let agents: Vec<_> = site.history().iter().map(|run| run["agent"].clone()).collect();
    assert_eq!(agents, [["oslo"; 5].as_slice(), &["lima"; 4]].concat());
    assert_eq!(site.text("order").len(), 18);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_slow_run_does_not_replace_what_another_agent_published_later() {
    let server = Server::start();
    let gate = GATE.replace("op = 'exec'", "op = 'exec', when = 'early'");
    let site = Site::rule(&format!("pipeline = [{gate}]\ntarget = 'out/latest'")).on(&server.url());
    let slow = site.write("in/early", "1").join(&server, "oslo");
    site.until_exists("reached");
    slow.signal(libc::SIGSTOP);
    server.sql("UPDATE agents SET expires = expires + 3600000");
    site.write("in/late", "2").once_as("lima").ok();
    slow.signal(libc::SIGCONT);
    site.write("go", "");
    site.until("both have ended", || site.history_of_statuses() == ["succeeded"; 2]);
    slow.stop();
    site.assert_files("out", &[("latest", "2")]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn notices_and_old_outputs_of_one_agent_are_seen_to_by_another() {
    let server = Server::start();
    let site = Site::rule(
        "delete-outputs-after = '1h'
        [[notify]]\non = 'succeeded'\ncommand = ['sh', '-c', 'cat mended - >> told && test -e mended']",
    );
    let site = site.on(&server.url());
    site.write("in/a", "1").once_as("oslo");
    assert_eq!(server.sql("SELECT count(*) FROM notices"), "1");
    fs::remove_file(site.path("told")).unwrap();
    server.sql("UPDATE expiries SET written = written - 3600000");
    site.write("mended", "").once_as("lima").did_nothing();
    site.once_as("oslo").did_nothing();
    assert_eq!(site.text("told").lines().count(), 1);
    assert!(site.text("told").contains(r#""agent":"oslo""#) && !site.exists("out/a"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn other_inode_numbers_and_ctimes_do_not_make_a_kept_input_new() {
    let server = Server::start();
    let site = Site::rule("overwrite = 'rename'").on(&server.url());
    site.write("in/a", "1").once_as("oslo").succeeded();
    // As another machine's mount shows it.
    site.sh("cp -a in seen && rm -r in && mv seen in");
    site.once_as("lima").did_nothing();
    site.once_as("oslo").did_nothing();
    site.assert_files("out", &[("a", "1")]);
}

#[test]
#[ignore = "needs PostgreSQL and faketime"]
fn an_agent_whose_clock_is_wrong_evicts_no_one_and_keeps_the_order() {
    let server = Server::start();
    let site = Site::rule("target = 'out/latest'").on(&server.url());
    let steady = site.join(&server, "oslo");
    steady.signal(libc::SIGSTOP);
    server.sql("UPDATE agents SET expires = expires + 3600000");
    for (offset, name) in [("+3d", "ahead"), ("-3d", "behind")] {
        site.write(format!("in/{name}"), name);
        let once = format!("faketime -f {offset} {} --once 2>&1", crate::support::BINARY);
        let log = site.sh(&format!("NO_FAKE_STAT=1 DONT_FAKE_MONOTONIC=1 {once}"));
        assert!(!log.contains("is gone"), "{log}");
        site.assert_files("out", &[("latest", name)]);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn agents_that_want_the_same_names_get_them_in_turn_without_a_deadlock() {
    let server = Server::start();
    let keys = "input = 'in/*.txt'\nready-marker = '${input_name}.done'\non-success = 'delete'
        target = 'out/${input_size}'\noverwrite = 'rename'\ndone-marker = 'DONE'";
    let site = Site::rule(keys).on(&server.url());
    // The contents have two sizes, and so two targets.
    let contents: Vec<String> = (40..160).map(|number| number.to_string()).collect();
    for text in &contents {
        site.write(format!("in/{text}.txt"), text).write(format!("in/{text}.txt.done"), "");
    }
    thread::scope(|scope| {
        (0..4).for_each(|_| _ = scope.spawn(|| site.once_as("twin").ok()));
    });
    let outputs = site.files("out").into_values().filter(|bytes| !bytes.is_empty());
    let mut found: Vec<String> = outputs.map(|bytes| String::from_utf8(bytes).unwrap()).collect();
    found.sort_by_key(|text| text.parse::<u32>().unwrap());
    assert_eq!(found, contents);
    let left = "SELECT (SELECT sum(deadlocks) FROM pg_stat_database) + count(*) FROM reservations";
    assert_eq!(server.sql(left), "0");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_slow_transaction_of_one_agent_holds_up_no_other() {
    let server = Server::start();
    let site = Site::rule("").on(&server.url());
    let agents = ["oslo", "lima"].map(|name| site.join(&server, name));
    site.upload("in/first", "1").until_exists("out/first");
    server.sql(
        "CREATE TABLE go ();
        CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            WHILE NOT EXISTS (SELECT FROM go) LOOP PERFORM pg_sleep(0.02); END LOOP; RETURN NEW; END $$;
        CREATE TRIGGER stall BEFORE INSERT ON results FOR EACH ROW
            WHEN (NEW.entry_path = 'slow') EXECUTE FUNCTION stall()",
    );
    let stalled = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    site.upload("in/slow", "2").until("its decision stalls", || server.sql(stalled) == "1");
    site.upload("in/quick", "3").until_exists("out/quick");
    assert!(!site.exists("out/slow"));
    server.sql("INSERT INTO go DEFAULT VALUES");
    site.until_exists("out/slow");
    drop(agents);
}
