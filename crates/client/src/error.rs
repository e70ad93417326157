//! Why a call failed, in the terms in which its caller must react.

use std::fmt;
use std::time::Duration;

use nodevouch_api::text::excerpt;
use serde::Deserialize;

/// The API server asks for 32 at most. A wild value from a proxy must not stop a watch for hours.
const MAX_WAIT_SECONDS: u64 = 60;

#[derive(Clone, Debug, thiserror::Error)]
pub enum ApiError {
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Conflict(String),
    /// The API server does not serve this kind of object.
    #[error("MissingCrd: {0}: the API server does not serve it; run `nodevouch-controller crds | kubectl apply -f -`")]
    MissingCrd(String),
    #[error("MissingPermission: {0}; apply the RBAC objects in deploy/manifests, or install the chart")]
    MissingPermission(String),
    /// An admission webhook, policy or plugin said no, or validation did.
    #[error("{0}")]
    Denied(String),
    /// The admission plugin NodeRestriction does not let a kubelet set this label.
    #[error("{0}")]
    LabelRestricted(String),
    #[error("{0}")]
    TooLarge(String),
    /// The API server could not read the object that a patch made.
    #[error("{0}")]
    Undecodable(String),
    /// The API server is shedding load.
    #[error("{message}")]
    Busy {
        message: String,
        /// Before the next attempt.
        wait: Duration,
    },
    #[error("{0}")]
    Refused(String),
    /// We could not read the answer.
    #[error("{0}")]
    Unreadable(String),
    #[error("{0}")]
    Unreachable(String),
}

/// The body of a refusal.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(default)]
pub struct Failure {
    pub code: u16,
    pub message: String,
    pub details: Details,
    /// The header Retry-After, in seconds.
    #[serde(skip)]
    pub retry_after: Option<u64>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(default)]
pub struct Details {
    pub name: String,
    pub causes: Vec<Cause>,
}

/// A field that validation refused.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(default)]
pub struct Cause {
    pub field: String,
}

/// A request, as errors name it.
pub(crate) struct Call {
    pub verb: String,
    pub path: String,
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.verb, self.path)
    }
}

impl ApiError {
    /// Whether the cluster lacks the CRD, or we lack the right to its objects.
    pub fn is_not_set_up(&self) -> bool {
        matches!(self, Self::MissingCrd(_) | Self::MissingPermission(_))
    }

    /// A Status has the same code and reason for many of these, and tells them apart only in its message. This is the
    /// one place that reads the message: everything else goes by the variant.
    pub(crate) fn new(call: &Call, failure: &Failure) -> Self {
        let says = |text: &str| failure.message.contains(text);
        let is_about = |field: &str| failure.details.causes.iter().any(|cause| cause.field == field);
        let message = format!("{call}: {}", excerpt(failure.message.trim(), 500));
        match failure.code {
            // A webhook chooses its own status code.
            _ if says("admission webhook") && says("denied the request") => Self::Denied(message),
            _ if says("ValidatingAdmissionPolicy") && says("denied request") => Self::Denied(message),
            // A missing object is named in the answer. A missing CRD is not, and must never pass for a missing object.
            404 if !failure.details.name.is_empty() => Self::NotFound(message),
            404 if call.path.starts_with("/apis/") => Self::MissingCrd(call.to_string()),
            403 if says(" cannot ") => Self::MissingPermission(message),
            403 if says("is not allowed to modify labels") => Self::LabelRestricted(message),
            // A PUT with no version was meant to create the object, and someone else has created it first.
            422 if is_about("metadata.resourceVersion") => Self::Conflict(message),
            422 if says("is invalid: patch: ") => Self::Undecodable(message),
            // A JSON patch whose test failed gets no better message than this.
            422 if says("the server rejected our request") => Self::Conflict(message),
            403 | 422 => Self::Denied(message),
            409 => Self::Conflict(message),
            code if code == 429 || (code == 503 && failure.retry_after.is_some()) => Self::Busy {
                message,
                wait: Duration::from_secs(failure.retry_after.unwrap_or(1).clamp(1, MAX_WAIT_SECONDS)),
            },
            // etcd's limit and gRPC's come as internal errors.
            code if code == 413 || says("is too large") || says("larger than max") => Self::TooLarge(message),
            code => Self::Refused(format!("{message} ({code})")),
        }
    }
}

/// None for an object that does not exist.
pub fn optional<T>(result: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match result {
        Err(ApiError::NotFound(_)) => Ok(None),
        result => result.map(Some),
    }
}
