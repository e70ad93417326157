//! One request to the controller.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::header::{AUTHORIZATION, CONNECTION, CONTENT_TYPE, HOST, RETRY_AFTER, USER_AGENT};
use http::request::Builder;
use http::{HeaderValue, Request, Response};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Bytes;
use hyper_util::rt::TokioIo;
use nodevouch_api::attestation::{CHALLENGE_PATH, ChallengeRequest, Challenges, PROOF_HEADER};
use nodevouch_api::boot::{QUOTE_HEADER, Quote};
use nodevouch_api::report::{PROVISIONAL_HEADER, Report};
use nodevouch_api::text::excerpt;
use nodevouch_api::wanted::Wanted;
use nodevouch_process::files::FileError;
use nodevouch_process::with_causes;
use rustls::pki_types::ServerName;
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::credentials::{CredentialFiles, Credentials};
use crate::attest::Proofs;
use crate::blocking::{Lane, Stuck};
use crate::flags::{Flags, JoinFlags};
use crate::url::ControllerUrl;

/// For reading files, looking up a name, and connecting: each takes milliseconds when it works at all.
const STEP_TIMEOUT: Duration = Duration::from_secs(10);
/// The controller may make several calls to a slow API server before it answers.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
/// An answer can name 256 facts of 253 bytes.
const MAX_ANSWER_BYTES: usize = 128 * 1024;
/// A Service has one address for each IP family.
const MAX_ADDRESSES: usize = 4;

#[derive(Debug, thiserror::Error)]
pub enum SendError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("reading the CA and credential files: {0}")]
    FilesStuck(#[from] Stuck),
    #[error("cannot reach the controller: {0}")]
    Connect(String),
    #[error("no answer from the controller: {0}")]
    Exchange(String),
    #[error("the controller answered {status} {code}: {message}")]
    Refused { status: u16, code: String, message: String, retry_after: Option<Duration> },
}

impl SendError {
    /// Of the controller's refusal.
    pub fn code(&self) -> Option<&str> {
        if let Self::Refused { code, .. } = self { Some(code) } else { None }
    }
}

/// What the controller says to a report that it takes.
pub struct Answer {
    /// The name that the credential proved.
    pub node: String,
    /// None from a controller that asks for nothing.
    pub wanted: Option<Wanted>,
    /// The report was provisional, and is not stored.
    pub send_again: bool,
    /// The one key that the next proof must cover.
    pub enrolled_key: Option<String>,
}

pub struct Sender {
    url: ControllerUrl,
    service_host: Option<IpAddr>,
    server_name: ServerName<'static>,
    files: CredentialFiles,
    reading: Lane,
    lookups: Lane,
}

impl Sender {
    pub fn from_flags(flags: &Flags) -> Option<Self> {
        let sender = Self::new(flags.controller_url.clone()?, CredentialFiles::from_flags(flags)?);
        let server_name = flags.tls_server_name.clone().unwrap_or(sender.server_name);
        Some(Self { server_name, service_host: flags.service_host, ..sender })
    }

    pub fn to_api_server(flags: &JoinFlags) -> Self {
        Self::new(flags.server.clone(), CredentialFiles::with_token(&flags.ca_file, &flags.token_file))
    }

    fn new(url: ControllerUrl, files: CredentialFiles) -> Self {
        let (reading, lookups) = (Lane::new(STEP_TIMEOUT), Lane::new(STEP_TIMEOUT));
        Self { server_name: url.host.clone(), url, service_host: None, files, reading, lookups }
    }

    /// With no body it is a GET, and otherwise a POST.
    pub async fn call(&self, path: &str, body: Option<&Value>) -> Result<Value, SendError> {
        let request =
            Request::builder().method(if body.is_some() { "POST" } else { "GET" }).uri(self.url.path_to(path));
        self.post(request, body.map(Value::to_string).unwrap_or_default()).await
    }

    pub async fn credentials(&self) -> Result<Credentials, SendError> {
        let files = self.files.clone();
        Ok(self.reading.run(move || files.read()).await??)
    }

    pub async fn send(&self, report: &Report, proofs: &Proofs, is_provisional: bool) -> Result<Answer, SendError> {
        let (Proofs { secrets, quote, log }, json) = (proofs, report.to_json());
        let body = [json.as_bytes(), log].concat();
        let request = Request::post(self.url.path_to("/v1/report"));
        let request = if is_provisional { request.header(PROVISIONAL_HEADER, "true") } else { request };
        let request = secrets
            .iter()
            .fold(request, |request, secret| request.header(PROOF_HEADER, secret.prove(&body).to_string()));
        let quote = quote.iter().map(|quote| json!(Quote { log_bytes: log.len(), ..quote.clone() }).to_string());
        let request = quote.fold(request, |request, quote| request.header(QUOTE_HEADER, quote.into_bytes()));
        let answer = self.post(request, body).await?;
        let wanted = serde_json::from_value(answer["wanted"].clone()).ok();
        let enrolled_key = answer["enrolledKey"].as_str().map(str::to_owned);
        Ok(Answer { node: field(&answer, "node"), wanted, enrolled_key, send_again: answer["sendAgain"] == true })
    }

