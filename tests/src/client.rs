//! JSON over HTTP, for the API server and the controller alike.

use std::io::Read;
use std::net::TcpStream;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::socket::{AddressFamily, SockFlag, SockType, SockaddrIn, bind, connect, socket};
use nodevouch_process::pem;
use serde_json::Value;
use ureq::http::{HeaderMap, Request};
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};

use crate::certificates::Identity;

#[derive(Clone)]
pub struct Client {
    agent: ureq::Agent,
    base: String,
    headers: Vec<(&'static str, String)>,
}

/// Its status is 0 if there was no answer.
#[derive(Debug, Default)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Answer {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_default()
    }

    #[track_caller]
    pub fn ok(&self) -> Value {
        assert!((200..300).contains(&self.status), "{} {}", self.status, self.text);
        self.json()
    }

    /// Kubernetes 1.25.3 may fail like this when it checks two objects against a CRD's rules at once. It stores nothing.
    fn is_validation_race(&self) -> bool {
        self.status == 422 && self.text.contains("internal error: runtime error")
    }

    /// Such as `401 NoCredential`.
    pub fn refusal(&self) -> String {
        format!("{} {}", self.status, self.json()["code"].as_str().unwrap_or_default()).trim().to_owned()
    }
}

impl Client {
    pub fn new(base: &str, ca: &str, identity: Option<&Identity>) -> Self {
        pem::make_provider_the_default();
        let roots = pem::certificates(ca).unwrap_or_default();
        let roots: Vec<_> = roots.iter().map(|der| Certificate::from_der(der).to_owned()).collect();
        let identity = identity.map(|Identity { certificate, key }| {
            ClientCert::new_with_certs(
                &[Certificate::from_pem(certificate.as_bytes()).unwrap()],
                PrivateKey::from_pem(key.as_bytes()).unwrap(),
            )
        });
        let tls = TlsConfig::builder().root_certs(RootCerts::new_with_certs(&roots)).client_cert(identity).build();
        let config = ureq::Agent::config_builder().tls_config(tls).proxy(None).http_status_as_error(false);
        let config =
            config.max_idle_connections(32).max_idle_connections_per_host(32).max_idle_age(Duration::from_secs(3));
        Self {
            agent: config.timeout_recv_response(Some(Duration::from_secs(70))).build().into(),
            base: base.to_owned(),
            headers: Vec::new(),
        }
    }

    pub fn with_token(&self, token: &str) -> Self {
        self.with_header("authorization", &format!("Bearer {token}"))
    }

    pub fn with_header(&self, name: &'static str, value: &str) -> Self {
        let others = self.headers.iter().filter(|(other, _)| *other != name).cloned();
        Self { headers: others.chain([(name, value.to_owned())]).collect(), ..self.clone() }
    }

    fn open(
        &self,
        method: &str,
        path: &str,
        content_type: &str,
        body: &[u8],
    ) -> Result<ureq::http::Response<ureq::Body>, ureq::Error> {
        let mut request =
            Request::builder().method(method).uri(format!("{}{path}", self.base)).header("content-type", content_type);
        for (name, value) in &self.headers {
            request = request.header(*name, value);
        }
        if matches!(method, "GET" | "DELETE") && body.is_empty() {
            self.agent.run(request.body(())?)
        } else {
            self.agent.run(request.body(body)?)
        }
    }

