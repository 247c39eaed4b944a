//! More connections than the agent has descriptors for.

use std::{fs, net::TcpStream};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::Served;
use crate::support::{BINARY, Site};

#[test]
fn idle_connections_leave_runs_their_descriptors_and_lock_nobody_out() {
    let own = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: own.maximum, ..own }).unwrap();
    for limit in [1024, 128] {
        let site = Served::configure(Site::rule(""), "");
        let script = format!("ulimit -n {limit}; exec '{BINARY}'");
        let served = Served::of(site.spawn(site.program("bash").args(["-c", &script])), site);
        let descriptors =
            || fs::read_dir(format!("/proc/{}/fd", served.agent.0.id())).unwrap().count();
        let (before, mut idle) = (descriptors(), Vec::new());
        for _ in 0..limit + 100 {
            idle.push(TcpStream::connect(&served.address).unwrap());
            assert!(descriptors() < before + limit / 4);
        }
        (0..50).for_each(|number| served.drop_file(&format!("in/{number}"), "1"));
        served.await_runs("succeeded", 50);
        assert!(!served.text("agent.log").contains("Too many open files"));
    }
}
