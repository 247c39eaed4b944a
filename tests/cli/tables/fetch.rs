use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    process::Stdio,
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use crate::support::{Agent, BINARY, Outcome, Site};

/// A server on the loopback interface that notes the head of each request.
pub struct Server {
    pub url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// `answer` gets the path and the number of earlier requests. It gives all that follows
    /// `HTTP/1.1 `; after an answer that ends in `…`, the server says no more but stays on the line.
    pub fn new(answer: impl Fn(&str, usize) -> String + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::new(Mutex::new(Vec::new()));
        let noted = Arc::clone(&requests);
        thread::spawn(move || {
            let mut held = Vec::new();
            for (earlier, mut stream) in listener.incoming().flatten().enumerate() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
                let text = answer(head.split(' ').nth(1).unwrap_or(""), earlier);
                noted.lock().unwrap().push(head);
                let text = text.replacen('\n', "\nConnection: close\n", 1).replace('\n', "\r\n");
                let _ =
                    stream.write_all(format!("HTTP/1.1 {}", text.trim_end_matches('…')).as_bytes());
                held.extend(text.ends_with('…').then_some(stream));
            }
        });
        Self { url, requests }
    }

    pub fn request(&self, index: usize) -> String {
        self.requests.lock().unwrap()[index].clone()
    }

    pub fn count(&self) -> usize {
        self.requests.lock().unwrap().len()
    }

    /// A site that fetches this server's `/f`, with a secret in the query.
    fn site(&self, keys: &str) -> Site {
        listing(&format!("url\n{}/f?token=SECRET\n", self.url), keys)
    }
}

pub fn listing(csv: &str, keys: &str) -> Site {
    let hosts = if keys.contains("allow-hosts") { "" } else { "allow-hosts = '127.0.0.1'," };
    let site =
        Site::pipeline(&format!("{{ op = 'decode-csv' }}, {{ op = 'fetch', {hosts} {keys} }}"));
    site.write("in/a.csv", csv);
    site
}

pub fn ok(body: &str) -> String {
    format!("200 OK\nContent-Length: {}\n\n{body}", body.len())
}

#[track_caller]
fn ends(site: &Site, status: &str, words: &[&str]) {
    let outcome = site.once();
    assert!(!format!("{outcome:?}").contains("SECRET"), "{outcome:?}");
    outcome.ended(status, words);
    assert!(!site.exists("out"));
}

#[test]
fn downloads_go_to_their_path_or_their_last_name() {
    let server = Server::new(|path, _| ok(path));
    let csv = "URL,Path\n@/1,/d\\one.pdf\n@/x/a%20b%2F.pdf?q,\n@/3.pdf,d/\n@/4.txt,\n";
    let site = listing(&csv.replace('@', &server.url), r"entry-regex = '\.pdf$'");
    site.once().succeeded();
    let named = ("a b_.pdf", "/x/a%20b%2F.pdf?q");
    site.assert_files("out", &[named, ("d/one.pdf", "/1"), ("d/3.pdf", "/3.pdf")]);
    assert_eq!(server.count(), 3);
}

#[test]
fn passing_trouble_is_tried_again() {
    let answers = ["503 X\nRetry-After: 0\n\n", "429 X\n\n", "200 OK\nContent-Length: 9\n\ncut"];
    let flaky =
        move |_: &str, earlier: usize| answers.get(earlier).map_or(ok("whole"), |a| a.to_string());
    let site = Server::new(flaky).site("");
    site.once().succeeded();
    site.assert_files("out", &[("f", "whole")]);
    let server = Server::new(flaky);
    ends(&server.site("http-retry = 1"), "retrying", &["429", "http-retry"]);
    assert_eq!(server.count(), 2);
}

#[test]
fn a_final_no_is_the_fault_of_the_input() {
    let server = Server::new(|_, _| "404 X\n\n".into());
    ends(&server.site(""), "failed", &["a.csv, line 2", "404 Not Found"]);
    assert_eq!(server.count(), 1);
}

