//! Three agents under load, while everything that can happen to them does.

use std::{fs, path::Path, thread};

use parking_lot::Mutex;

use super::Server;
use crate::{
    faults::tap::{self, Call, Verdict},
    support::{BINARY, Site},
};

const WAVE: usize = 1000;
const NAMES: usize = 700;

/// The call before which agent `b` is to be frozen.
type Trap = Mutex<Option<fn(&Call) -> bool>>;

/// Inputs share their targets' names, so a lost one cannot hide behind one that came twice.
fn send(site: &Site, wave: usize) {
    for number in wave * WAVE..(wave + 1) * WAVE {
        site.upload(&format!("in/{}-{number}", number % NAMES), number.to_string());
    }
}

fn until_drained(site: &Site) {
    site.until("all inputs have left", || fs::read_dir(site.path("in")).unwrap().count() == 0);
}

fn is_staged(path: &Path) -> bool {
    path.to_string_lossy().starts_with("out/.dropwright-")
}

/// Ends `b` also when the test fails, as the thread that watches it would wait for ever.
struct Frozen<'a>(&'a Site);

impl Drop for Frozen<'_> {
    fn drop(&mut self) {
        let _ = self.0.program("bash").args(["-c", "kill -KILL $(cat b.pid)"]).output();
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn every_file_arrives_once_through_a_kill_two_freezes_and_a_restart() {
    let server = Server::start();
    let keys = "input = 'in/*-*'\ntarget = 'out/${input_1}.txt'\noverwrite = 'rename'";
    let site = Site::rule(&format!("{keys}\non-success = 'delete'")).on(&server.url());
    fs::create_dir(site.path("out")).unwrap();
    let (a, c) = (site.join(&server, "a"), site.join(&server, "c"));
    let count = |runs: &str| server.sql(&format!("SELECT count(*) FROM runs WHERE {runs}"));
    let trap = Trap::default();
    thread::scope(|scope| {
        let b = scope.spawn(|| {
            let mut b = site.program("bash");
            b.args(["-c", "echo $$ > b.pid; exec $0 2>> agent.log", BINARY]).env("AGENT", "b");
            tap::run(&mut b, &site.path(""), false, |call| {
                let is_sprung = trap.lock().take_if(|is_chosen| is_chosen(call)).is_some();
                if is_sprung { Verdict::Freeze } else { Verdict::Allow }
            })
        });
        let _frozen = Frozen(&site);
        site.until_member(&server, "b");

        let before_commit: fn(&Call) -> bool = |c| c.name == "write" && is_staged(&c.paths[0]);
        let after_commit: fn(&Call) -> bool = |c| c.name == "rename" && is_staged(&c.paths[0]);
        for (wave, moment) in [before_commit, after_commit].into_iter().enumerate() {
            *trap.lock() = Some(moment);
            send(&site, wave);
            site.until("b is frozen", || trap.lock().is_none());
            site.until("b is evicted", || site.times_logged(&["agent b is gone"]) > wave);
            until_drained(&site);
            site.sh("kill -CONT $(cat b.pid)");
            site.until_member(&server, "b");
        }

        send(&site, 2);
        site.until("c is caught at work", || {
            c.signal(libc::SIGCONT);
            site.sh("sleep 0.02");
            c.signal(libc::SIGSTOP);
            count("agent = 'c' AND status = 'running'") != "0"
        });
        drop(c);
        until_drained(&site);

        send(&site, 3);
        site.until("runs are under way", || count("status = 'running'") != "0");
        server.down();
        site.until_logged(&["work pauses", "cannot reach the journal"]);
        send(&site, 4);
        server.up();
        until_drained(&site);
        site.until("all runs have ended", || count("status <> 'succeeded'") == "0");
        site.sh("kill -TERM $(cat b.pid)");
        b.join().unwrap().ok();
    });
    a.stop();
    site.once().did_nothing();

    let mut arrived = Vec::new();
    for (name, content) in site.files("out") {
        let number: usize = String::from_utf8(content).unwrap().parse().expect(&name);
        assert_eq!(name.split([' ', '.']).next().unwrap(), (number % NAMES).to_string());
        arrived.push(number);
    }
    arrived.sort_unstable();
    assert_eq!(arrived, (0..5 * WAVE).collect::<Vec<_>>());
    assert_eq!(count("true"), "5000");
    assert_eq!(server.sql("SELECT count(DISTINCT agent) FROM runs"), "3");
    assert_eq!(site.leftovers(), [] as [&Path; 0]);
}
