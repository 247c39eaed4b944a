//! Single cases in which a test watches, holds up or cuts certain requests to S3.

use std::{io::Write, net::Shutdown, sync::mpsc::Receiver, time::Duration};

use super::{
    Server,
    proxy::{PROXY, Request, start_proxy},
};
use crate::{
    faults::isolated,
    support::{BINARY, Site},
};

/// Runs `--once`. `meet` sees each request, with its text, before the server does.
fn once(site: &Site, requests: &Receiver<Request>, mut meet: impl FnMut(&Request, &str)) {
    let mut agent = site.spawn(site.program(BINARY).arg("--once"));
    while agent.0.try_wait().unwrap().is_none() {
        if let Ok(mut request) = requests.recv_timeout(Duration::from_millis(2)) {
            meet(&request, &String::from_utf8_lossy(&request.bytes));
            request.server.write_all(&request.bytes).ok();
        }
    }
}

fn cut(request: &Request) {
    _ = (request.client.shutdown(Shutdown::Both), request.server.shutdown(Shutdown::Both));
}

#[test]
#[ignore = "needs root and servers"]
fn many_small_runs_take_little_more_than_the_four_requests_of_each_upload() {
    isolated(|| {
        let server = Server::minio();
        let site = server.site_through(
            PROXY,
            ", connections = 1",
            "target = 'far:out/'\noverwrite = 'never'",
        );
        (100..300).for_each(|number| _ = site.write(format!("in/{number}"), "new"));
        ["100", "217", "299"].iter().for_each(|name| server.put(&format!("out/{name}"), "old"));
        let mut count = 0;
        once(&site, &start_proxy(server.port), |_, text| {
            count += text.matches("HTTP/1.1\r\n").count()
        });
        let files = server.files("out");
        let old = files.iter().filter(|(_, text)| *text == "old").map(|(name, _)| name);
        assert_eq!(Vec::from_iter(old), ["100", "217", "299"]);
        assert_eq!((files.len(), server.remove_uploads()), (200, 0));
        assert!((4 * 197..900).contains(&count), "{count} requests");
    });
}

#[test]
#[ignore = "needs root and servers"]
fn an_upload_that_is_removed_alone_is_not_lost_when_its_completion_is_cut() {
    isolated(|| {
        let server = Server::minio();
        let site = server.site_through(
            PROXY,
            ", connections = 1",
            "target = 'far:out/'\non-success = 'delete'",
        );
        let requests = start_proxy(server.port);
        // The sentinel's part is sent first.
        let (mut ids, mut is_removed, mut is_cut) = (Vec::new(), false, false);
        once(site.write("in/a", "1"), &requests, |request, text| {
            let id =
                text.split_once("uploadId=").and_then(|(_, rest)| rest.split([' ', '&']).next());
            let Some(id) = id else { return };
            if text.starts_with("PUT") {
                return ids.push(id.to_owned());
            }
            if !std::mem::replace(&mut is_removed, true) {
                server.abort_upload("out/a", &ids[1]);
            }
            if text.starts_with("POST") && !std::mem::replace(&mut is_cut, true) {
                cut(request);
            }
        });
        assert!(is_cut);
        once(&site, &requests, |_, _| ());
        server.assert_files("out", &[("a", "1")]);
    });
}

#[test]
#[ignore = "needs root and servers"]
fn a_move_that_is_added_later_takes_the_input_and_not_its_edited_output() {
    isolated(|| {
        let (server, large) = (Server::minio(), "0123456789".repeat(900_000));
        let site = server.site_through(PROXY, "", "input = 'far:in/*'\non-success = 'delete'");
        let requests = start_proxy(server.port);
        server.put("in/a", &large);
        once(&site, &requests, |request, text| {
            if text.starts_with("DELETE") {
                cut(request);
            }
        });
        // The output is the downloaded file itself.
        assert_eq!(site.sh("stat -c %h out/a"), "2\n");
        site.sh("echo edited >> out/a; rm out/a; sed -i \"s|'delete'|{ move = 'far:done/' }|\" dropwright.toml");
        once(&site, &requests, |_, _| ());
        assert!(server.files("").into_iter().eq([("done/a".to_owned(), large)]));
    });
}

#[test]
#[ignore = "needs root and servers"]
fn a_run_that_waits_for_its_name_holds_up_no_other() {
    isolated(|| {
        let server = Server::minio();
        let site = server.site_through(
            PROXY,
            "",
            "target = 'far:out/${entry_name}'\noverwrite = 'always'",
        );
        let (requests, _agent) = (start_proxy(server.port), site.write("in/1/a", "1").watch());
        let mut held = None;
        site.until("the other run has ended", || {
            while let Ok(mut request) = requests.recv_timeout(Duration::from_millis(20)) {
                if held.is_none()
                    && request.bytes.starts_with(b"GET")
                    && String::from_utf8_lossy(&request.bytes).contains("uploadId=")
                {
                    held = Some(request);
                    site.upload("in/2/a", "2").upload("in/2/b", "3");
                } else {
                    request.server.write_all(&request.bytes).unwrap();
                }
            }
            !server.files("out").is_empty()
        });
        server.assert_files("out", &[("b", "3")]);
    });
}