#[test]
fn the_timeout_covers_the_body() {
    let server = Server::new(|_, _| "200 OK\n\nbegun…".into());
    ends(&server.site("http-timeout = '300ms', http-retry = 0"), "retrying", &["http-timeout"]);
}

#[test]
fn too_large_is_refused_whether_declared_or_not() {
    for answer in ["200 OK\nContent-Length: 5\n\n…", "200 OK\n\n12345…"] {
        let server = Server::new(move |_, _| answer.into());
        ends(&server.site("max-size = 4"), "failed", &["max-size"]);
    }
}

#[test]
fn redirects_are_followed_only_to_allowed_hosts() {
    let other =
        Server::new(|path, _| if path == "/f" { "302 X\nLocation: g\n\n".into() } else { ok("x") });
    let location = format!("307 X\nLocation: {}/f\n\n", other.url);
    let first = Server::new(move |_, _| location.clone());
    let only_first = format!("allow-hosts = '{}'", first.url.trim_start_matches("http://"));
    ends(&first.site(&only_first), "failed", &["a redirect", "allow-hosts"]);
    ends(&other.site(&only_first), "failed", &["the URL", "allow-hosts"]);
    assert_eq!(other.count(), 0);
    let site = first.site("");
    site.once().succeeded();
    site.assert_files("out", &[("f", "x")]);
    let circle = Server::new(|_, _| "302 X\nLocation: /\n\n".into());
    ends(&circle.site(""), "failed", &["without end"]);
}

#[test]
fn credentials_reach_their_server_and_no_other() {
    let other = Server::new(|_, _| "403 X\n\n".into());
    let location = format!("302 X\nLocation: {}/f\n\n", other.url);
    let first = Server::new(move |_, _| location.clone());
    let url = first.url.replace("//", "//me:SECRET%40@");
    ends(&listing(&format!("url\n{url}/f\n"), ""), "failed", &["403"]);
    assert!(first.request(0).contains("Basic bWU6U0VDUkVUQA=="));
    assert!(!other.request(0).contains("Basic"));
}

#[test]
fn bad_records_are_refused_before_any_request() {
    let server = Server::new(|_, _| ok(""));
    for (csv, words) in [
        ("url,path\n@/f,../x\n", "`..`"),
        ("url\n@/\n", "no file name"),
        ("url\nhost/SECRET\n", "not valid"),
        ("url\nfile:///f\n", "neither HTTP nor HTTPS"),
        ("link\n@/f\n", "no column `url`"),
    ] {
        ends(&listing(&csv.replace('@', &server.url), ""), "failed", &[words]);
    }
    assert_eq!(server.count(), 0);
}

#[test]
fn a_silent_server_does_not_hold_up_a_stop() {
    let server = Server::new(|_, _| "200 OK\n\n…".into());
    let site = server.site("http-timeout = '1h'");
    let agent = site.watch();
    site.until("a request", || server.count() > 0);
    agent.stop();
    assert!(!site.exists("out") && site.leftovers().is_empty());
}

#[test]
#[ignore = "needs openssl"]
fn https_trusts_the_roots_of_the_system_and_no_others() {
    let site = listing("", "http-retry = 0");
    site.write("f", "x").sh(
        "new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
        $new -subj /CN=other -keyout other.key -out other.pem
        $new -subj /CN=root -keyout root.key -out root.pem
        $new -subj /CN=server -keyout server.key -out server.pem -CA root.pem -CAkey root.key \
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    );
    let arguments = "s_server -accept 127.0.0.1:0 -cert server.pem -key server.key -WWW".split(' ');
    let server = site
        .program("openssl")
        .args(arguments)
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn();
    let mut server = Agent(server.unwrap());
    let mut lines = BufReader::new(server.0.stdout.as_mut().unwrap()).lines().map_while(Result::ok);
    let address = lines.find_map(|line| line.strip_prefix("ACCEPT ").map(str::to_owned)).unwrap();
    site.write("in/a.csv", format!("url\nhttps://{address}/f\n"));
    let once = |roots: &str| {
        let mut command = site.program(BINARY);
        Outcome::of(command.args(["--once", "--json"]).env("SSL_CERT_FILE", roots))
    };
    once("other.pem").ended("retrying", &["certificate"]);
    once("root.pem").succeeded();
    site.assert_files("out", &[("f", "x")]);
}