    pub async fn ask_for_challenges(&self, request: &ChallengeRequest) -> Result<Challenges, SendError> {
        let answer = self.post(Request::post(self.url.path_to(CHALLENGE_PATH)), json!(request).to_string()).await?;
        serde_json::from_value(answer).map_err(|error| SendError::Exchange(excerpt(&error.to_string(), 200)))
    }

    async fn post(&self, request: Builder, body: impl Into<Bytes>) -> Result<Value, SendError> {
        let Credentials { tls, authorization } = self.credentials().await?;
        let stream = self.connect(&Arc::new(tls).into()).await.map_err(SendError::Connect)?;
        match timeout(ANSWER_TIMEOUT, self.exchange(stream, authorization, (request, body.into()))).await {
            Ok(Ok(response)) => interpret(&response, SystemTime::now()),
            Ok(Err(error)) => Err(SendError::Exchange(with_causes(&*error))),
            Err(_) => Err(SendError::Exchange(format!("none within {}s", ANSWER_TIMEOUT.as_secs()))),
        }
    }

    /// The Service's address needs no DNS, which may be down. The name still works if the Service is re-created.
    async fn connect(&self, tls: &TlsConnector) -> Result<TlsStream<TcpStream>, String> {
        let mut failures = Vec::new();
        let known = self.service_host.map(|ip| SocketAddr::new(ip, self.url.port));
        if let Some(stream) = self.first_to_answer(tls, known, &mut failures).await {
            return Ok(stream);
        }
        let others = self.look_up().await.map_err(|failure| failures.push(failure)).unwrap_or_default();
        let others = others.into_iter().filter(|address| Some(*address) != known);
        self.first_to_answer(tls, others, &mut failures).await.ok_or_else(|| failures.join("; "))
    }

    async fn look_up(&self) -> Result<Vec<SocketAddr>, String> {
        let target = (self.url.host.to_str().into_owned(), self.url.port);
        let failure = |error: &dyn std::error::Error| format!("looking up {}: {error}", self.url.host.to_str());
        let found = self.lookups.run(move || target.to_socket_addrs()).await.map_err(|error| failure(&error))?;
        Ok(found.map_err(|error| failure(&error))?.take(MAX_ADDRESSES).collect())
    }

    async fn first_to_answer(
        &self,
        tls: &TlsConnector,
        addresses: impl IntoIterator<Item = SocketAddr>,
        failures: &mut Vec<String>,
    ) -> Option<TlsStream<TcpStream>> {
        for address in addresses {
            let open = async {
                let stream = TcpStream::connect(address).await?;
                stream.set_nodelay(true)?;
                tls.connect(self.server_name.clone(), stream).await
            };
            match timeout(STEP_TIMEOUT, open).await {
                Ok(Ok(stream)) => return Some(stream),
                Ok(Err(error)) => failures.push(format!("{address}: {error}")),
                Err(_) => failures.push(format!("{address}: no TLS handshake within {}s", STEP_TIMEOUT.as_secs())),
            }
        }
        None
    }

    async fn exchange(
        &self,
        stream: TlsStream<TcpStream>,
        authorization: Option<HeaderValue>,
        (request, body): (Builder, Bytes),
    ) -> Result<Response<Bytes>, Box<dyn std::error::Error + Send + Sync>> {
        let mut request = request
            .header(HOST, &self.url.authority)
            .header(CONNECTION, "close")
            .header(CONTENT_TYPE, "application/json")
            .header(USER_AGENT, concat!("nodevouch-agent/", env!("CARGO_PKG_VERSION")))
            .body(Full::new(body))?;
        request.headers_mut().extend(authorization.map(|value| (AUTHORIZATION, value)));
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        let answer = async move {
            let (head, body) = sender.send_request(request).await?.into_parts();
            Ok(Response::from_parts(head, Limited::new(body, MAX_ANSWER_BYTES).collect().await?.to_bytes()))
        };
        // The connection ends once `answer` has dropped its sender, and its errors surface there.
        tokio::join!(answer, connection).0
    }
}

fn field(body: &Value, name: &str) -> String {
    excerpt(body[name].as_str().unwrap_or_default(), 500)
}

fn interpret(response: &Response<Bytes>, now: SystemTime) -> Result<Value, SendError> {
    let body: Value = serde_json::from_slice(response.body()).unwrap_or_default();
    if response.status().is_success() {
        return Ok(body);
    }
    let retry_after = response.headers().get(RETRY_AFTER).and_then(|value| {
        let text = value.to_str().ok()?;
        text.parse()
            .map(Duration::from_secs)
            .ok()
            .or_else(|| httpdate::parse_http_date(text).ok()?.duration_since(now).ok())
    });
    Err(SendError::Refused {
        status: response.status().as_u16(),
        code: field(&body, "code"),
        message: field(&body, "message"),
        retry_after,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_read_as_seconds_or_a_date() {
        for (header, seconds) in [("7", Some(7)), ("Thu, 01 Jan 1970 00:01:00 GMT", Some(60)), ("soon", None)] {
            let response = Response::builder().status(429).header(RETRY_AFTER, header).body(Bytes::new()).unwrap();
            let Err(SendError::Refused { retry_after, .. }) = interpret(&response, SystemTime::UNIX_EPOCH) else {
                panic!("429 is a refusal")
            };
            assert_eq!(retry_after, seconds.map(Duration::from_secs));
        }
    }
}
