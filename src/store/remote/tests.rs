//! Runs the suites of every store and source against real servers on loopback.

use std::{
    net::{TcpListener, TcpStream},
    path::Path,
    process::{Child, Command, Stdio},
    sync::Arc,
    time::Duration,
};

use crate::{
    config::Config,
    journal::Journal,
    services::Services,
    store::{source_suite, suite},
};

/// It is killed when it is dropped.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        _ = (self.0.kill(), self.0.wait());
    }
}

/// Runs a script that ends in a server, with a free port in `$PORT`. Gives that port once it is open.
fn serve(folder: &Path, script: &str) -> (Process, u16) {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let mut command = Command::new("sh");
    command.args(["-ec", script]).env("PORT", port.to_string()).current_dir(folder);
    let mut server = Process(command.stdout(Stdio::null()).spawn().unwrap());
    while TcpStream::connect(("127.0.0.1", port)).is_err() {
        assert_eq!(server.0.try_wait().unwrap(), None);
        std::thread::sleep(Duration::from_millis(50));
    }
    (server, port)
}

fn run_suites(folder: &Path, location: &str) {
    let text = format!(
        "locations.far = {{ {location} }}\n[[rule]]\nname = 'r'\ninput = 'in/*'\ntarget = 'far:out/'"
    );
    let config = Config::from_text(text, folder).unwrap();
    let services = Services::new(Arc::new(Journal::in_memory().unwrap()), Arc::default(), None);
    services.use_servers(&config.servers);
    let (store, root) = (&*services.store, &config.servers.locations[0].root);
    // A server may open its port before it is ready.
    for _ in (0..100).take_while(|_| store.look_up(&root.join("a")).is_err()) {
        std::thread::sleep(Duration::from_millis(200));
    }
    suite::run(store, &root.join("store"));
    source_suite::run(&*services.source, &root.join("source"), &|path, content| match content {
        Some(text) => suite::put(store, path, text),
        None => store.delete(path).unwrap(),
    });
}

#[test]
#[ignore = "needs root and sshd"]
fn sftp_passes_the_suites() {
    let folder = tempfile::tempdir().unwrap();
    let (_server, port) = serve(
        folder.path(),
        "for key in id host; do ssh-keygen -q -N '' -t ed25519 -f $key; done
        echo \"[127.0.0.1]:$PORT $(cat host.pub)\" > known; mkdir -p far /run/sshd
        exec /usr/sbin/sshd -D -f /dev/null -h $PWD/host -o ListenAddress=127.0.0.1:$PORT -o PidFile=none \
            -o StrictModes=no -o AuthorizedKeysFile=$PWD/id.pub -o 'Subsystem=sftp internal-sftp'",
    );
    let url = format!("sftp://root@127.0.0.1:{port}{}/far", folder.path().display());
    run_suites(folder.path(), &format!("url = '{url}', key-file = 'id', known-hosts = 'known'"));
}

#[test]
#[ignore = "needs minio"]
fn s3_passes_the_suites() {
    let folder = tempfile::tempdir().unwrap();
    let (_server, port) = serve(
        folder.path(),
        "mkdir -p data/bucket; export HOME=$PWD MINIO_ROOT_USER=suite MINIO_ROOT_PASSWORD=made-up-key
        MINIO_UPDATE=off MINIO_BROWSER=off exec minio server data --address 127.0.0.1:$PORT --quiet",
    );
    let keys = "access-key-id = 'suite', secret-access-key = 'made-up-key'";
    run_suites(
        folder.path(),
        &format!("url = 's3://bucket', endpoint = 'http://127.0.0.1:{port}', {keys}"),
    );
}
