//! Uploads by smbclient, sftp and rsync: whole, stalled halfway, and killed halfway and resumed.

use std::{
    fs,
    io::{self, Read},
    net::{Shutdown, TcpListener, TcpStream},
    os::unix::process::CommandExt,
    path::Path,
    process::Child,
    thread,
    time::Duration,
};

use super::isolated;
use crate::{
    support::{Agent, Site},
    unpack::make::{tar, zip},
};

const SETTLE: Duration = Duration::from_millis(200);
/// Each archive has about 4 MB. While the file `stall` exists, a sender gets only this much through.
const HALF: u64 = 2_000_000;

/// Passes its input on to its arguments, as ssh would, and stalls.
const LINE: &str = r#"#!/bin/bash
shift
exec "$@" < <(
    exec 2>&-
    stdbuf -o0 head -c 2000000
    while [ -e stall ]; do touch stalled; sleep 0.02; done
    [ -e hang-up ] || exec cat
)
"#;

struct Sender {
    /// Shell commands, in which `$1` is the file's name.
    put: &'static str,
    resume: &'static str,
    /// It writes under the final name.
    is_in_place: bool,
}

struct Uploads {
    site: Site,
    agent: Agent,
    sender: Sender,
    files: Vec<(String, String)>,
}

impl Uploads {
    fn new(site: Site, sender: Sender) -> Self {
        site.write("line", LINE).sh("chmod +x line");
        let text = |number| (0..50_000).map(|line| format!("{number} {line:07}\n")).collect();
        let files = (0..8).map(|number| (format!("{number}.txt"), text(number))).collect();
        Self { agent: site.watch_closely(), site, sender, files }
    }

    fn start(&self, script: &str, name: &str) -> Child {
        let files: Vec<_> = self.files.iter().map(|(name, text)| (&**name, &**text)).collect();
        self.site.write(name, if name.ends_with(".zip") { zip(&files) } else { tar(&files) });
        let mut shell = self.site.program("sh");
        shell.args(["-c", script, "sh", name]).process_group(0);
        let log = fs::File::options().append(true).open(self.site.path("agent.log")).unwrap();
        shell.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap()
    }

    /// Gives the sender once it has stalled halfway for longer than `settle`.
    fn start_and_stall(&self, name: &str) -> Child {
        let site = &self.site;
        site.sh("rm -f stalled; touch stall");
        let upload = self.start(self.sender.put, name);
        site.until_exists("stalled");
        site.until("a part arrives", || site.files("in").values().any(|part| part.len() > 1000));
        match self.sender.is_in_place {
            true => site.until_logged(&[name, "open for writing"]),
            false => thread::sleep(3 * SETTLE),
        }
        assert!(!site.exists("out"));
        upload
    }

    fn finish(&self, mut upload: Child, name: &str) {
        let site = &self.site;
        site.sh("rm -f stall");
        assert!(upload.wait().unwrap().success(), "{}", site.text("agent.log"));
        site.until_exists(&format!("done/{name}"));
        let delivered = site.files("out").into_iter();
        assert!(
            delivered.eq(self.files.iter().map(|(name, text)| (name.clone(), text.clone().into())))
        );
        assert!(site.files("done")[name] == fs::read(site.path(name)).unwrap());
        site.sh("rm -r out done");
    }

    fn go_through_everything(self) {
        let site = &self.site;
        self.finish(self.start(self.sender.put, "whole.zip"), "whole.zip");
        self.finish(self.start_and_stall("stalled.tar"), "stalled.tar");
        for name in ["killed.zip", "killed.tar"] {
            let mut upload = self.start_and_stall(name);
            upload.kill().unwrap();
            upload.wait().unwrap();
            site.sh("touch hang-up; rm stall");
            site.until_logged(&[name, "status=incomplete"]);
            site.sh("rm hang-up");
            assert!(!site.exists("out") && site.exists(&format!("in/{name}")));
            self.finish(self.start(self.sender.resume, name), name);
        }
        self.agent.stop();
        assert_eq!(site.history_of_statuses(), ["succeeded"; 4]);
        assert!(site.names("in").is_empty() && site.leftovers().is_empty());
    }
}

