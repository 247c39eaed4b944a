//! `[[notify]]` and `expect-every`.

mod deadlines;
pub mod email;
mod stuck;

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::Arc,
    thread,
};

use parking_lot::Mutex;
use serde_json::Value;

use crate::support::{BINARY, Outcome, Site};

const RECORD: &str = "command = ['sh', '-c', 'cat >> told']";
const UNPACK: &str = "pipeline = [{ op = 'unpack' }]";

/// A webhook on loopback.
struct Hook {
    address: String,
    state: Arc<Mutex<Calls>>,
}

#[derive(Default)]
struct Calls {
    /// What it answers. With `None` it keeps the caller waiting.
    status: Option<u16>,
    /// The head and body of each call, and the answer that it got.
    seen: Vec<(String, Value, Option<u16>)>,
    waiting: Vec<TcpStream>,
}

impl Hook {
    fn answering(status: Option<u16>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let state = Arc::new(Mutex::new(Calls { status, ..Calls::default() }));
        let calls = Arc::clone(&state);
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let Some((head, body)) = request(&stream) else { continue };
                let mut calls = calls.lock();
                let status = calls.status;
                calls.seen.push((head, body, status));
                match status {
                    Some(code) => _ = write!(stream, "HTTP/1.0 {code} X\r\n\r\n"),
                    None => calls.waiting.push(stream),
                }
            }
        });
        Self { address, state }
    }

    fn table(&self, keys: &str) -> String {
        format!("[[notify]]\nurl = 'http://{}/hook'\n{keys}\n", self.address)
    }

    fn calls(&self) -> usize {
        self.state.lock().seen.len()
    }

    fn accepted(&self) -> Vec<Value> {
        let calls = self.state.lock();
        calls.seen.iter().filter(|call| call.2 == Some(200)).map(|call| call.1.clone()).collect()
    }
}

fn request(stream: &TcpStream) -> Option<(String, Value)> {
    let mut reader = BufReader::new(stream);
    let lines = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let head = lines.collect::<Vec<_>>().join("\n");
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: "))?;
    let body = serde_json::from_reader(reader.take(length.parse().ok()?)).ok()?;
    Some((head, body))
}

/// What [`RECORD`] has received.
fn told(site: &Site) -> Vec<Value> {
    let text = std::fs::read_to_string(site.path("told")).unwrap_or_default();
    text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

fn field<'a>(bodies: &'a [Value], key: &str) -> Vec<&'a str> {
    bodies.iter().map(|body| body[key].as_str().unwrap()).collect()
}

#[test]
fn a_webhook_and_a_command_get_the_runs_json_once() {
    let hook = Hook::answering(Some(200));
    let site = Site::rule(&format!(
        "{}[[notify]]\non = 'succeeded'\n{RECORD}",
        hook.table("on = 'succeeded'")
    ));
    let run = site.write("in/a.txt", "abc").once().succeeded();
    site.once().ok();
    assert_eq!((hook.calls(), hook.accepted()), (1, told(&site)));
    let body = &told(&site)[0];
    run.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(&body[key], value, "{key}"));
    let (id, input) = (run["run_id"].as_str().unwrap(), run["inputs"][0].as_str().unwrap());
    assert_eq!(
        body["text"],
        format!("dropwright: run {id} of rule r succeeded: {input}: 1 file, 3 B")
    );
    let head = hook.state.lock().seen[0].0.clone();
    assert!(head.starts_with("POST /hook ") && head.contains("content-type: application/json"));
}

#[test]
fn it_fires_after_the_commit() {
    let site = Site::rule(
        "on-success = { move = 'done/' }
        [[notify]]\non = 'succeeded'\ncommand = ['sh', '-c', 'cat out/a done/a > told']",
    );
    site.write("in/a", "a").once().succeeded();
    assert_eq!(site.text("told"), "aa");
}

#[test]
fn a_command_gets_the_variables_of_the_run_and_its_targets() {
    let site = Site::rule(
        "input = 'in/*/*.txt'\ntarget = 'out/${input_1}/${uuid}/'\non-success = 'delete'
        [[notify]]\non = 'succeeded'\ncommand = ['sh', '-c', 'cat > told; env > variables']",
    );
    let run = site.write("in/acme/a $(b).txt", "abc").once().succeeded();
    let variables = site.text("variables");
    let value = |name: &str| {
        let start = format!("DROPWRIGHT_{name}=");
        variables.lines().find_map(|line| line.strip_prefix(&start))
    };
    let names = ["RULE", "INPUT_PATH", "INPUT_1", "INPUT_SIZE", "RUN_ID", "ENTRY_NAME"];
    let path = "acme/a $(b).txt";
    let values = [Some("r"), Some(path), Some("acme"), Some("3"), run["run_id"].as_str(), None];
    assert_eq!(names.map(value), values);
    let root = site.path("out/acme").join(value("UUID").unwrap());
    assert_eq!(told(&site)[0]["targets"], serde_json::json!([root]));
}

