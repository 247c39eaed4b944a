//! `[smtp]` and `email`, against a real mail server on loopback.

use std::{
    io::{BufRead, BufReader},
    process::{Command, Stdio},
};

use serde_json::Value;

use super::UNPACK;
use crate::support::{Agent, BINARY, Outcome, Site};

const CERTIFICATES: &str = "key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'
    openssl req -x509 $key -subj /CN=issuer -keyout issuer.key -out issuer.pem
    openssl req -x509 $key -subj /CN=server -keyout server.key -out server.pem \
        -CA issuer.pem -CAkey issuer.key \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
const LOGIN: &str = "password = 'hunter2'";

pub struct MailServer {
    _process: Agent,
    folder: Site,
    pub port: u16,
}

impl MailServer {
    /// `how` is the arguments of `smtp_server.py`.
    pub fn start(how: &str) -> Self {
        let folder = Site::empty();
        folder.sh(CERTIFICATES);
        // Debian's package is for Debian's Python.
        let mut command = folder.program("/usr/bin/python3");
        command.args(["-c", include_str!("smtp_server.py")]).args(how.split(' '));
        let mut process =
            Agent(command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
        let line = BufReader::new(process.0.stdout.take().unwrap()).lines().next();
        let port = line.expect("the mail server did not start").unwrap().parse().unwrap();
        Self { _process: process, folder, port }
    }

    /// A site whose rule unpacks. `start` is the URL up to its host.
    fn site(&self, start: &str, smtp: &str, notify: &str) -> Site {
        Site::rule(&format!(
            "{UNPACK}\n[[notify]]\n{notify}
            [smtp]\nurl = '{start}127.0.0.1:{}'\nfrom = 'Drop Büro <drop@example.com>'\n{smtp}",
            self.port
        ))
    }

    /// The binary, told to trust this server's certificate.
    fn trusted_by(&self, site: &Site) -> Command {
        let mut command = site.program(BINARY);
        command.env("SSL_CERT_FILE", self.folder.path("issuer.pem"));
        command
    }

    pub fn mails(&self) -> Vec<Value> {
        let text = std::fs::read_to_string(self.folder.path("mails.jsonl")).unwrap_or_default();
        text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }
}

pub fn subject(mail: &Value) -> &str {
    mail["headers"]["Subject"].as_str().unwrap()
}

fn body(mail: &Value) -> &str {
    mail["body"].as_str().unwrap()
}

#[test]
#[ignore = "needs aiosmtpd and openssl"]
fn a_failure_is_mailed_over_tls_with_a_login() {
    for (how, scheme) in [("starttls login", "smtp"), ("smtps login", "smtps")] {
        let server = MailServer::start(how);
        let start = format!("{scheme}://drop@example.com@");
        let site = server.site(&start, "password = '${secret:smtp}'", "email = 'ops@example.com'");
        site.write("secrets/smtp", "hunter2\n").write("in/Q1.zip", "this is no archive");
        let run = Outcome::of(server.trusted_by(&site).args(["--once", "--json"])).failed(&[]);
        let [mail] = &server.mails()[..] else { panic!("{:?}", server.mails()) };
        assert!(mail["encrypted"] == true && mail["logged_in"] == true, "{mail}");
        assert_eq!(mail["to"][0], "ops@example.com");
        assert_eq!(mail["headers"]["From"], "Drop Büro <drop@example.com>");
        assert_eq!(subject(mail), "dropwright: Q1.zip failed (rule r)");
        let (cause, remedy) = run["error"].as_str().unwrap().rsplit_once("; ").unwrap();
        let retry = format!("dropwright retry {}", run["run_id"].as_str().unwrap());
        for words in [cause, &format!("Remedy:    {remedy}"), &retry] {
            assert!(body(mail).contains(words), "{}", body(mail));
        }
    }
}

#[test]
#[ignore = "needs aiosmtpd and openssl"]
fn a_file_name_stays_text_in_subject_and_body() {
    let server = MailServer::start("plain");
    let site = server.site("smtp://", "", "email = 'ops@example.com'");
    let name = "Été <b>\r\nBcc: x@example.com\r\n.\r\n =?utf-8?q?ok?= .zip";
    site.write(format!("in/{name}"), "this is no archive").once().failed(&[]);
    let mail = &server.mails()[0];
    let shown = r"Été <b>\r\nBcc: x@example.com\r\n.\r\n =?utf-8?q?ok?= .zip";
    assert_eq!(
        subject(mail),
        format!("dropwright: {} failed (rule r)", shown.replace("=?", "= ?"))
    );
    assert!(body(mail).contains(&format!("/in/{shown}\n")), "{}", body(mail));
    assert_eq!(mail["to"].as_array().unwrap().len(), 1);
    assert!(mail["headers"]["Content-Type"].as_str().unwrap().starts_with("text/plain"));
}

#[test]
#[ignore = "needs aiosmtpd and openssl"]
fn what_comes_within_the_digest_goes_into_one_next_mail() {
    let server = MailServer::start("plain");
    let notify = "email = 'ops@example.com'\ndigest = '1h'\n[[notify]]\ncommand = ['sh', '-c', 'cat >> told']";
    let site = server.site("smtp://", "", notify);
    site.write("in/a.zip", "this is no archive");
    let agent = site.watch();
    site.until("the first mail comes at once", || server.mails().len() == 1);
    for (count, name) in [(2, "b"), (3, "c")] {
        site.write("arriving", "this is no archive").sh(&format!("mv arriving in/{name}.zip"));
        site.until("the command is told", || super::told(&site).len() == count);
    }
    assert_eq!(server.mails().len(), 1);

    site.write("dropwright.toml", site.text("dropwright.toml").replace("'1h'", "'1s'"));
    agent.signal(libc::SIGHUP);
    site.until("the digest comes", || server.mails().len() == 2);
    let digest = &server.mails()[1];
    assert_eq!(subject(digest), "dropwright: b.zip failed (rule r), and 1 more: 1 failed");
    assert_eq!(body(digest).matches("Remedy:").count(), 2);
}

#[test]
#[ignore = "needs aiosmtpd and openssl"]
fn a_refused_address_holds_up_no_other_and_gets_its_mail_once_mended() {
    let server = MailServer::start("plain");
    let site = server.site("smtp://", "", "email = ['nobody@example.com', 'ops@example.com']");
    site.write("in/a.zip", "this is no archive").once().says(&["550", "no such user"]).failed(&[]);
    site.once().ok();
    assert_eq!(server.mails().len(), 1);
    site.write("dropwright.toml", site.text("dropwright.toml").replace("nobody@", "ann@"));
    site.once().ok();
    assert!(server.mails().iter().any(|mail| mail["to"][0] == "ann@example.com"));
}

#[test]
#[ignore = "needs aiosmtpd and openssl"]
fn notify_test_names_what_is_wrong_and_shows_no_password() {
    let (secure, plain) = (MailServer::start("starttls login"), MailServer::start("plain"));
    let (user, to) = ("smtp://drop%40example.com@", "email = 'ops@example.com'");
    let test = |command: &mut Command, code, words: &str| {
        let Outcome { stdout, stderr, .. } =
            Outcome::of(command.args(["notify", "test"])).exits(code);
        assert!(
            stdout.contains(words) && !format!("{stdout}{stderr}").contains("hunter"),
            "{stdout}"
        );
    };
    let site = secure.site(user, "password = 'hunter3'", to);
    test(&mut secure.trusted_by(&site), 1, "and `password`, in `[smtp]`");
    let site = secure.site(user, LOGIN, to);
    test(&mut plain.trusted_by(&site), 1, "SSL_CERT_FILE");
    let strict = plain.site("smtp://", "tls = true", to);
    test(&mut plain.trusted_by(&strict), 1, "STARTTLS is not supported");
    assert!(secure.mails().is_empty() && plain.mails().is_empty());

    test(&mut secure.trusted_by(&site), 0, "ops@example.com: delivered: 250 queued");
    assert_eq!(subject(&secure.mails()[0]), "dropwright: a test message");
}

#[test]
#[ignore = "needs aiosmtpd and openssl"]
fn the_machines_own_server_needs_no_certificate_and_tls_can_be_turned_off() {
    let server = MailServer::start("starttls");
    for keys in ["", "tls = false"] {
        server.site("smtp://", keys, "email = 'ops@example.com'").run(&["notify", "test"]).ok();
    }
    let encrypted: Vec<_> = server.mails().iter().map(|mail| mail["encrypted"] == true).collect();
    assert_eq!(encrypted, [true, false]);
}

#[test]
fn mistakes_about_mail_stop_the_start() {
    let smtp = |keys: &str| format!("[smtp]\nfrom = 'a@example.com'\n{keys}");
    let notify = |keys: &str| format!("{}\n[[notify]]\n{keys}", smtp("url = 'smtp://localhost'"));
    for (tables, words) in [
        ("[[notify]]\nemail = 'a@example.com'".to_owned(), "add an `[smtp]` table"),
        (notify("email = 'a@example.com, b@example.com'"), "not one e-mail address"),
        (notify("command = 'true'\ndigest = '1m'"), "`digest` is for `email`"),
        (notify("command = 'true'\non = 'empty'\nstuck-after = '1m'"), "add \"failed\" to `on`"),
        (smtp("url = 'me:hunter2@localhost:587'"), "not the URL of a mail server"),
        (smtp("url = 'smtp://me@localhost'"), "there is no password"),
        (smtp(&format!("url = 'smtp://localhost'\n{LOGIN}")), "names no user"),
        (smtp("url = 'smtps://localhost'\ntls = false"), "always encrypts"),
    ] {
        let outcome = Site::rule(&tables).run(&["check"]).exits(2);
        assert!(!outcome.says(&["dropwright.toml:", words]).stderr.contains("hunter2"));
    }
}