fn site() -> Site {
    Site::rule(&format!(
        "settle = '{}ms'\npipeline = [{{ op = 'unpack' }}]\noverwrite = 'rename'
        on-success.move = 'done/'\non-failure.move = 'failed/'",
        SETTLE.as_millis()
    ))
}

#[test]
#[ignore = "needs root and sftp-server"]
fn sftp() {
    let sender = Sender {
        put: r#"echo "put -p $1 in/" > batch; exec sftp -b batch -D './line - /usr/lib/openssh/sftp-server'"#,
        resume: r#"echo "reput $1 in/$1" | sftp -b - -D /usr/lib/openssh/sftp-server"#,
        is_in_place: true,
    };
    isolated(|| Uploads::new(site(), sender).go_through_everything());
}

#[test]
#[ignore = "needs root and rsync"]
fn rsync() {
    let put = "exec rsync --times --partial -e ./line $1 here:in/";
    let sender = Sender { put, resume: put, is_in_place: false };
    isolated(|| Uploads::new(site(), sender).go_through_everything());
}

#[test]
#[ignore = "needs root and rsync"]
fn rsync_in_place() {
    let put = "exec rsync --times --append-verify -e ./line $1 here:in/";
    let sender = Sender { put, resume: put, is_in_place: true };
    isolated(|| Uploads::new(site(), sender).go_through_everything());
}

#[test]
#[ignore = "needs root and Samba"]
fn smbclient() {
    let sender = Sender {
        put: r#"exec smbclient -s smb.conf -N -p 4445 //127.0.0.1/in -c "put $1""#,
        // Samba 4.17's `reput` writes the rest over the start of the file.
        resume: r#"exec smbclient -s smb.conf -N //127.0.0.1/in -c "put $1""#,
        is_in_place: true,
    };
    isolated(|| {
        let site = site();
        let _server = smbd(&site);
        let (line, root) = (TcpListener::bind("127.0.0.1:4445").unwrap(), site.path(""));
        thread::spawn(move || line.incoming().for_each(|client| relay(client.unwrap(), &root)));
        Uploads::new(site, sender).go_through_everything();
    });
}

/// On the loopback of the test's own network namespace.
fn smbd(site: &Site) -> Agent {
    let (state, share) = (site.path("samba"), site.path("in"));
    let folders = ["private dir", "lock directory", "state directory", "cache directory"];
    let folders = folders.into_iter().chain(["pid directory", "ncalrpc dir"]);
    let folders: String = folders.map(|key| format!("{key} = {}\n", state.display())).collect();
    let config = format!(
        "[global]\n{folders}log file = {}/log\ninterfaces = 127.0.0.1\nbind interfaces only = yes
        smb ports = 445\nsmb2 max write = 65536
        disable netbios = yes\nload printers = no\nmap to guest = bad user
        [in]\npath = {}\nguest ok = yes\nread only = no\nforce user = root\n",
        state.display(),
        share.display()
    );
    site.write("smb.conf", config).sh("mkdir samba; ip link set lo up");
    let mut command = site.program("smbd");
    command.args(["--foreground", "--no-process-group", "-l", "samba", "-s"]);
    let server = site.spawn(command.arg(site.path("smb.conf")).process_group(0));
    site.until("smbd listens", || TcpStream::connect("127.0.0.1:445").is_ok());
    server
}

/// As [`LINE`], for one connection to smbd.
fn relay(client: TcpStream, root: &Path) {
    let server = TcpStream::connect("127.0.0.1:445").unwrap();
    thread::scope(|scope| {
        scope.spawn(|| io::copy(&mut &server, &mut &client));
        let _ = io::copy(&mut (&client).take(HALF), &mut &server);
        while root.join("stall").exists() {
            fs::write(root.join("stalled"), "").unwrap();
            thread::sleep(Duration::from_millis(20));
        }
        if !root.join("hang-up").exists() {
            let _ = io::copy(&mut &client, &mut &server);
        }
        let _ = server.shutdown(Shutdown::Both);
    });
}