#[test]
fn notify_test_reports_each_recipients_answer() {
    let (good, bad) = (Hook::answering(Some(200)), Hook::answering(Some(404)));
    let site = Site::rule(&format!("{}{}[[notify]]\n{RECORD}", good.table(""), good.table("")));
    let printed = site.run(&["notify", "test"]).ok().stdout;
    let expected = format!("{}: delivered: 200 OK\nsh: delivered: `sh` exited", good.address);
    assert!(printed.starts_with(&expected), "{printed}");
    assert_eq!((field(&told(&site), "status"), good.accepted()), (vec!["test"], told(&site)));
    assert!(!site.exists(".dropwright"));

    let answers = Site::rule(&bad.table("")).run(&["notify", "test", "--json"]).exits(1).lines();
    assert!(answers[0]["delivered"] == false && field(&answers, "answer")[0].contains("404"));
    Site::rule("").run(&["notify", "test"]).exits(2).says(&["no recipient"]);
}

#[test]
fn on_and_rules_choose_what_is_told() {
    let hook = Hook::answering(Some(200));
    let site = Site::rule(&format!(
        "input = 'in/*.zip'\n{UNPACK}\n[[rule]]\nname = 'copy'\ninput = 'in/*'\ntarget = 'out/'
        [[notify]]\n{RECORD}\n{}",
        hook.table("on = ['succeeded', 'failed']\nrules = 'copy'")
    ));
    site.write("in/a.zip", "this is no archive").write("in/b.txt", "b").once().exits(1);
    assert_eq!(field(&told(&site), "status"), ["failed"]);
    assert_eq!(field(&hook.accepted(), "rule"), ["copy"]);
}

#[test]
fn a_name_is_no_markup_in_the_text() {
    let site = Site::rule(&format!("{UNPACK}\n[[notify]]\n{RECORD}"));
    let name = "<!channel> & \"*co*\"\n\u{1b}[2J.zip";
    site.write(format!("in/{name}"), "this is no archive").once().failed(&[]);
    let body = &told(&site)[0];
    let text = body["text"].as_str().unwrap();
    assert!(text.contains("&lt;!channel&gt; &amp; "), "{text}");
    assert!(!text.contains(|c: char| c == '<' || c.is_control()), "{text}");
    assert_eq!(body["mrkdwn"], false);
    assert!(body["inputs"][0].as_str().unwrap().ends_with(name));
}

#[test]
fn a_webhook_that_hangs_delays_no_run_and_a_kill_loses_no_notice() {
    let hook = Hook::answering(None);
    let site = Site::rule(&format!(
        "{}[[notify]]\non = 'succeeded'\n{RECORD}",
        hook.table("on = 'succeeded'")
    ));
    site.write("in/a", "a");
    let agent = site.watch();
    site.until("the webhook is called", || hook.calls() > 0);
    site.write("arriving/b", "b").write("arriving/c", "c").sh("mv arriving/* in/");
    site.until("the other recipient has heard of all", || told(&site).len() == 3);
    site.until("only the outputs are left", || site.names("out") == ["a", "b", "c"]);
    drop(agent);

    hook.state.lock().status = Some(200);
    let agent = site.watch();
    site.until("the webhook has heard of all", || hook.accepted().len() == 3);
    agent.stop();
    assert_eq!(hook.accepted(), told(&site)[..3]);
}

#[test]
fn a_refused_notice_is_sent_again() {
    let hook = Hook::answering(Some(503));
    let site = Site::rule(&hook.table("on = 'succeeded'"));
    site.write("in/a", "a").once().says(&["not delivered", "answered 503"]).succeeded();
    let _agent = site.watch();
    site.until("it is refused again", || hook.calls() > 1);
    hook.state.lock().status = Some(200);
    site.until("it is accepted", || hook.accepted().len() == 1);
}

#[test]
fn a_notice_that_is_always_refused_lets_later_ones_pass() {
    let site = Site::rule(
        "[[notify]]\non = 'succeeded'\ncommand = ['sh', '-c', 'grep -v in/refused >> told']",
    );
    site.write("in/refused", "a").once().says(&["`sh` exited with status 1"]).succeeded();
    site.write("in/later", "b").once().succeeded();
    (0..5).for_each(|_| _ = site.once().ok());
    assert_eq!(told(&site).len(), 1);
}

