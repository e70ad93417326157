//! Sends one request: with a timeout, and with an error that says what went wrong.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{RETRY_AFTER, USER_AGENT};
use http::{HeaderValue, Request, Response};
use http_body_util::BodyExt;
use kube::Config;
use kube::client::Body;
use nodevouch_process::with_causes;
use serde::de::DeserializeOwned;

use crate::error::{ApiError, Call, Failure};
use crate::{connections, protobuf, wire};

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub user_agent: &'static str,
    /// For a whole call.
    pub timeout: Duration,
    /// How often to try again when the API server sheds load, each time after the wait that it asks for.
    pub retries_when_busy: u32,
}

#[derive(Clone)]
pub struct Client {
    inner: kube::Client,
    config: Arc<Config>,
    pub options: Options,
}

impl Client {
    /// This needs a Tokio runtime.
    pub fn new(mut config: Config, options: Options) -> Result<Self, ApiError> {
        nodevouch_process::pem::make_provider_the_default();
        config.headers.push((USER_AGENT, HeaderValue::from_static(options.user_agent)));
        match connections::pool(config.clone()) {
            Ok(inner) => Ok(Self { inner, config: Arc::new(config), options }),
            Err(error) => Err(ApiError::Unreachable(format!("the kubeconfig: {}", with_causes(&error)))),
        }
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    pub fn default_namespace(&self) -> &str {
        self.inner.default_namespace()
    }

    /// Reads a path that is no object, such as `/version`.
    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, ApiError> {
        let body = self.fetch(Request::get(path).body(Vec::new())).await?;
        wire::json(&body).map_err(|cause| ApiError::Unreadable(format!("GET {path}: {cause}")))
    }

    /// Gives the body of a successful answer.
    pub(crate) async fn fetch(&self, request: http::Result<Request<Vec<u8>>>) -> Result<Bytes, ApiError> {
        self.fetch_into(Vec::new(), usize::MAX, request).await
    }

    pub(crate) async fn fetch_into(
        &self,
        buffer: Vec<u8>,
        max_bytes: usize,
        request: http::Result<Request<Vec<u8>>>,
    ) -> Result<Bytes, ApiError> {
        let request = request.map_err(|error| ApiError::Refused(error.to_string()))?;
        let call = Call { verb: request.method().to_string(), path: request.uri().path().to_owned() };
        let attempts = async {
            let mut retries = 0..self.options.retries_when_busy;
            loop {
                match self.open(&call, request.clone()).await {
                    Err(ApiError::Busy { wait, .. }) if retries.next().is_some() => tokio::time::sleep(wait).await,
                    response => return collect(&call, response?.into_body(), buffer, max_bytes).await,
                }
            }
        };
        let limit = self.options.timeout;
        let timed_out = |_| ApiError::Unreachable(format!("{call}: no answer within {limit:?}"));
        tokio::time::timeout(limit, attempts).await.map_err(timed_out)?
    }

    /// Gives a successful answer whose body is still to be read. It has no timeout.
    pub(crate) async fn open(&self, call: &Call, request: Request<Vec<u8>>) -> Result<Response<Body>, ApiError> {
        let response = self.inner.send(request.map(Body::from)).await.map_err(|error| unreachable(call, &error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let body = collect(call, response.into_body(), Vec::new(), usize::MAX).await?;
        let failure = if protobuf::is_protobuf(&body) { protobuf::failure(body.clone()) } else { wire::json(&body) };
        let failure = failure.ok().filter(|failure: &Failure| !failure.message.is_empty());
        let plain =
            || Failure { message: format!("{status} {}", String::from_utf8_lossy(&body)), ..Failure::default() };
        Err(ApiError::new(
            call,
            &Failure { code: status.as_u16(), retry_after: seconds, ..failure.unwrap_or_else(plain) },
        ))
    }
}

pub(crate) fn unreachable(call: &Call, error: &kube::Error) -> ApiError {
    ApiError::Unreachable(format!("{call}: {}", with_causes(error)))
}

/// Each chunk is copied as it comes. Kept as they are, the chunks would each hold one of the connection's buffers.
async fn collect(call: &Call, mut body: Body, mut whole: Vec<u8>, max_bytes: usize) -> Result<Bytes, ApiError> {
    while let Some(part) = body.frame().await {
        whole.extend_from_slice(&part.map_err(|error| unreachable(call, &error))?.into_data().unwrap_or_default());
        if whole.len() > max_bytes {
            return Err(ApiError::TooLarge(format!("{call}: the answer has over {max_bytes} bytes")));
        }
    }
    Ok(whole.into())
}
