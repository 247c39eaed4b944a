//! The token, `Host`, and the `[http]` table.

use std::os::unix::fs::PermissionsExt;

use super::{Reply, Served, TOKEN};
use crate::support::Site;

const LOOKS: [&str; 6] =
    ["/", "/metrics", "/api/status", "/api/runs", "/api/activity", "/api/runs/1/table.csv"];
const CHANGES: [&str; 2] = ["POST /api/runs/1/retry", "PUT /drop/r/b.txt"];

fn ask(served: &Served, line: &str, headers: &str) -> Reply {
    Reply::read(served.open(&format!("{line} HTTP/1.1\nContent-Length: 0\n{headers}")))
}

fn with_one_run(http: &str) -> Served {
    let site = Site::rule("");
    site.write("in/a.txt", "a").write("token.txt", format!("\u{feff}{TOKEN}\r\n"));
    let served = Served::start(site, http);
    served.await_runs("succeeded", 1);
    served
}

#[test]
fn with_a_token_all_but_healthz_needs_it() {
    let served = with_one_run("token-file = 'token.txt'");
    let wrong = ["", "\nAuthorization: Bearer s3cret", "\nAuthorization: Basic s3cret-t0ken"];
    let lines = LOOKS.map(|path| format!("GET {path}")).into_iter().chain(CHANGES.map(Into::into));
    for line in lines {
        for header in wrong {
            let reply = ask(&served, &line, &format!("Host: localhost{header}")).is(401, "");
            assert!(reply.head.contains("www-authenticate: bearer"), "{reply:?}");
            assert!(!reply.body.contains("a.txt"), "{reply:?}");
        }
    }
    for path in LOOKS {
        let headers = format!("Host: files.example\nAuthorization: bearer {TOKEN}");
        assert!(!ask(&served, &format!("GET {path}"), &headers).is(200, "").body.contains(TOKEN));
    }
    ask(&served, "GET /healthz", "Host: files.example").is(200, "ok");
    assert_eq!(served.names("in"), ["a.txt"]);
    assert!(!served.text("agent.log").contains(TOKEN));
}

#[test]
fn without_a_token_the_agent_makes_one_and_shows_other_users_no_names() {
    let served = with_one_run("");
    let (file, log) = (served.path(".dropwright/token"), served.text("agent.log"));
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(log.contains(file.to_str().unwrap()) && !log.contains(&served.token), "{log}");
    for path in ["/", "/metrics", "/healthz"] {
        for host in ["localhost:8383", "127.0.0.1", "[::1]:80"] {
            let reply = ask(&served, &format!("GET {path}"), &format!("Host: {host}")).is(200, "");
            assert!(!reply.body.contains("a.txt") && !reply.body.contains(&served.token));
        }
        for host in ["files.example", "localhost.files.example", "127.0.0.1.files.example"] {
            ask(&served, &format!("GET {path}"), &format!("Host: {host}")).is(403, "`Host`");
        }
    }
    let looks = LOOKS[2..].iter().map(|path| format!("GET {path}"));
    for line in looks.chain(CHANGES.map(Into::into)) {
        ask(&served, &line, "Host: localhost").is(401, "`token` in `state-dir`");
    }
    assert_eq!(served.names("in"), ["a.txt"]);
    served.send(CHANGES[1], b"b").is(201, "");
}

#[test]
fn the_agents_own_token_lasts_until_its_file_is_removed() {
    let Served { agent, site, token, .. } = with_one_run("");
    agent.stop();
    let served = Served::restart(site);
    assert_eq!((token.len(), &token), (64, &served.token));

    served.sh("rm .dropwright/token");
    served.agent.signal(libc::SIGHUP);
    served.until("the old token is refused", || served.get("/api/status").status == 401);
    let headers = format!(
        "Host: localhost\nAuthorization: Bearer {}",
        served.text(".dropwright/token").trim()
    );
    ask(&served, "GET /api/status", &headers).is(200, "");
}

/// As behind a proxy that adds the token for its users.
#[test]
fn another_site_changes_nothing() {
    let served = with_one_run(&format!("token = '{TOKEN}'"));
    for line in CHANGES {
        for from in ["Origin: http://files.example", "Origin: null", "Sec-Fetch-Site: same-site"] {
            Reply::read(served.begin(line, &format!("\n{from}"))).is(403, "another web site");
        }
    }
    let preflight = ask(&served, "OPTIONS /drop/r/b.txt", "Host: localhost").is(401, "");
    assert!(!preflight.head.contains("access-control"), "{preflight:?}");
    served.get("/api/runs/1/retry").is(405, "use POST");
    assert_eq!(served.names("in"), ["a.txt"]);
    assert_eq!(served.runs("")[0]["retried"], false);

    let own = format!("\nOrigin: http://{}", served.address);
    Reply::read(served.begin(CHANGES[1], &own)).is(201, "");
}

#[test]
fn a_reload_replaces_the_token_and_keeps_the_address() {
    let served = with_one_run("token-file = 'token.txt'");
    served.write("token.txt", "another");
    served.agent.signal(libc::SIGHUP);
    served.until("the old token is refused", || served.get("/api/status").status == 401);
    ask(&served, "GET /api/status", "Host: localhost\nAuthorization: Bearer another").is(200, "");

    served.write("dropwright.toml", served.text("dropwright.toml").replace(":0'", ":1'"));
    served.agent.signal(libc::SIGHUP);
    served.until("it says why not", || served.text("agent.log").contains("takes a restart"));
    served.get("/healthz").is(200, "ok");
}

#[test]
fn mistakes_in_the_table_stop_the_start() {
    let cases = [
        ("listen = '0.0.0.0:8383'", "dropwright.toml:9:", "set `token`"),
        ("listen = '8383'", "not an IP address with a port", "127.0.0.1:8383"),
        ("token = ''", "dropwright.toml:9:", "not empty"),
        ("token = '${env:DROPWRIGHT_UNSET}'", "dropwright.toml:9:", "DROPWRIGHT_UNSET"),
        ("token-file = 'none'", "cannot read", "none"),
        ("token = 'a'\ntoken-file = 'b'", "dropwright.toml:10:", "exclude each other"),
        ("max-uplod = 1", "dropwright.toml:9:", "`max-upload`"),
    ];
    for (keys, first, second) in cases {
        Site::rule(&format!("\n[http]\n{keys}")).run(&["check"]).exits(2).says(&[first, second]);
    }
}

#[test]
fn an_address_in_use_stops_the_start_but_not_once() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let site = Site::rule(&format!("[http]\nlisten = '{}'", taken.local_addr().unwrap()));
    site.write("in/a.txt", "a");
    site.run(&[]).exits(1).says(&["cannot listen on 127.0.0.1", "`listen`"]);
    site.once().succeeded();
}