    pub fn send(&self, method: &str, path: &str, content_type: &str, body: impl AsRef<[u8]>) -> Answer {
        let read = |response: ureq::http::Response<ureq::Body>| {
            let ((head, body), mut bytes) = (response.into_parts(), Vec::new());
            body.into_reader().read_to_end(&mut bytes)?;
            let text =
                String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into());
            Ok(Answer { status: head.status.as_u16(), headers: head.headers, text })
        };
        let send = || {
            let answer = self.open(method, path, content_type, body.as_ref()).and_then(read);
            answer.unwrap_or_else(|error| Answer { text: error.to_string(), ..Answer::default() })
        };
        std::iter::repeat_with(send).take(20).find(|answer| !answer.is_validation_race()).unwrap_or_else(send)
    }

    pub fn stream(&self, path: &str) -> Option<impl Read + use<>> {
        self.open("GET", path, "application/json", b"")
            .ok()
            .filter(|response| response.status() == 200)
            .map(|response| response.into_body().into_reader())
    }

    /// The body of any answer, in a form other than JSON.
    pub fn bytes(&self, path: &str, accept: &str) -> Vec<u8> {
        let request = self.agent.get(format!("{}{path}", self.base)).header("accept", accept);
        let request = self.headers.iter().fold(request, |request, (name, value)| request.header(*name, value));
        request.call().unwrap().into_body().read_to_vec().unwrap()
    }

    pub fn get(&self, path: &str) -> Answer {
        self.send("GET", path, "application/json", "")
    }

    pub fn post(&self, path: &str, body: &Value) -> Answer {
        self.send("POST", path, "application/json", body.to_string())
    }

    pub fn merge(&self, path: &str, patch: &Value) -> Answer {
        self.send("PATCH", path, "application/merge-patch+json", patch.to_string())
    }

    pub fn delete(&self, path: &str) -> Answer {
        let options = r#"{"apiVersion": "v1", "kind": "DeleteOptions", "gracePeriodSeconds": 0}"#;
        self.send("DELETE", path, "application/json", options)
    }

    pub fn items(&self, path: &str) -> Vec<Value> {
        self.get(path).ok()["items"].take().as_array_mut().map(std::mem::take).unwrap_or_default()
    }

    /// Server-side apply, under strict validation.
    pub fn apply(&self, object: &Value) -> Answer {
        let path = format!("{}?fieldManager=test&force=true&fieldValidation=Strict", path_of(object));
        self.send("PATCH", &path, "application/apply-patch+yaml", object.to_string())
    }
}

/// A connection to this port on loopback, whose reads give up after a while.
pub fn tcp_stream(port: u16) -> TcpStream {
    let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream.set_read_timeout(Some(crate::wait::PATIENCE / 3)).unwrap();
    stream
}

/// From another address on loopback, by its number.
pub fn tcp_stream_from(address: u16, port: u16) -> TcpStream {
    let socket = socket(AddressFamily::Inet, SockType::Stream, SockFlag::SOCK_CLOEXEC, None).unwrap();
    let [high, low] = address.to_be_bytes();
    bind(socket.as_raw_fd(), &SockaddrIn::new(127, 1, high, low, 0)).unwrap();
    connect(socket.as_raw_fd(), &SockaddrIn::new(127, 0, 0, 1, port)).unwrap();
    socket.into()
}

pub fn tls_config(ca: &str) -> Arc<rustls::ClientConfig> {
    let tls = rustls::ClientConfig::builder_with_provider(pem::provider()).with_safe_default_protocol_versions();
    Arc::new(tls.unwrap().with_root_certificates(pem::roots(ca).unwrap()).with_no_client_auth())
}

pub type TlsStream = rustls::StreamOwned<rustls::ClientConnection, TcpStream>;

/// For what no well-behaved HTTP client would send.
pub fn tls_stream(port: u16, ca: &str) -> TlsStream {
    tls_stream_with(port, &tls_config(ca))
}

pub fn tls_stream_with(port: u16, tls: &Arc<rustls::ClientConfig>) -> TlsStream {
    let connection = rustls::ClientConnection::new(Arc::clone(tls), "127.0.0.1".try_into().unwrap()).unwrap();
    rustls::StreamOwned::new(connection, tcp_stream(port))
}

pub fn path_of(object: &Value) -> String {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let (version, kind) = (text(&object["apiVersion"]), text(&object["kind"]).to_lowercase());
    let plural = kind
        .strip_suffix('y')
        .map_or_else(|| format!("{kind}{}", if kind.ends_with('s') { "es" } else { "s" }), |stem| format!("{stem}ies"));
    let namespace =
        object["metadata"]["namespace"].as_str().map(|name| format!("/namespaces/{name}")).unwrap_or_default();
    format!(
        "/{}/{version}{namespace}/{plural}/{}",
        if version == "v1" { "api" } else { "apis" },
        text(&object["metadata"]["name"])
    )
}

/// The sum of the samples of a Prometheus page whose lines start with `name` and hold all of `parts`.
/// None if there is no such sample.
pub fn metric(page: &str, name: &str, parts: &[&str]) -> Option<f64> {
    let is_named = |line: &&str| line.strip_prefix(name).is_some_and(|rest| rest.starts_with(['{', ' ']));
    let lines = page.lines().filter(is_named).filter(|line| parts.iter().all(|part| line.contains(part)));
    lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).reduce(|sum, value| sum + value)
}