#[test]
fn what_worked_leaves_out_a_download_that_is_refused() {
    let server = Server::new(|path, _| if path == "/b" { "404 X\n\n".into() } else { ok(path) });
    let site = Site::rule(
        "publish = 'what-worked'
        pipeline = [{ op = 'decode-csv' }, { op = 'fetch', allow-hosts = '127.0.0.1' }]",
    );
    site.write("in/a.csv", "url\n@/a\n@/b\n@/c\n".replace('@', &server.url));
    site.once().ended("partial", &["404"]);
    site.assert_files("out", &[("a", "/a"), ("c", "/c")]);
}

/// A site that fetches `name` from a server that sends these bytes, and then closes or resets.
fn answering(name: &str, answer: Vec<u8>, resets: bool, keys: &str) -> Site {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let csv = format!("url\nhttp://{}/{name}\n", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            let _ = stream.write_all(&answer);
            socket2::SockRef::from(&stream).set_linger(resets.then_some(Duration::ZERO)).unwrap();
        }
    });
    listing(&csv, &format!("http-retry = 0, {keys}"))
}

#[test]
fn a_body_without_a_length_is_whole_only_if_the_server_closes_in_good_order() {
    let answer = b"HTTP/1.1 200 OK\r\n\r\nsome".to_vec();
    ends(&answering("f", answer.clone(), true, ""), "retrying", &["broke off"]);
    let site = answering("f", answer, false, "");
    site.once().succeeded();
    site.assert_files("out", &[("f", "some")]);
}

#[test]
fn an_answer_that_carries_no_file_makes_none() {
    let accepted = || "202 X\nContent-Length: 4\nRetry-After: 0\n\nwait".to_owned();
    ends(&Server::new(move |_, _| accepted()).site(""), "retrying", &["202"]);
    ends(&Server::new(|_, _| "204 X\n\n".into()).site(""), "failed", &["204", "not the file"]);
    let site =
        Server::new(move |_, earlier| if earlier == 0 { accepted() } else { ok("x") }).site("");
    site.once().succeeded();
    site.assert_files("out", &[("f", "x")]);
}

#[test]
fn a_content_encoding_is_undone() {
    let text = "a line\n".repeat(1000);
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(text.as_bytes()).unwrap();
    let packed = encoder.finish().unwrap();
    let answer = |coding: &str, body: &[u8]| {
        [format!("HTTP/1.1 200 OK\r\nContent-Encoding: {coding}\r\n\r\n").as_bytes(), body].concat()
    };
    for (name, coding, expected) in
        [("a.csv", "gzip", text.as_bytes()), ("a.csv.gz", "gzip", &packed), ("a", "utf-8", &packed)]
    {
        let site = answering(name, answer(coding, &packed), false, "");
        site.once().succeeded();
        assert_eq!(site.files("out")[name], expected);
    }
    let cut = &packed[..packed.len() - 4];
    ends(&answering("f", answer("gzip", cut), false, ""), "retrying", &[]);
    ends(
        &answering("f", answer("gzip", &packed), false, "max-size = 999"),
        "failed",
        &["max-size"],
    );
    ends(&answering("f", answer("br", &packed), false, ""), "failed", &["Content-Encoding: br"]);
}

#[test]
fn a_dry_run_downloads_nothing_unless_it_is_asked_to() {
    let server = Server::new(|_, _| ok("x"));
    let site = server.site("");
    site.run(&["--dry-run"]).ok().prints(&["download it from 127.0.0.1", "--run-commands"]);
    assert_eq!(server.count(), 0);
    site.run(&["--dry-run", "--run-commands"]).ok().prints(&["out/f"]);
    assert_eq!(server.count(), 1);
}
