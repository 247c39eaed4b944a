//! URLs, certificates and server settings that libpq copes with.

use super::Server;
use crate::support::{Outcome, Site};

/// The recipes of PostgreSQL's manual, section "Creating Certificates".
const CERTIFICATES: &str = r#"
    request() { openssl req -new -nodes -text -out $1.csr -keyout $1.key -subj "/CN=$2"; }
    sign() { openssl x509 -req -in $1.csr -text -days 2 -out $1.crt "${@:2}"; }
    by() { echo -CA $1.crt -CAkey $1.key -CAcreateserial; }
    ca='-extfile /etc/ssl/openssl.cnf -extensions v3_ca'
    openssl req -new -x509 -days 2 -nodes -text -out self.crt -keyout self.key -subj /CN=localhost
    request root root; sign root $ca -signkey root.key
    request impostor root; sign impostor $ca -signkey impostor.key
    request middle middle; sign middle $ca $(by root)
    request v1 localhost; sign v1 $(by root)
    request deep localhost; sign deep $(by middle); cat middle.crt >> deep.crt
    request forged localhost; sign forged $(by v1); cat v1.crt >> forged.crt
    request expired localhost; sign expired $(by root) -days -1
    request v3 localhost; sign v3 $(by root) -extfile <(echo basicConstraints=CA:FALSE)
    request other localhost; sign other $(by root) -extfile <(echo subjectAltName=DNS:other)
    request client dw; sign client $(by root)
    chmod 600 *.key"#;

/// `--once` with one input, on a journal at this URL.
fn once(server: &Server, url: &str, files: &[&str]) -> Outcome {
    let site = Site::rule("").on(url);
    files.iter().for_each(|file| _ = site.write(file, server.file(file)));
    site.write("in/a", "1").once()
}

#[test]
#[ignore = "needs PostgreSQL and openssl"]
fn certificates_made_as_the_manual_of_postgresql_shows_are_verified() {
    let server = Server::start();
    server.sh(CERTIFICATES);
    let serve = |name: &str, more: &str| {
        server.sh(&format!(
            "printf '%s\\n' ssl=on \"ssl_cert_file='../{name}.crt'\" \"ssl_key_file='../{name}.key'\" \
                {more} >> data/postgresql.conf
            pg_ctl restart --pgdata data --log log"
        ))
    };
    let connect = |host: &str, query: &str| {
        let url = format!("{}?{query}", server.url().replace("127.0.0.1", host));
        once(&server, &url, &["self.crt", "root.crt", "impostor.crt", "client.crt", "client.key"])
    };
    let full = |root: &str| format!("sslmode=verify-full&sslrootcert={root}.crt");
    for (name, root) in [("self", "self"), ("v1", "root"), ("deep", "root"), ("v3", "root")] {
        serve(name, "");
        connect("localhost", "sslmode=prefer").succeeded();
        connect("localhost", &full(root)).succeeded();
        connect("127.0.0.1", &format!("sslmode=verify-ca&sslrootcert={root}.crt")).succeeded();
        connect("127.0.0.1", &full(root)).exits(1).says(&["not valid for name"]);
        connect("localhost", &full("impostor")).exits(1).says(&["invalid peer certificate"]);
        connect("localhost", "sslmode=verify-full").exits(1).says(&["sslrootcert"]);
    }
    for (name, why) in [("forged", "UnknownIssuer"), ("expired", "Expired"), ("other", "for name")]
    {
        serve(name, "");
        connect("localhost", &full("root")).exits(1).says(&[why]);
    }
    server.sh("echo 'hostssl all all 127.0.0.1/32 cert' > data/pg_hba.conf");
    serve("v1", r#""ssl_ca_file='../root.crt'" "ssl_max_protocol_version='TLSv1.2'""#);
    connect("localhost", &full("root")).exits(1).says(&["client certificate"]);
    connect("localhost", &(full("root") + "&sslcert=client.crt&sslkey=client.key")).succeeded();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_socket_ignores_sslmode_and_a_password_parameter_may_hold_an_at_sign() {
    let server = Server::start();
    server.sql("ALTER USER dw PASSWORD 'a@hunter2'");
    let folder = server.sh("echo \"unix_socket_directories='$PWD'\" >> data/postgresql.conf
        printf '%s\\n' 'local all all trust' 'host all all 127.0.0.1/32 scram-sha-256' > data/pg_hba.conf
        pg_ctl restart --pgdata data --log log > /dev/null; printf %s $PWD");
    let socket = format!("postgres://dw@/postgres?host={folder}&port={}", server.port);
    once(&server, &format!("{socket}&sslmode=require"), &[]).succeeded();
    once(&server, &format!("{}?password=a@hunter2", server.url()), &[]).succeeded();
    let bare = format!("postgres://127.0.0.1:{}?user=dw&dbname=postgres", server.port);
    once(&server, &format!("{bare}&password=a@hunter2"), &[]).succeeded();
    let refused = once(&server, &format!("{}?password=b@hunter2", server.url()), &[]);
    assert!(!refused.exits(1).says(&["authentication failed"]).stderr.contains("hunter2"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_statement_timeout_of_the_role_does_not_cancel_the_work() {
    let server = Server::start();
    let site = Site::rule("").on(&server.url());
    site.once().did_nothing();
    server.sql(
        "CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_sleep(1.2); RETURN NEW; END';
        CREATE TRIGGER slow BEFORE INSERT ON plans FOR EACH ROW EXECUTE FUNCTION slow();
        ALTER ROLE dw SET statement_timeout = '1s'",
    );
    site.write("in/a", "1").once().succeeded();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_crash_of_a_server_without_synchronous_commit_delivers_nothing_twice() {
    let server = Server::start();
    let site = Site::rule("overwrite = 'rename'").on(&server.url());
    site.once().did_nothing();
    // A stopped WAL writer leaves every commit that does not wait for the disk in memory.
    server.sh("echo synchronous_commit=off >> data/postgresql.conf; pg_ctl restart --pgdata data --log log");
    let writer = server.sql("SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'");
    server.sh(&format!("kill -STOP {writer}"));
    let first = site.write("in/a", "1").once();
    server.down();
    server.up();
    first.succeeded();
    site.once().did_nothing();
    site.assert_files("out", &[("a", "1")]);
}
