//! Accepts connections, and puts a limit on all that a client can make us wait for or hold.

use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use http::header::CONNECTION;
use http::{HeaderValue, Method};
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use nix::sys::resource::{Resource, getrlimit, rlim_t, setrlimit};
use rustls_pki_types::CertificateDer;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tower::ServiceExt;
use tracing::{debug, warn};

use super::connections::{Connections, Slot};
use super::waiting_room::WaitingRoom;
use crate::flags::Listen;
use crate::limit::network;

/// The other end of a connection.
#[derive(Debug)]
pub struct Peer {
    pub address: IpAddr,
    /// The peer has shown that it holds the first one's key. Nothing else has been checked.
    pub certificates: Vec<CertificateDer<'static>>,
}

/// For the handshake, for a request's head, for its body, and for the next request on an idle connection.
pub const CLIENT_TIMEOUT: Duration = Duration::from_secs(5);
/// A connection takes no new request after the first, and is cut off at the second, which bounds a slow reader.
const REUSE_FOR: Duration = Duration::from_secs(20);
const MAX_AGE: Duration = Duration::from_mins(1);
/// A token is about 1 kB.
const MAX_HEAD_BYTES: usize = 16 * 1024;
/// Room for every agent of a large cluster at once.
const BACKLOG: u32 = 8192;
const MAX_WAITING: rlim_t = 1024;
/// What the kernel holds for a connection counts as our memory. A report fits in this several times over.
const RECEIVE_BYTES: u32 = 16 * 1024;
/// Closing on unread bytes resets the connection, and the client would lose the refusal that explains why.
const LINGER: Duration = Duration::from_secs(1);
const LINGER_BYTES: u64 = 16 * 1024 * 1024;

pub fn bind(flag: &str, listen: Listen) -> Result<TcpListener, String> {
    let open = |address: SocketAddr| {
        let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
        socket.set_reuseaddr(true)?;
        socket.set_recv_buffer_size(RECEIVE_BYTES)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    let result: io::Result<_> = match listen {
        Listen::Address(address) => open(address),
        Listen::Port(port) => {
            open((Ipv6Addr::UNSPECIFIED, port).into()).or_else(|_| open((Ipv4Addr::UNSPECIFIED, port).into()))
        }
    };
    result.map_err(|error| format!("{flag}: {error}"))
}

/// Each takes a file descriptor, of which a container often starts with 1,024. The API server's connections need some too.
fn waiting_room_size() -> usize {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap_or((1024, 1024));
    let files = setrlimit(Resource::RLIMIT_NOFILE, hard, hard).map_or(soft, |()| hard);
    (files / 4).min(MAX_WAITING) as usize
}

pub async fn accept(listener: TcpListener, tls: Option<TlsAcceptor>, routes: Router, connections: Arc<Connections>) {
    let mut waiting_room = WaitingRoom::new(waiting_room_size());
    loop {
        // The kernel's backlog is first come, first served. Where idle connections would fill it, it is drained.
        let takes_more =
            !waiting_room.is_full() || (waiting_room.has_repeated_address() && connections.is_full_of_idle());
        let slot = tokio::select! {
            biased;
            slot = connections.admit(), if !waiting_room.is_empty() => Arc::new(slot),
            accepted = listener.accept(), if takes_more => {
                match accepted {
                    Ok((stream, address)) => waiting_room.push(network(address.ip()), (stream, address)),
                    Err(error) => {
                        warn!("accepting a connection: {error}");
                        tokio::time::sleep(Duration::from_millis(100)).await;
                    }
                }
                continue;
            }
        };
        let Some((stream, address)) = waiting_room.pop() else { continue };
        let (tls, routes) = (tls.clone(), routes.clone());
        tokio::spawn(async move {
            tokio::select! {
                () = slot.evicted.notified() => {}
                () = tokio::time::sleep(MAX_AGE) => {}
                result = connect(stream, address.ip(), tls, routes, &slot) => {
                    result.unwrap_or_else(|error| debug!(%address, "{error}"));
                }
            }
        });
    }
}

async fn connect(
    stream: TcpStream,
    address: IpAddr,
    tls: Option<TlsAcceptor>,
    routes: Router,
    slot: &Arc<Slot>,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let Some(tls) = tls else {
        return serve_http(stream, Peer { address, certificates: Vec::new() }, routes, slot).await;
    };
    let stream = timeout(CLIENT_TIMEOUT, tls.accept(stream)).await??;
    let certificates = stream.get_ref().1.peer_certificates().unwrap_or_default().to_vec();
    serve_http(stream, Peer { address, certificates }, routes, slot).await
}

async fn serve_http(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    peer: Peer,
    routes: Router,
    slot: &Arc<Slot>,
) -> io::Result<()> {
    let (peer, opened) = (Arc::new(peer), Instant::now());
    let service = hyper::service::service_fn(|mut request: http::Request<Incoming>| {
        let (has_body, is_post) = (!request.body().is_end_stream(), request.method() == Method::POST);
        request.extensions_mut().insert(Arc::clone(&peer));
        let (routes, slot) = (routes.clone(), Arc::clone(slot));
        Box::pin(async move {
            slot.begin_request();
            // hyper would answer 16 pipelined requests before it let another task run.
            tokio::task::yield_now().await;
            let Ok(mut response) = routes.oneshot(request).await;
            slot.end_request(response.status());
            // hyper hangs up on an unread body, and a client that is not told so loses its next request.
            let may_be_unread = has_body && !(is_post && response.status().is_success());
            // A client that never pauses would never be idle for long enough to make room.
            if may_be_unread || opened.elapsed() > REUSE_FOR || slot.is_crowded() {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(response)
        })
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(CLIENT_TIMEOUT).max_buf_size(MAX_HEAD_BYTES);
    let parts =
        http.serve_connection(TokioIo::new(stream), service).without_shutdown().await.map_err(io::Error::other)?;
    let mut stream = parts.io.into_inner();
    let linger = async {
        stream.shutdown().await?;
        tokio::io::copy(&mut (&mut stream).take(LINGER_BYTES), &mut tokio::io::sink()).await
    };
    timeout(LINGER, linger).await?.map(drop)
}
