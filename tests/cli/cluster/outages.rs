//! A server that is away, or does not let the agent in.

use super::Server;
use crate::support::{Outcome, Site};

#[test]
#[ignore = "needs PostgreSQL"]
fn work_waits_for_the_server_at_the_start_and_later() {
    let server = Server::start();
    server.down();
    let url = server.url().replace("dw@", "dw:hunter2@");
    let site = Site::rule("on-success = 'delete'").on(&url);
    let place = format!("127.0.0.1:{}/postgres", server.port);
    site.write("in/a", "1").once().exits(1).says(&["cannot reach the journal", &place]);
    site.run(&["runs"]).exits(1).says(&["cannot reach the journal"]);

    let stopped = site.watch();
    site.until_logged(&["waiting to start", &place]);
    stopped.stop();
    let agent = site.watch();
    site.until("it waits too", || site.times_logged(&["waiting to start"]) > 1);
    assert_eq!((site.names("in").len(), site.exists("out")), (1, false));
    server.up();
    site.until_gone("in/a");

    server.down();
    site.upload("in/b", "2").until_logged(&["work pauses", &place]);
    assert!(site.exists("in/b") && !site.exists("out/b"));
    server.up();
    site.until_gone("in/b");
    site.until_logged(&["the journal is back"]);
    site.until("both runs have ended", || site.leftovers().is_empty());
    server.down();
    agent.stop();
    site.assert_files("out", &[("a", "1"), ("b", "2")]);
    assert!(!site.text("agent.log").contains("hunter2"));
}

#[test]
#[ignore = "needs PostgreSQL and openssl"]
fn tls_is_verified_and_the_password_comes_from_the_environment() {
    let server = Server::start();
    server.sql("ALTER USER dw PASSWORD 'open sesame'; CREATE SCHEMA unused");
    server.sh("new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'
        $new -subj /CN=authority -keyout ca.key -out ca.crt
        $new -subj /CN=db -keyout data/server.key -out data/server.crt -CA ca.crt -CAkey ca.key \
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE
        echo 'ssl = on' >> data/postgresql.conf
        echo 'hostssl all all 127.0.0.1/32 scram-sha-256' > data/pg_hba.conf
        pg_ctl restart --pgdata data --log log");
    let once = |host: &str, query: &str, password: &str| {
        let url = server.url().replace("127.0.0.1", host);
        let site = Site::rule("").on(&format!("{url}?{query}"));
        site.write("ca.crt", server.file("ca.crt")).write("in/a", "1");
        Outcome::of(site.as_agent("a").args(["--once", "--json"]).env("PGPASSWORD", password))
    };
    let verified = "sslmode=verify-full&sslrootcert=ca.crt";
    once("127.0.0.1", verified, "open sesame").succeeded();
    once("127.0.0.1", "sslmode=require", "open sesame").succeeded();
    once("localhost", "sslmode=verify-ca&sslrootcert=ca.crt", "open sesame").succeeded();
    once("localhost", verified, "open sesame").exits(1).says(&["not valid for name"]);
    once("127.0.0.1", "sslmode=verify-full", "open sesame").exits(1).says(&["sslrootcert"]);
    once("127.0.0.1", "sslmode=disable", "open sesame").exits(1).says(&["pg_hba.conf"]);
    let refused = once("127.0.0.1", verified, "hunter2").exits(1).says(&["PGPASSWORD"]);
    assert!(!refused.stderr.contains("hunter2"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_database_that_cannot_be_used_is_named_with_a_remedy() {
    let server = Server::start();
    let missing = Site::rule("").on(&format!("{}_2", server.url()));
    missing.once().exits(1).says(&["postgres_2", "createdb"]);

    let site = Site::rule("").on(&server.url());
    server.sql("CREATE TABLE runs (theirs TEXT)");
    site.once().exits(1).says(&["already exists", "of its own"]);
    server.sql("DROP TABLE runs");
    site.once().did_nothing();
    server.sql("UPDATE dropwright_format SET version = 999");
    site.once().exits(1).says(&["format 999", "newer dropwright"]);
}
