//! A proxy that hands each request to the test before the server gets it.

use std::{
    io::{self, Read},
    net::{Shutdown, TcpListener, TcpStream},
    sync::mpsc::{self, Receiver, Sender},
    thread,
};

pub const PROXY: u16 = 7000;

/// What the client has sent in one piece. It goes on to the server when the test lets it.
pub struct Request {
    pub bytes: Vec<u8>,
    pub client: TcpStream,
    pub server: TcpStream,
    /// Dropped when the test has dealt with the request.
    _done: Sender<()>,
}

pub fn start_proxy(port: u16) -> Receiver<Request> {
    let (listener, (requests, receiver)) =
        (TcpListener::bind(("127.0.0.1", PROXY)).unwrap(), mpsc::channel());
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let (server, requests) =
                (TcpStream::connect(("127.0.0.1", port)).unwrap(), requests.clone());
            [&client, &server].iter().for_each(|stream| stream.set_nodelay(true).unwrap());
            let (mut from, mut to) = (server.try_clone().unwrap(), client.try_clone().unwrap());
            thread::spawn(move || (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));
            thread::spawn(move || {
                let mut buffer = vec![0; 1 << 16];
                while let Ok(length @ 1..) = client.read(&mut buffer) {
                    let (bytes, (_done, waiting)) = (buffer[..length].to_vec(), mpsc::channel());
                    let (client, server) =
                        (client.try_clone().unwrap(), server.try_clone().unwrap());
                    requests.send(Request { bytes, client, server, _done }).ok();
                    waiting.recv().ok();
                }
                server.shutdown(Shutdown::Write).ok();
            });
        }
    });
    receiver
}