#[test]
fn a_mended_recipient_gets_what_was_queued() {
    let site = Site::rule("[[notify]]\non = 'succeeded'\ncommand = ['./mistyped']");
    site.write("in/a", "a").once().says(&["cannot run", "mistyped"]).succeeded();
    let config = site.text("dropwright.toml").replace("command = ['./mistyped']", RECORD);
    site.write("dropwright.toml", config).once().ok();
    assert_eq!(field(&told(&site), "status"), ["succeeded"]);
}

#[test]
fn a_run_that_keeps_retrying_is_told_once() {
    let site = Site::rule(&format!(
        "pipeline = [{{ op = 'exec', command = ['sh', '-c', 'cat mended || exit 75'] }}]
        [[notify]]\non = ['retrying', 'succeeded']\n{RECORD}"
    ));
    site.write("in/a", "a");
    (0..3).for_each(|_| _ = site.once().ended("retrying", &[]));
    site.write("mended", "b").once().succeeded();
    assert_eq!(field(&told(&site), "status"), ["retrying", "succeeded"]);
}

#[test]
fn secrets_appear_nowhere() {
    let hook = Hook::answering(Some(500));
    let site = Site::rule(&format!(
        "[[notify]]\non = 'succeeded'\nurl = 'http://me:hunter2@{}/${{env:HOOK}}?key=hunter2'
        [[notify]]\non = 'succeeded'\ncommand = ['false', 'hunter2']",
        hook.address
    ));
    site.write("in/a", "a");
    let mut command = site.program(BINARY);
    command.arg("--once").env("HOOK", "hunter2").env("RUST_LOG", "trace");
    let outcome = Outcome::of(&mut command).ok().says(&["answered 500", "`false` exited"]);
    let (head, body, _) = hook.state.lock().seen[0].clone();
    let credentials = "bWU6aHVudGVyMg==";
    assert!(head.contains("/hunter2?key=hunter2") && head.contains(credentials), "{head}");
    let state = site.files(".dropwright").into_values().flatten().collect::<Vec<u8>>();
    for text in
        [&outcome.stdout, &outcome.stderr, &body.to_string(), &*String::from_utf8_lossy(&state)]
    {
        assert!(!text.contains("hunter2") && !text.contains(credentials), "{}", outcome.stderr);
    }
}

#[test]
fn a_dry_run_tells_nobody() {
    let site = Site::rule(&format!("[[notify]]\non = 'succeeded'\n{RECORD}"));
    site.write("in/a", "a").run(&["--once", "--dry-run"]).ok();
    assert!(!site.exists("told"));
}

#[test]
fn mistakes_in_the_table_stop_the_start() {
    let cases = [
        ("on = 'faild'\ncommand = 'true'", "did you mean `failed`"),
        ("rules = 'x'\ncommand = 'true'", "unknown rule `x`"),
        ("url = 'ftp://me:hunter2@localhost/'", "not an HTTP or HTTPS URL"),
        ("command = []", "either a `url` or a `command`"),
        ("command = 'true'\nurl = 'http://localhost/'", "either a `url` or a `command`"),
    ];
    for (keys, words) in cases {
        let outcome = Site::rule(&format!("[[notify]]\n{keys}")).run(&["check"]).exits(2);
        assert!(!outcome.says(&["dropwright.toml:", words]).stderr.contains("hunter2"));
    }
}

#[test]
fn an_overdue_rule_fails_once_and_is_told_once_for_each_lapse() {
    let site = Site::rule(&format!("expect-every = '1h'\n[[notify]]\n{RECORD}"));
    let (patient, impatient) = {
        let config = site.text("dropwright.toml");
        (config.clone(), config.replace("'1h'", "'1ms'"))
    };
    site.once().ok();
    site.write("dropwright.toml", &impatient);
    (0..2).for_each(|_| _ = site.once().exits(1).says(&["overdue"]));
    assert_eq!(
        (field(&told(&site), "status"), field(&told(&site), "rule")),
        (vec!["overdue"], vec!["r"])
    );

    site.write("dropwright.toml", &patient).once().ok();
    site.write("dropwright.toml", &impatient).once().exits(1);
    assert_eq!(told(&site).len(), 2);
}

#[test]
fn a_success_ends_a_lapse() {
    let site = Site::rule(&format!("expect-every = '200ms'\n[[notify]]\n{RECORD}"));
    let _agent = site.watch();
    site.until("it is overdue", || told(&site).len() == 1);
    site.write("arriving", "a").sh("mv arriving in/a");
    site.until("it is overdue again", || told(&site).len() == 2);
    assert!(site.exists("out/a"));
}
