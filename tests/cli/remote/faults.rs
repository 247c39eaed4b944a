//! A proxy breaks the connection, or the agent is killed, at each request in turn. Meanwhile a
//! consumer on the server takes each file as it appears.

use std::{
    collections::BTreeMap, io::Write, net::Shutdown, process::Stdio, sync::mpsc::Receiver, thread,
    time::Duration,
};

use super::{
    Server,
    proxy::{PROXY, Request, start_proxy},
};
use crate::{
    faults::isolated,
    support::{Agent, BINARY, Site, zip},
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    /// The request never reaches the server.
    Cut,
    /// It is carried out, and the connection ends instead of the answer.
    LostAnswer,
    /// It is carried out, and the agent is killed before the answer.
    Kill,
    /// It is never answered.
    Stall,
    /// A cleaner removes all uploads first.
    Cleaner,
    /// The uploads stay, and lose their parts.
    LostParts,
}

struct Scene<'a> {
    server: &'a Server,
    site: Site,
    requests: Receiver<Request>,
    /// How many inputs arrive together. Their runs share a sentinel.
    inputs: usize,
    taken: Vec<(String, String)>,
}

impl Scene<'_> {
    /// Runs `--once`, with the fault at the request of this number. Gives how many there were.
    fn once(&mut self, fault: Fault, at: usize) -> usize {
        let mut agent: Agent =
            self.site.spawn(self.site.program(BINARY).arg("--once").stdin(Stdio::null()));
        let mut count = 0;
        while agent.0.try_wait().unwrap().is_none() {
            let Ok(mut request) = self.requests.recv_timeout(Duration::from_millis(2)) else {
                continue;
            };
            count += 1;
            let fault = (count == at).then_some(fault);
            match fault {
                Some(Fault::Cut | Fault::LostAnswer) => _ = request.client.shutdown(Shutdown::Both),
                Some(Fault::Kill) => agent.0.kill().unwrap(),
                Some(Fault::Cleaner) => _ = self.server.remove_uploads(),
                Some(Fault::LostParts) => self.server.remove_parts(),
                Some(Fault::Stall) | None => {}
            }
            if !matches!(fault, Some(Fault::Cut | Fault::Stall)) {
                request.server.write_all(&request.bytes).ok();
            }
            if matches!(fault, Some(Fault::LostAnswer | Fault::Kill)) {
                // The server must have carried it out before the consumer looks.
                thread::sleep(Duration::from_millis(40));
            }
        }
        while let Ok(mut late) = self.requests.try_recv() {
            late.server.write_all(&late.bytes).ok();
        }
        self.consume();
        count
    }

    fn consume(&mut self) {
        for (name, text) in self.server.files("out") {
            if !name.contains(".dropwright-") {
                self.server.remove(&format!("out/{name}"));
                self.taken.push((name, text));
            }
        }
    }

    /// Gives the number of requests before the recovery.
    fn round(&mut self, fault: Fault, at: usize) -> usize {
        // A server's times have whole seconds, so each input has a name of its own.
        let (mut names, mut expected, text) = (Vec::new(), Vec::new(), format!("{fault:?} {at}"));
        for number in 0..self.inputs {
            let (a, b) = (format!("{number}a"), format!("{number}b"));
            names.push(format!("{fault:?}-{at}-{number}.zip"));
            self.server.put(&format!("in/{}", names[number]), zip(&[(&a, &text), (&b, &text)]));
            expected.extend([(a, text.clone()), (b, text.clone())]);
        }
        self.site.write("agent.log", "");
        let count = self.once(fault, at);
        self.once(fault, 0);
        let story = format!("{fault:?} at {at}:\n{}", self.site.text("agent.log"));
        self.taken.sort();
        assert_eq!(std::mem::take(&mut self.taken), expected, "{story}");
        assert_eq!(Vec::from_iter(self.server.files("done").into_keys()), names, "{story}");
        names.iter().for_each(|name| self.server.remove(&format!("done/{name}")));
        assert_eq!(self.server.files(""), BTreeMap::new(), "{story}");
        let left =
            [self.site.names(".dropwright/spools"), self.site.names(".dropwright/downloads")];
        assert_eq!(left.concat(), [""; 0], "{story}");
        count
    }
}

fn sweep(server: &Server, fault: Fault, (inputs, step): (usize, usize), leaves_no_upload: bool) {
    let rule = "input = 'far:in/*'\npipeline = [{ op = 'unpack' }]\ntarget = 'far:out/'\non-success.move = 'far:done/'";
    let timeout = if fault == Fault::Stall { "2s" } else { "60s" };
    let site =
        server.site_through(PROXY, &format!(", connections = 1, timeout = '{timeout}'"), rule);
    let mut scene =
        Scene { server, site, requests: start_proxy(server.port), inputs, taken: Vec::new() };
    scene.round(fault, 0);
    let requests = scene.round(fault, usize::MAX);
    assert!(requests > 20, "only {requests} requests");
    for at in (1..=requests).step_by(step) {
        scene.round(fault, at);
        let left = server.remove_uploads();
        assert!(left == 0 || !leaves_no_upload, "{fault:?} at {at} has left an upload");
    }
}

macro_rules! sweeps {
    ($($name:ident: $server:expr, $fault:ident, $inputs:expr, $step:expr, $leaves_no_upload:expr;)*) => {$(
        #[test]
        #[ignore = "needs root and servers"]
        fn $name() {
            isolated(|| sweep(&$server, Fault::$fault, ($inputs, $step), $leaves_no_upload));
        }
    )*};
}

// Each line has the number of inputs, and the step from one request that gets the fault to the next.
// S3 chooses an upload's id. If that answer is lost, an upload without content stays for a lifecycle rule.
sweeps! {
    sftp_with_a_cut: Server::openssh("", ""), Cut, 1, 1, true;
    sftp_with_a_lost_answer: Server::openssh("", ""), LostAnswer, 1, 1, true;
    sftp_with_a_kill: Server::openssh("", ""), Kill, 1, 1, true;
    sftp_with_a_stall: Server::openssh("", ""), Stall, 1, 7, true;
    sftp_with_a_cleaner: Server::openssh("", ""), Cleaner, 1, 1, true;
    sftp_with_several_runs_and_a_kill: Server::openssh("", ""), Kill, 3, 5, true;
    sftp_with_several_runs_and_a_lost_answer: Server::openssh("", ""), LostAnswer, 3, 5, true;
    s3_with_a_cut: Server::minio(), Cut, 1, 1, true;
    s3_with_a_lost_answer: Server::minio(), LostAnswer, 1, 1, false;
    s3_with_a_kill: Server::minio(), Kill, 1, 1, false;
    s3_with_a_stall: Server::minio(), Stall, 1, 7, true;
    s3_with_a_cleaner: Server::minio(), Cleaner, 1, 1, true;
    s3_with_lost_parts: Server::minio(), LostParts, 1, 2, true;
    s3_with_several_runs_and_a_kill: Server::minio(), Kill, 3, 5, false;
    s3_with_several_runs_and_a_lost_answer: Server::minio(), LostAnswer, 3, 5, false;
}
