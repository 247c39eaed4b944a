//! Connections: how many there may be, and how long each may keep the server waiting.

use std::{convert::Infallible, io, net::SocketAddr, sync::Arc, time::Duration};

use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use socket2::SockRef;
use tokio::{
    net::{TcpListener, TcpStream},
    runtime::{Builder, Runtime},
    sync::Semaphore,
    time::{sleep, timeout},
};

use super::{Site, routes};

/// More wait in the kernel's queue, and cannot use up the descriptors that runs need.
const CONNECTIONS: usize = 512;
/// For the head of a request, and between two requests.
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
/// For a client that stops sending a body, or stops reading one.
pub const STALL_TIMEOUT: Duration = Duration::from_secs(60);
const LINGER: Duration = Duration::from_secs(10);

pub fn start(address: SocketAddr, site: Arc<Site>) -> io::Result<Runtime> {
    let runtime =
        Builder::new_multi_thread().worker_threads(1).thread_name("web").enable_all().build()?;
    let listener = runtime.block_on(TcpListener::bind(address))?;
    tracing::info!("listening on http://{}", listener.local_addr()?);
    runtime.spawn(accept(listener, site));
    Ok(runtime)
}

async fn accept(listener: TcpListener, site: Arc<Site>) {
    let room = Arc::new(Semaphore::new(CONNECTIONS));
    while let Ok(place) = Arc::clone(&room).acquire_owned().await {
        match listener.accept().await {
            Ok((stream, _)) => {
                let site = Arc::clone(&site);
                tokio::spawn(async move {
                    converse(stream, site).await;
                    drop(place);
                });
            }
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                sleep(Duration::from_secs(1)).await;
            }
        }
    }
}

async fn converse(mut stream: TcpStream, site: Arc<Site>) {
    // Both only fail for a connection that is gone already.
    let _ = stream.set_nodelay(true);
    let _ = SockRef::from(&stream).set_tcp_user_timeout(Some(STALL_TIMEOUT));
    let service = service_fn(|request| {
        let site = Arc::clone(&site);
        async move { Ok::<_, Infallible>(routes::answer(site, request).await) }
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).half_close(true);
    match http.serve_connection(TokioIo::new(&mut stream), service).await {
        // Closing with a refused upload unread would reset the connection, and lose the refusal.
        Ok(()) => _ = timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await,
        Err(error) => tracing::debug!("a connection ended early: {error}"),
    }
}
