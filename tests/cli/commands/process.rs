//! The agent as a process: short of threads, with a log that nobody reads, and as process 1.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    os::unix::fs::MetadataExt,
    process::Stdio,
    thread,
};

use crate::support::{Agent, BINARY, Outcome, Site, zip};

/// Archives that are large enough for a decoder and a pool to want threads.
fn drop_archives(site: &Site) {
    let text: String = (0..40_000).map(|number| format!("{number}\n")).collect();
    site.write("in/a.zip", zip(&[("a", &text), ("b", &text), ("c", &text)]));
    site.sh("head -c 600000 /dev/urandom > noise; tar -czf in/b.tar.gz noise");
}

#[test]
fn unpack_without_any_thread_names_the_limit() {
    let site = Site::empty();
    drop_archives(&site);
    for archive in ["in/a.zip", "in/b.tar.gz"] {
        let mut command = site.program(BINARY);
        // No machine has room for such a stack, so every thread is refused.
        command.args(["unpack", "--json", archive]).env("RUST_MIN_STACK", (1u64 << 60).to_string());
        Outcome::of(&mut command).ended("retrying", &["cannot start a thread", "ulimit -u"]);
    }
}

#[test]
fn a_log_that_nobody_reads_stops_neither_runs_nor_a_stop() {
    let site = Site::rule(
        "pipeline = [{ op = 'exec', output = 'input', command = ['sh', '-c', 'seq 1000 >&2'] }]
        [http]\nlisten = '127.0.0.1:0'",
    );
    let (log, its_end) = std::io::pipe().unwrap();
    let agent = Agent(site.program(BINARY).stdout(Stdio::null()).stderr(its_end).spawn().unwrap());
    let mut lines = BufReader::new(log).lines().map(Result::unwrap);
    let address =
        lines.find_map(|line| Some(line.split_once("listening on http://")?.1.to_owned()));
    let health = || {
        let (mut server, mut reply) =
            (TcpStream::connect(address.as_ref().unwrap()).unwrap(), String::new());
        server.write_all(b"GET /healthz HTTP/1.0\r\nHost: localhost\r\n\r\n").unwrap();
        server.read_to_string(&mut reply).unwrap();
        reply
    };
    let fill_the_pipe = |round: usize| {
        (0..100).for_each(|number| _ = site.write(format!("new/{round}-{number}"), ""));
        site.sh("mv new/* in");
        site.until("the agent is unhealthy", || health().contains("nobody reads"));
        site.until("all are delivered", || site.exists(&format!("out/{round}-99")));
    };
    assert!(health().contains(" 200 "));
    fill_the_pipe(1);

    let reader = thread::spawn(|| lines.any(|line| line.contains("lines lost")).then_some(lines));
    site.until("the agent is healthy", || health().contains(" 200 "));
    site.write("in/one more", "");
    let _unread = reader.join().unwrap().unwrap();
    fill_the_pipe(2);
    agent.stop();
}

#[test]
fn under_journald_each_line_has_its_priority() {
    let site = Site::rule("pipeline = [{ op = 'unpack' }]");
    site.write("in/bad.zip", "no zip").write("in/good.zip", zip(&[("a", "")]));
    let log = site.write("log", "").path("log");
    let stream = fs::metadata(&log).map(|log| format!("{}:{}", log.dev(), log.ino())).unwrap();
    let run = |args: &[&str]| {
        let mut command = site.program(BINARY);
        command.args(args).env("JOURNAL_STREAM", &stream).stderr(fs::File::create(&log).unwrap());
        command.output().unwrap();
        site.text("log")
    };
    let text = run(&["--once"]);
    let priority = |word| &text.lines().find(|line| line.contains(word)).unwrap()[..3];
    assert_eq!([priority("bad.zip"), priority("good.zip")], ["<3>", "<6>"], "{text}");
    assert!(run(&["check", "-c", "none.toml"]).starts_with("<3>error: "));

    // The variable is inherited by processes whose standard error leads elsewhere.
    let mut elsewhere = site.program(BINARY);
    elsewhere.args(["check", "-c", "none.toml"]).env("JOURNAL_STREAM", &stream);
    assert!(Outcome::of(&mut elsewhere).stderr.starts_with("error: "));
}

#[test]
#[ignore = "needs root, for a namespace of processes"]
fn as_process_1_it_reaps_orphans_and_passes_on_signals() {
    // Each program leaves an orphan that ends at once, and waits until that has been reaped.
    let site = Site::pipeline(
        "{ op = 'exec', output = 'input', timeout = '1m', command = ['sh', '-c', \
         '(true & echo $! > orphan); while kill -0 $(cat orphan); do sleep 0.05; done; kill 1'] }",
    );
    let first = ["--pid", "--fork", "--kill-child", "--mount-proc", BINARY];
    let mut agent = site.write("in/a", "").spawn(site.program("unshare").args(first));
    site.until("the agent stops", || agent.0.try_wait().unwrap().is_some());
    assert_eq!(agent.0.wait().unwrap().code(), Some(0));
    Outcome::of(site.program("unshare").args(first).args(["-c", "none.toml"])).exits(2);
}
