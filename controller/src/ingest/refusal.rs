//! Why a request is refused. A code is the same in answers, logs, Events and metrics, and never changes.

use std::time::Duration;

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderValue, StatusCode};
use nodevouch_api::Node;
use nodevouch_api::report::{REFUSAL_ACTION, REFUSED, ReportError};
use nodevouch_client::ApiError;
use tracing::warn;

use crate::telemetry::events::Event;
use crate::telemetry::readiness::{Blocker, CACHES, INSTALLATION, Readiness};

macro_rules! codes {
    ($($status:literal => $($code:ident),+;)*) => {
        /// The stable code of a refusal.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, schemars::JsonSchema)]
        pub enum Code { $($($code),+),* }

        impl Code {
            pub const ALL: &[Self] = &[$($(Self::$code),+),*];

            pub fn status(self) -> StatusCode {
                let status = match self { $($(Self::$code)|+ => $status),* };
                StatusCode::from_u16(status).expect("each is a status")
            }
        }
    };
}

codes! {
    400 => InvalidQuery, IncompleteBody;
    401 => NoCredential, InvalidToken, WrongAudience, InvalidCertificate, CertificatesOff;
    403 => WrongAccount, UnboundToken, NotANode, NodeNotFound, NodeReplaced, Forbidden, ProofRequired, InvalidProof,
        ServicesOff;
    404 => NoSuchNode, NoSuchRoute, NoSuchService, NoReport;
    405 => MethodNotAllowed;
    408 => BodyTimeout;
    413 => ReportTooLarge;
    422 => MalformedReport, TooManyFacts, FactNameTooLong, InvalidFactName, FactValueTooLong, MalformedChallenge;
    429 => TooManyRequests;
    503 => NotReady, AnotherInstallation, ApiServerUnavailable, Overloaded, NoChallenge;
}

/// Every error's body.
#[derive(Clone, Debug, serde::Serialize, schemars::JsonSchema)]
pub struct Refusal {
    pub code: Code,
    /// The cause, for people.
    pub message: String,
    #[serde(skip)]
    wait: Duration,
    /// For the log. None until the credential has passed.
    #[serde(skip)]
    pub node: Option<String>,
}

impl Refusal {
    pub fn event_on(&self, node: &Node) -> Event {
        Event::on_node(node, &format!("{:?}", self.code), &format!("{REFUSED}{}", self.message))
            .with_action(REFUSAL_ACTION)
            .warning()
    }

    pub fn new(code: Code, message: impl ToString) -> Self {
        Self { code, message: message.to_string(), wait: Duration::from_secs(1), node: None }
    }

    pub fn too_many(what: &str, wait: Duration) -> Self {
        Self { wait, ..Self::new(Code::TooManyRequests, format!("over the limit on {what}")) }
    }
}

/// An empty cache must never pass for an empty cluster.
pub fn check_ready(readiness: &Readiness) -> Result<(), Refusal> {
    if readiness.blocked_by(&CACHES).is_some() {
        return Err(Refusal::new(Code::NotReady, "the caches have not synced; /readyz says why"));
    }
    match readiness.blocked_by(&[INSTALLATION]) {
        Some(Blocker::AnotherInstallation) => {
            Err(Refusal::new(Code::AnotherInstallation, "an installation in another namespace has this cluster"))
        }
        Some(Blocker::NotYet) => {
            Err(Refusal::new(Code::NotReady, "the cluster has not been claimed; /readyz says why"))
        }
        None => Ok(()),
    }
}

/// The caller may be anyone, so the cause goes to the log alone.
impl From<ApiError> for Refusal {
    fn from(error: ApiError) -> Self {
        warn!(code = "ApiServerUnavailable", "{error}");
        let cause = match error {
            ApiError::MissingCrd(_) => "a CRD is missing",
            ApiError::MissingPermission(_) => "the controller lacks a permission",
            _ => "a call to the API server failed",
        };
        Self::new(Code::ApiServerUnavailable, format!("{cause}; the controller's log has the details"))
    }
}

impl From<ReportError> for Refusal {
    fn from(error: ReportError) -> Self {
        let code = match error {
            ReportError::TooLarge | ReportError::FeaturesTooLarge(_) => Code::ReportTooLarge,
            ReportError::Malformed(_) => Code::MalformedReport,
            ReportError::TooManyFacts(..) => Code::TooManyFacts,
            ReportError::NameTooLong(_) => Code::FactNameTooLong,
            ReportError::InvalidName(..) => Code::InvalidFactName,
            ReportError::ValueTooLong(_) => Code::FactValueTooLong,
        };
        Self::new(code, error)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let status = self.code.status();
        let header = match status.as_u16() {
            401 => Some((WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
            429 | 503 => Some((RETRY_AFTER, HeaderValue::from(self.wait.as_secs_f64().ceil() as u64))),
            _ => None,
        };
        let mut response = (status, Json(self)).into_response();
        response.headers_mut().extend(header);
        response
    }
}
