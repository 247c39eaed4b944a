//! Connections: how many there may be, and how long each may keep the server waiting.

use std::{
    convert::Infallible, io, net::SocketAddr, pin::pin, sync::Arc, thread::JoinHandle,
    time::Duration,
};

use futures_util::future::{Either, select};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use rustix::process::{Resource, getrlimit};
use socket2::SockRef;
use tokio::{
    net::{TcpListener, TcpStream},
    runtime::Builder,
    sync::{Notify, OwnedSemaphorePermit, Semaphore},
    time::{sleep, timeout},
};

use super::{Site, routes};
use crate::{
    fault::{Code, Fault, Result},
    pool,
};

/// How long uploads that are cut off get to remove what they have received.
const GRACE: Duration = Duration::from_millis(500);
/// For the head of a request, and between two requests.
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
/// For a client that stops sending a body, or stops reading one.
pub const STALL_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a client may go on sending a body that has been refused.
const LINGER: Duration = Duration::from_secs(10);
/// How long a new connection has to begin its request, even while others wait for its slot.
const FIRST_REQUEST: Duration = Duration::from_millis(500);

/// Bounds the number of open connections. When all slots are taken and another client connects,
/// the idle connections are closed, so that they cannot lock everyone else out.
struct Slots {
    free: Arc<Semaphore>,
    wanted: Notify,
}

/// Connections get an eighth of the descriptors that the process may open, so that runs always
/// have enough. Further ones wait in the kernel's queue.
pub fn connection_limit() -> usize {
    let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    (descriptors / 8).clamp(4, 512) as usize
}

/// Serves until it is dropped.
pub struct Server {
    stop: Arc<Notify>,
    thread: Option<JoinHandle<()>>,
}

pub fn start(address: SocketAddr, site: Arc<Site>) -> Result<Server> {
    let cannot_listen = |error: io::Error| {
        let remedy = "choose another `listen` in `[http]`, or stop what listens there";
        Fault::new(Code::Unavailable, format!("cannot listen on {address}: {error}"), remedy)
    };
    // The runtime gets its thread from here, since it panics if it cannot start one itself.
    let runtime = Builder::new_current_thread().thread_name("web").enable_all().build();
    let runtime = runtime.map_err(cannot_listen)?;
    let listener = runtime.block_on(TcpListener::bind(address)).map_err(cannot_listen)?;
    let bound = listener.local_addr().map_err(cannot_listen)?;
    runtime.spawn(accept(listener, site));
    let stop = Arc::new(Notify::new());
    let stopped = Arc::clone(&stop);
    let thread = pool::spawn("web", move || {
        runtime.block_on(stopped.notified());
        runtime.shutdown_timeout(GRACE);
    })?;
    tracing::info!("listening on http://{bound}");
    Ok(Server { stop, thread: Some(thread) })
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop.notify_one();
        // A panic in a request ends its task, and never reaches this thread.
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

async fn accept(listener: TcpListener, site: Arc<Site>) {
    let free = Arc::new(Semaphore::new(connection_limit()));
    let slots = Arc::new(Slots { free, wanted: Notify::new() });
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                let slot = slots.take().await;
                let (site, slots) = (Arc::clone(&site), Arc::clone(&slots));
                tokio::spawn(async move {
                    serve(stream, site, &slots.wanted).await;
                    drop(slot);
                });
            }
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                sleep(Duration::from_secs(1)).await;
            }
        }
    }
}

impl Slots {
    async fn take(&self) -> OwnedSemaphorePermit {
        loop {
            if let Ok(slot) = Arc::clone(&self.free).try_acquire_owned() {
                return slot;
            }
            self.wanted.notify_waiters();
            sleep(Duration::from_millis(20)).await;
        }
    }
}

async fn serve(mut stream: TcpStream, site: Arc<Site>, slot_is_wanted: &Notify) {
    // Both only fail for a connection that is gone already.
    let _ = stream.set_nodelay(true);
    let _ = SockRef::from(&stream).set_tcp_user_timeout(Some(STALL_TIMEOUT));
    let service = service_fn(|request| {
        let site = Arc::clone(&site);
        async move { Ok::<_, Infallible>(routes::answer(site, request).await) }
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).half_close(true);
    let served = {
        let connection = pin!(http.serve_connection(TokioIo::new(&mut stream), service));
        let must_leave = pin!(async {
            sleep(FIRST_REQUEST).await;
            slot_is_wanted.notified().await;
        });
        match select(connection, must_leave).await {
            Either::Left((served, _)) => served,
            Either::Right(((), mut connection)) => {
                // This closes an idle connection at once, and a busy one after its answer.
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        }
    };
    if let Err(error) = served {
        return tracing::debug!("a connection ended early: {error}");
    }
    // Closing with a refused upload unread would reset the connection, and lose the refusal.
    let mut sink = tokio::io::sink();
    let unread = pin!(timeout(LINGER, tokio::io::copy(&mut stream, &mut sink)));
    select(unread, pin!(slot_is_wanted.notified())).await;
}
