//! A proxy on loopback, between a controller and the real API server, that fails on demand.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nodevouch_process::pem;
use rustls::{ClientConfig, ClientConnection, StreamOwned};

use crate::Cluster;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Answers with this status, and passes nothing on.
    Status(u16),
    /// Answers with 429, and asks for a wait of this many seconds.
    Busy(u64),
    Delay(Duration),
    /// Hangs up half way through the answer.
    Cut,
    /// Ends a watch as the API server ends one that is too far behind.
    Expired,
}

type Chooser = Box<dyn FnMut(&str) -> Option<Fault> + Send>;

struct State {
    choose: Chooser,
    /// The first line of each request.
    requests: Vec<String>,
    /// Connections with a lower number than this pass nothing more, and stay open.
    silent_below: usize,
    connections: Vec<TcpStream>,
    accepted: usize,
    stopped: bool,
}

pub struct Proxy {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Proxy {
    pub fn start(cluster: &Cluster) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let tls = ClientConfig::builder_with_provider(pem::provider()).with_safe_default_protocol_versions().unwrap();
        let tls = Arc::new(tls.with_root_certificates(pem::roots(&cluster.ca.pem()).unwrap()).with_no_client_auth());
        let state = State {
            choose: Box::new(|_| None),
            requests: vec![],
            silent_below: 0,
            connections: vec![],
            accepted: 0,
            stopped: false,
        };
        let proxy =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), state: Arc::new(Mutex::new(state)) };
        let (state, port) = (Arc::clone(&proxy.state), cluster.port);
        std::thread::spawn(move || {
            for client in listener.incoming().map_while(Result::ok).take_while(|_| !state.lock().unwrap().stopped) {
                let (state, tls) = (Arc::clone(&state), Arc::clone(&tls));
                // A watch's connection has a second handle, so dropping this one would leave it open.
                std::thread::spawn(move || (relay(&client, port, tls, &state), client.shutdown(Shutdown::Both)));
            }
        });
        proxy
    }

    /// `choose` gets the first line of each request from now on.
    pub fn fail(&self, choose: impl FnMut(&str) -> Option<Fault> + Send + 'static) {
        self.state.lock().unwrap().choose = Box::new(choose);
    }

    pub fn heal(&self) {
        self.fail(|_| None);
    }

    /// The controller's caches of these resources stay as they are until [`Proxy::heal`]. It can still get one object.
    pub fn hold_back(&self, plurals: &[&str]) {
        let collections: Vec<_> = plurals.iter().map(|plural| format!("/{plural}?")).collect();
        self.fail(move |line| {
            let is_held = line.starts_with("GET ") && collections.iter().any(|path| line.contains(path));
            is_held.then_some(Fault::Status(503))
        });
        self.cut_watches();
    }

    /// The watches that are open now never say anything again.
    pub fn silence_watches(&self) {
        let mut state = self.state.lock().unwrap();
        state.silent_below = state.accepted;
    }

    pub fn cut_watches(&self) {
        self.state
            .lock()
            .unwrap()
            .connections
            .drain(..)
            .for_each(|connection| drop(connection.shutdown(Shutdown::Both)));
    }

    /// How many requests so far have had all of these in their first line.
    pub fn seen(&self, parts: &[&str]) -> usize {
        self.state.lock().unwrap().requests.iter().filter(|line| parts.iter().all(|part| line.contains(part))).count()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.cut_watches();
        self.state.lock().unwrap().stopped = true;
        let _ = TcpStream::connect(self.url.trim_start_matches("http://"));
    }
}

/// One request to a connection.
fn relay(mut client: &TcpStream, port: u16, tls: Arc<ClientConfig>, state: &Mutex<State>) -> io::Result<()> {
    let (mut reader, mut head) = (BufReader::new(client), String::new());
    while reader.read_line(&mut head)? > 2 {}
    let length = head.lines().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    let line = head.lines().next().ok_or(io::ErrorKind::UnexpectedEof)?;
    let is_watch = line.contains("watch=true");
    let (fault, number) = {
        let mut state = state.lock().unwrap();
        state.requests.push(line.to_owned());
        state.connections.extend(client.try_clone().ok().filter(|_| is_watch));
        state.accepted += 1;
        ((state.choose)(line), state.accepted - 1)
    };
    let mut answer = |status: u16, body: String| {
        write!(client, "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len())
    };
    let failure = |code| {
        format!(
            r#"{{"kind":"Status","apiVersion":"v1","status":"Failure","message":"injected","reason":"Injected","code":{code}}}"#
        )
    };
    match fault {
        Some(Fault::Status(code)) => return answer(code, failure(code)),
        Some(Fault::Busy(seconds)) => {
            return write!(
                client,
                "HTTP/1.1 429 X\r\nconnection: close\r\nretry-after: {seconds}\r\ncontent-length: 0\r\n\r\n"
            );
        }
        Some(Fault::Expired) => return answer(200, format!("{{\"type\":\"ERROR\",\"object\":{}}}\n", failure(410))),
        Some(Fault::Delay(delay)) => std::thread::sleep(delay),
        _ => {}
    }
    let connection = ClientConnection::new(tls, "127.0.0.1".try_into().unwrap()).map_err(io::Error::other)?;
    let socket = TcpStream::connect(("127.0.0.1", port))?;
    socket.set_nodelay(true).and(client.set_nodelay(true))?;
    let mut server = StreamOwned::new(connection, socket);
    server.write_all(&[head.trim_end().as_bytes(), b"\r\nconnection: close\r\n\r\n", &body].concat())?;
    if fault == Some(Fault::Cut) {
        let mut whole = Vec::new();
        let _ = server.read_to_end(&mut whole);
        return client.write_all(&whole[..whole.len() / 2]);
    }
    let silent = || is_watch && number < state.lock().unwrap().silent_below;
    let mut buffer = [0; 16 * 1024];
    while let Ok(count @ 1..) = server.read(&mut buffer) {
        if !silent() {
            client.write_all(&buffer[..count])?;
        }
    }
    if silent() { io::copy(&mut client, &mut io::sink()).map(drop) } else { Ok(()) }
}
