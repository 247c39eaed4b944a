//! `PUT /drop/RULE/NAME`.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpStream},
};

use super::{Reply, Served, TOKEN, UNPACK};
use crate::support::{Site, zip};

/// An upload of eight bytes, of which four are on disk.
fn half_sent(served: &Served, name: &str) -> TcpStream {
    let received = || served.files("in").into_values().filter(|bytes| bytes == b"half").count();
    let before = received();
    let mut stream = served.begin(&format!("PUT /drop/r/{name}"), "\nContent-Length: 8");
    stream.write_all(b"half").unwrap();
    served.until("half has arrived", || received() > before);
    stream
}

#[test]
fn an_upload_lands_and_runs() {
    let served = Served::rule(UNPACK);
    let archive = zip(&[("a.txt", "a")]);
    let reply = served.send("PUT /drop/r/acme/caf%C3%A9%20%231.zip", &archive).is(201, "");
    assert_eq!(reply.json()["size"], archive.len());
    assert_eq!(served.files("in")["acme/café #1.zip"], archive);
    served.await_runs("succeeded", 1);
    served.assert_files("out", &[("a.txt", "a")]);

    served.send("PUT /drop/r/acme/caf%C3%A9%20%231.zip", b"other").is(409, "exists already");
    assert_eq!(served.files("in")["acme/café #1.zip"], archive);
}

#[test]
fn markers_and_further_volumes_are_taken_too() {
    let served = Served::rule(
        "input = 'in/*.zip'\npipeline = [{ op = 'unpack' }]\nready-marker = '${input_name}.done'",
    );
    served.send("PUT /drop/r/b.z01", b"volume").is(201, "");
    served.send("PUT /drop/r/a.zip", &zip(&[("a.txt", "a")])).is(201, "");
    served.send("PUT /drop/r/a.zip.done", b"").is(201, "");
    served.await_runs("succeeded", 1);
}

#[test]
fn a_name_that_the_rule_would_not_take_is_refused() {
    let served = Served::rule(&format!("{UNPACK}\nexclude = 'old*'"));
    served.sh("mkdir elsewhere; ln -s ../elsewhere in/link");
    let long = format!("{}.zip", "a".repeat(300));
    let plain = "plain path";
    let cases = [
        ("a.txt", 400, "does not match"),
        (".a.zip", 400, "hidden or temporary"),
        (".hidden/a.zip", 400, "hidden or temporary"),
        ("old.zip", 400, "`exclude`"),
        ("", 400, plain),
        ("../a.zip", 400, plain),
        ("%2e%2e%2fa.zip", 400, plain),
        ("/a.zip", 400, plain),
        ("a%00.zip", 400, plain),
        (&long, 400, "long"),
        ("link/a.zip", 409, "not a plain folder"),
    ];
    for (name, status, words) in cases {
        served.send(&format!("PUT /drop/r/{name}"), b"x").is(status, words);
    }
    served.send("PUT /drop/nope/a.zip", b"x").is(404, "unknown rule");
    assert_eq!((served.names("in"), served.names("elsewhere")), (vec!["link".into()], vec![]));
    assert!(!served.exists("a.zip"));
}

#[test]
fn an_oversized_upload_leaves_nothing() {
    let served = Served::start(Site::rule(""), &format!("token = '{TOKEN}'\nmax-upload = 8"));
    // A client that sends all of it before it reads must still hear why.
    served.send("PUT /drop/r/new/a", &vec![0; 8 << 20]).is(413, "max-upload");
    let mut stream = served.begin("PUT /drop/r/new/a", "\nTransfer-Encoding: chunked");
    stream.write_all(b"5\r\n12345\r\n4\r\n6789\r\n0\r\n\r\n").unwrap();
    Reply::read(stream).is(413, "max-upload");
    assert_eq!(served.path("in").read_dir().unwrap().count(), 0);
    served.send("PUT /drop/r/a", b"12345678").is(201, "");
}

#[test]
fn the_body_is_asked_for_only_if_the_name_is_free() {
    let served = Served::rule("");
    let headers = "\nContent-Length: 1\nExpect: 100-continue";
    let (mut stream, mut line) = (served.begin("PUT /drop/r/a", headers), [0; 25]);
    stream.read_exact(&mut line).unwrap();
    assert_eq!(&line, b"HTTP/1.1 100 Continue\r\n\r\n");
    stream.write_all(b"a").unwrap();
    Reply::read(stream).is(201, "");
    Reply::read(served.begin("PUT /drop/r/a", headers)).is(409, "exists already");
}

#[test]
fn slow_uploads_block_nobody_and_broken_ones_leave_nothing() {
    let served = Served::rule("");
    let slow: Vec<_> = (0..20).map(|number| half_sent(&served, &format!("new/{number}"))).collect();
    served.send("PUT /drop/r/quick", b"quick").is(201, "");
    served.await_runs("succeeded", 1);
    for stream in slow {
        stream.shutdown(Shutdown::Write).unwrap();
        Reply::read(stream).is(400, "broke off");
    }
    assert_eq!(served.path("in").read_dir().unwrap().count(), 1);
    served.assert_files("out", &[("quick", "quick")]);
}

#[test]
fn of_two_uploads_of_one_name_the_first_to_end_stays() {
    let served = Served::rule("");
    let mut slow = half_sent(&served, "a");
    served.send("PUT /drop/r/a", b"first").is(201, "");
    slow.write_all(b"rest").unwrap();
    Reply::read(slow).is(409, "exists already");
    served.assert_files("in", &[("a", "first")]);
}

#[test]
fn an_upload_that_a_stop_or_a_kill_cuts_off_is_removed() {
    for signal in [libc::SIGTERM, libc::SIGKILL] {
        let mut served = Served::rule("");
        let _stream = half_sent(&served, "a");
        served.agent.signal(signal);
        assert_eq!(served.agent.0.wait().unwrap().success(), signal == libc::SIGTERM);
        let served = Served::restart(served.site);
        served.until("nothing is left", || served.leftovers().is_empty());
        served.assert_files("in", &[]);
    }
}

#[test]
fn a_folder_that_is_away_takes_no_upload() {
    let served = Served::rule("input = 'share/*'\nrequire = 'mounted'");
    served.send("PUT /drop/r/a", b"a").is(503, "requires");
    served.write("mounted", "");
    served.send("PUT /drop/r/a", b"a").is(503, "share");
    assert!(!served.exists("share"));
}

#[test]
fn the_rest_of_an_upload_is_not_taken_for_the_whole() {
    let served = Served::rule("");
    let headers = "\nContent-Range: bytes 10-11/12\nContent-Length: 0";
    let mut answer = [0; 12];
    served.begin("PUT /drop/r/a.csv", headers).read_exact(&mut answer).unwrap();
    assert_eq!(&answer, b"HTTP/1.1 400");
    assert!(served.names("in").is_empty());
}
