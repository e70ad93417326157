//! `POST /v1/report`, and `POST /v1/challenge`, which an agent with a TPM sends first.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::State;
use axum::routing::post;
use axum::{Extension, Json, Router};
use http::HeaderMap;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use nodevouch_api::attestation::{CHALLENGE_PATH, Challenge, Challenges};
use nodevouch_api::boot::{MAX_LOG_BYTES, QUOTE_HEADER, Quote};
use nodevouch_api::report::{MAX_REPORT_BYTES, PROVISIONAL_HEADER, Report, ReportError};
use nodevouch_api::wanted::Wanted;
use nodevouch_client::Client;
use nodevouch_engine::boot::Problem;
use nodevouch_engine::evidence::NodeRecord;
use nodevouch_engine::evidence::intake::{quote_wanted, to_ask};
use tracing::info;

use super::attest::Challenger;
use super::refusal::{Code, Refusal, check_ready};
use super::serve::{CLIENT_TIMEOUT, Peer};
use super::store::{Store, Stored};
use super::verify::{VerifiedNode, Verifier};
use crate::index::Index;
use crate::limit::{Limiter, Rate};
use crate::lock::lock;
use crate::telemetry::Telemetry;

/// A flood of refusals must not become a flood of log lines. The metric counts them all.
const LOGGED_REFUSALS: Rate = Rate { burst: 20, every: Duration::from_secs(1) };

/// The answer to a report that was taken.
#[derive(serde::Serialize, schemars::JsonSchema)]
pub struct Accepted {
    /// The name of the Node that the credential proved.
    node: String,
    /// What the rules read. An agent adds it to what it reports.
    #[serde(skip_serializing_if = "Option::is_none")]
    wanted: Option<Wanted>,
    /// The report came with the header Nodevouch-Provisional and lacks some of that, so it is not stored.
    #[serde(rename = "sendAgain", default, skip_serializing_if = "std::ops::Not::not")]
    send_again: bool,
    /// Of the TPM keys that the report came with proof of, one that is enrolled. The next proof need cover only that.
    #[serde(rename = "enrolledKey", skip_serializing_if = "Option::is_none")]
    enrolled_key: Option<String>,
}

struct Receiver {
    verifier: Arc<Verifier>,
    challenger: Challenger,
    store: Store,
    index: Arc<Index>,
    telemetry: Telemetry,
    logged: Mutex<Limiter<Code>>,
}

pub fn routes(
    verifier: &Arc<Verifier>,
    (client, namespace): (&Client, &str),
    index: &Arc<Index>,
    telemetry: &Telemetry,
) -> Router {
    let outcomes = [Stored::Written, Stored::Unchanged, Stored::Provisional]
        .map(Ok)
        .into_iter()
        .chain(Code::ALL.iter().copied().map(Err));
    for (outcome, code) in outcomes.map(metric_labels) {
        telemetry.metrics.expect_report(outcome, &code);
    }
    let receiver = Receiver {
        verifier: Arc::clone(verifier),
        challenger: Challenger::new(client, namespace),
        store: Store::new(client, index, telemetry),
        index: Arc::clone(index),
        telemetry: telemetry.clone(),
        logged: Mutex::new(Limiter::new(LOGGED_REFUSALS)),
    };
    Router::new()
        .route("/v1/report", post(receive))
        .route(CHALLENGE_PATH, post(challenge))
        .with_state(Arc::new(receiver))
}

