//! The units, and what the agent tells systemd. `.ci/checks/install` verifies the installed units.

use std::{collections::HashSet, os::unix::net::UnixDatagram, time::Duration};

use crate::support::{BINARY, Outcome, Site, zip};

const SERVICE: &str = include_str!("../../systemd/dropwright.service");
const ONCE: &str = include_str!("../../systemd/dropwright-once.service");

/// Reads on until a message has this line, and gives that message.
#[track_caller]
fn hear(socket: &UnixDatagram, line: &str) -> String {
    let mut buffer = [0; 4096];
    // Each is a third of the watchdog's time apart at most, so this is two minutes of them.
    for _ in 0..1200 {
        let length = socket.recv(&mut buffer).unwrap();
        let message = String::from_utf8_lossy(&buffer[..length]);
        if message.lines().any(|said| said == line) {
            return message.into_owned();
        }
    }
    panic!("the agent never said {line}");
}

#[test]
fn the_agent_tells_systemd_how_it_stands() {
    let site = Site::rule("ready-marker = '${input_name}.done'");
    let socket = UnixDatagram::bind(site.path("notify")).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
    let mut command = site.program(BINARY);
    let mut agent = site
        .spawn(command.env("NOTIFY_SOCKET", site.path("notify")).env("WATCHDOG_USEC", "300000"));
    hear(&socket, "READY=1");
    (0..3).for_each(|_| _ = hear(&socket, "WATCHDOG=1"));
    site.write("in/a", "a");
    hear(&socket, "STATUS=1 rule, 0 running, 1 waiting");

    let config = site.text("dropwright.toml");
    let second = format!("{config}[[rule]]\nname = 'away'\ninput = 'share/*'\ntarget = 'out/'");
    for config in ["this is no TOML", &second] {
        site.write("dropwright.toml", config);
        agent.signal(libc::SIGHUP);
        assert!(hear(&socket, "RELOADING=1").contains("MONOTONIC_USEC="));
        hear(&socket, "READY=1");
    }
    hear(&socket, "STATUS=2 rules, 0 running, 1 waiting; away is unavailable");

    agent.signal(libc::SIGTERM);
    hear(&socket, "STOPPING=1");
    assert!(agent.0.wait().unwrap().success());
}

#[test]
fn a_reload_that_the_agent_refuses_fails_with_the_reason() {
    let site = Site::rule("");
    let in_unit = || {
        let mut command = site.program(BINARY);
        command.env("RUNTIME_DIRECTORY", site.path("run"));
        command
    };
    let agent = site.write("run/other", "").spawn(&mut in_unit());
    site.until_logged(&["watching"]);
    let reload = || Outcome::of(in_unit().args(["reload", &agent.0.id().to_string()]));
    let config = site.text("dropwright.toml");
    site.write("dropwright.toml", format!("{config}[http]"));
    reload().exits(1).says(&["refused", "`[http]`", "takes a restart"]);
    site.write("dropwright.toml", config.replace("out/", "new/"));
    reload().ok();
    site.until_logged(&["reloaded the"]);
    site.write("in/a", "").until_exists("new/a");
    agent.stop();
}

#[test]
fn both_services_have_one_sandbox() {
    let sandbox = |unit: &'static str| {
        unit.split_once("\nUser=").unwrap().1.split("[Install]").next().unwrap().trim()
    };
    assert_eq!(sandbox(SERVICE), sandbox(ONCE));
}

/// The system calls of a group such as `@chown`, or the one that is named.
fn calls(site: &Site, name: &str) -> Vec<String> {
    if !name.starts_with('@') {
        return vec![name.to_owned()];
    }
    let listing = site.sh(&format!("systemd-analyze syscall-filter {name}"));
    let members = listing.lines().skip(1).map(str::trim);
    members
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .flat_map(|member| calls(site, member))
        .collect()
}

#[test]
#[ignore = "needs systemd-analyze and strace"]
fn the_sandbox_allows_every_system_call_of_a_run() {
    let site = Site::rule(&format!(
        "pipeline = [{{ op = 'unpack' }}, {{ op = 'exec', command = ['cat'] }}]
        target = 'out/${{input_name}}/'\noverwrite = 'replace-folder'\non-success = {{ move = 'done/' }}
        dir-mode = '2775'\ngroup = {}
        [[notify]]\non = 'succeeded'\ncommand = ['sh', '-c', 'kill $PPID']
        [http]\nlisten = '127.0.0.1:0'",
        rustix::process::getgid().as_raw()
    ));
    site.write("in/a.zip", zip(&[("sub/a.txt", "a")]));
    site.sh(&format!("ulimit -Sn 512; timeout 120 strace -f -qq -o trace '{BINARY}'"));
    assert_eq!(site.names("out"), ["a.zip/sub/a.txt"]);

    let mut allowed = HashSet::new();
    for filter in SERVICE.lines().filter_map(|line| line.strip_prefix("SystemCallFilter=")) {
        for call in filter.trim_start_matches('~').split(' ').flat_map(|name| calls(&site, name)) {
            _ = if filter.starts_with('~') { allowed.remove(&call) } else { allowed.insert(call) };
        }
    }
    let trace = site.text("trace");
    let made = trace.lines().filter_map(|line| line.split_whitespace().nth(1)?.split_once('('));
    let made: HashSet<String> = made.map(|(call, _)| call.to_owned()).collect();
    assert!(made.iter().any(|call| call.contains("chown")), "{made:?}");
    assert_eq!(made.difference(&allowed).collect::<Vec<_>>(), [""; 0]);
}