/// An agent whose request for a challenge is refused sends no report, so that refusal counts as its report's.
async fn challenge(
    State(receiver): State<Arc<Receiver>>,
    Extension(peer): Extension<Arc<Peer>>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Challenges>, Refusal> {
    let started = Instant::now();
    let answer = async {
        check_ready(&receiver.telemetry.readiness)?;
        let verified = receiver.verifier.agent(&headers, &peer).await?;
        let challenges = receiver.challenger.challenge(&verified, &read(body, MAX_REPORT_BYTES).await?).await?;
        let offered: Vec<_> = challenges.challenges.iter().map(Challenge::key_hash).collect();
        let quote =
            receiver.index.read(|cluster| quote_wanted(verified.node(), &offered, cluster, &receiver.index.settings));
        Ok(Challenges { quote, ..challenges })
    };
    answer.await.map(Json).inspect_err(|refusal| receiver.count(Err(refusal), &peer, started))
}

async fn receive(
    State(receiver): State<Arc<Receiver>>,
    Extension(peer): Extension<Arc<Peer>>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Accepted>, Refusal> {
    let started = Instant::now();
    let result = receiver.take(&peer, &headers, body).await;
    receiver.count(result.as_ref().map(|(_, stored)| *stored), &peer, started);
    result.map(|(accepted, _)| Json(accepted))
}

fn metric_labels(result: Result<Stored, Code>) -> (&'static str, String) {
    match result {
        Ok(Stored::Written) => ("accepted", "Stored".to_owned()),
        Ok(Stored::Unchanged) => ("accepted", "Unchanged".to_owned()),
        Ok(Stored::Provisional) => ("accepted", "Provisional".to_owned()),
        Err(code) => (if code.status().is_server_error() { "failed" } else { "refused" }, format!("{code:?}")),
    }
}

impl Receiver {
    fn count(&self, result: Result<Stored, &Refusal>, peer: &Peer, started: Instant) {
        if let Err(Refusal { code, message, node, .. }) = result
            && lock(&self.logged).take(*code, started).is_ok()
        {
            info!(?code, node, address = %peer.address.to_canonical(), "a report was refused: {message}");
        }
        let (outcome, code) = metric_labels(result.map_err(|refusal| refusal.code));
        self.telemetry.metrics.report(outcome, &code, started.elapsed());
    }

    /// Nothing of the body is read until the credential has passed.
    async fn take(&self, peer: &Peer, headers: &HeaderMap, body: Body) -> Result<(Accepted, Stored), Refusal> {
        let quote = read_quote(headers)?;
        if body.size_hint().lower() > (MAX_REPORT_BYTES + log_bytes(quote.as_ref())) as u64 {
            return Err(ReportError::TooLarge.into());
        }
        check_ready(&self.telemetry.readiness)?;
        let verified = self.verifier.agent(headers, peer).await?;
        self.take_from(&verified, headers, quote.as_ref(), body).await.map_err(|mut refusal| {
            if refusal.code.status().is_client_error() {
                self.telemetry.events.publish(refusal.event_on(verified.node()));
            }
            refusal.node = Some(verified.node().name.clone());
            refusal
        })
    }

    async fn take_from(
        &self,
        verified: &VerifiedNode,
        headers: &HeaderMap,
        quote: Option<&Quote>,
        body: Body,
    ) -> Result<(Accepted, Stored), Refusal> {
        let (node, body) = (verified.node(), read(body, MAX_REPORT_BYTES + log_bytes(quote)).await?);
        let (report, log) = body.split_at(body.len().saturating_sub(log_bytes(quote)));
        let (report, proven) = (Report::parse(report)?, self.challenger.check(verified, headers, &body).await?);
        let wanted = self.index.wanted();
        let send_again = headers.contains_key(PROVISIONAL_HEADER) && !report.answers(&wanted);
        let enrolled = |record: NodeRecord| proven.hashes().iter().find(|key| record.machine.lists(key)).cloned();
        let enrolled_key = self.index.record(&node.name).and_then(enrolled);
        let accepted = Accepted { node: node.name.clone(), wanted: to_ask(&wanted, &report), send_again, enrolled_key };
        if send_again {
            return Ok((accepted, Stored::Provisional));
        }
        let shown = proven.check_quote(quote.filter(|_| self.index.settings.measured_boot), log);
        // The write can wait for a while, and a log is large.
        drop(body);
        let stored = self.store.store(verified, report, &proven, &shown, &wanted).await?;
        self.index.heard_from(node);
        Ok((accepted, stored))
    }
}

fn log_bytes(quote: Option<&Quote>) -> usize {
    quote.map_or(0, |quote| quote.log_bytes)
}

fn read_quote(headers: &HeaderMap) -> Result<Option<Quote>, Refusal> {
    let quote = headers.get(QUOTE_HEADER).map(|header| serde_json::from_slice::<Quote>(header.as_bytes())).transpose();
    let quote = quote.map_err(|_| Refusal::new(Code::MalformedReport, "the header Nodevouch-Quote is malformed"))?;
    if log_bytes(quote.as_ref()) > MAX_LOG_BYTES {
        return Err(Refusal::new(Code::ReportTooLarge, Problem::TooLarge));
    }
    Ok(quote)
}

async fn read(body: Body, limit: usize) -> Result<Bytes, Refusal> {
    match tokio::time::timeout(CLIENT_TIMEOUT, Limited::new(body, limit).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(ReportError::TooLarge.into()),
        Ok(Err(error)) => Err(Refusal::new(Code::IncompleteBody, error)),
        Err(_) => Err(Refusal::new(Code::BodyTimeout, format!("the body did not come within {CLIENT_TIMEOUT:?}"))),
    }
}
